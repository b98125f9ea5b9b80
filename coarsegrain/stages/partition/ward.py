"""Keeping classes apart for a partitioner that does not: cut its groups along them, then merge back."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.data import Task
from coarsegrain.linalg.algebra import indicator, renumbered, triple_product

NEIGHBOURS = 4
SKETCH = 24


def merged_down(task: Task, labels: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    """`labels` (0..m-1, none across `classes`) merged within classes to `size` groups, by Ward's cost."""
    count = int(labels.max()) + 1
    if count <= size:
        return labels
    weights = np.bincount(labels, task.geometry.weights)
    weights = np.maximum(weights / (weights.max() or 1), 1e-100)
    centres = _centres(task, labels)
    kinds = np.empty(count, np.int64)
    kinds[labels] = classes
    groups = np.arange(count)
    while count > size:
        first, second = _candidates(centres, kinds)
        gaps = ((centres[first] - centres[second]) ** 2).sum(axis=1)
        order = np.argsort(gaps / (1 / weights[first] + 1 / weights[second]), kind="stable")
        quota = min(count - size, max(count // 16, 1))
        order = order[: 2 * quota]
        parents = np.arange(count)
        taken: set[int] = set()
        for a, b in zip(first[order].tolist(), second[order].tolist(), strict=True):
            if len(taken) < 2 * quota and a not in taken and b not in taken:
                parents[b] = a
                taken |= {a, b}
        kept, step = np.unique(parents, return_inverse=True)
        sums = indicator(step).T @ (centres * weights[:, None])
        weights = np.bincount(step, weights)
        centres, kinds, groups, count = sums / weights[:, None], kinds[kept], step[groups], len(kept)
    return renumbered(groups[labels])


def _centres(task: Task, labels: np.ndarray) -> np.ndarray:
    """(m, d) in the unit cube: the mean coordinates, or else a sketch of the links between groups."""
    members, points = indicator(labels), task.geometry.points
    if isinstance(points, np.ndarray):
        weights = np.maximum(task.geometry.weights, 1e-300)
        centres = members.T @ (points * weights[:, None]) / (members.T @ weights)[:, None]
    else:
        flux = abs(triple_product(members.T, task.system.flux, members.T))
        links = sp.hstack([flux, flux.T], format="csr")
        links = sp.diags_array(1 / np.maximum(links.sum(axis=1), 1e-300)) @ links
        centres = links.sqrt() @ np.random.default_rng(task.seed).standard_normal((links.shape[1], SKETCH))
    if np.iscomplexobj(centres):
        centres = np.c_[centres.real, centres.imag]
    centres = centres - centres.min(axis=0)
    return centres / (centres.max() or 1)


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
