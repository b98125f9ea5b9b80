"""Pᵗ X, the expected values of signals X after a time that may be far too long to step through.

A small chain is squared densely (`powers.py`). On a large one the first steps are taken one by one, and the
later times come from a Krylov space (`krylov.py`): of an inverse of I − P where the chain can be factorised,
and of a power of P, a *stride*, where it cannot. Both keep the modes that last and shrink the others.
"""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import entry_rows, laplacian, scaled
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.krylov import TOLERANCE, by_inverses, projected
from coarsegrain.markov.powers import powers

DENSE_SIZE, DENSE_COLUMNS = 256, 12
"""Up to this many states, or this many for each signal, powers of the whole matrix cost less than solves."""
FIRST_STEPS, STEPPING_WORK = 128, 3e7
"""The first steps are taken one by one, while their products have no more than this many terms. A Krylov
space converges slowest on the first steps; but many more would cost more than it does."""
STRIDE = 16
"""The steps in one product of a Krylov space without solves. Fewer need a larger basis, more waste steps."""
MOST_STRIDES = 2.0**38
"""Beyond these, the rounding of a stride would show."""
EVEN_RATES = 30
"""Strides serve if the fastest state is at most this much faster than the median. Beyond that, most steps
move nothing, and iterative solves cost less."""
LONGEST_PERIOD, LONGEST_FACTORED_PERIOD = 65, 4
"""A longer period than the first is not looked for. P to a longer one than the second fills in. A much higher
first limit would lengthen the strides, which must be whole periods."""
POWER_GROWTH, POWER_SLACK, POWER_FACTOR_WORK = 20, 10**6, 1e3
"""A power of P is formed if each product has at most growth · entries + slack terms, and factorised if that
takes at most so many operations an entry. Hubs exceed both, and strides are then cheaper."""


def propagated(
    chain: Chain,
    signals: np.ndarray,
    readout: sp.csr_array,
    times: np.ndarray,
    period: int = 1,
    accuracy: float = TOLERANCE,
) -> np.ndarray:
    """Readings of Pᵗ X at several times. Entry i of Pᵗ x is the mean of x at time t, for a walk from state i.

    Args:
        chain: Of n states.
        signals: X, (n, k) functions of the state.
        readout: (m, n), whose rows take weighted sums over the states.
        times: (T,) increasing and positive. In discrete time they are whole.
        period: The steps after which the lasting modes repeat.
        accuracy: The error that is allowed, as a share of the readings' sum. None below the default is
            reached.

    Returns:
        (T, m, k): `readout` Pᵗ X at each time.

    Raises:
        ConvergenceError: If a Krylov space or an iterative solve does not converge.
    """
    if is_squared_densely(chain.size, signals.shape[1]):
        return np.stack([readout @ each for each in powers(chain.dense(), signals, times, chain.continuous)])
    pace, strides = chain.pace, takes_strides(chain, period)
    steps = (
        FIRST_STEPS if strides else min(FIRST_STEPS, STEPPING_WORK / chain.stiffness.nnz / signals.shape[1])
    )
    early = int(np.searchsorted(times, steps / pace, "right"))
    found, reached = _stepped(chain, signals, times[:early], readout)
    if early == len(times):
        return found
    if strides:
        waits = times[early:] - (times[early - 1] if early else 0)
        late = _by_strides(chain, reached, readout, waits, accuracy)
    elif period == 1:
        late = by_inverses(chain, signals, readout, times[early:], accuracy)
    elif power := strided(chain, period):
        late = _by_periods(chain, power, signals, readout, times[early:], period, accuracy)
    else:
        late = _by_strides(chain, signals, readout, times[early:], accuracy)
    return np.concatenate([found, late])


def is_squared_densely(states: int, signals: int) -> bool:
    """Whether so many signals on a chain of so many states are propagated by powers of the whole matrix."""
    return states <= max(DENSE_SIZE, DENSE_COLUMNS * signals)


def horizon(chain: Chain, period: int) -> float:
    """The longest time that `propagated` can reach."""
    is_limited = chain.size > DENSE_SIZE and takes_strides(chain, period)
    return MOST_STRIDES * STRIDE / chain.pace if is_limited else math.inf


def period_of(rates: np.ndarray) -> int:
    """The fewest steps after which modes of these rates 1 − λ have all turned nearly full circle."""
    angles = np.angle(1 - rates[np.abs(rates) > 0.1])
    periods = np.arange(1, LONGEST_PERIOD + 1)
    closes = np.cos(periods[:, None] * angles).min(axis=1, initial=1) > 0.95
    return int(periods[closes].min(initial=LONGEST_PERIOD))


def takes_strides(chain: Chain, period: int) -> bool:
    """Whether products must serve: where there is no factor and the rates are even, or modes turn fast."""
    if period > 1:
        return (
            period > LONGEST_FACTORED_PERIOD or bool(chain.pencil.teleportation) or not chain.can_be_factored
        )
    return not chain.can_be_factored and EVEN_RATES * np.median(chain.exit_rates) > chain.pace


def _by_strides(
    chain: Chain, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray, accuracy: float
) -> np.ndarray:
    """From a Krylov space of a power of P, in which only the modes that last are left."""
    stride = 2.0 ** math.floor(math.log2(STRIDE / chain.pace))
    counts, rests = np.divmod(times, stride)
    mean = chain.weights @ signals / chain.weights.sum()
    scale, offset = abs(readout @ signals).sum(), np.outer(readout.sum(axis=1), mean)

    def advanced(block: np.ndarray, time: float = stride) -> np.ndarray:
        return _stepped(chain, block, np.array([time]))[1]

    found = np.empty((len(times), *offset.shape))
    for rest in np.unique(rests):
        start, whole = advanced(signals, rest) - mean, [int(each) for each in counts[rests == rest]]
        moved = projected(chain, advanced, start, readout, scale, accuracy, np.asarray, whole)
        found[rests == rest] = moved + offset
    return found


def strided(chain: Chain, period: int) -> Chain | None:
    """The chain of P to the `period`, under which the modes that oscillate are slow ones like any other.

    None where that power is of no use, since it or its factor fills in.
    """
    if takes_strides(chain, period):
        return None
    step = sp.eye_array(chain.size, format="csr") - scaled(chain.stiffness, 1 / chain.weights)
    step.data[step.data < 1e-12 * (step.indices == entry_rows(step))] = 0
    step.eliminate_zeros()
    power = step
    for _ in range(period - 1):
        if np.diff(step.indptr)[power.indices].sum() > POWER_GROWTH * step.nnz + POWER_SLACK:
            return None
        power = power @ step
    power.sort_indices()
    found = Chain(replace(chain.pencil, matrix=laplacian(scaled(power, chain.weights))))
    if not found.can_be_factored:  # the power of a tree has wide levels, and yet hardly fills in
        factor = found.pencil.sparsity.feasible_factor
        found.can_be_factored = factor is not None and factor.operations() < POWER_FACTOR_WORK * power.nnz
    return found


def poisson_shares(chain: Chain, times: np.ndarray) -> np.ndarray:
    """(steps + 1, T) the chance of having taken each number of steps by each of the increasing `times`.

    A chain in continuous time is one in discrete time whose steps come at random, at its `pace`
    (uniformisation; Jensen 1953).
    """
    from scipy.special import gammaln, xlogy

    means = chain.pace * times
    if not chain.continuous:
        return 1.0 * (np.arange(means[-1] + 1)[:, None] == means)
    counts = np.arange(math.ceil(means[-1] + 6 * math.sqrt(means[-1]) + 10) + 1)[:, None]  # six deviations
    shares = np.exp(xlogy(counts, means) - means - gammaln(counts + 1))
    shares[(shares < 1e-16) & (counts > 0)] = 0
    return shares / shares.sum(axis=0)


def _by_periods(
    chain: Chain,
    power: Chain,
    signals: np.ndarray,
    readout: sp.csr_array,
    times: np.ndarray,
    period: int,
    accuracy: float,
) -> np.ndarray:
    counts, rests = np.divmod(times, period)
    found = np.empty((len(times), readout.shape[0], signals.shape[1]))
    for rest in np.unique(rests):
        start = _stepped(chain, signals, np.array([rest]))[1]
        found[(rests == rest) & (counts == 0)] = readout @ start
        if (later := (rests == rest) & (counts > 0)).any():
            found[later] = by_inverses(power, start, readout, counts[later], accuracy)
    return found


def _stepped(
    chain: Chain, signals: np.ndarray, times: np.ndarray, readout: sp.csr_array | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The readings (T, m, k), and Pᵗ `signals` at the last time."""
    found = np.zeros((len(times), 0 if readout is None else readout.shape[0], signals.shape[1]))
    if not len(times):
        return found, signals
    signals, reached = np.array(signals, order="C"), np.zeros(signals.shape)
    for count, shares in enumerate(poisson_shares(chain, times)):
        if count:
            signals -= chain.apply(signals) / chain.pace if chain.continuous else chain.apply(signals)
        if readout is not None and len(active := np.flatnonzero(shares)):
            found[active] += shares[active, None, None] * (readout @ signals)
        if shares[-1]:
            reached += shares[-1] * signals
    return found, reached
