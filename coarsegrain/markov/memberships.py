"""Soft memberships of a chain's hard groups: (n, m), with rows that sum to 1 and peak in the own group.

The indicator of a metastable set lies nearly in the span of the slow modes. Its projection on them is smooth,
and falls from 1 to 0 across the barrier, as the memberships of PCCA+ do (Deuflhard and Weber 2005). Where
there are too few modes for that, a state's next step tells which groups it borders on.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.pencil import Eigenpairs
from coarsegrain.markov.modes import real_modes, whitened

MOST_DENSE_GROUPS = 32
"""Memberships by modes are dense, so more groups would take much memory."""
OWN_LEAD = 1e-6
"""How far a state's membership of its own group leads all others, at least. It must exceed rounding."""


def by_modes(labels: np.ndarray, modes: Eigenpairs, weights: np.ndarray) -> sp.csr_array:
    """Each group's indicator projected on the slow modes, as in PCCA+, then clipped and renormalised.

    Args:
        labels: (n,) the groups 0..m-1.
        modes: The chain's leading modes, of which the first m − 1 are used.
        weights: (n,) those of the chain's pencil.

    Returns:
        (n, m) memberships, most of which are not 0.
    """
    weights, states = weights / weights.sum(), np.arange(len(labels))
    basis = whitened(real_modes(modes, weights, int(labels.max()))[0], weights)
    soft = basis @ (scaled(indicator(labels), weights).T @ basis).T + np.bincount(labels, weights)
    np.maximum(soft, 0, out=soft)
    own = soft[states, labels]
    soft[states, labels] = 0
    soft[states, labels] = np.maximum(own, soft.max(axis=1) * (1 + OWN_LEAD) + OWN_LEAD)
    return sp.csr_array(soft / soft.sum(axis=1, keepdims=True))


def by_steps(labels: np.ndarray, matrix: sp.csr_array) -> sp.csr_array:
    """Half a state's own group, and half the groups that it steps to.

    Args:
        labels: (n,) the groups 0..m-1.
        matrix: (n, n) P or Q.

    Returns:
        (n, m) memberships, about as sparse as the matrix.
    """
    members = indicator(labels)
    moves = matrix.maximum(0) @ members
    totals = moves.sum(axis=1)
    away = np.where(totals > 0, 0.5 - OWN_LEAD, 0)
    return scaled(members, 1 - away) + scaled(moves, away / np.where(totals > 0, totals, 1))
