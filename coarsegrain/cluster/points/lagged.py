"""The rows of a power Pᵗ that is too large to form.

Row i of Pᵗ says where a walk from state i is after t steps. The power fills in, but applying it to a few
vectors takes only t sparse products. That is enough to cluster its rows. A Bregman distance is
φ(x) − slope·x + offset, so the distances from all rows to m centres need Pᵗ times m slopes, and the centres
need the transpose times m vectors of weights.

Only φ(x) needs the row itself, and it does not depend on the groups. So every choice between groups is exact.
The level of the distortion is estimated, from a sample of rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.divergence import Bregman
from coarsegrain.cluster.points.base import Operator, PointSet, weighted_indicator
from coarsegrain.linalg.algebra import product
from coarsegrain.linalg.blocks import Matrix, transposed

_SAMPLE_WORK, _SAMPLE_ENTRIES = 1 << 32, 1 << 24
"""The sample's rows are dense. These bound the operations that form them, and the numbers that they hold."""
_LEAST_SAMPLE = 32
"""The estimate's error falls as the square root of the rows drawn, so far fewer would make it useless."""


@dataclass(frozen=True, eq=False)
class Power:
    """Stands for Pᵗ, where P is `matrix` (n, n) and t is `lag`. It is applied t products at a time."""

    matrix: Matrix
    lag: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    @property
    def nnz(self) -> int:
        """The entries that one application reads."""
        return self.matrix.nnz * self.lag

    @cached_property
    def T(self) -> "Power":
        return Power(transposed(self.matrix), self.lag)

    def __matmul__(self, dense: np.ndarray) -> np.ndarray:
        for _ in range(self.lag):
            dense = product(self.matrix, dense)
        return dense


class LaggedPointSet(PointSet):
    """The rows of a `Power`. `PointSet` documents the methods.

    In place of each row's own φ(x), distances hold the mean over all rows.
    """

    distance: Bregman
    slowness = 4

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes drawn at even steps of cumulative weight, the weight that each stands for, and their rows."""
        count = len(self.weights)
        draws = max(min(_SAMPLE_WORK // self.points.nnz, _SAMPLE_ENTRIES // count), _LEAST_SAMPLE)
        if draws >= count:
            nodes, weights = np.arange(count), self.weights
        else:
            drawn = np.searchsorted(np.cumsum(self.weights), (np.arange(draws) + 0.5) / draws)
            nodes, times = np.unique(drawn, return_counts=True)
            weights = times / draws
        starts = np.zeros((count, len(nodes)))
        starts[nodes, np.arange(len(nodes))] = 1
        return nodes, weights, (self.points.T @ starts).T

    @cached_property
    def mean_potential(self) -> float:
        """The weighted mean of φ(x), which exceeds φ of the mean by the distortion of one group."""
        one_group = np.zeros(len(self.weights), np.int64)
        return self.distortion(one_group) + self.distance.potential(self.centres(one_group))[0]

    def distortion(self, labels: np.ndarray) -> float:
        nodes, weights, rows = self.sample
        distances = self.distance.to_centres(rows, self.centres(labels))
        return weights @ distances[np.arange(len(nodes)), labels[nodes]]

    def is_estimated(self) -> bool:
        return len(self.sample[0]) < len(self.weights)

    def spreads(self, labels: np.ndarray) -> np.ndarray:
        return self.masses(labels) * (self.mean_potential - self.distance.potential(self.centres(labels)))

    def totals(self, held: sp.csr_array) -> np.ndarray:
        return (self.points.T @ held.toarray()).T

    def to_own(self, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
        distances = self._distances(centres.reshape(-1, centres.shape[2]))
        return distances.reshape(len(labels), *centres.shape[:2])[np.arange(len(labels)), labels]

    def to_all(self, centres: np.ndarray, digest: Callable[..., Any], *shared: Any) -> list[Any]:
        return [digest(self._distances(centres), *shared)]

    def response(self, labels: np.ndarray, roots: np.ndarray) -> Operator:
        centres, nodes = self.centres(labels), np.arange(len(labels))
        curvatures = self.distance.curvature(centres)

        def respond(vector: np.ndarray) -> np.ndarray:
            shifts = self.totals(weighted_indicator(labels, roots * vector))
            return roots * (self.points @ (curvatures * shifts).T)[nodes, labels]

        return respond

    def _distances(self, centres: np.ndarray) -> np.ndarray:
        slopes, offsets = self.distance.tangents(centres)
        return self.mean_potential - self.points @ slopes.T + offsets
