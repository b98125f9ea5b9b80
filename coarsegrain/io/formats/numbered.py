"""Formats whose header declares the sizes, and whose lines hold node numbers."""

import re
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import (
    MOST_NODES,
    choices,
    declared_sizes,
    refuse_first,
    require_count,
    require_nodes,
    require_square,
    shown,
    unexpected,
)
from coarsegrain.io.names import find_names
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source, Text
from coarsegrain.io.tables.cells import matching, take
from coarsegrain.io.tables.fields import split
from coarsegrain.io.tables.numbers import numbers, positions

_VALUES = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_BANNER = re.compile(
    rf"%+ ?matrixmarket matrix (coordinate|array(?! pattern)) ({'|'.join(_VALUES)})"
    r"(?:$| (general|symmetric|skew-symmetric|hermitian)\b)"
)


def read_matrix_market(source: Source) -> Reading:
    """Matrix Market. SciPy's reader is not used: it crashes on some last lines and misreads others."""
    banner, at = source.text.first_line("", "the %%MatrixMarket banner")
    if not (match := _BANNER.match(" ".join(banner).lower())):
        raise unexpected(
            at.line, "a banner such as '%%MatrixMarket matrix array real general'", " ".join(banner)
        )
    storage, field, symmetry = match.groups("general")
    is_sparse = storage == "coordinate"
    words, at = at.next().first_line("%#", "the line of sizes")
    expected = "rows, columns and entries" if is_sparse else "rows and columns"
    size, columns, *entries = declared_sizes(words, at.line, f"the numbers of {expected}", (2 + is_sparse,))
    if symmetry != "general":
        require_square(size, columns)
    require_nodes(max(size, columns), f"line {at.line}: ")
    width = 2 * is_sparse + _VALUES[field]
    text = at.next().without_comments("%#")
    if field == "pattern" and len(next(text.lines(), [""])[0].split()) == 3:
        note("The banner says `pattern`, but the entries have values, which were taken for the weights.")
        width = 3
    body = split(text, width)
    body.require_widths(width, width, f"an entry of a {storage} {field} matrix has {width}")
    if is_sparse:
        require_count(len(body), entries[0], "entries", at.line)
        rows, targets = (positions(body.columns[k], body.place, (size, columns)[k], 1) for k in (0, 1))
    else:
        offset = {"general": -columns, "skew-symmetric": 1}.get(symmetry, 0)
        count = size * columns if symmetry == "general" else size * (size + 1 - 2 * offset) // 2
        require_count(len(body), count, "entries", at.line)
        targets, rows = np.triu_indices(columns, offset, size)
    parts = [numbers(cells, body.place) for cells in body.columns[2 * is_sparse :]]
    values: Any = np.column_stack(parts).view(complex).ravel() if len(parts) == 2 else next(iter(parts), None)
    said = {"listed": False, "symmetry": None if symmetry == "general" else symmetry, "place": body.place}
    return from_edges(rows, targets, values, np.arange(max(size, columns)) + 1, shape=(size, columns), **said)


def read_metis(source: Source) -> Reading:
    """METIS: the line `n m [format [weights per node]]`, then a line of neighbours for each node."""
    words, at = source.text.first_line("%#", "the numbers of nodes and edges")
    size, edges, *rest = declared_sizes(words, at.line, "the numbers of nodes and edges", (2, 3, 4))
    require_nodes(size, f"line {at.line}: ")
    code = f"{rest[0] if rest else 0:03}"
    if not re.fullmatch("[01]{3}", code):
        raise unexpected(at.line, "a format code of three digits 0 or 1", code)
    has_sizes, has_masses, has_weights = (digit == "1" for digit in code)
    masses = has_masses * max(rest[1:] + [1])
    body = split(at.next().without_comments("%#"), None)
    lines = np.delete(np.arange(len(body.counts)), _comment_lines(at.next()))
    filled = np.flatnonzero(body.counts[lines])
    leading, step = min(has_sizes + masses, 1 << 30), 1 + has_weights
    # Editors strip the empty lines of isolated nodes from the end, and the count of edges shows that.
    is_whole = len(lines) >= size or (not leading and len(body) == 2 * edges * step)
    require_count(max(size, filled.max(initial=-1) + 1) if is_whole else len(lines), size, "nodes", at.line)
    lines = lines[:size]
    counts = body.counts[lines].astype(np.int64)

    def at_node(node: int) -> str:
        return f"line {body.line + lines[node]}"

    refuse_first(
        (counts < leading) | ((counts - leading) % step != 0),
        lambda node: f"{at_node(node)}: its {counts[node]} numbers do not fit the format {code}; correct it",
    )
    cells, starts, degrees = body.columns[0], np.cumsum(counts) - counts, (counts - leading) // step
    sources = np.repeat(np.arange(len(lines)), degrees)
    neighbours = step * np.arange(len(sources)) + leading * (sources + 1)

    def place(edge: int) -> str:
        return at_node(sources[edge])

    targets = positions(take(cells, neighbours), place, size, 1)
    weights = numbers(take(cells, neighbours + 1), place) if has_weights else None
    if len(sources) != 2 * edges - int((sources == targets).sum()):
        require_count(len(sources), 2 * edges, "neighbours, two for each edge,", at.line)
    refuse_first(
        np.bincount(targets, minlength=size)[: len(lines)] != degrees,
        lambda node: f"{at_node(node)}: node {node + 1} and its neighbours do not list each other; list both",
    )
    names = ["weight"] if masses == 1 else [f"weight_{k + 1}" for k in range(masses * (size > 0))]
    names = ["size"] * has_sizes + names
    values = {name: numbers(take(cells, starts + k), at_node, "node weight") for k, name in enumerate(names)}
    is_weighed = masses == 1 and (np.isfinite(values["weight"]) & (values["weight"] > 0)).all()
    if masses and not is_weighed:
        note("The node weights are not one positive number for each node, so they are only attributes.")
    said = {"attributes": values, "node_weights": values["weight"] if is_weighed else None, "place": place}
    return from_edges(sources, targets, weights, np.arange(1, size + 1), directed=False, **said)


def _comment_lines(text: Text) -> list[int]:
    """An empty line is an isolated node, so it must be told from a comment."""
    lines = text.lines() if text.holds("%", "#") else []
    return [at.line - text.line for line, at in lines if line.lstrip(" \t")[0] in "%#"]


def read_dimacs(source: Source) -> Reading:
    """DIMACS and PACE: `p PROBLEM n m`, then `a u v w` for arcs, or `e u v` or bare `u v` for edges."""
    words, at = source.text.first_line("c#%", "the line 'p PROBLEM NODES EDGES'")
    sizes = words[2:] if words[0] == "p" else [*words, "?"]
    size, edges = declared_sizes(sizes, at.line, "'p PROBLEM NODES EDGES'", (2,))
    require_nodes(size, f"line {at.line}: ")
    # `n` lines mark the terminals of a flow problem.
    text = at.next().without_comments("cn#%")
    first = next((line.split() for line, _ in text.lines()), [])
    tag = first[0] if first and first[0] in "ae" else ""
    width = bool(tag) + (3 if len(first) > 2 + bool(tag) else 2)
    body = split(text, width)
    body.require_widths(width, width, f"an edge has {width}")
    if tag:
        cause = f"the other edges begin with '{tag}'; correct it"
        refuse_first(~matching(body.columns[0], f"^{tag}$"), lambda row: f"{body.place(row)}: {cause}")
    # Colouring instances list some edges in both directions, and count them either way.
    if not (tag == "e" and len(body) in (2 * edges, edges / 2)):
        require_count(len(body), edges, "edges", at.line)
    columns = body.columns[bool(tag) :]
    sources, targets = (positions(cells, body.place, size, 1) for cells in columns[:2])
    weights = numbers(columns[2], body.place) if len(columns) > 2 else None
    said = {"directed": tag == "a", "lengths": words[1] == "sp", "place": body.place}  # sp: shortest paths
    return from_edges(sources, targets, weights, np.arange(1, size + 1), **said)


def read_prism(source: Source) -> Reading:
    """Explicit transitions, `from to value [action]`, under the header of PRISM or Storm."""
    words, at = source.text.first_line("#", "the header")
    header = f"{source.text.data[: at.start].decode()} {words[0]}".lower()
    model = "".join(re.findall(r"\b([cd]tmc|(?:po)?mdp|ma|smg)\b", header)[:1])
    body = split(at.next().without_comments("#"), 4)
    has_choices = body.counts.max(initial=0) > 3 and matching(body.columns[3], r"^[\d.]").any()
    if model not in ("", "dtmc", "ctmc") or has_choices:
        raise InputError("it has choices, so it is not a Markov chain; export the chain of one strategy")
    size = 0
    if words[0].lower() != model:
        size, count = declared_sizes(words, at.line, "'dtmc', 'ctmc' or two sizes", (2,))
        require_count(len(body), count, "transitions", at.line)
        require_nodes(size, f"line {at.line}: ")
    body.require_widths(3, 4, "a transition has 3, and perhaps an action")
    sources, targets = (positions(cells, body.place, size or MOST_NODES, 0) for cells in body.columns[:2])
    require_nodes(size := size or int(np.append(sources, targets).max(initial=-1)) + 1)
    values = numbers(body.columns[2], body.place)
    is_discrete = model == "dtmc" if model else np.allclose(np.bincount(sources, values)[sources], 1, 1e-3)
    said: Any = {"kind": "transitions" if is_discrete else "rates", "directed": True, "place": body.place}
    return from_edges(sources, targets, values, np.arange(size), **said)


def read_labels(source: Source, states: np.ndarray) -> dict[str, np.ndarray]:
    """For each label, whether each state has it. PRISM numbers its labels and Storm spells them out."""
    head = re.match(
        r'\s*#DECLARATION([^#]*)#END|(?:\s*#.*)*((?:\s*\d+="[^"]*")+)', text := source.read_text()
    )
    if not head:
        raise InputError(
            """expected '#DECLARATION' or '0="init"' first; give a .lab file of PRISM or Storm"""
        )
    names = dict(re.findall(r'(\d+)="([^"]*)"', head[2])) if head[2] else {w: w for w in head[1].split()}
    labels = {name: np.zeros(len(states), bool) for name in names.values()}
    lines = enumerate(text[head.end() :].replace(":", " ").split("\n"), head[0].count("\n") + 1)
    rows = [(number, words) for number, line in lines if (words := line.split())]
    for (line, (state, *words)), index in zip(
        rows, find_names(states, [row[0] for _, row in rows]), strict=True
    ):
        if index < 0 or not set(words) <= names.keys():
            what = f"state {shown(state)}" if index < 0 else f"label {choices(set(words) - names.keys())}"
            raise InputError(f"line {line}: the model has no {what}; give the labels that belong to it")
        for word in words:
            labels[names[word]][index] = True
    return labels
