"""The figures of the built-in components. Each takes findings as they were made, or as a report has them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coarsegrain.core.charts import Chart, Series, Split, Tree

SLOWEST_SHOWN = 20
MOST_CURVES = 5


def eigenvalue_figures(findings: Mapping[str, Any]) -> list[Chart | Tree]:
    if not len(findings["original"]):
        return []
    spectra = {"original": findings["original"], "reduced": findings["reduced"]}
    caption = "A dot inside its ring is an eigenvalue that was kept."
    if fitted := findings.get("fitted"):
        spectra |= {"reduced": fitted["reduced"], "lumped": findings["reduced"]}
        caption += " The reduced ones were fitted. The lumped ones come from simply summing the weights."
    values = {
        key: np.array([np.nan if each is None else complex(each) for each in spectrum], complex)
        for key, spectrum in spectra.items()
    }
    in_plane = any(each.imag.any() for each in values.values())
    series = [
        Series(
            each.real if in_plane else np.arange(1, len(each) + 1),
            each.imag if in_plane else each.real,
            "rings" if key == "original" else "dots",
            key,
        )
        for key, each in values.items()
    ]
    axes = ("real part", "imaginary part") if in_plane else ("mode", "eigenvalue")
    return [Chart("eigenvalues", "Eigenvalues", series, *axes, caption)]


def kinetics_figures(findings: Mapping[str, Any]) -> list[Chart | Tree]:
    figures: list[Chart | Tree] = []
    unit = findings["time_unit"]
    times = {
        key: np.array(each, float)[:SLOWEST_SHOWN]
        for key in ("full", "reduced", "lumped")
        if (each := findings.get("timescales", {}).get(key)) is not None
    }
    if np.isfinite(times.get("full", ())).any():
        caption = "The slowest relaxation times."
        if np.array_equal(times.get("lumped", times["reduced"]), times["reduced"], equal_nan=True):
            times.pop("lumped", None)
        else:
            caption += " The reducer fits the reduced ones; lumped is plain L M Rᵀ."
        series = [
            Series(np.arange(1, len(each) + 1), each, "rings" if key == "full" else "dots", key)
            for key, each in times.items()
        ]
        figures.append(Chart("timescales", "Timescales", series, "mode", f"timescale ({unit})", caption))
    if "times" in (curves := findings.get("chapman_kolmogorov", {})):
        series = []
        for place, group in enumerate(curves["groups"][:MOST_CURVES]):
            series.append(Series(curves["times"], curves["full"][place], "line", f"group {group}", place))
            series.append(Series(curves["times"], curves["reduced"][place], "dots", "", place))
        caption = (
            "The chance of being in the starting group: lines for the full chain, dots for the reduced one."
        )
        title = "Chapman–Kolmogorov test"
        figures.append(Chart("chapman_kolmogorov", title, series, f"time ({unit})", "probability", caption))
    return figures


def annealing_figures(details: Mapping[str, Any]) -> list[Chart | Tree]:
    if len(path := details.get("path", ())) < 2:
        return []
    sizes, distortions, energies = (
        [step[key] for step in path] for key in ("size", "distortion", "free_energy")
    )
    series = [
        Series(sizes, energies, "joined", "free energy", 1),
        Series(sizes, distortions, "joined", "distortion", 0),
        Series(sizes[-1:], distortions[-1:], "rings", "this result"),
    ]
    splits = [
        Split(
            split["parent"],
            split["child"],
            step,
            f"{each['temperature']:.3g}",
            f"critical temperature {split['critical_temperature']:.4g}",
        )
        for step, each in enumerate(path)
        for split in each["splits"]
    ]
    transitions = (
        "Distortion is what the groups lose of their nodes. Each point is a step at which groups split; the "
        "method goes past the size that was asked for, and merges back. Free energy is what it minimises."
    )
    cooling = "Which group split from which, as the system cooled."
    return [
        Chart("path", "What more groups gain", series, "groups", "per unit of weight", transitions),
        Tree("tree", "Tree of splits", splits, details["clusters"], "temperature", cooling),
    ]
