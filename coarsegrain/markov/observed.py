"""What the trajectories themselves say of a small chain.

The chain of microstates is itself a model, counted at one lag. It is wrong if the microstates are not Markov
there, and noisy if the frames are few. So a small chain is also compared with the frames directly: with how
often a frame in one group is followed, k lags later, by a frame in another. That is the Chapman–Kolmogorov
test as it is used on Markov state models (Prinz et al., J. Chem. Phys. 2011). The noise of such counts is
estimated from their scatter between blocks of frames (the method of batch means).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.counting import block_counts, frame_pairs, relabelled
from coarsegrain.markov.lumping import Lumping
from coarsegrain.markov.propagation import propagated

MOST_SETS = 12
"""More groups are joined for the test, or the noise of the counts would swamp it."""
LEAST_WINDOWS = 30
"""A lag is tested if the frames hold this many windows of its length. With fewer, noise decides the test."""
TESTED_TIMESCALES = 5
"""Lags are tested up to this many slowest timescales. Later ones only repeat the test of the masses."""
NOISE_BLOCKS = 20
"""With far fewer blocks the noise is ill known; with far more, neighbouring blocks are not independent."""
SIGNIFICANT = 1.2
"""A fit follows a difference only beyond so many standard errors. At 1 it follows noise, and at 2 it misses
the memory of a short run."""
PIECES, HELD_OUT_EVERY = 12, 3
"""Long runs are cut into about this many pieces, and every third piece is held out. Shorter pieces lose the
long lags, and with fewer, a drift in the run decides the test."""


def round_numbers(most: float) -> list[int]:
    """1, 2, 5, 10, 20, ... up to `most`, and 1 in any case."""
    return [n for power in range(15) for digit in (1, 2, 5) if (n := digit * 10**power) <= max(most, 1)]


def longest_lag(runs: Sequence[np.ndarray]) -> int:
    """The most frames of which the `runs` hold `LEAST_WINDOWS` windows."""
    lengths = np.sort([len(run) for run in runs])[::-1]
    return int((np.cumsum(lengths) / (LEAST_WINDOWS + np.arange(1, len(lengths) + 1))).max())


def stride_for(lag: int) -> int:
    """Pairs of frames that start much less than a lag apart tell the same, so every few are enough."""
    return max(lag // 4, 1)


@dataclass(frozen=True, eq=False)
class Distances:
    """Between the frames and a small chain, in the joint distribution of (group at 0, group at t)."""

    steps: np.ndarray
    """(T,) the times, in lags."""
    errors: np.ndarray
    """(T,) the total variation, from the start that the frames have. NaN where no pair was seen."""
    noise: np.ndarray
    """(T,) the total variation that the scatter of these frames alone would give."""
    staying: np.ndarray
    """(T, m) how often the frames of each group were in it again."""


def distances(lumping: Lumping, reduced: Chain, runs: Sequence[np.ndarray]) -> Distances:
    """The chain `reduced` on the lumping's groups beside `runs`, which are its own or a part of them."""
    size, lag = lumping.size, lumping.lag
    steps = round_numbers(min(TESTED_TIMESCALES * lumping.slowest, longest_lag(runs) / lag))
    homes = lumping.joined(MOST_SETS, np.ones(size, bool))
    sets, paths = indicator(homes).toarray(), relabelled(runs, lumping.labels)
    weights = reduced.weights / reduced.weights.sum()
    readout = sp.diags_array(weights, format="csr")
    predicted = propagated(reduced, sets, readout, np.array(steps, float)) / weights[:, None]
    errors, noise, staying = [], [], []
    for step, chances in zip(steps, predicted, strict=True):
        before, after = frame_pairs(paths, step * lag, stride_for(lag))
        seen = block_counts(before, homes[after], sets.shape, NOISE_BLOCKS)
        with np.errstate(invalid="ignore", divide="ignore"):
            gaps = sets.T @ (seen - seen.sum(axis=2, keepdims=True) * chances) / len(before)
            staying.append(np.bincount(before, before == after, size) / seen.sum(axis=(0, 2)))
        errors.append(np.abs(gaps.sum(axis=0)).sum() / 2)
        noise.append(np.sqrt(2 / np.pi) * _standard_errors(gaps).sum() / 2)  # the mean size of a normal error
    return Distances(np.array(steps), np.array(errors), np.array(noise), np.array(staying))


def held_out(runs: Sequence[np.ndarray], lag: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Pieces of the `runs` to fit on, and the others to test on. Either list is empty if frames are few."""
    length = max(sum(map(len, runs)) // PIECES, 2 * lag)
    pieces = [piece for run in runs for piece in np.array_split(run, max(round(len(run) / length), 1))]
    pieces = [piece for piece in pieces if len(piece) > lag]
    return (
        [piece for place, piece in enumerate(pieces) if place % HELD_OUT_EVERY != 1],
        [piece for place, piece in enumerate(pieces) if place % HELD_OUT_EVERY == 1],
    )


def memory(lumping: Lumping, times: np.ndarray, probed: np.ndarray) -> np.ndarray:
    """(T, m, c) what the runs show beyond the full chain's `probed` joint distributions, and beyond noise.

    That is 0 if the states are Markov at this lag. Each difference is shrunk by the share of its square that
    noise accounts for, as in James and Stein's estimator.
    """
    test, found, paths = lumping.test, np.zeros(probed.shape), relabelled(lumping.runs, lumping.labels)
    columns, signs = np.abs(test.probes).argmax(axis=1), test.probes.sum(axis=1)
    # A group of sign −1 is counted in a column of its own, which is then subtracted.
    width = test.probes.shape[1]
    columns = (columns + width * (signs < 0)).astype(np.int32)
    for index in np.flatnonzero(times <= longest_lag(lumping.runs) / lumping.lag):
        before, after = frame_pairs(paths, int(times[index]) * lumping.lag, stride_for(lumping.lag))
        counts = block_counts(before, columns[after], (lumping.size, 2 * width), NOISE_BLOCKS)
        seen, starts = counts[:, :, :width] - counts[:, :, width:], counts.sum(axis=2, keepdims=True)
        gaps = (seen - starts * probed[index] / test.start[:, None]) / max(len(before), 1)
        total, noise = gaps.sum(axis=0), SIGNIFICANT * _standard_errors(gaps).sum()
        if np.abs(total).sum() > noise:
            found[index] = total * (1 - (noise / np.abs(total).sum()) ** 2)
    return found


def _standard_errors(by_block: np.ndarray) -> np.ndarray:
    """Of the sums over the blocks, which are the first axis."""
    return np.sqrt(len(by_block)) * by_block.std(axis=0, ddof=1)
