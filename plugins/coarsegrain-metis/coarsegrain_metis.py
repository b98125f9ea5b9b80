"""Balanced groups with few edges between them, by METIS (Karypis and Kumar 1998)."""

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from coarsegrain.plugin import Partitioner, Task, features, hookimpl, note

WEIGHT_STEPS = 1000


class Metis(Partitioner):
    """Groups of nearly equal count that cut little weight. Directions are ignored, and so is the geometry."""

    name = "metis"
    needs = {features.NON_NEGATIVE}

    imbalance: float = Field(0.03, gt=0, le=10)
    """By what share a group may exceed the mean count."""

    def partition(self, task: Task, size: int) -> np.ndarray:
        import pymetis

        arcs = task.system.graph.matrix
        upper = sp.triu(arcs + arcs.T, 1)
        edges = sp.csr_array(upper + upper.T)
        # METIS takes whole weights.
        weights = np.ceil(edges.data * (WEIGHT_STEPS / edges.data.max(initial=1e-300))).astype(np.int64)
        options = pymetis.Options(seed=task.seed % 2**31, ufactor=max(1, round(1000 * self.imbalance)))
        adjacency = pymetis.CSRAdjacency(edges.indptr.astype(np.int64), edges.indices.astype(np.int64))
        labels = np.array(pymetis.part_graph(size, adjacency, eweights=weights, options=options)[1])
        if (found := len(np.unique(labels))) < size:
            note(f"Only {found:,} of {size:,} groups came back, because METIS left the others empty.")
        return labels


@hookimpl
def coarsegrain_partitioners() -> list[type[Partitioner]]:
    return [Metis]
