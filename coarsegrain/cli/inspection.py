"""`coarsegrain inspect`."""

from collections.abc import Mapping
from typing import Any

from coarsegrain._util.errors import CoarsegrainError
from coarsegrain._util.formatting import number
from coarsegrain._util.plain import plain
from coarsegrain._util.run_log import note, recording
from coarsegrain.config.choice import purposes_for
from coarsegrain.config.model import Config
from coarsegrain.config.purpose import suggested_purpose
from coarsegrain.core.data import System
from coarsegrain.io import describe
from coarsegrain.markov.lags import implied_timescales, level_lag
from coarsegrain.pipeline import build_system, load_graph
from coarsegrain.search import suggested_sizes
from coarsegrain.stages.geometry.eigen import Eigen


def inspection(config: Config, spectrum: bool) -> dict[str, Any]:
    """Facts about the config's input, in JSON's terms. With `spectrum`, also its modes and sizes to try."""
    with recording() as journal, config.backend.session():
        graph = load_graph(config)
        facts = describe(graph)
        facts["purposes"] = purposes_for(graph)
        try:
            if spectrum:
                system = build_system(config, graph)
                facts["default_purpose"] = suggested_purpose(config.model_copy(update={"size": 1}), system)
                eigen = config.geometry if isinstance(config.geometry, Eigen) else Eigen()
                modes = eigen.fitted(system, (), None).modes(system, config.seed)
                facts |= {"structure": system.structure.label, "spectrum": modes.values}
                facts["suggested_sizes"] = suggested_sizes(modes, system)
                if graph.trajectories:
                    facts |= _lag_scan(system, config.seed)
        except CoarsegrainError as fault:  # what was read is still worth showing
            note(f"No spectrum: {fault}")
    return plain(facts | {"notes": journal.notes})


def _lag_scan(system: System, seed: int) -> dict[str, Any]:
    graph = system.graph
    found, frame = implied_timescales(graph.trajectories, graph.size, seed), system.time_step / graph.lag
    unit = "frames" if system.time_unit == "steps" else system.time_unit
    scan = [{"lag": lag, "timescales": frame * each, "time_unit": unit} for lag, each in found.items()]
    if (lag := level_lag(found)) is None:
        note("The slowest timescale does not level off with the lag; finer states or longer runs would help.")
    return {"lag_scan": scan, "suggested_lag": lag}


def inspection_text(facts: Mapping[str, Any]) -> str:
    """The facts of `inspection` as two columns."""
    lines = []
    for key, value in facts.items():
        if key == "spectrum":
            values = [", ".join(number(complex(each)) for each in value)]
        elif key == "lag_scan":
            values = [_lag_line(**each) for each in value]
        elif key == "suggested_sizes":
            values = ["{size:,} with geometry.count={count}: {reason}".format(**each) for each in value]
        elif key == "notes":
            values = value
        else:
            values = [] if value is None else [_text(value)]
        lines += [f"{'' if index else key.replace('_', ' '):<18} {text}" for index, text in enumerate(values)]
    return "\n".join(lines)


def _lag_line(lag: int, timescales: list[float | None], time_unit: str) -> str:
    shown = ", ".join("infinite" if each is None else f"{each:.4g}" for each in timescales)
    return f"lag {lag:,}: timescales {shown} {time_unit}"


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
