"""The geometry of communities, which costs nothing to build."""

from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.lumping import flux_between
from coarsegrain.core.stages import GeometryBuilder


class Links(GeometryBuilder):
    """Nodes are alike if they are linked. It has no coordinates, so `regions` follows the links alone."""

    name = "links"
    needs = {features.NON_NEGATIVE}
    prefers = {"purpose": ["communities"], "partition": ["regions"]}
    error_meaning = "share of the weight that lies between groups"
    blockwise = True

    def build(self, system: System, seed: int) -> Geometry:
        return Geometry(system.flux, system.weights, Euclidean())

    def error(self, reduction: Reduction) -> float:
        between = flux_between(reduction.system, reduction.partition.labels)
        if reduction.partition.size == reduction.system.graph.size or not between.nnz:
            return 0.0
        return float(1 - between.trace() / between.sum())
