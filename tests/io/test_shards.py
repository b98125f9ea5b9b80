"""Several files of edges read as their concatenation does."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coarsegrain._util.errors import InputError
from coarsegrain.io import Load, Loader, load
from coarsegrain.io.shards import expanded


def written(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"part-{number}.csv").write_text(text)
    return folder / "part-*.csv"


def assert_same(found, wanted):
    assert found.nodes.tolist() == wanted.nodes.tolist()
    assert (found.kind, found.directed) == (wanted.kind, wanted.directed)
    assert (found.matrix != wanted.matrix).nnz == 0


NAMES = st.sampled_from(["3", "10", "-4", "77", "5", "007", "ann"])
ROWS = st.lists(st.tuples(NAMES, NAMES, st.sampled_from("123")).map(",".join), max_size=5)


@given(st.lists(ROWS, min_size=2, max_size=4).filter(any), st.booleans())
def test_any_split_gives_the_graph_of_one_file(tmp_path_factory, parts, every_header):
    folder, header = tmp_path_factory.mktemp("shards"), ["source,target,weight"]
    first = next(index for index, rows in enumerate(parts) if rows)
    texts = ["\n".join(header * (every_header or index <= first) + rows) for index, rows in enumerate(parts)]
    (folder / "whole.csv").write_text("\n".join(sum(parts, header)))
    found = load(Load(path=written(folder, *texts)))
    assert_same(found, load(Load(path=folder / "whole.csv")))
    headers = sum(text.count("source") for text in texts)
    assert found.source["lines"] == {
        "data": sum(map(len, parts)),
        "header": headers,
        "titles": 0,
        "comments": 0,
    }


def test_a_folder_of_parquet_with_markers_and_an_empty_part(tmp_path):
    edges = pd.DataFrame({"source": list("abcd"), "target": list("bcda"), "weight": [1.0, 2, 3, 4]})
    for number, rows in enumerate([edges[:0], edges[:3], edges[3:][["weight", "target", "source"]]]):
        rows.to_parquet(tmp_path / f"part-{number}.parquet")
    (tmp_path / "_SUCCESS").write_text("done")
    (tmp_path / ".part-0.parquet.crc").write_text("sum")
    assert_same(load(Load(path=tmp_path)), load(Load(), edges))


def test_what_the_first_file_declares_holds_for_all(tmp_path):
    assert load(Load(path=written(tmp_path, "# directed\n1 2\n2 3\n", "3 4\n"))).directed
    assert load(Load(path=written(tmp_path, "% bip\n1 1\n2 1\n", "1 2\n"))).size == 4


def test_files_come_in_natural_order_under_a_folder_with_brackets(tmp_path):
    (folder := tmp_path / "run[1]").mkdir()
    found = expanded([written(folder, *["1,2"] * 11)])
    assert [path.name for path in found] == [f"part-{number}.csv" for number in range(11)]


def test_a_pattern_of_trajectories(tmp_path):
    graph = load(Load(path=written(tmp_path, "0\n1\n1\n", "1\n0\n")))
    assert graph.kind == "counts" and np.array_equal(graph.matrix.toarray(), [[0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("from,to,count\n1,2,3\n", "part-1.csv: it begins with 'from'.*the same columns"),
        ("1,2\n3,4\n", "part-1.csv: it begins with '1', '2'"),
        ("source,target,weight\n1,2,3\n1,3,inf\n", "part-1.csv, line 3: 1 -> 3 weighs inf"),
    ],
)
def test_a_file_that_does_not_fit(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        load(Load(path=written(tmp_path, "source,target,weight\n1,2,3\n", second)))


def test_a_loader_of_a_plugin_can_read_several_files(tmp_path):
    class Arrows(Loader):
        name, several_files = "arrows", True

        def read(self, source):
            rows = [line.split("->") for line in source.read_text().split()]
            return pd.DataFrame(rows, columns=["source", "target"])

    graph = load(Load(path=written(tmp_path, "a->b b->c", "c->d"), format=Arrows))
    assert (graph.nodes.tolist(), graph.source["edges"]) == (list("abcd"), 3)
