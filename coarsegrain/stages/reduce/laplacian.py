"""`calibrated` on a Laplacian: the quotient graph's edges, with weights fitted to the graph's responses."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.data import Reduction
from coarsegrain.core.lumping import mode_averages
from coarsegrain.core.shifts import final_shifts, lumped_shifts, reduced_pencil
from coarsegrain.linalg.algebra import indicator, laplacian, scaled
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Selection
from coarsegrain.linalg.potentials import centred, potentials
from coarsegrain.markov.responses import CLOSE, RESOLVED, Responses, fitted_links

ERROR_MEANING = "largest shift of a kept eigenvalue, or share of a kept mode that group averages lose"
MOST_LOADS = 256
"""Beyond this many nodes that stay alone, random combinations of their loads are matched."""


def calibrated_laplacian(lumped: Reduction) -> Reduction:
    masses, modes = lumped.projector.weights, kept_modes(lumped)
    assert masses is not None
    # Positive weights cannot give the negative rates that a signed Laplacian may have.
    if lumped.partition.size == lumped.system.graph.size or modes.rates.min(initial=0) < 0:
        return replace(lumped, details={"calibrated": False})
    averages = mode_averages(modes, lumped.system.weights, lumped.partition.labels)
    links, loads = scaled(lumped.lumped, -masses), _loads(lumped)
    if (factors := _factors_without_modes(lumped, masses * (averages**2).sum(axis=1))) is not None:
        links = scaled(links, factors)
    elif not loads and _is_already_right(lumped, masses @ averages**2):
        return replace(lumped, details={"calibrated": False})
    links, fitted = fitted_links(links, masses, modes.rates, averages, loads, lumped.seed)
    if not links.nnz or not (len(fitted) or loads or factors is not None):
        return replace(lumped, details={"calibrated": False})
    details = {"calibrated": True, "fitted_modes": fitted + 1}
    return replace(lumped, matrix=sp.csr_array(scaled(laplacian(links), 1 / masses)), details=details)


def _is_already_right(lumped: Reduction, held: np.ndarray) -> bool:
    """As it is where the modes sit on nodes that are groups of their own."""
    if lumped.geometry.modes is None or held.min(initial=1) < 1 - 10 * CLOSE:
        return False
    return bool(lumped_shifts(lumped).relative.max(initial=0) < CLOSE)


def laplacian_error(reduction: Reduction) -> float:
    """A mode that the reduced graph lacks counts as wholly lost."""
    modes, masses = kept_modes(reduction), reduction.projector.weights
    assert masses is not None
    held = masses @ mode_averages(modes, reduction.system.weights, reduction.partition.labels) ** 2
    moved = final_shifts(reduction, modes).relative
    moved = np.where(moved < 1e300, moved, 1.0)
    return float(np.maximum(moved, 1 - held).max(initial=0))


def kept_modes(reduction: Reduction) -> Eigenpairs:
    """The geometry's modes or, if it has none, the leading ones: one for every five groups, and up to 20."""
    selection = Selection(min(20, -(reduction.partition.size // -5)))
    return reduction.geometry.modes or find_modes(reduction.system.pencil, selection, seed=reduction.seed)


def _factors_without_modes(reduction: Reduction, shares: np.ndarray) -> np.ndarray | None:
    """(m,) one factor for each divided component that no kept mode reaches: how much too stiff it responds.

    The loads are random ones, smoothed by two solves. `shares` (m,) is each group's share of the modes.
    """
    pencil = reduction.system.pencil
    if pencil.signed or not pencil.components.any():
        return None
    small = reduced_pencil(reduction, reduction.lumped)
    parts = small.components
    idle = (np.bincount(parts, shares) < 1e-6) & (np.bincount(parts) > 1)
    if not idle.any():
        return None
    labels, weights = reduction.partition.labels, pencil.weights[:, None]
    fields = (
        np.random.default_rng(reduction.seed).standard_normal((len(labels), 4)) * idle[parts[labels], None]
    )
    fields = centred(pencil, fields)
    for _ in range(3):
        currents = weights * fields
        fields = potentials(pencil, currents)
        sizes = np.bincount(pencil.components, np.abs(fields).sum(axis=1)).clip(1e-300)[
            pencil.components, None
        ]
        currents, fields = currents / sizes, fields / sizes
    currents, averages = reduction.projector.R @ currents, reduction.projector.L @ fields
    found, true, held, whole = (
        np.bincount(parts, each.sum(axis=1))
        for each in (
            currents * potentials(small, currents),
            currents * averages,
            small.weights[:, None] * averages**2,
            reduction.projector.R @ (weights * fields**2),
        )
    )
    known = idle & (held > RESOLVED * whole) & (found > 0) & (true > 0)
    return np.divide(found, true, out=np.ones(len(idle)), where=known)[parts]


def _loads(reduction: Reduction) -> Responses | None:
    """A unit of current into each node that stays alone, and out of all those of its component evenly.

    The potentials at those nodes give every effective resistance between them.
    """
    alone, pencil, labels = reduction.partition.alone, reduction.system.pencil, reduction.partition.labels
    if alone is None:
        return None
    parts = pencil.components[alone]
    alone, parts = (each[np.bincount(parts)[parts] > 1] for each in (alone, parts))
    if not len(alone):
        return None
    rng = np.random.default_rng(reduction.seed)
    currents = (
        np.eye(len(alone)) if len(alone) <= MOST_LOADS else rng.standard_normal((len(alone), MOST_LOADS))
    )
    currents -= (indicator(parts).T @ currents)[parts] / np.bincount(parts)[parts, None]
    sources, averages = np.zeros((2, reduction.partition.size, currents.shape[1]))
    sources[labels[alone]] = currents
    for columns in spans(currents.shape[1], 16):
        loads = np.zeros((len(labels), columns.stop - columns.start))
        loads[alone] = currents[:, columns]
        averages[:, columns] = reduction.projector.L @ potentials(pencil, loads)
    peaks = np.abs(averages).max(axis=0)
    return Responses(sources / peaks, averages / peaks)
