"""Weighted k-means under any distance: Method 2 of spectral coarse graining."""

from collections.abc import Callable

import numpy as np
from pydantic import Field

from coarsegrain.cluster.kmeans import kmeans
from coarsegrain.cluster.splitting import reachable_size
from coarsegrain.core.data import Task
from coarsegrain.core.stages import Partitioner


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
        point_set, owners = task.geometry.distinct()

        def split(size: int) -> np.ndarray:
            size = reachable_size(point_set, size)
            return kmeans(point_set, size, task.seed, self.starts, self.sweeps)[owners]

        return split

    def partition(self, task: Task, size: int) -> np.ndarray:
        return self.prepare(task)(size)
