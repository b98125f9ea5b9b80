"""Columns of text or numbers, held by Arrow, and their conversion to names and numbers.

Arrays pass to and from Arrow as bare buffers, because its own conversions import pandas.
"""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from coarsegrain._util.arrow import pa, pc
from coarsegrain._util.errors import InputError
from coarsegrain._util.threads import parallel_map
from coarsegrain.io.checks import refuse_first, shown
from coarsegrain.io.names import numbered, objects, spelling
from coarsegrain.io.reading import Place
from coarsegrain.io.table import Table

Cells: TypeAlias = pa.ChunkedArray
TEXT = pa.large_string()
_WHOLE = r"^(0|-?[1-9]\d*)(\.\d+([eE][+-]?\d+)?)?$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"


def take(cells: Any, rows: np.ndarray) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer]))


def to_numpy(cells: pa.Array | Cells, dtype: Any) -> np.ndarray:
    """`cells` must have no nulls. Raises ArrowInvalid unless every one converts."""
    values = np.empty(len(cells), np.uint8 if dtype is bool else dtype)
    chunks = [chunk for chunk in getattr(cells, "chunks", [cells]) if len(chunk)]
    starts = np.cumsum([0, *map(len, chunks)])

    def convert(index: int) -> None:
        converted = chunks[index].cast(pa.from_numpy_dtype(values.dtype))
        values[starts[index] : starts[index + 1]] = np.from_dlpack(converted)

    parallel_map(convert, range(len(chunks)))
    return values.view(dtype)


def text_between(data: Any, offsets: np.ndarray) -> pa.Array:
    """The pieces of UTF-8 `data` between consecutive int64 offsets."""
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def text_cells(words: Sequence[Any]) -> Cells:
    """None becomes an empty cell."""
    encoded = [b"" if word is None else str(word).encode(errors="replace") for word in words]
    return joined([text_between(b"".join(encoded), np.cumsum([0, *map(len, encoded)], dtype=np.int64))])


def joined(parts: Sequence[pa.Array | Cells]) -> Cells:
    """One part under the other, as text unless all have one type or all are narrowed."""
    kinds = {part.type for part in parts}
    kind = pa.int64() if kinds == {pa.int32(), pa.int64()} else kinds.pop() if len(kinds) == 1 else TEXT
    chunks = [chunk.cast(kind) for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, kind)


def narrowed(chunk: pa.Array) -> pa.Array:
    """Text as integers, which take a third of the memory, if it can be had back letter for letter."""
    for kind in (pa.int32(), pa.int64()):
        try:
            chunk[:20].cast(kind)  # Arrow goes on after a failure, slowly
            whole = chunk.cast(kind)
        except pa.ArrowInvalid:
            continue
        return whole if not len(chunk) or _plainly_written(chunk) else chunk
    return chunk


def matching(cells: Cells, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(cells.cast(TEXT), pattern), bool)


def blank(cells: Cells) -> np.ndarray:
    if cells.type != TEXT:
        return to_numpy(cells.is_null(nan_is_null=True), bool)
    return to_numpy(pc.binary_length(pc.utf8_trim_whitespace(cells)), np.int64) == 0


def numbers(cells: Cells, place: Place, what: str = "weight", decimal: str | None = ".") -> np.ndarray:
    """float64. `decimal` is the mark; None has it worked out, and ';' too but with the comma favoured."""
    if cells.type != TEXT and not cells.null_count:
        return to_numpy(cells.cast(pa.float64(), safe=False), np.float64)
    if cells.type == TEXT and decimal not in (".", ","):
        _require_clear_mark(cells, place, decimal)
    if cells.type == TEXT and decimal != "," and (values := _floats(cells)) is not None:
        return values
    refuse_first(blank(cells), lambda row: f"{place(row)}: the {what} is empty; fill it in or remove the row")
    plain = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
    plain = pc.replace_substring_regex(plain, r"([\d.])[dD]([+-]?\d)", r"\1e\2")
    plain = _with_decimal_point(plain, place, decimal)
    if (values := _floats(plain)) is not None:
        return values
    # In a table 3/14 may be a date, and the numbered formats have their own way to write complex numbers.
    found = [_number(word, decimal == ".", what == "weight") for word in plain.to_pylist()]
    if None in found:
        row = found.index(None)
        raise InputError(f"{place(row)}: the {what} {shown(cells[row])} is not a number; correct it")
    return np.array(found)


def positions(cells: Cells, place: Place, count: int, first: int) -> np.ndarray:
    """Node numbers from `first`, as positions from 0."""
    values = to_numpy(cells, np.int32) if cells.type == pa.int32() else numbers(cells, place, "node number")
    refuse_first(
        (values < first) | (values >= first + count) | (values != values.round()),
        lambda row: (
            f"{place(row)}: node {shown(cells[row])} is not a whole number in the declared range {first} to "
            f"{first + count - 1}; correct the number or the declared size"
        ),
    )
    return np.subtract(values, first, out=values).astype(np.int32, copy=False)


def whole_numbers(cells: Cells) -> np.ndarray | None:
    """The cells as integers if that loses nothing: 7, 7.0 and 7.0e+00 do, but 007 and 7e0 do not."""
    if cells.type == TEXT:
        if not (matching(cells[:100], _WHOLE).all() and matching(cells, _WHOLE).all()):
            return None
        real = to_numpy(cells, np.float64)
        return real.astype(np.int64) if ((np.abs(real) < 2**53) & (real == real.round())).all() else None
    try:
        return None if cells.null_count else to_numpy(cells, np.int32 if cells.type == "int32" else np.int64)
    except pa.ArrowInvalid:
        return None


def named(columns: Sequence[Cells], place: Place, typed: bool = False) -> tuple[list[np.ndarray], np.ndarray]:
    """Each column as positions in one array of names, and that array.

    Integers are sorted and text comes in order of first appearance. `typed` text is taken as it stands.
    """
    if not (typed and any(column.type == TEXT for column in columns)):
        whole = [values for column in columns if (values := whole_numbers(column)) is not None]
        if len(whole) == len(columns):
            return numbered(whole)
    codes, firsts, spellings = zip(*parallel_map(_encoded, columns), strict=True)
    # Each column's distinct words, in the order in which a reader of the rows meets them.
    order = np.argsort(rows := np.concatenate(firsts), kind="stable")
    words = take(pa.concat_arrays(spellings), order)
    refuse_first(blank(words), lambda word: f"{place(rows[order[word]])}: a node name is empty; fill it in")
    merged = (words if typed else _tidied(words)).dictionary_encode()
    position = np.empty(len(order), np.int32)
    position[order] = to_numpy(merged.indices, np.int32)
    own = np.split(position, np.cumsum([len(each) for each in firsts[:-1]], dtype=int))
    return [each[code] for each, code in zip(own, codes, strict=True)], objects(merged.dictionary.to_pylist())


def as_text(cells: Cells) -> Cells:
    """A null becomes an empty cell."""
    return pc.fill_null(cells.cast(TEXT), text_cells([""])[0]) if cells.null_count else cells.cast(TEXT)


def _encoded(cells: Cells) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """A code for each cell, the row where each code first appears, and the text of each code.

    The cells are dealt into piles by their last two bytes, so that each pile's hash table fits the cache.
    One text may get several codes.
    """
    flat = pa.concat_arrays(as_text(cells).chunks)
    offsets, data = _buffers(flat)
    piles = np.zeros(len(flat), np.uint8)
    if len(data) > 1 << 21:
        piles = (data[offsets[1:] - 1] + 10 * data[offsets[1:] - 2]) % min(len(data) >> 20, 255)
    codes, firsts = np.empty(len(flat), np.int32), []
    words: list[pa.Array] = []
    for rows in np.split(np.argsort(piles, kind="stable"), np.cumsum(np.bincount(piles))[:-1]):
        pile = take(flat, rows).dictionary_encode()
        own = to_numpy(pile.indices, np.int32)
        codes[rows] = own + sum(len(each) for each in words)
        firsts.append(rows[np.flatnonzero(np.diff(np.maximum.accumulate(own), prepend=-1))])
        words.append(pile.dictionary)
    return codes, np.concatenate(firsts), pa.concat_arrays(words)


def _buffers(chunk: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of text."""
    _, offsets, data = chunk.buffers()
    return np.frombuffer(offsets, np.int64, len(chunk) + 1, chunk.offset * 8), np.frombuffer(data, np.uint8)


def _tidied(words: pa.Array) -> pa.Array:
    """Without padding, and with the first spelling of names that look the same."""
    words = pc.utf8_trim_whitespace(words)
    if pc.all(pc.string_is_ascii(words)).as_py():
        return words
    first: dict[str, str] = {}
    spellings = [first.setdefault(spelling(word), word) for word in words.to_pylist()]
    return text_cells(spellings).chunk(0)


def _floats(cells: Cells) -> np.ndarray | None:
    try:
        to_numpy(cells[:100], np.float64)
        return to_numpy(cells, np.float64)
    except pa.ArrowInvalid:
        return None


def _number(word: str, fractions: bool, is_weight: bool) -> complex | None:
    with suppress(ValueError, ZeroDivisionError):
        if fractions and "/" in word:
            return operator.truediv(*map(float, word.split("/", 1)))
        if is_weight and not fractions and re.search(r"\d[ij]\)?$", word):
            return complex(word.replace("i", "j"))
        return None if "_" in word else float(word.removesuffix("%")) / (100 if word.endswith("%") else 1)
    return None


def _require_clear_mark(cells: Cells, place: Place, decimal: str | None) -> None:
    """Whatever writes 980 without decimals would write 1.25, so 1.250 beside it may be 1250."""
    for mark in ".,":
        fits = rf"^[+-]?(\d{{0,3}}|[1-9]\d{{0,2}}[{mark}]\d{{3}})$"
        if matching(cells[:100], fits).all() and matching(cells, fits).all():
            is_padded = matching(cells, f"[{mark}]..0").any() and matching(cells, r"^-?[1-9]\d*$").any()
            is_usual = mark == "." and (decimal == ";" or matching(cells, r"^-?\d\d\d?$").any())
            refuse_first(
                matching(cells, f"[{mark}]") & (is_padded or is_usual), partial(_doubt, cells, place)
            )


def _doubt(cells: Cells, place: Place, row: int) -> str:
    cell = f"the {'comma' if ',' in str(cells[row]) else 'point'} in {shown(cells[row])}"
    return f"{place(row)}: {cell} may mark decimals or thousands; set load.decimal to ',' or '.'"


def _plainly_written(chunk: pa.Array) -> bool:
    """Whether integers have no plus sign, leading zero or hexadecimal prefix."""
    offsets, data = _buffers(chunk)
    odd = np.flatnonzero(data[offsets[:-1]] <= ord("0"))
    starts = offsets[odd][offsets[odd + 1] - offsets[odd] > 1]
    return bool(((data[starts] == ord("-")) & (data[starts + 1] != ord("0"))).all())


def _with_decimal_point(cells: Cells, place: Place, decimal: str | None) -> Cells:
    """Thousands separators go, and a decimal comma becomes a point."""
    cells = pc.replace_substring_regex(cells, r"\b[ '\x{2019}\x{a0}\x{202f}](\d{3})\b", r"\1")
    commas, points = matching(cells, r"^[^a-df-zA-DF-Z]*,"), matching(cells, r"\.")
    english, german = (matching(cells, _GROUPED % marks) for marks in ((",", r"\."), (r"\.", ",")))
    if decimal not in (".", ","):
        can_be_comma = (
            (commas.any() or matching(cells, r"\..*\.").any())
            and german[points].all()
            and not matching(cells, ",.*,").any()
        )
        is_doubtful = can_be_comma and english[commas].all() and decimal is None
        refuse_first(commas & is_doubtful, partial(_doubt, cells, place))
        decimal = "," if can_be_comma else "."
    refuse_first(
        points & ~german if decimal == "," else commas & ~english,
        lambda row: (
            f"{place(row)}: {shown(cells[row])} is not a number with the decimal mark '{decimal}'; "
            "write every number with that mark"
        ),
    )
    return pc.replace_substring(pc.replace_substring(cells, "." if decimal == "," else ",", ""), ",", ".")


def as_table(frame: Any) -> Table:
    """A DataFrame's columns."""
    columns = []
    for _, series in frame.items():
        try:
            columns.append(numbers_or_text(joined([pa.array(series, from_pandas=True)])))
        except (pa.ArrowException, OverflowError):  # tuples, or objects of several types
            columns.append(text_cells(series.astype(object).where(series.notna(), None)))
    return Table(columns, list(map(str, frame.columns)), lambda row: f"row {frame.index[row]}", typed=True)


def whole_table(found: Any) -> Table:
    """What a loader read, with an index of names as its first columns."""
    if isinstance(found, Table):
        return found
    is_named = any(found.index.names) or found.index.dtype.kind == "O"
    return as_table(found.reset_index(allow_duplicates=True) if is_named else found)


def numbers_or_text(column: Cells) -> Cells:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return column.cast(kind) if is_numeric else as_text(column.cast(kind))
