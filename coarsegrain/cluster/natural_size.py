"""Where annealing stops when it is given no size."""

import numpy as np

from coarsegrain.cluster.annealing import Annealer, Phase
from coarsegrain.cluster.points.sparse import SparsePointSet
from coarsegrain.cluster.splitting import cheapest_mergers, merged_numbers

ABOVE_NOISE = 1.2
RESOLUTION = 1.02
MOST_BY_GAP = 24
LANCZOS_STEPS = 24


def within_distortion(annealer: Annealer, target: float, most: int) -> Phase:
    """The fewest groups, to within 2%, whose distortion is at most `target`; or `most`, if those fail."""

    def passes(phase: Phase) -> bool:
        return phase.path[-1]["distortion"] <= target

    failed, best = 0, annealer.root
    while not passes(best) and best.size < most:
        failed, best = best.size, annealer.solve(min(2 * best.size, most))
    while passes(best) and best.size > max(failed + 1, failed * RESOLUTION):
        trial = annealer.solve((failed + best.size) // 2)
        failed, best = (failed, trial) if passes(trial) else (trial.size, best)
    return best


def natural(annealer: Annealer, most: int) -> Phase:
    """The groups that the data supports, up to `most` of them."""
    if isinstance(annealer.point_set, SparsePointSet):
        return _above_noise(annealer, annealer.point_set, most)
    return annealer.solve(_before_widest_gap(annealer, min(most, MOST_BY_GAP)))


def _above_noise(annealer: Annealer, point_set: SparsePointSet, most: int) -> Phase:
    """A group splits while its critical temperature exceeds that of its own links, shuffled."""

    def structured(labels: np.ndarray) -> np.ndarray:
        point_sets = point_set, point_set.shuffled(labels)
        real, noise = (
            each.critical_temperatures(labels, annealer.start, LANCZOS_STEPS)[0] for each in point_sets
        )
        return (real > ABOVE_NOISE * noise) & (real > 1e-6 * annealer.root.path[0]["temperature"])

    phase = annealer.root
    while phase.size < most:
        splits = annealer.splits_of(phase).among(structured(phase.labels))
        if not len(chosen := splits.best(most - phase.size)):
            break
        phase = annealer.cooled(annealer.split(phase, splits, chosen))
    while phase.size > 1:  # an early split may have cut through a group
        pairs = cheapest_mergers(point_set, phase.labels, 2 * phase.size)
        numbers = merged_numbers(phase.size, pairs)
        pairs = pairs[~structured(numbers[phase.labels])[numbers[pairs[:, 0]]]]
        if not len(pairs):
            break
        phase = annealer.cooled(annealer.merge(phase, pairs))
    return phase


def _before_widest_gap(annealer: Annealer, most: int) -> int:
    """The size that lasts through the widest range of temperatures."""
    phase = annealer.root
    critical: list[float] = []
    while phase.size <= min(most, annealer.count // 2):
        splits = annealer.splits_of(phase)
        critical.append(max(splits.temperatures.max(), 1e-9 * max(critical, default=1e-290)))
        hottest = np.argsort(-splits.temperatures)[:1] if splits.temperatures.any() else splits.best(1)
        phase = annealer.split(phase, splits, hottest)
    if len(critical) < 2:
        return min(most, annealer.count)
    return int(np.argmax(np.divide(critical[:-1], critical[1:]))) + 2
