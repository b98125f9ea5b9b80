"""Krylov iteration on the matrix itself, or on a power of it. It needs nothing but products."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg as la

from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.algebra import FEW_ENTRIES, plus_diagonal
from coarsegrain.linalg.blocks import row_ranges
from coarsegrain.linalg.eigen.krylov import Effort, Operator, Ritz, conditions, krylov_schur, two_sided
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution
from coarsegrain.linalg.eigen.shift_invert import with_trivial_part
from coarsegrain.linalg.eigen.slow_rates import sharpened
from coarsegrain.linalg.spmm import products

POWERS = (1, 3, 7, 13, 31)
"""Primes, so that the modes of a periodic chain stay apart."""
FIRST_LOOK = 10
"""The steps that show how high a power a chain can bear."""


def krylov(problem: Eigenproblem, steps: int = 3000) -> Solution:
    """The leading modes, as far as `steps` blocks of products can find them."""
    power = 1
    if problem.aim == "modulus" and problem.local:
        power = _power_for(
            problem, krylov_schur(problem, _operator(problem), Effort(2, 20, FIRST_LOOK)).values
        )
    right, left = two_sided(problem, partial(_operator, power=power), Effort(2, 20, int(steps / power**0.5)))
    if power > 1:
        right = _projected(problem, right)
    noise = ROUNDING * problem.radius
    errors = np.where(right.converged & problem.pencil.hermitian, 0, right.residuals) + noise
    modes = with_trivial_part(problem, right.values, right.vectors / problem.roots[:, None])
    found = Solution.of("krylov", modes, errors, conditions(right, left))
    slow = np.abs(found.rates) < BLURRED * problem.radius
    if problem.laplacian and slow.any() and right.converged[slow].all():
        duals = right if left is None else _projected(replace(problem, left=not problem.left), left)
        same = np.argsort(np.abs(duals.values))[: slow.sum()]
        residuals = np.sqrt((right.residuals[slow] + noise / 4) * (duals.residuals[same].max() + noise / 4))
        gap = np.abs(found.rates[~slow]).min() if (~slow).any() else np.abs(found.rates).max()
        vectors = duals.vectors[:, same] / problem.roots[:, None]
        return sharpened(problem, found[slow], vectors, residuals, gap) + found[~slow]
    return found


def probe(problem: Eigenproblem, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rough rates and their errors: where a short run sees modes that may rank among the `known` rates."""
    wider = replace(problem, count=min(problem.count + 10, problem.nodes - 1), most=0)
    power = _power_for(problem, known) if problem.aim == "modulus" and len(known) else 1
    steps = int(np.clip(5e7 / power / problem.pencil.matrix.nnz, 20, 120))
    operator = replace(_operator(problem, power), tolerance=1e-6, sizes=None)
    found = _projected(problem, krylov_schur(wider, operator, Effort(2, 20, steps)))
    return found.values, found.residuals


def _power_for(problem: Eigenproblem, rates: np.ndarray) -> int:
    """The highest power under which the last of these modes is not lost in the rounding of the first."""
    moduli = np.sort(np.abs(problem.pencil.eigenvalues(rates)))[::-1][: problem.count]
    ratio = moduli[-1] / max(moduli[0], 0.5 * abs(problem.pencil.origin), 1e-300)
    return max(power for power in POWERS if power == 1 or ratio**power > 1e-2)


def _operator(problem: Eigenproblem, power: int = 1) -> Operator:
    """The standard form A, whose eigenvalues are the rates; or ±M to a power over 1.

    A power has the same vectors and wider gaps, and saves most of the orthogonalising.
    """
    pencil, matrix, roots = problem.pencil, problem.standard() if problem.local else None, problem.roots
    jumps = [side / roots for side in pencil.jumps or ()][:: -1 if problem.left else 1]
    if power > 1:
        matrix = plus_diagonal(matrix, np.full(problem.size, pencil.sign * pencil.origin))

    def times(columns: np.ndarray) -> np.ndarray:
        if matrix is None:  # one round trip for the whole block
            return problem.apply(columns / roots[:, None]) / roots[:, None]
        if problem.real and matrix.nnz > FEW_ENTRIES and columns.shape[1] in (2, 4, 8, 16):
            images = np.concatenate(parallel_map(products(matrix, columns, slice(0, columns.shape[1])), rows))
        else:
            images = matrix @ columns
        return images - np.outer(jumps[0], jumps[1] @ columns) if jumps else images

    def apply(block: np.ndarray) -> None:
        columns = np.column_stack(list(block))
        for _ in range(power):
            columns = times(columns)
        block[:] = columns.T if problem.support is None else columns.T * problem.support

    def rates(values: np.ndarray) -> np.ndarray:
        """Of the roots, only the modulus is right. That is enough to tell ties."""
        return pencil.sign * (np.abs(values) ** (1 / power) - pencil.origin)

    def sizes(values: np.ndarray) -> np.ndarray:
        """A slow rate is a small part of its eigenvalue, so it needs a smaller residual."""
        return np.abs(values) * np.clip(power * np.abs(rates(values)) / problem.radius, 1e-6, 0.1)

    rows, dtype = [] if matrix is None else row_ranges(matrix), float if problem.real else complex
    plain = Operator(
        apply, dtype, pencil.hermitian, np.asarray, problem.scores, problem.trivial, inverse=False
    )
    return (
        plain if power == 1 else replace(plain, rates=rates, scores=lambda values: -abs(values), sizes=sizes)
    )


def _projected(problem: Eigenproblem, found: Ritz) -> Ritz:
    """The Ritz pairs of A itself on the span of these vectors."""
    operator, vectors = _operator(problem), found.vectors
    basis = la.orth(np.c_[vectors.real, vectors.imag] if problem.real else vectors, 1e-9)
    images = basis.T.copy()
    operator.apply(images)
    if operator.locked is not None:
        images -= np.outer(images @ operator.locked, operator.locked)
    square = basis.conj().T @ images.T
    values, rotation = la.eigh(square) if operator.hermitian else np.linalg.eig(square)
    vectors = basis @ rotation
    residuals = np.linalg.norm(images.T @ rotation - vectors * values, axis=0)
    converged = residuals <= 1e-8 * np.abs(values) + 100 * ROUNDING * problem.radius
    return Ritz(values, vectors, residuals, converged, found.width)
