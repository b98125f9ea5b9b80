"""Pajek: `*Vertices n`, then sections of arcs, edges, their lists, or a matrix."""

import re
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.cells import TEXT, matching, numbers, positions, take
from coarsegrain.io.checks import declared_sizes, require_count, require_nodes, require_square, unexpected
from coarsegrain.io.fields import BLANKS, Fields, split, unquoted
from coarsegrain.io.headers import NUMBER
from coarsegrain.io.names import name_array, objects
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source, Text

_AFTER_THE_NETWORK = ("partition", "vector", "permutation", "cluster", "hierarchy", "network")
Links = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Sources, targets, weights and line numbers."""


def read(source: Source) -> Reading:
    sections = _sections(source.text.without_comments("%#"))
    keyword, words, body = next((each for each in sections if each[0] != "network"), ("", [], source.text))
    if keyword != "vertices":
        raise InputError("expected '*Vertices' and the number of nodes first; add it, or set load.format")
    size, *modes = declared_sizes(words, body.line - 1, "the number of vertices", (1, 2))
    require_nodes(size, f"line {body.line - 1}: ")
    nodes, attributes = _vertices(body, size)
    parts: dict[bool, list[Links]] = {True: [], False: []}
    for keyword, _, body in takewhile(lambda section: section[0] not in _AFTER_THE_NETWORK, sections):
        if keyword not in _READERS:
            raise unexpected(body.line - 1, "a section of arcs or edges", "*" + keyword)
        if keyword == "matrix" and modes:
            require_square(modes[0], size - modes[0], "list the links of a two-mode network under *Edges")
        parts[not keyword.startswith("edges")].append(_READERS[keyword](body, size))
    if not parts[True] and not parts[False]:
        raise InputError("the file ends before any *Arcs or *Edges; it is cut short, so copy it again")
    directed = any(len(links[0]) for links in parts[True])
    if directed:
        # Among arcs, an edge is an arc each way.
        parts[True] += [(b[a != b], a[a != b], w[a != b], at[a != b]) for a, b, w, at in parts[False]]
    sources, targets, weights, lines = map(np.concatenate, zip(*parts[True], *parts[False], strict=True))
    said = {"directed": directed, "attributes": attributes, "place": lambda edge: f"line {lines[edge]}"}
    return from_edges(sources, targets, weights, nodes, **said)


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
    text, separator = unquoted(text, BLANKS)
    body, numbered = split(text, 4, separator), np.arange(1, size + 1)
    if body.counts.max(initial=0) < 2:
        return numbered, {}
    labels, words = objects(list(map(str, numbered))), objects(body.columns[1].cast(TEXT).to_pylist())
    rows, points = positions(body.columns[0], body.place, size, 1), np.full((2, size), np.nan)
    labels[rows[words != ""]] = words[words != ""]
    drawn = np.flatnonzero(matching(body.columns[2], NUMBER) & matching(body.columns[3], NUMBER))
    points[:, rows[drawn]] = [numbers(take(cells, drawn), body.place) for cells in body.columns[2:]]
    # networkx writes 0 0 for a node that has no position.
    places = dict(zip("xy", points, strict=True)) if points[:, rows[drawn]].any() else {}
    if len(set(labels)) < size:
        return numbered, {"label": labels, **places}
    return name_array(labels, from_text=True), {"id": numbered, **places}


def _pairs(text: Text, size: int) -> Links:
    body = split(text, 3)
    body.require_widths(2, np.inf, "a link has at least 2")
    sources, targets = (positions(cells, body.place, size, 1) for cells in body.columns[:2])
    # Drawing options, such as `c Red`, or a list of times may follow the ends at once.
    weighed = np.flatnonzero(~matching(body.columns[2], r"(?i)^([a-z]{1,2}\d?|lphi|fos|font|lay|\[.*)?$"))
    weights = np.ones(len(body))
    weights[weighed] = numbers(take(body.columns[2], weighed), lambda row: body.place(weighed[row]))
    return sources, targets, weights, body.line + np.flatnonzero(body.counts)


def _lists(text: Text, size: int) -> Links:
    body, lines = _words(text)
    ends = positions(body.columns[0], lambda word: f"line {lines[word]}", size, 1)
    heads = np.searchsorted(lines, lines)
    tails = np.flatnonzero(heads != np.arange(len(heads)))
    return ends[heads[tails]], ends[tails], np.ones(len(tails)), lines[tails]


def _matrix(text: Text, size: int) -> Links:
    body, lines = _words(text)
    require_count(len(body), size * size, "entries", text.line - 1)
    values = numbers(body.columns[0], lambda word: f"line {lines[word]}")
    entries = np.flatnonzero(values)
    return entries // size, entries % size, values[entries], lines[entries]


def _words(text: Text) -> tuple[Fields, np.ndarray]:
    """All of them in one column, and the line of each."""
    body = split(text, None)
    return body, body.line + np.repeat(np.arange(len(body.counts)), body.counts)


_READERS = {"arcs": _pairs, "edges": _pairs, "arcslist": _lists, "edgeslist": _lists, "matrix": _matrix}
