"""Sums of a system's matrices over groups, teleportation included."""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.memory import require_memory
from coarsegrain.core.data import Projector, System
from coarsegrain.linalg.algebra import indicator, laplacian, scaled, triple_product
from coarsegrain.linalg.chunks import summed
from coarsegrain.linalg.pencil import Eigenpairs


def lumped(system: System, projector: Projector) -> sp.csr_array:
    """L M R*, (m, m)."""
    reduced = triple_product(projector.L, system.matrix, projector.R)
    if jumps := system.pencil.jumps:
        return reduced + _outer(projector.L @ (jumps[0] / system.weights), projector.R.conj() @ jumps[1])
    if system.pencil.conserving and system.pencil.origin == 0:
        rows_kept = np.allclose(projector.R.sum(axis=0), 1, rtol=1e-12, atol=0)
        # The diagonal would be what is left when the heavy weights inside a group cancel.
        return laplacian(reduced, -1) if rows_kept else reduced
    return reduced


def flux_between(system: System, labels: np.ndarray) -> sp.csr_array:
    """Qᵀ F Q, (m, m): the total weight, or stationary flux, from each group to each."""
    groups = indicator(labels).T
    total = triple_product(groups, system.flux, groups)
    if jumps := system.pencil.jumps:
        return total + _outer(groups @ jumps[0], groups @ jumps[1])
    return total


def mode_averages(modes: Eigenpairs, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(m, k) the group averages of a symmetric pencil's modes, each at unit weighted norm beforehand."""
    left = modes.selection.side == "left"
    return _unit_averages(modes.vectors / weights[:, None] if left else modes.vectors, weights, labels)


def lost_shares(columns: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(k,) the share of each real column's squared weighted norm that its group averages lose."""
    held = np.bincount(labels, weights) @ _unit_averages(columns, weights, labels) ** 2
    return np.maximum(1 - held, 0) * columns.any(axis=0)


def _unit_averages(columns: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    squares = summed(lambda span: weights[span] @ np.square(columns[span], dtype=float), len(weights))
    shares = scaled(indicator(labels), weights / np.bincount(labels, weights)[labels])
    return shares.T @ columns / np.sqrt(squares.clip(1e-300))


def _outer(left: np.ndarray, right: np.ndarray) -> sp.csr_array:
    what = f"teleportation between {len(left):,} groups"
    require_memory(48.0 * len(left) * len(right), what, "ask for fewer groups")
    return sp.csr_array(np.outer(left, right))
