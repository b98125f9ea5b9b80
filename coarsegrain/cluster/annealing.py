"""Deterministic annealing: clustering that starts soft and hardens as a temperature falls.

At temperature T, a point belongs to group k with a probability proportional to mₖ exp(−d(x, zₖ) / T), where
mₖ is the group's mass and zₖ its centre. These *memberships* minimise the free energy F = D + T·I, in which D
is the expected distortion and I the information that a point's group gives about the point. When T is high
all centres coincide, and F has one minimum. As T falls, one group after another reaches its *critical
temperature* and splits in two. Following the minimum down avoids many of the local minima that trap k-means,
and needs no random start.

`Annealer.solve` does not cool in small steps. It computes the critical temperatures and jumps below them:

1. Split the groups that gain most, and sweep until the memberships are still. Repeat until there is a surplus
   of groups.
2. Merge the cheapest pairs, down to the size. That undoes an early split which cut through a true group.
3. Cool until the memberships are hard.

Where the groups are too many to hold all memberships (`PointSet.is_soft`), the steps are the same, but each
point belongs to one group throughout.

Sources: Rose 1998, "Deterministic annealing for clustering, compression, classification, regression, and
related optimization problems"; and, for graphs and the numbers of equations, Xu, Salapaka and Beck, "On
reduction of graphs and Markov chain models". Step 2 is not theirs.
"""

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

# The schedule. These numbers mostly decide the time, and move the distortion little.
_DEPTH = 0.55
"""A group splits at this share of its critical temperature. Near 1, the halves part too slowly. Near 0, the
memberships are hard at once, and those in the result say nothing."""
_COOLING, _MOST_COOLING_STEPS = 0.7, 60
"""The last step's factor on the temperature. Near 1 it takes many steps, and near 0 it is a quench."""
_FROZEN = 0.03
"""The entropy at which cooling ends and hard sweeps take over. Much lower only adds steps."""
_STILL = 0.02
"""Sweeps at one temperature end once less than this share of the weight moves. Much lower only adds
sweeps."""
_SWEEPS, _SHORT_SWEEPS, _HARD_SWEEPS = 6, 2, 16
"""The most sweeps after a split, after a small change such as a merger, and at zero temperature. With far
fewer, the next step would judge groups that are still moving. More cost time in proportion."""
_FAINT = 1e-3
"""Memberships below this are left out of the result, which would otherwise be dense."""
_LEAST_GAIN = 1e-9
"""A later cycle must lower the distortion by this share, or rounding would choose between equal results."""

_CHEAP_WORK, _COSTLY_WORK = 1 << 17, 1 << 22
"""Below the first, in entries that a sweep reads, extra care takes milliseconds. Above the second, a large
surplus of groups would be much of the run's time."""
_CYCLE_WORK, _MOST_CYCLES = 3 << 16, 6
"""The work that cycles after the first may take for each group, up to 12 groups. Each costs about as much as
the first, and gains far less."""
_GROWTH_PER_SWEEP = 3.5
"""Hard groups are swept once they have grown this many times in number, which is two rounds if all split. A
sweep after every round costs most of a run to thousands of groups, and the last cooling makes up for it. With
no sweeps before that, real graphs lost up to half a point of the share explained."""


@dataclass(frozen=True)
class Effort:
    """All that depends on how costly a sweep is. Where care costs next to nothing, more is taken."""

    point_set: PointSet

    @property
    def is_cheap(self) -> bool:
        return self.point_set.work < _CHEAP_WORK

    def lanczos_steps(self, size: int) -> int:
        """The steps that find critical temperatures. Few steps put them too low, and blur the axes."""
        return 24 if self.is_cheap and size <= MOST_SOFT else 8

    def sweeps(self, usual: int) -> tuple[int, float]:
        """The most sweeps at one temperature, and the share of moving weight below which they end."""
        if self.is_cheap:
            return 2 * usual, _STILL / 8
        return usual, _STILL

    def is_sweep_due(self, size: int, swept_size: int) -> bool:
        """Whether to sweep `size` hard groups, which were `swept_size` when they were last swept."""
        return self.is_cheap or size >= _GROWTH_PER_SWEEP * swept_size

    def surplus(self, size: int) -> int:
        """How many groups too many to split before merging back."""
        is_costly = self.point_set.work > _COSTLY_WORK
        surplus = size // 4 + 1 if is_costly else min(size, max(16, size // 2))
        return surplus if self.point_set.is_soft(size + surplus) else size // 8

    def cycles(self, size: int) -> int:
        """How often to split a surplus and merge it away."""
        # A cycle reads every entry, and has an overhead for each row, column and group.
        work = self.point_set.work + 12 * sum(self.point_set.points.shape) + 256 * size
        return min(1 + _CYCLE_WORK * min(size, 12) // work, _MOST_CYCLES)


@dataclass(frozen=True, eq=False)
class Phase:
    """The m groups after a split, a merger or the last cooling, and the history that led to them."""

    labels: np.ndarray
    """(n,) each point's strongest group."""
    temperature: float
    clusters: np.ndarray
    """(m,) each group's number in `path`. Unlike a label, it is never changed or used again."""
    born: int
    """How many cluster numbers have been used."""
    path: tuple[dict[str, Any], ...]
    """One record for each transition so far, as the report shows it."""
    swept_size: int = 1
    """The number of groups when points last had the chance to move."""

    @property
    def size(self) -> int:
        return len(self.clusters)

    @property
    def distortion(self) -> float:
        return self.path[-1]["distortion"]


class Annealer:
    """Anneals one point set to any size.

    Every size starts with the same splits, the *trunk*, which is kept. So further sizes cost little, and no
    result depends on what was asked before.

    Args:
        point_set: n distinct points, as `distinct_points` returns them.
        cycles: How often to split a surplus and merge it away. By default up to 6, by the cost.
    """

    def __init__(self, point_set: PointSet, cycles: int | None = None) -> None:
        self.point_set = point_set
        self.count = len(point_set.weights)
        self.cycles = cycles
        self.effort = Effort(point_set)
        # Lanczos needs an irregular start. It is tied to the point set's order, not to the nodes' numbers.
        self.start = np.random.default_rng(0).standard_normal(self.count, np.float32)

        one_group = Phase(np.zeros(self.count, np.uint8), np.inf, np.zeros(1, np.int64), 1, ())
        splits = self.splits_of(one_group)
        first = _transition("start", splits.temperatures[0], np.ones(1), splits.distortion, 0.0)
        self.root = replace(one_group, path=(first,))
        self.trunk = [self.root]
        self.trunk_splits = [splits]

    def solve(self, size: int) -> Phase:
        """Exactly `size` hard groups. `size` must not exceed the number of points."""
        if size == 1:
            return self.root
        surplus = self.effort.surplus(size)
        grown = self._grown(min(size + surplus, self.count))
        best = self.cooled(self._shrunk(grown, size))
        for cycle in range(1, self.cycles or self.effort.cycles(size)):
            # A cycle that fails must not be repeated as it was, so its surplus and its Lanczos start vary.
            extra = max(surplus // 2 ** (cycle % 3), 1)
            varied = replace(best, born=best.born + cycle)
            grown = self._extended(varied, self.splits_of(varied), min(size + extra, self.count))
            trial = self.cooled(self._shrunk(grown, size))
            if trial.distortion < best.distortion * (1 - _LEAST_GAIN):
                best = trial
        return best

    def splits_of(self, phase: Phase) -> Splits:
        """How each of the phase's groups would split."""
        start = np.roll(self.start, 7 * phase.born)
        return find_splits(self.point_set, phase.labels, start, self.effort.lanczos_steps(phase.size))

    def split(self, phase: Phase, splits: Splits, chosen: np.ndarray) -> Phase:
        """Cools to below the `chosen` groups' critical temperatures, and lets each part along its axis."""
        critical = splits.temperatures[chosen]
        temperature = min(phase.temperature, _DEPTH * critical[critical > 0].min(initial=np.inf))
        if temperature == np.inf:  # no group has been unstable at any temperature
            temperature = 0.0
        size = phase.size + len(chosen)
        labels = narrowed(splits.applied(phase.labels, chosen), size)

        memberships = None
        if self.point_set.is_soft(size):
            leaving = 0.5 + 0.5 * np.tanh(splits.places, dtype=np.float32)
            memberships = weighted_indicator(phase.labels, 1 - leaving, size)
            memberships += weighted_indicator(splits.successors(chosen)[phase.labels], leaving, size)

        children = phase.born + np.arange(len(chosen))
        births = zip(phase.clusters[chosen].tolist(), children.tolist(), critical.tolist(), strict=True)
        records = [
            {"parent": parent, "child": child, "critical_temperature": unstable_at}
            for parent, child, unstable_at in births
        ]
        clusters, born = np.r_[phase.clusters, children], phase.born + len(chosen)
        parted = replace(phase, labels=labels, temperature=temperature, clusters=clusters, born=born)
        return self._relaxed(parted, memberships, _SWEEPS, "split", {"splits": records})

    def merge(self, phase: Phase, pairs: np.ndarray) -> Phase:
        """Joins the second group of each of the disjoint `pairs` (c, 2) to the first."""
        records = [{"into": kept, "cluster": gone} for kept, gone in phase.clusters[pairs].tolist()]
        labels = merged_numbers(phase.size, pairs)[phase.labels]
        merged = replace(phase, labels=labels, clusters=np.delete(phase.clusters, pairs[:, 1]))
        memberships = indicator(labels) if self.point_set.is_soft(merged.size) else None
        return self._relaxed(merged, memberships, _SHORT_SWEEPS, "merge", {"merges": records})

    def cooled(self, phase: Phase) -> Phase:
        """The hard groups that the phase freezes into. It keeps the temperature of its last transition."""
        progress(f"annealing: cooling {phase.size:,} groups")
        if self.point_set.is_soft(phase.size):
            labels = self._frozen(phase)
        else:
            labels = self.point_set.refine(phase.labels, _HARD_SWEEPS)
        masses, distortion = self.point_set.masses(labels), self.point_set.distortion(labels)
        record = _transition("freeze", 0.0, masses, distortion, 0.0)
        return replace(phase, labels=labels, path=(*phase.path, record), swept_size=phase.size)

    def memberships(self, phase: Phase) -> sp.csr_array:
        """(n, m) memberships at the phase's temperature. Rows sum to 1, and a point's own group leads."""
        if phase.size == 1 or phase.temperature == 0:
            return indicator(phase.labels)
        if self.point_set.is_soft(phase.size):
            rows, groups, odds = self._odds_of_all_groups(phase)
        else:
            rows, groups, odds = self._odds_of_runners_up(phase)
        odds = np.minimum(odds, 1 - _FAINT)
        own = 1 / (1 + np.bincount(rows, odds, self.count))
        shares = np.r_[own, odds * own[rows]]
        places = np.r_[np.arange(self.count), rows], np.r_[phase.labels, groups]
        return sp.csr_array((shares, places), shape=(self.count, phase.size))

    def _odds_of_all_groups(self, phase: Phase) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points, other groups, and each such membership over that of the point's own group."""
        mixture = self._mixture(indicator(phase.labels))
        mixture.sweep(phase.temperature)
        shares = mixture.responsibilities
        own = shares[np.arange(self.count), phase.labels].astype(float)
        rows, groups = np.nonzero(shares > _FAINT)
        is_other = groups != phase.labels[rows]
        rows, groups = rows[is_other], groups[is_other]
        return rows, groups, shares[rows, groups] / np.maximum(own[rows], _FAINT)

    def _odds_of_runners_up(self, phase: Phase) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `_odds_of_all_groups`, for each point's best other group alone."""
        groups, costs = self.point_set.runners_up(phase.labels)
        masses = self.point_set.masses(phase.labels)
        odds = np.exp(-np.maximum(costs, 0) / self.point_set.weights / phase.temperature)
        odds *= masses[groups] / masses[phase.labels]
        rows = np.flatnonzero(odds > _FAINT)
        return rows, groups[rows], odds[rows]

    def _grown(self, size: int) -> Phase:
        """A phase of `size` groups. It follows the trunk for as long as that stays within the size."""
        level = 0
        while self.trunk[level].size < size:
            phase = self.trunk[level]
            if level == len(self.trunk_splits):
                self.trunk_splits.append(self.splits_of(phase))
            splits = self.trunk_splits[level]
            chosen = splits.best(phase.size)
            if phase.size + len(chosen) > size:
                return self._extended(phase, splits, size)
            level += 1
            if level == len(self.trunk):
                self.trunk.append(self.split(phase, splits, chosen))
        return self.trunk[level]

    def _extended(self, phase: Phase, splits: Splits, size: int) -> Phase:
        """The phase, whose `splits` are known, split further until it has `size` groups."""
        while phase.size < size:
            phase = self.split(phase, splits, splits.best(size - phase.size))
            if phase.size < size:
                splits = self.splits_of(phase)
        return phase

    def _shrunk(self, phase: Phase, size: int) -> Phase:
        while phase.size > size:
            phase = self.merge(phase, cheapest_mergers(self.point_set, phase.labels, phase.size - size))
        return phase

    def _frozen(self, phase: Phase) -> np.ndarray:
        """(n,) the labels after cooling the phase's soft memberships to zero."""
        mixture = self._mixture(indicator(phase.labels))
        for step in range(_MOST_COOLING_STEPS):
            sweeps = _SWEEPS if step == 0 else _SHORT_SWEEPS
            self._sweep(mixture, phase.temperature * _COOLING**step, sweeps)
            if mixture.entropy() < _FROZEN:
                break
        return mixture.hardened(phase.labels, _HARD_SWEEPS)

    def _mixture(self, memberships: sp.csr_array) -> Mixture:
        size = memberships.shape[1]
        room = 8.0 * max(size, 16) * sum(self.point_set.points.shape)
        require_memory(room, f"annealing {self.count:,} nodes in {size:,} groups", "use partition: kmeans")
        return self.point_set.mixture(memberships)

    def _sweep(self, mixture: Mixture, temperature: float, usual_sweeps: int) -> None:
        sweeps, still = self.effort.sweeps(usual_sweeps)
        for _ in range(sweeps):
            if mixture.sweep(temperature) < still:
                break

    def _relaxed(
        self, phase: Phase, memberships: sp.csr_array | None, sweeps: int, event: str, details: dict[str, Any]
    ) -> Phase:
        """The phase once its points have adjusted to an event. Without `memberships`, its groups are hard."""
        progress(f"annealing: {phase.size:,} groups")
        labels, swept_size = phase.labels, phase.size
        if memberships is None:
            if self.effort.is_sweep_due(phase.size, phase.swept_size):
                labels = self.point_set.refine(labels, 1)
            else:
                swept_size = phase.swept_size
            masses, distortion, entropy = (
                self.point_set.masses(labels),
                self.point_set.distortion(labels),
                0.0,
            )
        else:
            mixture = self._mixture(memberships)
            self._sweep(mixture, phase.temperature, sweeps)
            labels = kept_alive(phase.labels, mixture.strongest(), self.point_set.weights)
            masses, distortion, entropy = mixture.masses(), mixture.distortion(), mixture.entropy()
        record = _transition(event, phase.temperature, masses, distortion, entropy) | details
        labels = narrowed(labels, phase.size)
        return replace(phase, labels=labels, path=(*phase.path, record), swept_size=swept_size)


def _transition(
    event: str, temperature: float, masses: np.ndarray, distortion: float, entropy: float
) -> dict[str, Any]:
    """A record for `Phase.path`. The information is the masses' entropy less the memberships'."""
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
