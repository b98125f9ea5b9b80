"""The annealing schedule: split at critical temperatures, overshoot, merge the surplus, and cool."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.memory import require_memory
from coarsegrain._util.run_log import progress
from coarsegrain.cluster.points import Mixture, PointSet
from coarsegrain.cluster.points.base import MOST_SOFT, kept_alive, weighted_indicator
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
SMALL, LARGE = 1 << 17, 1 << 22
"""Work below which extra care costs next to nothing, and above which it is spared."""
CYCLE_WORK = 3 << 16
"""The work, for each of up to 12 groups, that further cycles may take."""
STEPS = 8


@dataclass(frozen=True, eq=False)
class Stage:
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
    """Anneals one cloud to any size.

    All sizes branch off one trunk of splits, which is kept. So coarser levels cost little, and no result
    depends on what was asked before.
    """

    def __init__(self, cloud: PointSet, cycles: int | None = None) -> None:
        self.cloud, self.count = cloud, len(cloud.weights)
        self.cycles = cycles
        # Lanczos needs an irregular start. It is tied to the cloud's order, not to the nodes' numbers.
        self.start = np.random.default_rng(0).standard_normal(self.count, np.float32)
        root = Stage(np.zeros(self.count, np.uint8), np.inf, np.zeros(1, np.int64), 1, ())
        splits = self.probe(root)
        first = _transition("start", splits.temperatures[0], np.ones(1), splits.distortion, 0.0)
        self.root = replace(root, path=(first,))
        self.trunk, self.probes = [self.root], [splits]

    def solve(self, size: int) -> Stage:
        """Exactly `size` groups, which must not exceed the number of points."""
        work = self.cloud.work
        if size == 1:
            return self.root
        surplus = size // 4 + 1 if work > LARGE else min(size, max(16, size // 2))
        if not self.cloud.is_soft(size + surplus):
            surplus = size // 8
        best = self.cooled(self.shrunk(self.grown(min(size + surplus, self.count)), size))
        cost = work + 12 * sum(self.cloud.points.shape) + 256 * size
        cycles = self.cycles or min(1 + CYCLE_WORK * min(size, 12) // cost, 6)
        for cycle in range(1, cycles):
            most = min(size + max(surplus >> cycle % 3, 1), self.count)
            again = replace(best, born=best.born + cycle)  # which also varies the Lanczos start
            again = self.cooled(self.shrunk(self.extended(again, self.probe(again), most), size))
            if again.path[-1]["distortion"] < best.path[-1]["distortion"] * (1 - 1e-9):
                best = again
        return best

    def probe(self, stage: Stage) -> Splits:
        steps = 3 * STEPS if self.cloud.work < SMALL and stage.size <= MOST_SOFT else STEPS
        return find_splits(self.cloud, stage.labels, np.roll(self.start, 7 * stage.born), steps)

    def grown(self, size: int) -> Stage:
        """Follows the trunk as far as it stays within `size`."""
        level = 0
        while self.trunk[level].size < size:
            stage = self.trunk[level]
            if level == len(self.probes):
                self.probes.append(self.probe(stage))
            chosen = self.probes[level].best(stage.size)
            if stage.size + len(chosen) > size:
                return self.extended(stage, self.probes[level], size)
            level += 1
            if level == len(self.trunk):
                self.trunk.append(self.split(stage, self.probes[level - 1], chosen))
        return self.trunk[level]

    def extended(self, stage: Stage, splits: Splits, size: int) -> Stage:
        while stage.size < size:
            stage = self.split(stage, splits, splits.best(size - stage.size))
            splits = self.probe(stage) if stage.size < size else splits
        return stage

    def shrunk(self, stage: Stage, size: int) -> Stage:
        while stage.size > size:
            stage = self.merge(stage, cheapest_mergers(self.cloud, stage.labels, stage.size - size))
        return stage

    def split(self, stage: Stage, splits: Splits, chosen: np.ndarray) -> Stage:
        """Cools to below the chosen groups' critical temperatures, and lets each part along its axis."""
        critical, size = splits.temperatures[chosen], stage.size + len(chosen)
        temperature = min(stage.temperature, DEPTH * critical[critical > 0].min(initial=np.inf))
        labels, shares = narrowed(splits.applied(stage.labels, chosen), size), None
        if self.cloud.is_soft(size):
            successors = np.arange(stage.size)
            successors[chosen] = np.arange(stage.size, size)
            leaving = 0.5 + 0.5 * np.tanh(splits.places, dtype="f4")
            shares = weighted_indicator(stage.labels, 1 - leaving, size)
            shares += weighted_indicator(successors[stage.labels], leaving, size)
        children = stage.born + np.arange(len(chosen))
        births = zip(stage.clusters[chosen].tolist(), children.tolist(), critical.tolist(), strict=True)
        news = {"splits": [{"parent": p, "child": c, "critical_temperature": t} for p, c, t in births]}
        clusters, temperature = np.r_[stage.clusters, children], temperature if temperature < np.inf else 0.0
        stage = Stage(labels, temperature, clusters, stage.born + len(chosen), stage.path)
        return self._relaxed(stage, shares, SWEEPS, "split", news)

    def merge(self, stage: Stage, pairs: np.ndarray) -> Stage:
        news = {"merges": [{"into": kept, "cluster": gone} for kept, gone in stage.clusters[pairs].tolist()]}
        labels, clusters = (
            merged_numbers(stage.size, pairs)[stage.labels],
            np.delete(stage.clusters, pairs[:, 1]),
        )
        shares = indicator(labels) if self.cloud.is_soft(len(clusters)) else None
        return self._relaxed(replace(stage, labels=labels, clusters=clusters), shares, 2, "merge", news)

    def cooled(self, stage: Stage) -> Stage:
        """The hard groups that the stage freezes into. It keeps the temperature of its last transition."""
        progress(f"annealing: cooling {stage.size:,} groups")
        if self.cloud.is_soft(stage.size):
            mixture = self._mixture(indicator(stage.labels))
            for step in range(60):
                self._sweep(mixture, stage.temperature * COOLING**step, 2 if step else SWEEPS)
                if mixture.entropy() < FROZEN:
                    break
            labels = mixture.hardened(stage.labels, HARD_SWEEPS)
            del mixture
        else:
            labels = self.cloud.settle(stage.labels, HARD_SWEEPS)
        frozen = _transition("freeze", 0.0, self.cloud.masses(labels), self.cloud.distortion(labels), 0.0)
        return replace(stage, labels=labels, path=(*stage.path, frozen))

    def memberships(self, stage: Stage) -> sp.csr_array:
        """(n, m) Gibbs associations to the stage's groups, at its temperature. A point's own group leads."""
        labels, points = stage.labels, np.arange(self.count)
        if stage.size == 1 or stage.temperature == 0:
            return indicator(labels)
        if self.cloud.is_soft(stage.size):
            mixture = self._mixture(indicator(labels))
            mixture.sweep(stage.temperature)
            own = mixture.shares[points, labels].astype(float)
            rows, groups = np.nonzero(mixture.shares > FAINT)
            others = groups != labels[rows]
            rows, groups = rows[others], groups[others]
            odds = mixture.shares[rows, groups] / np.maximum(own[rows], FAINT)
        else:
            (groups, costs), masses = self.cloud.rivals(labels), self.cloud.masses(labels)
            odds = np.exp(-np.maximum(costs, 0) / self.cloud.weights / stage.temperature)
            odds *= masses[groups] / masses[labels]
            rows = np.flatnonzero(odds > FAINT)
            groups, odds = groups[rows], odds[rows]
        odds = np.minimum(odds, 1 - FAINT)
        own = 1 / (1 + np.bincount(rows, odds, self.count))
        places = np.r_[points, rows], np.r_[labels, groups]
        return sp.csr_array((np.r_[own, odds * own[rows]], places), shape=(self.count, stage.size))

    def _mixture(self, shares: sp.csr_array) -> Mixture:
        size = shares.shape[1]
        room = 8.0 * max(size, 16) * sum(self.cloud.points.shape)
        require_memory(room, f"annealing {self.count:,} nodes in {size:,} groups", "use partition: kmeans")
        return self.cloud.mixture(shares)

    def _sweep(self, mixture: Mixture, temperature: float, sweeps: int) -> None:
        small = self.cloud.work < SMALL
        for _ in range(2 * sweeps if small else sweeps):
            if mixture.sweep(temperature) < (STILL / 8 if small else STILL):
                break

    def _relaxed(
        self, stage: Stage, shares: sp.csr_array | None, sweeps: int, event: str, news: dict[str, Any]
    ) -> Stage:
        progress(f"annealing: {stage.size:,} groups")
        if shares is None:
            labels = self.cloud.settle(stage.labels, 1)
            state = self.cloud.masses(labels), self.cloud.distortion(labels), 0.0
        else:
            mixture = self._mixture(shares)
            self._sweep(mixture, stage.temperature, sweeps)
            labels = kept_alive(stage.labels, mixture.strongest(), self.cloud.weights)
            state = mixture.masses(), mixture.distortion(), mixture.entropy()
        labels = narrowed(labels, stage.size)
        return replace(
            stage, labels=labels, path=(*stage.path, _transition(event, stage.temperature, *state) | news)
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
