"""The quotient of a graph: a node for each group, and the summed weights between groups."""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.blocks import csr_view

ROWS_PER_TASK = 1 << 14
MOST_TASKS = 8


def row_tasks(count: int) -> list[slice]:
    """Ranges of rows to work on side by side. They depend on the count alone."""
    rows = max(ROWS_PER_TASK, -(-count // MOST_TASKS))
    return [slice(start, min(start + rows, count)) for start in range(0, count, rows)]


def members_of(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For int32 labels 0..m-1: (m + 1,) where each group starts, and (n,) the nodes by group."""
    starts, members = np.zeros(int(labels.max()) + 2, np.int32), np.empty(len(labels), np.int32)
    _counting_sort(labels, starts, members)
    return starts, members


def quotient(links: sp.csr_array, labels: np.ndarray, members: tuple[np.ndarray, np.ndarray]) -> sp.csr_array:
    """Qᵀ A Q (m, m) without its diagonal, for `members_of(labels)`. The columns of a row are not sorted."""
    starts, nodes = members
    size = len(starts) - 1
    lengths, degrees = np.zeros(size + 1, np.int32), np.diff(links.indptr)[nodes]

    def rows_of(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        room = degrees[starts[rows.start] : starts[rows.stop]].sum() + 1
        indices, weights = np.empty(room, np.int32), np.empty(room, links.dtype)
        used = _sum_rows(
            links.indptr, links.indices, links.data, labels, starts, nodes, rows.start, rows.stop,
            np.full(size, -1, np.int32), lengths, indices, weights,
        )  # fmt: skip
        return indices[:used], weights[:used]

    indices, weights = map(np.concatenate, zip(*parallel_map(rows_of, row_tasks(size)), strict=True))
    return csr_view(weights, indices, np.cumsum(lengths, dtype=np.int32), size)


def connected_pieces(links: sp.csr_array, labels: np.ndarray) -> np.ndarray:
    """(n,) int32: the labels cut into the sets that links inside them connect, by first appearance."""
    pieces = np.full(len(labels), -1, np.int32)
    _flood(links.indptr, links.indices, labels.astype(np.int32, copy=False), pieces, np.empty_like(pieces))
    return pieces


@kernel
def _counting_sort(labels, starts, members):  # type: ignore[no-untyped-def]
    for label in labels:
        starts[label] += 1
    for group in range(1, len(starts)):
        starts[group] += starts[group - 1]
    for node in range(len(labels) - 1, -1, -1):
        starts[labels[node]] -= 1
        members[starts[labels[node]]] = node


@kernel
def _sum_rows(  # type: ignore[no-untyped-def]
    indptr, indices, weights, labels, starts, members, first, last, slots, lengths, new_indices, new_weights
):
    used = 0
    for group in range(first, last):
        row_start = used
        for place in range(starts[group], starts[group + 1]):
            node = np.uint32(members[np.uint32(place)])
            for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                other = np.uint32(labels[np.uint32(indices[entry])])
                if other != group:
                    if slots[other] < row_start:
                        slots[other], new_indices[used], new_weights[used] = used, other, weights[entry]
                        used += 1
                    else:
                        new_weights[np.uint32(slots[other])] += weights[entry]
        lengths[group + 1] = used - row_start
    return used


@kernel
def _flood(indptr, indices, labels, pieces, stack):  # type: ignore[no-untyped-def]
    count = 0
    for root in range(len(labels)):
        if pieces[root] < 0:
            pieces[root], stack[0], depth = count, root, 1
            while depth:
                depth -= 1
                node = np.uint32(stack[depth])
                for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                    other = np.uint32(indices[entry])
                    if pieces[other] < 0 and labels[other] == labels[root]:
                        pieces[other], stack[depth] = count, other
                        depth += 1
            count += 1
