"""The load stage."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from coarsegrain._util.errors import InputError
from coarsegrain.core.blame import blaming
from coarsegrain.core.data import Graph
from coarsegrain.io.assemble import assemble
from coarsegrain.io.checks import about_file
from coarsegrain.io.loader import loader_for
from coarsegrain.io.nodes import finished
from coarsegrain.io.objects import interpreted
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Reading, Trajectories, with_facts
from coarsegrain.io.shards import expanded, read_shards
from coarsegrain.io.source import Source


def load(options: Load, data: Any = None) -> Graph:
    """The input as a `Graph`, with its node table and its features.

    Args:
        options: The `load` section of the config.
        data: A path, several paths, or an object in memory, which is left as it was. With None,
            `options.path` is read.
    """
    paths = options.path if data is None else data
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    if paths is None:
        raise InputError("there is nothing to read; set load.path")
    if isinstance(paths, list) and paths and all(_is_path(each, len(paths)) for each in paths):
        graph = _from_files(list(map(Path, paths)), options)
    else:
        graph = assemble(with_facts(interpreted(data, options), format=type(data).__name__), options)
    if isinstance(options.features, str):
        from coarsegrain.io.cell_features import named_features

        features = named_features(options.features, data, graph.source, options)
        options = options.model_copy(update={"features": features})
    return finished(graph, options)


def read_file(path: Path, options: Load) -> Reading | Trajectories:
    source = Source(path, options)
    loader = options.format or loader_for(source)
    with blaming(loader):
        found = loader.read(source)
    return with_facts(interpreted(found, options), path=str(path), format=loader.name)


def _is_path(item: Any, among: int) -> bool:
    """Several words may also be the states of a trajectory."""
    return isinstance(item, os.PathLike) or (isinstance(item, str) and (among == 1 or os.path.isfile(item)))


def _from_files(paths: list[Path], options: Load) -> Graph:
    paths, parts = expanded(paths), []
    if len(paths) > 1 and (graph := read_shards(paths, options)):
        return graph
    for path in paths:
        with about_file(path):
            found = read_file(path, options)
            if len(paths) == 1:
                return assemble(found, options)
            if not isinstance(found, Trajectories):
                raise InputError(
                    "several files must all be trajectories, or all be tables of edges; give one file"
                )
            parts.append(found)
    together = replace(parts[0], runs=[run for part in parts for run in part.runs])
    return assemble(with_facts(together, path=list(map(str, paths))), options)
