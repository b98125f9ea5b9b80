"""Strengths and lengths, and lines that are listed once."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import coarsegrain as cg
from coarsegrain.report.summary import input_line

GRID = list(nx.convert_node_labels_to_integers(nx.grid_2d_graph(12, 12)).edges)


@pytest.mark.parametrize(
    ("title", "strength"),
    [
        *[
            (title, 0.25)
            for title in ("reactance", "Resistance (ohm)", "length_km", "distance", "x_pu", "km", "cost")
        ],
        *[
            (title, 0.25)
            for title in ("x_pu_eff", "Reactance X (pu)", "resistance_K_per_W", "euclidean_dist")
        ],
        *[
            (title, 4)
            for title in ("weight", "susceptance", "inverse_distance", "1/distance", "border_length", "r")
        ],
    ],
)
def test_the_title_says_what_the_weights_are_unless_the_option_does(read, title, strength):
    text = f"from,to,{title}\na,b,4\nb,c,2\n"
    assert read.arcs(text)["a", "b"] == strength
    assert read.arcs(text, weights="strengths")["a", "b"] == 4
    assert read.arcs(text, weights="lengths")["a", "b"] == 0.25


@pytest.mark.parametrize(
    "header", ["bus0,bus1,x", "from_bus,to_bus,x", "fbus,tbus,r", "From Bus,To Bus,X (p.u.)"]
)
def test_the_symbol_of_an_impedance_between_buses(read, header):
    assert read.arcs(f"{header}\na,b,4\nb,c,2\n")["a", "b"] == 0.25


def test_formats_and_attributes_that_hold_lengths(read):
    assert read.arcs("p sp 2 1\na 1 2 4\n") == {(1, 2): 0.25}
    assert read.arcs("p max 2 1\na 1 2 4\n") == {(1, 2): 4}
    assert read.arcs(nx.DiGraph([(1, 2, {"length": 4})]), key="length") == {(1, 2): 0.25}
    assert read.arcs(np.array([[0, 4], [4, 0]]), weights="lengths") == {(0, 1): 0.25, (1, 0): 0.25}


def test_parallel_lengths_combine_as_resistors_in_one_file_or_several(read):
    lines = ["a,b,3\n", "a,b,6\n", "b,c,0\nc,c,0\n"]
    for number, line in enumerate(lines):
        read.file("from,to,resistance\n" + line, f"lines-{number}.csv")
    expected = read.both_ways({("a", "b"): 1 / 2, ("b", "c"): 500})
    assert read.arcs("from,to,resistance\n" + "".join(lines)) == expected
    assert read.arcs(read.folder / "lines-*.csv") == expected


def test_lengths_are_no_chain_whatever_their_inverses_sum_to(read):
    assert read("from,to,length\na,b,2\na,c,2\nb,c,1\nc,a,1\n").kind == "graph"


def test_the_ends_of_a_link_of_length_zero_share_a_group():
    lines = pd.DataFrame([(*pair, 1.0) for pair in GRID] + [(0, 143, 0.0)], columns=["from", "to", "length"])
    result = cg.coarsen(lines, size=12)
    assert result.labels[0] == result.labels[143]
    assert "columns from and to as the ends, length as lengths" in input_line(result.report["input"])


@pytest.mark.parametrize("directed", [None, False])
def test_a_map_that_lists_nearly_every_pair_once_adds_up_its_parallel_lines(read, directed):
    rows = [(*pair, 2.0) for pair in GRID] + [(1, 0, 3.0), (5, 5, 7.0)]
    expected = read.both_ways(dict.fromkeys(GRID, 2) | {(0, 1): 5, (5, 5): 7})
    assert read.arcs(rows, directed=directed) == expected
    assert read.arcs(rows, directed=True) == {(a, b): weight for a, b, weight in rows}


def test_a_small_table_of_lines_is_known_by_its_header(read):
    graph = read("from_bus,to_bus,weight\n1,2,1\n2,3,1\n3,1,1\n2,1,4\n")
    assert not graph.directed and graph.matrix[0, 1] == 5


def test_a_small_world_that_returns_few_arcs_stays_directed(read):
    arcs = list(nx.barabasi_albert_graph(200, 3, seed=0).edges)
    assert read([*arcs, arcs[0][::-1]]).directed
