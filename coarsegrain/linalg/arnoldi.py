"""The block Arnoldi process: an orthonormal basis of a Krylov space, and an operator's projection on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coarsegrain.linalg.chunks import each
from coarsegrain.linalg.orthogonal import orthonormalise


class Arnoldi:
    """Keeps  apply(basis[:used]) = projection[:used + width, :used]ᵀ basis[:used + width],  in rows."""

    def __init__(
        self,
        apply: Callable[[np.ndarray], None],
        start: np.ndarray,
        capacity: int,
        draw: Callable[[int], np.ndarray],
        dtype: Any = float,
        locked: np.ndarray | None = None,
    ) -> None:
        """`apply` overwrites each row of a block with its image. `start` is (width, n), with an even width.

        `draw(k)` gives k random rows, which replace dependent ones. The basis stays orthogonal to the unit
        vector `locked`, and holds `capacity` rows and one more block.
        """
        self.apply, self.draw, self.width, self.used = apply, draw, len(start), 0
        self.fixed = fixed = int(locked is not None)
        self.rows = np.empty((fixed + capacity + self.width, start.shape[1]), dtype)
        self.rows[:fixed], self.basis = locked if fixed else 0, self.rows[fixed:]
        self.projection = np.zeros((capacity + self.width, capacity), dtype)
        self.basis[: self.width] = start
        self.start = orthonormalise(self.rows, fixed, self.width, draw)[fixed:]
        """(width, width) the coefficients of the start's rows in the first block, one to a column."""

    @property
    def full(self) -> bool:
        return self.used + self.width > self.projection.shape[1]

    @property
    def square(self) -> np.ndarray:
        """(used, used) the projected operator."""
        return self.projection[: self.used, : self.used]

    @property
    def coupling(self) -> np.ndarray:
        """(width, used). Times a vector of `square`, it gives the coefficients of the residual."""
        return self.projection[self.used : self.used + self.width, : self.used]

    def step(self, lanczos: bool = False) -> None:
        """Add a block. `lanczos` vouches that it overlaps only the last two, as if Hermitian."""
        low, high, end = self.used, self.used + self.width, self.used + 2 * self.width
        self.basis[high:end] = self.basis[low:high]
        self.apply(self.basis[high:end])
        coefficients = orthonormalise(self.rows, self.fixed + high, self.width, self.draw, lanczos)
        self.projection[:end, low:high], self.used = coefficients[self.fixed :], high

    def restart(self, rotation: np.ndarray, triangle: np.ndarray) -> None:
        """Shrink the basis to the Schur vectors `rotation`, where  square rotation = rotation triangle."""
        used, keep, rows = self.used, len(triangle), np.ascontiguousarray(rotation.T)
        kept = np.vstack([triangle, self.coupling @ rotation])
        self.projection[:] = 0
        self.projection[: len(kept), :keep], self.used = kept, keep

        def rotate(span: slice) -> None:
            self.basis[:keep, span] = rows @ self.basis[:used, span]
            self.basis[keep : len(kept), span] = self.basis[used : used + self.width, span]

        each(rotate, self.basis.shape[1])

    def combined(self, coefficients: np.ndarray) -> np.ndarray:
        """(n, k) basisᵀ coefficients. A real basis is not converted for the sake of complex coefficients."""
        basis = self.basis[: len(coefficients)]
        coefficients = np.ascontiguousarray(coefficients if coefficients.imag.any() else coefficients.real)
        vectors = np.empty((basis.shape[1], coefficients.shape[1]), np.result_type(basis, coefficients))
        parts, out = coefficients.astype(vectors.dtype).view(basis.dtype), vectors.view(basis.dtype)
        each(lambda span: np.matmul(basis[:, span].T, parts, out=out[span]), len(vectors))
        return vectors
