"""The annealing schedule: split at critical temperatures, overshoot, merge the surplus, and cool."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.memory import require_memory
from coarsegrain._util.run_log import progress
from coarsegrain.cluster.points.base import MOST_SOFT, Mixture, PointSet, kept_alive, weighted_indicator
from coarsegrain.cluster.points.lanczos import narrowed
from coarsegrain.cluster.splitting import Splits, cheapest_mergers, find_splits, merged_numbers
from coarsegrain.linalg.algebra import indicator

DEPTH = 0.55
"""A group splits at this share of its critical temperature; just below it, the halves part too slowly."""
COOLING = 0.7
STILL = 0.02
"""Sweeps at one temperature end once less than this share of the weight moves."""
SWEEPS, HARD_SWEEPS = 6, 16
FROZEN = 0.03
"""The entropy at which cooling ends."""
FAINT = 1e-3
"""Memberships below this are left out of the result."""


@dataclass(frozen=True)
class Effort:
    """All that depends on how costly a sweep is. Where care costs next to nothing, more is taken."""

    point_set: PointSet

    @property
    def is_cheap(self) -> bool:
        return self.point_set.work < 1 << 17

    def lanczos_steps(self, size: int) -> int:
        return 24 if self.is_cheap and size <= MOST_SOFT else 8

    def sweeps(self, usual: int) -> tuple[int, float]:
        """The most sweeps at one temperature, and the share of moving weight below which they end."""
        return (2 * usual, STILL / 8) if self.is_cheap else (usual, STILL)

    def surplus(self, size: int) -> int:
        """How many groups too many to split before merging back."""
        surplus = size // 4 + 1 if self.point_set.work > 1 << 22 else min(size, max(16, size // 2))
        return surplus if self.point_set.is_soft(size + surplus) else size // 8

    def cycles(self, size: int) -> int:
        """Rounds of splitting and merging: up to 6, within a fixed amount of work for each of 12 groups."""
        cost = self.point_set.work + 12 * sum(self.point_set.points.shape) + 256 * size
        return min(1 + (3 << 16) * min(size, 12) // cost, 6)


@dataclass(frozen=True, eq=False)
class Phase:
    """The groups after a transition, and the path that led to them."""

    labels: np.ndarray
    temperature: float
    clusters: np.ndarray
    """(m,) each group's number in the path."""
    born: int
    """How many cluster numbers have been used."""
    path: tuple[dict[str, Any], ...]

    @property
    def size(self) -> int:
        return len(self.clusters)


class Annealer:
    """Anneals one point set to any size.

    All sizes branch off one trunk of splits, which is kept. So coarser levels cost little, and no result
    depends on what was asked before.
    """

    def __init__(self, point_set: PointSet, cycles: int | None = None) -> None:
        self.point_set, self.count = point_set, len(point_set.weights)
        self.cycles, self.effort = cycles, Effort(point_set)
        # Lanczos needs an irregular start. It is tied to the point set's order, not to the nodes' numbers.
        self.start = np.random.default_rng(0).standard_normal(self.count, np.float32)
        root = Phase(np.zeros(self.count, np.uint8), np.inf, np.zeros(1, np.int64), 1, ())
        splits = self.splits_of(root)
        first = _transition("start", splits.temperatures[0], np.ones(1), splits.distortion, 0.0)
        self.root = replace(root, path=(first,))
        self.trunk, self.trunk_splits = [self.root], [splits]

    def solve(self, size: int) -> Phase:
        """Exactly `size` groups, which must not exceed the number of points."""
        if size == 1:
            return self.root
        surplus = self.effort.surplus(size)
        best = self.cooled(self.shrunk(self.grown(min(size + surplus, self.count)), size))
        for cycle in range(1, self.cycles or self.effort.cycles(size)):
            most = min(size + max(surplus >> cycle % 3, 1), self.count)
            again = replace(best, born=best.born + cycle)  # which also varies the Lanczos start
            again = self.cooled(self.shrunk(self.extended(again, self.splits_of(again), most), size))
            if again.path[-1]["distortion"] < best.path[-1]["distortion"] * (1 - 1e-9):
                best = again
        return best

    def splits_of(self, phase: Phase) -> Splits:
        steps = self.effort.lanczos_steps(phase.size)
        return find_splits(self.point_set, phase.labels, np.roll(self.start, 7 * phase.born), steps)

    def grown(self, size: int) -> Phase:
        """Follows the trunk as far as it stays within `size`."""
        level = 0
        while self.trunk[level].size < size:
            phase = self.trunk[level]
            if level == len(self.trunk_splits):
                self.trunk_splits.append(self.splits_of(phase))
            chosen = self.trunk_splits[level].best(phase.size)
            if phase.size + len(chosen) > size:
                return self.extended(phase, self.trunk_splits[level], size)
            level += 1
            if level == len(self.trunk):
                self.trunk.append(self.split(phase, self.trunk_splits[level - 1], chosen))
        return self.trunk[level]

    def extended(self, phase: Phase, splits: Splits, size: int) -> Phase:
        while phase.size < size:
            phase = self.split(phase, splits, splits.best(size - phase.size))
            splits = self.splits_of(phase) if phase.size < size else splits
        return phase

    def shrunk(self, phase: Phase, size: int) -> Phase:
        while phase.size > size:
            phase = self.merge(phase, cheapest_mergers(self.point_set, phase.labels, phase.size - size))
        return phase

    def split(self, phase: Phase, splits: Splits, chosen: np.ndarray) -> Phase:
        """Cools to below the chosen groups' critical temperatures, and lets each part along its axis."""
        critical, size = splits.temperatures[chosen], phase.size + len(chosen)
        temperature = min(phase.temperature, DEPTH * critical[critical > 0].min(initial=np.inf))
        labels, responsibilities = narrowed(splits.applied(phase.labels, chosen), size), None
        if self.point_set.is_soft(size):
            successors = np.arange(phase.size)
            successors[chosen] = np.arange(phase.size, size)
            leaving = 0.5 + 0.5 * np.tanh(splits.places, dtype="f4")
            responsibilities = weighted_indicator(phase.labels, 1 - leaving, size)
            responsibilities += weighted_indicator(successors[phase.labels], leaving, size)
        children = phase.born + np.arange(len(chosen))
        births = zip(phase.clusters[chosen].tolist(), children.tolist(), critical.tolist(), strict=True)
        news = {"splits": [{"parent": p, "child": c, "critical_temperature": t} for p, c, t in births]}
        clusters, temperature = np.r_[phase.clusters, children], temperature if temperature < np.inf else 0.0
        phase = Phase(labels, temperature, clusters, phase.born + len(chosen), phase.path)
        return self._relaxed(phase, responsibilities, SWEEPS, "split", news)

    def merge(self, phase: Phase, pairs: np.ndarray) -> Phase:
        news = {"merges": [{"into": kept, "cluster": gone} for kept, gone in phase.clusters[pairs].tolist()]}
        labels, clusters = (
            merged_numbers(phase.size, pairs)[phase.labels],
            np.delete(phase.clusters, pairs[:, 1]),
        )
        responsibilities = indicator(labels) if self.point_set.is_soft(len(clusters)) else None
        return self._relaxed(
            replace(phase, labels=labels, clusters=clusters), responsibilities, 2, "merge", news
        )

    def cooled(self, phase: Phase) -> Phase:
        """The hard groups that the phase freezes into. It keeps the temperature of its last transition."""
        progress(f"annealing: cooling {phase.size:,} groups")
        if self.point_set.is_soft(phase.size):
            mixture = self._mixture(indicator(phase.labels))
            for step in range(60):
                self._sweep(mixture, phase.temperature * COOLING**step, 2 if step else SWEEPS)
                if mixture.entropy() < FROZEN:
                    break
            labels = mixture.hardened(phase.labels, HARD_SWEEPS)
            del mixture
        else:
            labels = self.point_set.refine(phase.labels, HARD_SWEEPS)
        frozen = _transition(
            "freeze", 0.0, self.point_set.masses(labels), self.point_set.distortion(labels), 0.0
        )
        return replace(phase, labels=labels, path=(*phase.path, frozen))

    def memberships(self, phase: Phase) -> sp.csr_array:
        """(n, m) Gibbs associations to the phase's groups, at its temperature. A point's own group leads."""
        labels, points = phase.labels, np.arange(self.count)
        if phase.size == 1 or phase.temperature == 0:
            return indicator(labels)
        if self.point_set.is_soft(phase.size):
            mixture = self._mixture(indicator(labels))
            mixture.sweep(phase.temperature)
            own = mixture.responsibilities[points, labels].astype(float)
            rows, groups = np.nonzero(mixture.responsibilities > FAINT)
            others = groups != labels[rows]
            rows, groups = rows[others], groups[others]
            odds = mixture.responsibilities[rows, groups] / np.maximum(own[rows], FAINT)
        else:
            (groups, costs), masses = self.point_set.runners_up(labels), self.point_set.masses(labels)
            odds = np.exp(-np.maximum(costs, 0) / self.point_set.weights / phase.temperature)
            odds *= masses[groups] / masses[labels]
            rows = np.flatnonzero(odds > FAINT)
            groups, odds = groups[rows], odds[rows]
        odds = np.minimum(odds, 1 - FAINT)
        own = 1 / (1 + np.bincount(rows, odds, self.count))
        places = np.r_[points, rows], np.r_[labels, groups]
        return sp.csr_array((np.r_[own, odds * own[rows]], places), shape=(self.count, phase.size))

    def _mixture(self, responsibilities: sp.csr_array) -> Mixture:
        size = responsibilities.shape[1]
        room = 8.0 * max(size, 16) * sum(self.point_set.points.shape)
        require_memory(room, f"annealing {self.count:,} nodes in {size:,} groups", "use partition: kmeans")
        return self.point_set.mixture(responsibilities)

    def _sweep(self, mixture: Mixture, temperature: float, sweeps: int) -> None:
        sweeps, still = self.effort.sweeps(sweeps)
        for _ in range(sweeps):
            if mixture.sweep(temperature) < still:
                break

    def _relaxed(
        self,
        phase: Phase,
        responsibilities: sp.csr_array | None,
        sweeps: int,
        event: str,
        news: dict[str, Any],
    ) -> Phase:
        progress(f"annealing: {phase.size:,} groups")
        if responsibilities is None:
            labels = self.point_set.refine(phase.labels, 1)
            state = self.point_set.masses(labels), self.point_set.distortion(labels), 0.0
        else:
            mixture = self._mixture(responsibilities)
            self._sweep(mixture, phase.temperature, sweeps)
            labels = kept_alive(phase.labels, mixture.strongest(), self.point_set.weights)
            state = mixture.masses(), mixture.distortion(), mixture.entropy()
        labels = narrowed(labels, phase.size)
        return replace(
            phase, labels=labels, path=(*phase.path, _transition(event, phase.temperature, *state) | news)
        )


def _transition(
    event: str, temperature: float, masses: np.ndarray, distortion: float, entropy: float
) -> dict[str, Any]:
    """With masses in the Gibbs weights, Eq. 6 becomes F = D + T·I, where I = H(masses) − H (Rose 1998)."""
    held = masses[masses > 0]
    information = max(float(-held @ np.log(held)) - entropy, 0.0)
    return {
        "event": event,
        "temperature": float(temperature),
        "size": len(masses),
        "free_energy": float(distortion + temperature * information),
        "distortion": float(distortion),
        "entropy": float(entropy),
        "information": information,
        "splits": [],
        "merges": [],
    }
