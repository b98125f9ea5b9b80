"""`geometry: features`, against dense algebra and planted classes."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import pdist

import coarsegrain as cg
from coarsegrain.cluster.kmeans import kmeans
from coarsegrain.cluster.points.canonical import distinct_points
from coarsegrain.cluster.points.dense import DensePointSet
from coarsegrain.learning import classifier
from coarsegrain.learning.propagation import condensed, convolution, prominent, propagate
from tests.graphs import attributed


def dense_propagation(links, features, hops=2):
    looped = links.toarray() + np.eye(len(features))
    scales = np.abs(looped).sum(axis=1) ** -0.5
    return np.linalg.matrix_power(scales[:, None] * looped * scales, hops) @ features


def within(points, labels):
    return sum(
        ((points[labels == group] - points[labels == group].mean(axis=0)) ** 2).sum() for group in set(labels)
    )


def run(links, features, size, labels=None, **settings):
    geometry = {"method": "features", "labels": labels, **settings.pop("geometry", {})}
    return cg.coarsen(links, size=size, load={"features": features}, geometry=geometry, **settings)


def few(classes, count=40):
    return np.where(np.arange(len(classes)) < count, classes, -1)


@pytest.mark.parametrize("hops", [0, 1, 3])
@pytest.mark.parametrize(
    "form", [np.asarray, sp.csr_array, lambda x: (x + 5).astype("f4"), lambda x: x * 1e120]
)
def test_the_error_is_the_variance_of_the_propagated_features_within_groups(form, hops):
    links, features, _ = attributed(120, 6, 4)
    result = run(links, given := form(features), 9, geometry={"hops": hops})
    points = dense_propagation(links, given.toarray() if sp.issparse(given) else given, hops)
    assert result.report["error"] == pytest.approx(
        within(points, result.labels) / within(points, np.zeros(120)), 1e-4
    )


def test_features_are_the_default_and_direction_does_not_matter():
    links, features, _ = attributed(120, 6, 4)
    result = cg.coarsen(links, size=8, load={"features": features})
    assert result.report["chosen"]["geometry"] == "features"
    one_way = cg.coarsen(sp.triu(2 * links), size=8, load={"features": features})
    assert one_way.directed and one_way.labels.tolist() == result.labels.tolist()
    assert one_way.restrict(features)[0] == pytest.approx(features[one_way.labels == 0].mean(axis=0))


def test_a_large_offset_costs_no_digits():
    labels = run(nx.cycle_graph(40), 1e9 + np.repeat([0.0, 1], 20), 2, geometry={"hops": 1}).labels
    assert labels.tolist() == [0] * 20 + [1] * 20


def test_wide_features_become_their_principal_components():
    links, features, _ = attributed(200, 300, 5)
    step = convolution(links)
    points, mean = condensed(sp.csr_array(features), step, 2, 4, seed=0)
    propagate(step, points, mean, 2)
    exact = dense_propagation(links, features)
    left, values, _ = np.linalg.svd(exact - exact.mean(axis=0), full_matrices=False)
    expected = pdist(left[:, :4] * values[:4])
    assert pdist(points) / pdist(points).mean() == pytest.approx(expected / expected.mean(), abs=0.01)


def test_a_plateau_of_components_is_kept_whole():
    noise = np.random.default_rng(0).standard_normal((4000, 128))
    assert prominent(noise * np.where(np.arange(128) < 40, 3, 1)) == 40
    assert prominent(noise / np.arange(1, 129)) == 12


def test_wide_sparse_features_are_never_made_dense():
    links, features = attributed(2000, 2, 2)[0], sp.random_array((2000, 20_000), density=5e-4, rng=0)
    run(links, features, 5, geometry={"components": 4})
    tracemalloc.start()
    run(links, features, 5, geometry={"components": 4})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 20_000 * 4 / 5


@pytest.mark.parametrize("partition", ["kmeans", "annealing"])
def test_groups_follow_the_classes_even_where_other_features_vary_more(partition):
    links, features, classes = attributed(600, 8, 4, signal=1.5)
    features[:, 0] = 40 * np.random.default_rng(1).standard_normal(600)
    agreement = [{"method": "agreement", "labels": classes}, "features"]
    blind, guided = (
        run(links, features, 6, labels, partition=partition, evaluate=agreement).report
        for labels in (None, few(classes, 80))
    )
    assert blind["agreement"]["purity"] < 0.7 and guided["agreement"]["purity"] > 0.9
    assert guided["features"]["outvoted"] == 0 and guided["features"]["labelled"] == 80


def test_the_labels_decide_how_far_to_propagate():
    for inside, suits in ((0.9, lambda depth: depth > 0), (0.25, lambda depth: depth == 0)):
        links, features, classes = attributed(600, 8, 4, inside=inside)
        assert suits(run(links, features, 8, few(classes, 200)).report["features"]["classifier"]["depth"])


def test_left_out_scores_are_those_of_a_fit_without_the_node():
    rng = np.random.default_rng(0)
    features, labels, penalty = rng.standard_normal((12, 20)), np.arange(12) % 3, 1e-3
    model = classifier._Ridge(features, False, np.arange(12), labels)
    design, targets = np.c_[np.ones(12), features], np.eye(3)[labels] - 1 / 3
    ridge = np.diag([0] + [penalty * features.var(axis=0).sum()] * 20)
    for node, found in enumerate(model._held_out_scores(np.arange(12), penalty)):
        rest = np.arange(12) != node
        fit = np.linalg.solve(design[rest].T @ design[rest] / 12 + ridge, design[rest].T @ targets[rest] / 12)
        assert found == pytest.approx(design[node] @ fit - targets[rest].mean(axis=0))


def test_every_way_to_say_unknown_gives_the_same_groups():
    links, features, classes = attributed(120, 6, 3)
    known = few(classes, 30)
    spellings = [
        np.where(known < 0, np.nan, known),
        ["abc"[each] if each >= 0 else "" for each in known],
        dict(enumerate(known[:30])),
    ]
    expected = run(links, features, 7, known).labels.tolist()
    assert all(run(links, features, 7, each).labels.tolist() == expected for each in spellings)


@pytest.mark.parametrize("labels", [None, [0] + [-1] * 11, range(12), [0, 1] + [-1] * 10])
@pytest.mark.parametrize("features", [np.zeros((12, 3)), np.zeros((12, 200)), np.eye(12, 200), np.arange(12)])
def test_degenerate_features_and_labels_still_give_groups(features, labels):
    result = run(nx.path_graph(12), features, 3, labels)
    assert result.size <= 3 and 0 <= result.report["error"] <= 1 + 1e-6


@pytest.mark.parametrize(
    "features, labels, words",
    [
        (None, None, "give them as load.features"),
        (np.ones((5, 2)), None, "each of the 6 nodes"),
        (np.full((6, 2), np.nan), None, "NaN"),
        (np.eye(6), [0, 1], "geometry.labels: there are 2 values for 6 nodes"),
        (np.eye(6), {0: "a", "nobody": "b"}, "no node 'nobody'"),
        (np.eye(6), "colour", "neither a file nor a node attribute"),
        (np.eye(6), [-1] * 6, "no node has a label"),
        (np.eye(6), np.linspace(0, 1, 6), "fractions"),
    ],
)
def test_bad_input_is_named(features, labels, words):
    with pytest.raises(cg.InputError, match=words):
        run(nx.path_graph(6), features, 2, labels)


def test_the_number_of_threads_changes_nothing():
    links, features, classes = attributed(9000, 40, 5)
    first, second = (run(links, features, 40, few(classes), backend={"threads": count}) for count in (1, 3))
    assert first.labels.tolist() == second.labels.tolist() and first.report["error"] == second.report["error"]


def test_wide_points_find_better_centres_than_a_search_among_neighbours():
    rng = np.random.default_rng(0)
    points = (rng.standard_normal((450, 64))[np.arange(9000) % 450] + rng.standard_normal((9000, 64))).astype(
        "f4"
    )
    point_set, owners = distinct_points(points, np.ones(9000))
    labels = kmeans(point_set, 150, seed=0)[owners]
    assert point_set.points.dtype == np.float32 and len(set(labels)) == 150
    narrow = DensePointSet(point_set.points, point_set.weights, point_set.distance)
    assert within(points, labels) < 0.995 * within(points, kmeans(narrow, 150, seed=0)[owners])


def test_small_components_join_the_groups_of_their_own_class():
    links, features, classes = attributed(300, 6, 3, signal=4)
    links = sp.block_diag([links[:240, :240], sp.csr_array((60, 60))])
    result = run(links, features, 3, geometry={"hops": 0})
    assert result.labels.tolist() == classes.tolist()
    assert all("connected" not in check["question"] for check in result.report["verdict"]["checks"])


def test_a_file_may_label_a_few_nodes_but_none_that_does_not_exist(tmp_path):
    graph, labels = nx.path_graph("abcdefgh"), tmp_path / "labels.csv"
    graph.add_node("stray")
    settings = {
        "load": {"features": np.arange(9), "restrict": "largest"},
        "geometry": {"labels": labels},
        "size": 2,
    }
    labels.write_text("node,label\na,low\nb,\nh,high\nstray,low\n")
    assert cg.coarsen(graph, **settings).labels.tolist() == [0] * 4 + [1] * 4
    labels.write_text("node,label\na,low\nb,low\ng,high\nhh,high\n")
    with pytest.raises(cg.InputError, match="no node 'hh'"):
        cg.coarsen(graph, **settings)
