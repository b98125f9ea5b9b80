"""Sparse algebra on a matrix that may be local or sharded, and helpers for labels.

Each operation is a function of one block of rows, mapped through `blocks`. So it is written once, and runs on
threads and on a cluster. A `Matrix` that is returned is of the same kind as the one given, and no argument is
changed. M is (n, d), and square where a diagonal or a class is involved.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.blocks import MOST_BLOCKS, Matrix, csr_view, is_local, stack_rows, sum_rows, transform
from coarsegrain.linalg.spmm import whole_product

FEW_ENTRIES = 100_000
"""With fewer, SciPy is done before a kernel is loaded. With a much higher limit, large matrices would miss
the kernels, which need fewer passes."""


def product(matrix: Matrix, dense: np.ndarray) -> np.ndarray:
    """M X, (n,) or (n, k), for a dense X of shape (d,) or (d, k)."""
    return stack_rows(matrix, _product, np.ascontiguousarray(dense))


def transposed_product(matrix: Matrix, dense: np.ndarray) -> np.ndarray:
    """Mᵀ X, (d,) or (d, k), for a dense X of shape (n,) or (n, k).

    Each block returns a term of the full height, so transpose M once if this is called often.
    """
    return sum_rows(matrix, _transposed_product, by_row=[dense])


def to_dense(values: Any) -> np.ndarray:
    """A sparse array as a dense one of its type, or anything else that NumPy takes as a real array."""
    return values.toarray() if sp.issparse(values) else np.asarray(values, float)


def row_sums(matrix: Matrix) -> np.ndarray:
    """(n,) the sum of each row."""
    return stack_rows(matrix, _row_sums)


def absolute_row_sums(matrix: Matrix) -> np.ndarray:
    """(n,) the sum of the sizes of each row's entries."""
    return stack_rows(matrix, _absolute_row_sums)


def diagonal(matrix: Matrix) -> np.ndarray:
    """(n,) the entries on the diagonal."""
    return stack_rows(matrix, _diagonal)


def scaled(matrix: Matrix, rows: np.ndarray, columns: np.ndarray | None = None) -> Matrix:
    """diag(rows) M diag(columns), for factors (n,) and (d,). The result shares M's index arrays."""
    return transform(matrix, _scaled, columns, by_row=[rows])


def plus_diagonal(matrix: Matrix, values: np.ndarray) -> Matrix:
    """M + diag(values), for `values` (n,)."""
    return transform(matrix, _plus_diagonal, by_row=[values])


def laplacian(links: Matrix, sign: float = 1.0) -> Matrix:
    """diag(A 1) − A for A = sign · links. The diagonal of `links` is never read, so it cannot cancel."""
    return transform(links, _laplacian, sign)


def averaged(arcs: Matrix, reverse: Matrix) -> Matrix:
    """(M + Mᵀ) / 2, given M and its transpose in the same blocks."""
    return transform(arcs, _mean, by_row=[reverse])


def magnitudes(matrix: Matrix) -> Matrix:
    """The size of each entry. The result shares M's index arrays."""
    return transform(matrix, _magnitudes)


def without_zeros(matrix: Matrix) -> Matrix:
    """A copy that stores no zeros."""
    return transform(matrix, _without_zeros)


def within_classes(matrix: Matrix, classes: np.ndarray) -> Matrix:
    """The entries whose row and column are of one class, for `classes` (n,)."""
    return transform(matrix, _within_classes, classes)


def entry_rows(block: sp.csr_array, start: int = 0) -> np.ndarray:
    """(nnz,) the row of each stored entry, where the block's first row is `start`."""
    rows = np.arange(start, start + block.shape[0], dtype=block.indices.dtype)
    return np.repeat(rows, np.diff(block.indptr))


def triple_product(left: sp.sparray, matrix: Matrix, right: sp.sparray) -> sp.csr_array:
    """L M R*, (m, m) with sorted columns, for sparse L and R (m, n). R* is the conjugate transpose."""
    columns = right.conj(copy=False).T.tocsr()
    if matrix.nnz <= FEW_ENTRIES and is_local(matrix):
        total = left.tocsr() @ (matrix @ columns)
    else:
        total = sum_rows(matrix, _triple_product, columns, by_row=[left.T.tocsr()])
    total.sort_indices()
    return total


def group_sums(matrix: Matrix, labels: np.ndarray) -> sp.csr_array:
    """Qᵀ M Q (m, m): the sums of M's entries between the groups 0..m-1 of `labels` (n,)."""
    size = int(labels.max()) + 1
    if matrix.dtype != float or matrix.nnz <= max(MOST_BLOCKS * size**2, FEW_ENTRIES) or size > 1 << 16:
        members = indicator(labels).T
        return triple_product(members, matrix, members)
    return sp.csr_array(sum_rows(matrix, _dense_group_sums, labels.astype(np.uint16), size))


def without_diagonal(matrix: sp.csr_array) -> sp.csr_array:
    """A copy of a local matrix that stores only the non-zero entries off the diagonal."""
    data = np.where(matrix.indices == entry_rows(matrix), 0, matrix.data)
    return _without_zeros(csr_view(data, matrix.indices, matrix.indptr, matrix.shape[1]), 0)


def indicator(labels: np.ndarray, size: int | None = None) -> sp.csr_array:
    """Q of shape (n, m), with Q[i, labels[i]] = 1. m is `size`, by default the number of groups."""
    count = len(labels)
    index = sp.get_index_dtype(maxval=count)
    columns = int(labels.max()) + 1 if size is None else size
    return csr_view(np.ones(count), labels.astype(index), np.arange(count + 1, dtype=index), columns)


def renumbered(labels: np.ndarray) -> np.ndarray:
    """(n,) the same groups as 0..m-1, in order of first appearance. `labels` may be of any sortable type."""
    count = len(labels)
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() > 4 * count:
        labels = np.unique(labels, return_inverse=True)[1]
    first = np.full(int(labels.max()) + 1, count)
    np.minimum.at(first, labels, np.arange(count))
    number = np.empty(len(first), np.int64)
    number[np.argsort(first, kind="stable")] = np.arange(len(first))
    return number[labels]


def crossed(first: np.ndarray | None, second: np.ndarray) -> np.ndarray:
    """(n,) classes 0, 1, ... that agree exactly where both of these whole-number classes do."""
    if first is None:
        return renumbered(second)
    second = second.astype(np.int64) - second.min()
    return renumbered(first.astype(np.int64) * (int(second.max()) + 1) + second)


def of_groups(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(m,) each group's value, for values (n,) that are constant on the groups 0..m-1."""
    found = np.empty(labels.max() + 1, values.dtype)
    found[labels] = values
    return found


def _product(block: sp.csr_array, start: int, dense: np.ndarray) -> np.ndarray:
    is_panel = dense.ndim == 2 and dense.shape[1] > 1 and block.dtype == dense.dtype == np.float64
    if is_panel and block.nnz > FEW_ENTRIES:
        return whole_product(block, start, dense)
    return block @ dense


def _transposed_product(block: sp.csr_array, start: int, dense: np.ndarray) -> np.ndarray:
    return block.T @ dense


def _absolute_row_sums(block: sp.csr_array, start: int) -> np.ndarray:
    return _magnitudes(block, start) @ np.ones(block.shape[1])


def _row_sums(block: sp.csr_array, start: int) -> np.ndarray:
    return block.sum(axis=1)


def _diagonal(block: sp.csr_array, start: int) -> np.ndarray:
    return block.diagonal(start)


def _scaled(block: sp.csr_array, start: int, rows: np.ndarray, columns: np.ndarray | None) -> sp.csr_array:
    data = block.data * np.repeat(rows, np.diff(block.indptr))
    if columns is not None:
        data = data * columns[block.indices]
    return csr_view(data, block.indices, block.indptr, block.shape[1])


def _plus_diagonal(block: sp.csr_array, start: int, values: np.ndarray) -> sp.csr_array:
    rows = np.arange(len(values) + 1, dtype=block.indices.dtype)
    return block + csr_view(values, rows[:-1] + start, rows, block.shape[1])


def _laplacian(block: sp.csr_array, start: int, sign: float) -> sp.csr_array:
    if block.nnz > FEW_ENTRIES and block.dtype == float and block.nnz + block.shape[0] < 2**31:
        room = block.nnz + block.shape[0]
        data, indices, indptr = (
            np.empty(room),
            np.empty(room, block.indices.dtype),
            np.zeros_like(block.indptr),
        )
        _fill_laplacian(block.indptr, block.indices, block.data, start, float(sign), indptr, indices, data)
        return csr_view(data[: indptr[-1]], indices[: indptr[-1]], indptr, block.shape[1])
    data = block.data * -sign
    data[block.indices == entry_rows(block, start)] = 0
    links = csr_view(data, block.indices, block.indptr, block.shape[1])
    return _plus_diagonal(links, start, -(links @ np.ones(block.shape[1])))


def _mean(block: sp.csr_array, start: int, reverse: sp.csr_array) -> sp.csr_array:
    return (block + reverse) / 2


def _magnitudes(block: sp.csr_array, start: int) -> sp.csr_array:
    return csr_view(np.abs(block.data), block.indices, block.indptr, block.shape[1])


def _without_zeros(block: sp.csr_array, start: int) -> sp.csr_array:
    block = block.copy()
    block.eliminate_zeros()
    return block


def _within_classes(block: sp.csr_array, start: int, classes: np.ndarray) -> sp.csr_array:
    same = np.repeat(classes[start : start + block.shape[0]], np.diff(block.indptr)) == classes[block.indices]
    indptr = np.r_[0, np.cumsum(same)][block.indptr].astype(block.indptr.dtype)
    return csr_view(block.data[same], block.indices[same], indptr, block.shape[1])


def _triple_product(block: sp.csr_array, start: int, left: sp.csr_array, right: sp.csr_array) -> sp.csr_array:
    shape = left.shape[1], right.shape[1]
    is_real = all(each.dtype == float for each in (left, block, right))
    has_few_groups = max(shape[0] * shape[1], FEW_ENTRIES) < block.nnz
    if not (is_real and has_few_groups and all(np.all(np.diff(each.indptr) == 1) for each in (left, right))):
        return left.T.tocsr() @ (block @ right)
    sums = np.zeros(shape)  # each node is in one of a few groups, so a dense table beats two products
    _sum_by_group(
        block.indptr, block.indices, block.data, left.indices, left.data, right.indices, right.data, sums
    )
    return sp.csr_array(sums)


@kernel
def _sum_by_group(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    row_groups: np.ndarray,
    row_factors: np.ndarray,
    groups: np.ndarray,
    factors: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(row_groups)):
        line, factor = sums[np.uint32(row_groups[row])], row_factors[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint32(indices[entry])
            line[np.uint32(groups[column])] += factor * data[entry] * factors[column]


def _dense_group_sums(block: sp.csr_array, start: int, labels: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros((size, size))
    _add_by_label(block.indptr, block.indices, block.data, start, labels, sums)
    return sums


@kernel
def _add_by_label(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    start: int,
    labels: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(indptr) - 1):
        own = labels[start + row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            sums[own, labels[np.uint32(indices[entry])]] += data[entry]


@kernel
def _fill_laplacian(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    start: int,
    sign: float,
    new_indptr: np.ndarray,
    new_indices: np.ndarray,
    new_data: np.ndarray,
) -> None:
    """One pass, which stores no zero and keeps sorted rows sorted."""
    used = np.uint64(0)
    for row in range(len(indptr) - 1):
        own, first, degree, before = start + row, used, 0.0, np.uint64(0)
        entries = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        for entry in entries:
            weight = sign * data[entry] if indices[entry] != own else 0.0
            degree += weight
            before += np.uint64((weight != 0) & (indices[entry] < own))
        gap, count = np.uint64(degree != 0), np.uint64(0)
        new_indices[first + before], new_data[first + before] = own, degree
        for entry in entries:
            if data[entry] != 0 and indices[entry] != own:
                at = first + count + (gap if count >= before else np.uint64(0))
                new_indices[at], new_data[at] = indices[entry], -sign * data[entry]
                count += np.uint64(1)
        used += count + gap
        new_indptr[row + 1] = used
