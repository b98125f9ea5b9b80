"""Connected pieces and contraction, for a graph that is given as a list of links."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel


class Links(NamedTuple):
    """Undirected links, each listed once."""

    tails: np.ndarray
    heads: np.ndarray
    weights: np.ndarray


def joined_pieces(tails: np.ndarray, heads: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(n,) int32: the `labels` cut into the sets that links within them connect, numbered from 0."""
    pieces = np.arange(len(labels), dtype=np.int32)
    _unite(tails, heads, labels, pieces)
    return pieces


def contracted(links: Links, labels: np.ndarray) -> Links:
    """The summed links between the groups 0..m-1 of `labels`. Those within a group become one loop."""
    size, count = int(labels.max()) + 1, len(links.weights)
    within = np.zeros(size)
    tails, heads, weights = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count)
    used = _relabel(*links, labels, within, tails, heads, weights)
    between = sp.csr_array((weights[:used], (tails[:used], heads[:used])), shape=(size, size)).tocoo()
    loops = np.arange(size, dtype=np.int32)
    return Links(np.r_[between.row, loops], np.r_[between.col, loops], np.r_[between.data, within])


@kernel(inline="always")
def _root(parents: np.ndarray, node: int) -> int:
    while parents[np.uint32(node)] != node:
        parents[np.uint32(node)] = parents[np.uint32(parents[np.uint32(node)])]
        node = parents[np.uint32(node)]
    return node


@kernel(_nrt=False)
def _unite(tails: np.ndarray, heads: np.ndarray, labels: np.ndarray, parents: np.ndarray) -> None:
    """Union-find, in which a parent always precedes its child. `parents` ends as the numbers of the sets."""
    for link in range(len(tails)):
        if labels[np.uint32(tails[link])] == labels[np.uint32(heads[link])]:
            one, other = _root(parents, tails[link]), _root(parents, heads[link])
            parents[np.uint32(max(one, other))] = min(one, other)
    count = 0
    for node in range(len(parents)):
        if parents[node] == node:
            parents[node] = count
            count += 1
        else:
            parents[node] = parents[np.uint32(parents[node])]


@kernel
def _relabel(
    tails: np.ndarray,
    heads: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    within: np.ndarray,
    new_tails: np.ndarray,
    new_heads: np.ndarray,
    new_weights: np.ndarray,
) -> int:
    used = 0
    for link in range(len(weights)):
        one, other = labels[np.uint32(tails[link])], labels[np.uint32(heads[link])]
        if one == other:
            within[np.uint32(one)] += weights[link]
        else:
            new_tails[used], new_heads[used], new_weights[used] = (
                min(one, other),
                max(one, other),
                weights[link],
            )
            used += 1
    return used
