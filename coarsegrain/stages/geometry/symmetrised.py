"""A directed map, seen without its directions."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy.sparse as sp
from pydantic import PositiveInt

from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.lumping import lost_shares
from coarsegrain.core.stages import GeometryBuilder
from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Pencil, Selection


class Symmetrised(GeometryBuilder):
    """Nodes are alike if they are near once the arcs lose their direction.

    The coordinates are the slowest modes of the Laplacian of A + Aᵀ. It is the default for a directed graph
    whose arcs are local and mostly returned, such as streets or nearest neighbours.
    """

    name = "symmetrised"
    needs = {features.NON_NEGATIVE}
    provides = {features.COORDINATES, features.SLOW_MODES, features.UNDIRECTED_MODES}
    prefers = {"purpose": ["diffusion"], "partition": ["regions"], "evaluate": ["groups"]}
    error_meaning = "largest share of a slow mode that group averages lose"

    count: PositiveInt | None = None
    """The number of modes. By default min(20, ⌈size / 5⌉), and 10 under a tolerance."""

    def fitted(self, system: System, sizes: Sequence[int], modes: int | None) -> Self:
        return self.model_copy(update={"count": self.count or min(20, math.ceil(max(sizes, default=50) / 5))})

    def build(self, system: System, seed: int) -> Geometry:
        arcs, weights = system.graph.matrix, np.ones(system.graph.size)
        pencil = Pencil(laplacian(sp.csr_array(arcs + arcs.T)), weights, True, "smallest", conserving=True)
        modes = find_modes(pencil, Selection(self.count, tolerance=1e-3), seed=seed)
        points = modes.vectors * (modes.rates / modes.rates.min(initial=np.inf)) ** -0.25
        points = points if points.size else np.zeros((len(weights), 1))
        return Geometry(points, weights, Euclidean(), undirected_modes=modes)

    def error(self, reduction: Reduction) -> float:
        geometry = reduction.geometry
        return float(lost_shares(geometry.points, geometry.weights, reduction.partition.labels).max())
