"""Dense points under squared Euclidean distance, as in an eigen-embedding.

Points move by Hartigan's method: one at a time, by the exact change in distortion, with both centres updated
at once. Every move lowers the distortion, so the method ends. Lloyd's method stops when each point is nearest
to its own centre, although that centre leans towards the point; Hartigan's goes on from there (Telgarsky and
Vattani 2010, "Hartigan's method: k-means clustering without Voronoi").

A point tries only the groups whose centres are near its own, so a sweep's cost does not grow with their
number.
"""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.cluster.divergence import Divergence
from coarsegrain.cluster.points.base import Mergers, Operator, PointSet, ward, weighted_indicator
from coarsegrain.cluster.points.lanczos import by_group
from coarsegrain.linalg.chunks import SPAN, spans
from coarsegrain.linalg.neighbours import roughly_nearest

_LEAST_CANDIDATES = 16
"""The groups that a point tries, at least. With far fewer it misses better groups; each one costs time."""
_CANDIDATE_WORK = 1 << 21
"""Small inputs try more groups, until a sweep reads this many coordinates. With much more, middling inputs
would be slowed; with much less, small ones would miss moves that cost nothing to find."""
_ALL_PAIRS_WORK = 1 << 18
"""All pairs of centres are compared up to this value of m² d, which is also the memory that it takes."""
_CACHED_CENTRES = 1500
"""Beyond about this many, the centres leave the cache. A sweep then takes the points group by group, which
costs a sort but reads each group's candidates only once."""
_SWEEPS_PER_SEARCH = 4
"""Centres move little in a sweep, so their neighbours are reused. Much longer, and the lists go stale."""
_SETTLED = 2e-4
"""Sweeps end once one saves less than this share of the distortion. Many more would follow, to little end."""
_LARGE = 1 << 20
"""With fewer coordinates than this, sweeps are cheap, and `_SETTLED` shrinks in proportion."""
_LEAST_REST = 1e-6
"""A point stays if the rest of its group has less than this share of its weight: rounding would decide
where the centre of that rest lies."""
_LEAST_GAIN = 1e-9
"""A move must gain this share of the point's cost, or rounding could move it to and fro for ever."""


class DensePointSet(PointSet):
    """Points (n, d) in a C-contiguous array. `PointSet` documents the methods."""

    slowness = 1
    precisions: tuple[type, ...] = (np.float64,)
    """The types of points that it works on without a copy."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, distance: Divergence) -> None:
        precision = points.dtype if points.dtype in self.precisions else float
        super().__init__(np.ascontiguousarray(points, precision), weights, distance)

    def centres(self, labels: np.ndarray) -> np.ndarray:
        return self._sums(labels, self.weights / self.masses(labels)[labels])

    def spreads(self, labels: np.ndarray) -> np.ndarray:
        centres = self.centres(labels)
        squared_distances = self._offsets(labels.astype(int), centres, centres, squared=True)
        return np.bincount(labels, self.weights * squared_distances)

    def response(self, labels: np.ndarray, roots: np.ndarray) -> Operator:
        """2 Y Yᵀ, where row i of Y is rootsᵢ (xᵢ − z). Its eigenvalues are twice the group's covariance's."""
        centres, labels = self.centres(labels), labels.astype(int)

        def respond(vector: np.ndarray) -> np.ndarray:
            pull = roots * vector
            shifts = self._sums(labels, pull) - np.bincount(labels, pull)[:, None] * centres
            return 2 * roots * self._offsets(labels, centres, shifts, squared=False)

        return respond

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        distortion = self.spreads(labels).sum()
        labels = labels.astype(np.int64)  # a copy, which the sweeps change in place
        size = int(labels.max()) + 1
        candidate_count = max(_LEAST_CANDIDATES, _CANDIDATE_WORK // self.points.size)
        order = by_group(labels, size) if size > _CACHED_CENTRES else None
        for sweep in range(sweeps):
            centres, masses = self.centres(labels), self.masses(labels)
            if sweep % _SWEEPS_PER_SEARCH == 0 or len(centres) <= _LEAST_CANDIDATES:
                candidates, gaps = self._neighbours(centres, candidate_count)
            saved = self._sweep(order, labels, centres, masses, candidates, gaps)
            distortion -= saved
            if saved <= _SETTLED * distortion * min(1, self.points.size / _LARGE):
                break
        return labels

    def mergers(self, labels: np.ndarray) -> Mergers:
        candidates, gaps = self._neighbours(self.centres(labels), _LEAST_CANDIDATES // 2)
        groups = np.repeat(np.arange(len(candidates)), candidates.shape[1])
        return ward(groups, candidates.ravel(), gaps.ravel() ** 2, self.masses(labels))

    def _sweep(self, order: np.ndarray | None, labels: np.ndarray, *groups: np.ndarray) -> float:
        """`_hartigan` on the points in this order, or else as they stand. `groups` are its last arguments."""
        if order is None:
            return _hartigan(self.points, self.weights, labels, *groups)
        saved = 0.0
        for span in spans(len(order), SPAN):  # gathered first, since the sweep would wait for each in turn
            chosen = order[span]
            own = labels[chosen]
            saved += _hartigan(self.points.take(chosen, axis=0), self.weights[chosen], own, *groups)
            labels[chosen] = own
        return saved

    def _sums(self, labels: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(m, d) each group's sum of its points times their factors."""
        return weighted_indicator(labels, factors).T @ self.points

    def _offsets(
        self, labels: np.ndarray, centres: np.ndarray, axes: np.ndarray, squared: bool
    ) -> np.ndarray:
        return offsets(self.points, labels, centres, axes, squared)

    def _neighbours(self, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(m, c) the nearest centres to each centre, itself included, and (m, c) their distances.

        c is at most `count`. Among many centres they are found only approximately.
        """
        if len(centres) * centres.size > _ALL_PAIRS_WORK:
            return roughly_nearest(centres, min(count, 2 * _LEAST_CANDIDATES, len(centres)))
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
        candidates = np.ascontiguousarray(np.argsort(gaps, axis=1, kind="stable")[:, :count])
        return candidates, np.take_along_axis(gaps, candidates, 1)


@kernel(fastmath={"reassoc", "contract"})
def offsets(
    points: np.ndarray, labels: np.ndarray, centres: np.ndarray, axes: np.ndarray, squared: bool
) -> np.ndarray:
    """(n,) each point's offset from its centre, times itself if `squared`, and else times `axes[group]`."""
    products = np.empty(len(labels))
    for i in range(len(labels)):
        total, group = 0.0, labels[i]
        for j in range(points.shape[1]):
            offset = points[i, j] - centres[group, j]
            total += offset * (offset if squared else axes[group, j])
        products[i] = total
    return products


@kernel(fastmath={"reassoc", "contract"})
def _hartigan(
    points: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    masses: np.ndarray,
    candidates: np.ndarray,
    gaps: np.ndarray,
) -> float:
    """One sweep of single moves. It updates `labels`, `centres` and `masses`, and returns the saving.

    A point x of weight w adds w·m/(m + w)·‖x − z‖² to a group of mass m and centre z. Costs below are per
    unit of w. The points of group k try the groups `candidates[k]`, whose centres are `gaps[k]` from theirs.
    """
    saved, width = 0.0, points.shape[1]
    for i in range(len(labels)):
        weight, home = weights[i], labels[i]
        rest = masses[home] - weight
        if rest <= _LEAST_REST * weight:
            continue
        squared_radius = 0.0
        for j in range(width):
            squared_radius += (points[i, j] - centres[home, j]) ** 2
        staying = squared_radius * masses[home] / rest
        radius = np.sqrt(squared_radius)

        best, target = staying * (1 - _LEAST_GAIN), home
        for rank in range(candidates.shape[1]):
            group = candidates[home, rank]
            # By the triangle inequality, the point is at least this far from the candidate's centre.
            clearance = max(gaps[home, rank] - radius, 0.0)
            if group == home or clearance * clearance * masses[group] > best * (masses[group] + weight):
                continue
            cost = 0.0
            for j in range(width):
                cost += (points[i, j] - centres[group, j]) ** 2
            cost *= masses[group] / (masses[group] + weight)
            if cost < best:
                best, target = cost, group

        if target != home:
            saved += weight * (staying - best)
            labels[i] = target
            masses[home] = rest
            masses[target] += weight
            for j in range(width):
                centres[home, j] -= (points[i, j] - centres[home, j]) * (weight / rest)
                centres[target, j] += (points[i, j] - centres[target, j]) * (weight / masses[target])
    return saved
