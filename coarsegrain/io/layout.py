"""Reads a table as a list of edges, a matrix or a trajectory."""

import re
import unicodedata

import numpy as np

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.cells import (
    joined,
    named,
    numbers,
    whole_numbers,
)
from coarsegrain.io.columns import edge_columns, holds_names, sample
from coarsegrain.io.dense import is_matrix, matrix_reading
from coarsegrain.io.headers import plain
from coarsegrain.io.names import objects
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Place, Reading, Trajectories, from_edges, shown
from coarsegrain.io.table import Table

_SAYS_DIRECTED = r"(?i)\basym\b|(?<!non-)(?<!not )(?<!un-)\bdirected\b(?!\W*[:=]\W*(false|no|0)\b)"


def understood(table: Table, options: Load) -> Reading | Trajectories:
    if not len(table):
        raise InputError("the table has no rows; check the step that made it")
    is_single = isinstance(options.columns, list) and len(options.columns) == 1
    if options.kind == "trajectory" or is_single or (len(table.columns) == 1 and not options.layout):
        return _trajectory(table, options)
    if options.layout == "matrix" or (
        not options.layout and not options.columns and is_matrix(table, options)
    ):
        return matrix_reading(table)
    table = table if options.layout else _without_size_line(table)
    return edge_list(table, edge_columns(table, options))


def edge_list(table: Table, columns: tuple[int, int, int | None]) -> Reading:
    source, target, weight = columns
    ends, nodes = named([table.columns[source], table.columns[target]], table.place, table.typed)
    _note_lookalikes(nodes)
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
            f"A comment declares {int(declared[1]):,} edges and the file has {len(table):,} rows; "
            "it may be cut short."
        )
    titles = {
        role: table.title(index)
        for role, index in zip(("source", "target", "weight"), columns, strict=True)
        if index is not None
    }
    facts = {**table.facts, "layout": "edges", "columns": titles}
    return from_edges(
        ends[0], ends[1], weights, nodes, directed=_declared_direction(table), place=table.place, facts=facts
    )


def _note_lookalikes(nodes: np.ndarray) -> None:
    """Only lists that are short enough to have been typed are checked."""
    first: dict[str, str] = {}
    for name in nodes.tolist() if nodes.dtype == object and len(nodes) <= 100_000 else []:
        other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name and len(name) > 2:
            note(
                f"{shown(other)} and {shown(name)} were kept as two nodes; spell them alike if they are one."
            )
            return


def _declared_direction(table: Table) -> bool | None:
    """Comments can only speak for directed. Gephi says it in a column."""
    for index, name in enumerate(table.header or []):
        if plain(name) == "type" and sample(table.columns[index])[0].casefold() == "directed":
            return True
    return True if re.search(_SAYS_DIRECTED, table.remarks) else None


def _without_size_line(table: Table) -> Table:
    """A first row `n m` above exactly m edges among n nodes."""
    if (
        table.header
        or len(table.columns) != 2
        or len(table) < 5
        or sample(table.columns[1])[0] != str(len(table) - 1)
    ):
        return table
    ends = whole_numbers(joined(table.columns))
    if ends is None or not np.delete(ends, [0, len(table)]).max() <= ends[0] < ends[len(table)] - 1:
        return table
    note(
        f"{table.place(0).capitalize()} was taken for the numbers of nodes and edges; "
        "set load.layout to edges if it is an edge."
    )
    return table.without_first_row()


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
    if not holds_names(cells):
        raise InputError(
            f"{place(0)}: one column is read as a trajectory, but {shown(cells[0])} and the like are not "
            "states; "
            "cluster the frames into numbered or named states first, or set load.separator"
        )
    (frames,), states = named([cells], place, table.typed)
    if states.dtype == object and not table.typed:
        _refuse_stray_words(frames, states, place)
        if len(states) == len(frames) and not options.kind:
            raise InputError(
                f"{place(0)}: {shown(states[0])} is one column, as in a trajectory, but no line comes twice; "
                "set load.separator if the lines are edges, or else load.kind"
            )
    return Trajectories([states[frames]], {**table.facts, "columns": {"state": table.title(index)}})


def _refuse_stray_words(frames: np.ndarray, states: np.ndarray, place: Place) -> None:
    is_whole = np.array([bool(re.fullmatch(r"-?\d+", state)) for state in states])[frames]
    if 0.5 < is_whole.mean() < 1:
        row = int(is_whole.argmin())
        raise InputError(
            f"{place(row)}: {shown(states[frames[row]])} stands among numbered states; "
            "correct it, or split the file there"
        )
