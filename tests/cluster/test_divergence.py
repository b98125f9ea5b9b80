"""The divergences' derivatives against finite differences, and their values against the formulas."""

import numpy as np
import pytest
import scipy.sparse as sp

from coarsegrain.cluster.divergence import DIVERGENCES
from tests import rows

CENTRES = np.random.default_rng(0).uniform(0.05, 1, (4, 6))
each_distance = pytest.mark.parametrize("name", DIVERGENCES)


@each_distance
def test_the_gradient_is_that_of_the_potential(name):
    distance, step = DIVERGENCES[name], 1e-6
    slopes = [
        (distance.potential(CENTRES + step * axis) - distance.potential(CENTRES - step * axis)) / (2 * step)
        for axis in np.eye(6)
    ]
    assert distance.gradient(CENTRES) == pytest.approx(np.transpose(slopes), abs=1e-8)


@each_distance
def test_the_curvature_is_the_second_difference_of_the_convex_function(name):
    convex, step = DIVERGENCES[name].convex, 1e-4
    expected = (convex(CENTRES + step) - 2 * convex(CENTRES) + convex(CENTRES - step)) / step**2
    assert DIVERGENCES[name].curvature(CENTRES) == pytest.approx(expected, rel=1e-5)


@each_distance
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_distances_by_tangents_are_those_of_the_formula(name, form):
    points, _ = rows.random_rows(9, 6)
    found = DIVERGENCES[name].to_centres(form(points), CENTRES)
    assert found == pytest.approx(rows.distances(name, points, CENTRES))
