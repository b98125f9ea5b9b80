"""Reads a table as a list of edges, a matrix or a trajectory."""

import re
from dataclasses import replace

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import refuse_first, shown
from coarsegrain.io.reading import Reading, Trajectories, with_facts
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.cells import joined, named
from coarsegrain.io.tables.edges import check_declared_edges, edge_columns, edge_list, one_relation
from coarsegrain.io.tables.ends import holds_names
from coarsegrain.io.tables.first_row import begins_with_header
from coarsegrain.io.tables.matrix import is_matrix, matrix_reading
from coarsegrain.io.tables.table import Table


def interpret_table(table: Table, options: ReadOptions) -> Reading | Trajectories:
    if not len(table):
        raise InputError("the table has no rows; check the step that made it")
    if options.wants_trajectory or (len(table.columns) == 1 and not options.layout):
        return _trajectory(table, options)
    is_open = not (options.layout or options.columns or table.node_list)
    if options.layout == "matrix" or (is_open and is_matrix(table, options)):
        return matrix_reading(table, options)
    return _edges(table, options)


def _edges(whole: Table, options: ReadOptions) -> Reading:
    columns = edge_columns(whole, options)
    table = one_relation(whole, columns, options)
    if not len(table):
        raise InputError(f"no row belongs to {shown(options.key)}; correct load.key")
    edges = edge_list(table, columns, options)
    check_declared_edges(whole, edges)
    if not begins_with_header(table, edges, options):
        return edges
    lines = {**table.facts.get("lines", {}), "data": len(table) - 1, "header": 1}
    return with_facts(edge_list(table.without_first_row(), columns, options), lines=lines)


def _trajectory(table: Table, options: ReadOptions) -> Trajectories:
    if len(table) == 1 and not options.columns:  # the frames stand in one row
        line = table.place(0)
        table = replace(table, columns=[joined(table.columns)], place=lambda _: line)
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
        if is_word.mean() < 0.5:
            cause = "stands among numbered states; correct it"
            refuse_first(is_word, lambda row: f"{place(row)}: {shown(cells[row])} {cause}")
        if len(states) == len(frames) and not options.kind:
            raise InputError(
                f"{place(0)}: {shown(states[0])} is one column, as in a trajectory, but no line comes twice; "
                "set load.separator if the lines are edges, or else load.kind"
            )
    return Trajectories([states[frames]], {**table.facts, "columns": {"state": table.title(index)}})
