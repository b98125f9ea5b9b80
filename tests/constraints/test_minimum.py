import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain.core.stages import Partitioner
from tests.constraints.test_constraints import PARTITIONERS, never_mixes, notes, union
from tests.graphs import cycle, grid, path, random_graph, same_partition, star
from tests.spectra import groups_are_connected


@pytest.mark.parametrize("partition", PARTITIONERS)
@given(
    st.lists(st.integers(1, 40), max_size=5),
    st.integers(1, 3),
    st.integers(2, 9),
    st.integers(0, 30),
    st.floats(0, 1),
)
def test_all_rules_hold_at_every_size_that_they_allow(partition, lengths, kinds, least, slack, share):
    links = union(star(40), *map(path, lengths))
    n, cap = links.shape[0], least + slack
    within = np.arange(n) * kinds // n
    members = np.bincount(within[1:])
    fewest, most = -(members // -cap), members // least
    size = 1 + int(fewest.sum() + share * abs(most.sum() - fewest.sum()))
    rules = {"within": within.tolist(), "alone": [0], "min_size": least, "max_share": min(cap / n, 1)}
    options = {
        "size": size,
        "partition": partition,
        "reduce": "galerkin",
        "evaluate": [],
        "constraints": rules,
    }
    if (fewest > most).any():
        with pytest.raises(cg.InputError, match="no such groups add up"):
            cg.coarsen(links, **options | {"size": 5})
        return
    labels = cg.coarsen(links, **options).labels
    nodes = np.bincount(labels)
    assert len(nodes) == size and nodes[0] == 1 and never_mixes(labels, within)
    assert nodes[1:].min() >= least and nodes.max() <= cap


def test_regions_stay_connected():
    links = grid(40, 25)
    assert np.bincount(cg.coarsen(links, size=40).labels).min() < 18
    labels = cg.coarsen(links, size=40, constraints={"min_size": 18}).labels
    assert labels.max() == 39 and np.bincount(labels).min() >= 18 and groups_are_connected(links, labels)


def test_a_few_outliers_join_the_cluster_that_is_nearest():
    clusters = np.repeat([0, 1, 2, 2], [40, 30, 28, 2])
    points = np.array([0.0, 10, 20])[clusters] + np.random.default_rng(0).random(100)
    points[-2:] = 90
    options = {
        "size": 3,
        "load": {"features": points[:, None]},
        "geometry": {"method": "features", "hops": 0},
    }
    links = cycle(100)[(order := np.random.default_rng(1).permutation(100))][:, order]
    assert np.bincount(cg.coarsen(links, **options).labels).min() == 2
    labels = cg.coarsen(links, constraints={"min_size": 25}, **options).labels
    assert same_partition(labels, clusters)


def test_it_holds_on_the_rows_of_a_directed_graph_and_for_several_sizes():
    result = cg.coarsen(random_graph(200, directed=True), size=[10, 25], constraints={"min_size": 7})
    for size in (10, 25):
        nodes = np.bincount(result.at(size).labels)
        assert len(nodes) == size and nodes.min() >= 7


def test_a_search_for_a_tolerance_stays_within_the_sizes_that_it_allows():
    options = {"geometry": {"count": 1}, "constraints": {"min_size": 10}}
    assert np.bincount(cg.coarsen(path(120), tolerance=0.05, **options).labels).min() >= 10
    with pytest.raises(cg.InputError, match="no size meets"):
        cg.coarsen(path(120), tolerance=1e-6, **options)


def test_a_partitioner_that_sets_its_size_returns_fewer_groups():
    class Uneven(Partitioner):
        name = "uneven"

        def sets_size(self):
            return True

        def partition(self, task, size):
            return np.repeat([0, 1, 2], [9, 2, 9])

    result = cg.coarsen(path(20), partition=Uneven(), constraints={"min_size": 3})
    assert sorted(np.bincount(result.labels)) == [9, 11] and "leaves 2 of the 3" in notes(result)


@pytest.mark.parametrize(
    "options, rules, words",
    [
        ({"size": 7}, {"min_size": 3}, "at most 6, not 7"),
        ({"size": 1}, {"min_size": 21}, "the input has 20 nodes"),
        ({"size": 3}, {"min_size": 3, "within": [0] * 18 + [1] * 2}, "class of node 18 .* has 2 nodes"),
        ({"partition": {"method": "given", "labels": [0] * 19 + [1]}}, {"min_size": 2}, "a smaller group"),
    ],
)
def test_what_cannot_be_met_is_refused(options, rules, words):
    with pytest.raises(cg.InputError, match=words):
        cg.coarsen(cycle(20), constraints=rules, **options)
