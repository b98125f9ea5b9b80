"""Closed classes and transient states."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import entry_rows
from coarsegrain.linalg.blocks import Matrix, csr_view, stack_rows, transform, transposed
from coarsegrain.linalg.components import classes

TRANSIENT = -1


def off_diagonal(matrix: Matrix) -> Matrix:
    """The non-zero entries off the diagonal."""
    return transform(matrix, _off_diagonal)


def closed_classes(links: Matrix) -> np.ndarray:
    """(n,) the closed class of each state, numbered from 0, or `TRANSIENT`."""
    if isinstance(links, sp.csr_array):
        parts, is_closed = classes(links)
    else:
        parts = _candidate_classes(links)
        is_closed = np.bincount(parts, minlength=len(parts) + 1) > 0
        is_closed[parts[stack_rows(links, _leaves, parts)]] = is_closed[-1] = False
    return np.where(is_closed, np.cumsum(is_closed) - 1, TRANSIENT)[parts]


def _candidate_classes(links: Matrix) -> np.ndarray:
    """Strong components that include every closed class, from passes over row blocks. The rest get n.

    The states that share the highest state they can reach, and that it reaches back, form a component.
    """
    highest = _highest_reachable(links)
    ancestor = _highest_reachable(transposed(transform(links, _within, highest)))
    return np.where(ancestor == highest, highest, len(highest))


def _highest_reachable(links: Matrix) -> np.ndarray:
    highest = np.arange(links.shape[0])
    while True:
        found = stack_rows(links, _highest_neighbour, highest)
        while not np.array_equal(further := found[found], found):
            found = further
        if np.array_equal(found, highest):
            return highest
        highest = found


def kept_entries(block: sp.csr_array, keep: np.ndarray) -> sp.csr_array:
    """The stored entries where `keep` holds."""
    counts = np.zeros(len(keep) + 1, block.indptr.dtype)
    np.cumsum(keep, out=counts[1:])
    return csr_view(block.data[keep], block.indices[keep], counts[block.indptr], block.shape[1])


def _off_diagonal(block: sp.csr_array, start: int) -> sp.csr_array:
    return kept_entries(block, (block.indices != entry_rows(block, start)) & (block.data != 0))


def _within(block: sp.csr_array, start: int, parts: np.ndarray) -> sp.csr_array:
    return kept_entries(block, parts[block.indices] == parts[entry_rows(block, start)])


def _leaves(block: sp.csr_array, start: int, parts: np.ndarray) -> np.ndarray:
    rows = entry_rows(block, start)
    leaves = np.zeros(block.shape[0], bool)
    leaves[rows[parts[block.indices] != parts[rows]] - start] = True
    return leaves


def _highest_neighbour(block: sp.csr_array, start: int, highest: np.ndarray) -> np.ndarray:
    own = highest[start : start + block.shape[0]].copy()
    np.maximum.at(own, entry_rows(block), highest[block.indices])
    return own
