"""States of negligible stationary mass, which a walk only passes through: progenitors, a long queue, tails.

Averages by mass say nothing of them, and eigenvectors grow wild there. What tells them apart is where a
walk from them enters the other states, the *core*, and how long that takes. Both are solves with the core
held fixed, as for the transient states of an absorbing chain (Kemeny and Snell 1960, §3.3).
"""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.pencil import Eigenpairs, Pencil
from coarsegrain.markov.chain import Chain, Solver
from coarsegrain.markov.modes import right_vectors

NEGLIGIBLE = 1e-3
"""A state is passed through if it has less than this share of the mean weight in its class. Much more
takes the barriers between wells for transit, and much less leaves progenitors to the modes."""
HELD = 2.0
"""A lasting mode lives on the states where its flow of probability exceeds this multiple of the mean. At
1 or less, its basin takes in the states that lead there."""
LONGEST_CROSSING = 2000
"""The jumps in which a chain that cannot be factorised is crossed. An iterative solve stalls in a basin that
holds the walk much longer."""
OUTLASTS = 0.5
"""A mode holds the walk if its timescale is at least this share of the median time of transit. Much less
makes a basin of every slow stretch."""
LONG_DRIFT_STATES, VANISHING = 20_000, 1e-30
"""A long drift has so many states, most with less than this share of the largest weight. On fewer states all
modes are cheap; and wells, which need their modes, seldom lie 30 decades deep."""


@dataclass(frozen=True, eq=False)
class Transit:
    chain: Chain
    passing: np.ndarray
    """(n,) True on the states outside the core."""
    times: np.ndarray
    """(n,) the mean time to enter the core."""
    lasting: int
    """How many of the leading modes outlast the transit."""
    solve: Solver

    def passing_groups(self, labels: np.ndarray) -> np.ndarray:
        """(m,) True on the groups that are as light, on average, and hold no part of a light basin."""
        weights = _relative_weights(self.chain)
        weights[(weights < NEGLIGIBLE) & ~self.passing] = np.inf
        return np.bincount(labels, weights) < NEGLIGIBLE * np.bincount(labels)

    def on_entry(self, signals: np.ndarray) -> np.ndarray:
        """The expected value of `signals` (n, k) where the walk enters the core."""
        return self.chain.on_entry(self.solve, signals * ~self.passing[:, None])


_found: WeakKeyDictionary[Eigenpairs, tuple[Pencil, Transit | None]] = WeakKeyDictionary()
"""The groups and the experiments both need the transit, which costs a factorisation. It goes with the
modes."""


def find_transit(chain: Chain, modes: Eigenpairs) -> Transit | None:
    """The states that the `chain` only passes through, given its leading `modes`. None if it has none."""
    if modes not in _found or _found[modes][0] is not chain.pencil:
        _found[modes] = chain.pencil, _transit(chain, modes)
    return _found[modes][1]


def is_long_drift(pencil: Pencil) -> bool:
    """Whether a large, irreversible chain runs through nearly all its states in one direction only.

    The sign of that is a median weight of next to nothing, so only the `pencil`'s weights are read.
    """
    weights = pencil.weights
    if pencil.hermitian or len(weights) < LONG_DRIFT_STATES:
        return False
    return bool(np.median(weights) < VANISHING * weights.max())


def _transit(chain: Chain, modes: Eigenpairs) -> Transit | None:
    """The core also holds the basins of the lasting modes, however light.

    None if no state is negligible, or if the chain is periodic, since the entry does not show the phase.
    """
    passing = _relative_weights(chain) < NEGLIGIBLE
    timescales = chain.timescales(modes.rates)
    if not passing.any() or np.isinf(timescales[np.abs(modes.rates) > 0.1]).any():
        return None
    supports = np.abs(right_vectors(modes, chain.weights)) * chain.weights[:, None]
    supports /= np.maximum(supports.sum(axis=0), 1e-300)
    # Iterative solves would stall in a deep basin, and a chain that fills in is soon crossed.
    duration = np.inf if chain.can_be_factored else LONGEST_CROSSING / np.median(chain.exit_rates[passing])
    transit, lasting = None, 0
    while True:
        # A light basin stretches the times until it joins the core, after which more modes may count.
        lasting = max(lasting, int(np.count_nonzero(timescales >= OUTLASTS * duration)))
        held = passing & (supports[:, :lasting].sum(axis=1) * chain.size > HELD)
        if transit and not held.any():
            return replace(transit, lasting=lasting)
        if not (passing := passing & ~held).any():
            return None
        try:
            solve = chain.solver(~passing)
            transit = Transit(chain, passing, solve(np.ones((chain.size, 1)))[:, 0], lasting, solve)
        except ConvergenceError:  # they hold basins beyond the known modes
            return None
        duration = float(np.median(transit.times[passing]))


def _relative_weights(chain: Chain) -> np.ndarray:
    """(n,) over the mean in the state's class."""
    homes = chain.classes + 1
    return chain.weights * np.bincount(homes)[homes] / np.bincount(homes, chain.weights)[homes]
