"""Method 1 of the SCG paper: split each vector alone, then intersect the splits (§5.3, Eq. 5.13)."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.cluster.optimal import OptimalSplits
from coarsegrain.core import features
from coarsegrain.core.data import Partition, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import renumbered
from coarsegrain.stages.partition.given import within_size

Split = Callable[[int], np.ndarray]
ROUNDING = 1e-12
MOST_LLOYD_STEPS = 100_000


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
            counts, labels = _shared_out([cache(split) for split in splits], size)
            if labels.max() + 1 < size:
                labels = self.completed(labels, task, size)
        return Partition(labels, details={"groups": counts}, intervals=tuple(counts))


class Optimal(VectorByVector):
    """The split of each vector with the least weighted squared error Σ wᵢ (vᵢ − v̄)², found exactly."""

    name = "optimal"

    def splits(self, values: np.ndarray, weights: np.ndarray) -> Split:
        return OptimalSplits(values, weights).labels

    def completed(self, labels: np.ndarray, task: Task, size: int) -> np.ndarray:
        """Halve the groups with the most error, each along its worst vector."""
        points, weights = task.geometry.points, task.geometry.weights
        nodes = np.arange(len(labels))
        while (count := labels.max() + 1) < size:
            masses = np.maximum(np.bincount(labels, weights), np.finfo(float).tiny)
            offsets = (
                points
                - np.column_stack([np.bincount(labels, weights * v) / masses for v in points.T])[labels]
            )
            errors = np.column_stack([np.bincount(labels, weights * offset**2) for offset in offsets.T])
            above = offsets[nodes, errors.argmax(axis=1)[labels]] > 0
            divisible = np.flatnonzero((np.bincount(labels, above) > 0) & (np.bincount(labels, ~above) > 0))
            if not len(divisible):
                note(f"Only {count:,} of {size:,} groups came back: the vectors tell no more nodes apart.")
                break
            worst = divisible[np.argsort(-errors.max(axis=1)[divisible], kind="stable")]
            chosen = np.isin(labels, worst[: min(size - count, -(-len(worst) // 4))])
            labels = renumbered(2 * labels + (chosen & above))
        return labels


class Intervals(VectorByVector):
    """Cuts the range of each vector into equal intervals [a, b). Empty ones give no group."""

    name = "intervals"

    def splits(self, values: np.ndarray, weights: np.ndarray) -> Split:
        return lambda count: np.searchsorted(_edges(values, count)[1:-1], values, side="right")


class IntervalsKMeans(VectorByVector):
    """Equal intervals, then Lloyd's algorithm from their midpoints until nothing moves."""

    name = "intervals-kmeans"

    def splits(self, values: np.ndarray, weights: np.ndarray) -> Split:
        centred = values - values.mean()
        ordered = np.sort(centred)
        sums = np.r_[0, np.cumsum(ordered)]

        def split(count: int) -> np.ndarray:
            edges = _edges(values, count) - values.mean()
            centres, ends = (edges[:-1] + edges[1:]) / 2, None
            for _ in range(MOST_LLOYD_STEPS):
                cuts = (centres[:-1] + centres[1:]) / 2
                before, ends = ends, np.r_[0, np.searchsorted(ordered, cuts), len(values)]
                if before is not None and np.array_equal(before, ends):
                    break
                np.divide(np.diff(sums[ends]), np.diff(ends), out=centres, where=np.diff(ends) > 0)
            return np.searchsorted(cuts, centred, side="right")

        return split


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
        splits = []
        for vector in task.geometry.points.T:
            distinct, index = np.unique(vector, return_inverse=True)
            splits.append(
                np.r_[0, np.cumsum(np.diff(distinct) > self.precision * np.abs(vector).max())][index]
            )
        labels = within_size(intersection(splits), size, "the vectors' distinct components")
        if labels.max() + 1 < size:
            note(f"Only {labels.max() + 1:,} groups came back, because so few keep the vectors exactly.")
        return labels


def intersection(splits: list[np.ndarray]) -> np.ndarray:
    labels = renumbered(splits[0])
    for split in splits[1:]:
        labels = renumbered(labels * (split.max() + 1) + split)
    return labels


def _shared_out(splits: list[Split], size: int) -> tuple[list[int], np.ndarray]:
    """Nearly equal counts, as high as bisection finds with an intersection of at most `size` groups."""
    vectors = len(splits)

    def attempt(raises: int) -> tuple[list[int], np.ndarray]:
        counts = [1 + (raises + vectors - 1 - index) // vectors for index in range(vectors)]
        return counts, intersection([split(count) for split, count in zip(splits, counts, strict=True)])

    most = (size - 1) * vectors
    if vectors == 1:
        return attempt(most)
    fits, too_many = 0, most + 1
    while too_many - fits > 1:
        raises = min(2 * fits + vectors, (fits + too_many) // 2)
        fits, too_many = (raises, too_many) if attempt(raises)[1].max() < size else (fits, raises)
    return attempt(fits)


def _edges(values: np.ndarray, count: int) -> np.ndarray:
    """A vector that is constant up to rounding is not binned on its noise."""
    low, high = values.min(), values.max()
    return np.linspace(low, high, count + 1 if high - low > ROUNDING * max(-low, high) else 2)
