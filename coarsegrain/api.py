"""The functions that `import coarsegrain as cg` offers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack

import numpy as np

from coarsegrain import pipeline
from coarsegrain._util.errors import ConfigError
from coarsegrain.config.model import Config
from coarsegrain.config.source import Settings, with_input
from coarsegrain.core import stages
from coarsegrain.core.blame import running
from coarsegrain.core.component import Component
from coarsegrain.linalg.pencil import Eigenpairs
from coarsegrain.output.result import Result
from coarsegrain.stages.geometry.eigen import Eigen
from coarsegrain.sweeping import run_sweep

if TYPE_CHECKING:
    import pandas as pd

Kind = TypeVar("Kind", bound=Component)
Choice: TypeAlias = Kind | type[Kind] | str | Mapping[str, Any]
"""A component: an object or its class, its name, or `{"method": name, "option": value}`."""
File: TypeAlias = str | PathLike[str]
_KEYS = Config.model_fields.keys() | Eigen.model_fields.keys()


class Overrides(TypedDict, total=False):
    """The keys of a config. `coarsen` describes them."""

    size: int | Sequence[int] | np.ndarray | None
    ratio: float | Sequence[float] | np.ndarray | None
    tolerance: float | None
    load: File | Mapping[str, Any]
    purpose: Choice[stages.Purpose] | None
    structure: Choice[stages.Structure] | None
    geometry: Choice[stages.GeometryBuilder] | None
    partition: Choice[stages.Partitioner] | None
    constraints: Mapping[str, Any]
    projector: Choice[stages.ProjectorBuilder] | None
    reduce: Choice[stages.Reducer] | None
    evaluate: Choice[stages.Evaluator] | Sequence[Choice[stages.Evaluator]] | None
    backend: Any
    output: File | None
    seed: int
    sweep: Mapping[str, Sequence[Any]] | None


def coarsen(
    data: Any,
    *,
    size: int | Sequence[int] | np.ndarray | None = None,
    ratio: float | Sequence[float] | np.ndarray | None = None,
    tolerance: float | None = None,
    load: File | Mapping[str, Any] | None = None,
    purpose: Choice[stages.Purpose] | None = None,
    structure: Choice[stages.Structure] | None = None,
    geometry: Choice[stages.GeometryBuilder] | None = None,
    partition: Choice[stages.Partitioner] | None = None,
    constraints: Mapping[str, Any] | None = None,
    projector: Choice[stages.ProjectorBuilder] | None = None,
    reduce: Choice[stages.Reducer] | None = None,
    evaluate: Choice[stages.Evaluator] | Sequence[Choice[stages.Evaluator]] | None = None,
    backend: Any = None,
    output: File | None = None,
    seed: int = 0,
    **dotted: Any,
) -> Result:
    """Reduce a graph, chain or matrix.

    The keywords are the keys of a YAML config. A stage takes a name, a mapping with `method` and options, or
    a component object; one that is left out is chosen to suit the input. `coarsegrain plugins` lists them.

    Args:
        data: A path, a SciPy sparse or NumPy array, a networkx or igraph graph, or a DataFrame of edges.
        size: The number of groups, or several numbers. Give one of `size`, `ratio` and `tolerance`.
        ratio: Groups per node, or several ratios.
        tolerance: Find a small size whose error is at most this.
        load: How to read `data`, such as `{"directed": True}`.
        purpose: What the small model is for, such as `"diffusion"` or `"communities"`. It suggests the
            stages, and names the experiment that grades the result. By default the input suggests it.
        structure: The matrix that stands for the input, such as `"laplacian"` or `"stochastic"`.
        geometry: What makes two nodes alike, such as `"eigen"` or `"rows"`.
        partition: How the nodes are grouped, such as `"kmeans"` or `"annealing"`.
        constraints: Rules that the groups obey, such as `{"alone": ["Valjean"]}`.
        projector: How groups become the semi-projectors L and R.
        reduce: How the reduced matrix is formed, such as `"galerkin"` or `"calibrated"`.
        evaluate: What the report measures: one evaluator or several. `"default"` stands for the usual ones.
        backend: Where the work runs, such as `{"threads": 4}` or a Dask client.
        output: A folder to save the result in.
        seed: The same input and seed give the same result.
        **dotted: Single options by dotted key, as in `**{"geometry.count": 9}`.

    Returns:
        The groups, the reduced matrix and the report. With several sizes, the largest; `at` gives the others.

    Raises:
        InputError: The data or the settings are at fault. The message says how to mend them.

    Example:
        >>> import coarsegrain as cg, networkx as nx
        >>> cg.coarsen(nx.barbell_graph(4, 0), size=2).labels.tolist()
        [0, 0, 0, 0, 1, 1, 1, 1]
    """
    return run(_given(locals()), data, **dotted)


def run(config: File | Mapping[str, Any], data: Any = None, **overrides: Unpack[Overrides]) -> Result:
    """Run a config.

    Args:
        config: A YAML file, or a mapping of the same keys, such as the `config` of an earlier result.
        data: An input, as for `coarsen`, in place of the config's.
        **overrides: Entries that replace the config's. A dotted key replaces one option.

    Example:
        >>> import coarsegrain as cg, networkx as nx
        >>> cg.run({"partition": "kmeans", "size": 3}, nx.path_graph(12), size=4).size
        4
    """
    settings, data = _settings(config, data, overrides)
    if settings.values.get("sweep"):
        raise ConfigError("this config has a sweep, which gives a table; call `coarsegrain.sweep`", "sweep")
    return pipeline.run(settings.config(), data)


def sweep(config: File | Mapping[str, Any], data: Any = None, **overrides: Unpack[Overrides]) -> pd.DataFrame:
    """Run every combination of the config's `sweep` values, side by side.

    Args:
        config: A YAML file, or a mapping of the same keys. Its `sweep` lists values by dotted key.
        data: An input, as for `coarsen`, in place of the config's.
        **overrides: Entries that replace the config's.

    Returns:
        A row for each run: its values, its error and grade, the evaluators' scores, and any `failure`.

    Example:
        >>> import coarsegrain as cg, networkx as nx
        >>> cg.sweep({"sweep": {"size": [3]}}, nx.path_graph(12))["groups"].tolist()
        [3]
    """
    import pandas as pd

    return pd.DataFrame(run_sweep(*_settings(config, data, overrides)))


def eigenpairs(
    data: Any,
    *,
    count: int | None = None,
    ranks: int | Sequence[int] | None = None,
    near: complex | Sequence[complex] | None = None,
    side: Literal["right", "left"] = "right",
    solver: Choice[Component] = "auto",
    cache: File | None = None,
    accuracy: float | None = None,
    structure: Choice[stages.Structure] | None = None,
    load: File | Mapping[str, Any] | None = None,
    backend: Any = None,
    seed: int = 0,
    **others: Any,
) -> Eigenpairs:
    """The eigen step alone. Trivial modes, such as a Laplacian's zero modes, are skipped.

    Args:
        data: An input, as for `coarsen`.
        count: The number of leading eigenpairs. Give at most one of `count`, `ranks` and `near`.
        ranks: Eigenpairs by rank: 1 is the leading one and -1 the last.
        near: The eigenpair nearest each of these values.
        side: Which eigenvectors, of the matrix in row form.
        solver: The eigensolver.
        cache: A folder in which runs share the eigenpairs of equal problems.
        accuracy: On a large Laplacian, stop once the eigenvalues are right to this share.
        structure: The matrix that stands for the input.
        load: How to read `data`.
        backend: Where the work runs.
        seed: The same input and seed give the same result.
        **others: Other keys of a config, which are checked and play no part.

    Returns:
        `values` (k,), and `vectors` (n, k) of unit length.

    Example:
        >>> import coarsegrain as cg, networkx as nx
        >>> cg.eigenpairs(nx.path_graph(3), count=2).values.round(6).tolist()
        [1.0, 3.0]
    """
    values = _given(locals()) | others
    options = {key: values.pop(key) for key in Eigen.model_fields if key in values}
    settings, data = _settings(values | {"geometry": {"method": Eigen.name, **options}}, data, {})
    config = settings.config(sized=False)
    assert isinstance(config.geometry, Eigen)
    with config.backend.session():
        system = pipeline.build_system(config, pipeline.load_graph(config, data))
        with running(config.geometry):
            return config.geometry.fitted(system, (), None).modes(system, config.seed)


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among a function's arguments."""
    return {key: value for key, value in arguments.items() if value is not None and key in _KEYS}


def _settings(
    config: File | Mapping[str, Any], data: Any, overrides: Mapping[str, Any]
) -> tuple[Settings, Any]:
    settings = Settings(config) if isinstance(config, Mapping) else Settings.read(Path(config))
    return with_input(settings.overridden(overrides), data)
