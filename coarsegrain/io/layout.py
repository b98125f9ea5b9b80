"""Reads a table as a list of edges, a matrix or a trajectory."""

import re
import unicodedata
from dataclasses import replace

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.cells import joined, named, numbers
from coarsegrain.io.checks import refuse_first, shown
from coarsegrain.io.columns import ROLES, edge_columns, holds_names
from coarsegrain.io.dense import is_matrix, matrix_reading
from coarsegrain.io.headers import plain
from coarsegrain.io.hints import ReadOptions
from coarsegrain.io.names import objects
from coarsegrain.io.reading import Reading, Trajectories, from_edges
from coarsegrain.io.table import Table, sample

_DIRECTED = re.compile(r"(?i)\basym\b|(?<!non-)(?<!not )(?<!un-)\bdirected\b(?!\W*[:=]\W*(false|no|0)\b)")


def interpret_table(table: Table, options: ReadOptions) -> Reading | Trajectories:
    if not len(table):
        raise InputError("the table has no rows; check the step that made it")
    if options.wants_trajectory or (len(table.columns) == 1 and not options.layout):
        return _trajectory(table, options)
    if options.layout == "matrix" or (not (options.layout or options.columns) and is_matrix(table, options)):
        return matrix_reading(table)
    edges = edge_list(table, columns := edge_columns(table, options))
    if table.header or table.typed or options.header is False or not _begins_with_header(edges):
        return edges
    header = [sample(cells[:1])[0] for cells in table.columns]
    note(f"{shown(' '.join(header))} was taken for a header; set load.header to false if it is an edge.")
    return edge_list(table.without_first_row(), columns)


def edge_list(table: Table, columns: tuple[int, int, int | None]) -> Reading:
    source, target, weight = columns
    ends, nodes = named([table.columns[source], table.columns[target]], table.place, table.typed)
    _note_lookalikes(nodes)
    weights = None if weight is None else numbers(table.columns[weight], table.place, decimal=table.decimal)
    if re.match(r"\s*%\s*bip\b", table.remarks):
        note("The header says `bip`, so the columns number different nodes: `left 1`, `right 1` and so on.")
        (left, sources), (right, targets) = (np.unique(nodes[end], return_inverse=True) for end in ends)
        nodes = objects([*map("left {}".format, left), *map("right {}".format, right)])
        ends = [sources, targets + len(left)]
    declared = re.search(r"(?i)\bedges:\s*(\d{1,18})\b", table.remarks)
    if declared and len(table) < (count := int(declared[1])) != 2 * len(table):
        note(f"A comment declares {count:,} edges and the file has {len(table):,} rows; it may be cut short.")
    titles = {role: table.title(each) for role, each in zip(ROLES, columns, strict=True) if each is not None}
    said = {"place": table.place, "facts": {**table.facts, "layout": "edges", "columns": titles}}
    return from_edges(ends[0], ends[1], weights, nodes, directed=_says_directed(table) or None, **said)


def _says_directed(table: Table) -> bool:
    """In a comment, or as Gephi does in a column."""
    types = [table.columns[index] for index, name in enumerate(table.header or []) if plain(name) == "type"]
    return any(plain(str(cells[0])) == "directed" for cells in types) or bool(_DIRECTED.search(table.remarks))


def _begins_with_header(edges: Reading) -> bool:
    """Whether the first row counts the nodes and edges below it, or is the only pair of words met once."""
    (sources, targets), rows = edges.matrix.coords, edges.matrix.nnz - 1
    if edges.nodes is None or rows < 4:
        return False
    (first, second), third = edges.nodes[[sources[0], targets[0]]].tolist(), edges.matrix.data[0]
    if isinstance(first, int):
        is_count = (first, rows) == (second, third) if edges.weighted else second == rows
        is_count &= first >= edges.nodes[max(sources[1:].max(), targets[1:].max())]
        if is_count and not edges.weighted and rows <= first + 1:  # as in a path that counts down
            note(f"'{first} {second}' was taken for an edge; set load.header if it counts nodes and edges.")
            return False
        return is_count
    is_short = len(first + second) <= 4 and all(len(name) > 2 for name in edges.nodes[2:9])
    if edges.weighted or not (is_short or re.fullmatch(r"\D{2,}\n\D{2,}", f"{first}\n{second}")):
        return False
    is_lone = np.bincount(np.append(sources, targets)) == 1
    return np.flatnonzero(is_lone[sources] & is_lone[targets]).tolist() == [0]


def _note_lookalikes(nodes: np.ndarray) -> None:
    """Only lists that are short enough to have been typed are checked."""
    first: dict[str, str] = {}
    for name in nodes.tolist() if nodes.dtype == object and len(nodes) <= 100_000 else []:
        other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name and (len(name) > 2 or name.isdigit()):
            note(f"{shown(other)} and {shown(name)} were kept as two nodes; spell one node one way.")
            return


def _trajectory(table: Table, options: ReadOptions) -> Trajectories:
    if len(table) == 1 and not options.columns:
        where = table.place(0)
        table = replace(table, columns=[joined(table.columns)], place=lambda _: where)
    chosen = options.columns if isinstance(options.columns, list) else [1] * len(table.columns)
    if len(chosen) > 1:
        raise InputError(f"a trajectory is one column, not {len(chosen)}; choose it with load.columns")
    index = table.find(chosen[0], "load.columns")
    cells, place = table.columns[index], table.place
    if not holds_names(cells):
        raise InputError(
            f"{place(0)}: one column is read as a trajectory, but {shown(cells[0])} and the like are not "
            "states; cluster the frames into numbered or named states first, or set load.separator"
        )
    (frames,), states = named([cells], place, table.typed)
    if states.dtype == object and not table.typed:
        is_word = np.array([not re.fullmatch(r"-?\d+", state) for state in states])[frames]
        refuse_first(
            is_word & (is_word.mean() < 0.5),
            lambda row: f"{place(row)}: {shown(cells[row])} stands among numbered states; correct it",
        )
        if len(states) == len(frames) and not options.kind:
            raise InputError(
                f"{place(0)}: {shown(states[0])} is one column, as in a trajectory, but no line comes twice; "
                "set load.separator if the lines are edges, or else load.kind"
            )
    return Trajectories([states[frames]], {**table.facts, "columns": {"state": table.title(index)}})
