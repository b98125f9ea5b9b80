"""Mapping a function over a matrix's blocks of rows, on threads or on a cluster.

A `Matrix` is a SciPy CSR array in this process, or a `Sharded` one whose blocks live elsewhere.
Code that touches it only through this module runs on both. A mapped function must be importable,
and must return its results: changes to its arguments may be lost, and it may be run twice.

This is the one-dimensional row partition of distributed sparse algebra. A product M X, a sum over groups or a
rescaling needs only a block's own rows and some vectors, so the entries never move. The blocks depend on the
matrix alone and their results are combined in order, so no result depends on the number of threads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache, reduce
from itertools import pairwise
from operator import add
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.threads import parallel_map

ENTRIES_PER_BLOCK = 1 << 17
"""With far fewer, handing a block to a thread costs more than its work. With far more, cores stay idle."""
MOST_BLOCKS = 16
"""Each block of a sum returns a whole term, so memory grows with this. With far fewer, cores would stay
idle."""
SHORT = 1 << 12
"""Below this many rows, `csr_view` copies a cached empty array, since constructing one costs more than most
work on it. With a much larger limit, the cache would keep long arrays alive."""


class States(Protocol):
    """What `states_of` has left where it ran: one value for each set of rows."""

    def map(self, function: Callable[..., Any], own: Sequence[tuple[Any, ...]], *shared: Any) -> list[Any]:
        """`function(state, *own[i], *shared)` for each state i, in order. It must not change the state."""


class _LocalStates(NamedTuple):
    states: Sequence[Any]

    def map(self, function: Callable[..., Any], own: Sequence[tuple[Any, ...]], *shared: Any) -> list[Any]:
        return parallel_map(lambda at: function(self.states[at], *own[at], *shared), range(len(own)))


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

    def states_of(
        self, rows: Sequence[np.ndarray], function: Callable[..., Any], own: Sequence[Any], *shared: Any
    ) -> tuple[States, list[Any]]:
        """A backend that cannot move rows between its workers does this work in the caller's process."""
        return states_of(gathered(self), rows, function, own, *shared)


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
    """A CSR array on these very arrays; SciPy's constructor would check them and may copy them.

    Args:
        data, indices: (nnz,) the value and the column of each entry.
        indptr: (n + 1,) where each row's entries begin.
        columns: The width d of the result, which is (n, d).
    """
    shape = len(indptr) - 1, columns
    view = copy(_empty(shape)) if len(indptr) < SHORT else sp.csr_array(shape)
    view.data, view.indices, view.indptr = data, indices, indptr
    return view


def row_block(matrix: sp.csr_array, rows: slice) -> sp.csr_array:
    """Consecutive `rows` of a matrix (n, d), sharing its entries. The slice needs a start and a stop."""
    first, last = matrix.indptr[rows.start], matrix.indptr[rows.stop]
    indptr = matrix.indptr[rows.start : rows.stop + 1] - first
    return csr_view(matrix.data[first:last], matrix.indices[first:last], indptr, matrix.shape[1])


def row_ranges(matrix: sp.csr_array) -> list[slice]:
    """Ranges of rows with about equal numbers of entries. They depend on the matrix alone."""
    full_blocks = max(matrix.nnz // ENTRIES_PER_BLOCK, 1)
    power_of_two = 1 << (full_blocks.bit_length() - 1)  # so that the usual numbers of threads share evenly
    count = min(MOST_BLOCKS, power_of_two)
    targets = (np.arange(1, count) * (matrix.nnz // count)).astype(matrix.indptr.dtype)
    cuts = sorted({0, *np.searchsorted(matrix.indptr, targets).tolist(), matrix.shape[0]})
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def map_rows(
    matrix: Matrix, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
) -> list[Any]:
    """Call a function on each row block of a matrix.

    Args:
        matrix: (n, d).
        function: Called as `function(block, first_row, *by_row, *shared)`, where `block` is a CSR array.
        shared: Arguments that every block gets whole.
        by_row: Arrays of n rows, or matrices of the same kind and height. Each block gets only its own rows
            of them.

    Returns:
        The function's results, from the first block to the last.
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
    """The sum of `map_rows` with the same arguments, which a cluster can form where the blocks are."""
    if isinstance(matrix, Sharded):
        return matrix.sum_rows(function, *shared, by_row=by_row)
    return reduce(add, map_rows(matrix, function, *shared, by_row=by_row))


def stack_rows(
    matrix: Matrix, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
) -> np.ndarray:
    """(n, ...) the results of `map_rows` for the same arguments, which are dense, one under the other."""
    parts = map_rows(matrix, function, *shared, by_row=by_row)
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def transform(
    matrix: Matrix, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
) -> Matrix:
    """The matrix whose blocks are the CSR arrays that `function` returns, called as in `map_rows`."""
    if isinstance(matrix, Sharded):
        return matrix.transform(function, *shared, by_row=by_row)
    return function(matrix, 0, *by_row, *shared)


def states_of(
    matrix: Matrix, rows: Sequence[np.ndarray], function: Callable[..., Any], own: Sequence[Any], *shared: Any
) -> tuple[States, list[Any]]:
    """Begin work in several rounds on sets of rows, which together hold each row once.

    For each set i, `function(matrix[rows[i]], *own[i], *shared)` returns a *state*, which stays where it was
    made, and a *message* for the caller. A cluster that loses a state makes it again from the rows.

    Returns the states, over which later rounds are mapped, and the messages in order.
    """
    if isinstance(matrix, Sharded):
        return matrix.states_of(rows, function, own, *shared)
    found = parallel_map(lambda at: function(matrix[rows[at]], *own[at], *shared), range(len(rows)))
    return _LocalStates([state for state, _ in found]), [message for _, message in found]


def transposed(matrix: Matrix) -> Matrix:
    """Mᵀ, in row blocks of its own. On a cluster this moves every entry, so keep the result."""
    return matrix.transposed() if isinstance(matrix, Sharded) else matrix.T.tocsr()
