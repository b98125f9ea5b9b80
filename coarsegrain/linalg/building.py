"""Canonical CSR matrices, from a list of entries or from a part of another."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.blocks import Matrix, csr_view, transform


def compressed(entries: sp.coo_array, weighted: bool) -> sp.csr_array:
    """A sorted CSR copy of COO entries, of any shape, in which repeats add up. Zeros stay."""
    if not weighted and entries.dtype != bool:
        return _pair_counts(entries)
    kind = np.complex128 if entries.dtype.kind == "c" and entries.data.imag.any() else np.float64
    data = (entries.data.real if kind is np.float64 else entries.data).astype(kind, copy=False)
    index = sp.get_index_dtype(maxval=max(entries.nnz, *entries.shape))
    return sp.csr_array((data, tuple(end.astype(index, copy=False) for end in entries.coords)), entries.shape)


def submatrix(matrix: Matrix, rows: np.ndarray, columns: np.ndarray, size: int, shift: int = 0) -> Matrix:
    """The masked rows and columns, the columns `shift` further on, padded to (size, size)."""
    return transform(matrix, _cut, columns, size, shift, size - int(rows.sum()), by_row=[rows])


def _cut(block: sp.csr_array, start: int, rows: Any, columns: Any, size: int, shift: int, more: int) -> Any:
    is_last = len(rows) > 0 and start + len(rows) == len(columns)
    block = block[rows][:, columns]
    indptr = np.pad(block.indptr, (0, more * is_last), "edge")
    return csr_view(block.data, block.indices + shift, indptr, size)


def _pair_counts(pairs: sp.coo_array) -> sp.csr_array:
    """How often each pair occurs. One sort of packed keys is several times faster than SciPy's conversion."""
    keys = np.left_shift(pairs.row, 32, dtype=np.int64)
    keys |= pairs.col
    keys.sort()
    index = sp.get_index_dtype(maxval=len(keys))
    indptr = np.searchsorted(keys, np.arange(pairs.shape[0] + 1, dtype=np.int64) << 32).astype(index)
    indices, ones = keys.astype(np.int32).astype(index, copy=False), keys.view(np.float64)
    ones.fill(1)
    counts = csr_view(ones, indices, indptr, pairs.shape[1])
    counts.has_sorted_indices = True
    counts.sum_duplicates()
    return counts
