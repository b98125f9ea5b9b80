"""Components: counting them, and keeping the largest."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Graph
from coarsegrain.io.assemble import first_signed, tally
from coarsegrain.io.kinds import row_counts
from coarsegrain.linalg.blocks import Sharded, stack_rows, transform
from coarsegrain.markov.counting import UNASSIGNED, relabelled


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
    if graph.directed and not isinstance(matrix, Sharded):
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
    matrix = transform(graph.matrix, _among, kept, by_row=[kept])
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


def _among(block: sp.csr_array, start: int, rows: np.ndarray, columns: np.ndarray) -> sp.csr_array:
    return block[rows][:, columns]


def _components(graph: Graph, strong: bool) -> np.ndarray:
    from coarsegrain.linalg.components import classes, components

    if not strong:
        return components(graph.matrix, symmetric=not graph.directed)
    if isinstance(graph.matrix, Sharded):
        raise InputError("a cluster does not find strong components; remove load.restrict, or run locally")
    return classes(graph.matrix)[0]
