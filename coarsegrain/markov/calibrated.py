"""The calibrated chain: a fit of the flux between groups, held to the Chapman–Kolmogorov test."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from coarsegrain.markov.calibration import Fates, JointDistributions, Timescales, fitted_setting
from coarsegrain.markov.chapman_kolmogorov import FEW_GROUPS
from coarsegrain.markov.flux_scaling import FluxScaling, PeriodicFluxScaling
from coarsegrain.markov.lumping import Lumping

MOST_PERIODIC_PAIRS = 1000
MOST_DENSE_GROUPS = 2000
NOTABLE_MEMORY = 0.01
"""From this total variation between the trajectories and the full chain, its timescales are no target."""
NOTABLE_SHARE = 0.1
"""From this share of the states in groups without mass, their fates are fitted."""
SLOWEST_SHARE = 0.25
"""Of the modes, for a second fit. Without joint distributions, the faster ones can spoil the short times."""
SHORTENINGS = (1, 0.7, 0.45, 0.25)


@dataclass(frozen=True, eq=False)
class Calibration:
    matrix: sp.csr_array
    """P̃ or Q̃: the lumped matrix itself if no fit did better."""
    modes: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The indices of the fitted modes."""
    timescale_errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    current_factor: float = 1.0
    memory: float = 0.0
    """How far the trajectories contradict the full chain, if the fit followed them."""


def calibration(lumping: Lumping) -> Calibration:
    """The fit, to fewer modes and shortened if need be, until it does better than plain lumping in the test.

    The test starts from the stationary masses, so the misfit of the fates of states without mass is added
    to it. It trusts the full chain, so it has no say where a trajectory contradicts that.
    """
    family = FluxScaling(lumping.lumped)
    if not family.adjustable:
        return Calibration(lumping.matrix)
    if lumping.test.period > 1 and family.count <= MOST_PERIODIC_PAIRS:
        family = PeriodicFluxScaling(lumping.lumped)
    joints = JointDistributions(lumping, family) if lumping.size <= FEW_GROUPS else None
    memory = joints.memory if joints and joints.memory > NOTABLE_MEMORY else 0.0
    descent = lumping.descent if lumping.size <= MOST_DENSE_GROUPS else None
    has_descent = descent and descent.passing[lumping.labels].mean() > NOTABLE_SHARE
    fates = Fates(lumping, family, descent) if descent and has_descent else None

    def error(setting: np.ndarray, matrix: sp.csr_array) -> float:
        return lumping.error(matrix) + (fates(setting).cost if fates else 0)

    for share, shortenings in ((1, SHORTENINGS),) if joints else ((1, (1,)), (SLOWEST_SHARE, SHORTENINGS)):
        timescales = Timescales(lumping, family, 0 if memory else share)
        modes = timescales.modes
        aims = timescales if len(modes) else None, joints, fates
        fitted = fitted_setting(family, [aim for aim in aims if aim])
        for length in shortenings if fitted.any() else ():
            setting = family.feasible(length * fitted)
            matrix = family.matrix(setting)
            if memory or error(setting, matrix) < error(0 * setting, lumping.matrix):
                misfit = timescales.measured(setting)[-1] if len(modes) else np.empty(0)
                return Calibration(matrix, modes, np.expm1(-misfit), float(np.exp(setting[-1])), memory)
    return Calibration(lumping.matrix)
