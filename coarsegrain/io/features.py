"""The nodes' features: a row of numbers for each, from an array, a mapping, a DataFrame or a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.core.data import Graph
from coarsegrain.io.assemble import summed
from coarsegrain.io.checks import about_file, refuse_first, refuse_torch, shown
from coarsegrain.io.loader import loader_for
from coarsegrain.io.names import find_names
from coarsegrain.io.node_table import opened
from coarsegrain.io.options import NodeTable, has_names
from coarsegrain.io.reading import Reading
from coarsegrain.io.tables.cells import as_text
from coarsegrain.io.tables.numbers import numbers
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.titles import with_role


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
