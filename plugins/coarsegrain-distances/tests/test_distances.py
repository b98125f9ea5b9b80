import numpy as np
import pytest
from coarsegrain_distances import Hellinger, JensenShannon
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import coarsegrain as cg
from coarsegrain.plugin import Geometry
from coarsegrain.testing import checks_for

POINTS = np.random.default_rng(0).dirichlet(np.full(5, 0.5), 9)


@pytest.mark.parametrize("check", checks_for(JensenShannon) + checks_for(Hellinger), ids=str)
def test_contract(check):
    check()


def test_jensen_shannon_matches_scipy():
    expected = cdist(POINTS[:6], POINTS[6:], "jensenshannon") ** 2
    assert JensenShannon(base=np.e).to_centres(POINTS[:6], POINTS[6:]) == pytest.approx(expected)


def test_hellinger_is_half_the_squared_distance_between_roots():
    expected = cdist(POINTS[:6] ** 0.5, POINTS[6:] ** 0.5, "sqeuclidean") / 2
    assert Hellinger().to_centres(POINTS[:6], POINTS[6:]) == pytest.approx(expected)


def test_the_hellinger_centre_is_the_minimiser():
    weights = np.arange(1.0, 10)[:, None]
    centre = Geometry(POINTS, weights[:, 0], Hellinger()).centres(np.zeros(9, int)).toarray()
    best = minimize(lambda root: weights[:, 0] @ ((np.sqrt(POINTS) - root) ** 2).sum(axis=1), np.ones(5))
    assert centre[0] == pytest.approx(best.x**2, abs=1e-5)


@pytest.mark.parametrize("distance", ["jensen-shannon", "hellinger"])
@pytest.mark.parametrize("partition", ["annealing", "kmeans"])
def test_planted_groups_are_found(distance, partition):
    groups = np.arange(60) // 20
    arcs = np.random.default_rng(0).poisson(np.where(groups[:, None] == groups, 3.0, 0.1))
    result = cg.coarsen(arcs, size=3, geometry={"method": "rows", "distance": distance}, partition=partition)
    assert result.labels.tolist() == groups.tolist()
