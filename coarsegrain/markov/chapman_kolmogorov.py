"""The Chapman–Kolmogorov test: where the full chain and a reduced one say that each group goes.

If the walk between the groups were a Markov chain, its transitions over a time t would be the t-th power of
those over one step (Prinz et al., J. Chem. Phys. 2011). The test compares the two chains' joint distributions
of (group at 0, group at t), by their total variation: the share of the probability that is misplaced. The
walks start from the weights, which are the stationary masses and the expected visits to transient states.

Each group that is followed costs a vector on the full chain, so of many groups a sample is. A fit must not
see that sample, or it would mend those groups alone. It gets *probes* instead, a few sums of all groups with
random signs (a count sketch; Charikar, Chen and Farach-Colton 2002).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.powers import time_grid
from coarsegrain.markov.propagation import horizon, is_squared_densely, period_of, propagated

AFFORDABLE_ENTRIES = 1 << 17
"""Groups are followed while groups × states stays below this. The time of the test grows in proportion."""
FEWEST_FOLLOWED, MOST_FOLLOWED = 12, 128
"""With a smaller sample the error is no longer right to a fifth; a larger one is slow on the small chain."""
MOST_PROJECTED = 36
"""The most that are followed in a Krylov space. With twice as many, it fills up before it has converged."""
PROBES = 12
"""With fewer, errors in different groups cancel more often. Each costs as much as a group that is
followed."""
MOST_PLAIN_PROBES = 48
"""Up to here the probes may be the groups themselves. Each step of a fit takes time in proportion."""
SINGLE_STATES = 400
"""Walks from this many single states are compared with their groups'. Fewer miss the states at the
borders."""
TIMES_AN_OCTAVE = 8
"""With half as many, the scan misses the worst time of a rotating chain by several per cent."""
LONG_RUN = 32
"""The scan ends this many times after the slowest timescale, so that a far slower small chain shows."""
UNMOVED = 2e-4
"""It starts when this share of the probability has changed group, since no error can be much larger."""
LASTING = 30
"""Modes of more steps than this decide the period. Faster ones die within the steps taken one by one."""


@dataclass(frozen=True, eq=False)
class ChapmanKolmogorovTest:
    """The full chain's side of the test, for m groups and T times."""

    times: np.ndarray
    """(T,) in steps: from before anything has moved until all has settled."""
    start: np.ndarray
    """(m,) the distribution at time 0."""
    groups: np.ndarray
    """(b,) the groups followed at time t."""
    stands_for: np.ndarray
    """(b,) how many groups each stands for: 1 unless they are a sample."""
    joint: np.ndarray
    """(T, m, b)."""
    probes: np.ndarray
    """(m, c). Each row has one entry, of 1 or −1."""
    probed: np.ndarray
    """(T, m, c) the joint distributions of all groups, times `probes`."""
    period: int
    """The steps after which the lasting modes repeat: 1 unless the chain is periodic, or nearly."""
    emphases: np.ndarray
    """(s, m) factors on `start`, one row for each start that is judged."""
    singles: "SingleStates"

    @classmethod
    def of(cls, full: Chain, labels: np.ndarray, lumped: Chain, rates: np.ndarray) -> Self:
        """`labels` (n,) are the groups, `lumped` is L P Rᵀ, and `rates` are those of the slowest modes."""
        shares = _shares(full)
        start = np.bincount(labels, shares)
        emphases = np.array([np.ones(len(start)), lumped.weights / lumped.weights.sum() / start])
        period, relaxation = lasting_period(full, rates), relaxation_time(full, rates)
        first, last = _span(full, lumped, relaxation)
        times = time_grid(first, min(last, horizon(full, period)), TIMES_AN_OCTAVE, not full.continuous)

        groups, stands_for = _followed(start + np.bincount(labels, full.weights * ~full.transient), full.size)
        is_sampled = len(groups) < len(start)
        probes = _sketch(len(start)) if is_sampled or len(start) > MOST_PLAIN_PROBES else np.eye(len(start))
        columns = 1.0 * (np.arange(len(start))[:, None] == groups)
        states, state_shares = _drawn(shares, labels)
        of_states = sp.csr_array((state_shares, (np.arange(len(states)), states)), (len(states), full.size))
        readout = sp.vstack([scaled(indicator(labels), shares).T, of_states], format="csr")
        signals = np.c_[columns, probes] if is_sampled else columns
        readings = propagated(full, signals[labels], readout, times, period)

        joint, rest = np.split(readings[:, : len(start)], [len(groups)], axis=2)
        late = min(int(np.searchsorted(times, relaxation)), len(times) - 1)
        chances = readings[late, len(start) :, : len(groups)] / state_shares[:, None]
        singles = SingleStates(late, labels[states], state_shares, chances)
        probed = rest if is_sampled else joint @ probes
        return cls(times, start, groups, stands_for, joint.copy(), probes, probed, period, emphases, singles)

    @property
    def sampled(self) -> bool:
        return len(self.groups) < len(self.start)

    def joint_of(self, reduced: Chain) -> np.ndarray:
        """(T, m, b) `joint`, as the chain `reduced` on the groups predicts it."""
        signals = 1.0 * (np.arange(len(self.start))[:, None] == self.groups)
        return propagated(reduced, signals, sp.diags_array(self.start, format="csr"), self.times, self.period)

    def distances(self, joint: np.ndarray) -> np.ndarray:
        """(T,) the total variation between the full chain's and this `joint`, from the worse start."""
        return (np.abs(joint - self.joint) @ self.stands_for @ self.emphases.T).max(axis=1) / 2

    def distance_from_single_states(self, joint: np.ndarray) -> float:
        """The mean total variation between where a state goes, and where `joint` says that its group does."""
        singles = self.singles
        predicted = joint[singles.place, singles.homes] / self.start[singles.homes, None]
        return float(singles.shares @ np.abs(singles.chances - predicted) @ self.stands_for / 2)


@dataclass(frozen=True, eq=False)
class SingleStates:
    """Where walks from s single states are after the slowest relaxation time. No fit sees these."""

    place: int
    """That time's place among the test's."""
    homes: np.ndarray
    """(s,) the states' groups."""
    shares: np.ndarray
    """(s,) the weight that each stands for."""
    chances: np.ndarray
    """(s, b) of being in each group that is followed."""


def relaxation_time(chain: Chain, rates: np.ndarray) -> float:
    """The slowest timescale of the modes with these `rates`, or the mean time to absorption if longer.

    A periodic mode never dies, and counts with the time that it takes to turn.
    """
    scales = chain.timescales(rates)
    scales = np.where(np.isfinite(scales), scales, 1 / np.abs(np.where(rates == 0, np.inf, rates)))
    return float(max(scales.max(initial=0), chain.weights[chain.transient].sum()))


def lasting_period(chain: Chain, rates: np.ndarray) -> int:
    """The steps after which those of the modes that last repeat."""
    return 1 if chain.continuous else period_of(rates[chain.timescales(rates) > LASTING])


def _shares(full: Chain) -> np.ndarray:
    """(n,) the start of the test. In continuous time, the transient states together weigh their jumps.

    The time spent in them would depend on the unit of the rates.
    """
    transient, counted = full.transient, full.weights.copy()
    if full.continuous and transient.any():
        counted[transient] *= full.stiffness.diagonal()[transient].sum() / counted[transient].sum()
    return counted / counted.sum()


def _span(full: Chain, lumped: Chain, relaxation: float) -> tuple[float, float]:
    """The first and the last time."""
    parts = [part for part in (lumped.transient, ~lumped.transient) if part.any()]
    moving = max(lumped.stiffness.diagonal()[part].sum() / lumped.weights[part].sum() for part in parts)
    slowest = relaxation
    if not full.pencil.hermitian:  # the lumped chain may be slower, as where a fixed cycle becomes random
        slowest = max(slowest, _slowest_group(lumped))
    slowest = slowest or 1.0
    first = min(UNMOVED / moving, slowest) if moving > 0 else slowest
    return (first, LONG_RUN * slowest) if full.continuous else (max(first, 1), LONG_RUN * max(slowest, 1))


def _slowest_group(lumped: Chain) -> float:
    """The longest time in which a group comes to equilibrium with all the others together.

    That is its mean stay, times the share of the mass that lies outside it. So a group with nearly all the
    mass is seldom left, and yet is not slow.
    """
    masses = np.where(lumped.transient, 0, lumped.weights)
    outside = masses.sum() - masses
    outside[masses.argmax()] = np.delete(masses, masses.argmax()).sum()  # free of cancellation
    is_left = lumped.exit_rates > 0
    return float((outside[is_left] / masses.sum() / lumped.exit_rates[is_left]).max(initial=0))


def _followed(masses: np.ndarray, states: int) -> tuple[np.ndarray, np.ndarray]:
    """All groups, or a sample in proportion to mass, with the weights that make it unbiased."""
    count = int(np.clip(AFFORDABLE_ENTRIES // states, FEWEST_FOLLOWED, MOST_FOLLOWED))
    if not is_squared_densely(states, min(len(masses), count + PROBES)):
        count = min(count, MOST_PROJECTED)
    if len(masses) <= count + PROBES:
        return np.arange(len(masses)), np.ones(len(masses))
    groups, chances = _systematic_sample(masses, np.argsort(-masses, kind="stable"), count)
    return groups, 1 / chances


def _drawn(shares: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """States drawn in proportion to their `shares`, and the share that each stands for."""
    if len(shares) <= SINGLE_STATES:
        return np.arange(len(shares)), shares
    states, chances = _systematic_sample(shares, np.lexsort((shares, labels)), SINGLE_STATES)
    return states, shares[states] / chances


def _systematic_sample(masses: np.ndarray, order: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Items at even steps along the cumulated masses in this `order`, and the chance that each had."""
    chances = count * masses / masses.sum()
    chosen = np.unique(order[np.searchsorted(np.cumsum(chances[order]), np.arange(count) + 0.5)])
    return chosen, np.minimum(chances[chosen], 1)


def _sketch(size: int) -> np.ndarray:
    """(size, PROBES). Groups with near numbers tend to be neighbours, and get different probes."""
    signs = np.random.default_rng(0).choice([-1.0, 1.0], size)
    return signs[:, None] * (np.arange(size)[:, None] % PROBES == np.arange(PROBES))
