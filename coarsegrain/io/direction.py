"""Whether the input is directed, and how the two directions of a pair combine if it is not.

`arcs` is the canonical matrix of the entries as they were given, and `reverse` is its transpose.
"""

import re

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import note
from coarsegrain.core.data import Kind
from coarsegrain.io.reading import CHAINS, Reading
from coarsegrain.linalg.algebra import averaged, diagonal, entry_rows
from coarsegrain.linalg.bfs import bfs_levels
from coarsegrain.linalg.blocks import Matrix, Sharded, csr_view, transform
from coarsegrain.linalg.symmetry import asymmetry, mirrored, mutual_pairs

MOST_REVERSED = 0.05
"""The share of a map's pairs that may be listed both ways, as parallel lines. Real grids have under 1%.

Streets with one-ways have over a half, and would lose their directions if this were as large.
"""
WIDEST_LEVEL = 0.25
"""No breadth-first level of a map holds a larger share of its nodes. One of a small world holds about half.

Citation graphs also return few of their arcs, and would pass for maps if this were much larger.
"""
_LINE_WORDS = re.compile(
    r"(?i)(\b|_|from|to|[ft])bus(\b|[_\d])|(suscep|conduc|admit|reac|resis)tance|impedance"
)
"""In the titles of a table's columns, these show lines that carry a flow either way."""


def oriented(
    reading: Reading, arcs: Matrix, reverse: Matrix, kind: Kind, is_laplacian: bool, asked: bool | None
) -> tuple[Matrix, bool]:
    """The graph's matrix, and whether it is directed. `asked` is `load.directed`."""
    is_chain = kind in CHAINS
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
    if both_ways > MOST_REVERSED * pairs or isinstance(arcs, Sharded):  # a search needs the whole matrix
        return False
    levels = bfs_levels(sp.csr_array(abs(arcs) + abs(reverse)))
    return levels.widest <= WIDEST_LEVEL * int(np.bincount(levels.labels).max())


def _both_ways_added(block: sp.csr_array, start: int, reverse: sp.csr_array) -> sp.csr_array:
    """A self-loop stands in both matrices, and counts once."""
    total = block + reverse
    weights = np.where(total.indices == entry_rows(total, start), total.data / 2, total.data)
    return csr_view(weights, total.indices, total.indptr, total.shape[1])
