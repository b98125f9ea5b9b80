"""METIS: the line `n m [format [weights per node]]`, then a line of neighbours for each node."""

import re

import numpy as np

from coarsegrain._util.run_log import note
from coarsegrain.io.cells import numbers, positions, take
from coarsegrain.io.checks import declared_sizes, refuse_first, require_count, require_nodes, unexpected
from coarsegrain.io.fields import split
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source, Text


def read(source: Source) -> Reading:
    words, at = source.text.first_line("%#", "the numbers of nodes and edges")
    size, edges, *rest = declared_sizes(words, at.line, "the numbers of nodes and edges", (2, 3, 4))
    require_nodes(size, f"line {at.line}: ")
    code = f"{rest[0] if rest else 0:03}"
    if not re.fullmatch("[01]{3}", code):
        raise unexpected(at.line, "a format code of three digits 0 or 1", code)
    has_sizes, has_masses, has_weights = (digit == "1" for digit in code)
    masses = has_masses * max(rest[1:] + [1])
    body = split(at.next().without_comments("%#"), None)
    lines = np.delete(np.arange(len(body.counts)), _comment_lines(at.next()))
    filled = np.flatnonzero(body.counts[lines])
    leading, step = min(has_sizes + masses, 1 << 30), 1 + has_weights
    # Editors strip the empty lines of isolated nodes from the end, and the count of edges shows that.
    is_whole = len(lines) >= size or (not leading and len(body) == 2 * edges * step)
    require_count(max(size, filled.max(initial=-1) + 1) if is_whole else len(lines), size, "nodes", at.line)
    lines = lines[:size]
    counts = body.counts[lines].astype(np.int64)

    def at_node(node: int) -> str:
        return f"line {body.line + lines[node]}"

    refuse_first(
        (counts < leading) | ((counts - leading) % step != 0),
        lambda node: f"{at_node(node)}: its {counts[node]} numbers do not fit the format {code}; correct it",
    )
    cells, starts, degrees = body.columns[0], np.cumsum(counts) - counts, (counts - leading) // step
    sources = np.repeat(np.arange(len(lines)), degrees)
    neighbours = step * np.arange(len(sources)) + leading * (sources + 1)

    def place(edge: int) -> str:
        return at_node(sources[edge])

    targets = positions(take(cells, neighbours), place, size, 1)
    weights = numbers(take(cells, neighbours + 1), place) if has_weights else None
    if len(sources) != 2 * edges - int((sources == targets).sum()):
        require_count(len(sources), 2 * edges, "neighbours, two for each edge,", at.line)
    refuse_first(
        np.bincount(targets, minlength=size)[: len(lines)] != degrees,
        lambda node: f"{at_node(node)}: node {node + 1} and its neighbours do not list each other; list both",
    )
    names = ["weight"] if masses == 1 else [f"weight_{k + 1}" for k in range(masses * (size > 0))]
    names = ["size"] * has_sizes + names
    values = {name: numbers(take(cells, starts + k), at_node, "node weight") for k, name in enumerate(names)}
    is_weighed = masses == 1 and (np.isfinite(values["weight"]) & (values["weight"] > 0)).all()
    if masses and not is_weighed:
        note("The node weights are not one positive number for each node, so they are only attributes.")
    said = {"attributes": values, "node_weights": values["weight"] if is_weighed else None, "place": place}
    return from_edges(sources, targets, weights, np.arange(1, size + 1), directed=False, **said)


def _comment_lines(text: Text) -> list[int]:
    """An empty line is an isolated node, so it must be told from a comment."""
    lines = text.lines() if text.holds("%", "#") else []
    return [at.line - text.line for line, at in lines if line.lstrip(" \t")[0] in "%#"]
