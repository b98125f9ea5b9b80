"""The order in which to eliminate nodes, the pattern of the factor, and whether it is affordable."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.bfs import Levels, bfs_levels
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.linalg.factor.minimum_degree import Ordering, minimum_degree

WIDEST = 48
"""The most pivots in one supernode, so that its rows stay in cache."""
STIFF = 1e6
"""The ratio of the largest entry to the least, from which a matrix is stiff."""
DENSE_SIZE = 256
MOST_ENTRIES = 1.5e8


@dataclass(frozen=True, eq=False)
class SymbolicFactor:
    """A factor's pattern. Supernode s is a dense block: pivots first[s]:first[s + 1] by its `columns`."""

    order: np.ndarray
    """(n,) the node that is eliminated at each step. Everything below counts in steps."""
    rank: np.ndarray
    """(n,) the step of each node."""
    first: np.ndarray
    owner: np.ndarray
    """(n,) the supernode of each step."""
    columns: np.ndarray
    """Supernode s has columns[starts[s]:starts[s + 1]], ascending, beginning with its own pivots."""
    starts: np.ndarray
    offsets: np.ndarray
    """Where each block begins among the factor's entries."""

    def operations(self) -> float:
        return float(np.diff(self.offsets) @ np.diff(self.starts))


class Sparsity:
    """How a matrix would fill in, each part found once. Matrices of one pattern can share it."""

    def __init__(self, matrix: sp.csr_array, symmetric: bool = False) -> None:
        self.matrix, self.symmetric = matrix, symmetric

    @cached_property
    def levels(self) -> Levels:
        return bfs_levels(self.matrix)

    @cached_property
    def is_stiff(self) -> bool:
        """Whether the entries span so many decades that iterations stall."""
        sizes = np.abs(self.matrix.data)
        return bool(sizes.max(initial=0) / STIFF > sizes.min(where=sizes > 0, initial=np.inf))

    @cached_property
    def cheap_factor(self) -> SymbolicFactor | None:
        """The pattern of the factor, unless iterating would be cheaper than factorising."""
        size, entries = self.matrix.shape[0], self.matrix.nnz
        least = 1e10 if self.symmetric and entries < 1e7 and self.is_stiff else 1e8
        operations = least + 1.5e4 * entries
        # A breadth-first level separates the graph, and eliminating a separator costs its size cubed.
        # The neighbours of one hub make a wide level and little fill.
        if size > DENSE_SIZE:
            width = self.levels.widest - int(np.diff(self.matrix.indptr).max())
            is_wide = width**3 > 2 * operations
            if entries >= 4 * size and (is_wide or (width > 500 and 50 * size > MOST_ENTRIES)):
                return None
            if is_wide:  # so is a near tree, which a short attempt tells from a sparse expander
                operations = min(operations, max(least, 1e9) + 100 * entries)
        found = _analyse(self.matrix, operations, self.symmetric)
        return found if found and found.offsets[-1] <= MOST_ENTRIES else None

    @cached_property
    def feasible_factor(self) -> SymbolicFactor | None:
        """The pattern of the factor, unless factorising would take too long to wait for."""
        return vars(self).get("cheap_factor") or _analyse(
            self.matrix, 3e10 + 1e5 * self.matrix.nnz, self.symmetric
        )

    @property
    def fills_in(self) -> bool:
        return self.cheap_factor is None


def _has_symmetric_pattern(matrix: sp.csr_array) -> bool:
    """By a checksum. Underflow can take one of two mirror images, and the kernels index by the pattern."""
    marks = np.random.default_rng(0).integers(2**32, size=matrix.shape[0], dtype=np.uint32)
    pattern = csr_view(np.ones(matrix.nnz, np.uint32), matrix.indices, matrix.indptr, matrix.shape[1])
    return np.array_equal(pattern @ marks, marks @ pattern)


def _analyse(matrix: sp.csr_array, operations: float, symmetric: bool) -> SymbolicFactor | None:
    """The factor's pattern for that of K + Kᵀ, or None if it would take more than `operations`."""
    size = matrix.shape[0]
    if not (symmetric and _has_symmetric_pattern(matrix)):
        matrix = sp.csr_array((np.ones(matrix.nnz, bool), matrix.indices, matrix.indptr), matrix.shape)
        matrix = matrix + matrix.T
    if size <= DENSE_SIZE:
        order, widths, degrees = Ordering(np.arange(size, dtype=np.int32), np.array([size]))
    elif found := minimum_degree(matrix, operations):
        order, widths, degrees = found
    else:
        return None
    ends = np.cumsum(widths)
    begins = np.zeros(size + 1, bool)
    begins[0] = begins[ends] = True
    for wide in np.flatnonzero(widths > WIDEST):
        begins[ends[wide] - widths[wide] : ends[wide] : WIDEST] = True
    first = np.flatnonzero(begins).astype(np.int32)
    owner = np.cumsum(begins[:-1], dtype=np.int32) - 1
    rank = np.empty(size, np.int32)
    rank[order] = np.arange(size, dtype=np.int32)

    def trace(cursor: np.ndarray, columns: np.ndarray) -> np.ndarray:
        links = np.full((len(cursor), 2), -1, np.int32)
        _trace(matrix.indptr, matrix.indices, order, rank, owner, links, cursor, columns)
        return cursor

    if degrees is None:
        lengths = trace(np.zeros(len(first) - 1, np.int64), np.empty(0, np.int32))
    else:
        lengths = np.repeat(ends + degrees, -(-widths // WIDEST)) - first[:-1]
    starts, offsets = (np.r_[0, np.cumsum(each)] for each in (lengths, lengths * np.diff(first)))
    columns = np.empty(starts[-1], np.int32)
    trace(starts[:-1].copy(), columns)
    return SymbolicFactor(order, rank, first, owner, columns, starts, offsets)


@kernel
def _trace(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    rank: np.ndarray,
    owner: np.ndarray,
    links: np.ndarray,
    cursor: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Add each step to the supernodes on its paths up the elimination tree; only count if `columns` is empty.

    `links` holds a supernode's parent and the last step that reached it.
    """
    for step in range(len(order)):
        node, home = order[step], owner[step]
        for entry in range(indptr[node] - 1, indptr[node + 1]):
            block = home if entry < indptr[node] else owner[rank[indices[entry]]]
            while block <= home and links[block, 1] != step:
                links[block, 1] = step
                if len(columns):
                    columns[cursor[block]] = step
                cursor[block] += 1
                if block == home:
                    break
                if links[block, 0] < 0:
                    links[block, 0] = home
                block = links[block, 0]
