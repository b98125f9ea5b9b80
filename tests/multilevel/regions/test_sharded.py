"""Regions of a sharded graph that does not fit the driver, beside those of the same graph in one process."""

import numpy as np
import pytest
import scipy.sparse as sp

from coarsegrain.multilevel.regions import sharded
from coarsegrain.multilevel.regions.start import regions
from tests.behaviour import modularity
from tests.graphs import planted, random_graph
from tests.sharding import Shards
from tests.spectra import groups_are_connected

SIZE = 4000
SOCIAL = sp.csr_array(planted(SIZE, 8 * SIZE, 12, 0.8, 0, False, 2.5)[0] + random_graph(SIZE, 2))
PLAIN = np.ones(SIZE), None, np.zeros(SIZE, np.int32), np.array([20])


def test_a_graph_that_fits_gets_the_local_groups():
    assert np.array_equal(sharded.sharded_regions(Shards.of(SOCIAL), *PLAIN), regions(SOCIAL, *PLAIN))


@pytest.fixture
def small_driver(monkeypatch):
    monkeypatch.setattr(sharded, "LEAST_ENTRIES", 0)
    monkeypatch.setattr(sharded, "gathered", None)


def test_contraction_on_the_workers_keeps_the_modularity(small_driver):
    labels = sharded.sharded_regions(Shards.of(SOCIAL, 8), *PLAIN)
    assert labels.max() == 19 and groups_are_connected(SOCIAL, labels)
    assert modularity(SOCIAL, labels) > 0.97 * modularity(SOCIAL, regions(SOCIAL, *PLAIN))


def test_classes_stay_apart(small_driver):
    classes = np.arange(SIZE) % 2
    labels = sharded.sharded_regions(Shards.of(SOCIAL), *PLAIN, classes)
    assert labels.max() == 19 and not set(labels[::2]) & set(labels[1::2])
