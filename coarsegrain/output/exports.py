"""The reduced graph for other graph libraries."""

import json
from pathlib import Path
from typing import Any

from coarsegrain._util.plain import plain
from coarsegrain.output.record import Record


def to_networkx(result: Record) -> Any:
    import networkx as nx

    graph = nx.DiGraph() if result.directed else nx.Graph()
    for group, (mass, names) in enumerate(zip(result.masses.tolist(), result.members(), strict=True)):
        graph.add_node(group, mass=mass, size=len(names), members=names.tolist())
    edges = result.edges.tocoo()
    graph.add_weighted_edges_from(
        zip(edges.row.tolist(), edges.col.tolist(), edges.data.tolist(), strict=True)
    )
    return graph


def write_graphml(result: Record, path: Path) -> None:
    import networkx as nx

    graph = to_networkx(result)
    for _, attributes in graph.nodes(data=True):
        attributes["members"] = json.dumps(plain(attributes["members"]))
    for _, _, attributes in graph.edges(data=True):
        if isinstance(weight := attributes["weight"], complex):
            attributes.update(weight=weight.real, imaginary=weight.imag)
    nx.write_graphml(graph, path)
