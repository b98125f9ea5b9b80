"""A sweep: one run for each combination of config values, and one table of them all."""

import itertools
import json
import math
import os
from collections.abc import Mapping, Sequence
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
"""Every run's config is built before the first starts, so a slip in the lists must not ask for millions."""
LAST_COLUMNS = ("largest_share", "seconds", "failure")
TABLE = "sweep.csv"


def run_sweep(settings: Settings, data: Any = None) -> list[dict[str, Any]]:
    """Run every combination of the values under `sweep`, and save the table if there is an `output`.

    Every combination is checked before any runs. A run that then fails only marks its row.

    Args:
        settings: A config with a `sweep`.
        data: The input, if the config does not load it.

    Returns:
        A row for each run, all with the same keys: its name, the swept values, and what it measured.
    """
    own = {key: settings.values[key] for key in ("sweep", "backend", "output") if key in settings.values}
    whole = replace(settings, values=own).config(sized=False)
    folder = whole.output
    combinations = _combinations(whole.sweep)
    runs = {}
    for name, combination in combinations.items():
        # The sweep's backend runs them side by side, so each keeps to one thread.
        alone = {"sweep": None, "backend": Threads(threads=1), "output": folder / name if folder else None}
        runs[name] = settings.overridden(combination | alone, from_file=True).config()
    if folder:
        _check_folder(folder, runs)

    progress(f"{len(runs)} runs")
    outcomes = whole.backend.map(partial(_measured, data=data), list(runs.values()))
    rows = []
    for (name, combination), outcome in zip(combinations.items(), outcomes, strict=True):
        found = {"failure": _cause(outcome)} if isinstance(outcome, BaseException) else outcome
        rows.append(beside({"run": name, **combination}, found))
    columns = [*dict.fromkeys(key for row in rows for key in row if key not in LAST_COLUMNS), *LAST_COLUMNS]
    rows = [{key: _cell(row.get(key)) for key in columns} for row in rows]
    if folder:
        _save_table(rows, folder)
    return rows


def table_text(rows: list[dict[str, Any]]) -> str:
    """The rows of `run_sweep` as aligned columns, with the failures listed below."""
    columns = [key for key in rows[0] if key != "failure"]
    cells = [[_shown(row[key]) for key in columns] for row in rows]
    failures = [f"{row['run']} failed: {row['failure']}" for row in rows if row["failure"]]
    return "\n".join(aligned([columns, *cells]) + failures)


def _combinations(axes: Mapping[str, Sequence[Any]] | None) -> dict[str, dict[str, Any]]:
    """The swept values of each run, by the run's name."""
    if not axes:
        raise ConfigError("a sweep needs values to try, such as `sweep: {size: [10, 100]}`", "sweep")
    count = math.prod(map(len, axes.values()))
    if count > MOST_RUNS:
        message = f"the sweep has {count:,} runs, and the limit is {MOST_RUNS:,}; try fewer values"
        raise ConfigError(message, "sweep")
    digits = len(str(count))
    return {
        f"run-{number:0{digits}}": dict(zip(axes, values, strict=True))
        for number, values in enumerate(itertools.product(*axes.values()), start=1)
    }


def _measured(config: Config, data: Any) -> dict[str, Any]:
    try:
        report = pipeline.run(config, data).report
    except CoarsegrainError as fault:
        return {"failure": str(fault)}
    first = {"groups": report["size"], "error": report["error"], "grade": report["verdict"]["grade"]}
    last = {"largest_share": report["partition"]["largest_share"], "seconds": sum(report["seconds"].values())}
    return beside(first | last | {"failure": None}, report["scores"])


def _shown(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _cause(fault: BaseException) -> str:
    return f"{type(fault).__name__}: {' '.join(str(fault).split())}"


def _cell(value: Any) -> Any:
    return json.dumps(plain(value)) if isinstance(value, list | dict) else value


def _check_folder(folder: Path, runs: Mapping[str, Config]) -> None:
    """Refuse to overwrite a table that no sweep wrote, or an input of any run."""
    path = folder / TABLE
    if path.exists():
        header = path.read_bytes().partition(b"\n")[0]
        if not (header.startswith(b"run,") and header.endswith(b",failure")):
            raise InputError(f"{path} is not the table of an earlier sweep; move it or name another folder")
    inputs = {path for run in runs.values() for path in inputs_of(run)}
    inside = {path for path in inputs if path.resolve().is_relative_to(folder.resolve())}
    for name in [*runs, TABLE]:
        require_outside(folder / name, inside)


def _save_table(rows: list[dict[str, Any]], folder: Path) -> None:
    columns = {
        key: np.array(["" if row[key] is None else row[key] for row in rows], object) for key in rows[0]
    }
    draft = folder / f".{TABLE}.{os.getpid()}"
    folder.mkdir(parents=True, exist_ok=True)
    write_table(draft, columns)
    draft.replace(folder / TABLE)
