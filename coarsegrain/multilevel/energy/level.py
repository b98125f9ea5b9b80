"""A contracted graph, and the objective that merging and polishing lower.

Read the graph as a network of springs. Its *stiffness* is A = K + diag(ground), the Laplacian plus a weak tie
of each node to zero, and the *energy* of a displacement z is zᵀ A z. Let the k columns of X be the modes,
each of energy 1, and let B = A X be the *loads* that hold them in place.

The *field* Z, (n, k), stands in for X. It is constant on each group, and has the least energy tr(Zᵀ A Z) for
which Bᵀ Z = I. That condition says that the error Z − X has no part along the modes. So with Γ = Zᵀ A Z, the
energy of the error is Γ − I, and the Ritz values on the span of Z exceed the eigenvalues by relative amounts
that sum to at most about tr Γ − k. The reduced matrix has all constant vectors to choose from, and so does no
worse for the slowest modes.

Lagrange's condition for the minimum is A Z = B Γ, with Γ = (Bᵀ A⁻¹ B)⁻¹. It involves only the contracted A
and the summed B. So a level needs nothing of the finer ones.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.linalg.chunks import spans
from coarsegrain.multilevel.contraction import members_of, quotient

ROWS_PER_PIECE = 1 << 14
"""The rows in one task: few enough that temporaries stay in the cache, and enough to be worth a thread."""
LOST = 1e-7
"""A mode that keeps less than this share of its response is given up, rather than divided by. Single
precision resolves no smaller share."""


@dataclass(eq=False)
class Level:
    """A graph of m nodes, each a group of the original nodes, with the field of k modes on it."""

    links: sp.csr_array
    """(m, m) edge weights, with no diagonal."""
    ground: np.ndarray
    """(m,) a weak tie of each node to zero, which makes A definite."""
    degrees: np.ndarray
    """(m,) the diagonal of A."""
    loads: np.ndarray
    """(m, k) B."""
    field: np.ndarray
    """(m, k) Z, which relaxation changes in place."""
    gram: np.ndarray
    """(k, k) Γ = Zᵀ A Z. The optimal field solves A Z = B Γ."""
    counts: np.ndarray
    """(m,) the number of original nodes in each."""
    classes: np.ndarray
    """(m,) only nodes of one class may merge."""
    hints: np.ndarray
    """(m,) for each node, the best partner found so far, or itself."""

    @property
    def size(self) -> int:
        return len(self.degrees)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The links as CSR arrays, the degrees and the field, as the kernels take them."""
        return self.links.indptr, self.links.indices, self.links.data, self.degrees, self.field

    @property
    def energy(self) -> float:
        """tr Γ, the objective. It is k if the groups lose nothing."""
        return float(np.trace(self.gram))

    def stiffness(self) -> np.ndarray:
        """A, dense. Rounding makes the two sums of an edge differ, at times by more than the ground."""
        links = self.links.toarray().astype(np.float64)
        links = (links + links.T) / 2
        return np.diag(links.sum(axis=1) + self.ground) - links

    def leading(self, modes: int) -> Level:
        """The level for the first few modes alone."""
        if modes >= len(self.gram):
            return self
        loads, field = (np.ascontiguousarray(each[:, :modes]) for each in (self.loads, self.field))
        return replace(self, loads=loads, field=field, gram=self.gram[:modes, :modes])


def pieces(count: int, most: int | None = None) -> list[slice]:
    """Ranges of `count` rows to work on side by side, and no more than `most` of them."""
    rows = ROWS_PER_PIECE if most is None else max(ROWS_PER_PIECE, math.ceil(count / most))
    return spans(count, rows)


def inverse_response(response: np.ndarray) -> np.ndarray:
    """Γ = H⁻¹ for H = Bᵀ A⁻¹ B, bounded where a mode is lost."""
    values, vectors = np.linalg.eigh(response)
    return (vectors / np.maximum(values, LOST * max(values[-1], LOST))) @ vectors.T


def relax(level: Level, sweeps: int) -> None:
    """Bring the level's field and Γ nearer to their optimum, in place.

    Gauss–Seidel sweeps on A Z = B Γ remove the local errors that a contraction leaves. They break Bᵀ Z = I,
    so the field is then replaced by the best one in the span of its columns.
    """
    field, gram = level.field, level.gram.astype(level.field.dtype)
    for _ in range(sweeps):
        for rows in pieces(level.size):
            _pull(*level.arrays, level.ground, rows.start, level.loads[rows] @ gram, True)

    def products(rows: slice) -> np.ndarray:
        """These rows' terms of Zᵀ A Z and of Bᵀ Z."""
        forces = np.zeros_like(field[rows])
        _pull(*level.arrays, level.ground, rows.start, forces, False)
        return np.array([-forces.T @ field[rows], level.loads[rows].T @ field[rows]], np.float64)

    energies, overlaps = np.sum(parallel_map(products, pieces(level.size)), axis=0)
    # In that span, A⁻¹ B is Z (Zᵀ A Z)⁻¹ Zᵀ B.
    solved = np.linalg.pinv(energies + energies.T, rcond=1e-12, hermitian=True) @ (2 * overlaps.T)
    level.gram = inverse_response(overlaps @ solved)
    mixing = (solved @ level.gram).astype(field.dtype)

    def mix(rows: slice) -> None:
        field[rows] = field[rows] @ mixing

    parallel_map(mix, pieces(level.size))


@kernel(fastmath=True)
def _pull(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    field: np.ndarray,
    ground: np.ndarray,
    first: int,
    forces: np.ndarray,
    settle: bool,
) -> None:
    """forces −= A Z, on the rows from `first`. With `settle`, each node in turn then yields to what is left.

    The product is summed from differences along the links, so a nearly flat field loses no digits.
    """
    modes = field.shape[1]
    for row in range(len(forces)):
        node = first + row
        for entry in range(indptr[node], indptr[node + 1]):
            other, weight = np.uint32(indices[entry]), weights[entry]
            for mode in range(modes):
                forces[row, mode] += weight * (field[other, mode] - field[node, mode])
        compliance = 1 / degrees[node]
        for mode in range(modes):
            forces[row, mode] -= ground[node] * field[node, mode]
            if settle:
                field[node, mode] += compliance * forces[row, mode]


def contracted(level: Level, labels: np.ndarray) -> Level:
    """The level whose nodes are the groups 0..m-1 of `labels` (int32).

    Links, ground and loads add up. The field is averaged by degree, and is not yet relaxed.
    """
    starts, members = members_of(labels)
    links = quotient(level.links, labels, (starts, members))
    ground = np.bincount(labels, level.ground)
    degrees = ground + links @ np.ones(len(ground))

    def combined(shares: np.ndarray, values: np.ndarray) -> np.ndarray:
        return csr_view(shares[members].astype(values.dtype), members, starts, level.size) @ values

    loads = combined(np.ones(level.size), level.loads)
    field = combined(level.degrees / np.bincount(labels, level.degrees)[labels], level.field)
    counts = np.bincount(labels, level.counts).astype(np.int32)
    firsts = members[starts[:-1]]
    classes, hints = level.classes[firsts], labels[level.hints[firsts]]
    return Level(links, ground, degrees, loads, field, level.gram, counts, classes, hints)
