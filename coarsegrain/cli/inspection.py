"""`coarsegrain inspect`."""

from collections.abc import Mapping
from typing import Any

from coarsegrain._util.errors import CoarsegrainError
from coarsegrain._util.formatting import number
from coarsegrain._util.plain import plain
from coarsegrain._util.run_log import note, recording
from coarsegrain.config.model import Config
from coarsegrain.io import describe
from coarsegrain.pipeline import build_system, load_graph
from coarsegrain.search import suggested_sizes
from coarsegrain.stages.geometry.eigen import Eigen


def inspection(config: Config, spectrum: bool) -> dict[str, Any]:
    with recording() as journal, config.backend.session():
        graph = load_graph(config)
        facts = describe(graph)
        try:
            if spectrum:
                system = build_system(config, graph)
                eigen = config.geometry if isinstance(config.geometry, Eigen) else Eigen()
                modes = eigen.fitted(system, (), None).modes(system, config.seed)
                facts |= {"structure": system.structure.label, "spectrum": modes.values}
                facts["suggested_sizes"] = suggested_sizes(modes, system)
        except CoarsegrainError as fault:  # what was read is still worth showing
            note(f"No spectrum: {fault}")
    return plain(facts | {"notes": journal.notes})


def inspection_text(facts: Mapping[str, Any]) -> str:
    lines = []
    for key, value in facts.items():
        if key == "spectrum":
            values = [", ".join(number(complex(each)) for each in value)]
        elif key == "suggested_sizes":
            values = ["{size:,} with geometry.count={count}: {reason}".format(**each) for each in value]
        else:
            values = value if key == "notes" else [] if value is None else [_text(value)]
        lines += [f"{'' if index else key.replace('_', ' '):<19}{text}" for index, text in enumerate(values)]
    return "\n".join(lines)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
