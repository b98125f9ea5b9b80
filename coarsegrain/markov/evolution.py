"""Where a chain is at later times, from one starting distribution: p(t) = p(0) Pᵗ.

`propagation.py` works in the inner product of the stationary masses, and so is blind where those are
negligible, which is just where a start may lie. Here the distribution itself is followed.

The first steps are taken one by one. After those, p(t) is sought in a Krylov space of (I + τ A)⁻¹, where
A = I − P or −Q: the shift-and-invert Arnoldi method for the matrix exponential (van den Eshof and Hochbruck
2006). A chain that cannot be factorised uses a power of P in its place. One space often serves all later
times. Where it does not, as under drift, the times that have converged are kept, and a new space starts
from the last of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.krylov import implicit_step, stable_readings
from coarsegrain.markov.powers import powers
from coarsegrain.markov.propagation import DENSE_SIZE, STRIDE, poisson_shares, strided, takes_strides

FEWEST_STEPS, MOST_STEPS, STEPPING_WORK = 16, 1024, 1e8
"""Single steps are taken while their products have no more terms than the work allows. They follow a sharp
front, on which a Krylov space converges slowly; but many more would cost more than all the solves."""
LARGEST_BASIS = 60
"""A space holds this many vectors of n numbers. Smaller spaces need more restarts, each a factorisation."""
CHECK_EVERY = 6
"""Vectors between two estimates. With one or two, estimates agree long before they are right."""
SUBSTEPS = 1024
"""The implicit steps of the projected chain between the first two times. With few, they blur a front."""
TOLERANCE = 1e-3
"""A time has converged once further vectors move less probability than this. The verdict's finest limit is
twenty times as large."""
WORST_TOLERATED = 0.02
"""A sharp front far from the start never converges. It is passed if the readings move by less than this. That
is the verdict's finest limit, so much more could decide a grade. With much less, chains under drift would be
refused."""
LOOKAHEAD = 4
"""τ, over the time that has passed. Much less makes the late times converge slowly, and more the next."""


def evolved(
    chain: Chain,
    start: np.ndarray,
    readout: sp.csr_array,
    times: np.ndarray,
    period: int = 1,
    rewards: np.ndarray | None = None,
) -> np.ndarray:
    """Readings of the distribution at each time.

    Args:
        chain: Of n states.
        start: (n,) the distribution at time 0.
        readout: (k, n), whose rows sum the probability of sets of states.
        times: (T,) increasing and positive, from `time_grid`. In discrete time they are multiples of
            `period`.
        period: The steps after which the lasting modes repeat.
        rewards: (n, r) values of the states, whose means are found to relative accuracy, however small.

    Returns:
        (T, k + r): the readings, and then the means of the rewards.
    """
    rewards = np.empty((chain.size, 0)) if rewards is None else rewards
    if chain.size <= DENSE_SIZE:
        later = powers(chain.dense(), start[:, None], times, chain.continuous, forward=True)[:, :, 0]
        return np.c_[(readout @ later.T).T, later @ rewards]
    if period > 1 and (power := strided(chain, period)):
        return evolved(power, start, readout, times / period, 1, rewards)

    limit = np.where(chain.transient, 0, chain.weights)
    reader = _Reader(readout, rewards, (np.array([start, limit]) @ np.abs(rewards)).max(axis=0) + 1e-300)
    steps = np.clip(STEPPING_WORK / chain.stiffness.nnz, FEWEST_STEPS, MOST_STEPS)
    done = int(np.searchsorted(times, steps / chain.pace, "right"))
    found, state = _stepped(chain, start, times[:done], reader)
    while done < len(times):
        now = times[done - 1] if done else 0.0
        waits = times[done:] - now
        if takes_strides(chain, period):
            operator = _stride(chain, period, waits)
        else:
            operator = _inverse(chain, LOOKAHEAD * max(now, waits[0] / 2), waits)
        readings, state = _projected(chain, operator, state, waits, now, reader)
        found, done = np.r_[found, readings], done + len(readings)
    return found


@dataclass(frozen=True, eq=False)
class _Reader:
    readout: sp.csr_array
    rewards: np.ndarray
    least_peaks: np.ndarray
    """(r,) the rewards' mean magnitudes at the start and in the end, whichever is more."""

    def __call__(self, distribution: np.ndarray) -> np.ndarray:
        return np.concatenate([self.readout @ distribution, distribution @ self.rewards])

    def distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(T,) between two series of readings: in probability, or relative to a reward's peak."""
        count, gaps = self.readout.shape[0], np.abs(first - second)
        peaks = np.maximum.accumulate(np.abs(first[:, count:]), axis=0) + self.least_peaks
        return np.maximum(gaps[:, :count].sum(axis=1) / 2, (gaps[:, count:] / peaks).max(axis=1, initial=0))


@dataclass(frozen=True, eq=False)
class _Operator:
    apply: Callable[[np.ndarray], np.ndarray]
    """From a distribution (n,) to its image."""
    step: Callable[[np.ndarray], np.ndarray]
    """From its projection (j, j) to that of the chain over the time `length`."""
    length: float
    """Every wait is a multiple of it."""


def _inverse(chain: Chain, tau: float, waits: np.ndarray) -> _Operator:
    solve, length = chain.forward_solver(1 / tau), _unit(waits) / SUBSTEPS
    length = length if chain.continuous else max(length, 1)

    def step(inverse: np.ndarray) -> np.ndarray:
        return implicit_step(inverse, (np.eye(len(inverse)) - inverse) / tau, length, chain.continuous)

    return _Operator(lambda distribution: solve(distribution / tau), step, length)


def _stride(chain: Chain, period: int, waits: np.ndarray) -> _Operator:
    length = period * min(2.0 ** math.floor(math.log2(STRIDE / chain.pace)), _unit(waits / period))
    shares = poisson_shares(chain, np.array([length]))[:, 0]

    def apply(distribution: np.ndarray) -> np.ndarray:
        total = shares[0] * distribution
        for share in shares[1:]:
            distribution = distribution - chain.outflow(distribution) / chain.pace
            total = total + share * distribution if share else total
        return total

    return _Operator(apply, np.asarray, length)


def _unit(waits: np.ndarray) -> float:
    """The largest power of 2 that divides all the `waits`."""
    unit = 2.0 ** math.floor(math.log2(waits[0]))
    while (waits % unit).any():
        unit /= 2
    return unit


def _stepped(
    chain: Chain, state: np.ndarray, times: np.ndarray, reader: _Reader
) -> tuple[np.ndarray, np.ndarray]:
    """The readings (T, k + r), and the distribution at the last time."""
    found = np.zeros((len(times), len(reader(state))))
    if not len(times):
        return found, state
    reached = np.zeros(chain.size)
    for count, shares in enumerate(poisson_shares(chain, times)):
        if count:
            state = state - chain.outflow(state) / chain.pace
        if len(active := np.flatnonzero(shares)):
            found[active] += shares[active, None] * reader(state)
        if shares[-1]:
            reached += shares[-1] * state
    return found, reached


def _projected(
    chain: Chain, operator: _Operator, state: np.ndarray, waits: np.ndarray, now: float, reader: _Reader
) -> tuple[np.ndarray, np.ndarray]:
    """The readings after the first few `waits`, and the distribution after the last of those."""
    limit = np.where(chain.transient, 0, chain.weights)
    limit = limit / limit.sum()
    # States are weighed by where the walk is and will be. The norm then bounds the probability that moves.
    roots = np.sqrt((np.abs(state) + np.abs(operator.apply(state)) + limit + 1 / chain.size) / 4)
    basis, projection = (
        np.empty((LARGEST_BASIS + 1, chain.size)),
        np.zeros((LARGEST_BASIS + 1, LARGEST_BASIS)),
    )
    basis[0] = (state - limit) / roots
    length, settled = np.linalg.norm(basis[0]), reader(limit)
    if length < 1e-14:
        return np.tile(settled, (len(waits), 1)), state
    basis[0] /= length
    readings, amplitudes = [], np.zeros((len(waits), LARGEST_BASIS))
    found = np.full((len(waits), len(settled)), np.inf)
    for used in range(1, LARGEST_BASIS + 1):
        readings.append(reader(basis[used - 1] * roots))
        image = operator.apply(basis[used - 1] * roots) / roots
        for _ in range(2):  # twice is enough to keep the basis orthogonal
            overlaps = basis[:used] @ image
            image -= overlaps @ basis[:used]
            projection[:used, used - 1] += overlaps
        projection[used, used - 1] = rest = np.linalg.norm(image)
        is_invariant = rest < 1e-12
        if is_invariant or used % CHECK_EVERY == 0:
            former_amplitudes, former = amplitudes.copy(), found
            amplitudes[:, :used] = length * _amplitudes(operator, projection[:used, :used], waits)
            found = settled + amplitudes[:, :used] @ np.array(readings)
            changes = reader.distances(found, former)
            has_converged = np.maximum(changes, np.linalg.norm(amplitudes - former_amplitudes, axis=1) / 2)
            has_converged = is_invariant | (has_converged < TOLERANCE)
            if has_converged.all():
                break
        basis[used] = image / rest
    count = int(np.cumprod(has_converged).sum())
    doubled = min(int(np.searchsorted(waits, now)) + 1, len(waits))
    if count < doubled:
        count = max(count, int(np.cumprod(changes[:doubled] < WORST_TOLERATED).sum()))
    if not count:
        raise ConvergenceError("following the chain from its start did not converge")
    return found[:count], limit + roots * (amplitudes[count - 1, :used] @ basis[:used])


def _amplitudes(operator: _Operator, projection: np.ndarray, waits: np.ndarray) -> np.ndarray:
    """(T, j) where the first vector of the basis has gone after each wait."""
    identity, counts = np.eye(len(projection)), [round(wait / operator.length) for wait in waits.tolist()]
    found = stable_readings(identity, operator.step(projection), identity[:, :1], counts)[:, :, 0]
    return np.clip(np.nan_to_num(found, nan=1e100), -1e100, 1e100)
