"""Dense points with too many coordinates for a search tree, such as node features."""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.cluster.points.dense import DensePointSet, offsets
from coarsegrain.linalg.chunks import each, spans, summed

LEAST_WIDTH = 33
_MOST_CANDIDATES = 1024
_PAIRS_AT_ONCE = 1 << 20
_SPAN = 1 << 15
_SWEEPS_WORTH_A_SEARCH = 4


class WidePointSet(DensePointSet):
    """Finds near centres by matrix products, and leaves points of single precision as they are."""

    precisions = (np.float64, np.float32)

    def _sums(self, labels: np.ndarray, factors: np.ndarray) -> np.ndarray:
        size = int(labels.max()) + 1
        span = max(_SPAN, 32 * size)  # each span returns a full table of sums
        return summed(
            lambda rows: _group_sums(self.points[rows], labels[rows], factors[rows], size), len(labels), span
        )

    def _offsets(
        self, labels: np.ndarray, centres: np.ndarray, axes: np.ndarray, squared: bool
    ) -> np.ndarray:
        parts = spans(len(labels), _SPAN)
        return np.concatenate(
            parallel_map(lambda rows: offsets(self.points[rows], labels[rows], centres, axes, squared), parts)
        )

    def _neighbours(self, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        size, centres = len(centres), centres - centres.mean(axis=0)
        count, squares = min(count, size), (centres**2).sum(axis=1)
        nearest, gaps = np.empty((size, count), np.int64), np.empty((size, count))

        def search(rows: slice) -> None:
            excess = (-2 * centres[rows]) @ centres.T
            excess += squares
            nearest[rows] = np.argpartition(excess, count - 1)[:, :count]
            gaps[rows] = np.take_along_axis(excess, nearest[rows], 1) + squares[rows, None]

        each(search, size, max(_PAIRS_AT_ONCE // size, 1))
        return nearest, np.sqrt(np.maximum(gaps, 0))

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        if sweeps >= _SWEEPS_WORTH_A_SEARCH:
            labels = self._reassigned(labels.astype(np.int64))
        return super().refine(labels, sweeps)

    def _reassigned(self, labels: np.ndarray) -> np.ndarray:
        """One step of Lloyd's method among the 1,024 centres nearest to each group's own.

        In many dimensions a point's best centre is often not among the few that a sweep tries.
        """
        centres, counts = self.centres(labels), np.bincount(labels)
        candidates = self._neighbours(centres, _MOST_CANDIDATES)[0]
        order, ends, moved = np.argsort(labels, kind="stable"), np.cumsum(counts), labels.copy()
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

        each(lambda groups: list(map(reassign, range(groups.start, groups.stop))), len(counts), 32)
        return moved


@kernel(fastmath={"contract"})
def _group_sums(points: np.ndarray, labels: np.ndarray, factors: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros((size, points.shape[1]))
    for i in range(len(labels)):
        total, point, factor = sums[labels[i]], points[i], factors[i]
        for j in range(len(point)):
            total[j] += factor * point[j]
    return sums
