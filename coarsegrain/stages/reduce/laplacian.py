"""`calibrated` on a Laplacian: the quotient graph's edges, with weights fitted to the graph's responses."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.calibration.loads import GroupedNetwork, smooth_responses, terminal_resistances
from coarsegrain.calibration.network import Network
from coarsegrain.calibration.rates import CLOSE
from coarsegrain.calibration.weights import STEADY_LOADS, mode_weights, rescaled_where_idle
from coarsegrain.core.data import Reduction, System
from coarsegrain.core.lumping import mode_averages
from coarsegrain.core.shifts import final_shifts, lumped_shifts
from coarsegrain.linalg.algebra import scaled
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Selection

ERROR_MEANING = "largest shift of a kept eigenvalue, or share of a kept mode that group averages lose"


def calibrated_laplacian(lumped: Reduction) -> Reduction:
    system, partition, modes = lumped.system, lumped.partition, kept_modes(lumped)
    unchanged = replace(lumped, details={"calibrated": False})
    # Positive weights cannot give the negative rates that a signed Laplacian may have.
    if partition.size == system.graph.size or modes.rates.min(initial=0) < 0:
        return unchanged
    full = GroupedNetwork(system.pencil, partition.labels)
    averages = mode_averages(modes, system.weights, partition.labels)
    resistances = terminal_resistances(full, partition.alone, lumped.seed)
    rescaled = rescaled_where_idle(full, averages, lumped.seed)
    if not (resistances or rescaled) and _is_already_right(lumped, full.masses @ averages**2):
        return unchanged
    network = rescaled or full.quotient
    steady = smooth_responses(full, STEADY_LOADS, np.random.default_rng(lumped.seed))
    weights, fitted = mode_weights(network, modes.rates, averages, resistances, steady, lumped.seed)
    if not len(weights) or not (len(fitted) or resistances or steady or rescaled):
        return unchanged
    details = {"calibrated": True, "fitted_modes": fitted + 1}
    return replace(lumped, matrix=reduced_matrix(system, network, weights), details=details)


def reduced_matrix(system: System, network: Network, weights: np.ndarray) -> sp.csr_array:
    """The small network as the system states its own: divided by the masses, and with the input's sign."""
    return sp.csr_array(scaled(network.stiffness(weights), system.pencil.sign / network.masses))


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
