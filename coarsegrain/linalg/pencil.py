"""The one eigenproblem, what to ask of it, and its answer. n counts nodes and k eigenpairs.

A *pencil* is a pair of matrices, here K and diag(w), whose generalised eigenproblem is K v = μ diag(w) v.
Every structure states its matrix M in this form:

| M | K | w | λ |
|---|---|---|---|
| A Laplacian | The Laplacian | The nodes' masses | μ |
| A transition matrix P | diag(π) (I − P) | The stationary masses π | 1 − μ |
| A rate matrix Q | −diag(π) Q | π | −μ |

For a reversible chain, K is then symmetric, and is the Laplacian of the fluxes between the states. So graphs
and chains share their solvers and their partitioners. The *rate* μ is also computed directly, and keeps its
relative accuracy where 1 − λ would round to 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import group_sums, renumbered, without_diagonal
from coarsegrain.linalg.bfs import Levels, bfs_levels
from coarsegrain.linalg.blocks import Matrix, is_local, map_rows
from coarsegrain.linalg.cells import Cells
from coarsegrain.linalg.closed_classes import closed_classes
from coarsegrain.linalg.components import LARGE, components, heaviest
from coarsegrain.linalg.factor.laplacian import Factor, factorise, grounded
from coarsegrain.linalg.factor.ordering import Sparsity
from coarsegrain.linalg.outline import searchable
from coarsegrain.linalg.teleportation import NoTeleportation, Teleportation


@dataclass(frozen=True, eq=False)
class Pencil:
    """The eigenproblem K v = μ diag(w) v behind a structure's M = origin · I + sign · diag(w)⁻¹ K.

    The rate μ is what a relative shift is measured on: λ for a graph, 1 − λ for a chain.
    """

    matrix: Matrix
    """K, (n, n), local or sharded."""
    weights: np.ndarray
    """(n,), positive."""
    hermitian: bool
    """K equals its conjugate transpose, up to rounding."""
    leading: Literal["smallest", "largest", "modulus"]
    """Which modes come first: smallest Re μ, largest Re μ, or largest |λ|."""
    conserving: bool = False
    """K is a Laplacian: its rows sum to zero. Its zero modes are trivial."""
    origin: float = 0.0
    sign: float = 1.0
    """With `origin`, it turns a rate into an eigenvalue of M: λ = origin + sign · μ."""
    jumps: tuple[np.ndarray, np.ndarray] | None = None
    """(a, b), each (n,): teleportation, kept apart so that the matrices stay sparse. Then
    K = matrix − a bᵀ, and the system's M and flux lack the terms (a / w) bᵀ and a bᵀ. Algorithms read
    `teleportation` instead."""
    ground: np.ndarray | None = None
    """(n,) each node's link to a ground that is held at 0, if K is a symmetric Laplacian plus this diagonal.
    Such a pencil is not `conserving`, and only a component without a link to ground has a zero mode."""

    @property
    def is_network(self) -> bool:
        """Whether K is a Laplacian, with or without links to ground."""
        return self.conserving or self.ground is not None

    def eigenvalues(self, rates: np.ndarray) -> np.ndarray:
        return self.origin + self.sign * rates

    @cached_property
    def teleportation(self) -> Teleportation:
        """The term that K has beside `matrix`. It is false, and does nothing, if there are no `jumps`."""
        if self.jumps is None:
            return NoTeleportation.of_size(len(self.weights))
        return Teleportation(*self.jumps)

    @property
    def can_be_factored(self) -> bool:
        """Whether `matrix` is in this process, and has an elimination order with little fill-in."""
        return is_local(self.matrix) and not self.sparsity.fills_in

    @cached_property
    def signed(self) -> bool:
        """Whether K has an entry off the diagonal that is positive or complex: a negative link."""
        if self.cells is not None:  # only a network without negative links is cut into cells
            return False
        return self.matrix.dtype.kind == "c" or any(map_rows(self.matrix, _has_positive_link))

    @cached_property
    def sparsity(self) -> Sparsity:
        """The breadth-first levels and the elimination order of a local matrix."""
        return Sparsity(self.matrix, self.hermitian)

    @property
    def levels(self) -> Levels:
        """A breadth-first search of a symmetric matrix. On a cluster it follows only some of the links."""
        return self.sparsity.levels if is_local(self.matrix) else bfs_levels(searchable(self.matrix))

    @cached_property
    def components(self) -> np.ndarray:
        """(n,) the weak component of each node, numbered by first appearance."""
        if self.cells is not None:
            parts = self.cells.components
            return renumbered(parts[self.cells.labels]) if parts.any() else np.zeros(len(self.weights), int)
        if self.hermitian and is_local(self.matrix) and self.matrix.nnz > LARGE and self.matrix.data.all():
            return self.sparsity.levels.labels
        return components(self.matrix, self.hermitian)

    @cached_property
    def grounded(self) -> Factor:
        """The factor of a conserving, local K with a heavy state of each closed class pinned."""
        if self.hermitian:
            return self.factorise(pinned=heaviest(self.components, self.weights))
        return grounded(self.matrix, closed_classes(self.matrix), self.weights, self.sparsity, self.weights)

    def factorise(self, leak: np.ndarray | None = None, pinned: np.ndarray | None = None) -> Factor:
        """The factor of K's links with the row sums `leak` (default 0), and the nodes `pinned` held at 0."""
        return factorise(self.matrix, leak, pinned, self.hermitian, self.sparsity)

    @cached_property
    def cells(self) -> Cells | None:
        """Connected sets of nodes with the links between them, if `adopt_cells` was given any."""
        return None

    def adopt_cells(self, cells: Cells) -> None:
        """Take the cells of a network. Its components and its sums over groups then need no pass over K."""
        vars(self)["cells"] = cells

    def links_between(self, labels: np.ndarray) -> sp.csr_array:
        """(m, m) −Qᵀ K Q off the diagonal: a network's summed links between the groups `labels` (n,)."""
        if self.cells is not None and (owners := self.cells.common(labels)) is not None:
            return without_diagonal(group_sums(self.cells.links, owners))
        return -without_diagonal(group_sums(self.matrix, labels))

    def adopt(self, factor: Factor) -> None:
        """Take a factor that is already at hand as `grounded`."""
        vars(self).update(grounded=factor, sparsity=factor.sparsity)


@dataclass(frozen=True)
class Selection:
    """Which non-trivial eigenpairs to find. Exactly one of the first three is set."""

    count: int | None = None
    """The leading ones; fewer if there are no more."""
    ranks: tuple[int, ...] = ()
    """1 is the leading one and -1 the last."""
    near: tuple[complex, ...] = ()
    """A different eigenpair for each value, the one whose λ is nearest."""
    side: Literal["right", "left"] = "right"
    """Whether the vectors are the right or the left eigenvectors of M."""
    widen: bool = True
    """Let `count` grow rather than cut an eigenspace or a conjugate pair."""
    accuracy: float = 1e-6
    """A mode whose rate may be off by more than this share is left out, with all that rank behind it."""
    optional: bool = False
    """The size chose `count`, so modes that a reduced matrix has no room for do not count as lost."""
    spare: int = 0
    """With `count`: this many modes after those, which need a hundredth of the accuracy."""
    tolerance: float | None = None
    """The relative error of the rates at which the solver of a large graph's Laplacian may stop."""
    start: np.ndarray | None = field(default=None, repr=False, compare=False)
    """(n, j) guesses at the vectors, for an iteration that stops at a `tolerance`."""


@dataclass(frozen=True, eq=False)
class Eigenpairs:
    """The eigenpairs that a `Selection` asked for."""

    values: np.ndarray
    """(k,) eigenvalues λ of M, real where all are. Of a conjugate pair, Im λ > 0 comes first."""
    vectors: np.ndarray
    """(n, k), each of unit 2-norm with its largest component real and positive. The geometry `elimination`
    gives `CellValues` in their place."""
    rates: np.ndarray
    """(k,) the μ of the pencil, which keep their relative accuracy where 1 − λ would not."""
    selection: Selection
    trivial: int = 0
    """The number of zero modes that were skipped."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """For the report: solver, residual, and how many modes were `untrusted`, if any."""
    unresolved: np.ndarray | None = None
    """(n, j) the nearly invariant vectors of the untrusted modes. They can still place the nodes."""
    error: float = 0.0
    """How far the rates may be off, relatively, if the solver stopped at the selection's `tolerance`.
    The vectors' signs are then arbitrary."""
    spare_rates: np.ndarray | None = None
    spare_vectors: np.ndarray | None = None
    """(n, j) the selection's `spare` modes, if it asked for any."""


def _has_positive_link(block: sp.csr_array, start: int) -> bool:
    return bool(np.count_nonzero(block.data > 0) > np.count_nonzero(block.diagonal(start) > 0))
