"""Bringing groups under a cap on their nodes."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

MOST_ROUNDS = 200


def capped(links: sp.csr_array, labels: np.ndarray, classes: np.ndarray, cap: int) -> np.ndarray:
    """Labels 0..m-1 with at most `cap` nodes in a group. Each class must have enough groups for that.

    The surplus diffuses: a full group hands nodes on its border to a neighbour that is nearer to a group
    with room. What no border can pass on goes to any group of its class that has room.
    """
    labels, size, arcs = labels.copy(), int(labels.max()) + 1, links.tocoo()
    allowed = (classes[arcs.row] == classes[arcs.col]) & (arcs.row != arcs.col)
    tails, heads, weights = arcs.row[allowed], arcs.col[allowed], np.abs(arcs.data[allowed])
    for _ in range(MOST_ROUNDS):
        surplus = np.bincount(labels, minlength=size) - cap
        if surplus.max() <= 0:
            return labels
        border = np.flatnonzero(labels[tails] != labels[heads])
        own, other = labels[tails[border]], labels[heads[border]]
        adjacent = sp.csr_array((np.ones(len(border), bool), (other, own)), (size, size))
        distance = dijkstra(adjacent, indices=np.flatnonzero(surplus < 0), unweighted=True, min_only=True)
        border = border[(surplus[own] > 0) & (distance[other] < distance[own])]
        if not len(border):
            break
        pulls = sp.csr_array((weights[border], (tails[border], labels[heads[border]])), (len(labels), size))
        pulls = pulls.tocoo()
        shares = pulls.data / np.bincount(tails, weights + 1e-300, len(labels))[pulls.row]
        order = np.argsort(-shares, kind="stable")
        order = order[np.sort(np.unique(pulls.row[order], return_index=True)[1])]
        nodes, targets = pulls.row[order], pulls.col[order]
        go = running_totals(labels[nodes]) <= surplus[labels[nodes]]
        labels[nodes[go]] = targets[go]
    return _spilled(labels, classes, cap)


def fewest_groups(members: np.ndarray, cap: int) -> np.ndarray:
    """The number of groups that each class with this number of nodes needs."""
    return -(members // -cap)


def running_totals(keys: np.ndarray, values: np.ndarray | int = 1) -> np.ndarray:
    """For each item, the sum of the values with its key, up to and including its own."""
    order = np.argsort(keys, kind="stable")
    sums, totals = (
        np.r_[0, np.cumsum(np.broadcast_to(values, len(keys))[order])],
        np.empty(len(keys), np.int64),
    )
    totals[order] = sums[1:] - sums[np.searchsorted(keys[order], keys[order])]
    return totals


def _spilled(labels: np.ndarray, classes: np.ndarray, cap: int) -> np.ndarray:
    """The nodes past the cap, in the free places of their class."""
    kinds, room = np.empty(labels.max() + 1, np.int64), np.maximum(cap - np.bincount(labels), 0)
    kinds[labels] = classes
    groups = np.argsort(kinds, kind="stable")
    ends = np.cumsum(room[groups])
    nodes = np.flatnonzero(running_totals(labels) > cap)
    first = np.r_[0, ends][np.searchsorted(kinds[groups], classes[nodes])]
    labels[nodes] = groups[np.searchsorted(ends, first + running_totals(classes[nodes]))]
    return labels
