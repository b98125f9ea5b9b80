"""Sparse rows under KL or squared Euclidean distance: what is known of them before there are groups.

For a Bregman divergence, a group's spread is Σ w φ(x) over its rows less mass · φ(centre). The first term,
the rows' *potentials*, is found once here. Both the hard groups of `sparse` and the soft ones of
`leave_one_out` then need only each group's weighted sum of rows.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.divergence import Bregman, KullbackLeibler
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.linalg.blocks import Matrix, csr_view, is_local, map_rows, stack_rows, transform, transposed

_RUN = 1 << 18
"""The entries that are taken at once, which bounds the memory for temporaries."""


class SparseRows(PointSet):
    """The rows of a CSR or sharded matrix (n, d), with what can be computed of them once."""

    slowness = 1
    anonymous_columns = True
    distance: Bregman

    def __init__(self, points: Matrix, weights: np.ndarray, distance: Bregman) -> None:
        super().__init__(points, weights, distance)
        self.kl = isinstance(distance, KullbackLeibler)
        self.local = is_local(points)

    @cached_property
    def potentials(self) -> np.ndarray:
        """(n,) w·φ(x), where φ is the convex function of the Bregman divergence."""
        ones = np.ones(len(self.weights))
        return self.weights * stack_rows(self.points, mean_potentials, self.distance, by_row=[ones])

    @cached_property
    def unit(self) -> float:
        """Kernels in float32 scale the entries by this, to at most 1."""
        return 1 / (max(map_rows(self.points, _largest)) or 1.0)

    @property
    def distance_scale(self) -> float:
        """The factor by which scaling the entries by `unit` scales distances, and so temperatures."""
        return self.unit if self.kl else self.unit**2

    @cached_property
    def squared_lengths(self) -> np.ndarray:
        """(n,) ‖unit · x‖²."""
        return stack_rows(self.points, squared_lengths, self.unit)

    @cached_property
    def columns(self) -> Matrix:
        """Xᵀ. On a cluster, each of its blocks gives a part of the groups' sums, not a term of them all."""
        return transposed(self.points)

    @cached_property
    def single_columns(self) -> Matrix:
        """Xᵀ times `unit`, in single precision."""
        return transform(self.columns, _single, self.unit)


def divided(block: sp.csr_array, start: int, divisors: np.ndarray) -> sp.csr_array:
    """For `transform`: each row over its entry of `divisors`, whose reciprocal might overflow."""
    data = np.repeat(divisors, np.diff(block.indptr))
    return csr_view(np.divide(block.data, data, out=data), block.indices, block.indptr, block.shape[1])


def mean_potentials(block: sp.csr_array, start: int, masses: np.ndarray, distance: Bregman) -> np.ndarray:
    """For `stack_rows`: φ of each row over its mass. A group's sum may be very long, so it goes in runs."""
    potentials = np.zeros(len(masses))
    for first in range(0, block.nnz, _RUN):
        entries, pointers = slice(first, first + _RUN), np.clip(block.indptr - first, 0, _RUN)
        run = csr_view(block.data[entries], block.indices[entries], pointers, block.shape[1])
        potentials += distance.potential(divided(run, start, masses))
    return potentials


def _single(block: sp.csr_array, start: int, unit: float) -> sp.csr_array:
    return csr_view((block.data * unit).astype("f4"), block.indices, block.indptr, block.shape[1])


def _largest(block: sp.csr_array, start: int) -> float:
    return float(max(block.data.max(initial=0), -block.data.min(initial=0)))


def squared_lengths(block: sp.csr_array, start: int, unit: float) -> np.ndarray:
    """For `stack_rows`: ‖unit · x‖² of each row."""
    squares = (block.data * np.float64(unit)) ** 2
    return csr_view(squares, block.indices, block.indptr, block.shape[1]).sum(axis=1)
