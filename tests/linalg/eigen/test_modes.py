from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain._util.errors import InputError
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection
from tests.graphs import cycle, from_edges, grid, path, planted, random_graph, star
from tests.pencils import (
    assert_eigenpairs,
    assert_leading,
    key,
    laplacian_pencil,
    matrix_pencil,
    reference,
    walk_pencil,
)
from tests.sharding import Shards


def drifting_ring(n, forward=0.7):
    nodes = np.arange(n)
    ahead = from_edges(n, nodes, (nodes + 1) % n, directed=True)
    return forward * ahead + (1 - forward) * ahead.T


GRAPHS = {
    "small": lambda: random_graph(40),
    "cycle": lambda: cycle(400),
    "grid": lambda: grid(20, 20),
    "cube": lambda: grid(7, 7, 7),
    "star": lambda: star(400),
    "expander": lambda: random_graph(500, 12),
    "pieces": lambda: sp.block_diag([grid(17, 18), *[cycle(3)] * 9, path(50), sp.csr_array((2, 2))]),
    "small directed": lambda: random_graph(40, directed=True),
    "directed": lambda: random_graph(400, directed=True),
    "ring": lambda: drifting_ring(301),
}


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("build", [laplacian_pencil, walk_pencil, matrix_pencil])
@pytest.mark.parametrize("name", GRAPHS)
def test_leading_modes_agree_with_lapack(name, build, side):
    pencil = build(GRAPHS[name]())
    assert_leading(pencil, find_modes(pencil, Selection(count=6, side=side)), 6)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(2, 30), st.floats(0.5, 4), st.booleans(), st.integers(1, 8), st.integers(0, 10**6))
def test_any_small_graph_however_it_falls_apart(n, degree, directed, count, seed):
    rng = np.random.default_rng(seed)
    ends = rng.integers(n, size=(2, int(degree * n)))
    pencil = laplacian_pencil(from_edges(n, *ends, rng.uniform(0.5, 2, ends.shape[1]), directed))
    side = ("right", "left")[seed % 2]
    assert_leading(pencil, find_modes(pencil, Selection(count=count, side=side)), count)


@pytest.mark.parametrize("build", [laplacian_pencil, walk_pencil, matrix_pencil])
@pytest.mark.parametrize("name", ["small", "grid", "expander", "pieces", "directed"])
def test_ranks_from_either_end(name, build):
    pencil = build(GRAPHS[name]())
    found = find_modes(pencil, Selection(ranks=(3, -1, 1, -2)))
    expected = key(pencil, reference(pencil)[[2, -1, 0, -2]])
    np.testing.assert_allclose(key(pencil, found.values), expected, rtol=1e-7, atol=1e-9)
    assert_eigenpairs(pencil, found)


@pytest.mark.parametrize("build", [laplacian_pencil, walk_pencil, matrix_pencil])
@pytest.mark.parametrize("name", ["small", "expander", "small directed", "directed"])
def test_the_modes_nearest_given_values(name, build):
    pencil = build(GRAPHS[name]())
    values = reference(pencil)
    wanted = values[[len(values) // 3, 4]]
    found = find_modes(pencil, Selection(near=(wanted[0], wanted[1] + 1e-6)))
    np.testing.assert_allclose(found.values, wanted, rtol=1e-7)
    assert_eigenpairs(pencil, found)


def test_a_value_given_twice_finds_both_copies():
    found = find_modes(laplacian_pencil(cycle(400)), Selection(near=(2.0, 2.0)))
    np.testing.assert_allclose(found.values, 2)
    assert np.linalg.svd(found.vectors, compute_uv=False)[-1] > 0.01


@pytest.mark.parametrize("n", [30, 300])
@pytest.mark.parametrize("kind", ["signed", "hermitian", "complex"])
def test_signed_and_complex_matrices(kind, n):
    matrix = random_graph(n, directed=True)
    matrix = matrix.astype(float if kind == "signed" else complex)
    phases = np.exp(2j * np.pi * np.random.default_rng(0).random(matrix.nnz))
    matrix.data *= phases.real if kind == "signed" else phases
    pencil = matrix_pencil(matrix if kind == "complex" else matrix + matrix.conj().T)
    assert_leading(pencil, find_modes(pencil, Selection(count=5)), 5)


@pytest.mark.parametrize("side", ["right", "left"])
def test_teleportation(side):
    links = random_graph(300, directed=True)
    chain = 0.85 * links.toarray() / links.sum(axis=1)[:, None] + 0.15 / 300
    found = cg.eigenpairs(links, structure={"method": "stochastic", "teleport": 0.15}, count=4, side=side)
    np.testing.assert_allclose(abs(found.values[:4]), np.sort(abs(np.linalg.eigvals(chain)))[-2:-6:-1])
    matrix = chain if side == "right" else chain.T
    np.testing.assert_allclose(matrix @ found.vectors, found.vectors * found.values, atol=1e-7)


@pytest.mark.parametrize("build", [laplacian_pencil, walk_pencil, matrix_pencil])
@pytest.mark.parametrize("name", ["small", "cube", "expander", "pieces", "directed"])
def test_a_sharded_matrix(name, build):
    pencil = build(GRAPHS[name]())
    assert_leading(
        pencil, find_modes(replace(pencil, matrix=Shards.of(pencil.matrix)), Selection(count=4)), 4
    )


@pytest.mark.parametrize(
    "selection, message",
    [(Selection(ranks=(-5,)), "no eigenpair of rank -5"), (Selection(near=(1.0,) * 5), "only 4 non-trivial")],
)
def test_modes_that_do_not_exist(selection, message):
    with pytest.raises(InputError, match=message):
        find_modes(laplacian_pencil(path(5)), selection)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("size", [10, 100, 300])
def test_a_sharded_chain_with_transient_states(size, side):
    blocks = [planted(size, 12 * size, 2, inside, seed)[0] for seed, inside in enumerate([0.9, 0.95, 0.85])]
    n = 3 * size + 1
    exits = from_edges(n, [0, 1, 2], [size, 2 * size, n - 1], directed=True)
    pencil = walk_pencil(sp.block_diag([*blocks, sp.csr_array((1, 1))]) + exits)
    found = find_modes(replace(pencil, matrix=Shards.of(pencil.matrix)), Selection(count=4, side=side))
    assert found.trivial == 3
    assert_leading(pencil, found, 4)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_citation_graph_with_a_core_and_cliques(side):
    rng, cliques = np.random.default_rng(0), [1 - np.eye(size) for size in (5, 6)]
    blocks = [cliques[0], sp.csr_array((100, 100)), random_graph(250, directed=True), cliques[1]]
    onward = sp.triu(sp.random_array((361, 361), density=0.01, rng=rng), 1)
    pencil = matrix_pencil(sp.block_diag(blocks) + onward)
    assert_leading(pencil, find_modes(pencil, Selection(count=5, side=side)), 5)
