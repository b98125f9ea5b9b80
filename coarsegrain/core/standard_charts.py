"""The figures of the built-in components. Each takes findings as they were made, or as a report has them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from coarsegrain.core.charts import Chart, Series, Split, Tree

SLOWEST_SHOWN = 20
"""The timescales in one chart. More would run together."""
MOST_CURVES = 5
"""The curves in one chart. The legend has no room for more."""


def eigenvalue_figures(findings: Mapping[str, Any]) -> list[Chart | Tree]:
    """The full and the reduced eigenvalues, by rank or, if any is complex, in the plane."""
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
    """What the user asked about comes first. A label such as "group 3" is drawn as that group's name."""
    time = f"time ({findings['time_unit']})"
    asked = _observable_charts(findings, time)
    course, test = _course_charts(findings, time), _chapman_kolmogorov_charts(findings, time)
    has_start = findings.get("course", {}).get("start") == "given"
    experiments = [*course, *test] if has_start else [*test, *course]
    return [*asked, *experiments, *_timescale_charts(findings), *_lag_charts(findings)]


def _curves(entry: Mapping[str, Any], places: Iterable[int]) -> list[Series]:
    """For the entry's groups at these places, a line for the full chain and dots for the reduced one."""
    series = []
    for colour, place in enumerate(places):
        name = f"group {entry['groups'][place]}"
        series.append(Series(entry["times"], entry["full"][place], "line", name, colour))
        series.append(Series(entry["times"], entry["reduced"][place], "dots", "", colour))
    return series


def _bars(positions: Any, intervals: Any, colour: int) -> list[Series]:
    """An upright line for each interval."""
    return [Series([x, x], ends, "line", "", colour) for x, ends in zip(positions, intervals, strict=False)]


def _chapman_kolmogorov_charts(findings: Mapping[str, Any], time: str) -> list[Chart]:
    test, seen = findings.get("chapman_kolmogorov", {}), findings.get("trajectory", {})
    if "times" not in test:
        return []
    masses = np.array(findings["masses"]["full"], float)[test["groups"]] if "masses" in findings else None
    heaviest = range(len(test["groups"])) if masses is None else np.argsort(-masses, kind="stable")
    places = sorted(heaviest[:MOST_CURVES])
    series = _curves(test, places)
    caption = "The chance of being in the starting group: lines for the full chain, dots for the reduced one."
    if "staying" in seen:
        caption += " Rings show how often the frames were."
        for colour, place in enumerate(places):
            series.append(Series(seen["times"], seen["staying"][test["groups"][place]], "rings", "", colour))
    return [Chart("chapman_kolmogorov", "Chapman–Kolmogorov test", series, time, "probability", caption)]


def _course_charts(findings: Mapping[str, Any], time: str) -> list[Chart]:
    if not (course := findings.get("course")):
        return []
    title = "From the start" if course["start"] == "given" else "From an even start"
    series = _curves(course, range(min(len(course["groups"]), MOST_CURVES)))
    caption = (
        "The chance of being in each of the groups that fill most: lines for the full chain, "
        "dots for the reduced one."
    )
    return [Chart("course", title, series, time, "probability", caption)]


def _observable_charts(findings: Mapping[str, Any], time: str) -> list[Chart]:
    values, charts = findings.get("observables", {}), []
    for place, name in enumerate(values.get("names", ())[:MOST_CURVES]):
        series = [
            Series(values["times"], values["full"][place], "line", "full", 0),
            Series(values["times"], values["reduced"][place], "dots", "reduced", 1),
        ]
        caption = "The expected value over time, from the start."
        charts.append(Chart(f"observable_{place + 1}", f"Expected {name}", series, time, name, caption))
    return charts


def _timescale_charts(findings: Mapping[str, Any]) -> list[Chart]:
    entry = findings.get("timescales", {})
    times = {
        key: np.array(entry[key], float)[:SLOWEST_SHOWN]
        for key in ("full", "reduced", "lumped")
        if key in entry
    }
    if not np.isfinite(times.get("full", ())).any():
        return []
    caption = "The slowest relaxation times."
    if np.array_equal(times.get("lumped", times["reduced"]), times["reduced"], equal_nan=True):
        times.pop("lumped", None)
    else:
        caption += " The reduced ones were fitted. The lumped ones come from simply summing the flux."
    modes = np.arange(1, len(times["full"]) + 1)
    series = [Series(modes, each, "rings" if key == "full" else "dots", key) for key, each in times.items()]
    if "interval" in entry:
        series += _bars(modes, entry["interval"], 1)
        caption += f" Bars are {findings['intervals']['level']:.0%} intervals."
    return [
        Chart("timescales", "Timescales", series, "mode", f"timescale ({findings['time_unit']})", caption)
    ]


def _lag_charts(findings: Mapping[str, Any]) -> list[Chart]:
    scan, unit = findings.get("lags"), findings["time_unit"]
    if not scan or len(scan["lags"]) < 2:
        return []
    series = []
    for mode, (timescales, intervals) in enumerate(zip(scan["timescales"], scan["interval"], strict=True)):
        # At a lag beyond a timescale, its mode has died and the estimate is noise.
        is_alive = np.less(scan["lags"], 2 * np.array(timescales, float))
        count = len(is_alive) if is_alive.all() else max(int(is_alive.argmin()), 1)
        lags = scan["lags"][:count]
        series += [
            Series(lags, timescales[:count], "joined", f"mode {mode + 1}", mode),
            *_bars(lags, intervals, mode),
        ]
    caption = "The microstates' timescales, with their intervals. They are level once the lag is long enough."
    return [
        Chart("lags", "Timescales against the lag", series, f"lag ({unit})", f"timescale ({unit})", caption)
    ]


def annealing_figures(details: Mapping[str, Any]) -> list[Chart | Tree]:
    """The distortion against the size, and the tree of splits, from the partition's `details`."""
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
