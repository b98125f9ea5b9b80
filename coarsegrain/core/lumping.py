"""Sums of a system's matrices over groups, teleportation included."""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.memory import require_memory
from coarsegrain.core.data import Projector, System
from coarsegrain.linalg.algebra import indicator, laplacian, triple_product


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


def _outer(left: np.ndarray, right: np.ndarray) -> sp.csr_array:
    what = f"teleportation between {len(left):,} groups"
    require_memory(48.0 * len(left) * len(right), what, "ask for fewer groups")
    return sp.csr_array(np.outer(left, right))
