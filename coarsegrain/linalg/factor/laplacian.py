"""Sparse solves with a grounded or shifted Laplacian, symmetric or not, for any spread of weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from threading import get_ident

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.memory import require_memory
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.factor.elimination import PANEL, STRIP, assemble, eliminate, substitute
from coarsegrain.linalg.factor.ordering import WIDEST, Sparsity
from coarsegrain.linalg.simd import aligned

LIGHTEST_PIN = 1e-6
"""Rounding errors drain to the pinned state, so it may be only this much lighter than the heaviest."""


@dataclass(frozen=True, eq=False)
class Factor:
    """The triangular factors of diag(rows) K without its pinned rows and columns."""

    sparsity: Sparsity
    plan: tuple
    lower: np.ndarray
    upper: np.ndarray
    pivots: np.ndarray
    pinned: np.ndarray
    pinned_rows: sp.csr_array
    rows: np.ndarray

    def solve(self, sides: np.ndarray, transpose: bool = False) -> np.ndarray:
        """X with K X = B (or Kᵀ X = B) off the pinned states and 0 on them, for real B (n,) or (n, k)."""
        solution = np.array(sides.T, float, order="C", ndmin=2)
        self.solver(np.ones(len(sides)), transpose)(solution)
        return solution.T.reshape(sides.shape)

    def solver(self, scale: np.ndarray, transpose: bool) -> Callable[[np.ndarray], None]:
        """A function that overwrites each row b of an array (k, n) with S K⁻¹ S b, for S = diag(scale)."""
        triangles = (self.upper, self.lower) if transpose else (self.lower, self.upper)
        scales = (scale, scale / self.rows) if transpose else (scale / self.rows, scale)
        # Fresh memory costs as much as a solve, so each thread keeps its own.
        work = cache(lambda thread: aligned(len(scale), PANEL).ravel())

        def solve_panel(sides: np.ndarray) -> None:
            substitute(self.plan, *triangles, self.pivots, sides, *scales, work(get_ident()))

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
    """Factorise the real K that has the off-diagonal entries of `matrix` and the row sums `leak` (default 0).

    The states `pinned` are held at 0. Rows are not exchanged, so K must be an M-matrix or positive definite.
    `sparsity` is that of `matrix`, if the caller has it, and saves ordering the nodes again.
    """
    size, sparsity = matrix.shape[0], sparsity or Sparsity(matrix, symmetric)
    if (found := sparsity.feasible_factor) is None:
        raise ConvergenceError(f"the matrix of {size:,} nodes fills in too much to be factorised")
    plan, sides, entries = tuple(vars(found).values()), 1 if symmetric else 2, found.offsets[-1] + STRIP
    require_memory(8.0 * sides * entries, f"factorising {size:,} nodes", "use a machine with more memory")
    pinned = np.asarray([] if pinned is None else pinned, np.intp)
    held = np.zeros(size, bool)
    held[pinned] = True
    leak = np.zeros(size) if leak is None else leak[found.order].astype(float)

    def triangle(side: int) -> np.ndarray:
        part, leaks = (matrix.T.tocsr(), np.zeros(size)) if side else (matrix, leak)
        values, position = np.zeros(entries), np.empty(size, np.int32)
        assemble(part.indptr, part.indices, np.asarray(part.data, float), plan, held, position, values, leaks)
        return values

    triangles = parallel_map(triangle, range(sides))
    upper, lower, pivots = triangles[0], triangles[-1], np.empty(size)
    eliminate(
        plan, lower, upper, sides, leak, pivots, np.full((4, size), -1, np.int32), np.empty(STRIP + WIDEST)
    )
    return Factor(sparsity, plan, lower, upper, pivots, pinned, matrix[pinned], np.ones(size))


def grounded(
    matrix: sp.csr_array,
    classes: np.ndarray,
    guess: np.ndarray,
    sparsity: Sparsity,
    weights: np.ndarray | float = 1.0,
) -> Factor:
    """The factor of a Laplacian with a heavy state of each closed class pinned.

    `classes` (n,) number the closed classes, and are negative on transient states. `guess` (n,) estimates
    the stationary masses, `weights` times the null vector; a pin that it puts on a light state is moved.
    """
    pins = heaviest(classes, guess)
    for _ in range(8):  # a null vector that overflows still points towards the heavy states
        factor = factorise(matrix, pinned=pins, sparsity=sparsity)
        masses = np.nan_to_num(factor.null_vector(), posinf=1e300) * (weights / np.max(weights))
        held, pins = pins, heaviest(classes, masses)
        if np.all(masses[held] >= LIGHTEST_PIN * masses[pins]):
            break
    return factor
