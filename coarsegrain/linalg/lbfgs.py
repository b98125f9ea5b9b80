"""Limited-memory BFGS (Nocedal 1980). Importing `scipy.optimize` takes longer than a whole fit."""

from collections import deque
from collections.abc import Callable

import numpy as np

MEMORY = 10


def minimised(
    function: Callable[[np.ndarray], tuple[float, np.ndarray]], point: np.ndarray, calls: int, gain: float
) -> np.ndarray:
    """A point that lowers a sum of squares, whose `function` gives its value and gradient.

    It stops after so many calls, or once five steps in a row gain under `gain` of the value each.
    """
    value, slope = function(point)
    pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=MEMORY)
    values, length = [value], 1.0
    step = -slope * (value / max(slope @ slope, 1e-300))
    for _ in range(calls):
        if not (descent := length * (step @ slope)) < -1e-14:
            break
        trial, new_slope = function(point + length * step)
        if not trial <= value + 1e-4 * descent:
            length /= 3
            continue
        step, change = length * step, new_slope - slope
        if (curvature := step @ change) > 0:
            pairs.append((step, change, curvature))
        point, value, slope, length = point + step, trial, new_slope, 1.0
        values.append(value)
        if len(values) > 5 and values[-6] - value < 5 * gain * value:
            break
        step = -_inverse_hessian(pairs, slope) if pairs else 2 * step
    return point


def _inverse_hessian(pairs: deque[tuple[np.ndarray, np.ndarray, float]], vector: np.ndarray) -> np.ndarray:
    shares = []
    for step, change, curvature in reversed(pairs):
        shares.append(step @ vector / curvature)
        vector = vector - shares[-1] * change
    vector = vector * (pairs[-1][2] / (pairs[-1][1] @ pairs[-1][1]))
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        vector += (share - change @ vector / curvature) * step
    return vector
