"""The options that say how an input is to be read. A loader finds them in `Source.options`."""

import codecs
import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator, model_validator

from coarsegrain.core.component import Options

Column = int | str
Role = Literal["source", "target", "weight"]
Columns = Annotated[list[Column], Field(min_length=1, max_length=3)] | dict[Role, Column | None]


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


class ReadOptions(TableOptions):
    """What the table or the matrix means."""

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

    @field_validator("columns", mode="before")
    @classmethod
    def _from_one_word(cls, value: Any) -> Any:
        return str(value).split(",") if isinstance(value, str | int) else value

    @property
    def wants_trajectory(self) -> bool:
        return self.kind == "trajectory" or (isinstance(self.columns, list) and len(self.columns) == 1)
