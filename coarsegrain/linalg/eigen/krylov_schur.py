"""The dominant eigenpairs of any operator, by the block Krylov–Schur method.

The iteration builds an orthonormal basis of span(X, T X, T² X, ...) for an operator T and a random block X,
and takes the eigenpairs of T's projection on it, the *Ritz pairs*. When the basis is full, it keeps the Schur
vectors of the best Ritz values and goes on (Stewart 2001, "A Krylov–Schur algorithm for large
eigenproblems"; the block form is by Zhou and Saad 2008). The recurrence gives each residual for free.

Two things make a small residual misleading, and both are dealt with here.

- A block of b random vectors finds at most b copies of a repeated eigenvalue. So when b copies turn up there
  may be more, and the search starts again with a wider block.
- If T is not normal, a vector far from any eigenvector can have a tiny residual. So a second run finds the
  left vectors, which give each eigenvalue's condition.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg as la

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.arnoldi import Arnoldi
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Modes

RANGE = 1e-6
"""Eigenvalues below this share of the largest are not resolved in relative terms. The rounding of the largest
leaves them ten digits, which is one more than the default tolerance takes."""
LOOSE = 1e-5
"""The tolerance of left vectors at first. It measures conditions up to `WELL_CONDITIONED`; a looser one would
let the vectors' errors pass for their overlap with the right vectors."""
WELL_CONDITIONED = 100
"""Beyond this condition number, the left vectors are converged further. It must stay far below 1 / `LOOSE`,
or their errors would hide a bad condition. A much lower one spends steps on modes that are already right."""
TIGHT = 1e-14
"""The tolerance for ill-conditioned modes. Below it the residuals of the recurrence are no longer true."""
CROWDED = 0.25
"""Eigenvalues that all lie within this share of the first take more steps to tell apart than a nearer shift
costs. With a larger share, factors are made for a gain of a few steps."""
STEPS_TO_SEE_A_CROWD = 8
"""Earlier Ritz values are too far off to place a new shift by."""


@dataclass(frozen=True)
class Operator:
    """A linear map T whose eigenvectors are those of a problem's standard form."""

    apply: Callable[[np.ndarray], None]
    """Overwrites each row of a block (b, n) with its image."""
    dtype: Any
    hermitian: bool
    rates: Callable[[np.ndarray], np.ndarray]
    """The pencil's rates from the operator's eigenvalues."""
    scores: Callable[[np.ndarray], np.ndarray]
    """Lower for the operator's eigenvalues that are wanted first."""
    locked: np.ndarray | None = None
    """(n,) a unit vector to stay orthogonal to."""
    tolerance: float = 1e-9
    """On a residual, relative to its eigenvalue."""
    inverse: bool = True
    """One more application damps the errors that matter most. It comes free (Ericsson and Ruhe 1980)."""
    staged: bool = False
    """Eigenvalues that are out of `RANGE` are not converged, but left out."""
    sizes: Callable[[np.ndarray], np.ndarray] | None = None
    """What the tolerance is relative to, if not the eigenvalues themselves."""


class Effort(NamedTuple):
    width: int
    """Of a block."""
    depth: int
    """The blocks in the basis beyond those that a restart keeps."""
    steps: int
    """The most blocks to apply the operator to."""
    stop_if_crowded: bool = False
    """Give up early on crowded eigenvalues, because the caller can make a better operator."""


class Ritz(NamedTuple):
    """k Ritz pairs of an operator, the most wanted first."""

    values: np.ndarray
    vectors: np.ndarray
    """(n, k), of about unit length."""
    residuals: np.ndarray
    converged: np.ndarray
    crowded: bool = False
    """The run stopped early, under `Effort.stop_if_crowded`."""


def krylov_schur(problem: Eigenproblem, operator: Operator, effort: Effort) -> Ritz:
    """The operator's first `problem.count` eigenpairs and their ties, or the best guesses at them."""
    return _with_every_copy(problem, operator, effort)[1]


def two_sided(
    problem: Eigenproblem, build: Callable[[Eigenproblem], Operator], effort: Effort
) -> tuple[Ritz, Ritz | None]:
    """The eigenpairs of the operator that `build` makes for a problem, and those of its transpose.

    The second are None if the operator is Hermitian, or if none of the first has converged. The worse the
    conditions turn out, the further both sides are converged.
    """
    operator = build(problem)
    right_run, right = _with_every_copy(problem, operator, effort)
    if operator.hermitian or right.crowded or not right.converged.any():
        return right, None

    turned, steps = problem.transposed(), 2 * effort.steps
    left_run = _start(turned, build(turned), Effort(right_run.width, effort.depth, steps), partners=right)
    # A rate that drowns in the rounding of products is recovered from both sides' vectors.
    least_rate = np.abs(operator.rates(right.values)).min()
    is_blurred = problem.laplacian and not operator.inverse and least_rate < BLURRED * problem.radius
    left = left_run.converge(operator.tolerance if is_blurred else LOOSE, steps)
    if np.nanmax(conditions(operator.hermitian, right, left)) > WELL_CONDITIONED:
        left = left_run.converge(100 * TIGHT, steps)

    errors = conditions(operator.hermitian, right, left) * right.residuals / _resolved_sizes(right.values)
    if np.nanmax(errors) > 0.1 * problem.accuracy:
        right = right_run.converge(TIGHT, steps)
        right = right._replace(
            converged=right.residuals <= operator.tolerance * _resolved_sizes(right.values)
        )
    return right, left


def conditions(hermitian: bool, right: Ritz, left: Ritz | None) -> np.ndarray:
    """(k,) 1 / |uᵀ v| for each converged right vector v, and the left vector u that it meets best."""
    if hermitian:
        return np.ones(len(right.values))
    if left is None:
        return np.full(len(right.values), np.nan)
    duals = left.vectors[:, left.residuals <= LOOSE * _resolved_sizes(left.values)]
    overlaps = np.abs(duals.T @ right.vectors).max(axis=0, initial=1e-100)
    return np.where(right.converged, np.linalg.norm(right.vectors, axis=0) / overlaps, np.nan)


def rate_errors(operator: Operator, found: Ritz) -> np.ndarray:
    """(k,) the rates' errors if the operator were normal. Hermitian ones go with the residual squared."""
    sizes = np.maximum(np.abs(found.values), 1e-300)
    shares = found.residuals / sizes
    if operator.hermitian:
        shares = np.where(found.converged, shares**2, shares)
    shares = shares + ROUNDING * sizes.max() / sizes
    nudge = 1e-4
    slopes = np.abs(operator.rates(found.values * (1 + nudge)) - operator.rates(found.values)) / nudge
    return slopes * np.minimum(shares, 1e4)


def _with_every_copy(
    problem: Eigenproblem, operator: Operator, effort: Effort
) -> tuple["_Restarted | _WholeSpace", Ritz]:
    while True:
        run = _start(problem, operator, effort)
        found = run.converge(operator.tolerance, effort.steps)
        if not (found.converged.all() and _may_lack_copies(problem, operator, found.values, effort.width)):
            return run, found
        effort = effort._replace(width=2 * effort.width)


def _may_lack_copies(problem: Eigenproblem, operator: Operator, values: np.ndarray, width: int) -> bool:
    """Whether a value came as often as the block is wide, early enough for a further copy to matter."""
    resolved = values[np.abs(values) >= RANGE * np.abs(values).max()]
    blur = np.clip(10 * operator.tolerance, 1e-9, 1e-4) * np.abs(resolved)
    copies = np.count_nonzero(np.abs(resolved[:, None] - resolved) <= blur, axis=1)
    has_room = np.arange(len(resolved)) + width < max(problem.count, problem.most)
    return bool(np.any((copies >= width) & has_room))


def _start(
    problem: Eigenproblem, operator: Operator, effort: Effort, partners: Ritz | None = None
) -> "_Restarted | _WholeSpace":
    """A run. Given `partners` of the transposed operator, it finds their eigenvalues again."""
    targets = None
    if partners is not None:
        targets = partners.values[partners.converged]
        operator = replace(operator, scores=lambda values: np.abs(values[:, None] - targets).min(axis=1))
    capacity = 2 * max(problem.count, problem.most) + effort.depth * effort.width
    if problem.size <= capacity + 2 * effort.width + 1:
        return _WholeSpace(problem, operator, effort.width, targets)
    return _Restarted(problem, operator, effort, capacity, partners)


class _Restarted:
    """The iteration itself. It keeps its basis, so a tighter tolerance goes on from the last one."""

    def __init__(
        self, problem: Eigenproblem, operator: Operator, effort: Effort, capacity: int, partners: Ritz | None
    ) -> None:
        self.problem, self.operator, self.effort, self.width = problem, operator, effort, effort.width
        self.targets = None if partners is None else partners.values[partners.converged]
        self.wanted_count = problem.count if self.targets is None else len(self.targets)
        self.steps_taken = 0
        self.rng = np.random.default_rng(problem.seed)
        needs = (capacity + self.width + problem.count) * problem.size * np.dtype(operator.dtype).itemsize
        what = f"finding {problem.count:,} eigenpairs of {problem.size:,} nodes"
        require_memory(needs, what, "ask for fewer")
        start = self._first_block(partners)
        self.space = Arnoldi(operator.apply, start, capacity, self._noise, operator.dtype, operator.locked)

    def converge(self, tolerance: float, steps: int) -> Ritz:
        """Iterate until the wanted pairs meet the tolerance, or for about this many more steps."""
        space, last_step = self.space, self.steps_taken + steps
        # Lanczos's short recurrence keeps the basis orthogonal until a Ritz pair is nearly exact (Paige
        # 1980). So it is used only for a step that follows a look at the residuals.
        may_use_lanczos = self.operator.hermitian and self.operator.locked is None and tolerance >= 1e-6
        lanczos = False
        next_look = self.width + self.wanted_count
        while True:
            if space.full:
                keep = self.wanted_count + (space.used - self.wanted_count) // 3
                space.restart(*_schur(space.square, keep, self.operator))
                next_look = space.used
            space.step(lanczos)
            self.steps_taken += 1
            lanczos = False
            if space.used < next_look and not space.full:
                continue
            next_look = space.used + self._rows_between_looks()

            values, vectors = _decompose(space.square, self.operator)
            wanted = _wanted(self.problem, self.operator, values, self.targets)
            self.wanted_count = len(wanted)
            sizes = (self.operator.sizes or _resolved_sizes)(values)[wanted]
            residuals = np.linalg.norm(space.coupling @ vectors[:, wanted], axis=0)
            converged = residuals <= tolerance * sizes * self._allowance(values)
            crowded = not converged.all() and self._is_crowded(values)
            if converged.all() or crowded or self.steps_taken >= last_step:
                found = self._long_vectors(values[wanted], vectors[:, wanted], converged, sizes)
                return Ritz(values[wanted], found, residuals, converged, crowded)
            if space.full or residuals.min() <= 1e-7 * sizes.max():
                may_use_lanczos = False
            lanczos = may_use_lanczos

    def _noise(self, count: int) -> np.ndarray:
        return self.rng.random((count, self.problem.size), np.float32) - 0.5

    def _first_block(self, partners: Ritz | None) -> np.ndarray:
        if partners is None:
            return self._noise(self.width)
        # If the operator is nearly normal, the vectors of the other side are nearly the answer.
        mixing = self._noise(self.width)[:, : len(partners.values)] * partners.converged
        block = (partners.vectors @ mixing.T).T.conj()
        if np.dtype(self.operator.dtype).kind == "c":
            return block
        return block.real + block.imag

    def _rows_between_looks(self) -> int:
        """A look at the Ritz values costs used³ and a new row used × n, so this spends alike on both."""
        cost_of_a_look = 5 if self.operator.hermitian else 100
        return cost_of_a_look * self.space.used**2 // self.problem.size

    def _first_unwanted(self, values: np.ndarray) -> int:
        """The place of the Ritz value whose distance from the wanted ones sets a block's speed."""
        return min(self.wanted_count + self.width, len(values)) - 1

    def _allowance(self, values: np.ndarray) -> float:
        """A Hermitian eigenvalue is off by residual² / gap, so a small gap calls for a smaller residual."""
        if not self.operator.hermitian:
            return 1.0
        last = self.wanted_count - 1
        gap = abs(values[self._first_unwanted(values)] - values[last])
        return float(np.clip(np.sqrt(20 * gap / _resolved_sizes(values)[last]), 0.1, 1))

    def _is_crowded(self, values: np.ndarray) -> bool:
        if not self.effort.stop_if_crowded or self.steps_taken < STEPS_TO_SEE_A_CROWD:
            return False
        crowd = values[: self._first_unwanted(values) + 1]
        return bool(np.abs(crowd - crowd[0]).max() < CROWDED * abs(crowd[0]))

    def _long_vectors(
        self, values: np.ndarray, vectors: np.ndarray, converged: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """(n, k) the Ritz vectors y. Under an inverse they are T y / θ, which is y + residual / θ."""
        remainders = self.space.coupling @ vectors
        polished = converged & (np.abs(values) >= sizes) & self.operator.inverse
        corrections = remainders / np.where(polished, values, np.inf)
        return self.space.combined(np.vstack([vectors, corrections]))


class _WholeSpace:
    """Where the basis would be as large as the matrix, the operator is applied to a basis of all vectors."""

    def __init__(
        self, problem: Eigenproblem, operator: Operator, width: int, targets: np.ndarray | None
    ) -> None:
        require_memory(64.0 * problem.size**2, f"finding {problem.count:,} eigenpairs", "ask for fewer")
        if operator.locked is None:
            basis = np.eye(problem.size, dtype=operator.dtype)
        else:
            basis = np.array(la.null_space(operator.locked[None]).T, operator.dtype, order="C")
        images = basis.copy()
        operator.apply(images)
        if not np.abs(images).max() < 1e150:
            raise ConvergenceError("the Krylov iteration overflowed")
        values, vectors = _decompose(basis.conj() @ images.T, operator)
        wanted = _wanted(problem, operator, values, targets)
        count, self.width = len(wanted), width
        self.found = Ritz(values[wanted], basis.T @ vectors[:, wanted], np.zeros(count), np.ones(count, bool))

    def converge(self, tolerance: float, steps: int) -> Ritz:
        return self.found


def _resolved_sizes(values: np.ndarray) -> np.ndarray:
    return np.maximum(np.abs(values), RANGE * np.abs(values).max())


def _decompose(square: np.ndarray, operator: Operator) -> Modes:
    """The eigenpairs of the projected operator, the most wanted first."""
    if operator.hermitian:
        values, vectors = np.linalg.eigh((square + square.conj().T) / 2)
    else:
        values, vectors = np.linalg.eig(square)
    order = np.argsort(operator.scores(values), kind="stable")
    return values[order], vectors[:, order]


def _wanted(
    problem: Eigenproblem, operator: Operator, values: np.ndarray, targets: np.ndarray | None
) -> np.ndarray:
    """Which of the ordered `values` to converge: the first ones, or a different one for each target."""
    if targets is None:
        sizes = np.abs(values)
        if operator.staged and sizes[problem.count - 1] < RANGE * sizes[0]:
            return np.flatnonzero(sizes >= 10 * RANGE * sizes[0])
        return np.arange(problem.needed(operator.rates(values)))
    gaps, chosen = np.abs(targets[:, None] - values), []
    for row in gaps:
        chosen.append(row.argmin())
        gaps[:, chosen[-1]] = np.inf
    return np.array(chosen)


def _schur(square: np.ndarray, keep: int, operator: Operator) -> tuple[np.ndarray, np.ndarray]:
    """The Schur vectors and the Schur form of about `keep` first eigenvalues."""
    if operator.hermitian:
        values, rotation = _decompose(square, operator)
        return rotation[:, :keep], np.diag(values[:keep])
    schur, reorder = la.get_lapack_funcs(("gees", "trsen"), (square,))
    triangle, _, *parts, rotation, _, _ = schur(lambda *_: False, square)
    values = parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0]
    chosen = np.zeros(len(square), np.int32)
    chosen[np.argsort(operator.scores(values), kind="stable")[:keep]] = 1
    triangle, rotation, *_, keep, _, _, _ = reorder(chosen, triangle, rotation, job="N")
    if triangle[keep, keep - 1]:  # the cut would part a complex pair
        keep += 1
    return rotation[:, :keep], triangle[:keep, :keep]
