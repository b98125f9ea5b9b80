"""One round of merging on a large graph: each node proposes a partner, and the cheapest proposals are met."""

from __future__ import annotations

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.multilevel.energy.level import Level, pieces

EDGES_TRIED = 24
APART = 0.6
"""The share of a node's other edges that conducts once its neighbours give way too."""


def spatial_order(level: Level, keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The nodes by key, and then along the leaves of a random projection tree of the field."""
    order = np.argsort(keys, kind="stable").astype(np.int32)
    cuts = np.r_[0, np.flatnonzero(np.diff(keys[order])) + 1, level.size]
    stack = np.empty((len(cuts) + 64, 2), np.int64)
    stack[: len(cuts) - 1] = np.c_[cuts[:-1], cuts[1:]]
    _bisect(level.field, order, stack, len(cuts) - 1, rng.random(1 << 10), np.empty_like(level.field[:2]))
    return order


@kernel(fastmath=True)
def _bisect(field, order, stack, depth, draws, plane):  # type: ignore[no-untyped-def]
    """Cut each range of `order` on the stack by the plane halfway between two of its points, repeatedly."""
    turn = 0
    while depth:
        depth -= 1
        start, stop = stack[depth, 0], stack[depth, 1]
        if stop - start < 4:
            continue
        turn += 1
        offset = int(draws[turn & 1023] * (stop - start - 1)) + 1
        one, two = order[start], order[start + offset]
        for mode in range(field.shape[1]):
            plane[0, mode] = field[one, mode] - field[two, mode]
            plane[1, mode] = (field[one, mode] + field[two, mode]) / 2
        cut = start
        for place in range(start, stop):
            node, side = np.uint32(order[place]), np.float32(0)
            for mode in range(field.shape[1]):
                side += plane[0, mode] * (field[node, mode] - plane[1, mode])
            order[place], order[cut] = order[cut], node
            cut += side < 0
        if cut in (start, stop):
            cut = (start + stop) // 2
        # The shorter side goes on top, which keeps the stack shallow.
        left = int(cut - start < stop - cut)
        stack[depth + left, 0], stack[depth + left, 1] = start, cut
        stack[depth + 1 - left, 0], stack[depth + 1 - left, 1] = cut, stop
        depth += 2


@kernel(fastmath=True)
def _gap(field, one, two):  # type: ignore[no-untyped-def]
    gap = np.float32(0)
    for mode in range(field.shape[1]):
        step = field[one, mode] - field[two, mode]
        gap += step * step
    return gap


@kernel(fastmath=True)
def _conductance(first_degree, second_degree, weight):  # type: ignore[no-untyped-def]
    """Between two nodes: their edge, and their other edges in series. A merge costs this times their gap."""
    first_rest, second_rest = abs(first_degree - weight), abs(second_degree - weight)
    return weight + APART * first_rest * (second_rest / (first_rest + second_rest + 1e-300))


def proposals(
    level: Level, order: np.ndarray, window: int, cap: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's cheapest partner (itself if it has none), the cost, and the weight of the edge to it.

    Tried are its neighbours, and `window` others: its hint and the next nodes in `order`.
    """
    found = np.arange(level.size, dtype=np.int32), np.empty(level.size), np.zeros(level.size)
    rules = level.counts, level.classes, cap

    def propose(rows: slice) -> None:
        _propose(*level.arrays, *rules, order, window, level.hints, rows.start, rows.stop, *found)

    parallel_map(propose, pieces(level.size))
    return found


@kernel(fastmath=True)
def _propose(  # type: ignore[no-untyped-def]
    indptr, indices, weights, degrees, field, counts, classes, cap, order, window, hints, first, last,
    partners, costs, ties,
):  # fmt: skip
    for place in range(first, last):
        node = np.uint32(order[place])
        start, stop, degree, space = indptr[node], indptr[node + 1], degrees[node], cap - counts[node]
        best, partner, tie = 1e300, node, 0.0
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
            if APART * gap * (degrees[other] / (degree + degrees[other])) * degree >= best:
                continue
            if other in (node, partner) or classes[other] != classes[node] or counts[other] > space:
                continue
            row, sought = (node, other) if stop - start < indptr[other + 1] - indptr[other] else (other, node)
            link = 0.0
            for at in range(indptr[row], indptr[row + 1]):
                link += weights[at] * (indices[at] == sought)
            cost = gap * _conductance(degree, degrees[other], link)
            if cost < best:
                best, partner, tie = cost, other, link
        costs[node], partners[node], ties[node] = best, partner, tie


def merges(
    level: Level, proposed: tuple[np.ndarray, ...], share: float, cap: int, room: np.ndarray
) -> np.ndarray:
    """(t, 2) rows (kept, absorbed) that meet the cheapest `share` of the proposals, cheapest first.

    `room` holds the number of merges that each class may still make, and is counted down.
    """
    partners, costs, ties = proposed
    nodes = np.flatnonzero((costs < 1e300) & (room[level.classes] > 0))
    if not len(nodes):
        return np.empty((0, 2), np.int32)
    quota = min(int(share * len(nodes)) + 1, len(nodes) - 1)
    nodes = nodes[np.argpartition(costs[nodes], quota)[: quota + 1]]
    nodes = nodes[np.argsort(costs[nodes])]
    made = np.empty((len(nodes), 2), np.int32)
    state = level.field.copy(), level.degrees.copy(), level.counts.copy()
    roots = np.arange(level.size, dtype=np.int32)
    limit = 1.001 * costs[nodes[-1]]
    return made[: _merge(*state, level.classes, room, cap, nodes, partners, ties, limit, roots, made)]


@kernel(fastmath=True)
def _merge(field, degrees, counts, classes, room, cap, nodes, partners, ties, limit, roots, made):  # type: ignore[no-untyped-def]
    """Meet each proposal that, after the merges before it, still costs at most `limit`."""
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
