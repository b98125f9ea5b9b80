"""How a matrix differs from its transpose, which tells whether a graph is directed.

Every function takes a matrix `arcs` (n, n), local or sharded, and its transpose `reverse` in the same blocks.
Row i of one then lies beside column i of the other, so each block is compared on its own. Both must be
canonical: with sorted columns, no repeats and no stored zeros. The *mirror image* of entry (i, j) is (j, i).
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, sum_rows, transform


def mutual_pairs(arcs: Matrix, reverse: Matrix) -> int:
    """The number of entries off the diagonal that have a mirror image."""
    return sum_rows(arcs, _mutual_pairs, by_row=[reverse])


def mirrored(arcs: Matrix, reverse: Matrix) -> Matrix:
    """(n, n) a symmetric matrix: an entry without a mirror image gets one, and two images get their mean."""
    return transform(arcs, _joined, by_row=[reverse])


def asymmetry(arcs: Matrix, reverse: Matrix) -> float:
    """The largest relative difference between mirror images; infinite if some entry has none."""
    return 0.0 if arcs is reverse else max(map_rows(arcs, _asymmetry, by_row=[reverse]))


def is_canonical_and_symmetric(matrix: sp.csr_array) -> bool:
    """Whether a local matrix of floats is canonical and equals its transpose, which this never forms."""
    return _mirrors_itself(matrix.indptr, matrix.indices, matrix.data, matrix.indptr[:-1].copy())


@kernel
def _mirrors_itself(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, cursors: np.ndarray) -> bool:
    """Row by row, the mirror images of the entries above the diagonal come in the order of their own rows."""
    for row in range(len(cursors)):
        least = row  # so every entry below the diagonal must have been met as a mirror image
        for entry in range(np.uint64(cursors[row]), np.uint64(indptr[row + 1])):
            column = indices[entry]
            if not least <= column < len(cursors) or data[entry] == 0:
                return False
            least, other = column + 1, np.uint32(column)
            if column != row:
                image = np.uint64(cursors[other])
                if image >= indptr[column + 1] or indices[image] != row or data[image] != data[entry]:
                    return False
                cursors[other] += 1
    return True


def _asymmetry(block: sp.csr_array, start: int, reverse: sp.csr_array) -> float:
    if not (np.array_equal(block.indptr, reverse.indptr) and np.array_equal(block.indices, reverse.indices)):
        return np.inf
    if np.array_equal(block.data, reverse.data):
        return 0.0
    larger = np.maximum(np.abs(block.data), np.abs(reverse.data))
    return float((np.abs(block.data - reverse.data) / larger).max())


def _pattern(block: sp.csr_array) -> sp.csr_array:
    return csr_view(np.ones(block.nnz, bool), block.indices, block.indptr, block.shape[1])


def _mutual_pairs(block: sp.csr_array, start: int, reverse: sp.csr_array) -> int:
    both = _pattern(block).multiply(_pattern(reverse))
    if both.nnz == 0:
        return 0
    return both.nnz - np.count_nonzero(both.diagonal(start))


def _joined(block: sp.csr_array, start: int, reverse: sp.csr_array) -> sp.csr_array:
    total = block + reverse
    if total.nnz == block.nnz + reverse.nnz:  # no entry has a mirror image
        return total
    mutual = _pattern(block).multiply(_pattern(reverse))
    return total - total.multiply(mutual) / 2
