"""Soft associations of sparse rows, updated one row at a time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.blocks import sum_rows
from coarsegrain.core.threads import parallel_map, usable_cores
from coarsegrain.geometry.clouds import sweeps
from coarsegrain.geometry.clouds.base import Mixture, kept_alive
from coarsegrain.geometry.clouds.lanes import aligned_zeros

if TYPE_CHECKING:
    from coarsegrain.geometry.clouds.sparse import SparseCloud

_LIGHTEST = 1e-9
_THREADED = 1 << 22
_WAVE = 1 << 18
_PIECES = 8
_HARD_SWEEPS = 6
_SETTLED = 5e-4
_UNWEIGHTED = np.empty(0)


class LeaveOneOut(Mixture):
    """The kernels work in float32, on weights of mean 1 and entries of at most 1."""

    cloud: SparseCloud

    def __init__(self, cloud: SparseCloud, shares: np.ndarray) -> None:
        count, size = shares.shape
        self.table = _widened(shares)
        super().__init__(cloud, self.table[:, :size])
        self.weights, self.naps = np.maximum(cloud.weights * count, _LIGHTEST), np.zeros(count, np.int8)
        self.unit = 1 / cloud.extent[0]
        self.heat = self.unit if cloud.kl else self.unit**2
        self.rounds = 0
        if cloud.local:
            self.sums = _scattered(cloud.points, self.unit, self.weights, self.table)
        else:
            self._exchange(np.zeros(count, bool), 0.0, None)
        self._count()

    def sweep(self, temperature: float) -> float:
        points, count = self.cloud.points, len(self.weights)
        if not self.cloud.local:
            before, self.rounds = self.shares.copy(), self.rounds + 1
            self._exchange(np.random.default_rng(self.rounds).random(count) < 0.75, temperature, self.sums)
            self._count()
            return float(self.weights @ np.abs(self.shares - before).sum(axis=1)) / count / 1.5
        if points.nnz < _THREADED:
            return self._respond(temperature, 0, count, self.totals, self.table[:0]) / count
        cuts = np.unique(np.searchsorted(points.indptr, np.arange(0, points.nnz, _WAVE)))
        moved = sum(self._wave(temperature, *ends) for ends in zip(cuts, [*cuts[1:], count], strict=True))
        if not self.cloud.kl:
            self._count()
        return moved / count

    def masses(self) -> np.ndarray:
        return np.maximum(self.totals[0, : self.shares.shape[1]], 0) / len(self.weights)

    def entropy(self) -> float:
        return max(-sweeps.column_sums(self.table, self.weights, True)[1].sum(), 0) / len(self.weights)

    def distortion(self) -> float:
        count, masses = len(self.weights), np.maximum(self.totals[0], _LIGHTEST)
        plain, convex = sweeps.column_sums(self.sums, _UNWEIGHTED, self.cloud.kl)
        kept = convex - plain * (np.log(masses * self.unit) + 1) if self.cloud.kl else convex / masses
        return max(self.cloud.potentials.sum() - kept.sum() / count / self.heat, 0.0)

    def hardened(self, labels: np.ndarray) -> np.ndarray:
        """Exact moves finish the work where they are cheap, or where blocks moved on stale sums."""
        for _ in range(_HARD_SWEEPS):
            if self.sweep(0.0) < _SETTLED:
                break
        labels = kept_alive(labels, self.shares.argmax(axis=1), self.cloud.weights)
        return self.cloud.settle(labels, 30 if self.cloud.entries < 1 << 17 else 0 if self.cloud.local else 4)

    def _count(self) -> None:
        norms = sweeps.column_sums(self.sums, _UNWEIGHTED, False)[0 if self.cloud.kl else 1]
        if not self.cloud.kl:
            plain, squared = sweeps.column_sums(self.table, self.weights**2 * self.cloud.extent[1], False)
            norms += plain - squared
        self.totals = np.stack([sweeps.column_sums(self.table, self.weights, False)[0], norms])

    def _respond(self, temperature: float, first: int, last: int, totals: np.ndarray, changes: Any) -> float:
        points, rows = self.cloud.points, slice(first, last)
        return sweeps.respond(
            *(points.indptr[first : last + 1], points.indices, points.data, self.unit),
            *(self.weights[rows], self.table[rows], self.naps[rows], self.sums, totals),
            *(self.shares.shape[1], self.cloud.kl, temperature * self.heat, changes),
        )

    def _wave(self, temperature: float, first: int, last: int) -> float:
        """A small share of the rows answers the same sums on all threads, and is then added to them."""
        points, changes = self.cloud.points, aligned_zeros(last - first, self.table.shape[1])

        def on_piece(piece: int) -> tuple[float, np.ndarray]:
            low, high = ((last - first) * end // _PIECES for end in (piece, piece + 1))
            totals = self.totals.copy()
            moved = self._respond(temperature, first + low, first + high, totals, changes[low:high])
            return moved, totals - self.totals

        moved, shifts = zip(*parallel_map(on_piece, range(_PIECES)), strict=True)
        self.totals += sum(shifts)
        _scatter(points, first, self.unit, self.weights[first:last], changes, self.sums)
        return sum(moved)

    def _exchange(self, awake: np.ndarray, temperature: float, sums: np.ndarray | None) -> None:
        """One round trip: each block sweeps its awake rows against its own copy of the sums."""
        known = None if sums is None else (sums, self.totals, self.cloud.kl, temperature * self.heat)
        own = [self.weights, self.shares, awake]
        swept = sum_rows(self.cloud.points, _sweep_block, self.unit, known, by_row=own)
        for start, shares in swept.shares.items():
            self.shares[start : start + len(shares)] = shares
        self.sums = _widened(swept.sums)


@dataclass
class _Swept:
    """What blocks hand back, in a form that a cluster can add up."""

    shares: dict[int, np.ndarray]
    sums: np.ndarray

    def __add__(self, other: _Swept) -> _Swept:
        return _Swept(self.shares | other.shares, self.sums + other.sums)


def _sweep_block(
    block: sp.csr_array, start: int, weights: Any, shares: Any, awake: Any, unit: float, known: Any
) -> _Swept:
    table, size = _widened(shares), shares.shape[1]
    if known is not None:
        sums, totals, kl, temperature = known
        rows = block.indptr, block.indices, block.data, unit, weights, table, (~awake).astype(np.int8)
        sweeps.respond(*rows, _widened(sums), totals.copy(), size, kl, temperature, table[:0])
    sums = _scattered(block, unit, weights, table)
    return _Swept({start: table[:, :size].copy()}, sums[:, :size].copy())


def _widened(table: np.ndarray) -> np.ndarray:
    wide = aligned_zeros(*table.shape)
    wide[:, : table.shape[1]] = table
    return wide


def _scattered(rows: sp.csr_array, unit: float, weights: np.ndarray, table: np.ndarray) -> np.ndarray:
    sums = aligned_zeros(rows.shape[1], table.shape[1])
    _scatter(rows, 0, unit, weights, table, sums)
    return sums


def _scatter(rows: sp.csr_array, first: int, unit: float, weights: Any, changes: Any, sums: Any) -> None:
    """Threads own ranges of columns. Each column adds its rows in order, however the ranges fall."""
    pieces = min(usable_cores(), _PIECES) if rows.nnz >= _THREADED else 1
    add = partial(sweeps.scatter, rows.indptr[first:], rows.indices, rows.data, unit, weights, changes, sums)
    parallel_map(
        lambda piece: add(len(sums) * piece // pieces, len(sums) * (piece + 1) // pieces), range(pieces)
    )
