"""The nodes of a graph that has been read: their values, their components, and which are kept."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Graph
from coarsegrain.io.assemble import first_signed, tally
from coarsegrain.io.checks import about_file, choices, shown
from coarsegrain.io.names import find_names, is_missing, objects, value_array
from coarsegrain.io.options import Load, NodeTable, checked_node_values
from coarsegrain.linalg.blocks import is_local, stack_rows
from coarsegrain.linalg.building import submatrix
from coarsegrain.markov.counting import UNASSIGNED, relabelled
from coarsegrain.markov.row_sums import row_counts


def finished(graph: Graph, options: Load) -> Graph:
    """With its node table and its features, and restricted."""
    if options.nodes or options.features is not None:
        from coarsegrain.io.features import node_features
        from coarsegrain.io.node_table import with_node_table

        graph = with_node_table(graph, options.nodes) if options.nodes else graph
        graph = replace(graph, features=node_features(graph, options.features))
    return largest_component(graph) if options.restrict else graph


def node_indices(graph: Graph, names: Iterable[Any]) -> np.ndarray:
    """(len(names),) the position of each named node. Text finds a number too: '12' is node 12."""
    names = list(names)
    found = find_names(graph.nodes, names)
    if (found < 0).any():
        name = names[found.argmin()]
        if len(graph.left_out) and find_names(graph.left_out, [name])[0] >= 0:
            raise InputError(f"node {shown(name)} was left out by load.restrict; remove it from the list")
        raise InputError(f"there is no node {shown(name)}; the nodes are {choices(graph.nodes[:6], 5)}")
    return found


def node_values(graph: Graph, spec: Any, numeric: bool = False) -> np.ndarray:
    """One value for every node.

    Args:
        graph: The graph of n nodes.
        spec: A `NodeValues`: an attribute's name, a file, a mapping from node to value, or a list.
        numeric: Whether the values must be finite numbers.

    Returns:
        (n,) integers, floats or objects; floats if `numeric`.
    """
    values = _given_values(graph, spec)
    if (absent := _absent(values)).any():
        count, first = f"{absent.sum():,} of the {graph.size:,}", shown(graph.nodes[absent.argmax()])
        raise InputError(f"{count} nodes have no value, first {first}; give one for every node")
    return _as_numbers(graph.nodes, values) if numeric else values


def node_labels(graph: Graph, spec: Any, partial: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """(n,) labels 0..c-1 from a `NodeValues`, and the (c,) sorted values that they stand for.

    With `partial`, a node whose value is absent, empty, NaN or -1 gets the label -1.
    """
    values = _given_values(graph, spec, partial) if partial else node_values(graph, spec)
    keys = values.astype(str) if values.dtype == object else values
    is_known = np.ones(graph.size, bool)
    if partial:
        marks: list[Any] = ["", "-1", "-1.0"] if values.dtype == object else [-1]
        is_known = ~(_absent(values) | np.isin(keys, marks))
    labels = np.full(graph.size, -1)
    _, firsts, labels[is_known] = np.unique(keys[is_known], return_index=True, return_inverse=True)
    return labels, values[is_known][firsts]


def _given_values(graph: Graph, spec: Any, partial: bool = False) -> np.ndarray:
    try:
        spec = checked_node_values(spec)
    except ValueError as fault:
        raise InputError(str(fault)) from None
    if isinstance(spec, str):
        return graph.attributes[spec] if spec in graph.attributes else _from_file(graph, spec, partial)
    if isinstance(spec, dict):
        return _by_name(graph, list(spec), list(spec.values()), partial)
    return _in_order(graph, spec)


def _by_name(graph: Graph, names: list[Any], values: list[Any], partial: bool) -> np.ndarray:
    """Names that the graph lacks are passed over, so one table serves a restricted graph too.

    Not if the values may be `partial`: a misspelt name would then pass for a node without a value.
    """
    found, placed = find_names(graph.nodes, names), np.full(graph.size, None)
    if partial:
        strangers = [names[row] for row in np.flatnonzero(found < 0) if names[row] is not None]
        node_indices(graph, objects(strangers)[find_names(graph.left_out, strangers) < 0])
    nodes = found[found >= 0]
    given = objects([None if is_missing(value) else value for value in values])[found >= 0]
    placed[nodes] = given
    is_overwritten = (placed[nodes] != given) & ~_absent(given)
    if is_overwritten.any():
        node = graph.nodes[nodes[is_overwritten.argmax()]]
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
        raise InputError(f"node {shown(nodes[row])} has the value {shown(values[row])}; give a finite number")
    return numbers


def _absent(values: np.ndarray) -> np.ndarray:
    return np.array([is_missing(value) for value in values.tolist()], bool)


def _from_file(graph: Graph, spec: str, partial: bool) -> np.ndarray:
    from coarsegrain.io.node_table import values_in_file

    if not Path(spec).exists():
        known = f"choose from {choices(graph.attributes)}" if graph.attributes else "see load.nodes"
        raise InputError(f"{spec!r} is neither a file nor a node attribute; {known}")
    with about_file(spec):
        names, values = values_in_file(graph, NodeTable(path=Path(spec)))
        return _in_order(graph, values) if names is None else _by_name(graph, names, values, partial)


def describe(graph: Graph) -> dict[str, Any]:
    """How the input was understood, in JSON's types. `components` are the weak ones of a directed graph."""
    matrix, weak = graph.matrix, np.bincount(_components(graph, strong=False))
    facts = {
        **dict.fromkeys(["path", "format", "columns"]),
        "duplicates": 0,
        **graph.source,
        "kind": graph.kind,
        "directed": graph.directed,
        "nodes": graph.size,
        **tally(matrix, graph.directed),
        "isolated": int(np.count_nonzero(weak == 1)),
        "dangling": int(np.count_nonzero(stack_rows(matrix, row_counts) == 0)),
        "components": len(weak),
        "largest_component": int(weak.max()),
    }
    if graph.directed and is_local(matrix):
        strong = np.bincount(_components(graph, strong=True))
        facts |= {"strong_components": len(strong), "largest_strong_component": int(strong.max())}
    if graph.kind in ("transitions", "counts"):
        facts["lag"] = graph.lag
    extras = {
        "signed": graph.signed,
        "transposed": graph.transposed,
        "left_out": len(graph.left_out),
        "attributes": list(graph.attributes),
    }
    return facts | {name: value for name, value in extras.items() if value}


def largest_component(graph: Graph) -> Graph:
    """Of equally large ones, that with the earliest node."""
    labels = _components(graph, strong=graph.directed)
    kept = labels == labels[np.bincount(labels)[labels].argmax()]
    if kept.all():
        return graph
    matrix = submatrix(graph.matrix, kept, kept, int(kept.sum()))
    note(f"Only the largest component was kept: {kept.sum():,} of {graph.size:,} nodes.")
    return replace(
        graph,
        matrix=matrix,
        nodes=graph.nodes[kept],
        attributes={name: values[kept] for name, values in graph.attributes.items()},
        node_weights=None if graph.node_weights is None else graph.node_weights[kept],
        features=None if graph.features is None else graph.features[kept],
        left_out=graph.nodes[~kept],
        source={**graph.source, **tally(matrix, graph.directed)},
        signed=graph.signed and first_signed(matrix, graph.kind, graph.nodes[kept]),
        sides=None if graph.sides is None else graph.sides[kept],
        trajectories=relabelled(graph.trajectories, np.where(kept, np.cumsum(kept) - 1, UNASSIGNED)),
    )


def _components(graph: Graph, strong: bool) -> np.ndarray:
    from coarsegrain.linalg.components import classes, components

    if not strong:
        return components(graph.matrix, symmetric=not graph.directed)
    if not is_local(graph.matrix):
        raise InputError("a cluster does not find strong components; remove load.restrict, or run locally")
    return classes(graph.matrix)[0]
