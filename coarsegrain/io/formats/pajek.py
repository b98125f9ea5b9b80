"""Pajek: `*Vertices n`, then sections of arcs, edges, their lists, or a matrix."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import declared_sizes, require_count, require_nodes, unexpected
from coarsegrain.io.names import name_array, objects
from coarsegrain.io.networks import Spans, chosen_network, chosen_slice
from coarsegrain.io.reading import Reading, from_edges, with_directions
from coarsegrain.io.source import Source, Text
from coarsegrain.io.tables.cells import TEXT, matching, take
from coarsegrain.io.tables.fields import BLANKS, Fields, split, unquoted
from coarsegrain.io.tables.numbers import numbers, positions
from coarsegrain.io.tables.words import NUMBER

_OTHER_OBJECTS = ("partition", "vector", "permutation", "cluster", "hierarchy")
Links = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Sources, targets, weights and line numbers."""


def read(source: Source) -> Reading:
    text, spans = source.text.without_comments("%#"), {}
    if text.holds(":", "[") and re.search(rb"\n[ \t]*(\d+|\*\w+)[ \t]*:|[\d*]\]\s", text.data):
        text, spans = text.replaced(r"\n[ \t]*\d+[ \t]*:", b"\n"), _spans(text)
    networks: list[tuple[str | None, list[Any]]] = []
    sections = list(_sections(text))
    for (before, name, _), section in zip([("", [], text), *sections], sections, strict=False):
        if section[0] == "vertices" and before not in _OTHER_OBJECTS:
            networks.append((" ".join(name).strip('"') if before == "network" else None, [section]))
        elif networks and section[0] not in ("network", "vertices", *_OTHER_OBJECTS):
            networks[-1][1].append(section)
    if not networks:
        raise InputError("expected '*Vertices' and the number of nodes first; add it, or set load.format")
    ((_, words, body), *sections), options = chosen_network(networks, source.options)
    size, *modes = declared_sizes(words, body.line - 1, "the number of vertices", (1, 2))
    require_nodes(size, f"line {body.line - 1}: ")
    nodes, attributes = _vertices(body, size)
    if not sections:
        raise InputError("the file ends before any *Arcs or *Edges; it is cut short, so copy it again")
    first, parts = sum(mode for mode in modes if mode < size), []
    for keyword, _, body in sections:
        if keyword not in _READERS:
            raise unexpected(body.line - 1, "a section of arcs or edges", "*" + keyword)
        links = _matrix(body, size, first) if keyword == "matrix" else _READERS[keyword](body, size)
        is_arcs = keyword[0] == "a" or (keyword == "matrix" and not first)
        parts.append((*links, np.full(len(links[0]), is_arcs)))
    columns = list(map(np.concatenate, zip(*parts, strict=True)))
    kept = chosen_slice([spans[line] for line in columns[3]], options.key) if spans else slice(None)
    sources, targets, weights, lines, is_arc = (column[kept] for column in columns)
    sides = (np.arange(size) < first, np.arange(size) >= first) if first else None
    said = {"sides": sides, "bipartite": first > 0, "attributes": attributes}
    edges = from_edges(sources, targets, weights, nodes, place=lambda edge: f"line {lines[edge]}", **said)
    # A list of neighbours names an edge at both of its ends.
    return with_directions(edges, is_arc, parallel=all(section[0] != "edgeslist" for section in sections))


def _spans(text: Text) -> dict[int, Spans]:
    """For each line, the number and the name of its relation, or else its times: `[1-3,7,9-*]`."""
    names: dict[str, str] = {}
    relation, spans = "", {}
    for line, at in text.lines():
        if head := re.match(r'\s*\*\w*\s*(?::\s*(\d+)\s*"?([^"]*))?', line):
            names.setdefault(relation := head[1] or "", (head[2] or "").strip())
        own = "".join(re.findall(r"^\s*(\d+)\s*:", line)) or relation
        times = re.findall(r"(\d+)(-?)(\d*)", "".join(re.findall(r"\[([-\d, *]+)\]", line)))
        spans[at.line] = tuple((first, last if dash else first) for first, dash, last in times)
        spans[at.line] = tuple((name, name) for name in (own, names.get(own)) if name) or spans[at.line]
    return spans


def _sections(text: Text) -> Iterator[tuple[str, list[str], Text]]:
    """The keyword of each, the words after it, and its lines."""
    data, line = b"\n" + text.data[text.start :], text.line
    marks = list(re.finditer(rb"\n[ \t]*\*([^\n]*)", data))
    for index, mark in enumerate(marks):
        line += data.count(b"\n", marks[index - 1].start() if index else 0, mark.start())
        stop = marks[index + 1].start() + 1 if index + 1 < len(marks) else len(data)
        keyword, *words = mark[1].decode().replace(":", " :").split() or [""]
        yield keyword.lower(), words, Text(data[mark.end() + 1 : stop], 0, line + 1)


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


def _matrix(text: Text, size: int, first: int = 0) -> Links:
    """In a two-mode network the rows are the `first` vertices, and the columns are the others."""
    body, lines = _words(text)
    require_count(len(body), (first or size) * (size - first), "entries", text.line - 1)
    values = numbers(body.columns[0], lambda word: f"line {lines[word]}")
    entries = np.flatnonzero(values)
    return entries // (size - first), entries % (size - first) + first, values[entries], lines[entries]


def _words(text: Text) -> tuple[Fields, np.ndarray]:
    """All of them in one column, and the line of each."""
    body = split(text, None)
    return body, body.line + np.repeat(np.arange(len(body.counts)), body.counts)


_READERS = {"arcs": _pairs, "edges": _pairs, "arcslist": _lists, "edgeslist": _lists, "matrix": _matrix}
