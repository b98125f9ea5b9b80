"""Graphs whose nodes and edges carry attributes: networkx's and igraph's, and those of several formats."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import chosen_key, refuse_first, shown
from coarsegrain.io.names import coordinates, is_position, name_array, value_array
from coarsegrain.io.reading import Place, Reading, from_edges, with_directions
from coarsegrain.io.slices import Lifetime, Relation, chosen_slice, require_some_edge
from coarsegrain.io.source import ReadOptions

Attributes = Mapping[Any, Any]


class Edge(NamedTuple):
    """An edge as a file declares it."""

    source: str | None
    target: str | None
    attributes: Attributes
    line: int
    is_arc: bool | None = None
    """None if it has the direction of its graph."""
    relation: Relation = ()
    lifetime: Lifetime = ()
    histories: Mapping[str, Sequence[tuple[Lifetime, Any]]] = {}
    """The attributes that change: each value with its lifetime, in the order of the file."""


@dataclass
class Declared:
    """Collects the nodes and edges that a file declares one by one."""

    directed: bool = False
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    node_lifetimes: dict[str | None, Lifetime] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    def add_node(self, name: str | None, line: int, attributes: dict[str, Any]) -> None:
        if name is None or name in self.nodes:
            cause = "a node has no id" if name is None else f"the node id {shown(name)} is used twice"
            raise InputError(f"line {line}: {cause}; give each node an id of its own")
        self.nodes[name] = attributes

    def reading(self, key: str | None, naming: Sequence[str]) -> Reading:
        """The network that `key` chooses, by the attribute of the weights, by relation and by time.

        The first attribute of `naming` in the file names the nodes, if all have it and all differ.
        """
        weight, key = self._weight_attribute(key)
        edges, weights = self._sliced(weight, key)
        pairs = [(edge.source, edge.target) for edge in edges]
        found = network_reading(self.nodes, pairs, weights, weight, lambda k: f"line {edges[k].line}")
        is_arc = [self.directed if edge.is_arc is None else edge.is_arc for edge in edges]
        found = with_directions(found, np.array(is_arc, bool))
        return named_by_label(
            replace(found, nodes=name_array(self.nodes, from_text=True)), self.nodes, naming
        )

    def _weight_attribute(self, key: str | None) -> tuple[str | None, str | None]:
        """The attribute that holds the weights, if any does, and the rest of the key."""
        names = attribute_names(each for edge in self.edges for each in (edge.attributes, edge.histories))
        first, _, rest = (key or "").partition(":")
        if key in names:
            return key, None
        if first in names:
            return first, rest or None
        is_sliced = any(edge.relation or edge.lifetime or edge.histories for edge in self.edges)
        if is_sliced or self.node_lifetimes or key == "all":
            return weight_attribute(names, None), key
        return weight_attribute(names, key), None

    def _sliced(self, weight: str | None, key: str | None) -> tuple[list[Edge], list[Any]]:
        """The edges of the relation and the time that `key` chooses, and the weight of each."""
        lifetimes = {edge.lifetime: None for edge in self.edges}
        lifetimes |= {when: None for edge in self.edges for when, _ in edge.histories.get(weight or "", ())}
        if key is not None and not any(lifetimes):
            lifetimes = dict.fromkeys(self.node_lifetimes.values())
        chosen = chosen_slice(key, dict.fromkeys(edge.relation for edge in self.edges), lifetimes)
        absent = {node for node, lifetime in self.node_lifetimes.items() if not chosen.is_alive(lifetime)}

        edges, weights = [], []
        for edge in self.edges:
            if not (chosen.includes(edge.relation) and chosen.is_alive(edge.lifetime)):
                continue
            if edge.source in absent or edge.target in absent:
                continue
            values = [edge.attributes.get(weight)]
            # While a weight that changes has no value and no default, the edge is absent.
            if weight is not None and weight in edge.histories:
                values = chosen.current(edge.histories[weight]) or [
                    each for each in values if each is not None
                ]
            edges += [edge] * len(values)
            weights += values
        require_some_edge(len(edges), key)
        return edges, weights


def from_networkx(graph: Any, options: ReadOptions) -> Reading:
    edges = list(graph.edges(data=True))
    weight = weight_attribute(attribute_names(edge[2] for edge in edges), options.key)
    pairs, weights = [edge[:2] for edge in edges], [edge[2].get(weight) for edge in edges]
    nodes = dict(graph.nodes(data=True))
    found = network_reading(nodes, pairs, weights, weight, lambda k: "{} -> {}".format(*pairs[k]))
    return replace(found, directed=graph.is_directed(), place=None)


def from_igraph(graph: Any, options: ReadOptions) -> Reading:
    attributes = _attribute_arrays({name: graph.vs[name] for name in graph.vs.attributes()})
    names: list[Any] = next((graph.vs[name] for name in ("name", "_nx_name") if name in attributes), [])
    nodes = name_array(names if len(set(names) - {None}) == graph.vcount() else range(graph.vcount()))
    sources, targets = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2).T
    weight = weight_attribute(graph.es.attributes(), options.key)
    weights = None if weight is None else _weight_array(graph.es[weight], weight, "edge {}".format)
    said = {"attributes": attributes, "sides": _sides(attributes), "facts": {"key": weight}}
    return from_edges(sources, targets, weights, nodes, directed=graph.is_directed(), **said)


def network_reading(
    nodes: Mapping[Any, Attributes],
    pairs: Sequence[tuple[Hashable, Hashable]],
    weights: Sequence[Any],
    weight: str | None,
    place: Place,
) -> Reading:
    """The reading of a list of edges between declared nodes.

    Args:
        nodes: The attributes of each node, by its name.
        pairs: The names of each edge's ends.
        weights: Each edge's weight as the input has it, or None for 1.
        weight: The attribute that they came from. With None, there are no weights.
        place: Says where an edge stands.
    """
    position = {name: index for index, name in enumerate(nodes)}
    ends = np.array([position.get(end, -1) for pair in pairs for end in pair], np.int32)
    refuse_first(
        ends < 0,
        lambda end: (
            f"{place(end // 2)}: the edge names the node {shown(pairs[end // 2][end % 2])}, which is not "
            "declared; give every edge a source and a target among the nodes"
        ),
    )
    values = None if weight is None else _weight_array(weights, weight, place)
    columns = {name: [row.get(name) for row in nodes.values()] for name in attribute_names(nodes.values())}
    attributes = _attribute_arrays(columns)
    said = {"attributes": attributes, "sides": _sides(attributes), "place": place, "facts": {"key": weight}}
    return from_edges(ends[::2], ends[1::2], values, name_array(nodes), **said)


def named_by_label(reading: Reading, nodes: Mapping[Any, Attributes], naming: Sequence[str]) -> Reading:
    """With the nodes named by the first attribute of `naming` that any has, if all have it and all differ."""
    label = next((name for name in naming if any(name in row for row in nodes.values())), None)
    labels = [str(row.get(label) or "") for row in nodes.values()]
    if label is None or len(set(labels) - {""}) < len(labels):
        return reading
    attributes = {"id": np.asarray(reading.nodes), **reading.attributes}
    return replace(reading, nodes=name_array(labels, from_text=True), attributes=attributes)


def attribute_names(rows: Iterable[Attributes]) -> list[Any]:
    """In order of first appearance."""
    return list(dict.fromkeys(name for row in rows for name in row))


def weight_attribute(names: Sequence[str], key: str | None) -> str | None:
    """The edge attribute that the user's `key` names; else `weight`; else `value`; else None."""
    if key is not None and not names:
        raise InputError(f"there is no edge attribute {shown(key)}, nor any other; remove load.key")
    if key is not None:
        return chosen_key(names, names, key, "edge attribute")
    return next((name for word in ("weight", "value") for name in names if str(name).lower() == word), None)


def _attribute_arrays(columns: Mapping[Any, list[Any]]) -> dict[str, np.ndarray]:
    """A column of points, such as `pos`, becomes `x` and `y`."""
    arrays: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        is_point = is_position(str(name)) and {"x", "y"}.isdisjoint([*columns, *arrays])
        points = coordinates(values) if is_point else {}
        arrays |= points or {str(name): value_array(values)}
    return arrays


def _sides(attributes: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """The two kinds of node as networkx and igraph mark them."""
    marks = np.array([str(mark) for mark in attributes.get("bipartite", attributes.get("type", ()))])
    return (marks == marks[0], marks != marks[0]) if len(set(marks)) == 2 else None


def _weight_array(values: Sequence[Any], attribute: str, place: Place) -> np.ndarray:
    is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in set(map(type, values)))
    weights = np.ones(len(values), complex if is_complex else float)
    for index, value in enumerate(values):
        try:
            weights[index] = 1 if value is None else value
        except (TypeError, ValueError, OverflowError):
            cause = f"{shown(value)} is not a number" if str(value) else "is empty"
            raise InputError(f"{place(index)}: the weight {cause}; correct it") from None
    if absent := sum(value is None for value in values):
        note(f"{absent:,} edges have no {shown(attribute)} and weigh 1.")
    return weights
