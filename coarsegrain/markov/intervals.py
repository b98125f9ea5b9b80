"""How uncertain a trajectory leaves the small chain, and whether its lag is too short.

Sampling noise is found by the block bootstrap (Künsch 1989): the counts of blocks of frames are resampled,
and the chain is estimated anew from each resample. To keep that cheap the states are first joined into a few
dozen *cells*, which refine the groups. The cells have a bias of their own, so only ratios are taken from
them.

The *microstates* are the states of the full chain. Those that are not Markov, such as blurred ones, make the
eigenvalue at lag τ about A λ^τ with A < 1. The implied timescale −τ / log(A λ^τ) is then too short, and grows
with the lag (Prinz et al., J. Chem. Phys. 2011). The ratio of the eigenvalues at two lags is free of A, and
gives the *long-lag* timescale.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coarsegrain.linalg.algebra import indicator, of_groups, renumbered
from coarsegrain.markov.counting import block_counts, frame_pairs, relabelled
from coarsegrain.markov.lumping import Lumping
from coarsegrain.markov.modes import clustered, real_modes, whitened
from coarsegrain.markov.observed import longest_lag, round_numbers, stride_for

LEVEL = 0.9
"""The share of the resamples that an interval holds. Nearer to 1, each end would rest on very few of them."""
RESAMPLES = 200
"""Ten fall outside each end of an interval. Far fewer make the ends noisy, and each costs an eigenproblem."""
FEWEST_BLOCKS, MOST_BLOCKS = 10, 100
"""With fewer blocks the intervals are too narrow; more would only cost memory."""
BLOCK_LAGS, BLOCK_TIMESCALES = 10, 2
"""A block is at least this many lags and slowest timescales long, or blocks would not be independent. Much
longer blocks would be too few to resample."""
CELLS = 40
"""Far fewer lose the slow modes, and the time grows with the cube."""
MOST_RESAMPLED_GROUPS = 100
"""Beyond this many groups, the resamples would take longer than the rest of the run."""
TRACE = 1e-3
"""This share of a block's worth of the chain's own flux keeps a resample irreducible where it misses a rare
transition. Much more would narrow the intervals."""
SCANNED_MODES = 5
"""The timescales that are followed over the lags: as many as the summary lists."""
LONG_LAG = 0.5
"""A mode's long lag is the longest within this share of its timescale. At much longer lags the eigenvalue is
noise; at much shorter ones, slow memory has not yet died."""


@dataclass(frozen=True, eq=False)
class Spread:
    """Factors, each (..., 2), that take an estimate to the ends of its interval."""

    timescales: np.ndarray
    masses: np.ndarray
    passage_times: np.ndarray


@dataclass(frozen=True, eq=False)
class LagScan:
    """The k slowest timescales of the chain of microstates at L lags. All are in steps of the run's lag."""

    lags: np.ndarray
    """(L,)."""
    timescales: np.ndarray
    """(L, k)."""
    intervals: np.ndarray
    """(L, k, 2)."""
    long_lag: np.ndarray
    """(k, 2) the interval of each long-lag timescale."""
    growth: float | None
    """The share by which the slowest long-lag timescale exceeds that of the run's lag, beyond its noise.
    None if the frames are too few for a second lag."""


def can_be_resampled(lumping: Lumping) -> bool:
    return not lumping.full.classes.any() and lumping.size <= MOST_RESAMPLED_GROUPS


class Bootstrap:
    """Of an irreducible chain that was counted from the `lumping`'s runs."""

    def __init__(self, lumping: Lumping) -> None:
        self.lumping, self.cells = lumping, _cells(lumping)
        self.paths, self.size = relabelled(lumping.runs, self.cells), int(self.cells.max()) + 1
        length = lumping.lag * max(BLOCK_LAGS, BLOCK_TIMESCALES * lumping.slowest)
        self.blocks = int(np.clip(sum(map(len, self.paths)) / length, FEWEST_BLOCKS, MOST_BLOCKS))
        rng = np.random.default_rng(lumping.seed)
        draws = rng.multinomial(self.blocks, np.full(self.blocks, 1 / self.blocks), RESAMPLES)
        self.draws = np.vstack([np.ones(self.blocks), draws])
        """(1 + resamples, blocks) how often each block is taken. The first row is the data itself."""

    def spread(self, groups: Sequence[int]) -> Spread:
        """The passage times are those between `groups`."""
        lumping, counts = self.lumping, self._counts(1)
        counts -= (1 - _kept_current(lumping)) * (counts - counts.swapaxes(1, 2)) / 2
        chains, homes = counts / counts.sum(axis=2, keepdims=True), of_groups(lumping.labels, self.cells)
        values = np.linalg.eigvals(chains)
        with np.errstate(divide="ignore"):
            decay = 1 - values.real if lumping.full.continuous else -np.log(np.abs(values))
            timescales = 1 / np.abs(np.sort(decay, axis=1)[:, 1 : lumping.size])
        masses, passages = _masses_and_passages(chains, homes, groups)
        return Spread(*(_interval(_ratios(each)) for each in (timescales, masses, passages)))

    def lag_scan(self, timescales: np.ndarray) -> LagScan:
        """`timescales` (k,) are the slowest of the chain of microstates, in steps."""
        lumping, timescales = self.lumping, timescales[:SCANNED_MODES]
        longest = min(longest_lag(lumping.runs) / lumping.lag, max(2 * timescales[0], 2))
        lags = np.array(round_numbers(longest))
        # Counts in both directions do not depend on where the runs end, and have real eigenvalues.
        decays = np.array([self._symmetric_decay(lag, len(timescales)) for lag in lags])  # (L, resamples, k)
        implied = lags[:, None, None] / decays
        implied *= timescales / implied[0, 0]
        long_lag, growth = implied[0].copy(), None
        if len(lags) > 1:
            for mode in range(len(timescales)):
                within = np.flatnonzero(lags <= LONG_LAG * implied[:, 0, mode])
                place = max(int(within.max(initial=0)), 1)
                decay = np.maximum(decays[place, :, mode] - decays[0, :, mode], 1e-3 * decays[0, :, mode])
                long_lag[:, mode] *= decays[0, :, mode] * (lags[place] - 1) / decay
            growth = max(float(_interval(long_lag[1:, 0] / implied[0, 1:, 0])[0]) - 1, 0)
        intervals = _interval(implied[:, 1:].swapaxes(0, 1))
        return LagScan(lags, implied[:, 0], intervals, _interval(long_lag[1:]), growth)

    @cached_property
    def _flux(self) -> np.ndarray:
        """(c, c) the chain's own flux between cells, with a trace of staying."""
        members, full = indicator(self.cells), self.lumping.full
        return abs(members.T @ full.stiffness @ members).toarray() / full.weights.sum()

    def _counts(self, steps: int) -> np.ndarray:
        """(1 + resamples, c, c) the transitions between cells over so many lags."""
        lag = self.lumping.lag
        before, after = frame_pairs(self.paths, steps * lag, stride_for(lag))
        tallies = block_counts(before, after, (self.size, self.size), self.blocks)
        trace = TRACE * max(len(before), 1) / self.blocks * self._flux
        return np.tensordot(self.draws, tallies, 1) + trace

    def _symmetric_decay(self, steps: int, count: int) -> np.ndarray:
        """(1 + resamples, count) −log λ of the slowest modes."""
        counts = self._counts(steps)
        counts += counts.swapaxes(1, 2)
        roots = np.sqrt(counts.sum(axis=2))
        counts /= roots[:, :, None] * roots[:, None, :]
        # The resamples' slow modes lie close to the data's own, so a few more than are wanted span them.
        basis = np.linalg.eigh(counts[0])[1][:, -(2 * count + 4) :] / roots[0][:, None]
        basis = np.linalg.qr(roots[:, :, None] * basis)[0]
        values = np.linalg.eigvalsh(basis.swapaxes(1, 2) @ counts @ basis)[:, ::-1][:, 1 : count + 1]
        return -np.log(np.clip(values, 1e-12, 1 - 1e-12))


def _ratios(estimates: np.ndarray) -> np.ndarray:
    """Each resample's estimates over the data's own, which come first."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(estimates[0] > 0, estimates[1:] / estimates[0], 1)


def _interval(samples: np.ndarray) -> np.ndarray:
    """(..., 2) the central interval of the samples along the first axis."""
    with np.errstate(invalid="ignore"):
        return np.moveaxis(np.quantile(samples, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0), 0, -1)


def _kept_current(lumping: Lumping) -> float:
    """The share of the runs' net current between groups that their chain has kept, as resamples must too."""
    full = lumping.full
    if full.pencil.hermitian:
        return 0.0
    before, after = frame_pairs(lumping.runs, lumping.lag)
    departures, arrivals = (np.bincount(each, minlength=full.size) for each in (before, after))
    seen = np.linalg.norm(np.bincount(lumping.labels, departures - arrivals))
    kept = np.linalg.norm(np.bincount(lumping.labels, (departures / full.weights) @ full.stiffness))
    return min(float(kept / seen), 1.0) if seen else 1.0


def _cells(lumping: Lumping) -> np.ndarray:
    """(n,) a refinement of the groups that keeps the slow modes well."""
    if lumping.full.size <= CELLS:
        return np.arange(lumping.full.size)
    shares = lumping.full.weights / lumping.full.weights.sum()
    points = whitened(real_modes(lumping.modes, shares)[0], shares)
    fine = clustered(points, shares, max(CELLS - lumping.size, 1), lumping.seed, starts=1)
    return renumbered(fine * lumping.size + lumping.labels)


def _masses_and_passages(
    chains: np.ndarray, homes: np.ndarray, groups: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """The group masses (s, m) and passage times (s, g, g) of the transition matrices `chains` (s, c, c)."""
    members, identity = indicator(homes).toarray(), np.eye(len(homes))
    masses = np.linalg.solve((identity - chains + 1).swapaxes(1, 2), np.ones(len(homes)))
    passages = np.zeros((len(chains), len(groups), len(groups)))
    for place, end in enumerate(groups):
        times = np.linalg.solve(identity - chains * (homes != end)[:, None], 1.0 * (homes != end))
        passages[:, :, place] = ((masses * times) @ members / (masses @ members))[:, groups]
    return masses @ members, passages * (1 - np.eye(len(groups)))
