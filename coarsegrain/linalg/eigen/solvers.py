"""The choice among the eigensolvers, and the dense one."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.linalg as la

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.eigen.condensation import NODES_PER_MODE, condensed
from coarsegrain.linalg.eigen.direct import krylov
from coarsegrain.linalg.eigen.iterative import lobpcg, suits_lobpcg
from coarsegrain.linalg.eigen.leading import leading
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution
from coarsegrain.linalg.eigen.shift_invert import slowest
from coarsegrain.linalg.eigen.slow_rates import with_contracted

DENSE_SIZE = 260
CORRIDOR = 200
"""A graph with more breadth-first levels than this is long."""
FILL = 11
"""If the factor is more times larger than the matrix, multigrid is faster, unless the links are stiff."""
CYCLES = 200
"""So it is on even links, if the factor takes more operations than this for each entry and mode."""
EVEN = 30
"""The ratio of the strongest link to the weakest, up to which links are even."""


def automatic(problem: Eigenproblem) -> Solution:
    """LAPACK if the piece is small, an inverse if that is cheapest, and otherwise an iteration.

    An iteration that falls short hands over to the inverse, if the factor can be had in good time.
    """
    if problem.nodes <= max(DENSE_SIZE, 6 * problem.count):
        return dense(problem)
    if not problem.local:
        return lobpcg(problem, multigrid=False) if suits_lobpcg(problem) else krylov(problem)
    if not isinstance(problem.aim, str) or _inverse_is_cheapest(problem):
        if problem.rough and problem.size >= NODES_PER_MODE * problem.count:
            rough = condensed(problem)
            if not problem.lacking(rough, problem.converged(rough)):
                return rough
        return leading(replace(problem, tolerance=None))

    def lacking(found: Solution) -> int:
        return problem.lacking(found, problem.converged(found))

    sparsity, found = problem.pencil.sparsity, None
    with suppress(ConvergenceError):
        if suits_lobpcg(problem):  # only a long graph crowds the end of a symmetric spectrum badly
            brief = not problem.laplacian and problem.size > CORRIDOR * sparsity.levels.widest
            found = lobpcg(problem, steps=15 if brief and not sparsity.fills_in else 400)
        else:
            found = krylov(problem, steps=400 if sparsity.fills_in else 100)
        if problem.laplacian and lacking(found):
            found = with_contracted(problem, found, automatic)
    if found is None or (lacking(found) and sparsity.feasible_factor):
        return leading(problem)
    if lacking(found) and not suits_lobpcg(problem):  # nothing else is left, so it may take its time
        return min(found, krylov(problem), key=lacking)
    return found


def _inverse_is_cheapest(problem: Eigenproblem) -> bool:
    matrix, slow_end = problem.pencil.matrix, problem.aim != "largest" and problem.pencil.jumps is None
    if not (slow_end and (problem.pencil.conserving or problem.laplacian)):
        return False
    if (factor := problem.pencil.sparsity.cheap_factor) is None:
        return False
    if not (problem.laplacian and suits_lobpcg(problem)) or problem.strictness < 1:
        return True
    if factor.offsets[-1] >= FILL * matrix.nnz:
        return problem.pencil.sparsity.is_stiff
    if factor.operations() <= CYCLES * max(problem.count, 10) * matrix.nnz:
        return True
    return bool(matrix.data.min() < EVEN * matrix.data.max(where=matrix.data < 0, initial=-np.inf))


def dense(problem: Eigenproblem) -> Solution:
    """All the modes, by LAPACK."""
    array, noise = problem.dense(), ROUNDING * problem.radius
    if problem.pencil.hermitian:
        found = Solution.of("dense", np.linalg.eigh(array), noise)
    else:
        rates, left, right = la.eig(array, left=True)
        found = Solution.of("dense", (rates, right), noise, _conditions(array, rates, left, right, noise))
    found = found[np.argsort(np.abs(found.rates), kind="stable")[int(problem.pencil.conserving) :]]
    vectors = found.vectors if problem.support is None else problem.embedding() @ found.vectors
    found = replace(found, vectors=vectors / problem.roots[:, None])
    # LAPACK's error is relative to the largest rate, so the slowest ones come from an inverse.
    blurred = int(np.sum(np.abs(found.rates) < 3 * BLURRED * problem.radius))
    if not (problem.laplacian and blurred and problem.local):
        return found
    count = replace(problem, count=blurred, most=len(found)).needed(found.rates, 1e-3)
    if problem.aim == "smallest":
        count = min(count, max(problem.count, problem.most) + 1)
    slow = slowest(replace(problem, count=count, most=0))
    return replace(slow + found[max(len(slow), blurred) :], method="dense")


def _conditions(
    array: np.ndarray, rates: np.ndarray, left: np.ndarray, right: np.ndarray, noise: float
) -> np.ndarray:
    """(n,) first-order errors |u|ᵀ |A v − μ v| / |uᴴ v| over `noise`. No diagonal scaling changes them."""
    residuals = np.abs(array @ right - right * rates) + ROUNDING * np.abs(array) @ np.abs(right)
    spoilt = residuals.max(axis=0) > 1e8 * noise  # by LAPACK's own scaling
    # Within a repeated eigenvalue, any of the left vectors may be the one that meets a right one.
    gaps = np.abs(rates[:, None] - rates)
    overlaps = np.where(gaps <= 1e8 * noise, np.abs(left.conj().T @ right), 0)
    errors = np.sum(np.abs(left[:, overlaps.argmax(axis=0)]) * residuals, axis=0)
    conditions = errors / np.maximum(overlaps.max(axis=0), 1e-100) / (noise or 1)
    # First order fails for a Jordan block that came out whole. One of size m is off by the m-th root.
    copies = np.count_nonzero(gaps <= 10 * noise, axis=0)
    conditions = np.clip(conditions, 1, np.where(copies > 1, ROUNDING ** (1 / copies - 1), np.inf))
    return np.where(spoilt, np.nan, conditions)
