from itertools import product

import numpy as np
import pytest

import coarsegrain as cg
from coarsegrain.cluster.kmeans import kmeans
from coarsegrain.cluster.points.canonical import distinct_points
from tests import rows
from tests.graphs import planted, same_partition


def clustered(points, weights, size):
    point_set, owners = distinct_points(points, weights)
    return kmeans(point_set, size, 0)[owners]


@pytest.mark.parametrize("seed", range(5))
def test_a_few_points_get_the_optimum(seed):
    points, weights = rows.random_rows(7, 3, 1.0, seed)
    best = min(
        rows.distortion("euclidean", points, weights, (0, *rest)) for rest in product(range(3), repeat=6)
    )
    assert rows.distortion("euclidean", points, weights, clustered(points, weights, 3)) == pytest.approx(best)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_many_separate_blobs_are_all_found(offset):
    rng = np.random.default_rng(0)
    blobs = rng.integers(225, size=5000)
    points = np.c_[blobs // 15, blobs % 15] + rng.normal(offset, 0.05, (5000, 2))
    assert same_partition(clustered(points, rng.uniform(0.5, 2, 5000), 225), blobs)


def test_sparse_rows():
    graph, groups = planted(600, 12000, 6, 0.8)
    assert same_partition(cg.coarsen(graph, size=6, partition="kmeans").labels, groups)
