"""Each format, written by another library where one can."""

import bz2
import gzip
import io
import lzma
import zipfile

import igraph
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse as sp

from coarsegrain.core.registry import register, registry
from coarsegrain.io import Loader
from tests.graphs import random_graph

REAL = "%%MatrixMarket matrix coordinate real general\n"
SYMMETRIC = REAL.replace("general", "symmetric")


def saved(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def zipped(content, *names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name in names or ["folder/graph.metis"]:
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("field", [int, float, complex])
@pytest.mark.parametrize("storage", [np.array, sp.coo_array])
def test_every_matrix_market_variant(read, symmetry, field, storage):
    parts = np.random.default_rng(0).integers(-3, 4, (2, 6, 6))
    matrix = {int: parts[0], float: parts[0] / 7, complex: parts[0] + 1j * parts[1]}[field]
    image = {"general": 0, "symmetric": matrix.T, "skew-symmetric": -matrix.T, "hermitian": matrix.conj().T}
    matrix = matrix + image[symmetry]
    graph = read(saved(scipy.io.mmwrite, storage(matrix), symmetry=symmetry))
    assert np.array_equal(graph.matrix.toarray(), matrix) and graph.nodes.tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "text",
    [
        SYMMETRIC + "2 2 1\n2 1 1.5 ",
        SYMMETRIC + "2 2 1\n2 1 1.5\r",
        "\ufeff" + SYMMETRIC + "2 2 1\n1 2 1.5\n",
        SYMMETRIC + "2 2 2\n2 1 1.5\n1 2 1.5\n",
        SYMMETRIC + "2 2 2\n2 1 1\n% aside\n2 1 .5\n",
        SYMMETRIC.replace("real", "integer")[1:] + "2 2 1\n2 1 1.5\n",
    ],
)
def test_matrix_market_files_that_scipy_crashes_on_or_misreads(read, text):
    assert read.arcs(text) == {(1, 2): 1.5, (2, 1): 1.5}


@pytest.mark.parametrize(
    ("name", "text", "edges"),
    [
        ("a.graph", "% c\n4 2\n2\n% c\n1 4\n\n2\n\n", {(1, 2): 1, (2, 4): 1}),
        ("a.graph", "4 1 1\n2 7\n1 7", {(1, 2): 7}),
        ("a.graph", "4 1 111\n1 5 2 7\n1 6 1 7\n1 1\n1 1\n", {(1, 2): 7}),
        ("a.txt", "c x\np tw 4 2\n1 2\nc y\n4 2\n", {(1, 2): 1, (2, 4): 1}),
        ("a.col", "p edge 4 1\ne 1 2\ne 2 1\n", {(1, 2): 1}),
        ("a.gr", "p max 4 2\na 1 2 7\na 2 1 7\n", {(1, 2): 7}),
        ("a.net", "*Vertices 4\n*Edgeslist\n2 1 4\n", {(1, 2): 1, (2, 4): 1}),
        (
            "a.txt",
            '*vertices 4\n1 "x"\n2 "x"\n*arcs\n*edges\n1 2 7 c Red\n2 4 c Blue\n',
            {(1, 2): 7, (2, 4): 1},
        ),
        ("a.net", "*Vertices 4\n*Matrix\n0 7 0 0\n7 0 0 0\n0 0 0 0\n0 0 0 0\n", {(1, 2): 7}),
    ],
)
def test_numbered_formats_keep_their_isolated_nodes(read, name, text, edges):
    assert read.arcs(text, name) == read.both_ways(edges)
    assert read(text, name).nodes.tolist() == [1, 2, 3, 4]


def test_metis_node_weights(read):
    assert read("2 1 10\n5 2\n6 1\n", "a.graph").node_weights.tolist() == [5, 6]
    graph = read("2 1 10 2\n5 0 2\n6 1 1\n", "a.graph")
    assert graph.node_weights is None and graph.attributes["weight_2"].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("dtmc\n0 1 1\n1 0 1\n", "transitions"),
        ("ctmc\n0 1 1\n1 0 1\n", "rates"),
        ("# Transitions (CTMC)\n2 2\n0 1 1 go\n1 0 1\n", "rates"),
        ("2 2\n0 1 1\n1 0 1\n", "transitions"),
        ("2 2\n0 1 4\n1 0 4\n", "rates"),
    ],
)
def test_model_checkers(read, text, kind):
    graph = read(text, "a.tra")
    assert (graph.kind, graph.directed, graph.nodes.tolist(), graph.matrix.nnz) == (kind, True, [0, 1], 2)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    "writer", ["nx.graphml", "nx.gexf", "nx.gml", "nx.pajek", "igraph.graphml", "igraph.gml"]
)
def test_graph_formats_from_networkx_and_igraph(read, writer, directed):
    network = nx.MultiDiGraph() if directed else nx.MultiGraph()
    network.add_nodes_from(["New York", "R&D", "007", "alone"], side="left")
    network.add_weighted_edges_from(
        [("New York", "R&D", 1.5), ("New York", "R&D", 2.0), ("R&D", "007", 0.25), ("007", "007", 4.0)]
    )
    library, _, suffix = writer.partition(".")
    path = read.folder / "network"
    if library == "nx":
        getattr(nx, f"write_{suffix}")(network, path)
    else:
        getattr(igraph.Graph.from_networkx(network, vertex_attr_hashable="name"), f"write_{suffix}")(
            str(path)
        )
    arcs = {("New York", "R&D"): 3.5, ("R&D", "007"): 0.25, ("007", "007"): 4}
    assert read.arcs(path) == (arcs if directed else read.both_ways(arcs))
    graph = read(path)
    assert (graph.nodes.tolist(), graph.directed, graph.source["format"]) == (list(network), directed, suffix)
    assert suffix == "pajek" or graph.attributes["side"].tolist() == ["left"] * 4


@pytest.mark.parametrize(
    "text",
    [
        '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n*Arcs\n1 2 5\n*Edges\n2 3 2\n',
        '<graphml><key id="w" for="edge" attr.name="weight"><default>2</default></key>'
        '<graph edgedefault="directed">'
        '<edge source="a" target="b"><data key="w">5</data></edge>'
        '<edge source="b" target="c" directed="false"/>'
        '<node id="a"><graph><node id="b"/></graph></node><node id="c"/></graph></graphml>',
        '<gexf><graph><nodes><node id="0" label="a"/><node id="1" label="b"/>'
        '<node id="2" label="c"/></nodes><edges>'
        '<edge source="0" target="1" type="directed" weight="5"/>'
        '<edge source="1" target="2" weight="2"/></edges></graph></gexf>',
    ],
)
def test_an_edge_among_arcs_runs_both_ways(read, text):
    assert read.arcs(text) == {("a", "b"): 5, ("b", "c"): 2, ("c", "b"): 2}


def test_key_chooses_the_edge_attribute(read):
    text = "graph [ node [ id 1 graphics [ x 1 ] ] node [ id 2 ] # aside\n"
    text += "edge [ source 1 target 2 value 3 km 8 ] ]"
    assert (read.arcs(text)[1, 2], read.arcs(text, key="km", weights="strengths")[1, 2]) == (3, 8)
    assert "'value', 'km'" in read.refusal(text, key="miles")


def test_binary_files_of_arrays(read):
    matrix = random_graph(8, directed=True)
    dense, frames = matrix.toarray(), np.array([0, 1, 1, 0])
    parts = {f"adj_{part}": getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}
    for name, content in [
        ("a.npy", saved(np.save, np.asfortranarray(dense.astype(">f8")))),
        ("a.npz", saved(sp.save_npz, matrix.tocsc())),
        ("a.npz", saved(np.savez_compressed, A=dense, frames=frames)),
        ("a.npz", saved(np.savez, **parts, labels=frames)),
        ("a.mat", saved(scipy.io.savemat, {"A": matrix, "xy": dense[:, :2], "n": 8})),
        ("a.mat", saved(scipy.io.savemat, {"Problem": {"A": matrix, "name": "x", "Zeros": matrix}})),
    ]:
        assert np.array_equal(read(content, name).matrix.toarray(), dense)
    several = saved(np.savez, A=dense, B=dense, frames=frames)
    assert "'A', 'B'" in read.refusal(several, "a.npz")
    assert (
        read(several, "a.npz", key="frames").kind
        == read(several, "a.npz", kind="trajectory").kind
        == "counts"
    )
    assert read(saved(np.savez, frames, frames[1:]), "a.npz").matrix.sum() == 5


def test_nothing_is_unpickled_and_indices_are_checked(read):
    assert "never unpickled" in read.refusal(saved(np.save, np.array([{}], object)))
    broken = saved(np.savez, format="csr", shape=[2, 2], data=[1.0], indices=[9], indptr=[0, 1, 1])
    assert "cannot be read" in read.refusal(broken, "a.npz")


def test_workbooks(read):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the survey"])
    sheet = book.create_sheet("Ties")
    for row in (
        ["Survey"],
        [],
        [None, "From", "To", "Weight"],
        [None, 1, "007", 1.5],
        [None, 1.0, "a, b", 2],
    ):
        sheet.append(row)
    assert read.arcs(saved(book.save), "a.xlsx", directed=True) == {("1", "007"): 1.5, ("1", "a, b"): 2}
    sheet.append([None, "x", "y"])
    assert "line 6: the weight is empty" in read.refusal(saved(book.save), "a.xlsx")
    book.copy_worksheet(sheet)
    assert "set load.key to one of 'Ties', 'Ties Copy'" in read.refusal(saved(book.save), "a.xlsx")


def test_parquet(read):
    frame = pd.DataFrame(
        {"dst": pd.Categorical(["2", " x"]), "src": ["1", "2"], "weight": [3, 4]}, index=[9, 7]
    )
    assert read.arcs(saved(frame.to_parquet), directed=True) == {("1", "2"): 3, ("2", " x"): 4}
    assert "row 2: the weight is empty" in read.refusal(saved(frame.assign(weight=[1, None]).to_parquet))


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.graph.gz", gzip.compress),
        ("a.GRAPH.bz2", bz2.compress),
        ("a.graph", lzma.compress),
        ("a.graph.zst", lambda content: pa.compress(content, "zstd", asbytes=True)),
        ("a.zip", zipped),
    ],
)
def test_compression(read, name, pack):
    content = pack(b"3 1\n2\n1\n\n")
    assert read(content, name).size == 3
    assert "cut short" in read.refusal(content[:-9], name)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.mtx", REAL + "2 2 1\n1 2 1.5e", "line 3: the weight '1.5e' is not a number"),
        ("a.mtx", REAL + "2 2 1\n1 2 1,5\n", "line 3: '1,5' is not a number"),
        ("a.mtx", REAL + "2 2 1\n1 2 nan\n", "line 3: 1 -> 2 weighs nan"),
        ("a.mtx", REAL + "2 2 1\n1 2\n", "line 3: the row has 2 fields"),
        (
            "a.mtx",
            REAL + "2 2 1\n0 1 1\n",
            "line 3: node '0' is not a whole number in the declared range 1 to 2",
        ),
        ("a.mtx", REAL + "2 2 1\n1.5 1 1\n", "line 3: node '1.5' is not a whole number"),
        ("a.mtx", REAL + "2 2 999999999999\n1 2 1\n", "line 2: 999,999,999,999 entries are declared"),
        ("a.mtx", REAL + "2 3 1\n1 2 1\n", "not square"),
        ("a.mtx", REAL + "0 0 0\n", "no nodes"),
        ("a.mtx", REAL, "ends before the line of sizes"),
        ("a.mtx", "1 2\n", "line 1: expected a banner"),
        ("a.mtx", SYMMETRIC + "2 2 2\n1 2 1\n2 1 3\n", "(1, 2) and (2, 1) disagree"),
        ("a.graph", "3 2\n2\n1 3\n", "line 1: 3 nodes are declared and the file holds 2"),
        ("a.graph", f"2 {10**20}\n2\n1\n", "two for each edge, are declared"),
        ("a.graph", "3 2\n2\n1\n\n", "4 neighbours"),
        ("a.graph", "3 1\n2\n3\n\n", "line 2: node 1 and its neighbours do not list each other"),
        ("a.graph", "2 1 1\n2 5\n1\n", "line 3: its 1 numbers do not fit"),
        ("a.gr", "p sp 2 2\na 1 2 1\n", "cut short"),
        ("a.gr", "p sp 2 2\na 1 2 1\ne 2 1 1\n", "line 3: the other edges begin with 'a'"),
        ("a.tra", "mdp\n0 0 1 1\n", "not a Markov chain"),
        ("a.tra", "2 2 2\n0 0 1 1\n1 0 1 1\n", "not a Markov chain"),
        ("a.tra", "2 3\n0 1 1\n", "cut short"),
        ("a.net", '*Vertices 3\n1 "a"\n', "cut short"),
        ("a.net", "% x\n*Vertices 2\n*Edges\n1 2\n*Arcs\n\n1 3\n", "line 7: node '3' is not"),
        ("a.net", "*Vertices 2\n*Edges\n1 2 nan\n", "line 3: 1 -> 2 weighs nan"),
        ("a.gml", "graph [\nnode [ id 1 ]\nedge [ source 1", "line 3: the list 'edge' is never closed"),
        (
            "a.gml",
            "graph [\nnode [ id 1 ]\nedge [ source 1 target 2 ] ]",
            "line 3: the edge names the node '2'",
        ),
        ("a.gml", "graph [ node [ id 1 ]\nnode [ id 1 ] ]", "line 2: the node id '1' is used twice"),
        (
            "a.gexf",
            '<gexf><graph><node id="a"/>\n<edge source="a" target="a" weight=""/></graph></gexf>',
            "line 2: the weight is empty",
        ),
        ("a.graphml", "<graphml>\n<graph>\n<node", "line 3: the XML is broken"),
        ("a.graphml", '<!DOCTYPE g [<!ENTITY a "aa">]><graphml>&a;</graphml>', "entities are not expanded"),
        ("a.xlsx", "not a workbook", "cannot be read as an Excel workbook"),
        ("a.zip", zipped("1 2\n", "a", "b"), "must hold one file"),
    ],
)
def test_refusals(read, name, text, expected):
    message = read.refusal(text, name)
    assert name in message and expected in message


def test_a_path_that_is_no_file(read):
    assert "no such file" in read.refusal(read.folder / "absent.csv")


def test_a_plugin_adds_a_format_and_displaces_none(read, monkeypatch):
    monkeypatch.setitem(registry().components, "load", dict(registry().components["load"]))

    @register
    class Arrows(Loader):
        name = "arrows"
        suffixes = (".arrows", ".csv")

        def read(self, source):
            return [tuple(line.split("->")) for line in source.read_text().splitlines()]

    assert read(gzip.compress(b"a->b\r\nb->c"), "a.arrows.gz").nodes.tolist() == ["a", "b", "c"]
    assert read("a,b\n", "a.csv").source["format"] == "table"
    assert read("a->b\n", "a.csv", format="arrows").size == 2
