"""GraphML and GEXF, through expat, and GML. networkx drops nested graphs and defaults, and names no line."""

import html
import re
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import shown, unexpected
from coarsegrain.io.networks import Declared, Spans, chosen_network
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import Source

_ARC = ("true", "1", "directed")
_TIMES = {"start", "startopen", "end", "endopen", "timestamp", "timestamps", "intervals"}


def read_graphml(source: Source) -> Reading:
    graph, options = chosen_network(_Reader().parse(source), source.options)
    # igraph and yEd make up the ids n0, n1, ... and keep the names in an attribute.
    is_made_up = all(re.fullmatch(r"n\d+(::n\d+)*", name) for name in graph.nodes)
    return graph.reading(options, ("name", "label") if is_made_up else ())


def read_gexf(source: Source) -> Reading:
    graph, options = chosen_network(_Reader().parse(source), source.options)
    return graph.reading(options, ("label",))


def _spans(element: dict[str, Any]) -> Spans:
    """The times of a GEXF element, or else its relation."""
    if _TIMES.isdisjoint(element):
        return ((element["kind"],) * 2,) if element.get("kind") else ()
    moments = re.findall(r"[^<>\[\],\s]+", element.get("timestamp", element.get("timestamps", "")))
    span = tuple(element.get(end, element.get(f"{end}open", "")) for end in ("start", "end"))
    spans = re.findall(r"\[([^,]*),\s*([^\]]*)", element.get("intervals", "")) + [span] * any(span)
    return tuple(spans + [(moment, moment) for moment in moments])


class _Reader:
    """The two formats differ only in the names of their elements."""

    def __init__(self) -> None:
        self.graphs: list[tuple[str | None, Declared]] = []
        self.names: dict[tuple[str, str], str] = {}
        """Of the attributes, by what they belong to and their id."""
        self.defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self.open: list[dict[str, Any]] = [{}]
        self.owners: list[tuple[str, dict[str, Any], dict[str, Any]]] = []
        """The open nodes and edges: the tag, the attributes and the element."""
        self.text: list[str] = []
        self.directions = [""]
        """The default of each open graph."""
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler, self.parser.EndElementHandler = self.start, self.end
        self.parser.CharacterDataHandler, self.parser.EntityDeclHandler = self.text.append, self.refuse_entity

    def parse(self, source: Source) -> list[tuple[str | None, Declared]]:
        try:
            self.parser.Parse(source.read_bytes().lstrip(b" \t\r\n"), True)
        except InputError:
            raise
        except (expat.ExpatError, LookupError, ValueError) as fault:
            cause = str(fault).partition(": line")[0]
            raise self.refusal(f"the XML is broken ({cause}); if it is cut short, copy it again") from None
        return self.graphs

    def refusal(self, cause: str) -> InputError:
        return InputError(f"line {self.parser.CurrentLineNumber}: {cause}")

    def refuse_entity(self, *_: Any) -> None:
        raise self.refusal("XML entities are not expanded; write their text out")

    def start(self, tag: str, given: dict[str, Any]) -> None:
        self.open.append(given)
        self.text.clear()
        if tag == "graph":
            default = given.get("edgedefault", given.get("defaultedgetype"))
            self.directions.append(default or self.directions[-1])
            self.graphs += [] if self.owners else [(given.get("id"), Declared())]
        elif tag in ("node", "edge") and self.graphs:
            values = self.defaults[tag] | {name: given[name] for name in ("label", "weight") if name in given}
            given["<line>"] = self.parser.CurrentLineNumber
            self.owners.append((tag, values, given))
            if tag == "node":
                self.graphs[-1][1].add_node(given.get("id"), given["<line>"], values)
        elif self.owners and tag.endswith((":position", ":Geometry")):
            self.owners[-1][1].update({axis: float(given[axis]) for axis in "xy" if axis in given})
        elif tag == "hyperedge":
            raise self.refusal("a hyperedge joins more than two nodes; replace it with edges")

    def end(self, tag: str) -> None:
        given, text = self.open.pop(), "".join(self.text).strip()
        self.text.clear()
        if tag == "graph":
            self.directions.pop()
        elif tag == "node" and self.graphs:
            self.owners.pop()
        elif tag == "edge" and self.graphs:
            ends, values = (given.get("source"), given.get("target")), self.owners.pop()[1]
            is_arc = given.get("directed", given.get("type", self.directions[-1])) in _ARC
            for weight, spans in given.get("<weights>", [({}, given.get("<spells>") or _spans(given))]):
                self.graphs[-1][1].edges.append((*ends, values | weight, given["<line>"], is_arc, spans))
        elif tag == "default":
            self.open[-1]["<default>"] = text
        elif tag in ("key", "attribute"):
            domain, key = given.get("for", self.open[-1].get("class", "all")), given.get("id", "")
            for each in {"node", "edge"} if domain == "all" else {"node", "edge"} & {domain}:
                self.names[each, key] = name = given.get("attr.name") or given.get("title") or key
                self.defaults[each] |= {name: given["<default>"]} if "<default>" in given else {}
        elif self.owners and tag in ("data", "attvalue"):
            domain, values, owner = self.owners[-1]
            key = given.get("key", given.get("for", given.get("id", "")))
            values[name := self.names.get((domain, key), key)] = value = given.get("value", text)
            if tag == "attvalue" and name.lower() in ("weight", "value") and (spans := _spans(given)):
                owner.setdefault("<weights>", []).append(({name: value}, spans))
        elif self.owners and tag in ("spell", "slice"):
            self.owners[-1][2]["<spells>"] = self.owners[-1][2].get("<spells>", ()) + _spans(given)
        elif self.owners and tag == "y:NodeLabel" and text:
            self.owners[-1][1].setdefault("label", text)


_GAP = r"(?:\s|#[^\n]*+)*+"
_ITEM = re.compile(rf'{_GAP}(?:(\])|([A-Za-z_][\w.]*+){_GAP}(?:(\[)|"([^"]*+)"|([^\s\[\]"]++))|(\S++)|$)')


def read_gml(source: Source) -> Reading:
    """GML: nested lists of keys and values. networkx's reader refuses repeated edges and misreads 1e-3."""
    graph, graphs = Declared(), []
    for path, line, values in _lists(source.read_text()):
        if path == ("graph", "node"):
            graph.add_node(values.pop("id", None), line, values)
        elif path == ("graph", "edge"):
            ends = values.pop("source", None), values.pop("target", None)
            graph.edges.append((*ends, values, line, None, ()))
        elif path == ("graph",):
            graph.directed = values.get("directed", "0").lower() not in ("0", "false")
            graphs.append((values.get("name", values.get("label")), graph))
            graph = Declared()
    graph, options = chosen_network(graphs, source.options)
    return graph.reading(options, ("label", "name"))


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
