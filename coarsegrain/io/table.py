"""A table of cells, whatever it was read from: what its column names mean, and where its data begin."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, permutations
from typing import Any

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.reading import Place
from coarsegrain.io.source import Column

Row = Sequence[str]
MOST_TITLES = 20
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "\\n", "?", "-"}
NUMBER = r"(?i)^[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_UNIX_TIME = r"([5-9]\d{8}|[12]\d{9})(\.\d*)?|1(\d{3}){4,6}(\.0)?|1\.\d+e\+?(0?9|12)"
STAMP = rf"{_UNIX_TIME}|\d{{1,4}}([-/.]\d\d?[-/.]\d{{1,4}}([ T_].*)?|:\d\d(:\d\d.*)?)"
"""What can be nothing but a time."""
DATE = r"(19|20)\d\d((0\d|1[012])([0-3]\d(\d{4}|\d{6})?)?)?(\.0)?"
"""A year, or a date without separators, which may also be an amount."""

_AFFIX = r"(?:node|vertex|state|id|n|v|name|label|index|idx)*"
_WHEN = r"(date)?time(stamp|step)?|date|year|month|week|day|hour|frame|step|epoch|period|ts?|when|created.*"
_ROLES = {
    "source": rf"{_AFFIX}(source|src|from|origin|orig|start|tail|sender|row){_AFFIX}",
    "target": rf"{_AFFIX}(target|tgt|trg|dst|dest|destination|to|end|head|receiver|recipient|col){_AFFIX}",
    "weight": r"(edge|link)?(weights?|wt|wgt)|w",
    "amount": r"values?|val|counts?|strength|rate|rating|prob(ability)?|freq(uency)?|flow|n|(combined)?score",
    "node": r"(node|vertex|state|cell|id|name|label|index)(s|id|name)?|group|cluster|community|type|mass",
    "key": r"(node|vertex|state|cell)s?(id|name|index)?|id|name|index",
    "row": rf"|unnamed0|(edge|link|row|record)?(id|index|no|nr|num|number)|row|{_WHEN}",
    "not a weight": rf".*(time|stamp|date|year|type|layer|colou?r|label|...id|index)"
    rf"|slice|snapshot|relation|network|(edge)?key|id|no|row|{_WHEN}",
    "duration": r"(milli)?(seconds|secs?|ms|minutes|hours|days)|tick|round|wave|season|iter(ation)?|yr"
    r"|.*(time|stamp|elapsed|unix|epoch).*|(date|frame|step|day|week|month|year).+|.*edat"
    r"|ts?(start|end|m?s|sec)|[er]id|unnamed\d+|seq",
    "relation": r"(relation(ship)?|layer|network|predicate|slice|snapshot)(id|type|name)?",
    "actor": r"(node|vertex|user|person|customer|author|actor|member|giver|from|source|[aiu])(id)?\d?",
    "thing": r"(item|movie|film|product|paper|article|book|song|track|page|doc|document|word|term|tag|event"
    r"|group|project|course|venue|business|game|post|job|drug|disease|plant|site"
    r"|store|shop|club|bill|sample|org|album|topic|skill|hotel|restaurant)s?(id|idx|index|no)?",
}
_PAIR = re.compile(r"u v|i j|(\D{2,})(1 \1[2]|a \1b|i \1j|u \1v)|\w+ (alter|friend|neighbou?r|partner)(id)?")
_ARROWS = (
    r"(\w{3,})(er|or|ing) \1(ed|ee|ing)|parent child|pre post|sender re(ceiver|cipient)|regulator target"
    "|predator prey|winner loser|exporter importer|lender borrower|predecessor successor|upstream downstream"
)
"""Pairs of words that make an edge an arc from the first to the second."""


def is_number(word: str) -> bool:
    """Whether a person would take it for one, in any convention."""
    if word.isidentifier() or word.replace(".", "", 1).isdecimal():  # most words, and far faster
        return not word.isidentifier() or word.lower() in ("nan", "inf", "infinity")
    word = re.sub(r"(?<=\d)[,.' \xa0\u202f](?=\d{3}\b)|^[$€£]|\s?%$|/\d+$", "", word.strip())
    word = re.sub(r"(?<=\d)[dD](?=[+-]\d)", "e", word).replace(",", ".").replace("\u2212", "-")
    return bool(re.match(NUMBER, word) or re.fullmatch(r"\(?-?\d[\d.e+-]*(j|[+-][\d.e-]+i)\)?", word))


def mostly_numbers(words: Sequence[str]) -> bool:
    """Mostly, so that one bad cell is reported instead of turning a weight into a label."""
    words = [word for word in words if word.lower() not in MISSING]
    return bool(words) and sum(map(is_number, words)) >= 0.5 * len(words)


def plain(name: str) -> str:
    """A column name without case, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w)\s*[(\[].*[)\]]$", "", name.strip()).casefold())


def with_role(header: Row, role: str) -> list[int]:
    return [index for index, name in enumerate(header) if re.fullmatch(_ROLES[role], plain(name))]


def end_columns(header: Row) -> tuple[int, int] | None:
    """The columns that are named as the two ends of an edge."""
    if len(header) > 200:
        return None
    words = [plain(name) for name in header]
    sources, targets = with_role(header, "source"), with_role(header, "target")
    if (ends := arc_columns(header)) and "source" not in words:
        return ends
    if sources and targets:
        # `Source` is likelier than `start`, which may be a date, and than `row`.
        return (
            min(
                sources,
                key=lambda index: (words[index] != "source", words[index] == "row", "start" in words[index]),
            ),
            min(targets, key=lambda index: (words[index] != "target", "end" in words[index])),
        )
    for index, (first, second) in enumerate(pairwise(words[:20])):
        # Beside state1 and state2, a state3 shows that they label a matrix.
        if _PAIR.fullmatch(f"{first} {second}") and first[:-1] + "3" not in words:
            return index, index + 1
    return None


def arc_columns(header: Row) -> tuple[int, int] | None:
    """The columns whose names say which way the edges run."""
    words = [
        re.sub("(paper|patent|user|node|synaptic)?(id|name|doi|pmid)?$", "", plain(name))
        for name in header[:20]
    ]
    pairs = permutations(range(len(words)), 2)
    return next(((i, j) for i, j in pairs if re.fullmatch(_ARROWS, f"{words[i]} {words[j]}")), None)


def find_start(rows: Sequence[Row], delimited: bool, header: bool | None) -> tuple[int, bool, int]:
    """The index of the table's first row, after any titles; whether that row is a header; and the width."""
    # Titles stand at the top, so the later rows count twice.
    late = rows[len(rows) // 2 :]
    width = Counter(map(len, [*late, *rows])).most_common(1)[0][0]
    if len(rows) == 2 and _recurs(rows[0], late):
        width = max(map(len, rows))
    columns = zip(*(row[:50] for row in late[-50:] if len(row) == width), strict=True)
    numeric = [index for index, cells in enumerate(columns) if mostly_numbers(cells)]
    top = list(enumerate(rows[:MOST_TITLES]))
    start = next((index for index, row in top if _is_data(row, rows[index + 1 :], width, numeric)), 0)
    for index, row in top if header is not False else []:
        # Words above numbers cannot be data, so whatever stands above such a header is a title.
        is_clear = numeric and len(row) == width and not any(is_number(row[each]) for each in numeric)
        is_usual = {"source", "target"} <= set(map(plain, row)) and not _recurs(row, rows[:index])
        below = [other for other in rows[index + 1 :] if other != row]
        may_be = index <= start or ((is_clear or is_usual) and not _recurs(rows[start], below))
        if (
            may_be
            and _names_columns(row, below, width)
            or index <= start
            and _labels_matrix(row, below, width)
        ):
            return index, True, width
    # Above the data may stand a header in other words, and above that titles.
    above = rows[start - 1] if start and numeric and header is not False else []
    headed = len(above) == width and _filled(above) >= max(width - 1, min(width, 2))
    if not all(_is_title(row, delimited and not headed) for row in rows[: start - headed]):
        return 0, bool(header), width
    return start - headed, headed or bool(header), width


def fitted(header: list[str], rows: Sequence[Row], width: int) -> list[str]:
    """The header without empty cells past the `width` of the rows, and with one for R's row names."""
    if len(header) != width - 1 or not any(row[-1] for row in rows):
        return header if any(header[width:]) else header[:width]
    firsts = [row[0] for row in rows]
    is_counted = counts_rows(firsts)
    # Under two names, `1 a 2.5` is an edge with a weight that the header forgot.
    is_counted &= width > 3 or (width == 3 and all(len(set(map(is_number, row[1:]))) == 1 for row in rows))
    return ["", *header] if is_counted or set(firsts) <= set(header) else header


def counts_rows(cells: Row) -> bool:
    return any(list(cells) == [str(first + row) for row in range(len(cells))] for first in (0, 1))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether one of the row's first two cells names a node further down."""
    return not {cell for cell in row[:2] if cell}.isdisjoint(cell for other in below for cell in other[:2])


def _names_columns(row: Row, below: Sequence[Row], width: int) -> bool:
    """By the usual words, unless nodes are called so too: node7 shows that node1 and node2 are names."""
    if not (ends := end_columns(row)):
        is_known = all(with_role([cell], "node") or with_role([cell], "weight") for cell in row)
        return bool(below) and len(row) == width and is_known and not _recurs(row, below)
    words, cells = {row[index] for index in ends}, {cell for other in below for cell in other}
    if with_role(row, "source") or (len(row[ends[0]]) > 2 and len(row[ends[0]]) != len(row[ends[1]])):
        return words.isdisjoint(cells)
    alike = re.compile(re.escape(row[ends[0]][:-1]) + r"(\d+|.)")
    return bool(below) and len(row) == width and not any(map(alike.fullmatch, cells))


def _labels_matrix(row: Row, below: Sequence[Row], width: int) -> bool:
    """By repeating the labels of the rows, or by numbering the columns as pandas does."""
    if not below:
        return width > 2 and not row[0] and all(row[1:])
    if list(row[not row[0] :]) == [str(index) for index in range(width - (not row[0]))]:
        return not row[0] or (width > 1 and not any(is_number(other[0]) for other in below))
    labels, firsts = set(row[1 - width :]), {other[0] for other in below}
    has_corner = len(row) == width and not is_number(row[0])
    return (
        (has_corner or (len(row) == width - 1 and len(below) >= min(width - 1, 3)))
        and len(labels) == width - 1 > 1
        and len(firsts) == len(below) > 1
        and (firsts <= labels or (has_corner and width > 3 and all(map(is_number, firsts))))
        and all(is_number(cell) or not cell for cell in below[0][1:50])
    )


def _is_data(row: Row, below: Sequence[Row], width: int, numeric: list[int]) -> bool:
    if len(row) != width or _filled(row) < min(width, 2):
        return _recurs(row, below) and not (is_number(row[0]) and len(row) < width)
    if not numeric or (row[0] and _recurs(row, below)):
        return True
    outer = numeric[0], numeric[-1]
    return any(is_number(row[index]) or (index > 0 and row[index].lower() in MISSING) for index in outer)


def _is_title(row: Row, strict: bool) -> bool:
    """Anything else above the data is a ragged row."""
    is_prose = _filled(row) == 1 or any(" " in cell for cell in row)
    return not all(is_number(cell) for cell in row if cell) and (is_prose or not strict)


def sample(cells: Any) -> list[str]:
    return ["" if value is None else str(value).strip() for value in cells[:200].to_pylist()]


@dataclass(frozen=True, eq=False)
class Table:
    columns: list[Any]
    """Arrow's chunked arrays. Arrow takes long to import, so only `cells` does."""
    header: list[str] | None
    place: Place
    decimal: str | None = None
    """As `cells.numbers` takes it."""
    typed: bool = False
    """The columns came with types, so text is not to be trimmed or read as integers."""
    remarks: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def title(self, index: int) -> str | int:
        """The column's name, or else its number from 1."""
        return self.header[index] if self.header and self.header[index] else index + 1

    def is_numeric(self, index: int) -> bool:
        return mostly_numbers(sample(self.columns[index]))

    def first_row(self) -> list[str]:
        return [sample(cells[:1])[0] for cells in self.columns]

    def without_first_row(self) -> "Table":
        columns = [cells[1:] for cells in self.columns]
        return replace(self, columns=columns, place=lambda row: self.place(row + 1))

    def find(self, wanted: Column, option: str) -> int:
        word, header = str(wanted).strip(), self.header or []
        for spelling in (str, str.casefold, plain):
            if spelling(word) and spelling(word) in (names := list(map(spelling, header))):
                return names.index(spelling(word))
        if re.fullmatch("[0-9]{1,9}", word) and 1 <= int(word) <= len(self.columns):
            return int(word) - 1
        named = f"{choices(header)}, or " if header else ""
        raise InputError(
            f"there is no column {shown(wanted)}; "
            f"set {option} from {named}the numbers 1 to {len(self.columns)}"
        )
