"""One round of merging on a large graph: each node proposes a partner, and the cheapest proposals are met.

Merging two nodes costs their squared distance in the field, their *gap*, times the conductance between them
(see `exact`). Here that conductance is estimated from the two nodes alone: their own link, in parallel with
their other links in series.

A cheap partner need not be a neighbour. Two leaves of one hub have nearly the same field. So the nodes are
also put in an order that keeps those of similar field together, and each tries the next few. The order is
that of the leaves of a random projection tree (Dasgupta and Freund 2008, "Random projection trees and low
dimensional manifolds").
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.multilevel.energy.level import Level, pieces

EDGES_TRIED = 24
"""A hub tries about this many of its links. The neighbours that it skips can still propose to it. Far more
would let hubs take most of a round's time, and far fewer would make ordinary nodes skip links too."""
APART = 0.6
"""The share of a node's other edges that conducts once its neighbours give way too. At 1 the neighbours would
count as held still, which overprices unlinked pairs; at 0 such pairs would be free."""
NO_PARTNER = 1e300
"""The cost of a node that has no partner. Kernels with fast arithmetic cannot rely on infinity."""
DRAWS = 1 << 10
"""The random numbers that the tree uses, in a cycle. A power of two. With far fewer, the same few cuts would
recur."""


class Proposals(NamedTuple):
    partners: np.ndarray
    """(m,) each node's cheapest partner, or itself."""
    costs: np.ndarray
    """(m,) the estimated rise in energy, or `NO_PARTNER`."""
    ties: np.ndarray
    """(m,) the weight of the link to the partner."""


def spatial_order(level: Level, keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(m,) the nodes by `keys` (m,), and then along the leaves of a random projection tree of the field."""
    order = np.argsort(keys, kind="stable").astype(np.int32)
    cuts = np.r_[0, np.flatnonzero(np.diff(keys[order])) + 1, level.size]
    stack = np.empty((len(cuts) + 64, 2), np.int64)
    stack[: len(cuts) - 1] = np.c_[cuts[:-1], cuts[1:]]
    _bisect(level.field, order, stack, len(cuts) - 1, rng.random(DRAWS), np.empty_like(level.field[:2]))
    return order


@kernel(fastmath=True)
def _bisect(
    field: np.ndarray, order: np.ndarray, stack: np.ndarray, depth: int, draws: np.ndarray, plane: np.ndarray
) -> None:
    """Cut each range of `order` on the stack by the plane halfway between two of its points, repeatedly.

    The stack holds `depth` ranges. `plane` (2, k) is scratch for the plane's normal and a point on it.
    """
    turn = 0
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        if stop - start < 4:
            continue
        turn += 1
        offset = int(draws[turn & (DRAWS - 1)] * (stop - start - 1)) + 1
        one, two = order[start], order[start + offset]
        for mode in range(field.shape[1]):
            plane[0, mode] = field[one, mode] - field[two, mode]
            plane[1, mode] = (field[one, mode] + field[two, mode]) / 2
        cut = start
        for place in range(start, stop):
            node, side = np.uint32(order[place]), np.float32(0)
            for mode in range(field.shape[1]):
                side += plane[0, mode] * (field[node, mode] - plane[1, mode])
            # Always swap, and advance only for the near side: a branch here would be mispredicted.
            order[place], order[cut] = order[cut], node
            cut += side < 0
        if cut in (start, stop):  # the points coincide
            cut = (start + stop) // 2
        # The shorter side goes on top, which keeps the stack shallow.
        if cut - start < stop - cut:
            first_place, second_place = depth + 1, depth
        else:
            first_place, second_place = depth, depth + 1
        stack[first_place, 0], stack[first_place, 1] = start, cut
        stack[second_place, 0], stack[second_place, 1] = cut, stop
        depth += 2


@kernel(fastmath=True)
def _gap(field: np.ndarray, one: int, two: int) -> np.float32:
    gap = np.float32(0)
    for mode in range(field.shape[1]):
        step = field[one, mode] - field[two, mode]
        gap += step * step
    return gap


@kernel(fastmath=True)
def _conductance(first_degree: float, second_degree: float, weight: float) -> float:
    """Between two nodes: their edge, and their other edges in series. A merge costs this times their gap."""
    first_rest, second_rest = abs(first_degree - weight), abs(second_degree - weight)
    return weight + APART * first_rest * (second_rest / (first_rest + second_rest + 1e-300))


def proposals(level: Level, order: np.ndarray, window: int, cap: int) -> Proposals:
    """Each node's cheapest partner of its own class, with which it stays within `cap` original nodes.

    It tries its neighbours, and `window` others: its hint and the nodes that follow it in `order` (m,).
    """
    found = Proposals(np.arange(level.size, dtype=np.int32), np.empty(level.size), np.zeros(level.size))
    rules = level.counts, level.classes, cap

    def propose(rows: slice) -> None:
        _propose(*level.arrays, *rules, order, window, level.hints, rows.start, rows.stop, *found)

    parallel_map(propose, pieces(level.size))
    return found


@kernel(fastmath=True)
def _propose(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    field: np.ndarray,
    counts: np.ndarray,
    classes: np.ndarray,
    cap: int,
    order: np.ndarray,
    window: int,
    hints: np.ndarray,
    first: int,
    last: int,
    partners: np.ndarray,
    costs: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Fill in the proposals of the nodes order[first:last]."""
    for place in range(first, last):
        node = np.uint32(order[place])
        start, stop = indptr[node], indptr[node + 1]
        degree, space = degrees[node], cap - counts[node]
        best, partner, tie = NO_PARTNER, node, 0.0

        stride = 1 + (stop - start) // EDGES_TRIED if window else 1
        entry = start
        while entry < stop:
            other, weight = np.uint32(indices[entry]), weights[entry]
            cost = _gap(field, node, other) * _conductance(degree, degrees[other], weight)
            if (cost < best) & (classes[other] == classes[node]) & (counts[other] <= space):
                best, partner, tie = cost, other, weight
            entry += stride

        for ahead in range(min(window, len(order) - place)):
            other = np.uint32(order[place + ahead] if ahead else hints[node])
            gap = _gap(field, node, other)
            # A link could only add to the cost, so most candidates fail before it is looked up.
            if APART * gap * (degrees[other] / (degree + degrees[other])) * degree >= best:
                continue
            if other in (node, partner) or classes[other] != classes[node] or counts[other] > space:
                continue
            if stop - start < indptr[other + 1] - indptr[other]:  # search the shorter row
                row, sought = node, other
            else:
                row, sought = other, node
            link = 0.0
            for at in range(indptr[row], indptr[row + 1]):
                link += weights[at] if indices[at] == sought else 0.0
            cost = gap * _conductance(degree, degrees[other], link)
            if cost < best:
                best, partner, tie = cost, other, link
        costs[node], partners[node], ties[node] = best, partner, tie


def merges(level: Level, proposed: Proposals, share: float, cap: int, room: np.ndarray) -> np.ndarray:
    """(t, 2) rows (kept, absorbed) that meet the cheapest `share` of the proposals, cheapest first.

    `room` holds the number of merges that each class may still make, and is counted down.
    """
    partners, costs, ties = proposed
    nodes = np.flatnonzero((costs < NO_PARTNER) & (room[level.classes] > 0))
    if not len(nodes):
        return np.empty((0, 2), np.int32)
    quota = min(int(share * len(nodes)) + 1, len(nodes) - 1)
    nodes = nodes[np.argpartition(costs[nodes], quota)[: quota + 1]]
    nodes = nodes[np.argsort(costs[nodes])]
    made = np.empty((len(nodes), 2), np.int32)
    state = level.field.copy(), level.degrees.copy(), level.counts.copy()
    roots = np.arange(level.size, dtype=np.int32)
    limit = 1.001 * costs[nodes[-1]]  # the margin is for rounding
    count = _merge(*state, level.classes, room, cap, nodes, partners, ties, limit, roots, made)
    return made[:count]


@kernel(fastmath=True)
def _merge(
    field: np.ndarray,
    degrees: np.ndarray,
    counts: np.ndarray,
    classes: np.ndarray,
    room: np.ndarray,
    cap: int,
    nodes: np.ndarray,
    partners: np.ndarray,
    ties: np.ndarray,
    limit: float,
    roots: np.ndarray,
    made: np.ndarray,
) -> int:
    """Meet each proposal of `nodes` that, after the merges before it, still costs at most `limit`.

    `roots` is a union-find forest, and `field`, `degrees` and `counts` follow the merges at its roots. It
    fills `made`, and returns the number of merges. The first is always made, so that every round makes
    progress.
    """
    count = 0
    for node in nodes:
        one, two = np.uint32(node), np.uint32(partners[node])
        while roots[one] != one:
            one = np.uint32(roots[one])
        while roots[two] != two:
            two = np.uint32(roots[two])
        if one == two or counts[one] + counts[two] > cap or room[classes[one]] <= 0:
            continue
        if count and _gap(field, one, two) * _conductance(degrees[one], degrees[two], ties[node]) > limit:
            continue
        if counts[one] < counts[two]:
            one, two = two, one
        first_rest, second_rest = abs(degrees[one] - ties[node]), abs(degrees[two] - ties[node])
        degrees[one] = first_rest + second_rest + 1e-300
        for mode in range(field.shape[1]):
            field[one, mode] += second_rest / degrees[one] * (field[two, mode] - field[one, mode])
        counts[one] += counts[two]
        room[classes[one]] -= 1
        roots[two], made[count, 0], made[count, 1] = one, one, two
        count += 1
    return count
