"""`calibrated` on a Laplacian: the quotient graph's edges, with weights fitted to the graph's responses."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.calibration.loads import stiffness_factors, terminal_loads
from coarsegrain.calibration.weights import CLOSE, fitted_links
from coarsegrain.core.data import Reduction
from coarsegrain.core.lumping import mode_averages
from coarsegrain.core.shifts import final_shifts, lumped_shifts, reduced_pencil
from coarsegrain.linalg.algebra import laplacian, scaled
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Selection

ERROR_MEANING = "largest shift of a kept eigenvalue, or share of a kept mode that group averages lose"


def calibrated_laplacian(lumped: Reduction) -> Reduction:
    masses, modes = lumped.projector.weights, kept_modes(lumped)
    assert masses is not None
    # Positive weights cannot give the negative rates that a signed Laplacian may have.
    if lumped.partition.size == lumped.system.graph.size or modes.rates.min(initial=0) < 0:
        return replace(lumped, details={"calibrated": False})
    averages = mode_averages(modes, lumped.system.weights, lumped.partition.labels)
    pencil, labels, projector = lumped.system.pencil, lumped.partition.labels, lumped.projector
    links = scaled(lumped.lumped, -masses)
    loads = terminal_loads(pencil, labels, projector.L, lumped.partition.alone, lumped.seed)
    small, shares = reduced_pencil(lumped, lumped.lumped), masses * (averages**2).sum(axis=1)
    factors = stiffness_factors(pencil, small, labels, projector.L, projector.R, shares, lumped.seed)
    if factors is not None:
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
