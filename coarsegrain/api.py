"""The functions that `import coarsegrain as cg` offers."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from coarsegrain import pipeline
from coarsegrain._util.errors import ConfigError
from coarsegrain.config.source import Settings
from coarsegrain.core.contracts import running
from coarsegrain.linalg.pencil import Eigenpairs
from coarsegrain.output.result import Result
from coarsegrain.stages.geometry.eigen import Eigen
from coarsegrain.sweeping import run_sweep


def coarsen(data: Any, **settings: Any) -> Result:
    """Reduce a graph, chain or matrix.

    `data` is a path, a SciPy sparse or NumPy array, a networkx or igraph graph, or a DataFrame of edges.
    The keywords are the keys of a YAML config, with the same values.
    """
    return run(settings, data)


def run(config: str | PathLike[str] | Mapping[str, Any], data: Any = None, **overrides: Any) -> Result:
    """Run a YAML file, or a mapping of the same keys. `data` replaces its input and keywords its entries."""
    settings, data = with_input(settings_of(config).overridden(overrides), data)
    if settings.values.get("sweep"):
        raise ConfigError("this config has a sweep, which gives a table; call `coarsegrain.sweep`", "sweep")
    return pipeline.run(settings.config(), data)


def sweep(config: str | PathLike[str] | Mapping[str, Any], data: Any = None, **overrides: Any) -> Any:
    """Run every combination of the config's `sweep` values. Gives a DataFrame with one row for each run."""
    import pandas as pd

    return pd.DataFrame(run_sweep(*with_input(settings_of(config).overridden(overrides), data)))


def eigenpairs(data: Any, **settings: Any) -> Eigenpairs:
    """The eigen step alone. Keywords: `structure`, `load`, `backend`, `seed` and the options of `eigen`."""
    options = {key: settings.pop(key) for key in Eigen.model_fields if key in settings}
    given, data = with_input(Settings({**settings, "geometry": {"method": Eigen.name, **options}}), data)
    config = given.config(sized=False)
    assert isinstance(config.geometry, Eigen)
    with config.backend.session():
        system = pipeline.build_system(config, pipeline.load_graph(config, data))
        with running(config.geometry):
            return config.geometry.fitted(system, (), None).modes(system, config.seed)


def settings_of(config: str | PathLike[str] | Mapping[str, Any]) -> Settings:
    return Settings(config) if isinstance(config, Mapping) else Settings.read(Path(config))


def with_input(settings: Settings, data: Any) -> tuple[Settings, Any]:
    """Move a path, or a mapping of `load` options, into the settings. Anything else stays as data."""
    if isinstance(data, str | PathLike):
        return settings.overridden({"load.path": Path(data)}), None
    if isinstance(data, Mapping) and "path" in data:
        return settings.overridden({f"load.{key}": value for key, value in data.items()}), None
    if (
        isinstance(data, list)
        and data
        and all(isinstance(each, str | PathLike) and Path(each).is_file() for each in data)
    ):
        return settings.overridden({"load.path": [Path(each).absolute() for each in data]}), None
    return settings, data
