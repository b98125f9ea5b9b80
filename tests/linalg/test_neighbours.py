import numpy as np
import pytest
from scipy.spatial.distance import cdist

from coarsegrain.linalg.neighbours import nearest, neighbourhoods


@pytest.mark.parametrize("count", [1, 64, 65, 500])
def test_among_few_points_the_search_is_exact_however_far_they_are_from_the_origin(count):
    points = 1e8 + np.random.default_rng(count).standard_normal((count, 40))
    indices, distances = nearest(points, min(count, 5))
    assert np.array_equal(indices, cdist(points, points).argsort(axis=1)[:, :5])
    assert distances == pytest.approx(np.sort(cdist(points, points), axis=1)[:, :5], abs=1e-6)


def test_among_many_points_it_finds_most_neighbours_with_few_comparisons():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((8000, 6)) @ rng.standard_normal((6, 50))
    exact = cdist(points[:300], points).argsort(axis=1)[:, :8]
    found = nearest(points, 8)[0][:300]
    assert (found[:, :, None] == exact[:, None]).any(axis=2).mean() > 0.9
    assert max(len(pool) for _, pool in neighbourhoods(points)) < 1600


def test_equal_points_and_outliers_still_fall_into_small_cells():
    points = np.r_[np.zeros(3000), 2.0 ** np.arange(400)][:, None]
    cells = [members for members, _ in neighbourhoods(points)]
    assert sorted(np.concatenate(cells)) == list(range(3400)) and max(map(len, cells)) <= 64
    assert not nearest(points, 4)[1][:3000].any()
