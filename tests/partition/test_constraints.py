import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain._util.errors import InputError
from coarsegrain.core.stages import Partitioner
from tests import chains
from tests.graphs import DATA, cycle, grid, needs_data, path, random_graph, same_partition
from tests.spectra import groups_are_connected, shifts


class RoundRobin(Partitioner):
    """Knows nothing of constraints, and mixes whatever it can."""

    name = "round-robin"

    def partition(self, task, size):
        return np.arange(task.system.graph.size) % size


PARTITIONERS = ["energy", "kmeans", "optimal", RoundRobin()]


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


def test_a_cap_on_another_partitioner_is_not_dropped_in_silence():
    assert "no effect" in notes(
        cg.coarsen(cycle(30), size=5, partition="kmeans", constraints={"max_share": 0.3})
    )


@pytest.mark.parametrize("partition", PARTITIONERS)
def test_idle_components_share_a_group_only_if_they_would_take_over_a_tenth(partition):
    links = union(grid(25, 17), *[cycle(3)] * 8)
    pooled, apart = (cg.coarsen(links, size=size, partition=partition) for size in (79, 80))
    assert len(set(pooled.labels[425:])) == 1 and len(set(pooled.labels[:425])) == 78
    assert len(set(apart.labels[425:])) == 8 and len(set(apart.labels[:425])) == 72
    assert pooled.report["partition"]["zero_modes_lost"] == 7 and "7 zero modes" in notes(pooled)
    assert apart.report["partition"]["zero_modes_lost"] == 0


@pytest.mark.parametrize("partition", ["energy", "kmeans"])
def test_components_that_carry_a_mode_get_groups_of_their_own(partition):
    links = union(path(60), path(45), *[cycle(3)] * 30)
    labels = cg.coarsen(links, size=25, partition=partition, geometry={"method": "eigen", "count": 2}).labels
    assert never_mixes(labels, np.repeat([0, 1, 2], [60, 45, 90]))
    assert min(len(set(labels[:60])), len(set(labels[60:105]))) > 5


def test_a_giant_component_without_a_mode_is_still_divided():
    links = union(random_graph(1000, 10), path(12), *[cycle(3)] * 30)
    labels = cg.coarsen(links, size=100, geometry={"method": "eigen", "count": 1}).labels
    assert len(set(labels[:1000])) > 50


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
    assert result.report["partition"]["zero_modes_lost"] == 1027
    assert np.bincount(result.labels).max() <= 0.2 * 16706 and result.report["error"] < 0.01
