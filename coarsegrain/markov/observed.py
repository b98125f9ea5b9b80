"""What the trajectories themselves say: a test of the small chain, and the uncertainty of the estimates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import indicator, renumbered
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.counting import block_counts, count_matrix, frame_pairs, relabelled
from coarsegrain.markov.lumping import Lumping
from coarsegrain.markov.modes import clustered, real_modes, whitened
from coarsegrain.markov.propagation import propagated

MOST_SETS = 12
"""More groups are joined for the test, or the noise of the counts would swamp it."""
LEAST_WINDOWS = 30
"""A lag is tested if the frames hold this many windows of its length."""
NOISE_BLOCKS, SIGNIFICANT = 20, 1.2
"""The noise is estimated from this many blocks, and a difference must exceed so many standard errors."""
LEVEL = 0.9
RESAMPLES = 200
FEWEST_BLOCKS, MOST_BLOCKS = 10, 100
CELLS = 40
"""The states are joined into about this many cells, or into the groups, before they are resampled."""
MOST_RESAMPLED_GROUPS = 100


def round_numbers(most: float) -> list[int]:
    """1, 2, 5, 10, 20, ... up to `most`, and 1 in any case."""
    return [n for power in range(15) for digit in (1, 2, 5) if (n := digit * 10**power) <= max(most, 1)]


def trajectory_distances(lumping: Lumping, reduced: Chain) -> tuple[np.ndarray, np.ndarray]:
    """Numbers of steps, and at each the total variation between the runs and the chain `reduced`.

    Both give a joint distribution of (group at 0, group at t), from the start that the runs have.
    """
    size, runs, lag = lumping.size, lumping.runs, lumping.lag
    steps = round_numbers(min(5 * lumping.slowest, longest_lag(lumping.runs) / lumping.lag))
    sets = indicator(lumping.joined(MOST_SETS, np.ones(size, bool))).toarray()
    weights, paths = reduced.weights / reduced.weights.sum(), relabelled(runs, lumping.labels)
    readout = sp.diags_array(weights, format="csr")
    predicted = propagated(reduced, sets, readout, np.array(steps, float)) / weights[:, None]
    distances = []
    for each, chances in zip(steps, predicted, strict=True):
        seen = count_matrix(*frame_pairs(paths, each * lag, _stride(lumping)), size) @ sets
        gaps = sets.T @ (seen - seen.sum(axis=1, keepdims=True) * chances)
        distances.append(np.abs(gaps).sum() / 2 / max(seen.sum(), 1))
    return np.array(steps), np.array(distances)


def memory(lumping: Lumping, times: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """(T, m, m) what the runs show beyond the full chain's `joint` distributions, and beyond their noise.

    That is 0 if the states are Markov at this lag. Each difference is shrunk by the share of its square that
    the scatter between blocks of frames accounts for, as in James and Stein's estimator.
    """
    found, paths = np.zeros(joint.shape), relabelled(lumping.runs, lumping.labels)
    for index in np.flatnonzero(times <= longest_lag(lumping.runs) / lumping.lag):
        pairs = frame_pairs(paths, int(times[index]) * lumping.lag, _stride(lumping))
        seen = block_counts(*pairs, lumping.size, NOISE_BLOCKS) / max(len(pairs[0]), 1)
        gaps = seen - seen.sum(axis=2, keepdims=True) * joint[index] / lumping.test.start[:, None]
        total, noise = gaps.sum(axis=0), SIGNIFICANT * NOISE_BLOCKS**0.5 * gaps.std(axis=0, ddof=1).sum()
        if np.abs(total).sum() > noise:
            found[index] = total * (1 - (noise / np.abs(total).sum()) ** 2)
    return found


def _stride(lumping: Lumping) -> int:
    """Pairs of frames that start much less than a lag apart tell the same."""
    return max(lumping.lag // 4, 1)


def longest_lag(runs: Sequence[np.ndarray]) -> int:
    """The most frames of which the runs hold `LEAST_WINDOWS` windows."""
    lengths = np.sort([len(run) for run in runs])[::-1]
    return int((np.cumsum(lengths) / (LEAST_WINDOWS + np.arange(1, len(lengths) + 1))).max())


@dataclass(frozen=True, eq=False)
class Spread:
    """Factors, each (..., 2), that take an estimate to the ends of its interval."""

    timescales: np.ndarray
    masses: np.ndarray
    passage_times: np.ndarray
    blocks: int


def bootstrap(lumping: Lumping, groups: Sequence[int]) -> Spread | None:
    """Resample the transitions in blocks of frames, and estimate the chain anew each time.

    The passage times are those between `groups`. None for a reducible chain or too many groups.
    """
    if lumping.full.classes.any() or lumping.size > MOST_RESAMPLED_GROUPS:
        return None
    cells = _cells(lumping)
    size, homes = int(cells.max()) + 1, lumping.labels[np.unique(cells, return_index=True)[1]]
    before, after = frame_pairs(relabelled(lumping.runs, cells), lumping.lag)
    blocks = int(
        np.clip(len(before) / (lumping.lag * max(10, 2 * lumping.slowest)), FEWEST_BLOCKS, MOST_BLOCKS)
    )
    tallies = block_counts(before, after, size, blocks).reshape(blocks, -1)
    draws = np.random.default_rng(lumping.seed).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES)
    counts = (np.vstack([np.ones(blocks), draws]) @ tallies).reshape(-1, size, size)
    counts -= (1 - _kept_current(lumping)) * (counts - counts.swapaxes(1, 2)) / 2
    # A trace of the whole chain's flux keeps a resample irreducible where it misses a rare transition.
    members = indicator(cells)
    flux = abs(members.T @ lumping.full.stiffness @ members).toarray()
    counts += 1e-3 / blocks * len(before) * flux / lumping.full.weights.sum()
    estimates = _estimates(counts / counts.sum(axis=2, keepdims=True), homes, groups, lumping.full.continuous)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = [np.where(each[0] > 0, each[1:] / each[0], 1) for each in estimates]
        ends = [np.quantile(each, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0) for each in ratios]
    timescales, masses, passages = (np.moveaxis(each, 0, -1) for each in ends)
    return Spread(timescales, masses, passages, blocks)


def _kept_current(lumping: Lumping) -> float:
    """The share of the runs' net current between groups that their chain has kept, as resamples must too."""
    full, (before, after) = lumping.full, frame_pairs(lumping.runs, lumping.lag)
    departures, arrivals = (np.bincount(each, minlength=full.size) for each in (before, after))
    seen, kept = (
        np.linalg.norm(np.bincount(lumping.labels, surplus))
        for surplus in (departures - arrivals, (departures / full.weights) @ full.stiffness)
    )
    return 0.0 if full.pencil.hermitian else min(float(kept / seen), 1.0) if seen else 1.0


def _cells(lumping: Lumping) -> np.ndarray:
    """(n,) a refinement of the groups that keeps the slow modes well."""
    if lumping.full.size <= CELLS:
        return np.arange(lumping.full.size)
    shares = lumping.full.weights / lumping.full.weights.sum()
    points = whitened(real_modes(lumping.modes, shares)[0], shares)
    fine = clustered(points, shares, max(CELLS - lumping.size, 1), lumping.seed, starts=1)
    return renumbered(fine * lumping.size + lumping.labels)


def _estimates(
    chains: np.ndarray, homes: np.ndarray, groups: Sequence[int], continuous: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The timescales, group masses and passage times of the transition matrices `chains` (s, c, c)."""
    members, identity = indicator(homes).toarray(), np.eye(len(homes))
    values = np.linalg.eigvals(chains)
    with np.errstate(divide="ignore"):
        decay = np.sort(1 - values.real if continuous else -np.log(np.abs(values)), axis=1)
        timescales = 1 / np.abs(decay[:, 1 : members.shape[1]])
    masses = np.linalg.solve((identity - chains + 1).swapaxes(1, 2), np.ones(len(homes)))
    passages = np.zeros((len(chains), len(groups), len(groups)))
    for place, end in enumerate(groups):
        times = np.linalg.solve(identity - chains * (homes != end)[:, None], 1.0 * (homes != end))
        passages[:, :, place] = ((masses * times) @ members / (masses @ members))[:, groups]
    return timescales, masses @ members, passages * (1 - np.eye(len(groups)))
