"""The stationary distribution and the classes, of a whole matrix and of one in shards."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain.core.data import Graph
from coarsegrain.stages.structure.chains import Generator, Stochastic
from tests import chains
from tests.graphs import random_graph
from tests.sharding import Shards

HOLDERS = {"whole": sp.csr_array, "sharded": Shards.of}


def built(matrix, holder, structure=None, directed=True):
    graph = Graph(HOLDERS[holder](matrix), np.arange(matrix.shape[0]), "graph", directed)
    return (structure or Stochastic()).build(graph)


@pytest.mark.parametrize("holder", HOLDERS)
@given(
    st.sampled_from(chains.FAMILIES), st.integers(3, 40) | st.just(230), st.integers(0, 9999), st.booleans()
)
@settings(max_examples=40)
def test_masses_visits_and_classes(holder, family, n, seed, continuous):
    matrix = chains.random_chain(family, n, seed, continuous)
    system = built(matrix, holder, Generator() if continuous else Stochastic())
    (masses, visits), (closed, transient) = chains.long_run(matrix), chains.classes(matrix)
    assert np.allclose(system.masses, masses, rtol=1e-7, atol=0)
    assert np.allclose(system.weights, masses + visits, rtol=1e-7, atol=0)
    classes = np.zeros(n, int) if system.classes is None else system.classes
    assert np.flatnonzero(classes < 0).tolist() == transient
    assert sorted(np.flatnonzero(classes == each).tolist() for each in range(classes.max() + 1)) == closed


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "matrix",
    [
        chains.birth_death(40),
        chains.coupled_blocks([10, 20, 5], 1e-14),
        chains.four_wells(20, force=1, barrier=30),
        chains.four_wells(20, barrier=30),
        chains.coupled_blocks([150, 90], 1e-14),
    ],
    ids=["light tail", "weak links", "driven barriers", "high barriers", "large blocks"],
)
def test_stiff_chains_are_right_in_relative_terms(matrix, holder):
    assert np.allclose(built(matrix, holder).masses, chains.stationary(matrix), rtol=1e-8, atol=0)


@pytest.mark.parametrize("options", [{"teleport": 0.15}, {"symmetrize": True}, {"form": "columns"}])
def test_options_work_on_shards(options):
    whole, sharded = (built(random_graph(90, directed=True), each, Stochastic(**options)) for each in HOLDERS)
    assert np.allclose(sharded.masses, whole.masses, rtol=1e-9, atol=0)
    assert abs(sp.vstack(sharded.pencil.matrix.blocks) - whole.pencil.matrix).max() < 1e-12


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_undirected_graph_needs_no_solve(holder):
    matrix = sp.block_diag([random_graph(30), random_graph(10)], format="csr")
    system = built(matrix, holder, directed=False)
    assert system.details["stationary_method"] == "symmetry" and system.pencil.hermitian
    assert np.allclose(system.masses, chains.long_run(chains.normalised(matrix))[0])


def test_a_chain_that_would_fill_in_is_iterated():
    system = built(random_graph(6000, degree=10, directed=True), "whole")
    assert system.details["stationary_method"] == "iteration"
    assert np.allclose(system.masses @ system.matrix, system.masses, rtol=1e-11, atol=0)


def test_pagerank_of_a_graph_that_is_mostly_dead_ends():
    rng, n = np.random.default_rng(0), 40_000
    arcs = sp.csr_array(
        (np.ones(2 * n), (rng.integers(n // 4, size=2 * n), rng.integers(n, size=2 * n))), (n, n)
    )
    walk = sp.diags_array(0.85 / np.maximum(arcs.sum(axis=1), 1)) @ arcs
    ranks = np.ones(n)
    for _ in range(200):
        ranks = 1 + ranks @ walk
    system = built(arcs, "whole", Stochastic(teleport=0.15))
    assert system.details["stationary_method"] == "iteration"
    np.testing.assert_allclose(system.masses, ranks / ranks.sum(), rtol=1e-9)


@pytest.mark.parametrize("n, up, down", [(400, 0.05, 0.5), (2000, 0.05, 0.5), (5000, 0.3, 0.4)])
@pytest.mark.parametrize("continuous", [False, True])
def test_a_queue_whose_masses_underflow_keeps_its_real_slow_rates(n, up, down, continuous):
    matrix = chains.birth_death(n, up, down) - continuous * sp.eye_array(n)
    exact = up + down - 2 * np.sqrt(up * down) * np.cos(np.pi * np.arange(1, 4) / n)
    np.testing.assert_allclose(cg.eigenpairs(matrix, count=3).rates, exact, rtol=1e-6)
    report = cg.coarsen(matrix, size=4).report
    assert report["system"]["reversible"] and report["structure"]["holds"]


@pytest.mark.parametrize("n", [600, 3000])
def test_so_does_one_with_batch_arrivals(n):
    """The edge of a banded Toeplitz spectrum is the least value of its symbol on the positive axis."""
    matrix = chains.with_diagonal(sp.diags_array([0.5, 0.03, 0.01], offsets=[-1, 1, 2], shape=(n, n)).tocsr())
    z = np.linspace(1, 5, 10_000)
    edge = 0.46 + (0.5 / z + 0.03 * z + 0.01 * z**2).min()
    report = cg.coarsen(matrix, size=4).report
    np.testing.assert_allclose(report["eigenvalues"]["original"], edge, rtol=1e-3)
