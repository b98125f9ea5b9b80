"""Graphs whose nodes and edges carry attributes: those of networkx and igraph, GML, GraphML and GEXF."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import choices, chosen_key, refuse_first, shown
from coarsegrain.io.names import coordinates, is_position, name_array, value_array
from coarsegrain.io.reading import Place, Reading, from_edges, with_directions
from coarsegrain.io.source import ReadOptions

Spans = tuple[tuple[str, str], ...]
"""When an edge exists, each from first to last, with '' for no limit. A relation is its name, twice."""


@dataclass
class Declared:
    """Collects the nodes and edges that a file declares one by one."""

    directed: bool = False
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    edges: list[tuple[Any, Any, dict[str, Any], int, bool | None, Spans]] = field(default_factory=list)
    """Each a source, a target, attributes, its line, its own direction if it has one, and its times."""

    def add_node(self, name: str | None, line: int, attributes: dict[str, Any]) -> None:
        if name is None or name in self.nodes:
            cause = "a node has no id" if name is None else f"the node id {shown(name)} is used twice"
            raise InputError(f"line {line}: {cause}; give each node an id of its own")
        self.nodes[name] = attributes

    def reading(self, options: ReadOptions, naming: Sequence[str]) -> Reading:
        """The first attribute of `naming` in the file names the nodes, if all have it and all differ."""
        is_attribute = options.key and any(options.key in edge[2] for edge in self.edges)
        spans = [edge[5] for edge in self.edges]
        edges = list(compress(self.edges, chosen_slice(spans, "all" if is_attribute else options.key)))
        key = options.key if is_attribute or not any(spans) else None
        found = _reading(self.nodes, edges, key, lambda k: f"line {edges[k][3]}")
        is_arc = [self.directed if edge[4] is None else edge[4] for edge in edges]
        found = with_directions(found, np.array(is_arc, bool))
        ids = name_array(self.nodes, from_text=True)
        label = next((name for name in naming if any(name in row for row in self.nodes.values())), "")
        labels = [row.get(label) for row in self.nodes.values()]
        if len(set(labels) - {None, ""}) < len(labels):
            return replace(found, nodes=ids)
        return replace(found, nodes=name_array(labels, True), attributes={"id": ids, **found.attributes})


def chosen_network(networks: Sequence[tuple[Any, Any]], options: ReadOptions) -> tuple[Any, ReadOptions]:
    """The one that `load.key` names or numbers, and the options with the rest of 'network:rest'."""
    if len(networks) == 1:
        return networks[0][1], options
    key, _, rest = (options.key or "").partition(":")
    names = [name or str(number) for number, (name, _) in enumerate(networks, 1)]
    if len(set(names)) < len(names) or (key.isdecimal() and key not in names):
        names = [str(number + 1) for number in range(len(names))]
    chosen = networks[names.index(chosen_key(names, names, key or None, "network"))][1]
    return chosen, options.model_copy(update={"key": rest or None})


def chosen_slice(spans: Sequence[Spans], key: Any) -> np.ndarray:
    """Which edges belong to the relation or the moment `key`. One without spans belongs to all."""
    if key == "all" or not any(spans) or (key is None and len(set(filter(None, spans))) == 1):
        return np.ones(len(spans), bool)

    def holds(first: str, last: str) -> bool:
        words = first or key, key, last or key
        order: Any = float if all(re.fullmatch(r"-?\d+(\.\d*)?", word) for word in words) else str
        return list(map(order, words)) == sorted(map(order, words))

    if not any(kept := [bool(key) and any(holds(*span) for span in each) for each in spans]):
        names = choices(dict.fromkeys(end for each in spans for span in each for end in span if end))
        raise InputError(f"it holds several relations or times; set load.key to one of {names}, or to 'all'")
    return np.array(kept) | [not each for each in spans]


def from_networkx(graph: Any, options: ReadOptions) -> Reading:
    edges = list(graph.edges(data=True))
    found = _reading(dict(graph.nodes(data=True)), edges, options.key, lambda k: "{} -> {}".format(*edges[k]))
    return replace(found, directed=graph.is_directed(), place=None)


def from_igraph(graph: Any, options: ReadOptions) -> Reading:
    attributes = _attributes({name: graph.vs[name] for name in graph.vs.attributes()})
    names: list[Any] = next((graph.vs[name] for name in ("name", "_nx_name") if name in attributes), [])
    nodes = name_array(names if len(set(names) - {None}) == graph.vcount() else range(graph.vcount()))
    sources, targets = np.array(graph.get_edgelist(), np.int32).reshape(-1, 2).T
    key = _weight_key(graph.es.attributes(), options.key)
    weights = None if key is None else _weights(graph.es[key], key, "edge {}".format)
    said = {"attributes": attributes, "sides": _sides(attributes), "facts": {"key": key}}
    return from_edges(sources, targets, weights, nodes, directed=graph.is_directed(), **said)


def _reading(nodes: Mapping[Any, Any], edges: Sequence[Any], key: str | None, place: Place) -> Reading:
    position = {name: index for index, name in enumerate(nodes)}
    ends = np.array([position.get(end, -1) for edge in edges for end in edge[:2]], np.int32)
    refuse_first(
        ends < 0,
        lambda end: (
            f"{place(end // 2)}: the edge names the node {shown(edges[end // 2][end % 2])}, which is not "
            "declared; give every edge a source and a target among the nodes"
        ),
    )
    key = _weight_key(list(dict.fromkeys(name for edge in edges for name in edge[2])), key)
    weights = None if key is None else _weights([edge[2].get(key) for edge in edges], key, place)
    names = dict.fromkeys(name for row in nodes.values() for name in row)
    attributes = _attributes({name: [row.get(name) for row in nodes.values()] for name in names})
    said = {"attributes": attributes, "sides": _sides(attributes), "place": place, "facts": {"key": key}}
    return from_edges(ends[::2], ends[1::2], weights, name_array(nodes), **said)


def _attributes(columns: Mapping[Any, list[Any]]) -> dict[str, np.ndarray]:
    """A column of points, such as `pos`, becomes `x` and `y`."""
    arrays: dict[str, np.ndarray] = {}
    for name, values in columns.items():
        is_point = is_position(str(name)) and not {"x", "y"} & {*columns, *arrays}
        arrays |= (is_point and coordinates(values)) or {str(name): value_array(values)}
    return arrays


def _sides(attributes: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """The two kinds of node as networkx and igraph mark them."""
    marks = attributes.get("bipartite", attributes.get("type", np.empty(0)))
    marks = np.array(list(map(str, marks)))
    return (marks == marks[0], marks != marks[0]) if len(set(marks)) == 2 else None


def _weight_key(names: Sequence[str], key: str | None) -> str | None:
    if key is not None:
        return chosen_key(names, names, key, "edge attribute")
    return next((name for word in ("weight", "value") for name in names if str(name).lower() == word), None)


def _weights(values: Sequence[Any], key: str, place: Place) -> np.ndarray:
    is_complex = any(issubclass(kind, complex | np.complexfloating) for kind in set(map(type, values)))
    weights = np.ones(len(values), complex if is_complex else float)
    for index, value in enumerate(values):
        try:
            weights[index] = 1 if value is None else value
        except (TypeError, ValueError, OverflowError):
            cause = "is empty" if value == "" else f"{shown(value)} is not a number"
            raise InputError(f"{place(index)}: the weight {cause}; correct it") from None
    if absent := sum(value is None for value in values):
        note(f"{absent:,} edges have no {shown(key)} and weigh 1.")
    return weights
