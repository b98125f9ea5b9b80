"""Tables in binary files: Parquet and Excel workbooks."""

import csv
import io
from dataclasses import replace
from itertools import islice
from typing import Any

from coarsegrain._util.arrow import pa
from coarsegrain.io.cells import numbers_or_text
from coarsegrain.io.checks import chosen_key, library_reading
from coarsegrain.io.dialect import text_table
from coarsegrain.io.headers import plain
from coarsegrain.io.source import Source, Text, require_room, require_room_to_unzip
from coarsegrain.io.table import Table


def read_parquet(source: Source) -> Table:
    from pyarrow.parquet import ParquetFile

    with library_reading("Parquet"), source.open() as file:
        parquet = ParquetFile(file)
        about = parquet.metadata
        stored = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
        require_room(max(stored, 8 * about.num_rows * about.num_columns), 4)
        fields = [each for each in parquet.schema_arrow if not pa.types.is_nested(each.type)]
        table = parquet.read([each.name for each in fields if not each.name.startswith("__index_level_")])
        table.validate(full=True)
        columns = list(map(numbers_or_text, table.columns))
    return Table(columns, table.column_names, lambda row: f"row {row + 1}", source.options.decimal, True)


def read_workbook(source: Source) -> Table:
    """A sheet goes through the reader of text, whose line numbers are then its row numbers."""
    import openpyxl

    with library_reading("an Excel workbook"), source.open() as file:
        require_room_to_unzip(file, 2)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        names = [sheet.title for sheet in book.worksheets]
        tables = [name for name in names if _holds_table(book[name])] or names[:1]
        likely = [name for name in tables if plain(name) in ("edges", "links", "edgelist")] or tables
        sheet = book[chosen_key(names, likely, source.options.key, "sheet")]
        sheet.reset_dimensions()
        rows = [list(map(_spelt, row)) for row in sheet.values]
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=1)
    require_room(width * len(rows), 20)
    lines, options = io.StringIO(), source.options.model_copy(update={"separator": ","})
    csv.writer(lines, lineterminator="\n").writerows((row + [""] * width)[:width] for row in rows)
    table = text_table(Text(lines.getvalue().encode(errors="replace")), options)
    return replace(table, facts={"key": sheet.title})


def _holds_table(sheet: Any) -> bool:
    """A sheet of notes has one column."""
    widths = [sum(cell is not None for cell in row) for row in islice(sheet.values, 50)]
    return sheet.sheet_state == "visible" and sum(width > 1 for width in widths) > 1


def _spelt(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else " ".join(str(cell).splitlines())
