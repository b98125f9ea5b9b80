"""The structure-preserving projector (§6)."""

from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Partition, Projector, System
from coarsegrain.core.stages import ProjectorBuilder
from coarsegrain.linalg.algebra import indicator


class Structural(ProjectorBuilder):
    """The structure's own L and R, so that a Laplacian stays a Laplacian and a chain a chain."""

    name = "structural"
    provides = {features.HARD_GROUPS, features.STRUCTURE_KEPT}
    blockwise = True

    def build(self, system: System, geometry: Geometry, partition: Partition) -> Projector:
        return system.structure.semi_projectors(indicator(partition.labels), system.weights)
