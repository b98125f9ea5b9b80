"""Two kinds of node, such as users and items. `reverse` is the transpose of `arcs`."""

import re
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.io.checks import shown
from coarsegrain.io.names import objects
from coarsegrain.io.reading import Reading
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.table import end_columns, plain, with_role
from coarsegrain.linalg.algebra import diagonal, entry_rows
from coarsegrain.linalg.blocks import Matrix, map_rows, sum_rows, transposed
from coarsegrain.linalg.building import submatrix
from coarsegrain.linalg.symmetry import mutual_pairs
from coarsegrain.markov.row_sums import entry_counts


def two_sided(reading: Reading, arcs: Matrix, reverse: Matrix) -> tuple[Reading, Matrix, Matrix]:
    """With separate nodes for the rows and the columns. If the two share names, all get a prefix."""
    nodes, (left, right) = np.asarray(reading.nodes), reading.sides or entry_counts(arcs, reverse) > 0
    titles = [reading.facts.get("columns", {}).get(end) for end in ("source", "target")]
    titles = titles if set(map(type, titles)) == {str} and titles[0] != titles[1] else ["left", "right"]
    if (left & right).any():
        if reading.listed and "columns" not in reading.facts:
            raise InputError("load.bipartite cannot tell the kinds; give the nodes an attribute `bipartite`")
        sizes = [int((left := left | ~right).sum()), int(right.sum())]
        names = objects([f"{titles[side]} {node}" for side in (0, 1) for node in nodes[(left, right)[side]]])
        note(f"The two kinds of node share names, so they are now `{names[0]}`, `{names[-1]}` and so on.")
        reverse = transposed(arcs := submatrix(arcs, left, right, len(names), sizes[0]))
        reading = replace(reading, nodes=names, attributes={}, place=None)
        right = np.repeat([False, True], sizes)
    attributes = {"side": objects(titles)[right.astype(int)], **reading.attributes}
    return replace(reading, listed=True, attributes=attributes, sides=(~right, right)), arcs, reverse


def require_one_kind(
    reading: Reading, arcs: Matrix, reverse: Matrix, repeats: int, options: ReadOptions
) -> None:
    """Refuse a table whose ends share numbers that may count different things."""
    titles = [reading.facts.get("columns", {}).get(end) for end in ("source", "target")]
    names, nodes = [title for title in titles if isinstance(title, str)], np.asarray(reading.nodes)
    are_ends = end_columns(names) or end_columns(names[::-1]) or len(with_role(names, "node")) == 2
    if None in titles or are_ends or nodes.dtype == object or reading.directed is not None or not arcs.nnz:
        return
    degrees = entry_counts(arcs, reverse)
    left, right = (nodes[each > 0] for each in degrees)
    if left[0] > right[-1] or right[0] > left[-1]:
        return
    stems = {re.sub(r"\d|id$", "", plain(name)) for name in names}
    shared = (min(left[-1], right[-1]) - float(max(left[0], right[0])) + 1) / (
        nodes[-1] - float(nodes[0]) + 1
    )
    are_counted = [len(each) > max(4, 0.9 * each[-1]) and arcs.nnz >= 20 for each in (left, right)]
    if len(stems) == 2 and min(map(len, stems)) > 2:
        are_things = with_role(names, "thing") or all(plain(name).endswith("id") for name in names)
        is_doubtful = are_things or diagonal(arcs).any() or (shared < 0.75 and _runs_both_ways(arcs))
    elif shared < 0.75:
        is_doubtful = are_counted[0] and _runs_both_ways(arcs)
        is_doubtful = is_doubtful and (are_counted[1] or _meet_by_chance(arcs, reverse, degrees))
    else:
        is_said = options.kind not in (None, "graph") or options.directed is not None
        may_be_ratings = not (is_said or repeats) and 2 * arcs.nnz < len(nodes) ** 2 and _has_few_values(arcs)
        is_doubtful = all(are_counted) and (shared < 0.95 or may_be_ratings) and diagonal(arcs).any()
        is_doubtful = is_doubtful and _meet_by_chance(arcs, reverse, degrees) and _runs_both_ways(arcs)
    if is_doubtful:
        cause = f"columns {' and '.join(map(shown, titles))} share numbers, but may count different things"
        raise InputError(f"{cause}; set load.bipartite to true if they do, or to false for one kind of node")


def _meet_by_chance(arcs: Matrix, reverse: Matrix, degrees: np.ndarray) -> bool:
    """Unrelated columns have about L = Σ out·in / edges loops and L² mutual entries, within Poisson's noise.

    A network has no loops or many, and answers its arcs more often.
    """
    chance, loops = degrees[0] @ degrees[1].astype(float) / arcs.nnz, np.count_nonzero(diagonal(arcs))
    return abs(loops - chance) < 3 * chance**0.5 and mutual_pairs(arcs, reverse) < chance * (1.2 * chance + 5)


def _has_few_values(arcs: Matrix) -> bool:
    return len(set().union(*map_rows(arcs, _first_values))) <= 11


def _first_values(block: sp.csr_array, start: int) -> set[float]:
    return set(block.data[:1000].tolist())


def _runs_both_ways(arcs: Matrix) -> bool:
    """Only ends of one kind are written with the lesser first, or last."""
    return min(sum_rows(arcs, _triangle_counts)) > 1


def _triangle_counts(block: sp.csr_array, start: int) -> np.ndarray:
    rows = entry_rows(block, start)
    return np.array([np.count_nonzero(block.indices < rows), np.count_nonzero(block.indices > rows)])
