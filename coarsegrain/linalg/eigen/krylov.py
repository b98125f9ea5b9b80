"""The block Krylov-Schur method (Stewart 2001; Zhou and Saad 2008), for any operator.

A block of b random vectors finds up to b copies of an eigenvalue. So when b copies turn up there may be
more, and the search starts again with a wider block.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg as la

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.arnoldi import Arnoldi
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes

RANGE = 1e-6
"""Eigenvalues below this share of the largest are not resolved in relative terms."""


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
    tolerance: float = 1e-7
    """On a residual, relative to its eigenvalue."""
    inverse: bool = True
    """One more application damps the errors that matter most. It comes free (Ericsson and Ruhe 1980)."""
    staged: bool = False
    """If some wanted eigenvalues are out of `RANGE`, the small ones are not converged, but given as 0."""


def krylov_schur(problem: Eigenproblem, operator: Operator, width: int, depth: int, steps: int) -> Modes:
    """The operator's first eigenvalues and unit vectors, with a basis of `depth` blocks beyond those kept."""
    while True:
        capacity = 2 * max(problem.count, problem.most) + depth * width
        if problem.nodes <= capacity + 2 * width + 1:
            return _all_at_once(problem, operator)
        values, vectors = _iterate(problem, operator, width, capacity, steps)
        resolved = values[np.abs(values) >= RANGE * np.abs(values).max()]
        blur = np.clip(10 * operator.tolerance, 1e-6, 1e-4) * np.abs(resolved)
        copies = (np.abs(resolved[:, None] - resolved) <= blur).sum(axis=1)
        last = np.arange(len(resolved)) + copies
        if not np.any((copies >= width) & (last - copies + width < max(problem.count, problem.most))):
            return values, vectors
        width *= 2


def _decompose(matrix: np.ndarray, operator: Operator) -> Modes:
    hermitian = operator.hermitian
    values, vectors = np.linalg.eigh((matrix + matrix.conj().T) / 2) if hermitian else np.linalg.eig(matrix)
    order = np.argsort(operator.scores(values), kind="stable")
    return values[order], vectors[:, order]


def _all_at_once(problem: Eigenproblem, operator: Operator) -> Modes:
    require_memory(
        64.0 * problem.size * problem.nodes, f"finding {problem.count:,} eigenpairs", "ask for fewer"
    )
    basis = problem.embedding().T.toarray(order="C").astype(operator.dtype)
    if operator.locked is not None:
        basis = la.null_space((basis @ operator.locked)[None]).T @ basis
    images = basis.copy()
    operator.apply(images)
    values, vectors = _decompose(basis.conj() @ images.T, operator)
    count = problem.needed(operator.rates(values))
    return values[:count], basis.T @ vectors[:, :count]


def _iterate(problem: Eigenproblem, operator: Operator, width: int, capacity: int, steps: int) -> Modes:
    size, draw = problem.size, problem.noise()
    needs = (capacity + width + problem.count) * size * np.dtype(operator.dtype).itemsize
    require_memory(needs, f"finding {problem.count:,} eigenpairs of {size:,} nodes", "ask for fewer")
    space = Arnoldi(operator.apply, draw(width), capacity, draw, operator.dtype, operator.locked)
    due = problem.count + width
    for _ in range(steps):
        space.step()
        if (used := space.used) < due and not space.full:
            continue
        due = used + used**2 * (5 if operator.hermitian else 100) // size  # a look costs used³
        values, vectors = _decompose(space.square, operator)
        count = problem.needed(operator.rates(values))
        residuals = space.coupling @ vectors[:, :count]
        values, floor = values[:count], RANGE * np.abs(values).max()
        if operator.staged and abs(values[problem.count - 1]) < floor:
            large = abs(values) >= 10 * floor
            values, residuals = values * large, residuals * large
        if np.all(np.linalg.norm(residuals, axis=0) <= operator.tolerance * np.maximum(abs(values), floor)):
            step = operator.inverse * residuals / np.where(abs(values) > floor, values, np.inf)
            return values, space.combined(np.vstack([vectors[:, :count], step]))
        if space.full:
            space.restart(*_schur(space.square, count + (used - count) // 3, operator))
            due = space.used
    raise ConvergenceError(f"the Krylov iteration had not converged after {steps:,} steps")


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
