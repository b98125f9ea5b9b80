"""The implied timescales of trajectories at several lags, from which to choose one.

The eigenvalue λ of the counts at lag τ implies the timescale −τ / log λ. For a Markov process that is the
same at every lag, so the timescales level off once the states are Markov (Swope, Pitera and Suits 2004).
"""

from collections.abc import Sequence

import numpy as np

from coarsegrain.markov.chain import Chain
from coarsegrain.markov.counting import count_matrix, frame_pairs
from coarsegrain.markov.lumping import leading_modes
from coarsegrain.markov.observed import longest_lag, round_numbers

SCANNED_MODES = 3
"""As many as fit a line of `inspect`. Faster ones die within the longer lags."""
LEVEL = 1.1
"""The slowest timescale is level if the next lag makes it at most this many times longer. Nearer to 1,
noise decides; much more suggests a lag at which the timescale is still short."""


def implied_timescales(runs: Sequence[np.ndarray], size: int, seed: int) -> dict[int, np.ndarray]:
    """The slowest timescales at lags of 1, 2, 5, ... frames, until the lag outgrows them.

    The counts are symmetrised, so that the ends of the runs do not matter at any lag.

    Args:
        runs: Each is (frames,) the state of each frame.
        size: The number of states.
        seed: For the eigensolver.

    Returns:
        For each lag, in rising order, up to `SCANNED_MODES` timescales in frames.
    """
    found = {}
    for lag in round_numbers(longest_lag(runs)):
        chain = Chain.both_ways(count_matrix(*frame_pairs(runs, lag), size))
        found[lag] = lag * chain.timescales(leading_modes(chain.pencil, SCANNED_MODES, seed).rates)
        if found[lag].max(initial=0) < 2 * lag:
            break
    return found


def level_lag(timescales: dict[int, np.ndarray]) -> int | None:
    """The shortest lag at which the slowest of the `implied_timescales` stops growing, if there is one."""
    lags, slowest = list(timescales), [each.max(initial=0) for each in timescales.values()]
    level = (
        lag for lag, here, there in zip(lags, slowest, slowest[1:], strict=False) if there <= LEVEL * here
    )
    return next(level, None)
