"""Judging rival partitions by the eigenvalues that they give."""

from collections.abc import Sequence

import numpy as np

from coarsegrain.core.algebra import indicator
from coarsegrain.core.data import Partition, Reduction, Task
from coarsegrain.core.lumping import lumped
from coarsegrain.geometry.shifts import shifts


def relative_shifts(task: Task, labels: np.ndarray) -> np.ndarray:
    """(k,) how far the preserved eigenvalues move when the groups 0..m-1 are lumped."""
    system, modes = task.system, task.geometry.modes
    assert modes is not None
    projector = system.structure.semi_projectors(indicator(labels), system.weights)
    matrix = lumped(system, projector)
    reduction = Reduction(system, task.geometry, Partition(labels), projector, matrix, matrix, task.seed)
    return shifts(modes, reduction, matrix).relative


def most_accurate(task: Task, rivals: Sequence[np.ndarray]) -> int:
    """The index of the labels that are least behind the best, on the largest shift and on the mean one."""
    moved = np.array([relative_shifts(task, labels) for labels in rivals]).clip(1e-9, 1e30)
    scores = np.c_[moved.max(axis=1), moved.mean(axis=1)]
    behind = scores / scores.min(axis=0)
    return int(np.lexsort((behind.max(axis=1), behind[:, 0] > 1.05))[0])
