"""Collects the nodes and edges that GML, GraphML and GEXF declare one by one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.names import name_array
from coarsegrain.io.objects import edge_weights, node_attributes, weight_attribute
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Reading, from_edges, shown


@dataclass(slots=True)
class Edge:
    source: str
    target: str
    line: int
    attributes: dict[str, Any]
    directed: bool | None = None
    """None follows the graph."""


@dataclass
class Declared:
    directed: bool | None = False
    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The attributes of each id."""
    edges: list[Edge] = field(default_factory=list)

    def add_node(self, name: str | None, line: int, attributes: dict[str, Any]) -> None:
        if name is None:
            raise InputError(f"line {line}: a node has no id; give it one")
        if name in self.nodes:
            raise InputError(f"line {line}: the node id {shown(name)} is used twice; make the ids differ")
        self.nodes[name] = attributes

    def add_edge(self, source: str | None, target: str | None, line: int, attributes: dict[str, Any]) -> Edge:
        if source is None or target is None:
            raise InputError(f"line {line}: an edge lacks its source or its target; give both")
        self.edges.append(Edge(source, target, line, attributes))
        return self.edges[-1]

    def reading(self, options: Load, label: str | None) -> Reading:
        """The attribute `label` names the nodes if all have it and all differ."""
        edges, rows = self.edges, list(self.nodes.values())
        directions = {self.directed if edge.directed is None else edge.directed for edge in edges}
        directed = True if True in directions else next(iter(directions), self.directed)
        if directed:
            # Among arcs, an edge is an arc each way.
            mutual = [
                edge for edge in edges if not (self.directed if edge.directed is None else edge.directed)
            ]
            edges = edges + [
                Edge(e.target, e.source, e.line, e.attributes) for e in mutual if e.source != e.target
            ]

        def place(edge: int) -> str:
            return f"line {edges[edge].line}"

        position = {name: index for index, name in enumerate(self.nodes)}
        ends = np.array(
            [(position.get(e.source, -1), position.get(e.target, -1)) for e in edges], np.int32
        ).reshape(-1, 2)
        if (ends < 0).any():
            row, side = divmod(int(ends.argmin()), 2)
            name = (edges[row].source, edges[row].target)[side]
            raise InputError(
                f"{place(row)}: the edge names the node {shown(name)}, which is not declared; "
                "declare it or remove the edge"
            )
        key = weight_attribute(
            list(dict.fromkeys(name for edge in edges for name in edge.attributes)), options
        )
        values = [edge.attributes.get(key) for edge in edges] if key else []
        if None in values and any(value is not None for value in values):
            note(f"{values.count(None):,} edges have no {shown(key)} and weigh 1.")
        nodes, attributes = name_array(self.nodes, from_text=True), node_attributes(rows)
        labels = [row.get(label or "") for row in rows]
        if len(set(labels) - {None, ""}) == len(rows) > 0:
            nodes, attributes = name_array(labels, from_text=True), {"id": nodes, **attributes}
        weights = edge_weights(values, place) if key else None
        return from_edges(
            ends[:, 0],
            ends[:, 1],
            weights,
            nodes,
            directed=directed,
            attributes=attributes,
            place=place,
            facts={"key": key},
        )
