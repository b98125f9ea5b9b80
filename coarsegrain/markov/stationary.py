"""Where a chain spends its time: stationary masses, and expected visits to transient states.

The masses solve π (I − P) = 0, and the visits from a start s solve v (I − P) = s. They may span hundreds of
decades, and each must be right relative to itself, so no method here subtracts. A reversible chain has them
as ratios along a spanning tree (detailed balance). Another is factorised by state reduction (Grassmann,
Taksar and Heyman 1985) or, if that would fill in, iterated (`balance.py`).

Each function takes the chain as its Laplacian: I − P or −Q, with the diagonal summed from the links.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import transposed_product
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.closed_classes import TRANSIENT, off_diagonal
from coarsegrain.linalg.eigen.balancing import detailed_balance
from coarsegrain.linalg.factor.laplacian import Factor, factorise, grounded
from coarsegrain.linalg.factor.ordering import Sparsity
from coarsegrain.markov.balance import LIGHTEST, Balance


@dataclass(frozen=True, eq=False)
class Stationary:
    """Where a chain of n states spends its time."""

    masses: np.ndarray
    """(n,) the stationary distribution: closed classes mixed by absorption probability, 0 elsewhere."""
    weights: np.ndarray
    """(n,) the masses, and on transient states the expected visits (or time)."""
    method: str
    """How the masses were found, for the report."""
    factor: Factor | None = None
    """The factors that gave it, with one heavy state of each closed class pinned."""


def long_run(
    stiffness: Matrix, classes: np.ndarray, shape: np.ndarray | None = None, start: np.ndarray | None = None
) -> Stationary:
    """The masses and visits of a chain of n states.

    Args:
        stiffness: (n, n) its Laplacian.
        classes: (n,) each state's closed class, or `TRANSIENT`.
        shape: (n,) the stationary distribution up to a factor on each class, if known. No state may then be
            transient.
        start: (n,) the distribution at time 0, by default uniform.

    Raises:
        ConvergenceError: If the iteration does not converge, or the visits overflow.
    """
    start = np.full(len(classes), 1 / len(classes)) if start is None else start
    recurrent, factor, method = classes != TRANSIENT, None, "symmetry"
    if shape is None and isinstance(stiffness, sp.csr_array):
        links = abs(off_diagonal(stiffness))
        if (logs := detailed_balance(links, classes)) is not None:
            shape, method = np.exp(logs), "detailed balance"
        elif not (sparsity := Sparsity(stiffness)).fills_in:
            guess = links.sum(axis=0) / (links.sum(axis=1) + 1e-16 * links.data.max())
            factor, method = grounded(stiffness, classes, guess, sparsity), "elimination"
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
    return Stationary(masses, np.where(recurrent, masses, shape), method, factor)


def teleported(stiffness: Matrix, jumps: np.ndarray) -> Stationary:
    """The masses of a chain that also jumps to a uniformly drawn state, as in PageRank.

    Each jump starts the walk afresh, so the masses are the visits between two jumps, normalised.

    Args:
        stiffness: (n, n) the Laplacian of the links, plus diag(jumps).
        jumps: (n,) the rate at which each state jumps.
    """
    start = np.full(len(jumps), 1 / len(jumps))
    if isinstance(stiffness, sp.csr_array) and not (sparsity := Sparsity(stiffness)).fills_in:
        factor = factorise(stiffness, jumps, sparsity=sparsity)
        visits, method = factor.solve(start, transpose=True), "elimination"
    else:
        visits, method = Balance(stiffness, jumps).solved(np.ones(len(jumps), bool), start), "iteration"
    return Stationary(visits / visits.sum(), visits / visits.sum(), method)


def _by_iteration(stiffness: Matrix, classes: np.ndarray, start: np.ndarray) -> np.ndarray:
    balance, shape = Balance(stiffness, np.zeros(len(classes))), np.ones(len(classes))
    transient = classes == TRANSIENT
    for states, source in ((~transient & (balance.outflow > 0), 0 * start), (transient, start)):
        if states.any():
            shape[states] = balance.solved(states, source)
    return shape
