"""GraphML and GEXF, streamed through expat so that a fault has a line number."""

import re
from dataclasses import dataclass
from typing import Any
from xml.parsers import expat

from coarsegrain.core.errors import InputError
from coarsegrain.io.formats.declared import Declared
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import Source


@dataclass
class _Key:
    """A declared attribute."""

    name: str
    default: str | None = None


class _Reader:
    """The two formats differ only in the names of their elements."""

    def __init__(self, root: str) -> None:
        self.root, self.graph, self.graphs = root, Declared(), 0
        self.keys: dict[tuple[str, str], _Key] = {}
        self.open: list[tuple[str, dict[str, str]]] = []
        self.owners: list[tuple[str, dict[str, Any]]] = []
        self.text: list[str] = []
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler, self.parser.EndElementHandler = self.start, self.end
        self.parser.CharacterDataHandler, self.parser.EntityDeclHandler = self.text.append, self.refuse_entity

    def parse(self, source: Source) -> Declared:
        try:
            self.parser.Parse(source.read_bytes().lstrip(b" \t\r\n"), True)
        except InputError:
            raise
        except (expat.ExpatError, LookupError, ValueError) as fault:
            cause = str(fault).partition(": line")[0]
            raise InputError(
                f"line {self.parser.CurrentLineNumber}: the XML is broken ({cause}); "
                "correct it, or copy the file again if it is cut short"
            ) from None
        if self.graphs != 1:
            raise InputError(f"it holds {self.graphs} graphs; keep one")
        for (domain, _), key in self.keys.items():
            if key.default is not None and domain in ("node", "edge"):
                for values in (
                    self.graph.nodes.values()
                    if domain == "node"
                    else (e.attributes for e in self.graph.edges)
                ):
                    values.setdefault(key.name, key.default)
        return self.graph

    def refuse_entity(self, *_: Any) -> None:
        raise InputError(
            f"line {self.parser.CurrentLineNumber}: XML entities are not expanded; write their text out"
        )

    def start(self, tag: str, given: dict[str, str]) -> None:
        line = self.parser.CurrentLineNumber
        if not self.open and tag.rpartition(":")[2] != self.root:
            raise InputError(
                f"line {line}: expected the element <{self.root}>; "
                "set load.format if the file has another format"
            )
        self.open.append((tag, given))
        self.text.clear()
        if tag == "graph" and not self.owners:
            default = given.get("edgedefault") or given.get("defaultedgetype")
            self.graph.directed, self.graphs = default == "directed", self.graphs + 1
        elif tag == "node":
            self.owners.append((tag, {"label": given["label"]} if "label" in given else {}))
            self.graph.add_node(given.get("id"), line, self.owners[-1][1])
        elif tag == "edge":
            self.owners.append((tag, {"weight": given["weight"]} if "weight" in given else {}))
            edge = self.graph.add_edge(given.get("source"), given.get("target"), line, self.owners[-1][1])
            if own := given.get("directed") or given.get("type"):
                edge.directed = own in ("true", "1", "directed")
        elif tag == "hyperedge":
            raise InputError(f"line {line}: a hyperedge joins more than two nodes; replace it with edges")
        elif tag in ("key", "attribute"):
            for domain in self.domains(len(self.open) - 1):
                name = given.get("attr.name") or given.get("title") or given.get("id", "")
                self.keys[domain, given.get("id", "")] = _Key(name)

    def end(self, tag: str) -> None:
        _, given = self.open.pop()
        text = "".join(self.text).strip()
        self.text.clear()
        if tag in ("node", "edge"):
            self.owners.pop()
        elif tag == "default" and self.open[-1][0] in ("key", "attribute"):
            for domain in self.domains(len(self.open) - 1):
                self.keys[domain, self.open[-1][1].get("id", "")].default = text
        elif self.owners and tag in ("data", "attvalue"):
            domain, values = self.owners[-1]
            name = given.get("key") or given.get("for") or given.get("id", "")
            key = self.keys.get((domain, name))
            values[key.name if key else name] = given.get("value", text)
        elif self.owners and tag == "y:NodeLabel" and text:
            self.owners[-1][1].setdefault("label", text)

    def domains(self, depth: int) -> list[str]:
        """What the attribute declared by the open element at `depth` belongs to."""
        domain = self.open[depth][1].get("for") or self.open[depth - 1][1].get("class", "all")
        return ["node", "edge"] if domain == "all" else [domain]


def read_graphml(source: Source) -> Reading:
    graph = _Reader("graphml").parse(source)
    # igraph and yEd make up the ids n0, n1, ... and keep the names in an attribute.
    is_made_up = all(re.fullmatch(r"n\d+", name) for name in graph.nodes)
    label = "name" if any("name" in values for values in graph.nodes.values()) else "label"
    return graph.reading(source.options, label if is_made_up else None)


def read_gexf(source: Source) -> Reading:
    return _Reader("gexf").parse(source).reading(source.options, "label")
