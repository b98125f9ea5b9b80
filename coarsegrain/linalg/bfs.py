"""One breadth-first search tells a graph's components, its shape, and an order that keeps neighbours near."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel


class Levels(NamedTuple):
    order: np.ndarray
    """(n,) the nodes in the order of their visit."""
    labels: np.ndarray
    """(n,) the search that reached each node: its component, if the pattern is symmetric."""
    widest: int
    """The size of the largest level."""


def bfs_levels(matrix: sp.csr_array) -> Levels:
    """Search along the stored entries, from node 0 and then from each node not yet reached."""
    size = matrix.shape[0]
    order, labels, seen = np.empty(size + 1, np.int32), np.empty(size, np.int32), np.zeros(size, bool)
    return Levels(order[:size], labels, _search(matrix.indptr, matrix.indices, order, labels, seen))


@kernel
def _search(
    indptr: np.ndarray, indices: np.ndarray, order: np.ndarray, labels: np.ndarray, seen: np.ndarray
) -> int:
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
                if tail == len(seen):
                    continue
                for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[entry])
                    order[np.uint64(tail)] = other
                    tail += not seen[other]
                    seen[other] = True
            head = level_end
        count += 1
    return widest
