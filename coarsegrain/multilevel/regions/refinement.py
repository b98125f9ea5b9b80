"""Moving single nodes to a neighbouring group while that lowers the objective."""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.multilevel.regions.level import COUNT, MASS, VOLUME, Level, add, gather, spread

VISITS = 4
"""The most visits that refinement pays to the average node."""


def refine(
    level: Level,
    labels: np.ndarray,
    groups: tuple[np.ndarray, np.ndarray],
    resolutions: np.ndarray,
    cap: float,
) -> None:
    """Improve `labels` in place, and keep the groups' totals and centres in step. No group is emptied,
    or shrunk below the level's `fewest_nodes`.

    After one pass, only the neighbours of moved nodes are visited (Traag, Waltman and van Eck 2019).
    """
    count = len(groups[0])
    queue, waiting = np.arange(level.size, dtype=np.uint32), np.ones(level.size, bool)
    work = np.zeros(count, np.float32), np.empty(count + 1, np.uint32)
    limits = cap, float(level.fewest_nodes)
    _move(*level.arrays, *groups, resolutions, *limits, labels, queue, waiting, VISITS * level.size, *work)


@kernel
def _move(  # type: ignore[no-untyped-def]
    indptr, indices, weights, totals, points, parts, group_totals, centres, resolutions, cap, fewest, labels,
    queue, waiting, visits, sums, touched,
):  # fmt: skip
    size = len(labels)
    head, tail, queued = 0, 0, size
    while queued and visits:
        node = queue[head]
        head, queued, visits = head + 1 if head + 1 < size else 0, queued - 1, visits - 1
        waiting[node], own = False, np.uint32(labels[node])
        count = gather(indptr, indices, weights, node, labels, sums, touched)
        mass, rest = totals[node, MASS], group_totals[own, MASS] - totals[node, MASS]
        target, resolution = own, resolutions[parts[node]]
        if (
            (count > 1 or sums[own] == 0)
            and group_totals[own, COUNT] - totals[node, COUNT] >= max(fewest, 1)
            and rest > 1e-6 * mass
        ):
            # The spread against the rest of its group follows from that against the whole.
            volume, whole = totals[node, VOLUME], group_totals[own, MASS]
            ward = (
                spread(totals, points, node, group_totals, centres, own) - volume * group_totals[own, VOLUME]
            )
            added = volume * (group_totals[own, VOLUME] - volume) + ward * (whole + mass) / rest
            best = sums[own] - resolution * added + 1e-5 * sums[own]
            for place in range(count):
                other = touched[place]
                if (
                    other != own
                    and sums[other] > best
                    and group_totals[other, COUNT] + totals[node, COUNT] <= cap
                ):
                    gain = sums[other] - resolution * spread(
                        totals, points, node, group_totals, centres, other
                    )
                    if gain > best:
                        best, target = gain, other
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
                waiting[other], queue[tail] = True, other
                tail, queued = tail + 1 if tail + 1 < size else 0, queued + 1
