"""A table that is the matrix itself, with or without labels."""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import note
from coarsegrain.io.cells import as_text, blank, joined, numbers, take, whole_numbers
from coarsegrain.io.checks import refuse_first, require_square, shown
from coarsegrain.io.columns import holds_names
from coarsegrain.io.headers import end_columns, plain, with_role
from coarsegrain.io.hints import ReadOptions
from coarsegrain.io.names import name_array, spelling
from coarsegrain.io.reading import Place, Reading
from coarsegrain.io.table import Table, sample

_OR_EDGES = "or set load.columns for a list of edges"


def is_matrix(table: Table, options: ReadOptions) -> bool:
    header, width = table.header, len(table.columns)
    if _labels_in_header(table) is not None or _has_numbered_header(table):
        return True
    if header and width <= 8:
        is_named = with_role(header, "source") or all(map(holds_names, table.columns[:2]))
        if (end_columns(header) and is_named) or with_role(header, "weight") or (table.typed and width < 4):
            return False
    labelled = _label_column(table) is not None
    if width - labelled != len(table) or not all(map(table.is_numeric, range(labelled, min(width, 50)))):
        return False
    if len(table) > 3 or labelled:
        return len(table) > 2 or header is not None
    # Two or three rows of as many numbers may be either.
    if not all(map(holds_names, table.columns[:2])):
        return True
    if blank(joined(table.columns)).any() or whole_numbers(joined(table.columns[:2])) is None:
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
    table = table.without_first_row() if _has_numbered_header(table) else table
    labelled, size = _label_column(table), len(table)
    order = [index for index in range(len(table.columns)) if index != labelled]
    require_square(size, len(order), f"give one row and one column for each node, {_OR_EDGES}")
    heads = {spelling(table.header[index]): index for index in order} if table.header else {}
    labels = table.header or []
    if labelled is not None:
        labels = [label.strip() for label in as_text(table.columns[labelled]).to_pylist()]
    refuse_first(
        ~np.isin(np.arange(len(labels)), np.unique(labels, return_index=True)[1]),
        lambda row: f"{table.place(row)}: the label {shown(labels[row])} is used twice; make them differ",
    )
    if heads and heads.keys() == set(map(spelling, labels)):
        order = [heads[spelling(label)] for label in labels]
    elif heads:
        # R turns the column names `1` and `a b` into X1 and a.b, and calls unnamed columns V1.
        spelt = [(plain(str(table.title(index))), plain(labels[row])) for row, index in enumerate(order)]
        refuse_first(
            np.array([head not in (label, f"x{label}", f"v{label}") for head, label in spelt]),
            lambda row: (
                f"{table.place(row)}: the row {shown(labels[row])} has no column of that name in its place; "
                f"give the rows and the columns the same labels, {_OR_EDGES}"
            ),
        )

    def place(cell: int) -> str:
        return f"{table.place(cell % size)}, column {order[cell // size] + 1}"

    cells = joined([table.columns[index] for index in order])
    empty = blank(cells)
    given = np.flatnonzero(~empty)
    cells = take(cells, given) if empty.any() else cells
    values = numbers(cells, lambda cell: place(given[cell]), decimal=table.decimal)
    entries = given[values != 0]
    return Reading(
        sp.coo_array((values[values != 0], (entries % size, entries // size)), shape=(size, size)),
        name_array(labels, from_text=True) if labels else None,
        symmetry="symmetric" if _is_triangle(empty.reshape(size, size), not values.all(), place) else None,
        place=lambda entry: place(entries[entry]),
        facts={**table.facts, "layout": "matrix"},
    )


def _labels_in_header(table: Table) -> int | None:
    """The first or the last column, if its cells are mostly the names of the others."""
    header = table.header or []
    for index in (0, len(header) - 1) if len(header) > 2 else ():
        labels = sample(table.columns[index])
        shared, most = set(labels) & set(header) - {header[index]}, min(len(labels), len(header) - 1)
        is_matched = len(set(labels)) == len(labels) > 1 and 2 * len(shared) > most
        if is_matched and not (index and table.is_numeric(index)):
            return index
    return None


def _label_column(table: Table) -> int | None:
    if (index := _labels_in_header(table)) is not None:
        return index
    return 0 if not table.is_numeric(0) or (table.header and not table.header[0]) else None


def _has_numbered_header(table: Table) -> bool:
    """pandas writes 0, 1, 2, ... above a matrix that has no labels."""
    is_one_over = table.header is None and len(table) == len(table.columns) + 1 > 4
    return is_one_over and all(str(cells[0]) == str(index) for index, cells in enumerate(table.columns))


def _is_triangle(empty: np.ndarray, has_zeros: bool, place: Place) -> bool:
    """Empty cells may be the diagonal, one triangle, or the only way that zero is written."""
    gaps = empty & ~np.eye(len(empty), dtype=bool)
    upper = np.triu(np.ones_like(gaps), 1)
    if len(gaps) > 2 and (gaps[upper].all() or gaps.T[upper].all()):
        return True
    refuse_first(
        gaps & (has_zeros and gaps.mean() < 0.5),
        lambda cell: f"{place(cell)}: the weight is empty; write 0 where there is no edge",
    )
    if gaps.any():
        note("Empty cells of the matrix were read as 0.")
    return False
