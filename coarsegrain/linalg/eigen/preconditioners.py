"""Approximate inverses of a symmetric A, which turn a panel of residuals into search directions."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import scaled
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.simd import aligned
from coarsegrain.linalg.spmm import Sweep

COARSEST = 150
START_SIZE = 900
DAMPING = 3.0, 1.15
"""Of two Jacobi sweeps that together make a Chebyshev smoother."""
STRONG = 0.1
"""A link is strong if it has this share of its row's strongest."""
FAINTEST = 1e-13
"""Smaller diagonal entries, of a matrix of norm 1, are raised to this. Their inverses would swamp all."""
GROWTH = 1e9
"""How much a filter may favour the lowest mode over the highest of the block, in single precision."""


@dataclass(frozen=True)
class Estimates:
    """What the iteration knows of A's spectrum."""

    values: np.ndarray
    """The block's Ritz values, ascending."""
    wanted: int
    top: float
    """The largest Ritz value so far."""
    step: int
    fold: float
    mirrored: np.ndarray
    """Which of the `values` are the mirror images, about the `fold`, of values above it."""


class Preconditioner(Protocol):
    def __call__(self, residuals: np.ndarray, columns: slice, known: Estimates) -> np.ndarray:
        """The directions for a panel of residuals, valid until the next call."""


class Buffers:
    """Panels that are reused, since fresh memory costs as much as a sweep."""

    def __init__(self, rows: int) -> None:
        self.rows, self.kept = rows, np.empty(0, np.float32)

    def take(self, count: int, width: int) -> np.ndarray:
        size = count * self.rows * width
        if len(self.kept) < size:
            self.kept = aligned(1, size, np.float32)[0]
        return self.kept[:size].reshape(count, self.rows, width)


class Polynomial:
    """Chebyshev steps on (A − θ) t = r, with each column's own θ: a spectral filter, applied to residuals.

    A Laplacian with an uneven diagonal is scaled by it, and its steps then mostly undo that unevenness.
    """

    def __init__(self, matrix: Matrix, diagonal: np.ndarray | None, degree: int = 10) -> None:
        """`diagonal` is that of a Laplacian, or None. `degree` is the least for an uneven one."""
        self.degree = degree
        self.laplacian = diagonal is not None
        diagonal = None if diagonal is None else np.maximum(diagonal, FAINTEST)
        self.least = 0.0 if diagonal is None or diagonal.max() < 2 * np.median(diagonal) else diagonal.min()
        self.mean = 0.0 if diagonal is None else diagonal.mean()
        self.top = np.inf if diagonal is None else 2 * diagonal.max()
        self.sweep = Sweep(matrix, 1 / diagonal if diagonal is not None and self.least else None)
        self.buffers = Buffers(matrix.shape[0])

    def __call__(self, residuals: np.ndarray, columns: slice, known: Estimates) -> np.ndarray:
        shift, low, high, degree = (self._scaled if self.least else self._plain)(known.values[columns], known)
        sides = np.where(known.mirrored[columns], -1, 1)
        shift = np.where(sides < 0, 2 * known.fold - shift, shift)
        middle, half = sides * (high + low) / 2, (high - low) / 2
        current, previous = self.buffers.take(2, residuals.shape[1])
        self.sweep.begin(current, residuals, 1 / middle)
        ratio = half / middle
        for step in range(degree - 1):
            following = 1 / (2 * middle / half - ratio)
            momentum, ratio = following * ratio, following
            keep = -momentum if step else 0.0
            self.sweep(current, previous, residuals, keep, 1 + momentum, 2 * following / half, shift)
            current, previous = previous, current
        return current

    def _plain(self, values: np.ndarray, known: Estimates) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Damp everything above the block, for as many steps as single precision can bear."""
        bottom, last = 0.0 if self.laplacian else known.values[0], known.values[-1]
        top = min(known.top + 0.03 * (known.top - bottom), self.top)
        top = 2 * known.fold - last if known.fold < np.inf else top
        span = max(top - last, 1e-3 * (top - bottom), 1e-30)
        gap = max(last - known.values[known.wanted - 1], 1e-6 * span)
        useful = max(1.8 * np.sqrt(span / gap), 6)
        bearable = np.log(GROWTH) / np.arccosh(1 + 2 * max(last - bottom, gap) / span)
        # The first, short filters find the top of the spectrum. Whatever lies above it grows, and is seen.
        degree = int(max(min(useful, bearable, 80 if known.fold < np.inf else 4 * known.step**2, 80), 2))
        low = np.maximum(last - values, span / degree**2 / 2)
        return values, low, low + span, degree

    def _scaled(self, values: np.ndarray, known: Estimates) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """The spectrum of D⁻¹ A lies in [0, 2]. A shift must not push it far below 0."""
        degree = min(max(self.degree, known.step - 15), 60)
        depth = 16 / degree**2  # reached first by the lowest mode on light nodes, or by the null vector
        lowest = min(known.values[0], self.least)  # Fiedler's bound, while the Ritz value is far too high
        shift = np.minimum(values, min(lowest + depth * self.least, depth * self.mean))
        return shift, np.full(len(values), 3 / degree**2), np.full(len(values), 2.0), degree


class Multigrid:
    """A V-cycle of smoothed aggregation (Vaněk, Mandel and Brezina 1996) for a Laplacian."""

    def __init__(self, matrix: sp.csr_array, null: np.ndarray) -> None:
        """`null` is the positive vector that A annihilates, or nearly."""
        size, diagonal = matrix.shape[0], np.maximum(matrix.diagonal(), FAINTEST)
        self.buffers, self.coarser, self.inverse = Buffers(size), None, None
        self.small = matrix if size <= START_SIZE else None
        if size <= COARSEST:
            roots = np.sqrt(diagonal)
            inverse = np.linalg.pinv(matrix.toarray() / roots / roots[:, None], 1e-9, hermitian=True)
            self.inverse = inverse / roots / roots[:, None] * (size > 1)
            return
        damping = 1 / (_spectral_radius(matrix, diagonal) * diagonal)
        self.smooth = Sweep(matrix, damping)
        self.subtract = Sweep(self.smooth.matrix)
        groups = _aggregates(matrix, diagonal)
        coarse_null = np.sqrt(np.bincount(groups, null**2))
        steps = np.arange(size + 1, dtype=np.int32)
        spread = sp.csr_array((null / coarse_null[groups], groups, steps), (size, len(coarse_null)))
        rough = matrix @ spread
        # Smoothing the interpolation pays on a mesh. Where nodes touch many groups it fills the next matrix.
        terms = np.diff(matrix.indptr) @ np.diff(rough.indptr).astype(float) ** 2
        if terms < 150 * matrix.nnz or len(coarse_null) ** 2 < matrix.nnz:
            spread = spread - scaled(rough, 4 / 3 * damping)
            rough = matrix @ spread
        gather = spread.T.tocsr()
        coarse = gather @ rough
        del rough
        self.spread, self.gather = Sweep(spread), Sweep(gather)
        self.coarser = Multigrid(coarse, coarse_null)
        self.coarse_buffers = Buffers(len(coarse_null))

    def coarse_modes(self, count: int) -> np.ndarray:
        """(n, ≤ count) float32: the slowest modes of a small level, interpolated."""
        if self.coarser is None or self.small is not None:
            assert self.small is not None
            return np.linalg.eigh(self.small.toarray())[1][
                :, 1 : min(count, self.small.shape[0] // 4) + 1
            ].astype(np.float32)
        return self.spread.matrix @ self.coarser.coarse_modes(count)

    def __call__(self, residuals: np.ndarray, columns: slice, known: Estimates) -> np.ndarray:
        if self.coarser is None:
            return (self.inverse @ residuals).astype(np.float32)
        width = residuals.shape[1]
        (current, other), (coarse,) = self.buffers.take(2, width), self.coarse_buffers.take(1, width)
        self.smooth.begin(other, residuals, DAMPING[0])
        self.smooth(other, current, residuals, own=1.0, gain=DAMPING[1])
        self.subtract(current, other, residuals)
        self.gather(other, coarse, gain=-1.0)
        self.spread(self.coarser(coarse, columns, known), current, keep=1.0, gain=-1.0)
        self.smooth(current, other, residuals, own=1.0, gain=DAMPING[1])
        self.smooth(other, current, residuals, own=1.0, gain=DAMPING[0])
        return current


def _spectral_radius(matrix: sp.csr_array, diagonal: np.ndarray) -> float:
    """Of D⁻¹ A, roughly and from above."""
    vector = np.random.default_rng(0).random(len(diagonal)) - 0.5
    for _ in range(6):
        previous, vector = vector, matrix @ vector / diagonal
    return 1.15 * float(np.sqrt((vector**2 @ diagonal) / (previous**2 @ diagonal)))


def _aggregates(matrix: sp.csr_array, diagonal: np.ndarray) -> np.ndarray:
    """(n,) a group for each node: a root with its strong neighbours."""
    from pyamg.aggregation import standard_aggregation

    sizes, lengths = np.abs(matrix.data), np.diff(matrix.indptr)
    sizes[matrix.indices == np.repeat(np.arange(len(diagonal), dtype=np.int32), lengths)] = 0
    strongest = np.maximum.reduceat(sizes, matrix.indptr[:-1])
    strong = sp.csr_array(
        (sizes >= STRONG * np.repeat(strongest, lengths), matrix.indices, matrix.indptr), copy=True
    )
    strong.eliminate_zeros()
    members = standard_aggregation(strong)[0].tocsr()
    groups = np.zeros(len(diagonal), np.int32)
    groups[np.diff(members.indptr) > 0] = members.indices
    return groups
