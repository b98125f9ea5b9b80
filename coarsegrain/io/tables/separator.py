"""Works out from the first lines of a table what separates its fields."""

import re
from collections import Counter
from collections.abc import Iterable

from coarsegrain.io.source import Text
from coarsegrain.io.tables.fields import BLANKS, cells_of
from coarsegrain.io.tables.top import MOST_TITLE_LINES
from coarsegrain.io.tables.words import is_number

_DELIMITERS = "\t;,|"
"""The likeliest first: names and numbers hold commas more often than tabs or semicolons."""
_ALIGNED = "  "
"""Two spaces or more, between names that hold single ones."""
_DECIMAL_COMMA = re.compile(r"[+-]?[\d.]+,\d+([eE][+-]?\d+)?")
_EXCEL_HINT = re.compile(rb'"?sep=([ -~\t])"?[ \t,;]*\n')


def with_separator(text: Text, given: str | None, marks: str, lists_nodes: bool) -> tuple[Text, str]:
    """The text, ready to be split, and its separator.

    `given` is the user's separator, and `marks` begin comments. A table that `lists_nodes` has no two ends.
    """
    if hint := _EXCEL_HINT.match(text.data[:80]):
        return text.next(), given or hint[1].decode()
    if given:
        return text, given
    found = _likeliest([line for line, _ in text.sample(marks) or text.sample()], lists_nodes)
    if found == _ALIGNED:
        return text.replaced(r"(?<=\S)  +", b"\t"), "\t"
    return text, found


def _likeliest(lines: list[str], lists_nodes: bool) -> str:
    """The delimiter that most lines have, unless blanks explain them better."""
    lines = [re.sub(r'(?:"[^"]*")+', "quoted", line) for line in lines if line.strip(_DELIMITERS + ' "')]
    lines = lines[min(len(lines) // 4, MOST_TITLE_LINES) :]
    present = {mark: sum(mark in line for line in lines) / max(len(lines), 1) for mark in _DELIMITERS}
    even = {mark: _evenness(line.split(mark) for line in lines) for mark in _DELIMITERS}
    best = max(_DELIMITERS, key=lambda mark: (present[mark], even[mark]))
    words = [cells_of(re.sub(r"\s[#%](\s.*)?$", "", line), BLANKS) for line in lines]
    are_words_even = _evenness(words) == 1

    # Some names hold a comma, but hardly four in five. An editor may have turned some blanks into tabs.
    is_occasional = present[best] < (1 if best == "\t" else 0.8)
    if present[best] < 0.5 or (are_words_even and is_occasional):
        return _ALIGNED if _are_aligned_names(lines, words) else BLANKS
    if best == "," and _are_decimal_commas(words):
        return BLANKS
    if best == "\t" and are_words_even:
        spaced = [cell for line in lines for cell in cells_of(line, "\t") if " " in cell]
        are_numbers = all(is_number(word) for cell in spaced for word in cell.split())
        if are_numbers and (spaced or even[best] < 1):
            return BLANKS
        if not lists_nodes and _are_ends_and_weight(lines, words):
            return BLANKS
    return best


def _evenness(rows: Iterable[list[str]]) -> float:
    """The share of the rows that have the commonest width above 1."""
    widths = Counter(map(len, rows))
    return max((count for width, count in widths.items() if width > 1), default=0) / max(widths.total(), 1)


def _are_aligned_names(lines: list[str], words: list[list[str]]) -> bool:
    """As in `New York  Los Angeles  5`."""
    has_long_names = any(len(row) > 3 and not any(map(is_number, row[:3])) for row in words)
    aligned = [re.split("  +", line.strip()) for line in lines]
    return has_long_names and _evenness(aligned) == 1 and aligned != words


def _are_decimal_commas(words: list[list[str]]) -> bool:
    """As in `a b 1,5`."""
    are_rows = all(len(row) > 2 or (len(row) == 2 and all(map(is_number, row))) for row in words)
    return are_rows and all(_DECIMAL_COMMA.fullmatch(word) for row in words for word in row if "," in word)


def _are_ends_and_weight(lines: list[str], words: list[list[str]]) -> bool:
    """Whether each line is two names and a number, parted by one blank and one tab."""
    if not all(len(row) == 3 and is_number(row[2]) for row in words):
        return False
    if all(len(cells_of(line, "\t")) > 2 for line in lines):
        return False
    # `ann<tab>Room 12` has two fields, unless names recur in the second place.
    is_tab_last = all(is_number(line.rpartition("\t")[2]) for line in lines)
    return is_tab_last or not {row[0] for row in words}.isdisjoint(row[1] for row in words)
