"""The built-in distances. Both are Bregman divergences, so a group's best centre is its mean."""

from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.points import PointSet
from coarsegrain.cluster.points.dense import DensePointSet
from coarsegrain.cluster.points.lagged import LaggedPointSet, Power
from coarsegrain.cluster.points.sparse import SparsePointSet
from coarsegrain.core.distance import Distance
from coarsegrain.core.features import DISTRIBUTIONS
from coarsegrain.core.registry import hookimpl
from coarsegrain.linalg.blocks import csr_view

_TINY = np.finfo(float).tiny
_SMOOTHING = 1e-15


class Bregman(Distance):
    """d(x, z) = φ(x) − φ(z) − ∇φ(z)·(x − z), for a convex φ(x) = Σ f(xⱼ) with f(0) = 0."""

    shift_invariant: ClassVar[bool] = False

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
        if self.shift_invariant and not sp.issparse(points):  # an offset would cancel
            points, centres = points - centres[0], centres - centres[0]
        slopes, offsets = self.tangents(centres)
        return np.maximum(self.potential(points)[:, None] - points @ slopes.T + offsets, 0)

    def curvature(self, centres: np.ndarray) -> np.ndarray:
        """f″ of each entry, by a central difference."""
        step = 1e-4 * (np.abs(centres) + _SMOOTHING * np.abs(centres).max())
        return (self.gradient(centres + step) - self.gradient(centres - step)) / (2 * step)

    def is_linear(self) -> bool:
        """Whether `tangents` still give the distance, and the mean the centre."""
        return self.centre_is_mean() and self._inherits(Bregman, "to_centres")

    def cloud(self, points: Any, weights: np.ndarray) -> PointSet | None:
        if isinstance(points, Power):
            return LaggedPointSet(points, weights, self)
        # The kernels have these two formulas built in, and a subclass may have changed them.
        kl, euclidean = (
            self.is_linear() and self._inherits(built_in, "convex", "gradient", "potential", "tangents")
            for built_in in (KL, Euclidean)
        )
        if isinstance(points, np.ndarray):
            return DensePointSet(points, weights, self) if euclidean else None
        sparse = SparsePointSet(points, weights, self, kl)
        return sparse if (kl or euclidean) and not sparse.is_faint() else None

    def _inherits(self, origin: type["Bregman"], *methods: str) -> bool:
        return all(getattr(type(self), name) is getattr(origin, name) for name in methods)


class Euclidean(Bregman):
    """The squared Euclidean distance ‖x − z‖²."""

    name = "euclidean"
    shift_invariant = True
    blockwise = True

    def convex(self, values: np.ndarray) -> np.ndarray:
        return values * values

    def gradient(self, centres: np.ndarray) -> np.ndarray:
        return 2 * centres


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
