"""Bringing groups up to a least number of nodes, without changing how many groups there are.

A set of s nodes can be cut into k groups of `least` to `cap` nodes exactly if ⌈s / cap⌉ ≤ k ≤ ⌊s / least⌋.
So the method has three steps.

1. Merge groups with their nearest neighbours into *hosts*, until every host has such a k and the size lies
   between the sums of their bounds. This ends, at the latest, when each class is one host.
2. Share the size among the hosts. Most hosts are single groups that stay as they are. The groups that the
   merging freed go to the hosts that gain most by them.
3. Cut the hosts by recursive bisection. Each cut leaves both sides a k that is possible.

Groups that came connected are merged and cut along their links, so they stay connected unless the bounds
leave no such cut. Other groups are cut across their principal axes in the geometry.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra

from coarsegrain.cluster.ward import in_unit_cube, near_pairs
from coarsegrain.constraints.mending import group_centres, links_between
from coarsegrain.core.data import Task
from coarsegrain.linalg.algebra import indicator, of_groups, renumbered, within_classes
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.multilevel.balancing import fewest_groups
from coarsegrain.multilevel.contraction import connected_pieces
from coarsegrain.multilevel.quotas import apportioned

LANCZOS_STEPS = 6
"""For a host's principal axis. With fewer the cuts are oblique; each further one is a pass over all nodes."""


@dataclass(frozen=True, eq=False)
class Bounds:
    """How many nodes a group may hold."""

    least: np.ndarray
    """(n,) the fewest nodes in the group of each node. It is constant on a class."""
    cap: int

    def groups_of(self, hosts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fewest and the most groups that each of the hosts 0..h-1 can be cut into."""
        nodes = np.bincount(hosts)
        return fewest_groups(nodes, self.cap), nodes // of_groups(self.least, hosts)


def over_minimum(
    task: Task, labels: np.ndarray, cells: np.ndarray, classes: np.ndarray, bounds: Bounds, size: int
) -> np.ndarray:
    """Groups like `labels`, with every one inside the `bounds`.

    Args:
        labels: (n,) integers 0..m-1.
        cells: (n,) subsets of the classes, which stay apart where the bounds allow.
        classes: (n,) integers, of which no group holds two.
        size: The number of groups. The classes and the bounds must allow it.

    Returns:
        (n,) integers 0..size-1.
    """
    links = _links_if_connected(task, labels)
    hosts = labels
    while (needy := _needy(hosts, classes, bounds, size)).any():
        hosts = _merged(task, links, hosts, needy, cells, classes)

    claims = np.bincount(hosts).astype(float) if links is not None else task.geometry.point_set.spreads(hosts)
    claims = np.maximum(claims / (claims.max() or 1.0), 1e-12)
    quotas = apportioned(size, claims, *bounds.groups_of(hosts))

    rng = np.random.default_rng(task.seed)
    while quotas.max() > 1:
        if links is not None:
            places = _places_along_links(links, hosts)
        else:
            start = rng.standard_normal(len(hosts))
            places = task.geometry.point_set.critical_temperatures(hosts, start, LANCZOS_STEPS)[1]
        hosts, quotas = _bisected(hosts, quotas, places, bounds)
    return hosts


def _links_if_connected(task: Task, labels: np.ndarray) -> sp.csr_array | None:
    """The links, if they join each group's nodes wherever the whole graph does."""
    links = abs(off_diagonal(links_between(task)))
    links.eliminate_zeros()
    if not links.nnz:
        return None
    components = connected_pieces(links, np.zeros(len(labels), np.int32))
    pieces = connected_pieces(links, labels)
    homes = np.c_[of_groups(labels, pieces), of_groups(components, pieces)]
    return links if len(np.unique(homes, axis=0)) == len(homes) else None


def _needy(hosts: np.ndarray, classes: np.ndarray, bounds: Bounds, size: int) -> np.ndarray:
    """(h,) the hosts that should merge next. There are none once the hosts can be cut into `size` groups."""
    fewest, most = bounds.groups_of(hosts)
    if (fewest > most).any() or fewest.sum() <= size <= most.sum():
        return fewest > most

    # Each host rounds its number of groups. Merging those that lose most to rounding wins whole groups back.
    nodes, kinds = np.bincount(hosts), of_groups(classes, hosts)
    fewest_of_class, most_of_class = bounds.groups_of(classes)
    if size > most.sum():
        shortfall = size - most.sum()
        rounding = nodes % of_groups(bounds.least, hosts)
        can_gain = np.bincount(kinds, most) < most_of_class
    else:
        shortfall = fewest.sum() - size
        rounding = -nodes % bounds.cap
        can_gain = np.bincount(kinds, fewest) > fewest_of_class
    candidates = np.flatnonzero(can_gain[kinds])
    needy = np.zeros(len(nodes), bool)
    needy[candidates[np.argsort(-rounding[candidates], kind="stable")[:shortfall]]] = True
    return needy


def _merged(
    task: Task,
    links: sp.csr_array | None,
    hosts: np.ndarray,
    needy: np.ndarray,
    cells: np.ndarray,
    classes: np.ndarray,
) -> np.ndarray:
    """The hosts once each needy one has joined another of its class.

    It takes one that it has links to, or else one of its cell, or else any. Among those it takes the one of
    least Ward's cost for the strength of their link.
    """
    count, nodes = len(needy), np.bincount(hosts)
    centres, kinds = in_unit_cube(group_centres(task, hosts)), of_groups(classes, hosts)
    offers = []
    if links is not None:
        members = indicator(hosts)
        between = sp.coo_array(members.T @ links @ members)
        offers.append((between.row, between.col, between.data))
    for ranges in (of_groups(cells, hosts), kinds):
        first, second = near_pairs(centres, ranges)
        offers.append((np.r_[first, second], np.r_[second, first], np.ones(2 * len(first))))

    partners = np.arange(count)
    for first, second, strengths in offers:
        waiting = needy & (partners == np.arange(count))
        allowed = waiting[first] & (first != second) & (kinds[first] == kinds[second])
        first, second, strengths = first[allowed], second[allowed], strengths[allowed]
        gaps = ((centres[first] - centres[second]) ** 2).sum(axis=1)
        costs = gaps / (1 / nodes[first] + 1 / nodes[second]) / strengths
        order = np.lexsort((-strengths, costs, first))
        best = order[np.unique(first[order], return_index=True)[1]]
        partners[first[best]] = second[best]

    joins = sp.csr_array((np.ones(count), (np.arange(count), partners)), (count, count))
    return renumbered(connected_components(joins, directed=False)[1][hosts])


def _places_along_links(links: sp.csr_array, hosts: np.ndarray) -> np.ndarray:
    """(n,) d(a, ·) − d(b, ·), for two far nodes a and b of each host and the distance d inside the host.

    The difference never rises along a shortest path to a, nor falls along one to b. So the nodes on either
    side of any threshold are connected. The pieces of a host that is not connected lie one after another.
    """
    inside = within_classes(links, hosts)
    pieces = connected_pieces(inside, hosts)

    def distances_from_farthest(before: np.ndarray) -> np.ndarray:
        order = np.lexsort((-before, pieces))
        sources = order[np.unique(pieces[order], return_index=True)[1]]
        return np.asarray(dijkstra(inside, indices=sources, unweighted=True, min_only=True))

    from_any = distances_from_farthest(np.zeros(len(hosts)))
    from_a = distances_from_farthest(from_any)
    from_b = distances_from_farthest(from_a)
    return from_a - from_b + pieces * (2 * from_a.max() + 1)


def _bisected(
    hosts: np.ndarray, quotas: np.ndarray, places: np.ndarray, bounds: Bounds
) -> tuple[np.ndarray, np.ndarray]:
    """The hosts and their quotas, once each that is due several groups has been cut in two."""
    hosts, quotas = hosts.copy(), quotas.copy()
    order, nodes = np.lexsort((places, hosts)), np.bincount(hosts)
    ends, new_quotas = np.cumsum(nodes), list[int]()
    for host in np.flatnonzero(quotas > 1):
        members = order[ends[host] - nodes[host] : ends[host]]
        cut, groups = _best_cut(places[members], int(quotas[host]), int(bounds.least[members[0]]), bounds.cap)
        hosts[members[:cut]] = len(quotas) + len(new_quotas)
        new_quotas.append(groups)
        quotas[host] -= groups
    return hosts, np.r_[quotas, new_quotas]


def _best_cut(places: np.ndarray, groups: int, least: int, cap: int) -> tuple[int, int]:
    """How many of the sorted `places` go to the first side, and how many of the `groups` it gets.

    It is the cut of least variance among those that leave both sides within the bounds. Each side gets a
    quarter of the groups or more, so that the recursion is shallow.
    """
    count = len(places)
    before = np.arange(1, count)
    after, quarter = count - before, -(groups // -4)
    fewest = np.maximum(np.maximum(fewest_groups(before, cap), groups - after // least), quarter)
    most = np.minimum(np.minimum(before // least, groups - fewest_groups(after, cap)), groups - quarter)
    allowed = fewest <= most
    between_values = allowed & (places[1:] > places[:-1])
    if between_values.any():  # a cut through equal places may disconnect a side
        allowed = between_values

    gains = np.cumsum(places - places.mean())[:-1] ** 2 / (before * after)
    best = np.flatnonzero(allowed)[gains[allowed].argmax()]
    return int(before[best]), int(np.clip(round(groups * before[best] / count), fewest[best], most[best]))
