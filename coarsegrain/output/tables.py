"""Columns as CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

# A spreadsheet would run a name that starts so, even after white space. An apostrophe makes it text.
_FORMULA = re.compile(r"\s*[-=+@\t\r']")


def write_table(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """None and NaN are written as empty cells."""
    from coarsegrain._util import arrow

    header = io.StringIO()
    csv.writer(header).writerow(map(_cell, columns))
    table = arrow.pa.Table.from_arrays(
        list(map(arrow_column, columns.values())), names=list(map(ascii, columns))
    )
    with path.open("wb") as file:
        file.write(header.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n")
        arrow.csv.write_csv(table, file, arrow.csv.WriteOptions(include_header=False, batch_size=1 << 16))


def arrow_column(values: np.ndarray) -> Any:
    """Numbers, or anything else as text. From buffers, since `pa.array` imports pandas, which is slow."""
    from coarsegrain._util.arrow import pa

    if values.dtype.kind in "iuf":
        given = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
        buffers = [given, pa.py_buffer(np.ascontiguousarray(values))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
    cells = [_cell(value).encode(errors="backslashreplace") for value in values.tolist()]
    offsets = np.cumsum(np.fromiter(map(len, [b"", *cells]), np.int64))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)


def _cell(value: object) -> str:
    text = "" if value is None else str(value)
    is_formula = _FORMULA.match(text) and not isinstance(value, int | float)
    return "'" + text if is_formula else text
