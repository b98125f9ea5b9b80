"""An eigenvector's values on some nodes follow from its values on the others."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, gmres, splu

from coarsegrain.core.errors import ConvergenceError
from coarsegrain.spectrum.problem import Eigenproblem

LIGHT = 1e-4
DIRECT_SIZE = 2000


def complete(problem: Eigenproblem, rate: complex, vector: np.ndarray, unknown: np.ndarray) -> None:
    """Set vector[unknown] so that K v = μ diag(w) v holds there.

    If μ is an eigenvalue there too, the matrix may be defective. As in LAPACK, a nudged μ then gives
    the eigenvector that does exist.
    """
    vector[unknown] = 0
    rate = rate if rate.imag else rate.real
    weights, middles = problem.weights[unknown], problem.diagonal[unknown]
    scale = np.abs(middles) + abs(rate) * weights
    scale = np.where(scale > 0, scale, problem.radius * weights)
    known = -problem.apply(vector[:, None])[unknown, 0] / scale
    known = known if known.imag.any() else known.real
    local = sp.issparse(problem.matrix) and problem.pencil.jumps is None
    if not local or len(unknown) > DIRECT_SIZE:
        padded = np.zeros((problem.size, 1), np.result_type(known, rate, problem.matrix.dtype))

        def shifted(values: np.ndarray) -> np.ndarray:
            padded[unknown, 0] = values
            return (problem.apply(padded)[unknown, 0] - rate * weights * values) / scale

        operator = LinearOperator((len(unknown),) * 2, shifted, dtype=padded.dtype)
        vector[unknown], failed = gmres(operator, known, rtol=1e-11, restart=40, maxiter=3 if local else 50)
        if not failed:
            return
    if local:
        block = sp.diags_array(1 / scale) @ (
            problem.matrix[unknown][:, unknown] - sp.diags_array(rate * weights)
        )
        for nudge in (1e-14, 1e-11, 1e-8):
            try:
                nudged = sp.csc_array(block + nudge * sp.eye_array(len(unknown)), dtype=vector.dtype)
                values = splu(nudged).solve(known.astype(vector.dtype))
            except RuntimeError:
                continue
            if np.abs(values).max() < 1e140:
                vector[unknown] = values
                return
    raise ConvergenceError(f"the eigenvector of the rate {rate:.6g} could not be extended to every node")


def mend_light_states(problem: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> None:
    """Solvers measure errors with the weights, and so leave noise on states that weigh next to nothing."""
    weights = problem.weights
    if weights.min() > LIGHT**2 * weights.max():
        return
    for rate, vector in zip(rates, vectors.T, strict=True):
        errors = np.abs(problem.apply(vector[:, None])[:, 0] - rate * weights * vector)
        if np.any(errors > 1e-7 * np.abs(vector).max() * (np.abs(problem.diagonal) + abs(rate) * weights)):
            seen = np.abs(vector) * problem.roots
            faint = problem.roots < np.sqrt(LIGHT) * problem.roots[seen.argmax()]
            unknown = np.flatnonzero(faint & (seen < np.sqrt(LIGHT) * seen.max()))
            if len(unknown):
                complete(problem, rate, vector, unknown)
