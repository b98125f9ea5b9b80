"""The labels of a matrix in a table: where they stand, and which row belongs to which column."""

import re
from dataclasses import dataclass

import numpy as np

from coarsegrain.io.checks import refuse_first, require_square, shown
from coarsegrain.io.names import spelling
from coarsegrain.io.reading import Place
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.table import Table, sample
from coarsegrain.io.tables.titles import plain, with_role
from coarsegrain.io.tables.words import are_row_numbers, is_number

MOST_SIDE_COLUMNS = 3
"""Columns of row numbers or remarks beside a matrix. A table with many more is something else."""

_BEFORE = "from|current|prev|previous|source|origin|start|before|row"
_AFTER = "to|next|target|destination|dest|end|after|col|column"
_OR_ELSE = "or set load.layout to matrix to match them by label, or load.columns for a list of edges"


@dataclass(frozen=True)
class Labels:
    names: list[str]
    """Of the nodes; empty if the matrix has no labels."""
    rows: np.ndarray
    """The node of each row."""
    columns: np.ndarray
    """The node of each column."""
    are_turned: bool = False
    """The labels say that an entry leads from its column to its row."""


def labels_in_header(table: Table) -> int | None:
    """The position of the column whose cells are mostly the titles of the others, if there is one."""
    header = table.header or []
    if len(header) <= 2:
        return None
    for index in (0, 1, len(header) - 1):
        labels, titles = sample(table.columns[index]), header[:index] + header[index + 1 :]
        either = f"{_BEFORE}|{_AFTER}"
        shared = set(labels) & set(titles) or set(_without_word(labels, either)) & set(
            _without_word(titles, either)
        )
        is_matched = len(set(labels)) == len(labels) > 1 and 2 * len(shared) > min(
            len(labels), len(header) - 1
        )
        if is_matched and (index == 0 or not table.is_numeric(index)):
            return index
    return None


def label_column(table: Table) -> int | None:
    """The position of the column that labels the rows, if the table is a matrix and has one."""
    if (index := labels_in_header(table)) is not None:
        return index
    width = len(table.columns)
    if not table.is_numeric(0):
        return 0
    is_numbered = are_row_numbers(sample(table.columns[0]))
    if is_numbered and width > 4 and not table.is_numeric(1):
        return 1
    if table.header:
        is_index = is_numbered and width == len(table) + 1 > 3 and with_role(table.header[:1], "row", "key")
        return 0 if is_index or not table.header[0] else None
    return 0 if is_numbered and width == len(table) + 1 > 5 else None


def value_columns(table: Table, labels: int | None) -> list[int]:
    """The positions of the columns of entries: all but the labels, row numbers before them, and remarks."""
    first = 1 if labels == 1 and are_row_numbers(sample(table.columns[0])) else 0
    columns = [index for index in range(first, len(table.columns)) if index != labels]
    if not (table.header and len(table) > 2 and 0 < len(columns) - len(table) <= MOST_SIDE_COLUMNS):
        return columns
    outer = columns[:MOST_SIDE_COLUMNS] + columns[-MOST_SIDE_COLUMNS:]
    remarks = {index for index in outer if not table.is_numeric(index)}
    kept = [index for index in columns if index not in remarks]
    return kept if len(kept) == len(table) else columns


def matched_labels(
    row_labels: list[str],
    column_labels: list[str],
    shape: tuple[int, int],
    place: Place,
    options: ReadOptions,
) -> Labels:
    """The nodes of a matrix of the given shape. Either list of labels is empty if the table lacks it."""
    rows, columns = np.arange(shape[0]), np.arange(shape[1])
    if options.bipartite:
        return _by_label(row_labels or list(map(str, rows)), column_labels or list(map(str, columns)))
    if not (row_labels and column_labels):
        require_square(*shape, f"give one row and one column for each node, {_OR_ELSE}")
        return Labels(row_labels, rows, columns)

    if _are_same(row_labels, column_labels):
        return _by_label(row_labels, column_labels)
    if all(
        re.fullmatch(r"\d+(\.0)?", label) for label in (*row_labels, *column_labels)
    ):  # floats on one side
        row_labels, column_labels = (
            [each.removesuffix(".0") for each in side] for side in (row_labels, column_labels)
        )
        if _are_same(row_labels, column_labels):
            return _by_label(row_labels, column_labels)
    if bare := bare_labels(row_labels, column_labels):
        return bare

    if shape[0] == shape[1]:
        # R turns the titles `1` and `a b` into X1 and a.b, and calls columns without titles V1.
        pairs = zip(map(plain, column_labels), map(plain, row_labels), strict=True)
        is_odd = np.array([title not in (label, f"x{label}", f"v{label}") for title, label in pairs])
        if not is_odd.any() or _only_counts(column_labels, row_labels):
            return Labels(row_labels, rows, columns)
        if _only_counts(row_labels, column_labels) and len(set(column_labels)) == shape[1]:
            return Labels(column_labels, rows, columns)
        if not options.layout:
            advice = f"give the rows and the columns the same labels, {_OR_ELSE}"
            cause = f"has no column of that name in its place; {advice}"
            refuse_first(is_odd, lambda row: f"{place(row)}: the row {shown(row_labels[row])} {cause}")
    if not options.layout:
        require_square(*shape, f"give one row and one column for each node, {_OR_ELSE}")
    return _by_label(row_labels, column_labels)


def bare_labels(row_labels: list[str], column_labels: list[str]) -> Labels | None:
    """The nodes, if the labels are the same but for words such as those of `From_A` and `To_A`."""
    for row_words, column_words in ((_BEFORE, _AFTER), (_AFTER, _BEFORE)):
        bare = _without_word(row_labels, row_words), _without_word(column_labels, column_words)
        if _are_same(*bare):
            return _by_label(*bare, are_turned=row_words == _AFTER)
    return None


def _are_same(row_labels: list[str], column_labels: list[str]) -> bool:
    return sorted(set(map(spelling, row_labels))) == sorted(map(spelling, column_labels))


def _only_counts(numbers: list[str], names: list[str]) -> bool:
    """Whether one side only numbers the nodes that the other names."""
    return are_row_numbers(numbers) and not any(map(is_number, names))


def _without_word(labels: list[str], words: str) -> list[str]:
    """The labels without one of the words before or after them, if all have one, as in `From_A`."""
    for pattern in (rf"(?i)(?:{words})[\W_]*(.+)", rf"(?i)(.+?)[\W_]*(?:{words})"):
        matches = [match for label in labels if (match := re.fullmatch(pattern, label))]
        if len(matches) == len(labels):
            return [match[1] for match in matches]
    return labels


def _by_label(row_labels: list[str], column_labels: list[str], are_turned: bool = False) -> Labels:
    """A column whose label no row has is one more node."""
    position = {spelling(label): row for row, label in enumerate(row_labels)}
    columns = np.array([position.setdefault(spelling(label), len(position)) for label in column_labels])
    names = row_labels + list(position)[len(row_labels) :]
    return Labels(names, np.arange(len(row_labels)), columns, are_turned)
