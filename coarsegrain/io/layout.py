"""Reads a table as a list of edges, a matrix or a trajectory."""

import re
import unicodedata
from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.cells import as_text, joined, matching, named, numbers, take
from coarsegrain.io.checks import choices, refuse_first, shown
from coarsegrain.io.columns import ROLES, edge_columns, holds_names, is_konect
from coarsegrain.io.dense import is_matrix, matrix_reading
from coarsegrain.io.reading import Reading, Trajectories, from_edges, with_directions, with_facts
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.table import Table, arc_columns, plain, sample, with_role

_DIRECTION = re.compile(r"(?i)\b(un-?|non-|not )?directed\b(\W*[:=]\W*(?:false|no|0)\b)?")
_EDGE_TYPES = "directed", "undirected|mutual"


def interpret_table(table: Table, options: ReadOptions) -> Reading | Trajectories:
    if not len(table):
        raise InputError("the table has no rows; check the step that made it")
    if options.wants_trajectory or (len(table.columns) == 1 and not options.layout):
        return _trajectory(table, options)
    if options.layout == "matrix" or (not (options.layout or options.columns) and is_matrix(table, options)):
        return matrix_reading(table, options)
    columns = edge_columns(table, options)
    if not len(table := one_relation(table, columns, options)):
        raise InputError(f"no row belongs to {shown(options.key)}; correct load.key")
    edges = edge_list(table, columns, options)
    if not begins_with_header(table, edges, options):
        return edges
    lines = {**table.facts.get("lines", {}), "data": len(table) - 1, "header": 1}
    return with_facts(edge_list(table.without_first_row(), columns, options), lines=lines)


def one_relation(table: Table, columns: tuple[int, int, int | None], options: ReadOptions) -> Table:
    """The rows that `load.key` chooses, if a column sorts them into relations, layers or slices."""
    index = next((each for each in with_role(table.header or [], "relation") if each not in columns), None)
    sheet = table.facts.get("key")  # a workbook's key is 'sheet:relation'
    key = (options.key or "").partition(":")[2] if sheet else options.key
    if index is None or key == "all":
        return table
    cells = as_text(table.columns[index])
    if not key and len(names := cells.unique().to_pylist()) > 1:
        keys = choices(f"{sheet}:{name}" if sheet else name for name in ["all", *names])
        cause = f"column {shown(table.title(index))} holds several relations or times"
        raise InputError(f"{cause}; set load.key to one of {keys}")
    if not key:
        return table
    rows = np.flatnonzero(matching(cells, f"^{re.escape(key)}$"))
    kept = [take(each, rows) for each in table.columns]
    return replace(table, columns=kept, place=lambda row: table.place(rows[row]))


def edge_list(table: Table, columns: tuple[int, int, int | None], options: ReadOptions) -> Reading:
    source, target, weight = columns
    ends, nodes = named([table.columns[source], table.columns[target]], table.place, table.typed)
    _note_lookalikes(nodes)
    weights = None if weight is None else numbers(table.columns[weight], table.place, decimal=table.decimal)
    declared = re.search(r"(?i)\bedges:\s*(\d{1,18})\b", table.remarks)
    if declared and len(table) < (count := int(declared[1])) != 2 * len(table):
        note(f"A comment declares {count:,} edges and the file has {len(table):,} rows; it may be cut short.")
    titles = {role: table.title(each) for role, each in zip(ROLES, columns, strict=True) if each is not None}
    form, weighing = konect.groups() if (konect := is_konect(table)) else ("", "")
    said = {"place": table.place, "facts": {**table.facts, "layout": "edges", "columns": titles}}
    edges = from_edges(ends[0], ends[1], weights, nodes, bipartite=form == "bip", **said)
    if options.directed or (is_arc := _declared_arcs(table, form, (source, target))) is None:
        return edges
    is_multigraph = form == "sym" and bool(re.match("positive|multi|dynamic", weighing))
    return with_directions(edges, np.asarray(is_arc), is_multigraph and not options.bipartite)


def _declared_arcs(table: Table, form: str, ends: tuple[int, int]) -> np.ndarray | bool | None:
    """Whether the rows are arcs, as a column says in Gephi's way, or else a comment, or else the header."""
    for name, cells in zip(map(plain, table.header or []), table.columns, strict=False):
        arc, edge = ("true|1|yes", "false|0|no") if name in ("directed", "isdirected") else _EDGE_TYPES
        if re.fullmatch(f"(?i){arc}|{edge}", str(cells[0])) and re.search("type|direct", name):
            return ~matching(as_text(cells), f"(?i)^({edge})$")
    if form in ("sym", "asym"):
        return form == "asym"
    if words := _DIRECTION.search(table.remarks):
        return bool(words[1]) == bool(words[2])
    return set(arc_columns(table.header or []) or ()) == set(ends) or None


def begins_with_header(table: Table, edges: Reading, options: ReadOptions) -> bool:
    """For a first row that has the shape of an edge. It stops where both readings are plausible."""
    if table.header or table.typed or options.header is False or len(table) < 4:
        return False
    words = table.first_row()
    may_be, is_sure = _as_header(edges, words, table.facts.get("separator") != " ")
    if words == ["0", "1", "2"] and len(table) > 8:  # pandas gives each of a column's floats a point
        may_be = may_be or all("." in word for word in sample(table.columns[2][1:]))
    if may_be and not is_sure:
        advice = "set load.header to true or false" + ", or load.comments" * words[0].startswith(("#", "%"))
        raise InputError(f"{table.place(0)}: {shown(' '.join(words))} may be a header or an edge; {advice}")
    if may_be:
        note(f"{shown(' '.join(words))} was taken for a header; set load.header to false if it is an edge.")
    return bool(may_be)


def _as_header(edges: Reading, words: list[str], is_delimited: bool) -> tuple[Any, Any]:
    """Whether the first row may be a header, and whether it then can hardly be an edge."""
    (sources, targets), nodes, rows = edges.matrix.coords, np.asarray(edges.nodes), edges.matrix.nnz - 1
    first, second = nodes[[sources[0], targets[0]]].tolist()
    is_numbered = words == list(map(str, range(len(words))))  # as pandas calls columns without names
    if isinstance(first, int) and not is_numbered:  # it may count the nodes and the edges
        counts = first, second, edges.matrix.data[0] if edges.weighted else second
        last = nodes[max(sources[1:].max(), targets[1:].max())]
        fits = (first >= last and rows in counts[1:]) or (first == rows and second >= last)
        is_sure = counts == (first, first, rows) if edges.weighted else second == rows > first + 1
        return fits and rows > 3, is_sure
    is_leaf = np.bincount(sources, minlength=len(nodes)) + np.bincount(targets, minlength=len(nodes)) == 1
    is_lone = is_leaf[sources[0]] and is_leaf[targets[0]]
    is_only = is_lone and np.count_nonzero(is_leaf[sources] & is_leaf[targets]) == 1
    if is_numbered:
        repeats = (np.diff(sources[:200]) == 0) & (np.diff(targets[:200]) == 0)
        is_odd = (repeats[0] and not repeats[1:].any()) or (is_leaf[sources[0]] and rows > 1.5 * len(nodes))
        is_odd = is_odd or (is_delimited and rows >= 20 and _stands_apart(sources, targets))
        return is_only or (is_odd and is_delimited and rows > 4) or rows == len(words), False
    # Such as x and y, or R's V1 and V2, above longer names of another make.
    is_short = bool(re.fullmatch(r"\w \w|(\w)(1 \1[2]|0 \1[1])", f"{first} {second}"))
    is_short = is_short and not any(re.fullmatch(r".{1,2}|\w\d+", name) for name in nodes[2:9])
    has_digits = [bool(re.search(r"\d", name)) for name in (first + second, *nodes[2:50])]
    is_odd = first[0] in "#%" or (not has_digits[0] and (is_only or all(has_digits[1:])))
    return is_lone and not edges.weighted and (is_short or is_odd), is_short


def _stands_apart(sources: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the first row joins the first two nodes although the order or the repeats of the rest say not.

    A list that begins there is sorted, or goes on from the nodes that it has named, or to the next ones.
    """
    pairs = np.column_stack([sources[:8], targets[:8]])
    is_sorted = any((np.diff(each) >= 0).all() for each in (*pairs.T, pairs.min(axis=1), pairs.max(axis=1)))
    goes_on = all(pair.min() <= 2 * k or np.isin(pair, pairs[:k]).any() for k, pair in enumerate(pairs[:5]))
    near = np.flatnonzero((sources < 20) | (targets < 20))[:5000]
    ends = np.sort(np.column_stack([sources[near], targets[near]]))
    _, which, counts = np.unique(
        ends[ends[:, 0] != ends[:, 1]], axis=0, return_inverse=True, return_counts=True
    )
    others = set(np.delete(counts, which[:1]))
    return not (is_sorted or goes_on) or (len(others) == 1 and counts[which[0]] not in others)


def _note_lookalikes(nodes: np.ndarray) -> None:
    """Only lists that are short enough to have been typed are checked."""
    first: dict[str, str] = {}
    for name in nodes.tolist() if nodes.dtype == object and len(nodes) <= 100_000 else []:
        other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name and (len(name) > 2 or name.isdigit()):
            note(f"{shown(other)} and {shown(name)} were kept as two nodes; spell one node one way.")
            return


def _trajectory(table: Table, options: ReadOptions) -> Trajectories:
    if len(table) == 1 and not options.columns:
        where = table.place(0)
        table = replace(table, columns=[joined(table.columns)], place=lambda _: where)
    chosen = options.columns if isinstance(options.columns, list) else [1] * len(table.columns)
    if len(chosen) > 1:
        raise InputError(f"a trajectory is one column, not {len(chosen)}; choose it with load.columns")
    index = table.find(chosen[0], "load.columns")
    cells, place = table.columns[index], table.place
    if not holds_names(cells):
        raise InputError(
            f"{place(0)}: one column is read as a trajectory, but {shown(cells[0])} and the like are not "
            "states; cluster the frames into numbered or named states first, or set load.separator"
        )
    (frames,), states = named([cells], place, table.typed)
    if states.dtype == object and not table.typed:
        is_word = np.array([not re.fullmatch(r"-?\d+", state) for state in states])[frames]
        refuse_first(
            is_word & (is_word.mean() < 0.5),
            lambda row: f"{place(row)}: {shown(cells[row])} stands among numbered states; correct it",
        )
        if len(states) == len(frames) and not options.kind:
            raise InputError(
                f"{place(0)}: {shown(states[0])} is one column, as in a trajectory, but no line comes twice; "
                "set load.separator if the lines are edges, or else load.kind"
            )
    return Trajectories([states[frames]], {**table.facts, "columns": {"state": table.title(index)}})
