"""Nodes by name, and values for them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.core.data import Graph
from coarsegrain.io.checks import about_file, choices, shown
from coarsegrain.io.connectivity import largest_component
from coarsegrain.io.names import find_names, objects, value_array
from coarsegrain.io.options import Load, NodeTable, checked_node_values


def finished(graph: Graph, options: Load) -> Graph:
    """With its node table and its features, and restricted."""
    if options.nodes:
        from coarsegrain.io.node_table import with_node_table

        graph = with_node_table(graph, options.nodes)
    if options.features is not None:
        from coarsegrain.io.features import node_features

        graph = replace(graph, features=node_features(graph, options.features))
    return largest_component(graph) if options.restrict else graph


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
    values = _given_values(graph, spec)
    if (absent := _absent(values)).any():
        count, first = f"{absent.sum():,} of the {graph.size:,}", shown(graph.nodes[absent.argmax()])
        raise InputError(f"{count} nodes have no value, first {first}; give one for every node")
    return _as_numbers(graph.nodes, values) if numeric else values


def node_labels(graph: Graph, spec: Any, partial: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """(n,) labels 0..c-1 from a `NodeValues`, and the (c,) sorted values that they stand for.

    With `partial`, a node whose value is absent, empty, NaN or -1 gets the label -1.
    """
    values = _given_values(graph, spec) if partial else node_values(graph, spec)
    keys, unknown = (values.astype(str), ["", "-1", "-1.0"]) if values.dtype == object else (values, [-1])
    known, labels = ~(partial & (_absent(values) | np.isin(keys, unknown))), np.full(graph.size, -1)
    _, first, labels[known] = np.unique(keys[known], return_index=True, return_inverse=True)
    return labels, values[known][first]


def _given_values(graph: Graph, spec: Any) -> np.ndarray:
    try:
        spec = checked_node_values(spec)
    except ValueError as fault:
        raise InputError(str(fault)) from None
    if isinstance(spec, str):
        return graph.attributes[spec] if spec in graph.attributes else _from_file(graph, spec)
    if isinstance(spec, dict):
        return _by_name(graph, list(spec), list(spec.values()))
    return _in_order(graph, spec)


def _by_name(graph: Graph, names: list[Any], values: list[Any]) -> np.ndarray:
    """Names that the graph lacks are passed over, so one table serves a restricted graph too."""
    found, placed = find_names(graph.nodes, names), np.full(graph.size, None)
    given = objects(values)[found >= 0]
    placed[found[found >= 0]] = given
    if (clash := placed[found[found >= 0]] != given).any():
        node = graph.nodes[found[found >= 0][clash.argmax()]]
        if not _absent(given[clash]).all():
            raise InputError(f"node {shown(node)} is given two different values; keep one")
    return value_array(placed.tolist())


def _in_order(graph: Graph, values: list[Any]) -> np.ndarray:
    if len(values) != graph.size:
        advice = "name the nodes, as load.restrict drops some" if len(graph.left_out) else "give one for each"
        raise InputError(f"there are {len(values):,} values for {graph.size:,} nodes; {advice}")
    return value_array(values)


def _as_numbers(nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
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
    with about_file(spec):
        names, values = values_in_file(graph, NodeTable(path=Path(spec)))
        return _in_order(graph, values) if names is None else _by_name(graph, names, values)
