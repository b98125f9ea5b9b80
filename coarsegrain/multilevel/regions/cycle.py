"""The multilevel cycle: merge down to the quotas, refine on the way back, and mend what that disconnects.

A *quota* is the number of groups that a part of the graph is due, and the *resolution* is the factor in the
objective that favours small groups (see `level`). Merging follows links, so its groups are connected. It also
finds the resolution at which the objective favours this many groups, which is that of its last merges.
Refinement uses the same one, so it has no cause to grow or to empty groups. A move may cut a group in two.
Each piece then becomes a group, and merging restores the size.
"""

import numpy as np

from coarsegrain.multilevel.contraction import connected_pieces
from coarsegrain.multilevel.regions.level import Level
from coarsegrain.multilevel.regions.merging import rounds
from coarsegrain.multilevel.regions.refinement import refine

SHRINKAGE = 1.8
"""Refinement runs on levels that are at least this many times smaller than the last one. Closer levels would
offer the same moves, and each is held in memory."""


def connected_groups(finest: Level, quotas: np.ndarray, cap: float) -> np.ndarray:
    """(n,) int32 labels of connected groups, `quotas[p]` of them in part p if its links allow so few."""
    last_prices = np.ones(len(quotas), np.float32)
    # steps[i] maps the nodes of levels[i] to those of the next level that is kept, or to the final groups.
    levels, steps = [finest], [np.arange(finest.size, dtype=np.int32)]
    groups = finest
    for labels, groups in rounds(finest, quotas, cap, last_prices):
        steps[-1] = labels[steps[-1]]
        if SHRINKAGE * groups.size <= levels[-1].size:
            levels.append(groups)
            steps.append(np.arange(groups.size, dtype=np.int32))

    resolutions = 1 / last_prices.clip(1e-30, 1).astype(float)
    labels = np.arange(groups.size, dtype=np.int32)
    totals_and_centres = groups.totals.copy(), groups.points.copy()
    while levels:
        labels = labels[steps.pop()]
        refine(levels.pop(), labels, totals_and_centres, resolutions, cap)

    pieces = connected_pieces(finest.links, labels)
    if pieces.max() < groups.size:
        return pieces
    return merged(finest.contracted(pieces), quotas, cap)[pieces]


def merged(level: Level, quotas: np.ndarray, cap: float) -> np.ndarray:
    """(n,) int32 labels from merging alone."""
    labels = np.arange(level.size, dtype=np.int32)
    for step, _ in rounds(level, quotas, cap, np.ones(len(quotas), np.float32)):
        labels = step[labels]
    return labels
