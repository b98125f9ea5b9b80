"""The calibrated chain: a fit of the flux between groups, held to the Chapman–Kolmogorov test."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, takewhile

import numpy as np
import scipy.sparse as sp

from coarsegrain.calibration.weights import fitted_links
from coarsegrain.linalg.algebra import within_classes
from coarsegrain.linalg.components import components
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
SHARES = (1, 0.25, 0)
"""Of the modes, for one fit after another. Without joint distributions, the faster spoil the short times."""
SHORTENINGS = (0.7, 0.45, 0.25)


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
    """The fit, shortened if need be until it does better than plain lumping in the test.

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

    diffusive = not (joints or fates) and lumping.test.period == 1 and _is_graph_of_regions(lumping)

    def error(setting: np.ndarray, matrix: sp.csr_array) -> float:
        return lumping.error(matrix) + (fates(setting).cost if fates else 0)

    def fit(share: float) -> np.ndarray:
        aim = timescales if share == 1 else Timescales(lumping, family, share)
        start = _by_responses(lumping, family, aim.modes) if diffusive and len(aim.modes) else plain
        aims = aim if len(aim.modes) else None, joints, fates
        return fitted_setting(family, [each for each in aims if each], start)

    plain, timescales = np.zeros(family.count), Timescales(lumping, family, 0 if memory else 1)
    fits = chain(map(fit, (1,) if joints else SHARES), [plain])
    lumped_error = error(plain, lumping.matrix)
    for setting in map(family.feasible, takewhile(np.any, _path(fits))):
        matrix, modes = family.matrix(setting), timescales.modes
        if memory or error(setting, matrix) < lumped_error:
            misfit = timescales.measured(setting)[-1] if len(modes) else np.empty(0)
            return Calibration(matrix, modes, np.expm1(-misfit), float(np.exp(setting[-1])), memory)
    return Calibration(lumping.matrix)


def _path(settings: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Each setting, and steps from it towards the next."""
    yield (former := next(settings))
    for setting in settings:
        yield from (setting + length * (former - setting) for length in SHORTENINGS)
        yield (former := setting)


def _is_graph_of_regions(lumping: Lumping) -> bool:
    """A reversible chain in connected groups. The links of scattered groups cannot carry a mode's shape."""
    if not lumping.full.pencil.hermitian:
        return False
    return components(within_classes(lumping.full.stiffness, lumping.labels), True).max() < lumping.size


def _by_responses(lumping: Lumping, family: FluxScaling, modes: np.ndarray) -> np.ndarray:
    """The setting of the fit that graphs get. It matches shapes, and so serves the modes after these too."""
    vectors, rates = lumping.modes.vectors[:, modes], lumping.modes.rates[modes]
    averages = lumping.means @ vectors / np.sqrt(lumping.full.weights @ vectors**2)
    links = fitted_links(-lumping.lumped.stiffness, lumping.weights, rates, averages, seed=lumping.seed)[0]
    return family.feasible(np.r_[np.log(links[family.first, family.second] / family.exchanged), 0])
