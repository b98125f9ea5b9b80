"""The modes at either end of a real symmetric pencil, without factorising it."""

from functools import cache

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import product, scaled
from coarsegrain.linalg.blocks import Matrix, Sharded, csr_view, transform
from coarsegrain.linalg.chunks import each
from coarsegrain.linalg.eigen.filtering import furthest_from
from coarsegrain.linalg.eigen.lobpcg import GUARDS, Iteration
from coarsegrain.linalg.eigen.preconditioners import Multigrid, Polynomial, Preconditioner
from coarsegrain.linalg.eigen.problem import BLURRED, ROUNDING, Eigenproblem, Solution, absolute
from coarsegrain.linalg.eigen.slow_rates import sharpened
from coarsegrain.linalg.spmm import NARROW

ACCURACY = 1e-7
"""The estimated relative error of a converged rate: residual² / (rate · gap)."""
RESIDUAL = 3e-6
LEAST_RESIDUAL = 5 * ROUNDING
MESH_LEVEL = 0.05
"""In a mesh, no breadth-first level holds more than this share of the nodes."""
POLYNOMIAL_STEPS = 60
"""A Laplacian that takes longer has tight clusters, which multigrid handles and a diagonal does not."""
FOLDED_STEPS = 25
SWEEPS = 60
SETTLED = 0.02


def suits_lobpcg(problem: Eigenproblem) -> bool:
    at_an_end = problem.aim in ("smallest", "largest") or (problem.aim == "modulus" and problem.laplacian)
    return problem.pencil.hermitian and problem.real and problem.pencil.jumps is None and at_an_end


def lobpcg(problem: Eigenproblem, multigrid: bool | None = None, steps: int = 1000) -> Solution:
    """The leading modes, as far as `steps` can find them. By default the graph decides on `multigrid`."""
    if problem.aim == "modulus" and not multigrid and _has_like_ends(problem):
        # This stalls where the modes reach the middle of the spectrum, as a star's do.
        found = _end(problem, 1, False, min(steps, FOLDED_STEPS), fold=abs(problem.pencil.origin))
        if not problem.lacking(found, problem.converged(found)):
            return found
    found = _end(problem, -1 if problem.aim == "largest" else 1, multigrid, steps)
    if problem.aim != "modulus":
        return found
    limit = 2 * abs(problem.pencil.origin) - problem.scores(found.rates).max()
    if _may_exceed(problem, limit):
        far = _end(problem, -1, False, 10 * steps, max(limit, found.rates.max()))
        return found + far[far.rates > found.rates.max() * (1 + 1e-6)]
    return found


def _has_like_ends(problem: Eigenproblem) -> bool:
    """Whether one polynomial serves both ends of a walk's spectrum: it seldom rests, and mixes quickly."""
    if not problem.local or (problem.diagonal / problem.weights).mean() < 0.9:
        return False
    links = problem.pencil.matrix.data
    even = links.min() > 1e3 * links.max(where=links < 0, initial=-np.inf)
    return bool(even and problem.pencil.sparsity.levels.widest >= MESH_LEVEL * problem.size)


def _may_exceed(problem: Eigenproblem, limit: float) -> bool:
    """False if no rate is above `limit`, by the bound of Collatz and Wielandt on |K|."""
    moduli, vector = transform(problem.pencil.matrix, absolute), np.ones(problem.size)
    for sweep in range(SWEEPS):
        image = product(moduli, vector) / problem.weights
        doubtful = np.mean(image >= limit * vector)
        if not doubtful or (sweep > 1 and doubtful > 0.5):
            break
        vector = image / image.max()
    return bool(doubtful)


def _end(
    problem: Eigenproblem,
    sign: int,
    multigrid: bool | None,
    steps: int,
    beyond: float | None = None,
    fold: float = np.inf,
) -> Solution:
    """The lowest modes of sign · A. With `beyond`, only those of them that lie past that rate.

    With `fold`, the modes that are furthest from that rate on either side.
    """
    unit = sign * (problem.radius or 1)
    laplacian = problem.laplacian and sign > 0
    if multigrid is None and laplacian and problem.pencil.sparsity.levels.widest < MESH_LEVEL * problem.size:
        multigrid = True
    order = _local_order(problem, bool(multigrid))
    matrix, roots = _standard(problem, order, unit), problem.roots[order]
    null = None if problem.trivial is None else problem.trivial[order]
    diagonal = problem.diagonal[order] / roots**2 / unit
    if problem.support is not None:
        diagonal = np.where(problem.support, diagonal, diagonal[problem.support].max())
    count = problem.count if beyond is None else 1

    history: list[np.ndarray] = []

    def judge(values: np.ndarray, norms: np.ndarray) -> tuple[int, np.ndarray]:
        sizes = np.abs(values) if laplacian else np.maximum(np.abs(values), 1e-3 * np.abs(values).max())
        gaps = np.clip(values[-1] - values, 1e-4 * sizes, 0.1 * np.maximum(sizes, sizes[count - 1]))
        limits = problem.strictness * np.minimum(np.sqrt(ACCURACY * sizes * gaps), RESIDUAL)
        converged = norms <= np.maximum(limits, LEAST_RESIDUAL)
        if laplacian:  # no residual resolves a rate that is below the rounding
            converged |= (values < 100 * ROUNDING) & (norms < 1e-12)
        wanted = problem.needed(values)
        if problem.rough:
            history.append(values)
            close = (_errors_to_come(history) <= problem.tolerances(values)) & (values > BLURRED)
            close[wanted - 1] &= _has_settled(history)
            converged |= close
        if beyond is not None:  # the first mode that falls short must be seen to do so
            converged |= norms <= 0.01 * (values - beyond / unit)
            wanted = min(wanted, int(np.searchsorted(values, beyond / unit)) + 1, len(values))
        return wanted, converged

    @cache
    def preconditioner(cycles: bool) -> Preconditioner:
        return (
            Multigrid(matrix, roots)
            if cycles
            else Polynomial(matrix, diagonal if laplacian else None, 16 if problem.rough else 10)
        )

    def at_step(step: int) -> Preconditioner:
        return preconditioner(laplacian and (step >= POLYNOMIAL_STEPS if multigrid is None else multigrid))

    iteration = Iteration(
        matrix, null, problem.support, np.random.default_rng(problem.seed), fold / abs(unit)
    )
    if fold < np.inf:
        guesses = furthest_from(matrix, iteration.fold, null, count, problem.seed)
        iteration.block = guesses[:, : -(-(count + GUARDS) // NARROW) * NARROW]
    if problem.rough and problem.start is not None:
        guesses = problem.start[order, : count + 1] * roots[:, None]
        iteration.block = guesses[:, guesses.any(axis=0)]
    elif problem.rough and isinstance(cycle := at_step(0), Multigrid):
        iteration.block = cycle.coarse_modes(count)
        del cycle
    norms = iteration.run(max(count, 10 * problem.rough), judge, at_step, steps)
    del history[-1:]  # the judge sees these values again
    values, block = iteration.values, iteration.block
    wanted, converged = judge(iteration.folded(values), norms)
    preconditioner.cache_clear()
    del iteration
    slow = int(np.cumprod(values < BLURRED).sum()) * laplacian
    kept = max(wanted, slow) if beyond is None else int(np.sum(values[:wanted] <= beyond / unit))
    vectors = np.empty((problem.size, kept))

    def restore(span: slice) -> None:
        vectors[span if isinstance(order, slice) else order[span]] = block[span, :kept] / roots[span, None]

    each(restore, problem.size)
    errors = (np.where(converged, 0, norms) + ROUNDING) * abs(unit)
    if problem.rough:  # a value that was close took no more steps, so only the tolerance is known of it
        errors += converged * 0.99 * problem.tolerances(values) * values * unit
    found = Solution.of("lobpcg", (values[:kept] * unit, vectors), errors[:kept])
    if not slow:
        return found
    # Until the next Ritz value has settled, further slow modes may be missing, so no gap is known.
    after = min(slow, len(values) - 1)
    gaps = (values[after] - values[:slow]) * unit * (norms[after] < 0.3 * values[after])
    sharp = sharpened(
        problem, found[:slow], vectors[:, :slow], np.maximum(norms[:slow], ROUNDING) * unit, gaps
    )
    return (sharp + found[slow:])[:wanted]


def _has_settled(history: list[np.ndarray]) -> bool:
    """Until all of the block's Ritz values have, a slower mode may still be emerging in its last columns."""
    comparable = len(history) > 1 and len(history[-2]) == len(history[-1])
    return comparable and bool(np.all(history[-2] - history[-1] <= SETTLED * history[-1]))


def _errors_to_come(history: list[np.ndarray]) -> np.ndarray:
    """How far the latest Ritz values have yet to fall, relatively, if their steps keep shrinking so."""
    if len(history) < 3 or len(history[-3]) < len(history[-1]):
        return np.full(len(history[-1]), np.inf)
    before, last = np.abs(np.diff(history[-3:], axis=0))
    ratios = np.clip(last / np.maximum(before, 1e-300), 0.3, 0.97)
    return last * ratios / (1 - ratios) / np.maximum(history[-1], 1e-300)


def _local_order(problem: Eigenproblem, mesh: bool) -> np.ndarray | slice:
    """An order of the nodes in which products run faster."""
    matrix = problem.matrix
    if isinstance(matrix, Sharded):
        return slice(None)
    if mesh:
        return problem.pencil.sparsity.levels.order
    # Hubs stay in cache together, and rows of equal length make the loops predictable.
    return np.argsort(-np.minimum(np.diff(matrix.indptr), 30_000).astype(np.int16), kind="stable").astype(
        np.int32
    )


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
    each(
        lambda span: _permute(*source, order[span], rank, scale, 1 / unit, indptr[span.start], indices, data),
        size,
    )
    return csr_view(data, indices, indptr, size)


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
