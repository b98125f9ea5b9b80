"""Which columns of a table are the ends and the weight of an edge."""

import re
from collections.abc import Mapping

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.cells import (
    MISSING,
    TEXT,
    Cells,
    is_number,
    whole_numbers,
)
from coarsegrain.io.headers import end_columns, plain, with_role
from coarsegrain.io.options import Load
from coarsegrain.io.reading import choices, shown
from coarsegrain.io.table import Table

CHOOSE = "set load.columns to [source, target] or [source, target, weight]"
_UNIX_TIME = (5e8, 2.2e9)


def edge_columns(table: Table, options: Load) -> tuple[int, int, int | None]:
    """The positions of the source, target and weight columns."""
    given = options.columns or {}
    roles = (
        given
        if isinstance(given, Mapping)
        else {"weight": None, **dict(zip(("source", "target", "weight"), given, strict=False))}
    )
    found = {role: None if each is None else table.find(each, "load.columns") for role, each in roles.items()}
    source, target = found.get("source"), found.get("target")
    if source is None or target is None:
        usual = [index for index in _usual_ends(table) if index not in found.values()]
        if len(usual) < (source is None) + (target is None):
            raise InputError(f"it is not clear which columns are the ends; {CHOOSE}")
        source, target = usual[0] if source is None else source, usual[-1] if target is None else target
    if len({source, target, found.get("weight")}) < 3:
        raise InputError(f"one column is given two roles; {CHOOSE}")
    return source, target, found["weight"] if "weight" in found else _usual_weight(table, (source, target))


def sample(cells: Cells) -> list[str]:
    return ["" if value is None else str(value).strip() for value in cells[:200].to_pylist()]


def holds_numbers(cells: Cells) -> bool:
    """Mostly, so that one bad cell is reported instead of turning a weight into a label."""
    words = [word for word in sample(cells) if word.lower() not in MISSING]
    return bool(words) and sum(map(is_number, words)) >= 0.5 * len(words)


def holds_names(cells: Cells) -> bool:
    """Fractions are not taken for names unless the user or a header says so."""
    words = sample(cells)
    return (
        not all(map(is_number, words))
        or all(re.fullmatch(r"[+-]?\d+", word) for word in words)
        or whole_numbers(cells[:200]) is not None
    )


def _usual_ends(table: Table) -> tuple[int, int]:
    width = len(table.columns)
    if table.header and (ends := end_columns(table.header)):
        return ends
    if width < 2:
        raise InputError("an edge needs two columns and the table has one; set load.separator")
    first = int(
        width > 2
        and table.header is not None
        and plain(table.header[0]) in ("", "unnamed0", "id", "index", "edgeid")
    )
    weights = with_role(table.header or [], "weight")
    first += first in weights
    if width < first + 2 or first + 1 in weights:
        raise InputError(f"the header {choices(table.header)} does not name two ends; {CHOOSE}")
    if not all(holds_names(cells) for cells in table.columns[first : first + 2]) or _is_wide(table):
        raise InputError(
            f"the table has {len(table):,} rows and {width:,} columns, so it is not a square matrix, "
            f"and it is not clear which columns are the ends of edges; {CHOOSE}"
        )
    if width == 3 and not first and table.columns[2].type == TEXT and not holds_numbers(table.columns[2]):
        left, middle, right = (set(sample(cells)) for cells in table.columns)
        if left & right and not left & middle:
            raise InputError(f"the names of column 1 recur in column 3, not in column 2; {CHOOSE}")
    return first, first + 1


def _is_wide(table: Table) -> bool:
    """Too many unnamed columns to guess among, or too like a matrix that is not square."""
    width = len(table.columns)
    if width < 4 or re.match(r"\s*%\s*(a?sym|bip)\b", table.remarks):
        return False
    if not holds_numbers(table.columns[1]):
        return table.header is None and width > 4
    is_full = all(holds_numbers(cells) for cells in table.columns[2:50])
    if table.header:
        return (
            is_full
            and not with_role(table.header, "weight")
            and (width > 5 or not holds_numbers(table.columns[0]))
        )
    return width > 4 or (is_full and (len(table) < 2 * width or len(set(sample(table.columns[1]))) < 3))


def _usual_weight(table: Table, ends: tuple[int, int]) -> int | None:
    header = table.header
    others = [
        index
        for index in range(len(table.columns))
        if index not in ends and (not header or index > 0 or header[0])
    ]
    if header is None:
        if not others or not holds_numbers(cells := table.columns[others[0]]):
            return _unweighted(table, others)
        if all(word.isdecimal() and _UNIX_TIME[0] < int(word[:20]) < _UNIX_TIME[1] for word in sample(cells)):
            return _unweighted(table, others)
        if len(others) > 1:
            note(f"Column {others[0] + 1} was taken for the weights; {CHOOSE} to choose otherwise.")
        return others[0]
    if known := [index for index in with_role(header, "weight") if index in others]:
        return known[0]
    numeric = [index for index in others if holds_numbers(table.columns[index])]
    likely = [index for index in numeric if index in with_role(header, "amount")]
    likely = likely or [
        index
        for index in numeric
        if index not in with_role(header, "not a weight") and plain(header[index]) != "unnamed0"
    ]
    if len(likely) != 1:
        return _unweighted(table, numeric)
    note(
        f"The column {shown(table.title(likely[0]))} was taken for the weights; {CHOOSE} to choose otherwise."
    )
    return likely[0]


def _unweighted(table: Table, unused: list[int]) -> int | None:
    if unused:
        note(
            f"Every row weighs 1, and column {choices(map(table.title, unused))} is not used; "
            f"{CHOOSE} to use one."
        )
    return None
