"""Whether the input is directed, and how the two directions of a pair combine if it is not.

`arcs` is the canonical matrix of the entries as they were given, and `reverse` is its transpose.
"""

import re

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import note
from coarsegrain.core.data import Kind
from coarsegrain.io.reading import CHAINS, Reading
from coarsegrain.io.source import ReadOptions
from coarsegrain.linalg.algebra import averaged, diagonal, entry_rows
from coarsegrain.linalg.bfs import bfs_levels
from coarsegrain.linalg.blocks import Matrix, csr_view, is_local, sum_rows, transform
from coarsegrain.linalg.symmetry import asymmetry, mirrored, mutual_pairs
from coarsegrain.markov.row_sums import extremes

MOST_REVERSED = 0.05
"""The share of a map's pairs that may be listed both ways, as parallel lines. Real grids have under 1%.

Streets with one-ways have over a half, and would lose their directions if this were as large.
"""
MOST_PAIRS_PER_NODE = 8
"""Grids and roads have under 2, and meshes up to 7. Denser graphs are spared the search, which takes a
fifth of the time of reading."""
WIDEST_LEVEL = 0.25
"""No breadth-first level of a map holds a larger share of its nodes. One of a small world holds about half.

Citation graphs also return few of their arcs, and would pass for maps if this were much larger.
"""
FULL_TRIANGLE = 0.8
"""The share of a triangle that similarities fill, though some are 0. An acyclic graph in the order of its
arcs is a triangle too, and would lose its directions if this were much smaller."""
_LINE_WORDS = re.compile(
    r"(?i)(\b|_|from|to|[ft])bus(\b|[_\d])|(suscep|conduc|admit|reac|resis)tance|impedance"
)
"""In the titles of a table's columns, these show lines that carry a flow either way."""


def oriented(
    reading: Reading, arcs: Matrix, reverse: Matrix, kind: Kind, is_laplacian: bool, options: ReadOptions
) -> tuple[Matrix, bool]:
    """The graph's matrix, and whether it is directed."""
    asked, is_chain = options.directed, kind in CHAINS
    declared = reading.directed if asked is None else asked
    if (is_chain and declared is not False) or (asked and reading.directed is not False):
        return arcs, True
    # From here on, a chain or a graph that was asked to be directed gets an arc each way for every edge.
    stays_directed = is_chain or bool(asked)
    if kind == "counts" and not reading.listed:
        note("The counts of the two directions were averaged.")
        return averaged(arcs, reverse), True

    # A mesh's Laplacian is assembled with cancellation, so its small weights are symmetric to fewer digits.
    noise = 1e3 * reading.noise if is_laplacian else reading.noise
    gap = asymmetry(arcs, reverse)
    if gap <= noise:
        return averaged(arcs, reverse) if gap else arcs, stays_directed

    is_said_undirected = asked is False or reading.directed is False
    is_edge_list = reading.listed and not is_laplacian
    may_be_triangle = not (declared or reading.listed or is_laplacian or options.kind == "matrix")
    if may_be_triangle and _is_full_triangle(arcs, kind):
        note("One triangle is full and the other is 0, so it was mirrored; load.directed: true keeps it.")
        return mirrored(arcs, reverse), stays_directed
    if not is_said_undirected and (declared or not is_edge_list):
        return arcs, True
    both_ways = mutual_pairs(arcs, reverse) // 2
    if both_ways and is_edge_list and _is_map_listed_once(reading, arcs, reverse, both_ways):
        note(
            f"Nearly every pair is listed once, so the graph is undirected, and the {both_ways:,} listed "
            "both ways were added up as parallel lines; set load.directed to true if the rows are arcs."
        )
        return transform(arcs, _both_ways_added, by_row=[reverse]), stays_directed
    if both_ways and not is_said_undirected:
        return arcs, True
    if both_ways:
        note("A pair that is given in both directions was joined at the mean of its two weights.")
    return mirrored(arcs, reverse), stays_directed


def _is_map_listed_once(reading: Reading, arcs: Matrix, reverse: Matrix, both_ways: int) -> bool:
    """Whether the `both_ways` pairs that are listed in both directions are parallel lines."""
    pairs = arcs.nnz - np.count_nonzero(diagonal(arcs)) - both_ways
    titles = reading.facts.get("columns", {}).values()
    if any(_LINE_WORDS.search(str(title)) for title in titles):
        return 2 * both_ways < pairs
    if both_ways > MOST_REVERSED * pairs or pairs > MOST_PAIRS_PER_NODE * arcs.shape[0]:
        return False
    if not is_local(arcs):  # a search needs the whole matrix
        return False
    levels = bfs_levels(sp.csr_array(abs(arcs) + abs(reverse)))
    return levels.widest <= WIDEST_LEVEL * int(np.bincount(levels.labels).max())


def _is_full_triangle(arcs: Matrix, kind: Kind) -> bool:
    """Whether the matrix is half of a table of similarities, as `numpy.tril` leaves it."""
    size = arcs.shape[0]
    pairs = size * (size - 1) // 2
    if size < 4 or not FULL_TRIANGLE * pairs <= arcs.nnz <= pairs + size or arcs.dtype.kind == "c":
        return False
    fewer, more = sorted(triangle_counts(arcs))
    (_, least_link), (_, most_link) = extremes(arcs)
    # Equal weights are a ranking. With signs and a diagonal of its own, it may be a factor of a matrix.
    is_similarity = least_link < most_link and (kind == "graph" or np.isin(diagonal(arcs), (0, 1)).all())
    return bool(fewer == 0 and more >= FULL_TRIANGLE * pairs and is_similarity)


def triangle_counts(arcs: Matrix) -> np.ndarray:
    """The numbers of entries below the diagonal and above it."""
    return sum_rows(arcs, _triangle_counts)


def _triangle_counts(block: sp.csr_array, start: int) -> np.ndarray:
    rows = entry_rows(block, start)
    return np.array([np.count_nonzero(block.indices < rows), np.count_nonzero(block.indices > rows)])


def _both_ways_added(block: sp.csr_array, start: int, reverse: sp.csr_array) -> sp.csr_array:
    """A self-loop stands in both matrices, and counts once."""
    total = block + reverse
    weights = np.where(total.indices == entry_rows(total, start), total.data / 2, total.data)
    return csr_view(weights, total.indices, total.indptr, total.shape[1])
