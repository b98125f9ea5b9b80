"""Mean first passage times and committors, by one sparse solve for each target."""

import numpy as np

from coarsegrain.linalg.closed_classes import TRANSIENT
from coarsegrain.markov.chain import Chain


def passage_times(chain: Chain, target: np.ndarray) -> np.ndarray:
    """(n,) the mean time to enter the states `target`; infinite where the chain may never do so."""
    trapped = _cut_off(chain, target)
    solve = chain.solver(target | trapped)
    times = solve(np.ones((chain.size, 1)))[:, 0]
    if trapped.any():
        times[chain.first_reached(solve, trapped[:, None])[:, 0] > 0] = np.inf
    return times


def committor(chain: Chain, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(n,) the chance of entering the states `target` before the states `source`."""
    ends = source | target
    return chain.first_reached(chain.solver(ends | _cut_off(chain, ends)), target[:, None])[:, 0]


def _cut_off(chain: Chain, states: np.ndarray) -> np.ndarray:
    """The closed classes that hold none of `states`."""
    return (chain.classes != TRANSIENT) & ~np.isin(chain.classes, chain.classes[states])
