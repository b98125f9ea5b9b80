"""Reads a table in text, and works out from its first lines how it is written."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from statistics import mode
from typing import Any

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.cells import Cells, blank
from coarsegrain.io.checks import shown
from coarsegrain.io.fields import BLANKS, split, unquoted
from coarsegrain.io.source import TableOptions, Text
from coarsegrain.io.table import (
    MOST_TITLES,
    Table,
    end_columns,
    find_start,
    fitted,
    is_number,
    mostly_numbers,
    with_role,
)

SAMPLE_LINES = 200
SAMPLE_BYTES = 1 << 18
_SEPARATORS = "\t;,|"
_DECIMAL = re.compile(r"[+-]?[\d.]+,\d+([eE][+-]?\d+)?")
_RULER = re.compile(r"[-=:+]{4,}")
_FOOTER = re.compile(
    rb"\n(\(\d+ rows?( affected)?\)|\d+ rows? (selected|in set).*|\[\d+ rows x \d+ columns\])\s*\Z"
)
"""As databases and pandas print it."""
_TELLING = "thing", "row", "duration"
"""The roles of column names that change a reading."""
_COLUMNS = "  "
"""Two spaces or more, between names that hold single ones."""


def text_table(text: Text, options: TableOptions) -> Table:
    marks = "#%" if options.comments is None else options.comments
    text, written = _with_separator(_without_dictionaries(text), options.separator, marks)
    if footer := _FOOTER.search(text.data, max(len(text.data) - 60, text.start)):
        text = replace(text, data=text.data[: footer.start() + 1])
    plain, comments = _without_comments(text, written, marks, options.comments is None)
    plain, separator = unquoted(plain, written)
    top, body, header, width, lines = _top(plain, separator, written != BLANKS, options.header)
    remarks = [line for line, _ in takewhile(lambda each: each[1].line < top, text.lines())]
    if remarks and header is None and options.header is None:
        # NumPy and SNAP name the columns in the last comment.
        names = _cells(remarks[-1].strip().lstrip(marks), written)
        has_roles = with_role(names[:1], "actor") and any(with_role(names[1:], role) for role in _TELLING)
        header = names if len(names) == width and (end_columns(names) or has_roles) else None
    fields = split(body, width, separator)
    fields.require_widths(width, width, f"{'the header has' if header else 'the others have'} {width}")
    kept = _used_columns(fields.columns, header or [""] * width)
    return Table(
        [fields.columns[index] for index in kept],
        header and [header[index] for index in kept],
        fields.place,
        options.decimal or (";" if written == ";" else None),
        remarks="\n".join(remarks),
        facts={
            "separator": written,
            "lines": {"data": len(fields), **lines, "comments": comments + bool(footer)},
        },
    )


def _with_separator(text: Text, given: str | None, marks: str) -> tuple[Text, str]:
    if hint := re.match(rb'"?sep=([ -~\t])"?[ \t,;]*\n', text.data[:80]):  # as Excel takes it
        return text.next(), given or hint[1].decode()
    found = given or _separator([line for line, _ in _sample(text, marks) or _sample(text)])
    return (text.replaced(r"(?<=\S)  +", b"\t"), "\t") if found == _COLUMNS else (text, found)


def _top(text: Text, separator: str, delimited: bool, header: bool | None) -> tuple[int, Text, Any, int, Any]:
    """The table's first line, the text from its data on, its header, its width, and counts of lines."""
    lines = [(row, at) for line, at in _sample(text) if any(row := _cells(line, separator))]
    if not lines:
        raise InputError("the file holds no rows of data; check the step that wrote it")
    rows, starts = zip(*lines, strict=True)
    margin = min(next(index for index, cell in enumerate(row) if cell) for row in rows) * (len(rows) > 1)
    first, headed, width = find_start([row[margin:] for row in rows], delimited, header)
    if first:
        note(f"Line {starts[0].line}, {shown(' '.join(rows[0]).strip())}, was taken for a title.")
    top, width = starts[first], width + margin
    if not headed:
        return top.line, top, None, width, {"header": 0, "titles": first}
    if ruled := first + 1 < len(rows) and bool(_RULER.fullmatch("".join(rows[first + 1]))):
        rows, starts = (each[: first + 1] + each[first + 2 :] for each in (rows, starts))
    if first + 1 == len(rows):
        raise InputError("the file has a header and no rows of data; check the step that wrote it")
    # Files that were joined end to end repeat their header.
    body, again, repeats = starts[first + 1], next(top.lines())[0], 0
    if not is_number(rows[first][0]) and body.holds(again):
        body, repeats = body.blanked(f"{re.escape(again)}$")
    names = fitted(rows[first], rows[first + 1 :], width)
    return top.line, body, names, len(names), {"header": 1 + ruled + repeats, "titles": first}


def _used_columns(columns: list[Cells], names: list[str]) -> Sequence[int]:
    """A spreadsheet saves the empty columns around its data. Those within a matrix stay."""
    is_empty = (blank(cells[:1]).all() and blank(cells).all() for cells in columns)
    used = [index for index, empty in enumerate(is_empty) if names[index] or not empty]
    return range(used[0], used[-1] + 1) if len(used) > 3 else used


def _sample(text: Text, marks: str = "") -> list[tuple[str, Text]]:
    """The first lines that are neither blank nor begin with one of `marks`."""
    lines = islice(text.lines(), 500 * SAMPLE_LINES)
    sampled: list[tuple[str, Text]] = []
    for line, at in islice((each for each in lines if each[0].lstrip()[0] not in marks), SAMPLE_LINES):
        if len(sampled) >= 8 and at.start - sampled[0][1].start > SAMPLE_BYTES:
            break
        sampled.append((line, at))
    return sampled


def _cells(line: str, separator: str) -> list[str]:
    if separator == BLANKS:
        return re.findall(r"[^\x00- ]+", line)
    return [cell.strip() for cell in line.split(separator)]


def _evenness(rows: Iterable[list[str]]) -> float:
    """The share of the rows that have the commonest width above 1."""
    widths = Counter(map(len, rows))
    return max((count for width, count in widths.items() if width > 1), default=0) / max(widths.total(), 1)


def _separator(lines: list[str]) -> str:
    """The first of tab, semicolon, comma and bar that most lines have, unless blanks explain them better."""
    lines = [re.sub(r'(?:"[^"]*")+', "quoted", line) for line in lines if line.strip(_SEPARATORS + ' "')]
    lines = lines[min(len(lines) // 4, MOST_TITLES) :]
    present = {mark: sum(mark in line for line in lines) / max(len(lines), 1) for mark in _SEPARATORS}
    even = {mark: _evenness(line.split(mark) for line in lines) for mark in _SEPARATORS}
    best = max(_SEPARATORS, key=lambda mark: (present[mark], even[mark]))
    words = [_cells(re.sub(r"\s[#%](\s.*)?$", "", line), BLANKS) for line in lines]
    if present[best] < 0.5 or (_evenness(words) == 1 and present[best] < (1 if best == "\t" else 0.8)):
        is_spaced = any(len(row) > 3 and not any(map(is_number, row[:3])) for row in words)
        aligned = [re.split("  +", line.strip()) for line in lines]
        return _COLUMNS if is_spaced and _evenness(aligned) == 1 and aligned != words else BLANKS
    if best == "," and all(len(row) > 2 or (len(row) == 2 and all(map(is_number, row))) for row in words):
        is_decimal = (_DECIMAL.fullmatch(word) for row in words for word in row if "," in word)
        return BLANKS if all(is_decimal) else ","
    if best == "\t" and _evenness(words) == 1:
        # Tabs may align the columns, or share the work with spaces.
        spaced = [cell for line in lines for cell in _cells(line, "\t") if " " in cell]
        if all(is_number(word) for cell in spaced for word in cell.split()) and (spaced or even[best] < 1):
            return BLANKS
    return best


def _without_comments(text: Text, separator: str, marks: str, keeps_rows: bool) -> tuple[Text, int]:
    """And their number. With `keeps_rows`, a line such as `#python,numpy,3` that is like the data stays."""
    if not text.holds(*marks):
        return text, 0
    row = f"(?!{_row_pattern(text, separator)})" if keeps_rows else ""
    comment = rf"[ \t]*(?=[{re.escape(marks)}]){row}.*"
    # Most files have comments only at the top, and are spared the search.
    top = list(takewhile(lambda each: re.match(comment.encode(), each[0].encode()), text.lines()))
    text = top[-1][1].next() if top else text
    text, count = text.blanked(comment) if text.holds(*marks) else (text, 0)
    if separator == BLANKS and text.holds(*marks):
        text = text.replaced(rf'[ \t][{re.escape(marks)}](?=\s)(?![^\n"]*").*')
    return text, len(top) + count


def _row_pattern(text: Text, separator: str) -> str:
    """For a line that begins with # or % and has the data's number of fields, and its numbers."""
    if len(lines := _sample(text, "#%")) < 2:
        lines = [each for each in _sample(text) if not re.match(r"\s*[#%]\W", each[0])]
    masked = (re.sub(r'"[\d.,]+"', "0", line) for line, _ in lines[len(lines) // 2 :])
    rows = [_cells(re.sub(r"\s[#%]\s.*", "", re.sub(r'"[^"]*"', "x", line)), separator) for line in masked]
    width = mode(map(len, rows or [[]]))
    numeric = [mostly_numbers(each) for each in zip(*(row for row in rows if len(row) == width), strict=True)]
    gap = r" \t" if separator == BLANKS else re.escape(separator)
    cell, joint = rf'(?:"[^"\n]*"|[^{gap}\n]*+)', f"[{gap}]{'++' if separator == BLANKS else ''} *"
    # Editors put `# ` before a row to take it out, but nothing puts `% ` before one in a delimited file.
    start = r"[#%]+[\w\x80-\xff]" if not any(numeric) else r"[#%]\S" + "|% " * (separator != BLANKS)
    rest = "".join(joint + r'(?="?[-+.,#%\d])' * each + cell for each in numeric[1:])
    rest = rf"(?={joint}[^{gap}\n])" * (width > 1) + rest  # a spreadsheet pads a comment with empty fields
    has_marks = re.search(rf"\n[^#%\n]+[{gap}][#%]\w".encode(), text.data[: 1 << 16])
    if not numeric or (numeric[0] and not has_marks):
        return "(?!)"
    return rf"(?={start}){cell}{rest}[{gap} ]*$"


def _without_dictionaries(text: Text) -> Text:
    """networkx writes `a b {'weight': 2}`, and `a b {}` for an edge of weight 1."""
    if not re.search(rb"(?m)^\S[^\n{]*[ \t,;]\{('.*)?\}$", text.data[:4096]):
        return text
    weighed = text.replaced(r"\{.*'weight': (?:np\.\w+\()?([^,)}\n]*).*\}(?=\n)", rb"\1")
    return weighed.replaced(r"\{.*\}(?=\n)", b"1")
