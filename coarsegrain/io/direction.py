"""Whether a graph is directed, and its matrix either way."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.algebra import plus_diagonal
from coarsegrain.core.blocks import row_block, row_ranges
from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note

ROUNDING = 1e-12
"""Two weights this close, relatively, are equal."""


def is_directed(one_way: int, equal: int, unequal: int, declared: bool | None) -> bool:
    """The rule for an edge list, from its numbers of pairs that are listed one way, or both ways.

    Self-loops do not count. `declared` is what a comment says.
    """
    if unequal or (equal and one_way):
        return True
    return bool(one_way and declared)


def oriented(
    arcs: sp.csr_array,
    reverse: sp.csr_array,
    *,
    listed: bool,
    declared: bool | None,
    rounding: float = ROUNDING,
) -> tuple[sp.csr_array, bool]:
    """The matrix, and whether it is directed. `reverse` is the transpose; both are canonical.

    `declared` False makes it undirected whatever it holds.
    """
    if np.array_equal(arcs.indptr, reverse.indptr) and np.array_equal(arcs.indices, reverse.indices):
        if np.array_equal(arcs.data, reverse.data):
            return arcs, False
        if (np.abs(arcs.data - reverse.data) <= rounding * np.abs(arcs.data)).all():
            return (arcs + reverse) / 2, False
    if not listed and declared is not False:
        return arcs, True
    # The first rows mostly show that a graph is directed, and then the whole sum is not needed.
    for rows in (row_ranges(arcs)[0], slice(0, arcs.shape[0]))[declared is False :]:
        forward, backward = row_block(arcs, rows), row_block(reverse, rows)
        total, loops = forward + backward, forward.diagonal()
        both_ways = forward.nnz + backward.nnz - total.nnz > np.count_nonzero(loops)
        if declared is not False and is_directed(True, both_ways, False, declared):
            return arcs, True
    if both_ways:
        return _joined(arcs, reverse), False
    return plus_diagonal(total, -loops) if loops.any() else total, False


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


def _joined(arcs: sp.csr_array, reverse: sp.csr_array) -> sp.csr_array:
    """A pair that is given in both directions counts once, at the larger weight."""
    if (abs(arcs - reverse).multiply(arcs != 0).multiply(reverse != 0)).count_nonzero():
        note("Where the two directions of an undirected pair differ in weight, the larger was kept.")
    forward, backward = sp.triu(arcs, 1, format="csr"), sp.triu(reverse, 1, format="csr")
    heavier = abs(backward) > abs(forward)
    upper = (forward - forward.multiply(heavier)) + backward.multiply(heavier)
    return plus_diagonal((upper + upper.T).tocsr(), arcs.diagonal())
