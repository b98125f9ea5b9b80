"""The block Arnoldi process: an orthonormal basis of a Krylov space, and an operator's projection on it.

The Krylov space of an operator A and a block of vectors X is spanned by X, A X, A² X, and so on. It soon
holds good approximations to A's extreme eigenvectors, and to functions of A applied to X. Each step applies A
to the newest block, and makes the result orthonormal to all before it. The coefficients of that step are the
entries of A in the basis, so the small projected matrix costs nothing more.

A block, unlike one vector, finds several copies of a repeated eigenvalue. When the basis is full, `restart`
keeps only the wanted Schur vectors (Stewart 2001, "A Krylov–Schur algorithm for large eigenproblems").
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from coarsegrain.linalg.chunks import each
from coarsegrain.linalg.orthogonal import orthonormalise


class Arnoldi:
    """A growing basis, whose vectors are the rows of `basis`.

    At all times  apply(basis[:used]) = projection[:used + width, :used]ᵀ basis[:used + width].

    Args:
        apply: Overwrites each row of a block (width, n) with its image.
        start: (width, n) the first block. The width must be even.
        capacity: The most rows that `used` may reach. The basis holds one block more.
        draw: `draw(k)` gives (k, n) random rows, which replace dependent ones.
        dtype: The type of the basis, real or complex.
        locked: (n,) a unit vector to which the basis stays orthogonal.
    """

    def __init__(
        self,
        apply: Callable[[np.ndarray], None],
        start: np.ndarray,
        capacity: int,
        draw: Callable[[int], np.ndarray],
        dtype: Any = float,
        locked: np.ndarray | None = None,
    ) -> None:
        self.apply, self.draw = apply, draw
        self.width, size = start.shape
        self.used = 0
        self.fixed = 0 if locked is None else 1
        self.rows = np.empty((self.fixed + capacity + self.width, size), dtype)
        """The locked vector, if there is one, and then the basis."""
        if locked is not None:
            self.rows[0] = locked
        self.basis = self.rows[self.fixed :]
        self.projection = np.zeros((capacity + self.width, capacity), dtype)
        self.basis[: self.width] = start
        self.start = orthonormalise(self.rows, self.fixed, self.width, draw)[self.fixed :]
        """(width, width) the coefficients of the start's rows in the first block, one to a column."""

    @property
    def full(self) -> bool:
        """Whether there is no room for another `step`."""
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
        """Add a block. `lanczos` promises that it overlaps only the last two, as for a Hermitian operator."""
        low, high, end = self.used, self.used + self.width, self.used + 2 * self.width
        self.basis[high:end] = self.basis[low:high]
        self.apply(self.basis[high:end])
        coefficients = orthonormalise(self.rows, self.fixed + high, self.width, self.draw, lanczos)
        self.projection[:end, low:high] = coefficients[self.fixed :]
        self.used = high

    def restart(self, rotation: np.ndarray, triangle: np.ndarray) -> None:
        """Shrink the basis to k Schur vectors, and the newest block.

        `rotation` is (used, k) with orthonormal columns, `triangle` is (k, k), and
        square @ rotation = rotation @ triangle.
        """
        used, keep = self.used, len(triangle)
        rows = np.ascontiguousarray(rotation.T)
        kept = np.vstack([triangle, self.coupling @ rotation])
        self.projection[:] = 0
        self.projection[: len(kept), :keep] = kept
        self.used = keep

        def rotate(span: slice) -> None:
            self.basis[:keep, span] = rows @ self.basis[:used, span]
            self.basis[keep : len(kept), span] = self.basis[used : used + self.width, span]

        each(rotate, self.basis.shape[1])

    def combined(self, coefficients: np.ndarray) -> np.ndarray:
        """(n, k) the vectors that have these `coefficients` (j, k) in the first j rows of the basis."""
        basis = self.basis[: len(coefficients)]
        coefficients = np.ascontiguousarray(coefficients if coefficients.imag.any() else coefficients.real)
        vectors = np.empty((basis.shape[1], coefficients.shape[1]), np.result_type(basis, coefficients))
        # Seen as real, a complex column is two columns. So a real basis need not be converted.
        parts, out = coefficients.astype(vectors.dtype).view(basis.dtype), vectors.view(basis.dtype)
        each(lambda span: np.matmul(basis[:, span].T, parts, out=out[span]), len(vectors))
        return vectors
