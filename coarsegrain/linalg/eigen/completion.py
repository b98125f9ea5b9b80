"""An eigenvector's values on some nodes, from its values on the others.

Split the nodes into known ones, k, and unknown ones, u. The rows u of K v = μ W v then read

    (K_uu − μ W_u) v_u = −K_uk v_k,

a sparse linear system, which is regular unless μ is also a rate of the unknown nodes alone. The eigen step
needs this wherever a solver cannot see part of a vector: on the nodes outside the piece that it solved, on
states that weigh next to nothing, and where balancing has scaled a vector's tail down into the rounding.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator, gmres

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.algebra import plus_diagonal, scaled
from coarsegrain.linalg.eigen.inverses import PivotedFactor
from coarsegrain.linalg.eigen.problem import Eigenproblem, Solution
from coarsegrain.linalg.factor.ordering import Sparsity

FAINT = 1e-2
"""A vector is solved for only where, in the solver's norm, it is below this share of its peak. With a larger
share the unknown nodes would hold the mode itself, and their system would be singular."""
NOISY = 1e-7
"""A state's value is noise if its own equation fails by this share. Converged vectors stay below it."""
CLEAR = 1e-3
"""Of a balanced vector, values above this share of the peak keep six digits at the solvers' tolerance."""
DIRECT_SIZE = 2000
"""Up to this many unknowns SuperLU is fast however the system fills in. Beyond it, GMRES goes first."""
TRIANGULAR_PIECE = 200
"""In their natural order, pieces fill in only within themselves. A larger one needs an ordering of its
own."""
LARGEST = 1e140
"""A larger value counts as an overflow, since lengths are summed from squares."""
NUDGE = 1e-14
"""Moves a shift off an exact eigenvalue: more than rounding would, but too little to change a result."""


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
    large = np.flatnonzero(np.bincount(own) > TRIANGULAR_PIECE)
    if own[0] == own[-1]:
        complete(problem, rates, vectors, columns, unknown, None if len(large) else "NATURAL")
        return
    if len(large):
        middle = large[len(large) // 2]
    else:
        with suppress(ConvergenceError):
            complete(problem, rates, vectors, columns, unknown, "NATURAL")
            return
        vectors[np.ix_(unknown, columns)] = 0
        middle = own[len(own) // 2]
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
    if problem.local and not problem.teleportation:
        rows = problem.matrix[unknown]
        square = rows[:, unknown]
    else:
        shape = len(unknown), problem.size
        rows = LinearOperator(shape, lambda v: problem.apply(v.reshape(-1, 1))[unknown], dtype=vectors.dtype)
        square = rows @ aslinearoperator(sp.eye_array(problem.size, format="csc")[:, unknown])
    for column in columns:
        rate, vector = rates[column], vectors[:, column].copy()
        if not rate.imag and not vector.imag.any():
            rate, vector = rate.real, vector.real
        vector[unknown] = 0
        scale = np.abs(middles) + abs(rate) * weights
        scale = np.where(scale > 0, scale, problem.radius * weights)
        vectors[unknown, column] = _solve(square, rate * weights, scale, -(rows @ vector) / scale, order)


def mend_light_states(problem: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> None:
    """Solve in place for the noisy values of right vectors on states that weigh next to nothing.

    Solvers measure errors in the weighted norm, which hardly sees those states.
    """
    weights, roots = problem.weights, problem.roots
    if roots.min() > FAINT**2 * roots.max():
        return
    order = _cheap_order(problem)

    def mend(column: int) -> None:
        rate, vector = rates[column], vectors[:, column].copy()
        errors = np.abs(problem.apply(vector[:, None])[:, 0] - rate * weights * vector)
        seen, scale = np.abs(vector) * roots, np.abs(problem.diagonal) + abs(rate) * weights
        peak = seen.argmax()
        noisy = errors > NOISY * np.maximum(np.abs(vector), abs(vector[peak])) * scale
        lightest_kept = min(FAINT * roots[peak], 10 * roots[noisy].max(initial=0))
        unknown = np.flatnonzero((roots < lightest_kept) & (seen < FAINT * seen[peak]))
        if not len(unknown):
            return
        values = _by_own_factor(problem, rate, vector, unknown)
        if values is None:
            complete(problem, rates, vectors, [column], unknown, order)
        else:
            vectors[unknown, column] = values

    mirrored = [column for column in range(1, len(rates)) if _mirrors_the_one_before(rates, vectors, column)]
    parallel_map(mend, [column for column in range(len(rates)) if column not in mirrored])
    for column in mirrored:
        vectors[:, column] = vectors[:, column - 1].conj()


def _mirrors_the_one_before(rates: np.ndarray, vectors: np.ndarray, column: int) -> bool:
    if not rates[column].imag or rates[column] != rates[column - 1].conjugate():
        return False
    return np.array_equal(vectors[:, column], vectors[:, column - 1].conj())


def _by_own_factor(
    problem: Eigenproblem, rate: complex, vector: np.ndarray, unknown: np.ndarray
) -> np.ndarray | None:
    """A real right vector's values on the unknown nodes of a Laplacian, by the pencil's own ordering.

    With the other nodes pinned, that takes a fraction of SuperLU's time. It exchanges no rows, which is safe
    if the walk leaves the unknown nodes faster than the mode decays, and mostly harmless if not. So the
    values are checked row by row.
    """
    if rate.imag or vector.imag.any() or not problem.laplacian or not problem.local or problem.teleportation:
        return None
    if not problem.pencil.sparsity.has_factor:
        return None
    known, is_known = vector.real.copy(), np.ones(problem.size, bool)
    known[unknown], is_known[unknown] = 0, False
    leak = 0 if problem.leak is None else problem.leak
    factor = problem.pencil.factorise(leak - rate.real * problem.weights, np.flatnonzero(is_known))
    values = factor.solve(-(problem.matrix @ known))
    if not np.abs(values).max() < LARGEST:
        return None
    whole, shifts = known + values, rate.real * problem.weights
    errors = np.abs(problem.matrix @ whole - shifts * whole)
    sizes = abs(problem.matrix) @ np.abs(whole) + np.abs(shifts * whole)
    return values[unknown] if np.all(errors[unknown] <= NOISY * sizes[unknown]) else None


def unbalanced_vectors(
    problem: Eigenproblem, balanced: Eigenproblem, found: Solution, logs: np.ndarray
) -> np.ndarray:
    """(n, k) the problem's vectors D u / √w, from the vectors u of `balanced`, for D = exp(logs).

    Where u is only noise and D would magnify it, they are solved for.
    """
    vectors = np.zeros(found.vectors.shape, np.result_type(found.vectors, found.rates))
    logs, trusted, order = logs - np.log(problem.roots), problem.trusted(found), _cheap_order(problem)
    for column, vector in enumerate(found.vectors.T):
        vector = vector / np.abs(vector).max()
        clear = np.abs(vector) >= CLEAR
        heights = logs - np.max(logs[clear] + np.log(np.abs(vector[clear])))
        unknown = ~clear & (heights > 1)
        vectors[:, column] = vector * np.exp(np.where(unknown, -np.inf, heights))
        if unknown.any() and trusted[column]:
            try:
                complete(problem, found.rates, vectors, [column], np.flatnonzero(unknown), order)
            except ConvergenceError:  # it grows past any float, so it has to be followed where it falls
                vectors[:, column] = _followed(balanced, found.rates[[column]], vector, unknown, logs)
    return vectors


def _followed(
    balanced: Eigenproblem, rate: np.ndarray, vector: np.ndarray, unknown: np.ndarray, logs: np.ndarray
) -> np.ndarray:
    """D u, where the `unknown` tails of u are solved for, as many decades at a time as a solve can give."""
    order = _cheap_order(balanced)
    depth = (
        450.0 if order else 12.0
    )  # in logarithms: most of floating point's range, or half of GMRES's digits
    phases = np.sign(vector).astype(np.result_type(vector, rate))
    sizes = np.log(np.maximum(np.abs(vector), 1e-300))
    nodes, offset = np.flatnonzero(unknown), 0.0
    while len(nodes):
        work = (phases * np.exp(np.minimum(sizes - offset, 300)))[:, None]
        complete(balanced, rate, work, [0], nodes, order)
        values = work[nodes, 0]
        if not values.any():
            sizes[nodes] = -np.inf
            break
        phases[nodes] = np.sign(values)
        sizes[nodes] = np.log(np.maximum(np.abs(values), 1e-300)) + offset
        offset = sizes[nodes].max() - depth
        nodes = nodes[sizes[nodes] < offset]
    return phases * np.exp(sizes + logs - np.max(sizes + logs))


def _cheap_order(problem: Eigenproblem) -> str | None:
    return "COLAMD" if problem.pencil.can_be_factored else None


def _solve(
    square: Any, shifts: np.ndarray, scale: np.ndarray, known: np.ndarray, order: str | None
) -> np.ndarray:
    """x with (square − diag(shifts)) x / scale = known, for a sparse matrix or an operator `square`.

    If that is singular, the whole matrix may be defective. As in LAPACK, a nudged shift then gives
    the eigenvector that does exist.
    """
    size, has_entries = len(known), not isinstance(square, LinearOperator)
    if not known.any():
        return known
    if not has_entries or (size > DIRECT_SIZE and not order):
        operator = LinearOperator(
            (size, size), lambda x: (square @ x - shifts * x) / scale, dtype=known.dtype
        )
        values, failed = gmres(operator, known, rtol=1e-11, restart=30, maxiter=1)
        if failed and (not has_entries or Sparsity(square).fills_in):
            values, failed = gmres(operator, known, values, rtol=1e-11, restart=60, maxiter=50)
        if not failed:
            return values
    if has_entries:
        block = scaled(plus_diagonal(square, NUDGE * scale - shifts), 1 / scale).astype(known.dtype)
        with suppress(RuntimeError):  # SuperLU calls an underflowing pivot singular
            values = PivotedFactor(block, order or "COLAMD").solve(known[:, None])[:, 0]
            if np.abs(values).max() < LARGEST:
                return values
    raise ConvergenceError("an eigenvector could not be extended to every node; try fewer modes")
