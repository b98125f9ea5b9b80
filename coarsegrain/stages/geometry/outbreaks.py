"""The geometry of the purpose `spreading`."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import PrivateAttr

from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.stages import GeometryBuilder
from coarsegrain.spreading.profiles import outbreak_profiles


class OutbreakProfiles(GeometryBuilder):
    """Nodes are alike if trial outbreaks reach them at the same times, and as hard.

    The groups tell hubs from the fringe, and one community from another. They need not be connected.
    """

    name = "outbreaks"
    needs = {features.NON_NEGATIVE, features.NETWORK, features.WEIGHTS}
    provides = {features.COORDINATES}
    prefers = {"purpose": ["spreading"], "partition": ["kmeans"], "projector": ["mean"]}
    error_meaning = "share of the differences between nodes, in trial outbreaks, that group averages lose"

    _size: int = PrivateAttr(200)

    def fitted(self, system: System, sizes: Sequence[int], modes: int | None) -> Self:
        fitted = self.model_copy()
        fitted._size = max(sizes, default=self._size)
        return fitted

    def build(self, system: System, seed: int) -> Geometry:
        points = outbreak_profiles(system.matrix, system.graph.directed, self._size)
        return Geometry(points, np.ones(len(points)), Euclidean())

    def error(self, reduction: Reduction) -> float:
        left, whole = reduction.geometry.distortions(reduction.partition.labels)
        return left / whole if whole else 0.0
