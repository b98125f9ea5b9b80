"""Columns of text to numbers, in whichever convention they are written."""

import re

import numpy as np

from coarsegrain._util.arrow import pa, pc
from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import refuse_first, shown
from coarsegrain.io.reading import Place
from coarsegrain.io.tables.cells import PROBED_CELLS, TEXT, Cells, blank, matching, to_numpy

_GROUPED = r"^[+-]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"
"""A number whose thousands are set off by the first mark, and whose decimals follow the second."""


def numbers(cells: Cells, place: Place, what: str = "weight", decimal: str | None = ".") -> np.ndarray:
    """The cells as float64, or as complex128 if some weights are complex.

    Args:
        cells: A column of text or of numbers.
        place: Says where a row stands, for a refusal.
        what: What the numbers are, for a refusal.
        decimal: The decimal mark, `.` or `,`. With None it is worked out from the cells. So it is with `;`,
            which stands for a table with semicolons, where a comma is the likelier mark.
    """
    if cells.type != TEXT and not cells.null_count:
        return to_numpy(cells.cast(pa.float64(), safe=False), np.float64)
    if cells.type == TEXT:
        if decimal not in (".", ","):
            _require_clear_mark(cells, place, decimal)
        if decimal != "," and (values := _plain_floats(cells)) is not None:
            return values
    refuse_first(blank(cells), lambda row: f"{place(row)}: the {what} is empty; fill it in or remove the row")

    tidy = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\u2212", "-")
    tidy = pc.replace_substring_regex(tidy, r"([\d.])[dD]([+-]?\d)", r"\1e\2")  # Fortran's exponent
    tidy = _with_decimal_point(tidy, place, decimal)
    if (values := _plain_floats(tidy)) is not None:
        return values
    # Where the mark had to be worked out, the file is a table, in which 3/14 may be a date. The other
    # formats have fractions, and their own way to write complex numbers.
    has_fractions = decimal == "."
    may_be_complex = what == "weight" and not has_fractions
    found = [_number(word, has_fractions, may_be_complex) for word in tidy.to_pylist()]
    if None in found:
        row = found.index(None)
        raise InputError(f"{place(row)}: the {what} {shown(cells[row])} is not a number; correct it")
    return np.array(found)


def positions(cells: Cells, place: Place, count: int, first: int) -> np.ndarray:
    """The numbers of `count` nodes that begin at `first`, as int32 positions from 0."""
    values = to_numpy(cells, np.int32) if cells.type == pa.int32() else numbers(cells, place, "node number")
    refuse_first(
        (values < first) | (values >= first + count) | (values != values.round()),
        lambda row: (
            f"{place(row)}: node {shown(cells[row])} is not a whole number in the declared range {first} to "
            f"{first + count - 1}; correct the number or the declared size"
        ),
    )
    values -= first
    return values.astype(np.int32, copy=False)


def _plain_floats(cells: Cells) -> np.ndarray | None:
    """None unless Arrow can read every cell."""
    try:
        to_numpy(cells[:PROBED_CELLS], np.float64)
        return to_numpy(cells, np.float64)
    except pa.ArrowInvalid:
        return None


def _number(word: str, has_fractions: bool, may_be_complex: bool) -> complex | None:
    if "_" in word:  # which Python would pass over
        return None
    try:
        if has_fractions and "/" in word:
            numerator, denominator = word.split("/", 1)
            return float(numerator) / float(denominator)
        if may_be_complex and re.search(r"\d[ij]\)?$", word):
            return complex(word.replace("i", "j"))
        return float(word[:-1]) / 100 if word.endswith("%") else float(word)
    except (ValueError, ZeroDivisionError):
        return None


def _require_clear_mark(cells: Cells, place: Place, decimal: str | None) -> None:
    """Whatever writes 980 without decimals would write 1.25, so 1.250 beside it may be 1250."""
    for mark in ".,":
        may_mark_thousands = rf"^[+-]?(\d{{0,3}}|[1-9]\d{{0,2}}[{mark}]\d{{3}})$"
        if not all(matching(part, may_mark_thousands).all() for part in (cells[:PROBED_CELLS], cells)):
            continue
        is_padded = matching(cells, f"[{mark}]..0").any() and matching(cells, r"^-?[1-9]\d*$").any()
        is_usual = mark == "." and (decimal == ";" or matching(cells, r"^-?\d\d\d?$").any())
        if is_padded or is_usual:
            _refuse_marks(matching(cells, f"[{mark}]"), cells, place)


def _refuse_marks(is_doubtful: np.ndarray, cells: Cells, place: Place) -> None:
    def message(row: int) -> str:
        mark = "comma" if "," in str(cells[row]) else "point"
        cause = f"the {mark} in {shown(cells[row])} may mark decimals or thousands"
        return f"{place(row)}: {cause}; set load.decimal to ',' or '.'"

    refuse_first(is_doubtful, message)


def _with_decimal_point(cells: Cells, place: Place, decimal: str | None) -> Cells:
    """The marks of thousands go, and a decimal comma becomes a point."""
    cells = pc.replace_substring_regex(cells, r"\b[ '\x{2019}\x{a0}\x{202f}](\d{3})\b", r"\1")
    has_comma, has_point = matching(cells, r"^[^a-df-zA-DF-Z]*,"), matching(cells, r"\.")
    is_english = matching(cells, _GROUPED % (",", r"\."))  # 1,234.5
    is_german = matching(cells, _GROUPED % (r"\.", ","))  # 1.234,5
    if decimal not in (".", ","):
        suggests_comma = has_comma.any() or matching(cells, r"\..*\.").any()
        can_be_comma = suggests_comma and is_german[has_point].all() and not matching(cells, ",.*,").any()
        if can_be_comma and is_english[has_comma].all() and decimal is None:
            _refuse_marks(has_comma, cells, place)
        decimal = "," if can_be_comma else "."
    refuse_first(
        has_point & ~is_german if decimal == "," else has_comma & ~is_english,
        lambda row: (
            f"{place(row)}: {shown(cells[row])} is not a number with the decimal mark '{decimal}'; "
            "write every number with that mark"
        ),
    )
    ungrouped = pc.replace_substring(cells, "." if decimal == "," else ",", "")
    return pc.replace_substring(ungrouped, ",", ".")
