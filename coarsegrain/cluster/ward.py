"""Merging weighted points by Ward's cost, within classes."""

import numpy as np

from coarsegrain.linalg.algebra import indicator, renumbered

NEIGHBOURS = 4


def merged_by_ward(
    points: np.ndarray,
    weights: np.ndarray,
    classes: np.ndarray,
    quotas: np.ndarray | int,
    parts: np.ndarray | None = None,
) -> np.ndarray:
    """(m,) labels for points (m, d): at most `quotas[p]` in part p, and none across `classes`.

    Without `parts` there is one part. Each round merges the cheapest sixteenth, among near neighbours.
    """
    count = len(points)
    parts = np.zeros(count, np.int64) if parts is None else parts
    weights = np.maximum(weights / (weights.max() or 1), 1e-100)
    centres = np.c_[points.real, points.imag] if np.iscomplexobj(points) else points
    centres = centres - centres.min(axis=0)
    centres, groups = centres / (centres.max() or 1), np.arange(count)
    while (room := np.maximum(np.bincount(parts, minlength=np.size(quotas)) - quotas, 0)).any():
        active = np.flatnonzero(room[parts])
        first, second = (active[each] for each in _candidates(centres[active], classes[active]))
        gaps = ((centres[first] - centres[second]) ** 2).sum(axis=1)
        order = np.argsort(gaps / (1 / weights[first] + 1 / weights[second]), kind="stable")
        merges = min(room.sum(), max(len(active) // 16, 1))
        order = order[: 2 * merges]
        parents = np.arange(count)
        taken: set[int] = set()
        for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
            if len(taken) < 2 * merges and a not in taken and b not in taken and room[parts[a]]:
                parents[b] = a
                taken |= {a, b}
                room[parts[a]] -= 1
        kept, step = np.unique(parents, return_inverse=True)
        sums = indicator(step).T @ (centres * weights[:, None])
        weights = np.bincount(step, weights)
        centres, groups, count = sums / weights[:, None], step[groups], len(kept)
        classes, parts = classes[kept], parts[kept]
    return renumbered(groups)


def _candidates(centres: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of one kind: near neighbours, and successors, which pair off coincident points."""
    from scipy.spatial import KDTree

    count, dimensions = centres.shape
    spaced = np.c_[centres, kinds * 2.0 * dimensions]
    near = KDTree(spaced).query(spaced, min(NEIGHBOURS + 1, count), eps=1)[1]
    order = np.lexsort((centres[:, 0], kinds))
    first = np.r_[order[:-1], np.repeat(np.arange(count), near.shape[1])]
    second = np.r_[order[1:], near.ravel()]
    allowed = (first != second) & (kinds[first] == kinds[second])
    return first[allowed], second[allowed]
