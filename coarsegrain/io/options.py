"""The `load` section of a config."""

import codecs
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from coarsegrain.core.component import Options
from coarsegrain.core.paths import FilePath, located
from coarsegrain.io.loader import Loader, format_name

Column = int | str
Role = Literal["source", "target", "weight"]
Columns = Annotated[list[Column], Field(min_length=1, max_length=3)] | dict[Role, Column | None]


def _plain(value: Any) -> Any:
    """The same values in JSON's types."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, float) and value != value:
        return None
    return value if isinstance(value, int | float | str) else str(value)


def checked_node_values(spec: Any) -> str | dict[Any, Any] | list[Any]:
    if isinstance(spec, os.PathLike):
        return str(located(Path(spec)))
    if isinstance(spec, str):
        return str(located(spec)) if os.path.isfile(located(spec)) else spec
    if isinstance(spec, Mapping) or (hasattr(spec, "iloc") and spec.ndim == 1 and _has_names(spec)):
        return dict(spec.items())
    if isinstance(spec, list | tuple | range):
        return list(spec)
    if getattr(spec, "ndim", None) == 1:
        return np.asarray(spec).tolist()
    raise ValueError("give a node attribute's name, a file, a mapping from node to value, or a list")


def _has_names(frame: Any) -> bool:
    """Whether the index of a pandas object says more than the position."""
    return type(frame.index).__name__ != "RangeIndex" or frame.index.start != 0 or frame.index.step != 1


NodeValues = Annotated[
    Any,
    PlainValidator(checked_node_values),
    PlainSerializer(_plain, when_used="json"),
    WithJsonSchema({"type": ["string", "object", "array"]}),
]
"""One value for each node: an attribute's name, a file, a mapping from node name, or a list in node order."""


def _separator(word: str) -> str:
    word = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(word, word)
    if len(word) != 1 or not word.isascii() or word in '"\r\n\0':
        raise ValueError("give one character, or tab, space, comma or semicolon")
    return word


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"unknown encoding '{name}'; give one of Python's, such as cp1251") from None


class TableOptions(Options):
    """How a table is written. Whatever is left out is worked out from the file."""

    header: bool | None = None
    """Whether the first row names the columns."""
    separator: Annotated[str, AfterValidator(_separator)] | None = None
    """One character, or `tab`. `space` stands for any run of blanks."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    comments: Annotated[str, Field(pattern=r"^[!-~]*$")] | None = None
    """The characters that begin a comment line; `#%` unless names begin with them."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Needed for other encodings than UTF-8, UTF-16 and Windows-1252."""
    key: str | None = None
    """An array of .npz or .mat, an `obsp` entry, a sheet, or the edge attribute that holds the weights."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | os.PathLike | list | tuple) else value


class NodeTable(TableOptions):
    """A table with a row for each node."""

    path: FilePath | None = None
    """A text table, a workbook or a Parquet file."""
    data: Annotated[dict[str, list[Any]], PlainSerializer(_plain, when_used="json")] | None = None
    """The columns themselves, by name, in place of `path`."""
    name: Column | None = None
    """The column of node names; by default the one that matches the graph's."""
    weight: Column | None = None
    """The column of node weights; by default one called `weight` or `mass`."""

    @model_validator(mode="before")
    @classmethod
    def _from_memory(cls, value: Any) -> Any:
        if hasattr(value, "iloc") and value.ndim == 2:
            frame = value.reset_index(allow_duplicates=True) if _has_names(value) else value
            frame = frame.astype(object).where(frame.notna(), None)
            return {"data": {str(name): column.tolist() for name, column in frame.items()}}
        if not isinstance(value, Mapping) or not value or {"path", "data"} & set(value):
            return value
        if all(isinstance(column, list | tuple | np.ndarray) for column in value.values()):
            return {"data": {str(name): list(column) for name, column in value.items()}}
        weights = {"data": {"node": list(value), "weight": list(value.values())}, "name": "node"}
        return value if set(value) <= set(cls.model_fields) else weights

    @model_validator(mode="after")
    def _one_origin(self) -> "NodeTable":
        if (self.path is None) == (self.data is None):
            raise ValueError("give the node table's `path`")
        if self.data is not None and len({len(column) for column in self.data.values()}) != 1:
            raise ValueError("the columns of the node table must be equally long")
        return self


class Load(TableOptions):
    """What to read. A bare path does as well. Whatever is left out is worked out from the input."""

    path: FilePath | Annotated[list[FilePath], Field(min_length=1)] | None = None
    """The file, plain or compressed; or a pattern, folder or list of edge lists or of trajectories."""
    format: SerializeAsAny[Loader] | None = None
    """The name of a loader, or a suffix such as `csv`."""
    kind: Literal["graph", "transitions", "counts", "rates", "trajectory", "matrix"] | None = None
    """What the numbers are."""
    directed: bool | None = None
    """`true` takes each row as one arc. `false` joins the two directions of a pair."""
    layout: Literal["edges", "matrix"] | None = None
    """Whether a table or an array lists edges or is the matrix."""
    columns: Columns | None = None
    """Source, target and optionally weight, by name or by number from 1. One column is a trajectory."""
    lag: Annotated[int, Field(ge=1)] | None = None
    """Frames of a trajectory for each step of the chain; 1 unless given."""
    nodes: NodeTable | None = None
    """A node table, which adds isolated nodes, attributes and weights."""
    restrict: Literal["largest"] | None = None
    """Keep only the largest component; the largest strong one of a directed graph or a chain."""

    @field_validator("format", mode="before")
    @classmethod
    def _by_suffix(cls, value: Any) -> Any:
        return format_name(value) if isinstance(value, str) else value

    @field_validator("columns", mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        return str(value).split(",") if isinstance(value, str | int) else value
