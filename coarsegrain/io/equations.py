"""A network's matrix as a solver's equations give it, brought back to its symmetric form.

Two habits spoil the symmetry of a conduction matrix K. A Dirichlet boundary is imposed by replacing the rows
of its nodes with those of the identity. And a state-space model divides each row by its node's mass, which
gives diag(w)⁻¹ K. Neither changes the network, so both are undone here.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import (
    absolute_row_sums,
    averaged,
    diagonal,
    plus_diagonal,
    scaled,
    without_diagonal,
    without_zeros,
)
from coarsegrain.linalg.blocks import Matrix, is_local, transposed
from coarsegrain.linalg.components import components
from coarsegrain.linalg.eigen.balancing import detailed_balance
from coarsegrain.linalg.symmetry import asymmetry

SYMMETRIC = 1e-12
"""The asymmetry that arithmetic explains. A much larger one would pass a real drift for none."""
WIDEST_MASSES = 1e6
"""The largest ratio of two masses. A graded mesh stays below it. A drift also acts like masses, which grow
exponentially along it, and with a much wider ratio most of its nodes would count for nothing."""


@dataclass(frozen=True, eq=False)
class Equations:
    """A matrix diag(masses)⁻¹ `symmetric`, apart from the rows and columns of its fixed nodes."""

    symmetric: Matrix
    """(n, n), with nothing in the rows and columns of the fixed nodes."""
    is_fixed: np.ndarray
    """(n,) the nodes whose equation involves no other node."""
    masses: np.ndarray | None = None
    """(n,) if the rows were divided by any. Their mean is 1 in each component."""


def symmetric_form(matrix: Matrix, is_symmetric: bool) -> Equations | None:
    """The symmetric matrix behind a real `matrix` (n, n), or None if there is none.

    A fixed node is held at 0, so its column adds nothing to any equation, and is dropped.
    """
    centre = diagonal(matrix)
    links = plus_diagonal(matrix, -centre)
    is_alone = absolute_row_sums(links) == 0
    # Nodes that merely lack links, as a plain Laplacian may have them, make no boundary.
    has_boundary = centre[is_alone].any() or (
        not is_symmetric and absolute_row_sums(transposed(links))[is_alone].any()
    )
    is_fixed = is_alone & has_boundary
    if is_fixed.any():
        is_free = np.where(is_fixed, 0.0, 1.0)
        matrix = without_zeros(scaled(matrix, is_free, is_free))
    if is_symmetric:
        return Equations(matrix, is_fixed)
    if (symmetric := _if_symmetric(matrix, SYMMETRIC)) is not None:
        return Equations(symmetric, is_fixed)
    if not is_local(matrix) or (masses := _masses(matrix)) is None:
        return None
    # The masses are products along paths, so they carry the rounding of many entries.
    symmetric = _if_symmetric(scaled(matrix, masses), 1e3 * SYMMETRIC)
    return None if symmetric is None else Equations(symmetric, is_fixed, masses)


def _if_symmetric(matrix: Matrix, tolerance: float) -> Matrix | None:
    reverse = transposed(matrix)
    return averaged(matrix, reverse) if asymmetry(matrix, reverse) <= tolerance else None


def _masses(matrix: sp.csr_array) -> np.ndarray | None:
    """(n,) the w with wᵢ |Mᵢⱼ| = wⱼ |Mⱼᵢ|, if there are such."""
    links = abs(without_diagonal(matrix))
    parts = components(links, False)
    logs = detailed_balance(links, parts)
    if logs is None or logs.min() < -np.log(WIDEST_MASSES):
        return None
    masses = np.exp(logs)
    return masses / (np.bincount(parts, masses) / np.bincount(parts))[parts]
