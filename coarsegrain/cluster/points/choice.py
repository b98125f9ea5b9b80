"""Which kind of point set is fastest for given points and a divergence."""

from typing import Any

import numpy as np

from coarsegrain.cluster.divergence import DIVERGENCES, Bregman, Divergence, SquaredEuclidean
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.points.dense import DensePointSet
from coarsegrain.cluster.points.lagged import LaggedPointSet, Power
from coarsegrain.cluster.points.sparse import SparsePointSet
from coarsegrain.cluster.points.wide import LEAST_WIDTH, WidePointSet


def point_set_of(
    points: Any, weights: np.ndarray, distance: Divergence = DIVERGENCES["euclidean"]
) -> PointSet:
    """The points (n, d), dense, sparse, sharded or a `Power`, with their weights (n,) scaled to sum to 1.

    A weightless point gets a weight too small to matter, so that it still finds its nearest group.
    """
    weights = weights / weights.max() if weights.any() else np.ones(len(weights))
    weights = np.maximum(weights, max(1e-18 * weights[weights > 0].min(), 1e-150))
    weights /= weights.sum()
    if isinstance(points, Power):
        return LaggedPointSet(points, weights, distance)
    if isinstance(points, np.ndarray):
        dense = WidePointSet if points.shape[1] >= LEAST_WIDTH else DensePointSet
        kind = dense if isinstance(distance, SquaredEuclidean) else PointSet
        return kind(points, weights, distance)
    if isinstance(distance, Bregman) and not (rows := SparsePointSet(points, weights, distance)).is_faint():
        return rows
    return PointSet(points, weights, distance)
