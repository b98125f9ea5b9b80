"""The annealing paper's test graphs, and its equations written out on dense arrays."""

import numpy as np
from scipy.special import kl_div

BLOCKS = np.array([[6, 4, 0, 0], [6, 0, 0, 3], [0, 0, 5, 5], [3, 0, 6, 0]], float)
"""The mean weight from a node of each group to a node of each group."""


def supernode_graph(n, seed):
    """§V: Gaussian weights between linked groups and small noise elsewhere, made non-negative for KL.

    configs/data/supernodes-N.txt is this graph at seed 0.
    """
    groups = np.arange(n) * 4 // n
    means = BLOCKS[groups][:, groups]
    return np.abs(np.random.default_rng(seed).normal(means, np.where(means > 0, 0.7, 0.1))).round(2), groups


def random_rows(n, width, density=0.3, seed=0):
    """Distributions, none of them empty, and weights that sum to 1."""
    rng = np.random.default_rng(seed)
    rows = rng.random((n, width)) * (rng.random((n, width)) < density)
    rows[np.arange(n), rng.integers(width, size=n)] += 0.5
    return rows / rows.sum(axis=1, keepdims=True), rng.dirichlet(np.full(n, 3.0))


def distances(name, points, centres):
    """(n, m), by Eq. 13 for `kl`."""
    points, centres = points[:, None], centres[None]
    return (kl_div(points, centres) if name == "kl" else (points - centres) ** 2).sum(axis=2)


def centres_of(points, weights, shares):
    """Eq. 11."""
    posterior = weights[:, None] * shares
    return (posterior / posterior.sum(axis=0)).T @ points


def distortion(name, points, weights, labels):
    """Eq. 1, with each point measured to its own group's mean."""
    labels = np.unique(labels, return_inverse=True)[1]
    centres = centres_of(points, weights, np.eye(labels.max() + 1)[labels])
    return weights @ distances(name, points, centres)[np.arange(len(labels)), labels] / weights.sum()


def batch_update(name, points, weights, shares, temperature):
    """The associations of Eq. 7 and the free energy of Eq. 8, with the groups' masses (Rose 1998)."""
    odds = (weights @ shares) * np.exp(
        -distances(name, points, centres_of(points, weights, shares)) / temperature
    )
    return odds / odds.sum(axis=1, keepdims=True), -temperature * weights @ np.log(odds.sum(axis=1))


def critical_temperature(name, points, weights):
    """2 λ_max(C) for squared Euclidean distance, and λ_max(D^-½ C D^-½) with D = diag(z) for KL."""
    used = points[:, points.any(axis=0)]
    centre, covariance = np.average(used, 0, weights), np.cov(used.T, aweights=weights, bias=True)
    return np.linalg.eigvalsh(
        covariance / np.sqrt(np.outer(centre, centre)) if name == "kl" else 2 * covariance
    )[-1]
