"""Method 1 of the SCG paper: split each vector alone, then intersect the splits (§5.3, Eq. 5.13)."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.cluster.optimal import OptimalSplits
from coarsegrain.cluster.vector_by_vector import (
    Split,
    equal_intervals,
    equal_values,
    halved_up_to,
    intersection,
    lloyd_intervals,
    shared_out,
)
from coarsegrain.core import features
from coarsegrain.core.data import Partition, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.stages.partition.given import within_size


class VectorByVector(Partitioner):
    """Shares out the size among the vectors, or takes a count for each."""

    needs = {features.COORDINATES}
    blockwise = True

    groups: list[PositiveInt] | None = Field(None, min_length=1)
    """In place of `size`: a count for each real vector, or one for all. A complex vector is two real ones."""

    @field_validator("groups", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return value if value is None else np.atleast_1d(value).tolist()

    def splits(self, values: np.ndarray, weights: np.ndarray) -> Split:
        """A function from a count to the labels of one vector."""
        raise NotImplementedError

    def completed(self, labels: np.ndarray, task: Task, size: int) -> np.ndarray:
        """What to do about an intersection that falls short of the size."""
        note(f"Only {labels.max() + 1:,} of {size:,} groups came back, because intervals can be empty.")
        return labels

    def sets_size(self) -> bool:
        return self.groups is not None

    def modes_wanted(self) -> int:
        return len(self.groups) if self.groups else 1

    def prepare(self, task: Task) -> Callable[[int], Partition]:
        points = task.geometry.points
        splits = [self.splits(np.ascontiguousarray(vector), task.geometry.weights) for vector in points.T]
        return partial(self._partition, task, splits)

    def _partition(self, task: Task, splits: list[Split], size: int) -> Partition:
        if self.groups:
            counts = self.groups * len(splits) if len(self.groups) == 1 else self.groups
            if len(counts) != len(splits):
                raise InputError(
                    f"partition.groups has {len(counts)} counts, and the geometry gives {len(splits)} "
                    "real vectors (a complex one counts as two); give one count for each"
                )
            labels = intersection([split(count) for split, count in zip(splits, counts, strict=True)])
            labels = within_size(labels, size, "the counts in partition.groups")
        else:
            counts, labels = shared_out(splits, size)
            if labels.max() + 1 < size:
                labels = self.completed(labels, task, size)
        return Partition(labels, details={"groups": counts}, intervals=tuple(counts))


class Optimal(VectorByVector):
    """The split of each vector with the least weighted squared error Σ wᵢ (vᵢ − v̄)², found exactly."""

    name = "optimal"

    def splits(self, values: np.ndarray, weights: np.ndarray) -> Split:
        return OptimalSplits(values, weights).labels

    def completed(self, labels: np.ndarray, task: Task, size: int) -> np.ndarray:
        labels = halved_up_to(size, labels, task.geometry.points, task.geometry.weights)
        if (count := labels.max() + 1) < size:
            note(f"Only {count:,} of {size:,} groups came back: the vectors tell no more nodes apart.")
        return labels


class Intervals(VectorByVector):
    """Cuts the range of each vector into equal intervals [a, b). Empty ones give no group."""

    name = "intervals"

    def splits(self, values: np.ndarray, weights: np.ndarray) -> Split:
        return equal_intervals(values)


class IntervalsKMeans(VectorByVector):
    """Equal intervals, then Lloyd's algorithm from their midpoints until nothing moves."""

    name = "intervals-kmeans"

    def splits(self, values: np.ndarray, weights: np.ndarray) -> Split:
        return lloyd_intervals(values)


class EqualComponents(Partitioner):
    """Groups the nodes on which every kept vector is equal, which keeps those vectors exactly (§5.4.1)."""

    name = "exact"
    needs = {features.COORDINATES}
    blockwise = True

    precision: NonNegativeFloat = 1e-10
    """Components count as equal within this share of the vector's largest one."""

    def sets_size(self) -> bool:
        return True

    def modes_wanted(self) -> int:
        return 1

    def partition(self, task: Task, size: int) -> np.ndarray:
        splits = [equal_values(vector, self.precision) for vector in task.geometry.points.T]
        labels = within_size(intersection(splits), size, "the vectors' distinct components")
        if labels.max() + 1 < size:
            note(f"Only {labels.max() + 1:,} groups came back, because so few keep the vectors exactly.")
        return labels
