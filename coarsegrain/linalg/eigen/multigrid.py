"""A preconditioner for the Laplacian of a mesh: a V-cycle of smoothed aggregation.

Jacobi sweeps remove the part of an error that varies between neighbours. What is left is smooth, so a smaller
graph, whose nodes are groups of neighbours, can represent it, and the same is done there. One cycle is so an
approximate inverse whose quality does not depend on the mesh's size (Vaněk, Mandel and Brezina 1996,
"Algebraic multigrid by smoothed aggregation").
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import scaled
from coarsegrain.linalg.eigen.chebyshev import FAINTEST
from coarsegrain.linalg.eigen.lobpcg_iteration import Buffers
from coarsegrain.linalg.spmm import Sweep

COARSEST = 150
"""A level of up to this many nodes is inverted densely. Smaller levels cost more in calls than in work."""
START_SIZE = 900
"""The first level of up to this many nodes gives guesses at the modes, by LAPACK. A larger one would take
longer than the steps that it saves, and a smaller one cannot represent thirty modes."""
DAMPING = 3.0, 1.15
"""Of two Jacobi sweeps that together make a Chebyshev smoother for the upper three quarters of the
spectrum."""
STRONG = 0.1
"""A link is strong if it has this share of its row's strongest. With less, groups span weak links, across
which smooth vectors jump. With more, groups get small and the levels many."""
SMOOTHING_WORK = 150
"""Smoothing the interpolation may cost this many operations an entry. Meshes stay below it. Beyond it nodes
touch many groups, and the next level would be denser than this one."""


class Multigrid:
    """One level of the hierarchy, which holds the coarser ones."""

    def __init__(self, matrix: sp.csr_array, null: np.ndarray) -> None:
        """`null` (n,) is the positive vector that the matrix annihilates, or nearly."""
        size, diagonal = matrix.shape[0], np.maximum(matrix.diagonal(), FAINTEST)
        self.small = matrix if size <= START_SIZE else None
        self.coarser: Multigrid | None = None
        if size <= COARSEST:
            self.inverse = _dense_inverse(matrix, diagonal)
            return
        damping = 1 / (_spectral_radius(matrix, diagonal) * diagonal)
        self.smooth = Sweep(matrix, damping)
        self.subtract = Sweep(self.smooth.matrix)
        groups = _aggregates(matrix.indptr, matrix.indices, matrix.data)
        coarse_null = np.sqrt(np.bincount(groups, null**2))
        steps = np.arange(size + 1, dtype=np.int32)
        spread = sp.csr_array((null / coarse_null[groups], groups, steps), (size, len(coarse_null)))
        images = matrix @ spread
        work = np.diff(matrix.indptr) @ np.diff(images.indptr).astype(float) ** 2
        if work < SMOOTHING_WORK * matrix.nnz or len(coarse_null) ** 2 < matrix.nnz:
            spread = spread - scaled(images, 4 / 3 * damping)
            images = matrix @ spread
        gather = spread.T.tocsr()
        coarse = gather @ images
        del images
        self.spread, self.gather = Sweep(spread), Sweep(gather)
        self.coarser = Multigrid(coarse, coarse_null)
        self.buffers, self.coarse_buffers = Buffers(size), Buffers(len(coarse_null))

    def cycle(self, residuals: np.ndarray) -> np.ndarray:
        """About A⁻¹ R for a single-precision panel R, valid until the next call."""
        if self.coarser is None:
            return (self.inverse @ residuals).astype(np.float32)
        width = residuals.shape[1]
        current, other = self.buffers.take(2, width)
        coarse = self.coarse_buffers.take(1, width)[0]
        self.smooth.begin(other, residuals, DAMPING[0])
        self.smooth(other, current, residuals, own=1.0, gain=DAMPING[1])
        self.subtract(current, other, residuals)
        self.gather(other, coarse, gain=-1.0)
        self.spread(self.coarser.cycle(coarse), current, keep=1.0, gain=-1.0)
        self.smooth(current, other, residuals, own=1.0, gain=DAMPING[1])
        self.smooth(other, current, residuals, own=1.0, gain=DAMPING[0])
        return current

    def coarse_modes(self, count: int, skip: int) -> np.ndarray:
        """(n, at most count) the slowest modes of a small level after the first `skip`, interpolated."""
        if self.small is None:
            assert self.coarser is not None
            return self.spread.matrix @ self.coarser.coarse_modes(count, skip)
        vectors = np.linalg.eigh(self.small.toarray())[1]
        count = min(count, len(vectors) // 4)  # faster modes of the level are not the fine graph's
        return vectors[:, skip : skip + count].astype(np.float32)


def _dense_inverse(matrix: sp.csr_array, diagonal: np.ndarray) -> np.ndarray:
    if len(diagonal) == 1:  # its one entry may be all rounding
        return np.zeros((1, 1))
    roots = np.sqrt(diagonal)
    inverse = np.linalg.pinv(matrix.toarray() / roots / roots[:, None], 1e-9, hermitian=True)
    return inverse / roots / roots[:, None]


def _spectral_radius(matrix: sp.csr_array, diagonal: np.ndarray) -> float:
    """Of D⁻¹ A, roughly and from above: a few steps of the power method, and a margin."""
    vector = np.random.default_rng(0).random(len(diagonal)) - 0.5
    for _ in range(6):
        previous, vector = vector, matrix @ vector / diagonal
    return 1.15 * float(np.sqrt((vector**2 @ diagonal) / (previous**2 @ diagonal)))


@kernel
def _aggregates(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray) -> np.ndarray:
    """(n,) a group for each node, numbered from 0.

    A node whose strong neighbours are all still free founds a group with them. Each other node had a
    neighbour in a group, and joins the one that it is most strongly linked to. Nodes without a link share
    group 0, so that every level is smaller than the last.
    """
    size, count = len(indptr) - 1, 0
    founded = np.full(size, -1, np.int32)
    for node in range(size):
        if founded[node] >= 0:
            continue
        entries = range(indptr[node], indptr[node + 1])
        strongest = 0.0
        for entry in entries:
            if indices[entry] != node:
                strongest = max(strongest, abs(data[entry]))
        is_free = strongest > 0
        for entry in entries:
            if abs(data[entry]) >= STRONG * strongest and founded[indices[entry]] >= 0:
                is_free = False
        if is_free:
            for entry in entries:
                if abs(data[entry]) >= STRONG * strongest:
                    founded[indices[entry]] = count
            founded[node] = count
            count += 1

    groups = np.maximum(founded, np.int32(0))
    for node in range(size):
        if founded[node] >= 0:
            continue
        strongest = 0.0
        for entry in range(indptr[node], indptr[node + 1]):
            if founded[indices[entry]] >= 0 and abs(data[entry]) > strongest:
                strongest, groups[node] = abs(data[entry]), founded[indices[entry]]
    return groups
