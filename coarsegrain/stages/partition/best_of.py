"""Judging rival partitions by the eigenvalues that they give."""

from collections.abc import Mapping

import numpy as np

from coarsegrain._util.run_log import recording
from coarsegrain.constraints.mending import merged_down
from coarsegrain.core.contracts import prepared
from coarsegrain.core.data import Partition, Reduction, Task
from coarsegrain.core.lumping import lumped
from coarsegrain.core.shifts import shifts
from coarsegrain.linalg.algebra import crossed, indicator
from coarsegrain.stages.partition.kmeans import KMeans
from coarsegrain.stages.partition.one_dimensional import Optimal

MOST_RIVALLED_NODES = 50_000
"""Beyond this, other methods are not worth trying on the chance that they win."""
NEAR_BEST = 1.05
"""Rivals whose largest shift is within this factor of the best are told apart by their mean shifts too."""


def plain_rivals(task: Task, size: int) -> dict[str, np.ndarray]:
    """What `kmeans` and `optimal` give, within the task's classes, where that is `size` groups."""
    found = {}
    for partitioner in (KMeans(), Optimal()):
        with recording():  # what a rival notes is not news
            labels = prepared(partitioner, task)(size).labels
        if task.classes is not None:
            labels = merged_down(task, crossed(task.classes, labels), task.classes, size)
        if labels.max() + 1 == size:
            found[partitioner.name] = labels
    return found


def relative_shifts(task: Task, labels: np.ndarray) -> np.ndarray:
    """(k,) how far the preserved eigenvalues move when the groups 0..m-1 are lumped."""
    system, modes = task.system, task.geometry.modes
    assert modes is not None
    projector = system.structure.semi_projectors(indicator(labels), system.weights)
    matrix = lumped(system, projector)
    reduction = Reduction(system, task.geometry, Partition(labels), projector, matrix, matrix, task.seed)
    return shifts(modes, reduction, matrix).relative


def most_accurate(task: Task, rivals: Mapping[str, np.ndarray]) -> Partition:
    """The labels among `rivals` that keep the eigenvalues best, with a record of how each did."""
    moved = np.array([relative_shifts(task, labels) for labels in rivals.values()]).clip(1e-9, 1e30)
    largest_shifts, mean_shifts = moved.max(axis=1), moved.mean(axis=1)
    behind_on_largest = largest_shifts / largest_shifts.min()
    behind = np.maximum(behind_on_largest, mean_shifts / mean_shifts.min())
    best = list(rivals)[np.where(behind_on_largest <= NEAR_BEST, behind, np.inf).argmin()]
    largest = dict(zip(rivals, largest_shifts.tolist(), strict=True))
    details = {"winner": best, "measure": "largest eigenvalue shift", "candidates": largest}
    return Partition(rivals[best], details=details)
