"""The general point set, which works under any divergence, and its soft memberships.

Everything here is built from two operations: weighted sums of the points, and distances from points to
centres. Hard groups improve by Lloyd's method, which alternates between the best centres for the groups and
the nearest centre for each point (Lloyd 1982, "Least squares quantization in PCM"). Soft memberships improve
by its analogue at a temperature, the *batch update*. Neither half of a step can raise the objective, so both
converge.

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
"""The most groups for which every point holds a membership of each. Time and memory grow in proportion."""
_ALWAYS_SOFT, _MOST_SHARES = 32, 1 << 26
"""Above so many groups, memberships and centres must also fit in this many numbers. A much larger number
would let the memberships of a large graph fill the memory."""
_DENSE_BLOCK = 1 << 14
"""The dense points in one task for a thread: enough to outweigh the cost of starting it."""
_DISTANCES_AT_ONCE = 1 << 21
"""The distances that a thread holds. More take more memory, and far fewer starve the matrix product."""
_NUDGE = 1e-3
"""The relative change of the weights in a central difference. Rounding grows as it shrinks, and truncation
as its square."""
_ROUNDING = 1e-13
"""A distortion below this share of the points' own magnitude is what rounding leaves of equal points."""
_PRUNED = 30.0
"""A membership is 0 if its distance exceeds the least by this many temperatures: e⁻³⁰ is about 1e-13."""
_MERGE_CANDIDATES = 6
"""The nearest centre need not be the cheapest to merge with, as a lighter one may lie beyond it."""

Operator = Callable[[np.ndarray], np.ndarray]
Mergers = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The first group, the second group and the cost of each of some possible mergers."""


class PointSet:
    """n weighted points under a distance.

    Methods take `labels` (n,), which are 0..m-1 with no group empty.

    Args:
        points: (n, d) a dense array, a CSR array or a `Sharded` matrix.
        weights: (n,) positive weights that sum to 1.
        distance: The distance from a point to a centre.
    """

    slowness: ClassVar[int] = 16
    """The time that it spends on an entry, where a compiled kernel takes 1."""
    anonymous_columns: ClassVar[bool] = False
    """Its results do not depend on the order of the coordinates, which may then be sorted for speed."""

    def __init__(self, points: Any, weights: np.ndarray, distance: Divergence) -> None:
        self.points, self.weights, self.distance = points, weights, distance
        entries = points.size if isinstance(points, np.ndarray) else points.nnz
        self.work = self.slowness * entries
        """The cost of one pass over the points, by which callers decide how much care they can afford."""

    def is_soft(self, size: int) -> bool:
        """Whether to hold all memberships of this many groups, or only each point's strongest (§VI)."""
        fitting = _MOST_SHARES // sum(self.points.shape)
        return size <= max(_ALWAYS_SOFT, min(MOST_SOFT, fitting))

    def require_room(self, size: int) -> None:
        """Raise an `InputError` unless this many centres fit in memory."""
        width = self.points.shape[1]
        require_memory(32 * size * width, f"holding {size:,} centres of {width:,} numbers", "lower the size")

    def masses(self, labels: np.ndarray) -> np.ndarray:
        """(m,) the sum of each group's weights."""
        return np.bincount(labels, self.weights)

    def centres(self, labels: np.ndarray) -> Any:
        """(m, d) each group's centre, dense or CSR."""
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
        whole = self.distortion(labels)
        centre = to_dense(self.centres(labels))
        magnitude = self.distance.to_centres(self._like_points(centre), centre / 2)[0, 0]
        return whole if whole > _ROUNDING * magnitude else 0.0

    def gains(self, labels: np.ndarray) -> np.ndarray:
        """(m,) each group's mass times the distance from its centre to the centre of all points.

        Under a Bregman divergence, gains and `spreads` add up to `whole_distortion`.
        """
        masses, centres = self.masses(labels), to_dense(self.centres(labels))
        middle = (masses @ centres / masses.sum())[None]
        return masses * self.distance.to_centres(self._like_points(centres), middle)[:, 0]

    def is_estimated(self) -> bool:
        """Whether `distortion` comes from a sample of the points."""
        return False

    def critical_temperatures(
        self, labels: np.ndarray, start: np.ndarray, steps: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The temperature at which each group would split, and the axis of that split.

        Give a group two copies of its centre, and tilt each point's membership slightly towards one of them.
        The copies move apart, which changes the points' distances, which tilts the memberships again, by the
        change over the temperature. So the tilt grows once the temperature is below the leading eigenvalue of
        `response`, and it grows along the eigenvector.

        Args:
            labels: (n,) the groups.
            start: (n,) any irregular vector.
            steps: The Lanczos steps to take.

        Returns:
            The critical temperatures (m,), and each point's place (n,) along its group's axis. Places have a
            weighted mean of 0 and a variance of 1 in each group.
        """
        roots = np.sqrt(self.weights / self.masses(labels)[labels])
        temperatures, mode = leading_modes(self.response(labels, roots), labels, roots, start, steps)
        return temperatures, mode / roots

    def response(self, labels: np.ndarray, roots: np.ndarray) -> Operator:
        """How a tilt u of the weights within each group moves its centre, and so the points' distances.

        `roots` (n,) are the square roots of the points' shares of their groups' masses. The operator maps
        roots · u to −roots · δd, which makes it symmetric. Here δd is a central difference.
        """
        size = int(labels.max()) + 1

        def centres_under(tilt: np.ndarray) -> np.ndarray:
            return self.weighted_centres(weighted_indicator(labels, self.weights * (1 + tilt)))

        def respond(vector: np.ndarray) -> np.ndarray:
            tilt = vector / roots
            largest = np.full(size, np.finfo(float).eps)
            np.maximum.at(largest, labels, np.abs(tilt))
            step = np.minimum(_NUDGE, 0.5 / largest)[labels]  # no weight may turn negative
            both = np.stack([centres_under(-step * tilt), centres_under(step * tilt)], axis=1)
            distances = self.to_own(labels, both)
            return roots * (distances[:, 0] - distances[:, 1]) / (2 * step)

        return respond

    def refine(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        """(n,) the labels after at most `sweeps` rounds of moves to a better group. No group is emptied."""
        for _ in range(sweeps):
            centres = self.centres(labels)
            nearest = kept_alive(labels, np.concatenate(self.to_all(centres, np.argmin, 1)), self.weights)
            if np.array_equal(nearest, labels):
                break
            labels = nearest
        return labels

    def mixture(self, responsibilities: sp.csr_array) -> "Mixture":
        """Soft memberships that start from `responsibilities` (n, m)."""
        return Mixture(self, responsibilities.toarray())

    def runners_up(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n,) each point's best other group, and (n,) the distortion that moving there would add."""
        centres = self.centres(labels)
        groups, distances = _joined(self.to_all(centres, _nearest, 2))
        own = self.to_own(labels, centres[:, None])[:, 0]
        rows = np.arange(len(labels))
        other = np.where(groups[:, 0] == labels, 1, 0)
        return groups[rows, other], self.weights * (distances[rows, other] - own)

    def mergers(self, labels: np.ndarray) -> Mergers:
        """Pairs of groups that may be cheap to merge, and the distortion that each merger would add."""
        centres, masses = self.centres(labels), self.masses(labels)
        count = min(len(masses), _MERGE_CANDIDATES + 1)  # a centre is its own nearest
        runs = _to_all(self._like_points(centres), 0, self.distance, centres, _nearest, (count,))
        second, gaps = _joined(runs)
        first = np.repeat(np.arange(len(masses)), count)
        return ward(first, second.ravel(), gaps.ravel(), masses)

    def _like_points(self, centres: np.ndarray) -> Any:
        """Dense centres in the form of the points, which is the one that the distance expects."""
        return centres if isinstance(self.points, np.ndarray) else sp.csr_array(centres)

    def _map(self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()) -> list[Any]:
        """`map_rows`, for dense points too."""
        if not isinstance(self.points, np.ndarray):
            return map_rows(self.points, function, *shared, by_row=by_row)

        def on_block(start: int) -> Any:
            rows = slice(start, start + _DENSE_BLOCK)
            return function(self.points[rows], start, *(part[rows] for part in by_row), *shared)

        return parallel_map(on_block, range(0, len(self.points), _DENSE_BLOCK))

    def _sum(self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any]) -> np.ndarray:
        """`sum_rows`, for dense points too."""
        if isinstance(self.points, np.ndarray):
            return reduce(add, self._map(function, *shared, by_row=by_row))
        return sum_rows(self.points, function, *shared, by_row=by_row)


class Mixture:
    """Soft memberships under the batch update of Eq. 7 and 11.

    `responsibilities` (n, m) holds p(k | i), the probability that point i belongs to group k.
    """

    def __init__(self, point_set: PointSet, responsibilities: np.ndarray) -> None:
        self.point_set, self.responsibilities = point_set, responsibilities

    def sweep(self, temperature: float) -> float:
        """Update the centres, then the memberships. Returns the share of the weight that moved."""
        before = self.responsibilities
        runs = self.point_set.to_all(self._centres(), _gibbs, self.masses(), temperature)
        self.responsibilities = np.concatenate(runs)
        changes = np.abs(self.responsibilities - before).sum(axis=1)
        return float(self.point_set.weights @ changes) / 2

    def masses(self) -> np.ndarray:
        """(m,) the weight that each group holds."""
        return self.point_set.weights @ self.responsibilities

    def entropy(self) -> float:
        """H = −Σᵢ wᵢ Σₖ p(k | i) log p(k | i) (Eq. 5)."""
        shares = self.responsibilities
        logarithms = np.log(shares, out=np.zeros_like(shares), where=shares > 0)
        return -float(self.point_set.weights @ np.einsum("ik,ik->i", shares, logarithms))

    def distortion(self) -> float:
        """D = Σᵢ wᵢ Σₖ p(k | i) d(xᵢ, zₖ) (Eq. 4)."""
        distances = np.concatenate(self.point_set.to_all(self._centres(), np.asarray))
        distances = np.where(self.responsibilities > 0, distances, 0)  # they may be infinite there
        return float(self.point_set.weights @ (self.responsibilities * distances).sum(axis=1))

    def strongest(self) -> np.ndarray:
        """(n,) the group of each point's largest membership."""
        return self.responsibilities.argmax(axis=1)

    def hardened(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        """The groups at zero temperature. One that has died out gets back a point that it has in `labels`."""
        return self.point_set.refine(kept_alive(labels, self.strongest(), self.point_set.weights), sweeps)

    def _centres(self) -> np.ndarray:
        held = sp.csr_array(self.responsibilities * self.point_set.weights[:, None])
        return self.point_set.weighted_centres(held)


def weighted_indicator(labels: np.ndarray, weights: np.ndarray, size: int | None = None) -> sp.csr_array:
    """(n, m) the matrix with weights[i] in row i and column labels[i]."""
    held = indicator(labels, size)
    held.data = weights
    return held


def ward(first: np.ndarray, second: np.ndarray, gaps: np.ndarray, masses: np.ndarray) -> Mergers:
    """Ward's costs, for groups whose centres are `gaps` apart. They are exact for squared Euclidean gaps."""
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
    if len(labels) == 0:
        return distances
    order = np.argsort(labels, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        group = labels[members[0]]
        distances[members] = distance.to_centres(points[members], centres[group], finite=True)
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
    """(b, count) the nearest centres, in no order, and their distances."""
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    return nearest, np.take_along_axis(distances, nearest, 1)


def _joined(runs: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([run[0] for run in runs]), np.concatenate([run[1] for run in runs])


def _gibbs(distances: np.ndarray, masses: np.ndarray, temperature: float) -> np.ndarray:
    """Eq. 7 with the groups' masses (Rose 1998). Memberships too faint to matter are pruned (§VI)."""
    excess = np.where(masses > 0, distances, np.inf)
    excess -= excess.min(axis=1, keepdims=True)
    near = excess <= _PRUNED * temperature
    # At zero temperature only the nearest centres are near, and their exponent is 0.
    exponents = np.divide(excess, temperature, out=np.zeros_like(excess), where=near & (excess > 0))
    odds = masses * np.exp(-exponents)
    odds *= near
    return odds / odds.sum(axis=1, keepdims=True)
