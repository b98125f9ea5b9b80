"""Formats with a node and its neighbours on each line: networkx's adjacency lists, and Cytoscape's SIF.

networkx's own reader cuts a name such as `C#`, and drops repeated edges.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import shown
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.slices import chosen_slice
from coarsegrain.io.source import Source
from coarsegrain.io.tables.cells import named, text_cells
from coarsegrain.io.tables.titles import end_columns

_ARROW = re.compile(r"\s*([^\s:]+|\S+)(?::(?=\s|$)|\s+(?:->|:))(.*)")
"""People also write `a: b, c` and `a -> b c`."""


def read_adjlist(source: Source) -> Reading:
    separator = source.options.separator
    if separator is None and not source.text.without_comments("#").holds(" ", "\t"):
        separator = ","
    rows, lines = [], []
    for number, line in _lines(source):
        if "{" in line:
            raise InputError(
                f"line {number}: it holds attributes, as networkx's multi-line adjacency lists do; "
                "pass networkx.read_multiline_adjlist(path) to coarsen, or save that graph as GraphML"
            )
        if arrow := _ARROW.fullmatch(line):
            rows.append([arrow[1], *re.findall(r"[^\s,\[\]]+", arrow[2])])
        else:
            rows.append(_fields(line, separator))
        lines.append(number)
    chosen_slice(source.options.key, (), ())  # there is nothing for a key to choose
    return _reading(rows, lines)


def read_sif(source: Source) -> Reading:
    """Tabs separate the fields if there are any. An interaction that is given twice counts once.

    The types of interaction add up, unless `load.key` chooses one.
    """
    separator = source.options.separator or ("\t" if source.text.holds("\t") else None)
    rows: list[list[str]] = []
    lines: list[int] = []
    types: dict[str, None] = {}
    seen: set[tuple[str, str, str]] = set()
    for number, line in _lines(source):
        fields = _fields(line, separator)
        if not rows and _is_sif_header(fields, source.options.header):
            continue
        if len(fields) == 2:
            raise InputError(
                f"line {number}: {shown(line)} has two fields, where SIF has a node, a type and more nodes; "
                "mend it, or set load.format to table if the file lists edges"
            )
        node, kind, targets = fields[0], "".join(fields[1:2]), fields[2:]
        types[kind] = None
        if source.options.key not in (None, "all", kind):
            targets = []
        new = [target for target in dict.fromkeys(targets) if (node, kind, target) not in seen]
        seen.update((node, kind, target) for target in new)
        rows.append([node, *new])
        lines.append(number)
    chosen_slice(source.options.key or "all", [(kind,) for kind in types if kind], ())
    return _reading(rows, lines)


def _lines(source: Source) -> Iterator[tuple[int, str]]:
    """Those that are neither blank nor comments, with their numbers."""
    marks = "#" if source.options.comments is None else source.options.comments
    for number, line in enumerate(source.read_text().split("\n"), 1):
        if line.strip(" \t,") and line.strip()[:1] not in marks:
            yield number, line


def _fields(line: str, separator: str | None) -> list[str]:
    if separator in (None, " "):
        return line.split()
    return [field for each in line.split(separator) if (field := each.strip())] or [""]


def _is_sif_header(fields: list[str], header: bool | None) -> bool:
    """SIF has no header, but files that were saved from a table often do."""
    if header is not None:
        return header
    return (
        len(fields) == 3
        and fields[1].lower().startswith(("interaction", "relation", "type", "edge_"))
        and (end_columns([fields[0], fields[2]]) is not None)
    )


def _reading(rows: Sequence[Sequence[str]], lines: Sequence[int]) -> Reading:
    """Edges from the first name of each row to the others."""
    if not rows:
        raise InputError("the file holds no rows of data; check the step that wrote it")
    lengths = np.array(list(map(len, rows)))
    line_of_word = np.repeat(lines, lengths)
    words = text_cells([word for row in rows for word in row])
    (ends,), nodes = named([words], lambda word: f"line {line_of_word[word]}")
    firsts = np.cumsum(lengths) - lengths
    return from_edges(np.repeat(ends[firsts], lengths - 1), np.delete(ends, firsts), None, nodes)
