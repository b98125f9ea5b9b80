"""Node tables, values for nodes, restriction and description."""

import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from coarsegrain._util.errors import InputError
from coarsegrain.core.component import Options
from coarsegrain.core.paths import relative_to
from coarsegrain.io import Load, NodeValues, describe, node_indices, node_values
from tests.graphs import DATA, needs_data, path

PEOPLE = pd.DataFrame({"name": ["c", "z", "a", "b"], "team": ["x", "y", "x", None], "mass": [3, 4, 1, 2.5]})


@pytest.mark.parametrize(
    "table",
    [
        "name,team,mass\nc,x,3\nz,y,4\na,x,1\nb,,2.5\n",
        "Staff\nteam;who;mass\nx;c;3\ny;z;4\nx;a;1\n;b;2,5\n",
        PEOPLE,
        PEOPLE.set_index("name"),
        PEOPLE.to_dict("list"),
    ],
)
def test_a_node_table_adds_nodes_attributes_and_weights(read, table):
    nodes = read.file(table, "nodes.csv") if isinstance(table, str) else table
    again = json.loads(json.dumps(Load(nodes=nodes).model_dump(mode="json")))["nodes"]
    for given in (nodes, again):
        graph = read("a b\nb c\n", nodes=given)
        assert graph.nodes.tolist() == ["a", "b", "c", "z"] and graph.matrix.nnz == 4
        assert graph.attributes["team"].tolist() == ["x", None, "x", "y"]
        assert graph.node_weights.tolist() == [1, 2.5, 3, 4]


def test_other_node_tables(read):
    PEOPLE.set_index("name").to_parquet(saved := read.folder / "nodes.parquet")
    assert read("a b\nb c\n", nodes=saved).node_weights.tolist() == [1, 2.5, 3, 4]
    assert read("1 2\n", nodes={2: 5, 1: 4, 9: 6}).node_weights.tolist() == [4, 5, 6]
    assert read("1 2\n", nodes=read.file("1\n2\n9\n", "nodes.txt")).nodes.tolist() == [1, 2, 9]
    assert read("1 2\n", nodes=read.file("id\n1\n2\nx\n", "nodes.txt")).nodes.tolist() == ["1", "2", "x"]
    assert (
        read(path(3), nodes=read.file("cell,type\np,x\nq,y\nr,x\n", "nodes.csv")).attributes["type"][1] == "y"
    )
    chosen = {"path": read.file("7 b\n8 a\n", "nodes.txt"), "name": 2, "weight": 1}
    assert read("a b\n", nodes=chosen).node_weights.tolist() == [8, 7]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("id,mass\n1,1\n2,1\n3,1\n2,5\n", "line 5: node '2' has a row already"),
        ("id,mass\n1,1\n2,-1\n3,1\n", "line 3: the node weight -1 is negative"),
        ("id,mass\n1,1\n2,\n3,1\n", "line 3: the node weight is empty"),
        ("id,mass\n1,1\n2,1\n", "node '3' has no value"),
        ("id,type\n0,x\n1,y\n2,y\n", "count from another start"),
        ("id,type\np,x\nq,y\n", "no column holds the names"),
    ],
)
def test_bad_node_tables(read, table, expected):
    message = read.refusal("source,target\n1,2\n2,3\n", nodes=read.file(table, "nodes.csv"))
    assert "nodes.csv" in message and expected in message


@pytest.mark.parametrize(
    "spec",
    [
        "node,group\n30,0\n10,5\n20,5\n",
        "10 5\n20 5\n30 0\n40 1\n",
        "module\tgene\n5\t20\n5\t10\n0\t30\n",
        "5\n5\n0\n",
        "part\n5\n5\n0\n",
        {"10": "5", "20": "5", "30": "0"},
        {30: 0, 20: 5, 10: 5},
        ["5", "5", "0"],
        np.array([5, 5, 0]),
        pd.Series([5, 5, 0]),
        pd.Series([0, 5, 5], index=[30, 10, 20]),
    ],
)
def test_values_in_every_form_survive_saving(read, spec):
    class Choice(Options):
        labels: NodeValues

    graph = read("10 20\n20 30\n30 10\n")
    spec = read.file(spec, "values.txt").name if isinstance(spec, str) else spec
    with relative_to(read.folder):
        choice = Choice(labels=spec)
    for labels in (choice.labels, Choice.model_validate_json(choice.model_dump_json()).labels):
        values = node_values(graph, labels)
        assert values.tolist() == [5, 5, 0] and values.dtype == np.int64


def test_names_in_our_own_files_are_found(read):
    names = ["=1+1", "'=1+1", "-5", "#tag", " padded", "padded", "'tis"]
    graph = read(list(zip(names, names[1:], strict=False)))
    escaped = ["'" + name if name[0] in "='-" else name for name in names]
    text = "node,group\n" + "".join(f"{name},{group}\n" for group, name in enumerate(escaped))
    assert node_values(graph, read.file(text, "groups.csv")).tolist() == list(range(7))


def test_labels_that_only_look_like_numbers_stay_apart(read):
    graph = read(path(3))
    assert (
        len(set(node_values(graph, ["1.1", "1.10", "2"])))
        == len(set(node_values(graph, ["01", "1", "2"])))
        == 3
    )
    assert node_values(graph, ["1", "1.0", "2e-3"], numeric=True).tolist() == [1, 1, 0.002]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ([1, 2], "2 values for 3 nodes"),
        ({"a": 1, "b": 1, "x": 1}, "1 of the 3 nodes have no value, first 'c'"),
        ([1, np.nan, 1], "first 'b'"),
        ("colour", "neither a file nor a node attribute"),
        (["1", "x", "1"], "node 'b' has the value 'x'"),
        (7, "give a node attribute's name"),
    ],
)
def test_bad_values(read, spec, expected):
    with pytest.raises(InputError, match=expected):
        node_values(read("a b\nb c\n"), spec, numeric=True)


def test_restriction_keeps_names_and_lists_what_it_left_out(read):
    graph = read("1 2\n5 6\n6 7\n", restrict="largest", nodes={1: 1, 2: 2, 5: 3, 6: 4, 7: 5})
    assert (graph.nodes.tolist(), graph.left_out.tolist()) == ([5, 6, 7], [1, 2])
    assert graph.node_weights.tolist() == node_values(graph, "weight").tolist() == [3, 4, 5]
    assert node_indices(graph, ["7", 5]).tolist() == [2, 0]
    for name, cause in [("1", "left out"), ("05", "there is no node '05'")]:
        with pytest.raises(InputError, match=cause):
            node_indices(graph, [name])
    assert read.arcs("a b\nb c\nc b\nc d\n", restrict="largest") == {("b", "c"): 1, ("c", "b"): 1}


def test_description(read):
    seen = json.loads(json.dumps(describe(read("from,to\na,b\na,b\nb,a\nb,c\nd,d\n"))))
    expected = {
        "format": "table", "columns": {"source": "from", "target": "to"}, "kind": "graph", "directed": True,
        "nodes": 4, "edges": 4, "duplicates": 1, "self_loops": 1, "dangling": 1, "isolated": 1,
        "components": 2, "strong_components": 3,
    }  # fmt: skip
    assert {key: seen[key] for key in expected} == expected


def test_options_survive_saving(tmp_path):
    with relative_to(tmp_path):
        options = Load(path=["a", "b"], format="mtx", columns={"weight": 3}, nodes="n.csv", separator="tab")
        assert Load.model_validate("a").path == options.path[0] == tmp_path / "a"
    assert Load.model_validate(json.loads(json.dumps(options.model_dump(mode="json")))) == options
    for bad in (
        {"separator": "::"},
        {"encoding": "klingon"},
        {"format": "word"},
        {"lag": 0},
        {"nodes": {"name": "x"}},
    ):
        with pytest.raises(ValidationError):
            Load(**bad)


@needs_data
@pytest.mark.parametrize(
    ("edges", "table", "attribute", "distinct"),
    [
        ("undirected/musae_facebook_edges.csv.gz", "undirected/musae_facebook_target.csv.gz", "page_type", 4),
        ("directed/email-Eu-core.txt", "directed/email-Eu-core-department-labels.txt", "label", 42),
        ("chains/cellrank_100_transition.mtx", "chains/cellrank_100_clusters.csv", "clusters", 12),
        ("chains/ktn9_generator.mtx", "chains/ktn9_communities.dat", "1", 9),
    ],
)
def test_real_node_tables(read, edges, table, attribute, distinct):
    graph = read(DATA / edges, nodes=DATA / table)
    assert len(set(node_values(graph, attribute))) == distinct and graph.size == read(DATA / edges).size
    if distinct > 4:
        assert np.array_equal(node_values(graph, DATA / table), graph.attributes[attribute])


@needs_data
def test_airports_are_matched_by_their_codes(read):
    graph = read(
        DATA / "directed/openflights_routes.dat.gz",
        columns=[3, 5],
        nodes=DATA / "directed/openflights_airports.dat.gz",
    )
    assert graph.size == 7698 - 1626 + 163
    assert graph.attributes["2"][node_indices(graph, ["NAN"])[0]] == "Nadi International Airport"
