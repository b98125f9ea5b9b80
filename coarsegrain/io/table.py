"""A table of cells, from text, a workbook, Parquet or a DataFrame."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from coarsegrain.core.errors import InputError
from coarsegrain.core.threads import parallel_map
from coarsegrain.io.cells import TEXT, Cells, blank, matching, narrowed, stacked, text_cells, to_arrow
from coarsegrain.io.dialect import BLANKS, Dialect, records, sniff
from coarsegrain.io.headers import plain
from coarsegrain.io.options import Column, TableOptions
from coarsegrain.io.reading import Place, choices, library_reading, shown
from coarsegrain.io.source import Source, Text, require_room, require_room_to_unzip
from coarsegrain.io.words import blocks_for, ragged, split_words


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[Cells]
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

    def without_first_row(self) -> "Table":
        return replace(
            self, columns=[cells[1:] for cells in self.columns], place=lambda row: self.place(row + 1)
        )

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


def file_table(source: Source) -> Table:
    return text_table(source.text, source.options)


def text_table(text: Text, options: TableOptions) -> Table:
    dialect, body = sniff(_without_dictionaries(text), options)
    return parse_rows(body, dialect, options.decimal)


def parse_rows(text: Text, dialect: Dialect, decimal: str | None = None) -> Table:
    """The table in whole lines of data: all of a file's, or one shard's."""
    if dialect.comment and any(text.holds(mark.encode()) for mark in dialect.marks):
        text = text.replaced(dialect.comment, b"\n")
        if dialect.separator == BLANKS:
            text = text.replaced(rb"[ \t][%s](?=\s)(?![^\n\"]*\")[^\n]*" % re.escape(dialect.marks).encode())
    expected = f"{'the header has' if dialect.header else 'the others have'} {dialect.width}"
    if dialect.separator == BLANKS:
        words = split_words(text, dialect.width, quotes=True)
        words.require_widths(dialect.width, dialect.width, expected)
        columns, place = words.columns, words.place
    else:
        columns = _regular_columns(text, dialect) or _irregular_columns(text, dialect, expected)

        def place(row: int) -> str:
            return f"line {next(islice(records(text, dialect.separator), row, None))[0]}"

    # A spreadsheet saves the empty columns around its data.
    header = dialect.header or [""] * dialect.width
    kept = [
        i
        for i, cells in enumerate(columns)
        if header[i] or not (blank(cells[:1]).all() and blank(cells).all())
    ]
    kept = list(range(kept[0], kept[-1] + 1)) if len(kept) > 3 else kept
    return Table(
        [columns[index] for index in kept],
        dialect.header and [header[index] for index in kept],
        place,
        decimal or (";" if dialect.separator == ";" else None),
        remarks=dialect.remarks,
        facts={"separator": dialect.separator},
    )


def frame_table(frame: Any) -> Table:
    columns = []
    for _, series in frame.items():
        try:
            column = pa.array(series, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # objects of several types
            column = None
        if column is None or pa.types.is_nested(column.type):
            column = pa.array(
                series.astype(object).map(str).where(series.notna(), None), TEXT, from_pandas=True
            )
        columns.append(column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column]))
    header = [str(name) for name in frame.columns]
    return Table(list(map(_plain_type, columns)), header, lambda row: f"row {frame.index[row]}", typed=True)


def parquet_table(source: Source) -> Table:
    import pyarrow.parquet

    with library_reading("Parquet"), source.open() as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        about = parquet.metadata
        stored = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
        require_room(max(stored, 8 * about.num_rows * about.num_columns), 4)
        table = parquet.read()
        table.validate(full=True)
    names = [name for name in table.column_names if not name.startswith("__index_level_")]
    columns = [_plain_type(table.column(table.column_names.index(name))) for name in names]
    return Table(columns, names, lambda row: f"row {row + 1}", source.options.decimal, typed=True)


def workbook_table(source: Source) -> Table:
    """A sheet goes through the reader of text, whose line numbers are then its row numbers."""
    import openpyxl

    with library_reading("an Excel workbook"), source.open() as file:
        require_room_to_unzip(file, 2)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheet, lines = _chosen_sheet(book, source.options.key), io.StringIO()
        sheet.reset_dimensions()
        rows = [list(map(_spelt, row)) for row in sheet.iter_rows(values_only=True)]
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=1)
    require_room(width * len(rows), 20)
    csv.writer(lines, lineterminator="\n").writerows((row + [""] * width)[:width] for row in rows)
    options = source.options.model_copy(update={"separator": ","})
    table = text_table(Text(lines.getvalue().encode(errors="replace")), options)
    return replace(table, facts={"key": sheet.title})


def _chosen_sheet(book: Any, key: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if key is None:
        # A sheet of notes has one column.
        used = {
            name: [sum(cell is not None for cell in row) for row in islice(sheet.values, 50)]
            for name, sheet in sheets.items()
        }
        tables = [name for name in sheets if sum(count > 1 for count in used[name]) > 1] or [
            name for name in sheets if any(used[name])
        ]
        tables = [name for name in tables if sheets[name].sheet_state == "visible"] or tables
        tables = [name for name in tables if plain(name) in ("edges", "links", "edgelist")] or tables
        if len(tables) > 1:
            raise InputError(f"several sheets hold tables; set load.key to one of {choices(tables)}")
        key = (tables or list(sheets))[0]
    if key not in sheets:
        raise InputError(f"there is no sheet {shown(key)}; set load.key to one of {choices(sheets)}")
    return sheets[key]


def _spelt(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return "" if cell is None else " ".join(str(cell).splitlines())


def _plain_type(column: Cells) -> Cells:
    """Numbers stay as they are, and the rest becomes text in which a null is empty."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if (
        pa.types.is_integer(column.type)
        or pa.types.is_floating(column.type)
        or pa.types.is_boolean(column.type)
    ):
        return column
    try:
        column = column.cast(TEXT)
    except pa.ArrowException:  # lists, records and raw bytes
        return text_cells(["" if value is None else str(value) for value in column.to_pylist()])
    return pc.fill_null(column, text_cells([""])[0]) if column.null_count else column


def _without_dictionaries(text: Text) -> Text:
    """networkx writes `a b {'weight': 2}`, and `a b {}` for an edge of weight 1."""
    if not re.search(rb"(?m)^\S[^\n{]*[ \t,;]\{('[^\n]*)?\}$", text.data[text.start : text.start + 4096]):
        return text
    weighed = text.replaced(rb"\{[^\n]*'weight': (?:np\.\w+\()?([^,)}\n]*)[^\n]*\}(?=\n)", rb"\1")
    return weighed.replaced(rb"\{[^\n]*\}(?=\n)", b"1")


def _regular_columns(text: Text, dialect: Dialect) -> list[Cells] | None:
    """Arrow's fast reader, or None where `records` might read the text differently."""
    quoted = text.holds(b'"')
    names = [str(index) for index in range(dialect.width)]

    def read(block: memoryview) -> list[pa.Array] | None:
        if block[:3] == BOM_UTF8:
            return None
        table = pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(block) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
        if quoted and any(matching(column, '^ +"|\n').any() for column in table.columns):
            return None
        columns = [narrowed(pa.concat_arrays(column.chunks)) for column in table.columns]
        filled = np.zeros(len(table), bool)
        for column in columns:
            if not filled.all():
                filled |= ~blank(column)
        return (
            columns
            if filled.all()
            else [narrowed(column.filter(to_arrow(filled)).cast(TEXT)) for column in columns]
        )

    try:
        parts = parallel_map(read, blocks_for(text, dialect.width))
    except pa.ArrowInvalid:
        return None
    if any(part is None for part in parts):
        return None
    return [stacked([part[index] for part in parts if part]) for index in range(dialect.width)]


def _irregular_columns(text: Text, dialect: Dialect, expected: str) -> list[Cells]:
    width, cells = dialect.width, []
    header = dialect.header or []
    least = max((index + 1 for index, name in enumerate(header) if name), default=width)
    for line, row in records(text, dialect.separator):
        if len(row) != width:
            if len(row) < least or "".join(row[width:]).strip():
                raise ragged(line, len(row), expected)
            row = (row + [""] * width)[:width]
        cells += row
    return [text_cells(cells[index::width]) for index in range(width)]
