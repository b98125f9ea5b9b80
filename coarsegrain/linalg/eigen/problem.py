"""What an eigensolver is given, and the order of modes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.algebra import diagonal, product, scaled, triple_product
from coarsegrain.linalg.blocks import Matrix, csr_view, stack_rows, transposed
from coarsegrain.linalg.pencil import Pencil

Aim = Literal["smallest", "largest", "modulus"] | complex
Modes = tuple[np.ndarray, np.ndarray]
"""Rates (k,) and vectors (n, k)."""

TIE = 1e-7
"""Rates that agree to this, relatively, are one repeated eigenvalue."""
CHEAP = 10_000
"""Up to this many nodes a few more steps cost nothing, and residuals are made a hundred times smaller."""
ROUNDING = 4e-16
"""The error of a product with a matrix, relative to the matrix's norm."""
BLURRED = 1e-8
"""A rate below this share of the largest loses digits to that error."""


@dataclass(frozen=True, eq=False)
class Solution:
    """What a method found: k modes, converged or not. A rate is off by about `errors` × `conditions`."""

    method: str
    rates: np.ndarray
    vectors: np.ndarray
    """(n, k)."""
    errors: np.ndarray
    """(k,) how far each rate would be off if the matrix were normal."""
    conditions: np.ndarray
    """(k,) 1 / |uᵀ v| for the unit left and right vectors (Wilkinson 1965); NaN if it is not yet known."""

    @classmethod
    def of(cls, method: str, modes: Modes, errors: Any = 0.0, conditions: Any = 1.0) -> "Solution":
        ones = np.ones(len(modes[0]))
        return cls(method, *modes, errors * ones, conditions * ones)

    def __len__(self) -> int:
        return len(self.rates)

    def __getitem__(self, which: Any) -> "Solution":
        return Solution(
            self.method, self.rates[which], self.vectors[:, which], self.errors[which], self.conditions[which]
        )

    def __add__(self, other: "Solution") -> "Solution":
        if not len(other):
            return self
        parts = zip(*(list(vars(each).values())[1:] for each in (self, other)), strict=True)
        return Solution(self.method, *(np.concatenate(pair, axis=-1) for pair in parts))


@dataclass(frozen=True, eq=False)
class Eigenproblem:
    """Find `count` pairs K v = μ diag(w) v, for K = `matrix` and w = `weights` of one connected piece."""

    pencil: Pencil
    count: int
    aim: Aim
    """The rates μ to find: of smallest or largest real part, of largest |λ|, or nearest this number."""
    seed: int = 0
    left: bool = False
    """`matrix` is the transpose of the pencil's."""
    most: int = 0
    """Modes that tie with the last one are of use, up to this many in all."""
    leak: np.ndarray | None = None
    """(n,) the exact row sums of a piece that a Laplacian's walk can leave."""
    support: np.ndarray | None = None
    """(n,) the piece as a mask, where a sharded matrix could not be cut down to it."""
    accuracy: float = 1e-6
    """The relative error up to which a rate is trusted."""
    tolerance: float | None = None
    """If set, the solver may stop once the first `firm` rates are this close, and the rest 100 times that."""
    firm: int = 0
    start: np.ndarray | None = None
    """(n, j) guesses at the vectors."""

    @cached_property
    def rough(self) -> bool:
        """Whether the tolerance applies: to a large graph without nearly weightless nodes."""
        graph = self.pencil.conserving and self.laplacian and self.pencil.hermitian and self.aim == "smallest"
        return bool(self.tolerance and graph and self.strictness == 1)

    def tolerances(self, rates: np.ndarray) -> np.ndarray:
        """(k,) for the first rates of a rough problem. Those that may tie with a firm one are firm too."""
        firm = rates <= (1 + 100 * (self.tolerance or 0)) * rates[: self.firm].max(initial=0)
        return (self.tolerance or 0) * np.where(firm, 1, 100)

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def nodes(self) -> int:
        """The number of nodes in the piece."""
        return self.size if self.support is None else int(self.support.sum())

    @cached_property
    def strictness(self) -> float:
        """The factor on a symmetric solver's tolerance. Light states magnify the standard form's errors."""
        return 0.01 if self.size <= CHEAP or self.weights.min() < 1e-8 * self.weights.max() else 1.0

    def embedding(self) -> sp.csr_array:
        """(n, nodes) the columns of the identity that belong to the piece."""
        identity = sp.eye_array(self.size, format="csr")
        return identity if self.support is None else identity[:, self.support]

    @property
    def weights(self) -> np.ndarray:
        return self.pencil.weights

    @cached_property
    def laplacian(self) -> bool:
        """K is a Laplacian without negative links, or a diagonal block of one. No rate has Re μ < 0."""
        if self.pencil.jumps is not None or not (self.pencil.conserving or self.leak is not None):
            return False
        return not self.pencil.signed and (self.leak is None or self.leak.min() >= 0)

    @property
    def local(self) -> bool:
        return sp.issparse(self.pencil.matrix)

    @property
    def real(self) -> bool:
        return self.pencil.matrix.dtype.kind != "c"

    @cached_property
    def matrix(self) -> Matrix:
        """K, but for the pencil's `jumps`. `apply` and `dense` include them."""
        return transposed(self.pencil.matrix) if self.left else self.pencil.matrix

    @cached_property
    def roots(self) -> np.ndarray:
        """(n,) √w. The standard form A = K / (√w √wᵀ) has the eigenvectors √w · v."""
        return np.sqrt(self.weights)

    @cached_property
    def trivial(self) -> np.ndarray | None:
        """(n,) the unit vector that solvers of the standard form stay orthogonal to, if K is conserving."""
        if not self.pencil.conserving:
            return None
        vector = self.roots if self.support is None else self.roots * self.support
        return vector / np.linalg.norm(vector)

    @cached_property
    def diagonal(self) -> np.ndarray:
        return diagonal(self.pencil.matrix)

    @cached_property
    def radius(self) -> float:
        """A bound on |μ|."""
        if self.laplacian:
            return 2 * float((self.diagonal / self.weights).max())
        return float((stack_rows(self.pencil.matrix, _absolute_sums) / self.weights).max())

    def scale(self, sizes: np.ndarray) -> float:
        """Of the spectrum, given some of its |μ|. Bad scaling inflates the radius, but not the diagonal."""
        if self.pencil.hermitian:
            return self.radius
        return float(sizes.max(initial=np.abs(self.diagonal / self.weights).max()))

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        """K V for V (n, k)."""
        if vectors.dtype == complex and self.matrix.dtype == float:  # SciPy would make the matrix complex
            result = product(self.matrix, np.ascontiguousarray(vectors).view(float)).view(complex)
        else:
            result = product(self.matrix, vectors)
        if self.pencil.jumps is not None:
            source, target = self.pencil.jumps[:: -1 if self.left else 1]
            result -= np.outer(source, target @ vectors)
        return result

    def standard(self) -> Matrix:
        """The standard form A, Hermitian if the pencil is, but for the pencil's `jumps`."""
        return scaled(self.matrix, 1 / self.roots, 1 / self.roots)

    def dense(self) -> np.ndarray:
        """The standard form A of the piece as an array."""
        what = f"finding {self.count:,} eigenpairs of {self.nodes:,} nodes densely"
        require_memory(48.0 * self.nodes**2, what, "ask for fewer, or leave the solver on `auto`")
        matrix, inside = self.pencil.matrix, slice(None) if self.support is None else self.support
        if not sp.issparse(matrix):
            matrix = triple_product(self.embedding().T, matrix, self.embedding().T)
        array, roots = matrix.toarray(), self.roots[inside]
        if self.pencil.jumps is not None:
            array = array - np.outer(*self.pencil.jumps)
        return (array.T if self.left else array) / roots[:, None] / roots

    def noise(self) -> Callable[[int], np.ndarray]:
        """A seeded source of random rows (k, n) that vanish outside the piece."""
        rng = np.random.default_rng(self.seed)

        def draw(count: int) -> np.ndarray:
            rows = rng.random((count, self.size), np.float32) - 0.5
            return rows if self.support is None else rows * self.support

        return draw

    def scores(self, rates: np.ndarray) -> np.ndarray:
        """Lower for the rates that come first."""
        if self.aim == "modulus":  # |origin| − |λ|, in a form that keeps small rates apart
            origin, step = self.pencil.origin, self.pencil.sign * rates
            total = abs(origin) + np.abs(origin + step)
            scores = -(2 * origin * step.real + np.abs(step) ** 2) / np.where(total > 0, total, 1)
            return np.where(abs(scores) < 1e-11 * abs(rates), 0, scores)  # a periodic chain's modes tie
        if isinstance(self.aim, str):
            return rates.real if self.aim == "smallest" else -rates.real
        return np.abs(rates - self.aim)

    def converged(self, found: Solution) -> np.ndarray:
        """(k,) which modes would be trusted if the matrix were normal."""
        return self._within(found.rates, found.errors) & ~np.isnan(found.conditions)

    def trusted(self, found: Solution) -> np.ndarray:
        """(k,) which rates are right to `accuracy`."""
        return self._within(found.rates, found.errors * found.conditions)

    def _within(self, rates: np.ndarray, errors: np.ndarray) -> np.ndarray:
        sizes = np.abs(rates)
        if not self.laplacian:  # then a rate near zero has only an absolute accuracy
            scale = self.scale(sizes[errors <= 1e-6 * sizes])
            sizes = np.where(sizes <= 10 * errors, 0.1 * scale, np.maximum(sizes, 3 * BLURRED * scale))
        return errors <= (self.tolerances(rates) if self.rough else self.accuracy) * sizes

    def lacking(self, found: Solution, good: np.ndarray) -> int:
        """How many of the first `count` modes are missing, are not `good`, or rank behind one that is not."""
        order = np.argsort(self.scores(found.rates), kind="stable")[: self.count]
        return self.count - int(np.cumprod(good[order]).sum())

    def needed(self, rates: np.ndarray, closeness: float = 1e-4) -> int:
        """How many of these ordered estimates to converge: `count`, and those that may tie with the last."""
        if len(rates) <= self.count:
            return self.count
        last, later = rates[self.count - 1], rates[self.count : self.most]
        close = np.flatnonzero(ties(later, last, closeness))
        return self.count + (int(close[-1]) + 1 if len(close) else 0)


def ties(rates: np.ndarray, rate: complex, closeness: float = TIE, noise: float = 0.0) -> np.ndarray:
    """Which of `rates` equal `rate` or its conjugate."""
    return np.hypot(rates.real - rate.real, abs(rates.imag) - abs(rate.imag)) <= closeness * abs(rate) + noise


def absolute(block: sp.csr_array, start: int) -> sp.csr_array:
    return csr_view(np.abs(block.data), block.indices, block.indptr, block.shape[1])


def _absolute_sums(block: sp.csr_array, start: int) -> np.ndarray:
    return absolute(block, start) @ np.ones(block.shape[1])


Solver = Callable[[Eigenproblem], Solution]
"""Gives the modes asked for and those that tie with the last, without the trivial one."""
