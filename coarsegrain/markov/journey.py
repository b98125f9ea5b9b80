"""Coordinates and weights for clustering the states of a chain, if the user gave a start or observables.

The *course* is the chain's distribution over time, from that start. Stationary masses give no say to the
states that a walk passes on its way to equilibrium. So the states are weighed by their visits along the
course instead, with each stretch of time counting by how much probability moves in it. The slow modes then
tell where a state leads, and the observables what it is worth.

One more coordinate is a state's *depth*, the logarithm of its stationary mass over its visits. It orders the
states along the way. It also keeps heavy states out of light groups, which matters because the small chain
keeps the stationary masses: a group that is too heavy for its flux cannot be passed as quickly as it should.

The construction is this package's own, and is a heuristic.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from coarsegrain.markov.chain import Chain
from coarsegrain.markov.chapman_kolmogorov import UNMOVED, lasting_period, relaxation_time
from coarsegrain.markov.evolution import evolved
from coarsegrain.markov.question import Question, course_times

SNAPSHOTS_AN_OCTAVE = 2
"""Each is a vector of n numbers. With one, a front passes some states between two snapshots."""
EQUILIBRIUM_SHARE = 0.05
"""Of the weights, beyond what the end of the course gives. Much more takes groups from the way there; at 0,
states that the course never visits would weigh nothing."""
DEPTH_SPREAD, OBSERVABLE_SPREAD = 0.4, 7.0
"""The standard deviations of those coordinates, where all modes together have 1. Depth at 1 or more cuts
across the fates. Observables at 1 leave the way too few groups, and far above 7 the modes have no say."""
LEAST_DEPTH_RANGE = 2.0
"""Depths that vary by less than this are not stretched further. They would only be noise."""


@dataclass(frozen=True, eq=False)
class Journey:
    """What the course from the start tells of n states."""

    weights: np.ndarray
    """(n,) a distribution: the visits, and a little of the chain's own weights."""
    coordinates: np.ndarray
    """(n, 1 + r) each state's depth, and the observables."""

    @classmethod
    def of(cls, chain: Chain, question: Question, rates: np.ndarray) -> Self:
        """`rates` are those of the chain's slowest modes."""
        own = chain.weights / chain.weights.sum()
        weights = EQUILIBRIUM_SHARE * own + (1 - EQUILIBRIUM_SHARE) * _visits(chain, question.start, rates)
        columns = np.c_[np.log(own / weights), question.rewards]
        columns -= weights @ columns
        spreads = np.maximum(np.sqrt(weights @ columns**2), 1e-150)
        spreads[0] = max(spreads[0], LEAST_DEPTH_RANGE)
        wanted = np.r_[DEPTH_SPREAD, np.full(len(question.observables), OBSERVABLE_SPREAD)]
        return cls(weights, columns * (wanted / spreads))


def _visits(chain: Chain, start: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """(n,) the mean distribution along the course, by the distance that it has moved."""
    period = lasting_period(chain, rates)
    slowest = relaxation_time(chain, rates) or 1.0
    times = course_times(chain, start @ chain.exit_rates, slowest, SNAPSHOTS_AN_OCTAVE, period)
    visits, before = UNMOVED * start, start
    for after in evolved(chain, start, sp.eye_array(chain.size, format="csr"), times, period):
        visits = visits + np.abs(after - before).sum() * np.maximum(before + after, 0)
        before = after
    phase = visits
    for _ in range(period - 1):  # the snapshots of a periodic chain all show one phase
        phase = np.maximum(phase - chain.outflow(phase), 0)
        visits = visits + phase
    return visits / visits.sum()
