"""The figures that just earn Faithful, Close and Rough in each experiment on a chain.

The verdict grades by them, and calibration weighs its aims by the first of each.

They are judgements of what a user can bear, and follow from no theorem. Wider ones would give a good grade to
a model that misleads, and narrower ones would fail models that serve.
"""

MISPLACED = (0.02, 0.05, 0.15)
"""The share of the probability in the wrong group, from equilibrium or from the user's start."""
MISPLACED_FROM_EVEN = (0.05, 0.10, 0.20)
"""The same from an even start, which nobody asked for, and which mostly lies on barriers and in tails."""
OBSERVABLE = (0.05, 0.10, 0.25)
"""The relative error of an observable's expected value, at the worst time."""
NAMED_PASSAGE = (0.05, 0.15, 0.5)
"""The error of the mean time into a class that the user named. It was asked for, so it is tighter than
`PASSAGE`."""
SINGLE_STATE = (0.05, 0.10, 0.20)
"""The total variation between where a single state goes and where its group does. It is wider than
`MISPLACED`, since even the best small chain gives all the states of a group one future."""
FATE = (0.10, 0.15, 0.25)
"""The same for where a walk ends up. States at a border differ in any grouping."""
TIMESCALE = (0.2, 0.5, 2.0)
"""The longer of the two chains' slowest relaxation times over the shorter, less 1. Rough allows a factor of
3."""
PASSAGE = (0.25, 0.5, 2.0)
"""The error of the worst time to settle in another group, or of the time to absorption, over the shorter of
the two chains' times. Nobody asked about these, so the limits are wide."""
TRAJECTORY = (0.04, 0.06, 0.15)
"""Wider than `MISPLACED`, since the frames are noisy."""
HELD_OUT = (0.05, 0.08, 0.15)
"""Wider again, since the figure rests on a third of the frames."""
GROWTH = (0.1, 0.25, 1.0)
"""Of the slowest timescale with the lag, beyond its noise. It shows that the lag is too short, and by how
much the timescales then fall short."""


def of_course(has_start: bool) -> tuple[float, float, float]:
    """The limits for the probability misplaced on the way from the user's start, or from an even one."""
    return MISPLACED if has_start else MISPLACED_FROM_EVEN
