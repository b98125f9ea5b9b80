"""Approximate minimum degree ordering (Amestoy, Davis and Duff 1996), which gives up beyond a budget.

An eliminated node becomes a clique that lists its live neighbours. A live node lists its cliques, then its
remaining neighbours. Nodes with equal lists merge, and are eliminated together as one supernode.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel

# The columns of a node's record. SIZE counts the nodes merged into it, is negative while it is in the newest
# clique, and 0 once it is gone. A clique's DEGREE counts its nodes, and its NEXT is the one that took it in.
START, LENGTH, CLIQUES, SIZE, DEGREE, NEXT, PREVIOUS, MEMBER = range(8)
OVER_BUDGET, OUT_OF_ROOM = -1, -2
BUCKETS = 1 << 12


class Ordering(NamedTuple):
    order: np.ndarray
    widths: np.ndarray
    """The number of nodes in each supernode."""
    degrees: np.ndarray | None = None
    """The number of later nodes that each is linked to in the factor, unless hubs went uncounted."""


def minimum_degree(pattern: sp.csr_array, operations: float) -> Ordering | None:
    """An order for the nodes of a symmetric pattern; None if the factor would take over `operations`."""
    size, entries = pattern.shape[0], pattern.nnz
    lengths = np.diff(pattern.indptr)
    hubs = lengths > max(64, 10 * size**0.5)  # they would be scanned at every step, and come last anyway
    room, count = 2 * entries + 4 * size, OUT_OF_ROOM
    while count == OUT_OF_ROOM and room < 2**31:
        lists = np.empty(room, np.int32)
        lists[:entries] = pattern.indices[:entries]
        nodes = np.empty((size, 8), np.int32)
        pivots, widths, heads = np.full((3, size + 1), -1, np.int32)
        marks, buckets = np.ones(size, np.int64), np.full(BUCKETS, -1, np.int32)
        _start(pattern.indptr, hubs, lists, nodes, heads)
        count = _eliminate(lists, entries, nodes, heads, marks, buckets, pivots, widths, operations)
        room *= 2
    if count < 0:
        return None
    order, ends = np.empty(size, np.int32), np.zeros(size + 1, np.int32)
    placed = _postorder(nodes, pivots[:count], widths, order, ends)
    order[placed:] = np.flatnonzero(hubs)
    ends[size] = 1
    last = np.flatnonzero(ends)
    return Ordering(order, np.diff(last, prepend=0), ends[last] - 1 if placed == size else None)


@kernel
def _enlist(nodes: np.ndarray, heads: np.ndarray, node: int, degree: int) -> None:
    following = heads[degree]
    nodes[node, DEGREE], nodes[node, NEXT], nodes[node, PREVIOUS] = degree, following, -1
    if following >= 0:
        nodes[following, PREVIOUS] = node
    heads[degree] = node


@kernel
def _start(
    indptr: np.ndarray, hubs: np.ndarray, lists: np.ndarray, nodes: np.ndarray, heads: np.ndarray
) -> None:
    for node in range(len(nodes)):
        end = indptr[node]
        for entry in range(indptr[node], indptr[node + 1]):
            other = lists[entry]
            lists[end] = other
            end += other != node and not hubs[other]
        nodes[node, START], nodes[node, LENGTH] = indptr[node], end - indptr[node]
        nodes[node, CLIQUES], nodes[node, SIZE], nodes[node, MEMBER] = 0, not hubs[node], node
        if not hubs[node]:
            _enlist(nodes, heads, node, end - indptr[node])


@kernel
def _merge(nodes: np.ndarray, keeper: int, other: int) -> None:
    """Splice two rings of members."""
    nodes[keeper, MEMBER], nodes[other, MEMBER] = nodes[other, MEMBER], nodes[keeper, MEMBER]
    nodes[other, SIZE] = 0


@kernel
def _eliminate(
    lists: np.ndarray,
    free: int,
    nodes: np.ndarray,
    heads: np.ndarray,
    marks: np.ndarray,
    buckets: np.ndarray,
    pivots: np.ndarray,
    widths: np.ndarray,
    operations: float,
) -> int:
    """Fill `pivots` and `widths`, and return their number. A mark of 0 is a clique that was taken in."""
    size = len(nodes)
    count = least = 0
    left, stamp = size, 2
    while True:
        while least < size and heads[least] < 0:
            least += 1
        if least == size:
            return count
        if free + size > len(lists):
            return OUT_OF_ROOM
        pivot = heads[least]
        heads[least] = nodes[pivot, NEXT]
        if heads[least] >= 0:
            nodes[heads[least], PREVIOUS] = -1
        width = nodes[pivot, SIZE]
        nodes[pivot, SIZE], nodes[pivot, NEXT] = 0, -1

        # The new clique is the union of the pivot's cliques and neighbours.
        own, cliques = nodes[pivot, START], nodes[pivot, CLIQUES]
        begin = end = free if cliques else own
        degree = 0
        for place in range(cliques + 1):
            low, high = own + cliques, own + nodes[pivot, LENGTH]
            if place < cliques:
                clique = lists[own + place]
                low, high = nodes[clique, START], nodes[clique, START] + nodes[clique, LENGTH]
                marks[clique], nodes[clique, NEXT] = 0, pivot
            for entry in range(low, high):
                node = lists[entry]
                if nodes[node, SIZE] > 0:
                    degree += nodes[node, SIZE]
                    nodes[node, SIZE] *= -1
                    lists[end] = node
                    end += 1
                    before, after = nodes[node, PREVIOUS], nodes[node, NEXT]
                    if after >= 0:
                        nodes[after, PREVIOUS] = before
                    if before >= 0:
                        nodes[before, NEXT] = after
                    else:
                        heads[nodes[node, DEGREE]] = after

        # marks[clique] - stamp becomes the number of its nodes outside the new clique.
        for place in range(begin, end):
            node = lists[place]
            for entry in range(nodes[node, START], nodes[node, START] + nodes[node, CLIQUES]):
                clique = lists[entry]
                if marks[clique] >= stamp:
                    marks[clique] += nodes[node, SIZE]
                elif marks[clique]:
                    marks[clique] = stamp + nodes[clique, DEGREE] + nodes[node, SIZE]

        # Prune each member's list, bound its degree, and file it under a checksum of the list.
        for place in range(begin, end):
            node = lists[place]
            low = kept = nodes[node, START]
            outside = checksum = 0
            for entry in range(low, low + nodes[node, CLIQUES]):
                clique = lists[entry]
                if marks[clique]:
                    outside += marks[clique] - stamp
                    checksum += clique
                    lists[kept] = clique
                    kept += 1
            middle = kept
            for entry in range(low + nodes[node, CLIQUES], low + nodes[node, LENGTH]):
                other = lists[entry]
                if nodes[other, SIZE] > 0:
                    outside += nodes[other, SIZE]
                    checksum += other
                    lists[kept] = other
                    kept += 1
            operations -= 30 * nodes[node, LENGTH]
            if kept == low:
                width -= nodes[node, SIZE]
                degree += nodes[node, SIZE]
                _merge(nodes, pivot, node)
                continue
            lists[kept] = lists[middle]
            lists[middle] = pivot
            nodes[node, CLIQUES], nodes[node, LENGTH] = middle - low + 1, kept - low + 1
            nodes[node, DEGREE] = min(nodes[node, DEGREE], outside)
            bucket = checksum & (BUCKETS - 1)
            nodes[node, NEXT], nodes[node, PREVIOUS] = buckets[bucket], bucket
            buckets[bucket] = node
        stamp += size + 1

        # Merge the members whose lists are equal.
        for place in range(begin, end):
            if nodes[lists[place], SIZE] == 0:
                continue
            bucket = nodes[lists[place], PREVIOUS]
            node, buckets[bucket] = buckets[bucket], -1
            while node >= 0 and nodes[node, NEXT] >= 0:
                if nodes[node, SIZE]:
                    length = nodes[node, LENGTH]
                    for entry in range(nodes[node, START], nodes[node, START] + length):
                        marks[lists[entry]] = stamp
                    other = nodes[node, NEXT]
                    while other >= 0:
                        if nodes[other, SIZE] and nodes[other, LENGTH] == length:
                            entry, high = nodes[other, START], nodes[other, START] + length
                            while entry < high and marks[lists[entry]] == stamp:
                                entry += 1
                            if entry == high:
                                nodes[node, SIZE] += nodes[other, SIZE]
                                _merge(nodes, node, other)
                        other = nodes[other, NEXT]
                    stamp += 1
                node = nodes[node, NEXT]

        left -= width
        kept = begin
        for place in range(begin, end):
            node = lists[place]
            if nodes[node, SIZE]:
                nodes[node, SIZE] *= -1
                bound = min(nodes[node, DEGREE] + degree, left) - nodes[node, SIZE]
                _enlist(nodes, heads, node, bound)
                least = min(least, bound)
                lists[kept] = node
                kept += 1
        nodes[pivot, START], nodes[pivot, LENGTH], nodes[pivot, DEGREE] = begin, kept - begin, degree
        free = max(free, kept)
        pivots[count], widths[pivot] = pivot, width
        count += 1
        operations -= width * (float(degree) * (degree + width) + float(width) * width / 3)
        if operations < float(degree) ** 3 / 3:  # the new clique alone will cost this much
            return OVER_BUDGET


@kernel
def _postorder(
    nodes: np.ndarray, pivots: np.ndarray, widths: np.ndarray, order: np.ndarray, ends: np.ndarray
) -> int:
    """Put each subtree of cliques in one run, for the cache's sake. LENGTH counts it and START places it."""
    for pivot in pivots:
        nodes[pivot, LENGTH] = widths[pivot]
    for pivot in pivots:
        if nodes[pivot, NEXT] >= 0:
            nodes[nodes[pivot, NEXT], LENGTH] += nodes[pivot, LENGTH]
    placed = 0
    for place in range(len(pivots) - 1, -1, -1):
        pivot = pivots[place]
        parent = nodes[pivot, NEXT]
        if parent < 0:
            end = placed = placed + nodes[pivot, LENGTH]
        else:
            end = nodes[parent, START]
            nodes[parent, START] -= nodes[pivot, LENGTH]
        ends[end], nodes[pivot, START] = 1 + nodes[pivot, DEGREE], end - widths[pivot]
        member = pivot
        for step in range(end - widths[pivot], end):
            order[step] = member
            member = nodes[member, MEMBER]
    return placed
