"""Approximate minimum degree ordering, which gives up beyond a budget.

Eliminating a node links all its neighbours to each other, and these new links are the factor's *fill*. A good
order keeps the fill small. The greedy rule is to eliminate next a node of least degree. Three devices make
that fast (Amestoy, Davis and Duff 1996, "An approximate minimum degree ordering algorithm"):

- The fill is never written out. An eliminated node becomes a *clique* (the paper's "element") that lists its
  live neighbours, and absorbs the cliques that it was in. A live node lists its cliques, and then its
  remaining neighbours.
- A degree is not counted but bounded, by adding up the sizes of the node's cliques outside the newest one.
- Nodes with equal lists merge, and are eliminated together as one *supernode*.

The cost of the factor is summed along the way, so a graph that fills in is recognised early and cheaply.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel

# Each node has one record, a row of `nodes`, so that a visit touches one cache line. Its columns:
START = 0
"""Where its list begins in `lists`."""
LENGTH = 1
"""The length of its list."""
CLIQUES = 2
"""How many of the list's first entries are cliques."""
SIZE = 3
"""How many nodes it stands for. This is negated while it is in the newest clique, and 0 once it is gone."""
DEGREE = 4
"""The bound on a live node's degree, or the number of nodes in a clique."""
NEXT, PREVIOUS = 5, 6
"""A live node's neighbours in the queue of its degree. While it is in the newest clique, they are the next
node of its hash bucket, and that bucket. A clique's NEXT is the clique that absorbed it."""
MEMBER = 7
"""The next in the ring of the nodes that have merged."""

OVER_BUDGET, OUT_OF_ROOM = -1, -2
"""What `_eliminate` returns in place of a count when it gives up."""
BUCKETS = 1 << 12
"""A power of two. With far fewer, unequal lists would often be compared; far more would leave the cache."""
SCAN_COST = 30
"""What reading one entry of a list counts against the budget, in operations of the factorisation. At 0, the
ordering itself could take longer than the budget allows the factor."""


class Ordering(NamedTuple):
    order: np.ndarray
    """(n,) the node that is eliminated at each step."""
    widths: np.ndarray
    """The number of nodes in each supernode, in order."""
    degrees: np.ndarray | None = None
    """The number of later nodes that each supernode is linked to in the factor, unless hubs went
    uncounted."""


def minimum_degree(pattern: sp.csr_array, operations: float) -> Ordering | None:
    """An order for the nodes of a symmetric pattern (n, n); None if the factor takes over `operations`."""
    size, entries = pattern.shape[0], pattern.nnz
    hubs = np.diff(pattern.indptr) > max(64, 10 * size**0.5)  # they would be scanned at every step
    room, count = 2 * entries + 4 * size, OUT_OF_ROOM
    while count == OUT_OF_ROOM and room < 2**31:  # lists are never compacted: start again with more room
        lists = np.empty(room, np.int32)
        lists[:entries] = pattern.indices[:entries]
        nodes = np.empty((size, 8), np.int32)
        pivots, widths, queues = np.full((3, size + 1), -1, np.int32)
        marks, buckets = np.ones(size, np.int64), np.full(BUCKETS, -1, np.int32)
        _start(pattern.indptr, hubs, lists, nodes, queues)
        count = _eliminate(lists, entries, nodes, queues, marks, buckets, pivots, widths, operations)
        room *= 2
    if count < 0:
        return None

    order, degrees_at_ends = np.empty(size, np.int32), np.zeros(size + 1, np.int32)
    placed = _postorder(nodes, pivots[:count], widths, order, degrees_at_ends)
    order[placed:] = np.flatnonzero(hubs)  # they come last, as one supernode
    degrees_at_ends[size] = 1
    ends = np.flatnonzero(degrees_at_ends)
    degrees = degrees_at_ends[ends] - 1 if placed == size else None
    return Ordering(order, np.diff(ends, prepend=0), degrees)


@kernel
def _start(
    indptr: np.ndarray, hubs: np.ndarray, lists: np.ndarray, nodes: np.ndarray, queues: np.ndarray
) -> None:
    """Drop loops and hubs from the lists, fill in the records, and queue every node but the hubs."""
    for node in range(len(nodes)):
        end = indptr[node]
        for entry in range(indptr[node], indptr[node + 1]):
            other = lists[entry]
            if other != node and not hubs[other]:
                lists[end] = other
                end += 1
        length = end - indptr[node]
        nodes[node, START] = indptr[node]
        nodes[node, LENGTH] = length
        nodes[node, CLIQUES] = 0
        nodes[node, SIZE] = 0 if hubs[node] else 1
        nodes[node, MEMBER] = node
        if not hubs[node]:
            _enqueue(nodes, queues, node, length)


@kernel(_nrt=False)  # no reference counting in the inner loops
def _eliminate(
    lists: np.ndarray,
    free: int,
    nodes: np.ndarray,
    queues: np.ndarray,
    marks: np.ndarray,
    buckets: np.ndarray,
    pivots: np.ndarray,
    widths: np.ndarray,
    operations: float,
) -> int:
    """Fill `pivots` in order, and `widths` by node. Returns their number, `OVER_BUDGET` or `OUT_OF_ROOM`.

    `lists` is unused from `free` on, and queues[d] is the first node of degree d, or −1. `marks` (n,) is
    scratch that needs no clearing, as only values from the rising `stamp` up count. An absorbed clique's is
    0.
    """
    size = len(nodes)
    count, least_degree, live, stamp = 0, 0, size, 2
    while True:
        while least_degree < size and queues[least_degree] < 0:
            least_degree += 1
        if least_degree == size:
            return count
        if free + size > len(lists):
            return OUT_OF_ROOM
        pivot = queues[least_degree]
        _dequeue(nodes, queues, pivot)
        width = nodes[pivot, SIZE]
        nodes[pivot, SIZE] = 0
        nodes[pivot, NEXT] = -1

        # The new clique is lists[begin:end]. It fits in the pivot's own list unless it takes in others.
        begin = free if nodes[pivot, CLIQUES] else nodes[pivot, START]
        end, degree = _form_clique(lists, nodes, queues, marks, pivot, begin)
        _measure_other_cliques(lists, nodes, marks, stamp, begin, end)
        for place in range(begin, end):
            node = lists[place]
            operations -= SCAN_COST * nodes[node, LENGTH]
            if not _update_list(lists, nodes, marks, stamp, buckets, node, pivot):
                # It has no neighbour outside the clique, so it can go with the pivot at no further fill.
                members = -nodes[node, SIZE]
                width += members
                degree -= members
                _merge(nodes, pivot, node)
        stamp = _merge_equal_nodes(lists, nodes, marks, stamp + size + 1, buckets, begin, end)

        # Queue the members that remain by their new bounds, and close the gaps that the others leave.
        live -= width
        kept = begin
        for place in range(begin, end):
            node = lists[place]
            if nodes[node, SIZE]:
                nodes[node, SIZE] *= -1
                bound = min(nodes[node, DEGREE] + degree, live) - nodes[node, SIZE]
                _enqueue(nodes, queues, node, bound)
                least_degree = min(least_degree, bound)
                lists[kept] = node
                kept += 1
        nodes[pivot, START] = begin
        nodes[pivot, LENGTH] = kept - begin
        nodes[pivot, DEGREE] = degree
        free = max(free, kept)
        pivots[count] = pivot
        widths[pivot] = width
        count += 1

        operations -= width * (float(degree) * (degree + width) + float(width) * width / 3)
        if operations < float(degree) ** 3 / 3:  # the new clique alone will cost this much
            return OVER_BUDGET


@kernel(inline="always")
def _form_clique(
    lists: np.ndarray, nodes: np.ndarray, queues: np.ndarray, marks: np.ndarray, pivot: int, begin: int
) -> tuple[int, int]:
    """Write the union of the pivot's cliques and neighbours from lists[begin] on, and dequeue its members.

    Returns where the union ends, and how many nodes it stands for.
    """
    own, cliques = nodes[pivot, START], nodes[pivot, CLIQUES]
    end, degree = begin, 0
    for place in range(cliques + 1):
        if place < cliques:
            clique = lists[own + place]
            low, high = nodes[clique, START], nodes[clique, START] + nodes[clique, LENGTH]
            marks[clique] = 0
            nodes[clique, NEXT] = pivot
        else:  # last, the pivot's own neighbours
            low, high = own + cliques, own + nodes[pivot, LENGTH]
        for entry in range(low, high):
            node = lists[entry]
            if nodes[node, SIZE] > 0:
                degree += nodes[node, SIZE]
                nodes[node, SIZE] *= -1
                lists[end] = node
                end += 1
                _dequeue(nodes, queues, node)
    return end, degree


@kernel(inline="always")
def _measure_other_cliques(
    lists: np.ndarray, nodes: np.ndarray, marks: np.ndarray, stamp: int, begin: int, end: int
) -> None:
    """For each clique that meets the new one, marks[clique] − stamp becomes its size outside that one."""
    for place in range(begin, end):
        node = lists[place]
        members = -nodes[node, SIZE]
        for entry in range(nodes[node, START], nodes[node, START] + nodes[node, CLIQUES]):
            clique = lists[entry]
            if marks[clique] >= stamp:
                marks[clique] -= members
            elif marks[clique]:
                marks[clique] = stamp + nodes[clique, DEGREE] - members


@kernel(inline="always")
def _update_list(
    lists: np.ndarray,
    nodes: np.ndarray,
    marks: np.ndarray,
    stamp: int,
    buckets: np.ndarray,
    node: int,
    pivot: int,
) -> bool:
    """Prune the list of a member of the new clique, and return whether anything remains of it.

    If so, the new clique joins the list, DEGREE bounds the node's neighbours outside that clique, and the
    node is filed under a checksum of its list.
    """
    low = nodes[node, START]
    kept, outside, checksum = low, 0, 0
    for entry in range(low, low + nodes[node, CLIQUES]):
        clique = lists[entry]
        if marks[clique]:
            outside += marks[clique] - stamp
            checksum += clique
            lists[kept] = clique
            kept += 1
    first_neighbour = kept
    for entry in range(low + nodes[node, CLIQUES], low + nodes[node, LENGTH]):
        other = lists[entry]
        if nodes[other, SIZE] > 0:
            outside += nodes[other, SIZE]
            checksum += other
            lists[kept] = other
            kept += 1

    has_remainder = kept > low
    if has_remainder:
        # There is room for one more entry, since the pivot or a clique that it absorbed was pruned.
        lists[kept] = lists[first_neighbour]
        lists[first_neighbour] = pivot
        nodes[node, CLIQUES] = first_neighbour - low + 1
        nodes[node, LENGTH] = kept - low + 1
        nodes[node, DEGREE] = min(nodes[node, DEGREE], outside)
        bucket = checksum & (BUCKETS - 1)
        nodes[node, NEXT] = buckets[bucket]
        nodes[node, PREVIOUS] = bucket
        buckets[bucket] = node
    return has_remainder


@kernel(inline="always")
def _merge_equal_nodes(
    lists: np.ndarray,
    nodes: np.ndarray,
    marks: np.ndarray,
    stamp: int,
    buckets: np.ndarray,
    begin: int,
    end: int,
) -> int:
    """Merge the members of the new clique that list the same, and empty the buckets. Returns a new stamp."""
    for place in range(begin, end):
        if nodes[lists[place], SIZE] == 0:
            continue
        bucket = nodes[lists[place], PREVIOUS]
        node = buckets[bucket]
        buckets[bucket] = -1
        while node >= 0 and nodes[node, NEXT] >= 0:
            if nodes[node, SIZE]:
                _merge_its_equals(lists, nodes, marks, stamp, node)
                stamp += 1
            node = nodes[node, NEXT]
    return stamp


@kernel(inline="always")
def _merge_its_equals(lists: np.ndarray, nodes: np.ndarray, marks: np.ndarray, stamp: int, node: int) -> None:
    """Merge into a node those after it in its bucket that list the same."""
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


@kernel
def _merge(nodes: np.ndarray, keeper: int, other: int) -> None:
    """Splice the two rings of members, and mark `other` as gone."""
    nodes[keeper, MEMBER], nodes[other, MEMBER] = nodes[other, MEMBER], nodes[keeper, MEMBER]
    nodes[other, SIZE] = 0


@kernel
def _enqueue(nodes: np.ndarray, queues: np.ndarray, node: int, degree: int) -> None:
    following = queues[degree]
    nodes[node, DEGREE] = degree
    nodes[node, NEXT] = following
    nodes[node, PREVIOUS] = -1
    if following >= 0:
        nodes[following, PREVIOUS] = node
    queues[degree] = node


@kernel(inline="always")
def _dequeue(nodes: np.ndarray, queues: np.ndarray, node: int) -> None:
    before, after = nodes[node, PREVIOUS], nodes[node, NEXT]
    if after >= 0:
        nodes[after, PREVIOUS] = before
    if before >= 0:
        nodes[before, NEXT] = after
    else:
        queues[nodes[node, DEGREE]] = after


@kernel
def _postorder(
    nodes: np.ndarray, pivots: np.ndarray, widths: np.ndarray, order: np.ndarray, degrees_at_ends: np.ndarray
) -> int:
    """Fill `order` so that each clique directly follows those that it absorbed. Returns the nodes placed.

    That changes no fill, and keeps related blocks close in memory. Where a supernode ends, `degrees_at_ends`
    (n + 1,) receives 1 + its degree. LENGTH now counts the nodes of a clique's subtree, and START is where
    the next of its children ends.
    """
    for pivot in pivots:
        nodes[pivot, LENGTH] = widths[pivot]
    for pivot in pivots:
        parent = nodes[pivot, NEXT]
        if parent >= 0:
            nodes[parent, LENGTH] += nodes[pivot, LENGTH]
    placed = 0
    for place in range(len(pivots) - 1, -1, -1):
        pivot = pivots[place]
        parent = nodes[pivot, NEXT]
        if parent < 0:
            placed += nodes[pivot, LENGTH]
            end = placed
        else:
            end = nodes[parent, START]
            nodes[parent, START] -= nodes[pivot, LENGTH]
        degrees_at_ends[end] = 1 + nodes[pivot, DEGREE]
        nodes[pivot, START] = end - widths[pivot]
        member = pivot
        for step in range(end - widths[pivot], end):
            order[step] = member
            member = nodes[member, MEMBER]
    return placed
