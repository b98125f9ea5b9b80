"""Merging within classes, against SciPy's exact Ward linkage."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from coarsegrain.cluster.ward import merged_by_ward
from tests import rows

POINTS = np.random.default_rng(0).standard_normal((300, 3))


def test_the_distortion_is_close_to_that_of_exact_ward():
    weights = np.ones(300)
    exact = fcluster(linkage(POINTS, "ward"), 20, "maxclust") - 1
    found = merged_by_ward(POINTS, weights, np.zeros(300, int), 20)
    ours, theirs = (rows.distortion("euclidean", POINTS, weights, labels) for labels in (found, exact))
    assert found.max() + 1 == 20 and ours < 1.05 * theirs


def test_each_part_meets_its_quota_and_no_group_mixes_classes():
    classes, parts = np.arange(300) % 6, np.arange(300) % 2
    labels = merged_by_ward(POINTS, np.ones(300), classes, np.array([3, 40]), parts)
    assert [len(set(labels[parts == part])) for part in (0, 1)] == [3, 40]
    assert len(set(zip(labels, classes, strict=True))) == 43


def test_coincident_points_merge_before_any_others():
    labels = merged_by_ward(np.repeat(POINTS[:5], 60, axis=0), np.ones(300), np.zeros(300, int), 5)
    assert labels.tolist() == np.repeat(np.arange(5), 60).tolist()
