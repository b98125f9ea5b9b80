"""A table that is the matrix itself, with or without labels."""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import choices, refuse_first, shown
from coarsegrain.io.names import name_array
from coarsegrain.io.reading import Place, Reading
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.cells import TEXT, Cells, as_text, blank, joined, matching, take, whole_numbers
from coarsegrain.io.tables.ends import holds_names
from coarsegrain.io.tables.labels import label_column, labels_in_header, matched_labels, value_columns
from coarsegrain.io.tables.numbers import numbers
from coarsegrain.io.tables.table import Table, konect_form
from coarsegrain.io.tables.titles import end_columns, plain, with_role

_TOTALS = ("all", "total", "sum", "totals", "rowtotal", "rowsum", "grandtotal")


def is_matrix(table: Table, options: ReadOptions) -> bool:
    """Whether the table is a matrix and not a list of edges, where the user has not said."""
    header, width = table.header, len(table.columns)
    if header and not header[0] and width <= 4 < len(table) / 2 and not options.bipartite:
        return False  # edges beside pandas' index, which may look like labels under the header 0, 1
    if labels_in_header(table) is not None or _begins_with_column_numbers(table):
        return True
    if konect_form(table) or _has_titles_of_edges(table):
        return False
    labels = label_column(table)
    values = value_columns(table, labels)
    if not all(map(table.is_numeric, values[:50])):
        return False
    if len(values) != len(table):
        # Only two kinds of node make an oblong matrix.
        is_wide = width > (2 if labels is not None and header else 4)
        return bool(options.bipartite) and (is_wide or not holds_names(table.columns[min(width - 1, 1)]))
    if labels is not None or width > 5:
        return len(table) > 2 or header is not None
    return _is_small_matrix(table, options)


def matrix_reading(table: Table, options: ReadOptions) -> Reading:
    """The entries that are not 0, with the columns matched to the rows by their labels."""
    if _begins_with_column_numbers(table):
        table = table.without_first_row()
    order, row_labels, column_labels = _labelled_columns(table)
    height = len(row_labels) or len(table)
    is_repeat = np.ones(len(row_labels), bool)
    is_repeat[np.unique(row_labels, return_index=True)[1]] = False
    refuse_first(
        is_repeat,
        lambda row: f"{table.place(row)}: the label {shown(row_labels[row])} is used twice; make them differ",
    )
    labels = matched_labels(row_labels, column_labels, (height, len(order)), table.place, options)

    def place(cell: int) -> str:
        return f"{table.place(cell % height)}, column {order[cell // height] + 1}"

    # One long column, so that all the cells are read in one convention.
    cells = joined([table.columns[index][:height] for index in order])
    is_empty = _are_empty(cells)
    filled = np.flatnonzero(~is_empty)
    if is_empty.any():
        cells = take(cells, filled)
    values = numbers(cells, lambda cell: place(filled[cell]), decimal=table.decimal)
    offsets = None if options.bipartite else labels.columns[:, None] - labels.rows
    is_triangle = _is_one_triangle(is_empty.reshape(-1, height), offsets, not values.all(), place)

    entries = filled[values != 0]
    ends = labels.rows[entries % height], labels.columns[entries // height]
    every = np.arange(max(len(labels.names), height))
    return Reading(
        sp.coo_array(
            (values[values != 0], ends[::-1] if labels.are_turned else ends), shape=(len(every),) * 2
        ),
        name_array(labels.names, from_text=True) if labels.names else None,
        sides=(np.isin(every, labels.rows), np.isin(every, labels.columns)),
        symmetry="symmetric" if is_triangle else None,
        place=lambda entry: place(entries[entry]),
        facts={**table.facts, "layout": "matrix"},
    )


def _has_titles_of_edges(table: Table) -> bool:
    """Among the labels of a wide matrix, such words are there by chance."""
    header, width = table.header, len(table.columns)
    if not header or width > 8:
        return False
    # `state1,state2` may stand above probabilities.
    are_ends = with_role(header, "source") or all(map(holds_names, table.columns[:2]))
    has_weight = with_role(header, "weight", "amount")
    return bool((end_columns(header) and are_ends) or has_weight or (table.typed and width < 4))


def _begins_with_column_numbers(table: Table) -> bool:
    """pandas writes 0, 1, 2, ... above a matrix that has no labels."""
    width = len(table.columns)
    if table.header or len(table) != width + 1 or table.first_row() != [str(k) for k in range(width)]:
        return False
    return width > 3 or not all(holds_names(cells[1:]) for cells in table.columns[:2])


def _is_small_matrix(table: Table, options: ReadOptions) -> bool:
    """For up to five rows of as many numbers, which may be edges too."""
    width = len(table.columns)
    ends = None if blank(joined(table.columns)).any() else whole_numbers(joined(table.columns[:2]))
    if ends is None:
        return width > 3 or not all(map(holds_names, table.columns[:2]))
    rows = np.column_stack([numbers(cells, table.place, decimal=table.decimal) for cells in table.columns])

    # Edges have weights that are not 0, and join up their few nodes.
    fits_edges = bool(rows[:, 2:3].all() and ends.min() >= 0 and len(set(ends)) <= width + 1)
    has_loops_or_repeats = len({frozenset(pair) for pair in rows[:, :2] if pair[0] != pair[1]}) < width
    fits_matrix = bool(
        width > 3
        or options.kind in ("counts", "matrix")
        or not rows.diagonal().any()
        or not rows.sum(axis=1).any()
        or (fits_edges and has_loops_or_repeats)
        or (width == 3 and ((rows == rows.T).all() or np.isin(rows, (0, 1)).all()))
    )
    if fits_edges == fits_matrix:
        raise InputError(
            f"it may be a {width} by {width} matrix or edges; set load.layout to matrix or edges"
        )
    return fits_matrix


def _labelled_columns(table: Table) -> tuple[list[int], list[str], list[str]]:
    """The positions of the matrix's columns, and the labels of its rows and of its columns, if it has any."""
    labels = label_column(table)
    order = value_columns(table, labels)
    if unused := [index for index in range(len(table.columns)) if index != labels and index not in order]:
        note(f"Column {choices(map(table.title, unused))} is no part of the matrix, and was left out.")
    column_labels = [table.header[index] for index in order] if table.header else []
    if labels is None:
        row_labels = column_labels if len(column_labels) == len(table) else []
    else:
        row_labels = [label.strip() for label in as_text(table.columns[labels]).to_pylist()]

    if column_labels and row_labels and plain(column_labels[-1]) in _TOTALS:
        totals = numbers(table.columns[order[-1]], table.place, decimal=table.decimal)
        if plain(row_labels[-1]) in _TOTALS and np.isclose(totals[:-1].sum(), totals[-1]):
            note(f"The row and the column {shown(row_labels[-1])} hold totals, and were left out.")
            return order[:-1], row_labels[:-1], column_labels[:-1]
        if len(column_labels) == len(row_labels) + 1 and column_labels[-1] not in row_labels:
            note(f"The column {shown(column_labels[-1])} holds totals, and was left out.")
            return order[:-1], row_labels, column_labels[:-1]
    return order, row_labels, column_labels


def _are_empty(cells: Cells) -> np.ndarray:
    """People put a dash where a node meets itself, and R puts NA."""
    is_empty = blank(cells)
    if cells.type == TEXT:
        is_empty |= matching(cells, r"^(-+|\x{2013}|\x{2014}|NA)$")
    return is_empty


def _is_one_triangle(is_empty: np.ndarray, offsets: np.ndarray | None, has_zeros: bool, place: Place) -> bool:
    """Empty cells must be the diagonal, one triangle, or the only way that zero is written.

    `offsets` holds each cell's distance from the diagonal, and is None for two kinds of node.
    """
    gaps = is_empty if offsets is None else is_empty & (offsets != 0)
    if offsets is not None and len(gaps) > 2 and (gaps[offsets > 0].all() or gaps[offsets < 0].all()):
        return True
    if has_zeros and gaps.mean() < 0.5:
        refuse_first(gaps, lambda cell: f"{place(cell)}: the weight is empty; write 0 where there is no edge")
    if gaps.any():
        note("Empty cells of the matrix were read as 0.")
    return False
