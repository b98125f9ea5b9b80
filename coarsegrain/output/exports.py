"""The reduced graph for other programs: as a networkx graph, and as GraphML."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape, quoteattr

import numpy as np

from coarsegrain._util.formatting import xml_safe
from coarsegrain._util.plain import beside, free_key, plain
from coarsegrain.linalg.chunks import spans
from coarsegrain.output.record import Record
from coarsegrain.output.tables import arrow_column

# networkx's GEXF writer takes these for the node's identity, lifetime, look or place in a hierarchy.
_GEXF_WORDS = ("id", "pid", "start", "end", "viz", "parents", "spells", "slices")
_GRAPHML_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}
_EDGES_AT_ONCE = 1 << 16
"""The edges whose text is held in memory at a time."""


def to_networkx(result: Record) -> Any:
    """A node for each group, with its row of the group table and its members, and the edges' weights."""
    import networkx as nx

    columns = _node_columns(result, members=True)
    columns = {free_key(key, columns) if key in _GEXF_WORDS else key: each for key, each in columns.items()}
    graph = nx.DiGraph() if result.directed else nx.Graph()
    graph.add_nodes_from(enumerate(_rows(columns)))
    edges, weights = result.edges.tocoo(), {key: each.tolist() for key, each in _edge_columns(result).items()}
    graph.add_edges_from(zip(edges.row.tolist(), edges.col.tolist(), _rows(weights), strict=True))
    return graph


def write_graphml(result: Record, path: Path, members: bool = False) -> None:
    """Written directly: through networkx, a million edges would take a minute and gigabytes."""
    nodes, edges = _node_columns(result, members), _edge_columns(result)
    # Gephi takes an attribute `size` for the radius of a node, and shows no column for it.
    nodes = {free_key("node_count", nodes) if name == "size" else name: each for name, each in nodes.items()}
    keys = {name: f"n{place}" for place, name in enumerate(nodes)}
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
    ]
    for name, values in nodes.items():
        kind = _GRAPHML_TYPES[type(next((each for each in values if each is not None), ""))]
        lines.append(f'<key id="{keys[name]}" for="node" attr.name={quoteattr(name)} attr.type="{kind}"/>')
    lines += [f'<key id="{name[0]}" for="edge" attr.name="{name}" attr.type="double"/>' for name in edges]
    lines.append(f'<graph edgedefault="{"directed" if result.directed else "undirected"}">')
    for group, row in enumerate(_rows(nodes)):
        data = "".join(f'<data key="{keys[name]}">{_content(value)}</data>' for name, value in row.items())
        lines.append(f'<node id="{group}">{data}</node>')
    with path.open("wb") as file:
        file.write("\n".join(lines).encode() + b"\n")
        file.writelines(_edge_elements(result, edges))
        file.write(b"</graph>\n</graphml>\n")


def _node_columns(result: Record, members: bool) -> dict[str, list[Any]]:
    """The group table in values that XML holds, one type to a column, with None for a missing one."""
    table = result.groups.table()
    own = {"name": [xml_safe(str(name)) for name in table.pop("name").tolist()]}
    if "label" not in table:  # what Gephi and yEd show
        own["label"] = own["name"]
    if members:
        own["members"] = [json.dumps(plain(names)) for names in result.members()]
    del table["group"]
    return beside(own, {xml_safe(key): _of_one_type(plain(values)) for key, values in table.items()})


def _of_one_type(values: list[Any]) -> list[Any]:
    kinds = {type(each) for each in values if each is not None}
    if len(kinds) == 1 and kinds < {bool, int, float}:
        return values
    return [None if each is None else xml_safe(str(each)) for each in values]


def _edge_columns(result: Record) -> dict[str, np.ndarray]:
    """In the order of `result.edges.data`. Their initials differ, and serve as keys in GraphML."""
    columns = {"weight": result.edges.data.real}
    if np.iscomplexobj(result.edges.data):
        columns["imaginary"] = result.edges.data.imag
    if result.calibrated is not None:
        columns["calibrated_weight"] = result.calibrated.real
    return columns


def _rows(columns: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for values in zip(*columns.values(), strict=True):
        yield {key: value for key, value in zip(columns, values, strict=True) if value is not None}


def _content(value: Any) -> str:
    return escape(value, {"\r": "&#13;"}) if isinstance(value, str) else json.dumps(value)


def _edge_elements(result: Record, columns: Mapping[str, np.ndarray]) -> Iterator[memoryview]:
    """The `<edge>` elements as bytes, joined by Arrow from fixed markup and columns of numbers."""
    from coarsegrain._util.arrow import pa, pc

    edges = result.edges.tocoo()
    data = "".join(f'<data key="{name[0]}">|</data>' for name in columns)
    # Each | stands for a number. The last one leaves an empty piece, which is the join's separator.
    markup = arrow_column(np.array(f'<edge source="|" target="|">{data}</edge>\n|'.split("|"), object))
    for part in spans(edges.nnz, _EDGES_AT_ONCE):
        numbers = [
            arrow_column(each[part]).cast(pa.large_string())
            for each in (edges.row, edges.col, *columns.values())
        ]
        pieces = [piece for pair in zip(markup, numbers, strict=False) for piece in pair]
        _, ends, text = pc.binary_join_element_wise(*pieces, markup[-2], markup[-1]).buffers()
        yield memoryview(text)[: np.frombuffer(ends, np.int64)[part.stop - part.start]]
