"""All the modes of a small piece, by LAPACK's dense eigensolvers.

Those are backward stable: their rates are exact for a matrix within rounding of the given one (Wilkinson, The
Algebraic Eigenvalue Problem, 1965). So each is off by that rounding times its condition number, which the
left and right vectors give. The rounding is relative to the largest rate, so the very slow rates of a
Laplacian are found again from its inverse, which keeps their digits.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg as la

from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution
from coarsegrain.linalg.eigen.shift_invert import slowest


def dense(problem: Eigenproblem) -> Solution:
    """Every non-trivial mode, whatever the count: rates (k,) by rising |μ|, and their vectors (n, k)."""
    array, noise = problem.dense(), ROUNDING * problem.radius
    if problem.pencil.hermitian:
        found = Solution.of("dense", np.linalg.eigh(array), noise)
    else:
        # LAPACK rescales a matrix of extreme norm, and some of its builds fail to scale the rates back.
        unit = 2.0 ** np.frexp(np.abs(array).max())[1]
        rates, left, right = la.eig(array / unit, left=True)
        rates = rates * unit
        found = Solution.of("dense", (rates, right), noise, _conditions(array, rates, left, right, noise))
    found = found.slowest_first()
    if problem.pencil.conserving:
        found = found[1:]
    found = replace(found, vectors=found.vectors / problem.roots[:, None])
    if problem.laplacian and problem.local:
        return _with_exact_slow_rates(problem, found)
    return found


def _with_exact_slow_rates(problem: Eigenproblem, found: Solution) -> Solution:
    blurred = np.count_nonzero(np.abs(found.rates) < 3 * BLURRED * problem.radius)
    if not blurred:
        return found
    # A cluster of rates must come whole from one method, or a mode could be given twice.
    count = replace(problem, count=int(blurred), most=len(found)).needed(found.rates, 1e-3)
    if problem.aim == "smallest":
        count = min(count, max(problem.count, problem.most) + 1)
    slow = slowest(replace(problem, count=count, most=0))
    return replace(slow + found[max(len(slow), blurred) :], method="dense")


def _conditions(
    array: np.ndarray, rates: np.ndarray, left: np.ndarray, right: np.ndarray, noise: float
) -> np.ndarray:
    """(n,) first-order errors |u|ᵀ |A v − μ v| / |uᴴ v| over `noise`. No diagonal scaling changes them."""
    residuals = np.abs(array @ right - right * rates) + ROUNDING * np.abs(array) @ np.abs(right)
    # Within a repeated eigenvalue, any of the left vectors may be the one that meets a right one.
    gaps = np.abs(rates[:, None] - rates)
    overlaps = np.where(gaps <= noise / BLURRED, np.abs(left.conj().T @ right), 0)
    errors = np.sum(np.abs(left[:, overlaps.argmax(axis=0)]) * residuals, axis=0)
    conditions = errors / (noise or 1) / np.maximum(overlaps.max(axis=0), 1e-100)
    # First order fails for a Jordan block that came out whole. One of size m is off by the m-th root.
    copies = np.count_nonzero(gaps <= 10 * noise, axis=0)
    conditions = np.clip(conditions, 1, np.where(copies > 1, ROUNDING ** (1 / copies - 1), np.inf))
    # LAPACK balances the matrix first, and undoing that can leave a vector with a large residual.
    spoilt = residuals.max(axis=0) > noise / BLURRED
    return np.where(spoilt, np.nan, conditions)
