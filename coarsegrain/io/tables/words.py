"""What a single cell of text looks like: a number, a missing value or a time."""

import re
from collections.abc import Sequence

Row = Sequence[str]
MISSING = {"", "na", "n/a", "#n/a", "null", "none", "\\n", "?", "-"}
"""The ways to write that there is no value, in lower case."""
NUMBER = r"(?i)^[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"

_UNIX_SECONDS = r"([5-9]\d{8}|[12]\d{9})(\.\d*)?|1\.\d+e\+?0?9"
_UNIX_FRACTIONS = r"1(\d{3}){4,6}(\.0)?|1\.\d+e\+?12"  # milliseconds to nanoseconds
_CALENDAR_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T_].*)?"
_TIME_OF_DAY = r"\d{1,4}:\d\d(:\d\d.*)?"
TIMESTAMP = f"{_UNIX_SECONDS}|{_UNIX_FRACTIONS}|{_CALENDAR_DATE}|{_TIME_OF_DAY}"
"""What is taken for a time."""
BARE_DATE = r"(19|20)\d\d((0\d|1[012])([0-3]\d(\d{4}|\d{6})?)?)?(\.0)?"
"""A year, or a date without separators, which may also be an amount."""

_ORNAMENTS = re.compile(r"(?<=\d)[,.' \xa0\u202f](?=\d{3}\b)|^[$€£]|\s?%$|/\d+$")
"""Marks of thousands, a currency, a per cent sign, and a fraction's denominator."""
_COMPLEX = re.compile(r"\(?-?\d[\d.e+-]*(j|[+-][\d.e-]+i)\)?")


def is_number(word: str) -> bool:
    """Whether a person would take it for one, in any convention."""
    # The first two tests settle most words, and far faster than the patterns do.
    if word.isidentifier():
        return word.lower() in ("nan", "inf", "infinity")
    if word.replace(".", "", 1).isdecimal():
        return True
    word = _ORNAMENTS.sub("", word.strip())
    word = re.sub(r"(?<=\d)[dD](?=[+-]\d)", "e", word)  # Fortran's exponent
    word = word.replace(",", ".").replace("\u2212", "-")
    return bool(re.match(NUMBER, word) or _COMPLEX.fullmatch(word))


def mostly_numbers(words: Row) -> bool:
    """Mostly, so that one bad cell is reported instead of turning a weight into a label."""
    present = [word for word in words if word.lower() not in MISSING]
    return bool(present) and 2 * sum(map(is_number, present)) >= len(present)


def are_row_numbers(words: Row) -> bool:
    """Whether they count upwards from 0 or from 1."""
    return any(list(words) == [str(first + row) for row in range(len(words))] for first in (0, 1))
