"""Regions that are unions of cells, for a graph that was contracted before it was partitioned.

A cell enters the objective with its nodes' volume, mass and count, just as a cluster of the first rounds of
merging would. So the search is the same, but for the refinement on the finest levels.
"""

from dataclasses import replace

import numpy as np

from coarsegrain.linalg.algebra import crossed, of_groups
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.cells import Cells, CellValues
from coarsegrain.multilevel.regions.embedding import Embedding
from coarsegrain.multilevel.regions.start import Contracted, regions


def regions_of_cells(
    cells: Cells,
    links: Matrix,
    masses: np.ndarray,
    embedding: Embedding | None,
    parts: np.ndarray,
    quotas: np.ndarray,
    classes: np.ndarray | None = None,
    cap: float = np.inf,
    finer: np.ndarray | None = None,
) -> np.ndarray:
    """`regions` for the n nodes that c cells cover.

    Args:
        cells: Connected sets of nodes, with the links between them.
        links: (n, n) the nodes' own links, local or sharded. They are read only where a cell must be cut.
        masses: (n,) the nodes' masses.
        embedding: The points of the cells, so its columns are (c, d). Without any, the groups are
            communities.
        parts, quotas, classes, cap, finer: As for `regions`. They concern the nodes, not the cells.

    Returns:
        (n,) int32 labels, which are −1 for the nodes that are left out.
    """
    pieces = _cut_to_rules(cells, links, masses, parts, quotas, classes, cap, finer)
    if embedding is not None:
        embedding = replace(embedding, columns=CellValues(cells, embedding.columns).on(pieces))
    parts = of_groups(parts, pieces.labels)
    classes, finer = (None if each is None else of_groups(each, pieces.labels) for each in (classes, finer))
    contracted = Contracted(pieces.counts, pieces.links.data.sum() / max(links.nnz, 1) or 1.0)
    labels = regions(pieces.links, pieces.masses, embedding, parts, quotas, classes, cap, finer, contracted)
    return labels[pieces.labels]


def _cut_to_rules(
    cells: Cells,
    links: Matrix,
    masses: np.ndarray,
    parts: np.ndarray,
    quotas: np.ndarray,
    classes: np.ndarray | None,
    cap: float,
    finer: np.ndarray | None,
) -> Cells:
    """The cells, cut where classes or finer groups cross them, and into nodes where they are too large."""
    labels = cells.labels
    for rule in (classes, finer):
        if rule is not None and cells.common(rule) is None:
            labels = crossed(labels, rule)
    owners = of_groups(parts, cells.labels) + 1  # 0 for the cells that are not to be grouped
    is_short = np.bincount(owners, minlength=len(quotas) + 1) < np.r_[0, quotas]
    too_large = (cells.counts > 1) & (owners > 0) & (is_short[owners] | (cells.counts > cap))
    if too_large.any():
        labels = np.where(too_large[cells.labels], -1 - np.arange(len(labels)), labels)
    return cells if labels is cells.labels else cells.cut(labels, links, masses)
