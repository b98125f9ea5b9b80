"""Shift-and-invert: the modes nearest a rate are the dominant ones of a factorised inverse."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.linalg.blas import daxpy
from scipy.sparse.linalg import splu

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import averaged, row_sums
from coarsegrain.linalg.eigen.krylov import RANGE, Effort, Operator, conditions, rate_errors, two_sided
from coarsegrain.linalg.eigen.problem import CHEAP, ROUNDING, Eigenproblem, Modes, Solution
from coarsegrain.linalg.factor.elimination import PANEL
from coarsegrain.linalg.factor.laplacian import Factor, factorise

STEPS = 60
"""An inverse that needs more blocks than this has its shift too far from the modes."""
SLOWEST = 1e-280
"""Rates below this are given as 0."""


def slowest(problem: Eigenproblem) -> Solution:
    """A Laplacian's modes of least |μ|, each right in relative terms.

    One inverse resolves six decades of rates. Faster modes come from another, shifted to just below them.
    """
    pencil, null, shift = problem.pencil, None, 0.0
    factor = pencil.grounded if pencil.conserving else pencil.factorise(problem.leak)
    if pencil.conserving:
        null = np.ones(problem.size) if pencil.hermitian else factor.null_vector()
    pins, scale = factor.pinned, problem.radius
    if not (
        pencil.hermitian
        and np.count_nonzero(factor.pivots < 1e-50 * scale * pencil.weights.sum()) <= len(pins)
    ):
        scale = _least_rate(problem, factor)  # the inverse is scaled by it, so that it cannot overflow
    if scale < 1e10 * SLOWEST:  # lift K and w alike, clear of underflow
        gain = 2.0**200
        pencil = replace(pencil, matrix=pencil.matrix * gain, weights=pencil.weights * gain)
        problem = replace(problem, pencil=pencil, leak=None if problem.leak is None else problem.leak * gain)
        shift = scale = SLOWEST
    leak = np.zeros(problem.size) if problem.leak is None else problem.leak
    found = Solution.of("shift-invert", (np.empty(0), np.empty((problem.size, 0))))
    while True:
        factor = pencil.factorise(leak + shift * pencil.weights) if shift else factor
        inverse = partial(_inverse, factor=factor, shift=-shift, null=null, scale=scale, staged=True)
        stage = _dominant(problem, inverse, len(found))
        if shift:
            zero = np.abs(stage.rates) < 1e-6 * SLOWEST
            stage = replace(
                stage, rates=stage.rates * ~zero, errors=(stage.errors + ROUNDING * shift) * ~zero
            )
        reach = len(stage)
        if (
            reach >= problem.count
            or shift > problem.radius
            or not problem.converged(stage[len(found) :]).all()
        ):
            return found + stage[len(found) :] if len(found) else stage
        limit = abs(stage.rates[0] + shift) / RANGE
        while reach > len(found) and abs(stage.rates[reach - 1]) > 0.099 * limit:  # a tie may lie beyond
            reach -= 1
        found += stage[len(found) : reach]
        # With a node pinned for each mode so far, the slowest rate is a bound on the next, by interlacing.
        peaks = la.qr(found.vectors.T * problem.roots, mode="r", pivoting=True)[1][: len(found)]
        pinned = pencil.factorise(leak, np.union1d(pins, peaks))
        shift = scale = max(limit / 100, _least_rate(problem, pinned))


def _least_rate(problem: Eigenproblem, factor: Factor) -> float:
    """A lower bound on the rates with the factor's pins: one over the longest mean time to get out."""
    if np.count_nonzero(factor.pivots) < problem.size - len(factor.pinned):
        return 0.0
    longest = factor.solve(problem.weights).max()
    return 1 / longest if 0 < longest < np.inf else 0.0


def lies_below(problem: Eigenproblem, limit: float) -> bool:
    """Whether every Re μ is under `limit`: the pivots of limit · W − (K + Kᵀ) / 2 are then positive."""
    if problem.radius < limit:
        return True
    pencil = problem.pencil
    matrix = pencil.matrix if pencil.hermitian else averaged(pencil.matrix, pencil.matrix.T.tocsr())
    return bool(np.all(_shifted(problem, matrix, limit).pivots > 0))


def _shifted(problem: Eigenproblem, matrix: sp.csr_array, shift: float) -> Factor:
    """The factor of shift · W − matrix, for a symmetric matrix within the pattern of K + Kᵀ."""
    return factorise(-matrix, shift * problem.weights - row_sums(matrix), None, True, problem.pencil.sparsity)


def outermost(problem: Eigenproblem, side: int) -> Solution:
    """The modes at the upper (side 1) or lower (−1) end of a real Hermitian pencil."""
    matrix, middles = side * problem.pencil.matrix, side * problem.diagonal
    bound = float(((middles + row_sums(abs(matrix)) - abs(middles)) / problem.weights).max())
    # A Laplacian with negative links, such as a mesh's, often has no negative rate all the same.
    for shift in [0.0] * (problem.pencil.conserving and side < 0) + [bound]:
        factor = _shifted(problem, matrix, shift := shift + 1e-10 * problem.radius)
        if np.all(factor.pivots > 0):
            break

    def inverse(tolerance: float | None = None) -> Callable[[Eigenproblem], Operator]:
        null = np.ones(problem.size) if problem.pencil.conserving else None
        operator = _inverse(problem, factor, shift, null, -problem.radius)
        return lambda _: replace(operator, tolerance=tolerance or operator.tolerance)

    # Gershgorin's bound may be far out. Rough Ritz values give a nearer shift, and its pivots vouch for it.
    for _ in range(4):
        rates = _dominant(replace(problem, count=max(problem.count, 2), most=0), inverse(0.03)).rates
        distance, spread = shift - rates[0], rates[0] - rates[-1]
        if 1e-4 * spread <= distance <= 3 * spread:
            break
        nearer = rates[0] + max(0.05 * distance, 1e-3 * spread)
        trial = _shifted(problem, matrix, nearer)
        if not np.all(trial.pivots > 0):
            break
        shift, factor = nearer, trial
    found = _dominant(problem, inverse())
    return replace(found, rates=side * found.rates, errors=found.errors + ROUNDING * problem.radius)


def nearest(problem: Eigenproblem, rate: complex, steps: int = STEPS) -> Solution:
    """The modes nearest a rate that is no eigenvalue, by an LU factorisation with pivoting."""
    shift, roots = rate if rate.imag else rate.real, problem.roots
    shifted = sp.csc_array(problem.standard() - shift * sp.eye_array(problem.size))
    try:
        lu = splu(shifted)
    except RuntimeError:
        raise ConvergenceError(f"the matrix is singular near the rate {rate:.6g}") from None

    def inverse(side: Eigenproblem) -> Operator:
        solve = partial(lu.solve, trans="N" if side.left == problem.left else "T")
        # Teleportation subtracts a bᵀ, which the formula of Sherman and Morrison takes care of.
        jumps = [each / roots for each in problem.pencil.jumps or ()][:: -1 if side.left else 1]
        spread = solve(jumps[0].astype(shifted.dtype)) if jumps else None

        def apply(block: np.ndarray) -> None:
            block[:] = solve(block.T).T * problem.radius
            if spread is not None:
                block += np.outer(block @ jumps[1] / (1 - spread @ jumps[1]), spread)

        def rates(values: np.ndarray) -> np.ndarray:
            return shift + problem.radius * _reciprocal(values)

        hermitian = problem.pencil.hermitian and not shift.imag
        return Operator(apply, shifted.dtype, hermitian, rates, lambda v: -abs(v), problem.trivial)

    found = _dominant(problem, inverse, steps=steps)
    vectors = with_trivial_part(problem, found.rates, found.vectors)[1]
    return replace(found, vectors=vectors, errors=found.errors + ROUNDING * problem.radius)


def with_trivial_part(problem: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> Modes:
    """Add back the constant that deflation took out of the right vectors of a non-reversible Laplacian."""
    if problem.trivial is not None and not (problem.pencil.hermitian or problem.left):
        inside = problem.trivial / problem.roots
        # Under stationary weights there is none, and a slow rate would only magnify the rounding.
        excess = inside @ problem.apply(vectors)
        excess = np.where(np.abs(excess) > 1e-10 * problem.radius, excess, 0)
        vectors = vectors + np.outer(inside, excess * _reciprocal(rates))
    return rates, vectors


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return 1 / np.where(np.abs(values) < 1e-100, 1e-100, values)


def _dominant(
    problem: Eigenproblem, inverse: Callable[[Eigenproblem], Operator], copies: int = 0, steps: int = STEPS
) -> Solution:
    """`copies` eigenvalues of the inverse are known to be equal."""
    width = PANEL if problem.count < 16 or problem.size <= CHEAP else 2 * PANEL  # a panel to a thread
    effort = Effort(max(width, (copies // PANEL + 1) * PANEL), 12, steps + 2 * problem.count)
    (right, left), operator = two_sided(problem, inverse, effort), inverse(problem)
    condition, errors = conditions(right, left), rate_errors(operator, right)
    vectors = np.divide(right.vectors, problem.roots[:, None], out=right.vectors)
    return Solution("shift-invert", operator.rates(right.values), vectors, errors, condition)


def _inverse(
    problem: Eigenproblem,
    factor: Factor,
    shift: float,
    null: np.ndarray | None,
    scale: float,
    staged: bool = False,
) -> Operator:
    """|scale| times the inverse of the factor, which is ±(A − shift) with the sign of `scale`.

    It is made zero on the trivial mode if the left null vector of K is given.
    """
    roots, solve = problem.roots, factor.solver(problem.roots * np.sqrt(abs(scale)), problem.left)
    if null is not None:
        along, against = (roots * null, roots) if problem.left else (roots, roots * null)
        along = along / (along @ against)

    def project(block: np.ndarray) -> None:
        if null is not None:
            for row in block:
                daxpy(along, row, a=-(row @ against))

    def apply(block: np.ndarray) -> None:
        project(block)
        solve(block)
        project(block)

    return Operator(
        apply,
        float,
        problem.pencil.hermitian,
        lambda values: shift + scale * _reciprocal(values),
        lambda values: -abs(values),
        tolerance=5e-5 * problem.strictness**1.5 if problem.pencil.hermitian else 1e-9,
        staged=staged,
    )
