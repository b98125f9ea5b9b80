"""The Chapman–Kolmogorov test: where the full chain and a reduced one say that each group goes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.powers import time_grid
from coarsegrain.markov.propagation import horizon, period_of, propagated

FEW_GROUPS = 24
"""Up to here every group is followed."""
AFFORDABLE_ENTRIES, MOST_FOLLOWED = 1 << 15, 64
"""More groups are followed, up to the second figure, while groups × states stays below the first."""
SAMPLED_GROUPS = 12
TIMES_AN_OCTAVE = 8
LONG_RUN = 32
"""The scan ends this many times after the slowest timescale, or the time to absorption."""
UNMOVED = 2e-4
"""It starts when this share of the probability has changed group, since no error can be much larger."""


@dataclass(frozen=True, eq=False)
class ChapmanKolmogorovTest:
    """The full chain's joint distribution of (group at 0, group at t), started from its weights."""

    times: np.ndarray
    """(T,) in steps: from before anything has moved until all has settled."""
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
    emphases: np.ndarray
    """(s, m) factors on `start`, one row for each start that is judged."""

    @classmethod
    def of(cls, full: Chain, labels: np.ndarray, lumped: Chain, rates: np.ndarray) -> "ChapmanKolmogorovTest":
        """`lumped` is the chain L P Rᵀ, and `rates` are those of the slowest modes."""
        # The time spent in transient states depends on the unit of the rates; the number of jumps does not.
        transient, counted = full.transient, full.weights.copy()
        if full.continuous and transient.any():
            counted[transient] *= full.stiffness.diagonal()[transient].sum() / counted[transient].sum()
        shares = counted / counted.sum()
        start = np.bincount(labels, shares)
        emphases = np.array([np.ones(len(start)), lumped.weights / lumped.weights.sum() / start])
        scales = full.timescales(rates)
        period = 1 if full.continuous else period_of(rates[scales > 30])
        groups, stands_for = _followed(start + np.bincount(labels, full.weights * ~transient), full.size)
        scales = np.where(np.isfinite(scales), scales, 1 / np.abs(np.where(rates == 0, np.inf, rates)))
        first, last = _span(full, lumped, scales)
        density = TIMES_AN_OCTAVE if len(start) * len(groups) < 50_000 else 2
        times = time_grid(first, min(last, horizon(full, period)), density, whole=not full.continuous)
        readout = scaled(indicator(labels), shares).T.tocsr()
        joint = propagated(full, 1.0 * (labels[:, None] == groups), readout, times, period)
        return cls(times, start, groups, stands_for, joint, period, emphases)

    @property
    def sampled(self) -> bool:
        return len(self.groups) < len(self.start)

    def joint_of(self, reduced: Chain) -> np.ndarray:
        signals = 1.0 * (np.arange(len(self.start))[:, None] == self.groups)
        return propagated(reduced, signals, sp.diags_array(self.start, format="csr"), self.times, self.period)

    def distances(self, joint: np.ndarray) -> np.ndarray:
        """(T,) total variation between the two joint distributions, from the worse start."""
        return (np.abs(joint - self.joint) @ self.stands_for @ self.emphases.T).max(axis=1) / 2


def _span(full: Chain, lumped: Chain, scales: np.ndarray) -> tuple[float, float]:
    """The first and the last time. Under drift the eigenvalues say nothing of the last; the transit does."""
    parts = [part for part in (lumped.transient, ~lumped.transient) if part.any()]
    moving = max(lumped.stiffness.diagonal()[part].sum() / lumped.weights[part].sum() for part in parts)
    transit = full.weights[full.transient].sum()
    # A lumped chain may be the slower one, such as where a deterministic cycle becomes a random one.
    stays = 1 / lumped.exit_rates[lumped.exit_rates > 0]
    slowest = max(scales.max(initial=0), transit, stays.max(initial=0) * (not full.pencil.hermitian)) or 1.0
    first = min(UNMOVED / moving, slowest) if moving > 0 else slowest
    return (first, LONG_RUN * slowest) if full.continuous else (max(first, 1), LONG_RUN * max(slowest, 1))


def _followed(masses: np.ndarray, states: int) -> tuple[np.ndarray, np.ndarray]:
    """All groups, or a systematic sample in proportion to mass, with the weights that make it unbiased."""
    size, count = len(masses), int(np.clip(AFFORDABLE_ENTRIES // states, SAMPLED_GROUPS, MOST_FOLLOWED))
    if size <= max(FEW_GROUPS, count):
        return np.arange(size), np.ones(size)
    order, chances = np.argsort(-masses, kind="stable"), count * masses / masses.sum()
    groups = np.unique(order[np.searchsorted(np.cumsum(chances[order]), np.arange(count) + 0.5)])
    return groups, 1 / np.minimum(chances[groups], 1)
