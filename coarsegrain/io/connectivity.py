"""Components: counting them, and keeping the largest."""

from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain.core.data import Graph
from coarsegrain.core.journal import note
from coarsegrain.io.assemble import tally


def describe(graph: Graph) -> dict[str, Any]:
    """How the input was understood, in JSON's types. `components` are the weak ones of a directed graph."""
    matrix: Any = graph.matrix
    loops = matrix.diagonal() != 0
    leaving, arriving = np.diff(matrix.indptr), np.bincount(matrix.indices, minlength=graph.size)
    isolated = (leaving == loops) & (arriving == loops)
    facts = {
        "path": None,
        "format": None,
        "columns": None,
        "duplicates": 0,
        **graph.source,
        "kind": graph.kind,
        "directed": graph.directed,
        "nodes": graph.size,
        **tally(matrix, graph.directed),
        "isolated": int(isolated.sum()),
        "dangling": int(np.count_nonzero(leaving == 0)),
    }
    for prefix, strong in [("", False), ("strong_", True)][: 1 + graph.directed]:
        sizes = np.bincount(_components(graph, strong))
        facts |= {f"{prefix}components": len(sizes), f"largest_{prefix}component": int(sizes.max())}
    if graph.kind in ("transitions", "counts"):
        facts["lag"] = graph.lag
    extras = {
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
    whole: Any = graph.matrix
    matrix = whole[kept][:, kept]
    note(
        f"Only the largest {'strong ' * graph.directed}component was kept: {kept.sum():,} of {graph.size:,} "
        "nodes."
    )
    source = {**graph.source, **tally(matrix, graph.directed)}
    if matrix.dtype.kind != "c" and matrix.data.min(initial=0) >= 0:
        source.pop("signed", None)
    return replace(
        graph,
        matrix=matrix,
        nodes=graph.nodes[kept],
        attributes={name: values[kept] for name, values in graph.attributes.items()},
        node_weights=None if graph.node_weights is None else graph.node_weights[kept],
        left_out=graph.nodes[~kept],
        source=source,
    )


def _components(graph: Graph, strong: bool) -> np.ndarray:
    from scipy.sparse.csgraph import connected_components

    matrix: Any = graph.matrix
    # The strong components of a symmetric matrix are its components, and need no transpose.
    connection = "strong" if strong or not graph.directed else "weak"
    return connected_components(abs(matrix) if matrix.dtype.kind == "c" else matrix, connection=connection)[1]
