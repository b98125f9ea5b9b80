"""Tables with a row for each node."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.blocks import csr_view, transform
from coarsegrain.core.data import Graph
from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.cells import TEXT, numbers, text_cells
from coarsegrain.io.headers import plain, with_role
from coarsegrain.io.loader import loader_for
from coarsegrain.io.names import find_names, name_array, objects, value_array
from coarsegrain.io.nodes import as_numbers, by_name, in_order
from coarsegrain.io.options import NodeTable
from coarsegrain.io.reading import about_file, library_reading, shown
from coarsegrain.io.source import Source
from coarsegrain.io.table import Table, text_table

_OUR_HEADER = b"node,group"
_MOST_CANDIDATES = 8


def with_node_table(graph: Graph, options: NodeTable) -> Graph:
    with about_file(options.path or "load.nodes"):
        table, columns = _read(graph, options)
        index = (
            _name_column(graph, table, columns)
            if options.name is None
            else table.find(options.name, "load.nodes.name")
        )
        if index is None:
            if len(table) != graph.size:
                raise InputError(
                    f"no column holds the names of the nodes, such as {shown(graph.nodes[0])}, and its "
                    f"{len(table):,} rows "
                    f"are not one for each of the {graph.size:,} nodes; set load.nodes.name"
                )
            note("The node table names no node, so its rows were taken in the order of the nodes.")
            rows = np.arange(graph.size)
        else:
            graph, rows = _matched(graph, columns[index], table)
        spread = {
            str(table.title(position)): [None if row < 0 else column[row] for row in rows.tolist()]
            for position, column in enumerate(columns)
            if position != index
        }
        attributes = {**graph.attributes, **{name: value_array(values) for name, values in spread.items()}}
        weight = _weight_column(table, options, index)
        if weight is None:
            return replace(graph, attributes=attributes)
        weights = as_numbers(
            graph.nodes,
            np.append(numbers(table.columns[weight], table.place, "node weight", table.decimal), np.nan)[
                rows
            ],
        )
        if weights.min() < 0:
            raise InputError(
                f"{table.place(rows[weights.argmin()])}: the node weight {weights.min():g} is negative; "
                "correct it"
            )
        return replace(graph, attributes=attributes, node_weights=weights)


def values_in_file(graph: Graph, path: Path) -> np.ndarray:
    """From two columns, node and value, or one column in node order."""
    with about_file(path):
        table, columns = _read(graph, NodeTable(path=path))
        index = _name_column(graph, table, columns) if len(columns) > 1 else None
        if index is None and len(columns) <= 2:
            if len(columns) == 2:
                note(f"{path.name} names no node, so its rows were taken in the order of the nodes.")
            return in_order(graph, columns[-1])
        others = [position for position in range(len(columns)) if position != index]
        others = [position for position in others if table.title(position) == "group"] or others
        if index is None or len(others) != 1:
            raise InputError(
                f"it has {len(columns)} columns; "
                "give two, node and value, or read it as load.nodes and name the attribute"
            )
        return by_name(graph, columns[index], columns[others[0]])


def _read(graph: Graph, options: NodeTable) -> tuple[Table, list[list[Any]]]:
    """The table, and its columns as lists with None for an empty cell."""
    if options.data is not None:
        columns = list(options.data.values())
        cells = [text_cells(["" if value is None else str(value) for value in column]) for column in columns]
        return Table(cells, list(options.data), lambda row: f"row {row}", "."), columns
    assert options.path is not None
    source = Source(options.path, options)  # type: ignore[arg-type]
    loader = loader_for(source)
    if loader.name == "npy":
        with library_reading("a NumPy file"), source.open() as file:
            values = np.load(file, allow_pickle=False).ravel().tolist()
        return _read(graph, NodeTable(data={"value": values}))
    if source.head.startswith(_OUR_HEADER):
        table = text_table(source.text, NodeTable(path=options.path, header=True, separator=",", comments=""))
        columns = [cells.cast(TEXT).to_pylist() for cells in table.columns]
        columns[0] = [
            name[1:] if name[:1] == "'" and name[1:2] in "=+-@'\t\r" else name for name in columns[0]
        ]
        return table, columns
    table = loader.table(source) if hasattr(loader, "table") else text_table(source.text, options)
    columns = [(cells if table.typed else cells.cast(TEXT)).to_pylist() for cells in table.columns]
    if not table.typed:
        columns = [
            [None if (word := cell.strip()) in ("", "\\N") else word for cell in column] for column in columns
        ]
    if table.header is None and options.header is None and len(table) == graph.size + 1:
        # One row too many, in words that name no node and do not come again, is a header.
        words = [
            column[0] for column in columns if str(column[0])[0].isalpha() and column[0] not in column[1:]
        ]
        is_listing = (
            len(columns) == 1
            and (find_names(graph.nodes, columns[0][1:]) >= 0).all()
            and graph.nodes.dtype == object
        )
        if len(words) == len(columns) and (find_names(graph.nodes, words) < 0).all() and not is_listing:
            return _read(graph, options.model_copy(update={"header": True}))
    return table, columns


def _name_column(graph: Graph, table: Table, columns: list[list[Any]]) -> int | None:
    """The column that names most of the graph's nodes, if any names a fair share of them."""
    usual, scores = with_role(table.header or [], "node"), []
    for index, column in enumerate(columns[:_MOST_CANDIDATES]):
        names = [name for name in column if name is not None]
        found = find_names(graph.nodes, names)
        matched = len(np.unique(found[found >= 0]))
        is_fair = matched > 0.5 * np.count_nonzero(found >= 0) and (
            len(columns) > 1 or matched == np.count_nonzero(found >= 0)
        )
        is_key = index in usual[:1] and len(table) != graph.size
        scores.append(matched if is_fair and (is_key or matched >= 0.5 * min(len(names), graph.size)) else 0)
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
    added = name_array(
        dict.fromkeys(new), graph.nodes.dtype != object and all(isinstance(name, str) for name in new)
    )
    found[found < 0] = graph.size + find_names(added, new)
    placed = np.full(graph.size + len(added), -1)
    placed[found[::-1]] = rows[::-1]
    if (repeated := placed[found] != rows).any():
        row = rows[repeated.argmax()]
        raise InputError(f"{table.place(row)}: node {shown(names[row])} has a row already; keep one")
    if not len(added):
        return graph, placed
    unlisted = graph.nodes[placed[: graph.size] < 0]
    if (
        len(added) == len(unlisted) == 1
        and object not in (added.dtype, unlisted.dtype)
        and abs(added[0] - unlisted[0]) == graph.size
    ):
        raise InputError(
            f"it has node {added[0]} and lacks node {unlisted[0]}, so it seems to count from another start "
            "than "
            "the graph does; renumber it, or remove that column to take the rows in order"
        )
    note(f"The node table adds {len(added):,} nodes that have no edges.")
    return _with_isolated(graph, added), placed


def _with_isolated(graph: Graph, added: np.ndarray) -> Graph:
    is_mixed = (added.dtype == object) != (graph.nodes.dtype == object)
    nodes = np.concatenate(
        [
            objects(list(map(str, each))) if is_mixed and each.dtype != object else each
            for each in (graph.nodes, added)
        ]
    )
    return replace(
        graph,
        matrix=transform(graph.matrix, _padded, len(added)),
        nodes=nodes,
        attributes={
            name: value_array(values.tolist() + [None] * len(added))
            for name, values in graph.attributes.items()
        },
        node_weights=None
        if graph.node_weights is None
        else np.append(graph.node_weights, np.ones(len(added))),
    )


def _padded(block: sp.csr_array, start: int, more: int) -> sp.csr_array:
    is_last = block.shape[0] > 0 and start + block.shape[0] == block.shape[1]
    return csr_view(
        block.data, block.indices, np.pad(block.indptr, (0, more * is_last), "edge"), block.shape[1] + more
    )


def _weight_column(table: Table, options: NodeTable, names: int | None) -> int | None:
    if options.weight is not None:
        return table.find(options.weight, "load.nodes.weight")
    for index, name in enumerate(table.header or []):
        if index != names and plain(name) in ("weight", "mass"):
            note(f"The column {shown(name)} of the node table gives the node weights.")
            return index
    return None
