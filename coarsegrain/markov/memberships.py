"""Soft memberships of a chain's hard groups."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.data import Reduction
from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.pencil import Eigenpairs

MOST_DENSE_GROUPS = 32
OWN_LEAD = 1e-6
"""How far a state's membership of its own group leads all others, at least."""


def soft_memberships(reduction: Reduction) -> sp.csr_array | None:
    """(n, m), non-negative with rows that sum to 1, and largest in each state's own group."""
    system, modes, labels = reduction.system, reduction.geometry.modes, reduction.partition.labels
    size = reduction.partition.size
    if modes and system.classes is None and size <= min(len(modes.values) + 1, MOST_DENSE_GROUPS):
        return sp.csr_array(
            _slow_part(labels, real_modes(modes, system.weights, size - 1)[0], system.weights)
        )
    if not isinstance(system.matrix, sp.csr_array):
        return None
    members = indicator(labels)
    moves = system.matrix.maximum(0) @ members
    totals = moves.sum(axis=1)
    away = np.where(totals > 0, 0.5 - OWN_LEAD, 0)
    return scaled(members, 1 - away) + scaled(moves, away / np.where(totals > 0, totals, 1))


def real_modes(
    modes: Eigenpairs, weights: np.ndarray, count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) real columns that span the first `count` modes as functions of the state, and their rates."""
    vectors, rates = modes.vectors[:, :count], modes.rates[:count]
    if modes.selection.side == "left":
        vectors = vectors / (weights / weights.max())[:, None]
        vectors = vectors / np.abs(vectors).max(axis=0)
    columns = [
        (index, part)
        for index, rate in enumerate(rates)
        if not (rate.imag and rate.conjugate() in rates[:index])
        for part in ((np.real, np.imag) if rate.imag else (np.real,))
    ]
    real = np.array([part(vectors[:, index]) for index, part in columns]).reshape(-1, len(weights))
    return real.T, rates[[index for index, _ in columns]]


def whitened(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The orthonormal columns nearest to the centred ones, under `weights` that sum to 1."""
    columns = columns - weights @ columns
    columns /= np.maximum(np.sqrt(weights @ columns**2), 1e-150)
    values, vectors = np.linalg.eigh(columns.T @ (columns * weights[:, None]))
    vectors, values = vectors[:, values > 1e-10], values[values > 1e-10]
    return columns @ (vectors / np.sqrt(values) @ vectors.T)


def _slow_part(labels: np.ndarray, modes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each group's indicator projected on the slow modes, as in PCCA+, then clipped and renormalised."""
    weights, states = weights / weights.sum(), np.arange(len(labels))
    basis = whitened(modes, weights)
    soft = basis @ (scaled(indicator(labels), weights).T @ basis).T + np.bincount(labels, weights)
    np.maximum(soft, 0, out=soft)
    own = soft[states, labels]
    soft[states, labels] = 0
    soft[states, labels] = np.maximum(own, soft.max(axis=1) * (1 + OWN_LEAD) + OWN_LEAD)
    return soft / soft.sum(axis=1, keepdims=True)
