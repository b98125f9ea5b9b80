"""DIMACS and PACE: `p PROBLEM nodes edges`, then `a u v w` for arcs, or `e u v` or bare `u v` for edges."""

import numpy as np

from coarsegrain.io.checks import declared_sizes, refuse_first, require_count, require_nodes, unexpected
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source
from coarsegrain.io.tables.cells import matching
from coarsegrain.io.tables.fields import split
from coarsegrain.io.tables.numbers import numbers, positions

_PROBLEM_LINE = "'p PROBLEM NODES EDGES'"


def read(source: Source) -> Reading:
    words, at = source.text.first_line("c#%", f"the line {_PROBLEM_LINE}")
    if words[0] != "p":
        raise unexpected(at.line, _PROBLEM_LINE, " ".join(words))
    size, edges = declared_sizes(words[2:], at.line, _PROBLEM_LINE, (2,))
    require_nodes(size, f"line {at.line}: ")

    text = at.next().without_comments("cn#%")  # `n` lines mark the terminals of a flow problem
    first = text.first_words()
    tag = first[0] if first and first[0] in ("a", "e") else ""
    skipped = 1 if tag else 0
    width = skipped + (3 if len(first) - skipped > 2 else 2)
    body = split(text, width)
    body.require_widths(width, width, f"an edge has {width}")
    if tag:
        cause = f"the other edges begin with '{tag}'; correct it"
        refuse_first(~matching(body.columns[0], f"^{tag}$"), lambda row: f"{body.place(row)}: {cause}")
    # Colouring instances list some edges in both directions, and count them either way.
    if not (tag == "e" and (len(body) == 2 * edges or 2 * len(body) == edges)):
        require_count(len(body), edges, "edges", at.line)

    columns = body.columns[skipped:]
    sources, targets = (positions(cells, body.place, size, 1) for cells in columns[:2])
    weights = numbers(columns[2], body.place) if len(columns) > 2 else None
    said = {"directed": tag == "a", "lengths": words[1] == "sp", "place": body.place}  # sp: shortest paths
    return from_edges(sources, targets, weights, np.arange(1, size + 1), **said)
