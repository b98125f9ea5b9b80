"""Sparse solves with a grounded or shifted Laplacian, symmetric or not, for any spread of weights.

A Laplacian K is singular, since its rows sum to 0. There are two ways to make it solvable. A *leak* adds to
the diagonal, like a link to ground. Or a node of each closed class is *pinned*: it is held at 0, and its row
and column are left out. The pinned rows then also give the left null vector, which for a chain is its
stationary distribution. `elimination` says why the results are right in relative terms.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.memory import require_memory
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.factor.elimination import PANEL, SCRATCH, STRIP, assemble, eliminate, substitute
from coarsegrain.linalg.factor.ordering import Sparsity, SymbolicFactor
from coarsegrain.linalg.simd import aligned

LIGHTEST_PIN = 1e-6
"""Rounding errors drain to the pinned state, so it may be only this much lighter than the heaviest.
Nearer to 1, pins would be moved, at the cost of a factorisation, for little gain."""
MOST_PIN_MOVES = 8
"""One is usually enough. Masses that span more than floating point can hold take one move for each span."""


@dataclass(frozen=True, eq=False)
class Factor:
    """The triangular factors of diag(rows) K, (n, n), without its pinned rows and columns.

    `factorise` makes one, and `solve` applies its inverse.
    """

    sparsity: Sparsity
    plan: SymbolicFactor
    """The order of the steps, and the pattern of the triangles."""
    lower: np.ndarray
    upper: np.ndarray
    """The blocks of the two triangles, laid out by `plan`. For a symmetric K they are one array."""
    pivots: np.ndarray
    """(n,) in the order of the steps. They are 0 for nodes that are held at 0."""
    pinned: np.ndarray
    """(p,) the pinned nodes."""
    pinned_rows: sp.csr_array
    """(p, n) their rows of K."""
    rows: np.ndarray
    """(n,) positive factors on the rows. They are 1 unless the factor was `rescaled`."""

    def solve(self, sides: np.ndarray, transpose: bool = False) -> np.ndarray:
        """X with K X = B (or Kᵀ X = B) off the pinned states and 0 on them, for real B (n,) or (n, k)."""
        solution = np.array(sides.T, float, order="C", ndmin=2)
        self.solver(np.ones(len(sides)), transpose)(solution)
        return solution.T.reshape(sides.shape)

    def solver(self, scale: np.ndarray, transpose: bool) -> Callable[[np.ndarray], None]:
        """A function that overwrites each row b of an array (k, n) with S K⁻¹ S b, for S = diag(scale)."""
        if transpose:
            lower, upper = self.upper, self.lower
            before, after = scale, scale / self.rows
        else:
            lower, upper = self.lower, self.upper
            before, after = scale / self.rows, scale
        own = threading.local()  # fresh memory costs as much as a solve, so each thread keeps its own

        def solve_panel(sides: np.ndarray) -> None:
            if not hasattr(own, "work"):
                own.work = aligned(len(scale), PANEL).ravel()
            substitute(self.plan, lower, upper, self.pivots, sides, before, after, own.work)

        def solve_rows(sides: np.ndarray) -> None:
            parallel_map(solve_panel, [sides[panel] for panel in spans(len(sides), PANEL)])

        return solve_rows

    def null_vector(self) -> np.ndarray:
        """(n,) x with xᵀ K = 0 and 1 at each pinned state, found without a subtraction."""
        vector = self.solve(-(self.rows[self.pinned] @ self.pinned_rows), transpose=True)
        vector[self.pinned] = 1
        return vector

    def rescaled(self, rows: np.ndarray) -> "Factor":
        """The factor of diag(rows) K, for positive `rows`."""
        return replace(self, rows=self.rows * rows)


def factorise(
    matrix: sp.csr_array,
    leak: np.ndarray | None = None,
    pinned: np.ndarray | None = None,
    symmetric: bool = False,
    sparsity: Sparsity | None = None,
) -> Factor:
    """Factorise a matrix K that is given by its entries off the diagonal and its row sums.

    Rows are not exchanged, so K must be an M-matrix or positive definite.

    Args:
        matrix: (n, n) real and local. Its diagonal is ignored.
        leak: (n,) the row sums of K. By default they are 0, as in a Laplacian.
        pinned: The numbers of the nodes that are held at 0.
        symmetric: Whether K is symmetric, which halves the work and the memory.
        sparsity: That of `matrix`, if the caller has it. It saves ordering the nodes again.

    Raises:
        ConvergenceError: If the factor would take too long.
        InputError: If it would not fit in memory.
    """
    size = matrix.shape[0]
    sparsity = sparsity or Sparsity(matrix, symmetric)
    plan = sparsity.feasible_factor
    if plan is None:
        raise ConvergenceError(f"the matrix of {size:,} nodes fills in too much to be factorised")
    triangles, entries = 1 if symmetric else 2, plan.offsets[-1] + STRIP
    require_memory(8.0 * triangles * entries, f"factorising {size:,} nodes", "use a machine with more memory")
    pinned = np.asarray([] if pinned is None else pinned, np.intp)
    is_pinned = np.zeros(size, bool)
    is_pinned[pinned] = True
    leaks = np.zeros(size) if leak is None else leak[plan.order].astype(float)

    def assembled(is_lower: bool) -> np.ndarray:
        part = matrix.T.tocsr() if is_lower else matrix
        part_leaks = np.zeros(size) if is_lower else leaks  # only the rows' leaks count
        values, position = np.zeros(entries), np.empty(size, np.int32)
        data = np.asarray(part.data, float)
        assemble(part.indptr, part.indices, data, plan, is_pinned, position, values, part_leaks)
        return values

    if symmetric:
        upper = lower = assembled(False)
    else:
        upper, lower = parallel_map(assembled, [False, True])
    pivots, work, scratch = np.empty(size), np.full((4, size), -1, np.int32), np.empty(SCRATCH)
    eliminate(plan, lower, upper, bool(symmetric), leaks, pivots, work, scratch)
    return Factor(sparsity, plan, lower, upper, pivots, pinned, matrix[pinned], np.ones(size))


def grounded(
    matrix: sp.csr_array,
    classes: np.ndarray,
    guess: np.ndarray,
    sparsity: Sparsity,
    weights: np.ndarray | float = 1.0,
) -> Factor:
    """Factorise a Laplacian with a heavy state of each closed class pinned.

    Args:
        matrix: (n, n) the Laplacian, whose rows sum to 0.
        classes: (n,) the number of each state's closed class, or a negative one if it is transient.
        guess: (n,) an estimate of the stationary masses. A pin that it puts on a light state is moved.
        sparsity: That of `matrix`.
        weights: The factors, (n,) or one for all, that turn the null vector into the stationary masses.
    """
    pins = heaviest(classes, guess)
    for _ in range(MOST_PIN_MOVES):
        factor = factorise(matrix, pinned=pins, sparsity=sparsity)
        # A null vector that overflows still points towards the heavy states.
        masses = np.nan_to_num(factor.null_vector(), posinf=1e300) * (weights / np.max(weights))
        best_pins = heaviest(classes, masses)
        if np.all(masses[pins] >= LIGHTEST_PIN * masses[best_pins]):
            break
        pins = best_pins
    return factor
