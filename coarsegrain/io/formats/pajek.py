"""Pajek: `*Vertices n`, then sections of arcs, edges, their lists, or a matrix."""

import re
from collections.abc import Iterator

import numpy as np

from coarsegrain.core.errors import InputError
from coarsegrain.io.cells import TEXT, matching, numbers, positions, to_arrow
from coarsegrain.io.names import name_array, objects
from coarsegrain.io.reading import Reading, from_edges, require_count, require_nodes, require_square, shown
from coarsegrain.io.source import Source, Text, declared_sizes
from coarsegrain.io.words import split_words

_LINKS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
Links = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Sources, targets, weights and line numbers."""


def read(source: Source) -> Reading:
    sections = _sections(source.text.without_comments("%#"))
    keyword, words, body = next((each for each in sections if each[0] != "network"), ("", [], source.text))
    if keyword != "vertices":
        raise InputError(
            "expected '*Vertices' and the number of nodes first; "
            "add it, or set load.format if the file has another format"
        )
    size, *modes = declared_sizes(words, body.line - 1, "the number of vertices", (1, 2))
    require_nodes(size, f"line {body.line - 1}: ")
    nodes, attributes = _vertices(body, size)
    parts: dict[bool, list[Links]] = {True: [], False: []}
    for keyword, _, body in sections:
        if keyword not in _LINKS:
            if keyword in ("partition", "vector", "permutation", "cluster", "hierarchy", "network"):
                break
            raise InputError(
                f"line {body.line - 1}: {shown('*' + keyword)} is not a section of a network; correct it"
            )
        if keyword == "matrix" and modes:
            require_square(modes[0], size - modes[0], "list the links of a two-mode network under *Edges")
        links = (_matrix if keyword == "matrix" else _lists if keyword.endswith("list") else _pairs)(
            body, size
        )
        parts[not keyword.startswith("edges")].append(links)
    if not parts[True] and not parts[False]:
        raise InputError("the file ends before any *Arcs or *Edges; it is cut short, so copy it again")
    directed = any(len(links[0]) for links in parts[True])
    if directed:
        # Among arcs, an edge is an arc each way.
        parts[True] += [(b[a != b], a[a != b], w[a != b], at[a != b]) for a, b, w, at in parts[False]]
    sources, targets, weights, lines = map(np.concatenate, zip(*parts[True], *parts[False], strict=True))
    return from_edges(
        sources,
        targets,
        weights,
        nodes,
        directed=directed,
        attributes=attributes,
        place=lambda edge: f"line {lines[edge]}",
    )


def _sections(text: Text) -> Iterator[tuple[str, list[str], Text]]:
    """The keyword of each, the words after it, and its lines."""
    data, line = b"\n" + text.data[text.start :], text.line
    marks = list(re.finditer(rb"\n[ \t]*\*([^\n]*)", data))
    for index, mark in enumerate(marks):
        line += data.count(b"\n", marks[index - 1].start() if index else 0, mark.start())
        stop = marks[index + 1].start() + 1 if index + 1 < len(marks) else len(data)
        keyword, *words = mark[1].decode().lower().split() or [""]
        yield keyword, words, Text(data[mark.end() + 1 : stop], 0, line + 1)


def _vertices(text: Text, size: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Labels name the nodes if all differ."""
    body = split_words(text, 2, quotes=True)
    numbered = np.arange(1, size + 1)
    if not (body.widths > 1).any():
        return numbered, {}
    labels = objects(list(map(str, numbered.tolist())))
    listed, words = (
        positions(body.columns[0], body.place, size, 1),
        objects(body.columns[1].cast(TEXT).to_pylist()),
    )
    labels[listed[words != ""]] = words[words != ""]
    if len(set(labels)) < size:
        return numbered, {"label": labels}
    return name_array(labels, from_text=True), {"id": numbered}


def _pairs(text: Text, size: int) -> Links:
    body = split_words(text, 3, quotes=True)
    body.require_widths(2, None, "a link has at least 2")
    sources, targets = (positions(cells, body.place, size, 1) for cells in body.columns[:2])
    # Drawing options, such as `c Red`, or a list of times may follow the ends at once.
    weighed = np.flatnonzero(~matching(body.columns[2], r"(?i)^([a-z]{1,2}\d?|lphi|fos|font|lay|\[.*)?$"))
    weights = np.ones(len(body))
    weights[weighed] = numbers(body.columns[2].take(to_arrow(weighed)), lambda row: body.place(weighed[row]))
    return sources, targets, weights, body.line + np.flatnonzero(body.counts)


def _lists(text: Text, size: int) -> Links:
    body = split_words(text, None)
    lines, widths = body.line + np.repeat(np.arange(len(body.counts)), body.counts), body.widths
    ends, heads = (
        positions(body.columns[0], lambda word: f"line {lines[word]}", size, 1),
        np.cumsum(widths) - widths,
    )
    targets = np.delete(ends, heads)
    return np.repeat(ends[heads], widths - 1), targets, np.ones(len(targets)), np.delete(lines, heads)


def _matrix(text: Text, size: int) -> Links:
    body = split_words(text, None)
    require_count(len(body), size * size, "entries", text.line - 1)
    lines = body.line + np.repeat(np.arange(len(body.counts)), body.counts)
    values = numbers(body.columns[0], lambda word: f"line {lines[word]}")
    entries = np.flatnonzero(values)
    return entries // size, entries % size, values[entries], lines[entries]
