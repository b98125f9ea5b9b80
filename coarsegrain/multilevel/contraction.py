"""Contraction of a graph to its quotient: a node for each group, and the summed weights between groups.

With Q the n × m indicator of the groups, the quotient of the weights A is Qᵀ A Q. Two general sparse products
would store A Q on the way. Here each row of the result is summed directly from the rows of its group's
members, with a table that says where each column already lies (a sparse accumulator; Gustavson 1978, "Two
fast algorithms for sparse matrices"). That reads every link once, and threads can take ranges of groups.
"""

import math

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.linalg.chunks import spans

ROWS_PER_TASK = 1 << 14
"""The fewest rows that are worth handing to a thread. Far more would leave middling graphs to one thread."""
MOST_TASKS = 8
"""The most threads that can help. Each task of `quotient` fills a table as long as the result."""


def row_tasks(count: int) -> list[slice]:
    """Ranges of rows to work on side by side. They depend on the count alone."""
    return spans(count, max(ROWS_PER_TASK, math.ceil(count / MOST_TASKS)))


def members_of(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For int32 labels 0..m-1: (m + 1,) where each group starts, and (n,) the nodes by group."""
    starts, members = np.zeros(int(labels.max()) + 2, np.int32), np.empty(len(labels), np.int32)
    _counting_sort(labels, starts, members)
    return starts, members


def quotient(links: sp.csr_array, labels: np.ndarray, members: tuple[np.ndarray, np.ndarray]) -> sp.csr_array:
    """Contract a graph.

    Args:
        links: A, (n, n), with fewer than 2³¹ entries.
        labels: (n,) int32 groups 0..m-1.
        members: `members_of(labels)`.

    Returns:
        Qᵀ A Q, (m, m), without its diagonal. The columns of a row are not sorted.
    """
    starts, nodes = members
    size = len(starts) - 1
    lengths = np.zeros(size + 1, np.int32)
    degrees = np.diff(links.indptr)[nodes]

    def rows_of(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        room = degrees[starts[rows.start] : starts[rows.stop]].sum() + 1
        indices, weights = np.empty(room, np.int32), np.empty(room, links.dtype)
        slots = np.full(size, -1, np.int32)
        graph = links.indptr, links.indices, links.data
        used = _sum_rows(
            *graph, labels, starts, nodes, rows.start, rows.stop, slots, lengths, indices, weights
        )
        return indices[:used], weights[:used]

    indices, weights = zip(*parallel_map(rows_of, row_tasks(size)), strict=True)
    return csr_view(
        np.concatenate(weights), np.concatenate(indices), np.cumsum(lengths, dtype=np.int32), size
    )


def connected_pieces(links: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """Cut each group into the sets that the links inside it connect.

    `links` is (n, n) with a symmetric pattern, and `labels` is (n,). The result is (n,) int32, numbered by
    first appearance.
    """
    pieces = np.full(len(labels), -1, np.int32)
    _flood(links.indptr, links.indices, labels.astype(np.int32, copy=False), pieces, np.empty_like(pieces))
    return pieces


@kernel
def _counting_sort(labels: np.ndarray, starts: np.ndarray, members: np.ndarray) -> None:
    for label in labels:
        starts[label] += 1
    for group in range(1, len(starts)):
        starts[group] += starts[group - 1]
    for node in range(len(labels) - 1, -1, -1):
        starts[labels[node]] -= 1
        members[starts[labels[node]]] = node


@kernel
def _sum_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    first: int,
    last: int,
    slots: np.ndarray,
    lengths: np.ndarray,
    new_indices: np.ndarray,
    new_weights: np.ndarray,
) -> int:
    """Write the quotient's rows `first` to `last`, and return the entries used.

    slots[g] is where column g was last written. One from before the row's start is stale, so none is cleared.
    """
    used = 0
    for group in range(first, last):
        row_start = used
        for place in range(starts[group], starts[group + 1]):
            node = np.uint32(members[np.uint32(place)])
            for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                other = np.uint32(labels[np.uint32(indices[entry])])
                if other != group:
                    if slots[other] < row_start:
                        slots[other] = used
                        new_indices[used] = other
                        new_weights[used] = weights[entry]
                        used += 1
                    else:
                        new_weights[np.uint32(slots[other])] += weights[entry]
        lengths[group + 1] = used - row_start
    return used


@kernel
def _flood(
    indptr: np.ndarray, indices: np.ndarray, labels: np.ndarray, pieces: np.ndarray, stack: np.ndarray
) -> None:
    """Fill `pieces`, which starts at −1, by a depth-first search from each node not yet reached."""
    count = 0
    for root in range(len(labels)):
        if pieces[root] < 0:
            pieces[root] = count
            stack[0], depth = root, 1
            while depth:
                depth -= 1
                node = np.uint32(stack[depth])
                for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[entry])
                    if pieces[other] < 0 and labels[other] == labels[root]:
                        pieces[other] = count
                        stack[depth] = other
                        depth += 1
            count += 1
