"""The operators of shift-and-invert: (A − σ)⁻¹, for a shift σ, by one of two factorisations.

The inverse has A's eigenvectors and the eigenvalues θ = 1 / (μ − σ). So the rates nearest σ become the
largest by far, and a Krylov method finds them in a few steps (Ericsson and Ruhe 1980).

`EndInverse` is for a real shift at an end of the spectrum. There K − σ W is definite or an M-matrix, but for
the trivial mode, so the package's own factorisation serves, which exchanges no rows. It keeps a Laplacian's
small rates to all their digits, and the signs of its pivots tell how many rates lie beyond σ (Sylvester's law
of inertia). `InteriorInverse` is for any other shift, and uses SuperLU.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.linalg.blas import daxpy
from scipy.sparse.linalg import splu

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import row_sums, scaled
from coarsegrain.linalg.eigen.krylov_schur import Effort, Operator, Ritz, conditions, rate_errors, two_sided
from coarsegrain.linalg.eigen.problem import CHEAP, ROUNDING, Eigenproblem, Solution
from coarsegrain.linalg.factor.elimination import PANEL
from coarsegrain.linalg.factor.laplacian import Factor, factorise

STEPS = 60
"""An inverse that needs more blocks than this, and two for each mode, has its shift too far from the modes.
Another factor then costs less than more steps would."""
DEPTH = 12
"""The blocks between restarts. Most runs end within them, and each one holds four vectors in memory."""
TOLERANCE, STRICT_TOLERANCE = 5e-5, 5e-8
"""On the residuals of a symmetric inverse. A rate's error is their square over a gap, so the first gives
about seven digits. Without symmetry the error is the residual itself, and the operator's default applies."""
TOO_NEAR = 1e-4
"""If the first mode is nearer the shift than this share of the last one's distance, its rounding spoils the
last. A larger share would make a second factor for modes that are already accurate."""
LONG_ROW = 25
"""A row is long if, as a pivot, it could fill in this many times the matrix's entries. With a lower limit
ordinary rows would lose their part in pivoting."""
LONG_ROW_SCALE = 2.0**-40
"""A long row is then a pivot only where all others are nearly zero. On a wheel, 2⁻¹⁶ is not yet enough."""
PIVOT_THRESHOLD = 0.1
"""SuperLU keeps a diagonal pivot that has this share of its column's largest entry. At 1 it exchanges rows
needlessly and fills in more; near 0 the factor's entries can grow and spoil the solves."""


@dataclass(frozen=True, eq=False)
class EndInverse:
    """The inverse at a shift that lies beyond every non-trivial rate on one side."""

    factor: Factor
    """Of K − shift · W at the lower end, and of its negative at the upper end."""
    shift: float
    side: int
    """−1 at the lower end, and 1 at the upper end."""
    unit: float
    """A rate by which the inverse is multiplied, so that it cannot overflow."""
    null: np.ndarray | None
    """(n,) the left null vector of a conserving K. The operator is zero on the trivial mode."""
    weights: np.ndarray
    """(n,) the weights of the norm in which the iteration runs: the problem's, or better ones."""
    staged: bool = False
    """See `Operator.staged`."""

    def operator(self, problem: Eigenproblem) -> Operator:
        # Other weights are the same eigenproblem with its rows scaled: diag(rows) K v = μ diag(rows w) v.
        rows, roots = self.weights / problem.weights, np.sqrt(self.weights)
        solve = self.factor.rescaled(rows).solver(roots * np.sqrt(self.unit), problem.left)
        apply = solve
        if self.null is not None:
            right, left = roots, self.null * problem.weights / roots
            along, against = (left, right) if problem.left else (right, left)
            apply = partial(_solve_deflated, solve, along / (along @ against), against)
        operator = Operator(
            apply, float, problem.pencil.hermitian, self.rates, _by_modulus, staged=self.staged
        )
        if not operator.hermitian:
            return operator
        return replace(operator, tolerance=STRICT_TOLERANCE if problem.strict else TOLERANCE)

    def rates(self, values: np.ndarray) -> np.ndarray:
        return self.shift - self.side * self.unit * _reciprocal(values)

    def solution(self, problem: Eigenproblem, right: Ritz, left: Ritz | None) -> Solution:
        found = _solution(self.operator(problem), right, left, np.sqrt(self.weights))
        if problem.left:
            found = replace(found, vectors=found.vectors * (self.weights / problem.weights)[:, None])
        # The factor of a Laplacian is exact to the rounding of its shift, and any other to that of K.
        is_exact = problem.laplacian and self.side < 0
        return replace(
            found, errors=found.errors + ROUNDING * (abs(self.shift) if is_exact else problem.radius)
        )

    def moved(self, problem: Eigenproblem, shift: float) -> "EndInverse | None":
        """The inverse at another shift, or None if its pivots show a non-trivial rate beyond that shift."""
        factor = shifted_factor(problem, shift, self.side, self.factor)
        passes_the_trivial_mode = problem.pencil.conserving and self.side * shift < 0
        allowed = 1 if passes_the_trivial_mode else 0
        if not np.all(np.abs(factor.pivots) > 0) or np.count_nonzero(factor.pivots < 0) != allowed:
            return None
        return replace(self, factor=factor, shift=shift, staged=False)


class InteriorInverse:
    """The inverse at any shift, real or complex, that is no eigenvalue."""

    def __init__(self, problem: Eigenproblem, shift: complex) -> None:
        self.shift = shift if shift.imag else shift.real
        self.left, self.unit = problem.left, problem.radius
        shifted = sp.csr_array(problem.standard() - self.shift * sp.eye_array(problem.size))
        self.dtype = shifted.dtype
        try:
            self.factor = PivotedFactor(shifted)
        except RuntimeError:
            raise ConvergenceError(f"the matrix is singular near the rate {shift:.6g}") from None

    def operator(self, problem: Eigenproblem) -> Operator:
        without_jumps = partial(self.factor.solve, transpose=problem.left != self.left)
        solve = problem.teleportation.divided(problem.roots, problem.roots).corrected(without_jumps)

        def apply(block: np.ndarray) -> None:
            block[:] = solve(block.T).T * self.unit

        hermitian = problem.pencil.hermitian and not self.shift.imag
        return Operator(apply, self.dtype, hermitian, self.rates, _by_modulus, problem.trivial)

    def rates(self, values: np.ndarray) -> np.ndarray:
        return self.shift + self.unit * _reciprocal(values)

    def modes(self, problem: Eigenproblem, steps: int = STEPS) -> Solution:
        """The `problem.count` modes nearest the shift, nearest first."""
        right, left = two_sided(problem, self.operator, effort_for(problem, steps=steps))
        found = _solution(self.operator(problem), right, left, problem.roots)
        vectors = with_trivial_part(problem, found.rates, found.vectors)
        return replace(found, vectors=vectors, errors=found.errors + ROUNDING * problem.radius)


class PivotedFactor:
    """SuperLU's factor of any square sparse matrix, in memory that a hub cannot make quadratic.

    A pivot row passes its pattern on to the rows that it updates. So once the long row of a hub is taken as
    a pivot, the factor fills in completely. Long rows are therefore scaled down, which makes them the last
    resort. An exactly singular matrix raises SuperLU's `RuntimeError`.
    """

    def __init__(self, matrix: sp.csr_array, order: str = "COLAMD") -> None:
        is_long = np.diff(matrix.indptr) ** 2.0 > LONG_ROW * matrix.nnz
        self.rows = np.where(is_long, LONG_ROW_SCALE, 1.0)
        self.lu = splu(
            sp.csc_array(scaled(matrix, self.rows)), order, PIVOT_THRESHOLD, options={"Equil": False}
        )
        self.dtype = matrix.dtype

    def solve(self, sides: np.ndarray, transpose: bool = False) -> np.ndarray:
        """X with A X = B, or Aᵀ X = B, for B (n, k)."""
        sides = sides.astype(self.dtype, copy=False)
        if transpose:
            return self.lu.solve(sides, "T") * self.rows[:, None]
        return self.lu.solve(sides * self.rows[:, None])


def shifted_factor(problem: Eigenproblem, shift: float, side: int, like: Factor | None = None) -> Factor:
    """The factor of K − shift · W for side −1, and of its negative for side 1.

    `like` is a factor of the same pattern, whose ordering is used again.
    """
    pencil = problem.pencil
    if problem.leak is not None:
        sums = problem.leak
    elif pencil.conserving:
        sums = np.zeros(problem.size)
    else:
        sums = row_sums(pencil.matrix)
    matrix = pencil.matrix if side < 0 else -pencil.matrix
    sparsity = pencil.sparsity if like is None else like.sparsity
    return factorise(matrix, side * (shift * pencil.weights - sums), None, pencil.hermitian, sparsity)


def effort_for(problem: Eigenproblem, copies: int = 0, steps: int = STEPS) -> Effort:
    """The effort for an inverse of which `copies` eigenvalues are known to be equal."""
    # One solve takes a panel of vectors. Many modes of a large graph pay for two panels on two threads.
    panels = 1 if problem.count < 16 or problem.size <= CHEAP else 2
    panels = max(panels, copies // PANEL + 1)
    return Effort(panels * PANEL, DEPTH, steps + 2 * problem.count)


def with_trivial_part(problem: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The right vectors (n, k) of a directed Laplacian, from those that were kept orthogonal to its constant.

    If K x = μ W x + c W 1, the eigenvector is x + c / μ.
    """
    if problem.trivial is None or problem.pencil.hermitian or problem.left:
        return vectors
    excess = problem.apply(vectors).sum(axis=0) / problem.weights.sum()
    # Under stationary weights there is none, and a slow rate would only magnify the rounding.
    rounding = 1e-10 * problem.radius / np.sqrt(problem.weights.sum())
    excess = np.where(np.abs(excess) > rounding, excess, 0)
    return vectors + excess / problem.radius * _reciprocal(rates / problem.radius)


def _solution(operator: Operator, right: Ritz, left: Ritz | None, roots: np.ndarray) -> Solution:
    condition, errors = conditions(operator.hermitian, right, left), rate_errors(operator, right)
    vectors = np.divide(right.vectors, roots[:, None], out=right.vectors)
    return Solution("shift-invert", operator.rates(right.values), vectors, errors, condition)


def _solve_deflated(
    solve: Callable[[np.ndarray], None], along: np.ndarray, against: np.ndarray, block: np.ndarray
) -> None:
    """Solve in place, and before and after take the trivial mode out of each row."""
    for row in block:
        daxpy(along, row, a=-(row @ against))
    solve(block)
    for row in block:
        daxpy(along, row, a=-(row @ against))


def _by_modulus(values: np.ndarray) -> np.ndarray:
    return -np.abs(values)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return 1 / np.where(np.abs(values) < 1e-100, 1e-100, values)
