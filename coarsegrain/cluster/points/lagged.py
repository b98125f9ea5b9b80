"""The rows of a power Pᵗ that is too large to form."""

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

_SAMPLE_WORK = 1 << 32
_SAMPLE_ENTRIES = 1 << 24
_LEAST_SAMPLE = 32


@dataclass(frozen=True, eq=False)
class Power:
    """Stands for Pᵗ. It is only ever applied, t products at a time."""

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
    """For a Bregman distance, φ(x) − slope·x + offset, in which all but φ(x) is linear in the row.

    φ(x) needs the row itself, but it does not depend on the groups. So every choice is exact, and only
    the level of the distortion is estimated, on a sample of rows.
    """

    distance: Bregman
    slowness = 4

    @cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes drawn at even steps of cumulative weight, the weight that each stands for, and their rows."""
        count = len(self.weights)
        draws = max(min(_SAMPLE_WORK // self.points.nnz, _SAMPLE_ENTRIES // count), _LEAST_SAMPLE)
        drawn = np.searchsorted(np.cumsum(self.weights), (np.arange(draws) + 0.5) / draws)
        nodes, times = np.unique(drawn, return_counts=True)
        nodes, weights = (np.arange(count), self.weights) if draws >= count else (nodes, times / draws)
        starts = np.zeros((count, len(nodes)))
        starts[nodes, np.arange(len(nodes))] = 1
        return nodes, weights, (self.points.T @ starts).T

    @cached_property
    def mean_potential(self) -> float:
        one_group = np.zeros(len(self.weights), np.int64)
        return self.distortion(one_group) + self.distance.potential(self.centres(one_group))[0]

    def distortion(self, labels: np.ndarray) -> float:
        nodes, weights, rows = self.sample
        return (
            weights
            @ self.distance.to_centres(rows, self.centres(labels))[np.arange(len(nodes)), labels[nodes]]
        )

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
