import numpy as np
import pytest
import scipy.sparse as sp
from coarsegrain_structures import Bipartite, NormalizedLaplacian
from scipy.sparse.csgraph import laplacian

import coarsegrain as cg
from coarsegrain.testing import checks_for, sample_inputs


@pytest.mark.parametrize("check", checks_for(NormalizedLaplacian) + checks_for(Bipartite), ids=str)
def test_contract(check):
    check()


def test_the_normalised_spectrum_matches_scipy():
    graph = sample_inputs()[0]
    expected = np.linalg.eigvalsh(laplacian(graph.toarray(), normed=True))[1:4]
    assert cg.eigenpairs(graph, structure="normalized-laplacian", count=3).values == pytest.approx(expected)


@pytest.mark.parametrize("geometry", ["eigen", "rows"])
@pytest.mark.parametrize("size", [2, 7])
def test_the_sides_stay_apart(geometry, size):
    ratings = sp.csr_array(np.random.default_rng(0).poisson(0.7, (30, 20)))
    graph = sp.block_array([[None, ratings], [ratings.T, None]])
    result = cg.coarsen(graph, size=size, structure="bipartite", geometry=geometry)
    assert result.size == size
    assert not set(result.labels[:30]) & set(result.labels[30:])


def test_an_odd_cycle_is_refused():
    with pytest.raises(cg.InputError, match="odd cycle"):
        cg.coarsen(1 - np.eye(3), size=2, structure="bipartite")
