"""A table that is the matrix itself, with or without labels."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.cells import as_text, blank, joined, numbers, take, whole_numbers
from coarsegrain.io.checks import refuse_first, require_square, shown
from coarsegrain.io.columns import holds_names, is_konect
from coarsegrain.io.names import name_array, spelling
from coarsegrain.io.reading import Place, Reading
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.table import Table, end_columns, plain, sample, with_role

_OR_ELSE = "or set load.layout to matrix to match them by label, or load.columns for a list of edges"


def is_matrix(table: Table, options: ReadOptions) -> bool:
    header, width = table.header, len(table.columns)
    if header and not header[0] and width <= 4 < len(table) / 2 and not options.bipartite:
        return False  # edges beside pandas' index, which may look like labels under the header 0, 1
    if _labels_in_header(table) is not None or _has_numbered_header(table):
        return True
    if is_konect(table):
        return False
    if header and width <= 8:
        is_named = with_role(header, "source") or all(map(holds_names, table.columns[:2]))
        has_weight = with_role(header, "weight") or with_role(header, "amount")
        if (end_columns(header) and is_named) or has_weight or (table.typed and width < 4):
            return False
    labelled = _label_column(table) is not None
    if not all(map(table.is_numeric, range(labelled, min(width, 50)))):
        return False
    if width - labelled != len(table):
        is_wide = width > (2 if labelled and header else 4) or not holds_names(table.columns[width > 1])
        return bool(options.bipartite and is_wide)
    if labelled or width > 5:
        return len(table) > 2 or header is not None
    if blank(joined(table.columns)).any() or (ends := whole_numbers(joined(table.columns[:2]))) is None:
        return width > 3 or not all(map(holds_names, table.columns[:2]))
    # A few rows of as many numbers may be either.
    small = np.column_stack([numbers(cells, table.place, decimal=table.decimal) for cells in table.columns])
    as_edges = small[:, 2:3].all() and ends.min() >= 0 and len(set(ends)) <= width + 1
    is_simple = len({frozenset(pair) for pair in small[:, :2] if pair[0] != pair[1]}) == width
    as_matrix = width > 3 or not (small.diagonal().any() and small.sum(axis=1).any())
    as_matrix |= bool(as_edges and not is_simple)
    as_matrix |= width == 3 and bool((small == small.T).all() or np.isin(small, (0, 1)).all())
    if as_edges == (as_matrix := as_matrix or options.kind in ("counts", "matrix")):
        raise InputError(
            f"it may be a {width} by {width} matrix or edges; set load.layout to matrix or edges"
        )
    return bool(as_matrix)


def matrix_reading(table: Table, options: ReadOptions) -> Reading:
    table = table.without_first_row() if _has_numbered_header(table) else table
    labelled = _label_column(table)
    order = [index for index in range(len(table.columns)) if index != labelled]
    heads = [table.header[index] for index in order] if table.header else []
    labels = heads if len(heads) == len(table) else []
    if labelled is not None:
        labels = [label.strip() for label in as_text(table.columns[labelled]).to_pylist()]
    if heads and labels and plain(heads[-1]) == plain(labels[-1]) in ("all", "total", "sum"):
        totals = numbers(table.columns[order[-1]], table.place, decimal=table.decimal)
        if np.isclose(totals[:-1].sum(), totals[-1]):
            note(f"The row and the column {shown(labels[-1])} hold totals, and were left out.")
            order, heads, labels = order[:-1], heads[:-1], labels[:-1]
    size = len(labels) or len(table)
    refuse_first(
        ~np.isin(np.arange(len(labels)), np.unique(labels, return_index=True)[1]),
        lambda row: f"{table.place(row)}: the label {shown(labels[row])} is used twice; make them differ",
    )
    nodes, rows, columns = _matched_labels(labels, heads, (size, len(order)), table.place, options)

    def place(cell: int) -> str:
        return f"{table.place(cell % size)}, column {order[cell // size] + 1}"

    cells = joined([table.columns[index][:size] for index in order])
    empty = blank(cells)
    given = np.flatnonzero(~empty)
    cells = take(cells, given) if empty.any() else cells
    values = numbers(cells, lambda cell: place(given[cell]), decimal=table.decimal)
    entries = given[values != 0]
    offsets = None if options.bipartite else columns[:, None] - rows
    is_triangle = _is_triangle(empty.reshape(-1, size), offsets, not values.all(), place)
    every, ends = np.arange(max(len(nodes), size)), (rows[entries % size], columns[entries // size])
    return Reading(
        sp.coo_array((values[values != 0], ends), shape=(len(every), len(every))),
        name_array(nodes, from_text=True) if nodes else None,
        sides=(np.isin(every, rows), np.isin(every, columns)),
        symmetry="symmetric" if is_triangle else None,
        place=lambda entry: place(entries[entry]),
        facts={**table.facts, "layout": "matrix"},
    )


def _matched_labels(
    labels: list[str], heads: list[str], shape: Any, place: Place, options: ReadOptions
) -> Any:
    """The names of the nodes, if any, and the node of each row and of each column."""
    rows, columns = map(np.arange, shape)
    if options.bipartite:
        labels, heads = labels or list(map(str, rows)), heads or list(map(str, columns))
    # R turns the column names `1` and `a b` into X1 and a.b, and calls unnamed columns V1.
    pairs = zip(map(plain, heads), map(plain, labels), strict=False)
    is_odd = np.array([head not in (label, f"x{label}", f"v{label}") for head, label in pairs], bool)
    position = {spelling(label): row for row, label in enumerate(labels)}
    is_same = heads and sorted(position) == sorted(map(spelling, heads))
    if (
        is_same
        or options.bipartite
        or (options.layout and len(is_odd) and (is_odd.any() or shape[0] != shape[1]))
    ):
        columns = np.array([position.setdefault(spelling(head), len(position)) for head in heads])
        return labels + list(position)[len(labels) :], rows, columns
    require_square(shape[0], shape[1], f"give one row and one column for each node, {_OR_ELSE}")
    cause = (
        f"has no column of that name in its place; give the rows and the columns the same labels, {_OR_ELSE}"
    )
    refuse_first(is_odd, lambda row: f"{place(row)}: the row {shown(labels[row])} {cause}")
    return labels, rows, columns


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


def _is_triangle(empty: np.ndarray, offsets: np.ndarray | None, has_zeros: bool, place: Place) -> bool:
    """Empty cells may be the diagonal, one triangle, or the only way that zero is written."""
    gaps = empty if offsets is None else empty & (offsets != 0)
    if offsets is not None and len(gaps) > 2 and (gaps[offsets > 0].all() or gaps[offsets < 0].all()):
        return True
    refuse_first(
        gaps & (has_zeros and gaps.mean() < 0.5),
        lambda cell: f"{place(cell)}: the weight is empty; write 0 where there is no edge",
    )
    if gaps.any():
        note("Empty cells of the matrix were read as 0.")
    return False
