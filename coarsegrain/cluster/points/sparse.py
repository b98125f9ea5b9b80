"""Sparse rows under KL or squared Euclidean distance, each judged with its own share left out.

A sparse row is a large part of its own centre's weight on its columns, which pins it under the batch
update. Everything here reaches the rows through the backend seam.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import parallel_map, thread_count
from coarsegrain.cluster.points import tallies
from coarsegrain.cluster.points.base import MOST_SOFT, Mergers, PointSet, kept_alive, weighted_indicator
from coarsegrain.cluster.points.lanczos import by_group, leading_modes
from coarsegrain.cluster.points.leave_one_out import LeaveOneOut
from coarsegrain.linalg.algebra import indicator, product, transposed_product
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, stack_rows, transform, transposed

_CHIEF = 48
_SEARCH_WORK = 1 << 24
_SETTLED = 2e-4
_RUN = 1 << 18
_DENSE, _FAINT = 0.1, 0.02


class SparsePointSet(PointSet):
    slowness = 1

    def __init__(self, points: Matrix, weights: np.ndarray, distance: Any, kl: bool) -> None:
        super().__init__(points, weights, distance)
        self.kl, self.local = kl, sp.issparse(points)
        self._latest: tuple[Any, Any] = (None, None)

    @cached_property
    def potentials(self) -> np.ndarray:
        """(n,) w·φ(x)."""
        return self.weights * stack_rows(self.points, _potentials, self.distance)

    @cached_property
    def unit(self) -> float:
        """Kernels in float32 scale the entries by this, to at most 1."""
        return 1 / (max(map_rows(self.points, _largest)) or 1.0)

    @property
    def heat(self) -> float:
        """What that scales distances and temperatures by."""
        return self.unit if self.kl else self.unit**2

    @cached_property
    def squared_lengths(self) -> np.ndarray:
        """(n,) of the scaled rows."""
        return stack_rows(self.points, _squared_lengths, self.unit)

    def is_faint(self) -> bool:
        """Whether the rows are dense and so alike that float32 would lose what tells them apart."""
        if self.points.nnz < _DENSE * np.prod(self.points.shape, dtype=float):
            return False
        extent = self.sums(np.zeros(len(self.weights), np.int64)).sum() if self.kl else self.potentials.sum()
        return self.whole_distortion < _FAINT * extent

    def require_room(self, size: int) -> None:
        """Any size fits: sparse centres have no more entries than the rows."""

    @cached_property
    def columns(self) -> Matrix:
        """Xᵀ. On a cluster its blocks give rows of Sᵀ, where those of X would each give a whole term."""
        return transposed(self.points)

    @cached_property
    def single_columns(self) -> Matrix:
        return transform(self.columns, _single, self.unit)

    def sums(self, labels: np.ndarray) -> sp.csr_array:
        """S = Qᵀ diag(w) X, (m, d), with columns in no order."""
        known, sums = self._latest
        if known is None or not np.array_equal(known, labels):
            self._latest = known, sums = None, None
            if self.local:
                sums = _sums(self.points, self.weights, labels)
            else:
                parts = map_rows(self.columns, _column_sums, weighted_indicator(labels, self.weights))
                sums = sp.vstack(parts, format="csr").T.tocsr()
            self._latest = labels.copy(), sums
        return sums

    def centres(self, labels: np.ndarray) -> sp.csr_array:
        return divided(self.sums(labels), 0, self.masses(labels))

    def spreads(self, labels: np.ndarray) -> np.ndarray:
        masses = self.masses(labels)
        kept = masses * stack_rows(self.sums(labels), _mean_potentials, self.distance, by_row=[masses])
        return np.maximum(np.bincount(labels, self.potentials) - kept, 0) * (np.bincount(labels) > 1)

    def mixture(self, shares: sp.csr_array) -> LeaveOneOut:
        self._latest = None, None
        return LeaveOneOut(self, shares)

    def probe(self, labels: np.ndarray, start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The response is B Bᵀ less its diagonal, where B has a column for each entry of S."""
        sums, masses = self.sums(labels), self.masses(labels)
        # KL is smoothed by the mean entry, or any detached pair of rows would lead.
        softening = sums.sum(axis=1) / np.maximum(np.diff(sums.indptr), 1) + 1e-300 if self.kl else masses / 2
        own, shared = [self.weights, labels], (sums, self.kl, softening, self.heat)
        if self.local:
            links, order, diagonals = _links(self.points, 0, *own, *shared)
        else:
            links = transform(self.points, _links_alone, *shared, by_row=own)
            parts = map_rows(self.points, _links_aside, *shared, by_row=own)
            order, diagonals = (np.concatenate(each) for each in zip(*parts, strict=True))
        labels = labels[order]
        shares, (kept, across) = self.weights[order] / masses[labels], diagonals.T
        diagonal = (shares * (2 * across - np.bincount(labels, shares * across)[labels]) - kept).astype("f4")
        turned = links.T if self.local else None

        def respond(vector: np.ndarray) -> np.ndarray:
            if self.local and links.nnz < 1 << 20:
                return links @ (turned @ vector) + diagonal * vector
            shifts = turned @ vector if self.local else transposed_product(links, vector)
            return product(links, shifts) + diagonal * vector

        roots, places = np.sqrt(shares), np.empty(len(labels))
        temperatures, mode = leading_modes(respond, labels, roots, start, steps)
        places[order] = mode / roots
        return temperatures / self.heat, places

    def rivals(self, labels: np.ndarray, awake: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        awake = np.ones(len(labels), bool) if awake is None else awake
        return self._rivals(self.points, self.weights, labels, awake, labels)

    def mergers(self, labels: np.ndarray) -> Mergers:
        masses = self.masses(labels)
        if len(masses) > MOST_SOFT:
            groups, centres = np.arange(len(masses)), self.centres(labels).astype(self.points.dtype)
            return groups, *self._rivals(centres, masses, groups, masses > 0, labels)
        by_column, costs = self.sums(labels).T.tocsr(), np.zeros((len(masses), len(masses)))
        arrays = by_column.indptr, by_column.indices, by_column.data
        tallies.merger_costs(*arrays, masses, self._norms(labels), self.kl, costs)
        first, second = np.tril_indices(len(masses), -1)
        return first, second, costs[first, second]

    def settle(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        if self.is_soft(int(labels.max()) + 1):
            return self.mixture(indicator(labels)).hardened(labels, sweeps)
        # Rows move together on the same sums, so a round that overshoots is undone and then halved.
        rng, spread, eagerness = np.random.default_rng(0), self.spreads(labels).sum(), 0.7
        awake = np.ones(len(labels), bool)
        for sweep in range(sweeps):
            rivals, costs = self.rivals(labels, awake)
            willing = costs < -1e-12 * spread
            if not willing.any() and awake.all():
                break
            moving = willing & (rng.random(len(labels)) < eagerness)
            moving[costs.argmin()] = willing.any()
            moved = kept_alive(labels, np.where(moving, rivals, labels), self.weights)
            saved = spread - self.spreads(moved).sum()
            if saved > 0:
                labels, spread = moved, spread - saved
            if saved < -0.25 * costs[moving].sum():
                eagerness /= 2
            if awake.all() and -costs[willing].sum() < _SETTLED * spread * min(1, self.points.nnz / 1e5):
                break
            awake = willing if sweep % 2 == 0 and willing.any() else np.ones(len(labels), bool)
        return labels

    def shuffled(self, labels: np.ndarray) -> "SparsePointSet":
        """The same rows, with the far ends of their links dealt out anew within each group."""
        return SparsePointSet(
            transform(self.points, _shuffled, by_row=[labels]), self.weights, self.distance, self.kl
        )

    def _norms(self, labels: np.ndarray) -> np.ndarray:
        sums = self.sums(labels)
        return sums.sum(axis=1) if self.kl else stack_rows(sums, _squared_lengths, 1.0)

    def _rivals(
        self, rows: Matrix, weights: np.ndarray, homes: np.ndarray, awake: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sums, masses, norms = self.sums(labels), self.masses(labels), self._norms(labels)
        lightest = np.argsort(masses, kind="stable")[: MOST_SOFT if len(masses) <= MOST_SOFT else 2]
        by_column = sums.T.tocsr()
        chief = _chief_entries(by_column, max(_CHIEF, _SEARCH_WORK // max(rows.nnz, 1)))
        shared = by_column, chief, masses, norms, lightest, self.kl
        parts = map_rows(rows, _best_rivals, *shared, by_row=[weights, homes, awake])
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def divided(block: sp.csr_array, start: int, divisors: np.ndarray) -> sp.csr_array:
    """Each row over its divisor, whose reciprocal might overflow."""
    data = np.repeat(divisors, np.diff(block.indptr))
    return csr_view(np.divide(block.data, data, out=data), block.indices, block.indptr, block.shape[1])


def _potentials(block: sp.csr_array, start: int, distance: Any) -> np.ndarray:
    return _mean_potentials(block, start, np.ones(block.shape[0]), distance)


def _mean_potentials(block: sp.csr_array, start: int, masses: np.ndarray, distance: Any) -> np.ndarray:
    """φ of each row over its mass. One row of S may be very long, so it is taken in runs."""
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


def _squared_lengths(block: sp.csr_array, start: int, unit: float) -> np.ndarray:
    return csr_view((block.data * np.float64(unit)) ** 2, block.indices, block.indptr, block.shape[1]).sum(
        axis=1
    )


def _column_sums(block: sp.csr_array, start: int, held: sp.csr_array) -> sp.csr_array:
    return block @ held


def _sums(block: sp.csr_array, weights: np.ndarray, labels: np.ndarray) -> sp.csr_array:
    """Threads fill stretches of one buffer, a run of groups each, and the gaps are then closed."""
    counts, width, index = np.bincount(labels), block.shape[1], block.indices.dtype
    order, bounds = by_group(labels, len(counts)), np.r_[0, np.cumsum(counts)]
    room = np.minimum(np.bincount(labels, np.diff(block.indptr)), width).astype(int) + 1
    starts, lengths = np.cumsum(room) - room, np.zeros(len(counts), index)
    columns, sums = np.empty(room.sum(), index), np.empty(room.sum())

    def of_groups(groups: np.ndarray) -> slice:
        first, last, start = groups[0], groups[-1] + 1, starts[groups[0]]
        rows = block.indptr, block.indices, block.data, weights, order, bounds[first : last + 1]
        tallies.tally(*rows, np.full(width, -1, index), lengths[first:last], columns[start:], sums[start:])
        return slice(start, start + lengths[first:last].sum())

    filled, runs = 0, min(len(counts), 1 + (block.nnz >> 20), thread_count())
    for stretch in parallel_map(of_groups, np.array_split(np.arange(len(counts)), runs)):
        closed = slice(filled, filled + stretch.stop - stretch.start)
        columns[closed], sums[closed], filled = columns[stretch], sums[stretch], closed.stop
    columns.resize(filled, refcheck=False)
    sums.resize(filled, refcheck=False)
    return csr_view(sums, columns, np.r_[0, np.cumsum(lengths)].astype(index), width)


def _links(
    block: sp.csr_array, start: int, weights: np.ndarray, labels: np.ndarray, sums: sp.csr_array, *metric: Any
) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
    order, index = by_group(labels, sums.shape[0]), np.result_type(block.indices, sums.indices)
    pointers, diagonals = np.zeros(len(order) + 1, index), np.empty((len(order), 2))
    slots, entries = np.empty(block.nnz + 1, index), np.empty(block.nnz + 1, np.float32)
    tallies.shared_entries(
        *(block.indptr, block.indices, block.data, weights, labels.astype(int), order),
        *(sums.indptr, sums.indices, sums.data, *metric, np.zeros(block.shape[1], index)),
        *(pointers, slots, entries, diagonals),
    )
    return (
        csr_view(entries[: pointers[-1]], slots[: pointers[-1]], pointers, sums.nnz),
        order + start,
        diagonals,
    )


def _links_alone(*arguments: Any) -> sp.csr_array:
    return _links(*arguments)[0]


def _links_aside(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    return _links(*arguments)[1:]


def _shuffled(block: sp.csr_array, start: int, labels: np.ndarray) -> sp.csr_array:
    groups, columns = np.repeat(labels, np.diff(block.indptr)), block.indices.copy()
    size, dealt = groups.max(initial=0), np.random.default_rng(start).permutation(block.nnz)
    columns[by_group(groups, size)] = block.indices[dealt[by_group(groups[dealt], size)]]
    block = csr_view(block.data.copy(), columns, block.indptr.copy(), block.shape[1])
    block.sum_duplicates()
    return block


def _chief_entries(by_column: sp.csr_array, most: int) -> sp.csr_array:
    """At most `most` of each column's entries, so that a hub does not cost m for each of its neighbours."""
    counts = np.diff(by_column.indptr)
    if counts.max() <= most:
        return by_column
    chief = by_column.copy()
    least = np.where(counts > most, abs(by_column).sum(axis=1) / most, 0)
    chief.data[np.abs(chief.data) < np.repeat(least, counts)] = 0
    chief.eliminate_zeros()
    return chief


def _best_rivals(
    block: sp.csr_array,
    start: int,
    weights: np.ndarray,
    labels: np.ndarray,
    awake: np.ndarray,
    sums: sp.csr_array,
    chief: sp.csr_array,
    *shared: Any,
) -> tuple[np.ndarray, np.ndarray]:
    labels = labels.astype(int)
    rivals, costs = labels.copy(), np.zeros(len(labels))
    tallies.best_rivals(
        *(block.indptr, block.indices, block.data, weights, labels, awake),
        *(sums.indptr, sums.indices, sums.data, chief.indptr, chief.indices, chief.data),
        *(*shared, rivals, costs),
    )
    return rivals, costs
