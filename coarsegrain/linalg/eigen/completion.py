"""An eigenvector's values on some nodes follow from its values on the others."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator, gmres, splu

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.algebra import plus_diagonal, scaled
from coarsegrain.linalg.eigen.problem import Eigenproblem
from coarsegrain.linalg.factor.ordering import Sparsity

FAINT = 1e-2
DIRECT_SIZE = 2000
TRIANGULAR_PIECE = 200
NUDGE = 1e-14


def extend(
    problem: Eigenproblem,
    rates: np.ndarray,
    vectors: np.ndarray,
    columns: np.ndarray,
    unknown: np.ndarray,
    pieces: np.ndarray,
) -> None:
    """`complete`, where a node's value depends only on nodes with the same or a higher number in `pieces`.

    Small pieces together make a nearly triangular system, and each large one is solved alone. Along a one-way
    path a vector may grow past any float; it is then extended by halves, and scaled down.
    """
    unknown = unknown[np.argsort(pieces[unknown], kind="stable")]
    own = pieces[unknown]
    cuts = np.flatnonzero(np.bincount(own) > TRIANGULAR_PIECE)
    if own[0] == own[-1] or not len(cuts):
        try:
            complete(problem, rates, vectors, columns, unknown, None if len(cuts) else "NATURAL")
            return
        except ConvergenceError:
            if own[0] == own[-1]:
                raise
            vectors[np.ix_(unknown, columns)], cuts = 0, own
    middle = cuts[len(cuts) // 2]
    for part in (own > middle, own == middle, own < middle):
        if part.any():
            extend(problem, rates, vectors, columns, unknown[part], pieces)
            vectors[:, columns] /= np.abs(vectors[:, columns]).max(axis=0)


def complete(
    problem: Eigenproblem,
    rates: np.ndarray,
    vectors: np.ndarray,
    columns: Iterable[int],
    unknown: np.ndarray,
    order: str | None,
) -> None:
    """Set the rows `unknown` of these columns of `vectors` so that K v = μ diag(w) v holds there.

    `order` is one of SuperLU's under which the system is known to factorise cheaply, if there is one.
    """
    weights, middles = problem.weights[unknown], problem.diagonal[unknown]
    if sp.issparse(problem.matrix) and problem.pencil.jumps is None:
        rows = problem.matrix[unknown]
        square = rows[:, unknown]
    else:
        rows = LinearOperator(
            (len(unknown), problem.size),
            lambda v: problem.apply(v.reshape(-1, 1))[unknown],
            dtype=vectors.dtype,
        )
        square = rows @ aslinearoperator(sp.eye_array(problem.size, format="csc")[:, unknown])
    for column in columns:
        rate, vector = rates[column], vectors[:, column].copy()
        if not rate.imag and not vector.imag.any():
            rate, vector = rate.real, vector.real
        vector[unknown] = 0
        scale = np.abs(middles) + abs(rate) * weights
        scale = np.where(scale > 0, scale, problem.radius * weights)
        vectors[unknown, column] = _solve(square, rate * weights, scale, -(rows @ vector) / scale, order)


def _solve(
    square: Any, shifts: np.ndarray, scale: np.ndarray, known: np.ndarray, order: str | None
) -> np.ndarray:
    """x with (square − diag(shifts)) x / scale = known.

    If that is singular, the whole matrix may be defective. As in LAPACK, a nudged shift then gives
    the eigenvector that does exist.
    """
    size, local = len(known), sp.issparse(square)
    if not known.any():
        return known
    if not local or (size > DIRECT_SIZE and not order):
        operator = LinearOperator(
            (size, size), lambda x: (square @ x - shifts * x) / scale, dtype=known.dtype
        )
        values, failed = gmres(operator, known, rtol=1e-11, restart=30, maxiter=1)
        if failed and (not local or Sparsity(square).fills_in):
            values, failed = gmres(operator, known, values, rtol=1e-11, restart=60, maxiter=50)
        if not failed:
            return values
    if local:
        block = scaled(plus_diagonal(square, NUDGE * scale - shifts), 1 / scale)
        with suppress(RuntimeError):  # SuperLU calls an underflowing pivot singular
            values = splu(sp.csc_array(block, dtype=known.dtype), order).solve(known)
            if np.abs(values).max() < 1e140:
                return values
    raise ConvergenceError("an eigenvector could not be extended to every node; try fewer modes")


def mend_light_states(problem: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> None:
    """Solvers measure errors with the weights, and so leave noise on states that weigh next to nothing."""
    weights, roots = problem.weights, problem.roots
    if roots.min() > FAINT**2 * roots.max():
        return
    matrix = problem.pencil.matrix
    order = "COLAMD" if sp.issparse(matrix) and not problem.pencil.sparsity.fills_in else None

    def mend(column: int) -> None:
        rate, vector = rates[column], vectors[:, column].copy()
        errors = np.abs(problem.apply(vector[:, None])[:, 0] - rate * weights * vector)
        seen, scale = np.abs(vector) * roots, np.abs(problem.diagonal) + abs(rate) * weights
        peak = seen.argmax()
        noisy = errors > 1e-7 * np.maximum(np.abs(vector), abs(vector[peak])) * scale
        lightest_kept = min(FAINT * roots[peak], 10 * roots[noisy].max(initial=0))
        if len(unknown := np.flatnonzero((roots < lightest_kept) & (seen < FAINT * seen[peak]))):
            complete(problem, rates, vectors, [column], unknown, order)

    parallel_map(mend, range(len(rates)))
