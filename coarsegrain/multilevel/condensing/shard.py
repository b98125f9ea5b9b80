"""One shard's part in the three rounds of `slow_modes`. It runs on a thread or on a cluster's worker.

A shard holds the links between its own nodes. Its nodes with links to other shards are never eliminated, and
those links go to the driver. So K is a plain sum of the shards' matrices and the driver's, and no shard ever
needs a value from another.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.kron.factor import (
    Factor,
    extended,
    inherited,
    longest_wait,
    passed_on,
    solved,
    swept_energies,
)
from coarsegrain.linalg.kron.network import WIDTH, Network, gram_matrices, residuals
from coarsegrain.linalg.kron.reduction import reduced
from coarsegrain.linalg.simd import add_product, load, store
from coarsegrain.multilevel.condensing.links import Links, contracted, joined_pieces


class Shard(NamedTuple):
    network: Network
    factor: Factor


class Remainder(NamedTuple):
    """What the first round sends."""

    network: Network
    """What the elimination left."""
    places: np.ndarray
    """Its nodes' places in the layout, ascending."""
    border: Links
    """The links to later shards, between places in the layout."""
    wait: float
    """The `longest_wait` of the eliminated nodes."""
    volume: float
    """The sum of the weights of the shard's own links."""


class Summary(NamedTuple):
    """What the third round sends, for the corrected modes Y and the shard's c cells."""

    energy: np.ndarray
    """The shard's term of Yᵀ K Y."""
    mass: np.ndarray
    """The shard's term of Yᵀ diag(masses) Y."""
    cells: np.ndarray
    """(nodes,) int32: each node's cell."""
    sums: np.ndarray
    """(c, WIDTH) the sums of masses × Y over each cell."""
    links: Links
    """The summed links between cells, and within each."""


def eliminate(
    rows: sp.csr_array,
    first: int,
    masses: np.ndarray,
    ground: np.ndarray | None,
    places: np.ndarray,
    ratio: float,
    seed: int,
) -> tuple[Shard, Remainder]:
    """The first round: shrink by `ratio` the `rows` of K that have the places from `first` on."""
    size = len(masses)
    links = np.empty(rows.nnz, np.int32), np.empty(rows.nnz, np.int32), np.empty(rows.nnz)
    on_border = np.zeros(size, bool)
    inner, outer = _sort_links(rows.indptr, rows.indices, rows.data, places, first, *links, on_border)
    tails, heads, weights = (each[:inner].copy() for each in links)
    network = Network(tails, heads, weights, masses, np.zeros(size) if ground is None else ground)
    factor, left = reduced(network, int(size / ratio), on_border, seed + first)
    border = Links(*(each[outer:].copy() for each in links))
    wait = longest_wait(factor, masses)
    return Shard(network, factor), Remainder(left, first + factor.left, border, wait, weights.sum())


def residual_left(
    shard: Shard, values: np.ndarray, rates: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """The second round, for modes with these `values` on the nodes that are left.

    Returns their residual as it arrives at those nodes, and the energies of what stays on the others.
    """
    loads = residuals(shard.network, extended(shard.factor, values), rates, unit)
    return passed_on(shard.factor, loads), swept_energies(shard.factor, loads, unit)


def summarise(
    shard: Shard,
    values: np.ndarray,
    corrections: np.ndarray,
    seeds: np.ndarray,
    rates: np.ndarray,
    unit: float,
) -> Summary:
    """The third round. The nodes that are left have these `corrections`, and start the cells `seeds`."""
    network, factor = shard
    modes = extended(factor, values)
    loads = residuals(network, modes, rates, unit)  # again, so that no panel outlives its round
    passed_on(factor, loads)
    modes -= solved(factor, loads, corrections, unit)
    del loads
    cells = joined_pieces(network.tails, network.heads, inherited(factor, seeds))
    sums = np.zeros((cells.max() + 1, WIDTH))
    _add_up(modes, network.masses, cells, sums)
    links = contracted(Links(*network[:3]), cells)
    return Summary(*gram_matrices(network, modes, unit), cells, sums, links)


@kernel
def _sort_links(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    places: np.ndarray,
    first: int,
    tails: np.ndarray,
    heads: np.ndarray,
    weights: np.ndarray,
    on_border: np.ndarray,
) -> tuple[int, int]:
    """List the shard's own links from the front, and those to later shards from the back.

    Returns where the first end and where the second begin.
    """
    size, inner, outer = len(on_border), 0, len(weights)
    for node in range(size):
        for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            other, weight = places[np.uint32(indices[entry])] - first, -data[entry]
            if 0 <= other < size:
                at = np.uint64(inner)
                tails[at], heads[at], weights[at] = node, other, weight
                inner += (other > node) & (weight > 0)
            elif weight > 0:
                on_border[node] = True
                if other > node:
                    outer -= 1
                    tails[outer], heads[outer], weights[outer] = first + node, first + other, weight
    return inner, outer


@kernel
def _add_up(panel: np.ndarray, masses: np.ndarray, cells: np.ndarray, sums: np.ndarray) -> None:
    for node in range(len(cells)):
        at = cells[node] * WIDTH
        store(sums, at, add_product(load(sums, at, WIDTH), masses[node], load(panel, node * WIDTH, WIDTH)))
