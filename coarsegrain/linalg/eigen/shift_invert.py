"""Shift-and-invert: the modes nearest a rate are the dominant ones of a factorised inverse."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import daxpy
from scipy.sparse.linalg import splu

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import row_sums
from coarsegrain.linalg.eigen.krylov import RANGE, Operator, krylov_schur
from coarsegrain.linalg.eigen.problem import CHEAP, Eigenproblem, Modes, ties
from coarsegrain.linalg.factor.elimination import PANEL
from coarsegrain.linalg.factor.laplacian import Factor, factorise


def slowest(problem: Eigenproblem) -> Modes:
    """A Laplacian's modes of least |μ|, each right in relative terms.

    One inverse resolves six decades of rates. Faster modes come from a new one, shifted up to that limit.
    """
    pencil, size = problem.pencil, problem.size
    null = None
    if pencil.conserving:
        factor = pencil.grounded
        null = np.ones(size) if pencil.hermitian else factor.null_vector()
    else:
        factor = pencil.factorise(problem.leak)
    found: list[Modes] = []
    shift, done = 0.0, 0
    while True:
        rates, vectors = _dominant(problem, replace(_inverse(problem, factor, -shift, null), staged=True))
        limit = abs(rates[0] + shift) / RANGE
        unresolved = np.flatnonzero(~(np.abs(rates + shift) <= limit))
        reach = unresolved[0] if len(unresolved) else len(rates)
        if reach >= problem.count and not found:
            return rates[:reach], vectors[:, :reach]
        while done < reach < problem.count and ties(rates[reach], rates[reach - 1], 1e-3):
            reach -= 1
        found.append((rates[done:reach], vectors[:, done:reach]))
        if reach >= problem.count:
            return np.concatenate([part[0] for part in found]), np.hstack([part[1] for part in found])
        if not shift < problem.radius:
            raise ConvergenceError("the rates span too many decades to be resolved")
        shift, done = limit / 10, max(done, reach)
        leak = shift * problem.weights + (0 if problem.leak is None else problem.leak)
        factor = pencil.factorise(leak)


def outermost(problem: Eigenproblem, side: int) -> Modes:
    """The modes at the upper (side 1) or lower (−1) end of a real Hermitian pencil."""
    matrix, weights = problem.pencil.matrix, problem.weights
    middles = side * problem.diagonal.real
    bound = float(((middles + row_sums(abs(matrix)) - abs(middles)) / weights).max())
    flipped, sums = sp.csr_array(matrix * -side), side * row_sums(matrix)
    shift = bound + 1e-9 * problem.radius
    factor = factorise(flipped, shift * weights - sums, None, True, problem.pencil.sparsity)
    # Gershgorin's bound may be far out. Rough Ritz values give a nearer shift, and its pivots vouch for it.
    for _ in range(4):
        rough = replace(_inverse(problem, factor, shift, None, -1), tolerance=0.03)
        rates = _dominant(replace(problem, count=max(problem.count, 2), most=0), rough)[0]
        distance, spread = shift - rates[0], rates[0] - rates[-1]
        if 1e-4 * spread <= distance <= 3 * spread:
            break
        nearer = rates[0] + max(0.05 * distance, 1e-3 * spread)
        trial = factorise(flipped, nearer * weights - sums, None, True, problem.pencil.sparsity)
        if not np.all(trial.pivots > 0):
            break
        shift, factor = nearer, trial
    rates, vectors = _dominant(
        problem, replace(_inverse(problem, factor, shift, None, -1), locked=problem.trivial)
    )
    return side * rates, vectors


def nearest(problem: Eigenproblem, rate: complex) -> Modes:
    """The modes nearest any rate, by an LU factorisation with pivoting."""
    matrix = problem.standard()
    for nudge in (1e-5, 3e-4):  # off the rate itself, which may be an eigenvalue and would drown the others
        shift = rate + nudge * (abs(rate) or 1e-3 * problem.radius)
        shift = shift if shift.imag else shift.real
        shifted = sp.csc_array(matrix - shift * sp.eye_array(problem.size))
        try:
            lu = splu(shifted)
            break
        except RuntimeError:
            continue
    else:
        raise ConvergenceError(f"the matrix is singular near the rate {rate:.6g}")
    # Teleportation subtracts a bᵀ, which the formula of Sherman and Morrison takes care of.
    jumps = [side / problem.roots for side in problem.pencil.jumps or ()][:: -1 if problem.left else 1]
    spread = lu.solve(jumps[0].astype(shifted.dtype)) if jumps else None

    def apply(block: np.ndarray) -> None:
        block[:] = lu.solve(block.T).T
        if spread is not None:
            block += np.outer(block @ jumps[1] / (1 - spread @ jumps[1]), spread)

    def rates(values: np.ndarray) -> np.ndarray:
        return shift + _reciprocal(values)

    hermitian = problem.pencil.hermitian and not shift.imag
    operator = Operator(apply, shifted.dtype, hermitian, rates, lambda v: -abs(v), problem.trivial, 1e-9)
    return with_trivial_part(problem, *_dominant(problem, operator))


def with_trivial_part(problem: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> Modes:
    """Add back the constant that deflation took out of the right vectors of a non-reversible Laplacian."""
    if problem.trivial is not None and not (problem.pencil.hermitian or problem.left):
        inside = problem.trivial / problem.roots
        vectors = vectors + np.outer(inside, inside @ problem.apply(vectors) * _reciprocal(rates))
    return rates, vectors


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return 1 / np.where(values == 0, 1e-300, values)


def _dominant(problem: Eigenproblem, operator: Operator) -> Modes:
    width = PANEL if problem.count < 16 or problem.size <= CHEAP else 2 * PANEL  # a panel to a thread
    values, vectors = krylov_schur(problem, operator, width, depth=12, steps=2000)
    vectors /= problem.roots[:, None]
    return operator.rates(values), vectors


def _inverse(
    problem: Eigenproblem, factor: Factor, shift: float, null: np.ndarray | None, sign: int = 1
) -> Operator:
    """sign · (A − shift)⁻¹, made zero on the trivial mode if the left null vector of K is given."""
    roots, solve = problem.roots, factor.solver(problem.roots, problem.left)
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

    tolerance = 5e-6 * problem.strictness if problem.pencil.hermitian else 1e-9
    return Operator(
        apply,
        float,
        problem.pencil.hermitian,
        lambda values: shift + sign * _reciprocal(values),
        lambda values: -abs(values),
        tolerance=tolerance,
    )
