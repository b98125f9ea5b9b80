"""No white space before a formula lets it through to a spreadsheet."""

import csv

import networkx as nx
import pytest

import coarsegrain as cg


@pytest.mark.parametrize("blank", ["\n", " \n ", "\u00a0", "\x0b", "\u3000"], ids=ascii)
def test_a_formula_after_white_space_stays_text(blank, tmp_path):
    name = f"{blank}=2+2"
    cg.coarsen(nx.path_graph([name, "b", "c", "d"]), size=2).save(tmp_path / "out")
    with open(tmp_path / "out/groups.csv", encoding="utf-8", newline="") as file:
        assert list(csv.reader(file))[1][0] == f"'{name}"
