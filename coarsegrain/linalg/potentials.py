"""The potentials that currents set up in a network: K⁺ F for a symmetric Laplacian, grounded or not.

Read the weights as conductances. Currents F that enter at the nodes then set up the potentials X with K X =
F, which is Kirchhoff's law. A component without a link to ground is *floating*. Its currents must sum to 0,
and its potentials are known only up to a constant, which is chosen to make their mean 0.

Where the factor of K is small, one node of each floating component is held at 0 and the rest are solved for
directly. Elsewhere, conjugate gradients are used. They need only products with K, and they converge although
K is singular, because the currents have no part along its null space. They are preconditioned by K's
diagonal. Where the weights span many decades, the preconditioner also keeps the links of a maximum spanning
tree (Vaidya 1991), so that it knows which nodes are all but short-circuited.

Negative links can make a pivot vanish, so a network that has any is factorised by SuperLU, which exchanges
rows.
"""

from collections.abc import Callable
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import diagonal, indicator, product, row_sums, without_diagonal
from coarsegrain.linalg.blocks import Matrix, is_local
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.factor.laplacian import factorise
from coarsegrain.linalg.pencil import Pencil

Solve = Callable[[np.ndarray], np.ndarray]

RESIDUAL = 1e-7
"""Where conjugate gradients stop. A resistance between near nodes is a small difference of large potentials,
so a looser solve would blur it."""
MOST_STEPS = 20_000
"""Networks that need more steps are ones that can be factorised, so reaching this means a singular matrix."""

_solvers: WeakKeyDictionary[Pencil, Solve] = WeakKeyDictionary()
"""The fit and the experiment solve with the same factor or preconditioner. It is kept for as long as its
pencil lives."""


def potentials(pencil: Pencil, currents: np.ndarray) -> np.ndarray:
    """Solve K X = F.

    Args:
        pencil: A symmetric network, local or sharded. Its links may be negative.
        currents: F, (n, k). They must sum to 0 on each component that has no link to ground.

    Returns:
        X, (n, k), with a weighted mean of 0 on each such component.
    """
    if pencil not in _solvers:
        _solvers[pencil] = _direct_solver(pencil) if pencil.can_be_factored else _iterative_solver(pencil)
    return centred(pencil, _solvers[pencil](currents))


def is_indefinite(pencil: Pencil) -> bool:
    """Whether negative links give a symmetric network a negative rate, so that diffusion on it would blow up.

    By Sylvester's law of inertia, elimination then meets a negative pivot. A network that is too large to
    factorise is not tested.
    """
    if not (pencil.signed and pencil.can_be_factored):
        return False
    # A trace on the diagonal keeps the pivots of zero modes clear of rounding.
    leak = 1e-9 * np.abs(diagonal(pencil.matrix)) + (0 if pencil.ground is None else pencil.ground)
    return not (pencil.factorise(leak).pivots >= 0).all()


def floating(pencil: Pencil) -> np.ndarray:
    """(c,) whether each of the pencil's c components, as `pencil.components` numbers them, has no link to
    ground.
    """
    if pencil.ground is None:
        return np.ones(int(pencil.components.max()) + 1, bool)
    return np.bincount(pencil.components, pencil.ground != 0) == 0


def balanced(pencil: Pencil, currents: np.ndarray) -> np.ndarray:
    """The currents (n, k), with the excess of each ungrounded component drawn from its nodes by mass."""
    parts, weights = pencil.components, pencil.weights
    excess = indicator(parts).T @ currents * floating(pencil)[:, None]
    return currents - excess[parts] * (weights / np.bincount(parts, weights)[parts])[:, None]


def centred(pencil: Pencil, fields: np.ndarray) -> np.ndarray:
    """The fields (n, k) less their weighted mean on each component that has no link to ground."""
    parts, weights = pencil.components, pencil.weights
    means = indicator(parts).T @ (fields * weights[:, None]) / np.bincount(parts, weights)[:, None]
    return fields - (means * floating(pencil)[:, None])[parts]


def pivoting_solver(stiffness: sp.csr_array, pins: np.ndarray) -> Solve:
    """A solver for a symmetric K that may be indefinite.

    Negative links can make a pivot vanish, so this factorisation exchanges rows where it must.

    Args:
        stiffness: K, (n, n) and local.
        pins: The numbers of the nodes that are held at 0.

    Returns:
        A function from currents (n, k) to potentials (n, k).

    Raises:
        ConvergenceError: If K is singular even so.
    """
    from scipy.sparse.linalg import splu

    is_free = np.ones(stiffness.shape[0], bool)
    is_free[pins] = False
    try:
        free = sp.csc_array(stiffness[is_free][:, is_free])
        factor = splu(free, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
    except RuntimeError as failure:
        raise ConvergenceError(
            "the negative links cancel the positive ones exactly, so the network has no steady state"
        ) from failure

    def solve(currents: np.ndarray) -> np.ndarray:
        found = np.zeros(currents.shape)
        found[is_free] = factor.solve(currents[is_free])
        return found

    return solve


def _direct_solver(pencil: Pencil) -> Solve:
    pins = heaviest(pencil.components, pencil.weights)[floating(pencil)]
    if pencil.signed:
        return pivoting_solver(pencil.matrix, pins)
    return (pencil.grounded if pencil.conserving else pencil.factorise(pencil.ground, pins)).solve


def _iterative_solver(pencil: Pencil) -> Solve:
    if is_local(pencil.matrix) and pencil.sparsity.is_stiff and not pencil.signed:
        return partial(_conjugate_gradients, pencil.matrix, _tree_solver(pencil))
    degrees = np.abs(diagonal(pencil.matrix))[:, None]
    inverse = 1 / np.where(degrees != 0, degrees, 1)
    return partial(_conjugate_gradients, pencil.matrix, partial(np.multiply, inverse))


def _tree_solver(pencil: Pencil) -> Solve:
    """Solves with K's diagonal and the links of its heaviest spanning tree, whose factor does not fill in."""
    negated_links = without_diagonal(pencil.matrix)
    tree = minimum_spanning_tree(sp.triu(negated_links))
    tree = sp.csr_array(tree + tree.T)
    leak = row_sums(tree - negated_links) + (0 if pencil.ground is None else pencil.ground)
    return factorise(tree, leak, symmetric=True).solve


def _conjugate_gradients(matrix: Matrix, precondition: Solve, currents: np.ndarray) -> np.ndarray:
    """On all columns in one product a step."""
    found, residuals = np.zeros_like(currents), currents.copy()
    directions = np.ascontiguousarray(precondition(currents))
    squares = np.einsum("ik,ik->k", residuals, directions)
    small_enough = RESIDUAL**2 * squares
    for _ in range(MOST_STEPS):
        active = squares > small_enough  # a column that has converged takes steps of length 0
        if not active.any():
            return found
        images = product(matrix, directions)
        curvatures = np.einsum("ik,ik->k", directions, images)
        lengths = np.divide(squares, curvatures, out=np.zeros_like(squares), where=active)
        found += lengths * directions
        residuals -= lengths * images

        scaled = precondition(residuals)
        new_squares = np.einsum("ik,ik->k", residuals, scaled)
        momentum = np.divide(new_squares, squares, out=np.zeros_like(squares), where=active)
        directions *= momentum
        directions += scaled
        squares = new_squares
    raise ConvergenceError(f"the potentials had not converged after {MOST_STEPS:,} steps")
