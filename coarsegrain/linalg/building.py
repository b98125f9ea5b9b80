"""Canonical CSR matrices, from a list of entries or from a part of another.

*Canonical* means that each row's columns ascend and none is repeated. Two canonical matrices are equal
exactly if their arrays are, which the tests of symmetry rely on, and their rows are summed in one fixed
order.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.blocks import Matrix, csr_view, transform


def compressed(entries: sp.coo_array, weighted: bool) -> sp.csr_array:
    """A canonical CSR copy of COO entries, in which repeats add up. Stored zeros stay.

    Args:
        entries: (n, d) of any numeric type.
        weighted: Whether the values count. Otherwise each entry counts as 1, unless they are boolean.

    Returns:
        (n, d) in float64, or in complex128 if an entry has an imaginary part.
    """
    if not weighted and entries.dtype != bool:
        return _pair_counts(entries)
    if entries.dtype.kind == "c" and entries.data.imag.any():
        data = entries.data.astype(np.complex128, copy=False)
    else:
        data = entries.data.real.astype(np.float64, copy=False)
    index = sp.get_index_dtype(maxval=max(entries.nnz, *entries.shape))
    coordinates = tuple(end.astype(index, copy=False) for end in entries.coords)
    return sp.csr_array((data, coordinates), entries.shape)


def submatrix(matrix: Matrix, rows: np.ndarray, columns: np.ndarray, size: int, shift: int = 0) -> Matrix:
    """Some rows and columns of a square matrix, padded with zeros to (size, size).

    Args:
        matrix: (n, n), local or sharded.
        rows: (n,) whether to keep each row. The kept ones come first in the result.
        columns: (n,) whether to keep each column.
        size: The height and width of the result.
        shift: The number of empty columns before the kept ones.
    """
    empty_rows = size - int(rows.sum())
    return transform(matrix, _cut, columns, size, shift, empty_rows, by_row=[rows])


def _cut(
    block: sp.csr_array,
    start: int,
    rows: np.ndarray,
    columns: np.ndarray,
    size: int,
    shift: int,
    empty_rows: int,
) -> sp.csr_array:
    is_last = len(rows) > 0 and start + len(rows) == len(columns)
    block = block[rows][:, columns]
    indptr = np.pad(block.indptr, (0, empty_rows if is_last else 0), "edge")
    return csr_view(block.data, block.indices + shift, indptr, size)


def _pair_counts(pairs: sp.coo_array) -> sp.csr_array:
    """How often each pair occurs. One sort of packed keys is several times faster than SciPy's conversion."""
    keys = np.left_shift(pairs.row, 32, dtype=np.int64)
    keys |= pairs.col
    keys.sort()
    index = sp.get_index_dtype(maxval=len(keys))
    indptr = np.searchsorted(keys, np.arange(pairs.shape[0] + 1, dtype=np.int64) << 32).astype(index)
    indices = keys.astype(np.int32).astype(index, copy=False)  # the low half of each key
    ones = keys.view(np.float64)  # the keys are done with, and their memory holds the values
    ones.fill(1)
    counts = csr_view(ones, indices, indptr, pairs.shape[1])
    counts.has_sorted_indices = True
    counts.sum_duplicates()
    return counts
