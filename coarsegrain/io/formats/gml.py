"""GML: nested lists of keys and values. networkx's reader refuses repeated edges and misreads 1e-3."""

import html
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import shown, unexpected
from coarsegrain.io.networks import Declared, Edge
from coarsegrain.io.reading import Reading
from coarsegrain.io.slices import chosen_network
from coarsegrain.io.source import Source

_GAP = r"(?:\s|#[^\n]*+)*+"
_VALUE = r'(?P<opens>\[)|"(?P<quoted>[^"]*+)"|(?P<bare>[^\s\[\]"]++)'
_ITEM = re.compile(rf"{_GAP}(?:(?P<closes>\])|(?P<key>[A-Za-z_][\w.]*+){_GAP}(?:{_VALUE})|(?P<stray>\S++)|$)")


class _List(NamedTuple):
    key: str
    line: int
    values: dict[str, Any]
    """Those that are not lists themselves."""


def read(source: Source) -> Reading:
    graph, graphs = Declared(), []
    for path, (_, line, values) in _lists(source.read_text()):
        if path == ("graph", "node"):
            graph.add_node(values.pop("id", None), line, values)
        elif path == ("graph", "edge"):
            graph.edges.append(Edge(values.pop("source", None), values.pop("target", None), values, line))
        elif path == ("graph",):
            graph.directed = values.get("directed", "0").lower() not in ("0", "false")
            graphs.append((values.get("name", values.get("label")), graph))
            graph = Declared()
    graph, key = chosen_network(graphs, source.options.key)
    return graph.reading(key, ("label", "name"))


def _lists(text: str) -> Iterator[tuple[tuple[str, ...], _List]]:
    """Each list of the two outer levels as it closes, with the keys that lead to it."""
    stack = [_List("", 1, {})]
    line, counted = 1, 0
    for item in _ITEM.finditer(text):
        closes, key, opens, quoted, bare, stray = item.groups()
        if key and not opens:
            stack[-1].values[key] = html.unescape(quoted) if bare is None else bare
            continue
        if item.lastindex is None:  # the end of the text
            break
        line += text.count("\n", counted, item.end())
        counted = item.end()
        if opens:
            stack.append(_List(key.lower(), line, {}))
            continue
        if stray or len(stack) == 1:
            raise unexpected(line, "a key and its value", stray or closes)
        closed = stack.pop()
        if closed.key == "graphics":
            stack[-1].values.update({axis: closed.values[axis] for axis in "xy" if axis in closed.values})
        if len(stack) <= 2:
            yield (*(each.key for each in stack[1:]), closed.key), closed
    if len(stack) > 1:
        key, line, _ = stack[-1]
        raise InputError(f"line {line}: the list {shown(key)} is never closed; the file is cut short")
