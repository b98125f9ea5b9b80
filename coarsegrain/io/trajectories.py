"""Trajectories become counts of transitions."""

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.names import name_array, numbered
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Reading, Trajectories, from_edges


def counted(trajectories: Trajectories, options: Load) -> Reading:
    """Sliding-window counts: every pair of frames that are `lag` apart in one run."""
    if options.kind not in (None, "trajectory", "counts"):
        raise InputError("a single column can only be a trajectory; remove load.kind, or set load.separator")
    runs, lag = [run for run in trajectories.runs if len(run)], options.lag or 1
    if (longest := max(map(len, runs), default=0)) <= lag:
        raise InputError(
            f"the longest trajectory has {longest:,} frames, too few for a lag of {lag:,}; "
            "give more frames or a smaller load.lag"
        )
    if all(run.dtype.kind in "iu" for run in runs):
        frames, states = numbered([run.astype(np.int64, copy=False) for run in runs])
        if states[0] < 0:
            note(f"State {states[0]} counts as a state. If it marks unassigned frames, cut the runs at them.")
    else:
        position: dict[str, int] = {}
        frames = [np.array([position.setdefault(str(each), len(position)) for each in run]) for run in runs]
        states = name_array(position)
    if short := sum(len(run) <= lag for run in runs):
        note(f"{short} of the trajectories are no longer than the lag and add no counts.")
    before = np.concatenate([run[:-lag] for run in frames])
    after = np.concatenate([run[lag:] for run in frames])
    facts = {"layout": "trajectory", "trajectories": len(runs), "frames": sum(map(len, runs))}
    facts = {**trajectories.facts, **facts}
    return from_edges(before, after, None, states, listed=False, kind="counts", facts=facts)
