import csv
import errno
import json
import signal
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.output import files, folder
from tests.graphs import ROOT, random_graph

EDGES = ROOT / "configs/data/les-miserables.csv"
NAMES = [
    "=1+1",
    "+a",
    "-b",
    "@c",
    "'d",
    " =e",
    'q"uo,te',
    "two\nlines",
    "nul\0",
    "中",
    "007",
    7,
    -3,
    (1, "x"),
    2.5,
]


@pytest.fixture(scope="module")
def result():
    return cg.coarsen(EDGES, size=8)


def assert_same(first, second):
    for field in fields(first):
        a, b = getattr(first, field.name), getattr(second, field.name)
        if sp.issparse(a):
            assert a.shape == b.shape and (a != b).nnz == 0
        elif isinstance(a, np.ndarray):
            assert a.tolist() == b.tolist()
        elif field.name in ("attributes", "targets"):
            np.testing.assert_equal(dict(a), dict(b))
        elif field.name == "coarser":
            assert list(a) == list(b)
            for size in a:
                assert_same(a[size], b[size])
        else:
            assert a == b


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_the_files_hold_the_result(result, tmp_path):
    result.save(tmp_path)
    groups, edges = rows(tmp_path / "groups.csv"), rows(tmp_path / "edges.csv")
    assert groups == [
        ["node", "group"],
        *([n, str(g)] for n, g in zip(result.nodes, result.labels, strict=True)),
    ]
    assert edges[0] == ["source", "target", "weight"]
    assert sum(float(row[2]) for row in edges[1:]) == sum(float(row[2]) for row in rows(EDGES)[1:])
    assert (scipy.io.mmread(tmp_path / "reduced.mtx") != result.matrix).nnz == 0
    assert json.loads((tmp_path / "report.json").read_text()) == result.report


@pytest.mark.parametrize(
    "settings",
    [
        {"size": [4, 9, 20]},
        {"tolerance": 0.05},
        {"size": 4, "load": {"directed": True}},
        {"size": 4, "structure": "stochastic"},
        {"size": 6, "geometry": {"near": [0.5, "1+1j"]}, "constraints": {"alone": ["Valjean"]}},
        {"partition": {"method": "given", "labels": np.arange(77) % 3}},
    ],
)
def test_a_result_reopens_whole_and_its_config_reruns(settings, tmp_path):
    result = cg.coarsen(EDGES, output=tmp_path / "out", **settings)
    assert_same(result, cg.open_result(tmp_path / "out"))
    again = cg.run(tmp_path / "out/config.yaml")
    assert again.config == result.config and (again.matrix != result.matrix).nnz == 0


def test_a_result_of_format_1_still_opens():
    result = cg.open_result(ROOT / "tests/output/format-1.npz")
    assert result.nodes.tolist() == ["a", "b", "c", "d", 5, "=f"]
    assert result.labels.tolist() == [0, 0, 1, 1, 2, 2] and result.at(2).size == 2
    assert result.edges.toarray().tolist() == [[9, 1, 0], [0, 9, 2], [0, 0, 9]]
    assert result.restrict(np.arange(6)).tolist() == [0.5, 2.5, 4.5]
    assert "3 groups" in str(result) and result.figures()


def test_names_stay_text_and_round_trip(tmp_path):
    cg.coarsen(nx.path_graph(NAMES), size=3, output=tmp_path)
    assert cg.open_result(tmp_path).nodes.tolist() == NAMES
    written = [row[0] for row in rows(tmp_path / "groups.csv")[1:]]
    assert written[:6] == ["'" + name for name in NAMES[:6]]
    assert written[6:] == [str(name) for name in NAMES[6:]]


def test_exports_carry_masses_and_members(tmp_path):
    result = cg.coarsen(nx.path_graph(NAMES[:11]), size=3)
    result.to_graphml(tmp_path / "small.graphml")
    graph = nx.read_graphml(tmp_path / "small.graphml")
    assert [name for _, members in graph.nodes(data="members") for name in json.loads(members)] == NAMES[:11]
    assert [mass for _, mass in graph.nodes(data="mass")] == result.masses.tolist()
    assert result.to_networkx().size("weight") == 10


@pytest.mark.parametrize("name", ["notes.txt", "edges.csv", "result.npz"])
def test_a_folder_with_anything_else_is_never_overwritten(result, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(cg.InputError, match=name):
        result.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_an_earlier_result_is_replaced(result, tmp_path, monkeypatch, platform):
    cg.coarsen(EDGES, size=[3, 5], output=tmp_path / "out")
    monkeypatch.setattr(folder.sys, "platform", platform)
    result.save(tmp_path / "out")
    assert cg.open_result(tmp_path / "out").size == 8 and not (tmp_path / "out/levels.csv").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_full_disk_leaves_the_earlier_result(result, tmp_path, monkeypatch):
    def full(result, path):
        raise OSError(errno.ENOSPC, "No space left on device")

    result.save(tmp_path / "out")
    monkeypatch.setitem(files.WRITERS, "edges.csv", full)
    with pytest.raises(cg.CoarsegrainError, match="No space left"):
        cg.coarsen(EDGES, size=3, output=tmp_path / "out")
    assert_same(result, cg.open_result(tmp_path / "out"))
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_run_killed_while_writing_loses_nothing(result, tmp_path):
    result.save(tmp_path / "out")
    before = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    script = """
import os, sys, coarsegrain as cg
from coarsegrain.output.files import WRITERS
WRITERS["reduced.mtx"] = lambda result, path: os.kill(os.getpid(), 9)
cg.open_result(sys.argv[1]).save(sys.argv[1])
"""
    assert (
        subprocess.run([sys.executable, "-c", script, tmp_path / "out"], cwd=ROOT).returncode
        == -signal.SIGKILL
    )
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
    assert len(list(tmp_path.iterdir())) == 2
    result.save(tmp_path / "out")
    assert len(list(tmp_path.iterdir())) == 1


def test_damaged_foreign_and_newer_archives_are_refused(result, tmp_path):
    result.save(tmp_path / "out")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "out/result.npz").read_bytes()[:2000])
    np.savez(tmp_path / "pickled.npz", format_version=np.array(None))
    np.savez(tmp_path / "newer.npz", format_version=99)
    for name, words in {
        "cut": "not a whole",
        "pickled": "not a whole",
        "absent": "not a whole",
        "newer": "upgrade",
    }.items():
        with pytest.raises(cg.InputError, match=words):
            cg.open_result(tmp_path / f"{name}.npz")


def test_wrong_shapes_and_levels_are_named():
    result = cg.coarsen(random_graph(20), size=[3, 5])
    assert result.at(3).lift(result.at(3).restrict(np.ones((20, 2)))) == pytest.approx(1)
    with pytest.raises(cg.InputError, match="20 rows"):
        result.restrict(np.ones(5))
    with pytest.raises(cg.InputError, match=r"\[3, 5\]"):
        result.at(4)


def test_a_result_that_is_the_input_is_not_replaced(tmp_path):
    cg.coarsen(random_graph(12), size=6, output=tmp_path / "out")
    with pytest.raises(cg.InputError, match="would be replaced"):
        cg.coarsen(tmp_path / "out/edges.csv", size=2, output=tmp_path / "out")
    assert cg.open_result(tmp_path / "out").size == 6


@pytest.mark.parametrize("kind", ["graph", "chain", "annealing"])
def test_format_2_opens_whole(kind, tmp_path):
    path = Path(__file__).with_name(f"format-2-{kind}.npz")
    result = cg.open_result(path)
    with np.load(path) as arrays:
        facts = json.loads(arrays["facts"].tobytes())
        assert int(arrays["format_version"]) == 2
        assert np.array_equal(result.labels, arrays["0/labels"])
        assert np.array_equal(result.matrix.data, arrays["0/matrix/data"])
    assert [level.report for level in (result, *result.coarser.values())] == facts["reports"]
    assert {chart["name"] for chart in facts["charts"][0]} < result.figures().keys()
    assert str(result).splitlines()[0] == f"Verdict  {result.report['verdict']['grade']}"
    assert (result.fates is not None) == (kind == "chain")
    result.save(tmp_path / "out")
    assert_same(result, cg.open_result(tmp_path / "out"))


@pytest.mark.parametrize(
    "name, grade, figure, figures",
    [
        ("format-1", "Rough", "10%", {"eigenvalues"}),
        ("format-1-chain", "Close", "3%", {"eigenvalues", "timescales", "chapman_kolmogorov"}),
        ("format-1-annealing", "Rough", "56%", {"path", "tree"}),
    ],
)
def test_format_1_keeps_the_grade_and_figures_that_its_page_showed(name, grade, figure, figures, tmp_path):
    path = ROOT / f"tests/output/{name}.npz"
    result = cg.open_result(path)
    with np.load(path) as arrays:
        assert json.loads(arrays["facts"].tobytes())["reports"][0].items() <= result.report.items()
    assert result.report["verdict"]["grade"] == grade and grade in result._repr_html_()
    assert str(result).splitlines()[1].endswith(f" {figure}  {grade}")
    assert result.figures().keys() == {"graph", "sizes"} | figures
    result.save(tmp_path / "out")
    assert_same(result, cg.open_result(tmp_path / "out"))
