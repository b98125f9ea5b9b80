"""Columns of text or numbers, held by Arrow, and their conversion to names.

Arrays pass to and from Arrow as bare buffers, because its own conversions import pandas.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from coarsegrain._util.arrow import pa, pc
from coarsegrain._util.threads import parallel_map
from coarsegrain.io.checks import refuse_first
from coarsegrain.io.names import numbered, objects, spelling
from coarsegrain.io.reading import Place
from coarsegrain.io.tables.table import Table

Cells: TypeAlias = pa.ChunkedArray
TEXT = pa.large_string()
PROBED_CELLS = 100
"""A test is tried on this many cells first. Arrow goes on through a whole column after a failure, slowly."""
SPREAD_RUNS, SPREAD_RUN_LENGTH = 40, 500
"""The sample of a long column. A much smaller one would miss repeated pairs, and a larger one costs time."""
_WHOLE = r"^(0|-?[1-9]\d*)(\.\d+([eE][+-]?\d+)?)?$"


def take(cells: Any, rows: np.ndarray) -> Any:
    """The cells at the positions `rows`."""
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
    if kinds == {pa.int32(), pa.int64()}:
        kinds = {pa.int64()}
    kind = kinds.pop() if len(kinds) == 1 else TEXT
    chunks = [chunk.cast(kind) for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, kind)


def spread(cells: Cells) -> Cells:
    """Runs of rows from all over the column, in order. A short column is its own sample."""
    if len(cells) <= SPREAD_RUNS * SPREAD_RUN_LENGTH:
        return cells
    starts = np.linspace(0, len(cells) - SPREAD_RUN_LENGTH, SPREAD_RUNS).astype(int)
    return joined([cells[start : start + SPREAD_RUN_LENGTH] for start in starts])


def narrowed(chunk: pa.Array) -> pa.Array:
    """Text as integers, which take a third of the memory, if it can be had back letter for letter."""
    for kind in (pa.int32(), pa.int64()):
        try:
            chunk[:PROBED_CELLS].cast(kind)
            whole = chunk.cast(kind)
        except pa.ArrowInvalid:
            continue
        return whole if not len(chunk) or _plainly_written(chunk) else chunk
    return chunk


def matching(cells: Cells, pattern: str) -> np.ndarray:
    """For each cell, whether the pattern, in RE2's syntax, is found in it."""
    return to_numpy(pc.match_substring_regex(cells.cast(TEXT), pattern), bool)


def blank(cells: Cells) -> np.ndarray:
    """For each cell, whether it is null, NaN or only white space."""
    if cells.type != TEXT:
        return to_numpy(cells.is_null(nan_is_null=True), bool)
    return to_numpy(pc.binary_length(pc.utf8_trim_whitespace(cells)), np.int64) == 0


def whole_numbers(cells: Cells) -> np.ndarray | None:
    """The cells as integers if that loses nothing: 7, 7.0 and 7.0e+00 do, but 007 and 7e0 do not."""
    if cells.type == TEXT:
        if not (matching(cells[:PROBED_CELLS], _WHOLE).all() and matching(cells, _WHOLE).all()):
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
    megabytes = len(data) >> 20
    if megabytes >= 2:
        piles = (data[offsets[1:] - 1] + 10 * data[offsets[1:] - 2]) % min(megabytes, 255)
    codes, firsts = np.empty(len(flat), np.int32), []
    words: list[pa.Array] = []
    for rows in np.split(np.argsort(piles, kind="stable"), np.cumsum(np.bincount(piles))[:-1]):
        pile = take(flat, rows).dictionary_encode()
        own = to_numpy(pile.indices, np.int32)
        codes[rows] = own + sum(len(each) for each in words)
        is_new = np.diff(np.maximum.accumulate(own), prepend=-1) > 0  # codes are given out in order
        firsts.append(rows[is_new])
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


def _plainly_written(chunk: pa.Array) -> bool:
    """Whether integers have no plus sign, leading zero or hexadecimal prefix."""
    offsets, data = _buffers(chunk)
    odd = np.flatnonzero(data[offsets[:-1]] <= ord("0"))
    starts = offsets[odd][offsets[odd + 1] - offsets[odd] > 1]
    return bool(((data[starts] == ord("-")) & (data[starts + 1] != ord("0"))).all())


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
    """A typed column with its categories decoded, and as text unless it holds numbers or booleans."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    return column.cast(kind) if is_numeric else as_text(column.cast(kind))
