"""The pattern of a matrix's factor, and whether the factor is affordable: symbolic factorisation.

Roads and planar meshes have small separators, and their factors stay sparse. Those of social graphs and solid
meshes fill in, and an iteration is then far cheaper. `Sparsity` tells the two apart before any number is
computed: first by one breadth-first search, and then by an ordering that gives up beyond a budget.

The pattern follows from the *elimination tree*, in which a step's parent is the first later step that it is
linked to in the factor. Step j appears in the row of step k exactly if k lies on a path up that tree from a
neighbour of j (Liu 1990, "The role of elimination trees in sparse factorization").
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.bfs import Levels, bfs_levels
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.linalg.factor.minimum_degree import Ordering, minimum_degree

WIDEST = 48
"""The most pivots in one supernode. The rows of a much wider one would not stay in the cache, and much
narrower ones would be updated entry by entry."""
STIFF = 1e6
"""The ratio of the largest entry to the least, from which a matrix is stiff. With a much lower one, graphs
that iterate well would get the larger budget, and be factorised slowly. With a much higher one, iterations
would be left to stall."""
DENSE_SIZE = 256
"""Up to this many nodes the factor is dense, which saves the ordering. Its cost grows as the cube."""
MOST_ENTRIES = 1.5e8
"""A larger factor is never cheap. This many entries take 1.2 GB for each triangle."""

CHEAP_OPERATIONS, CHEAP_PER_ENTRY = 1e8, 1.5e4
"""The budget of a cheap factor, which stands for the cost of iterating instead. With much more, solid meshes
would be factorised slowly; with much less, large planar ones would be left to a slower iteration."""
STIFF_OPERATIONS, MOST_STIFF_ENTRIES = 1e10, 1e7
"""Iterations stall on a stiff matrix, so a symmetric one of moderate size gets this budget to start with.
With much less it would be left to stall, and with much more its factor would take minutes."""
TRIAL_OPERATIONS, TRIAL_PER_ENTRY = 1e9, 100
"""The budget for a sparse graph with a wide level. A near tree needs far less, and an expander far more."""
FEASIBLE_OPERATIONS, FEASIBLE_PER_ENTRY = 3e10, 1e5
"""The budget when nothing else works. With much more, a hopeless run would seem to hang."""


class SymbolicFactor(NamedTuple):
    """A factor's pattern, as s supernodes. Each is a dense block with a row for each of its pivots.

    All but `order` count in steps of the elimination, not in nodes.
    """

    order: np.ndarray
    """(n,) the node that is eliminated at each step."""
    rank: np.ndarray
    """(n,) the step of each node."""
    first: np.ndarray
    """(s + 1,) supernode b has the pivots from first[b] to before first[b + 1]."""
    owner: np.ndarray
    """(n,) the supernode of each step."""
    columns: np.ndarray
    """The columns of all supernodes. Those of each ascend, beginning with its own pivots."""
    starts: np.ndarray
    """(s + 1,) where each supernode's columns begin."""
    offsets: np.ndarray
    """(s + 1,) where each block begins among the factor's entries. The last is their number."""

    def operations(self) -> float:
        """Roughly the multiplications that computing the factor takes."""
        return float(np.diff(self.offsets) @ np.diff(self.starts))


class Sparsity:
    """How a matrix would fill in, each part found once. Matrices of one pattern can share it.

    Args:
        matrix: (n, n) a local CSR array.
        symmetric: Whether it is symmetric, which saves adding its transpose.
    """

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
        budget = self._cheap_budget()
        found = None if budget is None else _analyse(self.matrix, budget, self.symmetric)
        if found is None or found.offsets[-1] > MOST_ENTRIES:
            return None
        return found

    @cached_property
    def feasible_factor(self) -> SymbolicFactor | None:
        """The pattern of the factor, unless factorising would take too long to wait for."""
        known = vars(self).get("cheap_factor")  # only if it has been asked for already
        if known is not None:
            return known
        budget = FEASIBLE_OPERATIONS + FEASIBLE_PER_ENTRY * self.matrix.nnz
        return _analyse(self.matrix, budget, self.symmetric)

    @property
    def fills_in(self) -> bool:
        """Whether iterating is cheaper than factorising."""
        return self.cheap_factor is None

    @property
    def has_factor(self) -> bool:
        """Whether a factor is cheap, or a costlier one has been planned already."""
        return not self.fills_in or vars(self).get("feasible_factor") is not None

    def _cheap_budget(self) -> float | None:
        """The operations that a cheap factor may take, or None if the graph's shape rules one out."""
        size, entries = self.matrix.shape[0], self.matrix.nnz
        stalls = self.symmetric and entries < MOST_STIFF_ENTRIES and self.is_stiff
        least = STIFF_OPERATIONS if stalls else CHEAP_OPERATIONS
        budget = least + CHEAP_PER_ENTRY * entries
        if size <= DENSE_SIZE:
            return budget
        # A breadth-first level separates the graph, and eliminating a separator costs its size cubed.
        # The neighbours of one hub make a wide level and little fill, so they do not count.
        width = self.levels.widest - int(np.diff(self.matrix.indptr).max())
        is_wide = width**3 > 2 * budget
        # Unless it is a thin strip, a graph is taken to fill in to 50 entries a node.
        is_too_large = width > 500 and 50 * size > MOST_ENTRIES
        may_be_tree_like = entries < 4 * size
        if (is_wide or is_too_large) and not may_be_tree_like:
            return None
        if is_wide:
            return min(budget, max(least, TRIAL_OPERATIONS) + TRIAL_PER_ENTRY * entries)
        return budget


def _has_symmetric_pattern(matrix: sp.csr_array) -> bool:
    """Whether a checksum of each row equals that of its column.

    Underflow can take one of two mirror images from a symmetric matrix, and the kernels index by the pattern.
    """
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
        return _pattern_of_factor(matrix, Ordering(np.arange(size, dtype=np.int32), np.array([size])))
    ordering = minimum_degree(matrix, operations)
    return None if ordering is None else _pattern_of_factor(matrix, ordering)


def _pattern_of_factor(matrix: sp.csr_array, ordering: Ordering) -> SymbolicFactor:
    order, widths, degrees = ordering
    size = len(order)
    rank = np.empty(size, np.int32)
    rank[order] = np.arange(size, dtype=np.int32)

    ends = np.cumsum(widths)
    begins_block = np.zeros(size + 1, bool)
    begins_block[0] = True
    begins_block[ends] = True
    for wide in np.flatnonzero(widths > WIDEST):
        begins_block[ends[wide] - widths[wide] : ends[wide] : WIDEST] = True
    first = np.flatnonzero(begins_block).astype(np.int32)
    owner = np.cumsum(begins_block[:-1], dtype=np.int32) - 1
    blocks = len(first) - 1

    def trace(cursors: np.ndarray, columns: np.ndarray) -> None:
        tree = np.full((blocks, 2), -1, np.int32)
        _trace(matrix.indptr, matrix.indices, order, rank, owner, tree, cursors, columns)

    if degrees is None:
        lengths = np.zeros(blocks, np.int64)
        trace(lengths, np.empty(0, np.int32))
    else:  # a block's columns are the rest of its supernode, and then the supernode's later neighbours
        pieces = (widths + WIDEST - 1) // WIDEST
        lengths = np.repeat(ends + degrees, pieces) - first[:-1]
    starts = np.r_[0, np.cumsum(lengths)]
    offsets = np.r_[0, np.cumsum(lengths * np.diff(first))]
    columns = np.empty(starts[-1], np.int32)
    trace(starts[:-1].copy(), columns)
    return SymbolicFactor(order, rank, first, owner, columns, starts, offsets)


_PARENT, _LAST_STEP = 0, 1
"""The columns of `tree` in `_trace`."""


@kernel
def _trace(
    indptr: np.ndarray,
    indices: np.ndarray,
    order: np.ndarray,
    rank: np.ndarray,
    owner: np.ndarray,
    tree: np.ndarray,
    cursors: np.ndarray,
    columns: np.ndarray,
) -> None:
    """Add each step to the columns of the blocks on the paths from its neighbours up the elimination tree.

    Block b's next column goes to columns[cursors[b]]. If `columns` is empty, the cursors only count. `tree`
    (s, 2) starts at −1, and comes to hold each block's parent and the last step that reached it.
    """

    def add_column(block: int, step: int) -> None:
        tree[block, _LAST_STEP] = step
        if len(columns):
            columns[cursors[block]] = step
        cursors[block] += 1

    for step in range(len(order)):
        node, home = order[step], owner[step]
        add_column(home, step)
        for entry in range(indptr[node], indptr[node + 1]):
            block = owner[rank[indices[entry]]]
            while block < home and tree[block, _LAST_STEP] != step:
                add_column(block, step)
                if tree[block, _PARENT] < 0:
                    tree[block, _PARENT] = home
                block = tree[block, _PARENT]
