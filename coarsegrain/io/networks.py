"""Graphs whose nodes and edges carry attributes: those of networkx and igraph, GML, GraphML and GEXF."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import chosen_key, refuse_first, shown
from coarsegrain.io.hints import ReadOptions
from coarsegrain.io.names import coordinates, is_position, name_array, value_array
from coarsegrain.io.reading import Place, Reading, from_edges

Edge = tuple[Any, Any, Mapping[str, Any]]
"""Source, target and attributes."""


@dataclass
class Declared:
    """Collects the nodes and edges that a file declares one by one."""

    directed: bool = False
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    edges: list[tuple[Any, Any, dict[str, Any], int, bool | None]] = field(default_factory=list)
    """Each an `Edge`, its line, and its own direction if it has one."""

    def add_node(self, name: str | None, line: int, attributes: dict[str, Any]) -> None:
        if name is None or name in self.nodes:
            cause = "a node has no id" if name is None else f"the node id {shown(name)} is used twice"
            raise InputError(f"line {line}: {cause}; give each node an id of its own")
        self.nodes[name] = attributes

    def reading(self, options: ReadOptions, label: str | None) -> Reading:
        """The attribute `label` names the nodes if all have it and all differ."""
        mutual = [edge for edge in self.edges if not (self.directed if edge[4] is None else edge[4])]
        directed = len(mutual) < len(self.edges) if self.edges else self.directed
        # Among arcs, an edge is an arc each way.
        edges: list[Any] = self.edges + [(b, a, *rest) for a, b, *rest in mutual if directed and a != b]
        found = _reading(self.nodes, [edge[:3] for edge in edges], options, lambda k: f"line {edges[k][3]}")
        ids = name_array(self.nodes, from_text=True)
        labels = [row.get(label or "") for row in self.nodes.values()]
        if len(set(labels) - {None, ""}) < len(labels):
            return replace(found, nodes=ids, directed=directed)
        attributes = {"id": ids, **found.attributes}
        return replace(found, nodes=name_array(labels, True), directed=directed, attributes=attributes)


def from_networkx(graph: Any, options: ReadOptions) -> Reading:
    edges = list(graph.edges(data=True))
    found = _reading(dict(graph.nodes(data=True)), edges, options, lambda k: "{} -> {}".format(*edges[k]))
    return replace(found, directed=graph.is_directed(), place=None)


def from_igraph(graph: Any, options: ReadOptions) -> Reading:
    attributes = _attributes({name: graph.vs[name] for name in graph.vs.attributes()})
    names: list[Any] = next((graph.vs[name] for name in ("name", "_nx_name") if name in attributes), [])
    nodes = name_array(names if len(set(names) - {None}) == graph.vcount() else range(graph.vcount()))
    sources, targets = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2).T
    key = _weight_key(graph.es.attributes(), options)
    weights = None if key is None else _weights(graph.es[key], key, "edge {}".format)
    said = {"directed": graph.is_directed(), "attributes": attributes, "facts": {"key": key}}
    return from_edges(sources, targets, weights, nodes, **said)


def _reading(nodes: Mapping[Any, Any], edges: list[Edge], options: ReadOptions, place: Place) -> Reading:
    position = {name: index for index, name in enumerate(nodes)}
    ends = np.array([position.get(end, -1) for edge in edges for end in edge[:2]], np.int32)
    refuse_first(
        ends < 0,
        lambda end: (
            f"{place(end // 2)}: the edge names the node {shown(edges[end // 2][end % 2])}, which is not "
            "declared; give every edge a source and a target among the nodes"
        ),
    )
    key = _weight_key(list(dict.fromkeys(name for edge in edges for name in edge[2])), options)
    weights = None if key is None else _weights([edge[2].get(key) for edge in edges], key, place)
    names = dict.fromkeys(name for row in nodes.values() for name in row)
    attributes = _attributes({name: [row.get(name) for row in nodes.values()] for name in names})
    said = {"attributes": attributes, "place": place, "facts": {"key": key}}
    return from_edges(ends[::2], ends[1::2], weights, name_array(nodes), **said)


def _attributes(columns: Mapping[Any, list[Any]]) -> dict[str, np.ndarray]:
    """A column of points, such as `pos`, becomes `x` and `y`."""
    arrays: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        is_point = is_position(str(name)) and not {"x", "y"} & {*columns, *arrays}
        arrays |= (is_point and coordinates(values)) or {str(name): value_array(values)}
    return arrays


def _weight_key(names: Sequence[str], options: ReadOptions) -> str | None:
    if options.key is not None:
        return chosen_key(names, names, options.key, "edge attribute")
    return next((name for word in ("weight", "value") for name in names if str(name).lower() == word), None)


def _weights(values: Sequence[Any], key: str, place: Place) -> np.ndarray:
    weights = np.ones(len(values), complex if complex in set(map(type, values)) else float)
    for index, value in enumerate(values):
        try:
            weights[index] = 1 if value is None else value
        except (TypeError, ValueError, OverflowError):
            cause = "is empty" if value == "" else f"{shown(value)} is not a number"
            raise InputError(f"{place(index)}: the weight {cause}; correct it") from None
    if absent := sum(value is None for value in values):
        note(f"{absent:,} edges have no {shown(key)} and weigh 1.")
    return weights
