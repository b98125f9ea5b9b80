"""Pᵗ X, for times that may be far too long to step through."""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import entry_rows, laplacian, scaled
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.krylov import by_inverses, projected
from coarsegrain.markov.powers import powers

DENSE_SIZE = 256
"""Up to here, or to `DENSE_COLUMNS` states a signal, powers of the whole matrix cost less than solves."""
DENSE_COLUMNS = 12
FIRST_STEPS, STEPPING_WORK = 128, 3e7
"""The first steps are taken one by one, while their products have no more than this many terms."""
STRIDE = 16
MOST_STRIDES = 2.0**38
"""Beyond these, the rounding of a stride would show."""
EVEN_RATES = 30
LONGEST_PERIOD = 65


def propagated(
    chain: Chain, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray, period: int = 1
) -> np.ndarray:
    """(T, m, k): `readout` Pᵗ `signals` at each of the increasing `times` (whole, if discrete).

    `readout` (m, n) takes weighted sums. Lasting modes that oscillate repeat after `period` steps.
    """
    if chain.size <= max(DENSE_SIZE, DENSE_COLUMNS * signals.shape[1]):
        return np.stack([readout @ each for each in powers(chain.dense(), signals, times, chain.continuous)])
    pace, strides = _pace(chain), _takes_strides(chain, period)
    steps = (
        FIRST_STEPS if strides else min(FIRST_STEPS, STEPPING_WORK / chain.stiffness.nnz / signals.shape[1])
    )
    early = int(np.searchsorted(times, steps / pace, "right"))
    found, reached = _stepped(chain, signals, times[:early], readout)
    if early == len(times):
        return found
    if strides:
        late = _by_strides(chain, reached, readout, times[early:] - (times[early - 1] if early else 0))
    elif period > 1:
        late = _by_periods(chain, signals, readout, times[early:], period)
    else:
        late = by_inverses(chain, signals, readout, times[early:])
    return np.concatenate([found, late])


def horizon(chain: Chain, period: int) -> float:
    """The longest time that `propagated` can reach."""
    is_limited = chain.size > DENSE_SIZE and _takes_strides(chain, period)
    return MOST_STRIDES * STRIDE / _pace(chain) if is_limited else math.inf


def period_of(rates: np.ndarray) -> int:
    """The fewest steps after which modes of these rates 1 − λ have all turned nearly full circle."""
    angles = np.angle(1 - rates[np.abs(rates) > 0.1])
    periods = np.arange(1, LONGEST_PERIOD + 1)
    closes = np.cos(periods[:, None] * angles).min(axis=1, initial=1) > 0.95
    return int(periods[closes].min(initial=LONGEST_PERIOD))


def _pace(chain: Chain) -> float:
    """The steps in a unit of time."""
    return float(chain.exit_rates.max() or 1) if chain.continuous else 1.0


def _takes_strides(chain: Chain, period: int) -> bool:
    """Whether products must serve: where there is no factor and the rates are even, or modes turn fast."""
    if period > 1:
        return period > 4 or bool(chain.pencil.teleportation) or not chain.can_be_factored
    return not chain.can_be_factored and EVEN_RATES * np.median(chain.exit_rates) > _pace(chain)


def _by_strides(chain: Chain, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray) -> np.ndarray:
    """From a Krylov space of a power of P, in which only the modes that last are left."""
    stride = 2.0 ** math.floor(math.log2(STRIDE / _pace(chain)))
    counts, rests = np.divmod(times, stride)
    mean = chain.weights @ signals / chain.weights.sum()
    scale, offset = abs(readout @ signals).sum(), np.outer(readout.sum(axis=1), mean)

    def advanced(block: np.ndarray, time: float = stride) -> np.ndarray:
        return _stepped(chain, block, np.array([time]))[1]

    found = np.empty((len(times), *offset.shape))
    for rest in np.unique(rests):
        start, whole = advanced(signals, rest) - mean, [int(each) for each in counts[rests == rest]]
        found[rests == rest] = projected(chain, advanced, start, readout, scale, np.asarray, whole) + offset
    return found


def _by_periods(
    chain: Chain, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray, period: int
) -> np.ndarray:
    """Under P to the period, the modes that oscillate are slow ones like any other."""
    step = sp.eye_array(chain.size, format="csr") - scaled(chain.stiffness, 1 / chain.weights)
    step.data[step.data < 1e-12 * (step.indices == entry_rows(step))] = 0
    step.eliminate_zeros()
    power = step
    for _ in range(period - 1):
        if np.diff(step.indptr)[power.indices].sum() > 20 * step.nnz + 10**6:  # hubs fill it in
            return _by_strides(chain, signals, readout, times)
        power = power @ step
    power.sort_indices()
    strided = Chain(replace(chain.pencil, matrix=laplacian(scaled(power, chain.weights))))
    if not strided.can_be_factored:  # the power of a tree has wide levels, and yet hardly fills in
        factor = strided.pencil.sparsity.feasible_factor
        strided.can_be_factored = factor is not None and factor.operations() < 1e3 * power.nnz
    counts, rests = np.divmod(times, period)
    found = np.empty((len(times), readout.shape[0], signals.shape[1]))
    for rest in np.unique(rests):
        start = _stepped(chain, signals, np.array([rest]))[1]
        found[rests == rest] = by_inverses(strided, start, readout, np.maximum(counts[rests == rest], 1))
    return found


def _stepped(
    chain: Chain, signals: np.ndarray, times: np.ndarray, readout: sp.csr_array | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The readings (T, m, k), and Pᵗ `signals` at the last time.

    In continuous time the number of steps is Poisson (uniformisation).
    """
    from scipy.special import gammaln, xlogy

    found = np.zeros((len(times), 0 if readout is None else readout.shape[0], signals.shape[1]))
    if not len(times):
        return found, signals
    pace = _pace(chain)
    means = pace * times
    counts = np.arange(math.ceil(means[-1] + chain.continuous * (6 * math.sqrt(means[-1]) + 10)) + 1)[:, None]
    shares = (
        np.exp(xlogy(counts, means) - means - gammaln(counts + 1))
        if chain.continuous
        else 1.0 * (counts == means)
    )
    signals, reached = np.array(signals, order="C"), np.zeros(signals.shape)
    for count, share in enumerate(shares / shares.sum(axis=0)):
        if count:
            signals -= chain.apply(signals) / pace if chain.continuous else chain.apply(signals)
        if readout is not None and share.any():
            found += share[:, None, None] * (readout @ signals)
        if share[-1]:
            reached += share[-1] * signals
    return found, reached
