"""Randomised Kron reduction, beside dense linear algebra."""

import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components, laplacian

from coarsegrain.linalg.kron.factor import extended, longest_wait, passed_on, solved, swept_energies
from coarsegrain.linalg.kron.network import WIDTH, Network, gram_matrices, link_matrix, residuals
from coarsegrain.linalg.kron.reduction import reduced
from tests.graphs import cycle, from_edges, grid, random_graph, star


def network(links, seed=0, grounded=0.0):
    rng, size = np.random.default_rng(seed), links.shape[0]
    ground = rng.random(size) * (rng.random(size) < grounded)
    upper = sp.triu(links, 1).tocsr().tocoo()
    tails, heads = upper.row.astype(np.int32), upper.col.astype(np.int32)
    return Network(tails, heads, upper.data, 0.5 + rng.random(size), ground)


def stiffness(network):
    return laplacian(link_matrix(*network[:3], len(network.masses))).toarray() + np.diag(network.ground)


def schur(matrix, left):
    gone = np.setdiff1d(np.arange(len(matrix)), left)
    followers = -la.solve(matrix[np.ix_(gone, gone)], matrix[np.ix_(gone, left)])
    return matrix[np.ix_(left, left)] + matrix[np.ix_(left, gone)] @ followers, gone, followers


def marked(size, nodes):
    return np.isin(np.arange(size), nodes)


@pytest.mark.parametrize("grounded", [0, 0.2])
def test_it_is_exact_where_no_node_has_many_links(grounded):
    full = network(cycle(60), grounded=grounded)
    factor, small = reduced(full, 0, marked(60, [3, 20, 41]), 0)
    exact, gone, followers = schur(stiffness(full), factor.left)
    assert factor.left.tolist() == [3, 20, 41]
    assert np.allclose(stiffness(small), exact)
    assert np.allclose(small.masses, full.masses[factor.left] + full.masses[gone] @ followers)

    values, loads = (np.random.default_rng(rows).random((rows, WIDTH)) for rows in (3, 60))
    assert np.allclose(extended(factor, values)[gone], followers @ values, atol=1e-6)
    inner = stiffness(full)[np.ix_(gone, gone)]
    potentials, swept = la.solve(inner, loads[gone]), loads.copy()
    assert np.allclose(passed_on(factor, swept), loads[factor.left] + followers.T @ loads[gone], atol=1e-5)
    assert np.allclose(swept_energies(factor, swept, 1.0), (loads[gone] * potentials).sum(axis=0), rtol=1e-5)
    assert np.allclose(solved(factor, swept, 0 * values, 1.0)[gone], potentials, rtol=1e-5)
    assert np.isclose(longest_wait(factor, full.masses), la.solve(inner, full.masses[gone]).max(), rtol=1e-5)


def test_the_mean_of_a_sampled_clique_is_the_exact_one():
    full = network(from_edges(10, np.zeros(9), np.arange(1, 10), np.arange(1.0, 10)), grounded=1)
    samples = [stiffness(reduced(full, 0, np.arange(10) > 0, seed)[1]) for seed in range(400)]
    exact = schur(stiffness(full), np.arange(1, 10))[0]
    assert np.abs(samples[0] - exact).max() > 0.5
    assert np.abs(np.mean(samples, axis=0) - exact).max() < 0.2


def test_a_mesh_keeps_its_slow_rates():
    full = network(grid(30, 30))
    _, small = reduced(full, 200, np.zeros(900, bool), 0)
    before, after = (la.eigvalsh(stiffness(each), np.diag(each.masses))[1:6] for each in (full, small))
    assert 180 <= len(small.masses) <= 210
    assert np.allclose(after, before, rtol=0.12)


def test_a_weak_link_survives_among_strong_ones():
    links = sp.block_diag([grid(12, 12)] * 2, "lil")
    links[5, 200] = links[200, 5] = 1e-20
    _, small = reduced(network(links.tocsr()), 2, np.zeros(288, bool), 0)
    assert np.allclose(small.weights, [1e-20], rtol=1e-9, atol=0)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(4, 150), st.integers(2, 40), st.integers(0, 20), st.integers(0, 99))
def test_mass_components_and_kept_nodes_are_conserved(size, degree, goal, seed):
    links = sp.block_diag([random_graph(size, degree, seed), star(9), sp.csr_array((2, 2))], "csr")
    full, kept = network(links, seed), np.random.default_rng(seed).random(size + 11) < 0.05
    factor, small = reduced(full, goal, kept, seed)
    assert sorted([*factor.order, *factor.left]) == list(range(size + 11))
    assert kept[factor.left].sum() == kept.sum()
    assert len(factor.left) <= 1.05 * goal + kept.sum() + 4
    assert np.isclose(small.masses.sum(), full.masses.sum())
    assert connected_components(link_matrix(*small[:3], len(small.masses)))[0] == 4


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_products_agree_with_dense_ones(precision):
    full, rng = network(random_graph(50), grounded=0.3), np.random.default_rng(1)
    panel, rates = rng.random((50, WIDTH)).astype(precision), rng.random(WIDTH)
    images, weighted = stiffness(full) @ panel, full.masses[:, None] * panel
    assert np.allclose(7 * residuals(full, panel, rates, 7.0), images - weighted * rates, atol=1e-5)
    assert np.allclose(gram_matrices(full, panel, 7.0), [panel.T @ images, panel.T @ weighted], atol=1e-4)
