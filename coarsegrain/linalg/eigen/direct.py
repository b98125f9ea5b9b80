"""Krylov iteration on the matrix itself, or on a power of it. It needs nothing but products."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg as la

from coarsegrain.linalg.algebra import product
from coarsegrain.linalg.eigen.krylov import TIGHT, Effort, Operator, Ritz, conditions, krylov_schur, two_sided
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution
from coarsegrain.linalg.eigen.shift_invert import with_trivial_part
from coarsegrain.linalg.eigen.slow_rates import sharpened

POWERS = (1, 3, 7, 13, 31)
"""Primes, so that the modes of a periodic chain stay apart."""
FIRST_LOOK = 40
"""The steps after which a chain that has not converged goes on with a power."""


def krylov(problem: Eigenproblem, steps: int = 3000) -> Solution:
    """The leading modes, as far as `steps` blocks of products can find them."""
    build: Callable[[Eigenproblem], Operator] = _operator
    if problem.aim == "modulus" and problem.local:
        glimpse = krylov_schur(problem, _operator(problem), Effort(2, 20, FIRST_LOOK))
        if not glimpse.converged.all():
            power = _power_for(problem, glimpse.values)
            # A slow rate is a small part of its eigenvalue, so it needs a smaller residual.
            tolerance = float(np.clip(1e-9 * np.abs(glimpse.values).min(), 1e-15, 1e-10))
            build, steps = partial(_raised, power=power, tolerance=tolerance), int(steps / power**0.5)
    right, left = two_sided(problem, build, Effort(2, 20, steps))
    if build is not _operator:
        right = _projected(problem, right)
    noise = ROUNDING * problem.radius
    errors = np.where(right.converged & problem.pencil.hermitian, 0, right.residuals) + noise
    modes = with_trivial_part(problem, right.values, right.vectors / problem.roots[:, None])
    found = Solution.of("krylov", modes, errors, conditions(right, left))
    slow = np.abs(found.rates) < BLURRED * problem.radius
    if problem.laplacian and slow.any() and right.converged[slow].all():
        turned = problem if left is None else replace(problem, left=not problem.left)
        tight = replace(build(turned), tolerance=TIGHT / 10)
        duals = _projected(
            turned,
            krylov_schur(replace(turned, count=int(slow.sum())), tight, Effort(right.width, 20, steps)),
        )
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
    operator = _raised(problem, power, 1e-6) if power > 1 else replace(_operator(problem), tolerance=1e-6)
    found = _projected(problem, krylov_schur(wider, operator, Effort(2, 20, steps)))
    return found.values, found.residuals


def _power_for(problem: Eigenproblem, rates: np.ndarray) -> int:
    """The highest power under which the last of these modes is not lost in the rounding of the first."""
    moduli = np.sort(np.abs(problem.pencil.eigenvalues(rates)))[::-1][: problem.count]
    ratio = moduli[-1] / max(moduli[0], 0.5 * abs(problem.pencil.origin), 1e-300)
    return max(power for power in POWERS if power == 1 or ratio**power > 1e-2)


def _operator(problem: Eigenproblem) -> Operator:
    """The standard form A, whose eigenvalues are the rates."""
    matrix, roots = problem.standard(), problem.roots
    jumps = [side / roots for side in problem.pencil.jumps or ()][:: -1 if problem.left else 1]

    def apply(block: np.ndarray) -> None:
        if problem.local:
            for row in block:
                image = product(matrix, row)
                row[:] = image - jumps[0] * (row @ jumps[1]) if jumps else image
        else:  # one round trip for the whole block
            np.divide(problem.apply((block / roots).T).T, roots, out=block)
        if problem.support is not None:
            block *= problem.support

    dtype = float if problem.real else complex
    return Operator(
        apply, dtype, problem.pencil.hermitian, np.asarray, problem.scores, problem.trivial, inverse=False
    )


def _raised(problem: Eigenproblem, power: int, tolerance: float) -> Operator:
    """M to a power. It has the same vectors and wider gaps, and saves most of the orthogonalising."""
    origin, sign, plain = problem.pencil.origin, problem.pencil.sign, _operator(problem)

    def apply(block: np.ndarray) -> None:
        for _ in range(power):
            stay = sign * origin * block
            plain.apply(block)
            block += stay

    def rates(values: np.ndarray) -> np.ndarray:
        """Of the roots, only the modulus is right. That is enough to tell ties."""
        return sign * (np.abs(values) ** (1 / power) - origin)

    return replace(plain, apply=apply, rates=rates, scores=lambda values: -abs(values), tolerance=tolerance)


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
