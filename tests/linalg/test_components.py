"""Components and closed classes, local and sharded, against SciPy and reachability."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from coarsegrain.linalg.closed_classes import TRANSIENT, closed_classes
from coarsegrain.linalg.components import components
from tests.graphs import from_edges, same_partition
from tests.sharding import Shards


@pytest.mark.parametrize("form", [sp.csr_array, Shards.of])
@pytest.mark.parametrize("n, directed", [(50, True), (30_000, True), (30_000, False)])
def test_components(n, directed, form):
    links = from_edges(n, *np.random.default_rng(0).integers(n, size=(2, 2 * n // 3)), None, directed)
    labels = components(form(links), symmetric=not directed)
    assert same_partition(labels, connected_components(links, directed=False)[1])
    assert np.all(np.diff(np.unique(labels, return_index=True)[1]) > 0)


@pytest.mark.parametrize("form", [sp.csr_array, Shards.of])
@pytest.mark.parametrize("seed", range(5))
def test_a_state_is_in_a_closed_class_if_all_that_it_reaches_reach_it(seed, form):
    links = from_edges(40, *np.random.default_rng(seed).integers(40, size=(2, 50)), None, directed=True)
    reaches = np.linalg.matrix_power(np.eye(40) + links.toarray(), 40) > 0
    is_closed = (reaches <= reaches.T).all(axis=1)
    found = closed_classes(form(links))
    assert ((found != TRANSIENT) == is_closed).all()
    assert same_partition(found[is_closed], reaches.argmax(axis=1)[is_closed])
