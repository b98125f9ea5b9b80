"""Breadth-first search, for a graph's components, its shape, and an order that keeps neighbours near.

The search visits the nodes by their distance from a root, and those at one distance form a *level*. No link
skips a level, so each level separates the graph. Narrow levels therefore mark a road map or a mesh, and one
level with half of the nodes marks a small world. SciPy's search gives neither the levels nor all components
in one pass.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.outline import Outline


class Levels(NamedTuple):
    order: np.ndarray
    """(n,) the nodes in the order of their visit."""
    labels: np.ndarray
    """(n,) the search that reached each node: its component, if the pattern is symmetric."""
    widest: int
    """The size of the largest level."""


def bfs_levels(matrix: sp.csr_array | Outline) -> Levels:
    """Search along the stored entries of a local matrix (n, n), from node 0 and then from each one missed.

    Returns:
        The order of the visits (n,), the search that reached each node (n,), and the size of the widest
        level.
    """
    size = len(matrix.indptr) - 1
    order = np.empty(size + 1, np.int32)  # the search writes one place past the queue's end
    labels, seen = np.empty(size, np.int32), np.zeros(size, bool)
    widest = _search(matrix.indptr, matrix.indices, order, labels, seen)
    return Levels(order[:size], labels, widest)


@kernel
def _search(
    indptr: np.ndarray, indices: np.ndarray, order: np.ndarray, labels: np.ndarray, seen: np.ndarray
) -> int:
    """Fill `order` and `labels`, and return the widest level. order[head:tail] is the queue."""
    head = tail = widest = count = 0
    for root in range(len(seen)):
        if seen[root]:
            continue
        seen[root] = True
        order[tail] = root
        tail += 1
        while head < tail:
            level_end = tail
            widest = max(widest, tail - head)
            for place in range(head, level_end):
                node = order[place]
                labels[node] = count
                if tail == len(seen):  # every node is queued already
                    continue
                for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[entry])
                    # Always write, and advance only for a new node: a branch here would be mispredicted.
                    order[np.uint64(tail)] = other
                    tail += not seen[other]
                    seen[other] = True
            head = level_end
        count += 1
    return widest
