"""The nearest neighbours of points under Euclidean distance."""

from typing import Any

import numpy as np

_NEAR_ZERO = 1e-290
"""Its neighbours in floating point are normal numbers, and its square is lost in any distance."""


def search_tree(points: np.ndarray) -> Any:
    """SciPy's k-d tree of the points (n, d), safe in a process that flushes subnormal numbers to zero.

    Among tied coordinates, SciPy splits at the next larger number. After 0 that is a subnormal one, so under
    `torch.set_flush_denormal(True)` the split does nothing, and the recursion overflows the stack.
    """
    from scipy.spatial import KDTree  # slow to import

    points = np.asarray(points, float)
    return KDTree(np.where(np.abs(points) < _NEAR_ZERO, _NEAR_ZERO, points))
