"""Where a chain spends its time, from a uniform start: stationary masses and expected visits."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import LinearOperator, gcrotmk

from coarsegrain.core.algebra import product, row_sums, transposed_product
from coarsegrain.core.blocks import Matrix, transposed
from coarsegrain.core.errors import ConvergenceError
from coarsegrain.markov.classes import TRANSIENT, best_of_each, entry_rows
from coarsegrain.markov.elimination import Elimination
from coarsegrain.markov.ordering import elimination_order

LIGHTEST = 1e-290
"""Masses below this share of the largest are raised to it, so that every weight is a usable number."""
BALANCED = 1e-12
"""An iteration ends once each state's inflow and outflow differ by this share."""


@dataclass(frozen=True, eq=False)
class LongRun:
    masses: np.ndarray
    """(n,) the stationary distribution: closed classes mixed by absorption probability, 0 elsewhere."""
    weights: np.ndarray
    """(n,) the masses, and on transient states the expected visits (or time)."""
    method: str
    elimination: Elimination | None = None
    """The factors that gave it, with one heavy state of each closed class pinned."""


def long_run(links: Matrix, classes: np.ndarray, shape: np.ndarray | None = None) -> LongRun:
    """`shape` is the stationary distribution up to a factor on each class, if all are closed and it is known."""
    recurrent, elimination, method = classes != TRANSIENT, None, "degrees"
    if shape is None and isinstance(links, sp.csr_array):
        guess, exact = _detailed_balance(links, classes)
        if exact and recurrent.all():
            shape, method = guess, "detailed balance"
        elif (order := elimination_order(links)) is not None:
            (shape, elimination), method = _by_elimination(links, classes, order, guess), "elimination"
    if shape is None:
        shape, method = _by_iteration(links, recurrent), "iteration"
    arrivals = np.full(len(classes), 1 / len(classes))
    if not recurrent.all():
        arrivals += transposed_product(links, np.where(recurrent, 0, shape))
    shares, totals = (np.bincount(classes[recurrent], part[recurrent]) for part in (arrivals, shape))
    weights = np.where(recurrent, shape / totals[classes] * (shares / shares.sum())[classes], 0)
    masses = np.where(recurrent, np.maximum(weights, LIGHTEST), 0)
    return LongRun(masses, np.where(recurrent, masses, shape), method, elimination)


def teleported(links: Matrix, jumps: np.ndarray) -> LongRun:
    """Of the chain that also jumps from state i to a uniformly drawn one at the rate `jumps[i]`."""
    n = len(jumps)
    start = np.full(n, 1 / n)
    if isinstance(links, sp.csr_array) and (order := elimination_order(links)) is not None:
        elimination = Elimination(links, order, jumps)
        visits = elimination.solve(start[:, None], transpose=True)[:, 0]
        return LongRun(visits / visits.sum(), visits / visits.sum(), "elimination", elimination)
    visits = _balanced(transposed(links), row_sums(links) + jumps, np.ones(n, bool), start)
    return LongRun(visits / visits.sum(), visits / visits.sum(), "iteration")


def _detailed_balance(links: sp.csr_array, classes: np.ndarray) -> tuple[np.ndarray, bool]:
    """The masses that balance each link of a spanning forest, and whether they balance all links."""
    reverse = links.T.tocsr()
    if not (np.array_equal(links.indptr, reverse.indptr) and np.array_equal(links.indices, reverse.indices)):
        return (reverse.sum(axis=1) + LIGHTEST) / (links.sum(axis=1) + 1e-16 * links.data.max()), False
    rows, climbs = entry_rows(links), np.log(reverse.data) - np.log(links.data)
    roots = best_of_each(classes, np.zeros(len(classes)))
    above = dijkstra(links, indices=roots, min_only=True, unweighted=True, return_predecessors=True)[1]
    above[roots] = roots
    logs, in_tree = np.zeros(len(classes)), links.indices == above[rows]
    logs[rows[in_tree]] = climbs[in_tree]
    while not np.array_equal(further := above[above], above):
        logs, above = logs + logs[above], further
    mismatch = np.abs(logs[rows] - logs[links.indices] - climbs).max(initial=0)
    return np.exp(logs - logs[best_of_each(classes, logs)][classes]), bool(mismatch < 1e-11)


def _by_elimination(
    links: sp.csr_array, classes: np.ndarray, order: np.ndarray, guess: np.ndarray
) -> tuple[np.ndarray, Elimination]:
    """Pin a state of each class and solve for the rest. A light pin could overflow, so it is replaced."""
    n, recurrent = len(classes), classes != TRANSIENT
    for _ in range(50):
        pins = np.zeros(n)
        pins[best_of_each(classes, guess)] = 1
        elimination = Elimination(links, order[pins[order] == 0])
        sources = np.column_stack([pins @ links, np.full(n, 1 / n)])
        relative, visits = elimination.solve(sources, transpose=True).T
        guess = np.where(recurrent, relative + pins, 0)
        if guess.max() < 1e4:
            return np.where(recurrent, guess, visits), elimination
        guess = np.nan_to_num(guess, nan=0, posinf=np.inf)
    raise ConvergenceError("the stationary masses span more decades than double precision can hold")


def _by_iteration(links: Matrix, recurrent: np.ndarray) -> np.ndarray:
    incoming, outflow, n = transposed(links), row_sums(links), len(recurrent)
    moving = recurrent & (outflow > 0)
    shape = np.ones(n)
    for states, source in ((moving, np.zeros(n)), (~recurrent, np.full(n, 1 / n))):
        if states.any():
            shape[states] = _balanced(incoming, outflow, states, source)
    return shape


def _balanced(incoming: Matrix, outflow: np.ndarray, states: np.ndarray, source: np.ndarray) -> np.ndarray:
    """The positive x on `states` whose outflow equals its inflow from them plus `source`.

    Each round solves for the correction relative to the last x, so that light states count like heavy ones.
    """
    outflow, source, spread = outflow[states], source[states], np.zeros(len(states))

    def fed(x: np.ndarray) -> np.ndarray:
        spread[states] = x
        return product(incoming, spread)[states] / outflow

    x, own = (source + (not source.any())) / outflow, source / outflow
    for _ in range(40):
        for _ in range(8):
            x = np.maximum(0.1 * x + 0.9 * (fed(x) + own), LIGHTEST)
        imbalance = np.where(x > 1e10 * LIGHTEST, (fed(x) + own) / x - 1, 0)
        if np.abs(imbalance).max() < BALANCED:
            return x
        relative = LinearOperator((len(x),) * 2, lambda y, x=x: y - fed(x * y) / x, dtype=float)
        step = gcrotmk(relative, imbalance, rtol=1e-7, atol=BALANCED / 10, maxiter=60, m=20, k=8)[0]
        x = x * np.maximum(1 + step, 1e-6)
    raise ConvergenceError(
        f"the stationary distribution did not converge: a state's inflow and outflow still differ by "
        f"{np.abs(imbalance).max():.1g} of them. A small `structure.teleport` makes the chain mix faster"
    )
