"""GML: nested lists of keys and values. networkx's reader refuses repeated edges and misreads 1e-3."""

import html
import re
from collections.abc import Iterator
from typing import Any

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import shown, unexpected
from coarsegrain.io.networks import Declared
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import Source

_GAP = r"(?:\s|#[^\n]*+)*+"
_ITEM = re.compile(rf'{_GAP}(?:(\])|([A-Za-z_][\w.]*+){_GAP}(?:(\[)|"([^"]*+)"|([^\s\[\]"]++))|(\S++)|$)')


def read(source: Source) -> Reading:
    graph, graphs = Declared(), 0
    for path, line, values in _lists(source.read_text()):
        if path == ("graph", "node"):
            graph.add_node(values.pop("id", None), line, values)
        elif path == ("graph", "edge"):
            graph.edges.append((values.pop("source", None), values.pop("target", None), values, line, None))
        elif path == ("graph",):
            graph.directed, graphs = values.get("directed", "0").lower() not in ("0", "false"), graphs + 1
    if graphs != 1:
        raise InputError(f"it holds {graphs} lists 'graph [ ... ]'; keep one, or set load.format")
    is_labelled = any("label" in values for values in graph.nodes.values())
    return graph.reading(source.options, "label" if is_labelled else "name")


def _lists(text: str) -> Iterator[tuple[tuple[str, ...], int, dict[str, Any]]]:
    """Each of the outer lists as it closes: the keys that lead to it, its line and its plain values."""
    stack: list[tuple[str, int, dict[str, Any]]] = [("", 1, {})]
    line, counted = 1, 0
    for item in _ITEM.finditer(text):
        closes, key, opens, quoted, bare, stray = item.groups()
        if key and not opens:
            stack[-1][2][key] = html.unescape(quoted) if bare is None else bare
            continue
        if item.lastindex is None:
            break
        line, counted = line + text.count("\n", counted, item.end()), item.end()
        if opens:
            stack.append((key.lower(), line, {}))
        elif stray or len(stack) == 1:
            raise unexpected(line, "a key and its value", stray or closes)
        else:
            if stack[-1][0] == "graphics":
                stack[-2][2].update({axis: at for axis, at in stack[-1][2].items() if axis in ("x", "y")})
            if len(stack) <= 3:
                yield tuple(each[0] for each in stack[1:]), *stack[-1][1:]
            stack.pop()
    if len(stack) > 1:
        key, line, _ = stack[-1]
        raise InputError(f"line {line}: the list {shown(key)} is never closed; the file is cut short")
