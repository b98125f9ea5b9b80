"""The figures of a result. Each is drawn only if the report has its numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from coarsegrain.report.charts import Series, chart
from coarsegrain.report.drawing import draw_graph
from coarsegrain.report.svg import PALETTE, Figure
from coarsegrain.report.tree import draw_tree

if TYPE_CHECKING:
    from coarsegrain.output.result import Result

Named = Iterator[tuple[str, Figure]]
MOST_POINTS = 400
SLOWEST_SHOWN = 20


class Members:
    """The first few names of each group."""

    def __init__(self, result: Result) -> None:
        self.result, self.counts = result, np.bincount(result.labels)
        self.order = np.argsort(result.labels.astype(np.min_scalar_type(result.size)), kind="stable")
        self.starts = np.cumsum(self.counts) - self.counts

    def listed(self, group: int, most: int) -> str:
        start, count = self.starts[group], self.counts[group]
        names = [str(name) for name in self.result.nodes[self.order[start : start + min(most, count)]]]
        more = f" and {count - most:,} more" if count > most else ""
        return ", ".join(name if len(name) <= 40 else name[:39] + "…" for name in names) + more

    def tooltip(self, group: int) -> str:
        return f"Group {group}, mass {self.result.masses[group]:.4g}: {self.listed(group, 5)}"


def figures(result: Result, members: Members | None = None) -> dict[str, Figure]:
    members, report = members or Members(result), result.report
    return dict(
        [
            ("graph", draw_graph(result.graph, result.masses, result.directed, members.tooltip)),
            *_eigenvalues(report),
            *_kinetics(report),
            *_sizes(members.counts),
            *_error_curve(report),
            *_annealing(report),
        ]
    )


def _eigenvalues(report: Mapping[str, Any]) -> Named:
    found = report.get("eigenvalues", {})
    if not found.get("original") or "timescales" in report.get("kinetics", {}):
        return
    original, reduced = (
        np.array([np.nan if each is None else complex(each) for each in found[key]], complex)
        for key in ("original", "reduced")
    )
    if original.imag.any() or reduced.imag.any():
        places = [(each.real, each.imag) for each in (original, reduced)]
        labels = "real part", "imaginary part"
    else:
        ranks = np.arange(1, len(original) + 1)
        places, labels = [(ranks, each.real) for each in (original, reduced)], ("mode", "eigenvalue")
    series = [Series(*places[0], "rings", "original"), Series(*places[1], "dots", "reduced", PALETTE[1])]
    caption = "A dot inside its ring is an eigenvalue that was kept."
    yield "eigenvalues", Figure("Eigenvalues", caption, chart(series, *labels))


def _kinetics(report: Mapping[str, Any]) -> Named:
    kinetics = report.get("kinetics", {})
    unit = kinetics.get("time_unit", "")
    if (times := kinetics.get("timescales")) and any(times["full"]):
        styles: list[tuple[str, Any, str]] = [("full", "rings", PALETTE[0]), ("reduced", "dots", PALETTE[1])]
        if times["lumped"] != times["reduced"]:
            styles.append(("lumped", "dots", "#9aa5b1"))
        series = [
            Series(np.arange(1, len(shown := times[key][:SLOWEST_SHOWN]) + 1), shown, style, key, colour)
            for key, style, colour in styles
        ]
        caption = "The slowest relaxation times."
        if len(styles) > 2:
            caption += " The reducer fits the reduced ones; lumped is plain L M Rᵀ."
        yield "timescales", Figure("Timescales", caption, chart(series, "mode", f"timescale ({unit})"))
    if curves := kinetics.get("chapman_kolmogorov"):
        series = []
        for group, full, reduced, colour in zip(
            curves["groups"], curves["full"], curves["reduced"], PALETTE[:5], strict=False
        ):
            series.append(Series(curves["times"], full, "line", f"group {group}", colour))
            series.append(Series(curves["times"], reduced, "dots", "", colour))
        caption = (
            "The chance of being in the starting group: lines for the full chain, dots for the reduced one."
        )
        drawn = chart(series, f"time ({unit})", "probability")
        yield "chapman_kolmogorov", Figure("Chapman–Kolmogorov test", caption, drawn)


def _sizes(counts: np.ndarray) -> Named:
    ranks = np.unique(np.geomspace(1, len(counts), MOST_POINTS).round().astype(int))
    series = [Series(ranks, np.sort(counts)[::-1][ranks - 1], "joined")]
    caption = f"From {counts.max():,} nodes down to {counts.min():,}; the median is {np.median(counts):,.0f}."
    yield "sizes", Figure("Group sizes", caption, chart(series, "rank", "nodes"))


def _error_curve(report: Mapping[str, Any]) -> Named:
    curve = [point for point in report["curve"] if point["error"] is not None]
    if len(curve) > 1:
        errors = {point["size"]: max(point["error"], 1e-12) for point in curve}
        series = [
            Series(list(errors), list(errors.values()), "joined"),
            Series([report["size"]], [errors.get(report["size"])], "rings", "this result", PALETTE[1]),
        ]
        caption = f"The error is the {report['error_meaning']}."
        yield "error", Figure("Error against size", caption, chart(series, "groups", "error"))


def _annealing(report: Mapping[str, Any]) -> Named:
    partition = report["partition"]
    if len(path := partition.get("path", ())) < 2 or "clusters" not in partition:
        return
    column = {key: [step[key] for step in path] for key in ("size", "distortion", "free_energy")}
    series = [
        Series(column["size"], column["free_energy"], "joined", "free energy", PALETTE[1]),
        Series(column["size"], column["distortion"], "joined", "distortion"),
        Series(column["size"][-1:], column["distortion"][-1:], "rings", "this result", PALETTE[2]),
    ]
    caption = "Each point is a transition. Annealing splits past the size, merges back, and freezes."
    yield "path", Figure("Annealing path", caption, chart(series, "groups", "per unit of weight"))
    yield "tree", draw_tree(path, partition["clusters"])
