"""`geometry: features`, against dense algebra and planted classes."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.cluster.kmeans import kmeans
from coarsegrain.cluster.points.canonical import distinct_points
from coarsegrain.cluster.points.dense import DensePointSet
from tests.graphs import attributed
from tests.learning.test_propagation import dense_propagation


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


def test_the_predictions_reach_the_result_its_tables_and_its_folder(tmp_path):
    links, features, classes = attributed(120, 6, 3, signal=4)
    names = np.array(["cat", "dog", "eel"])[classes]
    result = run(links, features, 9, dict(enumerate(names[:30])), output=tmp_path / "out")
    assert (result.predictions == names).mean() > 0.95
    assert result.to_frame()["predicted"].tolist() == result.predictions.tolist()
    assert result.group_table()["predicted"].to_numpy()[result.labels].tolist() == result.predictions.tolist()
    assert cg.open_result(tmp_path / "out").predictions.tolist() == result.predictions.tolist()
    assert (tmp_path / "out/predictions.csv").read_text().splitlines()[:2] == ["node,predicted", '0,"cat"']
    assert run(links, features, 9).predictions is None
    assert run(links, features, 1, few(classes)).group_table()["predicted"][0] in (0, 1, 2)


def test_a_small_class_gets_more_groups_than_its_share_of_the_nodes():
    classes = np.r_[np.arange(100) % 2, np.zeros(900, int)]
    features = 8 * np.eye(2, 10)[classes] + np.random.default_rng(0).standard_normal((1000, 10))
    labels = run(nx.path_graph(1000), features, 40, few(classes), geometry={"hops": 0}).labels
    assert len(set(labels[classes == 1])) >= 10


def test_numbered_classes_stay_integers_where_some_nodes_have_none(tmp_path):
    (file := tmp_path / "labels.csv").write_text("node,label\n0,3\n7,5\n")
    for labels in (file, {0: 3, 7: 5}, [3, *[np.nan] * 6, 5]):
        result = run(nx.path_graph(8), np.arange(8), 2, labels)
        assert result.predictions.dtype.kind == "i" and result.group_table()["predicted"].tolist() == [3, 5]
