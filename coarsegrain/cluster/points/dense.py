"""Dense points under squared Euclidean distance, as in an eigen-embedding."""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.cluster.divergence import Divergence
from coarsegrain.cluster.points.base import Mergers, Operator, PointSet, ward, weighted_indicator

_LEAST_CANDIDATES = 16
_ALL_PAIRS = 1 << 21
_SWEEP_WORK = 1 << 24
_SWEEPS_PER_SEARCH = 4
_SETTLED = 2e-4


class DensePointSet(PointSet):
    """Moves one point at a time, by the exact change in distortion, among the groups near its own."""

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
        return np.bincount(labels, self.weights * self._offsets(labels.astype(int), centres, centres, True))

    def response(self, labels: np.ndarray, roots: np.ndarray) -> Operator:
        centres, labels = self.centres(labels), labels.astype(int)

        def respond(vector: np.ndarray) -> np.ndarray:
            pull = roots * vector
            shifts = self._sums(labels, pull) - np.bincount(labels, pull)[:, None] * centres
            return 2 * roots * self._offsets(labels, centres, shifts, False)

        return respond

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        labels, spread = labels.astype(np.int64), self.spreads(labels).sum()
        for sweep in range(sweeps):
            centres, masses = self.centres(labels), self.masses(labels)
            if sweep % _SWEEPS_PER_SEARCH == 0 or len(centres) <= _LEAST_CANDIDATES:
                candidates, gaps = self._neighbours(
                    centres, max(_LEAST_CANDIDATES, _SWEEP_WORK // self.points.size // 8)
                )
            saved = _hartigan(self.points, self.weights, labels, centres, masses, candidates, gaps)
            spread -= saved
            if saved <= _SETTLED * spread * min(1, self.points.size / _SWEEP_WORK * 16):
                break
        return labels

    def mergers(self, labels: np.ndarray) -> Mergers:
        candidates, gaps = self._neighbours(self.centres(labels), _LEAST_CANDIDATES // 2)
        groups = np.repeat(np.arange(len(candidates)), candidates.shape[1])
        return ward(groups, candidates.ravel(), gaps.ravel() ** 2, self.masses(labels))

    def _sums(self, labels: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """(m, d) each group's sum of its points times their factors."""
        return weighted_indicator(labels, factors).T @ self.points

    def _offsets(
        self, labels: np.ndarray, centres: np.ndarray, axes: np.ndarray, squared: bool
    ) -> np.ndarray:
        return offsets(self.points, labels, centres, axes, squared)

    def _neighbours(self, centres: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each centre's `count` nearest, itself included, and how far they are."""
        if len(centres) * centres.size > _ALL_PAIRS // 8:
            from scipy.spatial import cKDTree

            gaps, candidates = cKDTree(centres).query(
                centres, min(count, 2 * _LEAST_CANDIDATES, len(centres)), eps=1.0
            )
            return candidates, gaps
        gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
        candidates = np.ascontiguousarray(np.argsort(gaps, axis=1, kind="stable")[:, :count])
        return candidates, np.take_along_axis(gaps, candidates, 1)


@kernel(fastmath={"reassoc", "contract"})
def offsets(
    points: np.ndarray, labels: np.ndarray, centres: np.ndarray, axes: np.ndarray, squared: bool
) -> np.ndarray:
    """Each point's offset from its centre: its squared length, or its product with the group's axis."""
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
    """One pass of single moves, in place. Returns the distortion saved.

    A point of weight w adds w·m/(m + w)·‖x − z‖² to a group of mass m and centre z.
    """
    saved, width = 0.0, points.shape[1]
    for i in range(len(labels)):
        weight, home = weights[i], labels[i]
        rest = masses[home] - weight
        if rest <= 1e-6 * weight:  # what would remain of the group is lost in rounding
            continue
        radius = 0.0
        for j in range(width):
            radius += (points[i, j] - centres[home, j]) ** 2
        staying = radius * masses[home] / rest
        best, target, radius = staying * (1 - 1e-9), home, np.sqrt(radius)
        for r in range(candidates.shape[1]):
            group, clearance = candidates[home, r], max(gaps[home, r] - radius, 0.0)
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
            labels[i], masses[home] = target, rest
            masses[target] += weight
            for j in range(width):
                centres[home, j] -= (points[i, j] - centres[home, j]) * (weight / rest)
                centres[target, j] += (points[i, j] - centres[target, j]) * (weight / masses[target])
    return saved
