"""A chain as an operator: products with A = I − P (or −Q), and solves."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, gcrotmk

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.threads import parallel_map
from coarsegrain.core.data import Reduction
from coarsegrain.linalg.algebra import product
from coarsegrain.linalg.closed_classes import TRANSIENT, closed_classes, off_diagonal
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.pencil import Pencil

Solver = Callable[[np.ndarray], np.ndarray]


def decay_rates(pencil: Pencil, rates: np.ndarray) -> np.ndarray:
    """−log|λ|, or Re μ in continuous time: the reciprocal timescales. A periodic mode has 0."""
    if pencil.origin == 0:
        return rates.real
    with np.errstate(divide="ignore"):
        decay = -np.log1p(np.maximum(np.abs(rates) ** 2 - 2 * rates.real, -1)) / 2
    return np.where(decay <= 1e-12 * np.abs(rates), 0, decay)


class Chain:
    """The chain behind a pencil K = diag(w) A. Signals are blocks of columns, of shape (n, k)."""

    def __init__(self, pencil: Pencil) -> None:
        assert isinstance(pencil.matrix, sp.csr_array)
        self.pencil, self.stiffness, self.weights = pencil, pencil.matrix, pencil.weights
        self.size, self.continuous = len(pencil.weights), pencil.origin == 0

    @classmethod
    def reduced(cls, reduction: Reduction, matrix: sp.csr_array) -> "Chain":
        """The chain of a matrix on the reduction's groups."""
        system = reduction.system
        weights = np.bincount(reduction.partition.labels, system.weights)
        return cls(system.structure.pencil(matrix, weights, system.pencil.hermitian))

    @cached_property
    def classes(self) -> np.ndarray:
        return np.zeros(self.size, int) if self.pencil.jumps else closed_classes(off_diagonal(self.stiffness))

    @cached_property
    def can_be_factored(self) -> bool:
        return not self.pencil.sparsity.fills_in

    def heaviest_of_classes(self) -> np.ndarray:
        """(n,) True on one state of each closed class."""
        marks = np.zeros(self.size, bool)
        marks[heaviest(self.classes, self.weights)] = True
        return marks

    def dense(self) -> np.ndarray:
        """−A, whole."""
        return -self.apply(np.eye(self.size))

    def apply(self, signals: np.ndarray) -> np.ndarray:
        """A X."""
        image = product(self.stiffness, signals)
        if jumps := self.pencil.jumps:
            image -= np.outer(jumps[0], jumps[1] @ signals)
        image /= self.weights[:, None]
        return image

    def solver(self, pinned: np.ndarray | None = None, shift: float = 0.0) -> Solver:
        """From B to the X that is 0 on the `pinned` states and solves (A + shift) X = B on the others."""
        pinned = np.zeros(self.size, bool) if pinned is None else pinned
        jumps, weights = self.pencil.jumps, self.weights[:, None]
        leak = shift * self.weights + (jumps[0] if jumps else 0)
        solve: Solver
        if self.can_be_factored:
            solve = self.pencil.factorise(leak, np.flatnonzero(pinned)).solve
        else:
            solve = self._iterative_solver(~pinned, shift)
        if not jumps:
            return lambda right: solve(weights * right)
        echo = solve(jumps[0][:, None])
        echo /= 1 - jumps[1] @ echo

        def with_jumps(right: np.ndarray) -> np.ndarray:  # Sherman and Morrison's formula
            plain = solve(weights * right)
            return plain + echo * (jumps[1] @ plain)

        return with_jumps

    def first_reached(self, solve: Solver, targets: np.ndarray) -> np.ndarray:
        """The chance that the first pinned state reached is in each column of `targets` (n, k)."""
        targets = targets.astype(float)
        return np.clip(targets + solve(-self.apply(targets)), 0, 1)

    def fates(self, targets: np.ndarray) -> np.ndarray:
        """The chance of ending in each column of `targets` (n, k), which mark whole closed classes."""
        return self.first_reached(self.solver(self.classes != TRANSIENT), targets)

    def _iterative_solver(self, free: np.ndarray, shift: float) -> Solver:
        matrix = (self.stiffness + sp.diags_array(shift * self.weights))[free][:, free]
        scale = sp.diags_array(matrix.diagonal() ** -0.5)
        matrix = sp.csr_array(scale @ matrix @ scale)

        def solve_column(column: np.ndarray) -> np.ndarray:
            if self.pencil.hermitian:
                solution, failed = cg(matrix, column, rtol=1e-9, maxiter=20_000)
            else:
                solution, failed = gcrotmk(matrix, column, rtol=1e-9, maxiter=500, m=15, k=5)
            if failed:
                raise ConvergenceError("the chain is too large to factor and too stiff to solve by iteration")
            return solution

        def solve(right: np.ndarray) -> np.ndarray:
            solution = np.zeros(right.shape)
            solution[free] = scale @ np.column_stack(parallel_map(solve_column, (scale @ right[free]).T))
            return solution

        return solve
