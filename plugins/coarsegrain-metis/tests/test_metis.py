import numpy as np
import pytest
import scipy.sparse as sp
from coarsegrain_metis import Metis

import coarsegrain as cg
from coarsegrain.testing import checks_for


@pytest.mark.parametrize("check", checks_for(Metis), ids=str)
def test_contract(check):
    check()


def test_a_ring_is_cut_at_its_weak_links():
    weights = np.where(np.arange(40) % 10 == 9, 0.01, 1.0)
    ring = sp.csr_array((weights, (np.arange(40), (np.arange(40) + 1) % 40)))
    result = cg.coarsen(ring + ring.T, size=4, partition="metis")
    assert result.labels.tolist() == (np.arange(40) // 10).tolist()


def test_groups_weigh_about_the_same():
    weights = np.where(np.arange(120) < 20, 10.0, 1)
    path = sp.diags_array([np.ones(119)] * 2, offsets=[1, -1])
    result = cg.coarsen(path, size=3, partition="metis", load={"nodes": {"weight": weights}})
    assert np.bincount(result.labels, weights).max() <= 1.1 * weights.sum() / 3
