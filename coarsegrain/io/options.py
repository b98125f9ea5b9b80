"""The `load` section of a config."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from coarsegrain._util.plain import plain
from coarsegrain.core.paths import FilePath, located
from coarsegrain.io.loader import Loader, format_name
from coarsegrain.io.names import is_missing
from coarsegrain.io.source import Column, ReadOptions, TableOptions


def checked_node_values(spec: Any) -> str | dict[Any, Any] | list[Any]:
    """A `NodeValues` as an attribute's name or a path, a dictionary by node, or a list in node order."""
    if isinstance(spec, os.PathLike):
        return str(located(Path(spec)))
    if isinstance(spec, str):
        return str(located(spec)) if os.path.isfile(located(spec)) else spec
    if isinstance(spec, Mapping) or (hasattr(spec, "iloc") and spec.ndim == 1 and has_names(spec.index)):
        return dict(spec.items())
    if isinstance(spec, list | tuple | range):
        return list(spec)
    if getattr(spec, "ndim", None) == 1:
        return np.asarray(spec).tolist()
    raise ValueError("give a node attribute's name, a file, a mapping from node to value, or a list")


def has_names(index: Any) -> bool:
    """Whether a pandas index says more than the position."""
    return type(index).__name__ != "RangeIndex" or (index.start, index.step, index.name) != (0, 1, None)


def _with_none(values: Any) -> list[Any]:
    return [None if is_missing(value) else value for value in values]


NodeValues = Annotated[
    Any,
    PlainValidator(checked_node_values),
    PlainSerializer(plain, when_used="json"),
    WithJsonSchema({"type": ["string", "object", "array"]}),
]
"""One value for each node: an attribute's name, a file, a mapping from node name, or a list in node order."""


class NodeTable(TableOptions):
    """A table with a row for each node."""

    path: FilePath | None = None
    """A text table, a workbook or a Parquet file."""
    data: Annotated[dict[str, list[Any]], PlainSerializer(plain, when_used="json")] | None = None
    """The columns themselves, by name, in place of `path`."""
    name: Column | None = None
    """The column of node names; by default the one that matches the graph's."""
    weight: Column | None = None
    """The column of node weights; by default one called `weight` or `mass`."""

    @model_validator(mode="before")
    @classmethod
    def _from_memory(cls, value: Any) -> Any:
        if hasattr(value, "iloc") and value.ndim == 2:
            frame = value.reset_index(allow_duplicates=True) if has_names(value.index) else value
            return {"data": {str(name): _with_none(column.tolist()) for name, column in frame.items()}}
        if not isinstance(value, Mapping) or not value or {"path", "data"} & set(value):
            return value
        if all(isinstance(column, list | tuple | np.ndarray) for column in value.values()):
            return {"data": {str(name): _with_none(column) for name, column in value.items()}}
        if set(value) <= set(cls.model_fields):
            return value
        return {"data": {"node": list(value), "weight": list(value.values())}, "name": "node"}

    @model_validator(mode="after")
    def _one_origin(self) -> "NodeTable":
        if (self.path is None) == (self.data is None):
            raise ValueError("give the node table's `path`")
        if self.data is not None and len({len(column) for column in self.data.values()}) != 1:
            raise ValueError("the columns of the node table must be equally long")
        return self


def _checked_features(value: Any) -> Any:
    """A bare word that names no file stays text: the name of an entry of an AnnData object."""
    if isinstance(value, str) and re.fullmatch(r"[\w -]+", value) and not located(value).is_file():
        return value
    is_file = isinstance(value, str | os.PathLike) or (isinstance(value, Mapping) and "path" in value)
    return NodeTable.model_validate(value) if is_file else value


def _saved_features(value: Any) -> Any:
    """Like an input in memory, features in memory are not saved with the config."""
    if isinstance(value, NodeTable):
        return value.model_dump(mode="json", exclude_none=True)
    return value if isinstance(value, str) else None


Features = Annotated[
    Any,
    PlainValidator(_checked_features),
    PlainSerializer(_saved_features, when_used="json"),
    WithJsonSchema({"type": ["string", "object", "array", "null"]}),
]


class Load(ReadOptions):
    """What to read. A bare path does as well. Whatever is left out is worked out from the input."""

    path: FilePath | Annotated[list[FilePath], Field(min_length=1)] | None = None
    """The file, plain or compressed; or a pattern, folder or list of edge lists or of trajectories."""
    format: SerializeAsAny[Loader] | None = None
    """The name of a loader, or a suffix such as `csv`."""
    nodes: NodeTable | None = None
    """A node table, which adds isolated nodes, attributes and weights."""
    features: Features = None
    """An n × d array, sparse array, DataFrame or file, in node order or keyed by name. For AnnData, also the
    name of an `obsm` entry such as `X_pca`, or `X`."""
    restrict: Literal["largest"] | None = None
    """Keep only the largest component; the largest strong one of a directed graph or a chain."""

    @field_validator("format", mode="before")
    @classmethod
    def _by_suffix(cls, value: Any) -> Any:
        return format_name(value) if isinstance(value, str) else value
