"""A plugin adds to the report as a built-in does, and nothing that it names can harm the rest."""

import json

import numpy as np
import pytest

import coarsegrain as cg
from coarsegrain.plugin import Chart, Check, Evaluator, Partition, Partitioner, Series, Split, Tree
from tests.graphs import path

MARKUP = "<img src=x>"


class Thirds(Partitioner):
    details: dict = {}

    def partition(self, task, size):
        return Partition(np.arange(12) // 4, details=self.details)


def evaluator(label="mine", checks=(), figures=()):
    class Mine(Evaluator):
        name = label

        def evaluate(self, reduction):
            return {"answer": 42}

        def checks(self, findings):
            return checks

        def figures(self, findings):
            return figures

    return Mine()


def run(**settings):
    return cg.coarsen(path(12), **{"size": 3, "partition": Thirds(), "reduce": "galerkin"} | settings)


def test_declared_figures_are_drawn_and_survive_saving(tmp_path):
    figures = [
        Chart("sizes", MARKUP, [Series(np.arange(3), [1, np.nan, 4], label=MARKUP)], "x", "y"),
        Chart("empty", "Nothing", []),
        Tree("family", "Family", [Split(0, 1, 0), Split(1, 2, 1)], [0, 1, 2]),
    ]
    result = run(evaluate=[evaluator(figures=figures)], output=tmp_path / "out")
    drawn = cg.open_result(tmp_path / "out").figures()
    assert drawn == result.figures() and list(drawn) == ["graph", "sizes_2", "empty", "family", "sizes"]
    assert "<title>2, 4</title>" in drawn["sizes_2"].svg and "group 2" in drawn["family"].svg
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert drawn["sizes_2"].svg in page and MARKUP not in page


def test_the_verdict_comes_first_and_marks_what_was_fitted(tmp_path):
    limits = (0.01, 0.1, 1)
    checks = [Check(f"Is {MARKUP} kept?", 0.05, limits), Check("Was it hit?", 2.0, limits, fitted=True)]
    result = run(evaluate=[evaluator(checks=checks)], output=tmp_path / "out")
    headline, *lines = str(result).partition("\nRead")[0].splitlines()
    assert headline == "Verdict  Ungraded for eigenvalues"
    assert lines[-2:] == [
        "  Is <img src=x> kept?    5%  Close",
        "  Was it hit?           200%  Coarse (fitted)",
    ]
    for html in (result._repr_html_(), (tmp_path / "out/report.html").read_text("utf-8")):
        assert html.index("Is &lt;img src=x&gt; kept?") < html.index("Coarse (fitted)") < html.index("Read")


def test_no_name_of_an_evaluator_displaces_a_key_of_the_report(tmp_path):
    usual = run(evaluate=[]).report
    result = run(
        evaluate=[evaluator(name) for name in [*usual, "kinetics", "eigenvalues"]], output=tmp_path / "out"
    )
    for key in usual:
        assert result.report[f"{key}_2"] == {"answer": 42}
        assert result.report[key] == usual[key] or key in ("notes", "seconds", "scores")
    assert cg.open_result(tmp_path / "out").report == result.report and "3 groups" in str(result)


def test_two_evaluators_of_one_name_both_report():
    labels = [np.arange(12) // 4, np.arange(12) % 4]
    report = run(evaluate=[{"method": "agreement", "labels": each} for each in labels]).report
    assert report["agreement"]["ari"] == 1 and report["agreement_2"]["ari"] < 0


def test_no_key_of_a_partition_s_details_is_read(tmp_path):
    details = {"path": "a/b", "clusters": 7, "largest_share": "most", 3: np.ones(2, np.longdouble)}
    result = run(partition=Thirds(details=details), output=tmp_path / "out")
    expected = {"path": "a/b", "clusters": 7, "largest_share": 1 / 3, "largest_share_2": "most", "3": [1, 1]}
    assert expected.items() <= json.loads((tmp_path / "out/report.json").read_text())["partition"].items()
    assert "path" not in result.figures()


@pytest.mark.parametrize("wrong", [{"checks": ["fine"]}, {"figures": ["<svg/>"]}])
def test_a_malformed_check_or_figure_names_its_author(wrong):
    with pytest.raises(cg.PluginError, match="mine"):
        run(evaluate=[evaluator(**wrong)])
