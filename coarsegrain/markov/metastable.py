"""Groups for a Markov chain: its metastable sets, in which a walk stays long and mixes quickly.

The slow right eigenvectors are nearly constant on such sets (Deuflhard, Huisinga, Fischer and Schütte 2000).
So the states are placed by those modes, each scaled by the root of its timescale, and grouped by k-means with
the stationary masses as weights. Three kinds of state need more than that:

- Transient states are also placed by where they are absorbed, and how soon.
- States of negligible mass are placed by where they enter the others (`transit.py`).
- With a start or observables, all are weighed and placed by the course from the start (`journey.py`).

With many more groups than modes, most borders lie inside the metastable sets, where the modes say little. A
reversible chain's groups then come from energy merging (`multilevel/energy/`), which also reads the flux.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coarsegrain.cluster.points.canonical import distinct_points
from coarsegrain.linalg.algebra import crossed, indicator, of_groups, renumbered
from coarsegrain.linalg.closed_classes import TRANSIENT
from coarsegrain.linalg.neighbours import search_tree
from coarsegrain.linalg.pencil import Eigenpairs
from coarsegrain.markov.chain import Chain, decay_rates
from coarsegrain.markov.journey import Journey
from coarsegrain.markov.lumping import leading_modes
from coarsegrain.markov.modes import clustered, merged_within, real_modes, whitened
from coarsegrain.markov.question import Question
from coarsegrain.markov.sharing import shared_by_origin
from coarsegrain.markov.transit import Transit, find_transit

MOST_FATES = 12
"""More closed classes are joined, by where they are reached from, before fates place the states. Each costs a
solve and a coordinate."""
RARE_FATE = 0.1
"""Each fate counts alike, down to this share of the norm of the commonest. Near 0, a fate that hardly ever
happens takes groups; at 1, only the commonest does."""
MOST_FOR_TRANSIT = 0.6
"""The share of the groups that may go to states of negligible mass. Near 1 the equilibrium gets too few."""
GROUPS_A_MODE = 3
"""With more, borders lie inside the metastable sets, and k-means lays them without regard to the flux."""
MOST_CORNERS = 24
"""States in transit are placed by their chance of entering each group of the core, up to this many groups.
Beyond, that takes too many solves, and the mean place of entry serves."""
ANCHOR = 100.0
"""A group of the core weighs this many times all states in transit, so that it stays where it is. Near 1,
k-means would pull it towards them, or join it to another."""
FURTHER_MODES = 12
"""Found to replace modes on states that a trajectory hardly visited. With few, those too may all be such."""
SWEEPS = 50
"""Of k-means within a class. It has nearly always settled by then. With only a few, the groups would stay as
the cut along the classes left them."""
WIDEST_GAP, LEAST_SCALE = 100, 1e-5
"""Bounds on the ratio of successive timescales, and on a mode's scale, against rounding in k-means."""
DYING = 3.0
"""A mode of transient states counts in full if it lasts for 1 / this of the time to absorption. One that dies
sooner is scaled down in proportion. With a much larger number, such modes would take groups from the
fates."""
JOURNEY_TAILS = 0.01
"""From a start, this much weight is clipped off each end of a mode. Modes grow wild on states that are hardly
visited, and would take most groups; clipping far more merges the rare ends of a lineage."""
JOURNEY_CONTRAST = 0.25
"""From a start, the modes' scales are raised to this power. At 1 nearly all groups slice the slowest mode,
although most of the course is over long before that matters; at 0 the fates count too little."""


@dataclass(frozen=True, eq=False)
class MetastableSets:
    """The groups of one chain of n states. Call it with a size for the labels (n,), numbered from 0."""

    chain: Chain
    modes: Eigenpairs
    """The chain's leading modes, which place the states."""
    ends: np.ndarray
    """(n,) which states count as one fate: a number for each recurrent state, or `TRANSIENT`."""
    question: Question
    classes: np.ndarray | None = None
    """(n,) integers that groups must not mix."""
    settled: np.ndarray | None = None
    """(n,) True on the states of one class that needs only one group."""
    seed: int = 0
    merged: Callable[[int], np.ndarray] | None = None
    """For a reversible chain, from a size to the labels (n,) that shift the modes' rates least."""

    def __call__(self, size: int, least_mass: float = 0.0) -> np.ndarray:
        """No group is spent on less than the share `least_mass` of the weight, while there is a choice."""
        if self.journey:
            return self._along_the_journey(self.journey, size)
        transit = None if least_mass else self.transit
        core = np.ones(self.chain.size, bool) if transit is None else ~transit.passing
        spare = 0 if transit is None else self._groups_for(transit, size)
        points = self._points(size - spare, least_mass)
        labels = np.zeros(self.chain.size, np.int64)
        labels[core] = self._core_groups(points[core], core, size - spare)
        if least_mass:
            labels = _without_light_groups(labels, points, self.weights, self._classes, least_mass)
        if transit is not None:
            outside = int(self._classes.max()) + 1 - len(np.unique(self._classes[core]))
            self._place(transit, labels, points, size - int(labels.max()) - 1 - outside if spare else 0)
        return self._topped_up(merged_within(labels, points, self.weights, self._classes, size), size)

    @cached_property
    def journey(self) -> Journey | None:
        if not (self.question.has_start or self.question.observables):
            return None
        return Journey.of(self.chain, self.question, self.modes.rates)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.journey.weights if self.journey else self.chain.weights / self.chain.weights.sum()

    def _along_the_journey(self, journey: Journey, size: int) -> np.ndarray:
        points = np.c_[self._points(size, 0.0), journey.coordinates]
        if self.settled is not None:
            points[self.settled] = 0
        labels = clustered(points, self.weights, size, self.seed)
        return self._topped_up(self._within_classes(labels, points, np.ones(len(labels), bool), size), size)

    @cached_property
    def transit(self) -> Transit | None:
        return find_transit(self.chain, self.modes)

    @cached_property
    def _further_modes(self) -> Eigenpairs:
        """To stand in for those that live on states which were hardly visited."""
        return leading_modes(self.chain.pencil, len(self.modes.rates) + FURTHER_MODES, self.seed, widen=True)

    @cached_property
    def _classes(self) -> np.ndarray:
        return np.zeros(self.chain.size, np.int64) if self.classes is None else self.classes

    def _groups_for(self, transit: Transit, size: int) -> int:
        """Those that the lasting modes leave over, in proportion to the states that are passed through."""
        share = min(transit.passing.mean(), self.question.start @ transit.passing, MOST_FOR_TRANSIT)
        return max(0, min(int(share * size), size - transit.lasting - int(self._classes.max()) - 1))

    def _points(self, size: int, least_mass: float) -> np.ndarray:
        """(n, d) the modes that `size` groups have room for, orthonormal, then scaled by timescale."""
        count = max(size - 1, 1) if self.modes.selection.count else None
        columns, rates = real_modes(self.modes, self.weights, count)
        basis = whitened(columns, self.weights)
        if least_mass and count and _clipped(basis, self.weights, least_mass)[1].min(initial=1) < 0.5:
            columns, rates = real_modes(self._further_modes, self.weights)
            basis, kept = _clipped(whitened(columns, self.weights), self.weights, least_mass)
            enough = int(np.searchsorted(np.cumsum(kept), count - 0.5)) + 1
            basis, rates = basis[:, :enough], rates[:enough]
        decay = np.minimum(decay_rates(self.chain.pencil, rates), 1e300)
        scales = _kinetic_scales(decay)
        if self.journey:
            basis = _clipped(basis, self.weights, JOURNEY_TAILS)[0]
            scales = scales**JOURNEY_CONTRAST / np.linalg.norm(scales**JOURNEY_CONTRAST)
        if (transient := self.chain.transient).any():
            # Under drift the modes of transient states die out long before the walk has passed.
            passed = decay * self.chain.weights[transient].sum()
            is_transient = (self.weights * transient) @ basis**2 > 0.5
            scales = scales * np.where(is_transient, 1 / np.maximum(passed / DYING, 1), 1)
        points = np.column_stack([basis * scales, self._absorption])
        if (vague := self.modes.unresolved) is not None and not transient.any() and len(rates) < size - 1:
            vague = whitened(np.c_[vague.real, vague.imag], self.weights)
            points = np.c_[points, vague * scales.min(initial=1)]
        if self.settled is not None:
            points[self.settled] = 0
        return points

    @cached_property
    def _absorption(self) -> np.ndarray:
        """(n, c) on transient states: the chance of ending in each closed class, and the time it takes."""
        chain, transient = self.chain, self.chain.transient
        if not transient.any():
            return np.empty((chain.size, 0))
        ends = np.full(chain.size, TRANSIENT)
        ends[~transient] = units = renumbered(self.ends[~transient])
        if units.max() >= MOST_FATES:
            ends[~transient] = shared_by_origin(chain, units, 0 * units, MOST_FATES, self.seed)
        fates = chain.fates(ends[:, None] == np.arange(ends.max() + 1))
        wait = chain.absorption_times()
        columns = np.column_stack([fates, wait / wait.max()]) * transient[:, None]
        norms = np.sqrt(self.weights @ columns**2)
        return columns / np.maximum(norms, RARE_FATE * norms.max())

    def _core_groups(self, points: np.ndarray, core: np.ndarray, size: int) -> np.ndarray:
        rates, weights = self.modes.rates, self.weights[core]
        if self.chain.continuous or size < 4 or not len(rates) or abs(rates[0] - 2) > 1e-9:
            if self.merged and size > GROUPS_A_MODE * (len(rates) + 1):
                return renumbered(self.merged(size)[core])
            return self._within_classes(clustered(points, weights, size, self.seed), points, core, size)
        # At period 2 both phases get the same regions. Staggered ones would mix in a step.
        columns, rates = real_modes(self.modes, self.weights, size - 1)
        smooth = whitened(columns[:, rates.real < 1][:, : size // 2 - 1], self.weights)[core]
        return renumbered(2 * clustered(smooth, weights, size // 2, self.seed) + (columns[core, 0] > 0))

    def _place(self, transit: Transit, labels: np.ndarray, points: np.ndarray, spare: int) -> None:
        """Label the states that are passed through: `spare` groups of their own, or those that they enter."""
        passing, count = transit.passing, int(labels.max()) + 1
        members = indicator(labels).T * (self.weights * ~passing)
        centres = members @ points / members.sum(axis=1)[:, None]
        corners = np.eye(count) if count <= MOST_CORNERS else centres / (np.abs(centres).max(axis=0) + 1e-300)
        entered = transit.on_entry(corners[labels])[passing]
        nearest = search_tree(corners).query(entered)[1]
        if spare > 0:
            # The core's groups take part as heavy points, so that the states next to one can join it.
            times = transit.times[passing]
            places = np.r_[np.c_[corners, np.zeros(count)], np.c_[entered, times / np.quantile(times, 0.9)]]
            weights = np.r_[np.full(count, ANCHOR * len(times)), np.ones(len(times))]
            found = clustered(places, weights, count + spare, self.seed)
            names = count + np.arange(count + spare)
            names[found[:count]] = np.arange(count)
            labels[passing] = names[found[count:]]
        else:
            labels[passing] = nearest
        points[passing] = centres[nearest]

    def _within_classes(
        self, labels: np.ndarray, points: np.ndarray, states: np.ndarray, size: int
    ) -> np.ndarray:
        """At most `size` groups of the `states`, none across the classes, each class settled anew."""
        classes, weights = self._classes[states], self.weights[states]
        if crossed(classes, labels).max() < size:
            return crossed(classes, labels)
        labels = merged_within(labels, points, weights, classes, size)
        homes = of_groups(classes, labels)
        for home in np.flatnonzero(np.bincount(homes) > 1):
            inside = classes == home
            point_set, owners = distinct_points(points[inside], weights[inside])
            names, start = np.unique(
                labels[inside][np.unique(owners, return_index=True)[1]], return_inverse=True
            )
            labels[inside] = names[point_set.refine(start, SWEEPS)][owners]
        return renumbered(labels)

    def _topped_up(self, labels: np.ndarray, size: int) -> np.ndarray:
        """States that the modes cannot tell apart may be divided anyhow: the heaviest stand alone."""
        if (missing := size - labels.max() - 1) > 0:
            order = np.argsort(self.weights, kind="stable")
            spare = np.delete(order, np.unique(labels[order], return_index=True)[1])[::-1]
            spare = spare if self.settled is None else spare[~self.settled[spare]]
            labels[spare[:missing]] = labels.max() + 1 + np.arange(len(spare[:missing]))
        return labels


def _clipped(basis: np.ndarray, weights: np.ndarray, least_mass: float) -> tuple[np.ndarray, np.ndarray]:
    """The modes with that much mass clipped off each end, and (d,) the variance that each has left."""
    ends = np.quantile(basis, [least_mass, 1 - least_mass], axis=0, weights=weights, method="inverted_cdf")
    basis = np.clip(basis, *ends)
    return basis, weights @ (basis - weights @ basis) ** 2


def _kinetic_scales(decay: np.ndarray) -> np.ndarray:
    """√timescale, under which distances are commute times (Noé, Banisch and Clementi, 2016)."""
    order, scales = np.argsort(decay, kind="stable"), np.ones(len(decay))
    gaps = np.minimum(np.diff(np.log(np.maximum(decay[order], 1e-300))), np.log(WIDEST_GAP))
    scales[order[1:]] = np.exp(-np.cumsum(gaps) / 2)
    return np.maximum(scales, LEAST_SCALE)


def _without_light_groups(
    labels: np.ndarray, points: np.ndarray, weights: np.ndarray, classes: np.ndarray, least: float
) -> np.ndarray:
    """Each light group joins the nearest one, and the best split into two heavy halves replaces it."""
    splits: dict[int, tuple[float, np.ndarray]] = {}
    for light in np.argsort(np.bincount(labels, weights), kind="stable").tolist():
        masses, members = np.bincount(labels, weights), labels == light
        others = np.unique(labels[~members & (classes == classes[members][0])])
        if masses[light] >= least or not len(others):
            continue
        for group in np.flatnonzero(masses >= 2 * least).tolist():
            if group not in splits:
                splits[group] = _best_split(np.flatnonzero(labels == group), points, weights, least)
        best = max(splits, key=lambda group: splits[group][0], default=None)
        if best is None or splits[best][0] < 0:
            break
        centres = indicator(labels).T @ (points * weights[:, None]) / masses[:, None]
        nearest = int(others[np.linalg.norm(centres[others] - centres[light], axis=1).argmin()])
        labels[members], labels[splits.pop(best)[1]] = nearest, light
        splits.pop(nearest, None)
    return labels


def _best_split(
    states: np.ndarray, points: np.ndarray, weights: np.ndarray, least: float
) -> tuple[float, np.ndarray]:
    """The gain and a half of the best cut across the principal axis; −1 if none leaves `least` on both."""
    points = points if points.shape[1] else np.zeros((len(points), 1))
    shares = weights[states]
    centred = points[states] - shares @ points[states] / shares.sum()
    order = np.argsort(
        centred @ np.linalg.eigh(centred.T @ (centred * shares[:, None]))[1][:, -1], kind="stable"
    )
    below = np.cumsum(shares[order])
    lighter = np.minimum(below, below[-1] - below)
    pulls = (np.cumsum((centred * shares[:, None])[order], axis=0) ** 2).sum(axis=1)
    gains = np.where(
        lighter >= least, pulls * below[-1] / np.maximum(lighter * (below[-1] - lighter), 1e-300), -1
    )
    return float(gains.max()), states[order[: gains.argmax() + 1]]
