"""Two kinds of node, such as users and items. `reverse` is the transpose of `arcs`."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import shown
from coarsegrain.io.direction import triangle_counts
from coarsegrain.io.names import objects
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.titles import end_columns, plain, with_role
from coarsegrain.linalg.algebra import diagonal
from coarsegrain.linalg.blocks import Matrix, map_rows, transposed
from coarsegrain.linalg.building import submatrix
from coarsegrain.linalg.symmetry import mutual_pairs
from coarsegrain.markov.row_sums import entry_counts

FAR_APART, NEARLY_ALIKE = 0.75, 0.95
"""Shares of their joint range that two columns both cover.

Below the first, the ranges alone suggest two kinds. Above the second they suggest one kind. If that
were 1, a network whose last few nodes only receive arcs would be refused.
"""
FEWEST_EDGES, FEW_NODES = 20, 5
"""With fewer edges, or by no more nodes than this, the ranges of two columns differ by chance."""


def two_sided(reading: Reading, arcs: Matrix, reverse: Matrix) -> tuple[Reading, Matrix, Matrix]:
    """With separate nodes for the rows and the columns. If the two share names, all get a prefix."""
    nodes = np.asarray(reading.nodes)
    is_left, is_right = reading.sides or entry_counts(arcs, reverse) > 0
    titles = _end_titles(reading)
    if not all(isinstance(title, str) for title in titles) or titles[0] == titles[1]:
        titles = ["left", "right"]
    if (is_left & is_right).any():
        if reading.listed and "columns" not in reading.facts:
            raise InputError("load.bipartite cannot tell the kinds; give the nodes an attribute `bipartite`")
        is_left = is_left | ~is_right  # a node without edges goes to the left
        left = [f"{titles[0]} {node}" for node in nodes[is_left]]
        right = [f"{titles[1]} {node}" for node in nodes[is_right]]
        note(f"The two kinds of node share names, so they are now `{left[0]}`, `{right[-1]}` and so on.")
        arcs = submatrix(arcs, is_left, is_right, len(left) + len(right), shift=len(left))
        reverse = transposed(arcs)
        reading = replace(reading, nodes=objects(left + right), attributes={}, place=None)
        is_right = np.repeat([False, True], [len(left), len(right)])
    attributes = {"side": objects(titles)[is_right.astype(int)], **reading.attributes}
    return replace(reading, listed=True, attributes=attributes, sides=(~is_right, is_right)), arcs, reverse


def require_one_kind(
    reading: Reading, arcs: Matrix, reverse: Matrix, duplicates: int, options: ReadOptions
) -> None:
    """Refuse a table whose two columns share numbers that may count different things.

    Users and items are each numbered from the start, so user 7 and item 7 would become one node.
    """
    titles = _end_titles(reading)
    named = [title for title in titles if isinstance(title, str)]
    nodes = np.asarray(reading.nodes)
    are_one_kind = end_columns(named) or end_columns(named[::-1]) or len(with_role(named, "node")) == 2
    if (
        None in titles
        or are_one_kind
        or nodes.dtype == object
        or reading.directed is not None
        or not arcs.nnz
    ):
        return
    degrees = entry_counts(arcs, reverse)
    left, right = (nodes[each > 0] for each in degrees)
    lowest, highest = float(max(left[0], right[0])), float(min(left[-1], right[-1]))
    if lowest > highest:
        return
    joint_range = float(nodes[-1]) - float(nodes[0]) + 1
    shared = (highest - lowest + 1) / joint_range

    stems = {re.sub(r"\d|id$", "", plain(title)) for title in named}
    left_counts, right_counts = (
        _counts_from_start(side) and arcs.nnz >= FEWEST_EDGES for side in (left, right)
    )
    if len(stems) == 2 and min(map(len, stems)) > 2:  # as in `student,lesson`, or `employee,manager`
        are_things = with_role(named, "thing") or all(plain(title).endswith("id") for title in named)
        is_doubtful = are_things or diagonal(arcs).any() or (shared < FAR_APART and _runs_both_ways(arcs))
    elif shared < FAR_APART and (1 - shared) * joint_range > FEW_NODES:
        is_tree = arcs.nnz == len(nodes) - 1 and not diagonal(arcs).any()  # whose leaves are only targets
        is_doubtful = left_counts and not is_tree and _runs_both_ways(arcs)
        is_doubtful = is_doubtful and (right_counts or _meet_by_chance(arcs, reverse, degrees))
    else:
        is_said = options.kind not in (None, "graph") or options.directed is not None
        may_be_ratings = not is_said and not duplicates and _may_be_ratings(arcs)
        is_doubtful = shared < NEARLY_ALIKE or may_be_ratings
        is_doubtful = is_doubtful and left_counts and right_counts and diagonal(arcs).any()
        is_doubtful = is_doubtful and _meet_by_chance(arcs, reverse, degrees) and _runs_both_ways(arcs)
    if is_doubtful:
        cause = f"columns {' and '.join(map(shown, titles))} share numbers, but may count different things"
        raise InputError(f"{cause}; set load.bipartite to true if they do, or to false for one kind of node")


def _end_titles(reading: Reading) -> list[Any]:
    """The titles or numbers of a table's source and target columns; None twice for any other input."""
    columns = reading.facts.get("columns", {})
    return [columns.get("source"), columns.get("target")]


def _counts_from_start(numbers: np.ndarray) -> bool:
    """Whether sorted node numbers have few gaps, and begin near 0."""
    return len(numbers) > max(4, 0.9 * numbers[-1])


def _may_be_ratings(arcs: Matrix) -> bool:
    """Whether most pairs are absent, and the others have at most the 11 marks from 0 to 10."""
    marks = set().union(*map_rows(arcs, _first_values))
    return 2 * arcs.nnz < arcs.shape[0] ** 2 and len(marks) <= 11


def _first_values(block: sp.csr_array, start: int) -> set[float]:
    return set(block.data[:1000].tolist())


def _meet_by_chance(arcs: Matrix, reverse: Matrix, degrees: np.ndarray) -> bool:
    """Unrelated columns have about L = Σ out·in / edges loops and L² mutual entries, within Poisson's noise.

    A network has no loops or many, and answers its arcs more often.
    """
    expected = degrees[0] @ degrees[1].astype(float) / arcs.nnz
    loops = np.count_nonzero(diagonal(arcs))
    if abs(loops - expected) >= 3 * np.sqrt(expected):
        return False
    return mutual_pairs(arcs, reverse) < 1.2 * expected**2 + 5 * expected


def _runs_both_ways(arcs: Matrix) -> bool:
    """Only ends of one kind are written with the lesser always first, or always last."""
    return min(triangle_counts(arcs)) > 1
