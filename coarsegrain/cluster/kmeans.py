"""Weighted k-means under any distance, by splitting too far and merging back."""

from functools import partial

import numpy as np

from coarsegrain._util.threads import parallel_map
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.splitting import cheapest_mergers, find_splits, merged_numbers

_MOST_STARTS = 8
_CHEAP_WORK = 1 << 21
_LANCZOS_STEPS = 3
_SURPLUS = 1.25


def kmeans(
    point_set: PointSet, size: int, seed: int, starts: int | None = None, sweeps: int = 100
) -> np.ndarray:
    """(n,) labels of `size` groups, for at least as many distinct points (see `distinct_points`).

    The best of `starts` runs is kept: by default up to 8, and fewer on large inputs. `sweeps` bounds the
    passes over the points at the final size.
    """
    count = len(point_set.weights)
    if size in (1, count):
        return np.arange(count) % size
    work = (point_set.work + 8 * count + 64 * size) * size.bit_length()
    starts = starts or min(max(_CHEAP_WORK // work, 1), _MOST_STARTS)
    found = parallel_map(partial(_run, point_set, size, sweeps), np.random.default_rng(seed).spawn(starts))
    return found[0] if starts == 1 else min(found, key=lambda labels: point_set.spreads(labels).sum())


def _run(point_set: PointSet, size: int, sweeps: int, rng: np.random.Generator) -> np.ndarray:
    count = len(point_set.weights)
    labels, groups, most = np.zeros(count, np.int64), 1, min(int(_SURPLUS * size) + 2, count)
    while groups < most:
        splits = find_splits(point_set, labels, rng.standard_normal(count), _LANCZOS_STEPS)
        chosen = splits.best(most - groups)
        labels, groups = point_set.refine(splits.applied(labels, chosen), 2), groups + len(chosen)
    labels = point_set.refine(labels, 4)
    while groups > size:
        pairs = cheapest_mergers(point_set, labels, groups - size)
        labels, groups = merged_numbers(groups, pairs)[labels], groups - len(pairs)
    return point_set.refine(labels, sweeps)
