"""Pajek: `*Vertices n`, then sections of arcs, edges, their lists, or a matrix.

A section or a line may belong to a numbered relation, as in `*Arcs :2 "fears"` or `2: 1 3`. A line may end in
the times at which its link or vertex exists, as in `[1-3,7,9-*]`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import declared_sizes, require_count, require_nodes, unexpected
from coarsegrain.io.formats.sheets import read_table
from coarsegrain.io.names import name_array, objects
from coarsegrain.io.reading import from_edges, with_directions
from coarsegrain.io.slices import Lifetime, Period, Relation, chosen_network, chosen_slice, require_some_edge
from coarsegrain.io.source import Source, Text
from coarsegrain.io.tables.cells import TEXT, Cells, matching, take
from coarsegrain.io.tables.fields import BLANKS, split, unquoted
from coarsegrain.io.tables.numbers import numbers, positions
from coarsegrain.io.tables.words import NUMBER

_OTHER_OBJECTS = ("partition", "vector", "permutation", "cluster", "hierarchy")
"""Each has a `*Vertices` of its own, which begins no network."""
_NO_WEIGHT = r"(?i)^([a-z]{1,2}\d?|lphi|fos|font|lay|\[.*)?$"
"""Drawing options, such as `c Red`, or a list of times may follow the ends at once."""


class _Section(NamedTuple):
    keyword: str
    words: list[str]
    """Those after the keyword."""
    body: Text

    @property
    def line(self) -> int:
        return self.body.line - 1


class _Links(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    lines: np.ndarray


@dataclass
class _Marks:
    """The relations and the times that the lines have, by the number of the line."""

    relations: dict[int, Relation] = field(default_factory=dict)
    lifetimes: dict[int, Lifetime] = field(default_factory=dict)


def read(source: Source) -> Any:
    text, marks = source.text.without_comments("%#"), _Marks()
    if not text.holds("*"):  # people name lists of edges .net too
        return read_table(source)
    if text.holds(":", "[") and re.search(rb"\n[ \t]*(\d+|\*\w+)[ \t]*:|[\d*]\]\s", text.data):
        marks, text = _marks(text), text.replaced(r"\n[ \t]*\d+[ \t]*:", b"\n")
    (vertices, *sections), key = chosen_network(_networks(text), source.options.key)
    size, *modes = declared_sizes(vertices.words, vertices.line, "the number of vertices", (1, 2))
    require_nodes(size, f"line {vertices.line}: ")
    nodes, attributes = _vertices(vertices.body, size)
    if not sections:
        raise InputError("the file ends before any *Arcs or *Edges; it is cut short, so copy it again")

    # A two-mode network says how many of its vertices are of the first kind.
    first_kind = modes[0] if modes and modes[0] < size else 0
    parts = [_links(section, size, first_kind) for section in sections]
    links = _Links(*map(np.concatenate, zip(*parts, strict=True)))
    are_arcs = [each.keyword[0] == "a" or (each.keyword == "matrix" and not first_kind) for each in sections]
    is_arc = np.repeat(are_arcs, [len(part.lines) for part in parts])
    if key is not None or marks.relations or marks.lifetimes:
        is_kept = _in_slice(links, vertices.body, marks, key)
        links, is_arc = _Links(*(column[is_kept] for column in links)), is_arc[is_kept]

    is_first = np.arange(size) < first_kind
    edges = from_edges(
        links.sources, links.targets, links.weights, nodes,
        place=lambda edge: f"line {links.lines[edge]}", attributes=attributes,
        bipartite=first_kind > 0, sides=(is_first, ~is_first) if first_kind else None,
    )  # fmt: skip
    # A list of neighbours names an edge at both of its ends.
    return with_directions(edges, is_arc, parallel=all(each.keyword != "edgeslist" for each in sections))


def _networks(text: Text) -> list[tuple[str | None, list[_Section]]]:
    """The name of each network, if it has one, and its sections from `*Vertices` on."""
    networks: list[tuple[str | None, list[_Section]]] = []
    before = _Section("", [], text)
    for section in _sections(text):
        if section.keyword == "vertices" and before.keyword not in _OTHER_OBJECTS:
            name = " ".join(before.words).strip('"') if before.keyword == "network" else None
            networks.append((name, [section]))
        elif networks and section.keyword not in ("network", "vertices", *_OTHER_OBJECTS):
            networks[-1][1].append(section)
        before = section
    if not networks:
        raise InputError("expected '*Vertices' and the number of nodes first; add it, or set load.format")
    return networks


def _sections(text: Text) -> Iterator[_Section]:
    data, line = b"\n" + text.data[text.start :], text.line
    heads = list(re.finditer(rb"\n[ \t]*\*([^\n]*)", data))
    for index, head in enumerate(heads):
        line += data.count(b"\n", heads[index - 1].start() if index else 0, head.start())
        stop = heads[index + 1].start() + 1 if index + 1 < len(heads) else len(data)
        keyword, *words = head[1].decode().replace(":", " :").split() or [""]
        yield _Section(keyword.lower(), words, Text(data[head.end() + 1 : stop], 0, line + 1))


def _marks(text: Text) -> _Marks:
    marks, names, of_section = _Marks(), {"": ""}, ""
    for line, at in text.lines():
        if head := re.match(r'\s*\*\w*\s*(?::\s*(\d+)\s*"?([^"]*))?', line):
            of_section = head[1] or ""
            names.setdefault(of_section, (head[2] or "").strip())
            continue
        prefix = re.match(r"\s*(\d+)\s*:", line)
        if number := prefix[1] if prefix else of_section:
            marks.relations[at.line] = (number, names[number]) if names.get(number) else (number,)
        if times := re.search(r"\[([-\d, *]+)\]", re.sub(r'"[^"]*"', "", line)):
            periods = re.findall(r"(\d+)(-?)(\d*)", times[1])
            marks.lifetimes[at.line] = tuple(
                Period(start, end if dash else start) for start, dash, end in periods
            )
    return marks


def _in_slice(links: _Links, vertices: Text, marks: _Marks, key: str | None) -> np.ndarray:
    """For each link, whether it belongs to the relation and the time that `key` chooses."""
    relations = [marks.relations.get(line, ()) for line in links.lines.tolist()]
    lifetimes = [marks.lifetimes.get(line, ()) for line in links.lines.tolist()]
    timed = [(line.split()[0], at.line) for line, at in vertices.lines() if at.line in marks.lifetimes]
    of_vertices = {int(word) - 1: marks.lifetimes[line] for word, line in timed if word.isdecimal()}
    times = lifetimes if any(lifetimes) or key is None else of_vertices.values()
    chosen = chosen_slice(key, dict.fromkeys(relations), dict.fromkeys(times))

    marked = zip(relations, lifetimes, strict=True)
    is_kept = np.array(
        [chosen.includes(relation) and chosen.is_alive(when) for relation, when in marked], bool
    )
    absent = [vertex for vertex, lifetime in of_vertices.items() if not chosen.is_alive(lifetime)]
    is_kept &= ~np.isin(links.sources, absent) & ~np.isin(links.targets, absent)
    require_some_edge(int(is_kept.sum()), key)
    return is_kept


def _vertices(text: Text, size: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The names and the attributes, from lines of `number "label" x y`. Labels are names if all differ."""
    text, separator = unquoted(text, BLANKS)
    body, numbered = split(text, 4, separator), np.arange(1, size + 1)
    if body.counts.max(initial=0) < 2:
        return numbered, {}
    rows = positions(body.columns[0], body.place, size, 1)
    labels, given = objects(list(map(str, numbered))), objects(body.columns[1].cast(TEXT).to_pylist())
    labels[rows[given != ""]] = given[given != ""]

    drawn = np.flatnonzero(matching(body.columns[2], NUMBER) & matching(body.columns[3], NUMBER))
    points = np.full((2, size), np.nan)
    points[:, rows[drawn]] = [numbers(take(cells, drawn), body.place) for cells in body.columns[2:]]
    # networkx writes 0 0 for a node that has no position.
    places = {"x": points[0], "y": points[1]} if points[:, rows[drawn]].any() else {}
    if len(set(labels)) < size:
        return numbered, {"label": labels, **places}
    return name_array(labels, from_text=True), {"id": numbered, **places}


def _links(section: _Section, size: int, first_kind: int) -> _Links:
    if section.keyword in ("arcs", "edges"):
        return _pairs(section.body, size)
    if section.keyword in ("arcslist", "edgeslist"):
        return _neighbours(section.body, size)
    if section.keyword == "matrix":
        return _matrix(section, size, first_kind)
    raise unexpected(section.line, "a section of arcs or edges", "*" + section.keyword)


def _pairs(text: Text, size: int) -> _Links:
    body = split(text, 3)
    body.require_widths(2, np.inf, "a link has at least 2")
    sources, targets = (positions(cells, body.place, size, 1) for cells in body.columns[:2])
    weighed = np.flatnonzero(~matching(body.columns[2], _NO_WEIGHT))
    weights = np.ones(len(body))
    weights[weighed] = numbers(take(body.columns[2], weighed), lambda row: body.place(weighed[row]))
    return _Links(sources, targets, weights, body.line + np.flatnonzero(body.counts))


def _neighbours(text: Text, size: int) -> _Links:
    words, lines = _words(text)
    ends = positions(words, lambda word: f"line {lines[word]}", size, 1)
    first_of_line = np.searchsorted(lines, lines)
    later = np.flatnonzero(first_of_line != np.arange(len(lines)))
    return _Links(ends[first_of_line[later]], ends[later], np.ones(len(later)), lines[later])


def _matrix(section: _Section, size: int, first_kind: int) -> _Links:
    """In a two-mode network the rows are the vertices of the first kind, and the columns are the others."""
    words, lines = _words(section.body)
    height, width = first_kind or size, size - first_kind
    require_count(len(words), height * width, "entries", section.line)
    values = numbers(words, lambda word: f"line {lines[word]}")
    entries = np.flatnonzero(values)
    return _Links(entries // width, entries % width + first_kind, values[entries], lines[entries])


def _words(text: Text) -> tuple[Cells, np.ndarray]:
    """All of them in one column, and the line of each."""
    body = split(text, None)
    return body.columns[0], body.line + np.repeat(np.arange(len(body.counts)), body.counts)
