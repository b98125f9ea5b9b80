"""The multilevel cycle: merge down to the quotas, refine on the way back, and mend what that disconnects."""

import numpy as np

from coarsegrain.multilevel.contraction import connected_pieces
from coarsegrain.multilevel.regions.level import Level
from coarsegrain.multilevel.regions.merging import rounds
from coarsegrain.multilevel.regions.refinement import refine

SHRINKAGE = 1.8
"""Refinement runs on levels that are at least this many times smaller than the last one."""


def connected_groups(finest: Level, quotas: np.ndarray, cap: float) -> np.ndarray:
    """(n,) int32 labels of connected groups, `quotas[p]` of them in part p if its links allow so few."""
    reached = np.ones(len(quotas), np.float32)
    levels, steps, groups = [finest], [np.arange(finest.size, dtype=np.int32)], finest
    for labels, groups in rounds(finest, quotas, cap, reached):
        steps[-1] = labels[steps[-1]]
        if SHRINKAGE * groups.size <= levels[-1].size:
            levels.append(groups)
            steps.append(np.arange(groups.size, dtype=np.int32))
    resolutions = 1 / reached.clip(1e-30, 1).astype(float)
    labels, sums = np.arange(groups.size, dtype=np.int32), (groups.totals.copy(), groups.points.copy())
    while levels:
        level, labels = levels.pop(), labels[steps.pop()]
        refine(level, labels, sums, resolutions, cap)
    labels = connected_pieces(finest.links, labels)
    return labels if labels.max() < groups.size else merged(finest.contracted(labels), quotas, cap)[labels]


def merged(level: Level, quotas: np.ndarray, cap: float) -> np.ndarray:
    """(n,) int32 labels from merging alone."""
    labels = np.arange(level.size, dtype=np.int32)
    for step, _ in rounds(level, quotas, cap, np.ones(len(quotas), np.float32)):
        labels = step[labels]
    return labels
