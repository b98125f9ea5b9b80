"""Moving single nodes to a neighbouring group while that lowers the objective.

A node is worth its links to a group, less the resolution times the spread that it adds there (see `level`).
It moves to the group where it is worth most, so every move lowers the objective by the difference.

A move changes little but the choices of the node's neighbours. So after one pass over all nodes, only the
neighbours of moved ones are visited again, from a queue. This is the fast local moving of the Leiden method
(Traag, Waltman and van Eck 2019, "From Louvain to Leiden: guaranteeing well-connected communities").
"""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.multilevel.regions.level import COUNT, MASS, VOLUME, Level, add, gather, spread

VISITS = 4
"""The most visits that refinement pays to the average node. At 1, no move could lead to another."""
LEAST_GAIN = 1e-5
"""A move must gain this share of the node's links to its group. Less is within the rounding of float32."""
LEAST_REST = 1e-6
"""A node stays if the rest of its group has less than this share of its mass: rounding would decide where the
centre of that rest lies."""


def refine(
    level: Level,
    labels: np.ndarray,
    groups: tuple[np.ndarray, np.ndarray],
    resolutions: np.ndarray,
    cap: float,
) -> None:
    """Improve a partition in place. No group is emptied, or shrunk below the level's `fewest_nodes`.

    Args:
        level: The n nodes that move.
        labels: (n,) their int32 groups.
        groups: The groups' totals (m, 3) and centres (m, d), which are kept in step.
        resolutions: (parts,) the resolution of each part.
        cap: No group grows past this many original nodes.
    """
    count = len(groups[0])
    queue, waiting = np.arange(level.size, dtype=np.uint32), np.ones(level.size, bool)
    work = np.zeros(count, np.float32), np.empty(count + 1, np.uint32)
    limits = cap, float(level.fewest_nodes)
    _move(*level.arrays, *groups, resolutions, *limits, labels, queue, waiting, VISITS * level.size, *work)


@kernel
def _move(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    points: np.ndarray,
    parts: np.ndarray,
    group_totals: np.ndarray,
    centres: np.ndarray,
    resolutions: np.ndarray,
    cap: float,
    fewest: float,
    labels: np.ndarray,
    queue: np.ndarray,
    waiting: np.ndarray,
    visits: int,
    sums: np.ndarray,
    touched: np.ndarray,
) -> None:
    """`queue` (n,) is a ring that starts with every node, and `waiting` (n,) says which nodes are in it."""
    size = len(labels)
    head, tail, queued = 0, 0, size
    while queued and visits:
        node = queue[head]
        head = head + 1 if head + 1 < size else 0
        queued -= 1
        visits -= 1
        waiting[node] = False

        own = np.uint32(labels[node])
        count = gather(indptr, indices, weights, node, labels, sums, touched)
        mass, whole = totals[node, MASS], group_totals[own, MASS]
        rest = whole - mass
        is_on_border = count > 1 or sums[own] == 0
        can_be_spared = (
            group_totals[own, COUNT] - totals[node, COUNT] >= max(fewest, 1) and rest > LEAST_REST * mass
        )
        target = own
        if is_on_border and can_be_spared:
            # The spread against the rest of its group follows from that against the whole.
            volume, group_volume = totals[node, VOLUME], group_totals[own, VOLUME]
            ward = spread(totals, points, node, group_totals, centres, own) - volume * group_volume
            added = volume * (group_volume - volume) + ward * (whole + mass) / rest
            resolution = resolutions[parts[node]]
            best = sums[own] - resolution * added + LEAST_GAIN * sums[own]
            for place in range(count):
                other = touched[place]
                if other == own or sums[other] <= best:  # a node is never worth more than its links
                    continue
                if group_totals[other, COUNT] + totals[node, COUNT] <= cap:
                    added = spread(totals, points, node, group_totals, centres, other)
                    worth = sums[other] - resolution * added
                    if worth > best:
                        best, target = worth, other
        for place in range(count):
            sums[touched[place]] = 0
        if target == own:
            continue

        for column in range(3):
            group_totals[own, column] -= totals[node, column]
        for axis in range(points.shape[1]):
            centres[own, axis] += mass / rest * (centres[own, axis] - points[node, axis])
        add(totals, points, node, group_totals, centres, target)
        labels[node] = target
        for entry in range(indptr[node], indptr[node + 1]):
            other = np.uint32(indices[entry])
            if not waiting[other] and labels[other] != target:
                waiting[other] = True
                queue[tail] = other
                tail = tail + 1 if tail + 1 < size else 0
                queued += 1
