"""The cap on a group's number of nodes."""

from __future__ import annotations

import numpy as np

from coarsegrain.multilevel.balancing import running_totals
from coarsegrain.multilevel.energy.level import Level


def rebalanced(level: Level, labels: np.ndarray, groups: Level, cap: int) -> np.ndarray:
    """Labels with the surplus of each group moved to the nearest groups of its class that have room."""
    from scipy.spatial import KDTree

    labels = labels.copy()
    apart = 4.0 * len(level.gram) * max(np.abs(level.field).max(), np.abs(groups.field).max(), 1)
    centres = np.c_[groups.field, apart * groups.classes]
    while True:
        room = cap - np.bincount(labels, level.counts).astype(np.int64)
        nodes, roomy = np.flatnonzero(room[labels] < 0), np.flatnonzero(room > 0)
        if not len(nodes) or not len(roomy):
            return labels
        points = np.c_[level.field[nodes], apart * level.classes[nodes]]
        distances, nearest = KDTree(centres[roomy]).query(points, eps=0.5)
        costs = level.degrees[nodes] * (distances**2 - ((points - centres[labels[nodes]]) ** 2).sum(axis=1))
        order = np.argsort(costs, kind="stable")
        nodes, targets = nodes[order], roomy[nearest[order]]
        fits = (groups.classes[targets] == level.classes[nodes]) & (level.counts[nodes] <= room[targets])
        nodes, targets = nodes[fits], targets[fits]
        counts = level.counts[nodes]
        go = running_totals(labels[nodes], counts) - counts < -room[labels[nodes]]
        go[go] = running_totals(targets[go], counts[go]) <= room[targets[go]]
        if not go.any():
            return labels
        labels[nodes[go]] = targets[go]
