import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist

from coarsegrain.learning.propagation import condensed, convolution, prominent, propagate
from tests.graphs import attributed


def dense_propagation(links, features, hops=2):
    looped = links.toarray() + np.eye(len(features))
    scales = np.abs(looped).sum(axis=1) ** -0.5
    return np.linalg.matrix_power(scales[:, None] * looped * scales, hops) @ features


def test_wide_features_become_their_principal_components():
    links, features, _ = attributed(200, 300, 5)
    step = convolution(links)
    points, mean = condensed(sp.csr_array(features), step, 2, 4, seed=0)
    propagate(step, points, mean, 2)
    exact = dense_propagation(links, features)
    left, values, _ = np.linalg.svd(exact - exact.mean(axis=0), full_matrices=False)
    expected = pdist(left[:, :4] * values[:4])
    assert pdist(points) / pdist(points).mean() == pytest.approx(expected / expected.mean(), abs=0.01)


def test_a_plateau_of_components_is_kept_whole():
    noise = np.random.default_rng(0).standard_normal((4000, 128))
    assert prominent(noise * np.where(np.arange(128) < 40, 3, 1)) == 40
    assert prominent(noise / np.arange(1, 129)) == 12
