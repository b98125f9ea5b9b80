"""Lines of text cut into fields, a block at a time, for tables and for the numbered formats alike."""

import csv
import io
import re
from dataclasses import dataclass
from functools import partial

import numpy as np

from coarsegrain._util.arrow import pa, pc
from coarsegrain._util.errors import InputError
from coarsegrain._util.threads import parallel_map
from coarsegrain.io.checks import refuse_first, require_entries
from coarsegrain.io.reading import Place
from coarsegrain.io.source import Text
from coarsegrain.io.tables.cells import TEXT, Cells, joined, matching, narrowed, take, text_between, to_numpy

BLANKS = " "
"""As a separator, any run of spaces and tabs."""
_UNIT, _BREAK = "\x1f", "\x1e"
"""What parts the fields, and what stands for a newline within one, once the quotes are gone."""
_WORD = re.compile(r'"((?:[\\"]"|[^"])*)"(?!\S)|(\S+)')
_MEND = "mend it, copy the file again if it is cut short, or set load.format"


@dataclass(frozen=True, eq=False)
class Fields:
    columns: list[Cells]
    """The first fields of each line that has any. A short line has empty cells."""
    counts: np.ndarray
    """The number of fields in every line, empty ones too."""
    line: int
    """The number of the first line."""

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def place(self) -> Place:
        """It outlives the columns, so it does not hold them."""
        counts, line = self.counts, self.line
        return lambda row: f"line {line + np.flatnonzero(counts)[row]}"

    def require_widths(self, least: int, most: float, expected: str, advice: str = _MEND) -> None:
        """Refuse the first row with too few fields or too many. `expected` says how many it should have."""
        counts = self.counts

        def message(row: int) -> str:
            fields = "1 field" if counts[row] == 1 else f"{counts[row]} fields"
            return f"line {self.line + row}: the row has {fields} where {expected}; {advice}"

        refuse_first((counts > 0) & ((counts < least) | (counts > most)), message)


def cells_of(line: str, separator: str) -> list[str]:
    """The trimmed fields of one line, as `split` would find them."""
    if separator == BLANKS:
        return re.findall(r"[^\x00- ]+", line)
    return [cell.strip() for cell in line.split(separator)]


def split(text: Text, width: int | None, separator: str = BLANKS) -> Fields:
    """`width` columns; or, for None, one column of all the fields in order. Quotes mean nothing here."""
    # Small enough for the cache, yet with enough rows to be worth a call for each column.
    views = text.blocks(min(max(width or 0, 128) << 13, 1 << 26))
    blocks = [np.frombuffer(block, np.uint8) for block in views]
    require_entries(sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks))
    # Once it has freed this much, glibc keeps the scratch memory of a block for the next one.
    np.empty(30 << 20, np.uint8)
    parts = parallel_map(lambda block: _split(block, width, separator), blocks)
    columns = [joined([part[0][index] for part in parts]) for index in range(width or 1)]
    if separator == _UNIT and text.holds(_BREAK):
        columns = [pc.replace_substring(each.cast(TEXT), _BREAK, "\n") for each in columns]
    return Fields(columns, np.concatenate([np.empty(0, np.uint8), *(part[1] for part in parts)]), text.line)


def unquoted(text: Text, separator: str) -> tuple[Text, str]:
    """The same fields on the same lines without their quotes, and the separator that parts them then."""
    if not text.holds('"'):
        return text, separator
    gap = r" \t\n" if separator == BLANKS else rf"\x{ord(separator):02x}\n"
    # Where no quoted field holds a separator, a quote or a newline, it is enough to delete the quotes.
    quoted = rf' *"[^"{gap}]+" *' if separator == BLANKS else rf' *"[^"{gap}]*" *'
    needless = rf'^(({quoted}|[^"{gap}]*)[{gap}])*$'
    whole = text_between(text.data, np.array([text.start, len(text.data)], np.int64))
    if matching(whole, needless).all():
        return Text(text.data[text.start :].replace(b'"', b""), 0, text.line), separator
    lines = io.StringIO(text.data[text.start :].decode(), "\n").readlines()
    parse = partial(csv.reader, delimiter=separator, skipinitialspace=True)
    reader = parse(lines)
    plain, done = io.BytesIO(), 0
    try:
        for row in map(_words, lines) if separator == BLANKS else reader:
            span, joint = max(reader.line_num - done, 1), _UNIT.join(row)
            if "\n" in joint:  # which may be the rest of the file, after a stray quote
                next(parse(lines[done : done + span], strict=True))
            plain.write((joint.replace("\n", _BREAK) + "\n" * span).encode())
            done += span
    except csv.Error as fault:
        raise InputError(
            f"line {text.line + done}: a double quote is not closed ({fault}); "
            "close it, and write a quote within a quoted name as two"
        ) from None
    return Text(plain.getvalue(), 0, text.line), _UNIT


def _words(line: str) -> list[str]:
    return [bare or quoted.replace('""', '"').replace('\\"', '"') for quoted, bare in _WORD.findall(line)]


def _split(block: np.ndarray, width: int | None, separator: str) -> tuple[list[pa.Array], np.ndarray]:
    """The columns of a block of bytes that ends in a newline, and the number of fields in each line."""
    is_line_end = block == ord("\n")
    bounds = _field_bounds(block, is_line_end, separator)
    # Fields and gaps alternate, so field k is piece 2 k. The last piece is empty, and fills short lines.
    pieces = text_between(block, np.append(bounds, [len(block)] * 2))
    stops, empty_piece = bounds[1::2], len(bounds)
    if width and _are_full_lines(block, is_line_end, stops, width, separator):
        counts = np.full(len(stops) // width, width)
        wanted = [np.arange(2 * index, len(bounds), 2 * width) for index in range(width)]
    else:
        line_ends = np.flatnonzero(is_line_end)
        counts = np.diff(np.searchsorted(stops, line_ends, "right"), prepend=0)
        firsts = np.cumsum(counts) - counts
        if separator != BLANKS:
            # Empty fields past the width do not count, and a line of nothing else is no row.
            lines = pc.utf8_rtrim(text_between(block, np.append(0, line_ends + 1)), " \t\n" + separator)
            used = to_numpy(pc.count_substring(lines, separator), np.int32) + 1
            counts = np.minimum(counts, np.maximum(used, width or 0))
            counts[~matching(lines, "(?s).")] = 0
        firsts, filled = firsts[counts > 0], counts[counts > 0]
        wanted = [np.where(index < filled, 2 * (firsts + index), empty_piece) for index in range(width or 0)]
    columns = [take(pieces, each) for each in wanted or [np.arange(0, len(bounds), 2)]]
    if separator != BLANKS and (block == ord(" ")).any():
        columns = list(map(pc.ascii_trim_whitespace, columns))
    return list(map(narrowed, columns)), counts.astype(np.min_scalar_type(counts.max()))


def _field_bounds(block: np.ndarray, is_line_end: np.ndarray, separator: str) -> np.ndarray:
    """The start and the stop of each field, in turn."""
    if separator == BLANKS:
        return np.flatnonzero(np.diff(block > ord(" "), prepend=False))
    stops = np.flatnonzero(is_line_end | (block == ord(separator)))
    bounds = np.zeros(2 * len(stops), np.int64)
    bounds[1::2] = stops
    bounds[2::2] = stops[:-1] + 1
    return bounds


def _are_full_lines(
    block: np.ndarray, is_line_end: np.ndarray, stops: np.ndarray, width: int, separator: str
) -> bool:
    """Whether every line has `width` fields, and something in the last. This is the usual, fast case."""
    if len(stops) != width * np.count_nonzero(is_line_end):
        return False
    last_stops = stops[width - 1 :: width]
    last_bytes = block[last_stops - 1]
    return bool(
        is_line_end[last_stops].all() and ((last_bytes > ord(" ")) & (last_bytes != ord(separator))).all()
    )
