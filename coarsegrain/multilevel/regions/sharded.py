"""Regions of a graph whose links lie on a cluster's workers.

A graph that fits the main process, the *driver*, is simply fetched. Otherwise the workers first merge their
nodes into cells, by the local moves of the Louvain method (Blondel et al. 2008) under a limit on a cell's
volume. The driver holds only the labels and the cells' volumes, and after each round it sends both out again.
It then partitions the contracted graph. If the groups follow the links alone, the workers then refine them
node by node, and the driver mends what that disconnects.

All blocks move their nodes at once, each on the labels of the last round. Two neighbours could then swap
groups for ever, so a node may only move in a round for which a hash of its number picks it.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import crossed, entry_rows, indicator, within_classes
from coarsegrain.linalg.blocks import Matrix, csr_view, gathered, stack_rows, sum_rows, transform
from coarsegrain.linalg.cells import Cells
from coarsegrain.linalg.components import components, heaviest
from coarsegrain.multilevel.regions.embedding import Embedding
from coarsegrain.multilevel.regions.level import gather
from coarsegrain.multilevel.regions.on_cells import regions_of_cells
from coarsegrain.multilevel.regions.start import regions

ENTRIES_PER_NODE, LEAST_ENTRIES = 2, 1 << 21
"""What fits the driver. Partitioning takes about 50 bytes for each entry. Much more would need a driver as
large as the graph. With much less, most links between cells would be sampled away."""
CELLS_PER_GROUP = 4
"""No cell grows beyond the volume of the mean group over this. Larger cells would leave the driver no choice,
and with far smaller ones the contracted graph would keep most of the links."""
MERGING_ROUNDS, REFINING_ROUNDS = 10, 5
"""The most rounds of each kind. Later ones move under a hundredth of the nodes."""
SETTLED = 0.002
"""The rounds end early once no more than this share of the nodes moves. Much lower only adds rounds, each of
which sends all the labels to the workers."""


def sharded_regions(
    matrix: Matrix,
    masses: np.ndarray,
    embedding: Embedding | None,
    parts: np.ndarray,
    quotas: np.ndarray,
    classes: np.ndarray | None = None,
    cap: float = np.inf,
    finer: np.ndarray | None = None,
) -> np.ndarray:
    """`regions` for a symmetric `matrix` (n, n) that is sharded. It takes the same arguments.

    Returns:
        (n,) int32 labels, as from `regions`. They are the very same only if the graph fits the driver.
    """
    room = max(ENTRIES_PER_NODE * len(masses), LEAST_ENTRIES)
    if matrix.nnz <= room:
        return regions(gathered(matrix), masses, embedding, parts, quotas, classes, cap, finer)
    links = transform(matrix, _sizes_of_links)
    degrees = stack_rows(links, _degrees)
    kinds = crossed(finer, crossed(classes, parts)).astype(np.int32)

    def partitioned(labels: np.ndarray) -> np.ndarray:
        cells = _contracted(links, labels, degrees, masses, room)
        points = embedding and replace(embedding, columns=_averages(embedding.columns, masses, cells))
        return regions_of_cells(cells, links, masses, points, parts, quotas, classes, cap, finer)

    nodes = np.arange(len(masses), dtype=np.int32)
    most = degrees.sum() / (CELLS_PER_GROUP * quotas.sum())
    labels = partitioned(_moved(links, nodes, degrees, kinds, parts >= 0, most, MERGING_ROUNDS))
    if embedding is not None or finer is not None:  # moves by the links alone would undo what these asked for
        return labels
    is_free = parts >= 0
    is_free[heaviest(labels, degrees)] = False  # so that no group is emptied
    return partitioned(_moved(links, labels + 1, degrees, kinds, is_free, np.inf, REFINING_ROUNDS))


def _moved(
    links: Matrix,
    labels: np.ndarray,
    degrees: np.ndarray,
    kinds: np.ndarray,
    is_free: np.ndarray,
    most: float,
    rounds: int,
) -> np.ndarray:
    """(n,) the labels after rounds of moves that raise the modularity. None fills a group beyond `most`."""
    labels = labels.astype(np.int32, copy=False)
    if kinds.any():
        links = within_classes(links, kinds)
    for turn in range(rounds):
        volumes = np.bincount(labels, degrees)
        found = stack_rows(links, _moves, labels, volumes, most, turn, by_row=[degrees, is_free])
        moves, labels = np.count_nonzero(found != labels), found
        if turn and moves <= SETTLED * len(labels):
            break
    return labels


def _contracted(
    links: Matrix, labels: np.ndarray, degrees: np.ndarray, masses: np.ndarray, room: int
) -> Cells:
    """The connected pieces of the `labels` as cells, with about `room` entries between them at most."""
    pieces = components(within_classes(links, labels), symmetric=True).astype(np.int32)
    halves = sum_rows(links, _between_cells, pieces, room / 2 / links.nnz)
    between = halves + halves.T
    within = np.maximum(np.bincount(pieces, degrees) - between.sum(axis=1), 0)
    return Cells(pieces, sp.csr_array(between + sp.diags_array(within)), np.bincount(pieces, masses))


def _averages(columns: np.ndarray, masses: np.ndarray, cells: Cells) -> np.ndarray:
    shares = indicator(cells.labels)
    shares.data = masses / cells.masses[cells.labels]
    return shares.T @ columns


def _sizes_of_links(block: sp.csr_array, start: int) -> sp.csr_array:
    sizes = np.where(block.indices == entry_rows(block, start), 0.0, np.abs(block.data))
    links = csr_view(sizes, block.indices.copy(), block.indptr.copy(), block.shape[1])
    links.eliminate_zeros()
    return links


def _degrees(block: sp.csr_array, start: int) -> np.ndarray:
    return block.sum(axis=1)


def _between_cells(block: sp.csr_array, start: int, cells: np.ndarray, share: float) -> sp.csr_array:
    """Half of the block's term of Qᵀ A Q off the diagonal, in about this `share` of its entries at most.

    If there are more, the faint ones are sampled and scaled up, so that each keeps its expected weight. Every
    cell keeps its heaviest link.
    """
    size, tails, heads = int(cells.max()) + 1, cells[entry_rows(block, start)], cells[block.indices]
    across = tails != heads
    summed = sp.csr_array((block.data[across] / 2, (tails[across], heads[across])), shape=(size, size))
    if summed.nnz > share * block.nnz:
        rows = entry_rows(summed)
        chances = np.minimum(summed.data * (share * block.nnz / summed.data.sum()), 1)
        peaks = np.flatnonzero(summed.data == summed.max(axis=1).toarray()[rows])
        chances[peaks[np.diff(rows[peaks], prepend=-1) > 0]] = 1
        summed.data *= (np.random.default_rng(start).random(summed.nnz) < chances) / chances
        summed.eliminate_zeros()
    return summed


def _moves(
    block: sp.csr_array,
    start: int,
    degrees: np.ndarray,
    is_free: np.ndarray,
    labels: np.ndarray,
    volumes: np.ndarray,
    most: float,
    turn: int,
) -> np.ndarray:
    labels, volumes, longest = labels.copy(), volumes.copy(), np.diff(block.indptr).max(initial=0)
    work = np.zeros(len(volumes)), np.empty(longest + 1, np.uint32)
    rows = block.indptr, block.indices, block.data
    _move(*rows, start, degrees, is_free, labels, volumes, volumes.sum(), most, turn, *work)
    return labels[start : start + len(degrees)].copy()


@kernel
def _move(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    start: int,
    degrees: np.ndarray,
    is_free: np.ndarray,
    labels: np.ndarray,
    volumes: np.ndarray,
    total: float,
    most: float,
    turn: int,
    sums: np.ndarray,
    touched: np.ndarray,
) -> None:
    for row in range(len(degrees)):
        hashed = (np.uint64(start + row) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32 + 2 * (turn % 16))
        if not is_free[row] or hashed & np.uint64(3) == 0:  # a quarter of the nodes rest in each round
            continue
        own, degree = np.uint32(labels[start + row]), degrees[row]
        count = gather(indptr, indices, weights, row, labels, sums, touched)
        target, best = own, sums[own] - degree * (volumes[own] - degree) / total
        for place in range(count):
            other = touched[place]
            gain = sums[other] - degree * volumes[other] / total
            if gain > best and other != own and volumes[other] + degree <= most:
                target, best = other, gain
            sums[other] = 0
        volumes[own] -= degree
        volumes[target] += degree
        labels[start + row] = target
