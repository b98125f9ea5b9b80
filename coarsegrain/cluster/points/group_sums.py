"""The weighted sum of each group's sparse rows: S = Qᵀ diag(w) X, where Q is the groups' indicator.

S is all that the distortion of hard groups depends on, and it has no more entries than the rows. So nothing
that is built on it grows with the number of groups.

The rows are visited group by group, with a table that says where each column already lies in the group's sum
(a sparse accumulator; Gustavson 1978, "Two fast algorithms for sparse matrices"). The columns of a sum are
left in the order in which they were met.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map, thread_count
from coarsegrain.cluster.points.base import weighted_indicator
from coarsegrain.cluster.points.lanczos import by_group
from coarsegrain.cluster.points.sparse_rows import SparseRows
from coarsegrain.cluster.points.sweeps import Csr, arrays_of
from coarsegrain.linalg.blocks import csr_view, map_rows
from coarsegrain.linalg.simd import LANES, prefetch

_ENTRIES_PER_TASK = 1 << 20
"""Each task fills a table as wide as the rows, which a much smaller task would not repay."""


def group_sums(rows: SparseRows, labels: np.ndarray) -> sp.csr_array:
    """S, (m, d) in double precision, for the groups `labels` (n,)."""
    if rows.local:
        return _local_sums(rows.points, rows.weights, labels)
    parts = map_rows(rows.columns, _times, weighted_indicator(labels, rows.weights))
    return sp.vstack(parts, format="csr").T.tocsr()


def _times(block: sp.csr_array, start: int, held: sp.csr_array) -> sp.csr_array:
    return block @ held


def _local_sums(points: sp.csr_array, weights: np.ndarray, labels: np.ndarray) -> sp.csr_array:
    """Threads take a run of groups each, and fill stretches of one buffer. The gaps are then closed."""
    counts = np.bincount(labels)
    size, width, index = len(counts), points.shape[1], points.indices.dtype
    order, bounds = by_group(labels, size), np.r_[0, np.cumsum(counts)]
    # The kernel writes one place past a sum's end.
    room = np.minimum(np.bincount(labels, np.diff(points.indptr)), width).astype(int) + 1
    starts = np.cumsum(room) - room
    lengths, columns, sums = np.zeros(size, index), np.empty(room.sum(), index), np.empty(room.sum())

    def fill(groups: np.ndarray) -> slice:
        first, last = groups[0], groups[-1] + 1
        start, places = starts[first], np.full(width, -1, index)
        results = lengths[first:last], columns[start:], sums[start:]
        _add_up(arrays_of(points), weights, order, bounds[first : last + 1], places, *results)
        return slice(start, start + lengths[first:last].sum())

    tasks = min(size, 1 + points.nnz // _ENTRIES_PER_TASK, thread_count())
    filled = 0
    for stretch in parallel_map(fill, np.array_split(np.arange(size), tasks)):
        end = filled + stretch.stop - stretch.start
        columns[filled:end] = columns[stretch]
        sums[filled:end] = sums[stretch]
        filled = end
    columns.resize(filled, refcheck=False)
    sums.resize(filled, refcheck=False)
    return csr_view(sums, columns, np.r_[0, np.cumsum(lengths)].astype(index), width)


@kernel
def next_row(
    pointers: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    r: int,
) -> int:
    """order[r]. The rows that follow lie far apart in memory, so they are prefetched now."""
    far, near = order[min(r + 8, len(order) - 1)], order[min(r + 4, len(order) - 1)]
    prefetch(pointers, far)
    prefetch(weights, far)
    for e in range(pointers[near], min(pointers[near + 1], pointers[near] + 4 * LANES), LANES // 2):
        prefetch(columns, e)
        prefetch(values, e)
    return order[r]


@kernel
def _add_up(
    rows: Csr,
    weights: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    places: np.ndarray,
    lengths: np.ndarray,
    sum_columns: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fills the rows of S and their lengths, for groups whose rows are order[bounds[k]:bounds[k + 1]].

    `places` (d,) starts at −1. A place from before the group's first is stale, so none is cleared.
    """
    pointers, columns, values = rows
    filled = 0
    for k in range(len(bounds) - 1):
        first = filled
        for r in range(bounds[k], bounds[k + 1]):
            i = next_row(pointers, columns, values, weights, order, r)
            for e in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
                # Always prepare an entry, and keep it only for a new column: a branch would be mispredicted.
                j = np.uint64(columns[e])
                is_new = places[j] < first
                place = np.uint64(filled if is_new else places[j])
                places[j] = place
                sum_columns[np.uint64(filled)] = j
                sums[np.uint64(filled)] = 0.0
                sums[place] += weights[i] * values[e]
                filled += is_new
        lengths[k] = filled - first
