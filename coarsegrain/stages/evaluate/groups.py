"""Whether the groups are ones that a reader would recognise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core import features
from coarsegrain.core.data import Reduction, System
from coarsegrain.core.lumping import flux_between
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.linalg.algebra import FEW_ENTRIES, crossed, of_groups, within_classes
from coarsegrain.linalg.blocks import is_local, map_rows
from coarsegrain.linalg.components import components
from coarsegrain.multilevel.contraction import connected_pieces

CONNECTED_LIMITS = (0.95, 0.5, 0.0)
"""The shares of connected groups that just earn Faithful, Close and Rough. The last is 0, so groups in pieces
are never Coarse for that alone."""


class Groups(Evaluator):
    """The groups' modularity, their balance, and the share of them that are connected.

    A group that several components share is connected if its part in each is.
    """

    name = "groups"
    needs = {features.LAPLACIAN_WEIGHTS}
    wants = {features.SLOW_MODES}
    blockwise = True

    communities: bool = False
    """Grade the modularity against the most that groups of this size could reach, as communities should.
    Otherwise it is graded against what any connected groups reach."""

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        system, labels = reduction.system, reduction.partition.labels
        between, sizes = flux_between(system, labels), np.bincount(labels)
        total = between.sum() or 1.0
        chance = between.sum(axis=1) / total @ (between.sum(axis=0) / total)
        if self.communities:  # in a clique, each node has a link to every other member
            inner_links = len(labels) * (len(labels) / len(sizes) - 1) / 2
        else:  # merging along links puts at least this many inside groups
            inner_links = len(labels) - len(sizes)
        inner_share = min(inner_links / max(system.graph.matrix.nnz / 2, 1), 1)
        # Chance is at least that of even groups, and that of a group which holds only the heaviest link.
        least_chance = max(1 / len(sizes), min(2 * _heaviest_link(system) / total, 1) ** 2)
        is_bipartite = system.graph.sides is not None  # then no link lies inside a group
        return {
            "modularity": between.diagonal().sum() / total - chance,
            "attainable_modularity": 0.0 if is_bipartite else (1 - least_chance) * inner_share,
            "count": len(sizes),
            "median_nodes": np.median(sizes),
            "largest_share": sizes.max() / len(labels),
            "connected_share": None if is_bipartite else _connected_share(system, labels),
        }

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        checks, rest = [], 1 - 1 / findings["count"]
        if scale := findings["attainable_modularity"]:
            question = "How much more weight lies inside groups than by chance (modularity)?"
            limits = scale / 2, scale / 4, scale / 10
            checks.append(Check(question, findings["modularity"], limits, fitted_by=features.REGIONS))
        # About 4, 9 and 20 times the mean share where that is small, and below 1 for very few groups.
        limits = max(1 - rest**4, 0.1), max(1 - rest**9, 0.25), max(1 - rest**20, 0.5)
        checks.append(
            Check("What share of the nodes is in the largest group?", findings["largest_share"], limits)
        )
        if (connected := findings["connected_share"]) is not None:
            question = "What share of the groups is connected?"
            checks.append(Check(question, connected, CONNECTED_LIMITS, fitted_by=features.REGIONS))
        return checks


def _heaviest_link(system: System) -> float:
    return max(map_rows(system.flux, _largest_entry))


def _largest_entry(block: sp.csr_array, start: int) -> float:
    return float(block.data.max(initial=0))


def _connected_share(system: System, labels: np.ndarray) -> float:
    links, cells = system.graph.matrix, system.pencil.cells
    if cells is not None and (owners := cells.common(labels)) is not None:  # each cell is connected
        links, labels, parts = cells.links, owners, cells.components
    else:
        parts = system.pencil.components
    if is_local(links) and not system.graph.directed and links.nnz > FEW_ENTRIES:
        pieces = connected_pieces(links, labels)
    else:
        pieces = components(within_classes(links, labels), not system.graph.directed)
    fewest = np.bincount(of_groups(labels, crossed(labels, parts))) if parts.any() else 1
    return float(np.mean(np.bincount(of_groups(labels, pieces)) <= fewest))
