"""A chain's slow modes as real functions of the state, and groups of states that they tell apart.

A chain that is not reversible has complex modes, which are not orthogonal. Their real and imaginary parts
span the same invariant subspace, and an orthonormal basis of that serves clustering as the eigenvectors of a
reversible chain do. G-PCCA uses Schur vectors to the same end (Reuter, Weber, Fackeldey, Röblitz and Garcia
2018).
"""

import numpy as np

from coarsegrain.cluster.kmeans import kmeans
from coarsegrain.cluster.points.canonical import distinct_points
from coarsegrain.cluster.ward import merged_by_ward
from coarsegrain.linalg.algebra import crossed, indicator, of_groups, scaled
from coarsegrain.linalg.pencil import Eigenpairs


def right_vectors(modes: Eigenpairs, weights: np.ndarray) -> np.ndarray:
    """(n, k) the modes as functions of the state. Left ones are densities, so the weights divide out."""
    if modes.selection.side == "right":
        return modes.vectors
    vectors = modes.vectors / (weights / weights.max())[:, None]
    return vectors / np.abs(vectors).max(axis=0)


def real_modes(
    modes: Eigenpairs, weights: np.ndarray, count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) real columns that span the first `count` modes, and (d,) their rates.

    A conjugate pair gives its real and its imaginary part. `weights` (n,) are the pencil's.
    """
    vectors, rates = right_vectors(modes, weights)[:, :count], modes.rates[:count]
    columns = [
        (index, part)
        for index, rate in enumerate(rates)
        if not (rate.imag and rate.conjugate() in rates[:index])
        for part in ((np.real, np.imag) if rate.imag else (np.real,))
    ]
    real = np.array([part(vectors[:, index]) for index, part in columns]).reshape(-1, len(weights))
    return real.T, rates[[index for index, _ in columns]]


def whitened(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The orthonormal columns nearest to the centred ones, under `weights` that sum to 1."""
    columns = columns - weights @ columns
    columns /= np.maximum(np.sqrt(weights @ columns**2), 1e-150)
    values, vectors = np.linalg.eigh(columns.T @ (columns * weights[:, None]))
    vectors, values = vectors[:, values > 1e-10], values[values > 1e-10]
    return columns @ (vectors / np.sqrt(values) @ vectors.T)


def clustered(
    points: np.ndarray, weights: np.ndarray, size: int, seed: int, starts: int | None = None
) -> np.ndarray:
    """(n,) the labels of weighted k-means: `size` groups, or one for each distinct point.

    `points` are (n, d) and `weights` (n,). The best of `starts` runs is kept.
    """
    if not points.shape[1]:
        return np.zeros(len(points), np.int64)
    point_set, owners = distinct_points(points, weights)
    return kmeans(point_set, min(int(size), len(point_set.weights)), seed, starts)[owners]


def merged_within(
    labels: np.ndarray, points: np.ndarray, weights: np.ndarray, classes: np.ndarray, size: int
) -> np.ndarray:
    """The groups cut along the classes, then merged within those to at most `size`, by Ward's cost."""
    pieces = crossed(classes, labels)
    if pieces.max() < size:
        return pieces
    masses = np.bincount(pieces, weights)
    centres = scaled(indicator(pieces), weights / masses[pieces]).T @ np.c_[points, np.zeros(len(points))]
    return merged_by_ward(centres, masses, of_groups(classes, pieces), size)[pieces]
