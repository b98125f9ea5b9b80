"""Soft associations of sparse rows, updated one row at a time."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import parallel_map, thread_count
from coarsegrain.cluster.points import sweeps
from coarsegrain.cluster.points.base import Mixture, kept_alive
from coarsegrain.cluster.points.simd import aligned_zeros
from coarsegrain.linalg.blocks import csr_view, stack_rows
from coarsegrain.linalg.spmm import NARROW, products

if TYPE_CHECKING:
    from coarsegrain.cluster.points.sparse import SparsePointSet

_LIGHTEST = 1e-9
_THREADED = 1 << 22
_WAVE = 1 << 18
_PIECES = 8
_SETTLED = 1e-3
_AWAKE = 0.75
_UNWEIGHTED = np.empty(0)

Law = tuple[int, bool, float]
"""The number of groups, whether the distance is KL, and the temperature."""


class LeaveOneOut(Mixture):
    """The kernels work in float32, on weights of mean 1 and entries of at most 1."""

    cloud: SparsePointSet

    def __init__(self, cloud: SparsePointSet, shares: sp.csr_array) -> None:
        count, size = shares.shape
        self.table = aligned_zeros(count, size)
        csr_view(shares.data.astype("f4"), shares.indices, shares.indptr, self.table.shape[1]).toarray(
            out=self.table
        )
        super().__init__(cloud, self.table[:, :size])
        self.weights, self.naps = np.maximum(cloud.weights * count, _LIGHTEST), np.zeros(count, np.int8)
        self.unit, self.heat = cloud.unit, cloud.heat
        self.rng = np.random.default_rng(0)
        self.sums = aligned_zeros(cloud.points.shape[1], size)
        if cloud.local:
            self._scatter(0, self.table)
        else:
            self._gather()
        self._count()

    def sweep(self, temperature: float) -> float:
        points, count = self.cloud.points, len(self.weights)
        law = self.shares.shape[1], self.cloud.kl, temperature * self.heat
        if not self.cloud.local:
            return self._exchange(law) / count
        if points.nnz < _THREADED:
            return self._respond(0, count, law, self.table[:0], self.totals) / count
        cuts = np.unique(np.searchsorted(points.indptr, np.arange(0, points.nnz, _WAVE)))
        moved = sum(self._wave(*ends, law) for ends in zip(cuts, [*cuts[1:], count], strict=True))
        if not self.cloud.kl:
            self._count()
        return moved / count

    def strongest(self) -> np.ndarray:
        return self.table.argmax(axis=1)

    def masses(self) -> np.ndarray:
        return np.maximum(self.totals[0, : self.shares.shape[1]], 0) / len(self.weights)

    def entropy(self) -> float:
        return max(-sweeps.column_sums(self.table, self.weights, True)[1].sum(), 0) / len(self.weights)

    def distortion(self) -> float:
        count, masses = len(self.weights), np.maximum(self.totals[0], _LIGHTEST)
        plain, convex = sweeps.column_sums(self.sums, _UNWEIGHTED, self.cloud.kl)
        kept = convex - plain * (np.log(masses * self.unit) + 1) if self.cloud.kl else convex / masses
        return max(self.cloud.potentials.sum() - kept.sum() / count / self.heat, 0.0)

    def hardened(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        for _ in range(sweeps):
            if self.sweep(0.0) < _SETTLED:
                break
        return kept_alive(labels, self.strongest(), self.cloud.weights)

    def _count(self) -> None:
        norms = sweeps.column_sums(self.sums, _UNWEIGHTED, False)[0 if self.cloud.kl else 1]
        if not self.cloud.kl:
            plain, squared = sweeps.column_sums(
                self.table, self.weights**2 * self.cloud.squared_lengths, False
            )
            norms += plain - squared
        self.totals = np.stack([sweeps.column_sums(self.table, self.weights, False)[0], norms])

    def _respond(self, first: int, last: int, law: Law, changes: np.ndarray, totals: np.ndarray) -> float:
        points, rows = self.cloud.points, slice(first, last)
        return sweeps.respond(
            *(points.indptr[first : last + 1], points.indices, points.data, self.unit),
            *(self.weights[rows], self.table[rows], self.naps[rows], self.sums, totals, *law, changes),
        )

    def _wave(self, first: int, last: int, law: Law) -> float:
        """A small share of the rows answers the same sums on all threads, and is then added to them."""
        changes = aligned_zeros(last - first, self.table.shape[1])
        totals = np.stack([self.totals] * _PIECES)

        def on_piece(piece: int) -> float:
            low, high = ((last - first) * end // _PIECES for end in (piece, piece + 1))
            return self._respond(first + low, first + high, law, changes[low:high], totals[piece])

        moved = sum(parallel_map(on_piece, range(_PIECES)))
        self.totals += (totals - self.totals).sum(axis=0)
        self._scatter(first, changes)
        return moved

    def _scatter(self, first: int, changes: np.ndarray) -> None:
        """Threads own ranges of columns. Each column adds its rows in order, however the ranges fall."""
        points, weights = self.cloud.points, self.weights[first : first + len(changes)]
        pieces = min(thread_count(), _PIECES) if points.nnz >= _THREADED else 1
        rows = points.indptr[first:], points.indices, points.data, self.unit, weights
        cuts = [len(self.sums) * piece // pieces for piece in range(pieces + 1)]
        parallel_map(lambda ends: sweeps.scatter(*rows, changes, self.sums, *ends), pairwise(cuts))

    def _exchange(self, law: Law) -> float:
        """A sweep in two round trips. Some rows sit out, or two that share a column would swap forever."""
        own = [self.weights, self.shares, self.rng.random(len(self.weights)) > _AWAKE]
        shares = stack_rows(self.cloud.points, _answers, self.unit, self.sums, self.totals, law, by_row=own)
        moved = self.weights @ np.abs(shares - self.shares).sum(axis=1) / 2
        self.shares[:] = shares
        self._gather()
        self._count()
        return moved / _AWAKE

    def _gather(self) -> None:
        used = slice(0, -(-self.shares.shape[1] // NARROW) * NARROW)
        held = self.table[:, used] * self.weights.astype("f4")[:, None]
        self.sums[:, used] = products(self.cloud.single_columns, held, used)(slice(None))


def _answers(
    block: sp.csr_array, start: int, weights: Any, shares: Any, asleep: Any, unit: float, *known: Any
) -> np.ndarray:
    (sums, totals, law), table = known, aligned_zeros(*shares.shape)
    table[:, : shares.shape[1]] = shares
    rows = block.indptr, block.indices, block.data, unit, weights, table, asleep.astype(np.int8)
    sweeps.respond(*rows, sums, totals.copy(), *law, np.empty_like(table))
    return table[:, : shares.shape[1]].copy()
