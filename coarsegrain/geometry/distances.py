"""The built-in distances. Both are Bregman divergences, so a group's best centre is its mean."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.blocks import csr_view
from coarsegrain.core.distance import Distance
from coarsegrain.core.features import DISTRIBUTIONS
from coarsegrain.core.registry import hookimpl
from coarsegrain.geometry.clouds import Cloud
from coarsegrain.geometry.clouds.dense import DenseCloud

_TINY = np.finfo(float).tiny
_SMOOTHING = 1e-15


class Bregman(Distance):
    """d(x, z) = φ(x) − φ(z) − ∇φ(z)·(x − z), for a convex φ(x) = Σ f(xⱼ) with f(0) = 0."""

    def convex(self, values: np.ndarray) -> np.ndarray:
        """f of each value."""
        raise NotImplementedError

    def gradient(self, centres: np.ndarray) -> np.ndarray:
        """∇φ of each centre."""
        raise NotImplementedError

    def potential(self, points: Any) -> np.ndarray:
        """φ of each point, dense or CSR."""
        if sp.issparse(points):
            return csr_view(self.convex(points.data), points.indices, points.indptr, points.shape[1]).sum(1)
        return self.convex(points).sum(axis=1)

    def tangents(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes (m, d) and offsets (m,) such that d(x, z) = φ(x) − slope·x + offset."""
        slopes = self.gradient(centres)
        return slopes, np.einsum("kj,kj->k", slopes, centres) - self.potential(centres)

    def to_centres(self, points: Any, centres: np.ndarray) -> np.ndarray:
        slopes, offsets = self.tangents(centres)
        return np.maximum(self.potential(points)[:, None] - points @ slopes.T + offsets, 0)

    def _measures_as(self, built_in: type["Bregman"]) -> bool:
        """Whether the built-in's kernels still apply: a subclass may have changed the formula."""
        formula = ("convex", "gradient", "potential", "tangents", "to_centres", "statistics", "centres")
        return all(getattr(type(self), name) is getattr(built_in, name) for name in formula)


class Euclidean(Bregman):
    """The squared Euclidean distance ‖x − z‖²."""

    name = "euclidean"
    blockwise = True

    def convex(self, values: np.ndarray) -> np.ndarray:
        return values * values

    def gradient(self, centres: np.ndarray) -> np.ndarray:
        return 2 * centres

    def to_centres(self, points: Any, centres: np.ndarray) -> np.ndarray:
        if sp.issparse(points):
            return super().to_centres(points, centres)
        return super().to_centres(points - centres[0], centres - centres[0])  # an offset would cancel

    def cloud(self, points: Any, weights: np.ndarray) -> Cloud | None:
        if self._measures_as(Euclidean) and isinstance(points, np.ndarray):
            return DenseCloud(points, weights, self)
        return None


class KL(Bregman):
    """The Kullback–Leibler divergence Σ x log(x/z), plus Σ (z − x) where the totals differ."""

    name = "kl"
    needs = {DISTRIBUTIONS}
    blockwise = True

    def convex(self, values: np.ndarray) -> np.ndarray:
        return values * (np.log(np.maximum(values, _TINY)) - 1)

    def gradient(self, centres: np.ndarray) -> np.ndarray:
        """Smoothed, so that a point outside a centre's support is far from it and not infinitely far."""
        return np.log(np.maximum(centres, _SMOOTHING * centres.max(axis=1, keepdims=True) + _TINY))


@hookimpl
def coarsegrain_distances() -> list[type[Distance]]:
    return [Euclidean, KL]
