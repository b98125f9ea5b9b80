"""Weighted points under a distance, with the operations that clustering needs."""

from coarsegrain.geometry.clouds.base import Cloud, cloud_of

__all__ = ["Cloud", "cloud_of"]
