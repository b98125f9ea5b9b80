"""Reads a table as a list of edges, a matrix or a trajectory."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.cells import (
    MISSING,
    TEXT,
    Cells,
    blank,
    is_number,
    joined,
    named,
    numbers,
    to_arrow,
    whole_numbers,
)
from coarsegrain.io.headers import end_columns, plain, with_role
from coarsegrain.io.names import name_array, objects
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Place, Reading, Trajectories, choices, from_edges, require_square, shown
from coarsegrain.io.table import Table

_CHOOSE = "set load.columns to [source, target] or [source, target, weight]"
_UNIX_TIME = (5e8, 2.2e9)


def understood(table: Table, options: Load) -> Reading | Trajectories:
    if not len(table):
        raise InputError("the table has no rows; check the step that made it")
    is_single = isinstance(options.columns, list) and len(options.columns) == 1
    if options.kind == "trajectory" or is_single or (len(table.columns) == 1 and not options.layout):
        return _trajectory(table, options)
    if options.layout == "matrix" or (
        not options.layout and not options.columns and _is_matrix(table, options)
    ):
        return _matrix(table)
    return edge_list(_without_size_line(table), edge_columns(table, options))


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
            raise InputError(f"it is not clear which columns are the ends; {_CHOOSE}")
        source, target = usual[0] if source is None else source, usual[-1] if target is None else target
    if len({source, target, found.get("weight")}) < 3:
        raise InputError(f"one column is given two roles; {_CHOOSE}")
    return source, target, found["weight"] if "weight" in found else _usual_weight(table, (source, target))


def edge_list(table: Table, columns: tuple[int, int, int | None]) -> Reading:
    source, target, weight = columns
    ends, nodes = named([table.columns[source], table.columns[target]], table.place, table.typed)
    weights = None if weight is None else numbers(table.columns[weight], table.place, decimal=table.decimal)
    if re.match(r"\s*%\s*bip\b", table.remarks):
        note(
            "The header says `bip`, so the two columns number different nodes: `left 1`, `right 1` and so on."
        )
        sides = [np.unique(end, return_inverse=True) for end in ends]
        ends = [sides[0][1], sides[1][1] + len(sides[0][0])]
        nodes = objects(
            [
                f"{side} {name}"
                for side, (used, _) in zip(("left", "right"), sides, strict=True)
                for name in nodes[used]
            ]
        )
    declared = re.search(r"(?i)\bedges:\s*(\d{1,18})\b", table.remarks)
    if declared and len(table) < int(declared[1]) != 2 * len(table):
        note(
            f"A comment declares {int(declared[1]):,} edges and the file has {len(table):,} rows; it may be cut short."
        )
    titles = {
        role: table.title(index)
        for role, index in zip(("source", "target", "weight"), columns, strict=True)
        if index is not None
    }
    facts = {**table.facts, "layout": "edges", "columns": titles}
    return from_edges(
        *ends[:2], weights, nodes, directed=_declared_direction(table), place=table.place, facts=facts
    )


def _declared_direction(table: Table) -> bool | None:
    """Comments can only speak for directed. Gephi says it in a column."""
    for index, name in enumerate(table.header or []):
        if plain(name) == "type" and _sample(table.columns[index])[0].casefold() == "directed":
            return True
    is_denied = re.search(r"(?i)\b(un|non-?|not )directed\b|\bdirected\W+(false|no|0)\b", table.remarks)
    return True if re.search(r"(?i)\b(directed|asym)\b", table.remarks) and not is_denied else None


def _sample(cells: Cells) -> list[str]:
    return ["" if value is None else str(value).strip() for value in cells[:200].to_pylist()]


def _holds_numbers(cells: Cells) -> bool:
    """Mostly, so that one bad cell is reported instead of turning a weight into a label."""
    words = [word for word in _sample(cells) if word.lower() not in MISSING]
    return bool(words) and sum(map(is_number, words)) >= 0.5 * len(words)


def _holds_names(cells: Cells) -> bool:
    """Fractions are not taken for names unless the user or a header says so."""
    words = _sample(cells)
    return (
        not all(map(is_number, words))
        or all(re.fullmatch(r"-?\d+", word) for word in words)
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
    if not all(_holds_names(cells) for cells in table.columns[first : first + 2]) or _is_wide(table):
        raise InputError(
            f"the table has {len(table):,} rows and {width:,} columns, so it is not a square matrix, "
            f"and it is not clear which columns are the ends of edges; {_CHOOSE}"
        )
    if width == 3 and not first and table.columns[2].type == TEXT and not _holds_numbers(table.columns[2]):
        left, middle, right = (set(_sample(cells)) for cells in table.columns)
        if left & right and not left & middle:
            raise InputError(f"the names of column 1 recur in column 3, not in column 2; {_CHOOSE}")
    return first, first + 1


def _is_wide(table: Table) -> bool:
    """Too many unnamed columns to guess among, or too like a matrix that is not square."""
    width = len(table.columns)
    if width < 4 or re.match(r"\s*%\s*(a?sym|bip)\b", table.remarks):
        return False
    if not _holds_numbers(table.columns[1]):
        return table.header is None and width > 4
    is_full = all(_holds_numbers(cells) for cells in table.columns[2:50])
    if table.header:
        return (
            is_full
            and not with_role(table.header, "weight")
            and (width > 5 or not _holds_numbers(table.columns[0]))
        )
    return width > 4 or (is_full and (len(table) < 2 * width or len(set(_sample(table.columns[1]))) < 3))


def _usual_weight(table: Table, ends: tuple[int, int]) -> int | None:
    header = table.header
    others = [
        index
        for index in range(len(table.columns))
        if index not in ends and (not header or index > 0 or header[0])
    ]
    if header is None:
        if not others or not _holds_numbers(cells := table.columns[others[0]]):
            return _unweighted(table, others)
        if all(
            word.isdecimal() and _UNIX_TIME[0] < int(word[:20]) < _UNIX_TIME[1] for word in _sample(cells)
        ):
            return _unweighted(table, others)
        if len(others) > 1:
            note(f"Column {others[0] + 1} was taken for the weights; {_CHOOSE} to choose otherwise.")
        return others[0]
    if known := [index for index in with_role(header, "weight") if index in others]:
        return known[0]
    numeric = [index for index in others if _holds_numbers(table.columns[index])]
    likely = [index for index in numeric if index in with_role(header, "amount")]
    likely = likely or [
        index
        for index in numeric
        if index not in with_role(header, "not a weight") and plain(header[index]) != "unnamed0"
    ]
    if len(likely) != 1:
        return _unweighted(table, numeric)
    note(
        f"The column {shown(table.title(likely[0]))} was taken for the weights; {_CHOOSE} to choose otherwise."
    )
    return likely[0]


def _unweighted(table: Table, unused: list[int]) -> int | None:
    if unused:
        note(
            f"Every row weighs 1, and column {choices(map(table.title, unused))} is not used; {_CHOOSE} to use one."
        )
    return None


def _without_size_line(table: Table) -> Table:
    """A first row `n m` above exactly m edges among n nodes."""
    if (
        table.header
        or len(table.columns) != 2
        or len(table) < 5
        or _sample(table.columns[1])[0] != str(len(table) - 1)
    ):
        return table
    ends = whole_numbers(joined(table.columns))
    if ends is None or not np.delete(ends, [0, len(table)]).max() <= ends[0] < ends[len(table)] - 1:
        return table
    note(
        f"{table.place(0).capitalize()} was taken for the numbers of nodes and edges; set load.layout to edges if it is an edge."
    )
    return replace(
        table, columns=[cells[1:] for cells in table.columns], place=lambda row: table.place(row + 1)
    )


def _has_row_labels(table: Table) -> bool:
    if table.header is None:
        return not _holds_numbers(table.columns[0])
    return (
        not table.header[0]
        or not _holds_numbers(table.columns[0])
        or set(_sample(table.columns[0])) <= set(table.header[1:])
    )


def _is_matrix(table: Table, options: Load) -> bool:
    header, width = table.header, len(table.columns)
    if header and width > 2 and len(set(labels := _sample(table.columns[0]))) == len(labels) > 1:
        shared = len(set(labels) & set(header[1:]))
        if shared > 0.5 * min(len(labels), width - 1):
            return True
    if header and (end_columns(header) or with_role(header, "weight") or (table.typed and width < 4)):
        return False
    skipped = int(_has_row_labels(table))
    if width - skipped != len(table) or not all(map(_holds_numbers, table.columns[skipped:50])):
        return False
    if len(table) > 3 or skipped:
        return len(table) > 2
    if not all(map(_holds_names, table.columns[:2])):
        return True
    if any(blank(cells).any() for cells in table.columns) or any(
        whole_numbers(cells) is None for cells in table.columns[:2]
    ):
        return False
    small = np.column_stack([numbers(cells, table.place, decimal=table.decimal) for cells in table.columns])
    is_matrix = bool(
        (small == small.T).all()
        or (width == 3 and (np.isin(small, (0, 1)).all() or not small.diagonal().any()))
        or small[:, :2].min() < 0
        or options.kind in ("counts", "matrix")
    )
    taken, other = ("a matrix", "edges") if is_matrix else ("a list of edges", "matrix")
    note(f"The {width} by {width} table was read as {taken}; set load.layout to {other} if it is not.")
    return is_matrix


def _matrix(table: Table) -> Reading:
    skipped = int(_has_row_labels(table))
    columns, size = table.columns[skipped:], len(table)
    heads = table.header[skipped:] if table.header else None
    if (
        heads is None
        and not skipped
        and size == len(columns) + 1
        and [_sample(each)[0] for each in columns] == list(map(str, range(size - 1)))
    ):
        rest = replace(
            table, columns=[cells[1:] for cells in columns], place=lambda row: table.place(row + 1)
        )
        return _matrix(rest)
    require_square(
        size,
        len(columns),
        "give one row and one column for each node, or set load.columns for a list of edges",
    )
    labels = [str(value).strip() for value in table.columns[0].to_pylist()] if skipped else heads
    if labels is not None and len(set(labels)) < size:
        row = next(index for index, label in enumerate(labels) if label in labels[:index])
        raise InputError(
            f"{table.place(row)}: the label {shown(labels[row])} is used twice; make the labels differ"
        )
    if skipped and heads and labels and heads != labels:
        if set(heads) == set(labels):
            position = {head: index for index, head in enumerate(heads)}
            columns = [columns[position[label]] for label in labels]
        elif not _are_mangled(heads, labels):
            row = next(index for index, label in enumerate(labels) if label not in heads)
            raise InputError(
                f"{table.place(row)}: the row {shown(labels[row])} has no column of that name; give the rows and "
                "columns the same labels, or set load.columns for a list of edges"
            )
    cells = joined(columns)
    empty = blank(cells)
    kept = np.flatnonzero(~empty) if empty.any() else None

    def place(cell: int) -> str:
        return f"{table.place(cell % size)}, column {cell // size + skipped + 1}"

    if kept is None:
        values = numbers(cells, place, decimal=table.decimal)
    else:
        values = np.zeros(size * size)
        values[kept] = numbers(
            cells.take(to_arrow(kept)), lambda cell: place(kept[cell]), decimal=table.decimal
        )
    entries = np.flatnonzero(values)
    is_triangle = kept is not None and _explain_gaps(
        empty.reshape(size, size), len(entries) < len(kept), place
    )
    return Reading(
        sp.coo_array((values[entries], (entries % size, entries // size)), shape=(size, size)),
        None if labels is None else name_array(labels, from_text=True),
        symmetry="symmetric" if is_triangle else None,
        place=lambda entry: place(entries[entry]),
        facts={**table.facts, "layout": "matrix"},
    )


def _are_mangled(heads: list[str], labels: list[str]) -> bool:
    """R turns the column names `1` and `a b` into X1 and a.b, and calls unnamed columns V1."""
    return all(
        plain(head) in (plain(label), "x" + plain(label), "v" + plain(label))
        for head, label in zip(heads, labels, strict=True)
    )


def _explain_gaps(empty: np.ndarray, has_zeros: bool, place: Place) -> bool:
    """Empty cells may be the diagonal, one triangle (then True), or the only way that zero is written."""
    gaps = empty & ~np.eye(len(empty), dtype=bool)
    upper = np.triu(np.ones_like(gaps), 1)
    if len(gaps) > 2 and (gaps[upper].all() or gaps.T[upper].all()):
        return True
    if has_zeros and gaps.any() and (gaps.sum() < 0.5 * gaps.size):
        raise InputError(f"{place(int(gaps.argmax()))}: the weight is empty; write 0 where there is no edge")
    if gaps.any():
        note("Empty cells of the matrix were read as 0.")
    return False


def _trajectory(table: Table, options: Load) -> Trajectories:
    if isinstance(options.columns, list) and len(options.columns) == 1:
        index = table.find(options.columns[0], "load.columns")
    elif len(table.columns) > 1 and len(table) > 1:
        raise InputError(
            f"a trajectory is one column and the table has {len(table.columns)}; choose it with load.columns"
        )
    else:
        index = 0
    cells, place = table.columns[index], table.place
    if len(table) == 1 and not options.columns:
        cells, place = joined(table.columns), lambda _: table.place(0)
    if not _holds_names(cells):
        raise InputError(
            f"{place(0)}: one column is read as a trajectory, but {shown(cells[0])} and the like are not states; "
            "cluster the frames into numbered or named states first, or set load.separator"
        )
    (frames,), states = named([cells], place, table.typed)
    if states.dtype == object and not table.typed:
        _refuse_stray_words(frames, states, place)
    return Trajectories([states[frames]], {**table.facts, "columns": {"state": table.title(index)}})


def _refuse_stray_words(frames: np.ndarray, states: np.ndarray, place: Place) -> None:
    is_whole = np.array([bool(re.fullmatch(r"-?\d+", state)) for state in states])[frames]
    if 0.5 < is_whole.mean() < 1:
        row = int(is_whole.argmin())
        raise InputError(
            f"{place(row)}: {shown(states[frames[row]])} stands among numbered states; correct it, or split the file there"
        )
