"""Transition counts, corrected for where the trajectories happen to start and end.

In an endless run every state is entered as often as it is left. A finite run leaves a *surplus* of departures
over arrivals where it starts, and the opposite where it ends, and so a net *current* between the two. One
entry too many makes a basin look deeper, and a rare one many times so. But runs that were started far from
equilibrium leave a true current, without which the chain's masses would only repeat where they were started.

A chance surplus differs from run to run, and a true one does not. So the surplus is kept as far as the runs
agree on it (shrinkage; James and Stein 1961), and the counts are scaled to have that surplus (matrix
balancing; Osborne 1960).
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import entry_rows
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.counting import frame_pairs
from coarsegrain.markov.lumping import MOST_MODES, leading_modes

CHANCE = 3
"""A current counts as chance up to this many times its variance: that of so many runs which all agree.
At 1, a third of chance currents stay; far above, many runs from one start no longer correct their frames."""
NOTABLE = 0.02
"""Counts stay as they are if the masses would change by a smaller share, in the root mean square. At 0 no
long run would give the matrix that its user counts."""
NEWTON_STEPS, SETTLED = 50, 1e-3
"""Balancing ends once the masses move by this share, far below their noise. A few steps are usual."""


def balanced_counts(counts: sp.csr_array, runs: Sequence[np.ndarray], lag: int) -> sp.csr_array:
    """The nearest counts, in relative entropy, that have no current by chance.

    They are C_ij exp(φ_j − φ_i), which keeps the pattern and each cycle's ratio of forward to backward.
    Newton's method finds φ.

    Args:
        counts: C, (n, n). Every state must lie in a closed class.
        runs, lag: What they were counted from.

    Returns:
        (n, n) the new counts, or `counts` itself if the masses would hardly change.
    """
    if not _surplus(counts).any():
        return counts
    chain = Chain.both_ways(counts)
    wanted, rows, found = _true_surplus(chain, _surplus(counts), runs, lag), entry_rows(counts), counts
    for _ in range(NEWTON_STEPS):
        step = chain.grounded_solver(((_surplus(found) - wanted) / chain.weights)[:, None])
        change = 2 * np.sqrt(np.average((step - chain.limit(step))[:, 0] ** 2, weights=chain.weights))
        if change < (NOTABLE if found is counts else SETTLED):
            break
        tilts = step[rows, 0] - step[counts.indices, 0]
        factors = np.exp(-tilts / max(np.abs(tilts).max(), 1))
        found = sp.csr_array((found.data * factors, counts.indices, counts.indptr), counts.shape)
        chain = Chain.both_ways(found)
    return found


def _surplus(counts: sp.csr_array) -> np.ndarray:
    """(n,) departures less arrivals."""
    return counts.sum(axis=1) - counts.sum(axis=0)


def _true_surplus(chain: Chain, surplus: np.ndarray, runs: Sequence[np.ndarray], lag: int) -> np.ndarray:
    """(n,) the part of `surplus` on which the runs agree: along each slow mode, and in the rest as a whole.

    At equilibrium each run's own surplus has mean 0, so their squares sum to the variance of the total.
    """
    if len(runs) <= CHANCE:
        return np.zeros(chain.size)
    own, weights = _surplus_by_run(runs, lag, chain.size), chain.weights
    modes = leading_modes(chain.pencil, MOST_MODES, seed=0).vectors
    modes = modes / np.sqrt(weights @ modes**2)
    along, variances = surplus @ modes, ((own @ modes) ** 2).sum(axis=0)
    kept = 1 - (CHANCE * variances / np.maximum(along**2, CHANCE * variances + 1e-300)) ** 2
    rest = surplus - weights * (modes @ along)
    noise = max((own.power(2) @ (1 / weights)).sum() - variances.sum(), 0)
    share = 1 - noise / max(rest**2 @ (1 / weights), noise, 1e-300)  # James and Stein's estimator
    return weights * (modes @ (kept * along)) + share * rest


def _surplus_by_run(runs: Sequence[np.ndarray], lag: int, size: int) -> sp.csr_array:
    """(runs, n)."""
    before, after = frame_pairs(runs, lag)
    owners = frame_pairs([np.where(run < 0, run, np.int32(index)) for index, run in enumerate(runs)], lag)[0]
    moved = before != after
    signs = np.repeat([1.0, -1.0], np.count_nonzero(moved))
    return sp.csr_array(
        (signs, (np.tile(owners[moved], 2), np.r_[before[moved], after[moved]])), (len(runs), size)
    )
