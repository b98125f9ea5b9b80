"""Balanced groups with few edges between them, by METIS (Karypis and Kumar 1998)."""

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from coarsegrain.plugin import Partitioner, Task, features, hookimpl, note

WEIGHT_STEPS = 1000
"""METIS takes whole weights, so they are rounded up to this many steps of the largest.

Far fewer would make unlike weights equal, and with far more their sums could overflow.
"""


class Metis(Partitioner):
    """Groups of nearly equal count, or node weight, that cut little. It ignores directions and geometry."""

    name = "metis"
    needs = {features.NON_NEGATIVE}

    imbalance: float = Field(0.03, gt=0, le=10)
    """By what share a group may exceed the mean count, or the mean of the node weights if there are any."""

    def partition(self, task: Task, size: int) -> np.ndarray:
        import pymetis

        graph = task.system.graph
        upper = sp.triu(graph.matrix + graph.matrix.T, 1)
        edges = sp.csr_array(upper + upper.T)
        partition = pymetis.part_graph(
            size,
            pymetis.CSRAdjacency(edges.indptr.astype(np.int64), edges.indices.astype(np.int64)),
            eweights=_in_steps(edges.data),
            vweights=None if graph.node_weights is None else _in_steps(graph.node_weights),
            options=pymetis.Options(seed=task.seed % 2**31, ufactor=max(1, round(1000 * self.imbalance))),
        )
        labels = np.array(partition.vertex_part)
        if (found := len(np.unique(labels))) < size:
            note(f"Only {found:,} of {size:,} groups came back, because METIS left the others empty.")
        return labels


def _in_steps(weights: np.ndarray) -> np.ndarray:
    return np.ceil(weights / (weights.max(initial=0) or 1) * WEIGHT_STEPS).astype(np.int64)


@hookimpl
def coarsegrain_partitioners() -> list[type[Partitioner]]:
    return [Metis]
