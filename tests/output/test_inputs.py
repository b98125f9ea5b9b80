"""A run overwrites no file that it reads, and its saved config moves with the project."""

import shutil

import networkx as nx
import numpy as np
import pytest

import coarsegrain as cg

KARATE = nx.karate_club_graph()
CHEAP = {"structure": "adjacency", "geometry": {"count": 2}}


@pytest.mark.parametrize(
    "settings",
    [
        lambda file: {"partition": {"method": "given", "labels": str(file)}},
        lambda file: {"size": 4, "constraints": {"within": file}},
        lambda file: {"size": 2, "load": {"nodes": file}},
        lambda file: {"size": 2, "load": {"features": file}},
    ],
)
def test_an_input_in_the_output_folder_is_not_replaced(tmp_path, settings):
    cg.coarsen(KARATE, size=2, output=tmp_path / "out", **CHEAP)
    (tmp_path / "link.csv").symlink_to(file := tmp_path / "out/groups.csv")
    before = file.read_bytes()
    for path in (file, tmp_path / "link.csv"):
        with pytest.raises(cg.InputError, match="would be replaced"):
            cg.coarsen(KARATE, output=tmp_path / "out", **settings(path))
    with pytest.raises(cg.InputError, match="would be replaced"):
        cg.coarsen(KARATE, **settings(file), **CHEAP).save(tmp_path / "out")
    assert file.read_bytes() == before


def test_a_config_or_another_run_of_a_sweep_is_not_replaced(tmp_path):
    cg.coarsen(KARATE, size=2, output=(out := tmp_path / "run-2"), **CHEAP)
    with pytest.raises(cg.InputError, match="config.yaml would be replaced"):
        cg.run(out / "config.yaml", KARATE, output=out)
    sweep = {"constraints.within": [str(out / "groups.csv"), [0] * 34]}
    with pytest.raises(cg.InputError, match="groups.csv would be replaced"):
        cg.sweep({"size": 4, "sweep": sweep, "output": tmp_path}, KARATE)


def test_a_moved_project_reruns(tmp_path):
    (data := tmp_path / "old/data").mkdir(parents=True)
    edges = list(KARATE.edges)
    for number, part in enumerate([edges[:40], edges[40:]]):
        np.savetxt(data / f"part-{number}.txt", part, "%d")
    np.savetxt(data / "sides.txt", np.arange(34) % 2, "%d")
    (data / "nodes.csv").write_text("node,mass\n" + "".join(f"{k},{1 + k % 3}\n" for k in range(34)))
    settings = {"load": {"nodes": data / "nodes.csv"}, "constraints": {"within": data / "sides.txt"}, **CHEAP}
    first = cg.coarsen(data / "part-*.txt", size=4, output=tmp_path / "old/results/first", **settings)
    shutil.move(tmp_path / "old", tmp_path / "new")
    (tmp_path / "link").symlink_to(tmp_path / "new/results/first")
    for folder in ("new/results/first", "link"):
        assert np.array_equal(cg.run(tmp_path / folder / "config.yaml").labels, first.labels)
