"""The block Krylov-Schur method (Stewart 2001; Zhou and Saad 2008), for any operator.

A block of b random vectors finds up to b copies of an eigenvalue. So when b copies turn up there may be
more, and the search starts again with a wider block. A small residual proves nothing for an operator that
is not normal, so there a second run finds the left vectors, which give each eigenvalue's condition.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg as la

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.arnoldi import Arnoldi
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Modes

RANGE = 1e-6
"""Eigenvalues below this share of the largest are not resolved in relative terms."""
LOOSE, TIGHT = 1e-5, 1e-14
"""Tolerances: for left vectors that only show a condition to be good, and for both sides if it is not."""


@dataclass(frozen=True)
class Operator:
    apply: Callable[[np.ndarray], None]
    """Overwrites each row of a block (b, n) with its image."""
    dtype: Any
    hermitian: bool
    rates: Callable[[np.ndarray], np.ndarray]
    """The pencil's rates from the operator's eigenvalues."""
    scores: Callable[[np.ndarray], np.ndarray]
    """Lower for the operator's eigenvalues that are wanted first."""
    locked: np.ndarray | None = None
    """(n,) a unit vector to stay orthogonal to."""
    tolerance: float = 1e-9
    """On a residual, relative to its eigenvalue."""
    inverse: bool = True
    """One more application damps the errors that matter most. It comes free (Ericsson and Ruhe 1980)."""
    staged: bool = False
    """Eigenvalues that are out of `RANGE` are not converged, but left out."""
    sizes: Callable[[np.ndarray], np.ndarray] | None = None
    """What the tolerance is relative to, if not the eigenvalues themselves."""


class Effort(NamedTuple):
    width: int
    """Of a block."""
    depth: int
    """The blocks in the basis beyond those that a restart keeps."""
    steps: int


class Ritz(NamedTuple):
    values: np.ndarray
    vectors: np.ndarray
    """(n, k), of about unit length."""
    residuals: np.ndarray
    converged: np.ndarray
    width: int


def krylov_schur(problem: Eigenproblem, operator: Operator, effort: Effort) -> Ritz:
    """The operator's first eigenpairs, or the best guesses at them when the steps run out."""
    while True:
        found = _iterate(problem, operator, effort)
        values, width = found.values, effort.width
        resolved = values[np.abs(values) >= RANGE * np.abs(values).max()]
        blur = np.clip(10 * operator.tolerance, 1e-9, 1e-4) * np.abs(resolved)
        copies = (np.abs(resolved[:, None] - resolved) <= blur).sum(axis=1)
        room = np.arange(len(resolved)) + width < max(problem.count, problem.most)
        if not (found.converged.all() and np.any((copies >= width) & room)):
            return found
        effort = effort._replace(width=2 * width)


def two_sided(
    problem: Eigenproblem, build: Callable[[Eigenproblem], Operator], effort: Effort
) -> tuple[Ritz, Ritz | None]:
    """Eigenpairs of the operator that `build` makes, and of its transpose unless it is Hermitian."""
    operator = build(problem)
    right = krylov_schur(problem, operator, effort)
    if operator.hermitian or not right.converged.any():
        return right, None if operator.hermitian else right
    turned = replace(problem, left=not problem.left)
    transpose = build(turned)

    def left_of(right: Ritz, tolerance: float) -> Ritz:
        longer = Effort(right.width, effort.depth, 2 * effort.steps)
        return _iterate(turned, replace(transpose, tolerance=tolerance), longer, right)

    # A rate that drowns in the rounding of products is recovered from both sides' vectors.
    blurred = not operator.inverse and np.abs(operator.rates(right.values)).min() < BLURRED * problem.radius
    left = left_of(right, operator.tolerance if blurred and problem.laplacian else LOOSE)
    if np.nanmax(conditions(right, left)) > 100:
        left = left_of(right, 100 * TIGHT)
    if np.nanmax(conditions(right, left) * right.residuals / _sizes(right.values)) > 0.1 * problem.accuracy:
        longer = effort._replace(steps=2 * effort.steps)
        again = krylov_schur(problem, replace(operator, tolerance=TIGHT), longer)
        right = again._replace(converged=again.residuals <= operator.tolerance * _sizes(again.values))
    return right, left


def conditions(right: Ritz, left: Ritz | None) -> np.ndarray:
    """(k,) 1 / |uᵀ v| for each converged right vector v, and the left vector u that it meets best."""
    if left is None:
        return np.ones(len(right.values))
    duals = left.vectors[:, left.residuals <= LOOSE * _sizes(left.values)]
    overlaps = np.abs(duals.T @ right.vectors)
    lengths = np.linalg.norm(right.vectors, axis=0)
    return np.where(right.converged, lengths / overlaps.max(axis=0, initial=1e-100), np.nan)


def rate_errors(operator: Operator, found: Ritz) -> np.ndarray:
    """(k,) the rates' errors if the operator were normal. Hermitian ones go with the residual squared."""
    sizes = np.maximum(np.abs(found.values), 1e-300)
    shares = found.residuals / sizes
    shares = (
        np.where(found.converged & operator.hermitian, shares**2, shares) + ROUNDING * sizes.max() / sizes
    )
    slopes = np.abs(operator.rates(found.values * (1 + 1e-4)) - operator.rates(found.values)) / 1e-4
    return slopes * np.minimum(shares, 1e4)


def _sizes(values: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(values), RANGE * np.abs(values).max())


def _decompose(matrix: np.ndarray, operator: Operator) -> Modes:
    hermitian = operator.hermitian
    values, vectors = np.linalg.eigh((matrix + matrix.conj().T) / 2) if hermitian else np.linalg.eig(matrix)
    order = np.argsort(operator.scores(values), kind="stable")
    return values[order], vectors[:, order]


def _wanted(problem: Eigenproblem, operator: Operator, values: np.ndarray, targets: np.ndarray | None) -> Any:
    """Which of the ordered `values` to converge: the first ones, or a different one for each target."""
    if targets is None:
        count = problem.needed(operator.rates(values))
        if operator.staged and abs(values[problem.count - 1]) < RANGE * abs(values[0]):
            count = int(np.sum(abs(values) >= 10 * RANGE * abs(values[0])))
        return np.arange(count)
    gaps, chosen = np.abs(targets[:, None] - values), []
    for row in gaps:
        chosen.append(row.argmin())
        gaps[:, chosen[-1]] = np.inf
    return np.array(chosen)


def _iterate(problem: Eigenproblem, operator: Operator, effort: Effort, partners: Ritz | None = None) -> Ritz:
    """Given `partners` of the transposed operator, it starts from them and finds the same eigenvalues."""
    size, draw, (width, depth, steps) = problem.size, problem.noise(), effort
    capacity = 2 * max(problem.count, problem.most) + depth * width
    targets = None if partners is None else partners.values[partners.converged]
    if targets is not None:
        operator = replace(operator, scores=lambda values: np.abs(values[:, None] - targets).min(axis=1))
    if problem.nodes <= capacity + 2 * width + 1:
        return _all_at_once(problem, operator, targets, width)
    needs = (capacity + width + problem.count) * size * np.dtype(operator.dtype).itemsize
    require_memory(needs, f"finding {problem.count:,} eigenpairs of {size:,} nodes", "ask for fewer")
    start = draw(width)
    if partners is not None:  # if the operator is nearly normal, these are nearly the answer
        start = (partners.vectors @ (draw(width)[:, : len(partners.values)] * partners.converged).T).T.conj()
        start = start if np.dtype(operator.dtype).kind == "c" else start.real + start.imag
    space = Arnoldi(operator.apply, start, capacity, draw, operator.dtype, operator.locked)
    due = width + (problem.count if targets is None else len(targets))
    # Lanczos's short recurrence keeps the basis orthogonal until a Ritz pair is nearly exact (Paige 1980).
    short, lanczos = operator.hermitian and operator.locked is None and operator.tolerance >= 1e-6, False
    while True:
        space.step(lanczos)
        steps, lanczos = steps - 1, False
        if (used := space.used) < due and not space.full:
            continue
        due = used + used**2 * (5 if operator.hermitian else 100) // size  # a look costs used³
        values, vectors = _decompose(space.square, operator)
        wanted = _wanted(problem, operator, values, targets)
        # A Hermitian eigenvalue is off by residual² / gap, so a small gap calls for a smaller residual.
        gap = abs(values[min(len(wanted) + width, used) - 1] - values[len(wanted) - 1])
        crowding = np.clip(np.sqrt(20 * gap / _sizes(values)[len(wanted) - 1]), 0.1, 1)
        sizes, values, vectors = (
            (operator.sizes or _sizes)(values)[wanted],
            values[wanted],
            vectors[:, wanted],
        )
        remainders = space.coupling @ vectors
        residuals = np.linalg.norm(remainders, axis=0)
        converged = residuals <= operator.tolerance * sizes * (crowding if operator.hermitian else 1)
        lanczos = short = short and bool(residuals.min() > 1e-7 * sizes.max()) and not space.full
        if converged.all() or steps <= 0:
            polish = (
                remainders * (operator.inverse & converged) / np.where(abs(values) < sizes, np.inf, values)
            )
            return Ritz(values, space.combined(np.vstack([vectors, polish])), residuals, converged, width)
        if space.full:
            space.restart(*_schur(space.square, len(values) + (used - len(values)) // 3, operator))
            due = space.used


def _all_at_once(problem: Eigenproblem, operator: Operator, targets: np.ndarray | None, width: int) -> Ritz:
    require_memory(
        64.0 * problem.size * problem.nodes, f"finding {problem.count:,} eigenpairs", "ask for fewer"
    )
    basis = problem.embedding().T.toarray(order="C").astype(operator.dtype)
    if operator.locked is not None:
        basis = la.null_space((basis @ operator.locked)[None]).T @ basis
    images = basis.copy()
    operator.apply(images)
    if not np.abs(images).max() < 1e150:
        raise ConvergenceError("the Krylov iteration overflowed")
    values, vectors = _decompose(basis.conj() @ images.T, operator)
    wanted = _wanted(problem, operator, values, targets)
    return Ritz(values[wanted], basis.T @ vectors[:, wanted], 0.0 * wanted, wanted >= 0, width)


def _schur(square: np.ndarray, keep: int, operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """The Schur vectors and the Schur form of about `keep` first eigenvalues."""
    if operator.hermitian:
        values, rotation = _decompose(square, operator)
        return rotation[:, :keep], np.diag(values[:keep])
    schur, reorder = la.get_lapack_funcs(("gees", "trsen"), (square,))
    triangle, _, *parts, rotation, _, _ = schur(lambda *_: False, square)
    values = parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0]
    chosen = np.zeros(len(square), np.int32)
    chosen[np.argsort(operator.scores(values), kind="stable")[:keep]] = 1
    triangle, rotation, *_, keep, _, _, _ = reorder(chosen, triangle, rotation, job="N")
    keep += bool(triangle[keep, keep - 1])
    return rotation[:, :keep], triangle[:keep, :keep]
