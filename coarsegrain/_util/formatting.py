"""Numbers and text as people read them."""

import cmath
import math
import re

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def percent(error: float | None, resolution: float = 0.0) -> str:
    """A relative error, to the digits that hold if it may itself be off by `resolution`.

    None or infinity stands for a mode that has no counterpart.
    """
    if error is None or error == float("inf"):
        return "lost"
    least = 10.0 ** math.ceil(math.log10(resolution)) if resolution > 1e-4 else 1e-4
    if 0 <= error < least:
        return f"<{100 * least:g}%"
    error = to_holding_digits(error, resolution)
    return f"{100 * error:,.0f}%" if error >= 0.1 else f"{100 * error:.2g}%"


def to_holding_digits(value: float, error: float) -> float:
    """A value that may be off by `error`, rounded to the last decimal place that is at least that large."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return value
    return round(float(value), -math.ceil(math.log10(error)))


def number(value: complex, digits: int = 6) -> str:
    """A real number to `digits` significant digits, a complex one to two fewer, and NaN as a dash."""
    if cmath.isnan(value):
        return "-"
    return f"{value:.{digits - 2}g}" if value.imag else f"{value.real:.{digits}g}"


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a table, each column aligned on the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)).rstrip() for row in rows]


def printable(text: str) -> str:
    """Names from the input must not carry control codes to the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def xml_safe(text: str) -> str:
    """The text with the codes that XML cannot hold spelt out, as in `\\x00`."""
    return _NOT_XML.sub(lambda code: ascii(code[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    """At most `most` characters, of which the last is an ellipsis if any were cut."""
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"
