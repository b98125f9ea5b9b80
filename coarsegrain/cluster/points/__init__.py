"""Weighted points under a distance, with the operations that clustering needs."""

from coarsegrain.cluster.points.base import Mixture, PointSet, cloud_of, distortions, node_cloud

__all__ = ["PointSet", "Mixture", "cloud_of", "distortions", "node_cloud"]
