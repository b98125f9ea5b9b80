"""Splitting and merging the groups of a point set: the steps that k-means and annealing share.

A group splits across its principal axis, the direction in which it first becomes unstable as it cools (see
`PointSet.critical_temperatures`). Two groups merge at Ward's cost, the distortion that their union adds.

The greedy way is to do the one best split or merger and then look again, but each look reads all the points.
Both steps therefore take a batch at a time. That is sound because splitting a group, or merging a pair,
changes the spread of no other group.
"""

from dataclasses import dataclass, replace

import numpy as np

from coarsegrain._util.run_log import note
from coarsegrain.cluster.points.base import PointSet, heaviest_of_each

_GAIN_RANGE = 4
"""A batch takes every split whose gain is within this factor of the best. Near 1, each batch is one split.
Far above, weak groups split before the halves of strong ones have had their turn."""
_GROUPS_PER_SPLIT = 16
"""At least one group in this many splits in a batch, which keeps the number of batches logarithmic."""
_FARTHEST_PLACE = 20
"""Places are held in half precision, which a very light outlier would overflow."""
_FEW_GROUPS = 512
"""Below this many groups, mergers are made with care, at more passes over the points. With a much higher
limit those passes would slow large runs, and with a much lower one a bad merger would spoil a large share of
the groups."""
_CAREFUL_MERGERS = 8
"""Among `_FEW_GROUPS` each merger matters, so this many of the last may wait for fresh costs. Each wait
reads all the points again."""
_GROUPS_PER_CANDIDATE = 8
"""Among more groups, a batch may draw on one pair for this many, however few mergers are wanted. Otherwise
the last few would take a round each. Near 1, costly pairs would merge in place of cheap ones that must
wait."""


@dataclass(frozen=True)
class Splits:
    """How each of m groups of n points would split."""

    temperatures: np.ndarray
    """(m,) critical temperatures."""
    places: np.ndarray
    """(n,) each point's place along its group's axis, in standard deviations, roughly."""
    leaving: np.ndarray
    """(n,) whether the point goes to the new group."""
    gains: np.ndarray
    """(m,) the distortion that the split removes; -inf for a group that must not split."""
    distortion: float
    """The distortion before any split."""

    def best(self, room: int) -> np.ndarray:
        """Up to `room` groups to split at once, best first: those that a greedy search would soon reach."""
        order = np.argsort(-self.gains, kind="stable")
        order = order[np.isfinite(self.gains[order])]
        # `room` more splits remove no more than the distortion, so any gain above that average is due.
        least_gain = min(self.gains.max() / _GAIN_RANGE, self.distortion / room)
        due = np.count_nonzero(self.gains >= least_gain)
        fewest = 1 + len(order) // _GROUPS_PER_SPLIT
        return order[: min(room, max(due, fewest))]

    def among(self, allowed: np.ndarray) -> "Splits":
        """The same splits, of which `best` picks only those where `allowed` (m,) holds."""
        return replace(self, gains=np.where(allowed, self.gains, -np.inf))

    def applied(self, labels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """(n,) the labels once group `chosen[c]` has given rise to group m + c."""
        return np.where(self.leaving, self.successors(chosen)[labels], labels)

    def successors(self, chosen: np.ndarray) -> np.ndarray:
        """(m,) where each group's leaving points go: to a new group if it is chosen, and else nowhere."""
        size = len(self.gains)
        successors = np.arange(size)
        successors[chosen] = size + np.arange(len(chosen))
        return successors


def find_splits(point_set: PointSet, labels: np.ndarray, start: np.ndarray, steps: int) -> Splits:
    """How every group would split, from `steps` Lanczos steps on the irregular vector `start` (n,)."""
    temperatures, places = point_set.critical_temperatures(labels, start, steps)
    counts = np.bincount(labels)
    size = len(counts)
    leaving = _leaving(places, labels, counts, point_set.weights)
    spreads = point_set.spreads(labels)
    places = places.clip(-_FARTHEST_PLACE, _FARTHEST_PLACE).astype(np.float16)
    splits = Splits(temperatures, places, leaving, np.full(size, -np.inf), spreads.sum())

    divisible = np.flatnonzero(counts > 1)
    halves = point_set.spreads(splits.applied(labels, divisible))
    splits.gains[divisible] = spreads[divisible] - halves[divisible] - halves[size:]
    return splits


def _leaving(places: np.ndarray, labels: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n,) the points on the positive side. Where that would be all or none, the heaviest leaves alone."""
    leaving = places > 0
    leavers = np.bincount(labels, leaving)
    one_sided = (leavers == 0) | (leavers == counts)
    if one_sided.any():
        stuck = np.flatnonzero(one_sided[labels])
        leaving[stuck] = False
        leaving[heaviest_of_each(stuck, labels, weights)] = True
        leaving &= counts[labels] > 1
    return leaving


def cheapest_mergers(point_set: PointSet, labels: np.ndarray, excess: int) -> np.ndarray:
    """(c, 2) disjoint pairs of groups, cheapest first, for some c from 1 to `excess`. Each pair ascends."""
    first, second, costs = point_set.mergers(labels)
    order = np.argsort(costs, kind="stable")
    size = int(labels.max()) + 1
    candidates = 2 * excess  # a pair may be listed from both sides
    held_back = 0.0
    if size < _FEW_GROUPS:
        held_back = min(excess / 2, _CAREFUL_MERGERS)
    else:
        candidates = max(candidates, size // _GROUPS_PER_CANDIDATE)
    ceiling = costs[order[min(candidates, len(order)) - 1]]
    order = order[costs[order] <= ceiling]

    wanted: float = excess
    taken: set[int] = set()
    pairs = []
    for pair in np.c_[first, second][order].tolist():
        if taken.isdisjoint(pair):
            taken.update(pair)
            pairs.append(sorted(pair))
        else:  # an earlier merger has changed this pair's cost, and it may yet beat those that follow
            wanted = excess - held_back
        if len(pairs) >= wanted:
            break
    return np.array(pairs)


def merged_numbers(size: int, pairs: np.ndarray) -> np.ndarray:
    """(size,) each group's number once the second of each pair has joined the first."""
    survivors = np.arange(size)
    survivors[pairs[:, 1]] = pairs[:, 0]
    return np.unique(survivors, return_inverse=True)[1]


def reachable_size(point_set: PointSet, size: int) -> int:
    """`size`, or the number of points if that is less, which the run log then notes.

    Raises:
        InputError: If so many centres would not fit in memory.
    """
    distinct = len(point_set.weights)
    if size > distinct:
        note(f"The nodes lie at only {distinct:,} distinct points, and equal nodes share a group.")
        size = distinct
    point_set.require_room(size)
    return size
