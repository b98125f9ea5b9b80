"""Communities and their weights."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from tests.experiments.networks import drawn, misplaced_walkers


def weights_of(graph):
    return sp.csr_array(nx.to_scipy_sparse_array(graph, dtype=float))


@pytest.mark.parametrize("is_directed", [False, True])
def test_far_fewer_walkers_are_misplaced_than_by_summed_weights(is_directed):
    links = weights_of(nx.powerlaw_cluster_graph(400, 2, 0.8, seed=0))
    if is_directed:
        links.data *= np.random.default_rng(0).random(links.nnz) < 0.9
        links.eliminate_zeros()
    ours, summed = (
        misplaced_walkers(links, cg.coarsen(links, size=12, purpose="communities", reduce=each))
        for each in ("exits", "galerkin")
    )
    assert ours < 0.5 * summed


@settings(max_examples=30)
@given(st.integers(0, 10_000))
def test_the_result_is_a_laplacian_on_the_links_between_groups_in_any_unit(seed):
    _, links, keywords = drawn(seed, most_nodes=60)
    result = cg.coarsen(links, **keywords | {"purpose": "communities", "evaluate": []})
    stiffness = result.masses[:, None] * result.matrix.toarray()
    between = ~np.eye(result.size, dtype=bool)
    assert np.array_equal(stiffness[between] < 0, result.graph.toarray()[between] > 0)
    assert abs(stiffness.sum(axis=1)).max() <= 1e-12 * stiffness.max()
    assert result.directed or np.allclose(stiffness, stiffness.T, rtol=1e-12, atol=0)
    rescaled = cg.run(result.config, links * 2.0**40)
    assert np.allclose(rescaled.matrix.toarray(), 2.0**40 * result.matrix.toarray(), rtol=1e-9, atol=0)


def test_pendant_nodes_take_no_group_from_a_community():
    graph = nx.planted_partition_graph(4, 30, 0.6, 0.05, seed=1)
    graph.add_edges_from((120 + block, 30 * block) for block in range(4))
    result = cg.coarsen(weights_of(graph), size=4)
    blocks = np.argsort(list(graph))[:120].reshape(4, 30)
    assert sorted(map(set, result.labels[blocks]), key=min) == [{0}, {1}, {2}, {3}]


def test_spare_groups_are_not_spent_on_a_few_nodes_each():
    result = cg.coarsen(nx.powerlaw_cluster_graph(5000, 2, 0.7, seed=0), size=200)
    assert result.report["verdict"]["purpose"] == "communities"
    assert np.mean(result.masses < 5) <= 0.1


def test_links_of_length_0_join_their_ends_and_leave_the_communities():
    rng = np.random.default_rng(0)
    edges = nx.to_pandas_edgelist(nx.planted_partition_graph(6, 100, 0.1, 0.003, seed=0))
    edges["length"] = 1 + rng.random(len(edges))
    joins = rng.choice(np.flatnonzero(edges.source // 100 == edges.target // 100), 25)
    edges.loc[joins, "length"] = 0
    groups = cg.coarsen(edges, size=6).to_frame().group.sort_index().to_numpy()
    assert np.array_equal(groups[edges.source[joins]], groups[edges.target[joins]])
    counts = np.array([np.bincount(block, minlength=6) for block in groups.reshape(6, 100)])
    assert counts.max(axis=0).min() >= 97
