"""GraphML and GEXF, streamed through expat. networkx drops nested graphs and defaults, and names no line."""

import re
from typing import Any
from xml.parsers import expat

from coarsegrain._util.errors import InputError
from coarsegrain.io.networks import Declared
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import Source


def read_graphml(source: Source) -> Reading:
    graph = _Reader().parse(source)
    # igraph and yEd make up the ids n0, n1, ... and keep the names in an attribute.
    is_made_up = all(re.fullmatch(r"n\d+(::n\d+)*", name) for name in graph.nodes)
    label = "name" if any("name" in values for values in graph.nodes.values()) else "label"
    return graph.reading(source.options, label if is_made_up else None)


def read_gexf(source: Source) -> Reading:
    return _Reader().parse(source).reading(source.options, "label")


class _Reader:
    """The two formats differ only in the names of their elements."""

    def __init__(self) -> None:
        self.graph, self.graphs = Declared(), 0
        self.names: dict[tuple[str, str], str] = {}
        """Of the attributes, by what they belong to and their id."""
        self.defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self.open: list[dict[str, str]] = [{}]
        self.owners: list[tuple[str, dict[str, Any]]] = []
        self.text: list[str] = []
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler, self.parser.EndElementHandler = self.start, self.end
        self.parser.CharacterDataHandler, self.parser.EntityDeclHandler = self.text.append, self.refuse_entity

    def parse(self, source: Source) -> Declared:
        try:
            self.parser.Parse(source.read_bytes().lstrip(b" \t\r\n"), True)
        except InputError:
            raise
        except (expat.ExpatError, LookupError, ValueError) as fault:
            cause = str(fault).partition(": line")[0]
            raise self.refusal(f"the XML is broken ({cause}); if it is cut short, copy it again") from None
        if self.graphs != 1:
            raise InputError(f"it holds {self.graphs} graphs; keep one, or set load.format")
        return self.graph

    def refusal(self, cause: str) -> InputError:
        return InputError(f"line {self.parser.CurrentLineNumber}: {cause}")

    def refuse_entity(self, *_: Any) -> None:
        raise self.refusal("XML entities are not expanded; write their text out")

    def start(self, tag: str, given: dict[str, str]) -> None:
        line = self.parser.CurrentLineNumber
        self.open.append(given)
        self.text.clear()
        if tag == "graph" and not self.owners:
            self.graph.directed = given.get("edgedefault", given.get("defaultedgetype")) == "directed"
            self.graphs += 1
        elif tag in ("node", "edge"):
            values = self.defaults[tag] | {name: given[name] for name in ("label", "weight") if name in given}
            self.owners.append((tag, values))
            if tag == "node":
                self.graph.add_node(given.get("id"), line, values)
            else:
                own = given.get("directed", given.get("type"))
                directed = None if own is None else own in ("true", "1", "directed")
                self.graph.edges.append((given.get("source"), given.get("target"), values, line, directed))
        elif self.owners and tag.endswith((":position", ":Geometry")):
            self.owners[-1][1].update({axis: float(given[axis]) for axis in "xy" if axis in given})
        elif tag == "hyperedge":
            raise self.refusal("a hyperedge joins more than two nodes; replace it with edges")

    def end(self, tag: str) -> None:
        given, text = self.open.pop(), "".join(self.text).strip()
        self.text.clear()
        if tag in ("node", "edge"):
            self.owners.pop()
        elif tag == "default":
            self.open[-1]["<default>"] = text
        elif tag in ("key", "attribute"):
            domain, key = given.get("for", self.open[-1].get("class", "all")), given.get("id", "")
            for each in {"node", "edge"} if domain == "all" else {"node", "edge"} & {domain}:
                self.names[each, key] = name = given.get("attr.name") or given.get("title") or key
                self.defaults[each] |= {name: given["<default>"]} if "<default>" in given else {}
        elif self.owners and tag in ("data", "attvalue"):
            (domain, values), key = self.owners[-1], given.get("key", given.get("for", given.get("id", "")))
            values[self.names.get((domain, key), key)] = given.get("value", text)
        elif self.owners and tag == "y:NodeLabel" and text:
            self.owners[-1][1].setdefault("label", text)
