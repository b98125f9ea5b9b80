"""Moving nodes out of overfull groups, at little cost in energy.

The *field* is the stand-in for the modes that is constant on each group (see `level`). A node that leaves its
group takes on the field of the new one. That costs about its degree times the squared distance between the
two in the field. So each node of an overfull group is offered to the nearest group with room, and the
cheapest offers are taken, round after round. The new group need not be linked to the node.
"""

from __future__ import annotations

import numpy as np

from coarsegrain.linalg.neighbours import search_tree
from coarsegrain.multilevel.balancing import running_totals
from coarsegrain.multilevel.energy.level import Level


def rebalanced(level: Level, labels: np.ndarray, groups: Level, cap: int) -> np.ndarray:
    """(n,) labels with the surplus of each group moved to groups of its class that have room.

    `labels` are those of the n nodes of `level`, and `groups` is their own level. A group stays over `cap` if
    none of its nodes fits anywhere.
    """
    labels = labels.copy()
    # One more coordinate sets the classes further apart than any two values of the field.
    apart = 4.0 * len(level.gram) * max(np.abs(level.field).max(), np.abs(groups.field).max(), 1)
    centres = np.c_[groups.field, apart * groups.classes]
    while True:
        room = cap - np.bincount(labels, level.counts).astype(np.int64)
        nodes, roomy = np.flatnonzero(room[labels] < 0), np.flatnonzero(room > 0)
        if len(nodes) == 0 or len(roomy) == 0:
            return labels
        points = np.c_[level.field[nodes], apart * level.classes[nodes]]
        distances, nearest = search_tree(centres[roomy]).query(points, eps=0.5)
        at_home = ((points - centres[labels[nodes]]) ** 2).sum(axis=1)
        order = np.argsort(level.degrees[nodes] * (distances**2 - at_home), kind="stable")
        nodes, targets = nodes[order], roomy[nearest[order]]
        fits = (groups.classes[targets] == level.classes[nodes]) & (level.counts[nodes] <= room[targets])
        nodes, targets = nodes[fits], targets[fits]

        # Nodes leave while their group is still overfull, and arrive while their target still has room.
        left_before = running_totals(labels[nodes], level.counts[nodes]) - level.counts[nodes]
        leaves = left_before < -room[labels[nodes]]
        nodes, targets = nodes[leaves], targets[leaves]
        arrives = running_totals(targets, level.counts[nodes]) <= room[targets]
        if not arrives.any():
            return labels
        labels[nodes[arrives]] = targets[arrives]
