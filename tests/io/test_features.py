"""Features, state labels and coordinates."""

import io
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse as sp

from coarsegrain.io import Load, node_labels
from tests.graphs import path

EDGES = "5 7\n7 9\n"
ROWS = np.array([[1.5, 0], [0, 2], [3, 4]])
FRAME = pd.DataFrame(ROWS, index=[5, 7, 9], columns=["f", "g"]).iloc[[2, 0, 1]]


def saved(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "given",
    [
        ROWS,
        ROWS.tolist(),
        sp.coo_matrix(ROWS),
        FRAME,
        FRAME.reset_index(names="node"),
        pd.DataFrame(ROWS),
        {"9": [3, 4], 5: ROWS[0], 7: (0, 2)},
        ("f.csv", FRAME.to_csv()),
        ("f.csv", FRAME.to_csv(header=False, sep=" ")),
        ("f.csv", "f;g\n1,5;0\n0;2\n3;4\n"),
        ("f.npy", saved(np.save, ROWS)),
        ("f.npz", saved(sp.save_npz, sp.csc_array(ROWS))),
        ("f.npz", saved(np.savez, A=np.eye(3), X=ROWS, labels=np.arange(3))),
        ("f.mat", saved(scipy.io.savemat, {"A": np.eye(3), "X": ROWS})),
        ("f.mtx", saved(scipy.io.mmwrite, ROWS)),
        ("f.mtx", saved(scipy.io.mmwrite, sp.coo_array(ROWS))),
    ],
)
def test_features_in_every_form(read, given):
    is_file = isinstance(given, tuple)
    given = read.file(given[1], given[0]) if is_file else given
    again = json.loads(json.dumps(Load(features=given).model_dump(mode="json")))["features"]
    assert bool(again) == is_file
    for each in (given, again or given):
        assert np.array_equal(sp.csr_array(read(EDGES, features=each).features).toarray(), ROWS)


def test_features_follow_the_restriction_and_are_not_copied_needlessly(read):
    rows = np.arange(10, dtype=np.float32).reshape(5, 2)
    assert np.shares_memory(read("1 2\n" + EDGES, features=rows).features, rows)
    for given in (rows, sp.csr_array(rows)):
        kept = read("1 2\n" + EDGES, features=given, restrict="largest").features
        assert np.array_equal(sp.csr_array(kept).toarray(), rows[2:])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (ROWS.T, "its shape is (2, 3); give a row for each of the 3 nodes"),
        (np.where(ROWS == 2, np.nan, ROWS), "node '7' has a NaN"),
        (np.ma.masked_equal(ROWS, 2), "node '7' has a NaN"),
        (sp.csr_array(np.where(ROWS == 4, np.inf, ROWS)), "node '9' has a NaN or infinity"),
        ({5: [1], 7: [1], 8: [1]}, "there is no node '8'"),
        ({5: [1], 7: [1]}, "node '9' has 0 rows"),
        ({5: [1], 7: [1], 9: [1, 2]}, "equally many numbers"),
        (1j * ROWS, "complex"),
        (type("Tensor", (), {"__module__": "torch"})(), "coarsegrain-pyg"),
    ],
)
def test_bad_features(read, given, expected):
    assert expected in read.refusal(EDGES, features=given)


def test_an_object_of_pytorch_geometric_is_sent_to_the_plugin(read):
    assert "coarsegrain-pyg" in read.refusal(type("Data", (), {"__module__": "torch_geometric.data.data"})())


@pytest.mark.parametrize(
    "text",
    [
        "#DECLARATION\ninit stuck done\n#END\n0 init\n1 done\n2 done init\n",
        '# Labels\n0="init" 1="stuck" 2="done"\n0: 0\n1: 2\n2: 2 0\n',
    ],
)
def test_state_labels(read, text):
    labels = read(path(3), nodes=read.file(text, "model.lab")).attributes
    found = {name: np.flatnonzero(has).tolist() for name, has in labels.items()}
    assert found == {"init": [0, 2], "stuck": [], "done": [1, 2]} and labels["init"].dtype == bool
    last = text.count("\n")
    assert f"line {last}: the model has no state '2'" in read.refusal(
        path(2), nodes=read.folder / "model.lab"
    )
    assert "no label 'x'" in read.refusal(path(3), nodes=read.file(text + "1 x\n", "model.lab"))


def test_partial_labels(read):
    graph = read(path(4))
    for given in ([7, -1, np.nan, 2], ["7", "", None, "2"], {0: "y", 3: "x"}, ["y", -1, "", "x"]):
        labels, values = node_labels(graph, given, partial=True)
        assert labels.tolist() == [1, -1, -1, 0] and len(values) == 2
    assert node_labels(graph, [7, -1, -1, 2])[0].tolist() == [2, 0, 0, 1]


def test_coordinates_are_the_attributes_x_and_y(read):
    network = nx.path_graph(2)
    nx.set_node_attributes(network, {0: (1.5, 2), 1: np.array([3, -4])}, "pos")
    points = np.array([[1.5, 2], [3, -4]])
    for given in (
        network,
        '*Vertices 2\n1 "a" 1.5 2 0.5\n2 "b" 3 -4 box\n*Edges\n1 2\n',
        "graph [ node [ id 1 graphics [ x 1.5 y 2 ] ] node [ id 2 graphics [ y -4 x 3 ] ] ]",
        '<gexf><graph><node id="a"><viz:position x="1.5" y="2"/></node>'
        '<node id="b"><viz:position x="3" y="-4" z="0"/></node></graph></gexf>',
        saved(scipy.io.savemat, {"A": path(2), "xy": points}),
        saved(scipy.io.savemat, {"Problem": {"A": path(2), "aux": {"coord": points}}}),
    ):
        attributes = read(given).attributes
        assert np.array_equal(np.column_stack([attributes["x"], attributes["y"]]), points)
