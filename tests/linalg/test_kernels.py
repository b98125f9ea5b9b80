"""The factorisation, the searches and the block kernels, each against dense algebra or SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.arnoldi import Arnoldi
from coarsegrain.linalg.components import components
from coarsegrain.linalg.factor.laplacian import factorise
from coarsegrain.linalg.factor.ordering import Sparsity
from coarsegrain.linalg.orthogonal import LONG, orthonormalise
from coarsegrain.linalg.spmm import Sweep, add_times, inner, products
from tests.chains import four_wells, stationary
from tests.graphs import from_edges, grid, random_graph, same_partition, star
from tests.sharding import Shards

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


@pytest.mark.parametrize("form", [sp.csr_array, Shards.of])
@pytest.mark.parametrize("n, directed", [(50, True), (30_000, True), (30_000, False)])
def test_components(n, directed, form):
    links = from_edges(n, *np.random.default_rng(0).integers(n, size=(2, 2 * n // 3)), None, directed)
    labels = components(form(links), symmetric=not directed)
    assert same_partition(labels, connected_components(links, directed=False)[1])
    assert np.all(np.diff(np.unique(labels, return_index=True)[1]) > 0)


@pytest.mark.parametrize("size", [100, LONG + 37])
@pytest.mark.parametrize("used, width", [(0, 2), (9, 4), (18, 8)])
def test_orthonormalise(used, width, size):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.random((size, used + width)))[0].T.copy()
    basis[used:] = rng.random((width, used + width)) @ basis
    basis[-1] = basis[-2]
    block = basis[used:].copy()
    coefficients = orthonormalise(basis, used, width, lambda count: rng.random((count, size)))
    np.testing.assert_allclose(basis @ basis.T, np.eye(used + width), atol=1e-12)
    np.testing.assert_allclose(coefficients.T @ basis, block, atol=1e-12)


@pytest.mark.parametrize("form", [sp.csr_array, Shards.of])
@pytest.mark.parametrize("width", [8, 16])
def test_panel_products(width, form):
    matrix, rng = random_graph(101), np.random.default_rng(0)
    dense = rng.random((101, 32))
    images = products(form(matrix), dense, slice(8, 8 + width))(slice(7, 90))
    np.testing.assert_allclose(images, (matrix @ dense)[7:90, 8 : 8 + width])

    (x, out, rhs), scale, shift = rng.random((3, 101, width), np.float32), rng.random(101), rng.random(width)
    expected = 0.5 * out + 2 * x + 3 * scale[:, None] * (rhs - matrix @ x + shift * x)
    Sweep(form(matrix), scale)(x, out, rhs, keep=0.5, own=2, gain=3, shift=shift)
    np.testing.assert_allclose(out, expected, atol=1e-4)


def test_dense_panel_kernels():
    rng = np.random.default_rng(0)
    left, right, mixing = rng.random((131, 16)), rng.random((131, 8)), rng.random((16, 8))
    expected = mixing + left.T @ right
    inner(left, right, False, mixing)
    np.testing.assert_allclose(mixing, expected)
    expected = right + left @ mixing
    add_times(left, mixing, right)
    np.testing.assert_allclose(right, expected)


def test_a_symmetric_matrix_that_lost_a_mirror_image_to_underflow():
    links = grid(20, 20) + from_edges(400, [399, 0], [5, 210], [1e-320, 1e-320], directed=True)
    matrix, sides = laplacian(links), np.ones(400)
    found = factorise(matrix, sides, symmetric=True).solve(np.arange(400.0))
    np.testing.assert_allclose(found, np.linalg.solve(matrix.toarray() + np.eye(400), np.arange(400.0)))


def test_the_short_recurrence_stays_orthogonal_on_a_spectrum_far_from_zero():
    rng, values = np.random.default_rng(0), np.linspace(2, 3, 5000)
    space = Arnoldi(lambda rows: np.multiply(rows, values, out=rows), rng.normal(size=(4, 5000)), 80, None)
    while not space.full:
        space.step(lanczos=True)
    assert np.abs(space.basis @ space.basis.T - np.eye(84)).max() < 1e-10
