"""The formats that hold one table: text, Parquet and Excel workbooks."""

import csv
import io
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from coarsegrain._util.arrow import pa
from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import chosen_key, library_reading
from coarsegrain.io.formats.foreign import refuse_foreign
from coarsegrain.io.source import Source, Text, require_room, require_room_to_unzip
from coarsegrain.io.tables.cells import numbers_or_text
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.text import text_table
from coarsegrain.io.tables.titles import end_columns, plain

_UNCALCULATED = 124519
"""The `calcId` of programs that calculate no formula, and save 0 as the value of each."""


def read_table(source: Source) -> Table:
    refuse_foreign(source)
    return text_table(source.text, source.options, lists_nodes=bool(source.rows))


def read_parquet(source: Source) -> Any:
    """A `Table`; or a DataFrame if pandas saved an index that may name nodes. pandas takes long to import."""
    from pyarrow.parquet import ParquetFile

    with library_reading("Parquet"), source.open() as file:
        parquet = ParquetFile(file)
        about, schema = parquet.metadata, parquet.schema_arrow
        stored = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
        require_room(max(stored, 8 * about.num_rows * about.num_columns), 4)
        # An index that only counts is described, and any other is stored as a column.
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        has_labels = any(not isinstance(each, dict) or each["name"] or each["start"] for each in indexes)
        is_square = about.num_rows == about.num_columns - 1
        if has_labels and (is_square or not end_columns(schema.names)):
            return parquet.read().to_pandas()
        names = [each.name for each in schema if not pa.types.is_nested(each.type)]
        table = parquet.read([name for name in names if not name.startswith("__index_level_")])
        table.validate(full=True)
        columns = list(map(numbers_or_text, table.columns))
    return Table(
        columns, table.column_names, lambda row: f"row {row + 1}", source.options.decimal, typed=True
    )


def read_workbook(source: Source) -> Table:
    """A sheet goes through the reader of text, whose line numbers are then its row numbers."""
    with library_reading("an Excel workbook"), source.open() as file:
        require_room_to_unzip(file, 2)
        title, values = _sheet_values(file, (source.options.key or "").partition(":")[0] or None)
    rows = [[_as_text(value) for value in row] for row in values]
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=1)
    require_room(width * len(rows), 20)
    lines = io.StringIO()
    csv.writer(lines, lineterminator="\n").writerows((row + [""] * width)[:width] for row in rows)

    has_points = any(type(value) is float for row in values for value in row)
    decimal = source.options.decimal or ("." if has_points else None)
    options = source.options.model_copy(update={"separator": ",", "decimal": decimal, "key": None})
    table = text_table(
        Text(lines.getvalue().encode(errors="replace")), options, lists_nodes=bool(source.rows)
    )
    return replace(table, facts={"key": title, "sheet": title, "lines": table.facts["lines"]})


def _sheet_values(file: IO[bytes], wanted: str | None) -> tuple[str, list[list[Any]]]:
    """The title and the rows of the sheet that is wanted, or else of the only one that holds a table."""
    import openpyxl

    book = openpyxl.load_workbook(file, read_only=True)
    titles = [sheet.title for sheet in book.worksheets]
    tables = [title for title in titles if _holds_table(book[title])] or titles[:1]
    likely = [title for title in tables if plain(title) in ("edges", "links", "edgelist")] or tables
    title = chosen_key(titles, likely, wanted, "sheet")
    cells = _cells(book[title])
    formulas = [(i, j) for i, row in enumerate(cells) for j, cell in enumerate(row) if cell.data_type == "f"]
    if formulas:
        cells = _cells(openpyxl.load_workbook(file, read_only=True, data_only=True)[title])
    results = [cells[i][j] for i, j in formulas]
    are_zeroed = getattr(book.calculation, "calcId", 0) == _UNCALCULATED and all(
        each.value == 0 for each in results
    )
    for cell in results:
        if are_zeroed or (cell.value is None and cell.data_type == "n"):
            cause = f"the formula in {cell.coordinate} has no value"
            raise InputError(f"{cause}; save the workbook from a spreadsheet program, or set load.key")
    return title, [[cell.value for cell in row] for row in cells]


def _cells(sheet: Any) -> list[Any]:
    sheet.reset_dimensions()  # some programs declare too few rows
    return list(sheet.rows)


def _holds_table(sheet: Any) -> bool:
    """A sheet of notes has one column."""
    widths = [sum(cell is not None for cell in row) for row in islice(sheet.values, 50)]
    return sheet.sheet_state == "visible" and sum(width > 1 for width in widths) > 1


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else " ".join(str(value).splitlines())
