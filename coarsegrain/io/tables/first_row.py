"""Whether a first row that has the shape of an edge is really a header.

Three kinds of header have that shape: the counts of the nodes and edges, the numbers `0,1` that pandas gives
to columns without titles, and words such as `giver,taker`. Each is judged by how it fits the other rows.
"""

import re
from typing import Literal

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import shown
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.fields import BLANKS
from coarsegrain.io.tables.table import Table, sample

Judgement = Literal["edge", "header", "either"]


def begins_with_header(table: Table, edges: Reading, options: ReadOptions) -> bool:
    """`edges` is the reading of all the rows. The run stops if the first may be either."""
    if table.header or table.typed or table.node_list or options.header is False or len(table) < 4:
        return False
    words = table.first_row()
    if words == [str(index) for index in range(len(words))]:
        judgement = _as_column_numbers(table, edges)
    elif np.asarray(edges.nodes).dtype == object:
        judgement = _as_titles(edges)
    else:
        judgement = _as_counts(edges)

    row = shown(" ".join(words))
    if judgement == "either":
        or_comment = ", or load.comments" if words[0].startswith(("#", "%")) else ""
        advice = f"set load.header to true or false{or_comment}"
        raise InputError(f"{table.place(0)}: {row} may be a header or an edge; {advice}")
    if judgement == "header":
        note(f"{row} was taken for a header; set load.header to false if it is an edge.")
    return judgement == "header"


def _as_counts(edges: Reading) -> Judgement:
    """`n m` above pairs, or `n n m` above weighted ones, as in Matrix Market."""
    (sources, targets), nodes, rows = edges.matrix.coords, np.asarray(edges.nodes), edges.matrix.nnz - 1
    first, second = nodes[[sources[0], targets[0]]].tolist()
    third = edges.matrix.data[0] if edges.weighted else None
    last_node = nodes[max(sources[1:].max(), targets[1:].max())]
    nodes_then_edges = first >= last_node and rows in (second, third)
    edges_then_nodes = first == rows and second >= last_node
    if rows <= 3 or not (nodes_then_edges or edges_then_nodes):
        return "edge"
    # In a tree, the last node and the one before it are numbered like the nodes and the edges.
    if edges.weighted and abs(first - second) == 1:
        return "edge"
    is_sure = (second, third) == (first, rows) if edges.weighted else second == rows > first + 1
    return "header" if is_sure else "either"


def _as_titles(edges: Reading) -> Judgement:
    """Two words that come nowhere else."""
    is_lone = _lone_edges(edges)
    if edges.weighted or not is_lone[0]:
        return "edge"
    first, second, *others = np.asarray(edges.nodes)[:50].tolist()
    # Such as x and y, or R's V1 and V2, above longer names of another make.
    is_short = re.fullmatch(r"\w \w|(\w)(1 \1[2]|0 \1[1])", f"{first} {second}")
    if is_short and not any(re.fullmatch(r".{1,2}|\w\d+", name) for name in others[:7]):
        return "header"
    if first[0] in "#%":
        return "either"
    if re.search(r"\d", first + second):
        return "edge"
    others_have_digits = all(re.search(r"\d", name) for name in others)
    return "either" if others_have_digits or np.count_nonzero(is_lone) == 1 else "edge"


def _as_column_numbers(table: Table, edges: Reading) -> Judgement:
    """Many lists do begin with the edge `0,1`, so it is doubted only where it breaks their pattern."""
    (sources, targets), rows = edges.matrix.coords, len(table) - 1
    if rows == len(table.columns):  # it may stand above a small matrix
        return "either"
    if len(table.columns) == 3 and rows >= 8 and all("." in word for word in sample(table.columns[2][1:])):
        return "either"  # pandas gives every float a point, and the 2 has none
    if table.facts.get("separator") == BLANKS or rows <= 4:  # pandas writes a delimiter
        return "edge"

    is_lone = _lone_edges(edges)
    is_only_lone_edge = is_lone[0] and np.count_nonzero(is_lone) == 1
    repeats = (np.diff(sources[:200]) == 0) & (np.diff(targets[:200]) == 0)
    is_only_repeat = repeats[0] and not repeats[1:].any()
    # Node 0 comes nowhere else, in a graph whose nodes mostly have several edges.
    is_zero_new = _degrees(edges)[sources[0]] == 1 and rows > 1.5 * edges.matrix.shape[0]
    if is_only_lone_edge or is_only_repeat or is_zero_new:
        return "either"
    if rows >= 20 and (_breaks_order(sources, targets) or _breaks_repeats(sources, targets)):
        return "either"
    return "edge"


def _degrees(edges: Reading) -> np.ndarray:
    sources, targets = edges.matrix.coords
    size = edges.matrix.shape[0]
    return np.bincount(sources, minlength=size) + np.bincount(targets, minlength=size)


def _lone_edges(edges: Reading) -> np.ndarray:
    """For each row, whether its two ends come in no other."""
    sources, targets = edges.matrix.coords
    is_leaf = _degrees(edges) == 1
    return is_leaf[sources] & is_leaf[targets]


def _breaks_order(sources: np.ndarray, targets: np.ndarray) -> bool:
    """A list that begins with its first two nodes is sorted, or goes on from the nodes that it has named."""
    pairs = np.column_stack([sources[:8], targets[:8]])
    sort_keys = (*pairs.T, pairs.min(axis=1), pairs.max(axis=1))
    is_sorted = any((np.diff(keys) >= 0).all() for keys in sort_keys)
    goes_on = all(pair.min() <= 2 * k or np.isin(pair, pairs[:k]).any() for k, pair in enumerate(pairs[:5]))
    return not (is_sorted or goes_on)


def _breaks_repeats(sources: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the pairs of the first nodes are all listed equally often, but for that of the first row."""
    near = np.flatnonzero(((sources < 20) | (targets < 20)) & (sources != targets))[:5000]
    pairs = np.sort(np.column_stack([sources[near], targets[near]]))
    _, which, counts = np.unique(pairs, axis=0, return_inverse=True, return_counts=True)
    own = which.ravel()[0]
    others = set(np.delete(counts, own))
    return len(others) == 1 and counts[own] not in others
