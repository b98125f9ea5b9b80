"""Which columns of a table are the ends and the weight of an edge."""

import re

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.cells import Cells, whole_numbers
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.headers import counts_rows, end_columns, is_number, plain, with_role
from coarsegrain.io.hints import ReadOptions
from coarsegrain.io.table import Table, sample

ROLES = ("source", "target", "weight")
_CHOOSE = "set load.columns to [source, target] or [source, target, weight]"
_UNIX_TIME = re.compile(r"[5-9]\d{8}|[12]\d{9}|1\d{12}")


def edge_columns(table: Table, options: ReadOptions) -> tuple[int, int, int | None]:
    """The positions of the source, target and weight columns."""
    given = options.columns or {}
    roles = dict(zip(ROLES, [*given, None], strict=False)) if isinstance(given, list) else given
    found = {role: None if each is None else table.find(each, "load.columns") for role, each in roles.items()}
    source, target = found.get("source"), found.get("target")
    if source is None or target is None:
        first, second = _usual_ends(table)
        source, target = first if source is None else source, second if target is None else target
    if len({source, target, found.get("weight")}) < 3:
        raise InputError(f"one column is given two roles; {_CHOOSE}")
    return source, target, found["weight"] if "weight" in found else _usual_weight(table, (source, target))


def holds_names(cells: Cells) -> bool:
    """Fractions, and pieces of `(1, 2)` or `1: 2 3`, are names only if the user or a header says so."""
    words = sample(cells)
    if all(re.fullmatch(r"[(\[][^)\]]*|\d+:", word) for word in words):
        return False
    is_fraction = all(map(is_number, words)) and not all(re.fullmatch(r"[+-]?\d+", word) for word in words)
    return not is_fraction or whole_numbers(cells[:200]) is not None


def _usual_ends(table: Table) -> tuple[int, int]:
    width, header = len(table.columns), table.header or []
    if ends := end_columns(header):
        return ends
    weights = with_role(header, "weight")
    first = int(0 in with_role(header, "row") and (width > 2 or plain(header[0]) != "id"))
    first += first in weights
    if width < first + 2 or first + 1 in weights:
        raise InputError(f"the header {choices(header)} does not name two ends; {_CHOOSE}")
    if not all(map(holds_names, table.columns[first : first + 2])) or _is_wide(table):
        raise InputError(
            f"the table has {len(table):,} rows and {width:,} columns, so it is not a square matrix, "
            f"and it is not clear which columns are the ends of edges; {_CHOOSE}"
        )
    if width > 2 and not first:
        left, middle, right = (set(sample(cells)) for cells in table.columns[:3])
        is_third = not table.is_numeric(2) or middle <= {"--", "->", "-"}
        if is_third and right & (left | middle) and not left & middle:
            raise InputError(f"names recur in column 3, and not between the first two; {_CHOOSE}")
    return first, first + 1


def _is_wide(table: Table) -> bool:
    """Too many unnamed columns to guess among, or too like a matrix that is not square."""
    width = len(table.columns)
    if width < 4 or re.match(r"\s*%\s*(a?sym|bip)\b", table.remarks):
        return False
    is_full = all(map(table.is_numeric, range(1, min(width, 50))))
    if table.header:
        return is_full and not with_role(table.header, "weight") and (width > 5 or not table.is_numeric(0))
    is_odd = len(table) < 8 or len(set(sample(table.columns[1]))) < 3 or counts_rows(sample(table.columns[0]))
    return width > 4 or (is_full and is_odd)


def _usual_weight(table: Table, ends: tuple[int, int]) -> int | None:
    header, others = table.header, [index for index in range(len(table.columns)) if index not in ends]
    if header is None:
        likely = [index for index in others[:1] if table.is_numeric(index)]
        if likely and all(map(_UNIX_TIME.fullmatch, sample(table.columns[likely[0]]))):
            likely = []
        if likely and likely == others:
            return likely[0]
    else:
        if known := [index for index in with_role(header, "weight") if index in others]:
            return known[0]
        others = [each for each in others if plain(header[each]) not in ("", "unnamed0") or each > 0]
        others = list(filter(table.is_numeric, others))
        likely = [index for index in with_role(header, "amount") if index in others]
        likely = likely or sorted(set(others) - set(with_role(header, "not a weight")))
    if len(likely) == 1:
        note(f"Column {shown(table.title(likely[0]))} was taken for the weights; see load.columns.")
        return likely[0]
    if others:
        note(f"Every row weighs 1, and column {choices(map(table.title, others))} is not used; {_CHOOSE}.")
    return None
