"""Whether the groups are ones that a reader would recognise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core import features
from coarsegrain.core.data import Graph, Reduction
from coarsegrain.core.lumping import flux_between
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.linalg.algebra import FEW_ENTRIES, crossed, of_groups, within_classes
from coarsegrain.linalg.components import components
from coarsegrain.multilevel.contraction import connected_pieces

CONNECTED_LIMITS = (0.95, 0.5, 0.0)


class Groups(Evaluator):
    """The groups' modularity, their balance, and the share of them that are connected.

    A group that several components share is connected if its part in each is.
    """

    name = "groups"
    needs = {features.LAPLACIAN_WEIGHTS}
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        system, labels = reduction.system, reduction.partition.labels
        between, sizes = flux_between(system, labels), np.bincount(labels)
        total = between.sum() or 1.0
        chance = between.sum(axis=1) / total @ (between.sum(axis=0) / total)
        pieces = np.bincount(of_groups(labels, _connected_pieces(system.graph, labels)))
        whole = np.bincount(of_groups(labels, crossed(labels, system.pencil.components)))
        # Merging along edges puts at least n − m of them inside groups.
        merges = (len(labels) - len(sizes)) / max(system.graph.matrix.nnz / 2, 1)
        return {
            "modularity": between.diagonal().sum() / total - chance,
            "attainable_modularity": (1 - 1 / len(sizes)) * min(merges, 1) * (system.graph.sides is None),
            "count": len(sizes),
            "median_nodes": np.median(sizes),
            "largest_share": sizes.max() / len(labels),
            "connected_share": np.mean(pieces <= whole) if system.graph.sides is None else None,
        }

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        checks, rest = [], 1 - 1 / findings["count"]
        if scale := findings["attainable_modularity"]:
            question = "How much more weight lies inside groups than by chance (modularity)?"
            limits = scale / 2, scale / 4, scale / 10
            checks.append(Check(question, findings["modularity"], limits, fitted_by=features.REGIONS))
        limits = max(1 - rest**4, 0.1), max(1 - rest**9, 0.25), max(1 - rest**20, 0.5)
        checks.append(
            Check("What share of the nodes is in the largest group?", findings["largest_share"], limits)
        )
        if (connected := findings["connected_share"]) is not None:
            question = "What share of the groups is connected?"
            checks.append(Check(question, connected, CONNECTED_LIMITS, fitted_by=features.REGIONS))
        return checks


def _connected_pieces(graph: Graph, labels: np.ndarray) -> np.ndarray:
    if sp.issparse(graph.matrix) and not graph.directed and graph.matrix.nnz > FEW_ENTRIES:
        return connected_pieces(graph.matrix, labels)
    return components(within_classes(graph.matrix, labels), not graph.directed)
