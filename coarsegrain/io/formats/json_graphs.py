"""JSON: nodes and links, the neighbours of each node, a list of edges, or a matrix.

networkx's `node_link_graph` is not used. Where D3's links give the positions of nodes that have ids, it takes
each position for one more node.
"""

import json
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import choices, chosen_key, library_reading, shown
from coarsegrain.io.names import find_names, name_array, objects
from coarsegrain.io.networks import attribute_names, named_by_label, network_reading, weight_attribute
from coarsegrain.io.objects import interpreted
from coarsegrain.io.reading import Reading, with_facts
from coarsegrain.io.source import ReadOptions, Source, require_room
from coarsegrain.io.tables.titles import end_columns

Record = dict[str, Any]
_LINKS = ("links", "edges")
_IDS = ("id", "key", "name", "label")
"""The fields by which a link may name a node, the likeliest first."""
_MEMORY_PER_BYTE = 20
"""Python's objects take about this many times the size of their text."""


def read(source: Source) -> Any:
    require_room(len(source.text.data), _MEMORY_PER_BYTE)
    with library_reading("JSON"):
        content = json.loads(source.read_text())
    content, options = _unwrapped(content), source.options
    if isinstance(content, list):
        return _of_list(content, options)
    if not isinstance(content, dict) or not content:
        raise InputError(f"it holds only {shown(content)}; give nodes and links, or a matrix")

    fields = {name.lower(): value for name, value in content.items()}
    is_directed = fields.get("directed") if isinstance(fields.get("directed"), bool) else None
    links = next((fields[name] for name in _LINKS if isinstance(fields.get(name), list)), None)
    if links is not None:
        return _node_link(fields.get("nodes"), links, is_directed, options)
    if _is_adjacency_data(fields):
        return _adjacency_data(fields["nodes"], fields["adjacency"], is_directed, options)
    # Under a numbered node, `[[1, 5], [2, 7]]` lists two neighbours with their weights.
    if matrices := [name for name, value in content.items() if _is_matrix(value) and not name.isdecimal()]:
        return _labelled_matrix(content, chosen_key(matrices, matrices, options.key, "matrix"), options)
    if not all(isinstance(value, list | dict) for value in content.values()):
        raise InputError(f"it has the fields {choices(content)}; give `nodes` and `links`, or a matrix")
    if len(content) <= 8 and end_columns(list(content)) and len(set(map(len, content.values()))) == 1:
        return _frame(content, options)  # the columns of a table
    return _neighbours_by_node(content, options)


def _unwrapped(content: Any) -> Any:
    """The graph within an object such as Cytoscape's `{"elements": ...}`."""
    if not isinstance(content, dict) or any(name.lower() in (*_LINKS, "nodes") for name in content):
        return content
    for name in ("elements", "graph", "network", "data"):
        inner = content.get(name)
        if isinstance(inner, dict) and any(field in inner for field in _LINKS):
            return {"directed": content.get("directed")} | inner
        if isinstance(inner, list) and name == "elements":
            return inner
    return content


def _of_list(items: list[Any], options: ReadOptions) -> Any:
    if items and all(isinstance(item, dict) for item in items):
        if all(isinstance(item.get("data"), dict) for item in items):  # Cytoscape's nodes and edges, mixed
            nodes = [item for item in items if "source" not in item["data"]]
            return _node_link(nodes, [item for item in items if "source" in item["data"]], None, options)
        return _frame(items, options)
    if any(isinstance(item, dict) for item in items) or not items:
        raise InputError("the list is empty, or mixes objects with other things; give edges, or a matrix")
    is_square = all(isinstance(row, list) and len(row) == len(items) for row in items)
    are_edges = all(isinstance(row, list) and len(row) in (2, 3) for row in items)
    if are_edges and not (is_square and _is_matrix(items)) and not (options.layout or options.kind):
        options = options.model_copy(update={"layout": "edges"})
    with library_reading("a matrix, edges or trajectories"):
        return interpreted(items, options)


def _frame(content: Any, options: ReadOptions) -> Any:
    import pandas as pd

    with library_reading("a table"):
        frame = pd.DataFrame(content).reset_index(drop=True)
    return interpreted(frame, options)


def _node_link(nodes: Any, links: list[Any], is_directed: bool | None, options: ReadOptions) -> Reading:
    records = [_link_record(link, number) for number, link in enumerate(links, 1)]
    names = attribute_names(records)
    ends = end_columns(names)
    if records and ends is None:
        raise InputError(f"the links have the fields {choices(names)}; call their ends `source` and `target`")
    source, target = (names[index] for index in ends) if ends else ("", "")
    pairs = [(_name(link.pop(source, None)), _name(link.pop(target, None))) for link in records]
    if (
        number := next((k for k, pair in enumerate(pairs, 1) if None in pair or "" in pair), None)
    ) is not None:
        raise InputError(f"link {number}: it lacks an end; give it `{source}` and `{target}`")

    declared, pairs = _matched_nodes(_node_records(nodes), pairs)
    found = _weighted(declared, pairs, records, options)
    if np.asarray(found.nodes).dtype != object:  # the ids are only numbers
        found = named_by_label(found, declared, ("name", "label"))
    return replace(found, directed=is_directed)


def _link_record(link: Any, number: int) -> Record:
    if isinstance(link, dict):
        return _flat(link)
    if not isinstance(link, list) or len(link) not in (2, 3):
        raise InputError(f"link {number}: {shown(link)} is no edge; give a source and a target")
    rest = link[2] if len(link) == 3 else {}
    return {"source": link[0], "target": link[1]} | (rest if isinstance(rest, dict) else {"weight": rest})


def _node_records(nodes: Any) -> list[Record]:
    """The nodes may be a list of objects or of names, or an object of them by id."""
    if isinstance(nodes, dict):
        return [
            (_flat(each) if isinstance(each, dict) else {}) | {"id": name} for name, each in nodes.items()
        ]
    if not isinstance(nodes, list):
        return []
    return [_flat(each) if isinstance(each, dict) else {"id": each} for each in nodes]


def _flat(record: Record) -> Record:
    """Cytoscape and Sigma keep most fields in an inner object."""
    flat: Record = {}
    for name, value in record.items():
        if name in ("data", "attributes", "metadata", "position") and isinstance(value, dict):
            flat |= value
        else:
            flat.setdefault(name, value)
    return flat


def _name(value: Any) -> Hashable:
    """networkx writes a tuple as a list, and D3 may put the whole node where its name was."""
    if isinstance(value, dict):
        return next((_name(value[field]) for field in _IDS if field in value), None)
    return tuple(map(_name, value)) if isinstance(value, list) else value


def _matched_nodes(
    nodes: list[Record], pairs: list[tuple[Hashable, Hashable]]
) -> tuple[dict[Hashable, Record], list[tuple[Hashable, Hashable]]]:
    """The attributes of the nodes by name, and the pairs in those names.

    Links give a node by one of its fields, or as in D3 by its position. Whichever finds most of them wins.
    """
    fields = [field for field in _IDS if nodes and all(node.get(field) is not None for node in nodes)]
    has_ids = bool(fields) and fields[0] in ("id", "key")
    names = [_name(node[fields[0]]) for node in nodes] if has_ids else list(range(len(nodes)))
    ends = list(dict.fromkeys(end for pair in pairs for end in pair))
    keyings: list[list[Any]] = [
        *([_name(node[field]) for node in nodes] for field in fields),
        list(range(len(nodes))),
    ]
    found = max((find_names(objects(keys), ends) for keys in keyings), key=lambda each: (each >= 0).sum())

    declared: dict[Hashable, Record] = {}
    for name, node in zip(names, nodes, strict=True):
        declared[name] = {field: value for field, value in node.items() if not has_ids or field != fields[0]}
    unknown = [end for end, index in zip(ends, found, strict=True) if index < 0]
    if nodes and 2 * len(unknown) > len(ends):
        raise InputError(
            f"the links name nodes such as {shown(unknown[0])}, which no node is; give each an `id`"
        )
    if nodes and unknown:
        note(f"{len(unknown):,} nodes, such as {shown(unknown[0])}, come only in the links, and were added.")
    for end in unknown:
        if end in declared:  # the name is another node's position or id
            raise InputError(
                f"a link names the node {shown(end)}, which is not declared; add it to the nodes"
            )
        declared[end] = {}
    name_of = {end: end if index < 0 else names[index] for end, index in zip(ends, found, strict=True)}
    return declared, [(name_of[source], name_of[target]) for source, target in pairs]


def _weighted(
    nodes: dict[Hashable, Record],
    pairs: list[tuple[Hashable, Hashable]],
    links: list[Record],
    options: ReadOptions,
) -> Reading:
    weight = weight_attribute(attribute_names(links), options.key)
    weights = [link.get(weight or "") for link in links]
    found = network_reading(nodes, pairs, weights, weight, lambda link: f"link {link + 1}")
    are_words = all(isinstance(name, str) for name in nodes)
    return replace(found, nodes=name_array(nodes, from_text=are_words))


def _is_adjacency_data(fields: Record) -> bool:
    """networkx's `adjacency_data`: for each node, a list of objects that name its neighbours."""
    nodes, rows = fields.get("nodes"), fields.get("adjacency")
    if not (isinstance(nodes, list) and isinstance(rows, list) and len(nodes) == len(rows)):
        return False
    return all(isinstance(row, list) and all(isinstance(each, dict) for each in row) for row in rows)


def _adjacency_data(
    nodes: list[Any], rows: list[Any], is_directed: bool | None, options: ReadOptions
) -> Reading:
    neighbours = zip(nodes, rows, strict=True)
    links = [each | {"source": node, "target": each.get("id")} for node, row in neighbours for each in row]
    return _node_link(nodes, links, is_directed, options)


def _neighbours_by_node(content: Record, options: ReadOptions) -> Reading:
    """As in `{"a": ["b", "c"]}` or `{"a": {"b": 2.5}}`. As JSON's keys are text, all names are."""
    pairs: list[tuple[Hashable, Hashable]] = []
    links: list[Record] = []
    for node, neighbours in content.items():
        for neighbour in neighbours.items() if isinstance(neighbours, dict) else neighbours:
            name, rest = (
                neighbour if isinstance(neighbour, list | tuple) and len(neighbour) == 2 else (neighbour, {})
            )
            if not isinstance(name, str | int):
                raise InputError(f"{shown(name)} under {shown(node)} names no node; give `nodes` and `links`")
            pairs.append((node, str(name)))
            links.append(rest if isinstance(rest, dict) else {"weight": rest})
    if not any(target in content for _, target in pairs) and not options.bipartite:
        advice = "give `nodes` and `links`, or set load.bipartite if these list their neighbours"
        raise InputError(f"it has the fields {choices(content)}; {advice}")
    nodes: dict[Hashable, Record] = {name: {} for name in [*content, *(target for _, target in pairs)]}
    return _weighted(nodes, pairs, links, options)


def _is_matrix(value: Any) -> bool:
    """Whether it is a square list of lists of numbers."""
    if not isinstance(value, list) or len(value) < 2:
        return False
    are_rows = all(isinstance(row, list) and len(row) == len(value) for row in value)
    return are_rows and all(isinstance(entry, int | float) for row in value for entry in row)


def _labelled_matrix(content: Record, key: str, options: ReadOptions) -> Reading:
    """Another field may list the names of its nodes."""
    with library_reading("a matrix"):
        matrix = np.array(content[key], float)
    found = with_facts(interpreted(matrix, options.model_copy(update={"key": None})), key=key)
    for field in ("labels", "names", "nodes", "states", "columns"):
        listed = content.get(field)
        names = [_name(each) for each in listed] if isinstance(listed, list) else []
        if isinstance(found, Reading) and len(set(names) - {None}) == len(names) == len(matrix):
            return replace(found, nodes=name_array(names))
    return found
