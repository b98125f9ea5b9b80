"""Where annealing stops when it is given no size.

With a target distortion, the size is found by doubling and then bisection. Without one, the critical
temperatures tell how many groups the data supports. A group's critical temperature measures the strongest
contrast within it, so it is high while the group holds two true clusters, and drops once it holds one.

- Sparse rows get a permutation test. Even random links give a group a critical temperature, so it splits only
  if its own is well above that of the same links, shuffled.
- Other points cannot be shuffled so. Their size is the one that lasts through the widest range of
  temperatures, as one picks a size by a gap among eigenvalues.
"""

import numpy as np

from coarsegrain.cluster.annealing import Annealer, Phase
from coarsegrain.cluster.points.sparse import SparsePointSet
from coarsegrain.cluster.splitting import cheapest_mergers, merged_numbers

_ABOVE_NOISE = 1.2
"""The factor by which a critical temperature must exceed the shuffled one. Of 16 planted groups with half of
their links inside, a factor of 1 made 82, and a factor of 2 made one."""
_LANCZOS_STEPS = 24
"""Fewer steps put a critical temperature too low, by an amount that could decide the test."""
_NEGLIGIBLE = 1e-6
"""A critical temperature below this share of the first is rounding, whatever the shuffled one is."""
_RESOLUTION = 1.02
"""Bisection ends within this factor of the least size. Each halving of the 2% costs a whole annealing."""
_MOST_BY_GAP = 24
"""The search for a gap splits one group at a time, so it reads all the points once for each size."""


def within_distortion(annealer: Annealer, target: float, most: int) -> Phase:
    """The fewest groups, to within 2%, whose distortion is at most a target.

    Args:
        annealer: That of the n points.
        target: The distortion to reach, for weights that sum to 1.
        most: The most groups, at most n. So many are returned if even they miss the target.

    Returns:
        The hard groups, whose `labels` are (n,).
    """
    too_few, best = 0, annealer.root
    while best.distortion > target and best.size < most:
        too_few = best.size
        best = annealer.solve(min(2 * best.size, most))
    if best.distortion > target:
        return best
    while best.size > max(too_few + 1, too_few * _RESOLUTION):
        trial = annealer.solve((too_few + best.size) // 2)
        if trial.distortion <= target:
            best = trial
        else:
            too_few = trial.size
    return best


def natural(annealer: Annealer, most: int) -> Phase:
    """The groups that the data supports.

    Args:
        annealer: That of the n points.
        most: The most groups, at most n.

    Returns:
        The hard groups, whose `labels` are (n,).
    """
    if isinstance(annealer.point_set, SparsePointSet):
        return _above_noise(annealer, annealer.point_set, most)
    return annealer.solve(_before_widest_gap(annealer, min(most, _MOST_BY_GAP)))


def _above_noise(annealer: Annealer, point_set: SparsePointSet, most: int) -> Phase:
    """Splits the groups that have structure, and then merges the pairs whose union has none."""
    negligible = _NEGLIGIBLE * annealer.root.path[0]["temperature"]

    def has_structure(labels: np.ndarray) -> np.ndarray:
        real, _ = point_set.critical_temperatures(labels, annealer.start, _LANCZOS_STEPS)
        noise, _ = point_set.shuffled(labels).critical_temperatures(labels, annealer.start, _LANCZOS_STEPS)
        return (real > _ABOVE_NOISE * noise) & (real > negligible)

    phase = annealer.root
    while phase.size < most:
        splits = annealer.splits_of(phase).among(has_structure(phase.labels))
        chosen = splits.best(most - phase.size)
        if len(chosen) == 0:
            break
        phase = annealer.cooled(annealer.split(phase, splits, chosen))

    while phase.size > 1:  # an early split may have cut through a group
        pairs = cheapest_mergers(point_set, phase.labels, 2 * phase.size)
        numbers = merged_numbers(phase.size, pairs)
        unions = numbers[pairs[:, 0]]
        pairs = pairs[~has_structure(numbers[phase.labels])[unions]]
        if len(pairs) == 0:
            break
        phase = annealer.cooled(annealer.merge(phase, pairs))
    return phase


def _before_widest_gap(annealer: Annealer, most: int) -> int:
    """The size that lasts through the widest range of temperatures, as a ratio."""
    phase = annealer.root
    critical: list[float] = []  # critical[k] ends the phase of k + 1 groups
    while phase.size <= min(most, annealer.count // 2):
        splits = annealer.splits_of(phase)
        floor = 1e-9 * max(critical, default=1e-290)  # keeps the ratios finite
        critical.append(max(splits.temperatures.max(), floor))
        hottest = np.argsort(-splits.temperatures)[:1] if splits.temperatures.any() else splits.best(1)
        phase = annealer.split(phase, splits, hottest)
    if len(critical) < 2:
        return min(most, annealer.count)
    ranges = np.divide(critical[:-1], critical[1:])  # of the sizes 2, 3, ...
    return int(np.argmax(ranges)) + 2
