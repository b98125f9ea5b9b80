"""The modes at an end of a real symmetric spectrum, without a factor: the method around `lobpcg_iteration`.

That iteration finds the lowest modes of a matrix of norm at most 1, so the upper end is the lower end of −A.
This module prepares the matrix, picks the preconditioner and decides when to stop.

The error of a Ritz value is its residual squared over the gap to the rest of the spectrum (Kato and Temple),
and the block's last Ritz value estimates where that rest begins. A *rough* problem, whose caller gave a
tolerance, stops earlier. Its Ritz values fall about geometrically, so their last two steps tell how far they
have yet to go.
"""

from functools import cached_property, partial

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import magnitudes, product, scaled
from coarsegrain.linalg.blocks import Matrix, csr_view
from coarsegrain.linalg.chunks import each
from coarsegrain.linalg.eigen.both_ends import both_ends, side_of
from coarsegrain.linalg.eigen.chebyshev import Chebyshev
from coarsegrain.linalg.eigen.lobpcg_iteration import Estimates, Iteration
from coarsegrain.linalg.eigen.multigrid import Multigrid
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution, leading_run
from coarsegrain.linalg.eigen.slow_rates import from_differences

ACCURACY = 1e-7
"""The estimated relative error of a converged rate. It is a tenth of the promise, as the gap is a guess."""
RESIDUAL = 3e-6
"""The largest residual of a converged vector. It has to pass the final check, of 1e-5, whatever the gap."""
LEAST_RESIDUAL = 5 * ROUNDING
"""No residual can be made smaller, so an iteration that asked for less would never end."""
STEPS = 400
"""A run that converges takes tens of steps. After this many it has stalled, and has cost a large factor."""
POLYNOMIAL_STEPS = 60
"""A Laplacian that takes longer has tight clusters, which multigrid handles and a diagonal does not. Social
graphs take up to 40 steps, and an earlier change would build a hierarchy for them in vain."""
BOUND_SWEEPS = 60
"""The products spent on proving that the far end has no mode: about one step of looking for it."""
SETTLED = 0.02
"""A rough run ends only once no Ritz value falls by more than this share in a step. With a larger share, a
mode on a few nodes that is still emerging in the block's last columns would be skipped."""
ROUGH_BLOCK = 10
"""A rough run iterates on at least this many modes, since a narrower block may not see such a mode at all."""


def suits_lobpcg(problem: Eigenproblem) -> bool:
    """Whether the matrix is real and symmetric, and the wanted modes lie at the ends of its spectrum."""
    return problem.symmetric and isinstance(problem.aim, str)


def lobpcg(problem: Eigenproblem, multigrid: bool | None = None, steps: int = STEPS) -> Solution:
    """The leading modes of a real symmetric matrix, from products with it.

    Args:
        problem: A piece of n nodes, local or sharded, that `suits_lobpcg`.
        multigrid: Whether to precondition a Laplacian's slow end with multigrid or with Chebyshev steps. By
            default it starts with the second, and changes over if that is slow.
        steps: The most steps at the end that is solved first.

    Returns:
        k rates and their vectors (n, k), converged or not, with estimates of their errors.
    """
    if problem.aim == "modulus":
        return both_ends(
            problem, partial(_at_end, multigrid=multigrid, steps=steps), partial(_beyond, steps=steps)
        )
    return _at_end(problem, multigrid, steps)


def _beyond(problem: Eigenproblem, limit: float, steps: int) -> Solution:
    if not _may_exceed(problem, side_of(problem) * limit):
        return Solution.empty("lobpcg", problem.size)
    # This end has no good preconditioner, and is often crowded.
    return _at_end(problem, False, 10 * steps, limit)


def _may_exceed(problem: Eigenproblem, limit: float) -> bool:
    """False if no |μ| is above `limit`: |K| x < limit · W x for a positive x (Collatz and Wielandt)."""
    moduli, vector = magnitudes(problem.pencil.matrix), np.ones(problem.size)
    for sweep in range(BOUND_SWEEPS):
        image = product(moduli, vector) / problem.weights
        doubtful = np.mean(image >= limit * vector)
        if not doubtful:
            return False
        if sweep > 1 and doubtful > 0.5:  # the bound itself is above the limit
            break
        vector = image / image.max()
    return True


def _at_end(
    problem: Eigenproblem, multigrid: bool | None, steps: int, limit: float | None = None
) -> Solution:
    """The modes at the end that the problem aims at. With a `limit`, only those that lie past that rate."""
    unit = -side_of(problem) * (problem.radius or 1)
    order = _local_order(problem, bool(multigrid))
    matrix, roots = _standard(problem, order, unit), problem.roots[order]
    null = None if problem.trivial is None else problem.trivial[order]
    judge = _Judge(problem, None if limit is None else limit / unit)
    preconditioner = _Preconditioner(problem, matrix, order, multigrid)

    iteration = Iteration(matrix, null, np.random.default_rng(problem.seed))
    if problem.rough and problem.start is not None:
        guesses = problem.start[order, : problem.count + 1] * roots[:, None]
        iteration.block = guesses[:, guesses.any(axis=0)]
    elif problem.rough and multigrid:
        iteration.block = preconditioner.multigrid.coarse_modes(problem.count, skip=0 if null is None else 1)
    count = max(judge.count, ROUGH_BLOCK) if problem.rough else judge.count
    norms, wanted, converged = iteration.run(count, judge, preconditioner, steps)
    values, block = iteration.values, iteration.block
    del iteration, preconditioner, matrix  # before the vectors are allocated

    slow = leading_run(values < BLURRED) if problem.wants_slow_modes else 0
    kept = max(wanted, slow) if limit is None else int(np.count_nonzero(values[:wanted] <= limit / unit))
    errors = np.where(converged, 0, norms) + ROUNDING
    if problem.rough:  # a value that was close took no more steps, so only the tolerance is known of it
        errors += np.where(converged, 0.99 * problem.tolerances(values) * values, 0)
    modes = values[:kept] * unit, _restored(block[:, :kept], roots, order)
    found = Solution.of("lobpcg", modes, errors[:kept] * abs(unit))
    if not slow or limit is not None:
        return found

    # Until the next Ritz value has settled, further slow modes may be missing, so no gap is known.
    after = min(slow, len(values) - 1)
    gaps = (values[after] - values[:slow]) * unit if norms[after] < 0.3 * values[after] else 0.0
    residuals = np.maximum(norms[:slow], ROUNDING) * unit
    exact = from_differences(problem, found[:slow], found.vectors[:, :slow], residuals, gaps)
    return (exact + found[slow:])[:wanted]


class _Judge:
    """Tells the iteration, from its Ritz values and residuals, how many pairs it needs and which are done."""

    def __init__(self, problem: Eigenproblem, limit: float | None) -> None:
        self.problem, self.limit = problem, limit
        self.count = problem.count if limit is None else 1
        self.history: list[np.ndarray] = []

    def __call__(self, values: np.ndarray, norms: np.ndarray) -> tuple[int, np.ndarray]:
        wanted, converged = self.problem.needed(values), self._has_a_small_residual(values, norms)
        if self.problem.rough:
            self.history.append(values)
            close = (self._errors_to_come() <= self.problem.tolerances(values)) & (values > BLURRED)
            if not self._has_settled():
                close[wanted - 1] = False
            converged |= close
        if self.limit is not None:  # the first mode that falls short need only be seen to do so
            converged |= norms <= 0.01 * (values - self.limit)
            wanted = min(wanted, int(np.searchsorted(values, self.limit)) + 1, len(values))
        return wanted, converged

    def _has_a_small_residual(self, values: np.ndarray, norms: np.ndarray) -> np.ndarray:
        sizes = np.abs(values)
        if not self.problem.wants_slow_modes:  # a rate near zero is then wanted to an absolute accuracy
            sizes = np.maximum(sizes, 1e-3 * sizes.max())
        gaps = np.clip(values[-1] - values, 1e-4 * sizes, 0.1 * np.maximum(sizes, sizes[self.count - 1]))
        limits = np.minimum(np.sqrt(ACCURACY * sizes * gaps), RESIDUAL)
        if self.problem.strict:
            limits /= 100
        small = norms <= np.maximum(limits, LEAST_RESIDUAL)
        if self.problem.wants_slow_modes:  # no residual resolves a rate that is below the rounding
            small |= (values < 100 * ROUNDING) & (norms < 1e-12)
        return small

    def _has_settled(self) -> bool:
        if len(self.history) < 2 or len(self.history[-2]) != len(self.history[-1]):
            return False
        before, last = self.history[-2:]
        return bool(np.all(before - last <= SETTLED * last))

    def _errors_to_come(self) -> np.ndarray:
        """How far the latest Ritz values have yet to fall, relatively, if their steps keep shrinking so."""
        values = self.history[-1]
        if len(self.history) < 3 or len(self.history[-3]) < len(values):
            return np.full(len(values), np.inf)
        before, last = np.abs(np.diff(self.history[-3:], axis=0))
        ratios = np.clip(last / np.maximum(before, 1e-300), 0.3, 0.97)  # one lucky step proves little
        return last * ratios / (1 - ratios) / np.maximum(values, 1e-300)


class _Preconditioner:
    """Multigrid or Chebyshev steps, each built when it is first needed."""

    def __init__(
        self, problem: Eigenproblem, matrix: Matrix, order: np.ndarray | slice, multigrid: bool | None
    ) -> None:
        self.problem, self.matrix, self.order = problem, matrix, order
        if multigrid is False or not problem.wants_slow_modes:
            self.first_multigrid_step = np.inf
        else:
            self.first_multigrid_step = 0 if multigrid else POLYNOMIAL_STEPS

    def __call__(self, residuals: np.ndarray, columns: slice, known: Estimates) -> np.ndarray:
        if known.step >= self.first_multigrid_step:
            return self.multigrid.cycle(residuals)
        return self.chebyshev(residuals, columns, known)

    @cached_property
    def multigrid(self) -> Multigrid:
        return Multigrid(self.matrix, self.problem.roots[self.order])

    @cached_property
    def chebyshev(self) -> Chebyshev:
        problem = self.problem
        if not problem.wants_slow_modes:
            return Chebyshev(self.matrix)
        diagonal = (problem.diagonal / problem.weights)[self.order] / (problem.radius or 1)
        # A rough run ends after a few steps, so it gains from longer ones at the start.
        return Chebyshev(self.matrix, diagonal, least_degree=16 if problem.rough else 10)


def _local_order(problem: Eigenproblem, mesh: bool) -> np.ndarray | slice:
    """An order of the nodes in which products run faster."""
    if not problem.local:
        return slice(None)
    if mesh:
        return problem.pencil.sparsity.levels.order
    # Hubs stay in cache together, and rows of equal length make the loops predictable.
    lengths = np.minimum(np.diff(problem.matrix.indptr), 30_000).astype(np.int16)  # for NumPy's radix sort
    return np.argsort(-lengths, kind="stable").astype(np.int32)


def _standard(problem: Eigenproblem, order: np.ndarray | slice, unit: float) -> Matrix:
    """A / unit, with its nodes in this order."""
    matrix, size, scale = problem.matrix, problem.size, 1 / problem.roots
    if isinstance(order, slice):
        return scaled(matrix, scale / unit, scale)
    rank = np.empty(size, np.int32)
    rank[order] = np.arange(size, dtype=np.int32)
    indptr = np.zeros(size + 1, matrix.indptr.dtype)
    np.cumsum(np.diff(matrix.indptr)[order], out=indptr[1:])
    source = matrix.indptr, matrix.indices, np.asarray(matrix.data, float)
    indices, data = np.empty_like(matrix.indices), np.empty(matrix.nnz)

    def fill(span: slice) -> None:
        _permute(*source, order[span], rank, scale, 1 / unit, indptr[span.start], indices, data)

    each(fill, size)
    return csr_view(data, indices, indptr, size)


def _restored(block: np.ndarray, roots: np.ndarray, order: np.ndarray | slice) -> np.ndarray:
    """The pencil's vectors in the nodes' own order, from those of `_standard`."""
    vectors = np.empty(block.shape)

    def fill(span: slice) -> None:
        rows = span if isinstance(order, slice) else order[span]
        vectors[rows] = block[span] / roots[span, None]

    each(fill, len(block))
    return vectors


@kernel
def _permute(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    rows: np.ndarray,
    rank: np.ndarray,
    scale: np.ndarray,
    factor: float,
    at: int,
    new_indices: np.ndarray,
    new_data: np.ndarray,
) -> None:
    for row in rows:
        for entry in range(indptr[row], indptr[row + 1]):
            new_indices[at] = rank[indices[entry]]
            new_data[at] = data[entry] * scale[row] * scale[indices[entry]] * factor
            at += 1
