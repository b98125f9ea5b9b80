import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import coarsegrain as cg
from coarsegrain._util.errors import InputError
from coarsegrain.core.stages import Partitioner
from tests import chains
from tests.graphs import DATA, cycle, grid, needs_data, path, random_graph, same_partition, star
from tests.spectra import groups_are_connected, shifts


class RoundRobin(Partitioner):
    """Knows nothing of constraints, and mixes whatever it can."""

    name = "round-robin"

    def partition(self, task, size):
        return np.arange(task.system.graph.size) % size


PARTITIONERS = ["regions", "energy", "kmeans", "optimal", RoundRobin()]


def union(*graphs):
    return sp.block_diag(graphs, "csr")


def never_mixes(labels, classes):
    return len(set(zip(labels, classes, strict=True))) == labels.max() + 1


def notes(result):
    return " ".join(result.report["notes"])


@pytest.mark.parametrize("partition", PARTITIONERS)
@given(st.integers(1, 4), st.integers(0, 5), st.floats(0, 1), st.integers(0, 99))
def test_alone_and_within_hold_at_the_exact_size(partition, kinds, loners, share, seed):
    rng = np.random.default_rng(seed)
    within, alone = rng.integers(kinds, size=80), rng.choice(80, loners, replace=False)
    size = kinds + loners + int(share**2 * (80 - kinds - loners))
    constraints = {"within": within.tolist(), "alone": alone.tolist()}
    labels = cg.coarsen(random_graph(80), size=size, partition=partition, constraints=constraints).labels
    assert labels.max() + 1 == size
    assert never_mixes(labels, within)
    assert (np.bincount(labels)[labels[alone]] == 1).all()


@pytest.mark.parametrize("partition", ["kmeans", "annealing"])
def test_constraints_hold_on_sparse_rows(partition):
    within = np.arange(200) % 3
    constraints = {"within": within.tolist(), "alone": [7]}
    links = random_graph(200, directed=True)
    labels = cg.coarsen(links, size=12, geometry="rows", partition=partition, constraints=constraints).labels
    assert labels.max() == 11 and never_mixes(labels, within) and (labels == labels[7]).sum() == 1


@pytest.mark.parametrize("partition", ["energy", "kmeans"])
def test_a_constraint_costs_little_accuracy(partition):
    links, options = (
        grid(30, 21),
        {"size": 90, "partition": partition, "geometry": {"method": "eigen", "count": 3}},
    )
    constraints = {"within": (np.arange(630) // 250).tolist(), "alone": [0, 300]}
    free, bound = (cg.coarsen(links, constraints=each, **options).labels for each in ({}, constraints))
    assert shifts(links, 3, bound).mean() < 1.3 * shifts(links, 3, free).mean()


def test_names_and_attributes_are_the_users_own():
    import networkx as nx

    graph = nx.relabel_nodes(nx.karate_club_graph(), "member {}".format)
    result = cg.coarsen(graph, size=5, constraints={"within": "club", "alone": ["member 5"]})
    assert never_mixes(result.labels, [graph.nodes[node]["club"] for node in result.nodes])
    assert (result.labels == result.labels[list(result.nodes).index("member 5")]).sum() == 1
    with pytest.raises(InputError, match="constraints.alone.*nobody"):
        cg.coarsen(graph, size=5, constraints={"alone": ["nobody"]})


def test_too_small_a_size_names_the_least():
    with pytest.raises(InputError, match="at least 4"):
        cg.coarsen(cycle(20), size=3, constraints={"alone": [0, 5, 9]})


def test_connected_groups_within_classes():
    links, stripes = grid(30, 20), np.arange(600) // 150 % 2
    options = {
        "partition": {"method": "energy", "connected": True},
        "constraints": {"within": stripes.tolist()},
    }
    labels = cg.coarsen(links, size=9, **options).labels
    assert groups_are_connected(links, labels) and never_mixes(labels, stripes)
    with pytest.raises(InputError, match="at least 4"):
        cg.coarsen(links, size=3, **options)


@pytest.mark.parametrize("partition", PARTITIONERS)
@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=6), st.integers(1, 3), st.floats(0, 1), st.floats(0, 1)
)
def test_an_explicit_cap_always_holds(partition, lengths, kinds, share, slack):
    links = union(star(40), *map(path, lengths))
    n, cap = links.shape[0], 1 + int(share**2 * 30)
    within = np.arange(n) * kinds // n
    least = int(-(np.bincount(within) // -cap).sum())
    size, constraints = least + int(slack**3 * (n - least)), {"within": within.tolist(), "max_share": cap / n}
    labels = cg.coarsen(
        links, size=size, partition=partition, reduce="galerkin", constraints=constraints
    ).labels
    assert np.bincount(labels).max() <= cap and never_mixes(labels, within)
    assert labels.max() + 1 == size


def test_a_cap_leaves_regions_connected_where_it_has_slack():
    labels = cg.coarsen(grid(40, 25), size=20, constraints={"max_share": 0.06}).labels
    assert np.bincount(labels).max() <= 60 and groups_are_connected(grid(40, 25), labels)


GEOMETRIES = [{"partition": each} for each in PARTITIONERS] + [{"geometry": "rows"}]


@pytest.mark.parametrize("options", GEOMETRIES)
def test_components_get_groups_in_proportion_to_their_nodes(options):
    lengths = [12, 20, 36, 60, 100, 4, 1]
    links = union(*(random_graph(n, 4) if n > 4 else path(n) for n in lengths))
    labels = cg.coarsen(links, size=59, **options).labels
    assert [len(set(each)) for each in np.split(labels, np.cumsum(lengths)[:-1])] == [3, 5, 9, 15, 25, 1, 1]
    assert labels.max() == 58


@pytest.mark.parametrize("options", GEOMETRIES)
def test_one_group_for_each_component(options):
    labels = cg.coarsen(union(*[random_graph(10)] * 30), size=30, **options).labels
    assert same_partition(labels, np.arange(300) // 10)


@pytest.mark.parametrize("partition", PARTITIONERS)
def test_small_components_share_only_if_they_would_leave_the_others_under_half(partition):
    links = union(grid(25, 16), *[cycle(4)] * 25)
    pooled, apart = (cg.coarsen(links, size=size, partition=partition) for size in (40, 42))
    assert (len(set(pooled.labels[:400])), len(set(pooled.labels[400:]))) == (32, 8)
    assert (len(set(apart.labels[:400])), len(set(apart.labels[400:]))) == (17, 25)
    assert pooled.masses[32:].max() == 16
    assert pooled.report["partition"]["zero_modes_lost"] == 17 and "17 zero modes" in notes(pooled)
    assert apart.report["partition"]["zero_modes_lost"] == 0


@pytest.mark.parametrize("partition", ["regions", "energy"])
def test_a_tolerance_spends_its_groups_on_the_components_that_carry_the_modes(partition):
    links = union(random_graph(1000, 10), path(12), *[cycle(3)] * 30)
    result = cg.coarsen(links, tolerance=0.05, partition=partition, geometry={"count": 1})
    assert result.report["error"] <= 0.05 and result.size < 50


def test_no_closed_class_is_divided_while_others_share_a_group():
    lengths, rng = (5, 9, 14, 30), np.random.default_rng(0)
    matrix = union(*(rng.dirichlet(np.ones(n), n) for n in lengths))
    labels = cg.coarsen(matrix, size=3).labels
    assert labels.max() == 2 and all(
        len(set(each)) == 1 for each in np.split(labels, np.cumsum(lengths)[:-1])
    )


@pytest.mark.parametrize("partition", ["energy", RoundRobin()])
@pytest.mark.parametrize("size", range(1, 11))
def test_three_triangles_and_an_isolated_node(partition, size):
    result = cg.coarsen(
        union(cycle(3), cycle(3), cycle(3), sp.csr_array((1, 1))), size=size, partition=partition
    )
    assert result.labels.max() + 1 == size
    assert size < 4 or never_mixes(result.labels, np.arange(10) // 3)


@given(
    st.lists(st.integers(2, 40), min_size=2, max_size=12), st.floats(0, 1), st.sampled_from(PARTITIONERS[::3])
)
def test_pooling_never_crosses_a_class_or_misses_the_size(lengths, share, partition):
    n = sum(lengths)
    within, size = np.arange(n) % 2, 3 + int(share * (n - 3))
    constraints = {"within": within.tolist(), "alone": [n - 1]}
    labels = cg.coarsen(
        union(*map(path, lengths)), size=size, partition=partition, constraints=constraints
    ).labels
    assert labels.max() + 1 == size and never_mixes(labels, within) and (labels == labels[-1]).sum() == 1


def test_given_labels_may_mix_components():
    labels = [0, 1, 1, 0, 1, 1]
    result = cg.coarsen(union(path(3), path(3)), partition={"method": "given", "labels": labels})
    assert same_partition(result.labels, labels)


def test_given_labels_are_cut_by_the_users_constraints():
    partition = {"method": "given", "labels": [0, 0, 0, 1, 1, 1]}
    result = cg.coarsen(path(6), partition=partition, constraints={"alone": [0]})
    assert result.labels.tolist() == [0, 1, 1, 2, 2, 2] and "split" in notes(result)


@pytest.mark.parametrize("partition", ["kmeans", RoundRobin()])
@pytest.mark.parametrize("size", [2, 4, 5, 9])
def test_closed_classes_stay_apart_as_far_as_the_size_allows(partition, size):
    matrix = chains.absorbing_path(20, 4)
    absorbing = matrix.diagonal() == 1
    result = cg.coarsen(matrix, size=size, partition=partition, reduce="galerkin")
    assert result.labels.max() + 1 == size and never_mixes(result.labels, absorbing)
    assert (len(set(result.labels[absorbing])) == 4) == (size >= 5) == ("share groups" not in notes(result))


@needs_data
def test_the_giant_component_of_a_real_graph_gets_the_groups():
    result = cg.coarsen(
        DATA / "undirected" / "astro-ph.graph.gz", size=50, geometry={"method": "eigen", "count": 2}
    )
    giant = np.bincount(parts := connected_components(result.graph)[1], result.masses).argmax()
    assert np.count_nonzero(parts == giant) == round(50 * 14_845 / 16_706)
    assert result.masses.max() <= 0.2 * 16_706 and result.report["error"] < 0.1
