"""The tables and the exports, against pandas and networkx."""

import csv
import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain.plugin import Reducer
from coarsegrain.report.attributes import Categories
from tests.chains import four_wells
from tests.graphs import ROOT

AWKWARD = ["=1+1", '<b>&"', "two\r\nlines", "中", "nul\0", "a,b"]


def grouped(graph, labels, **settings):
    return cg.coarsen(graph, partition={"method": "given", "labels": labels}, **settings)


@pytest.fixture(scope="module")
def karate():
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, {node: 20.0 + node for node in range(30)}, "age")
    return graph, cg.coarsen(graph, size=5)


def test_the_group_table_is_what_pandas_would_make(karate):
    graph, result = karate
    nodes = result.to_frame().join(pd.DataFrame.from_dict(dict(graph.nodes(data=True)), orient="index"))
    by_group = nodes.assign(strength=pd.Series(dict(graph.degree(weight="weight")))).groupby("group")
    table = result.group_table()
    assert list(table) == ["name", "size", "mass", "club", "club_share", "age"]
    assert table["name"].tolist() == by_group["strength"].idxmax().tolist()
    assert table["size"].tolist() == by_group.size().tolist()
    assert table["age"].tolist() == pytest.approx(by_group["age"].mean().tolist(), nan_ok=True)
    shares = by_group["club"].value_counts(normalize=True)
    assert table["club_share"].tolist() == shares.groupby("group").max().tolist()
    assert table["club_share"].tolist() == [shares[pair] for pair in table["club"].items()]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["a", "b", "c", "", None, np.nan])), min_size=1))
def test_a_majority_is_the_first_of_the_commonest_values(members):
    labels, found = (
        np.array([group for group, _ in members]),
        Categories.of(np.array([v for _, v in members], object)),
    )
    codes, shares = found.majorities(labels, np.arange(len(labels)))
    for group in range(labels.max() + 1):
        values = [value for each, value in members if each == group and value in ("a", "b", "c")]
        best = max(values, key=values.count, default=None)
        assert found.values[codes[group]] == best
        assert shares[group] == values.count(best) / len(values) if values else np.isnan(shares[group])


def test_links_in_count_towards_a_name_and_self_loops_do_not():
    graph = nx.DiGraph([("a", "hub"), ("b", "hub"), ("c", "hub"), ("a", "b"), ("c", "c", {"weight": 9})])
    assert cg.coarsen(graph, size=1).group_table()["name"].tolist() == ["hub"]


def test_numbered_nodes_go_by_their_titles_and_given_groups_by_their_own_names():
    graph = nx.star_graph(3)
    nx.set_node_attributes(graph, {0: "Hub", 1: "One", 3: "Three"}, "page_name")
    nx.set_node_attributes(graph, dict(enumerate("xxyy")), "side")
    assert cg.coarsen(graph, size=1).group_table()["name"].tolist() == ["Hub"]
    assert grouped(graph, "side").group_table()["name"].tolist() == ["x", "y"]


def test_the_folder_and_a_reopened_result_have_the_same_table(karate, tmp_path):
    (result := karate[1]).save(tmp_path / "out")
    table = result.group_table()
    pd.testing.assert_frame_equal(cg.open_result(tmp_path / "out").group_table(), table)
    written = pd.read_csv(tmp_path / "out/group_table.csv", index_col="group")
    pd.testing.assert_frame_equal(written, table, check_dtype=False)
    graph = nx.read_graphml(tmp_path / "out/reduced.graphml", node_type=int)
    exported = pd.DataFrame.from_dict(dict(graph.nodes(data=True)), orient="index").astype({"name": int})
    assert "size" not in exported
    exported = exported.rename(columns={"node_count": "size"})
    pd.testing.assert_frame_equal(exported[list(table)], table, check_names=False, check_index_type=False)
    assert sorted(graph.edges(data=True)) == sorted(result.to_networkx().edges(data=True))


def test_awkward_attributes_stay_text_and_displace_nothing(tmp_path):
    graph = nx.path_graph(AWKWARD)
    for place, name in enumerate(AWKWARD):
        graph.nodes[name].update(
            dict.fromkeys(("size", "name", "members", "viz", "=cmd,x"), name),
            id=1,
            start=place,
            flag=place < 3,
            mixed=[1, "a", 2.5, None, True, {(1, 2): 3}][place],
        )
    result = cg.coarsen(graph, size=6, output=tmp_path / "out")
    table = result.group_table()
    assert table["size"].tolist() == [1] * 6 and table["size_2"].tolist() == AWKWARD
    pd.testing.assert_frame_equal(cg.open_result(tmp_path / "out").group_table(), table)
    with (tmp_path / "out/group_table.csv").open(newline="", encoding="utf-8") as file:
        assert [row["'=cmd,x"] for row in csv.DictReader(file)] == ["'=1+1", *AWKWARD[1:]]

    nx.write_gexf(result.to_networkx(), tmp_path / "a.gexf")
    nx.write_graphml(result.to_networkx(), tmp_path / "b.graphml")
    result.to_graphml(tmp_path / "c.graphml")
    readers = {"a.gexf": nx.read_gexf, "b.graphml": nx.read_graphml, "c.graphml": nx.read_graphml}
    for file, read in readers.items():
        small = read(tmp_path / file)
        assert len(small) == 6 and small.size("weight") == 5
        assert [json.loads(members) for _, members in small.nodes(data="members")] == [[n] for n in AWKWARD]
        assert small.nodes["1"]["label"] == AWKWARD[1] and small.nodes["4"]["name"] == "nul\\x00"
        assert small.nodes["0"]["flag"] is True
    assert small.nodes["2"]["name"] == AWKWARD[2]


def test_edges_carry_the_weights_of_the_reduced_matrix():
    class Halving(Reducer):
        def reduce(self, lumped):
            return replace(lumped, matrix=lumped.lumped / 2)

    graph = grouped(nx.path_graph(6), [0, 0, 1, 1, 1, 2], reduce=Halving()).to_networkx()
    assert {(a, b): (each["weight"], each["calibrated_weight"]) for a, b, each in graph.edges(data=True)} == {
        (0, 0): (1, 1),
        (0, 1): (1, 0.5),
        (1, 1): (2, 2),
        (1, 2): (1, 0.5),
    }


def test_a_chain_exports_its_calibrated_flux_and_its_memberships():
    result = cg.coarsen(four_wells(8), size=4)
    flux = nx.to_numpy_array(result.to_networkx(), weight="calibrated_weight")
    assert flux == pytest.approx(result.masses[:, None] * result.matrix.toarray())
    frame, soft = result.to_frame(), result.memberships.toarray()
    assert frame.index.tolist() == result.nodes.tolist() and result.fates is None
    assert frame.filter(like="membership_").to_numpy() == pytest.approx(soft)
    assert frame["membership"].tolist() == [
        row[group] for row, group in zip(soft, result.labels, strict=True)
    ]


def test_fates_are_a_table_that_survives_saving(karate, tmp_path):
    chances = np.linspace(0, 1, 34)
    replace(karate[1], targets={"won": chances, "group": 1 - chances}).save(tmp_path / "out")
    result = cg.open_result(tmp_path / "out")
    assert list(result.fates) == ["won", "group"] and result.fates.loc[33, "won"] == 1
    assert list(result.to_frame()) == ["group", "won", "group_2"]


def test_complex_weights_are_exported_in_two_parts(tmp_path):
    matrix = sp.csr_array(np.array([[1, 2j, 0], [0, 2, 1 + 1j], [3, 0, 4]]))
    result = grouped(matrix, [0, 1, 2], output=tmp_path / "out")
    nx.write_gexf(result.to_networkx(), tmp_path / "small.gexf")
    graph = nx.read_graphml(tmp_path / "out/reduced.graphml")
    real, imaginary = (nx.to_numpy_array(graph, weight=key) for key in ("weight", "imaginary"))
    assert (real + 1j * imaginary).tolist() == matrix.toarray().tolist()


def test_a_result_of_format_1_has_tables_too():
    result = cg.open_result(ROOT / "tests/output/format-1.npz")
    assert result.group_table()["name"].tolist() == ["a", "c", 5]
    assert result.to_frame().loc["=f", "group"] == 2


def test_the_calibrated_weights_and_the_masses_rebuild_the_default_model():
    result = cg.coarsen(nx.grid_2d_graph(20, 15), size=20)
    graph = result.to_networkx()
    stiffness = nx.laplacian_matrix(graph, weight="calibrated_weight").toarray()
    assert stiffness / result.masses[:, None] == pytest.approx(result.matrix.toarray())
    assert graph.size("weight") == 565 and not np.allclose(stiffness, nx.laplacian_matrix(graph).toarray())
