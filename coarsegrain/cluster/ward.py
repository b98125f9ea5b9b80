"""Merging weighted points by Ward's criterion, within classes that must stay apart.

Joining two groups of masses a and b, whose centres are a distance g apart, adds g² / (1/a + 1/b) to the sum
of squared distances to the centres. Ward's method always joins the pair for which that is least (Ward 1963,
"Hierarchical grouping to optimize an objective function").

Done exactly, it compares all pairs. Here each group is compared with a few near neighbours only, and each
round joins a batch of disjoint pairs. So the result is close to Ward's, and the memory is linear.
"""

import numpy as np

from coarsegrain.linalg.algebra import indicator, renumbered
from coarsegrain.linalg.neighbours import roughly_nearest

_NEIGHBOURS = 4
"""The nearest centre need not be the cheapest, as a lighter one may lie beyond it. More cost more time."""
_GROUPS_PER_MERGER = 16
"""A round has one merger for this many groups. With far fewer groups it would reach for costly pairs, and
with far more there would be many rounds."""


def merged_by_ward(
    points: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray,
    quotas: np.ndarray | int,
    parts: np.ndarray | None = None,
) -> np.ndarray:
    """Merge points until each part has no more groups than its quota.

    Args:
        points: (n, d) real or complex coordinates.
        weights: (n,) non-negative weights.
        classes: (n,) integers. Points of different classes never share a group.
        quotas: The most groups in each part. A quota must be at least the number of classes in its part.
        parts: (n,) the part of each point, 0, 1, ..., constant on each class. By default there is one part.

    Returns:
        (n,) labels, numbered by first appearance.
    """
    if parts is None:
        parts = np.zeros(len(points), np.int64)
    weights = np.maximum(weights / (weights.max() or 1), 1e-100)
    centres = in_unit_cube(points)
    labels = np.arange(len(points))
    while True:
        excess = np.maximum(np.bincount(parts, minlength=np.size(quotas)) - quotas, 0)
        if not excess.any():
            return renumbered(labels)
        kept, numbers = np.unique(_one_round(centres, weights, classes, parts, excess), return_inverse=True)
        sums = indicator(numbers).T @ (centres * weights[:, None])
        weights = np.bincount(numbers, weights)
        centres = sums / weights[:, None]
        labels, classes, parts = numbers[labels], classes[kept], parts[kept]


def in_unit_cube(points: np.ndarray) -> np.ndarray:
    """Real points (n, d) shifted and scaled by one factor into [0, 1]. A complex coordinate becomes two."""
    if np.iscomplexobj(points):
        points = np.c_[points.real, points.imag]
    points = points - points.min(axis=0)
    return points / (points.max() or 1)


def _one_round(
    centres: np.ndarray, weights: np.ndarray, classes: np.ndarray, parts: np.ndarray, excess: np.ndarray
) -> np.ndarray:
    """The group that each group joins, which is itself for most. Part p loses at most `excess[p]` groups."""
    active = np.flatnonzero(excess[parts])
    first, second = near_pairs(centres[active], classes[active])
    first, second = active[first], active[second]
    squared_gaps = ((centres[first] - centres[second]) ** 2).sum(axis=1)
    costs = squared_gaps / (1 / weights[first] + 1 / weights[second])
    mergers = min(excess.sum(), max(len(active) // _GROUPS_PER_MERGER, 1))
    cheapest = np.argsort(costs, kind="stable")[: 2 * mergers]  # a pair may be listed from both sides

    parents, excess = np.arange(len(centres)), excess.copy()
    taken: set[int] = set()
    for keeper, joiner in zip(first[cheapest].tolist(), second[cheapest].tolist(), strict=True):
        if len(taken) == 2 * mergers:
            break
        if keeper in taken or joiner in taken or excess[parts[keeper]] == 0:
            continue
        parents[joiner] = keeper
        taken |= {keeper, joiner}
        excess[parts[keeper]] -= 1
    return parents


def near_pairs(centres: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of centres of one class that may be cheap to merge.

    Args:
        centres: (m, d) in the unit cube.
        classes: (m,) integers.

    Returns:
        The first and the second end of each pair, each (pairs,). A pair may be listed more than once, and
        every centre that is not alone in its class is in one.
    """
    count, dimensions = centres.shape
    # One more coordinate sets the classes further apart than any two points of the unit cube.
    spaced = np.c_[centres, classes * 2.0 * max(dimensions, 1)]
    near = roughly_nearest(spaced, min(_NEIGHBOURS + 1, count))[0]
    # Coincident points all name the same few neighbours. Successors in a sorted order pair them off.
    order = np.lexsort((spaced[:, 0], classes))
    first = np.r_[order[:-1], np.repeat(np.arange(count), near.shape[1])]
    second = np.r_[order[1:], near.ravel()]
    allowed = (first != second) & (classes[first] == classes[second])
    return first[allowed], second[allowed]
