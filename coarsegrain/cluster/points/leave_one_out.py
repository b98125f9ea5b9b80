"""Soft memberships of sparse rows, updated one row at a time with its own share left out.

The batch update compares a row with centres that include the row itself. Few rows have entries in any one
column, so a sparse row is a large part of its own centre there. It then always looks nearest to its own
group, and nothing moves.

Here a row is first taken out of all groups, and then joins them by the distortion that it would add to each.
At zero temperature under KL, that is the sequential information bottleneck (Slonim, Friedman and Tishby 2002,
"Unsupervised document classification using sequential information maximization").

A sweep takes one of three forms. Which one depends on the data alone, never on the number of threads.

- On a small input, each row sees the moves of all the rows before it.
- On a large one, the rows go in *waves*. Those of one wave see the same sums, so threads can share them out.
- On a cluster, all rows see the same sums, and some sit the sweep out.

The kernels are in `sweeps`.
"""

import math
from itertools import pairwise
from typing import NamedTuple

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
"""The least weight, where the mean is 1. The kernels square weights, and single precision ends at 1e-38."""
_THREADED_ENTRIES = 1 << 22
"""From this many entries on, a sweep goes in waves. With far fewer, one wave would be much of the input."""
_WAVE_ENTRIES = 1 << 18
"""Rows of one wave do not see each other's moves, so it must be a small share of all. Far shorter waves
would spend their time in starting threads."""
_PIECES = 8
"""The tasks in a wave, and so the most threads that help. It is fixed, because the result depends on it."""
_SETTLED = 1e-3
"""Hard sweeps end once less than this share of the weight moves. Much lower only adds sweeps."""
_ACTIVE = 0.75
"""The share of the rows that take part in a sweep on a cluster. At 1, two rows that share a column could swap
groups for ever; much lower wastes round trips."""
_UNWEIGHTED = np.empty(0)


class Conditions(NamedTuple):
    """What a sweep needs to know beside the arrays, in the order of `sweeps.respond`."""

    size: int
    kl: bool
    temperature: float
    """In the units of the scaled entries."""


class LeaveOneOut(Mixture):
    """Memberships of the rows of a point set, with the statistics of `sweeps` kept up to date.

    The kernels work in single precision, on weights of mean 1 and entries of at most 1. Their arrays are
    widened to whole SIMD vectors, and `responsibilities` is a view of the first m columns of `table`.
    """

    point_set: SparseRows

    def __init__(self, point_set: SparseRows, responsibilities: sp.csr_array) -> None:
        count, self.size = responsibilities.shape
        self.table = aligned_zeros(count, self.size)
        shares = responsibilities.data.astype(np.float32)
        widened = csr_view(shares, responsibilities.indices, responsibilities.indptr, self.table.shape[1])
        widened.toarray(out=self.table)
        super().__init__(point_set, self.table[:, : self.size])

        self.weights = np.maximum(point_set.weights * count, _LIGHTEST)
        self.skip_count = np.zeros(count, np.int8)
        self.unit, self.distance_scale = point_set.unit, point_set.distance_scale
        self.rng = np.random.default_rng(0)
        self.sums = aligned_zeros(point_set.points.shape[1], self.size)
        if point_set.local:
            self._add_to_sums(0, self.table)
        else:
            self._recompute_sums()
        self._recompute_totals()

    def sweep(self, temperature: float) -> float:
        conditions = Conditions(self.size, self.point_set.kl, temperature * self.distance_scale)
        count = len(self.weights)
        if not self.point_set.local:
            moved = self._sweep_on_cluster(conditions)
        elif self.point_set.points.nnz < _THREADED_ENTRIES:
            no_changes = self.table[:0]
            moved = self._respond(0, count, conditions, no_changes, self.totals)
        else:
            moved = self._sweep_in_waves(conditions)
        return moved / count

    def strongest(self) -> np.ndarray:
        return self.table.argmax(axis=1)

    def masses(self) -> np.ndarray:
        return np.maximum(self.totals[0, : self.size], 0) / len(self.weights)

    def entropy(self) -> float:
        _, terms = sweeps.column_sums(self.table, self.weights, True)
        return max(-terms.sum(), 0) / len(self.weights)

    def distortion(self) -> float:
        """Σ w φ(x) over the rows, less Σ mass · φ(centre) over the groups."""
        masses = np.maximum(self.totals[0], _LIGHTEST)
        plain, convex = sweeps.column_sums(self.sums, _UNWEIGHTED, self.point_set.kl)
        of_groups = (
            convex - plain * (np.log(masses * self.unit) + 1) if self.point_set.kl else convex / masses
        )
        kept = of_groups.sum() / len(self.weights) / self.distance_scale
        return max(self.point_set.potentials.sum() - kept, 0.0)

    def hardened(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        for _ in range(sweeps):
            if self.sweep(0.0) < _SETTLED:
                break
        return kept_alive(labels, self.strongest(), self.point_set.weights)

    def _recompute_totals(self) -> None:
        masses, _ = sweeps.column_sums(self.table, self.weights, False)
        plain, squares = sweeps.column_sums(self.sums, _UNWEIGHTED, False)
        if self.point_set.kl:
            norms = plain
        else:
            # If a row joins with probability q, the expected ‖S‖² gains the variance (q − q²) ‖w x‖².
            squared_flows = self.weights**2 * self.point_set.squared_lengths
            linear, quadratic = sweeps.column_sums(self.table, squared_flows, False)
            norms = squares + (linear - quadratic)
        self.totals = np.stack([masses, norms])

    def _respond(
        self, first: int, last: int, conditions: Conditions, changes: np.ndarray, totals: np.ndarray
    ) -> float:
        """`sweeps.respond` for the rows from `first` to before `last`."""
        rows = sweeps.arrays_of(self.point_set.points, first, last)
        own = self.weights[first:last], self.table[first:last], self.skip_count[first:last]
        return sweeps.respond(rows, self.unit, *own, self.sums, totals, *conditions, changes)

    def _sweep_in_waves(self, conditions: Conditions) -> float:
        points = self.point_set.points
        firsts = np.unique(np.searchsorted(points.indptr, np.arange(0, points.nnz, _WAVE_ENTRIES)))
        bounds = [*firsts, len(self.weights)]
        moved = sum(self._wave(first, last, conditions) for first, last in pairwise(bounds))
        if not self.point_set.kl:  # ‖S‖² is not linear in the rows, so a wave's changes to it do not add up
            self._recompute_totals()
        return moved

    def _wave(self, first: int, last: int, conditions: Conditions) -> float:
        """These rows answer the same sums on all threads, and their changes are then added to the sums."""
        length = last - first
        changes = aligned_zeros(length, self.table.shape[1])
        totals = np.stack([self.totals] * _PIECES)

        def on_piece(piece: int) -> float:
            low, high = length * piece // _PIECES, length * (piece + 1) // _PIECES
            return self._respond(first + low, first + high, conditions, changes[low:high], totals[piece])

        moved = sum(parallel_map(on_piece, range(_PIECES)))
        self.totals += (totals - self.totals).sum(axis=0)
        self._add_to_sums(first, changes)
        return moved

    def _add_to_sums(self, first: int, changes: np.ndarray) -> None:
        """Adds the effect of `changes` to the memberships of the rows from `first` on.

        Threads own ranges of columns. Each column adds its rows in order, however the ranges fall.
        """
        points = self.point_set.points
        rows = sweeps.arrays_of(points, first)
        weights = self.weights[first : first + len(changes)]
        pieces = min(thread_count(), _PIECES) if points.nnz >= _THREADED_ENTRIES else 1

        def on_piece(piece: int) -> None:
            low, high = len(self.sums) * piece // pieces, len(self.sums) * (piece + 1) // pieces
            sweeps.scatter(rows, self.unit, weights, changes, self.sums, low, high)

        parallel_map(on_piece, range(pieces))

    def _sweep_on_cluster(self, conditions: Conditions) -> float:
        """One round trip finds the new memberships, and another the new sums."""
        sits_out = self.rng.random(len(self.weights)) > _ACTIVE
        shared = self.unit, self.sums, self.totals, conditions
        by_row = [self.weights, self.responsibilities, sits_out]
        answers = stack_rows(self.point_set.points, _new_memberships, *shared, by_row=by_row)
        moved = self.weights @ np.abs(answers - self.responsibilities).sum(axis=1) / 2
        self.responsibilities[:] = answers
        self._recompute_sums()
        self._recompute_totals()
        return moved / _ACTIVE

    def _recompute_sums(self) -> None:
        used = slice(0, math.ceil(self.size / NARROW) * NARROW)
        held = self.table[:, used] * self.weights.astype(np.float32)[:, None]
        rows_of_product = products(self.point_set.single_columns, held, used)
        self.sums[:, used] = rows_of_product(slice(None))


def _new_memberships(
    block: sp.csr_array,
    start: int,
    weights: np.ndarray,
    before: np.ndarray,
    sits_out: np.ndarray,
    unit: float,
    sums: np.ndarray,
    totals: np.ndarray,
    conditions: Conditions,
) -> np.ndarray:
    count, size = before.shape
    table = aligned_zeros(count, size)
    table[:, :size] = before
    rows, skip_count, changes = sweeps.arrays_of(block), sits_out.astype(np.int8), np.empty_like(table)
    sweeps.respond(rows, unit, weights, table, skip_count, sums, totals.copy(), *conditions, changes)
    return table[:, :size].copy()
