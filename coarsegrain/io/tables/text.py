"""Reads a table in text, and works out from its first lines how it is written."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from coarsegrain._util.arrow import pc
from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import shown
from coarsegrain.io.source import ReadOptions, Text
from coarsegrain.io.tables.cells import Cells, blank, joined
from coarsegrain.io.tables.comments import USUAL_MARKS, without_comments
from coarsegrain.io.tables.fields import BLANKS, Fields, cells_of, split, unquoted
from coarsegrain.io.tables.printed import with_digits_apart, without_dictionaries, without_tuples
from coarsegrain.io.tables.separator import with_separator
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.titles import end_columns, with_role
from coarsegrain.io.tables.top import find_top, fitted_header, leading_counts, without_node_list
from coarsegrain.io.tables.words import is_number

_RULER = re.compile(r"[-=:+]{4,}")
_FOOTER = re.compile(
    rb"\n(\(\d+ rows?( affected)?\)|\d+ rows? (selected|in set).*|\[\d+ rows x \d+ columns\])\s*\Z"
)
"""The count of rows that databases and pandas print under a table."""
_MEND = (
    "mend it, or copy the file again if it is cut short; set load.columns if the further fields do not "
    "matter, or load.format to adjlist if each line lists a node's neighbours"
)


@dataclass(frozen=True)
class _Head:
    """All that stands above the rows of data."""

    line: int
    """The line of the header, or else of the first row."""
    body: Text
    """The text from the first row on."""
    width: int
    header: list[str] | None
    counts: list[int]
    """The numbers on the first lines, which should count the nodes and the edges."""
    counts_line: int
    header_lines: int
    title_lines: int


def text_table(text: Text, options: ReadOptions, lists_nodes: bool = False) -> Table:
    """The table in `text`. One that `lists_nodes` has a row for each node, and holds no graph."""
    marks = USUAL_MARKS if options.comments is None else options.comments
    whole, node_list, key = text, None, None
    if not lists_nodes:
        text, key = without_dictionaries(text, options.key)
    if not (lists_nodes or options.wants_trajectory):
        text = with_digits_apart(without_tuples(text))
        if options.layout != "matrix":
            text, node_list = without_node_list(text)
    slashed_lines = 0
    if options.comments is None and text.data.startswith(b"// ", text.start):
        text, slashed_lines = text.blanked("//.*")

    text, written = with_separator(text, options.separator, marks, lists_nodes)
    if footer := _FOOTER.search(text.data, max(len(text.data) - 60, text.start)):
        text = replace(text, data=text.data[: footer.start() + 1])
    text, comment_lines = without_comments(text, written, options.comments)
    text, separator = unquoted(text, written)

    head = _head(text, separator, written != BLANKS, options)
    remarks = [line for line, _ in takewhile(lambda each: each[1].line < head.line, whole.lines())]
    header_lines = head.header_lines
    if node_list:  # its labels are no remarks, and its other lines are counts or comments
        listed, remarks = remarks, [line for line in remarks if line.lstrip()[0] in USUAL_MARKS]
        comment_lines += len(remarks)
        header_lines = len(listed) - len(remarks) - len(node_list.labels)
    header = head.header
    if remarks and header is None and options.header is None:
        header = _header_in_comment(remarks[-1].strip().lstrip(marks), written, head.width, lists_nodes)

    fields = split(head.body, head.width, separator)
    kept = _used_columns(fields.columns, header or [""] * head.width)
    lines = {
        "data": len(fields) + (len(node_list.labels) if node_list else 0),
        "header": header_lines,
        "titles": head.title_lines,
        "comments": comment_lines + slashed_lines + bool(footer),
    }
    table = Table(
        [fields.columns[index] for index in kept],
        header and [header[index] for index in kept],
        fields.place,
        options.decimal or (";" if written == ";" else None),
        remarks="\n".join(remarks),
        facts={"separator": written, "lines": lines} | ({"key": key} if key else {}),
        node_list=node_list,
    )
    _require_fields(fields, table, kept, options)
    _require_counts(head, table)
    return table


def _head(text: Text, separator: str, is_delimited: bool, options: ReadOptions) -> _Head:
    sampled = [(cells_of(line, separator), at) for line, at in text.sample()]
    rows = [row for row, _ in sampled if any(row)]
    starts = [at for row, at in sampled if any(row)]
    if not rows:
        raise InputError("the file holds no rows of data; check the step that wrote it")
    # A spreadsheet saves the empty columns to the left of its data.
    margin = min(next(k for k, cell in enumerate(row) if cell) for row in rows) if len(rows) > 1 else 0
    rows = _without_ragged_tails(rows, margin, options)

    counts_line, count_lines = starts[0].line, leading_counts([row[margin:] for row in rows])
    counts = [number for line in count_lines for number in line]
    rows, starts = rows[len(count_lines) :], starts[len(count_lines) :]
    top = find_top([row[margin:] for row in rows], is_delimited, options.header)
    if top.title_lines:
        note(f"Line {starts[0].line}, {shown(' '.join(rows[0]).strip())}, was taken for a title.")
    rows, starts = rows[top.title_lines :], starts[top.title_lines :]
    width = top.width + margin
    head = _Head(
        starts[0].line, starts[0], width, None, counts, counts_line, len(count_lines), top.title_lines
    )
    if not top.has_header:
        return head

    has_ruler = len(rows) > 1 and _RULER.fullmatch("".join(rows[1]))
    first = 2 if has_ruler else 1
    if first == len(rows):
        raise InputError("the file has a header and no rows of data; check the step that wrote it")
    # Files that were joined end to end repeat their header.
    body, header_line, repeats = starts[first], next(starts[0].lines())[0], 0
    if not is_number(rows[0][0]) and body.holds(header_line):
        body, repeats = body.blanked(f"{re.escape(header_line)}$")
    header = fitted_header(rows[0], rows[first:], width)
    header_lines = head.header_lines + first + repeats
    return replace(head, body=body, width=len(header), header=header, header_lines=header_lines)


def _without_ragged_tails(rows: list[list[str]], margin: int, options: ReadOptions) -> list[list[str]]:
    """Rows of many widths, cut off after the last column that the user has chosen by its number."""
    chosen = options.chosen_columns
    if not chosen or not all(re.fullmatch("[1-9][0-9]{0,8}", str(column)) for column in chosen):
        return rows
    is_ragged = len(set(map(len, rows[len(rows) // 2 :]))) > 1
    return [row[: margin + max(map(int, chosen))] for row in rows] if is_ragged else rows


def _header_in_comment(comment: str, separator: str, width: int, lists_nodes: bool) -> list[str] | None:
    """NumPy and SNAP give the titles of the columns in the last comment."""
    titles = cells_of(comment, separator)
    if len(titles) != width:
        return None
    if lists_nodes:
        return titles if with_role(titles, "key", "node", "weight") else None
    is_telling = with_role(titles[:1], "actor") and with_role(titles[1:], "thing", "row", "time")
    return titles if end_columns(titles) or is_telling else None


def _used_columns(columns: list[Cells], titles: list[str]) -> Sequence[int]:
    """A spreadsheet saves the empty columns around its data. Those within a matrix stay."""

    def is_empty(cells: Cells) -> bool:
        return bool(blank(cells[:1]).all() and blank(cells).all())  # the first cell mostly settles it

    used = [index for index, cells in enumerate(columns) if titles[index] or not is_empty(cells)]
    return range(used[0], used[-1] + 1) if len(used) > 3 else used


def _require_fields(fields: Fields, table: Table, kept: Sequence[int], options: ReadOptions) -> None:
    """Refuse ragged rows, unless they are so only beyond the columns that are known to be needed."""
    width = len(fields.columns)
    least, most = width, float(width)
    ends = end_columns(table.header or [])
    chosen = options.chosen_columns
    if chosen and (table.header or all(str(column).isdecimal() for column in chosen)):
        least, most = 1 + max(kept[table.find(column, "load.columns")] for column in chosen), np.inf
    elif ends and np.count_nonzero((fields.counts > 0) & (fields.counts < width)) > 1:
        # Such rows leave out their last, empty fields. A single one is likelier to be damaged.
        least = 1 + kept[max(ends)]
    expected = f"the header has {width}" if table.header else f"the others have {width}"
    fields.require_widths(least, most, expected, _MEND)


def _require_counts(head: _Head, table: Table) -> None:
    """The numbers above the data must count its rows or its nodes. Else they are a damaged row."""
    counts, rows = head.counts, len(table)
    is_square = rows > 2 and len(table.columns) - rows in (0, 1)
    if not counts or counts == [rows] or (is_square and rows in counts):
        return
    # Nodes are counted from 0 or from 1, and an edge may be listed at both of its ends.
    least_nodes = pc.count_distinct(joined(table.columns[:2])).as_py() - 1
    edges = next((count for count in counts if count > 1 and rows in (count, 2 * count)), None)
    others = list(counts)
    if edges is not None:
        others.remove(edges)
    if (edges is not None or len(counts) == 1) and max(others, default=least_nodes) >= least_nodes:
        return
    raise InputError(
        f"line {head.counts_line}: the row has {len(counts)} field{'s' if len(counts) > 1 else ''} where the "
        f"others have {head.width}, and does not count the nodes and the {rows:,} edges; {_MEND}"
    )
