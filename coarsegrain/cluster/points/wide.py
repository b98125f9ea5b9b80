"""Dense points with too many coordinates for a search tree, such as node features.

Points move by Hartigan's method, as in `dense`. Two things differ in many dimensions. A k-d tree visits
nearly every centre, so near centres are found by matrix products instead (`linalg.neighbours`). And a point's
best centre is often not among the few nearest to its own, so a long refinement begins with one step of
Lloyd's method over about a thousand.
"""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.cluster.points.base import kept_alive
from coarsegrain.cluster.points.dense import DensePointSet, offsets
from coarsegrain.linalg.algebra import indicator
from coarsegrain.linalg.chunks import each, spans, summed
from coarsegrain.linalg.neighbours import nearest, neighbourhoods

LEAST_WIDTH = 33
"""Points with this many coordinates are wide. Comparing all pairs of centres is wasted on far fewer, and a
tree is slow on far more."""
_PAIRS_AT_ONCE = 1 << 20
"""The distances that a thread holds. More take more memory, and far fewer starve the matrix product."""
_SPAN = 1 << 15
"""The points in one task for a thread: enough to outweigh the cost of starting it."""
_SWEEPS_WORTH_A_SEARCH = 4
"""A shorter refinement skips Lloyd's step, which would cost more than its sweeps."""


class WidePointSet(DensePointSet):
    """Points (n, d) for large d. Those in single precision are left as they are, to save memory."""

    precisions = (np.float64, np.float32)

    def _sums(self, labels: np.ndarray, factors: np.ndarray) -> np.ndarray:
        size = int(labels.max()) + 1
        span = max(_SPAN, 32 * size)  # each span returns a full table of sums

        def sums_of(rows: slice) -> np.ndarray:
            return _group_sums(self.points[rows], labels[rows], factors[rows], size)

        return summed(sums_of, len(labels), span)

    def _offsets(
        self, labels: np.ndarray, centres: np.ndarray, axes: np.ndarray, squared: bool
    ) -> np.ndarray:
        def offsets_of(rows: slice) -> np.ndarray:
            return offsets(self.points[rows], labels[rows], centres, axes, squared)

        return np.concatenate(parallel_map(offsets_of, spans(len(labels), _SPAN)))

    def _neighbours(self, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        return nearest(centres, min(count, len(centres)))

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        if sweeps >= _SWEEPS_WORTH_A_SEARCH:
            labels = self._reassigned(labels.astype(np.int64))
        return super().refine(labels, sweeps)

    def _reassigned(self, labels: np.ndarray) -> np.ndarray:
        """(n,) the labels after one step of Lloyd's method, among the centres near each group's own."""
        centres = self.centres(labels)
        members = indicator(labels).T.tocsr()
        cells = neighbourhoods(centres)
        moved = labels.copy()

        def reassign(chosen: slice) -> None:
            for groups, candidates in cells[chosen]:
                # Seen from a centre of the cell, near candidates lose few digits to cancellation.
                origin = centres[groups[0]].astype(self.points.dtype)
                others = (centres[candidates] - origin).astype(self.points.dtype)
                halves = np.einsum("ij,ij->i", others, others) / 2
                own = members[groups].indices
                for part in spans(len(own), _PAIRS_AT_ONCE // len(candidates)):
                    gains = (self.points[own[part]] - origin) @ others.T
                    gains -= halves
                    moved[own[part]] = candidates[gains.argmax(axis=1)]

        each(reassign, len(cells), 1)
        # Single precision may still have misjudged a move.
        before = self._offsets(labels, centres, centres, squared=True)
        gained = self._offsets(moved, centres, centres, squared=True) < before
        return kept_alive(labels, np.where(gained, moved, labels), self.weights)


@kernel(fastmath={"contract"})
def _group_sums(points: np.ndarray, labels: np.ndarray, factors: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros((size, points.shape[1]))
    for i in range(len(labels)):
        total, point, factor = sums[labels[i]], points[i], factors[i]
        for j in range(len(point)):
            total[j] += factor * point[j]
    return sums
