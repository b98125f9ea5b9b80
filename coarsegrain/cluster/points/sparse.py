"""Sparse rows under KL or squared Euclidean distance, each judged with its own share left out.

A sparse row is a large part of its own centre's weight on its columns, which pins it under the batch
update. Everything here reaches the rows through the backend seam.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import parallel_map, thread_count
from coarsegrain.cluster.points import tallies
from coarsegrain.cluster.points.base import MOST_SOFT, Mergers, kept_alive, weighted_indicator
from coarsegrain.cluster.points.lanczos import by_group, leading_modes
from coarsegrain.cluster.points.leave_one_out import LeaveOneOut
from coarsegrain.cluster.points.sparse_rows import SparseRows, divided, mean_potentials, squared_lengths
from coarsegrain.cluster.points.sweeps import arrays_of
from coarsegrain.linalg.algebra import indicator, product, transposed_product
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, stack_rows, transform
from coarsegrain.linalg.simd import LANES

_TOP_ENTRIES = 48
_SEARCH_WORK = 1 << 24
_SETTLED, _WORTHWHILE = 2e-4, 1e-3
_MOST_MOVING = 0.7
_MOST_GROWTH = 0.5
_DENSE, _FAINT = 0.1, 0.02


class SparsePointSet(SparseRows):
    """Moves and merges on the exact change in distortion, from the sparse sums of each group's rows."""

    _latest: tuple[Any, Any] = (None, None)
    """The labels that `sums` was last asked for, and its answer."""

    def is_faint(self) -> bool:
        """Whether the rows are dense and so alike that float32 would lose what tells them apart."""
        if self.points.nnz < _DENSE * np.prod(self.points.shape, dtype=float):
            return False
        extent = self.sums(np.zeros(len(self.weights), np.int64)).sum() if self.kl else self.potentials.sum()
        return self.whole_distortion < _FAINT * extent

    def require_room(self, size: int) -> None:
        """Any size fits: sparse centres have no more entries than the rows."""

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
        kept = masses * stack_rows(self.sums(labels), mean_potentials, self.distance, by_row=[masses])
        return np.maximum(np.bincount(labels, self.potentials) - kept, 0) * (np.bincount(labels) > 1)

    def mixture(self, responsibilities: sp.csr_array) -> LeaveOneOut:
        self._latest = None, None
        return LeaveOneOut(self, responsibilities)

    def critical_temperatures(
        self, labels: np.ndarray, start: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The response is B Bᵀ less its diagonal, where B has a column for each entry of S."""
        sums, masses = self.sums(labels), self.masses(labels)
        # KL is smoothed by the mean entry, or any detached pair of rows would lead.
        softening = sums.sum(axis=1) / np.maximum(np.diff(sums.indptr), 1) + 1e-300 if self.kl else masses / 2
        own, shared = [self.weights, labels], (sums, self.kl, softening, self.distance_scale)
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
        return temperatures / self.distance_scale, places

    def runners_up(
        self, labels: np.ndarray, active: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        active = np.ones(len(labels), bool) if active is None else active
        masses = self.masses(labels)
        lightest = np.argsort(masses, kind="stable")[: MOST_SOFT if len(masses) <= MOST_SOFT else 2]
        return self._runners_up(self.points, [self.weights, labels, active], labels, lightest, lightest[:0])

    def mergers(self, labels: np.ndarray) -> Mergers:
        masses = self.masses(labels)
        if len(masses) > MOST_SOFT:
            groups, centres = np.arange(len(masses)), self.centres(labels).astype(self.points.dtype)
            # The lightest groups are the cheapest partner of all. So a pair is sought from its lighter side.
            order = np.argsort(masses, kind="stable")
            ranks = np.argsort(order)
            next_heavier = order[np.minimum(ranks + 1, len(order) - 1)]
            own = [masses, groups, next_heavier != groups]
            partners, costs = self._runners_up(centres, own, labels, next_heavier, ranks)
            return order[:-1], partners[order[:-1]], costs[order[:-1]]
        by_column, costs = self.sums(labels).T.tocsr(), np.zeros((len(masses), len(masses)))
        tallies.merger_costs(arrays_of(by_column), masses, self._norms(labels), self.kl, costs)
        first, second = np.tril_indices(len(masses), -1)
        return first, second, costs[first, second]

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        if self.is_soft(int(labels.max()) + 1):
            return self.mixture(indicator(labels)).hardened(labels, sweeps)
        # Rows move together on the same sums, so a round that overshoots is tried again with half as many.
        rng, spread, move_probability = np.random.default_rng(0), self.spreads(labels).sum(), _MOST_MOVING
        active = np.ones(len(labels), bool)
        for sweep in range(sweeps):
            runners_up, costs = self.runners_up(labels, active)
            willing = costs < -1e-12 * spread
            if not willing.any() and active.all():
                break
            willing &= self._admitted(labels, runners_up, costs)
            draws, before = rng.random(len(labels)), spread
            draws[costs.argmin()] = 0
            while (moving := willing & (draws < move_probability)).any():
                moved = kept_alive(labels, np.where(moving, runners_up, labels), self.weights)
                saved = spread - self.spreads(moved).sum()
                if saved > -0.25 * costs[moving].sum() or moving.sum() == 1:
                    labels, spread = (moved, spread - saved) if saved > 0 else (labels, spread)
                    break
                move_probability /= 2
            move_probability = min(1.5 * move_probability, _MOST_MOVING)
            # The costlier a sweep, the more it must promise, and the more it must have saved.
            promise = -costs[willing].sum() > _SETTLED * spread * min(1, self.points.nnz / 1e5)
            paid = before - spread > _WORTHWHILE * spread * min(1, self.points.nnz / 5e6)
            if active.all() and not (promise and paid):
                break
            active = willing if sweep % 2 == 0 and willing.any() else np.ones(len(labels), bool)
        return labels

    def _admitted(self, labels: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """(n,) the rows that gain most by joining each group, up to a share of its mass.

        A cost holds for a row that moves alone. A light group is cheap for all, but only for the first few.
        """
        rows = np.flatnonzero(costs < 0)
        rows = rows[np.argsort(costs[rows], kind="stable")]
        rows = rows[by_group(targets[rows], len(labels))]
        before = np.cumsum(self.weights[rows]) - self.weights[rows]
        before -= before[np.searchsorted(targets[rows], targets[rows])]
        admitted = np.zeros(len(labels), bool)
        admitted[rows] = before <= _MOST_GROWTH * self.masses(labels)[targets[rows]]
        return admitted

    def shuffled(self, labels: np.ndarray) -> "SparsePointSet":
        """The same rows, with the far ends of their links dealt out anew within each group."""
        return SparsePointSet(transform(self.points, _shuffled, by_row=[labels]), self.weights, self.distance)

    def _norms(self, labels: np.ndarray) -> np.ndarray:
        sums = self.sums(labels)
        return sums.sum(axis=1) if self.kl else stack_rows(sums, squared_lengths, 1.0)

    def _runners_up(
        self,
        rows: Matrix,
        own: list[np.ndarray],
        labels: np.ndarray,
        strangers: np.ndarray,
        ranks: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`tallies.best_alternatives` for rows whose weights, groups and activity are `own`."""
        by_column = self.sums(labels).T.tocsr()
        top = _top_entries(by_column, max(_TOP_ENTRIES, _SEARCH_WORK // max(rows.nnz, 1)))
        single = np.zeros(top.nnz + LANES, np.float32)
        np.multiply(top.data, self.unit, out=single[: top.nnz])
        sums = arrays_of(by_column), (top.indptr, top.indices, single), self.unit
        groups = self.masses(labels), self._norms(labels), strangers, ranks, self.kl
        parts = map_rows(rows, _best_alternatives, *sums, *groups, by_row=own)
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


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
        rows = arrays_of(block), weights, order, bounds[first : last + 1]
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
    given = arrays_of(block), weights, labels.astype(int), order, arrays_of(sums), *metric
    tallies.shared_entries(*given, np.zeros(block.shape[1], index), pointers, slots, entries, diagonals)
    links = csr_view(entries[: pointers[-1]], slots[: pointers[-1]], pointers, sums.nnz)
    return links, order + start, diagonals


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


def _top_entries(by_column: sp.csr_array, most: int) -> sp.csr_array:
    """At most `most` of each column's entries, so that a hub does not cost m for each of its neighbours."""
    counts = np.diff(by_column.indptr)
    if counts.max() <= most:
        return by_column
    top = by_column.copy()
    least = np.where(counts > most, abs(by_column).sum(axis=1) / most, 0)
    top.data[np.abs(top.data) < np.repeat(least, counts)] = 0
    top.eliminate_zeros()
    return top


def _best_alternatives(
    block: sp.csr_array, start: int, weights: np.ndarray, labels: np.ndarray, *others: Any
) -> tuple[np.ndarray, np.ndarray]:
    runners_up, costs = labels.astype(int), np.zeros(len(labels))
    tallies.best_alternatives(arrays_of(block), weights, labels.astype(int), *others, runners_up, costs)
    return runners_up, costs
