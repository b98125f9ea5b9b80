"""A table that lists edges."""

import re
import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.names import value_array
from coarsegrain.io.reading import Reading, from_edges, with_directions
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.cells import as_text, matching, named, take
from coarsegrain.io.tables.ends import CHOOSE_COLUMNS, arrow_of, usual_ends
from coarsegrain.io.tables.numbers import numbers, positions
from coarsegrain.io.tables.table import Table, konect_form
from coarsegrain.io.tables.titles import arc_columns, plain, with_role
from coarsegrain.io.tables.weight_column import usual_weight

EdgeColumns = tuple[int, int, int | None]
"""The positions of the source, the target and the weight, if there is one."""
_ROLES = ("source", "target", "weight")
_DIRECTION = re.compile(r"(?i)\b(un-?|non-|not )?directed\b(\W*[:=]\W*(?:false|no|0)\b)?")


def edge_columns(table: Table, options: ReadOptions) -> EdgeColumns:
    """The columns that the options give, and the usual ones for the rest."""
    given: Any = options.columns or {}
    if isinstance(given, list):  # two columns mean that there are no weights
        given = dict(zip(_ROLES, [*given, None], strict=False))
    found = {role: None if each is None else table.find(each, "load.columns") for role, each in given.items()}
    if options.key in (table.header or []) and "key" not in table.facts:
        found.setdefault("weight", table.find(str(options.key), "load.key"))
    source, target = found.get("source"), found.get("target")
    if source is None or target is None:
        usual = usual_ends(table, options)
        source = usual[0] if source is None else source
        target = usual[1] if target is None else target
    if len({source, target, found.get("weight")}) < 3:
        raise InputError(f"one column is given two roles; {CHOOSE_COLUMNS}")
    return (
        source,
        target,
        found["weight"] if "weight" in found else usual_weight(table, (source, target), options),
    )


def one_relation(table: Table, columns: EdgeColumns, options: ReadOptions) -> Table:
    """The rows that `load.key` chooses, if a column sorts them into relations, layers or slices."""
    sheet, key = table.facts.get("sheet"), options.key
    if sheet:  # a workbook's key is 'sheet:relation'
        key = (key or "").partition(":")[2]
    elif "key" in table.facts or key in (table.header or []):  # it has chosen the weights
        key = None
    index = next((each for each in with_role(table.header or [], "relation") if each not in columns), None)
    # A plugin that returns a DataFrame may have used the key itself.
    if key and key != "all" and index is None and not table.typed:
        raise InputError(f"the table has no column or relation {shown(key)}; correct load.key, or remove it")
    if index is None or key == "all":
        return table

    cells = as_text(table.columns[index])
    if key:
        rows = np.flatnonzero(matching(cells, f"^{re.escape(key)}$"))
        kept = [take(each, rows) for each in table.columns]
        return replace(table, columns=kept, place=lambda row: table.place(rows[row]))
    names = cells.unique().to_pylist()
    is_free_text = len(names) > max(2, len(table) / 2)
    if len(names) > 1 and not is_free_text:
        keys = choices(f"{sheet}:{name}" if sheet else name for name in ["all", *names])
        raise InputError(
            f"column {table.titles(index)} holds several relations or times; set load.key to one of {keys}"
        )
    return table


def edge_list(table: Table, columns: EdgeColumns, options: ReadOptions) -> Reading:
    """Every row as an edge, with the direction that the table declares."""
    source, target, weight = columns
    (sources, targets), nodes, attributes = _ends_and_nodes(table, source, target)
    weights = None if weight is None else numbers(table.columns[weight], table.place, decimal=table.decimal)
    titles = {role: table.title(each) for role, each in zip(_ROLES, columns, strict=True) if each is not None}
    facts = {**table.facts, "layout": "edges", "columns": titles}
    form, weighing = konect_form(table) or ("", "")
    edges = from_edges(
        sources, targets, weights, nodes,
        bipartite=form == "bip", attributes=attributes, place=table.place, facts=facts,
    )  # fmt: skip
    is_arc = None if options.directed else _declared_arcs(table, form, (source, target))
    if is_arc is None:
        return edges
    is_multigraph = form == "sym" and bool(re.match("positive|multi|dynamic", weighing))
    return with_directions(edges, np.asarray(is_arc), parallel=is_multigraph and not options.bipartite)


def check_declared_edges(table: Table, edges: Reading) -> None:
    """Compare the rows of a whole file with the number of edges that its comments declare."""

    def falls_short(count: int) -> bool:
        """The count may be that of both directions, or of repeats that the weights stand for."""
        return len(table) < count and count not in (2 * len(table), edges.matrix.data.sum())

    konect = konect_form(table) and re.search(r"\n\s*%\s*(\d{1,18})\s+\d+\s+\d+\s*(\n|$)", table.remarks)
    if konect and falls_short(int(konect[1])):
        raise InputError(
            f"its second line declares {int(konect[1]):,} edges and the file holds {len(table):,}; "
            "it is cut short: copy it again, or remove that line"
        )
    # People keep such a comment above a part of the edges, so it is no proof.
    loose = re.search(r"(?i)\bedges:\s*(\d{1,18})\b", table.remarks)
    if loose and falls_short(count := int(loose[1])):
        note(f"A comment declares {count:,} edges and the file has {len(table):,} rows; it may be cut short.")


def _ends_and_nodes(table: Table, *columns: int) -> tuple[list[np.ndarray], np.ndarray, dict[str, Any]]:
    """The two columns as positions among the nodes, the nodes' names, and their attributes."""
    cells = [table.columns[index] for index in columns]
    if table.node_list is None:
        ends, nodes = named(cells, table.place, table.typed)
        _note_lookalikes(nodes)
        return ends, nodes, {}
    first, labels = table.node_list.first, table.node_list.labels
    note(f"The {len(labels):,} numbered lines above the edges were read as a list of the nodes.")
    ends = [positions(each, table.place, len(labels), first) for each in cells]
    return ends, np.arange(len(labels)) + first, {"label": value_array(labels)} if any(labels) else {}


def _declared_arcs(table: Table, konect: str, ends: tuple[int, int]) -> np.ndarray | bool | None:
    """Whether the rows are arcs, as a column or an arrow says, or else a comment, or else the header."""
    for title, cells in zip(map(plain, table.header or []), table.columns, strict=False):
        is_flag = title in ("directed", "isdirected")
        arc, edge = ("true|1|yes", "false|0|no") if is_flag else ("directed", "undirected|mutual")
        if re.search("type|direct", title) and re.fullmatch(f"(?i){arc}|{edge}", str(cells[0])):
            return ~matching(as_text(cells), f"(?i)^({edge})$")
    if arrow_of(table) in ("->", "-->", "→"):
        return True
    if konect in ("sym", "asym"):
        return konect == "asym"
    if comment := _DIRECTION.search(table.remarks):
        is_negated, is_denied = bool(comment[1]), bool(comment[2])
        return is_negated == is_denied  # `undirected: false` means directed
    return True if set(arc_columns(table.header or []) or ()) == set(ends) else None


def _note_lookalikes(nodes: np.ndarray) -> None:
    """Only lists that are short enough to have been typed are checked."""
    if nodes.dtype != object or len(nodes) > 100_000:
        return
    first_spellings: dict[str, str] = {}
    for name in nodes.tolist():
        other = first_spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name and (len(name) > 2 or name.isdigit()):
            note(f"{shown(other)} and {shown(name)} were kept as two nodes; spell one node one way.")
            return
