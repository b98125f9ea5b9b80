"""What an eigensolver is asked about one connected piece, and what it answers.

The question is a few pairs K v = μ diag(w) v. The number μ is a *rate*, and the pair is a *mode*. Most
methods work on the *standard form* A = K / (√w √wᵀ), which has the same rates and the vectors √w · v, and is
Hermitian if K is.

Each rate comes with an estimate of its error: the error that its residual would imply for a normal matrix,
times its condition number 1 / |uᵀ v| for unit left and right vectors (Wilkinson, The Algebraic Eigenvalue
Problem, 1965). A mode is *converged* if the first factor is small, and *trusted* if the product is.

Every threshold is relative to `Eigenproblem.radius` or to a rate, so no answer depends on the unit of K.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.algebra import absolute_row_sums, diagonal, product, scaled
from coarsegrain.linalg.blocks import Matrix, gathered, is_local, transposed
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.teleportation import Teleportation

Aim = Literal["smallest", "largest", "modulus"] | complex
Modes = tuple[np.ndarray, np.ndarray]
"""Rates (k,) and vectors (n, k)."""

ROUNDING = 4e-16
"""The error of a product with a matrix, relative to the matrix's norm: two roundings in double precision."""
BLURRED = 1e-8
"""A rate below this share of the largest keeps fewer than eight digits under `ROUNDING`, and needs special
care. With a smaller value such rates would miss the default accuracy; a larger one only costs time."""
TIE = 1e-7
"""Rates that agree to this, relatively, are one repeated eigenvalue. It must lie above the error of converged
rates, or an eigenspace is cut in two, and below the promised accuracy, or distinct rates are merged."""
SAME_KEY = 1e-10
"""Sorting keys that agree to this, relatively, count as equal, so that rounding does not decide an order. It
lies above the rounding of converged rates, and far below any difference that is reported."""
STIFF = 100
"""A chain is stiff if it leaves some states this many times faster than others. Krylov's steps grow with the
root of that ratio, and here reach hundreds. A lower limit would factorise chains that mix fast."""
CHEAP = 10_000
"""Up to this many nodes a few more steps take no time that matters, so modes always converge fully."""
SPARE_SLACK = 100
"""How many times less accurate than the others the spare modes of a rough problem may be. They only test a
result to a per cent, and as the last of the block they would otherwise take most of the steps."""


@dataclass(frozen=True, eq=False)
class Solution:
    """What a method found: k modes, converged or not. A rate is off by about `errors` × `conditions`.

    Indexing picks modes, and `+` joins two solutions under the method and the reason of the first.
    """

    method: str
    """The name of the method, for the report."""
    rates: np.ndarray
    """(k,) the μ, real or complex."""
    vectors: np.ndarray
    """(n, k)."""
    errors: np.ndarray
    """(k,) how far each rate would be off if the matrix were normal."""
    conditions: np.ndarray
    """(k,) 1 / |uᵀ v| for the unit left and right vectors; NaN for a mode that has not converged."""
    reason: str = "it was asked for by name"
    """Why this method ran, for the report."""

    @classmethod
    def of(cls, method: str, modes: Modes, errors: Any = 0.0, conditions: Any = 1.0) -> "Solution":
        """A solution whose `errors` and `conditions` may each be one number for all the modes."""
        ones = np.ones(len(modes[0]))
        return cls(method, *modes, errors * ones, conditions * ones)

    @classmethod
    def empty(cls, method: str, size: int) -> "Solution":
        return cls.of(method, (np.empty(0), np.empty((size, 0))))

    def __len__(self) -> int:
        return len(self.rates)

    def __getitem__(self, which: Any) -> "Solution":
        return replace(
            self,
            rates=self.rates[which],
            vectors=self.vectors[:, which],
            errors=self.errors[which],
            conditions=self.conditions[which],
        )

    def __add__(self, other: "Solution") -> "Solution":
        if not len(other):
            return self
        if not len(self):
            return replace(other, method=self.method, reason=self.reason)
        return replace(
            self,
            rates=np.r_[self.rates, other.rates],
            vectors=np.c_[self.vectors, other.vectors],
            errors=np.r_[self.errors, other.errors],
            conditions=np.r_[self.conditions, other.conditions],
        )

    def slowest_first(self) -> "Solution":
        """The same modes, by rising |μ|."""
        return self[np.argsort(np.abs(self.rates), kind="stable")]


@dataclass(frozen=True, eq=False)
class Eigenproblem:
    """Find `count` pairs K v = μ diag(w) v, for K = `matrix` and w = `weights` of one connected piece."""

    pencil: Pencil
    """That of the piece alone, on n nodes."""
    count: int
    aim: Aim
    """The rates μ to find: of smallest or largest real part, of largest |λ|, or nearest this number."""
    seed: int = 0
    left: bool = False
    """`matrix` is the transpose of the pencil's."""
    most: int = 0
    """Modes that tie with the last one are of use, up to this many in all."""
    leak: np.ndarray | None = None
    """(n,) the exact row sums of a Laplacian that has links to ground, or to nodes outside the piece."""
    accuracy: float = 1e-6
    """The relative error up to which a rate is trusted."""
    tolerance: float | None = None
    """If set, the solver may stop once the first `firm` rates are this close. The rest are spare."""
    firm: int = 0
    start: np.ndarray | None = None
    """(n, j) guesses at the vectors."""

    # The matrix

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def weights(self) -> np.ndarray:
        return self.pencil.weights

    @cached_property
    def roots(self) -> np.ndarray:
        """(n,) √w. The standard form A = K / (√w √wᵀ) has the eigenvectors √w · v."""
        return np.sqrt(self.weights)

    @cached_property
    def matrix(self) -> Matrix:
        """K without its `teleportation`, which `apply` and `dense` include."""
        return transposed(self.pencil.matrix) if self.left else self.pencil.matrix

    @property
    def teleportation(self) -> Teleportation:
        """The term that K has beside `matrix`."""
        return self.pencil.teleportation.transposed() if self.left else self.pencil.teleportation

    @cached_property
    def diagonal(self) -> np.ndarray:
        return diagonal(self.pencil.matrix)

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        """K V for V (n, k)."""
        if vectors.dtype == complex and self.matrix.dtype == float:  # SciPy would make the matrix complex
            images = product(self.matrix, np.ascontiguousarray(vectors).view(float)).view(complex)
        else:
            images = product(self.matrix, vectors)
        return self.teleportation.subtracted_from(images, vectors)

    def standard(self) -> Matrix:
        """The standard form A of `matrix`."""
        return scaled(self.matrix, 1 / self.roots, 1 / self.roots)

    def dense(self) -> np.ndarray:
        """The standard form A as an (n, n) array."""
        what = f"finding {self.count:,} eigenpairs of {self.size:,} nodes densely"
        require_memory(48.0 * self.size**2, what, "ask for fewer, or leave the solver on `auto`")
        array = gathered(self.pencil.matrix).toarray() - self.pencil.teleportation.dense()
        if self.left:
            array = array.T
        return array / self.roots[:, None] / self.roots

    def transposed(self) -> "Eigenproblem":
        """The problem for the vectors on the other side, which has the same rates."""
        return replace(self, left=not self.left)

    # What kind of matrix it is

    @property
    def local(self) -> bool:
        return is_local(self.pencil.matrix)

    @property
    def real(self) -> bool:
        return self.pencil.matrix.dtype.kind != "c"

    @property
    def symmetric(self) -> bool:
        """K is real and symmetric, and `matrix` is all of it."""
        return self.pencil.hermitian and self.real and not self.pencil.teleportation

    @cached_property
    def laplacian(self) -> bool:
        """K is a Laplacian without negative links, or a diagonal block of one. No rate has Re μ < 0."""
        if self.pencil.teleportation or not (self.pencil.conserving or self.leak is not None):
            return False
        return not self.pencil.signed and (self.leak is None or self.leak.min() >= 0)

    @property
    def wants_slow_modes(self) -> bool:
        """Whether the modes asked for are, or usually are, those of a Laplacian with the least |μ|."""
        return self.laplacian and (
            self.aim == "smallest" or (self.aim == "modulus" and self.pencil.origin != 0)
        )

    @property
    def stiff_and_directed(self) -> bool:
        """Whether the slow modes are wanted of a directed Laplacian whose nodes are left at very uneven
        rates."""
        if self.pencil.hermitian or not self.wants_slow_modes:
            return False
        exit_rates = self.diagonal / self.weights
        return bool(np.max(exit_rates) > STIFF * np.min(exit_rates))

    @cached_property
    def trivial(self) -> np.ndarray | None:
        """(n,) the unit vector that solvers of the standard form stay orthogonal to, if K is conserving."""
        if not self.pencil.conserving:
            return None
        return self.roots / np.linalg.norm(self.roots)

    @cached_property
    def radius(self) -> float:
        """A bound on |μ|, from Gershgorin's discs."""
        if self.laplacian:
            return 2 * float((self.diagonal / self.weights).max())
        return float((absolute_row_sums(self.pencil.matrix) / self.weights).max())

    def scale(self, sizes: np.ndarray) -> float:
        """Of the spectrum, given some of its |μ|. Bad scaling inflates the radius, but not the diagonal."""
        if self.pencil.hermitian:
            return self.radius
        return float(sizes.max(initial=np.abs(self.diagonal / self.weights).max()))

    # Which modes are wanted

    def scores(self, rates: np.ndarray) -> np.ndarray:
        """A number for each rate, lower for those that come first."""
        if self.aim == "smallest":
            return rates.real
        if self.aim == "largest":
            return -rates.real
        if self.aim != "modulus":
            return np.abs(rates - self.aim)
        # |origin| − |λ|, in a form that keeps small rates apart.
        origin, step = self.pencil.origin, self.pencil.sign * rates
        total = abs(origin) + np.abs(origin + step)
        scores = -(2 * origin * step.real + np.abs(step) ** 2) / np.where(total > 0, total, 1)
        return np.where(abs(scores) < 1e-11 * abs(rates), 0, scores)  # a periodic chain's modes tie

    def sort_keys(self, rates: np.ndarray) -> list[np.ndarray]:
        """The order of modes, main key first: by score, then by falling Re λ, then by |Im λ|."""
        keys = self.scores(rates), -self.pencil.sign * rates.real, np.abs(rates.imag)
        return [_levels(key) for key in keys]

    def needed(self, rates: np.ndarray, closeness: float = 1e-4) -> int:
        """How many of these ordered estimates to converge: `count`, and those that may tie with the last."""
        if len(rates) <= self.count:
            return self.count
        close = np.flatnonzero(ties(rates[self.count : self.most], rates[self.count - 1], closeness))
        if not len(close):
            return self.count
        return self.count + int(close[-1]) + 1

    # How well they are wanted

    @cached_property
    def strict(self) -> bool:
        """Whether symmetric solvers go to residuals a hundred times smaller than the rates need.

        That is free on a small graph. Nearly weightless nodes call for it, since v = y / √w magnifies the
        errors of the standard form's vector y there.
        """
        return self.size <= CHEAP or bool(self.weights.min() < BLURRED * self.weights.max())

    @cached_property
    def rough(self) -> bool:
        """Whether the `tolerance` applies. It does to the slowest modes of a large undirected graph."""
        if not self.tolerance or self.aim != "smallest":
            return False
        return self.pencil.hermitian and self.laplacian and not self.strict

    def tolerances(self, rates: np.ndarray) -> np.ndarray:
        """(k,) for the first rates of a rough problem. Those that may tie with a firm one are firm too."""
        tolerance = self.tolerance or 0.0
        last_firm = rates[: self.firm].max(initial=0)
        is_firm = rates <= (1 + SPARE_SLACK * tolerance) * last_firm
        return np.where(is_firm, tolerance, SPARE_SLACK * tolerance)

    def converged(self, found: Solution) -> np.ndarray:
        """(k,) which modes would be trusted if the matrix were normal."""
        return self._within(found.rates, found.errors) & ~np.isnan(found.conditions)

    def trusted(self, found: Solution) -> np.ndarray:
        """(k,) which rates are right to `accuracy`."""
        return self._within(found.rates, found.errors * found.conditions)

    def unconverged(self, found: Solution) -> int:
        """How many of the first `count` modes are missing, unconverged, or behind an unconverged one."""
        return self._lacking(found, self.converged(found))

    def untrusted(self, found: Solution) -> int:
        """How many of the first `count` modes are missing, untrusted, or behind an untrusted one."""
        return self._lacking(found, self.trusted(found))

    def _lacking(self, found: Solution, good: np.ndarray) -> int:
        first = np.argsort(self.scores(found.rates), kind="stable")[: self.count]
        return self.count - leading_run(good[first])

    def _within(self, rates: np.ndarray, errors: np.ndarray) -> np.ndarray:
        sizes = np.abs(rates)
        if not self.laplacian:  # then a rate near zero has only an absolute accuracy
            scale = self.scale(sizes[errors <= 1e-6 * sizes])
            may_be_zero = sizes <= 10 * errors
            sizes = np.where(may_be_zero, 0.1 * scale, np.maximum(sizes, 3 * BLURRED * scale))
        allowed = self.tolerances(rates) if self.rough else self.accuracy
        return errors <= allowed * sizes


Solver = Callable[[Eigenproblem], Solution]
"""Gives the modes asked for and those that tie with the last, without the trivial one."""


def ties(rates: np.ndarray, rate: complex, closeness: float = TIE, noise: float = 0.0) -> np.ndarray:
    """Which of `rates` equal `rate` or its conjugate, to a relative `closeness` plus an absolute `noise`."""
    return np.hypot(rates.real - rate.real, abs(rates.imag) - abs(rate.imag)) <= closeness * abs(rate) + noise


def leading_run(flags: np.ndarray) -> int:
    """How many of these booleans are true before the first false one."""
    return int(np.count_nonzero(np.logical_and.accumulate(flags)))


def _levels(keys: np.ndarray) -> np.ndarray:
    """The rank of each key, where keys that differ only by rounding share one."""
    order = np.argsort(keys, kind="stable")
    rises = np.diff(keys[order]) > SAME_KEY * np.abs(keys[order][1:])
    return np.r_[0, np.cumsum(rises)][np.argsort(order)]
