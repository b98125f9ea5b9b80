"""DIMACS and PACE: `p PROBLEM n m`, then `a u v w` for arcs, or `e u v` or bare `u v` for edges."""

import numpy as np

from coarsegrain._util.run_log import note
from coarsegrain.io.cells import matching, numbers, positions
from coarsegrain.io.checks import declared_sizes, refuse_first, require_count, require_nodes
from coarsegrain.io.fields import split
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source


def read(source: Source) -> Reading:
    words, at = source.text.first_line("c#%", "the line 'p PROBLEM NODES EDGES'")
    sizes = words[2:] if words[0] == "p" else [*words, "?"]
    size, edges = declared_sizes(sizes, at.line, "'p PROBLEM NODES EDGES'", (2,))
    require_nodes(size, f"line {at.line}: ")
    # `n` lines mark the terminals of a flow problem.
    text = at.next().without_comments("cn#%")
    first = next((line.split() for line, _ in text.lines()), [])
    tag = first[0] if first and first[0] in "ae" else ""
    width = bool(tag) + (3 if len(first) > 2 + bool(tag) else 2)
    body = split(text, width)
    body.require_widths(width, width, f"an edge has {width}")
    if tag:
        cause = f"the other edges begin with '{tag}'; correct it"
        refuse_first(~matching(body.columns[0], f"^{tag}$"), lambda row: f"{body.place(row)}: {cause}")
    # Colouring instances list some edges in both directions, and count them either way.
    if not (tag == "e" and len(body) in (2 * edges, edges / 2)):
        require_count(len(body), edges, "edges", at.line)
    columns = body.columns[bool(tag) :]
    sources, targets = (positions(cells, body.place, size, 1) for cells in columns[:2])
    weights = numbers(columns[2], body.place) if len(columns) > 2 else None
    if words[1] == "sp" and weights is not None:
        note("The weights of a shortest-path file are lengths, but here a larger weight is a stronger tie.")
    nodes = np.arange(1, size + 1)
    return from_edges(sources, targets, weights, nodes, directed=tag == "a", place=body.place)
