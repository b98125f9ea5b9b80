"""METIS and Chaco: the line `nodes edges [format [weights per node]]`, then a line for each node.

The three digits of the format say whether a node's line begins with its size, whether its weights come next,
and whether each neighbour is followed by the weight of the edge. An empty line is an isolated node.
"""

import re

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import declared_sizes, refuse_first, require_count, require_nodes, unexpected
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source, Text
from coarsegrain.io.tables.cells import take
from coarsegrain.io.tables.fields import split
from coarsegrain.io.tables.numbers import numbers, positions


def read(source: Source) -> Reading:
    try:
        return _read(source.text)
    except InputError as fault:  # people name lists of edges .graph too
        raise InputError(
            f"{fault}. If the file lists edges and is not METIS, set load.format to table"
        ) from None


def _read(text: Text) -> Reading:
    words, at = text.first_line("%#", "the numbers of nodes and edges")
    size, edges, *rest = declared_sizes(words, at.line, "the numbers of nodes and edges", (2, 3, 4))
    require_nodes(size, f"line {at.line}: ")
    code = f"{rest[0] if rest else 0:03}"
    if not re.fullmatch("[01]{3}", code):
        raise unexpected(at.line, "a format code of three digits 0 or 1", code)
    size_fields = int(code[0])
    weight_fields = max([1, *rest[1:]]) if code[1] == "1" else 0
    leading = min(size_fields + weight_fields, 1 << 30)  # bounded, so that it fits NumPy's integers
    per_neighbour = 2 if code[2] == "1" else 1

    body = split(at.next().without_comments("%#"), None)
    lines = np.delete(np.arange(len(body.counts)), _comment_lines(at.next()))
    # Editors strip the empty lines of isolated nodes from the end, and the count of edges shows that.
    is_whole = len(lines) >= size or (not leading and len(body) == 2 * edges * per_neighbour)
    filled_lines = np.flatnonzero(body.counts[lines]).max(initial=-1) + 1
    require_count(max(size, filled_lines) if is_whole else len(lines), size, "nodes", at.line)
    lines = lines[:size]
    counts = body.counts[lines].astype(np.int64)

    def node_place(node: int) -> str:
        return f"line {body.line + lines[node]}"

    refuse_first(
        (counts < leading) | ((counts - leading) % per_neighbour != 0),
        lambda node: (
            f"{node_place(node)}: its {counts[node]} numbers do not fit the format {code}; correct it"
        ),
    )
    cells, degrees = body.columns[0], (counts - leading) // per_neighbour
    sources = np.repeat(np.arange(len(lines)), degrees)
    neighbour_cells = per_neighbour * np.arange(len(sources)) + leading * (sources + 1)

    def edge_place(edge: int) -> str:
        return node_place(sources[edge])

    targets = positions(take(cells, neighbour_cells), edge_place, size, 1)
    weights = numbers(take(cells, neighbour_cells + 1), edge_place) if per_neighbour == 2 else None
    if len(sources) != 2 * edges - int((sources == targets).sum()):  # a self-loop is listed once
        require_count(len(sources), 2 * edges, "neighbours, two for each edge,", at.line)
    refuse_first(
        np.bincount(targets, minlength=size)[: len(lines)] != degrees,
        lambda node: (
            f"{node_place(node)}: node {node + 1} and its neighbours do not list each other; list both"
        ),
    )

    titles = ["size"] * size_fields + (_weight_titles(weight_fields) if size else [])
    starts = np.cumsum(counts) - counts
    attributes = {
        title: numbers(take(cells, starts + index), node_place, "node weight")
        for index, title in enumerate(titles)
    }
    node_weights = attributes.get("weight")
    if node_weights is not None and not (np.isfinite(node_weights) & (node_weights > 0)).all():
        node_weights = None
    if weight_fields and node_weights is None:
        note("The node weights are not one positive number for each node, so they are only attributes.")
    said = {"attributes": attributes, "node_weights": node_weights, "place": edge_place}
    return from_edges(sources, targets, weights, np.arange(1, size + 1), directed=False, **said)


def _weight_titles(count: int) -> list[str]:
    return ["weight"] if count == 1 else [f"weight_{number}" for number in range(1, count + 1)]


def _comment_lines(text: Text) -> list[int]:
    """Their positions among the lines, so that they are not taken for isolated nodes once emptied."""
    lines = text.lines() if text.holds("%", "#") else []
    return [at.line - text.line for line, at in lines if line.lstrip(" \t")[0] in "%#"]
