"""Stationary masses and expected visits by iteration, for chains that cannot be factorised.

Wanted are occupancies at which each state's inflow equals its outflow. A *basin* is a set of states that the
walk seldom leaves. Damped Jacobi sweeps soon get the shape right inside each basin, but move mass between
basins only as slowly as the chain does. So each turn also solves the small chain between the basins exactly,
and rescales them: iterative aggregation and disaggregation (Koury, McAllister and Stewart 1984). The true
occupancies are a fixed point of both steps, and Anderson's extrapolation from the last turns speeds up the
approach. Only passes over row blocks are needed, so it also runs on a cluster.
"""

from collections import deque

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import (
    diagonal,
    entry_rows,
    indicator,
    laplacian,
    product,
    scaled,
    triple_product,
)
from coarsegrain.linalg.blocks import Matrix, stack_rows, transform, transposed
from coarsegrain.linalg.closed_classes import closed_classes, kept_entries, off_diagonal
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.factor.laplacian import factorise, grounded
from coarsegrain.linalg.factor.ordering import Sparsity

LIGHTEST = 1e-280
"""Smaller masses are raised to this, so that every weight is a usable number."""
BALANCED = 1e-12
"""The iteration ends once each state's inflow and outflow differ by this share. Rounding allows little
less."""
SWEEPS = 12
"""In a turn. With far fewer the solves between basins take most of the time, and with far more they come
late."""
DAMPING = 0.1
"""The share of its old value that a sweep leaves each state. At 0 a periodic chain would oscillate for
ever."""
MOST_TURNS = 1000
"""A chain that needs more is refused. Most need a few dozen."""
REGROUPINGS = (1, 4, 16, 64, 256)
"""The turns at which the basins are found anew, as the occupancies settle. Each costs several turns."""
MEMORY = 12
"""The turns that an extrapolation uses. Each takes two vectors, and few miss slow errors inside a basin."""
DRAINING = 0.5
"""A state whose logarithm moves by more in a turn may have decades to fall, and no trend tells how many."""
FEW_BASINS, MOST_BASINS = 200, 2000
"""Basins are joined until they are few, and solved for unless they are more than the most. Fewer would hide
slow modes inside one, and more make the solve cost more than the sweeps."""
MOST_ROUNDS = 40
"""Of joining. A round about halves the open basins, so this is never reached."""
OPEN = 0.01
"""A basin stops growing once less than this share of its flux leaves it. Much more leaves too many basins,
and much less joins them across barriers."""
FAINT = 1e10 * LIGHTEST
"""Occupancies below this are held up by the floor, and cannot be balanced."""


class Balance:
    """Of a chain's Laplacian, whose rows sum to `jumps`."""

    def __init__(self, stiffness: Matrix, jumps: np.ndarray) -> None:
        self.outflow, self.jumps = diagonal(stiffness), jumps
        self.links = scaled(off_diagonal(stiffness), -np.ones(len(self.outflow)))
        self.incoming = transposed(self.links)

    def solved(self, states: np.ndarray, source: np.ndarray) -> np.ndarray:
        """The positive x on `states` whose outflow equals its inflow from them plus `source`.

        Each turn sweeps over the states and then balances the basins. Neither subtracts, and the turns are
        extrapolated relative to x, so light states come out as accurately as heavy ones.
        """
        outflow, own = self.outflow[states], source[states] / self.outflow[states]

        chosen = slice(None) if states.all() else states
        whole = np.zeros(len(states))

        def fed(x: np.ndarray) -> np.ndarray:
            whole[chosen] = x
            return product(self.incoming, whole)[chosen] / outflow

        x = own if own.any() else 1 / outflow
        for turn in range(1, MOST_TURNS):
            start = x = np.maximum(x, LIGHTEST)
            for _ in range(SWEEPS):
                before, x = x, np.maximum(DAMPING * x + (1 - DAMPING) * (fed(x) + own), LIGHTEST)
            if turn in REGROUPINGS:  # the basins settle as x does
                basins, history = _Basins(self, states, x), _Anderson()
            visible = x > FAINT
            imbalance, factors = (x / before - 1) * visible, basins.factors(x, source[states])
            if np.abs(imbalance).max() < BALANCED and np.abs((factors - 1) * visible).max() < 100 * BALANCED:
                return x
            x = np.maximum(x * factors, LIGHTEST)
            x = history.extrapolated(start, x, visible)
        raise ConvergenceError(
            "the stationary distribution did not converge: a state's inflow and outflow still differ by "
            f"{np.abs(imbalance).max():.1g} of them; a small `structure.teleport` makes the chain mix faster"
        )


class _Anderson:
    """Extrapolates a fixed-point iteration from its last turns (Anderson 1965), state by state relatively."""

    def __init__(self) -> None:
        self.turns: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
        self.limit = DRAINING

    def extrapolated(self, start: np.ndarray, image: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """The next x, from the last turn's `start` and its `image`."""
        if np.abs(np.log(image / start) * visible).max() > self.limit:
            self.limit /= 2 if len(self.turns) > 1 else 1  # it began too early
            self.turns.clear()
        self.turns.append((image, image - start))
        if len(self.turns) < 2:
            return image
        images, residuals = (np.array(each) * (visible / image) for each in zip(*self.turns, strict=True))
        changes = np.diff(residuals, axis=0)
        lengths = np.maximum(np.linalg.norm(changes, axis=1), 1e-100)
        gram = changes @ changes.T / np.outer(lengths, lengths)
        mixing = np.linalg.lstsq(gram, changes @ residuals[-1] / lengths, rcond=1e-12)[0] / lengths
        return image * np.clip(1 - mixing @ np.diff(images, axis=0), 0.1, 10)


class _Basins:
    """The chain between sets of states that mix quickly inside (Koury, McAllister and Stewart's aggregation).

    No state's own balance shows that a whole basin is too heavy. The flux that crosses between basins does.
    """

    def __init__(self, chain: Balance, states: np.ndarray, x: np.ndarray) -> None:
        self.states, self.labels = states, _basins(chain.links, _spread(x, states), chain.outflow)
        self.homes, self.count = self.labels[states], int(self.labels[states].max()) + 1
        self.crossing = transform(chain.links, _crossing, self.labels, self.count + 1)
        self.jumps = chain.jumps[states]

    def factors(self, x: np.ndarray, source: np.ndarray) -> np.ndarray:
        """The factors on x that balance the basins."""
        homes, count = self.homes, self.count
        if count > MOST_BASINS:
            return np.ones(len(x))
        members = scaled(indicator(self.labels, count + 1), _spread(x, self.states))
        flux = triple_product(members.T, self.crossing, sp.eye_array(count + 1, format="csr"))[:count]
        between = laplacian(flux[:, :count])
        if source.any():
            leak = np.bincount(homes, x * self.jumps) + flux[:, [count]].toarray()[:, 0]
            factors = factorise(between, leak).solve(np.bincount(homes, source), transpose=True)
        else:
            classes, totals = closed_classes(between), np.bincount(homes, x)
            factors = grounded(between, classes, totals, Sparsity(between)).null_vector()
            factors *= (np.bincount(classes, totals) / np.bincount(classes, totals * factors))[classes]
        return factors[homes]


def _basins(links: Matrix, occupancy: np.ndarray, outflow: np.ndarray) -> np.ndarray:
    """(n,) labels, by Borůvka's rounds: each open basin joins the one that its strongest flux enters.

    States without occupancy all get the last label.
    """
    inside = occupancy > 0
    labels = np.where(inside, np.cumsum(inside) - 1, inside.sum())
    leak = outflow - product(links, inside.astype(float))
    for _ in range(MOST_ROUNDS):
        if (count := int(labels[inside].max()) + 1) <= FEW_BASINS:
            break
        leaving, strongest, targets = stack_rows(links, _ways_out, labels, count).T
        exits = heaviest(labels, occupancy * strongest)[:count]
        is_open = np.bincount(labels, occupancy * (leaving - OPEN * outflow))[:count] > 0
        drains = ~is_open & (np.bincount(labels, occupancy * (leak - OPEN * outflow))[:count] > 0)
        if not is_open.any() and drains.sum() < 2:
            break
        # Dead ends hold nothing back, so they share a basin; an open one would take them in one by one.
        joins = np.flatnonzero(is_open | drains)
        ends = joins, np.where(drains, drains.argmax(), targets[exits].astype(int))[joins]
        mergers = sp.coo_array((np.ones(len(joins)), ends), (count + 1,) * 2)
        labels = connected_components(mergers)[1][labels]
    return labels


def _ways_out(block: sp.csr_array, start: int, labels: np.ndarray, outside: int) -> np.ndarray:
    """For each state: its rate into other basins, its strongest such link, and the basin that this enters."""
    rows, entered = entry_rows(block), labels[block.indices]
    rates = np.where((entered != labels[start + rows]) & (entered != outside), block.data, 0)
    found = np.zeros((3, block.shape[0]))
    found[0] = np.bincount(rows, rates, block.shape[0])
    np.maximum.at(found[1], rows, rates)
    strongest = rates == found[1, rows]
    found[2, rows[strongest]] = entered[strongest]
    return found.T


def _crossing(block: sp.csr_array, start: int, labels: np.ndarray, count: int) -> sp.csr_array:
    """The rates from each state into each other basin."""
    across = kept_entries(block, labels[block.indices] != labels[entry_rows(block, start)])
    return across @ indicator(labels, count)


def _spread(x: np.ndarray, states: np.ndarray) -> np.ndarray:
    whole = np.zeros(len(states))
    whole[states] = x
    return whole
