"""What the user asks of a chain beyond its equilibrium, and the full chain's answers.

Averages by stationary mass say nothing of a start, a reward or a failure on states that have next to none.
So each of those gets an experiment of its own: the *course* from the start, which also gives the expected
values of the observables, and the mean *passage* time into each class that the user named.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.chapman_kolmogorov import LONG_RUN, TIMES_AN_OCTAVE
from coarsegrain.markov.evolution import evolved
from coarsegrain.markov.passage import passage_times
from coarsegrain.markov.powers import time_grid

FIRST_JUMPS = 0.01
"""A course begins when this share of the walks has moved. An earlier start only adds times. A much later one
would miss errors in the first moves."""
LONGEST_COURSE = 1024
"""It lasts for this many slowest timescales at least, so that a small chain which lingers shows. A fit that
keeps a transit may be dozens of times slower than the full chain's slowest mode."""
SLIGHT_VALUE = 0.1
"""An expected value is compared with its own size, or with this share of its peak while it is smaller. Near
0, a value that starts from nothing would be infinitely wrong; near 1, its rise would not count."""
MOST_PHASES = 5
"""After its first round, a periodic chain is seen in this many of its phases. Each costs a course of its
own."""
MOST_CLASSES = 20
"""Passages are kept into this many classes, the rarest. Each costs a factorisation of the full chain."""


@dataclass(frozen=True, eq=False)
class Question:
    """For a chain of n states."""

    start: np.ndarray
    """(n,) where walks begin: the user's distribution, or else the even one."""
    has_start: bool = False
    """The user gave it."""
    observables: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Values of the states, each (n,)."""
    classes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The sets that the user kept apart, each as the numbers of its groups."""

    @property
    def is_asked(self) -> bool:
        """Whether the user named anything."""
        return bool(self.has_start or self.observables or self.classes)

    @property
    def rewards(self) -> np.ndarray:
        """(n, r) the observables side by side."""
        return np.array(list(self.observables.values()), float).reshape(-1, len(self.start)).T


def course_times(chain: Chain, rate: float, slowest: float, per_octave: int, period: int) -> np.ndarray:
    """Times from the first moves at this `rate` until any start has settled, given the `slowest` timescale.

    Under drift a walk may have to cross every state, which takes far longer than that timescale.
    """
    first = min(FIRST_JUMPS / rate, slowest) if rate else slowest
    last = slowest * max(LONGEST_COURSE, chain.size)
    if chain.continuous:
        return time_grid(first, last, per_octave, whole=False)
    return period * time_grid(max(first / period, 1), max(last, LONGEST_COURSE), per_octave, whole=True)


@dataclass(frozen=True, eq=False)
class Course:
    """The full chain from the start, seen in m groups at T times, with r observables."""

    times: np.ndarray
    """(T,) in steps."""
    start: np.ndarray
    """(m,)."""
    shares: np.ndarray
    """(T, m) the probability of each group."""
    values: np.ndarray
    """(T, r) the expected values of the observables."""
    scales: np.ndarray
    """(T, r) what an error in each is measured against."""
    rewards: np.ndarray
    """(m, r) the observables on the groups, as `Result.restrict` gives them."""
    rounds: np.ndarray
    """Those of the times that are multiples of the `period`."""
    period: int

    @classmethod
    def of(
        cls, full: Chain, labels: np.ndarray, means: sp.csr_array, question: Question, end: float, period: int
    ) -> Self:
        """`means` is L, (m, n). `end` is the last time of the test from equilibrium."""
        size, rewards = means.shape[0], question.rewards
        # The start's group may be left as fast as any state, even if the start itself is slow.
        times = course_times(full, full.pace, end / LONG_RUN, TIMES_AN_OCTAVE, period)
        readout = indicator(labels).T.tocsr()
        every, readings = _in_phases(
            full, question.start, readout, times, period, np.c_[rewards, abs(rewards)]
        )
        shares, values, magnitudes = np.split(readings, [size, size + rewards.shape[1]], axis=1)
        scales = np.maximum(magnitudes, SLIGHT_VALUE * magnitudes.max(axis=0)) + 1e-300
        start = np.bincount(labels, question.start)
        return cls(every, start, shares, values, scales, means @ rewards, times, period)

    def shares_of(self, reduced: Chain) -> np.ndarray:
        """(T, m) `shares`, as the chain `reduced` on the groups predicts them."""
        readout = sp.eye_array(reduced.size, format="csr")
        readings = _in_phases(reduced, self.start, readout, self.rounds, self.period, self.rewards)[1]
        return readings[:, : reduced.size]

    def distances(self, shares: np.ndarray) -> np.ndarray:
        """(T,) the total variation between the full chain's and these `shares`."""
        return np.abs(shares - self.shares).sum(axis=1) / 2

    def value_errors(self, shares: np.ndarray) -> np.ndarray:
        """(T, r) the relative errors of the expected values that follow from these `shares`."""
        return np.abs(shares @ self.rewards - self.values) / self.scales


@dataclass(frozen=True, eq=False)
class Passages:
    """The full chain's mean times until it first enters each of k named classes."""

    names: list[str]
    targets: np.ndarray
    """(k, m) True on each class's groups."""
    origin: np.ndarray
    """(m,) where the walks begin."""
    times: np.ndarray
    """(k,) in steps."""

    @classmethod
    def of(cls, full: Chain, labels: np.ndarray, question: Question) -> Self | None:
        """From the start, or without one from equilibrium. None if there is no class to pass into.

        A class that holds most of the walks from the outset is none, nor is one that they may never reach.
        """
        from_start = question.has_start or full.transient.any()
        origin = question.start if from_start else full.weights / full.weights.sum()
        homes = np.bincount(labels, origin)
        held = {name: homes[groups].sum() for name, groups in question.classes.items()}
        masses = np.bincount(labels, full.weights)
        candidates = [name for name, share in held.items() if share <= 0.5]
        candidates.sort(key=lambda name: masses[question.classes[name]].sum())
        names, targets, times = [], [], []
        for name in candidates[:MOST_CLASSES]:
            target = np.isin(np.arange(len(homes)), question.classes[name])
            time = _mean_time(full, origin, target[labels])
            if np.isfinite(time):
                names.append(name)
                targets.append(target)
                times.append(time)
        return cls(names, np.array(targets), homes, np.array(times)) if names else None

    def times_of(self, reduced: Chain) -> np.ndarray:
        """(k,) `times`, as the chain `reduced` on the groups predicts them."""
        return np.array([_mean_time(reduced, self.origin, target) for target in self.targets])

    def errors(self, times: np.ndarray) -> np.ndarray:
        """(k,) the gap between the full chain's and these `times`, over the shorter of the two."""
        return np.abs(times - self.times) / np.minimum(np.abs(times), self.times)


def _in_phases(
    chain: Chain,
    start: np.ndarray,
    readout: sp.csr_array,
    rounds: np.ndarray,
    period: int,
    rewards: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Increasing times, and `evolved` at each: the `rounds`, and for a periodic chain the steps that
    follow."""
    times, readings = [rounds], [evolved(chain, start, readout, rounds, period, rewards)]
    for phase in range(1, period):
        start = start - chain.outflow(start)
        times.append(np.array([phase]))
        readings.append(np.r_[readout @ start, start @ rewards][None])
        if phase < MOST_PHASES:
            times.append(rounds + phase)
            readings.append(evolved(chain, start, readout, rounds, period, rewards))
    order = np.argsort(np.concatenate(times), kind="stable")
    return np.concatenate(times)[order], np.concatenate(readings)[order]


def _mean_time(chain: Chain, origin: np.ndarray, target: np.ndarray) -> float:
    return float(origin[origin > 0] @ passage_times(chain, target)[origin > 0])
