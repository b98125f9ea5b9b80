"""Columns of text or numbers, held by Arrow, and their conversion to names and numbers.

Arrays pass to and from Arrow as bare buffers, because its own conversions import pandas.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coarsegrain.core.errors import InputError
from coarsegrain.core.threads import parallel_map
from coarsegrain.io.names import numbered, objects
from coarsegrain.io.reading import Place, shown

Cells: TypeAlias = pa.ChunkedArray
TEXT = pa.large_string()
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "\\n", "?", "-"}
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_WHOLE = r"^-?(0|[1-9]\d*)(\.\d+([eE][+-]?\d+)?)?$"
_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"


def to_arrow(values: np.ndarray) -> pa.Array:
    if values.dtype == bool:
        return to_arrow(values.view(np.uint8)).cast(pa.bool_())
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(values: pa.Array | Cells, dtype: Any) -> np.ndarray:
    """`values` must have no nulls."""
    kind = np.dtype(np.uint8 if dtype is bool else dtype)
    chunks = _chunks(values.cast(pa.from_numpy_dtype(kind)))
    parts = [
        np.frombuffer(each.buffers()[1], kind, len(each), each.offset * kind.itemsize) for each in chunks
    ]
    return (parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, kind), *parts])).view(dtype)


def text_between(data: Any, offsets: np.ndarray) -> pa.Array:
    """The pieces of UTF-8 `data` between consecutive int64 offsets."""
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def text_cells(words: Sequence[str]) -> Cells:
    encoded = [word.encode(errors="replace") for word in words]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    return pa.chunked_array([text_between(b"".join(encoded), offsets)])


def joined(columns: Sequence[Cells]) -> Cells:
    """One column under the other, as text unless all have one type."""
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(TEXT) for column in columns]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)


def narrowed(chunk: pa.Array) -> pa.Array:
    """Text as int32, which takes a third of the memory, if it can be had back letter for letter."""
    try:
        chunk[:20].cast(pa.int32())
        whole = chunk.cast(pa.int32())
    except pa.ArrowInvalid:
        return chunk
    return whole if not len(chunk) or _plainly_written(chunk) else chunk


def stacked(chunks: Sequence[pa.Array]) -> Cells:
    """One column from its blocks, some of which may be narrowed."""
    kind = pa.int32() if chunks and all(chunk.type != TEXT for chunk in chunks) else TEXT
    return pa.chunked_array([chunk.cast(kind) for chunk in chunks], kind)


def matching(cells: Cells, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(cells.cast(TEXT), pattern), bool)


def blank(cells: Cells) -> np.ndarray:
    if cells.type != TEXT:
        return to_numpy(cells.is_null(nan_is_null=True), bool)
    return to_numpy(pc.binary_length(pc.utf8_trim_whitespace(cells)), np.int64) == 0


def is_number(word: str) -> bool:
    """Whether a person would take it for one, in any convention."""
    word = re.sub(r"(?<=\d)[,.' \xa0\u202f](?=\d)", "", word.strip().replace("\u2212", "-"))
    return bool(re.match(_NUMBER, re.sub(r"(?<=\d)[dD](?=[+-]\d)", "e", word)))


def numbers(cells: Cells, place: Place, what: str = "weight", decimal: str | None = ".") -> np.ndarray:
    """float64. `decimal` is the mark; None has it worked out, and ';' too but with the comma favoured."""
    if cells.type != TEXT:
        if cells.null_count:
            raise _not_a_number("", place(int(to_numpy(cells.is_null(), bool).argmax())), what)
        if not _is_numeric(cells.type):
            return numbers(cells.cast(TEXT), place, what, decimal)
        return to_numpy(cells.cast(pa.float64(), safe=False), np.float64)
    if decimal != "," and (values := _cast(cells, np.float64)) is not None:
        return values
    plain = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
    plain = _with_decimal_point(
        pc.replace_substring_regex(plain, r"([\d.])[dD]([+-]?\d)", r"\1e\2"), place, decimal
    )
    if (values := _cast(plain, np.float64)) is None:
        row = int(matching(plain, _NUMBER).argmin())
        raise _not_a_number(cells[row].as_py().strip(), place(row), what)
    return values


def integers(cells: Cells, place: Place, what: str) -> np.ndarray:
    """Of text, narrowed or not."""
    if cells.type != TEXT:
        return to_numpy(cells, np.int32)
    if (values := _cast(cells, np.int64)) is not None:
        return values
    real = numbers(cells, place, what)
    if not (whole := (np.abs(real) < 2**53) & (real == np.rint(real))).all():
        row = int(whole.argmin())
        raise InputError(
            f"{place(row)}: the {what} {shown(cells[row])} is not a whole number in range; correct it"
        )
    return real.astype(np.int64)


def positions(cells: Cells, place: Place, count: int, first: int) -> np.ndarray:
    """Node numbers from `first`, as positions from 0."""
    values = integers(cells, place, "node number")
    if len(values) and (values.min() < first or int(values.max()) >= first + count):
        row = int(((values < first) | (values.astype(np.int64) >= first + count)).argmax())
        raise InputError(
            f"{place(row)}: node {values[row]} is outside the declared range {first} to {first + count - 1}; "
            "correct the number or the declared size"
        )
    return np.subtract(values, first, dtype=np.int32, casting="unsafe")


def whole_numbers(cells: Cells) -> np.ndarray | None:
    """The cells as integers if that loses nothing: 7, 7.0 and 7.0e+00 do, but 007 and 7e0 do not."""
    if cells.type != TEXT:
        if cells.null_count or not _is_numeric(cells.type):
            return None
        return to_numpy(cells, np.int32) if cells.type == pa.int32() else _cast(cells, np.int64)
    if (values := _cast(cells, np.int64, _plainly_written)) is not None:
        return values
    if not matching(pc.utf8_trim_whitespace(cells[:100]), _WHOLE).all():
        return None
    cells = pc.utf8_trim_whitespace(cells)
    if (values := _cast(cells, np.int64, _plainly_written)) is not None:
        return values
    if not matching(cells, _WHOLE).all() or matching(cells, "^-0$").any():
        return None
    real = to_numpy(cells, np.float64)
    return real.astype(np.int64) if ((np.abs(real) < 2**53) & (real == np.rint(real))).all() else None


def named(columns: Sequence[Cells], place: Place, typed: bool = False) -> tuple[list[np.ndarray], np.ndarray]:
    """Each column as positions in one array of names, and that array.

    Integers are sorted and text comes in order of first appearance. `typed` text is taken as it stands.
    """
    if not (typed and any(column.type == TEXT for column in columns)):
        whole = [values for column in columns if (values := whole_numbers(column)) is not None]
        if len(whole) == len(columns):
            return numbered(whole)
    for column in columns:
        if column.type != TEXT and (absent := blank(column)).any():
            raise _no_name(place(int(absent.argmax())))
    codes, firsts, spellings = zip(*parallel_map(_encoded, columns), strict=True)
    # Each column's distinct words, in the order in which a reader of the rows meets them.
    order = np.argsort(np.concatenate(firsts), kind="stable")
    words = pa.concat_arrays(spellings).take(to_arrow(order))
    merged = (words if typed else _tidied(words)).dictionary_encode()
    if (absent := blank(words)).any():
        raise _no_name(place(int(np.concatenate(firsts)[order[absent.argmax()]])))
    position = np.empty(len(order), np.int32)
    position[order] = to_numpy(merged.indices, np.int32)
    own = np.split(position, np.cumsum([len(each) for each in firsts[:-1]], dtype=int))
    return [each[code] for each, code in zip(own, codes, strict=True)], objects(merged.dictionary.to_pylist())


def _encoded(cells: Cells) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """A code for each cell, the row where each code first appears, and the text of each."""
    chunks = cells.cast(TEXT).dictionary_encode().chunks
    codes = to_numpy(pa.chunked_array([chunk.indices for chunk in chunks]), np.int32)
    words = chunks[-1].dictionary
    return codes, np.searchsorted(np.maximum.accumulate(codes), np.arange(len(words), dtype=np.int32)), words


def _tidied(words: pa.Array) -> pa.Array:
    """Without padding, and with one spelling for names that differ only in how their accents are encoded."""
    words = pc.utf8_trim_whitespace(words)
    if pc.all(pc.string_is_ascii(words)).as_py():
        return words
    first: dict[str, str] = {}
    return text_cells(
        [first.setdefault(unicodedata.normalize("NFC", word), word) for word in words.to_pylist()]
    ).chunk(0)


def _chunks(values: pa.Array | Cells) -> list[pa.Array]:
    return [chunk for chunk in getattr(values, "chunks", [values]) if len(chunk)]


def _is_numeric(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean))


def _cast(cells: Cells, dtype: Any, accepts: Any = None) -> np.ndarray | None:
    """None unless every cell converts. A few are tried first, since Arrow goes on after a failure."""
    chunks, values = _chunks(cells), np.empty(len(cells), dtype)
    starts = np.cumsum([0, *map(len, chunks)])

    def convert(index: int) -> bool:
        values[starts[index] : starts[index + 1]] = to_numpy(chunks[index], dtype)
        return accepts is None or accepts(chunks[index])

    try:
        to_numpy(cells[:100], dtype)
        return values if all(parallel_map(convert, range(len(chunks)))) else None
    except pa.ArrowInvalid:
        return None


def _plainly_written(chunk: pa.Array) -> bool:
    """Whether integers have no plus sign, leading zero or hexadecimal prefix."""
    offsets = np.frombuffer(chunk.buffers()[1], np.int64, len(chunk) + 1, chunk.offset * 8)
    data = np.frombuffer(chunk.buffers()[2], np.uint8)
    odd = np.flatnonzero(data[offsets[:-1]] <= ord("0"))
    starts = offsets[odd][offsets[odd + 1] - offsets[odd] > 1]
    return bool(((data[starts] == ord("-")) & (data[starts + 1] != ord("0"))).all())


def _with_decimal_point(cells: Cells, place: Place, decimal: str | None) -> Cells:
    """Thousands separators go, and a decimal comma becomes a point."""
    cells = pc.replace_substring_regex(cells, r"(\d)[ '\x{2019}\x{a0}\x{202f}](\d{3})\b", r"\1\2")
    cells = pc.replace_substring_regex(cells, r"(\d{4})[ '\x{2019}\x{a0}\x{202f}](\d{3})\b", r"\1\2")
    commas, points = matching(cells, r"^[^a-df-zA-DF-Z]*,"), matching(cells, r"\.")
    english, german = (matching(cells, _GROUPED % marks) for marks in ((",", r"\."), (r"\.", ",")))
    if decimal not in (".", ","):
        can_be_point, can_be_comma = (
            english[commas].all(),
            german[points].all() and not matching(cells, ",.*,").any(),
        )
        if commas.any() and can_be_point and can_be_comma and decimal is None:
            row = int(commas.argmax())
            raise InputError(
                f"{place(row)}: the comma in {shown(cells[row])} may mark decimals or thousands; "
                "set load.decimal to ',' or '.'"
            )
        decimal = "," if commas.any() and can_be_comma else "."
    group, grouped = (".", german) if decimal == "," else (",", english)
    if (stray := (points if decimal == "," else commas) & ~grouped).any():
        row = int(stray.argmax())
        raise InputError(
            f"{place(row)}: {shown(cells[row])} is not a number with the decimal mark '{decimal}'; "
            "write every number with that mark"
        )
    return pc.replace_substring(pc.replace_substring(cells, group, ""), ",", ".")


def _not_a_number(word: str, where: str, what: str) -> InputError:
    if not word:
        return InputError(f"{where}: the {what} is empty; fill it in or remove the row")
    return InputError(f"{where}: the {what} {shown(word)} is not a number; correct it or remove the row")


def _no_name(where: str) -> InputError:
    return InputError(f"{where}: a node name is empty; fill it in or remove the row")
