"""Nodes by name, and values for them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.core.data import Graph
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.names import find_names, objects, value_array
from coarsegrain.io.options import checked_node_values


def node_indices(graph: Graph, names: Iterable[Any]) -> np.ndarray:
    """The position of each named node. Text finds a number too: '12' is node 12."""
    names = list(names)
    found = find_names(graph.nodes, names)
    if (found < 0).any():
        name = names[found.argmin()]
        if len(graph.left_out) and find_names(graph.left_out, [name])[0] >= 0:
            raise InputError(f"node {shown(name)} was left out by load.restrict; remove it from the list")
        raise InputError(f"there is no node {shown(name)}; the nodes are {choices(graph.nodes[:6], 5)}")
    return found


def node_values(graph: Graph, spec: Any, numeric: bool = False) -> np.ndarray:
    """(n,) integers, floats or objects, from a `NodeValues`. With `numeric`, finite floats."""
    try:
        spec = checked_node_values(spec)
    except ValueError as fault:
        raise InputError(str(fault)) from None
    if isinstance(spec, str) and spec in graph.attributes:
        values = graph.attributes[spec]
    elif isinstance(spec, str):
        values = _from_file(graph, spec)
    elif isinstance(spec, Mapping):
        values = by_name(graph, list(spec), list(spec.values()))
    else:
        values = in_order(graph, spec)
    if (absent := _absent(values)).any():
        count, first = f"{absent.sum():,} of the {graph.size:,}", shown(graph.nodes[absent.argmax()])
        raise InputError(f"{count} nodes have no value, first {first}; give one for every node")
    return as_numbers(graph.nodes, values) if numeric else values


def by_name(graph: Graph, names: list[Any], values: list[Any]) -> np.ndarray:
    """Names that the graph lacks are passed over, so one table serves a restricted graph too."""
    found, placed = find_names(graph.nodes, names), np.full(graph.size, None)
    given = objects(values)[found >= 0]
    placed[found[found >= 0]] = given
    if (clash := placed[found[found >= 0]] != given).any():
        node = graph.nodes[found[found >= 0][clash.argmax()]]
        if not _absent(given[clash]).all():
            raise InputError(f"node {shown(node)} is given two different values; keep one")
    return value_array(placed.tolist())


def in_order(graph: Graph, values: list[Any]) -> np.ndarray:
    if len(values) != graph.size:
        advice = "name the nodes, as load.restrict drops some" if len(graph.left_out) else "give one for each"
        raise InputError(f"there are {len(values):,} values for {graph.size:,} nodes; {advice}")
    return value_array(values)


def as_numbers(nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    def number(value: Any) -> float:
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            return np.nan

    numbers = values.astype(float) if values.dtype.kind in "biuf" else np.array(list(map(number, values)))
    if not (finite := np.isfinite(numbers)).all():
        row = finite.argmin()
        cause = "no value" if _absent(values)[row] else f"the value {shown(values[row])}"
        raise InputError(f"node {shown(nodes[row])} has {cause}; give a finite number")
    return numbers


def _absent(values: np.ndarray) -> np.ndarray:
    return np.array([value is None or (value != value) is True for value in values.tolist()], bool)


def _from_file(graph: Graph, spec: str) -> np.ndarray:
    from coarsegrain.io.node_table import values_in_file

    if not Path(spec).exists():
        known = f"choose from {choices(graph.attributes)}" if graph.attributes else "see load.nodes"
        raise InputError(f"{spec!r} is neither a file nor a node attribute; {known}")
    return values_in_file(graph, Path(spec))
