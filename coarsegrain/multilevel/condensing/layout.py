"""Cutting a graph into compact shards, whatever the numbering of its nodes.

Each shard is a ball that is grown by breadth-first search (graph growing, as in Karypis and Kumar 1998). The
next one starts at the oldest node that an earlier ball touched but did not take. On a map or a mesh, few of
a ball's nodes have links that leave it.
"""

from typing import NamedTuple

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.outline import searchable

ROWS = 1 << 14
"""The most nodes of a shard. Larger shards leave the cache, and smaller ones have more nodes on their
borders."""
SAMPLE = 1000
"""The nodes from which the share on borders is estimated. So many give it to within a few points, which is
enough to tell a mesh from a small world."""
UNSEEN = -1
"""The place of a node that no shard has taken yet."""


class Layout(NamedTuple):
    order: np.ndarray
    """(n,) int32: the nodes, shard by shard."""
    places: np.ndarray
    """(n,) int32: each node's place in that order."""
    cuts: np.ndarray
    """(shards + 1,) where each shard begins."""
    on_borders: float
    """About the share of the nodes that have links to other shards."""

    @property
    def shards(self) -> list[np.ndarray]:
        return np.split(self.order, self.cuts[1:-1])


def layout_of(matrix: Matrix) -> Layout:
    """An even number of equal shards for a matrix (n, n) with a symmetric pattern."""
    size = matrix.shape[0]
    count = min(2 * -(-size // (2 * ROWS)), size)
    cuts = np.arange(count + 1) * size // count
    indptr, indices = searchable(matrix)
    order, places = np.empty(size, np.int32), np.full(size, UNSEEN, np.int32)
    _grow(indptr, indices, cuts, order, places)
    sample = np.random.default_rng(0).integers(size, size=SAMPLE)
    return Layout(order, places, cuts, _count_on_borders(indptr, indices, cuts, places, sample) / SAMPLE)


@kernel
def _count_on_borders(
    indptr: np.ndarray, indices: np.ndarray, cuts: np.ndarray, places: np.ndarray, nodes: np.ndarray
) -> int:
    count = 0
    for node in nodes:
        shard = 0
        while cuts[shard + 1] <= places[node]:
            shard += 1
        for entry in range(indptr[node], indptr[node + 1]):
            if not cuts[shard] <= places[indices[entry]] < cuts[shard + 1]:
                count += 1
                break
    return count


@kernel
def _grow(
    indptr: np.ndarray, indices: np.ndarray, cuts: np.ndarray, order: np.ndarray, places: np.ndarray
) -> None:
    """`order` is also the queue of the search, and a node is taken as soon as it is queued."""
    tail = 0  # the nodes taken so far
    oldest = 0  # none of the nodes before this place has a neighbour that is still free
    lowest = 0  # no node below this one is still free
    rim = np.zeros(len(order), np.bool_)  # the places that were queued but not searched from
    for end in cuts[1:]:
        head = tail
        while tail < end:
            if head == tail:
                root = UNSEEN
                while root == UNSEEN and oldest < tail:
                    if rim[oldest]:
                        for entry in range(indptr[order[oldest]], indptr[order[oldest] + 1]):
                            if places[indices[entry]] == UNSEEN:
                                root = indices[entry]
                                break
                    oldest += root == UNSEEN
                if root == UNSEEN:  # a new component
                    while places[lowest] != UNSEEN:
                        lowest += 1
                    root = lowest
                order[tail], places[root] = root, tail
                tail += 1
            node = np.uint32(order[head])
            for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                other = np.uint32(indices[entry])
                if places[other] == UNSEEN and tail < end:
                    order[np.uint64(tail)], places[other] = other, tail
                    tail += 1
            head += tail < end
        rim[head:tail] = True
