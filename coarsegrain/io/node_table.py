"""Tables with a row for each node: attributes, weights, and the values for an option."""

import csv
import io
import re
from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Graph
from coarsegrain.io.checks import about_file, library_reading, refuse_first, shown
from coarsegrain.io.formats.prism import read_labels
from coarsegrain.io.formats.sheets import read_table
from coarsegrain.io.loader import loader_for
from coarsegrain.io.names import find_names, name_array, objects, value_array
from coarsegrain.io.options import NodeTable
from coarsegrain.io.source import Column, ReadOptions, Source, TableOptions
from coarsegrain.io.tables.cells import as_text, text_cells, whole_table
from coarsegrain.io.tables.numbers import numbers
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.titles import plain, with_role
from coarsegrain.linalg.building import submatrix

MOST_NAME_COLUMNS = 8
"""The names of the nodes are sought in this many first columns. Each costs a search of all the names."""


def with_node_table(graph: Graph, options: NodeTable) -> Graph:
    """The graph with the table's attributes, node weights and further nodes."""
    with about_file(options.path or "load.nodes"):
        if options.path and ".lab" in options.path.suffixes:
            labels = read_labels(opened(graph, options), graph.nodes)
            return replace(graph, attributes={**graph.attributes, **labels})
        table, columns = _read(graph, options)
        if options.name is None:
            names = _name_column(graph, table, columns)
        else:
            names = table.find(options.name, "load.nodes.name")
        if names is not None:
            graph, rows = _matched(graph, columns[names], table)
        elif len(table) == graph.size:
            note("The node table names no node, so its rows were taken in the order of the nodes.")
            rows = np.arange(graph.size)
        else:
            raise InputError(
                f"no column holds the names of the nodes, such as {shown(graph.nodes[0])}, and there are "
                f"{len(table):,} rows for {graph.size:,} nodes; set load.nodes.name"
            )

        # The row -1, of a node that the table lacks, finds the None at the end.
        attributes = {
            str(table.title(index)): value_array(objects([*column, None])[rows].tolist())
            for index, column in enumerate(columns)
            if index != names
        }
        graph = replace(graph, attributes={**graph.attributes, **attributes})
        usual = (title for title in attributes if plain(title) in ("weight", "mass"))
        weight = options.weight or next(usual, None)
        return graph if weight is None else replace(graph, node_weights=_weights(graph, table, weight, rows))


def _weights(graph: Graph, table: Table, column: Column, rows: np.ndarray) -> np.ndarray:
    note(f"The column {shown(column)} of the node table gives the node weights.")
    cells = table.columns[table.find(column, "load.nodes.weight")]
    given = numbers(cells, table.place, "node weight", table.decimal)
    refuse_first(given < 0, lambda k: f"{table.place(k)}: the node weight {cells[k]} is negative; correct it")
    weights = np.append(given, np.nan)[rows]
    advice = "has no value; give a finite weight"
    refuse_first(~np.isfinite(weights), lambda k: f"node {shown(graph.nodes[k])} {advice}")
    return weights


def values_in_file(graph: Graph, options: NodeTable) -> tuple[list[Any] | None, list[Any]]:
    """Names and values from two columns, or None and the values from one column in node order."""
    table, columns = _read(graph, options)
    index = _name_column(graph, table, columns) if len(columns) > 1 else None
    if index is None and len(columns) <= 2:
        if len(columns) == 2:
            note("The file of values names no node, so its rows were taken in the order of the nodes.")
        return None, columns[-1]
    others = [position for position in range(len(columns)) if position != index]
    others = [position for position in others if table.title(position) == "group"] or others
    if index is None or len(others) != 1:
        raise InputError(f"it has {len(columns)} columns; give two, node and value, or use load.nodes")
    return columns[index], columns[others[0]]


def opened(graph: Graph, options: NodeTable) -> Source:
    """The table's file, for a loader to read as values of the graph's nodes."""
    assert options.path
    written = ReadOptions(**{name: getattr(options, name) for name in TableOptions.model_fields})
    return Source(options.path, written, graph.size)


def _read(graph: Graph, options: NodeTable) -> tuple[Table, list[list[Any]]]:
    """The table, and its columns as lists with None for an empty cell."""
    if options.data is not None:
        return _in_memory(options.data)
    loader = loader_for(source := opened(graph, options))
    if loader.name in ("npy", "npz", "mat"):
        return _in_memory({options.key or "value": loader.read(source).ravel().tolist()})
    if source.head.splitlines()[0] == b"node,group":
        # In our own files nothing is padding or a comment, and an apostrophe guards against formulas.
        with library_reading("a table of groups"):
            names, groups = zip(*filter(None, csv.reader(io.StringIO(source.read_text()))), strict=True)
        names = tuple(re.sub(r"^'(?=[=+\-@'\t\r])", "", name) for name in names)
        return _in_memory({"node": list(names[1:]), "group": list(groups[1:])})
    table = whole_table(loader.read(source)) if loader.several_files else read_table(source)
    if table.typed:
        return table, [cells.to_pylist() for cells in table.columns]
    words = [map(str.strip, as_text(cells).to_pylist()) for cells in table.columns]
    columns = [[None if word in ("", "\\N") else word for word in column] for column in words]
    if table.header is None and options.header is None and _begins_with_header(graph, columns):
        return _read(graph, options.model_copy(update={"header": True}))
    return table, columns


def _begins_with_header(graph: Graph, columns: list[list[Any]]) -> bool:
    """One row too many, in words that name no node and do not come again, is a header."""
    if len(columns[0]) != graph.size + 1:
        return False
    if not all(str(first)[0].isalpha() and first not in rest for first, *rest in columns):
        return False
    # A plain list of named nodes may begin with one that has no edges.
    lists_nodes = len(columns) == 1 and (find_names(graph.nodes, columns[0][1:]) >= 0).all()
    if lists_nodes and graph.nodes.dtype == object:
        return False
    return bool((find_names(graph.nodes, [column[0] for column in columns]) < 0).all())


def _in_memory(data: dict[str, list[Any]]) -> tuple[Table, list[list[Any]]]:
    columns = list(data.values())
    return Table(list(map(text_cells, columns)), list(data), "row {}".format, "."), columns


def _name_column(graph: Graph, table: Table, columns: list[list[Any]]) -> int | None:
    """The column that names most of the graph's nodes, if any names a fair share of them."""
    usual, scores = with_role(table.header or [], "node"), []
    for index, column in enumerate(columns[:MOST_NAME_COLUMNS]):
        names = [name for name in column if name is not None]
        found = find_names(graph.nodes, names)
        hits = np.count_nonzero(found >= 0)
        matched = len(np.unique(found[found >= 0]))
        # A column of small numbers, such as classes, hits the same few nodes again and again.
        are_distinct = 2 * matched > hits if len(columns) > 1 else matched == hits
        is_titled_key = index in usual[:1] and len(table) != graph.size
        are_many = 2 * matched >= min(len(names), graph.size)
        scores.append(matched if are_distinct and (is_titled_key or are_many) else 0)
        if matched == graph.size and (index in usual or not usual):
            return index
    return int(np.argmax(scores)) if max(scores) else None


def _matched(graph: Graph, names: list[Any], table: Table) -> tuple[Graph, np.ndarray]:
    """The graph with the table's new nodes, and each node's row, or -1."""
    rows = np.array([row for row, name in enumerate(names) if name is not None], np.int64)
    if len(rows) < len(names):
        note(f"{len(names) - len(rows):,} rows of the node table have no name and were skipped.")
    found = find_names(graph.nodes, [names[row] for row in rows])
    new = [names[row] for row in rows[found < 0]]
    added = name_array(dict.fromkeys(new), graph.nodes.dtype != object and set(map(type, new)) == {str})
    found[found < 0] = graph.size + find_names(added, new)
    placed = np.full(graph.size + len(added), -1)
    placed[found[::-1]] = rows[::-1]  # backwards, so that a repeated name keeps its first row
    refuse_first(
        placed[found] != rows,
        lambda k: f"{table.place(rows[k])}: node {shown(names[rows[k]])} has a row already; keep one",
    )
    if not len(added):
        return graph, placed
    unlisted = graph.nodes[placed[: graph.size] < 0]
    are_numbered = added.dtype != object and graph.nodes.dtype != object
    if are_numbered and len(added) == len(unlisted) == 1 and abs(added[0] - unlisted[0]) == graph.size:
        raise InputError(
            f"it has node {added[0]} and lacks node {unlisted[0]}, so it seems to count from another start "
            "than the graph does; renumber it, or remove that column to take the rows in order"
        )
    note(f"The node table adds {len(added):,} nodes that have no edges.")
    return _with_isolated(graph, added), placed


def _with_isolated(graph: Graph, added: np.ndarray) -> Graph:
    parts, absent, weights = [graph.nodes, added], [None] * len(added), graph.node_weights
    every = np.ones(graph.size, bool)
    if added.dtype != graph.nodes.dtype:
        parts = [each if each.dtype == object else objects(list(map(str, each))) for each in parts]
    return replace(
        graph,
        matrix=submatrix(graph.matrix, every, every, graph.size + len(added)),
        sides=None if graph.sides is None else np.pad(graph.sides, (0, len(added))),
        nodes=np.concatenate(parts),
        attributes={name: value_array(each.tolist() + absent) for name, each in graph.attributes.items()},
        node_weights=None if weights is None else np.append(weights, np.ones(len(added))),
    )
