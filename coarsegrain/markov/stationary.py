"""Where a chain spends its time: stationary masses, and expected visits to transient states.

Each function takes the chain as its Laplacian: I − P or −Q, with the diagonal summed from the links.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import LinearOperator, gcrotmk

from coarsegrain.core.algebra import (
    diagonal,
    indicator,
    laplacian,
    product,
    sandwich,
    scaled,
    transposed_product,
)
from coarsegrain.core.blocks import Matrix, transform, transposed
from coarsegrain.core.data import Pencil
from coarsegrain.core.errors import ConvergenceError
from coarsegrain.spectrum.classes import TRANSIENT, closed_classes, entry_rows, kept_entries, links_of
from coarsegrain.spectrum.connectivity import heaviest
from coarsegrain.spectrum.factor import Factor, factorise, fills_in, grounded, share

LIGHTEST = 1e-280
"""Smaller masses are raised to this, so that every weight is a usable number."""
BALANCED = 1e-12
"""An iteration ends once each state's inflow and outflow differ by this share."""
WEAK = 1e-4
"""A link with less than this share of its state's outflow hardly shows in that state's balance."""
MOST_BLOCKS = 2000


@dataclass(frozen=True, eq=False)
class LongRun:
    masses: np.ndarray
    """(n,) the stationary distribution: closed classes mixed by absorption probability, 0 elsewhere."""
    weights: np.ndarray
    """(n,) the masses, and on transient states the expected visits (or time)."""
    method: str
    factor: Factor | None = None
    """The factors that gave it, with one heavy state of each closed class pinned."""


def long_run(
    stiffness: Matrix, classes: np.ndarray, shape: np.ndarray | None = None, start: np.ndarray | None = None
) -> LongRun:
    """From the distribution `start`, by default uniform.

    `shape`, if known, is the stationary distribution up to a factor on each class. All must then be closed.
    """
    start = np.full(len(classes), 1 / len(classes)) if start is None else start
    recurrent, factor, method = classes != TRANSIENT, None, "symmetry"
    if shape is None and isinstance(stiffness, sp.csr_array):
        guess, exact = _detailed_balance(abs(links_of(stiffness)), classes)
        if exact:
            shape, method = guess, "detailed balance"
        elif not fills_in(stiffness):
            factor, method = _pinned_factor(stiffness, classes, guess), "elimination"
            shape = factor.null_vector()
            if not recurrent.all():
                shape[~recurrent] = factor.solve(start, transpose=True)[~recurrent]
    if shape is None:
        shape, method = _by_iteration(stiffness, classes, start), "iteration"
    if not np.isfinite(shape).all():
        raise ConvergenceError(
            "the time spent in the chain's states spans more than double precision can hold"
        )
    arrivals = (
        start if recurrent.all() else start - transposed_product(stiffness, np.where(recurrent, 0, shape))
    )
    shares, totals = (np.bincount(classes[recurrent], part[recurrent]) for part in (arrivals, shape))
    masses = np.where(recurrent, np.maximum(shape * (shares / shares.sum() / totals)[classes], LIGHTEST), 0)
    return LongRun(masses, np.where(recurrent, masses, shape), method, factor)


def teleported(stiffness: Matrix, jumps: np.ndarray) -> LongRun:
    """Of the chain that jumps to a uniformly drawn state at the rates `jumps`: the rows' sums."""
    start = np.full(len(jumps), 1 / len(jumps))
    if isinstance(stiffness, sp.csr_array) and not fills_in(stiffness):
        visits, method = factorise(stiffness, jumps).solve(start, transpose=True), "elimination"
    else:
        visits, method = _Balance(stiffness, jumps).solved(np.ones(len(jumps), bool), start), "iteration"
    return LongRun(visits / visits.sum(), visits / visits.sum(), method)


def _detailed_balance(links: sp.csr_array, classes: np.ndarray) -> tuple[np.ndarray, bool]:
    """The masses that balance each link of a spanning forest, and whether they balance all links."""
    reverse = links.T.tocsr()
    if not (np.array_equal(links.indptr, reverse.indptr) and np.array_equal(links.indices, reverse.indices)):
        return reverse.sum(axis=1) / (links.sum(axis=1) + 1e-16 * links.data.max()), False
    rows, climbs = entry_rows(links), np.log(reverse.data) - np.log(links.data)
    roots = heaviest(classes, np.zeros(len(classes)))
    above = dijkstra(links, indices=roots, min_only=True, unweighted=True, return_predecessors=True)[1]
    above[roots] = roots
    logs, in_tree = np.zeros(len(classes)), links.indices == above[rows]
    logs[rows[in_tree]] = climbs[in_tree]
    while not np.array_equal(further := above[above], above):
        logs, above = logs + logs[above], further
    mismatch = np.abs(logs[rows] - logs[links.indices] - climbs).max(initial=0)
    return np.exp(logs - logs[heaviest(classes, logs)][classes]), bool(mismatch < 1e-11)


def _pinned_factor(stiffness: sp.csr_array, classes: np.ndarray, guess: np.ndarray) -> Factor:
    """`grounded` moves the pins if the guess put one on a light state."""
    pencil = Pencil(stiffness, np.ones(len(classes)), False, "smallest", conserving=True)
    share(pencil, factorise(stiffness, pinned=heaviest(classes, guess)))
    return grounded(pencil, classes)


def _by_iteration(stiffness: Matrix, classes: np.ndarray, start: np.ndarray) -> np.ndarray:
    balance, shape = _Balance(stiffness, np.zeros(len(classes))), np.ones(len(classes))
    transient = classes == TRANSIENT
    for states, source in ((~transient & (balance.outflow > 0), 0 * start), (transient, start)):
        if states.any():
            shape[states] = balance.solved(states, source)
    return shape


class _Balance:
    """Finds the occupancies at which each state's inflow equals its outflow, by products on row blocks."""

    def __init__(self, stiffness: Matrix, jumps: np.ndarray) -> None:
        self.outflow, self.jumps = diagonal(stiffness), jumps
        self.links = scaled(links_of(stiffness), -np.ones(len(self.outflow)))
        self.incoming = transposed(self.links)
        strong = transform(self.links, _strong_links, by_row=[self.outflow])
        self.blocks = closed_classes(strong) if strong.nnz < self.links.nnz else None

    def solved(self, states: np.ndarray, source: np.ndarray) -> np.ndarray:
        """The positive x on `states` whose outflow equals its inflow from them plus `source`.

        Each round solves for a correction relative to the last x, so that light states count like heavy ones.
        """
        outflow, spread = self.outflow[states], np.zeros(len(states))

        def fed(x: np.ndarray) -> np.ndarray:
            spread[states] = x
            return product(self.incoming, spread)[states] / outflow

        own = source[states] / outflow
        x = own if own.any() else 1 / outflow
        for _ in range(60):
            for _ in range(8):
                x = np.maximum(0.1 * x + 0.9 * (fed(x) + own), LIGHTEST)
            factors = self._block_factors(states, x, source)
            x = x * factors
            imbalance = np.where(x > 1e10 * LIGHTEST, (fed(x) + own) / x - 1, 0)
            if np.abs(imbalance).max() < BALANCED and np.abs(factors - 1).max() < 100 * BALANCED:
                return x
            relative = LinearOperator((len(x),) * 2, lambda y, x=x: y - fed(x * y) / x, dtype=float)
            step = gcrotmk(relative, imbalance, rtol=1e-5, atol=BALANCED / 10, maxiter=60, m=20, k=8)[0]
            x = x * np.maximum(1 + step, 1e-6)
        raise ConvergenceError(
            "the stationary distribution did not converge: a state's inflow and outflow still differ by "
            f"{np.abs(imbalance).max():.1g} of them; a small `structure.teleport` makes the chain mix faster"
        )

    def _block_factors(self, states: np.ndarray, x: np.ndarray, source: np.ndarray) -> np.ndarray:
        """What each weakly coupled block's occupancy must be scaled by to balance the flux between blocks.

        No state's own balance shows an error in these (Koury, McAllister and Stewart's aggregation step).
        """
        if self.blocks is None:
            return np.ones(len(x))
        blocks = np.unique(self.blocks[states], return_inverse=True)[1]
        count = int(blocks.max()) + 1
        if count > MOST_BLOCKS:
            return np.ones(len(x))
        labels, occupancy = np.full(len(states), count), np.zeros(len(states))
        labels[states], occupancy[states] = blocks, x
        members = indicator(labels, count + 1)
        flux = sandwich(scaled(members, occupancy).T, self.links, members.T)[:count]
        between = laplacian(flux[:, :count])
        if source.any():
            leak = np.bincount(blocks, x * self.jumps[states]) + flux[:, [count]].toarray()[:, 0]
            return factorise(between, leak).solve(np.bincount(blocks, source[states]), transpose=True)[blocks]
        classes = closed_classes(between)
        factors = _pinned_factor(between, classes, np.ones(count)).null_vector()
        totals = np.bincount(blocks, x)
        kept = np.bincount(classes, totals) / np.bincount(classes, totals * factors)
        return (factors * kept[classes])[blocks]


def _strong_links(block: sp.csr_array, start: int, outflow: np.ndarray) -> sp.csr_array:
    return kept_entries(block, block.data > WEAK * outflow[entry_rows(block)])
