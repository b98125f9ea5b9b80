"""The backend seam: map a function over a matrix's row blocks.

A `Matrix` is a SciPy CSR array in this process, or a `Sharded` one whose blocks live elsewhere.
Code that touches it only through this module runs on both. A mapped function must be importable,
and must return its results: changes to its arguments may be lost, and it may be run twice.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache, reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import parallel_map

ENTRIES_PER_BLOCK = 1 << 17
MOST_BLOCKS = 16
SHORT = 1 << 12
"""Below this many rows, even constructing an empty array costs more than most work on it."""


class Sharded(ABC):
    """A sparse matrix held as CSR row blocks that a backend owns. The methods mirror the functions below."""

    shape: tuple[int, int]
    nnz: int
    dtype: np.dtype

    @abstractmethod
    def map_rows(
        self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
    ) -> list[Any]: ...

    @abstractmethod
    def transform(
        self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
    ) -> "Sharded": ...

    @abstractmethod
    def transposed(self) -> "Sharded": ...

    def sum_rows(self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()) -> Any:
        return reduce(add, self.map_rows(function, *shared, by_row=by_row))


Matrix: TypeAlias = Any
"""`sp.csr_array`, or `Sharded` for a component that declares itself blockwise."""


_empty = lru_cache(32)(sp.csr_array)


def is_local(matrix: Matrix) -> bool:
    """Whether the entries are in this process, as a factorisation or a graph search needs them to be."""
    return not isinstance(matrix, Sharded)


def gathered(matrix: Matrix) -> sp.csr_array:
    """The whole matrix in this process. Cut a sharded one down first, with `building.submatrix`."""
    if isinstance(matrix, Sharded):
        return sp.vstack(matrix.map_rows(_itself), format="csr")
    return matrix


def _itself(block: sp.csr_array, start: int) -> sp.csr_array:
    return block


def csr_view(data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, columns: int) -> sp.csr_array:
    """A CSR array on these very arrays; SciPy's constructor would check them and may copy them."""
    shape = len(indptr) - 1, columns
    view = copy(_empty(shape)) if len(indptr) < SHORT else sp.csr_array(shape)
    view.data, view.indices, view.indptr = data, indices, indptr
    return view


def row_block(matrix: sp.csr_array, rows: slice) -> sp.csr_array:
    """Consecutive rows, sharing the matrix's entries."""
    first, last = matrix.indptr[rows.start], matrix.indptr[rows.stop]
    indptr = matrix.indptr[rows.start : rows.stop + 1] - first
    return csr_view(matrix.data[first:last], matrix.indices[first:last], indptr, matrix.shape[1])


def row_ranges(matrix: sp.csr_array) -> list[slice]:
    """Ranges of rows with about equal numbers of entries. They depend on the matrix alone."""
    count = min(MOST_BLOCKS, 1 << (matrix.nnz // ENTRIES_PER_BLOCK // 2).bit_length())
    targets = (np.arange(1, count) * (matrix.nnz // count)).astype(matrix.indptr.dtype)
    cuts = sorted({0, *np.searchsorted(matrix.indptr, targets).tolist(), matrix.shape[0]})
    return [slice(start, stop) for start, stop in zip(cuts, cuts[1:], strict=False)]


def map_rows(
    matrix: Matrix, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
) -> list[Any]:
    """`function(block, first_row, *by_row cut to the block's rows, *shared)` for each block, in order.

    Entries of `by_row` are arrays with one row per matrix row, or matrices of the same kind and height.
    """
    if isinstance(matrix, Sharded):
        return matrix.map_rows(function, *shared, by_row=by_row)
    ranges = row_ranges(matrix)
    if len(ranges) < 2:
        return [function(matrix, 0, *by_row, *shared)]

    def on_block(rows: slice) -> Any:
        own = [row_block(part, rows) if sp.issparse(part) else part[rows] for part in (matrix, *by_row)]
        return function(own[0], rows.start, *own[1:], *shared)

    return parallel_map(on_block, ranges)


def sum_rows(matrix: Matrix, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()) -> Any:
    """The sum of `map_rows`, which a cluster can form where the blocks are."""
    if isinstance(matrix, Sharded):
        return matrix.sum_rows(function, *shared, by_row=by_row)
    return reduce(add, map_rows(matrix, function, *shared, by_row=by_row))


def stack_rows(
    matrix: Matrix, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
) -> np.ndarray:
    """The dense results of `map_rows`, one under the other."""
    parts = map_rows(matrix, function, *shared, by_row=by_row)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def transform(
    matrix: Matrix, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
) -> Matrix:
    """The matrix whose blocks are the CSR arrays that `function` returns, called as in `map_rows`."""
    if isinstance(matrix, Sharded):
        return matrix.transform(function, *shared, by_row=by_row)
    return function(matrix, 0, *by_row, *shared)


def transposed(matrix: Matrix) -> Matrix:
    return matrix.transposed() if isinstance(matrix, Sharded) else matrix.T.tocsr()
