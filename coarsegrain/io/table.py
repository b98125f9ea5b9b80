"""A table of cells, whatever it was read from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.headers import mostly_numbers, plain
from coarsegrain.io.hints import Column
from coarsegrain.io.reading import Place


def sample(cells: Any) -> list[str]:
    return ["" if value is None else str(value).strip() for value in cells[:200].to_pylist()]


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[Any]
    """Arrow's chunked arrays. Arrow takes long to import, so only `cells` does."""
    header: list[str] | None
    place: Place
    decimal: str | None = None
    """As `cells.numbers` takes it."""
    typed: bool = False
    """The columns came with types, so text is not to be trimmed or read as integers."""
    remarks: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def title(self, index: int) -> str | int:
        """The column's name, or else its number from 1."""
        return self.header[index] if self.header and self.header[index] else index + 1

    def is_numeric(self, index: int) -> bool:
        return mostly_numbers(sample(self.columns[index]))

    def without_first_row(self) -> "Table":
        columns = [cells[1:] for cells in self.columns]
        return replace(self, columns=columns, place=lambda row: self.place(row + 1))

    def find(self, wanted: Column, option: str) -> int:
        word, header = str(wanted).strip(), self.header or []
        for spelling in (str, str.casefold, plain):
            if spelling(word) and spelling(word) in (names := list(map(spelling, header))):
                return names.index(spelling(word))
        if re.fullmatch("[0-9]{1,9}", word) and 1 <= int(word) <= len(self.columns):
            return int(word) - 1
        named = f"{choices(header)}, or " if header else ""
        raise InputError(
            f"there is no column {shown(wanted)}; "
            f"set {option} from {named}the numbers 1 to {len(self.columns)}"
        )
