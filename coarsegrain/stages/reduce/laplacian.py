"""`calibrated` on a Laplacian: the quotient graph's edges, with weights fitted to the graph's responses."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.data import Reduction
from coarsegrain.core.lumping import mode_averages
from coarsegrain.core.shifts import final_shifts
from coarsegrain.linalg.algebra import indicator, laplacian, scaled
from coarsegrain.linalg.chunks import spans
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Selection
from coarsegrain.linalg.potentials import potentials
from coarsegrain.markov.responses import Responses, fitted_links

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
    summed, loads = scaled(lumped.lumped, -masses), _loads(lumped)
    links, fitted = fitted_links(summed, masses, modes.rates, averages, loads, lumped.seed)
    if not links.nnz or not (len(fitted) or loads):
        return replace(lumped, details={"calibrated": False})
    details = {"calibrated": True, "fitted_modes": fitted + 1}
    return replace(lumped, matrix=sp.csr_array(scaled(laplacian(links), 1 / masses)), details=details)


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
    return Responses(sources, averages)
