"""The exact weighted k-means partition of points on a line, in O(n) memory.

On a line, each group of the best partition is a *run* of consecutive sorted values. The usual dynamic
programme finds the best runs for every number of groups up to m, which takes m passes. This one uses
Lagrangian relaxation instead:

1. Charge a penalty for each run, and minimise cost + penalty · runs. That takes one pass (`_cheapest`).
2. Adjust the penalty until the best solution has m runs (`_Line._search`).

Both steps rest on the Monge property of the cost: two overlapping runs cost no more than their union and
their intersection. It follows that once a later start is better for the last run, it stays better, which
makes the pass fast. It also follows that the least cost is convex in the number of runs, so every m is best
for some penalty (Aggarwal, Schieber and Tokuyama 1994, "Finding a minimum-weight k-link path in graphs with
the concave Monge property and applications").

A run's cost comes from prefix sums. Those cancel where the costs or the weights span many decades, and a
slower segment tree, which only adds, then takes their place.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map

LEAST_COST_SHARE, LEAST_WEIGHT_SHARE = 1e-8, 1e-11
"""Prefix sums give a run's cost and weight to about 1e-16 of the totals. Below these shares that is too
coarse. Much larger shares would send easy inputs to the slower tree."""
SKETCH_POINTS_PER_GROUP = 64
"""The first penalty comes from a sketch of the points. A coarser sketch misses it, which costs passes over
all the points, and a much finer one is no cheaper than those passes."""


def optimal_partition(values: Any, groups: int, weights: Any = None) -> np.ndarray:
    """Labels that minimise Σ wᵢ (vᵢ − the mean of i's group)², numbered from the lowest values up.

    Equal values share a group, so fewer than `groups` come back if there are fewer distinct values.

    Args:
        values: (n,) real numbers, in any order.
        groups: How many groups to form.
        weights: (n,) non-negative weights, equal by default.

    Returns:
        (n,) the group of each value.

    Example:
        >>> import coarsegrain as cg
        >>> cg.optimal_partition([9.0, 0.1, 0.2, 5.0, 5.5], 3).tolist()
        [2, 0, 0, 1, 1]
    """
    if np.iscomplexobj(values) or np.ndim(values) != 1 or len(values) == 0:
        raise InputError("values must be a non-empty list of real numbers")
    values = np.asarray(values, float)
    if not np.isfinite(values).all():
        raise InputError("values must be finite")
    if not isinstance(groups, int | np.integer) or groups < 1:
        raise InputError(f"groups must be a whole number from 1 up, not {groups!r}")
    if weights is not None:
        weights = np.asarray(weights, float)
        if (
            weights.shape != values.shape
            or not np.isfinite(weights).all()
            or weights.min() < 0
            or not weights.any()
        ):
            raise InputError("weights must be finite and non-negative, one for each value, and not all zero")
    return OptimalSplits(np.ascontiguousarray(values), weights).labels(int(groups))


@dataclass(frozen=True)
class _Solution:
    """A split into runs, with its cost and the penalty for which it is best."""

    ends: np.ndarray
    """0, then the end of each run."""
    cost: float
    penalty: float

    @property
    def groups(self) -> int:
        return len(self.ends) - 1


class OptimalSplits:
    """Sorts one vector once, then splits it into any number of groups.

    Args:
        values: (n,) finite real numbers, contiguous in memory.
        weights: (n,) non-negative weights, not all zero; or None for equal ones.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray | None) -> None:
        self.values = values
        if weights is None or np.ptp(weights) == 0:
            ordered, weights = np.sort(values), np.ones(len(values))
        else:
            order = np.argsort(values)
            ordered, weights = values[order], np.maximum(weights[order] / weights.max(), 1e-200)
        differs = ordered[1:] != ordered[:-1]
        if not differs.all():
            starts = np.r_[0, np.flatnonzero(differs) + 1]
            ordered, weights = ordered[starts], np.add.reduceat(weights, starts)
        self.distinct = ordered
        # Scaling by a power of two is exact, and keeps the squares from overflowing.
        _, exponent = np.frexp(max(-ordered[0], ordered[-1]))
        self.line = _Line(np.ldexp(ordered, -exponent), weights)

    def labels(self, groups: int) -> np.ndarray:
        """(n,) the best split into at most this many groups, numbered from the lowest values up."""
        firsts = self.distinct[self.line.split(groups).ends[:-1]]
        labels = np.empty(len(self.values), np.int64)
        parts = zip(np.array_split(self.values, 4), np.array_split(labels, 4), strict=True)
        parallel_map(lambda part: _locate(firsts, *part), parts)
        return labels


class _Line:
    """Distinct, increasing points with positive weights."""

    def __init__(self, points: np.ndarray, weights: np.ndarray) -> None:
        self.points, self.weights = points, weights
        total = weights.sum()
        self.sums = np.zeros((len(points) + 1, 3))
        _accumulate(points, weights, points @ weights / total, self.sums)
        self.spread = self.sums[-1, 2]
        self.sums_suffice = weights.min() > LEAST_WEIGHT_SHARE * total

    def split(self, groups: int) -> _Solution:
        n = len(self.points)
        if groups == 1:
            return self._solution(np.array([0, n]), 0.0)
        if groups >= n:
            return self._solution(np.arange(n + 1), 0.0)
        penalty = self._first_penalty(groups)
        found = self._search(groups, penalty, self.sums, None) if self.sums_suffice else None
        if found is None:
            found = self._search(groups, penalty, None, self._segment_tree())
        assert found is not None
        return found

    def _segment_tree(self) -> np.ndarray:
        """(2n, 3) the weight, mean and cost of each node. Node k joins 2k and 2k + 1; point i is n + i."""
        n = len(self.points)
        tree = np.zeros((2 * n, 3))
        tree[n:, 0], tree[n:, 1] = self.weights, self.points
        _fill_tree(tree)
        return tree

    def _first_penalty(self, groups: int) -> float:
        """From a sketch of the points where they are many; else the value for a normal distribution."""
        n, bins = len(self.points), SKETCH_POINTS_PER_GROUP * max(groups, 64)
        if n < 8 * bins:
            # Many runs of a normal distribution cost about 2.7 spread / m². The penalty is minus the slope.
            return 5.4 * self.spread / groups**3
        # Half of the bins hold equal counts, for dense stretches, and half have equal widths, for the tails.
        marks = np.linspace(self.points[0], self.points[-1], bins // 2, endpoint=False)
        is_start = np.zeros(n, bool)
        is_start[:: 2 * n // bins] = True
        is_start[np.searchsorted(self.points, marks)] = True
        starts = np.flatnonzero(is_start)
        weights = np.add.reduceat(self.weights, starts)
        sketch = _Line(np.add.reduceat(self.weights * self.points, starts) / weights, weights)
        return sketch.split(groups).penalty

    def _search(
        self, groups: int, penalty: float, sums: np.ndarray | None, tree: np.ndarray | None
    ) -> _Solution | None:
        """The best split, with costs from either `sums` or `tree`. None if the sums turn out too coarse.

        The solutions `few` and `many` bracket the wanted number of runs. A step takes the number of runs to
        go as penalty^(-1/3). If that fails to narrow the bracket, the next penalty is the one at which `few`
        and `many` tie, the slope of the chord between them. By convexity, that finds a solution between them
        if any is better.
        """
        n = len(self.points)
        few = _Solution(np.array([0, n]), self.spread if tree is None else tree[1, 2], np.inf)
        many = _Solution(np.arange(n + 1), 0.0, 0.0)
        space, costs = np.empty((4, n + 1), np.int32), np.empty(n + 1)
        on_chord = False
        while True:
            runs = _cheapest(n, penalty, sums, tree, space, costs)
            found = self._solution(space[2, : runs + 1].astype(np.int64), penalty)
            if tree is None and self._is_lost_in_rounding(found, groups):
                return None
            if found.groups == groups:
                return found

            narrows = few.groups < found.groups < many.groups
            if narrows and found.groups < groups:
                few = found
            elif narrows:
                many = found
            elif on_chord:  # both ends are optimal at this penalty, and so is their splice
                return self._solution(_splice(few.ends, many.ends, groups), penalty)

            penalty *= (found.groups / groups) ** 3
            is_promising = narrows and many.penalty < penalty < few.penalty
            on_chord = not is_promising or many.groups - few.groups < 4
            if on_chord:
                penalty = (few.cost - many.cost) / (many.groups - few.groups)

    def _is_lost_in_rounding(self, found: _Solution, groups: int) -> bool:
        """Whether the best split into `groups` runs costs too little for the prefix sums to find it."""
        least = LEAST_COST_SHARE * self.spread
        return (found.groups <= groups and found.cost < least) or found.penalty * groups < least

    def _solution(self, ends: np.ndarray, penalty: float) -> _Solution:
        return _Solution(ends, _cost_of_runs(self.points, self.weights, ends), penalty)


def _splice(few: np.ndarray, many: np.ndarray, groups: int) -> np.ndarray:
    """The ends of `groups` runs: those of `many`, up to a run that lies inside one of `few`, then `few`'s."""
    extra = groups - (len(few) - 1)
    run = np.flatnonzero(many[extra + 1 : extra + len(few)] <= few[1:])[0]
    return np.r_[many[: run + extra + 1], few[run + 1 :]]


@kernel
def _accumulate(points: np.ndarray, weights: np.ndarray, mean: float, sums: np.ndarray) -> None:
    """Prefix sums of w, w x and w x² about the mean, with Kahan's compensation."""
    carry = np.zeros(3)
    for i in range(len(points)):
        term = weights[i]
        for power in range(3):
            step = term - carry[power]
            sums[i + 1, power] = sums[i, power] + step
            carry[power] = (sums[i + 1, power] - sums[i, power]) - step
            term *= points[i] - mean


@kernel(_nrt=False)
def _joined(
    weight: float, mean: float, cost: float, tree: np.ndarray, node: int
) -> tuple[float, float, float]:
    """Weight, mean and cost of a set with a tree node's added (Chan's update, which never cancels)."""
    total, gap = weight + tree[node, 0], tree[node, 1] - mean
    share = tree[node, 0] / total
    centre = mean + gap * share if share < 0.5 else tree[node, 1] - gap * (weight / total)
    return total, centre, cost + tree[node, 2] + gap * gap * share * weight


@kernel
def _fill_tree(tree: np.ndarray) -> None:
    for node in range(len(tree) // 2 - 1, 0, -1):
        left = 2 * node
        tree[node, 0], tree[node, 1], tree[node, 2] = _joined(
            tree[left, 0], tree[left, 1], tree[left, 2], tree, left + 1
        )


@kernel(_nrt=False)
def _run_cost(sums: Any, tree: Any, start: int, stop: int) -> float:
    """Squared error of points[start:stop]: from prefix sums in O(1), or from the segment tree."""
    weight = mean = cost = 0.0
    if sums is not None:
        first, last = np.uint64(start), np.uint64(stop)
        moment = sums[last, 1] - sums[first, 1]
        cost = sums[last, 2] - sums[first, 2] - moment * moment / (sums[last, 0] - sums[first, 0])
    if tree is not None:
        low, high = start + len(tree) // 2, stop + len(tree) // 2
        while low < high:
            if low & 1:
                weight, mean, cost = _joined(weight, mean, cost, tree, low)
            if high & 1:
                weight, mean, cost = _joined(weight, mean, cost, tree, high - 1)
            low, high = (low + 1) >> 1, high >> 1
    return cost


@kernel(_nrt=False)  # no reference counting in the inner loop
def _cheapest(
    n: int, penalty: float, sums: Any, tree: Any, space: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    """Minimise cost + penalty · runs. Returns the number of runs, and leaves their ends in `space[2]`.

    For the best split of the first `end` points, cost[end] is its cost, runs[end] its number of runs and
    previous[end] the start of its last run. Cost and count are kept apart, because the penalty may dwarf the
    cost. queue[front : back + 1] holds the starts that can still be best for some later end, and `takes_over`
    the end from which each is best. `space` (4, n + 1) and `cost` (n + 1,) are scratch.
    """
    runs, previous, queue, takes_over = space[0], space[1], space[2], space[3]
    cost[0] = runs[0] = queue[0] = takes_over[0] = 0
    front = back = 0

    def beats(new: int, old: int, end: int) -> bool:
        with_new = cost[new] + _run_cost(sums, tree, new, end)
        with_old = cost[old] + _run_cost(sums, tree, old, end)
        # A tie within rounding goes to the later start, which can only gain from there on.
        return with_new - with_old * (1 + 2e-15) + penalty * (runs[new] - runs[old]) <= 0

    for end in range(1, n + 1):
        while front < back and takes_over[front + 1] <= end:
            front += 1
        start = queue[front]
        previous[end] = start
        cost[end] = cost[start] + _run_cost(sums, tree, start, end)
        runs[end] = runs[start] + 1
        if end == n:
            break

        # `end` is now a possible start. Drop the starts that it beats from the moment they would take over.
        while back >= front and beats(end, queue[back], max(takes_over[back], end + 1)):
            back -= 1
        wins = end + 1
        if back >= front:  # gallop, then bisect, for the first end at which it wins
            loses, step = max(takes_over[back], end + 1), 1
            wins = n + 1  # it is not yet known to win anywhere
            if loses == n or (loses + 64 > n and not beats(end, queue[back], n)):
                continue
            while wins - loses > 1:
                probe = min(loses + step, n) if wins > n else (loses + wins) >> 1
                step *= 4
                if beats(end, queue[back], probe):
                    wins = probe
                else:
                    loses = probe
        if wins <= n:
            back += 1
            queue[back], takes_over[back] = end, wins

    queue[runs[n]] = n  # the queue is done with, and receives the ends
    for run in range(runs[n], 0, -1):
        queue[run - 1] = previous[queue[run]]
    return runs[n]


@kernel
def _cost_of_runs(points: np.ndarray, weights: np.ndarray, ends: np.ndarray) -> float:
    """Measured from each run's heaviest point, so that light points keep their share."""
    cost = 0.0
    for run in range(len(ends) - 1):
        heaviest = ends[run]
        for i in range(ends[run], ends[run + 1]):
            if weights[i] > weights[heaviest]:
                heaviest = i
        weight = moment = square = 0.0
        for i in range(ends[run], ends[run + 1]):
            offset = points[i] - points[heaviest]
            weight += weights[i]
            moment += weights[i] * offset
            square += weights[i] * offset * offset
        cost += square - moment * moment / weight
    return cost


@kernel
def _locate(firsts: np.ndarray, values: np.ndarray, labels: np.ndarray) -> None:
    """The last of `firsts` at or below each value, by a bisection without branches to mispredict."""
    for i in range(len(values)):
        low, width = 0, len(firsts)
        while width > 1:
            half = width >> 1
            low += half * (firsts[np.uint64(low + half)] <= values[i])
            width -= half
        labels[i] = low
