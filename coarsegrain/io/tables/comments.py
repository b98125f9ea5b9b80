"""Removes the comments of a table in text, and keeps the rows whose first name begins like one."""

import re
from itertools import takewhile
from statistics import mode

from coarsegrain.io.source import Text
from coarsegrain.io.tables.fields import BLANKS, cells_of
from coarsegrain.io.tables.words import mostly_numbers

USUAL_MARKS = "#%"
_NOTHING = "(?!)"


def without_comments(text: Text, separator: str, given_marks: str | None) -> tuple[Text, int]:
    """The text with its comment lines emptied, and their number.

    Unless the user has given the marks, a line such as `#python,numpy,3` stays if it is like the data.
    """
    marks = USUAL_MARKS if given_marks is None else given_marks
    if not text.holds(*marks):
        return text, 0
    data_row = _data_row_pattern(text, separator) if given_marks is None else _NOTHING
    comment = rf"[ \t]*(?=[{re.escape(marks)}])(?!{data_row}).*"

    # Most files have comments only at the top, and are spared the search of the rest.
    at_top = list(takewhile(lambda each: re.match(comment.encode(), each[0].encode()), text.lines()))
    if at_top:
        text = at_top[-1][1].next()
    further = 0
    if text.holds(*marks):
        text, further = text.blanked(comment)
    if separator == BLANKS and text.holds(*marks):  # a remark after the data, outside any quotes
        text = text.replaced(rf'[ \t][{re.escape(marks)}](?=\s)(?![^\n"]*").*')
    return text, len(at_top) + further


def _data_row_pattern(text: Text, separator: str) -> str:
    """Matches a line that begins with a mark, and has the data's fields with numbers in the same places."""
    is_numeric = _numeric_columns(text, separator)
    gap = r" \t" if separator == BLANKS else re.escape(separator)
    has_marked_names = re.search(rf"\n[^#%\n]+[{gap}][#%]\w".encode(), text.data[: 1 << 16])
    if not is_numeric or (is_numeric[0] and not has_marked_names):
        return _NOTHING

    # Editors put `# ` before a row to take it out, but nothing puts `% ` before one in a delimited file.
    if not any(is_numeric):
        start = r"[#%]+[\w\x80-\xff]"
    else:
        start = r"[#%]\S" if separator == BLANKS else r"[#%]\S|% "
    cell = rf'(?:"[^"\n]*"|[^{gap}\n]*+)'
    number = r'(?="?[-+.,#%\d])' + cell
    joint = f"[{gap}]++ *" if separator == BLANKS else f"[{gap}] *"
    rest = "".join(joint + (number if numeric else cell) for numeric in is_numeric[1:])
    if rest:  # a spreadsheet pads a comment with empty fields
        rest = rf"(?={joint}[^{gap}\n]){rest}"
    return rf"(?={start}){cell}{rest}[{gap} ]*$"


def _numeric_columns(text: Text, separator: str) -> list[bool]:
    """For each column of the lines that are surely data, whether it holds numbers."""
    lines = [line for line, _ in text.sample(USUAL_MARKS)]
    if len(lines) < 2:
        lines = [line for line, _ in text.sample() if not re.match(r"\s*[#%]\W", line)]
    rows = []
    for line in lines[len(lines) // 2 :]:
        unquoted = re.sub(r'"[^"]*"', "x", re.sub(r'"[\d.,]+"', "0", line))
        rows.append(cells_of(re.sub(r"\s[#%]\s.*", "", unquoted), separator))
    width = mode(map(len, rows or [[]]))
    return [mostly_numbers(cells) for cells in zip(*(row for row in rows if len(row) == width), strict=True)]
