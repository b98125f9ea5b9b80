"""Mean first passage times and committors, by sparse solves.

A walk's mean time to a set is one step more than that of where it steps to, and its chance of entering one
set before another, the *committor*, is the mean of that chance one step on. Both are linear systems in I − P
with the sets held fixed (first-step analysis; Norris, Markov Chains, 1997, §1.3). Sets are masks of shape
(n,).
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.markov.chain import Chain

SOLVES_AT_ONCE = 16
"""Each takes a vector of n numbers. With fewer, the factor is read more often."""


def passage_times(chain: Chain, target: np.ndarray) -> np.ndarray:
    """(n,) the mean time to enter the states `target`; infinite where the chain may never do so."""
    trapped = cut_off(chain, target)
    solve = chain.solver(target | trapped)
    times = solve(np.ones((chain.size, 1)))[:, 0]
    if trapped.any():
        times[chain.on_entry(solve, trapped[:, None])[:, 0] > 0] = np.inf
    return times


def committor(chain: Chain, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(n,) the chance of entering the states `target` before the states `source`."""
    ends = source | target
    return np.clip(chain.on_entry(chain.solver(ends | cut_off(chain, ends)), target[:, None])[:, 0], 0, 1)


def occupation_times(chain: Chain, means: sp.csr_array, members: sp.csr_array) -> np.ndarray:
    """(a, b) the time spent in each set `members` (b, n) from each start `means` (a, n), until a pin is hit.

    That is L G Rᵀ for a generalised inverse G of I − P.
    """
    firsts = range(0, members.shape[0], SOLVES_AT_ONCE)
    blocks = (members[first : first + SOLVES_AT_ONCE].toarray().T for first in firsts)
    return np.hstack([means @ chain.grounded_solver(block) for block in blocks])


def settling_times(chain: Chain, sets: np.ndarray) -> np.ndarray:
    """(k, k) the mean time from equilibrium in one of the `sets` (n, k) to equilibrium in another.

    It is (Z_bb − Z_ab) / π_b, for the averages of an irreducible chain's fundamental matrix Z (Hummer and
    Szabo, 2015). For single states that is the first passage time. Touching a set's border does not count.
    """
    shares = chain.weights / chain.weights.sum()
    masses = shares @ sets
    excess = (sets.T * shares) @ chain.grounded_solver(sets / masses - 1) / masses[:, None]
    return excess.diagonal() - excess


def cut_off(chain: Chain, states: np.ndarray) -> np.ndarray:
    """The closed classes that hold none of `states`."""
    return ~chain.transient & ~np.isin(chain.classes, chain.classes[states])
