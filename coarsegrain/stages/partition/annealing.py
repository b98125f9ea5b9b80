"""Deterministic annealing (Xu, Salapaka and Beck, "On reduction of graphs and Markov chain models")."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from coarsegrain._util.errors import ConfigError
from coarsegrain._util.run_log import note
from coarsegrain.cluster import natural_size
from coarsegrain.cluster.annealing import Annealer, Phase
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.points.sparse import SparsePointSet
from coarsegrain.cluster.splitting import reachable_size
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Tree
from coarsegrain.core.data import Geometry, Partition, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.core.standard_charts import annealing_figures
from coarsegrain.linalg.algebra import renumbered


class Annealing(Partitioner):
    """Deterministic annealing: groups split at their critical temperatures as the system cools.

    It works on any geometry and distance, has no random start, and gives soft memberships. With `distortion`
    or `natural` it needs no size; a size that you give as well is a ceiling.
    """

    name = "annealing"
    provides = {features.SOFT_GROUPS}
    prefers = {"geometry": ["rows"]}
    blockwise = True

    distortion: float | None = Field(None, ge=0)
    """Stop at the fewest groups whose distortion, the weighted mean distance to a centre, is at most this."""
    natural: bool = False
    """Stop when no group has more structure than noise would give it."""
    update: Literal["fastest", "batch"] = "fastest"
    """`batch` insists on the paper's update, all nodes at once, which stalls on sparse rows."""
    cycles: PositiveInt | None = None
    """Rounds of splitting a surplus of groups and merging it away. By default up to 6, by the cost."""

    @model_validator(mode="after")
    def _one_stop(self) -> Self:
        if self.natural and self.distortion is not None:
            raise ConfigError("give only one of distortion and natural")
        return self

    def sets_size(self) -> bool:
        return self.natural or self.distortion is not None

    def prepare(self, task: Task) -> Callable[[int], Partition]:
        point_set, owners = task.geometry.distinct()
        if self.update == "batch" and isinstance(point_set, SparsePointSet):
            point_set = PointSet(point_set.points, point_set.weights, point_set.distance)
        return partial(self._level, task.geometry, Annealer(point_set, self.cycles), owners)

    def partition(self, task: Task, size: int) -> Partition:
        return self.prepare(task)(size)

    def figures(self, details: Mapping[str, Any]) -> Sequence[Chart | Tree]:
        return annealing_figures(details)

    def _level(self, geometry: Geometry, annealer: Annealer, owners: np.ndarray, size: int) -> Partition:
        phase = self._stopped(annealer, size)
        # The memberships and the clusters must follow the numbering that the pipeline will give the groups.
        labels = renumbered(phase.labels[owners])
        numbers = np.empty(phase.size, np.int64)
        numbers[phase.labels[owners]] = labels
        phase = replace(phase, labels=numbers[phase.labels], clusters=phase.clusters[np.argsort(numbers)])
        details = {"path": list(phase.path), "clusters": phase.clusters, "temperature": phase.temperature}
        if self.natural:
            details["natural_size"] = phase.size
        memberships = annealer.memberships(phase)[owners]
        return Partition(labels, memberships, geometry.centres(labels), details)

    def _stopped(self, annealer: Annealer, size: int) -> Phase:
        most = min(size or annealer.count, annealer.count)
        if self.natural:
            phase = natural_size.natural(annealer, most)
            note(f"Annealing stopped at a natural size of {phase.size:,}.")
        elif self.distortion is not None:
            phase = natural_size.within_distortion(annealer, self.distortion, most)
            if phase.distortion > self.distortion:
                note(f"With {most:,} groups the distortion is {phase.distortion:.3g}, above the target.")
        else:
            phase = annealer.solve(reachable_size(annealer.point_set, size))
        return phase
