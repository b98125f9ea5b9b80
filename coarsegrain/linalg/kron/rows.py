"""Adjacency rows that can grow, for a network whose nodes are being removed.

A new link is appended to both its rows without a search, and a removed node is only marked. A row is tidied
when it is read or runs out of room. So nearly all work runs along consecutive memory, without a branch.
"""

from typing import NamedTuple

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.kron.star import Clique, Star

START, END, ROOM = range(3)


class Rows(NamedTuple):
    """A network that can change. New links are appended to the rows of both their nodes.

    So a row may hold parallel links, and links to nodes that are gone. `gather` sorts that out.
    """

    bounds: np.ndarray
    """(n, 3) where each row starts, where its entries end, and where its room ends."""
    nodes: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    """(n,) about how many links each node has."""
    degrees: np.ndarray
    """(n,) about the sum of each node's links. Like `counts`, it only guides the order of elimination."""
    masses: np.ndarray
    ground: np.ndarray


@kernel(_nrt=False, forceinline=True)
def _append(rows: Rows, node: int, other: int, weight: float) -> None:
    own = np.uint32(node)
    at = np.uint64(rows.bounds[own, END])
    rows.nodes[at], rows.weights[at] = other, weight
    rows.bounds[own, END] += 1
    rows.degrees[own] += weight
    rows.counts[own] += 1


@kernel(_nrt=False)
def fill(rows: Rows, tails: np.ndarray, heads: np.ndarray, weights: np.ndarray) -> int:
    """Lay the rows out, each with room to grow. Returns the room in use."""
    for link in range(len(weights)):
        rows.bounds[np.uint32(tails[link]), ROOM] += 1
        rows.bounds[np.uint32(heads[link]), ROOM] += 1
    used = 0
    for node in range(len(rows.masses)):
        rows.bounds[node, START] = rows.bounds[node, END] = used
        used += 3 * rows.bounds[node, ROOM] + 2
        rows.bounds[node, ROOM] = used
    for link in range(len(weights)):
        _append(rows, tails[link], heads[link], weights[link])
        _append(rows, heads[link], tails[link], weights[link])
    return used


@kernel(_nrt=False, forceinline=True)
def gather(rows: Rows, node: int, sums: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> np.int64:
    """List a node's distinct neighbours that are not gone, with their summed links. Returns how many."""
    count, own = np.uint64(0), np.uint32(node)
    for entry in range(np.uint64(rows.bounds[own, START]), np.uint64(rows.bounds[own, END])):
        other = np.uint32(rows.nodes[entry])
        nodes[count] = other
        count += np.uint64(sums[other] == 0)
        sums[other] += rows.weights[entry]
    for place in range(count):
        other = np.uint32(nodes[place])
        weights[place], sums[other] = sums[other], 0
    return np.int64(count)


@kernel(_nrt=False, forceinline=True)
def make_room(rows: Rows, star: Star, node: int, extra: int, used: int) -> int:
    """Tidy a row, and move it if it is still short of room. Returns the room in use, or −1."""
    count = gather(rows, node, star.sums, star.nodes, star.weights)
    if rows.bounds[node, START] + count + count // 2 + extra > rows.bounds[node, ROOM]:
        if used + 3 * count + extra > len(rows.nodes):
            return -1
        rows.bounds[node, START] = used
        used += 3 * count + extra
        rows.bounds[node, ROOM] = used
    start = rows.bounds[node, START]
    for place in range(count):
        at = np.uint64(start + place)
        rows.nodes[at], rows.weights[at] = star.nodes[place], star.weights[place]
    rows.bounds[node, END], rows.counts[node] = start + count, count
    return used


@kernel(_nrt=False, forceinline=True)
def insert(rows: Rows, star: Star, clique: Clique, links: int) -> None:
    for link in range(links):
        one = star.sorted_nodes[np.uint32(clique.ones[link])]
        other = star.sorted_nodes[np.uint32(clique.others[link])]
        _append(rows, one, other, clique.weights[link])
        _append(rows, other, one, clique.weights[link])


@kernel
def packed(rows: Rows, star: Star, done: int) -> tuple[np.ndarray, ...]:
    """The nodes that are left, and the tails, heads and weights of their links under new numbers."""
    size = len(rows.masses)
    left, places, count, most = np.empty(size - done, np.int32), np.empty(size, np.int32), 0, 1
    for node in range(size):
        if star.sums[node] == 0:
            left[count], places[node] = node, count
            count += 1
            most += rows.bounds[node, END] - rows.bounds[node, START]
    tails, heads, weights, used = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most), 0
    for survivor in left:
        for slot in range(gather(rows, np.uint32(survivor), star.sums, star.nodes, star.weights)):
            other, at = star.nodes[slot], np.uint64(used)
            tails[at], heads[at], weights[at] = places[survivor], places[np.uint32(other)], star.weights[slot]
            used += other > survivor
    return left, tails[:used].copy(), heads[:used].copy(), weights[:used].copy()
