"""Numbers and text as people read them."""

import cmath
import re

_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def percent(error: float | None, resolution: float = 0.0) -> str:
    """A relative error, or a bound if it is below the `resolution`.

    None or infinity stands for a mode that has no counterpart.
    """
    if error is None or error == float("inf"):
        return "lost"
    if 0 <= error < (least := max(resolution, 1e-4)):
        return f"<{percent(least)}"
    return f"{100 * error:,.0f}%" if error >= 0.1 else f"{100 * error:.2g}%"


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
