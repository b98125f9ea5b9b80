"""The formats that hold one table: text, Parquet and Excel workbooks."""

import csv
import io
import re
from dataclasses import replace
from itertools import islice
from typing import Any

from coarsegrain._util.arrow import pa
from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import chosen_key, library_reading
from coarsegrain.io.source import Source, Text, require_room, require_room_to_unzip
from coarsegrain.io.tables.cells import numbers_or_text
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.text import text_table
from coarsegrain.io.tables.titles import end_columns, plain

_NOT_TABLES = {
    rb"(?s).{257}ustar[\0 ]": "a tar archive; unpack it and give the file that holds the graph",
    rb"\xd0\xcf\x11\xe0|PK\x03\x04": "an archive or a workbook; name it .zip, or save it as .xlsx or .csv",
    rb'\s*(\{\s*"|\[\s*[{"]|\[\s*\[\s*[\d"])': "JSON; save the graph as GraphML or CSV",
    rb"\s*(strict )?(di)?graph\b.*\{\s": "DOT; save the graph as GraphML or CSV",
}
_SLICE = rb"[#%] *(t|time|step|frame|day|year|slice|snapshot|layer|network|graph)[ :=]*\d[-\d.]*:?"
_LOOKALIKES = {
    "LGL": (".lgl", rb"(# \S+\s*\n)+([^#\s,;][^\s,;]*( \S+)?\s*\n)+# \S+\s*\n\S"),
    "TGF": (".tgf", rb"([^#%\n].*\n)+#\s*\n[^#]"),
    "several times or layers": ("", rb"(?is)(?:.*?\n)?" + _SLICE + rb"\n[^#%].*?\n[#%] *\1\W*\d"),
    "a hypergraph or a list of neighbours": (".hgr .hmetis .patoh .adjlist", rb"(?!)"),
}
"""Formats whose lines look like edges, by suffix and by how they begin."""


def read_table(source: Source) -> Table:
    for signature, advice in _NOT_TABLES.items():
        if re.match(signature, source.head):
            raise InputError(f"it is {advice}")
    for name, (suffixes, start) in _LOOKALIKES.items():
        is_alike = source.suffix in suffixes.split() or re.match(start, source.text.data[: 1 << 16])
        if is_alike and source.options.comments is None and not source.rows:
            raise InputError(
                f"it looks like {name}, and not one list of edges; save one graph as GraphML or CSV, "
                "or set load.comments to '#%' to read all lines but the comments as edges"
            )
    return text_table(source.text, source.options, lists_nodes=bool(source.rows))


def read_parquet(source: Source) -> Any:
    """A DataFrame if pandas saved an index that may name nodes. pandas takes long to import."""
    from pyarrow.parquet import ParquetFile

    with library_reading("Parquet"), source.open() as file:
        parquet = ParquetFile(file)
        about = parquet.metadata
        stored = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
        require_room(max(stored, 8 * about.num_rows * about.num_columns), 4)
        indexes = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        is_counted = all(isinstance(each, dict) and not (each["name"] or each["start"]) for each in indexes)
        if not (is_counted or end_columns(parquet.schema_arrow.names)):
            return parquet.read().to_pandas()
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
        book = openpyxl.load_workbook(file, read_only=True)
        names = [sheet.title for sheet in book.worksheets]
        tables = [name for name in names if _holds_table(book[name])] or names[:1]
        likely = [name for name in tables if plain(name) in ("edges", "links", "edgelist")] or tables
        sheet = book[chosen_key(names, likely, (source.options.key or "").partition(":")[0] or None, "sheet")]
        sheet.reset_dimensions()
        cells = list(sheet.rows)
        formulas = [(i, j) for i, row in enumerate(cells) for j, at in enumerate(row) if at.data_type == "f"]
        if formulas:
            sheet = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet.title]
            sheet.reset_dimensions()
            cells = list(sheet.rows)
    # Programs that do not calculate save no value for a formula, or 0 for all under this calcId.
    results = [cells[i][j] for i, j in formulas]
    is_zeroed = all(each.value == 0 for each in results) and getattr(book.calculation, "calcId", 0) == 124519
    if stale := [each for each in results if is_zeroed or (each.value is None and each.data_type == "n")]:
        cause = f"the formula in {stale[0].coordinate} has no value"
        raise InputError(f"{cause}; save the workbook from a spreadsheet program, or set load.key")
    rows = [[_spelt(cell.value) for cell in row] for row in cells]
    has_points = any(type(cell.value) is float for row in cells for cell in row)
    decimal = source.options.decimal or ("." if has_points else None)
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=1)
    require_room(width * len(rows), 20)
    lines, options = io.StringIO(), source.options.model_copy(update={"separator": ",", "decimal": decimal})
    csv.writer(lines, lineterminator="\n").writerows((row + [""] * width)[:width] for row in rows)
    table = text_table(
        Text(lines.getvalue().encode(errors="replace")), options, lists_nodes=bool(source.rows)
    )
    return replace(table, facts={"key": sheet.title, "sheet": sheet.title, "lines": table.facts["lines"]})


def _holds_table(sheet: Any) -> bool:
    """A sheet of notes has one column."""
    widths = [sum(cell is not None for cell in row) for row in islice(sheet.values, 50)]
    return sheet.sheet_state == "visible" and sum(width > 1 for width in widths) > 1


def _spelt(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else " ".join(str(cell).splitlines())
