"""Pᵗ X, for times that may be far too long to step through."""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import entry_rows, laplacian, scaled
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.krylov import by_krylov

DENSE_SIZE = 150
"""Up to here, powers of the whole matrix cost less than solves."""
STEPS_WORTH_A_FACTORISATION = 100
STEPS_WORTH_ITERATING = 2000
MOST_STEPPING_WORK = 2e10
LONGEST_PERIOD = 65


def propagated(
    chain: Chain, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray, period: int = 1
) -> np.ndarray:
    """(T, m, k): `readout` Pᵗ `signals` at each of the increasing `times` (whole, if discrete).

    `readout` (m, n) takes weighted sums. Lasting modes that oscillate must repeat after `period` steps.
    """
    if chain.size <= DENSE_SIZE:
        return np.stack([readout @ each for each in powers(chain.dense(), signals, times, chain.continuous)])
    pace = float((chain.stiffness.diagonal() / chain.weights).max()) if chain.continuous else 1.0
    steps = pace * times[-1]
    if steps <= STEPS_WORTH_A_FACTORISATION or (steps <= STEPS_WORTH_ITERATING and not chain.can_be_factored):
        return _by_steps(chain, signals, readout, times, pace or 1.0)
    if period == 1:
        return by_krylov(chain, signals, readout, times, outlasts=True)
    if strided := _strided(chain, period):
        # Under P to the period, those modes are slow ones like any other.
        phases = [signals]
        strides, remainders = np.divmod(times, period)
        for _ in range(int(remainders.max())):
            phases.append(phases[-1] - chain.apply(phases[-1]))
        found = by_krylov(strided, np.hstack(phases), readout, strides, outlasts=False)
        found = found.reshape(len(times), -1, len(phases), signals.shape[1])
        return found[np.arange(len(times)), :, remainders.astype(int)]
    if steps * chain.stiffness.nnz * signals.shape[1] > MOST_STEPPING_WORK:
        raise ConvergenceError(
            f"the chain oscillates, and {steps:.3g} steps are too many to follow one by one"
        )
    return _by_steps(chain, signals, readout, times, pace)


def period_of(rates: np.ndarray) -> int:
    """The fewest steps after which modes of these rates 1 − λ have all turned nearly full circle."""
    angles = np.angle(1 - rates[np.abs(rates) > 0.1])
    periods = np.arange(1, LONGEST_PERIOD + 1)
    closes = np.cos(periods[:, None] * angles).min(axis=1, initial=1) > 0.95
    return int(periods[closes].min(initial=LONGEST_PERIOD))


def _strided(chain: Chain, period: int) -> Chain | None:
    """The chain of P to the power `period`, unless that is much denser than P."""
    if chain.pencil.jumps or period == LONGEST_PERIOD:
        return None
    step = power = sp.eye_array(chain.size, format="csr") - scaled(chain.stiffness, 1 / chain.weights)
    step.data[step.data < 1e-12 * (step.indices == entry_rows(step))] = 0
    step.eliminate_zeros()
    for _ in range(period - 1):
        if np.diff(step.indptr)[power.indices].sum() > 20 * step.nnz + 10**6:
            return None
        power = power @ step
    power.sort_indices()
    return Chain(replace(chain.pencil, matrix=laplacian(scaled(power, chain.weights))))


def powers(generator: np.ndarray, signals: np.ndarray, times: np.ndarray, continuous: bool) -> np.ndarray:
    """(T, ..., n, k): Pᵗ `signals` for dense P − I, or Q, of shape (..., n, n), by repeated squaring.

    Each square's diagonal is reset from the rest of its row, so that rounding does not grow with t.
    """
    step, ladder = 1.0, generator.copy()
    diagonal = np.arange(generator.shape[-1])
    if continuous:
        step = min(times[0] * 2.0**-24, 2.0**-12 / max(np.abs(generator).max(), 1e-300))
        ladder *= step
        ladder += ladder @ ladder / 2
    counts = [round(time / step) for time in times.tolist()]
    images = [signals] * len(counts)
    for bit in range(counts[-1].bit_length()):
        ladder[..., diagonal, diagonal] = 0
        ladder[..., diagonal, diagonal] = 1 - ladder.sum(axis=-1)
        images = [ladder @ x if count >> bit & 1 else x for x, count in zip(images, counts, strict=True)]
        ladder = ladder @ ladder
    return np.stack(images)


def _by_steps(
    chain: Chain, signals: np.ndarray, readout: sp.csr_array, times: np.ndarray, pace: float
) -> np.ndarray:
    """In continuous time the number of steps is Poisson, at `pace` a unit of time (uniformisation)."""
    from scipy.special import gammaln

    means = pace * times
    last = math.ceil(means[-1] + chain.continuous * (6 * math.sqrt(means[-1]) + 10))
    total = np.zeros((len(times), readout.shape[0], signals.shape[1]))
    for count in range(last + 1):
        shares = (
            np.exp(count * np.log(means) - means - gammaln(count + 1)) if chain.continuous else means == count
        )
        if shares.max() > 1e-14:
            total += shares[:, None, None] * (readout @ signals)
        signals = signals - chain.apply(signals) / pace
    return total
