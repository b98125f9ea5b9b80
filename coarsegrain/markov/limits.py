"""The figures that just earn Faithful, Close and Rough in each experiment on a chain.

The verdict grades by them, and calibration weighs its aims by the first of each.
"""

MISPLACED = (0.02, 0.05, 0.15)
"""The share of the probability in the wrong group, from equilibrium or from the user's start."""
MISPLACED_FROM_EVEN = (0.05, 0.10, 0.20)
"""The same from an even start, which nobody asked for, and which mostly lies on barriers and in tails."""
OBSERVABLE = (0.05, 0.10, 0.25)
NAMED_PASSAGE = (0.05, 0.15, 0.5)
SINGLE_STATE = (0.05, 0.10, 0.20)
FATE = (0.10, 0.15, 0.25)
"""Between a state's future, or its fate, and its group's. States at a border differ in any grouping."""
TIMESCALE = (0.2, 0.5, 2.0)
PASSAGE = (0.25, 0.5, 2.0)
TRAJECTORY = (0.04, 0.06, 0.15)
"""Wider than `MISPLACED`, since the frames are noisy."""
HELD_OUT = (0.05, 0.08, 0.15)
"""Wider again, since the figure rests on a third of the frames."""
GROWTH = (0.1, 0.25, 1.0)
"""Of the slowest timescale with the lag, beyond its noise."""


def of_course(has_start: bool) -> tuple[float, float, float]:
    return MISPLACED if has_start else MISPLACED_FROM_EVEN
