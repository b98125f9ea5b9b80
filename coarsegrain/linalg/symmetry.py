"""How a matrix `arcs` differs from its transpose `reverse`. Both are canonical."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, sum_rows, transform


def mutual_pairs(arcs: Matrix, reverse: Matrix) -> int:
    """The number of entries off the diagonal that have a mirror image."""
    return sum_rows(arcs, _mutual_pairs, by_row=[reverse])


def mirrored(arcs: Matrix, reverse: Matrix) -> Matrix:
    """Symmetric: an entry without a mirror image gets one, and two images get their mean."""
    return transform(arcs, _joined, by_row=[reverse])


def asymmetry(arcs: Matrix, reverse: Matrix) -> float:
    """The largest relative difference; infinite if some entry has no mirror image."""
    return max(map_rows(arcs, _asymmetry, by_row=[reverse]))


def _asymmetry(block: sp.csr_array, start: int, reverse: sp.csr_array) -> float:
    if not (np.array_equal(block.indptr, reverse.indptr) and np.array_equal(block.indices, reverse.indices)):
        return np.inf
    if np.array_equal(block.data, reverse.data):
        return 0.0
    return float((np.abs(block.data - reverse.data) / np.maximum(abs(block.data), abs(reverse.data))).max())


def _pattern(block: sp.csr_array) -> sp.csr_array:
    return csr_view(np.ones(block.nnz, bool), block.indices, block.indptr, block.shape[1])


def _mutual_pairs(block: sp.csr_array, start: int, reverse: sp.csr_array) -> int:
    both = _pattern(block).multiply(_pattern(reverse))
    return both.nnz and both.nnz - np.count_nonzero(both.diagonal(start))


def _joined(block: sp.csr_array, start: int, reverse: sp.csr_array) -> sp.csr_array:
    total = block + reverse
    if total.nnz == block.nnz + reverse.nnz:
        return total
    return total - total.multiply(_pattern(block).multiply(_pattern(reverse))) / 2
