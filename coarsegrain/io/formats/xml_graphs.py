"""GraphML and GEXF, through expat. networkx's readers drop nested graphs and defaults, and name no line."""

import re
from dataclasses import dataclass, field
from typing import Any
from xml.parsers import expat

from coarsegrain._util.errors import InputError
from coarsegrain.io.networks import Declared, Edge
from coarsegrain.io.reading import Reading
from coarsegrain.io.slices import Lifetime, Period, chosen_network
from coarsegrain.io.source import Source

_ARC = ("true", "1", "directed")
_TIMES = {"start", "startopen", "end", "endopen", "timestamp", "timestamps", "intervals"}


def read_graphml(source: Source) -> Reading:
    graph, key = chosen_network(_Reader().parse(source), source.options.key)
    # igraph and yEd make up the ids n0, n1, ... and keep the names in an attribute.
    is_made_up = all(re.fullmatch(r"n\d+(::n\d+)*", name) for name in graph.nodes)
    return graph.reading(key, ("name", "label") if is_made_up else ())


def read_gexf(source: Source) -> Reading:
    graph, key = chosen_network(_Reader().parse(source), source.options.key)
    return graph.reading(key, ("label",))


def _lifetime(element: dict[str, str]) -> Lifetime:
    """From the XML attributes of a GEXF element."""
    if _TIMES.isdisjoint(element):
        return ()
    moments = re.findall(r"[^<>\[\],\s]+", element.get("timestamp", element.get("timestamps", "")))
    intervals = re.findall(r"\[([^,]*),\s*([^\]]*)", element.get("intervals", ""))
    periods = [Period(moment, moment) for moment in moments] + [Period(*each) for each in intervals]
    start, end = (element.get(limit, element.get(f"{limit}open", "")) for limit in ("start", "end"))
    if start or end:
        periods.append(Period(start, end, "startopen" in element, "endopen" in element))
    return tuple(periods)


@dataclass
class _Owner:
    """A node or an edge whose element is still open."""

    tag: str
    line: int
    attributes: dict[str, Any]
    spells: Lifetime = ()
    """If there are any, they replace the element's own start and end."""
    histories: dict[str, list[tuple[Lifetime, str]]] = field(default_factory=dict)


class _Reader:
    """The two formats differ only in the names of their elements."""

    def __init__(self) -> None:
        self.graphs: list[tuple[str | None, Declared]] = []
        self.titles: dict[tuple[str, str], str] = {}
        """Of the declared attributes, by the tag that they belong to and their id."""
        self.defaults: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self.elements: list[dict[str, str]] = [{}]
        """The XML attributes of each open element."""
        self.owners: list[_Owner] = []
        self.directions = [""]
        """The default of each open graph."""
        self.text: list[str] = []
        self.default: str | None = None
        """That of the attribute which is being declared."""
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self.start
        self.parser.EndElementHandler = self.end
        self.parser.CharacterDataHandler = self.text.append
        self.parser.EntityDeclHandler = self.refuse_entity

    def parse(self, source: Source) -> list[tuple[str | None, Declared]]:
        """The outermost graphs, each with its id."""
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

    def start(self, tag: str, element: dict[str, str]) -> None:
        self.elements.append(element)
        self.text.clear()
        if tag == "graph":
            direction = element.get("edgedefault", element.get("defaultedgetype"))
            self.directions.append(direction or self.directions[-1])
            if not self.owners:  # a graph within a node adds to the outer one
                self.graphs.append((element.get("id"), Declared()))
        elif tag in ("node", "edge") and self.graphs:
            own = {name: element[name] for name in ("label", "weight") if name in element}
            owner = _Owner(tag, self.parser.CurrentLineNumber, self.defaults[tag] | own)
            self.owners.append(owner)
            if tag == "node":
                self.graphs[-1][1].add_node(element.get("id"), owner.line, owner.attributes)
        elif self.owners and tag.endswith((":position", ":Geometry")):
            self.owners[-1].attributes.update(
                {axis: float(element[axis]) for axis in "xy" if axis in element}
            )
        elif tag == "hyperedge":
            raise self.refusal("a hyperedge joins more than two nodes; replace it with edges")

    def end(self, tag: str) -> None:
        element, text = self.elements.pop(), "".join(self.text).strip()
        self.text.clear()
        if tag == "graph":
            self.directions.pop()
        elif tag in ("node", "edge") and self.graphs:
            self.close_owner(element)
        elif tag == "default":
            self.default = text
        elif tag in ("key", "attribute"):
            self.declare_attribute(element)
        elif self.owners and tag in ("data", "attvalue"):
            self.set_value(element, text)
        elif self.owners and tag in ("spell", "slice"):
            self.owners[-1].spells += _lifetime(element) or (Period(),)
        elif self.owners and tag == "y:NodeLabel" and text:
            self.owners[-1].attributes.setdefault("label", text)

    def close_owner(self, element: dict[str, str]) -> None:
        owner, graph = self.owners.pop(), self.graphs[-1][1]
        lifetime = owner.spells or _lifetime(element)
        if owner.tag == "edge":
            ends = element.get("source"), element.get("target")
            is_arc = element.get("directed", element.get("type", self.directions[-1])) in _ARC
            relation = (element["kind"],) if element.get("kind") else ()
            graph.edges.append(
                Edge(*ends, owner.attributes, owner.line, is_arc, relation, lifetime, owner.histories)
            )
        elif lifetime:
            graph.node_lifetimes[element.get("id")] = lifetime

    def declare_attribute(self, element: dict[str, str]) -> None:
        domain = element.get("for", self.elements[-1].get("class", "all"))
        key = element.get("id", "")
        title = element.get("attr.name") or element.get("title") or key
        for tag in ("node", "edge"):
            if domain not in (tag, "all"):
                continue
            # Gephi's `Weight` is the edge's own `weight`, and replaces it.
            is_gexf_weight = tag == "edge" and "title" in element and title.lower() == "weight"
            self.titles[tag, key] = "weight" if is_gexf_weight else title
            if self.default is not None:
                self.defaults[tag][self.titles[tag, key]] = self.default
        self.default = None

    def set_value(self, element: dict[str, str], text: str) -> None:
        owner = self.owners[-1]
        key = element.get("key", element.get("for", element.get("id", "")))
        title, value = self.titles.get((owner.tag, key), key), element.get("value", text)
        lifetime = _lifetime(element)
        if owner.tag == "edge" and lifetime:
            owner.histories.setdefault(title, []).append((lifetime, value))
            owner.attributes[title] = self.defaults["edge"].get(title)  # a static value no longer counts
        else:
            owner.attributes[title] = value
