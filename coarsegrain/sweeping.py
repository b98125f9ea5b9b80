"""A sweep: one run for each combination of config values, and one table of them all."""

import itertools
import json
import math
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from coarsegrain import pipeline
from coarsegrain._util.errors import CoarsegrainError, ConfigError, InputError
from coarsegrain._util.formatting import aligned
from coarsegrain._util.plain import beside, plain
from coarsegrain._util.run_log import progress
from coarsegrain.config.model import Config
from coarsegrain.config.source import Settings
from coarsegrain.core.paths import inputs_of, require_outside
from coarsegrain.output.tables import write_table
from coarsegrain.stages.backend import Threads

MOST_RUNS = 10_000
LAST_COLUMNS = ("largest_share", "seconds", "failure")
TABLE = "sweep.csv"


def run_sweep(settings: Settings, data: Any = None) -> list[dict[str, Any]]:
    """A row for each run. Every combination is checked first; a run that then fails only marks its row."""
    own = {key: settings.values[key] for key in ("sweep", "backend", "output") if key in settings.values}
    whole = replace(settings, values=own).config(sized=False)
    axes, folder = whole.sweep, whole.output
    if not axes:
        raise ConfigError("a sweep needs values to try, such as `sweep: {size: [10, 100]}`", "sweep")
    if (count := math.prod(map(len, axes.values()))) > MOST_RUNS:
        raise ConfigError(
            f"the sweep has {count:,} runs, and the limit is {MOST_RUNS:,}; try fewer values", "sweep"
        )
    combinations = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    names = [f"run-{number:0{len(str(count))}}" for number in range(1, count + 1)]
    runs = []
    for name, combination in zip(names, combinations, strict=True):
        alone = {"sweep": None, "backend": Threads(threads=1), "output": folder and folder / name}
        runs.append(settings.overridden(combination | alone, from_file=True).config())
    if folder:
        _check_table(folder)
        inputs = {
            path for run in runs for path in inputs_of(run) if path.resolve().is_relative_to(folder.resolve())
        }
        for name in [*names, TABLE]:
            require_outside(folder / name, inputs)
    progress(f"{count} runs")
    outcomes = whole.backend.map(partial(_measured, data=data), runs)
    rows = []
    for name, combination, outcome in zip(names, combinations, outcomes, strict=True):
        found = {"failure": _cause(outcome)} if isinstance(outcome, BaseException) else outcome
        rows.append(beside({"run": name, **combination}, found))
    columns = [*dict.fromkeys(key for row in rows for key in row if key not in LAST_COLUMNS), *LAST_COLUMNS]
    rows = [{key: _cell(row.get(key)) for key in columns} for row in rows]
    if folder:
        _save_table(rows, folder)
    return rows


def table_text(rows: list[dict[str, Any]]) -> str:
    columns = [key for key in rows[0] if key != "failure"]
    lines = aligned([columns, *([_shown(row[key]) for key in columns] for row in rows)])
    return "\n".join(lines + [f"{row['run']} failed: {row['failure']}" for row in rows if row["failure"]])


def _measured(config: Config, data: Any) -> dict[str, Any]:
    try:
        report = pipeline.run(config, data).report
    except CoarsegrainError as fault:
        return {"failure": str(fault)}
    first = {"groups": report["size"], "error": report["error"], "grade": report["verdict"]["grade"]}
    last = {"largest_share": report["partition"]["largest_share"], "seconds": sum(report["seconds"].values())}
    return beside(first | last | {"failure": None}, report["scores"])


def _shown(value: Any) -> str:
    return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def _cause(fault: BaseException) -> str:
    return f"{type(fault).__name__}: {' '.join(str(fault).split())}"


def _cell(value: Any) -> Any:
    return json.dumps(plain(value)) if isinstance(value, list | dict) else value


def _check_table(folder: Path) -> None:
    path = folder / TABLE
    if path.exists():
        header = path.read_bytes().partition(b"\n")[0]
        if not (header.startswith(b"run,") and header.endswith(b",failure")):
            raise InputError(f"{path} is not the table of an earlier sweep; move it or name another folder")


def _save_table(rows: list[dict[str, Any]], folder: Path) -> None:
    columns = {
        key: np.array(["" if row[key] is None else row[key] for row in rows], object) for key in rows[0]
    }
    draft = folder / f".{TABLE}.{os.getpid()}"
    folder.mkdir(parents=True, exist_ok=True)
    write_table(draft, columns)
    draft.replace(folder / TABLE)
