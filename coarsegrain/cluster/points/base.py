"""The general point set, which works under any divergence.

Equations and sections are those of Xu, Salapaka and Beck, "On reduction of graphs and Markov chain models".
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import add
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.memory import require_memory
from coarsegrain._util.threads import parallel_map
from coarsegrain.cluster.divergence import Divergence
from coarsegrain.cluster.points.lanczos import leading_modes
from coarsegrain.linalg.algebra import indicator, to_dense
from coarsegrain.linalg.blocks import map_rows, sum_rows

MOST_SOFT = 96
_ALWAYS_SOFT, _MOST_SHARES = 32, 1 << 26
_DENSE_BLOCK = 1 << 14
_DISTANCES_AT_ONCE = 1 << 21
_NUDGE = 1e-3
_ROUNDING = 1e-13
_PRUNED = 30.0
_MERGE_CANDIDATES = 6

Operator = Callable[[np.ndarray], np.ndarray]
Mergers = tuple[np.ndarray, np.ndarray, np.ndarray]


class PointSet:
    """n points with positive weights. Labels are 0..m-1, and no group is empty unless a method allows it."""

    slowness: ClassVar[int] = 16
    """The time that it spends on an entry, where a compiled kernel takes 1."""
    anonymous_columns: ClassVar[bool] = False
    """Its results do not depend on the order of the coordinates, which may then be sorted for speed."""

    def __init__(self, points: Any, weights: np.ndarray, distance: Divergence) -> None:
        self.points, self.weights, self.distance = points, weights, distance
        self.work = self.slowness * (points.size if isinstance(points, np.ndarray) else points.nnz)

    def is_soft(self, size: int) -> bool:
        """Whether to hold all associations to this many groups, or only each point's strongest (§VI)."""
        return size <= _ALWAYS_SOFT or size <= min(MOST_SOFT, _MOST_SHARES // sum(self.points.shape))

    def require_room(self, size: int) -> None:
        width = self.points.shape[1]
        require_memory(32 * size * width, f"holding {size:,} centres of {width:,} numbers", "lower the size")

    def masses(self, labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels, self.weights)

    def centres(self, labels: np.ndarray) -> Any:
        """(m, d), dense or CSR."""
        return self.weighted_centres(weighted_indicator(labels, self.weights))

    def weighted_centres(self, held: sp.csr_array) -> np.ndarray:
        """(m, d) centres, where `held` (n, m) is each point's weight in each group (Eq. 9 and 11)."""
        self.require_room(held.shape[1])
        masses = np.maximum(held.sum(axis=0), np.finfo(float).tiny)
        centres = self.totals(held) / masses[:, None]
        for _ in range(self.distance.refinements):
            statistics = self._sum(_statistics, self.distance, centres, by_row=[held])
            centres = self.distance.centres(statistics, masses, centres.shape)
        return centres

    def totals(self, held: sp.csr_array) -> np.ndarray:
        """(m, d) weighted sums of the points."""
        return self._sum(_totals, by_row=[held])

    def to_own(self, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
        """(n, c) distances from each point to the c centres that `centres` (m, c, d) offers its group."""
        return np.concatenate(self._map(_to_own, self.distance, centres, by_row=[labels]))

    def to_all(self, centres: np.ndarray, digest: Callable[..., Any], *shared: Any) -> list[Any]:
        """`digest(distances (b, m), *shared)` for consecutive runs of points."""
        return [run for runs in self._map(_to_all, self.distance, centres, digest, shared) for run in runs]

    def spreads(self, labels: np.ndarray) -> np.ndarray:
        """(m,) weighted sum of the distances from each group's points to its centre."""
        return np.bincount(labels, self.weights * self.to_own(labels, self.centres(labels)[:, None])[:, 0])

    def distortion(self, labels: np.ndarray) -> float:
        """Σᵢ wᵢ d(xᵢ, z), where z is the centre of the point's own group (Eq. 1)."""
        return float(self.spreads(labels).sum())

    @cached_property
    def whole_distortion(self) -> float:
        """The distortion of one group of all points. It is 0 if they differ only by rounding."""
        labels = np.zeros(len(self.weights), np.int64)
        whole, centre = self.distortion(labels), to_dense(self.centres(labels))
        like_points = centre if isinstance(self.points, np.ndarray) else sp.csr_array(centre)
        return whole if whole > _ROUNDING * self.distance.to_centres(like_points, centre / 2)[0, 0] else 0.0

    def is_estimated(self) -> bool:
        """Whether `distortion` comes from a sample of the points."""
        return False

    def critical_temperatures(
        self, labels: np.ndarray, start: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each group's critical temperature (m,), and each point's place (n,) along its group's split.

        Two copies of a centre drift apart once the temperature is below the leading eigenvalue of
        `response`. Places have mean 0 and variance 1 in each group. `start` (n,) is any irregular vector.
        """
        roots = np.sqrt(self.weights / self.masses(labels)[labels])
        temperatures, mode = leading_modes(self.response(labels, roots), labels, roots, start, steps)
        return temperatures, mode / roots

    def response(self, labels: np.ndarray, roots: np.ndarray) -> Operator:
        """How a tilt u of the weights within each group moves its centre, and so the points' distances.

        It maps √share · u to −√share · δd, where `roots` is √share. Here δd is a central difference.
        """
        size = int(labels.max()) + 1

        def respond(vector: np.ndarray) -> np.ndarray:
            tilt, largest = vector / roots, np.full(size, np.finfo(float).eps)
            np.maximum.at(largest, labels, np.abs(tilt))
            step = np.minimum(_NUDGE, 0.5 / largest)[labels]
            both = [weighted_indicator(labels, self.weights * (1 + sign * step * tilt)) for sign in (-1, 1)]
            distances = self.to_own(labels, np.stack([self.weighted_centres(each) for each in both], 1))
            return roots * (distances[:, 0] - distances[:, 1]) / (2 * step)

        return respond

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        """The labels after at most `sweeps` rounds of moves to a better group. No group is emptied."""
        for _ in range(sweeps):
            centres = self.centres(labels)
            nearest = kept_alive(labels, np.concatenate(self.to_all(centres, np.argmin, 1)), self.weights)
            if np.array_equal(nearest, labels):
                break
            labels = nearest
        return labels

    def mixture(self, responsibilities: sp.csr_array) -> "Mixture":
        """Soft associations that start from `responsibilities` (n, m)."""
        return Mixture(self, responsibilities.toarray())

    def runners_up(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's best other group, and the distortion that moving there would add."""
        runs = self.to_all(self.centres(labels), _nearest, 2)
        groups, distances = (np.concatenate(parts) for parts in zip(*runs, strict=True))
        own = self.to_own(labels, self.centres(labels)[:, None])[:, 0]
        rows, other = np.arange(len(labels)), (groups[:, 0] == labels).astype(int)
        return groups[rows, other], self.weights * (distances[rows, other] - own)

    def mergers(self, labels: np.ndarray) -> Mergers:
        """Pairs of groups that may be cheap to merge, and the distortion that each merger would add."""
        centres, masses = self.centres(labels), self.masses(labels)
        like_points = centres if isinstance(self.points, np.ndarray) else sp.csr_array(centres)
        count = min(len(masses), _MERGE_CANDIDATES + 1)
        runs = _to_all(like_points, 0, self.distance, centres, _nearest, (count,))
        second, gaps = (np.concatenate(parts).ravel() for parts in zip(*runs, strict=True))
        return ward(np.repeat(np.arange(len(masses)), count), second, gaps, masses)

    def _map(self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()) -> list[Any]:
        if not isinstance(self.points, np.ndarray):
            return map_rows(self.points, function, *shared, by_row=by_row)

        def on_block(start: int) -> Any:
            own = [part[start : start + _DENSE_BLOCK] for part in (self.points, *by_row)]
            return function(own[0], start, *own[1:], *shared)

        return parallel_map(on_block, range(0, len(self.points), _DENSE_BLOCK))

    def _sum(self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any]) -> np.ndarray:
        if isinstance(self.points, np.ndarray):
            return reduce(add, self._map(function, *shared, by_row=by_row))
        return sum_rows(self.points, function, *shared, by_row=by_row)


class Mixture:
    """Soft associations p(k | i), `responsibilities` (n, m), under the batch update of Eq. 7 and 11."""

    def __init__(self, point_set: PointSet, responsibilities: np.ndarray) -> None:
        self.point_set, self.responsibilities = point_set, responsibilities

    def sweep(self, temperature: float) -> float:
        """Update the centres, then the associations. Returns the share of the weight that moved."""
        before = self.responsibilities
        self.responsibilities = np.concatenate(
            self.point_set.to_all(self._centres(), _gibbs, self.masses(), temperature)
        )
        return float(self.point_set.weights @ np.abs(self.responsibilities - before).sum(axis=1)) / 2

    def masses(self) -> np.ndarray:
        return self.point_set.weights @ self.responsibilities

    def entropy(self) -> float:
        """H = −Σᵢ wᵢ Σₖ p(k | i) log p(k | i) (Eq. 5)."""
        logarithms = np.log(
            self.responsibilities, out=np.zeros_like(self.responsibilities), where=self.responsibilities > 0
        )
        return -float(self.point_set.weights @ np.einsum("ik,ik->i", self.responsibilities, logarithms))

    def distortion(self) -> float:
        """D = Σᵢ wᵢ Σₖ p(k | i) d(xᵢ, zₖ) (Eq. 4)."""
        distances = np.concatenate(self.point_set.to_all(self._centres(), np.asarray))
        return float(
            self.point_set.weights
            @ (self.responsibilities * np.where(self.responsibilities > 0, distances, 0)).sum(axis=1)
        )

    def strongest(self) -> np.ndarray:
        return self.responsibilities.argmax(axis=1)

    def hardened(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        """The groups at zero temperature. One that has died out gets back a point that it has in `labels`."""
        return self.point_set.refine(kept_alive(labels, self.strongest(), self.point_set.weights), sweeps)

    def _centres(self) -> np.ndarray:
        return self.point_set.weighted_centres(
            sp.csr_array(self.responsibilities * self.point_set.weights[:, None])
        )


def weighted_indicator(labels: np.ndarray, weights: np.ndarray, size: int | None = None) -> sp.csr_array:
    """diag(weights) Q, (n, m)."""
    held = indicator(labels, size)
    held.data = weights
    return held


def ward(first: np.ndarray, second: np.ndarray, gaps: np.ndarray, masses: np.ndarray) -> Mergers:
    """The costs of merging groups whose centres are `gaps` apart: exact for squared Euclidean distance."""
    distinct = first != second
    first, second = first[distinct], second[distinct]
    return first, second, gaps[distinct] / (1 / masses[first] + 1 / masses[second])


def kept_alive(labels: np.ndarray, moved: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`moved`, changed in place so that each group that it would empty keeps its heaviest point."""
    size = int(labels.max()) + 1
    while True:  # a point that stays may leave empty the group that it was to join
        is_empty = np.bincount(moved, minlength=size) == 0
        if not is_empty.any():
            return moved
        staying = heaviest_of_each(np.flatnonzero(is_empty[labels]), labels, weights)
        moved[staying] = labels[staying]


def heaviest_of_each(points: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of the points with these numbers, the first of greatest weight in each group that has any."""
    points = points[np.argsort(-weights[points], kind="stable")]
    return points[np.unique(labels[points], return_index=True)[1]]


def _totals(points: Any, start: int, held: sp.csr_array) -> np.ndarray:
    return to_dense(held.T @ points)


def _statistics(
    points: Any, start: int, held: sp.csr_array, distance: Divergence, centres: np.ndarray
) -> Any:
    return distance.statistics(points, held, centres)


def _to_own(points: Any, start: int, labels: np.ndarray, distance: Divergence, centres: np.ndarray) -> Any:
    distances = np.empty((len(labels), centres.shape[1]))
    order = np.argsort(labels, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if len(order) else ():
        distances[members] = distance.to_centres(points[members], centres[labels[members[0]]], finite=True)
    return distances


def _to_all(
    points: Any,
    start: int,
    distance: Divergence,
    centres: np.ndarray,
    digest: Callable[..., Any],
    shared: Any,
) -> list[Any]:
    run = max(_DISTANCES_AT_ONCE // len(centres), 1)
    firsts = range(0, points.shape[0], run)
    return [digest(distance.to_centres(points[first : first + run], centres), *shared) for first in firsts]


def _nearest(distances: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return nearest, np.take_along_axis(distances, nearest, 1)


def _gibbs(distances: np.ndarray, masses: np.ndarray, temperature: float) -> np.ndarray:
    """Eq. 7 with the groups' masses (Rose 1998). Associations too faint to matter are pruned (§VI)."""
    excess = np.where(masses > 0, distances, np.inf)
    excess -= excess.min(axis=1, keepdims=True)
    near = excess <= _PRUNED * temperature
    odds = masses * np.exp(
        -np.divide(excess, temperature, out=np.zeros_like(excess), where=near & (excess > 0))
    )
    odds *= near
    return odds / odds.sum(axis=1, keepdims=True)
