"""METIS: the line `n m [format [weights per node]]`, then a line of neighbours for each node."""

import re

import numpy as np

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.cells import numbers, positions, to_arrow
from coarsegrain.io.reading import Reading, from_edges, require_count, require_nodes
from coarsegrain.io.source import Source, Text, declared_sizes
from coarsegrain.io.words import split_words


def read(source: Source) -> Reading:
    words, at = source.text.first_line("%#", "the numbers of nodes and edges")
    size, edges, *rest = declared_sizes(words, at.line, "the numbers of nodes and edges", (2, 3, 4))
    require_nodes(size, f"line {at.line}: ")
    code = f"{rest[0] if rest else 0:03}"
    if not re.fullmatch("[01]{3}", code):
        raise InputError(
            f"line {at.line}: the format code {code} is not three digits 0 or 1; "
            "correct it, or set load.format"
        )
    has_sizes, has_masses, has_weights = (digit == "1" for digit in code)
    masses = has_masses * max(rest[1:] + [1])
    body = split_words(at.next().without_comments("%#"), None)
    lines = np.delete(np.arange(len(body.counts)), _comment_lines(at.next()))
    filled = np.flatnonzero(body.counts[lines])
    leading, step = min(has_sizes + masses, 1 << 30), 1 + has_weights
    # Editors strip the empty lines of isolated nodes from the end, and the count of edges shows that.
    is_whole = len(lines) >= size or (not leading and len(body) == 2 * edges * step)
    require_count(max(size, filled.max(initial=-1) + 1) if is_whole else len(lines), size, "nodes", at.line)
    lines = lines[:size]
    counts = body.counts[lines].astype(np.int64)
    if (wrong := (counts < leading) | ((counts - leading) % step != 0)).any():
        raise InputError(
            f"line {body.line + lines[wrong.argmax()]}: its {counts[wrong.argmax()]} numbers do not fit the "
            f"format code {code}; complete the line, or correct the code on line {at.line}"
        )
    starts, degrees = np.cumsum(counts) - counts, (counts - leading) // step
    sources = np.repeat(np.arange(len(lines)), degrees)
    neighbours = step * np.arange(len(sources)) + leading * (sources + 1)

    def at_node(node: int) -> str:
        return f"line {body.line + lines[node]}"

    def place(edge: int) -> str:
        return at_node(sources[edge])

    cells = body.columns[0]
    targets = positions(cells.take(to_arrow(neighbours)) if leading or has_weights else cells, place, size, 1)
    weights = numbers(cells.take(to_arrow(neighbours + 1)), place) if has_weights else None
    if len(sources) not in (2 * edges, 2 * edges - np.count_nonzero(sources == targets)):
        require_count(len(sources), 2 * edges, "neighbours, two for each edge,", at.line)
    if (uneven := np.bincount(targets, minlength=size)[: len(lines)] != degrees).any():
        raise InputError(
            f"{at_node(int(uneven.argmax()))}: node {uneven.argmax() + 1} and its neighbours do not list "
            "each other; list every edge at both of its ends"
        )
    names = ["size"] * has_sizes + (
        ["weight"] if masses == 1 else [f"weight_{k + 1}" for k in range(masses * (size > 0))]
    )
    attributes = {
        name: numbers(cells.take(to_arrow(starts + k)), at_node, "node weight")
        for k, name in enumerate(names)
    }
    node_weights = attributes.get("weight")
    if node_weights is not None and not (np.isfinite(node_weights) & (node_weights > 0)).all():
        node_weights = None
    if masses and node_weights is None:
        note(
            "The node weights are kept only as attributes, because they are not one positive number for "
            "each node."
        )
    nodes = np.arange(1, size + 1)
    return from_edges(
        sources,
        targets,
        weights,
        nodes,
        directed=False,
        place=place,
        attributes=attributes,
        node_weights=node_weights,
    )


def _comment_lines(text: Text) -> list[int]:
    """An empty line is an isolated node, so it must be told from a comment."""
    if not (text.holds(b"%") or text.holds(b"#")):
        return []
    return [
        index
        for index, line in enumerate(text.data[text.start :].split(b"\n"))
        if line.lstrip(b" \t")[:1] in (b"%", b"#")
    ]
