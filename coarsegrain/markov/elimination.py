"""Sparse Gaussian elimination without a subtraction (Grassmann, Taksar and Heyman, 1985).

A pivot is the sum of what leaves its state, not the diagonal less what returns. Every entry of the
factors is then right in relative terms, however stiff the chain is.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.jit import kernel
from coarsegrain.core.memory import require_memory
from coarsegrain.core.threads import parallel_map

COLUMNS_PER_PASS = 8


class Elimination:
    """Factors diag(A 1 + leak) − A = (I − L) D (I − U) on the states `order`, in that order.

    A is `links`. The other states are pinned to 0, and every state must lead to one of them or to a leak.
    """

    def __init__(self, links: sp.csr_array, order: np.ndarray, leak: np.ndarray | float = 0.0) -> None:
        pinned = np.ones(links.shape[0])
        pinned[order] = 0
        rows = links[order][:, order]
        out, into = _arrays(rows), _arrays(rows.T.tocsr())
        pattern = _arrays(sp.tril(rows + rows.T, -1, format="csr"))[:2]
        parents, counts = np.full(len(order), -1), np.zeros(len(order) + 1, np.int64)
        _count_fill(*pattern, parents, counts[1:], np.full(len(order), -1))
        self.order, self.starts = order, np.cumsum(counts)
        entries = int(self.starts[-1])
        require_memory(20 * entries, "factoring the chain", "use a machine with more memory")
        self.indices = np.empty(entries, np.uint32)
        self.lower, self.upper = np.empty((2, entries))
        self.pivots = (links @ pinned + leak)[order]
        _factor(
            *pattern, *out, *into, parents, self.starts, self.indices, self.lower, self.upper, self.pivots,
            self.starts[:-1].copy(), np.full(len(order), -1),
            np.zeros((5, len(order))),
        )  # fmt: skip

    def solve(self, right: np.ndarray, transpose: bool = False) -> np.ndarray:
        """X of shape (n, k) that the matrix, or its transpose, maps to `right` on the unpinned states."""
        first, second = (self.upper, self.lower) if transpose else (self.lower, self.upper)
        solution = np.zeros(right.shape)

        def solve_columns(start: int) -> None:
            columns = slice(start, start + COLUMNS_PER_PASS)
            part = np.ascontiguousarray(right[self.order, columns], float)
            _substitute(self.starts, self.indices, first, second, self.pivots, part)
            solution[self.order, columns] = part

        parallel_map(solve_columns, range(0, right.shape[1], COLUMNS_PER_PASS))
        return solution


def _arrays(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data


@kernel
def _count_fill(
    indptr: np.ndarray, indices: np.ndarray, parents: np.ndarray, counts: np.ndarray, seen: np.ndarray
) -> None:
    """The elimination tree, and the number of entries in each column of L."""
    for k in range(len(parents)):
        seen[k] = k
        for p in range(indptr[k], indptr[k + 1]):
            i = np.int64(indices[p])
            while seen[i] != k:
                if parents[i] < 0:
                    parents[i] = k
                counts[i] += 1
                seen[i] = k
                i = parents[i]


@kernel(fastmath={"contract", "reassoc"})
def _factor(
    indptr: np.ndarray, neighbours: np.ndarray,
    out_starts: np.ndarray, out_ends: np.ndarray, out_values: np.ndarray,
    in_starts: np.ndarray, in_ends: np.ndarray, in_values: np.ndarray,
    parents: np.ndarray, starts: np.ndarray, indices: np.ndarray,
    lower: np.ndarray, upper: np.ndarray, pivots: np.ndarray,
    cursor: np.ndarray, seen: np.ndarray, work: np.ndarray,
) -> None:  # fmt: skip
    """Crout's order: row k of U and column k of L from the earlier ones. `pivots` comes in as the leaks."""
    n = len(parents)
    row, column, row_run, column_run, leaks = work[0], work[1], work[2], work[3], work[4]
    for k in range(n):
        seen[k] = k
        for p in range(indptr[k], indptr[k + 1]):
            i = np.int64(neighbours[p])
            while seen[i] != k:
                indices[cursor[i]] = k
                cursor[i] += 1
                seen[i] = k
                i = parents[i]
    for k in range(n):
        cursor[k] = starts[k]
    for k in range(n):
        for p in range(out_starts[k], out_starts[k + 1]):
            row[out_ends[p]] = out_values[p]
        for p in range(in_starts[k], in_starts[k + 1]):
            column[in_ends[p]] = in_values[p]
        leak = pivots[k]
        seen[k] = n + k
        for p in range(indptr[k], indptr[k + 1]):
            i = np.int64(neighbours[p])
            while seen[i] != n + k:
                seen[i] = n + k
                at, end, parent = cursor[i], starts[i + 1], parents[i]
                cursor[i] = at + 1
                length = end - at - 1
                leak += lower[at] * leaks[i]
                to_row, to_column = lower[at] * pivots[i], upper[at] * pivots[i]
                upper_tail, lower_tail = upper[at + 1 : end], lower[at + 1 : end]
                for q in range(length):
                    row_run[q] += to_row * upper_tail[q]
                for q in range(length):
                    column_run[q] += to_column * lower_tail[q]
                # A parent's tail holds its child's. While they are as long, sum first and scatter once.
                if seen[parent] == n + k or starts[parent + 1] - cursor[parent] - 1 != length:
                    targets = indices[at + 1 : end]
                    for q in range(length):
                        row[targets[q]] += row_run[q]
                        column[targets[q]] += column_run[q]
                        row_run[q] = column_run[q] = 0.0
                i = parent
        leaks[k] = pivot = leak
        for p in range(starts[k], starts[k + 1]):
            pivot += row[indices[p]]
        pivots[k] = pivot
        for p in range(starts[k], starts[k + 1]):
            j = indices[p]
            upper[p], lower[p] = row[j] / pivot, column[j] / pivot
            row[j] = column[j] = 0.0


@kernel(fastmath={"contract", "reassoc"})
def _substitute(
    starts: np.ndarray,
    indices: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    pivots: np.ndarray,
    x: np.ndarray,
) -> None:
    n, width = x.shape
    for k in range(n):
        targets, values = indices[starts[k] : starts[k + 1]], first[starts[k] : starts[k + 1]]
        for c in range(width):
            value = x[k, c]
            for q in range(len(targets)):
                x[targets[q], c] += values[q] * value
    for k in range(n - 1, -1, -1):
        targets, values = indices[starts[k] : starts[k + 1]], second[starts[k] : starts[k + 1]]
        for c in range(width):
            value = x[k, c] / pivots[k]
            for q in range(len(targets)):
                value += values[q] * x[targets[q], c]
            x[k, c] = value
