"""LOBPCG (Knyazev 2001) for the lowest modes of a real symmetric matrix, local or sharded.

Only the block X is held in double precision. Search directions D are single, which slows nothing down and
limits no accuracy: each step projects A afresh, in double precision, on exactly the stored [X, D].
"""

from collections.abc import Callable

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.chunks import SPAN, each, spans, summed
from coarsegrain.linalg.eigen.preconditioners import Buffers, Estimates, Preconditioner
from coarsegrain.linalg.simd import aligned
from coarsegrain.linalg.spmm import NARROW, WIDE, add_times, inner, products

Judge = Callable[[np.ndarray, np.ndarray], tuple[int, np.ndarray]]
"""From Ritz values and residual norms: how many pairs are wanted, and which pairs have converged."""

GUARDS = 2
PATIENCE = 20
"""A block that still ends inside a cluster of eigenvalues after this many steps is widened."""
HUGE = 4_000_000
"""From this many nodes on, panels are narrow, to save memory."""


class Iteration:
    def __init__(
        self,
        matrix: Matrix,
        null: np.ndarray | None,
        support: np.ndarray | None,
        rng: np.random.Generator,
        fold: float = np.inf,
    ) -> None:
        """X stays orthogonal to the unit vector `null`, which A annihilates, and zero outside `support`.

        The spectrum is folded at `fold`: an eigenvalue above it ranks as its mirror image below.
        """
        self.fold = fold
        self.matrix, self.support, self.rng, self.size = matrix, support, rng, matrix.shape[0]
        self.null = np.zeros(self.size) if null is None else null
        self.block, self.top = np.empty((self.size, 0)), -np.inf if null is None else 0.0

    def run(
        self, count: int, judge: Judge, at_step: Callable[[int], Preconditioner], steps: int
    ) -> np.ndarray:
        """Improve `values` and `block` until the judge is content or the steps end. Gives the residuals."""
        self._grow(count + GUARDS)
        buffers, moving = Buffers(self.size), 0
        for step in range(steps + 1):
            width = self.width
            norms, grams = self._residuals()
            if not np.isfinite(norms).all():
                raise ConvergenceError("LOBPCG overflowed")
            wanted, converged = judge(keys := self.folded(self.values), norms)
            if (converged[:wanted].all() and wanted < width) or step == steps:
                break
            crowded = keys[-1] - keys[wanted - 1] < 0.01 * abs(keys[wanted - 1])
            if converged[:wanted].all() or (crowded and step == PATIENCE and self.size < HUGE):
                self._grow(width + 1)
                moving = 0
                continue
            first = int(converged.argmin()) // NARROW * NARROW
            known = Estimates(keys, wanted, self.top, step, self.fold, self.values > self.fold)
            for columns in spans(width, WIDE if self.size < HUGE else NARROW, first):
                residuals = buffers.take(1, columns.stop - columns.start)[0]
                _copy(residuals, self.directions[:, columns])
                _copy(self.directions[:, columns], at_step(step)(residuals, columns, known))
            parts = [slice(first, width)] + [slice(width + first, 2 * width)] * moving
            self._advance(grams, parts)
            moving = 1
        return norms

    def folded(self, values: np.ndarray) -> np.ndarray:
        return np.minimum(values, 2 * self.fold - values)

    def _grow(self, least: int) -> None:
        """Widen the block with random columns."""
        old, size = self.block, self.size
        self.width = width = -(-least // NARROW) * NARROW
        require_memory(
            (16.0 * width + 150) * size, f"finding {least:,} eigenpairs of {size:,} nodes", "ask for fewer"
        )
        self.block, self.directions = aligned(size, width), aligned(size, 2 * width, np.float32)
        seed = self.rng.integers(2**62)

        def fill(span: slice) -> None:
            rows = self.block[span]
            np.random.default_rng([seed, span.start]).random(out=rows)
            rows -= 0.5
            rows[:, : old.shape[1]] = old[span]
            if self.support is not None:
                rows *= self.support[span, None]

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
            sums[-2], sums[-1] = self.null[span] @ own, np.ones(len(own)) @ np.square(errors, out=errors)
            return sums

        sums = summed(measure, self.size)
        return np.sqrt(sums[-1]), sums[:-1]

    def _advance(self, grams: np.ndarray, parts: list[slice]) -> None:
        """Replace X by the lowest Ritz vectors of [X, D], where D is these columns of the directions."""
        width, extra = self.width, sum(part.stop - part.start for part in parts)
        total = width + extra
        squares = np.zeros((2, total, total))
        squares[:, :width, :width], overlap = grams[:-1].reshape(2, width, width), grams[-1]

        def gathered(span: slice) -> np.ndarray:
            moves = self.directions[span]
            if extra < moves.shape[1]:
                moves = np.hstack([_rows(moves[:, part]) for part in parts]).view(np.float32)
            return moves.astype(float)

        if parts:
            images = products(self.matrix, self.directions, *parts)

            def measure(span: slice) -> np.ndarray:
                own, moves, sums = self.block[span], gathered(span), np.zeros((2 * total + 1, extra))
                for right, out in ((moves, sums[:total]), (images(span), sums[total:-1])):
                    inner(own, right, False, out[:width])
                    inner(moves, right, True, out[width:])
                with np.errstate(invalid="ignore"):  # an overflow is reported below
                    sums[-1] = self.null[span] @ moves
                return sums

            sums = summed(measure, self.size)
            squares[:, :, width:], overlap = sums[:-1].reshape(2, total, extra), np.r_[overlap, sums[-1]]
        if not np.isfinite(squares).all():
            raise ConvergenceError("LOBPCG overflowed")
        gram, stiffness = np.triu(squares) + np.triu(squares, 1).mT
        basis = _orthonormal(gram, overlap, width)
        values, vectors = np.linalg.eigh(basis.T @ stiffness @ basis)
        lowest = np.argsort(self.folded(values), kind="stable")[:width]
        self.values, self.top = values[lowest], max(self.top, values[-1])
        mixing = basis @ vectors[:, lowest]
        constants = -overlap[None] @ mixing

        def update(span: slice) -> None:
            new = np.zeros_like(self.block[span])
            if parts:
                add_times(gathered(span), mixing[width:], new)
                _rows(self.directions[span, width:])[:] = _rows(new.astype(np.float32))
            add_times(self.block[span], mixing[:width], new)
            add_times(self.null[span].reshape(-1, 1), constants, new)
            self.block[span] = new

        each(update, self.size)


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
        kept = squares > 1e-11
        basis = np.c_[basis, part @ (axes[:, kept] / np.sqrt(squares[kept]))]
    if basis.shape[1] < width:
        raise ConvergenceError("the block of LOBPCG lost its rank")
    return basis
