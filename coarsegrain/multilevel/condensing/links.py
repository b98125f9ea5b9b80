"""Connected pieces and contraction, for a graph that is given as a list of links.

A shard needs both to form its cells. `multilevel/contraction.py` does the same for a CSR matrix, which a
shard would first have to build. Here the pieces come from union-find, in one pass over the links. A second
pass adds each link to the one between its ends' groups, which it looks up in a short linked list.
"""

from typing import NamedTuple

import numpy as np

from coarsegrain._util.jit import kernel

LONGEST_SEARCH = 32
"""The neighbours of a group among which a parallel link is looked for. Without a limit, a hub's would take
quadratic time. A link that is missed is only listed twice."""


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
    return Links(*_contracted(*links, labels, int(labels.max()) + 1))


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
def _contracted(
    tails: np.ndarray, heads: np.ndarray, weights: np.ndarray, labels: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Entry g is the loop of group g, and starts the list of its links to later groups."""
    room = size + len(weights)
    ones, others, sums = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    following, used = np.empty(room, np.int32), size
    for group in range(size):
        ones[group], others[group], sums[group], following[group] = group, group, 0, -1
    for link in range(len(weights)):
        one, other = labels[np.uint32(tails[link])], labels[np.uint32(heads[link])]
        one, other = min(one, other), max(one, other)
        entry, steps = one, 0
        while entry >= 0 and others[entry] != other and steps < LONGEST_SEARCH:
            entry, steps = following[entry], steps + 1
        if entry < 0 or others[entry] != other:
            entry, used = used, used + 1
            ones[entry], others[entry], sums[entry] = one, other, 0
            following[entry], following[one] = following[one], entry
        sums[entry] += weights[link]
    return ones[:used].copy(), others[:used].copy(), sums[:used].copy()
