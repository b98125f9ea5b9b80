"""From trajectories to counts of transitions.

Every pair of frames that lie a lag apart is counted (the sliding window of Prinz et al., J. Chem. Phys.
2011). With each row scaled to 1, the counts are the most likely transition matrix. A run that merely ends in
a new state would make it absorbing, which `closing_counts` prevents.

A run is an array of state indices, one for each frame, with `UNASSIGNED` where a frame has none.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import entry_rows
from coarsegrain.linalg.closed_classes import kept_entries
from coarsegrain.linalg.components import classes, components

UNASSIGNED = -1
"""The state of a frame that has none. It must be −1, since it indexes the last place of a table."""
CONFIRMING_RUNS = 5
"""A set of states is truly absorbing if this many runs enter it and stay. One or two do so by chance."""
STRAY_SHARE = 0.01
"""A set that no transition links to the others is a class of its own from this share of the frames. Much
less gives a stray frame a group, and much more ties a separate system to the rest."""


def frame_pairs(runs: Sequence[np.ndarray], lag: int, stride: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The earlier and the later state of every two assigned frames that are `lag` apart in one run.

    Args:
        runs: Each is (frames,) the state of each frame, or `UNASSIGNED`.
        lag: In frames, from 1 up.
        stride: Only every `stride`-th pair is taken.

    Returns:
        The earlier states and the later ones, each (pairs,).
    """
    before = np.concatenate([run[:-lag:stride] for run in runs])
    after = np.concatenate([run[lag::stride] for run in runs])
    assigned = np.minimum(before, after) != UNASSIGNED
    return (before, after) if assigned.all() else (before[assigned], after[assigned])


def count_matrix(before: np.ndarray, after: np.ndarray, size: int) -> sp.csr_array:
    """(size, size) how often state i is followed by state j, among the pairs that `frame_pairs` gives."""
    if size * size <= len(before):  # tallying is several times faster than sorting
        tallies = np.bincount(before * np.int64(size) + after, minlength=size * size)
        return sp.csr_array(tallies.reshape(size, size), dtype=float)
    return sp.csr_array((np.ones(len(before)), (before, after)), shape=(size, size))


def block_counts(before: np.ndarray, after: np.ndarray, shape: tuple[int, ...], blocks: int) -> np.ndarray:
    """(blocks, *shape) how often each pair (`before`, `after`) occurs, in successive blocks of the pairs."""
    keys = before.astype(np.int64) * shape[1] + after
    tallies = [np.bincount(block, minlength=shape[0] * shape[1]) for block in np.array_split(keys, blocks)]
    return np.array(tallies).reshape(blocks, *shape)


def frame_counts(runs: Sequence[np.ndarray], size: int) -> np.ndarray:
    """(size,) how many frames of the `runs` are in each state. Unassigned frames do not count."""
    return np.bincount(np.concatenate(runs) - UNASSIGNED, minlength=size + 1)[1:]


def relabelled(runs: Sequence[np.ndarray], labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """The runs with each state replaced by its entry of `labels` (n,). Unassigned frames stay so."""
    table = np.r_[labels, UNASSIGNED].astype(np.int32)
    return tuple(table[run] for run in runs)


def closing_counts(counts: sp.csr_array, runs: Sequence[np.ndarray], lag: int) -> sp.csr_array:
    """(n, n) the counts to add so that the ends of the runs make no state absorbing or transient.

    A transition that was seen with no way back is also counted backwards, unless it enters a true sink.

    Args:
        counts: (n, n) the transitions that were seen.
        runs, lag: What they were counted from.
    """
    parts, is_closed = classes(counts)
    if len(is_closed) == 1:
        return sp.csr_array(counts.shape)
    is_sink = _true_sinks(parts, is_closed, runs, lag)
    entered = parts[counts.indices]
    one_way = kept_entries(counts, (parts[entry_rows(counts)] != entered) & ~is_sink[entered])
    ties = _ties_of_strays(components(counts), runs)
    return sp.csr_array(one_way.T + ties + ties.T)


def _true_sinks(parts: np.ndarray, is_closed: np.ndarray, runs: Sequence[np.ndarray], lag: int) -> np.ndarray:
    """Which strong components absorb several runs for longer than a lag. The largest is the chain's body."""
    paths = [path[path != UNASSIGNED] for path in relabelled(runs, parts)]
    ends = [path[-1] for path in paths if len(path) > lag and path[0] != path[-1] == path[-1 - lag]]
    is_sink = is_closed & (np.bincount(np.array(ends, int), minlength=len(is_closed)) >= CONFIRMING_RUNS)
    sizes = np.bincount(parts)
    return is_sink & (sizes < max(sizes.max(), 2))


def _ties_of_strays(parts: np.ndarray, runs: Sequence[np.ndarray]) -> sp.csr_array:
    """One count from each hardly visited weak component to the state of the last frame outside any such."""
    if not parts.any():
        return sp.csr_array((len(parts),) * 2)
    frames = np.concatenate(runs)
    frames = frames[frames != UNASSIGNED]
    homes, strays = parts[frames], np.unique(parts, return_index=True)[1]
    visits, firsts = np.bincount(homes, minlength=len(strays)), np.zeros(len(strays), int)
    seen, places = np.unique(homes, return_index=True)
    firsts[seen], strays[seen] = places, frames[places]
    is_stray = visits < min(STRAY_SHARE * len(frames), visits.max())
    settled = np.flatnonzero(~is_stray[homes])
    anchors = settled[np.maximum(np.searchsorted(settled, firsts[is_stray]) - 1, 0)]
    return count_matrix(strays[is_stray], frames[anchors], len(parts))
