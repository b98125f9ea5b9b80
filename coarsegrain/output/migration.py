"""What a result of format 1 lacks, rebuilt from its report."""

from collections.abc import Mapping
from typing import Any

from coarsegrain._util.plain import beside
from coarsegrain.core.charts import Chart, Tree
from coarsegrain.core.standard_charts import annealing_figures, eigenvalue_figures, kinetics_figures
from coarsegrain.core.verdict import Check, verdict


def from_format_1(report: Mapping[str, Any]) -> dict[str, Any]:
    """The `report` and `charts` of one level, with the grade and the figures that its own page showed."""
    kinetics, eigenvalues = report.get("kinetics", {}), report.get("eigenvalues", {})
    charts: list[Chart | Tree] = []
    # Format 1 does not say whose section is whose, and a plugin could take a built-in's name.
    if {"original", "reduced", "largest_shift"} <= eigenvalues.keys():
        charts += eigenvalue_figures(eigenvalues)
    if {"time_unit", "step"} <= kinetics.keys():
        charts += kinetics_figures(kinetics)
    if {"path", "clusters", "temperature"} <= report["partition"].keys():
        charts += annealing_figures(report["partition"])
    return {
        "report": beside({"verdict": verdict([_check(report)]), "scores": {}}, report),
        "charts": tuple(charts),
    }


def _check(report: Mapping[str, Any]) -> Check:
    """The one figure on which such a result was graded."""
    test = report.get("kinetics", {}).get("chapman_kolmogorov")
    if isinstance(test, Mapping) and test.get("error") is not None:
        return Check(
            "How far off are the predictions of where a walker goes?", test["error"], (0.02, 0.05, 0.15)
        )
    if "count" in report["geometry"]:
        return Check("How far do the kept eigenvalues move?", report["error"], (0.01, 0.1, 1.0))
    return Check(f"How large is the {report['error_meaning']}?", report["error"], (0.05, 0.25, 0.75))
