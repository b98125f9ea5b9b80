"""The lowest modes of a real symmetric matrix A, local or sharded, by LOBPCG.

The locally optimal block preconditioned conjugate gradient method (Knyazev 2001, "Toward the optimal
preconditioned eigensolver") keeps a block X of approximate eigenvectors. Each step replaces it by the lowest
Ritz vectors of span(X, D), where the directions D are the preconditioned residuals and the previous step.
That span holds X, so the Ritz values can only fall, and they are upper bounds on the eigenvalues. The block
is always wider than the number of modes, so no copy of a repeated eigenvalue is lost.

Only X is held in double precision. D is single, which slows nothing down and limits no accuracy: each step
projects A afresh, in double precision, on exactly the stored [X, D].
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.chunks import SPAN, each, spans, summed
from coarsegrain.linalg.simd import aligned
from coarsegrain.linalg.spmm import NARROW, WIDE, add_times, inner, products

GUARDS = 2
"""The least number of columns beyond the wanted ones. Without them the last mode has no gap to converge
by."""
PATIENCE = 20
"""A block that still ends inside a cluster of eigenvalues after this many steps is widened. Earlier Ritz
values look clustered when the eigenvalues are not."""
HUGE = 4_000_000
"""From this many nodes on, a column takes so much memory that panels are narrow and blocks are not
widened."""


@dataclass(frozen=True)
class Estimates:
    """What the iteration knows of A's spectrum."""

    values: np.ndarray
    """The block's Ritz values, ascending."""
    wanted: int
    top: float
    """The largest Ritz value so far."""
    step: int


Judge = Callable[[np.ndarray, np.ndarray], tuple[int, np.ndarray]]
"""From Ritz values and residual norms: how many pairs are wanted, and which pairs have converged."""
Preconditioner = Callable[[np.ndarray, slice, Estimates], np.ndarray]
"""From a panel of residuals and its columns in the block: their directions, valid until the next call."""


class Buffers:
    """Single-precision panels that are reused, since fresh memory costs as much as a product."""

    def __init__(self, rows: int) -> None:
        self.rows, self.kept = rows, np.empty(0, np.float32)

    def take(self, count: int, width: int) -> np.ndarray:
        """(count, rows, width), valid until the next call."""
        size = count * self.rows * width
        if len(self.kept) < size:
            self.kept = aligned(1, size, np.float32)[0]
        return self.kept[:size].reshape(count, self.rows, width)


class Iteration:
    """The state of a run. `block` is X, and may be set to guesses beforehand; `values` are its Ritz values.

    The first half of the columns of `directions` holds the residuals, and the second the previous step.
    """

    def __init__(self, matrix: Matrix, null: np.ndarray | None, rng: np.random.Generator) -> None:
        """X stays orthogonal to the unit vector `null`, which A annihilates."""
        self.matrix, self.rng, self.size = matrix, rng, matrix.shape[0]
        self.null = np.zeros(self.size) if null is None else null
        self.block = np.empty((self.size, 0))
        self.top = -np.inf if null is None else 0.0

    def run(
        self, count: int, judge: Judge, preconditioner: Preconditioner, steps: int
    ) -> tuple[np.ndarray, int, np.ndarray]:
        """Improve the block until the judge is content or the steps end.

        Returns the residual norms, and the judge's last answer.
        """
        self._widen(count + GUARDS)
        buffers, has_moved = Buffers(self.size), False
        for step in range(steps + 1):
            width = self.width
            norms, grams = self._residuals()
            wanted, converged = judge(self.values, norms)
            is_done = converged[:wanted].all()
            if (is_done and wanted < width) or step == steps:
                break
            if is_done or (step == PATIENCE and self.size < HUGE and self._ends_in_a_cluster(wanted)):
                self._widen(width + 1)
                has_moved = False
                continue
            first = int(converged.argmin()) // NARROW * NARROW  # whole panels before it are left alone
            known = Estimates(self.values, wanted, self.top, step)
            for columns in spans(width, WIDE if self.size < HUGE else NARROW, first):
                residuals = buffers.take(1, columns.stop - columns.start)[0]
                _copy(residuals, self.directions[:, columns])
                _copy(self.directions[:, columns], preconditioner(residuals, columns, known))
            parts = [slice(first, width)]
            if has_moved:
                parts.append(slice(width + first, 2 * width))
            self._advance(grams, parts)
            has_moved = True
        return norms, wanted, converged

    def _ends_in_a_cluster(self, wanted: int) -> bool:
        last_wanted = self.values[wanted - 1]
        return bool(self.values[-1] - last_wanted < 0.01 * abs(last_wanted))

    def _widen(self, least: int) -> None:
        """Add random columns, up to the next whole panel."""
        old, size = self.block, self.size
        self.width = width = -(-least // NARROW) * NARROW
        what = f"finding {least:,} eigenpairs of {size:,} nodes"
        require_memory((16.0 * width + 150) * size, what, "ask for fewer")
        self.block, self.directions = aligned(size, width), aligned(size, 2 * width, np.float32)
        seed = self.rng.integers(2**62)

        def fill(span: slice) -> None:
            rows = self.block[span]
            np.random.default_rng([seed, span.start]).random(out=rows)
            rows -= 0.5
            rows[:, : old.shape[1]] = old[span]

        each(fill, size)
        self.values = np.zeros(width)
        self._advance(self._residuals()[1], [])

    def _residuals(self) -> tuple[np.ndarray, np.ndarray]:
        """Store A X − X Θ among the directions. Returns its column norms, and [X, A X, null]ᵀ X."""
        width, images = self.width, products(self.matrix, self.block, slice(0, self.width))
        values = np.tile(self.values, (min(SPAN, self.size), 1))

        def measure(span: slice) -> np.ndarray:
            own, errors, sums = self.block[span], images(span), np.zeros((2 * width + 2, width))
            inner(own, own, True, sums[:width])
            inner(own, errors, True, sums[width:-2])
            errors -= own * values[: len(own)]
            _rows(self.directions[span, :width])[:] = _rows(errors.astype(np.float32))
            sums[-2] = self.null[span] @ own
            sums[-1] = np.ones(len(own)) @ np.square(errors, out=errors)
            return sums

        sums = summed(measure, self.size)
        if not np.isfinite(sums[-1]).all():
            raise ConvergenceError("LOBPCG overflowed")
        return np.sqrt(sums[-1]), sums[:-1]

    def _advance(self, grams: np.ndarray, parts: list[slice]) -> None:
        """Replace X by the lowest Ritz vectors of [X, D], where D is these columns of the directions."""
        width = self.width
        gram, stiffness, overlap = self._projections(grams, parts)
        basis = _orthonormal(gram, overlap, width)
        values, vectors = np.linalg.eigh(basis.T @ stiffness @ basis)
        self.values, self.top = values[:width], max(self.top, values[-1])
        mixing = basis @ vectors[:, :width]
        constants = -overlap[None] @ mixing

        def update(span: slice) -> None:
            new = np.zeros_like(self.block[span])
            if parts:
                add_times(self._gathered(span, parts), mixing[width:], new)
                _rows(self.directions[span, width:])[:] = _rows(new.astype(np.float32))
            add_times(self.block[span], mixing[:width], new)
            add_times(self.null[span].reshape(-1, 1), constants, new)
            self.block[span] = new

        each(update, self.size)

    def _projections(
        self, grams: np.ndarray, parts: list[slice]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sᵀ S, Sᵀ A S and nullᵀ S for S = [X, D]. `grams` holds the part that concerns X alone."""
        width, extra = self.width, sum(part.stop - part.start for part in parts)
        total = width + extra
        squares, overlap = np.zeros((2, total, total)), grams[-1]
        squares[:, :width, :width] = grams[:-1].reshape(2, width, width)
        if parts:
            images = products(self.matrix, self.directions, *parts)

            def measure(span: slice) -> np.ndarray:
                own, moves, sums = (
                    self.block[span],
                    self._gathered(span, parts),
                    np.zeros((2 * total + 1, extra)),
                )
                for right, out in ((moves, sums[:total]), (images(span), sums[total:-1])):
                    inner(own, right, False, out[:width])
                    inner(moves, right, True, out[width:])
                with np.errstate(invalid="ignore"):  # an overflow is reported below
                    sums[-1] = self.null[span] @ moves
                return sums

            sums = summed(measure, self.size)
            squares[:, :, width:] = sums[:-1].reshape(2, total, extra)
            overlap = np.r_[overlap, sums[-1]]
        if not np.isfinite(squares).all():
            raise ConvergenceError("LOBPCG overflowed")
        gram, stiffness = np.triu(squares) + np.triu(squares, 1).mT
        return gram, stiffness, overlap

    def _gathered(self, span: slice, parts: list[slice]) -> np.ndarray:
        """These rows of D, in double precision."""
        moves = self.directions[span]
        if sum(part.stop - part.start for part in parts) < moves.shape[1]:
            moves = np.hstack([_rows(moves[:, part]) for part in parts]).view(np.float32)
        return moves.astype(float)


def _rows(panel: np.ndarray) -> np.ndarray:
    """A view with one item for each row. NumPy copies such items far faster than short rows."""
    return panel.view(f"V{panel.shape[1] * panel.itemsize}")


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    each(lambda span: np.copyto(_rows(target[span]), _rows(source[span])), len(source))


def _orthonormal(gram: np.ndarray, overlap: np.ndarray, width: int) -> np.ndarray:
    """Coefficients of an orthonormal basis of [X, D] less the null vector, without D's redundant columns."""
    lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    gram = gram - np.outer(overlap, overlap)
    basis = np.empty((len(gram), 0))
    for part in np.split(np.diag(1 / lengths), [width], axis=1):
        part = part - basis @ (basis.T @ gram @ part)
        squares, axes = np.linalg.eigh(part.T @ gram @ part)
        kept = squares > 1e-11  # the rounding of a Gram matrix would dominate a shorter axis
        basis = np.c_[basis, part @ (axes[:, kept] / np.sqrt(squares[kept]))]
    if basis.shape[1] < width:
        raise ConvergenceError("the block of LOBPCG lost its rank")
    return basis
