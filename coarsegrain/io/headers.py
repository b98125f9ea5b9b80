"""What the usual column names mean, and where a table's header and data begin."""

import re
from collections.abc import Sequence

from coarsegrain.io.cells import MISSING, is_number

Row = Sequence[str]
MOST_TITLES = 20

_AFFIX = r"(?:node|vertex|state|id|n|v|name|label|index|idx)*"
_ROLES = {
    "source": rf"{_AFFIX}(source|src|from|origin|orig|start|tail|sender|row){_AFFIX}",
    "target": rf"{_AFFIX}(target|tgt|trg|dst|dest|destination|to|end|head|receiver|recipient|col){_AFFIX}",
    "weight": r"(edge|link)?(weights?|wt|wgt)|w",
    "amount": r"values?|val|counts?|strength|rate|prob|probability|freq|frequency|flow|n|(combined)?score",
    "node": r"(node|vertex|state|cell|id|name|label|index)(s|id|name)?|group|cluster|community|type|mass",
    "not a weight": r".*(time(stamp)?|date|year|type|layer|colou?r|label)|ts?|(edge|link)?(id|key|index)",
}
_PAIRS = {("u", "v"), ("i", "j"), ("parent", "child"), ("citing", "cited"), ("pre", "post")}


def plain(name: str) -> str:
    """A column name without case, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w)\s*[(\[].*[)\]]$", "", name.strip()).casefold())


def with_role(header: Row, role: str) -> list[int]:
    return [index for index, name in enumerate(header) if re.fullmatch(_ROLES[role], plain(name))]


def end_columns(header: Row) -> tuple[int, int] | None:
    """The columns that are named as the two ends of an edge."""
    if len(header) > 200:
        return None
    sources, targets = with_role(header, "source"), with_role(header, "target")
    if sources and targets:
        # `Source` is likelier than `start`, which may be a date.
        words = [plain(name) for name in header]
        return (
            min(sources, key=lambda index: (words[index] != "source", "start" in words[index])),
            min(targets, key=lambda index: (words[index] != "target", "end" in words[index])),
        )
    for index, (first, second) in enumerate(zip(map(plain, header), map(plain, header[1:]), strict=False)):
        twins = (
            len(first) > 2
            and first[:-1] == second[:-1]
            and first[-1] + second[-1] in ("12", "ab", "ij", "uv")
        )
        if (first, second) in _PAIRS or (twins and first[:-1].isalpha()):
            return index, index + 1
    return None


def filled(row: Row) -> int:
    return sum(map(bool, row))


def find_start(rows: Sequence[Row], width: int, delimited: bool, header: bool | None) -> tuple[int, bool]:
    """The index of the table's first row, after any titles, and whether that row is a header."""
    numeric = _numeric_columns(rows[len(rows) // 2 :], width)
    for index, row in enumerate(rows[:MOST_TITLES] if header is not False else []):
        # Words above numbers cannot be data, so whatever stands above them is a title.
        is_clear = (
            len(row) == width and end_columns(row) and not any(is_number(row[each]) for each in numeric)
        )
        if (
            is_clear
            and numeric
            and _is_named_header(row, [other for other in rows[index + 1 :] if other != row], width)
        ):
            return index, True
    for index, row in enumerate(rows[:MOST_TITLES]):
        below = [other for other in rows[index + 1 :] if other != row]
        if header is not False and _is_named_header(row, below, width):
            return index, True
        if _is_data(row, below, width, numeric):
            break
    else:
        index = 0
    # Above the data may stand a header, and above that titles.
    headed = header is not False and index > 0 and _heads(rows[index - 1], width, numeric)
    index -= headed
    if not all(_is_title(row, delimited, headed) for row in rows[:index]):
        return 0, bool(header)
    return index, headed or bool(header)


def recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether one of the row's first two cells names a node further down."""
    return not {cell for cell in row[:2] if cell}.isdisjoint(cell for other in below for cell in other[:2])


def _numeric_columns(rows: Sequence[Row], width: int) -> list[int]:
    def is_numeric(index: int) -> bool:
        cells = [row[index] for row in rows[-50:] if len(row) == width and row[index].lower() not in MISSING]
        return bool(cells) and sum(map(is_number, cells)) > 0.7 * len(cells)

    return [index for index in range(min(width, 50)) if is_numeric(index)]


def _is_named_header(row: Row, below: Sequence[Row], width: int) -> bool:
    """By its words, or because it repeats the labels of the rows."""
    if not below:
        return bool(end_columns(row) and with_role(row, "source")) or (
            width > 2 and filled(row[1:]) == filled(row) == width - 1
        )
    labels, firsts = row[len(row) - width + 1 :], [other[0] for other in below]
    if width > 2 and len(row) in (width, width - 1) and len(set(labels)) == width - 1:
        cornered = len(row) < width or not is_number(row[0])
        matched = len(set(firsts)) == len(firsts) > 1 and set(firsts) <= set(labels)
        if cornered and matched and all(is_number(cell) or not cell for cell in below[0][1:50]):
            return len(row) == width or len(below) >= min(width - 1, 3)
    # pandas numbers the columns that have no names.
    if list(labels if row[0] == "" else row) == [str(index) for index in range(width - (row[0] == ""))]:
        return row[0] == "" or (width > 1 and not any(is_number(other[0]) for other in below))
    if ends := end_columns(row):
        words = {row[index] for index in ends}
        if with_role(row, "source") or len(row) == width:
            return not any(_resembles(cell, words) for other in below for cell in other if cell)
    is_known = all(with_role([cell], "node") or with_role([cell], "weight") for cell in row)
    return len(row) == width and is_known and not recurs(row, below)


def _resembles(cell: str, words: set[str]) -> bool:
    """node7 shows that node1 and node2 are names."""
    return cell in words or any(
        re.fullmatch(re.escape(word[:-1]) + r"(\d+|.)", cell) for word in words if _is_numbered(word)
    )


def _is_numbered(word: str) -> bool:
    return len(word) == 1 or (
        word[-1] in "12abijuvABIJUV" and not with_role([word], "source") and not with_role([word], "target")
    )


def _is_data(row: Row, below: Sequence[Row], width: int, numeric: list[int]) -> bool:
    if len(row) != width or filled(row) < min(width, 2):
        return recurs(row, below) and not (is_number(row[0]) and len(row) < width)
    if not numeric or (row[0] and recurs(row, below)):
        return True
    return any(
        is_number(row[index]) or (index > 0 and row[index].lower() in MISSING)
        for index in numeric[:1] + numeric[-1:]
    )


def _heads(row: Row, width: int, numeric: list[int]) -> bool:
    return len(row) == width and bool(numeric) and filled(row) >= max(width - 1, min(width, 2))


def _is_title(row: Row, delimited: bool, headed: bool) -> bool:
    """Anything else above the data is a ragged row."""
    if all(is_number(cell) for cell in row if cell):
        return False
    return headed or not delimited or filled(row) == 1 or any(" " in cell for cell in row)
