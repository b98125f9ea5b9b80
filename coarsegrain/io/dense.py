"""A table that is the matrix itself, with or without labels."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.cells import (
    blank,
    joined,
    numbers,
    to_arrow,
    whole_numbers,
)
from coarsegrain.io.columns import holds_names, holds_numbers, sample
from coarsegrain.io.headers import end_columns, plain, with_role
from coarsegrain.io.names import name_array
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Place, Reading, require_square, shown
from coarsegrain.io.table import Table


def is_matrix(table: Table, options: Load) -> bool:
    header, width = table.header, len(table.columns)
    if _label_column(table) is not None or _has_numbered_header(table):
        return True
    if header and (end_columns(header) or with_role(header, "weight") or (table.typed and width < 4)):
        return False
    skipped = int(_has_row_labels(table))
    if width - skipped != len(table) or not all(map(holds_numbers, table.columns[skipped:50])):
        return False
    if len(table) > 3 or skipped:
        return len(table) > 2 or header is not None
    if not all(map(holds_names, table.columns[:2])):
        return True
    if any(blank(cells).any() for cells in table.columns) or any(
        whole_numbers(cells) is None for cells in table.columns[:2]
    ):
        return False
    small = np.column_stack([numbers(cells, table.place, decimal=table.decimal) for cells in table.columns])
    is_dense = bool(
        not small.diagonal().any()
        or not small.sum(axis=1).any()
        or (width == 3 and ((small == small.T).all() or np.isin(small, (0, 1)).all()))
        or options.kind in ("counts", "matrix")
    )
    taken, other = ("a matrix", "edges") if is_dense else ("a list of edges", "matrix")
    note(f"The {width} by {width} table was read as {taken}; set load.layout to {other} if it is not.")
    return is_dense


def matrix_reading(table: Table) -> Reading:
    if _has_numbered_header(table):
        table = table.without_first_row()
    if (moved := _label_column(table)) and table.header:
        order = sorted(range(len(table.columns)), key=lambda index: index != moved)
        table = replace(
            table, columns=[table.columns[i] for i in order], header=[table.header[i] for i in order]
        )
    skipped = int(_has_row_labels(table))
    columns, size = table.columns[skipped:], len(table)
    heads = table.header[skipped:] if table.header else None

    require_square(
        size,
        len(columns),
        "give one row and one column for each node, or set load.columns for a list of edges",
    )
    labels = [str(value).strip() for value in table.columns[0].to_pylist()] if skipped else heads
    if labels is not None and len(set(labels)) < size:
        row = next(index for index, label in enumerate(labels) if label in labels[:index])
        raise InputError(
            f"{table.place(row)}: the label {shown(labels[row])} is used twice; make the labels differ"
        )
    if skipped and heads and labels and heads != labels:
        if set(heads) == set(labels):
            position = {head: index for index, head in enumerate(heads)}
            columns = [columns[position[label]] for label in labels]
        elif not _are_mangled(heads, labels):
            row = next(index for index, label in enumerate(labels) if label not in heads)
            raise InputError(
                f"{table.place(row)}: the row {shown(labels[row])} has no column of that name; "
                "give the rows and "
                "columns the same labels, or set load.columns for a list of edges"
            )
    cells = joined(columns)
    empty = blank(cells)
    kept = np.flatnonzero(~empty) if empty.any() else None

    def place(cell: int) -> str:
        return f"{table.place(cell % size)}, column {cell // size + skipped + 1}"

    if kept is None:
        values = numbers(cells, place, decimal=table.decimal)
    else:
        values = np.zeros(size * size)
        values[kept] = numbers(
            cells.take(to_arrow(kept)), lambda cell: place(kept[cell]), decimal=table.decimal
        )
    entries = np.flatnonzero(values)
    is_triangle = kept is not None and _explain_gaps(
        empty.reshape(size, size), len(entries) < len(kept), place
    )
    return Reading(
        sp.coo_array((values[entries], (entries % size, entries // size)), shape=(size, size)),
        None if labels is None else name_array(labels, from_text=True),
        symmetry="symmetric" if is_triangle else None,
        place=lambda entry: place(entries[entry]),
        facts={**table.facts, "layout": "matrix"},
    )


def _label_column(table: Table) -> int | None:
    """The column whose cells are mostly the names of the other columns."""
    header = table.header or []
    texts = [index for index, cells in enumerate(table.columns[:50]) if not holds_numbers(cells)]
    for index in [0, *texts[:2]] if len(header) > 2 else []:
        labels = sample(table.columns[index])
        shared = len(set(labels) & set(header) - {header[index]})
        if (
            len(set(labels)) == len(labels) > 1
            and shared > 0.5 * min(len(labels), len(header) - 1)
            and len(texts) < 3
        ):
            return index
    return None


def _has_numbered_header(table: Table) -> bool:
    """pandas writes 0, 1, 2, ... above a matrix that has no labels."""
    width = len(table.columns)
    is_one_over = table.header is None and width > 3 and len(table) == width + 1
    return is_one_over and all(str(cells[0]) == str(index) for index, cells in enumerate(table.columns))


def _has_row_labels(table: Table) -> bool:
    if table.header is None:
        return not holds_numbers(table.columns[0])
    return (
        not table.header[0]
        or not holds_numbers(table.columns[0])
        or set(sample(table.columns[0])) <= set(table.header[1:])
    )


def _are_mangled(heads: list[str], labels: list[str]) -> bool:
    """R turns the column names `1` and `a b` into X1 and a.b, and calls unnamed columns V1."""
    return all(
        plain(head) in (plain(label), "x" + plain(label), "v" + plain(label))
        for head, label in zip(heads, labels, strict=True)
    )


def _explain_gaps(empty: np.ndarray, has_zeros: bool, place: Place) -> bool:
    """Empty cells may be the diagonal, one triangle (then True), or the only way that zero is written."""
    gaps = empty & ~np.eye(len(empty), dtype=bool)
    upper = np.triu(np.ones_like(gaps), 1)
    if len(gaps) > 2 and (gaps[upper].all() or gaps.T[upper].all()):
        return True
    if has_zeros and gaps.any() and (gaps.sum() < 0.5 * gaps.size):
        raise InputError(f"{place(int(gaps.argmax()))}: the weight is empty; write 0 where there is no edge")
    if gaps.any():
        note("Empty cells of the matrix were read as 0.")
    return False
