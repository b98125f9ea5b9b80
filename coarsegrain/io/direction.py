"""Whether a graph is directed, and its matrix either way. `reverse` is always the transpose of `arcs`."""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import note
from coarsegrain.linalg.algebra import averaged
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, sum_rows, transform

ROUNDING = 1e-12
"""Two weights this close, relatively, are equal."""


def oriented(
    arcs: Matrix, reverse: Matrix, *, listed: bool, declared: bool | None, rounding: float = ROUNDING
) -> tuple[Matrix, bool]:
    """The matrix, and whether it is directed.

    A symmetric one is not. Nor is a list that has no pair in both directions, unless it is `declared`
    directed. `declared` False makes any input undirected.
    """
    if (gap := asymmetry(arcs, reverse)) <= rounding:
        return averaged(arcs, reverse) if gap else arcs, False
    if declared or (declared is None and not listed):
        return arcs, True
    if sum_rows(arcs, _mutual_pairs, by_row=[reverse]):
        if declared is None:
            return arcs, True
        note("A pair that is given in both directions was joined at the mean of its two weights.")
    return transform(arcs, _joined, by_row=[reverse]), False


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
