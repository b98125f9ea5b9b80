"""A table of cells, whatever it was read from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.reading import Place
from coarsegrain.io.source import Column
from coarsegrain.io.tables.titles import plain
from coarsegrain.io.tables.words import mostly_numbers

SAMPLE_ROWS = 200
"""How many rows show what a column holds. Many more would slow the reading of wide tables."""


def sample(cells: Any) -> list[str]:
    """The first cells of a column as trimmed text."""
    return ["" if value is None else str(value).strip() for value in cells[:SAMPLE_ROWS].to_pylist()]


@dataclass(frozen=True)
class NodeList:
    """The numbered nodes that a file lists above its edges."""

    first: int
    """The number of the first, 0 or 1."""
    labels: list[str]
    """What follows each number."""


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[Any]
    """Arrow's chunked arrays."""
    header: list[str] | None
    place: Place
    decimal: str | None = None
    """As `numbers` takes it."""
    typed: bool = False
    """The columns came with types, so text is not to be trimmed or read as integers."""
    remarks: str = ""
    """The lines above the table."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    node_list: NodeList | None = None

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def title(self, index: int) -> str | int:
        """The column's title, or else its number from 1."""
        return self.header[index] if self.header and self.header[index] else index + 1

    def titles(self, *indices: int) -> str:
        """The titles of some columns, for a message."""
        return " and ".join(shown(self.title(index)) for index in indices)

    def is_numeric(self, index: int) -> bool:
        return mostly_numbers(sample(self.columns[index]))

    def first_row(self) -> list[str]:
        return [sample(cells[:1])[0] for cells in self.columns]

    def without_first_row(self) -> "Table":
        columns = [cells[1:] for cells in self.columns]
        return replace(self, columns=columns, place=lambda row: self.place(row + 1))

    def find(self, wanted: Column, option: str) -> int:
        """The position of the column that the user's `option` gives by title, or by number from 1."""
        word, header = str(wanted).strip(), self.header or []
        for spelling in (str, str.casefold, plain):
            titles = list(map(spelling, header))
            if spelling(word) and spelling(word) in titles:
                return titles.index(spelling(word))
        if re.fullmatch("[0-9]{1,9}", word) and 1 <= int(word) <= len(self.columns):
            return int(word) - 1
        named = f"{choices(header)}, or " if header else ""
        raise InputError(
            f"there is no column {shown(wanted)}; "
            f"set {option} from {named}the numbers 1 to {len(self.columns)}"
        )


def konect_form(table: Table) -> tuple[str, str] | None:
    """KONECT's first line, as in `% sym positive`: the direction, and the kind of weights.

    The columns of such a file are the two ends, the weight and the time.
    """
    line = re.match(r"\s*%\s*(a?sym|bip)\b[ \t]*(\w*)", table.remarks)
    return (line[1], line[2]) if line else None
