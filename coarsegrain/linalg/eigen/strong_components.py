"""A pencil's spectrum is the union of those of its strongly connected pieces."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

from coarsegrain.linalg.algebra import entry_rows, product
from coarsegrain.linalg.blocks import Sharded, csr_view, map_rows
from coarsegrain.linalg.closed_classes import TRANSIENT, closed_classes, kept_entries
from coarsegrain.linalg.components import classes, pattern
from coarsegrain.linalg.eigen.problem import Eigenproblem
from coarsegrain.linalg.pencil import Pencil

SMALL = 64
"""Pieces up to this size are screened together, and are fetched from a sharded matrix."""
BATCH_ENTRIES = 1 << 22
SLICES = 10


class StrongComponents:
    def __init__(self, pencil: Pencil, left: bool) -> None:
        """The right (or `left`) vectors of a piece spread only to pieces with lower numbers."""
        self.pencil, self.left, size = pencil, left, len(pencil.weights)
        if pencil.jumps is not None:
            self.labels, closed = np.zeros(size, int), np.ones(1, bool)
        elif not (pencil.hermitian or isinstance(pencil.matrix, Sharded)):
            self.labels, closed = classes(pencil.matrix)
        elif pencil.conserving and not pencil.hermitian:  # the transient states make one piece
            self.labels = closed_classes(pencil.matrix)
            closed = np.arange(self.labels.max() + 1 + (TRANSIENT in self.labels)) <= self.labels.max()
            self.labels[self.labels == TRANSIENT] = len(closed) - 1
        else:
            self.labels = pencil.components
            closed = np.ones(self.labels.max() + 1, bool)
        if not (left or closed.all()):
            self.labels, closed = len(closed) - 1 - self.labels, closed[::-1]
        self.count, self.closed, self.coupled = len(closed), closed, not closed.all()
        self.sizes = np.bincount(self.labels) if self.count > 1 else np.array([size])
        self.trivial = closed & pencil.conserving
        self.modes = self.sizes - self.trivial
        self.starts = np.r_[0, np.cumsum(self.sizes)]

    @cached_property
    def order(self) -> np.ndarray:
        return np.argsort(self.labels, kind="stable")

    def nodes(self, piece: int) -> np.ndarray:
        return self.order[self.starts[piece] : self.starts[piece + 1]]

    @cached_property
    def local(self) -> sp.csr_array:
        """The matrix, or the rows of its small pieces if it is sharded."""
        matrix = self.pencil.matrix
        if not isinstance(matrix, Sharded):
            return matrix
        return sp.vstack(map_rows(matrix, _kept_rows, by_row=[self.sizes[self.labels] <= SMALL]), "csr")

    @cached_property
    def places(self) -> np.ndarray:
        """(n,) each node's number within its piece."""
        places = np.empty(len(self.labels), self.local.indptr.dtype)
        places[self.order] = np.arange(len(places)) - np.repeat(self.starts[:-1], self.sizes)
        return places

    def problem(self, whole: Eigenproblem, piece: int) -> tuple[Eigenproblem, np.ndarray | slice]:
        """The question `whole` put to one piece, and the nodes that the rows of its vectors stand for."""
        modes = int(self.modes[piece])
        whole = replace(whole, count=min(whole.count, modes), most=min(whole.most, modes))
        if isinstance(self.pencil.matrix, Sharded) and self.sizes[piece] > SMALL:
            support = self.labels == piece
            if not self.closed[piece]:
                leak = -product(self.pencil.matrix, 1.0 - support) * support
                whole = replace(whole, pencil=replace(self.pencil, conserving=False), leak=leak)
            return replace(whole, support=support if self.count > 1 else None), slice(None)
        if self.count == 1 and self.local is self.pencil.matrix:
            return whole, slice(None)
        nodes = self.nodes(piece)
        rows, leak = self.local[nodes], None
        inside = self.labels[rows.indices] == piece
        if self.pencil.conserving and not self.closed[piece]:
            leak = -np.bincount(entry_rows(rows)[~inside], rows.data[~inside], len(nodes))
        rows = kept_entries(rows, inside)
        matrix = csr_view(rows.data, self.places[rows.indices], rows.indptr, len(nodes))
        weights, conserving = self.pencil.weights[nodes], bool(self.trivial[piece])
        pencil = replace(self.pencil, matrix=matrix, weights=weights, conserving=conserving)
        start = None if whole.start is None else whole.start[nodes]
        return replace(whole, pencil=pencil, leak=leak, start=start), nodes

    def by_promise(self, whole: Eigenproblem) -> Iterator[tuple[int, float, float]]:
        """Each piece that has a mode, with bounds on its best score. The most promising come first."""
        best, slack = np.full(self.count, -np.inf), np.zeros(self.count)
        if self.count > 8:
            best = self._floors(whole)
            unknown = (self.modes > 0) & (best == -np.inf)
            for size in np.unique(self.sizes[(self.sizes <= SMALL) & unknown]):
                equal = np.flatnonzero((self.sizes == size) & unknown)
                for batch in np.array_split(equal, -(-len(equal) * size**2 // BATCH_ENTRIES)):
                    rates = self._spectra(batch, size)
                    scores = whole.scores(rates)
                    closed = np.flatnonzero(self.trivial[batch])
                    scores[closed, np.abs(rates[closed]).argmin(axis=1)] = np.inf
                    best[batch], slack[batch] = scores.min(axis=1), 1e-13 * np.abs(rates).max(axis=1)
        # Rounding must not reorder equal bounds: of a defective eigenvalue, the first piece has the vector.
        mantissas, exponents = np.frexp(best - slack)
        for piece in np.lexsort((-self.sizes, np.ldexp(mantissas.round(8), exponents))):
            if self.modes[piece]:
                yield piece, best[piece] - slack[piece], best[piece] + slack[piece]

    def _floors(self, whole: Eigenproblem) -> np.ndarray:
        """For a batch of graphs, a rate that most of them have no mode below; −∞ for the others.

        By Sylvester's law of inertia, K − σ W has a negative pivot for each rate below σ.
        """
        pencil, floors = self.pencil, np.full(self.count, -np.inf)
        graph = pencil.hermitian and pencil.conserving and whole.laplacian and whole.aim == "smallest"
        batch = graph and whole.local and np.count_nonzero(self.modes > 10) > 3 * whole.most
        if not batch or pencil.sparsity.fills_in:
            return floors
        owners, low, high = self.labels[pencil.grounded.plan[0]], 1e-6 * whole.radius, whole.radius
        for _ in range(SLICES):
            shift = np.sqrt(low * high)
            pivots = pencil.factorise(-shift * pencil.weights).pivots
            below = np.bincount(owners, pivots <= 0, self.count) - 1
            if not np.isfinite(pivots).all() or below.sum() <= whole.most:
                low = shift
                continue
            floors, high = np.where(below == 0, shift, -np.inf), shift
            if np.count_nonzero(below) <= 2 * whole.most:
                break
        return floors

    def _spectra(self, batch: np.ndarray, size: int) -> np.ndarray:
        nodes = self.order[self.starts[batch, None] + np.arange(size)].ravel()
        entries = self.local[nodes].tocoo()
        inside = self.labels[nodes[entries.row]] == self.labels[entries.col]
        rows, columns = entries.row[inside], entries.col[inside]
        weights = self.pencil.weights
        arrays = np.zeros((len(nodes), size), np.result_type(entries.dtype, float))
        arrays[rows, self.places[columns]] = (
            entries.data[inside] / np.sqrt(weights[nodes[rows]]) / np.sqrt(weights[columns])
        )
        return (np.linalg.eigvalsh if self.pencil.hermitian else np.linalg.eigvals)(
            arrays.reshape(-1, size, size)
        )

    def feeding(self, piece: int) -> np.ndarray:
        """The nodes outside a piece where its right (or left) vectors need not vanish."""
        if isinstance(self.pencil.matrix, Sharded):
            return np.flatnonzero((self.labels < piece) & (self.closed[self.labels] != self.closed[piece]))
        if self.sizes[piece] > 0.8 * len(self.labels):  # not worth a search
            return np.flatnonzero(self.labels < piece)
        links = pattern(self.local)
        reached = breadth_first_order(
            links if self.left else links.T, self.nodes(piece)[0], return_predecessors=False
        )
        return np.sort(reached[self.labels[reached] != piece])


def _kept_rows(block: sp.csr_array, start: int, kept: np.ndarray) -> sp.csr_array:
    return kept_entries(block, np.repeat(kept, np.diff(block.indptr)))
