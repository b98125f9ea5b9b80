"""A matrix cut into its strongly connected pieces, each an eigenproblem of its own.

With the pieces in topological order the matrix is block triangular (its Frobenius normal form), so its
spectrum is the union of theirs. Solving them apart gives each closed piece of a Laplacian exactly one zero
mode, and spares the solvers the repeated and defective eigenvalues that come from the structure alone.

A graph may have thousands of pieces, of which few hold a wanted mode. So `by_promise` bounds each piece's
best mode cheaply, and the caller stops once no remaining piece can matter.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order

from coarsegrain.linalg.algebra import entry_rows, product
from coarsegrain.linalg.blocks import Matrix, csr_view, gathered, is_local, transform
from coarsegrain.linalg.building import submatrix
from coarsegrain.linalg.closed_classes import TRANSIENT, closed_classes, kept_entries
from coarsegrain.linalg.components import classes, pattern
from coarsegrain.linalg.eigen.problem import Eigenproblem
from coarsegrain.linalg.pencil import Pencil

SMALL = 64
"""Pieces up to this size are screened together by LAPACK, and are fetched from a sharded matrix. For larger
ones the cubic cost exceeds that of a call for each."""
FEW_PIECES = 8
"""Up to this many pieces are all solved, since screening them would take as long."""
BATCH_ENTRIES = 1 << 22
"""Of the dense arrays that are screened at once: 32 MB. Fewer would mean more calls."""
BISECTIONS = 10
"""Each costs a factorisation. Ten narrow six decades down to 1.4%, finer than is needed to rank pieces."""


class StrongComponents:
    """The pieces of a pencil. The right (or `left`) vectors of one spread only to those with lower numbers.

    Attributes:
        labels: (n,) the piece of each node.
        closed, trivial, sizes, modes: (count,) for each piece: whether no link leaves it, whether it has a
            zero mode that is skipped, and its numbers of nodes and of other modes.
        coupled: Whether any link joins two pieces.
    """

    def __init__(self, pencil: Pencil, left: bool) -> None:
        self.pencil, self.left, self.is_local = pencil, left, is_local(pencil.matrix)
        self.labels, self.closed = self._split()
        self.count, self.coupled = len(self.closed), not self.closed.all()
        if self.coupled and not left:
            self.labels, self.closed = self.count - 1 - self.labels, self.closed[::-1]
        self.sizes = np.bincount(self.labels) if self.count > 1 else np.array([len(self.labels)])
        self.starts = np.r_[0, np.cumsum(self.sizes)]
        if pencil.ground is None:
            self.trivial = self.closed & pencil.conserving
        else:
            self.trivial = np.bincount(self.labels, pencil.ground != 0) == 0
        self.modes = self.sizes - self.trivial

    def nodes(self, piece: int) -> np.ndarray:
        return self._order[self.starts[piece] : self.starts[piece + 1]]

    def problem(self, whole: Eigenproblem, piece: int) -> tuple[Eigenproblem, np.ndarray | slice]:
        """The question `whole` put to one piece, and the nodes that the rows of its vectors stand for."""
        modes, conserving = int(self.modes[piece]), bool(self.trivial[piece])
        whole = replace(whole, count=min(whole.count, modes), most=min(whole.most, modes))
        stays_sharded = not self.is_local and self.sizes[piece] > SMALL
        if self.count == 1 and conserving == self.pencil.conserving and (self.is_local or stays_sharded):
            return whole, slice(None)

        nodes = self.nodes(piece)
        matrix, outside = self._cut_sharded(piece) if stays_sharded else self._cut_local(piece)
        ground = None if self.pencil.ground is None or conserving else self.pencil.ground[nodes]
        leak = -outside if self.pencil.conserving and not conserving else ground
        weights = self.pencil.weights[nodes]
        pencil = replace(self.pencil, matrix=matrix, weights=weights, conserving=conserving, ground=ground)
        start = None if whole.start is None else whole.start[nodes]
        return replace(whole, pencil=pencil, leak=leak, start=start), nodes

    def by_promise(self, whole: Eigenproblem) -> Iterator[tuple[int, float, float]]:
        """Each piece that has a mode, with lower and upper bounds on its best score; the best first.

        Where only a lower bound is known it stands for both, and where nothing is known both are −∞.
        """
        best, slack = np.full(self.count, -np.inf), np.zeros(self.count)
        if self.count > FEW_PIECES:
            best = self._floors(whole)
            unknown = (self.modes > 0) & (best == -np.inf)
            for size in np.unique(self.sizes[(self.sizes <= SMALL) & unknown]):
                equal = np.flatnonzero((self.sizes == size) & unknown)
                for batch in np.array_split(equal, -(-len(equal) * size**2 // BATCH_ENTRIES)):
                    best[batch], slack[batch] = self._best_scores(whole, batch, size)
        # Rounding must not reorder equal bounds: of a defective eigenvalue, the first piece has the vector.
        mantissas, exponents = np.frexp(best - slack)
        for piece in np.lexsort((-self.sizes, np.ldexp(mantissas.round(8), exponents))):
            if self.modes[piece]:
                yield piece, best[piece] - slack[piece], best[piece] + slack[piece]

    def feeding(self, piece: int) -> np.ndarray:
        """The nodes outside a piece where its right (or left) vectors need not vanish."""
        if not self.is_local:
            return np.flatnonzero((self.labels < piece) & (self.closed[self.labels] != self.closed[piece]))
        if self.sizes[piece] > 0.8 * len(self.labels):  # not worth a search
            return np.flatnonzero(self.labels < piece)
        links = pattern(self.pencil.matrix)
        start = self.nodes(piece)[0]
        reached = breadth_first_order(links if self.left else links.T, start, return_predecessors=False)
        return np.sort(reached[self.labels[reached] != piece])

    def _split(self) -> tuple[np.ndarray, np.ndarray]:
        """The piece of each node, such that links lead to lower numbers, and whether each piece is closed."""
        pencil = self.pencil
        if pencil.teleportation:
            return np.zeros(len(pencil.weights), int), np.ones(1, bool)
        if not pencil.hermitian and self.is_local:
            return classes(pencil.matrix)
        if not pencil.hermitian and pencil.conserving:
            # Passes over shards find the closed classes only, so the transient states make one piece.
            labels = closed_classes(pencil.matrix)
            closed = np.ones(labels.max() + 1, bool)
            if TRANSIENT in labels:
                return np.where(labels == TRANSIENT, len(closed), labels), np.append(closed, False)
            return labels, closed
        return pencil.components, np.ones(pencil.components.max() + 1, bool)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.labels, kind="stable")

    @cached_property
    def _rows_at_hand(self) -> sp.csr_array:
        """The matrix, or only the rows of its small pieces if it is sharded."""
        if self.is_local:
            return self.pencil.matrix
        return gathered(transform(self.pencil.matrix, _kept_rows, by_row=[self.sizes[self.labels] <= SMALL]))

    @cached_property
    def _places(self) -> np.ndarray:
        """(n,) each node's number within its piece."""
        places = np.empty(len(self.labels), self._rows_at_hand.indptr.dtype)
        places[self._order] = np.arange(len(places)) - np.repeat(self.starts[:-1], self.sizes)
        return places

    def _cut_local(self, piece: int) -> tuple[sp.csr_array, np.ndarray]:
        """A piece's diagonal block, and the sum of each row's other entries, in time linear in the piece."""
        rows, size = self._rows_at_hand[self.nodes(piece)], int(self.sizes[piece])
        inside = self.labels[rows.indices] == piece
        outside = np.bincount(entry_rows(rows)[~inside], rows.data[~inside].real, size)
        rows = kept_entries(rows, inside)
        return csr_view(rows.data, self._places[rows.indices], rows.indptr, size), outside

    def _cut_sharded(self, piece: int) -> tuple[Matrix, np.ndarray]:
        """The same as `_cut_local`, where the block stays with the workers."""
        inside, size = self.labels == piece, int(self.sizes[piece])
        outside = np.zeros(size) if self.closed[piece] else product(self.pencil.matrix, 1.0 - inside)[inside]
        return submatrix(self.pencil.matrix, inside, inside, size), outside

    def _floors(self, whole: Eigenproblem) -> np.ndarray:
        """For a batch of graphs, a rate that most of them have no mode below; −∞ for the others.

        By Sylvester's law of inertia, K − σ W has a negative pivot for each rate below σ. So one factor
        counts the rates of all the graphs, and bisection finds a σ that few more than the wanted lie below.
        """
        pencil, floors = self.pencil, np.full(self.count, -np.inf)
        is_graph = pencil.hermitian and pencil.conserving and whole.laplacian and whole.aim == "smallest"
        is_batch = np.count_nonzero(self.modes > 10) > 3 * whole.most
        plan = pencil.sparsity.cheap_factor if is_graph and is_batch and self.is_local else None
        if plan is None:
            return floors
        owners = self.labels[plan.order]
        low, high = 1e-6 * whole.radius, whole.radius
        for _ in range(BISECTIONS):
            shift = np.sqrt(low) * np.sqrt(high)
            pivots = pencil.factorise(-shift * pencil.weights).pivots
            below = np.bincount(owners, pivots <= 0, self.count) - 1  # less the zero mode
            if not np.isfinite(pivots).all() or below.sum() <= whole.most:
                low = shift
                continue
            floors, high = np.where(below == 0, shift, -np.inf), shift
            if np.count_nonzero(below) <= 2 * whole.most:
                break
        return floors

    def _best_scores(
        self, whole: Eigenproblem, batch: np.ndarray, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For pieces of one size, the score of each one's best non-trivial mode, and its rounding."""
        nodes = self._order[self.starts[batch, None] + np.arange(size)].ravel()
        entries = self._rows_at_hand[nodes].tocoo()
        inside = self.labels[nodes[entries.row]] == self.labels[entries.col]
        rows, columns = entries.row[inside], entries.col[inside]
        arrays = np.zeros((len(nodes), size), np.result_type(entries.dtype, float))
        arrays[rows, self._places[columns]] = (
            entries.data[inside] / whole.roots[nodes[rows]] / whole.roots[columns]
        )
        spectra = np.linalg.eigvalsh if self.pencil.hermitian else np.linalg.eigvals
        rates = spectra(arrays.reshape(-1, size, size))
        scores = whole.scores(rates)
        has_zero = np.flatnonzero(self.trivial[batch])
        scores[has_zero, np.abs(rates[has_zero]).argmin(axis=1)] = np.inf
        return scores.min(axis=1), 1e-13 * np.abs(rates).max(axis=1)


def _kept_rows(block: sp.csr_array, start: int, kept: np.ndarray) -> sp.csr_array:
    return kept_entries(block, np.repeat(kept, np.diff(block.indptr)))
