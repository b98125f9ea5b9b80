"""Tables in the shapes that public data sets have, rebuilt small."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from coarsegrain.io import node_labels

PAIRS = [(1, 2), (1, 3), (2, 3), (2, 4), (3, 5), (4, 5), (4, 6), (5, 6)]
WEIGHTS = [7, 30, 2, 11, 900, 4, 4, 15]
WEIGHTED, PLAIN = dict(zip(PAIRS, WEIGHTS, strict=True)), dict.fromkeys(PAIRS, 1)
STATES = ["dry", "damp", "wet", "flooded"]
FLOWS = pd.DataFrame([[0, 5, 1, 0], [2, 0, 7, 3], [4, 6, 0, 8], [0, 9, 2.5, 0]], STATES, STATES)


def rows(line, head=""):
    return head + "".join(line.format(*pair, weight) + "\n" for pair, weight in WEIGHTED.items())


@pytest.mark.parametrize(
    ("text", "options", "edges"),
    [
        (rows("{} {} {}", "6\n8\n"), {}, WEIGHTED),
        (rows("{} {} {}", "6 8\n"), {}, WEIGHTED),
        (rows("{},{},{}", "8,,\n"), {}, WEIGHTED),
        (rows("{} {}", "6\n"), {}, PLAIN),
        (rows("{} {}", "6 8 1\n"), {}, PLAIN),
        (rows("{} {}\t{}"), {}, WEIGHTED),
        (rows("{} {} {{'weight': 1, 'trips': {}}}"), {"key": "trips"}, WEIGHTED),
        (rows("{},{},{},5", "from,to,trips,seats\n"), {"key": "trips"}, WEIGHTED),
        (rows("{} {} {{'weight': {}}} "), {}, WEIGHTED),
        (rows("{} -- {} {}"), {}, WEIGHTED),
        (rows("({}, {}, {}),"), {}, WEIGHTED),
        (rows("{} {}", "// made by hand\n// in May\n"), {}, PLAIN),
        (rows("{} {}", "Nodes: 6\nEdges: 8\n"), {}, PLAIN),
        (rows("{} {} {}", "Nodes: 6\nEdges: 8\n"), {}, WEIGHTED),
        (rows("{},{}", "id_0,id_1\n"), {}, PLAIN),
        (
            rows("{} {} {} a b").replace("4 a b", "4").replace("7 a b", "7 a"),
            {"columns": [1, 2, 3]},
            WEIGHTED,
        ),
        (rows("{},{},{},a", "u,v,w,note\n").replace("4,a", "4,a,b"), {"columns": ["u", "v", "w"]}, WEIGHTED),
        (rows("{},{},{},a", "source,target,weight,note\n").replace("4,a", "4"), {}, WEIGHTED),
        (rows("{} {}", "% sym unweighted\n% 8 6 6\n"), {}, PLAIN),
    ],
)
def test_lists_of_edges(read, text, options, edges):
    assert read.arcs(text, **options) == read.both_ways(edges)


def test_arrows_and_the_triples_of_a_knowledge_graph(read):
    assert read.arcs(rows("{} -> {}")) == PLAIN
    assert read.arcs(rows("{},knows,{}", "head,relation,tail\n"), directed=True) == PLAIN


def test_names_around_a_blank_and_a_tab(read):
    assert read("a b\t2\nb c\t3\n").nodes.tolist() == ["a", "b", "c"]
    assert read("ann\tRoom 1\nbob\tRoom 2\n").nodes.tolist() == ["ann", "Room 1", "bob", "Room 2"]
    table = read.file("Ann Lee\t2\nBo Wu\t3\n", "people.tsv")
    assert read("Ann Lee,Bo Wu\n", nodes=table).attributes["2"].tolist() == [2, 3]


def test_networkx_nodes_that_are_tuples(read):
    graph = read("\n".join(nx.generate_edgelist(nx.grid_2d_graph(3, 2))))
    assert (graph.nodes[0], graph.size, graph.source["edges"]) == ("(0, 0)", 6, 7)


@pytest.mark.parametrize(
    "head",
    [
        "7 8\n" + "".join(f"{k} page {k}\n" for k in range(1, 8)),
        "".join(f"{k} page{k}\n" for k in range(1, 8)) + "#\n",
        "7\n" + "".join(f'{k} "page {k}"\n' for k in range(1, 8)) + "8\n",
        "7 8\n" + "".join(f"{k} {k}.5 0.25\n" for k in range(1, 8)),
    ],
)
def test_a_list_of_nodes_above_the_edges(read, head):
    graph = read(rows("{} {}", head))
    assert read.arcs(rows("{} {}", head)) == read.both_ways(PLAIN)
    assert sum(graph.source["lines"].values()) == rows("{} {}", head).count("\n")
    assert graph.nodes.tolist() == list(range(1, 8)) and "7" in graph.attributes["label"][6]


@pytest.mark.parametrize("head", ["6\n9\n", "6 9\n", "% sym positive\n% 9 6 6\n"])
def test_fewer_edges_than_are_declared(read, head):
    assert "cut short" in read.refusal(rows("{} {} {}", head))


def in_parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        FLOWS.reset_index().to_csv(),
        FLOWS.reset_index(drop=True).to_csv(),
        FLOWS.set_axis(range(4), axis=1).to_csv(),
        FLOWS.assign(remark=["a", "", "seen twice", "b"]).to_csv(),
        FLOWS.assign(Total=FLOWS.sum(axis=1)).to_csv(),
        FLOWS.add_prefix("To_").add_prefix("From_", axis=0).to_csv(),
        FLOWS.add_prefix("To_").add_prefix("From_", axis=0).to_csv(lineterminator=",\n"),
        FLOWS.add_prefix("To_").assign(state="From_" + FLOWS.index).iloc[::-1].to_csv(index=False),
        FLOWS.add_prefix("Next ").add_prefix("Current ", axis=0),
        FLOWS.T.add_prefix("from ").add_prefix("to ", axis=0).to_csv(),
        FLOWS.astype(object).mask(np.eye(4) == 1, "-").to_csv(),
        "4\n" + FLOWS.to_csv(header=False, sep=" "),
        in_parquet(FLOWS.iloc[::-1]),
    ],
    ids=range(13),
)
def test_labelled_matrices(read, content):
    assert read.arcs(content) == {pair: weight for pair, weight in FLOWS.stack().items() if weight}


def test_labels_that_look_like_the_titles_of_two_ends(read):
    stops = [f"stop {letter}" for letter in "ABCD"]
    matrix = (FLOWS + FLOWS.T).set_axis(stops).set_axis(stops, axis=1)
    assert not read(in_parquet(matrix.iloc[::-1])).directed


def test_matrices_without_labels(read):
    ring = np.roll(np.eye(6, dtype=int), 1, 0) * 3
    numbered = pd.DataFrame(ring).to_csv(header=False)
    assert np.array_equal(read(numbered).matrix.toarray(), ring)
    assert read("0110\n1001\n1001\n0110\n").source["edges"] == 4
    assert read(",1.0,2.0,3.0\n1,0,2,3\n2,2,0,1\n3,3,1,0\n").nodes.tolist() == [1, 2, 3]
    assert read("0,1,2\n0.9,0.1,0\n0.3,0.5,0.2\n0.1,0.3,0.6\n").kind == "transitions"
    assert read.arcs("0 2.5 inf\n2.5 0 4\ninf 4 0\n", weights="lengths") == read.both_ways(
        {(0, 1): 0.4, (1, 2): 0.25}
    )


@pytest.mark.parametrize("lowest", [0.1, -1])
def test_a_full_triangle_is_mirrored_unless_the_user_says_otherwise(read, lowest):
    lower = np.tril(np.random.default_rng(0).uniform(lowest, 1, (8, 8)), -1)
    assert np.array_equal(read(lower).matrix.toarray(), lower + lower.T)
    for options in ({"directed": True}, {"kind": "matrix"}):
        assert np.array_equal(read(lower, **options).matrix.toarray(), lower)
    assert read(np.sign(abs(lower))).directed


@pytest.mark.parametrize(("size", "mean"), [(100, 0.8), (100, 1), (20, 5), (500, 0.2)])
def test_counts_whose_rows_sum_to_roughly_100(read, size, mean):
    assert read(np.random.default_rng(size).poisson(mean, (size, size))).kind == "graph"


@pytest.mark.parametrize(("up", "down"), [(1e-18, 2e-18), (1e-18, 1e-18), (3e-8, 1e-7)])
def test_a_chain_whose_diagonal_rounds_to_1(read, up, down):
    assert read(np.eye(9) + up * np.eye(9, k=1) + down * np.eye(9, k=-1)).kind == "transitions"


def test_the_missing_values_of_pandas(read):
    kinds = pd.array(["T", None, "B"], "string")
    network = nx.path_graph(3)
    nx.set_node_attributes(network, dict(enumerate(kinds)), "kind")
    graph = read(network)
    assert graph.attributes["kind"].tolist() == ["T", None, "B"]
    for values in (pd.Series(kinds), dict(enumerate(kinds))):
        assert node_labels(graph, values, partial=True)[0].tolist() == [1, -1, 0]
    assert "frame 1 has no state" in read.refusal(pd.Series(kinds))
    anndata = pytest.importorskip("anndata")
    cells = anndata.AnnData(
        obs=pd.DataFrame({"kind": kinds}, list("xyz")), obsp={"c": sp.csr_matrix(graph.matrix)}
    )
    assert read(cells).attributes["kind"].tolist() == ["T", None, "B"]


def test_a_point_cloud_is_pointed_to_its_neighbour_graph(read):
    points = np.random.default_rng(0).normal(size=(40, 3))
    frame = pd.DataFrame(points, columns=list("xyz"))
    for content in (points, frame, frame.to_csv(index=False), frame.rename("cell {}".format)):
        message = read.refusal(content)
        assert "nearest neighbours" in message
    pytest.importorskip("sklearn")
    exec(message.split("`")[1], scope := {"points": points})
    assert read(scope["graph"]).size == 40


def test_a_node_table_keeps_the_header_in_its_comment(read):
    table = read.file("# index, title, team\n1,Ann,red\n2,Bo,blue\n", "teams.csv")
    assert read("1 2\n", nodes=table).attributes["team"].tolist() == ["red", "blue"]


def test_lengths_with_their_unit_in_each_cell_are_not_passed_over(read):
    assert "'7 km' is not a number" in read.refusal(rows("{},{},{} km", "from,to,distance\n"))
