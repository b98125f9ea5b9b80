"""The verdict's figures on graphs of many families, against dense linear algebra.

`COARSEGRAIN_VERDICT_CASES=1000 pytest tests/experiments` is the long run.
"""

import os

import networkx as nx
import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.experiments import walkers
from coarsegrain.linalg.heat import fastest_rate, heat_in_groups
from coarsegrain.linalg.pencil import Pencil
from tests.experiments.networks import drawn, laplacian, misplaced_walkers, reported_and_true

CASES = int(os.environ.get("COARSEGRAIN_VERDICT_CASES", 96))


def weights_of(graph):
    return sp.csr_array(nx.to_scipy_sparse_array(graph, dtype=float))


def assert_true_figures(links, result):
    for name, reported, true, close in reported_and_true(links, result):
        assert reported == pytest.approx(true, rel=0.2, abs=0.01), name
        assert result.report["verdict"]["grade"] != "Faithful" or true <= close, name


@pytest.mark.parametrize("seed", range(CASES))
def test_a_drawn_graph(seed):
    _, links, settings = drawn(seed, most_nodes=250)
    assert_true_figures(links, cg.coarsen(links, **settings))


@pytest.mark.parametrize("size", [5, 70])
@pytest.mark.parametrize("graph", [nx.wheel_graph(150), nx.star_graph(150), nx.balanced_tree(5, 3)], ids=str)
def test_crowded_slow_modes_all_count(graph, size):
    links = weights_of(graph)
    assert_true_figures(links, cg.coarsen(links, size=size, purpose="diffusion"))


@pytest.mark.parametrize("is_directed", [False, True])
def test_a_sample_of_groups_gives_the_figure_of_all(is_directed, monkeypatch):
    links = weights_of(nx.powerlaw_cluster_graph(500, 3, 0.5, seed=1))
    if is_directed:
        links.data *= np.random.default_rng(0).random(links.nnz) < 0.7
        links.eliminate_zeros()
    monkeypatch.setattr(walkers, "CHEAP_WORK", 0)
    result = cg.coarsen(links, size=45, purpose="communities")
    assert result.report["walkers"]["sampled"]
    assert result.report["walkers"]["misplaced"] == pytest.approx(misplaced_walkers(links, result), rel=0.2)


@pytest.mark.parametrize("time", [0.3, 1e5], ids=["by products", "by solves"])
@pytest.mark.parametrize("is_grounded", [False, True])
def test_heat_in_groups_is_the_matrix_exponential(time, is_grounded):
    rng = np.random.default_rng(0)
    upper = sp.triu(weights_of(nx.barabasi_albert_graph(60, 2, seed=0))).tocsr()
    upper.data = 10 ** rng.uniform(-6, 0, upper.nnz)
    masses, labels, starts = rng.uniform(0.5, 2, 60), np.arange(60) % 7, rng.standard_normal((7, 11))
    ground = 1e-5 * rng.random(60) if is_grounded else None
    stiffness = laplacian(upper + upper.T) + (np.diag(ground) if is_grounded else 0)
    pencil = Pencil(sp.csr_array(stiffness), masses, True, "smallest", not is_grounded, ground=ground)
    times = time * np.array([0.01, 1, 3])

    averaging = np.eye(7)[labels].T * masses / np.bincount(labels, masses)[:, None]
    true = [averaging @ la.expm(-t * stiffness / masses[:, None]) @ starts[labels] for t in times]
    assert heat_in_groups(pencil, labels, starts, times, 1e-5) == pytest.approx(np.array(true), abs=1e-4)
    assert fastest_rate(pencil) >= la.eigvalsh(stiffness, np.diag(masses))[-1]
