from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import coarsegrain as cg
from coarsegrain._util import memory
from coarsegrain._util.errors import InputError
from coarsegrain.cluster.agreement import agreement
from coarsegrain.cluster.points import leave_one_out
from coarsegrain.plugin import Distance
from coarsegrain.stages.backend import Threads
from tests import rows
from tests.graphs import (
    DATA,
    ROOT,
    cycle,
    from_edges,
    needs_data,
    planted,
    random_graph,
    same_partition,
    star,
)
from tests.sharding import Shards

GRAPH, GROUPS = planted(600, 9000, 6, 0.7)

each_distance = pytest.mark.parametrize("distance", ["kl", "euclidean"])
each_partitioner = pytest.mark.parametrize("partition", ["annealing", "kmeans"])


class Manhattan(Distance):
    """Supplies nothing but its values."""

    def to_centres(self, points, centres):
        return cdist(sp.csr_array(points).toarray(), centres, "cityblock")


class Roots(Distance):
    """Its centre is the square of the mean root."""

    def to_centres(self, points, centres):
        return cdist(np.sqrt(sp.csr_array(points).toarray()), np.sqrt(centres), "sqeuclidean")

    def statistics(self, points, weights, centres):
        return weights.T @ points**0.5

    def centres(self, statistics, masses):
        return (statistics / masses[:, None]) ** 2


class InShards(Threads):
    sharded = True

    def load(self, options, read_here):
        graph = read_here()
        return replace(graph, matrix=Shards.of(graph.matrix, 5))


def by_rows(data, distance="kl", links=None, **settings):
    return cg.coarsen(data, geometry={"method": "rows", "distance": distance, "links": links}, **settings)


def explained(result):
    return result.report["distortion"]["explained"]


@each_distance
@pytest.mark.parametrize("n", [10, 40])
def test_the_papers_examples(n, distance):
    graph, groups = rows.supernode_graph(n, 0)
    assert np.loadtxt(ROOT / f"configs/data/supernodes-{n}.txt") == pytest.approx(graph)
    result = cg.run(ROOT / f"configs/annealing-{n}-{distance}.yaml", output=None)
    assert result.labels.tolist() == groups.tolist()
    points, weights = graph, np.ones(n)
    if distance == "kl":
        points = graph / graph.sum(axis=1, keepdims=True)
        weights = np.linalg.matrix_power(points, 1000)[0]
    unions = [np.array([0, *np.unravel_index(code, (4, 4, 4))])[groups] for code in range(64)]
    for size in (2, 3, 4):
        level = result.at(size)
        best = min(
            rows.distortion(distance, points, weights, each) for each in unions if len(set(each)) == size
        )
        assert level.report["distortion"]["distortion"] == pytest.approx(best)
        members = np.eye(size)[level.labels]
        assert level.matrix.toarray() == pytest.approx(rows.centres_of(points, weights, members) @ members)


@each_distance
@pytest.mark.parametrize("update", ["fastest", "batch"])
@pytest.mark.parametrize("n", [10, 40])
def test_other_draws_of_the_papers_graph(n, update, distance):
    for seed in range(1, 4):
        graph, groups = rows.supernode_graph(n, seed)
        result = by_rows(graph, distance, "out", size=4, partition={"method": "annealing", "update": update})
        assert result.labels.tolist() == groups.tolist()


@each_distance
@pytest.mark.parametrize("size", [5, 40, 150])
def test_renumbering_the_nodes_gives_the_same_partition(distance, size):
    order = np.random.default_rng(size).permutation(600)
    for graph in (GRAPH, random_graph(600, directed=True)):
        first, second = (by_rows(each, distance, size=size) for each in (graph, graph[order][:, order]))
        assert first.size == size and same_partition(first.labels[order], second.labels)


def test_the_seed_plays_no_part():
    assert np.array_equal(*(cg.coarsen(GRAPH, size=9, seed=seed).labels for seed in (1, 2)))


@each_distance
def test_threads_do_not_change_the_result(distance, monkeypatch):
    monkeypatch.setattr(leave_one_out, "_THREADED_ENTRIES", 0)
    monkeypatch.setattr(leave_one_out, "_WAVE_ENTRIES", 3000)
    settings = {"size": 6, "partition": {"method": "annealing", "cycles": 1}}
    one, three = (by_rows(GRAPH, distance, backend={"threads": count}, **settings) for count in (1, 3))
    assert (one.memberships != three.memberships).nnz == 0
    assert agreement(one.labels, GROUPS)["ari"] > 0.98


@each_distance
@pytest.mark.parametrize("size", [6, 20, 120])
def test_sharded_rows_explain_as_much_as_local_ones(distance, size):
    graph = planted(1000, 8000, 10, 0.6, exponent=2.5)[0]
    settings = {"size": size, "partition": {"method": "annealing", "cycles": 1}}
    local, sharded = (by_rows(graph, distance, backend=each, **settings) for each in (Threads(), InShards()))
    assert explained(sharded) > 0.98 * explained(local)
    points = np.hstack([graph.toarray(), graph.T.toarray()])
    linked, weights = points.any(axis=1), points.sum(axis=1)
    points, weights = points[linked] / weights[linked, None], weights[linked]
    if size == 6:
        expected = rows.distortion(distance, points, weights, sharded.labels[linked])
        assert sharded.report["distortion"]["distortion"] == pytest.approx(expected)


def test_a_level_does_not_depend_on_the_others_asked_for():
    result = cg.coarsen(GRAPH, size=[12, 6, 3])
    assert np.array_equal(result.at(3).labels, cg.coarsen(GRAPH, size=3).labels)
    assert agreement(result.at(6).labels, GROUPS)["ari"] > 0.98
    assert explained(result) > explained(result.at(6)) > explained(result.at(3))


@pytest.mark.parametrize("size", [1, 6, 120])
def test_the_path_accounts_for_every_group(size):
    result = cg.coarsen(GRAPH, size=size)
    facts, alive = result.report["partition"], {0}
    for step in facts["path"]:
        for split in step["splits"]:
            assert split["parent"] in alive and split["child"] not in alive
            assert step["temperature"] < split["critical_temperature"] or not split["critical_temperature"]
            alive.add(split["child"])
        for merger in step["merges"]:
            alive.remove(merger["cluster"])
            assert merger["into"] in alive
        assert step["size"] == len(alive) and 0 <= step["entropy"] <= np.log(len(alive))
        assert step["distortion"] <= step["free_energy"]
    assert sorted(facts["clusters"]) == sorted(alive)
    assert facts["path"][-1]["distortion"] == pytest.approx(
        result.report["distortion"]["distortion"], rel=1e-5
    )
    assert np.array_equal(result.memberships.argmax(axis=1), result.labels)


def test_the_soft_reduced_chain_is_eq_10():
    chain = rows.random_rows(30, 30)[0]
    result = by_rows(chain, size=4, projector={"method": "mean", "memberships": "soft"})
    shares, masses = result.memberships.toarray(), np.linalg.matrix_power(chain, 1000)[0]
    assert 0.3 < shares.max(axis=1).min() < 0.9
    assert result.matrix.toarray() == pytest.approx(rows.centres_of(chain, masses, shares) @ shares)
    assert result.matrix.sum(axis=1) == pytest.approx(1)


def test_it_stops_at_a_target_distortion():
    at_five, at_six = (cg.coarsen(GRAPH, size=size).report["distortion"] for size in (5, 6))
    target = (at_five["distortion"] + at_six["distortion"]) / 2
    assert cg.coarsen(GRAPH, partition={"method": "annealing", "distortion": target}).size == 6
    assert cg.coarsen(GRAPH, tolerance=target / at_six["total"]).size == 6
    capped = cg.coarsen(GRAPH, size=3, partition={"method": "annealing", "distortion": target})
    assert capped.size == 3 and "above the target" in " ".join(capped.report["notes"])


@pytest.mark.parametrize("groups", [1, 3, 7, 12])
def test_the_natural_size_is_the_planted_one(groups):
    graph = planted(1200, 18000, groups, 0.7)[0] if groups > 1 else random_graph(1200, 20, directed=True)
    assert cg.coarsen(graph, partition={"method": "annealing", "natural": True}).size == groups


@pytest.mark.parametrize("stop", [{"size": 4}, {"partition": {"method": "annealing", "natural": True}}])
def test_on_an_eigen_embedding(stop):
    graph, groups = planted(200, 4000, 4, 0.9, directed=False)
    settings = {"structure": "stochastic", "geometry": {"count": 3}, "partition": "annealing"} | stop
    assert same_partition(cg.coarsen(graph, **settings).labels, groups)


@each_partitioner
@pytest.mark.parametrize("distance", [Manhattan(), Roots()], ids=lambda each: each.label)
def test_third_party_distances(distance, partition):
    graph, groups = rows.supernode_graph(40, 1)
    result = by_rows(graph, distance, "out", size=4, partition=partition)
    assert result.labels.tolist() == groups.tolist()
    points, weights = graph / graph.sum(axis=1, keepdims=True), graph.sum(axis=1)
    power = 2 if isinstance(distance, Roots) else 1
    centres = rows.centres_of(points ** (1 / power), weights, np.eye(4)[groups]) ** power
    expected = np.average(distance.to_centres(points, centres)[np.arange(40), groups], weights=weights)
    assert result.report["distortion"]["distortion"] == pytest.approx(expected)


@each_partitioner
@each_distance
@given(seed=st.integers(0, 10**6), n=st.integers(2, 14), decades=st.sampled_from([0, 3, 30]), data=st.data())
def test_awkward_graphs_get_the_size_asked_or_a_group_for_each_distinct_row(
    distance, partition, seed, n, decades, data
):
    rng = np.random.default_rng(seed)
    arcs, size = data.draw(st.integers(1, 2 * n)), data.draw(st.integers(1, n))
    graph = from_edges(n, *rng.integers(n, size=(2, arcs)), 2 * 10 ** rng.uniform(0, decades, arcs), True)
    result = by_rows(graph, distance, "out", size=size, partition=partition)
    points = graph.toarray() / np.maximum(graph.sum(axis=1), 1)[:, None]
    assert min(size, len(np.unique(points.round(4), axis=0))) <= result.size <= size
    assert result.size == size or "distinct" in " ".join(result.report["notes"])
    assert result.graph.sum() == pytest.approx(graph.sum()) and np.isfinite(result.matrix.data).all()
    assert 0 <= explained(result) <= 1


@each_distance
@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_the_unit_of_the_weights_plays_no_part(distance, scale):
    geometry = {"method": "rows", "distance": distance, "normalize": False}
    assert agreement(cg.coarsen(GRAPH * scale, size=6, geometry=geometry).labels, GROUPS)["ari"] > 0.98


@each_distance
@pytest.mark.parametrize("contrast", [1e-2, 1e-4])
def test_faint_groups_in_nearly_equal_rows(distance, contrast):
    graph, groups = rows.supernode_graph(40, 2)
    assert by_rows(1 + contrast * graph, distance, size=4).labels.tolist() == groups.tolist()


@each_distance
def test_rows_that_are_all_equal_need_one_group(distance):
    result = by_rows(np.outer(np.arange(1, 8), np.arange(3, 10) / 7), distance, "out", tolerance=0.01)
    assert result.size == 1 and explained(result) == 1


@pytest.mark.parametrize("backend", [Threads(), InShards()], ids=["local", "sharded"])
def test_equal_rows_share_a_group(backend):
    result = by_rows(star(20), size=5, backend=backend)
    assert result.labels.tolist() == [0] + [1] * 19 and explained(result) == pytest.approx(1)
    assert by_rows(cycle(20), size=5).size == 5


def test_a_size_that_memory_cannot_hold(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1 << 25)
    with pytest.raises(InputError, match="GB.*lower the size"):
        by_rows(random_graph(3000, directed=True), Roots(), size=2000)


@needs_data
@pytest.mark.parametrize(
    "path",
    [
        path
        for path in sorted(DATA.glob("directed/*"))
        if "labels" not in path.name and "airports" not in path.name
    ],
    ids=lambda path: path.name,
)
def test_real_graphs_reduce_under_defaults(path):
    columns = {"columns": [3, 5]} if "routes" in path.name else {}  # nine columns and no header
    result = cg.coarsen(path, size=8, load=columns)
    assert result.size == 8
    if path.name == "rome99.gr":  # streets
        assert result.report["chosen"]["partition"] == "regions"
    else:
        assert explained(result) > 0.1
        assert result.report["chosen"]["partition"] == "annealing" or not result.directed


@pytest.mark.parametrize("constraints", [{}, {"alone": [0, 1]}, {"max_share": 0.15}])
def test_memberships_and_centres_outlive_components_and_constraints(constraints):
    parts = [planted(200, 1200, 4, 0.6, seed)[0] for seed in range(2)] + [np.triu(np.ones((3, 3)), 1)]
    soft = {"method": "mean", "memberships": "soft"}
    result = cg.coarsen(sp.block_diag(parts), size=12, constraints=constraints, projector=soft)
    shares = result.memberships.toarray()
    assert (shares.argmax(axis=1) == result.labels).all() and shares.sum(axis=1) == pytest.approx(1)
    assert (shares.max(axis=1) < 0.9).sum() > 10 and result.centres.shape[0] == 12
    for node in constraints.get("alone", ()):
        assert shares[node].max() == 1 and np.count_nonzero(shares[:, result.labels[node]]) == 1


def test_a_surplus_of_many_groups_is_merged_in_a_few_rounds():
    annealing = {"method": "annealing", "cycles": 1}
    result = cg.coarsen(planted(6000, 60_000, 16)[0], size=1000, partition=annealing)
    assert 1 <= sum(step["event"] == "merge" for step in result.report["partition"]["path"]) <= 4
