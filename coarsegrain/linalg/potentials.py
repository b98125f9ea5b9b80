"""The potentials that currents set up in a graph: K⁺ F for a symmetric Laplacian, local or sharded."""

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import diagonal, indicator, product
from coarsegrain.linalg.pencil import Pencil

RESIDUAL = 1e-6
MOST_STEPS = 20_000


def potentials(pencil: Pencil, currents: np.ndarray) -> np.ndarray:
    """X (n, k) with K X = F and a weighted mean of 0 on each component, on which F must sum to 0."""
    if pencil.can_be_factored:
        return centred(pencil, pencil.grounded.solve(currents))
    return centred(pencil, _conjugate_gradients(pencil, currents))


def centred(pencil: Pencil, fields: np.ndarray) -> np.ndarray:
    """The fields (n, k) less their weighted mean on each component."""
    parts, weights = pencil.components, pencil.weights
    means = indicator(parts).T @ (fields * weights[:, None]) / np.bincount(parts, weights)[:, None]
    return fields - means[parts]


def _conjugate_gradients(pencil: Pencil, currents: np.ndarray) -> np.ndarray:
    """With Jacobi's preconditioner, on all columns in one product a step."""
    degrees = diagonal(pencil.matrix)[:, None]
    inverse = 1 / np.where(degrees > 0, degrees, 1)
    found, residuals, directions = np.zeros_like(currents), currents.copy(), inverse * currents
    squares = first = np.einsum("ik,ik->k", residuals, directions)
    for _ in range(MOST_STEPS):
        if not (active := squares > RESIDUAL**2 * first).any():
            return found
        images = product(pencil.matrix, directions)
        lengths = active * squares / np.where(active, np.einsum("ik,ik->k", directions, images), 1)
        found += lengths * directions
        residuals -= lengths * images
        scaled, before = inverse * residuals, np.where(active, squares, np.inf)
        squares = np.einsum("ik,ik->k", residuals, scaled)
        directions = scaled + squares / before * directions
    raise ConvergenceError(f"the potentials had not converged after {MOST_STEPS:,} steps")
