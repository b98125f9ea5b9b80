"""A chain as an operator: products with A = I − P (or −Q), and solves.

Mean passage times, committors and *fates*, the chances of ending in each closed class, all solve A x = b on
some states, with x fixed on the others (first-step analysis; Norris, Markov Chains, 1997, §1.3). The solves
use a factorisation that never subtracts, so they are accurate however rare the event. A chain whose factor
would fill in is solved by iteration instead.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import cg, gcrotmk

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.algebra import indicator, laplacian, product, scaled
from coarsegrain.linalg.closed_classes import TRANSIENT, closed_classes, off_diagonal
from coarsegrain.linalg.components import heaviest
from coarsegrain.linalg.factor.laplacian import factorise
from coarsegrain.linalg.factor.ordering import Sparsity
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.teleportation import Teleportation

Solver = Callable[[np.ndarray], np.ndarray]

EVEN_WEIGHTS = 1e6
"""Conjugate gradients weigh each state's residual, so they need weights within this ratio. Beyond
it, the light states would come out wrong."""

_known_fates: WeakKeyDictionary[Pencil, dict[bytes, np.ndarray]] = WeakKeyDictionary()
"""The structure, the groups and the report all need a chain's fates, which may take an iteration each."""


def decay_rates(pencil: Pencil, rates: np.ndarray) -> np.ndarray:
    """−log|λ|, or Re μ in continuous time: the reciprocal timescales. A periodic mode has 0."""
    if pencil.origin == 0:
        return rates.real
    with np.errstate(divide="ignore"):
        decay = -np.log1p(np.maximum(np.abs(rates) ** 2 - 2 * rates.real, -1)) / 2
    return np.where(decay <= 1e-12 * np.abs(rates), 0, decay)


class Chain:
    """The chain behind a pencil K = diag(w) A. *Signals* are k functions of the state, of shape (n, k).

    Args:
        pencil: That of a chain of n states, with a local matrix. Its weights w are the stationary masses, and
            on transient states the expected visits. Its `origin` is 1 in discrete time, and 0 in continuous
            time.
    """

    def __init__(self, pencil: Pencil) -> None:
        assert isinstance(pencil.matrix, sp.csr_array)
        self.pencil, self.stiffness, self.weights = pencil, pencil.matrix, pencil.weights
        self.size, self.continuous = len(pencil.weights), pencil.origin == 0

    @classmethod
    def both_ways(cls, counts: sp.csr_array) -> "Chain":
        """The reversible chain that counts each transition in both directions."""
        flux = sp.csr_array(counts + counts.T)
        totals = flux.sum(axis=1)
        return cls(Pencil(laplacian(flux), np.where(totals > 0, totals, 1), True, "smallest", True, 1, -1))

    def like(self, matrix: sp.csr_array, weights: np.ndarray) -> "Chain":
        """The chain of another P or Q, which is reversible under `weights` if this one is."""
        flux = scaled(matrix, weights)
        stiffness = laplacian((flux + flux.T) / 2 if self.pencil.hermitian else flux)
        return Chain(replace(self.pencil, matrix=stiffness, weights=weights, jumps=None))

    @cached_property
    def classes(self) -> np.ndarray:
        if self.pencil.teleportation:
            return np.zeros(self.size, int)
        return closed_classes(off_diagonal(self.stiffness))

    @property
    def transient(self) -> np.ndarray:
        return self.classes == TRANSIENT

    @cached_property
    def can_be_factored(self) -> bool:
        return self.pencil.can_be_factored

    @property
    def exit_rates(self) -> np.ndarray:
        return self.stiffness.diagonal() / self.weights

    @cached_property
    def pace(self) -> float:
        """The steps in a unit of time. A chain in continuous time is stepped at its fastest rate."""
        return float(self.exit_rates.max() or 1) if self.continuous else 1.0

    def timescales(self, rates: np.ndarray) -> np.ndarray:
        """Of modes with these rates, in steps; infinite for a periodic one."""
        with np.errstate(divide="ignore"):
            return 1 / decay_rates(self.pencil, rates)

    def dense(self) -> np.ndarray:
        """−A, whole."""
        return -self.apply(np.eye(self.size))

    def apply(self, signals: np.ndarray) -> np.ndarray:
        """A X."""
        image = self.pencil.teleportation.subtracted_from(product(self.stiffness, signals), signals)
        image /= self.weights[:, None]
        return image

    def outflow(self, distribution: np.ndarray) -> np.ndarray:
        """p A, for p of shape (n,): what each state loses in a unit of time, less what it gains."""
        return self._forward_jumps.subtracted_from(self._forward_laplacian @ distribution, distribution)

    def forward_solver(self, shift: float) -> Solver:
        """From b to the x with x (A + shift) = b, both of shape (n,), for a positive `shift`."""
        jumps = self._forward_jumps
        if self.can_be_factored:
            factor = factorise(self._laplacian, shift + jumps.arriving, sparsity=self.pencil.sparsity)
            solve: Solver = partial(factor.solve, transpose=True)
        else:
            solve = _iterative_solver(self._forward_laplacian + shift * sp.eye_array(self.size), False)
        solve = jumps.corrected(solve)
        return lambda right: solve(right[:, None])[:, 0]

    @cached_property
    def _laplacian(self) -> sp.csr_array:
        """A, without the jumps."""
        return scaled(self.stiffness, 1 / self.weights)

    @cached_property
    def _forward_laplacian(self) -> sp.csr_array:
        return self._laplacian.T.tocsr()

    @cached_property
    def _forward_jumps(self) -> Teleportation:
        return self.pencil.teleportation.divided(self.weights).transposed()

    def solver(self, pinned: np.ndarray | None = None, shift: float = 0.0) -> Solver:
        """From B to the X that is 0 on the `pinned` states and solves (A + shift) X = B on the others."""
        pinned = np.zeros(self.size, bool) if pinned is None else pinned
        teleportation, weights = self.pencil.teleportation, self.weights[:, None]
        leak = shift * self.weights + teleportation.leaving
        if 2 * np.count_nonzero(pinned) < self.size and self.can_be_factored:
            solve: Solver = self.pencil.factorise(leak, np.flatnonzero(pinned)).solve
        else:
            solve = self._solver_within(~pinned, leak, shift)
        solve = teleportation.corrected(solve)
        return lambda right: solve(weights * right)

    @cached_property
    def grounded_solver(self) -> Solver:
        """The solver with a heavy state of each closed class pinned. It shares the eigen step's factors."""
        if self.can_be_factored and not self.pencil.teleportation:
            return lambda right: self.pencil.grounded.solve(self.weights[:, None] * right)
        return self.solver(np.isin(np.arange(self.size), heaviest(self.classes, self.weights)))

    @cached_property
    def transient_solver(self) -> Solver:
        """The solver with all recurrent states pinned."""
        solve = self.grounded_solver if self.can_be_factored else self.solver(~self.transient)
        return lambda right: solve(right * self.transient[:, None])

    def on_entry(self, solve: Solver, signals: np.ndarray) -> np.ndarray:
        """The mean of `signals` (n, k), which are 0 off the pinned states, on first reaching those."""
        signals = signals.astype(float)
        return signals + solve(-self.apply(signals))

    def fates(self, targets: np.ndarray) -> np.ndarray:
        """The chance of ending in each column of `targets` (n, k), True on whole closed classes."""
        known = _known_fates.setdefault(self.pencil, {})
        keys = [np.packbits(column).tobytes() for column in targets.T]
        if new := [place for place, key in enumerate(keys) if key not in known]:
            found = np.clip(self.on_entry(self.transient_solver, targets[:, new]), 0, 1)
            known.update(zip([keys[place] for place in new], found.T, strict=True))
        return np.array([known[key] for key in keys]).reshape(-1, self.size).T

    def absorption_times(self) -> np.ndarray:
        """(n,) the mean time to enter a closed class."""
        return self.transient_solver(np.ones((self.size, 1)))[:, 0]

    def limit(self, signals: np.ndarray) -> np.ndarray:
        """The long-run average of Pᵗ `signals`."""
        if not self.classes.any():
            return np.broadcast_to(self.weights @ signals / self.weights.sum(), signals.shape)
        members = indicator(self.classes + 1)[:, 1:]
        means = scaled(members, self.weights, 1 / (self.weights @ members)).T @ signals
        return (
            self.on_entry(self.transient_solver, members @ means) if self.transient.any() else members @ means
        )

    def _solver_within(self, free: np.ndarray, leak: np.ndarray, shift: float) -> Solver:
        """Of K alone, on the submatrix of the `free` states."""
        if not free.any():
            return np.zeros_like
        rows, symmetric = self.stiffness[free], self.pencil.hermitian
        block, weights = rows[:, free], self.weights[free]
        if (sparsity := self.pencil.sparsity if free.all() else Sparsity(block, symmetric)).fills_in:
            symmetric = symmetric and weights.max() < EVEN_WEIGHTS * weights.min()
            solve = _iterative_solver(block + sp.diags_array(shift * weights), symmetric)
        else:
            solve = factorise(block, leak[free] - rows @ (1.0 * ~free), None, symmetric, sparsity).solve

        def spread(right: np.ndarray) -> np.ndarray:
            solution = np.zeros(right.shape)
            solution[free] = solve(right[free])
            return solution

        return spread


def _iterative_solver(matrix: sp.csr_array, symmetric: bool) -> Solver:
    diagonal = matrix.diagonal()
    after = diagonal**-0.5 if symmetric else np.ones(len(diagonal))
    before = 1 / (diagonal * after)
    matrix = scaled(matrix, before, after)

    def solve_column(column: np.ndarray) -> np.ndarray:
        if symmetric:
            solution, failed = cg(matrix, column, rtol=1e-10, maxiter=20_000)
        else:
            solution, failed = gcrotmk(matrix, column, rtol=1e-10, maxiter=150, m=20, k=8)
        if failed:
            raise ConvergenceError("the chain is too large to factor and too stiff to solve by iteration")
        return solution

    return lambda right: after[:, None] * np.column_stack(parallel_map(solve_column, right.T * before))
