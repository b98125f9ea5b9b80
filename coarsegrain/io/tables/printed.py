"""What programs print where a table is meant, rewritten as plain fields. Nothing is evaluated."""

import re

from coarsegrain.io.checks import chosen_key
from coarsegrain.io.source import Text

FIRST_BYTES = 4096
"""These show how the lines are written. A program prints every line the same way."""
_TUPLE = r'\([^()"\n]*,[^()"\n]*\)'


def without_dictionaries(text: Text, key: str | None) -> tuple[Text, str | None]:
    """networkx writes `a b {'weight': 2}`. Each dictionary becomes its weight, whose attribute is returned.

    That is the user's `key`, or else `weight` or `value`. An edge without it weighs 1.
    """
    start = text.data[:FIRST_BYTES]
    if not re.search(rb"(?m)^\S[^\n{]*[ \t,;]\{('.*)?\}[ \t]*$", start):
        return text, None
    if key is not None and not text.holds(f"'{key}': "):
        names = dict.fromkeys(re.findall(r"[{ ]'([^']*)': ", start.decode(errors="ignore")))
        chosen_key(list(names), [], key, "edge attribute")
    key = key or next((name for name in ("weight", "value") if text.holds(f"'{name}': ")), None)
    closing = r".*\}[ \t]*(?=\n)"
    if key is None:
        return text.replaced(r"[ \t,;]\{" + closing), None
    value = re.escape(key) + r"': (?:np\.\w+\()?'?([^,)}'\n]*)"
    return text.replaced(r"\{.*'" + value + closing, rb"\1").replaced(r"\{" + closing, b"1"), key


def without_tuples(text: Text) -> Text:
    """In `(0, 1) (0, 2)` each tuple is a name, as in networkx's grids. A line such as `(1, 2)` is an edge."""
    start = text.data[text.start : text.start + FIRST_BYTES]
    if re.match(rf"{_TUPLE}[ \t,;]{_TUPLE}".encode(), start):
        return text.replaced(_TUPLE, rb'"\g<0>"')
    # Tuples that come again are the states of a trajectory.
    lines = start.split(b"\n")[:-1]
    if len(set(lines)) == len(lines) > 1 and all(
        re.fullmatch(rf"({_TUPLE},? *)?".encode(), each) for each in lines
    ):
        return text.replaced(r"(?<=\n)\((.*)\),? *(?=\n)", rb"\1").replaced(r"'([^'\n]*)'", rb'"\1"')
    return text


def with_digits_apart(text: Text) -> Text:
    """A square of zeros and ones without any separator is a matrix, and not a trajectory."""
    first = re.match(rb"[01]{3,}(?=\n)", text.data) if text.start == 0 else None
    if first and re.fullmatch(rb"(?:[01]{%d}\n){%d}\s*" % (first.end(), first.end()), text.data):
        return text.replaced("[01]", rb"\g<0> ")
    return text
