"""What clustering asks of a distance, and the two Bregman divergences that have compiled sweeps.

A Bregman divergence is the gap between a convex function φ at x and its tangent at z. Squared Euclidean
distance and the Kullback–Leibler (KL) divergence are both of this kind. Two facts make them fast:

- A group's best centre is its weighted mean (Banerjee, Merugu, Dhillon and Ghosh 2005, "Clustering with
  Bregman divergences").
- Apart from φ(x), which no choice of groups changes, the distance is linear in x. So the distances from all
  points to all centres are one matrix product, and a sparse point costs only its entries.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.blocks import csr_view

_TINY = np.finfo(float).tiny
_SMOOTHING = 1e-15
"""A centre's entries count as at least this share of its largest. At 0, distances would be infinite; much
more would bend the distances to entries that are small but real."""
_DIFFERENCE_STEP = 1e-4
"""The relative step of a central difference. Rounding grows as it shrinks, and truncation as its square."""


class Divergence:
    """A distance from points to centres. b counts a block's points, dense or CSR, and m the groups."""

    refinements: int = 0
    """Rounds of `statistics` and `centres` that lead from a group's mean to its centre."""

    def to_centres(self, points: Any, centres: np.ndarray, finite: bool = False) -> np.ndarray:
        """(b, m) distances. `finite` is set where the centres are those of the points' own group."""
        raise NotImplementedError

    def statistics(self, points: Any, weights: sp.csr_array, centres: np.ndarray) -> np.ndarray:
        """(m, ...) terms that add up over blocks, for the points' weights (b, m) in each group."""
        raise NotImplementedError

    def centres(self, statistics: np.ndarray, masses: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Centres of the given shape, from the summed statistics and the groups' masses (m,)."""
        raise NotImplementedError


class Bregman(Divergence):
    """d(x, z) = φ(x) − φ(z) − ∇φ(z)·(x − z), for a convex φ(x) = Σ f(xⱼ) with f(0) = 0."""

    def convex(self, values: np.ndarray) -> np.ndarray:
        """f of each value."""
        raise NotImplementedError

    def gradient(self, centres: np.ndarray) -> np.ndarray:
        """∇φ of each centre."""
        raise NotImplementedError

    def potential(self, points: Any) -> np.ndarray:
        """(b,) φ of each point, dense or CSR."""
        if sp.issparse(points):
            terms = csr_view(self.convex(points.data), points.indices, points.indptr, points.shape[1])
            return terms.sum(axis=1)
        return self.convex(points).sum(axis=1)

    def tangents(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes (m, d) and offsets (m,) such that d(x, z) = φ(x) − slope·x + offset."""
        slopes = self.gradient(centres)
        return slopes, np.einsum("kj,kj->k", slopes, centres) - self.potential(centres)

    def to_centres(self, points: Any, centres: np.ndarray, finite: bool = False) -> np.ndarray:
        slopes, offsets = self.tangents(centres)
        return np.maximum(self.potential(points)[:, None] - points @ slopes.T + offsets, 0)

    def curvature(self, centres: np.ndarray) -> np.ndarray:
        """f″ of each entry, by a central difference."""
        step = _DIFFERENCE_STEP * (np.abs(centres) + _SMOOTHING * np.abs(centres).max())
        return (self.gradient(centres + step) - self.gradient(centres - step)) / (2 * step)


class SquaredEuclidean(Bregman):
    """‖x − z‖²."""

    def convex(self, values: np.ndarray) -> np.ndarray:
        return values * values

    def gradient(self, centres: np.ndarray) -> np.ndarray:
        return 2 * centres

    def to_centres(self, points: Any, centres: np.ndarray, finite: bool = False) -> np.ndarray:
        if not sp.issparse(points):  # a common offset would cancel, and take digits with it
            points, centres = points - centres[0], centres - centres[0]
        return super().to_centres(points, centres)


class KullbackLeibler(Bregman):
    """Σ x log(x/z) + Σ (z − x)."""

    def convex(self, values: np.ndarray) -> np.ndarray:
        return values * (np.log(np.maximum(values, _TINY)) - 1)

    def gradient(self, centres: np.ndarray) -> np.ndarray:
        """Smoothed, so that a point outside a centre's support is far from it and not infinitely far."""
        return np.log(np.maximum(centres, _SMOOTHING * centres.max(axis=1, keepdims=True) + _TINY))


DIVERGENCES: dict[str, Bregman] = {"euclidean": SquaredEuclidean(), "kl": KullbackLeibler()}
