"""The geometry of exact lumping, which costs nothing to build."""

from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.stages import GeometryBuilder
from coarsegrain.markov.lumpability import lumping_defect


class Flows(GeometryBuilder):
    """Nodes are alike if they send the same totals to the other groups. It serves `lumpable` and `given`."""

    name = "flows"
    provides = {features.GROUP_TOTALS}
    prefers = {"evaluate": ["lumpability"]}
    error_meaning = "largest difference between the flows of two nodes in a group"

    def build(self, system: System, seed: int) -> Geometry:
        return Geometry(system.matrix, system.weights, Euclidean())

    def error(self, reduction: Reduction) -> float:
        return lumping_defect(reduction.system.matrix, reduction.partition.labels)
