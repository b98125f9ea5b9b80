"""A contracted graph, and the field on it that stands for the preserved modes.

With stiffness A = K + diag(ground) and loads B = A X₀, where X₀ holds the modes at unit energy, the field Z
is constant on groups and minimises tr(Zᵀ A Z) subject to Bᵀ Z = I. That minimum, less the number of modes,
bounds the sum of the relative shifts of the slowest eigenvalues. It is what merging and polishing lower.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.multilevel.contraction import members_of, quotient

ROWS_PER_PIECE = 1 << 14
LOST = 1e-7
"""A mode that keeps less than this share of its response is given up, rather than divided by."""


@dataclass(eq=False)
class Level:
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
    """(m,) original nodes in each."""
    classes: np.ndarray
    hints: np.ndarray
    """(m,) for each node, the best partner found so far, or itself."""

    @property
    def size(self) -> int:
        return len(self.degrees)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """What the kernels take."""
        return self.links.indptr, self.links.indices, self.links.data, self.degrees, self.field

    @property
    def energy(self) -> float:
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
    rows = max(ROWS_PER_PIECE, -(-count // most) if most else 0)
    return [slice(start, min(start + rows, count)) for start in range(0, count, rows)]


def inverse_response(response: np.ndarray) -> np.ndarray:
    """Γ = H⁻¹ for H = Bᵀ A⁻¹ B, bounded where a mode is lost."""
    values, vectors = np.linalg.eigh(response)
    return (vectors / np.maximum(values, LOST * max(values[-1], LOST))) @ vectors.T


def relax(level: Level, sweeps: int) -> None:
    """Improve the field by Gauss-Seidel sweeps, then take the best one in the span of its columns."""
    field, gram = level.field, level.gram.astype(level.field.dtype)
    for _ in range(sweeps):
        for rows in pieces(level.size):
            _pull(*level.arrays, level.ground, rows.start, level.loads[rows] @ gram, True)

    def products(rows: slice) -> np.ndarray:
        forces = np.zeros_like(field[rows])
        _pull(*level.arrays, level.ground, rows.start, forces, False)
        return np.array([-forces.T @ field[rows], level.loads[rows].T @ field[rows]], np.float64)

    energies, overlaps = np.sum(parallel_map(products, pieces(level.size)), axis=0)
    solved = np.linalg.pinv(energies + energies.T, rcond=1e-12, hermitian=True) @ (2 * overlaps.T)
    level.gram = inverse_response(overlaps @ solved)
    mixing = (solved @ level.gram).astype(field.dtype)

    def mix(rows: slice) -> None:
        field[rows] = field[rows] @ mixing

    parallel_map(mix, pieces(level.size))


@kernel(fastmath=True)
def _pull(indptr, indices, weights, degrees, field, ground, first, forces, settle):  # type: ignore[no-untyped-def]
    """forces −= A Z on the rows from `first`. With `settle`, each node in turn yields to what is left."""
    modes = field.shape[1]
    for row in range(len(forces)):
        node = first + row
        for entry in range(indptr[node], indptr[node + 1]):
            other, weight = np.uint32(indices[entry]), weights[entry]
            for mode in range(modes):
                forces[row, mode] += weight * (field[other, mode] - field[node, mode])
        give = 1 / degrees[node]
        for mode in range(modes):
            forces[row, mode] -= ground[node] * field[node, mode]
            if settle:
                field[node, mode] += give * forces[row, mode]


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
