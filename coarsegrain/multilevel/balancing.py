"""Bringing groups under a cap on their nodes, with little change to their shapes.

An overfull group may have no neighbour with room, so its surplus has to travel. Neighbouring groups pass it
on, in the manner of diffusive load balancing (Cybenko 1989, "Dynamic load balancing for distributed memory
multiprocessors"). In each round, a search finds every group's distance from the nearest one with room, and
each overfull group hands nodes on its border to a neighbour that is nearer. The surplus thus moves one step
towards room in every round. The nodes that go are those most strongly tied to their new group.

What no border can pass on, as in a star, goes to any group of its class that has room.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

MOST_ROUNDS = 200
"""Each round reads all the links. With far fewer, more nodes would be sent to groups that they do not
touch."""


def capped(links: sp.csr_array, labels: np.ndarray, classes: np.ndarray, cap: int) -> np.ndarray:
    """Move nodes between groups until none has more than `cap`.

    Args:
        links: (n, n) the graph's weights, whose magnitudes count.
        labels: (n,) groups 0..m-1.
        classes: (n,) integers, constant on each group. A node only moves within its class, and each class
            must have enough groups (see `fewest_groups`).
        cap: The most nodes in a group.

    Returns:
        (n,) new labels for the same m groups.
    """
    labels = labels.copy()
    size = int(labels.max()) + 1
    arcs = links.tocoo()
    allowed = (classes[arcs.row] == classes[arcs.col]) & (arcs.row != arcs.col)
    tails, heads, weights = arcs.row[allowed], arcs.col[allowed], np.abs(arcs.data[allowed])
    strengths = np.bincount(tails, weights + 1e-300, len(labels))
    for _ in range(MOST_ROUNDS):
        surplus = np.bincount(labels, minlength=size) - cap
        if surplus.max() <= 0:
            return labels
        outlets = _towards_room(labels[tails], labels[heads], surplus)
        if len(outlets) == 0:
            break
        ends = tails[outlets], labels[heads[outlets]]
        pulls = sp.csr_array((weights[outlets], ends), (len(labels), size))
        nodes, targets = _strongest_first(pulls.tocoo(), strengths)
        goes = running_totals(labels[nodes]) <= surplus[labels[nodes]]
        labels[nodes[goes]] = targets[goes]
    return _spilled(labels, classes, cap)


def fewest_groups(members: np.ndarray, cap: int) -> np.ndarray:
    """(c,) the groups of at most `cap` nodes that each class needs, given its `members` (c,)."""
    return -(members // -cap)  # division that rounds up


def running_totals(keys: np.ndarray, values: np.ndarray | int = 1) -> np.ndarray:
    """For each item, the sum of the whole-number values with its key, up to and including its own.

    Example:
        >>> running_totals(np.array([7, 3, 7, 7])).tolist()
        [1, 1, 2, 3]
    """
    order = np.argsort(keys, kind="stable")
    sums = np.r_[0, np.cumsum(np.broadcast_to(values, len(keys))[order])]
    first_with_key = np.searchsorted(keys[order], keys[order])
    totals = np.empty(len(keys), np.int64)
    totals[order] = sums[1:] - sums[first_with_key]
    return totals


def _towards_room(tail_groups: np.ndarray, head_groups: np.ndarray, surplus: np.ndarray) -> np.ndarray:
    """The arcs that lead from an overfull group to one that is nearer to a group with room."""
    size = len(surplus)
    border = np.flatnonzero(tail_groups != head_groups)
    own, other = tail_groups[border], head_groups[border]
    backwards = sp.csr_array((np.ones(len(border), bool), (other, own)), (size, size))
    distance = dijkstra(backwards, indices=np.flatnonzero(surplus < 0), unweighted=True, min_only=True)
    return border[(surplus[own] > 0) & (distance[other] < distance[own])]


def _strongest_first(pulls: sp.coo_array, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and the group that pulls each most, by the falling share of the node's weight that it holds."""
    order = np.argsort(-(pulls.data / strengths[pulls.row]), kind="stable")
    first_of_each_node = np.sort(np.unique(pulls.row[order], return_index=True)[1])
    order = order[first_of_each_node]
    return pulls.row[order], pulls.col[order]


def _spilled(labels: np.ndarray, classes: np.ndarray, cap: int) -> np.ndarray:
    """The labels with the nodes past the cap put in the free places of their class."""
    group_classes = np.empty(labels.max() + 1, np.int64)
    group_classes[labels] = classes
    # Number the free places through, class by class. Group groups[k] has those up to last_places[k].
    groups = np.argsort(group_classes, kind="stable")
    last_places = np.cumsum(np.maximum(cap - np.bincount(labels), 0)[groups])
    nodes = np.flatnonzero(running_totals(labels) > cap)
    of_earlier_classes = np.r_[0, last_places][np.searchsorted(group_classes[groups], classes[nodes])]
    places = of_earlier_classes + running_totals(classes[nodes])
    labels[nodes] = groups[np.searchsorted(last_places, places)]
    return labels
