"""Arrays of node names and of node attributes."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from coarsegrain._util.threads import parallel_map

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_REAL = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


def objects(values: Sequence[Any]) -> np.ndarray:
    """One-dimensional even where the values are tuples."""
    return np.fromiter(values, object, len(values))


def name_array(names: Iterable[Any], from_text: bool = False) -> np.ndarray:
    """int64 if every name is an integer, or with `from_text` is written as one; otherwise objects."""
    names = list(names)
    if from_text and all(_INTEGER.fullmatch(name) for name in names):
        return np.array(list(map(int, names)), np.int64)
    is_whole = all(issubclass(kind, Integral) and kind is not bool for kind in set(map(type, names)))
    fits = is_whole and all(abs(int(name)) < 2**63 for name in names)
    return np.array(names, np.int64) if fits else objects(names)


def is_missing(value: Any) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def value_array(values: Sequence[Any]) -> np.ndarray:
    """int64; or float64, with NaN for a missing value; or objects, with None.

    Text becomes numbers only where that loses nothing.
    """
    if not set(map(type, values)) <= {str, int, type(None)}:
        values = [None if is_missing(value) else value for value in values]
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    is_text = kinds == {str}
    if len(present) == len(values) and (whole := name_array(values, is_text)).dtype != object:
        return whole
    if is_text:
        distinct = set(present)
        are_real = all(map(_REAL.fullmatch, distinct)) and len(set(map(float, distinct))) == len(distinct)
    else:
        are_real = all(issubclass(kind, Real) and kind is not bool for kind in kinds)
    if are_real and present:
        return np.array([np.nan if value is None else float(value) for value in values])
    return objects(values)


def is_position(name: str) -> bool:
    """Whether an attribute or array of this name holds points."""
    return bool(re.search(r"(?i)(^|\.)(xyz?|pos|positions?|coords?|coordinates)$", name))


def coordinates(points: Any) -> dict[str, np.ndarray]:
    """The attributes `x` and `y` from each node's point, if all that have one have two numbers or three."""
    try:
        x, y = np.array([(np.nan, np.nan) if each is None else each[:2] for each in points], float).T
    except (TypeError, ValueError, LookupError):
        return {}
    return {"x": x, "y": y}


def numbered(columns: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Integer names as int32 positions among the sorted distinct ones, and those as int64."""
    low, high = min(int(each.min()) for each in columns), max(int(each.max()) for each in columns)
    # A mask of the whole range is faster than sorting, unless the names are so far apart that it is large.
    if high - low > min(4 * sum(map(len, columns)) + 1000, 2**31 - 1):
        names, codes = np.unique(np.concatenate(columns), return_inverse=True)
        cuts = np.cumsum([len(each) for each in columns[:-1]], dtype=int)
        return np.split(codes.astype(np.int32), cuts), names.astype(np.int64)
    shifted = [
        np.subtract(each, np.int64(low), dtype=np.int32, casting="unsafe") if low else each
        for each in columns
    ]
    seen = np.zeros(high - low + 1, bool)
    for column in shifted:
        seen[column] = True
    if seen.all():
        return [column.astype(np.int32, copy=False) for column in shifted], np.arange(len(seen)) + low
    position = np.cumsum(seen, dtype=np.int32) - 1
    return parallel_map(position.__getitem__, shifted), np.flatnonzero(seen) + low


def spelling(name: Any) -> str:
    """The same for names that look the same: without padding, and with one code for each accent or space.

    A lone surrogate is spelt out, as it is in the tables and the config that a run saves.
    """
    text = str(name).encode(errors="backslashreplace").decode()
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def find_names(nodes: np.ndarray, names: Sequence[Any]) -> np.ndarray:
    """(len(names),) the position of each name among the (n,) `nodes`, or -1.

    A name that is not there as it stands is compared as text, and then without the apostrophe that
    keeps a spreadsheet from taking it for a formula.
    """
    known = nodes.tolist()
    position = dict(zip(known, range(len(known)), strict=True))
    found = [position.get(name, -1) if isinstance(name, Hashable) else -1 for name in names]
    if -1 in found:
        spelt = {spelling(node): index for index, node in enumerate(known)}
        spelt.update(zip(map(str, known), range(len(known)), strict=True))
        for row, name in enumerate(map(str, names)):
            if found[row] < 0:
                found[row] = spelt.get(name, spelt.get(spelling(name).removeprefix("'").lstrip(), -1))
    return np.array(found, np.int64)
