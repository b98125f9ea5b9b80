"""Weighted k-means under any distance, by splitting too far and merging back.

Moving points to better groups only finds the local minimum of the distortion that is nearest to the start, so
the start matters most. This one is divisive, as in bisecting k-means (Steinbach, Karypis and Kumar 2000, "A
comparison of document clustering techniques"):

1. Begin with one group. Split the groups that gain most along their principal axes, and move points between
   the groups. Repeat until there are a quarter too many.
2. Merge the pairs that cost least. That undoes an early split which cut through a true cluster.
3. Move points until they settle.

Many groups split in each round, so there are about log m rounds. Splits are chosen by the distortion that
they remove and not by sampling points, so weights may span many decades.
"""

from functools import partial

import numpy as np

from coarsegrain._util.threads import parallel_map
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.splitting import cheapest_mergers, find_splits, merged_numbers

_MOST_STARTS = 8
"""Each start costs a whole run, and is less likely than the last to be the best."""
_WORK_FOR_STARTS = 1 << 21
"""The entries that all starts together may read. Much more would slow large inputs several times over."""
_LANCZOS_STEPS = 3
"""So few steps give only a rough axis, which makes the starts differ. With many, all would split alike."""
_SURPLUS = 1.25
"""How far to split past the size. Near 1 no bad split is undone; far above, the extra splits cost time."""
_SWEEPS_AFTER_SPLIT, _SWEEPS_BEFORE_MERGING = 2, 4
"""These groups are provisional, so they need not settle. Without sweeps the next step would misjudge them."""


def kmeans(
    point_set: PointSet, size: int, seed: int, starts: int | None = None, sweeps: int = 100
) -> np.ndarray:
    """Partition points into groups of low distortion.

    Args:
        point_set: n distinct points, as `distinct_points` returns them.
        size: The number of groups m, from 1 to n.
        seed: Fixes the random starts.
        starts: How many runs to take the best of. By default up to 8, and fewer on large inputs.
        sweeps: The most passes over the points at the final size.

    Returns:
        (n,) labels 0..m-1. No group is empty.
    """
    count = len(point_set.weights)
    if size == 1:
        return np.zeros(count, np.int64)
    if size == count:
        return np.arange(count)
    generators = np.random.default_rng(seed).spawn(starts or _affordable_starts(point_set, size))
    runs = parallel_map(partial(_run, point_set, size, sweeps), generators)
    if len(runs) == 1:
        return runs[0]
    return min(runs, key=lambda labels: point_set.spreads(labels).sum())


def _affordable_starts(point_set: PointSet, size: int) -> int:
    # A round reads every entry, and has an overhead for each point and each group.
    work_of_round = point_set.work + 8 * len(point_set.weights) + 64 * size
    rounds = size.bit_length()
    return min(max(_WORK_FOR_STARTS // (work_of_round * rounds), 1), _MOST_STARTS)


def _run(point_set: PointSet, size: int, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    count = len(point_set.weights)
    most_groups = min(int(_SURPLUS * size) + 2, count)
    labels = np.zeros(count, np.int64)
    groups = 1
    while groups < most_groups:
        splits = find_splits(point_set, labels, rng.standard_normal(count), _LANCZOS_STEPS)
        chosen = splits.best(most_groups - groups)
        labels = point_set.refine(splits.applied(labels, chosen), _SWEEPS_AFTER_SPLIT)
        groups += len(chosen)

    labels = point_set.refine(labels, _SWEEPS_BEFORE_MERGING)
    while groups > size:
        pairs = cheapest_mergers(point_set, labels, groups - size)
        labels = merged_numbers(groups, pairs)[labels]
        groups -= len(pairs)
    return point_set.refine(labels, sweeps)
