"""Where annealing stops when it is given no size."""

import numpy as np

from coarsegrain.cluster.annealing import Annealer, Stage
from coarsegrain.cluster.points.sparse import SparsePointSet
from coarsegrain.cluster.splitting import cheapest_mergers, merged_numbers

ABOVE_NOISE = 1.2
RESOLUTION = 1.02
MOST_BY_GAP = 24
PROBE_STEPS = 24


def within_distortion(annealer: Annealer, target: float, most: int) -> Stage:
    """The fewest groups, to within 2%, whose distortion is at most `target`; or `most`, if those fail."""

    def passes(stage: Stage) -> bool:
        return stage.path[-1]["distortion"] <= target

    failed, best = 0, annealer.root
    while not passes(best) and best.size < most:
        failed, best = best.size, annealer.solve(min(2 * best.size, most))
    while passes(best) and best.size > max(failed + 1, failed * RESOLUTION):
        trial = annealer.solve((failed + best.size) // 2)
        failed, best = (failed, trial) if passes(trial) else (trial.size, best)
    return best


def natural(annealer: Annealer, most: int) -> Stage:
    """The groups that the data supports, up to `most` of them."""
    if isinstance(annealer.cloud, SparsePointSet):
        return _above_noise(annealer, annealer.cloud, most)
    return annealer.solve(_before_widest_gap(annealer, min(most, MOST_BY_GAP)))


def _above_noise(annealer: Annealer, cloud: SparsePointSet, most: int) -> Stage:
    """A group splits while its critical temperature exceeds that of its own links, shuffled."""

    def structured(labels: np.ndarray) -> np.ndarray:
        clouds = cloud, cloud.shuffled(labels)
        real, noise = (each.probe(labels, annealer.start, PROBE_STEPS)[0] for each in clouds)
        return (real > ABOVE_NOISE * noise) & (real > 1e-6 * annealer.root.path[0]["temperature"])

    stage = annealer.root
    while stage.size < most:
        splits = annealer.probe(stage).among(structured(stage.labels))
        if not len(chosen := splits.best(most - stage.size)):
            break
        stage = annealer.cooled(annealer.split(stage, splits, chosen))
    while stage.size > 1:  # an early split may have cut through a group
        pairs = cheapest_mergers(cloud, stage.labels, 2 * stage.size)
        numbers = merged_numbers(stage.size, pairs)
        pairs = pairs[~structured(numbers[stage.labels])[numbers[pairs[:, 0]]]]
        if not len(pairs):
            break
        stage = annealer.cooled(annealer.merge(stage, pairs))
    return stage


def _before_widest_gap(annealer: Annealer, most: int) -> int:
    """The size that lasts through the widest range of temperatures."""
    stage = annealer.root
    critical: list[float] = []
    while stage.size <= min(most, annealer.count // 2):
        splits = annealer.probe(stage)
        critical.append(max(splits.temperatures.max(), 1e-9 * max(critical, default=1e-290)))
        hottest = np.argsort(-splits.temperatures)[:1] if splits.temperatures.any() else splits.best(1)
        stage = annealer.split(stage, splits, hottest)
    if len(critical) < 2:
        return min(most, annealer.count)
    return int(np.argmax(np.divide(critical[:-1], critical[1:]))) + 2
