"""What stands above the data of a table in text: counts, a list of nodes, titles and a header.

A title here is a line of prose, such as `Trade links 2024`. The header holds the titles of the columns.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile

from coarsegrain.io.source import Text
from coarsegrain.io.tables.table import NodeList
from coarsegrain.io.tables.titles import end_columns, plain, with_role
from coarsegrain.io.tables.words import MISSING, Row, are_row_numbers, is_number, mostly_numbers

MOST_TITLE_LINES = 20
"""With many more, a block of damaged rows could pass for titles."""
MOST_COUNT_LINES = 3
"""For the nodes, the edges, and a node to start from. More would take a list of nodes for counts."""

_WHOLE_NUMBERS = re.compile(r"\s*[0-9]{1,18}([\s,;]+[0-9]{1,18})*[\s,;]*")
_NUMBERED_LINE = re.compile(r"\s*([0-9]{1,18})(?:[\s,;]+(.*?))?\s*")


@dataclass(frozen=True)
class Top:
    title_lines: int
    has_header: bool
    width: int
    """The number of fields in a row of data."""


def without_node_list(text: Text) -> tuple[Text, NodeList | None]:
    """The text from its edges on, and the nodes that are listed above them, if any are.

    Such a list numbers its lines. It is known by its labels, which are words where the edges have numbers,
    or by a first line `n m` whose sum is the number of lines below it.
    """
    lines = (each for each in text.lines() if not re.match(r"\s*[#%]", each[0]))
    head = list(islice(lines, 3))
    counts: list[int] = []
    while head and len(counts) < 2 and _WHOLE_NUMBERS.fullmatch(head[0][0]):
        counts += map(int, re.findall("[0-9]+", head.pop(0)[0]))
    first_line = _NUMBERED_LINE.fullmatch(head[0][0]) if head else None
    if not first_line or int(first_line[1]) > 1:
        return text, None
    first = int(first_line[1])
    # Counting the lines is slow, and a list of edges seldom has a second line that numbers the next node.
    goes_on = re.match(rf"\s*{first + 1}\b", next(head[0][1].next().lines(), ("",))[0])
    is_counted = len(counts) == 2 and min(counts) > 1 and goes_on and sum(counts) == _line_count(head[0][1])

    labels: list[str] = []
    for line, at in chain(head, lines):
        if not (parts := _NUMBERED_LINE.fullmatch(line)):
            break
        label = (parts[2] or "").strip('"')
        is_word = bool(label) and not is_number(re.split(r"[\s,;]", label)[0])
        is_node = len(labels) < counts[0] if is_counted else is_word
        if not is_node:
            return (at, NodeList(first, labels)) if len(labels) > 1 else (text, None)
        if int(parts[1]) != first + len(labels):
            break
        labels.append(label)
    return text, None


def leading_counts(rows: Sequence[Row]) -> list[list[int]]:
    """The numbers of the first rows, where these are a few whole numbers and not as many as the data has."""
    width = _usual_width(rows)

    def is_counts(row: Row) -> bool:
        cells = row[: _filled(row)]  # a spreadsheet pads a single count with empty ones
        has_empty_cell = len(row) == width and len(cells) > 1
        are_whole = all(re.fullmatch("[0-9]{1,18}", cell) for cell in cells)
        return are_whole and len(cells) != width and len(cells) <= 3 and not has_empty_cell

    lines = list(takewhile(is_counts, rows[: MOST_COUNT_LINES + 1]))
    if width == 1 or len(lines) in (len(rows), MOST_COUNT_LINES + 1):
        return []
    return [[int(cell) for cell in row if cell] for row in lines]


def find_top(rows: Sequence[Row], is_delimited: bool, header: bool | None) -> Top:
    """How a table begins, from a sample of its rows. `header` is the user's option."""
    width = _usual_width(rows)
    late = [row[:50] for row in rows[len(rows) // 2 :][-50:] if len(row) == width]
    numeric = [index for index, cells in enumerate(zip(*late, strict=True)) if mostly_numbers(cells)]
    candidates = range(min(len(rows), MOST_TITLE_LINES))
    start = next(
        (index for index in candidates if _is_data(rows[index], rows[index + 1 :], width, numeric)), 0
    )
    if header is not False:
        for index in candidates:
            if _is_known_header(rows, index, start, width, numeric):
                return Top(index, True, width)

    # Above the data may stand a header in other words, and above that titles.
    above = rows[start - 1] if start and numeric and header is not False else []
    used = width if any(row[-1] for row in rows) else width - 1  # each line may end in a separator
    has_header = len(above) == width and _filled(above) >= max(used - 1, min(width, 2))
    title_lines = start - 1 if has_header else start
    if all(_is_title(row, must_be_prose=is_delimited and not has_header) for row in rows[:title_lines]):
        return Top(title_lines, has_header or bool(header), width)
    return Top(0, bool(header), width)


def fitted_header(header: list[str], rows: Sequence[Row], width: int) -> list[str]:
    """The header without empty cells past the `width` of the rows, and with one for R's row names."""
    if len(header) != width - 1 or not any(row[-1] for row in rows):
        return header if any(header[width:]) else header[:width]
    firsts = [row[0] for row in rows]
    # Under two titles, `1 a 2.5` is an edge with a weight that the header forgot.
    are_alike = width == 3 and all(len(set(map(is_number, row[1:]))) == 1 for row in rows)
    is_numbered = are_row_numbers(firsts) and (width > 3 or are_alike)
    return ["", *header] if is_numbered or set(firsts) <= set(header) else header


def _line_count(text: Text) -> int:
    """Of the lines that are not blank."""
    return sum(1 for _ in re.finditer(rb"\S.*", memoryview(text.data)[text.start :]))


def _usual_width(rows: Sequence[Row]) -> int:
    """Titles stand at the top, so the later rows count twice."""
    late = rows[len(rows) // 2 :]
    if len(rows) == 2 and _recurs(rows[0], late):
        return max(map(len, rows))
    return Counter(map(len, [*late, *rows])).most_common(1)[0][0]


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _recurs(row: Row, others: Sequence[Row]) -> bool:
    """Whether one of the row's first two cells names a node in another row."""
    names = {cell for cell in row[:2] if cell}
    return not names.isdisjoint(cell for other in others for cell in other[:2])


def _is_data(row: Row, below: Sequence[Row], width: int, numeric: list[int]) -> bool:
    """`numeric` are the positions of the columns that hold numbers."""
    if 0 in numeric and row[0].endswith(":"):  # as in `Nodes: 8`
        return False
    if len(row) != width or _filled(row) < min(width, 2):
        return _recurs(row, below) and not (is_number(row[0]) and len(row) < width)
    if not numeric or (row[0] and _recurs(row, below)):
        return True
    outer = numeric[0], numeric[-1]
    return any(is_number(row[index]) or (index > 0 and row[index].lower() in MISSING) for index in outer)


def _is_title(row: Row, must_be_prose: bool) -> bool:
    """Anything else above the data is a ragged row."""
    is_prose = _filled(row) == 1 or any(" " in cell for cell in row)
    return not all(is_number(cell) for cell in row if cell) and (is_prose or not must_be_prose)


def _is_known_header(rows: Sequence[Row], index: int, start: int, width: int, numeric: list[int]) -> bool:
    """Whether a row holds usual titles or a matrix's labels. `start` is the first that looks like data."""
    row = rows[index]
    below = [other for other in rows[index + 1 :] if other != row]
    if index <= start:
        return _has_usual_titles(row, below, width) or _labels_matrix(row, below, width)
    # Words above numbers cannot be data, so whatever stands above such a header is a title.
    is_above_numbers = bool(numeric) and len(row) == width and not any(is_number(row[k]) for k in numeric)
    is_usual = {"source", "target"} <= set(map(plain, row)) and not _recurs(row, rows[:index])
    if not (is_above_numbers or is_usual) or _recurs(rows[start], below):
        return False
    return _has_usual_titles(row, below, width)


def _has_usual_titles(row: Row, below: Sequence[Row], width: int) -> bool:
    """Not if nodes are called so too: a `node7` further down shows that `node1` and `node2` are names."""
    fits_data = bool(below) and len(row) == width
    ends = end_columns(row)
    if not ends:
        return fits_data and len(with_role(row, "node", "weight")) == len(row) and not _recurs(row, below)
    source, target = row[ends[0]], row[ends[1]]
    cells = {cell for other in below for cell in other}
    if with_role(row, "source") or (len(source) > 2 and len(source) != len(target)):
        return cells.isdisjoint([source, target])
    # The two differ in one character, or are single letters.
    at = next((k for k, pair in enumerate(zip(source, target, strict=False)) if pair[0] != pair[1]), 0)
    alike = re.compile(re.escape(source[:at]) + r"(\d+|.)" + re.escape(source[at + 1 :]))
    return fits_data and not any(map(alike.fullmatch, cells))


def _labels_matrix(row: Row, below: Sequence[Row], width: int) -> bool:
    """By repeating the labels of the rows, or by numbering the columns as pandas does."""
    if not below:
        return width > 2 and not row[0] and all(row[1:])
    numbers = [str(index) for index in range(width)]
    if list(row) == ["", *numbers[:-1]]:
        return True
    if list(row) == numbers:
        return width > 1 and not any(is_number(other[0]) for other in below)
    labels, firsts = set(row[1 - width :]), {other[0] for other in below}
    has_corner = len(row) == width and not is_number(row[0])
    lacks_corner = len(row) == width - 1 and len(below) >= min(width - 1, 3)
    are_distinct = len(labels) == width - 1 > 1 and len(firsts) == len(below) > 1
    are_matched = firsts <= labels or (has_corner and width > 3 and all(map(is_number, firsts)))
    is_above_numbers = all(is_number(cell) or not cell for cell in below[0][1:50])
    return (has_corner or lacks_corner) and are_distinct and are_matched and is_above_numbers
