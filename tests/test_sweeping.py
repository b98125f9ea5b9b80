import csv
import os

import numpy as np
import pytest

import coarsegrain as cg
from coarsegrain.plugin import Evaluator, Partitioner
from tests.command import command
from tests.graphs import ROOT, path

EDGES = ROOT / "configs/data/les-miserables.csv"


def test_a_sweep_matches_single_runs_and_a_failure_marks_only_its_row(tmp_path):
    (tmp_path / "sweep.yaml").write_text(
        f"load: {EDGES}\nsweep:\n  size: [6, 500]\n  partition: [optimal, kmeans]\n"
    )
    outcome = command("run", tmp_path / "sweep.yaml", "-o", tmp_path / "out")
    assert outcome.status == 1 and "2 of 4 runs failed" in outcome.err
    rows = list(csv.DictReader((tmp_path / "out/sweep.csv").read_text().splitlines()))
    assert [bool(row["failure"]) for row in rows] == [False, False, True, True]
    single = cg.coarsen(EDGES, size=6, partition="kmeans")
    assert float(rows[1]["error"]) == single.report["error"]
    assert cg.open_result(tmp_path / "out/run-2").labels.tolist() == single.labels.tolist()


def test_a_run_that_kills_its_process_does_not_lose_the_others():
    class Fragile(Partitioner):
        def partition(self, task, size):
            if size == 2:
                os._exit(1)
            return np.arange(8) % size

    table = cg.sweep({"partition": Fragile(), "sweep": {"size": [2, 3, 4]}}, path(8))
    assert table["failure"].notna().tolist() == [True, False, False]
    assert table["groups"].tolist()[1:] == [3, 4]


def test_every_combination_is_checked_before_any_runs(tmp_path):
    with pytest.raises(cg.ConfigError, match="optimle"):
        cg.sweep(
            {"size": 3, "output": tmp_path / "out", "sweep": {"partition": ["kmeans", "optimle"]}}, path(8)
        )
    assert not (tmp_path / "out").exists()


def test_figure_5_2_matches_igraph():
    """Means of 20 realisations in R igraph 1.3.5: groups, then the shifts of the two eigenvalues."""
    narrowed = {"load.path": ["data/uniform.random"], "partition.groups": [5], "load.key": [1, 2, 3]}
    table = cg.sweep(ROOT / "configs/figure-5-2.yaml", **{f"sweep.{k}": v for k, v in narrowed.items()})
    means = table.groupby("partition.method")[["groups", "shift_1", "shift_2"]].mean()
    assert means.loc["optimal"].tolist() == pytest.approx([25, 5.0e-5, 7.2e-2], rel=0.15)
    assert means.loc["intervals-kmeans"].tolist() == pytest.approx([25, 5.0e-5, 7.3e-2], rel=0.15)
    assert means.loc["intervals"].tolist() == pytest.approx([23, 7.2e-5, 1.0e-1], rel=0.15)


def test_the_scores_of_evaluators_are_columns():
    class Spread(Evaluator):
        name = "spread"

        def evaluate(self, reduction):
            sizes = np.bincount(reduction.partition.labels)
            return {"largest": sizes.max(), "sizes": sizes}

    class Clashing(Spread):
        def columns(self, findings):
            return dict.fromkeys(["error", "failure", "size", "run"], -1)

    evaluate = [Spread(), Clashing(), {"method": "agreement", "labels": [0] * 4 + [1] * 4}]
    table = cg.sweep({"evaluate": evaluate, "backend": {"threads": 1}, "sweep": {"size": [1, 2]}}, path(8))
    assert table["spread.largest"].tolist() == [8, 4] and "spread.sizes" not in table
    assert table["agreement.ari"].tolist() == [0, 1]
    assert table["size"].tolist() == [1, 2] and table["failure"].isna().all() and table["error"][1] > 0
    assert (table[["error_2", "failure_2", "size_2", "run_2"]] == -1).all(axis=None)
