"""Dense points with too many coordinates for a search tree, such as node features.

Points move by Hartigan's method, as in `dense`. Two things differ in many dimensions. A k-d tree visits
nearly every centre, so near centres are found by matrix products instead, from
‖a − b‖² = ‖a‖² − 2 a·b + ‖b‖². And a point's best centre is often not among the few nearest to its own, so a
long refinement begins with one step of Lloyd's method over many more.
"""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.cluster.points.dense import DensePointSet, offsets
from coarsegrain.linalg.chunks import each, spans, summed

LEAST_WIDTH = 33
"""Points with this many coordinates are wide. Comparing all pairs of centres is wasted on far fewer, and a
tree is slow on far more."""
_MOST_CANDIDATES = 1024
"""The centres that a point tries in Lloyd's step. Its time grows in proportion."""
_PAIRS_AT_ONCE = 1 << 20
"""The distances that a thread holds. More take more memory, and far fewer starve the matrix product."""
_SPAN = 1 << 15
"""The points in one task for a thread: enough to outweigh the cost of starting it."""
_GROUPS_PER_TASK = 32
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
        size = len(centres)
        count = min(count, size)
        centres = centres - centres.mean(axis=0)  # an offset would cancel, and take digits with it
        squares = (centres**2).sum(axis=1)
        nearest, gaps = np.empty((size, count), np.int64), np.empty((size, count))

        def search(rows: slice) -> None:
            partial_squares = (-2 * centres[rows]) @ centres.T
            partial_squares += squares
            nearest[rows] = np.argpartition(partial_squares, count - 1)[:, :count]
            gaps[rows] = np.take_along_axis(partial_squares, nearest[rows], 1) + squares[rows, None]

        each(search, size, max(_PAIRS_AT_ONCE // size, 1))
        return nearest, np.sqrt(np.maximum(gaps, 0))

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        if sweeps >= _SWEEPS_WORTH_A_SEARCH:
            labels = self._reassigned(labels.astype(np.int64))
        return super().refine(labels, sweeps)

    def _reassigned(self, labels: np.ndarray) -> np.ndarray:
        """(n,) the labels after one step of Lloyd's method, among the centres nearest to each group's own."""
        centres, counts = self.centres(labels), np.bincount(labels)
        candidates = self._neighbours(centres, _MOST_CANDIDATES)[0]
        order, ends = np.argsort(labels, kind="stable"), np.cumsum(counts)
        moved = labels.copy()
        rounded = centres.astype(self.points.dtype)

        def reassign(group: int) -> None:
            # Seen from the group's own centre, near candidates lose no digits to cancellation.
            others = rounded[candidates[group]] - rounded[group]
            halves = np.einsum("ij,ij->i", others, others) / 2
            members = order[ends[group] - counts[group] : ends[group]]
            for part in spans(len(members), _PAIRS_AT_ONCE // _MOST_CANDIDATES):
                gains = (self.points[members[part]] - rounded[group]) @ others.T
                gains -= halves
                moved[members[part]] = candidates[group, gains.argmax(axis=1)]
            if (moved[members] != group).all():  # no group may end up empty
                moved[members] = group

        def reassign_all(groups: slice) -> None:
            for group in range(groups.start, groups.stop):
                reassign(group)

        each(reassign_all, len(counts), _GROUPS_PER_TASK)
        return moved


@kernel(fastmath={"contract"})
def _group_sums(points: np.ndarray, labels: np.ndarray, factors: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros((size, points.shape[1]))
    for i in range(len(labels)):
        total, point, factor = sums[labels[i]], points[i], factors[i]
        for j in range(len(point)):
            total[j] += factor * point[j]
    return sums
