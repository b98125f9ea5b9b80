"""Splitting and merging the groups of a point set: the steps that k-means and annealing share."""

from dataclasses import dataclass, replace

import numpy as np

from coarsegrain._util.run_log import note
from coarsegrain.cluster.points.base import PointSet

FEW_GROUPS = 512


@dataclass(frozen=True)
class Splits:
    """How each of m groups would split."""

    temperatures: np.ndarray
    """(m,) critical temperatures."""
    places: np.ndarray
    """(n,) each point's place along its group's split, in standard deviations, roughly."""
    leaving: np.ndarray
    """(n,) whether the point goes to the new group."""
    gains: np.ndarray
    """(m,) the distortion that the split removes; -inf for a single point."""
    distortion: float
    """Before any split."""

    def best(self, room: int) -> np.ndarray:
        """Up to `room` groups to split at once, best first: those that one by one would not wait long."""
        order = np.argsort(-self.gains, kind="stable")
        order = order[np.isfinite(self.gains[order])]
        # `room` more splits remove no more than the distortion, so any gain above that average is due.
        due = np.count_nonzero(self.gains >= min(self.gains.max() / 4, self.distortion / room))
        return order[: min(room, max(due, 1 + len(order) // 16))]

    def among(self, allowed: np.ndarray) -> "Splits":
        return replace(self, gains=np.where(allowed, self.gains, -np.inf))

    def applied(self, labels: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The labels once `chosen[c]` has given rise to group m + c."""
        successors = np.arange(len(self.gains))
        successors[chosen] = len(self.gains) + np.arange(len(chosen))
        return np.where(self.leaving, successors[labels], labels)


def find_splits(point_set: PointSet, labels: np.ndarray, start: np.ndarray, steps: int) -> Splits:
    temperatures, places = point_set.critical_temperatures(labels, start, steps)
    counts, leaving = np.bincount(labels), places > 0
    one_sided = np.bincount(labels, leaving) % counts == 0
    if one_sided.any():  # no axis was found, so the heaviest point leaves
        stuck = np.flatnonzero(one_sided[labels])
        stuck = stuck[np.argsort(-point_set.weights[stuck], kind="stable")]
        leaving[stuck] = False
        leaving[stuck[np.unique(labels[stuck], return_index=True)[1]]] = True
        leaving &= counts[labels] > 1
    spreads, divisible = point_set.spreads(labels), np.flatnonzero(counts > 1)
    splits = Splits(
        temperatures, places.clip(-20, 20).astype("f2"), leaving, np.full(len(counts), -np.inf), spreads.sum()
    )
    halves = point_set.spreads(splits.applied(labels, divisible))
    splits.gains[divisible] = spreads[divisible] - halves[divisible] - halves[len(counts) :]
    return splits


def cheapest_mergers(point_set: PointSet, labels: np.ndarray, excess: int) -> np.ndarray:
    """(c, 2) disjoint pairs of groups, cheapest first, that remove some of the `excess` groups."""
    first, second, costs = point_set.mergers(labels)
    order = np.argsort(costs, kind="stable")
    taken: set[int] = set()
    pairs, ceiling = [], costs[order[min(2 * excess, len(order)) - 1]]
    # Among few groups the last mergers matter, so they wait for fresh costs if an earlier one changed them.
    exact, held_back = True, min(excess / 2, 8) if labels.max() < FEW_GROUPS else 0
    for pair in np.c_[first, second][order[costs[order] <= ceiling]].tolist():
        if taken.isdisjoint(pair):
            taken.update(pair)
            pairs.append(sorted(pair))
        else:  # its cost has changed, and it may yet come before those that follow
            exact = False
        if len(pairs) >= (excess if exact else excess - held_back):
            break
    return np.array(pairs)


def merged_numbers(size: int, pairs: np.ndarray) -> np.ndarray:
    """(size,) each group's number once the second of each pair has joined the first."""
    survivors = np.arange(size)
    survivors[pairs[:, 1]] = pairs[:, 0]
    return np.unique(survivors, return_inverse=True)[1]


def reachable_size(point_set: PointSet, size: int) -> int:
    distinct = len(point_set.weights)
    if size > distinct:
        note(f"The nodes lie at only {distinct:,} distinct points, and equal nodes share a group.")
    point_set.require_room(min(size, distinct))
    return min(size, distinct)
