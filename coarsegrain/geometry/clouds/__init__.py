"""Weighted points under a distance, with the operations that clustering needs."""

from coarsegrain.geometry.clouds.base import Cloud, Mixture, cloud_of, distortions, node_cloud

__all__ = ["Cloud", "Mixture", "cloud_of", "distortions", "node_cloud"]
