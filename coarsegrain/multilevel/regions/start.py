"""From a graph, its classes and its quotas to groups.

This module builds the finest level, and turns each rule into a change of that graph, so that the search need
not know of it. The search only merges along links. So dropping the links between parts, or between classes,
keeps those apart. And contracting the groups of a finer partition first makes the result nest in it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.jit import kernel
from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.algebra import crossed, entry_rows, of_groups
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.multilevel.contraction import connected_pieces
from coarsegrain.multilevel.quotas import crowding
from coarsegrain.multilevel.regions.cycle import connected_groups, merged
from coarsegrain.multilevel.regions.embedding import Embedding, points_of
from coarsegrain.multilevel.regions.level import COUNT, MASS, VOLUME, Level

FAINTEST = 1e-30
"""The least weight of a link, beside their mean. A weaker one could round to 0 in float32, and be lost."""
SMALLEST_COMMUNITY = 5
"""Fewer nodes are a dangling path or a clique on a hub, which nobody would call a community."""
COMMUNITY_MASS = 2.5
"""Without modes, masses only set the relaxation time in a merge's cost. At 1, spare groups go to cuts
through the core, which cost up to a tenth of the modularity. At 5, most groups have under ten nodes."""
HEAVIEST_LINK = 0.25
"""The most that a link counts in regions, as a share of a mean group's volume. Above a few, the objective
would cut a near short circuit to even out the volumes, and near 1 its two ends would fill a group by
themselves."""


class Contracted(NamedTuple):
    """What is known of the original nodes, if each node of a graph stands for several of them."""

    counts: np.ndarray
    """(n,) how many. The graph's diagonal then holds twice the weight of the links among them."""
    mean_link: float


def regions(
    matrix: sp.csr_array,
    masses: np.ndarray,
    embedding: Embedding | None,
    parts: np.ndarray,
    quotas: np.ndarray,
    classes: np.ndarray | None = None,
    cap: float = np.inf,
    finer: np.ndarray | None = None,
    contracted: Contracted | None = None,
) -> np.ndarray:
    """Partition a graph into connected, compact groups.

    Args:
        matrix: (n, n) symmetric and local. The magnitudes of its entries off the diagonal are the links.
        masses: (n,) the nodes' masses.
        embedding: The nodes' points. Without any, the groups are communities.
        parts: (n,) the part of each node, 0, 1, ..., or −1 for a node that is left out.
        quotas: (parts,) the number of groups for each part. One with more components gets a group for each.
        classes: (n,) no group holds two classes. Each class must lie in one part.
        cap: The most nodes in a group, where the links allow.
        finer: (n,) groups of which the new ones are unions, if there are enough of them.
        contracted: What the nodes stand for, if the graph is already contracted.

    Returns:
        (n,) int32 labels, which are −1 for the nodes that are left out.

    Raises:
        InputError: If the graph has too many edges, or would not fit in memory.
    """
    if matrix.nnz >= 2**31:
        raise InputError("partition 'regions' takes up to 2³⁰ edges; use `partition: kmeans`")
    embedding = embedding or Embedding(np.empty((len(parts), 0)), np.empty(0))
    need = 20 * matrix.nnz + len(parts) * (120 + 12 * len(embedding.scales))
    require_memory(need, "finding regions", "lower `geometry.count`")
    nodes = None if parts.min() >= 0 else np.flatnonzero(parts >= 0)
    inside = slice(None) if nodes is None else nodes
    level = _finest(matrix, masses[inside], embedding, parts, nodes, contracted, int(quotas.sum()))
    if not level.points.size:
        level = _for_communities(level, int(quotas.sum()))
    kinds = level.parts if classes is None else classes[inside]
    owners = None  # the level's node for each of the graph's, if they differ
    if finer is not None:
        pieces = crossed(kinds, finer[inside]).astype(np.int32)
        coarse = level.contracted(pieces)
        if (np.bincount(coarse.parts, minlength=len(quotas)) >= quotas).all():
            level, kinds, owners = coarse, of_groups(kinds, pieces), pieces
    found = _within_classes(level, kinds.astype(np.int32), quotas, cap)
    labels = np.full(len(parts), -1, np.int32)
    labels[inside] = found if owners is None else found[owners]
    return labels


def _finest(
    matrix: sp.csr_array,
    masses: np.ndarray,
    embedding: Embedding,
    parts: np.ndarray,
    nodes: np.ndarray | None,
    contracted: Contracted | None,
    size: int,
) -> Level:
    """The level of these `nodes`, or of all. Its spread is scaled so that the least resolution becomes 1."""
    if nodes is not None:
        matrix, parts = matrix[nodes][:, nodes], parts[nodes]
    parts = parts.astype(np.int32)
    links, degrees = _links(matrix, parts, contracted.mean_link if contracted else None)
    counts = np.ones(len(parts))
    if contracted:
        counts = contracted.counts if nodes is None else contracted.counts[nodes]
        degrees += matrix.diagonal() / contracted.mean_link
    elif len(embedding.scales) and (capped := _without_short_circuits(links, size)) is not links:
        links, degrees = _links(capped, parts, None)
    degrees[degrees == 0] = 1
    totals = np.empty((len(parts), 3))
    shares = embedding.resolution / np.bincount(parts, degrees).clip(FAINTEST)
    totals[:, VOLUME] = degrees * np.sqrt(shares)[parts]
    totals[:, MASS] = np.maximum(masses / (masses.sum() / counts.sum()), 1e-100)
    totals[:, COUNT] = counts
    points = points_of(embedding, nodes, np.sqrt(embedding.resolution * (degrees.sum() / counts.sum())))
    return Level(links, totals, points, parts)


def _without_short_circuits(links: sp.csr_array, size: int) -> sp.csr_array:
    """The links, with a cap on those few that would each outweigh one of `size` groups."""
    weights, others = links.data, links.nnz - 2 * size  # each link is stored twice
    if others <= 0 or weights.max() <= HEAVIEST_LINK * weights.sum(dtype=float) / size:
        return links
    ordinary = np.partition(weights, others - 1)[:others]
    cap = max(HEAVIEST_LINK * ordinary.sum(dtype=float) / size, ordinary[-1])
    return csr_view(np.minimum(weights, np.float32(cap)), links.indices, links.indptr, links.shape[1])


def _for_communities(level: Level, size: int) -> Level:
    """Without modes to follow, spare groups go to loosely attached sets, if they have a few nodes."""
    totals = level.totals.copy()
    totals[:, MASS] *= COMMUNITY_MASS
    mean_group = level.totals[:, COUNT].sum() / size
    return replace(level, totals=totals, fewest_nodes=min(SMALLEST_COMMUNITY, mean_group / 2))


def _within_classes(level: Level, classes: np.ndarray, quotas: np.ndarray, cap: float) -> np.ndarray:
    """Connected groups, unless the classes fall into so many pieces that those would crowd out the rest.

    Then each region of the whole graph is cut by class, and neighbouring cuts of one class are merged.
    """
    inner = level
    if classes.max() >= len(quotas):  # some part has several classes
        inner = replace(level, links=_links(level.links, classes, 1.0)[0])
    pieces = connected_pieces(inner.links, classes)
    nodes = np.bincount(pieces, level.totals[:, COUNT])
    if not crowding(nodes, np.ones(len(nodes)), of_groups(level.parts, pieces), quotas).any():
        return connected_groups(inner, quotas, cap)
    areas = connected_groups(level, quotas, cap)
    cuts = crossed(classes, areas).astype(np.int32)
    coarse = level.contracted(cuts)
    links = _bridges(level.contracted(areas), coarse, of_groups(areas, cuts), of_groups(classes, cuts))
    return merged(replace(coarse, links=links), quotas, cap)[cuts]


def _bridges(areas: Level, cuts: Level, area: np.ndarray, kind: np.ndarray) -> sp.csr_array:
    """Links between the cuts of one class, where cut c is the part of region `area[c]` of class `kind[c]`.

    Two cuts in neighbouring regions get their share of the link between those. A faint chain also runs
    through all the cuts of a class, so that they can always merge.
    """
    keys = kind.astype(np.int64) * areas.size + area
    order = np.argsort(keys)

    # For each cut and each region next to its own, look up the cut of the same class there.
    near = areas.links[area]
    tails = entry_rows(near)
    wanted = kind[tails].astype(np.int64) * areas.size + near.indices
    heads = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    exists = keys[heads] == wanted
    shares = np.sqrt(cuts.totals[:, VOLUME] / areas.totals[area, VOLUME])
    weights = (near.data * shares[tails] * shares[heads])[exists] / 2

    chained = np.flatnonzero(np.diff(kind[order]) == 0)
    weights = np.r_[weights, np.zeros(len(chained))] + FAINTEST
    ends = np.r_[tails[exists], order[chained]], np.r_[heads[exists], order[chained + 1]]
    links = sp.csr_array((weights, ends), (cuts.size, cuts.size))
    return _links(sp.csr_array(links + links.T), kind, 1.0)[0]


def _links(matrix: sp.csr_array, classes: np.ndarray, unit: float | None) -> tuple[sp.csr_array, np.ndarray]:
    """The links of a level, and (n,) their row sums.

    They are the magnitudes of the entries off the diagonal and inside a class, over `unit` or else over their
    mean.
    """
    size, data = matrix.shape[0], np.asarray(matrix.data, float)
    if unit is None:
        diagonal = matrix.diagonal()
        total = np.abs(data).sum() - np.abs(diagonal).sum()
        unit = total / (matrix.nnz - np.count_nonzero(diagonal)) if total > 0 else 1.0
    indptr, indices = np.zeros(size + 1, np.int32), np.empty(matrix.nnz, np.int32)
    weights, degrees = np.empty(matrix.nnz, np.float32), np.zeros(size)
    source = matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False), data
    _filter(*source, classes, float(unit), indptr, indices, weights, degrees)
    return csr_view(weights[: indptr[-1]], indices[: indptr[-1]], indptr, size), degrees


@kernel
def _filter(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    classes: np.ndarray,
    unit: float,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
) -> None:
    used = 0
    for node in range(len(classes)):
        for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            other = np.uint32(indices[entry])
            if other != node and classes[other] == classes[node] and data[entry] != 0:
                new_indices[used] = other
                weights[used] = max(abs(data[entry]) / unit, FAINTEST)
                degrees[node] += weights[used]
                used += 1
        new_indptr[node + 1] = used
