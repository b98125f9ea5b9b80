"""Closed classes and transient states.

A *closed class* is a set of states that all reach each other, and that no link leaves: a strong component
without a way out. A walk ends up in one, and every other state is *transient*.

A local matrix gets its strong components from SciPy's depth-first search. That cannot run on row blocks, so a
sharded one uses label propagation. Each state learns the highest state that it can reach. All states of a
closed class learn the same one, which lies in the class and reaches them all back. So the states that their
highest one reaches back form strong components, and every closed class is among those.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import entry_rows
from coarsegrain.linalg.blocks import Matrix, csr_view, is_local, stack_rows, transform, transposed
from coarsegrain.linalg.components import classes

TRANSIENT = -1
"""In place of a class's number, for a state that lies in no closed class. Callers rely on its being −1."""


def off_diagonal(matrix: Matrix) -> Matrix:
    """A copy of a matrix (n, n), local or sharded, with only its non-zero entries off the diagonal."""
    return transform(matrix, _off_diagonal)


def closed_classes(links: Matrix) -> np.ndarray:
    """(n,) the closed class of each state, numbered from 0, or `TRANSIENT`.

    `links` (n, n) has an entry (i, j) for a step from i to j. If it is sharded, it must store no zeros.
    """
    if is_local(links):
        parts, is_closed = classes(links)
    else:
        parts = _candidate_classes(links)
        is_closed = np.bincount(parts, minlength=len(parts) + 1) > 0
        is_closed[-1] = False  # the states that are in no candidate
        is_closed[parts[stack_rows(links, _leaves, parts)]] = False
    numbers = np.where(is_closed, np.cumsum(is_closed) - 1, TRANSIENT)
    return numbers[parts]


def _candidate_classes(links: Matrix) -> np.ndarray:
    """(n,) strong components that include every closed class, named by their highest state. Others get n."""
    highest = _highest_reachable(links)
    ancestor = _highest_reachable(transposed(transform(links, _within, highest)))
    return np.where(ancestor == highest, highest, len(highest))


def _highest_reachable(links: Matrix) -> np.ndarray:
    highest = np.arange(links.shape[0])
    while True:
        found = stack_rows(links, _highest_neighbour, highest)
        # What a state's highest can reach, it can reach too. Following that saves passes over the matrix.
        while not np.array_equal(further := found[found], found):
            found = further
        if np.array_equal(found, highest):
            return highest
        highest = found


def kept_entries(block: sp.csr_array, keep: np.ndarray) -> sp.csr_array:
    """The CSR array of those stored entries for which `keep` (nnz,) holds."""
    counts = np.zeros(len(keep) + 1, block.indptr.dtype)
    np.cumsum(keep, out=counts[1:])
    return csr_view(block.data[keep], block.indices[keep], counts[block.indptr], block.shape[1])


def _off_diagonal(block: sp.csr_array, start: int) -> sp.csr_array:
    return kept_entries(block, (block.indices != entry_rows(block, start)) & (block.data != 0))


def _within(block: sp.csr_array, start: int, parts: np.ndarray) -> sp.csr_array:
    return kept_entries(block, parts[block.indices] == parts[entry_rows(block, start)])


def _leaves(block: sp.csr_array, start: int, parts: np.ndarray) -> np.ndarray:
    """Whether each row has a link out of its part."""
    rows = entry_rows(block, start)
    leaves = np.zeros(block.shape[0], bool)
    leaves[rows[parts[block.indices] != parts[rows]] - start] = True
    return leaves


def _highest_neighbour(block: sp.csr_array, start: int, highest: np.ndarray) -> np.ndarray:
    own = highest[start : start + block.shape[0]].copy()
    np.maximum.at(own, entry_rows(block), highest[block.indices])
    return own
