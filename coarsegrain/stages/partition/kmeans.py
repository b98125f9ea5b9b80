"""Weighted k-means under any distance: Method 2 of spectral coarse graining."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pydantic import Field

from coarsegrain._util.threads import parallel_map
from coarsegrain.cluster.points import PointSet
from coarsegrain.cluster.points.canonical import distinct_cloud
from coarsegrain.cluster.splitting import cheapest_mergers, find_splits, merged_numbers, reachable_size
from coarsegrain.core.data import Task
from coarsegrain.core.registry import hookimpl
from coarsegrain.core.stages import Partitioner

_MOST_STARTS = 8
_CHEAP_WORK = 1 << 21
_PROBE_STEPS = 3
_SURPLUS = 1.25


class KMeans(Partitioner):
    """Weighted k-means on the geometry's points, under its distance.

    Each start splits groups along random, roughly principal axes until there are a quarter too many,
    merges the closest, and moves points until none has a better group.
    """

    name = "kmeans"
    blockwise = True

    starts: int | None = Field(None, ge=1)
    """Runs to take the best of. By default up to 8, and fewer on large inputs."""
    sweeps: int = Field(100, ge=1)
    """The most passes over the points at the final size."""

    def prepare(self, task: Task) -> Callable[[int], np.ndarray]:
        cloud, owners = distinct_cloud(task.geometry)
        return lambda size: self.cluster(cloud, reachable_size(cloud, size), task.seed)[owners]

    def partition(self, task: Task, size: int) -> np.ndarray:
        return self.prepare(task)(size)

    def cluster(self, cloud: PointSet, size: int, seed: int) -> np.ndarray:
        """(n,) labels of `size` groups, for a cloud of at least as many points."""
        count = len(cloud.weights)
        if size in (1, count):
            return np.arange(count) % size
        work = (cloud.work + 8 * count + 64 * size) * size.bit_length()
        starts = self.starts or min(max(_CHEAP_WORK // work, 1), _MOST_STARTS)
        found = parallel_map(partial(self._run, cloud, size), np.random.default_rng(seed).spawn(starts))
        return found[0] if starts == 1 else min(found, key=lambda labels: cloud.spreads(labels).sum())

    def _run(self, cloud: PointSet, size: int, rng: np.random.Generator) -> np.ndarray:
        count = len(cloud.weights)
        labels, groups, most = np.zeros(count, np.int64), 1, min(int(_SURPLUS * size) + 2, count)
        while groups < most:
            splits = find_splits(cloud, labels, rng.standard_normal(count), _PROBE_STEPS)
            chosen = splits.best(most - groups)
            labels, groups = cloud.settle(splits.applied(labels, chosen), 2), groups + len(chosen)
        labels = cloud.settle(labels, 4)
        while groups > size:
            pairs = cheapest_mergers(cloud, labels, groups - size)
            labels, groups = merged_numbers(groups, pairs)[labels], groups - len(pairs)
        return cloud.settle(labels, self.sweeps)


@hookimpl
def coarsegrain_partitioners() -> list[type[Partitioner]]:
    return [KMeans]
