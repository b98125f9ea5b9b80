"""Products of a sparse matrix with a *panel*, a dense array of 8 or 16 columns (SpMM).

A sparse product spends its time waiting for the rows of the dense array that its entries pick. A row of a
single-precision panel lies in one cache line, so a product with the whole panel costs little more than one
with a single column. The kernels hold such a row in a SIMD register, and ask for rows ahead of their use.

`inner` and `add_times` are the dense products that block eigensolvers need between two sparse ones.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.blocks import Matrix, csr_view, is_local, row_ranges, stack_rows, transform
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.simd import add_product, item, load, prefetch, store, zeros

NARROW, WIDE = 8, 16
"""The columns of a panel. In single precision, a row then fills half a cache line or a whole one."""
AHEAD = 48
"""How many entries ahead a product asks for the rows that it will need. Too few arrive late, and too many are
evicted unread."""
_NOTHING = np.empty((0, 0), np.float32)


def products(matrix: Matrix, dense: np.ndarray, *columns: slice) -> Callable[[slice], np.ndarray]:
    """Prepare the product M X, to be read a span of rows at a time.

    Args:
        matrix: M, (n, d), local or sharded.
        dense: X, (d, k), C-contiguous.
        columns: Ranges of X's columns, best in multiples of 8. The product has them side by side.

    Returns:
        A function from a slice of rows to those rows of M X. For a local matrix they are computed when asked
        for, so that M X is never stored.
    """
    if not is_local(matrix):
        whole = stack_rows(matrix, whole_product, np.hstack([dense[:, each] for each in columns]))
        return lambda span: whole[span]
    parts = [part for each in columns for part in spans(each.stop, WIDE, each.start)]

    def tile(span: slice) -> np.ndarray:
        indptr = matrix.indptr[span.start : span.stop + 1]
        result = np.empty((len(indptr) - 1, sum(part.stop - part.start for part in parts)), matrix.dtype)
        done = 0
        for part in parts:
            source, target = dense.ravel()[part.start :], result.ravel()[done:]
            multiply = _multiplier(part.stop - part.start)
            multiply(indptr, matrix.indices, matrix.data, source, dense.shape[1], target, result.shape[1])
            done += part.stop - part.start
        return result

    return tile


class Sweep:
    """One step of a Jacobi or Chebyshev iteration on a panel, in single precision and one pass over memory.

    A call sets  out ← keep · out + own · x + gain · scale · (rhs − (M − shift) x).  The arrays `x`, `out` and
    `rhs` are (n, k) and C-contiguous, and `rhs` is 0 by default. `keep`, `own`, `gain` and `shift` are
    numbers, or have a value for each column.

    Args:
        matrix: M, (n, n), local or sharded.
        scale: (n,) a factor for each row, such as the inverse of M's diagonal. By default 1.
    """

    def __init__(self, matrix: Matrix, scale: np.ndarray | None = None) -> None:
        self.matrix = transform(matrix, _single)
        self.scale = np.ones(matrix.shape[0], np.float32) if scale is None else scale.astype(np.float32)
        self.ranges = row_ranges(matrix) if is_local(matrix) else [slice(0, matrix.shape[0])]

    def __call__(
        self,
        x: np.ndarray,
        out: np.ndarray,
        rhs: np.ndarray | None = None,
        keep: Any = 0.0,
        own: Any = 0.0,
        gain: Any = 1.0,
        shift: Any = 0.0,
    ) -> None:
        matrix = self.matrix
        if not is_local(matrix):  # the workers multiply, and the rest is done here
            images = stack_rows(matrix, whole_product, x)
            rhs = np.subtract(0 if rhs is None else rhs, images, out=images)
            matrix = self.empty
        self._run(matrix, x, out, rhs, (keep, own, gain, shift))

    def begin(self, out: np.ndarray, rhs: np.ndarray, gain: Any = 1.0) -> None:
        """The sweep from x = 0."""
        self._run(self.empty, rhs, out, rhs, (0.0, 0.0, gain, 0.0))

    @cached_property
    def empty(self) -> sp.csr_array:
        return sp.csr_array(self.matrix.shape, dtype=np.float32)

    def _run(
        self, matrix: sp.csr_array, x: np.ndarray, out: np.ndarray, rhs: np.ndarray | None, values: tuple
    ) -> None:
        factors = np.empty((4, x.shape[1]), np.float32)
        factors[0], factors[1], factors[2], factors[3] = values
        keep, own, _, shift = factors
        reads_out, reads_own_row = bool(keep.any()), bool(own.any() or shift.any())
        arrays = x, out, _NOTHING if rhs is None else rhs, self.scale, factors, reads_out, reads_own_row
        sweep = partial(_sweeper(x.shape[1]), matrix.indptr, matrix.indices, matrix.data)
        parallel_map(lambda rows: sweep(rows.start, rows.stop, *arrays), self.ranges)


def _single(block: sp.csr_array, start: int) -> sp.csr_array:
    return csr_view(np.asarray(block.data, np.float32), block.indices, block.indptr, block.shape[1])


def whole_product(block: sp.csr_array, start: int, dense: np.ndarray) -> np.ndarray:
    """`block @ dense` in the block's precision, for a C-contiguous `dense` (d, k), as `map_rows` calls it."""
    return products(block, dense, slice(0, dense.shape[1]))(slice(0, block.shape[0]))


@cache
def _multiplier(width: int) -> Any:
    """The kernel out = M x for `width` columns, of flat arrays whose rows lie a stride apart."""

    @kernel
    def multiply(
        indptr: np.ndarray,
        indices: np.ndarray,
        data: np.ndarray,
        x: np.ndarray,
        stride: int,
        out: np.ndarray,
        out_stride: int,
    ) -> None:
        for row in range(len(indptr) - 1):
            total = zeros(out, width)
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                prefetch(x, item(indices, min(np.int64(entry) + AHEAD, len(indices) - 1)) * stride)
                total = add_product(total, data[entry], load(x, indices[entry] * stride, width))
            store(out, row * out_stride, total)

    return multiply


@cache
def _sweeper(width: int) -> Any:
    """The kernel of `Sweep` for `width` columns, on the rows `start` to `stop`."""

    @kernel
    def sweep(
        indptr: np.ndarray,
        indices: np.ndarray,
        data: np.ndarray,
        start: int,
        stop: int,
        x: np.ndarray,
        out: np.ndarray,
        rhs: np.ndarray,
        scale: np.ndarray,
        factors: np.ndarray,
        reads_out: bool,
        reads_own_row: bool,
    ) -> None:
        keep, own = load(factors, 0, width), load(factors, width, width)
        gain, shift = load(factors, 2 * width, width), load(factors, 3 * width, width)
        for row in range(start, stop):
            at, result = row * width, zeros(out, width)
            total = load(rhs, at, width) if len(rhs) else result
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                prefetch(x, item(indices, min(np.int64(entry) + AHEAD, len(indices) - 1)) * width)
                total = add_product(total, -data[entry], load(x, indices[entry] * width, width))
            if reads_own_row:
                total = add_product(total, shift, load(x, at, width))
                result = add_product(result, own, load(x, at, width))
            if reads_out:
                result = add_product(result, keep, load(out, at, width))
            store(out, at, add_product(result, gain, add_product(zeros(out, width), scale[row], total)))

    return sweep


@kernel
def inner(left: np.ndarray, right: np.ndarray, symmetric: bool, out: np.ndarray) -> None:
    """out += leftᵀ right, for `left` (n, j), `right` (n, k) and `out` (j, k), with j and k multiples of 8.

    If `symmetric`, the 8 × 8 tiles below the diagonal are skipped. On so few columns BLAS would spend most of
    its time packing them. Here a tile's sums stay in eight registers over 64 rows.
    """
    height, width = out.shape
    for low in range(0, len(left), 64):
        for i in range(0, height, 8):
            for j in range(i if symmetric else 0, width, 8):
                t0 = t1 = t2 = t3 = t4 = t5 = t6 = t7 = zeros(out, 8)
                for row in range(low, min(low + 64, len(left))):
                    terms, at = load(right, row * width + j, 8), row * height + i
                    t0 = add_product(t0, item(left, at), terms)
                    t1 = add_product(t1, item(left, at + 1), terms)
                    t2 = add_product(t2, item(left, at + 2), terms)
                    t3 = add_product(t3, item(left, at + 3), terms)
                    t4 = add_product(t4, item(left, at + 4), terms)
                    t5 = add_product(t5, item(left, at + 5), terms)
                    t6 = add_product(t6, item(left, at + 6), terms)
                    t7 = add_product(t7, item(left, at + 7), terms)
                at = i * width + j
                for total in (t0, t1, t2, t3, t4, t5, t6, t7):
                    store(out, at, add_product(load(out, at, 8), 1.0, total))
                    at += width


@kernel
def add_times(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out += left right, for `left` (n, j), `right` (j, k) and `out` (n, k), with k a multiple of 8.

    It takes four rows at a time. Past the end it repeats the last row, which stores the same result again.
    """
    depth, width = right.shape
    last = len(left) - 1
    for r0 in range(0, len(left), 4):
        r1, r2, r3 = min(r0 + 1, last), min(r0 + 2, last), min(r0 + 3, last)
        for j in range(0, width, 8):
            t0, t1 = load(out, r0 * width + j, 8), load(out, r1 * width + j, 8)
            t2, t3 = load(out, r2 * width + j, 8), load(out, r3 * width + j, 8)
            for k in range(depth):
                terms = load(right, k * width + j, 8)
                t0 = add_product(t0, item(left, r0 * depth + k), terms)
                t1 = add_product(t1, item(left, r1 * depth + k), terms)
                t2 = add_product(t2, item(left, r2 * depth + k), terms)
                t3 = add_product(t3, item(left, r3 * depth + k), terms)
            store(out, r0 * width + j, t0)
            store(out, r1 * width + j, t1)
            store(out, r2 * width + j, t2)
            store(out, r3 * width + j, t3)
