"""Trajectories become counts of transitions."""

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.names import name_array, numbered
from coarsegrain.io.reading import Reading, Trajectories
from coarsegrain.io.source import ReadOptions
from coarsegrain.markov.counting import UNASSIGNED, count_matrix, frame_pairs


def counted(trajectories: Trajectories, options: ReadOptions) -> Reading:
    """Sliding-window counts: every pair of assigned frames that are `lag` apart in one run."""
    if options.kind not in (None, "trajectory", "counts"):
        raise InputError("a single column can only be a trajectory; remove load.kind, or set load.separator")
    runs, lag = [run for run in trajectories.runs if len(run)], options.lag or 1
    if (longest := max(map(len, runs), default=0)) <= lag:
        raise InputError(
            f"the longest trajectory has {longest:,} frames, too few for a lag of {lag:,}; "
            "give more frames or a smaller load.lag"
        )
    runs, states = _indexed(runs)
    if short := sum(len(run) <= lag for run in runs):
        note(f"{short} of the trajectories are no longer than the lag and add no counts.")
    before, after = frame_pairs(runs, lag)
    if not len(before):
        raise InputError(
            f"no two frames that are {lag:,} apart both have a state; -1 marks a frame without one"
        )
    facts = {"layout": "trajectory", "trajectories": len(runs), "frames": sum(map(len, runs))}
    counts = count_matrix(before, after, len(states))
    return Reading(
        counts, states, kind="counts", facts={**trajectories.facts, **facts}, trajectories=tuple(runs)
    )


def _indexed(runs: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """The runs as positions among the states, and the states' names."""
    if not all(run.dtype.kind in "iu" for run in runs):
        position: dict[str, int] = {}
        runs = [np.array([position.setdefault(str(each), len(position)) for each in run]) for run in runs]
        return runs, name_array(position)
    runs, states = numbered([run.astype(np.int64) for run in runs])
    if states[0] != UNASSIGNED:
        return runs, states
    unassigned = sum(np.count_nonzero(run == 0) for run in runs)
    note(f"{unassigned:,} frames are -1, so they are unassigned and add no counts.")
    return [run - 1 for run in runs], states[1:]
