"""JSON, adjacency lists and SIF, and the formats that are only named."""

import json
import re
import shutil
import subprocess

import igraph
import networkx as nx
import pytest

ARCS = {("a", "b"): 1.5, ("b", "c"): 2}
LINKS = [{"source": source, "target": target, "weight": weight} for (source, target), weight in ARCS.items()]
BY_POSITION = [{"source": 0, "target": 1, "value": 1.5}, {"source": 1, "target": 2, "value": 2}]


def arcs_of(network):
    matrix, nodes = nx.to_numpy_array(network), list(network)
    return {(nodes[i], nodes[j]): matrix[i, j] for i, j in zip(*matrix.nonzero(), strict=True)}


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("write", [nx.node_link_data, nx.adjacency_data, nx.cytoscape_data])
def test_what_networkx_writes_as_json(read, kind, write):
    network = kind()
    network.add_nodes_from(["New York", "007", "x", "alone"], side="left")
    network.add_weighted_edges_from([("New York", "007", 1.5), ("New York", "007", 2), ("007", "x", 3)])
    graph = read(json.dumps(write(network)), "a.json")
    assert read.arcs(json.dumps(write(network)), "a.json") == arcs_of(network)
    assert (graph.nodes.tolist(), graph.directed) == (list(network), network.is_directed())
    assert graph.attributes["side"].tolist() == ["left"] * 4


@pytest.mark.parametrize(
    "content",
    [
        {"nodes": [{"name": name, "group": 1} for name in "abc"], "links": BY_POSITION},
        {"nodes": [{"id": name} for name in "abc"], "links": BY_POSITION},
        {"nodes": [{"id": k + 1, "label": name} for k, name in enumerate("abc")], "links": BY_POSITION},
        {"nodes": [{"name": name} for name in "abc"], "links": LINKS},
        {"nodes": [{"id": "a"}, {"id": "b"}], "edges": LINKS},
        {"nodes": ["a", "b", "c"], "edges": [["a", "b", 1.5], ["b", "c", 2]]},
        {"graph": {"nodes": {"a": {}, "b": {}, "c": {}}, "edges": LINKS}},
        {"edges": [{"from": "a", "to": "b", "value": "1.5"}, {"from": "b", "to": {"id": "c"}, "value": 2}]},
        [{"data": {"id": name}} for name in "abc"] + [{"data": link} for link in LINKS],
        LINKS,
        [["a", "b", 1.5], ["b", "c", 2]],
        {"source": ["a", "b"], "target": ["b", "c"], "weight": [1.5, 2]},
        {"a": {"b": 1.5}, "b": {"c": {"weight": 2}}},
        {"a": [["b", 1.5]], "b": [["a", 1.5], ["c", 2]], "c": [["b", 2]]},
        {"labels": ["a", "b", "c"], "matrix": [[0, 1.5, 0], [1.5, 0, 2], [0, 2, 0]]},
    ],
)
def test_ways_to_write_one_graph_in_json(read, content):
    assert read.arcs(json.dumps(content), "a.json") == read.both_ways(ARCS)


def test_numbers_and_tuples_as_names_and_a_chain(read):
    assert read('{"1": [2], "2": [1, 3]}', "a.json").nodes.tolist() == [1, 2, 3]
    assert read('{"nodes": [{"id": "1"}, {"id": "2"}], "links": [[1, 2]]}', "a.json").size == 2
    assert read('{"nodes": [{"id": [0, 1]}], "links": []}', "a.json").nodes.tolist() == [(0, 1)]
    assert read("[[0.9, 0.1], [0.2, 0.8]]", "a.json").kind == "transitions"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"nodes": [', "cut short"),
        ("[" * 100_000, "cannot be read as JSON"),
        ('{"name": "x", "version": 2}', "'name', 'version'"),
        ('{"inputs": ["x"], "outputs": ["y"]}', "'inputs', 'outputs'"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": "x", "target": "y"}]}', "such as 'x'"),
        ('{"links": [{"source": 1, "target": 2}, {"source": 1}]}', "link 2: it lacks an end"),
        ('{"links": [{"source": 1, "target": 2, "weight": [1, 2]}]}', "link 1: the weight"),
    ],
    ids=lambda text: text[:30],
)
def test_json_that_holds_no_graph(read, text, expected):
    assert expected in read.refusal(text, "a.json")


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
@pytest.mark.parametrize("name", ["a.adjlist", "a.txt"])
def test_what_networkx_writes_as_an_adjacency_list(read, kind, name):
    network = kind([("C#", "b"), ("C#", "c"), ("b", "c"), ("c", "b"), ("c", "d")])
    network.add_node("alone")
    nx.write_adjlist(network, read.folder / name)
    assert read.arcs(read.folder / name) == arcs_of(network) and read(read.folder / name).size == 5


@pytest.mark.parametrize(
    "text", ["1: 2 3\n2: 3\n3:\n", "1 -> 2, 3\n2 -> 3\n", "1,2,3\n2,3\n", "1\t2 3\n2\t3\n"]
)
def test_adjacency_lists_as_people_write_them(read, text):
    assert read.arcs(text, format="adjlist") == read.both_ways({(1, 2): 1, (1, 3): 1, (2, 3): 1})


def test_sif(read):
    text = "a pp b c\na pp b\na pd b\nalone\n"
    assert read.arcs(text, "a.sif") == read.both_ways({("a", "b"): 2, ("a", "c"): 1})
    assert read.arcs(text, "a.sif", key="pd") == read.both_ways({("a", "b"): 1})
    assert read(text, "a.sif").size == 4 and "'pp', 'pd'" in read.refusal(text, "a.sif", key="p")
    assert read("source\tinteraction\ttarget\nNew York\troad\tRome\n", "a.sif").nodes.tolist() == [
        "New York",
        "Rome",
    ]
    assert "two fields" in read.refusal("a b\n", "a.sif")


def test_the_advice_for_a_tntp_file_works(read):
    text = "<NUMBER OF ZONES> 2\n<END OF METADATA>\n\n~\tinit_node\tterm_node\tcapacity\tlength\t;\n"
    text += "\t1\t2\t900.5\t4\t0.15\t;\n\t2\t3\t800\t2\t0.15\t;\n"
    assert "TNTP" in read.refusal(text, "net.tntp")
    options = {"comments": "<~", "separator": "space", "directed": True}
    assert read.arcs(text, columns=[1, 2, 3], **options) == {(1, 2): 900.5, (2, 3): 800}
    assert read.arcs(text, columns=[1, 2, 4], weights="lengths", **options) == {(1, 2): 0.25, (2, 3): 0.5}


def test_the_advice_for_a_dot_file_works(read):
    message = read.refusal(
        "// by hand\ngraph G\n{\n  a -- b [weight=1.5];\n  b -- c [weight=2];\n}\n", "graph.dot"
    )
    assert "DOT" in message
    if not shutil.which("gv2gml"):
        pytest.skip("needs Graphviz")
    subprocess.run(message.partition("as in: ")[2].split(), cwd=read.folder, check=True)
    assert read.arcs(read.folder / "graph.gml") == read.both_ways(ARCS)


@pytest.mark.parametrize(
    "text",
    [
        "# a\nb 1.5\n# b\nc 2\n",
        "dl n=3\nformat = edgelist1\nlabels embedded:\ndata:\na b 1.5\nb c 2\n",
        "LEDA.GRAPH\nstring\nint\n-2\n3\n|{a}|\n|{b}|\n|{c}|\n2\n1 2 0 |{}|\n2 3 0 |{}|\n",
        ">>graph6<<Bg\n",
    ],
)
def test_the_reader_that_a_refusal_names_works(read, text):
    library, *path = re.search(r"pass ([\w.]+)\(", read.refusal(text))[1].split(".")
    reader = {"igraph": igraph.Graph, "networkx": nx}[library]
    graph = read(getattr(reader, path[-1])(str(read.folder / "input.txt")))
    assert (graph.size, graph.source["edges"]) == (3, 2)


def test_a_list_of_edges_under_the_suffix_of_another_format(read):
    assert read("1 2\n2 3\n", "a.net").size == 3
    assert "load.format to table" in read.refusal("1 2\n2 3\n3 4\n", "a.graph")
    assert "load.format to json" in read.refusal('{"links": [[1, 2]]}', "a.txt")
