"""The geometry of the purpose `flows`."""

from pydantic import PositiveInt

from coarsegrain.calibration.flows import random_potentials
from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.stages import GeometryBuilder


class Potentials(GeometryBuilder):
    """Nodes are alike if random loads give them the same potentials, such as a grid's voltage angles.

    It needs no eigenvectors, and takes negative links by their sizes.
    """

    name = "potentials"
    needs = {features.LAPLACIAN, features.SELF_ADJOINT}
    provides = {features.COORDINATES}
    prefers = {"purpose": ["flows"], "partition": ["zones"]}
    error_meaning = "share of the potentials' variance that group averages lose"

    loads: PositiveInt = 32
    """The number of random loads."""

    def build(self, system: System, seed: int) -> Geometry:
        return Geometry(random_potentials(system.pencil, self.loads, seed), system.weights, Euclidean())

    def error(self, reduction: Reduction) -> float:
        left, whole = reduction.geometry.distortions(reduction.partition.labels)
        return left / whole if whole else 0.0
