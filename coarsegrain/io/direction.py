"""Whether a graph is directed, and its matrix either way. `reverse` is always the transpose of `arcs`."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.blocks import Matrix, csr_view, map_rows, sum_rows, transform
from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note

ROUNDING = 1e-12
"""Two weights this close, relatively, are equal."""


def oriented(
    arcs: Matrix, reverse: Matrix, *, listed: bool, declared: bool | None, rounding: float = ROUNDING
) -> tuple[Matrix, bool]:
    """The matrix, and whether it is directed.

    A symmetric one is not. Nor is a list that has no pair in both directions, unless it is `declared`
    directed. `declared` False makes any input undirected.
    """
    if (asymmetry := max(map_rows(arcs, _asymmetry, by_row=[reverse]))) <= rounding:
        return averaged(arcs, reverse) if asymmetry else arcs, False
    if declared or (declared is None and not listed):
        return arcs, True
    if not sum_rows(arcs, _mutual_pairs, by_row=[reverse]):
        return transform(arcs, _mirrored, by_row=[reverse]), False
    if declared is None:
        return arcs, True
    if sum_rows(arcs, _unequal_pairs, by_row=[reverse]):
        note("Where the two directions of an undirected pair differ in weight, the larger was kept.")
    return transform(arcs, _heavier, by_row=[reverse]), False


def is_symmetric(arcs: Matrix, reverse: Matrix) -> bool:
    return not max(map_rows(arcs, _asymmetry, by_row=[reverse]))


def averaged(arcs: Matrix, reverse: Matrix) -> Matrix:
    return transform(arcs, _mean, by_row=[reverse])


def completed(matrix: sp.csr_array, symmetry: str, nodes: np.ndarray) -> sp.csr_array:
    """The whole of a matrix that is given as one triangle. An entry that is in both counts once."""
    image = (sp.triu(matrix, 1) + sp.tril(matrix, -1)).T.tocsr()
    image = {"symmetric": image, "skew-symmetric": -image, "hermitian": image.conj()}[symmetry]
    whole = matrix + image
    if whole.nnz == matrix.nnz + image.nnz:
        return whole
    twice = image.multiply(matrix != 0)
    clash = (abs(twice - matrix.multiply(image != 0)) > ROUNDING * abs(twice)).tocoo()
    if clash.nnz:
        first, second = nodes[clash.row[0]], nodes[clash.col[0]]
        raise InputError(
            f"the matrix is declared {symmetry}, and the entries ({first}, {second}) and ({second}, {first}) "
            "disagree; declare it general, or keep one triangle"
        )
    return matrix + (image - twice)


def _asymmetry(block: sp.csr_array, start: int, reverse: sp.csr_array) -> float:
    """The largest relative difference; infinite if some entry has no mirror image."""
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


def _unequal_pairs(block: sp.csr_array, start: int, reverse: sp.csr_array) -> int:
    return (block != reverse).multiply(_pattern(block)).multiply(_pattern(reverse)).nnz


def _mean(block: sp.csr_array, start: int, reverse: sp.csr_array) -> sp.csr_array:
    return (block + reverse) / 2


def _mirrored(block: sp.csr_array, start: int, reverse: sp.csr_array) -> sp.csr_array:
    """Only self-loops are in both, and they count once."""
    total = block + reverse
    if block.diagonal(start).any():
        total.data[total.indices == _rows(total, start)] /= 2
    return total


def _heavier(block: sp.csr_array, start: int, reverse: sp.csr_array) -> sp.csr_array:
    """Of two weights of one modulus, that from the lower node to the higher."""
    pairs = _pattern(block) + _pattern(reverse)
    rows = _rows(pairs, start)
    if not pairs.nnz:
        return block
    forward, backward = block[rows - start, pairs.indices], reverse[rows - start, pairs.indices]
    is_forward = np.where(abs(forward) == abs(backward), rows < pairs.indices, abs(forward) > abs(backward))
    return csr_view(np.where(is_forward, forward, backward), pairs.indices, pairs.indptr, block.shape[1])


def _rows(block: sp.csr_array, start: int) -> np.ndarray:
    return np.repeat(
        np.arange(start, start + block.shape[0], dtype=block.indices.dtype), np.diff(block.indptr)
    )
