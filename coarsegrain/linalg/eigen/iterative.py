"""The modes at either end of a real symmetric pencil, without factorising it."""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import scaled
from coarsegrain.linalg.blocks import Matrix, Sharded, csr_view, row_block, sum_rows
from coarsegrain.linalg.chunks import each, summed
from coarsegrain.linalg.eigen.both_ends import may_alternate
from coarsegrain.linalg.eigen.lobpcg import Iteration
from coarsegrain.linalg.eigen.preconditioners import Multigrid, Polynomial, Preconditioner
from coarsegrain.linalg.eigen.problem import Eigenproblem, Modes

ACCURACY = 1e-7
"""The estimated relative error of a converged rate: residual² / (rate · gap)."""
RESIDUAL = 3e-6
ROUNDING = 2e-15


def descend(problem: Eigenproblem, multigrid: bool, steps: int) -> Modes:
    if problem.aim != "modulus":
        return _end(problem, 1 if problem.aim == "smallest" else -1, multigrid, steps)
    rates, vectors = _end(problem, 1, multigrid, steps)
    origin, score = abs(problem.pencil.origin), problem.scores(rates).max()
    if may_alternate(problem, score):
        far_rates, far_vectors = _end(problem, -1, False, 10 * steps, max(2 * origin - score, rates.max()))
        fresh = far_rates > rates.max() * (1 + 1e-6)
        if fresh.any():
            return np.r_[rates, far_rates[fresh]], np.c_[vectors, far_vectors[:, fresh]]
    return rates, vectors


def _end(problem: Eigenproblem, sign: int, multigrid: bool, steps: int, beyond: float | None = None) -> Modes:
    """The lowest modes of sign · A. With `beyond`, only those of them that lie past that rate."""
    unit = sign * (problem.radius or 1)
    laplacian = problem.laplacian and sign > 0
    order = _local_order(problem, multigrid)
    matrix, roots = _standard(problem, order, unit), problem.roots[order]
    null = None if problem.trivial is None else problem.trivial[order]
    diagonal = problem.diagonal[order] / roots**2 / unit
    if problem.support is not None:
        diagonal = np.where(problem.support, diagonal, diagonal[problem.support].max())
    count = problem.count if beyond is None else 1

    def judge(values: np.ndarray, norms: np.ndarray) -> tuple[int, np.ndarray]:
        sizes = np.abs(values) if laplacian else np.maximum(np.abs(values), 1e-3 * np.abs(values).max())
        gaps = np.clip(values[-1] - values, 1e-4 * sizes, 0.1 * np.maximum(sizes, sizes[count - 1]))
        limits = problem.strictness * np.minimum(np.sqrt(ACCURACY * sizes * gaps), RESIDUAL)
        converged = norms <= np.maximum(limits, ROUNDING)
        wanted = problem.needed(values)
        if beyond is not None:  # the first mode that falls short must be seen to do so
            converged |= norms <= 0.01 * (values - beyond / unit)
            wanted = min(wanted, int(np.searchsorted(values, beyond / unit)) + 1, len(values))
        return wanted, converged

    iteration = Iteration(matrix, null, problem.support, np.random.default_rng(problem.seed))
    if multigrid and laplacian:
        precondition: Preconditioner = Multigrid(matrix, roots)
    else:
        precondition = Polynomial(matrix, diagonal if laplacian else None)
    values, block = iteration.run(count, judge, precondition, steps)
    del precondition, iteration, matrix
    rates = values * unit if beyond is None else (values * unit)[values <= beyond / unit]
    vectors = np.empty((problem.size, len(rates)))

    def restore(span: slice) -> None:
        vectors[span if isinstance(order, slice) else order[span]] = (
            block[span, : len(rates)] / roots[span, None]
        )

    each(restore, problem.size)
    if laplacian and rates[0] < 1e-8 * problem.radius:
        _sharpen(problem, rates, vectors)
    return rates, vectors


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


def _sharpen(problem: Eigenproblem, rates: np.ndarray, vectors: np.ndarray) -> None:
    """Redo, in place, the rates that drown in the rounding of K v, from ½ Σ |K_ij| (v_i − v_j)²."""
    count = int(np.searchsorted(rates, 1e-8 * problem.radius))
    while count:
        slow = np.ascontiguousarray(vectors[:, :count])
        energy = sum_rows(problem.matrix, _energy, slow)
        if problem.leak is not None:
            energy += slow.T * problem.leak @ slow
        rates[:count], rotation = np.linalg.eigh(energy)
        vectors[:, :count] = slow @ rotation
        count = int(np.searchsorted(rates[: count - 1], 1e-8 * rates[count - 1]))
    # What a residual at the level of rounding may add to a rate, if the next modes are 1e-6 away.
    if rates[0] < ROUNDING**2 * 1e6 / ACCURACY * problem.radius:
        raise ConvergenceError("the slowest rates are too small to be resolved without a factorisation")


def _energy(block: sp.csr_array, start: int, vectors: np.ndarray) -> np.ndarray:
    def of_rows(rows: slice) -> np.ndarray:
        links = row_block(block, rows).tocoo()
        steps = vectors[start + rows.start + links.row] - vectors[links.col]
        return steps.T * (links.data / -2) @ steps

    return summed(of_rows, block.shape[0])
