"""Offers the built-in distances to the registry."""

from coarsegrain.core.distance import KL, Distance, Euclidean
from coarsegrain.core.registry import hookimpl


@hookimpl
def coarsegrain_distances() -> list[type[Distance]]:
    return [Euclidean, KL]
