"""The factorisation and its ordering, against dense algebra and SuperLU."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.factor.laplacian import factorise
from coarsegrain.linalg.factor.ordering import Sparsity
from tests.chains import four_wells, stationary
from tests.graphs import from_edges, grid, random_graph, star

GRAPHS = {
    "small": lambda: random_graph(30),
    "grid": lambda: grid(21, 22),
    "star": lambda: star(500),
    "expander": lambda: random_graph(400, 10),
    "directed": lambda: random_graph(400, directed=True),
}


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_solves_with_leaks_and_pins(name, transpose):
    matrix, rng = laplacian(GRAPHS[name]()), np.random.default_rng(0)
    n = matrix.shape[0]
    leak, sides, pinned = rng.random(n) * (rng.random(n) < 0.1), rng.random((n, 5)), [3, 17]
    found = factorise(matrix, leak, pinned, name != "directed").solve(sides, transpose)
    free = np.delete(np.arange(n), pinned)
    square = (matrix.toarray() + np.diag(leak))[np.ix_(free, free)]
    np.testing.assert_allclose(found[free], np.linalg.solve(square.T if transpose else square, sides[free]))
    assert not found[pinned].any()


def test_a_null_vector_over_fifty_decades_is_right_in_relative_terms():
    chain = four_wells(18, force=2, barrier=30)
    masses = stationary(chain)
    found = factorise(laplacian(chain), pinned=[masses.argmax()]).null_vector()
    np.testing.assert_allclose(found / found.sum(), masses, rtol=1e-10)


def test_the_ordering_fills_in_about_as_little_as_superlus():
    matrix = laplacian(grid(70, 70)) + sp.eye_array(4900)
    peer = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    assert Sparsity(matrix, symmetric=True).cheap_factor.offsets[-1] < 1.3 * peer.L.nnz


def test_only_graphs_without_small_separators_fill_in():
    assert not Sparsity(grid(100, 100)).fills_in
    assert not Sparsity(star(10_000)).fills_in
    assert Sparsity(random_graph(10_000)).fills_in


def test_a_symmetric_matrix_that_lost_a_mirror_image_to_underflow():
    links = grid(20, 20) + from_edges(400, [399, 0], [5, 210], [1e-320, 1e-320], directed=True)
    matrix, sides = laplacian(links), np.ones(400)
    found = factorise(matrix, sides, symmetric=True).solve(np.arange(400.0))
    np.testing.assert_allclose(found, np.linalg.solve(matrix.toarray() + np.eye(400), np.arange(400.0)))
