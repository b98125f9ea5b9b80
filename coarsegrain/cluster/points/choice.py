"""Which kind of point set is fastest for given points and a divergence.

Every kind lowers the same distortion. The compiled ones need a particular form of points and a particular
distance, and the general `PointSet` takes whatever is left. The package's own docstring has the table.
"""

from typing import Any

import numpy as np

from coarsegrain.cluster.divergence import DIVERGENCES, Bregman, Divergence, SquaredEuclidean
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.points.dense import DensePointSet
from coarsegrain.cluster.points.lagged import LaggedPointSet, Power
from coarsegrain.cluster.points.sparse import SparsePointSet
from coarsegrain.cluster.points.wide import LEAST_WIDTH, WidePointSet

_NEGLIGIBLE_SHARE, _LEAST_WEIGHT = 1e-18, 1e-150
"""A weightless point gets this share of the lightest weight, which is lost in any sum with it. The floor
keeps the product of two weights from underflowing."""


def point_set_of(
    points: Any, weights: np.ndarray, distance: Divergence = DIVERGENCES["euclidean"]
) -> PointSet:
    """Wrap points in the fastest point set that suits them.

    Args:
        points: (n, d) a real dense array, a CSR array, a `Sharded` matrix or a `Power`.
        weights: (n,) non-negative weights. If all are 0, they count as equal.
        distance: The distance from a point to a centre.

    Returns:
        The points in their given order, with weights that sum to 1. A weightless point gets a weight too
        small to matter, so that it still finds its nearest group.
    """
    weights = weights / weights.max() if weights.any() else np.ones(len(weights))
    weights = np.maximum(weights, max(_NEGLIGIBLE_SHARE * weights[weights > 0].min(), _LEAST_WEIGHT))
    weights /= weights.sum()
    if isinstance(points, Power):
        return LaggedPointSet(points, weights, distance)
    if isinstance(points, np.ndarray):
        if isinstance(distance, SquaredEuclidean):
            kind = WidePointSet if points.shape[1] >= LEAST_WIDTH else DensePointSet
            return kind(points, weights, distance)
    elif isinstance(distance, Bregman):
        rows = SparsePointSet(points, weights, distance)
        if not rows.is_faint():
            return rows
    return PointSet(points, weights, distance)
