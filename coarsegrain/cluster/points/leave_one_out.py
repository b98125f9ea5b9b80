"""Soft associations of sparse rows, updated one row at a time."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import parallel_map, thread_count
from coarsegrain.cluster.points import sweeps
from coarsegrain.cluster.points.base import Mixture, kept_alive
from coarsegrain.cluster.points.sparse_rows import SparseRows
from coarsegrain.linalg.blocks import csr_view, stack_rows
from coarsegrain.linalg.simd import aligned_zeros
from coarsegrain.linalg.spmm import NARROW, products

_LIGHTEST = 1e-9
_THREADED = 1 << 22
_WAVE = 1 << 18
_PIECES = 8
_SETTLED = 1e-3
_ACTIVE = 0.75
_UNWEIGHTED = np.empty(0)

Ensemble = tuple[int, bool, float]
"""The number of groups, whether the distance is KL, and the temperature."""


class LeaveOneOut(Mixture):
    """The kernels work in float32, on weights of mean 1 and entries of at most 1."""

    point_set: SparseRows

    def __init__(self, point_set: SparseRows, responsibilities: sp.csr_array) -> None:
        count, size = responsibilities.shape
        self.table = aligned_zeros(count, size)
        data, width = responsibilities.data.astype("f4"), self.table.shape[1]
        csr_view(data, responsibilities.indices, responsibilities.indptr, width).toarray(out=self.table)
        super().__init__(point_set, self.table[:, :size])
        self.weights, self.skip_count = (
            np.maximum(point_set.weights * count, _LIGHTEST),
            np.zeros(count, np.int8),
        )
        self.unit, self.distance_scale = point_set.unit, point_set.distance_scale
        self.rng = np.random.default_rng(0)
        self.sums = aligned_zeros(point_set.points.shape[1], size)
        if point_set.local:
            self._scatter(0, self.table)
        else:
            self._gather()
        self._count()

    def sweep(self, temperature: float) -> float:
        points, count = self.point_set.points, len(self.weights)
        ensemble = self.responsibilities.shape[1], self.point_set.kl, temperature * self.distance_scale
        if not self.point_set.local:
            return self._exchange(ensemble) / count
        if points.nnz < _THREADED:
            return self._respond(0, count, ensemble, self.table[:0], self.totals) / count
        cuts = np.unique(np.searchsorted(points.indptr, np.arange(0, points.nnz, _WAVE)))
        moved = sum(self._wave(*ends, ensemble) for ends in zip(cuts, [*cuts[1:], count], strict=True))
        if not self.point_set.kl:
            self._count()
        return moved / count

    def strongest(self) -> np.ndarray:
        return self.table.argmax(axis=1)

    def masses(self) -> np.ndarray:
        return np.maximum(self.totals[0, : self.responsibilities.shape[1]], 0) / len(self.weights)

    def entropy(self) -> float:
        return max(-sweeps.column_sums(self.table, self.weights, True)[1].sum(), 0) / len(self.weights)

    def distortion(self) -> float:
        count, masses = len(self.weights), np.maximum(self.totals[0], _LIGHTEST)
        plain, convex = sweeps.column_sums(self.sums, _UNWEIGHTED, self.point_set.kl)
        kept = convex - plain * (np.log(masses * self.unit) + 1) if self.point_set.kl else convex / masses
        return max(self.point_set.potentials.sum() - kept.sum() / count / self.distance_scale, 0.0)

    def hardened(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        for _ in range(sweeps):
            if self.sweep(0.0) < _SETTLED:
                break
        return kept_alive(labels, self.strongest(), self.point_set.weights)

    def _count(self) -> None:
        norms = sweeps.column_sums(self.sums, _UNWEIGHTED, False)[0 if self.point_set.kl else 1]
        if not self.point_set.kl:
            plain, squared = sweeps.column_sums(
                self.table, self.weights**2 * self.point_set.squared_lengths, False
            )
            norms += plain - squared
        self.totals = np.stack([sweeps.column_sums(self.table, self.weights, False)[0], norms])

    def _respond(
        self, first: int, last: int, ensemble: Ensemble, changes: np.ndarray, totals: np.ndarray
    ) -> float:
        rows = sweeps.arrays_of(self.point_set.points, first, last)
        own = (each[first:last] for each in (self.weights, self.table, self.skip_count))
        return sweeps.respond(rows, self.unit, *own, self.sums, totals, *ensemble, changes)

    def _wave(self, first: int, last: int, ensemble: Ensemble) -> float:
        """A small share of the rows answers the same sums on all threads, and is then added to them."""
        changes = aligned_zeros(last - first, self.table.shape[1])
        totals = np.stack([self.totals] * _PIECES)

        def on_piece(piece: int) -> float:
            low, high = ((last - first) * end // _PIECES for end in (piece, piece + 1))
            return self._respond(first + low, first + high, ensemble, changes[low:high], totals[piece])

        moved = sum(parallel_map(on_piece, range(_PIECES)))
        self.totals += (totals - self.totals).sum(axis=0)
        self._scatter(first, changes)
        return moved

    def _scatter(self, first: int, changes: np.ndarray) -> None:
        """Threads own ranges of columns. Each column adds its rows in order, however the ranges fall."""
        points, weights = self.point_set.points, self.weights[first : first + len(changes)]
        pieces = min(thread_count(), _PIECES) if points.nnz >= _THREADED else 1
        rows = sweeps.arrays_of(points, first), self.unit, weights
        cuts = [len(self.sums) * piece // pieces for piece in range(pieces + 1)]
        parallel_map(lambda ends: sweeps.scatter(*rows, changes, self.sums, *ends), pairwise(cuts))

    def _exchange(self, ensemble: Ensemble) -> float:
        """A sweep in two round trips. Some rows sit out, or two that share a column would swap forever."""
        own = [self.weights, self.responsibilities, self.rng.random(len(self.weights)) > _ACTIVE]
        responsibilities = stack_rows(
            self.point_set.points, _answers, self.unit, self.sums, self.totals, ensemble, by_row=own
        )
        moved = self.weights @ np.abs(responsibilities - self.responsibilities).sum(axis=1) / 2
        self.responsibilities[:] = responsibilities
        self._gather()
        self._count()
        return moved / _ACTIVE

    def _gather(self) -> None:
        used = slice(0, -(-self.responsibilities.shape[1] // NARROW) * NARROW)
        held = self.table[:, used] * self.weights.astype("f4")[:, None]
        self.sums[:, used] = products(self.point_set.single_columns, held, used)(slice(None))


def _answers(
    block: sp.csr_array, start: int, weights: Any, before: Any, skipped: Any, unit: float, *known: Any
) -> np.ndarray:
    (sums, totals, ensemble), table = known, aligned_zeros(*before.shape)
    table[:, : before.shape[1]] = before
    rows = sweeps.arrays_of(block), unit, weights, table, skipped.astype(np.int8)
    sweeps.respond(*rows, sums, totals.copy(), *ensemble, np.empty_like(table))
    return table[:, : before.shape[1]].copy()
