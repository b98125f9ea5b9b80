"""The Chapman–Kolmogorov test: where the full chain and a reduced one say that each group goes."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import recording
from coarsegrain.core.data import Partition, Reduction
from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Selection
from coarsegrain.markov.chain import Chain, decay_rates
from coarsegrain.markov.propagation import period_of, propagated

MOST_MODES = 20
CURVE_POINTS = 9
FEW_GROUPS = 24
"""Up to here every group is followed."""
AFFORDABLE_ENTRIES = 1 << 16
"""More groups are all followed if groups x states stays below this. Otherwise a sample is."""
SAMPLED_GROUPS = 12


@dataclass(frozen=True, eq=False)
class ChapmanKolmogorovTest:
    """The full chain's joint distribution of (group at 0, group at t), started from its weights."""

    modes: Eigenpairs
    """The slow modes, with their right eigenvectors."""
    timescales: np.ndarray
    """Of the modes that the groups have room for, in steps; infinite for a periodic one."""
    times: np.ndarray
    """(T,) in steps."""
    checked: np.ndarray
    """Indices into `times` of the fastest kept timescale, the slowest, and three times the slowest."""
    start: np.ndarray
    """(m,) the distribution at time 0."""
    groups: np.ndarray
    """(b,) the groups followed at time t."""
    stands_for: np.ndarray
    """(b,) how many groups each stands for: 1 unless they are a sample."""
    joint: np.ndarray
    """(T, m, b)."""
    period: int
    """The steps after which the lasting modes repeat: 1 unless the chain is periodic, or nearly."""

    @property
    def sampled(self) -> bool:
        return len(self.groups) < len(self.start)

    def joint_of(self, reduced: Chain) -> np.ndarray:
        signals = (np.arange(len(self.start))[:, None] == self.groups).astype(float)
        return propagated(reduced, signals, sp.diags_array(self.start, format="csr"), self.times, self.period)

    def distances(self, joint: np.ndarray, starts: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(T,) total variation between the two joint distributions."""
        return np.abs(joint - self.joint)[:, starts].sum(axis=1) @ self.stands_for / 2

    def error(self, joint: np.ndarray, starts: np.ndarray | slice = slice(None)) -> float:
        """The worst distance at the checked times, or the part of it that is due to the groups `starts`."""
        return float(self.distances(joint, starts)[self.checked].max())


_made: WeakKeyDictionary[Partition, ChapmanKolmogorovTest] = WeakKeyDictionary()


def forecast(reduction: Reduction) -> ChapmanKolmogorovTest:
    """The reducer and the evaluator both ask, so it is found once."""
    if reduction.partition not in _made:
        _made[reduction.partition] = _forecast(reduction)
    return _made[reduction.partition]


def slow_modes(reduction: Reduction) -> Eigenpairs:
    """The geometry's modes if they are the leading right ones, or else those."""
    modes = reduction.geometry.modes
    if modes and modes.selection.count and modes.selection.side == "right":
        return modes
    count = max(1, min(MOST_MODES, reduction.partition.size - 1))
    with recording():  # these are not the modes that the user asked for, so the solver's notes would mislead
        return find_modes(reduction.system.pencil, Selection(count, widen=False), seed=reduction.seed)


def _forecast(reduction: Reduction) -> ChapmanKolmogorovTest:
    system, labels = reduction.system, reduction.partition.labels
    chain, modes = Chain(system.pencil), slow_modes(reduction)
    with np.errstate(divide="ignore"):
        scales = 1 / decay_rates(chain.pencil, modes.rates)
    kept = scales[: max(1, reduction.partition.size - 1)]
    times, checked = _times(kept[np.isfinite(kept)], chain.continuous)
    shares = system.weights / system.weights.sum()
    start = np.bincount(labels, shares)
    groups, stands_for = _followed(start + np.bincount(labels, system.masses), chain.size)
    period = 1 if chain.continuous else period_of(modes.rates[scales > max(times[0] / 10, 30)])
    readout = scaled(indicator(labels), shares).T.tocsr()
    joint = propagated(chain, (labels[:, None] == groups).astype(float), readout, times, period)
    return ChapmanKolmogorovTest(modes, kept, times, checked, start, groups, stands_for, joint, period)


def _times(scales: np.ndarray, continuous: bool) -> tuple[np.ndarray, np.ndarray]:
    fastest, slowest = (scales.min(), scales.max()) if len(scales) else (1.0, 1.0)
    times = np.array([fastest, slowest, 3 * slowest])
    if not continuous:
        times = np.maximum(np.round(times), 1)
    curve = np.geomspace(times[0], times[-1], CURVE_POINTS)[1:-1]
    times, places = np.unique(np.r_[times, curve if continuous else np.round(curve)], return_inverse=True)
    return times, places[:3]


def _followed(masses: np.ndarray, states: int) -> tuple[np.ndarray, np.ndarray]:
    """All groups, or a systematic sample in proportion to mass, with the weights that make it unbiased."""
    size = len(masses)
    if size <= FEW_GROUPS or size * states <= AFFORDABLE_ENTRIES:
        return np.arange(size), np.ones(size)
    order, chances = np.argsort(-masses, kind="stable"), SAMPLED_GROUPS * masses / masses.sum()
    groups = np.unique(order[np.searchsorted(np.cumsum(chances[order]), np.arange(SAMPLED_GROUPS) + 0.5)])
    return groups, 1 / np.minimum(chances[groups], 1)
