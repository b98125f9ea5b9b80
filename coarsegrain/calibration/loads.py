"""Loads on the full network, and its responses to them averaged over the groups."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.calibration.weights import RESOLVED, Responses
from coarsegrain.linalg.algebra import indicator
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import centred, potentials

MOST_LOADS = 256
"""Beyond this many nodes that stay alone, random combinations of their loads are matched."""


def stiffness_factors(
    pencil: Pencil,
    small: Pencil,
    labels: np.ndarray,
    means: sp.csr_array,
    sums: sp.csr_array,
    shares: np.ndarray,
    seed: int,
) -> np.ndarray | None:
    """(m,) one factor for each divided component that no kept mode reaches: how much too stiff it responds.

    The loads are random ones, smoothed by two solves. `shares` (m,) is each group's share of the modes.
    """
    if pencil.signed or not pencil.components.any():
        return None
    parts = small.components
    idle = (np.bincount(parts, shares) < 1e-6) & (np.bincount(parts) > 1)
    if not idle.any():
        return None
    weights = pencil.weights[:, None]
    fields = np.random.default_rng(seed).standard_normal((len(labels), 4)) * idle[parts[labels], None]
    fields = centred(pencil, fields)
    for _ in range(3):
        currents = weights * fields
        fields = potentials(pencil, currents)
        sizes = np.bincount(pencil.components, np.abs(fields).sum(axis=1)).clip(1e-300)[
            pencil.components, None
        ]
        currents, fields = currents / sizes, fields / sizes
    currents, averages = sums @ currents, means @ fields
    found, true, held, whole = (
        np.bincount(parts, each.sum(axis=1))
        for each in (
            currents * potentials(small, currents),
            currents * averages,
            small.weights[:, None] * averages**2,
            sums @ (weights * fields**2),
        )
    )
    known = idle & (held > RESOLVED * whole) & (found > 0) & (true > 0)
    return np.divide(found, true, out=np.ones(len(idle)), where=known)[parts]


def terminal_loads(
    pencil: Pencil, labels: np.ndarray, means: sp.csr_array, alone: np.ndarray | None, seed: int
) -> Responses | None:
    """A unit of current into each node that stays alone, and out of all those of its component evenly.

    The potentials at those nodes give every effective resistance between them.
    """
    if alone is None:
        return None
    parts = pencil.components[alone]
    alone, parts = (each[np.bincount(parts)[parts] > 1] for each in (alone, parts))
    if not len(alone):
        return None
    rng = np.random.default_rng(seed)
    currents = (
        np.eye(len(alone)) if len(alone) <= MOST_LOADS else rng.standard_normal((len(alone), MOST_LOADS))
    )
    currents -= (indicator(parts).T @ currents)[parts] / np.bincount(parts)[parts, None]
    sources, averages = np.zeros((2, means.shape[0], currents.shape[1]))
    sources[labels[alone]] = currents
    for columns in spans(currents.shape[1], 16):
        loads = np.zeros((len(labels), columns.stop - columns.start))
        loads[alone] = currents[:, columns]
        averages[:, columns] = means @ potentials(pencil, loads)
    peaks = np.abs(averages).max(axis=0)
    return Responses(sources / peaks, averages / peaks)
