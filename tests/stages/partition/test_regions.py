import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

import coarsegrain as cg
from tests.behaviour import giant, modularity
from tests.graphs import DATA, from_edges, grid, needs_data, planted, random_graph, same_partition, star
from tests.spectra import groups_are_connected


def purity(labels, truth):
    return sp.coo_array((np.ones(len(labels)), (labels, truth))).toarray().max(axis=1).sum() / len(labels)


def neighbours(points, count):
    near = KDTree(points).query(points, count + 1)[1][:, 1:]
    return from_edges(len(points), np.repeat(np.arange(len(points)), count), near.ravel(), directed=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("count", [3, 10, 40])
def test_plain_communities_are_the_groups(count, seed):
    links = nx.to_scipy_sparse_array(nx.planted_partition_graph(count, 30, 0.4, 0.1 / count, seed=seed))
    assert purity(cg.coarsen(links, size=count).labels, np.arange(30 * count) // 30) > 0.97


@given(st.integers(2, 400), st.floats(0.3, 3), st.floats(0, 1), st.integers(0, 99))
def test_any_graph_gets_connected_groups_of_any_size(n, density, share, seed):
    rng = np.random.default_rng(seed)
    edges = int(density * n) + 1
    links = from_edges(n, *rng.integers(n, size=(2, edges)), 10 ** rng.uniform(-2, 2, edges))
    size = max(1, round(share**2 * n))
    result = cg.coarsen(links, size=size, load={"kind": "graph"})
    assert result.report["chosen"]["partition"] == "regions" and result.size == size
    assert result.report["partition"].get("pooled") or groups_are_connected(links, result.labels)


@pytest.mark.parametrize("size", [8, 12, 16])
def test_the_communities_of_a_small_graph_survive_beside_its_modes(size):
    graph = nx.les_miserables_graph()
    best = nx.community.modularity(graph, nx.community.louvain_communities(graph, seed=0))
    assert nx.community.modularity(graph, map(set, cg.coarsen(graph, size=size).members())) > 0.9 * best


def test_groups_of_a_mesh_are_compact_and_even():
    links = grid(60, 50)
    result = cg.coarsen(links, size=30)
    # Squares of 10 by 10 cut 540 edges.
    assert sp.triu(result.edges, 1).sum() < 1.3 * 540
    assert 40 < result.masses.min() <= result.masses.max() < 200


def test_the_nodes_that_carry_a_localised_mode_are_cut_out():
    core, truth = planted(3000, 24_000, 6, inside=0.9, directed=False)
    tail = from_edges(3008, [0, *range(3000, 3007)], range(3000, 3008))
    labels = cg.coarsen(
        sp.block_diag([core, sp.csr_array((8, 8))], "csr") + tail, size=7, geometry={"count": 1}
    ).labels
    assert (labels == labels[-1]).sum() <= 8 and purity(labels[:3000], truth) > 0.97


@pytest.mark.parametrize(("nodes", "groups"), [(60, 18), (3000, 900)])
def test_a_star_meets_its_ratio(nodes, groups):
    assert cg.coarsen(star(nodes), ratio=0.3, geometry={"count": 1}).size == groups


def test_levels_nest():
    links, sizes = grid(40, 31), [600, 120, 30, 6]
    result = cg.coarsen(links, size=sizes)
    levels = [result.at(size).labels for size in sizes]
    for finer, coarser, size in zip(levels, levels[1:], sizes, strict=False):
        assert len(set(zip(finer, coarser, strict=True))) == size and groups_are_connected(links, coarser)


@pytest.mark.parametrize("size", [4, 9])
def test_groups_within_classes_are_connected_if_the_size_allows(size):
    links, stripes = grid(30, 20), np.arange(600) // 150 % 2
    labels = cg.coarsen(links, size=size, constraints={"within": stripes.tolist()}).labels
    assert groups_are_connected(links, labels) and purity(labels, stripes) == 1


def test_scattered_classes_still_follow_the_communities():
    links, truth = planted(1200, 9000, 6, inside=0.95, directed=False)
    kinds = np.random.default_rng(0).integers(8, size=1200)
    labels = cg.coarsen(links, size=48, constraints={"within": kinds.tolist()}).labels
    assert purity(labels, kinds) == 1 and purity(labels, truth) > 0.9


@pytest.mark.parametrize("structure", ["stochastic", "generator"])
def test_it_serves_random_walks(structure):
    links, truth = planted(1000, 6000, 5, inside=0.95, directed=False)
    result = cg.coarsen(links, size=5, structure=structure, partition="regions")
    assert purity(result.labels, truth) > 0.97


def test_barely_coupled_blocks_are_separated_at_any_scale():
    links = sp.block_diag([random_graph(300), random_graph(200, seed=1)], "csr")
    for scale in (1e-100, 1, 1e100):
        labels = cg.coarsen(scale * (links + from_edges(500, [0], [499], [1e-14])), size=2).labels
        assert labels.tolist() == [0] * 300 + [1] * 200


def test_the_result_does_not_depend_on_the_threads():
    links = planted(40_000, 200_000, 8, inside=0.95, directed=False)[0]
    one, three = (
        cg.coarsen(links, size=100, geometry={"count": 4}, backend={"threads": count}) for count in (1, 3)
    )
    assert np.array_equal(one.labels, three.labels) and (one.matrix != three.matrix).nnz == 0


def test_a_neighbour_graph_keeps_its_direction_and_gets_regions():
    rng = np.random.default_rng(0)
    angle, moon = rng.uniform(0, np.pi, 600), np.arange(600) // 300
    points = np.c_[np.cos(angle) + moon, np.where(moon, 0.5 - np.sin(angle), np.sin(angle))]
    arcs = neighbours(points + rng.normal(0, 0.07, (600, 2)), 10)
    assert same_partition(cg.coarsen(arcs, size=2).labels, moon)
    result = cg.coarsen(arcs, size=20)
    assert groups_are_connected(arcs + arcs.T, result.labels)
    assert result.directed and (result.matrix != result.matrix.T).nnz


@needs_data
@pytest.mark.parametrize(
    ("name", "partition"),
    [
        ("rome99.gr", "regions"),
        ("email-Eu-core.txt", "annealing"),
        ("cora.cites", "annealing"),
        ("foodweb-baydry.konect", "annealing"),
        ("herm_full_edgelist.csv", "annealing"),
    ],
)
def test_maps_get_regions_and_other_directed_graphs_roles(name, partition):
    assert cg.coarsen(DATA / "directed" / name, size=8).report["chosen"]["partition"] == partition


@needs_data
@pytest.mark.parametrize(("size", "leiden"), [(50, 0.736), (200, 0.678)])
def test_communities_of_a_social_graph(size, leiden):
    """The second figure is the modularity of igraph's Leiden method at a resolution that gives the size."""
    links = giant("undirected/astro-ph.graph.gz")
    result = cg.coarsen(links, size=size)
    assert modularity(links, result.labels) > 0.95 * leiden and np.median(result.masses) >= 10
    assert result.report["groups"]["modularity"] == pytest.approx(modularity(links, result.labels))
    assert connected_components(result.graph)[0] == 1 and groups_are_connected(links, result.labels)
