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
from coarsegrain.linalg.chunks import each
from coarsegrain.linalg.eigen.orthogonal import orthonormalise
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
    """Keeps  operator(basis[:used]) = projection[:used + width, :used]ᵀ basis[:used + width]."""
    size, fixed = problem.size, int(operator.locked is not None)
    needs = (capacity + width + problem.count) * size * np.dtype(operator.dtype).itemsize
    require_memory(needs, f"finding {problem.count:,} eigenpairs of {size:,} nodes", "ask for fewer")
    rng = np.random.default_rng(problem.seed)

    def draw(count: int) -> np.ndarray:
        noise = rng.random((count, size), np.float32) - 0.5
        return noise if problem.support is None else noise * problem.support

    store = np.empty((fixed + capacity + width, size), operator.dtype)
    store[:fixed], basis = operator.locked if fixed else 0, store[fixed:]
    projection = np.zeros((capacity + width, capacity), operator.dtype)
    basis[:width] = draw(width)
    orthonormalise(store, fixed, width, draw)
    used, due = 0, problem.count + width
    for _ in range(steps):
        block = basis[used + width : used + 2 * width]
        block[:] = basis[used : used + width]
        operator.apply(block)
        used += width
        coefficients = orthonormalise(store, fixed + used, width, draw)
        projection[: used + width, used - width : used] = coefficients[fixed:]
        full = used + width > capacity
        if used < due and not full:
            continue
        due = used + used**2 * (5 if operator.hermitian else 100) // size  # a look costs used³
        values, vectors = _decompose(projection[:used, :used], operator)
        count = problem.needed(operator.rates(values))
        residuals = projection[used : used + width, :used] @ vectors[:, :count]
        values, floor = values[:count], RANGE * np.abs(values).max()
        if operator.staged and abs(values[problem.count - 1]) < floor:
            large = abs(values) >= 10 * floor
            values, residuals = values * large, residuals * large
        if np.all(np.linalg.norm(residuals, axis=0) <= operator.tolerance * np.maximum(abs(values), floor)):
            step = operator.inverse * residuals / np.where(abs(values) > floor, values, np.inf)
            return values, _combine(basis[: used + width], np.vstack([vectors[:, :count], step]))
        if full:
            used = due = _restart(basis, projection, used, width, count + (used - count) // 3, operator)
    raise ConvergenceError(f"the Krylov iteration had not converged after {steps:,} steps")


def _restart(
    basis: np.ndarray, projection: np.ndarray, used: int, width: int, keep: int, operator: Operator
) -> int:
    """Shrink the basis to the Schur vectors of about `keep` first eigenvalues, and return their number."""
    square = projection[:used, :used]
    if operator.hermitian:
        values, rotation = _decompose(square, operator)
        triangle = np.diag(values)
    else:
        schur, reorder = la.get_lapack_funcs(("gees", "trsen"), (square,))
        triangle, _, *parts, rotation, _, _ = schur(lambda *_: False, square)
        values = parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0]
        chosen = np.zeros(used, np.int32)
        chosen[np.argsort(operator.scores(values), kind="stable")[:keep]] = 1
        triangle, rotation, *_, keep, _, _, _ = reorder(chosen, triangle, rotation, job="N")
        keep += bool(triangle[keep, keep - 1])
    rotation = np.ascontiguousarray(rotation[:, :keep].T)
    coupling = projection[used : used + width, :used] @ rotation.T
    projection[:] = 0
    projection[:keep, :keep], projection[keep : keep + width, :keep] = triangle[:keep, :keep], coupling

    def rotate(span: slice) -> None:
        basis[:keep, span] = rotation @ basis[:used, span]
        basis[keep : keep + width, span] = basis[used : used + width, span]

    each(rotate, basis.shape[1])
    return keep


def _combine(basis: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """basisᵀ coefficients. A real basis is not converted for the sake of complex coefficients."""
    coefficients = np.ascontiguousarray(coefficients if coefficients.imag.any() else coefficients.real)
    vectors = np.empty((basis.shape[1], coefficients.shape[1]), np.result_type(basis, coefficients))
    parts, out = coefficients.astype(vectors.dtype).view(basis.dtype), vectors.view(basis.dtype)
    each(lambda span: np.matmul(basis[:, span].T, parts, out=out[span]), len(vectors))
    return vectors
