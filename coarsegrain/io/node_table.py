"""Tables with a row for each node: attributes, weights, values for an option, and features."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Graph
from coarsegrain.io.assemble import summed
from coarsegrain.io.checks import about_file, library_reading, refuse_first, refuse_torch, shown
from coarsegrain.io.formats.prism import read_labels
from coarsegrain.io.formats.sheets import read_table
from coarsegrain.io.loader import loader_for
from coarsegrain.io.names import find_names, name_array, objects, value_array
from coarsegrain.io.options import NodeTable, has_names
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import ReadOptions, Source, TableOptions
from coarsegrain.io.tables.cells import as_text, text_cells, whole_table
from coarsegrain.io.tables.numbers import numbers
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.titles import plain, with_role
from coarsegrain.linalg.building import submatrix

_MOST_CANDIDATES = 8


def with_node_table(graph: Graph, options: NodeTable) -> Graph:
    with about_file(options.path or "load.nodes"):
        if options.path and ".lab" in options.path.suffixes:
            labels = read_labels(opened(graph, options), graph.nodes)
            return replace(graph, attributes={**graph.attributes, **labels})
        table, columns = _read(graph, options)
        given = None if options.name is None else table.find(options.name, "load.nodes.name")
        index = _name_column(graph, table, columns) if given is None else given
        if index is not None:
            graph, rows = _matched(graph, columns[index], table)
        elif len(table) == graph.size:
            note("The node table names no node, so its rows were taken in the order of the nodes.")
            rows = np.arange(graph.size)
        else:
            raise InputError(
                f"no column holds the names of the nodes, such as {shown(graph.nodes[0])}, and there are "
                f"{len(table):,} rows for {graph.size:,} nodes; set load.nodes.name"
            )
        others = {str(table.title(each)): each for each in range(len(columns)) if each != index}
        more = {
            name: value_array(objects([*columns[each], None])[rows].tolist()) for name, each in others.items()
        }
        graph = replace(graph, attributes={**graph.attributes, **more})
        weight = options.weight or next((name for name in others if plain(name) in ("weight", "mass")), None)
        if weight is None:
            return graph
        note(f"The column {shown(weight)} of the node table gives the node weights.")
        cells = table.columns[table.find(weight, "load.nodes.weight")]
        weights = numbers(cells, table.place, "node weight", table.decimal)
        refuse_first(
            weights < 0, lambda k: f"{table.place(k)}: the node weight {cells[k]} is negative; correct it"
        )
        weights = np.append(weights, np.nan)[rows]
        refuse_first(
            ~np.isfinite(weights),
            lambda k: f"node {shown(graph.nodes[k])} has no value; give a finite weight",
        )
        return replace(graph, node_weights=weights)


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
    if table.header is None and options.header is None and len(table) == graph.size + 1:
        # One row too many, in words that name no node and do not come again, is a header.
        heads = [first for first, *rest in columns if str(first)[0].isalpha() and first not in rest]
        is_listing = len(columns) == 1 and (find_names(graph.nodes, columns[0][1:]) >= 0).all()
        is_new_node = is_listing and graph.nodes.dtype == object
        if len(heads) == len(columns) and (find_names(graph.nodes, heads) < 0).all() and not is_new_node:
            return _read(graph, options.model_copy(update={"header": True}))
    return table, columns


def _in_memory(data: dict[str, list[Any]]) -> tuple[Table, list[list[Any]]]:
    columns = list(data.values())
    return Table(list(map(text_cells, columns)), list(data), "row {}".format, "."), columns


def _name_column(graph: Graph, table: Table, columns: list[list[Any]]) -> int | None:
    """The column that names most of the graph's nodes, if any names a fair share of them."""
    usual, scores = with_role(table.header or [], "node"), []
    for index, column in enumerate(columns[:_MOST_CANDIDATES]):
        names = [name for name in column if name is not None]
        found = find_names(graph.nodes, names)
        matched, hits = len(np.unique(found[found >= 0])), np.count_nonzero(found >= 0)
        is_fair = matched > 0.5 * hits and (len(columns) > 1 or matched == hits)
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
    added = name_array(dict.fromkeys(new), graph.nodes.dtype != object and set(map(type, new)) == {str})
    found[found < 0] = graph.size + find_names(added, new)
    placed = np.full(graph.size + len(added), -1)
    placed[found[::-1]] = rows[::-1]
    refuse_first(
        placed[found] != rows,
        lambda k: f"{table.place(rows[k])}: node {shown(names[rows[k]])} has a row already; keep one",
    )
    if not len(added):
        return graph, placed
    unlisted, is_numbered = graph.nodes[placed[: graph.size] < 0], added.dtype == graph.nodes.dtype != object
    if is_numbered and len(added) == len(unlisted) == 1 and abs(added[0] - unlisted[0]) == graph.size:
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


def node_features(graph: Graph, given: Any) -> np.ndarray | sp.csr_array | None:
    """(n, d) finite float32 or float64, in node order. The caller's array is not copied if it is that."""
    if given is None:
        return None
    with about_file(given.path if isinstance(given, NodeTable) else "load.features"):
        names, values = _named_rows(graph, given)
        values = _floats(values)
        if names is not None:
            found = find_names(graph.nodes, names)
            refuse_first(found < 0, lambda k: f"there is no node {shown(names[k])}; remove its row")
            rows = np.bincount(found, minlength=graph.size)
            refuse_first(rows != 1, lambda k: f"node {shown(graph.nodes[k])} has {rows[k]} rows; give it one")
            values = values[np.argsort(found)]
        if values.ndim != 2 or values.shape[0] != graph.size or not values.shape[1]:
            raise InputError(f"its shape is {values.shape}; give a row for each of the {graph.size:,} nodes")
        with np.errstate(all="ignore"):
            is_wrong = ~np.isfinite(values @ np.ones(values.shape[1], values.dtype))
        refuse_first(is_wrong, lambda k: f"node {shown(graph.nodes[k])} has a NaN or infinity; fill it in")
        return values


def _named_rows(graph: Graph, given: Any) -> tuple[list[Any] | None, Any]:
    """The name of each row, if they have names, and the rows."""
    column = None
    if isinstance(given, NodeTable):
        source = opened(graph, given)
        column, given = given.name, loader_for(source).read(source)
    if isinstance(given, Reading):
        return None, summed(given, np.arange(1, max(given.matrix.shape) + 1))[0]
    if isinstance(given, Table):
        index = 0 if column is None else given.find(column, "load.features.name")
        names = as_text(given.columns[index]).to_pylist()
        is_named = column is not None or _are_names(graph, given.header, names, given.is_numeric(0))
        kept = [cells for each, cells in enumerate(given.columns) if not is_named or each != index]
        rows = np.array([numbers(cells, given.place, "feature", given.decimal) for cells in kept]).T
        return names if is_named else None, rows
    if hasattr(given, "iloc"):
        if has_names(given.index):
            return given.index.tolist(), given
        if given.ndim == 2 and given.size:
            first = given.iloc[:, 0]
            if _are_names(graph, [str(first.name)], first.tolist(), first.dtype.kind in "biuf"):
                return first.tolist(), given.iloc[:, 1:]
    return (list(given), list(given.values())) if isinstance(given, Mapping) else (None, given)


def _are_names(graph: Graph, header: list[str] | None, first: list[Any], is_numeric: bool) -> bool:
    """A first column of numbers names the nodes if its title says so, or if it holds each node once."""
    if not is_numeric or (header and (not header[0] or with_role(header[:1], "key"))):
        return True
    return np.array_equal(np.sort(find_names(graph.nodes, first)), np.arange(graph.size))


def _floats(values: Any) -> Any:
    refuse_torch(values)
    try:
        values = sp.csr_array(values) if sp.issparse(values) else np.ma.asarray(values)
        exact = values.dtype if values.dtype.kind in "biufc" else float
        values = values.astype(np.promote_types(exact, np.float32), copy=False)
    except (TypeError, ValueError) as fault:
        raise InputError(f"{str(fault)[:80]}; give equally many numbers for each node") from None
    if values.dtype.kind == "c":
        raise InputError("it is complex; give the real and the imaginary parts as separate columns")
    if sp.issparse(values):
        return values
    return np.ascontiguousarray(values.filled(np.nan)[:, None] if values.ndim == 1 else values.filled(np.nan))
