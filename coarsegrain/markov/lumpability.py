"""Exact lumping: groups in which every state has the same total weight into each other group.

For a chain that is ordinary lumpability, and with equal row sums it is a graph's equitable partition.

The coarsest such partition is found by partition refinement (Valmari and Franceschinis, TACAS 2010). A block
is split wherever its states have different totals into another block, the *splitter*. States that are split
differ in every exact lumping, so no split is wasted. Of a block's parts all but the largest become splitters
in turn, which bounds the work by O(entries · log n).
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import entry_rows, indicator, renumbered
from coarsegrain.linalg.closed_classes import kept_entries, off_diagonal

EXACT = 1e-9
"""The `lumping_defect` up to which groups count as an exact lumping. It must exceed rounding,
and stay far below any error that the verdict could show."""


def coarsest_lumping(matrix: sp.csr_array, labels: np.ndarray, precision: float) -> np.ndarray:
    """The exact lumping with the fewest groups, among those that refine a given partition.

    Args:
        matrix: (n, n) probabilities, rates or weights. Its diagonal is not read.
        labels: (n,) states with different labels stay apart.
        precision: Totals that differ by no more than this share are equal.

    Returns:
        (n,) labels, numbered by first appearance.
    """
    forward = off_diagonal(matrix)
    links = [
        (each.indptr.astype(np.int64), each.indices.astype(np.int32), each.data.astype(float))
        for each in (forward, forward.T.tocsr())
    ]
    labels = renumbered(labels).astype(np.int32)
    order, count = np.argsort(labels, kind="stable").astype(np.int32), 0
    places = np.argsort(order).astype(np.int32)
    bounds = np.zeros((len(labels), 3), np.int32)
    sizes = np.bincount(labels)
    bounds[: len(sizes), 1] = np.cumsum(sizes)
    bounds[1 : len(sizes), 0] = bounds[: len(sizes) - 1, 1]
    # A pass infers the totals into a block's largest part from the others, where a faint link can be lost
    # to rounding. The next pass adds them up, and as a rule splits nothing.
    while count <= labels.max():
        count = int(labels.max()) + 1
        work = np.zeros((len(labels), 2)), *(np.arange(len(labels), dtype=np.int32) for _ in range(3))
        _refine(*links, labels, order, places, bounds, count, precision, *work)
    return renumbered(labels)


def value_classes(values: np.ndarray, precision: float) -> np.ndarray:
    """(n,) a number for each distinct value, where values that differ by the share `precision` are equal."""
    order = np.argsort(values, kind="stable")
    ranked, classes = values[order], np.empty(len(values), np.int64)
    classes[order] = np.r_[0, np.cumsum(np.diff(ranked) > precision * np.abs(ranked[1:]))]
    return classes


def lumping_defect(matrix: sp.csr_array, labels: np.ndarray) -> float:
    """How far the groups are from an exact lumping: 0 if they are one, and at most 1.

    With r a state's totals into the other groups and s those of its group's first state, it is the largest
    ‖r − s‖₁ / (‖r‖₁ + ‖s‖₁).

    Args:
        matrix: (n, n) probabilities, rates or weights.
        labels: (n,) the groups 0..m-1.
    """
    totals = matrix @ indicator(labels)
    totals = kept_entries(totals, totals.indices != labels[entry_rows(totals)])
    if not totals.nnz:
        return 0.0
    totals.sort_indices()
    rows, firsts = entry_rows(totals), np.unique(labels, return_index=True)[1][labels]
    theirs, norms = totals[firsts[rows], totals.indices], abs(totals).sum(axis=1)
    gaps = norms[firsts] + np.bincount(rows, np.abs(totals.data - theirs) - np.abs(theirs), len(labels))
    return float((gaps / np.maximum(norms + norms[firsts], 1e-300)).clip(0).max())


@kernel
def _refine(
    forward: tuple,
    backward: tuple,
    labels: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    bounds: np.ndarray,
    count: int,
    precision: float,
    sums: np.ndarray,
    pending: np.ndarray,
    touched: np.ndarray,
    cut: np.ndarray,
) -> None:
    """Split the blocks by each pending block in turn. At first, all are pending.

    Block b is order[bounds[b, 0] : bounds[b, 1]], and its first bounds[b, 2] states are marked.
    `sums` holds each state's total across the splitter's border, and the same of the magnitudes.
    """
    waiting = count
    while waiting:
        waiting -= 1
        splitter, found, blocks = pending[waiting], 0, 0
        for place in range(bounds[splitter, 0], bounds[splitter, 1]):
            member = order[place]
            for side in range(2):
                starts, ends, weights = backward if side else forward
                for entry in range(starts[member], starts[member + 1]):
                    if labels[ends[entry]] != splitter:
                        state = ends[entry] if side else member
                        if sums[state, 1] == 0:
                            touched[found] = state
                            found += 1
                        sums[state, 0] += weights[entry]
                        sums[state, 1] += abs(weights[entry])
        for state in touched[:found]:
            if abs(sums[state, 0]) > precision * sums[state, 1]:
                block = labels[state]
                if bounds[block, 2] == 0:
                    cut[blocks] = block
                    blocks += 1
                _swap(order, places, places[state], bounds[block, 0] + bounds[block, 2])
                bounds[block, 2] += 1
        for block in cut[:blocks]:
            for new in range(count, _split(block, count, labels, order, places, bounds, sums, precision)):
                pending[waiting] = new
                waiting, count = waiting + 1, count + 1
        for state in touched[:found]:
            sums[state, 0] = sums[state, 1] = 0


@kernel
def _split(
    block: int,
    count: int,
    labels: np.ndarray,
    order: np.ndarray,
    places: np.ndarray,
    bounds: np.ndarray,
    sums: np.ndarray,
    precision: float,
) -> int:
    """Cut a block into runs of equal sums, and its unmarked rest. Returns the new number of blocks.

    The largest part keeps the block's number, so that no state is renumbered more than log n times.
    """
    first, end = bounds[block, 0], bounds[block, 1]
    marked, bounds[block, 2] = first + bounds[block, 2], 0
    if _run_end(order, sums, first, marked, precision) < marked:
        _heapsort(order, places, sums, first, marked)
    largest, largest_end, start = marked, end, first
    while start < marked:
        stop = _run_end(order, sums, start, marked, precision)
        if stop - start > largest_end - largest:
            largest, largest_end = start, stop
        start = stop
    bounds[block, 0], bounds[block, 1] = largest, largest_end
    while first < end:
        stop = _run_end(order, sums, first, marked, precision) if first < marked else end
        if first != largest:
            bounds[count, 0], bounds[count, 1] = first, stop
            for place in range(first, stop):
                labels[order[place]] = count
            count += 1
        first = stop
    return count


@kernel
def _run_end(order: np.ndarray, sums: np.ndarray, start: int, end: int, precision: float) -> int:
    value, stop = sums[order[start], 0], start + 1
    while stop < end and abs(sums[order[stop], 0] - value) <= precision * abs(value):
        stop += 1
    return stop


@kernel
def _heapsort(order: np.ndarray, places: np.ndarray, sums: np.ndarray, first: int, end: int) -> None:
    """Sort order[first:end] by the sums. numba takes seconds to compile its own sort."""
    size = end - first
    top = size // 2
    while size > 1:
        if top:
            top -= 1
        else:
            size -= 1
            _swap(order, places, first, first + size)
        parent = top
        while 2 * parent + 1 < size:
            child = 2 * parent + 1
            if child + 1 < size and sums[order[first + child + 1], 0] > sums[order[first + child], 0]:
                child += 1
            if sums[order[first + child], 0] <= sums[order[first + parent], 0]:
                break
            _swap(order, places, first + parent, first + child)
            parent = child


@kernel
def _swap(order: np.ndarray, places: np.ndarray, here: int, there: int) -> None:
    order[here], order[there] = order[there], order[here]
    places[order[here]], places[order[there]] = here, there
