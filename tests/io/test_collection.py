"""Every real file, against the counts that its catalogue states."""

import re

import pytest

from coarsegrain._util.errors import InputError
from coarsegrain.io import Load, describe, load
from tests.graphs import DATA, needs_data

pytestmark = needs_data
OPTIONS = {
    "openflights_routes.dat.gz": {"columns": [3, 5]},
    "butane_count.txt": {"kind": "counts"},
    "alanine_tCounts.mtx": {"kind": "counts"},
    "cellrank_adata_100.h5ad": {"key": "velocity_graph"},
    "ktn9_ts.data": {"columns": [4, 5], "directed": False},
}
REFUSED = {
    "row_3by4.mtx": "not square",
    "skew_fp64.mtx": "line 4: 5 -> 1 weighs inf",
    "lg.dat": "line 1: the row has",
}
QUIRKS = {
    "self_loops": "self-loops?",
    "duplicates": "duplicate rows",
    "dangling": "dangling",
    "isolated": "isolated",
}


def catalogue():
    folder = None
    for line in (DATA / "README.md").read_text().splitlines() if DATA.is_dir() else []:
        folder = line[3:] if line.startswith("## ") else folder
        cells = [cell.strip(" `") for cell in line.replace(",", "").split("|")[1:]]
        if line.startswith("| `") and cells[2] != "node table":
            yield pytest.param(DATA / folder / cells[0], *cells[1:6], id=cells[0])


@pytest.mark.parametrize(("path", "nodes", "edges", "directed", "components", "quirks"), list(catalogue()))
def test_counts(path, nodes, edges, directed, components, quirks):
    if path.suffix == ".h5ad":
        pytest.importorskip("anndata")
    options = Load(path=path, **OPTIONS.get(path.name, {}))
    if path.name in REFUSED:
        with pytest.raises(InputError, match=REFUSED[path.name]):
            load(options)
        return
    seen = describe(load(options))
    assert (seen["nodes"], seen["edges"], seen["directed"]) == (int(nodes), int(edges), directed != "no")
    assert (seen["kind"] in ("transitions", "counts", "rates")) == (directed == "chain")
    strong = "{strong_components} ({largest_strong_component}) / " if seen["directed"] else ""
    assert (strong + "{components}").format(**seen) == components
    for fact, words in QUIRKS.items():
        if stated := re.search(rf"(\d+) {words}", quirks):
            assert seen[fact] == int(stated[1]), fact
