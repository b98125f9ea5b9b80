"""Works out from the first lines how a text table is written."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.cells import is_number
from coarsegrain.io.headers import MOST_TITLES, end_columns, filled, find_start, recurs
from coarsegrain.io.options import TableOptions
from coarsegrain.io.reading import shown
from coarsegrain.io.source import Text

SAMPLE_LINES = 200
SAMPLE_BYTES = 1 << 18
BLANKS = " "
_SEPARATORS = "\t;,|"
_WORD = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^\x00- ])+')


@dataclass(frozen=True)
class Dialect:
    """How the rows of a table are written. With it, any run of whole lines can be parsed alone."""

    separator: str
    """A space stands for any run of blanks."""
    width: int
    header: list[str] | None = None
    comment: bytes | None = None
    """A regular expression for a comment, from the newline before it."""
    marks: str = ""
    """The characters that can begin a comment."""
    remarks: str = ""
    """The comments and titles above the data."""


def sniff(text: Text, options: TableOptions) -> tuple[Dialect, Text]:
    """The dialect, and the text from the first row of data."""
    marks = "#%" if options.comments is None else options.comments
    separator = options.separator
    if hint := re.match(rb'"?sep=([ -~\t])"?[ \t,;]*\n', text.data[text.start : text.start + 80]):
        separator, text = separator or hint[1].decode(), text.next()
    lines = _sample(text, marks)
    solid = [line for line, _ in lines if not _is_marked(line, marks)] or [line for line, _ in lines]
    separator = separator or _separator(solid)
    comment = _comment_pattern(text, solid, separator, marks, tags=options.comments is None)
    lines = [(line, at) for line, at in lines if not (comment and re.match(comment, b"\n" + line.encode()))]
    parsed = [(row, at) for row, at in _sample_rows(lines, separator) if filled(row)]
    if not parsed:
        raise InputError("the file holds no rows of data; check the step that wrote it")
    rows = [row for row, _ in parsed]
    # Titles stand at the top, so the later rows count twice.
    width = Counter(map(len, rows[len(rows) // 2 :] + rows)).most_common(1)[0][0]
    if len(rows) == 2 and (len(rows[0]) < len(rows[1]) or recurs(rows[0], rows[1:])):
        width = max(map(len, rows))
    first, headed = find_start(rows, width, separator != BLANKS, options.header)
    if first + headed == len(rows):
        raise InputError("the file has a header and no rows of data; check the step that wrote it")
    if first:
        note(
            f"Line {parsed[0][1].line}, {shown(' '.join(rows[0]).strip())}, was taken for a title and "
            "skipped."
        )
    body = parsed[first + headed][1]
    remarks = text.data[text.start : parsed[first][1].start].decode()
    header = rows[first] if headed else _commented_header(remarks, separator, width, marks, options)
    if header is not None:
        header = _fitted(header, rows[first + headed :], width)
        width = len(header)
    if headed:
        body = _without_repeats(body, parsed[first][1])
    return Dialect(separator, width, header, comment, marks, remarks), body


def records(text: Text, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and cells of each row that is not empty. Slow, and lenient about padding."""
    raw: list[str] = []

    def lines() -> Iterator[str]:
        start = text.start
        while start < len(text.data):
            stop = text.data.index(b"\n", start) + 1
            raw.append(text.data[start:stop].decode())
            yield raw[-1]
            start = stop

    line = text.line
    try:
        for row in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
            if len(raw) > 1 or (row and "\n" in row[-1]):
                next(csv.reader(raw, delimiter=separator, skipinitialspace=True, strict=True))
            if "".join(row).strip():
                yield line, row
            line += len(raw)
            raw.clear()
    except csv.Error:
        raise InputError(
            f"line {line}: a double quote is not closed, or a cell is over {csv.field_size_limit():,} "
            "characters; "
            "close the quote, and write a quote within a quoted name as two"
        ) from None


def _sample(text: Text, marks: str) -> list[tuple[str, Text]]:
    """The first lines that are not empty."""
    lines: list[tuple[str, Text]] = []
    rows = size = 0
    first = re.compile(rb"[^\x00- ]|\Z").search(text.data, text.start)
    offset = max(text.data.rfind(b"\n", text.start, first.start() if first else None) + 1, text.start)
    text = Text(text.data, offset, text.line + text.data.count(b"\n", text.start, offset))
    for line, at in islice(text.lines(), 500 * SAMPLE_LINES):
        if line.strip():
            lines.append((line, at))
            rows, size = rows + (not _is_marked(line, marks)), size + len(line)
        if rows >= SAMPLE_LINES or (size > SAMPLE_BYTES and rows >= 8):
            break
    if not lines:
        raise InputError("the file holds nothing but blank lines; check the step that wrote it")
    return lines


def _sample_rows(lines: list[tuple[str, Text]], separator: str) -> Iterator[tuple[list[str], Text]]:
    """A quoted cell may span lines."""
    if separator == BLANKS:
        yield from ((_cells(line, separator), at) for line, at in lines)
        return
    reader = csv.reader((line + "\n" for line, _ in lines), delimiter=separator, skipinitialspace=True)
    used = 0
    try:
        for row in reader:
            yield [cell.strip() for cell in row], lines[used][1]
            used = reader.line_num
    except csv.Error:
        yield _cells(lines[used][0], separator), lines[used][1]


def _is_marked(line: str, marks: str) -> bool:
    return line.lstrip()[0] in marks


def _cells(line: str, separator: str) -> list[str]:
    if separator != BLANKS:
        return [cell.strip() for cell in re.sub(r'(?:"[^"]*")+', "quoted", line).split(separator)]
    line = re.sub(r"\s[#%](\s.*)?$", "", line)
    words = _WORD.findall(line) if '"' in line else re.findall(r"[^\x00- ]+", line)
    return [re.sub(r'["\\]"', '"', re.sub('^"(.*)"$', r"\1", word)) for word in words]


def _separator(lines: list[str]) -> str:
    """The first of tab, semicolon, comma and bar that most lines have, unless blanks explain them better."""
    lines = [line for line in lines if line.strip(_SEPARATORS + ' "')] or lines
    lines = lines[min(len(lines) // 4, MOST_TITLES) :]

    def fit(separator: str) -> tuple[float, float]:
        widths = Counter(len(_cells(line, separator)) for line in lines)
        return 1 - widths.pop(1, 0) / len(lines), max(widths.values(), default=0) / len(lines)

    best = max(_SEPARATORS, key=fit)
    present, even = fit(best)
    if present < 0.5 or (present < 0.8 and fit(BLANKS)[1] == 1):
        return BLANKS
    words = [_cells(line, BLANKS) for line in lines]
    if best == ",":
        commas = [[word for word in row if "," in word] for row in words]
        decimals = all(
            re.fullmatch(r"[+-]?[\d.]+,\d+([eE][+-]?\d+)?", word) for row in commas for word in row
        )
        return BLANKS if decimals and min(map(len, words)) > 2 else best
    if best == "\t" and fit(BLANKS)[1] == 1:
        hidden = all(
            len(row) > filled(_cells(line, best)) and all(map(is_number, row))
            for row, line in zip(words, lines, strict=True)
        )
        padded = even < 1 and (
            present < 1
            or not any(" " in line.strip() for line in lines)
            or all(is_number(row[0]) for row in words)
        )
        return BLANKS if hidden or padded else best
    return best


def _comment_pattern(text: Text, solid: list[str], separator: str, marks: str, tags: bool) -> bytes | None:
    """With `tags`, a line such as `#python,#numpy` is a row if the table can hold such names."""
    if not marks:
        return None
    mark, gap = (
        b"[%s]" % re.escape(marks).encode(),
        rb"[ \t]" if separator == BLANKS else re.escape(separator).encode(),
    )
    if tags and not is_number((_cells(solid[-1], separator) or [""])[0]):
        name = rb"[^\s#%%%s][^\s%s]*[ ]*" % (gap.strip(b"[]"), gap.strip(b"[]"))
        is_named = separator != BLANKS or all(re.match(r"[#%]\w", line) for line in solid)
        if is_named or (text.holds(b"#") and re.search(rb"(?m)^[^#%\n]\S*[ \t]+#\w", text.data)):
            return rb"\n[ \t]*%s(?!%s%s)[^\n]*" % (mark, name, gap)
    return rb"\n[ \t]*%s[^\n]*" % mark


def _commented_header(
    remarks: str, separator: str, width: int, marks: str, options: TableOptions
) -> list[str] | None:
    """NumPy and SNAP name the columns in the last comment."""
    last = remarks.rstrip().rpartition("\n")[2].strip().lstrip(marks)
    names = _cells(last, separator)
    is_header = options.header is None and len(names) == width and end_columns(names)
    return names if is_header else None


def _fitted(header: list[str], rows: list[list[str]], width: int) -> list[str]:
    """R leaves the column of row names out of the header, and some tools end each row with a separator."""
    if len(header) >= width:
        return header
    if not any(cell for row in rows for cell in row[len(header) :]):
        return header
    firsts = [row[0] for row in rows]
    is_counted = len(header) > 1 and firsts == [str(number + 1) for number in range(len(rows))]
    is_counted = is_counted and (
        len(header) > 2 or not all(is_number(row[-1]) and not is_number(row[1]) for row in rows)
    )
    return (
        ["", *header] if len(header) == width - 1 and (is_counted or set(firsts) <= set(header)) else header
    )


def _without_repeats(body: Text, header: Text) -> Text:
    """Files that were joined end to end repeat their header."""
    line = header.data[header.start : header.next().start]
    if not body.holds(b"\n" + line) or all(map(is_number, re.split(r"[\s,;|]+", line.decode().strip()))):
        return body
    return body.replaced(rb"\n%s(?=\n)" % re.escape(line[:-1]), b"\n")
