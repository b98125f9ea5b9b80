"""Sums of a system's matrices over groups, teleportation included."""

from typing import cast
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.core.data import Projector, System
from coarsegrain.linalg.algebra import group_sums, indicator, laplacian, plus_diagonal, scaled, triple_product
from coarsegrain.linalg.cells import CellValues
from coarsegrain.linalg.pencil import Eigenpairs

_last_flux: WeakKeyDictionary[System, tuple[np.ndarray, sp.csr_array]] = WeakKeyDictionary()
"""The evaluators and the result all ask for the same groups' flux, and each answer takes a pass over F."""


def lumped(system: System, projector: Projector, labels: np.ndarray | None = None) -> sp.csr_array:
    """L M R*, (m, m). The groups' `labels` (n,) can save a pass over M."""
    if labels is not None and system.pencil.cells is not None and _averages_groups(projector, labels):
        assert projector.weights is not None
        reduced = scaled(system.pencil.links_between(labels), -system.pencil.sign / projector.weights)
    else:
        reduced = triple_product(projector.L, system.matrix, projector.R)
    jumps = system.pencil.teleportation.divided(system.weights)
    reduced = jumps.projected(projector.L, projector.R).added_to(reduced)
    pencil = system.pencil
    if not pencil.is_network or pencil.origin != 0:
        return reduced
    keeps_row_sums = np.allclose(projector.R.sum(axis=0), 1, rtol=1e-12, atol=0)
    if not keeps_row_sums:
        return reduced
    # The diagonal is rebuilt from the row sums. As it stands, it is what is left when heavy weights cancel.
    reduced = laplacian(reduced, -1)
    if pencil.ground is None:
        return reduced
    return plus_diagonal(reduced, pencil.sign * (projector.L @ (pencil.ground / pencil.weights)))


def _averages_groups(projector: Projector, labels: np.ndarray) -> bool:
    """Whether R = Qᵀ, and L is the structure's own partner for it."""
    right = projector.R
    return projector.weights is not None and right.nnz == len(labels) and bool((right.data == 1).all())


def flux_between(system: System, labels: np.ndarray) -> sp.csr_array:
    """Qᵀ F Q, (m, m): the total weight, or stationary flux, from each group to each."""
    if system not in _last_flux or not np.array_equal(_last_flux[system][0], labels):
        total = group_sums(system.flux, labels)
        if jumps := system.pencil.teleportation:
            groups = indicator(labels).T
            total = jumps.projected(groups, groups).added_to(total)
        _last_flux[system] = labels.astype(np.int32), total
    return _last_flux[system][1].copy()


def mode_averages(
    modes: Eigenpairs, weights: np.ndarray, labels: np.ndarray, spare: bool = False
) -> np.ndarray:
    """(m, k) the group averages of a symmetric pencil's modes, each at unit weighted norm beforehand.

    Args:
        modes: The pencil's k modes.
        weights: (n,) its masses.
        labels: (n,) each node's group.
        spare: Add a column for each of the spare modes, if there are any.
    """
    blocks = [modes.vectors]
    if spare and modes.spare_vectors is not None:
        blocks.append(modes.spare_vectors)
    if isinstance(modes.vectors, CellValues):
        columns = np.hstack([cast(CellValues, block).averages for block in blocks])
        return CellValues(modes.vectors.cells, columns).on_groups(labels, weights)
    if modes.selection.side == "left":
        blocks = [block / weights[:, None] for block in blocks]
    return np.hstack(parallel_map(lambda block: _unit_averages(block, weights, labels), blocks))


def lost_shares(columns: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(k,) the share of each real column's squared weighted norm that its group averages lose.

    Args:
        columns: (n, k).
        weights: (n,) those of the norm and of the averages.
        labels: (n,) each node's group.
    """
    held = np.bincount(labels, weights) @ _unit_averages(columns, weights, labels) ** 2
    return np.maximum(1 - held, 0) * columns.any(axis=0)


def _unit_averages(columns: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    totals = np.bincount(labels, weights)
    sums, squares = np.zeros((len(totals), columns.shape[1])), np.zeros(columns.shape[1])
    _add_up(columns, weights, labels, sums, squares)
    return sums / totals[:, None] / np.sqrt(squares.clip(1e-300))


@kernel(fastmath=True)
def _add_up(
    columns: np.ndarray, weights: np.ndarray, labels: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> None:
    for node in range(len(labels)):
        group = np.uint32(labels[node])
        for column in range(len(squares)):
            term = weights[node] * columns[node, column]
            sums[group, column] += term
            squares[column] += term * columns[node, column]
