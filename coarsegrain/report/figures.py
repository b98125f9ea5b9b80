"""The figures of a result: its map, those that its components declared, and those that any run has."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain._util.formatting import shortened
from coarsegrain._util.plain import free_key
from coarsegrain.core.charts import Chart, Series, Tree
from coarsegrain.report.charts import draw_chart
from coarsegrain.report.groups import Groups
from coarsegrain.report.map import draw_map
from coarsegrain.report.svg import Figure
from coarsegrain.report.tree import draw_tree

MOST_POINTS = 400
"""The chart of sizes is about so many pixels wide."""
_SCREEN_FORMATS = ("pajek",)
"""Formats in whose coordinates y runs down."""


def figures(
    report: Mapping[str, Any], groups: Groups, declared: Sequence[Chart | Tree], colour: str | None = None
) -> dict[str, Figure]:
    """A result's figures by name: the map first, then the `declared` ones. `colour` is a node attribute."""
    common = {chart.name: draw_chart(chart) for chart in (_sizes(groups.counts), *_error_curve(report))}
    drawn = {"graph": draw_map(groups, colour, y_down=report["input"].get("format") in _SCREEN_FORMATS)}
    for each in declared:
        name = free_key(str(each.name), {*drawn, "sizes", "error"})
        drawn[name] = draw_chart(_with_names(each, groups)) if isinstance(each, Chart) else draw_tree(each)
    return drawn | common


def _with_names(chart: Chart, groups: Groups) -> Chart:
    """A series that is labelled as "group 3" gets the name that this group has on the map and in the
    tables."""

    def named(series: Series) -> Series:
        found = re.fullmatch(r"group ([0-9]+)", str(series.label))
        if not found or int(found[1]) >= len(groups.masses):
            return series
        return replace(series, label=shortened(str(groups.names[int(found[1])]), 32))

    return replace(chart, series=[named(each) for each in chart.series])


def _sizes(counts: np.ndarray) -> Chart:
    ranks = np.unique(np.geomspace(1, len(counts), MOST_POINTS).round().astype(int))
    series = [Series(ranks, np.sort(counts)[::-1][ranks - 1])]
    caption = f"From {counts.max():,} nodes down to {counts.min():,}; the median is {np.median(counts):,.0f}."
    return Chart("sizes", "Group sizes", series, "rank", "nodes", caption)


def _error_curve(report: Mapping[str, Any]) -> list[Chart]:
    errors = {
        each["size"]: max(each["error"], 1e-12) for each in report["curve"] if each["error"] is not None
    }
    if len(errors) < 2:
        return []
    series = [
        Series(list(errors), list(errors.values())),
        Series([report["size"]], [errors.get(report["size"])], "rings", "this result"),
    ]
    caption = f"The error is the {report['error_meaning']}."
    return [Chart("error", "Error against size", series, "groups", "error", caption)]
