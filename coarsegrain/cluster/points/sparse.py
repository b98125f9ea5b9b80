"""Hard groups of sparse rows, under KL or squared Euclidean distance.

A sparse row is a large part of its own centre on its own columns, so Lloyd's method never moves it. Here
every move and merger is judged by the exact change in distortion, with the row's own share left out.
Everything reaches the rows through `linalg.blocks`, and so runs on a cluster too.

Few groups are refined one row at a time, by `leave_one_out`. Among many, its dense statistics would not fit.
All rows then look for their best group at once, on the same sparse sums (`sparse_costs`). Each cost assumes
that the row moves alone, so moving them all may overshoot. Three rules keep the distortion falling:

- Only a random share of the willing rows move.
- A group admits only so much new mass in one sweep.
- The result is measured. If it saves much less than was promised, the sweep is tried again with half as many.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.points import sparse_costs, sparse_splits
from coarsegrain.cluster.points.base import MOST_SOFT, Mergers, kept_alive
from coarsegrain.cluster.points.group_sums import group_sums
from coarsegrain.cluster.points.lanczos import by_group
from coarsegrain.cluster.points.leave_one_out import LeaveOneOut
from coarsegrain.cluster.points.sparse_rows import SparseRows, divided, mean_potentials
from coarsegrain.linalg.algebra import indicator
from coarsegrain.linalg.blocks import csr_view, stack_rows, transform

_MOST_MOVING = 0.7
"""The chance that a willing row moves. At 1, two rows that want each other's group only swap. Much lower
needs more sweeps."""
_MOST_GROWTH = 0.5
"""The share of its mass that a group admits in a sweep. Without a limit, nearly every row chooses the same
light group, and the sweep gains nothing. Much less needs more sweeps."""
_GROUPS_PER_STRANGER = 32
"""One group in this many is offered to rows that it does not overlap. If all rows were offered the very
lightest, most would choose it and be refused, and miss their other moves. Heavy groups are not worth
offering."""
_KEPT_PROMISE = 0.25
"""A sweep stands if it saves this share of what its moves promised. Near 1, most would be tried again."""
_SETTLED, _SETTLED_ENTRIES = 2e-4, 1e5
"""Another sweep follows only if the last promised this share of the distortion. A much lower one only adds
sweeps. On inputs of fewer entries than the second number, sweeps are cheap and the share shrinks in
proportion."""
_WORTHWHILE, _WORTHWHILE_ENTRIES = 1e-3, 5e6
"""The same for the share that the last sweep really saved."""
_DENSE, _FAINT = 0.1, 0.02
"""Rows that are this full, and whose distortion is under this share of their magnitude, differ by too little
for kernels in single precision. They go to the general point set, which is far slower, so much wider limits
would slow ordinary graphs."""


@dataclass(eq=False)
class _Known:
    """What has been computed for one partition. Several steps in a row ask about the same one."""

    labels: np.ndarray
    sums: sp.csr_array
    spreads: np.ndarray | None = None


class SparsePointSet(SparseRows):
    """The rows of a CSR or sharded matrix (n, d). `PointSet` documents the methods."""

    _latest: _Known | None = None

    def is_faint(self) -> bool:
        """Whether the rows are dense and so alike that float32 would lose what tells them apart."""
        if self.points.nnz < _DENSE * np.prod(self.points.shape, dtype=float):
            return False
        one_group = np.zeros(len(self.weights), np.int64)
        magnitude = self.sums(one_group).sum() if self.kl else self.potentials.sum()
        return self.whole_distortion < _FAINT * magnitude

    def require_room(self, size: int) -> None:
        """Any size fits: sparse centres have no more entries than the rows."""

    def sums(self, labels: np.ndarray) -> sp.csr_array:
        """(m, d) the weighted sum of each group's rows, with columns in no order."""
        return self._known(labels).sums

    def centres(self, labels: np.ndarray) -> sp.csr_array:
        return divided(self.sums(labels), 0, self.masses(labels))

    def spreads(self, labels: np.ndarray) -> np.ndarray:
        known = self._known(labels)
        if known.spreads is None:
            masses = self.masses(labels)
            of_centres = masses * stack_rows(known.sums, mean_potentials, self.distance, by_row=[masses])
            spreads = np.maximum(np.bincount(labels, self.potentials) - of_centres, 0)
            spreads[np.bincount(labels) == 1] = 0  # and not what rounding leaves
            known.spreads = spreads
        return known.spreads.copy()

    def mixture(self, responsibilities: sp.csr_array) -> LeaveOneOut:
        self._latest = None  # its memory is needed
        return LeaveOneOut(self, responsibilities)

    def critical_temperatures(
        self, labels: np.ndarray, start: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return sparse_splits.critical_temperatures(self, labels, self.sums(labels), start, steps)

    def runners_up(
        self, labels: np.ndarray, active: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows that are not `active` (n,) get their own group, at no cost."""
        if active is None:
            active = np.ones(len(labels), bool)
        groups = self._groups(labels)
        strangers, no_ranks = _strangers(groups.masses), np.empty(0, np.int64)
        return sparse_costs.best_alternatives(
            self.points, self.weights, labels, active, groups, self.unit, strangers, no_ranks
        )

    def mergers(self, labels: np.ndarray) -> Mergers:
        groups = self._groups(labels)
        size = len(groups.masses)
        if size <= MOST_SOFT:
            first, second = np.tril_indices(size, -1)
            return first, second, sparse_costs.all_merger_costs(groups)[first, second]

        # Merging a group is moving its centre, as a row of its mass. The lightest groups would be everyone's
        # cheapest partners, and could take only one each. So a pair is sought from its lighter side.
        order = np.argsort(groups.masses, kind="stable")
        ranks = np.argsort(order)
        next_heavier = order[np.minimum(ranks + 1, size - 1)]
        centres = self.centres(labels).astype(self.points.dtype)
        own_groups, has_heavier = np.arange(size), ranks < size - 1
        partners, costs = sparse_costs.best_alternatives(
            centres,
            groups.masses,
            own_groups,
            has_heavier,
            groups,
            self.unit,
            next_heavier[:, None].copy(),
            ranks,
        )
        seekers = order[:-1]
        return seekers, partners[seekers], costs[seekers]

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        if self.is_soft(int(labels.max()) + 1):
            return self.mixture(indicator(labels)).hardened(labels, sweeps)
        rng = np.random.default_rng(0)
        distortion = self.spreads(labels).sum()
        chance = _MOST_MOVING
        everyone = np.ones(len(labels), bool)
        active = everyone
        for sweep in range(sweeps):
            targets, costs = self.runners_up(labels, active)
            willing = costs < -1e-12 * distortion  # a smaller gain is rounding
            if active.all() and not willing.any():
                break
            willing &= self._admitted(labels, targets, costs)
            draws = rng.random(len(labels))
            draws[costs.argmin()] = 0  # the best move is always among those tried
            draws[~willing] = np.inf
            labels, saved, chance = self._moved(labels, distortion, targets, costs, draws, chance)
            distortion -= saved
            chance = min(1.5 * chance, _MOST_MOVING)
            if active.all() and not self._is_worth_going_on(-costs[willing].sum(), saved, distortion):
                break
            # Every other sweep looks only at the rows that were willing, which costs far less.
            active = willing if sweep % 2 == 0 and willing.any() else everyone
        return labels

    def shuffled(self, labels: np.ndarray) -> "SparsePointSet":
        """The same rows, with the far ends of their links dealt out anew within each group."""
        return SparsePointSet(transform(self.points, _shuffled, by_row=[labels]), self.weights, self.distance)

    def _known(self, labels: np.ndarray) -> _Known:
        known = self._latest  # read once, since k-means runs its starts on several threads
        if known is None or not np.array_equal(known.labels, labels):
            known = self._latest = None  # the old sums are freed before the new ones are made
            known = self._latest = _Known(labels.copy(), group_sums(self, labels))
        return known

    def _groups(self, labels: np.ndarray) -> sparse_costs.Groups:
        return sparse_costs.describe_groups(self.sums(labels), self.masses(labels), self.kl)

    def _admitted(self, labels: np.ndarray, targets: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """(n,) the rows that gain most by joining each group, up to a share of its mass.

        A cost holds for a row that moves alone. A light group is cheap for all, but only for the first few.
        """
        rows = np.flatnonzero(costs < 0)
        rows = rows[np.argsort(costs[rows], kind="stable")]
        rows = rows[by_group(targets[rows], len(labels))]
        weight_ahead = np.cumsum(self.weights[rows]) - self.weights[rows]
        weight_ahead -= weight_ahead[np.searchsorted(targets[rows], targets[rows])]  # for the same target
        admitted = np.zeros(len(labels), bool)
        admitted[rows] = weight_ahead <= _MOST_GROWTH * self.masses(labels)[targets[rows]]
        return admitted

    def _moved(
        self,
        labels: np.ndarray,
        distortion: float,
        targets: np.ndarray,
        costs: np.ndarray,
        draws: np.ndarray,
        chance: float,
    ) -> tuple[np.ndarray, float, float]:
        """Moves the rows whose draws are under the chance, and halves that for as long as they overshoot.

        Returns the new labels, the distortion saved, and the last chance.
        """
        while True:
            moving = draws < chance
            if not moving.any():
                return labels, 0.0, chance
            moved = kept_alive(labels, np.where(moving, targets, labels), self.weights)
            saved = distortion - self.spreads(moved).sum()
            promised = -costs[moving].sum()
            if saved > _KEPT_PROMISE * promised or moving.sum() == 1:
                return (moved, saved, chance) if saved > 0 else (labels, 0.0, chance)
            chance /= 2

    def _is_worth_going_on(self, promised: float, saved: float, distortion: float) -> bool:
        least_promise = _SETTLED * distortion * min(1, self.points.nnz / _SETTLED_ENTRIES)
        least_saving = _WORTHWHILE * distortion * min(1, self.points.nnz / _WORTHWHILE_ENTRIES)
        return promised > least_promise and saved > least_saving


def _strangers(masses: np.ndarray) -> np.ndarray:
    """(m, s) the groups that the rows of each group try, even if they share no column with them.

    Few groups are all tried. Among many, the light ones are dealt out, two to a group, since one may be its
    own.
    """
    size = len(masses)
    by_mass = np.argsort(masses, kind="stable")
    if size <= MOST_SOFT:
        return np.tile(by_mass, (size, 1))
    lightest = by_mass[: max(size // _GROUPS_PER_STRANGER, 2)]
    return lightest[(np.arange(size)[:, None] + np.arange(2)) % len(lightest)]


def _shuffled(block: sp.csr_array, start: int, labels: np.ndarray) -> sp.csr_array:
    entry_groups = np.repeat(labels, np.diff(block.indptr))
    largest = entry_groups.max(initial=0)
    dealt = np.random.default_rng(start).permutation(block.nnz)
    # Both orders list the entries group by group: the first as they lie, and the second at random.
    in_place, at_random = by_group(entry_groups, largest), dealt[by_group(entry_groups[dealt], largest)]
    columns = np.empty_like(block.indices)
    columns[in_place] = block.indices[at_random]
    block = csr_view(block.data.copy(), columns, block.indptr.copy(), block.shape[1])
    block.sum_duplicates()
    return block
