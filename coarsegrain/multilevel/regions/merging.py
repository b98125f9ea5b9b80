"""Rounds of merges along links, from the highest resolution down, until each part has its quota."""

from collections.abc import Iterator

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.simd import prefetch
from coarsegrain.multilevel.contraction import row_tasks
from coarsegrain.multilevel.regions.level import COUNT, MASS, VOLUME, Level, add, gather, spread

PACE = 0.8
"""The share of a part's surplus nodes that may merge in one round."""
RELAXATION, FEW_NODES = 0.085, 20.0
"""The weight of the relaxation time, and the mass below which it counts for less."""
TINY_PRICE = 0.3
"""The most that merging a tiny set costs. Near 1, tiny sets still take a tenth of the groups of a social
graph. Far lower, they merge before their neighbours have formed the communities to choose from."""
LEAST_SLACK = 1e-5
AHEAD = np.uint64(24)
NEVER = np.float32(3e38)


def rounds(
    level: Level, quotas: np.ndarray, cap: float, reached: np.ndarray
) -> Iterator[tuple[np.ndarray, Level]]:
    """For each round, the labels of the last level's nodes and the next level.

    `reached` (parts,) receives the cost of each part's last merges. The cap on a group's nodes gives way
    where nothing fits under it.
    """
    slack, fewest = LEAST_SLACK, float(level.fewest_nodes)
    while (room := np.bincount(level.parts, minlength=len(quotas)) - quotas).max() > 0:
        costs = np.empty(level.size, np.float32)
        parallel_map(
            lambda rows: _cheapest(*level.arrays, room, cap, fewest, rows.start, rows.stop, costs),  # noqa: B023
            row_tasks(level.size),
        )
        if costs.min() == NEVER:
            if cap > 2 * level.totals[:, COUNT].max():
                return
            cap = 1.2 * cap + 1
            continue
        limits = _limits(costs, level.parts, room)
        np.copyto(reached, limits, where=limits < NEVER)
        labels, offered = np.arange(level.size, dtype=np.int32), room.sum()
        work = np.zeros(level.size, np.float32), np.empty(level.size + 1, np.uint32)
        clusters = level.totals.copy(), level.points.copy()
        _merge(*level.arrays, *clusters, room, cap, fewest, costs, limits, 1 + slack, labels, *work)
        del clusters
        # A hub grows dearer with each leaf that joins it, so a firm limit would let in one leaf a round.
        made, hoped = offered - room.sum(), min(offered, np.count_nonzero(costs <= limits[level.parts]))
        slack = min(max(4 * slack, 0.01), 1e6) if made < hoped / 8 else max(slack / 4, LEAST_SLACK)
        labels = (np.cumsum(labels == np.arange(level.size), dtype=np.int32) - 1)[labels]
        level = level.contracted(labels)
        yield labels, level


def _limits(costs: np.ndarray, parts: np.ndarray, room: np.ndarray) -> np.ndarray:
    """(parts,) the cost up to which nodes merge in this round: a quantile of their cheapest merges."""
    # The bits of a positive float sort as it does.
    keys = np.sort(parts.astype(np.int64) << 32 | costs.view(np.int32))
    offsets = np.arange(len(room)) << 32
    first, last = np.searchsorted(keys, offsets), np.searchsorted(keys, offsets | NEVER.view(np.int32))
    # Among very many nodes, any of the cheapest few will do for the last merges, which saves several rounds.
    ranks = np.maximum(PACE * np.minimum(room, last - first), np.minimum(3 * room, (last - first - 256) / 16))
    ranks = ranks.astype(np.int64)
    chosen = keys[np.minimum(first + ranks, len(keys) - 1)].astype(np.int32).view(np.float32)
    return np.where(last > first, chosen, NEVER)


@kernel(inline="always")
def _price(added, link, is_tiny):  # type: ignore[no-untyped-def]
    """Under 1: the inverse of the resolution at which a merge pays. Above: 1 + its loss at resolution 1.

    A resolution below 1 would grow one giant group. If one side `is_tiny`, the price stays under
    `TINY_PRICE`, and keeps its order among those of other such merges.
    """
    price = added / link if added < link else min(1 + added - link, 1e38)
    if is_tiny:
        price = price / (1 + price / TINY_PRICE)
    return np.float32(price)


@kernel(inline="always")
def _relaxation(mass, other):  # type: ignore[no-untyped-def]
    """A pair's reduced mass, whose ratio to its link is its relaxation time.

    It is added to the spread, so that spare groups go to loosely attached sets and not to cuts in the core.
    """
    reduced = mass * (other / (mass + other))
    return RELAXATION * reduced * reduced / (reduced + FEW_NODES)


@kernel
def _cheapest(indptr, indices, weights, totals, points, parts, room, cap, fewest, first, last, costs):  # type: ignore[no-untyped-def]
    end = np.uint64(len(indices) - 1)
    for row in range(first, last):
        node, best = np.uint32(row), NEVER
        if room[parts[node]] > 0:
            for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                other = np.uint32(indices[entry])
                prefetch(totals, 3 * np.int64(indices[min(entry + AHEAD, end)]))
                # The volumes bound the spread from below, which spares reading most points.
                link, slow = weights[entry], _relaxation(totals[node, MASS], totals[other, MASS])
                is_tiny = min(totals[node, COUNT], totals[other, COUNT]) < fewest
                bound = _price(totals[node, VOLUME] * totals[other, VOLUME] + slow, link, is_tiny)
                if bound < best and totals[node, COUNT] + totals[other, COUNT] <= cap:
                    added = spread(totals, points, node, totals, points, other) + slow
                    best = min(best, _price(added, link, is_tiny))
        costs[node] = best


@kernel
def _merge(  # type: ignore[no-untyped-def]
    indptr, indices, weights, totals, points, parts, cluster_totals, centres, room, cap, fewest, costs,
    limits, slack, labels, sums, touched,
):  # fmt: skip
    """Each node that is still alone joins its cheapest neighbouring cluster, if that is within the limit."""
    for row in range(len(labels)):
        node, part = np.uint32(row), parts[row]
        if costs[node] > limits[part] or room[part] <= 0 or cluster_totals[node, COUNT] > totals[node, COUNT]:
            continue
        best, target = np.float32(min(limits[part] * slack, NEVER)), node
        count = gather(indptr, indices, weights, node, labels, sums, touched)
        for place in range(count):
            prefetch(cluster_totals, 3 * np.int64(touched[place]))
        for place in range(count):
            other = touched[place]
            link, slow = sums[other], _relaxation(totals[node, MASS], cluster_totals[other, MASS])
            is_tiny = min(totals[node, COUNT], cluster_totals[other, COUNT]) < fewest
            bound = _price(totals[node, VOLUME] * cluster_totals[other, VOLUME] + slow, link, is_tiny)
            if bound < best and totals[node, COUNT] + cluster_totals[other, COUNT] <= cap:
                cost = _price(
                    spread(totals, points, node, cluster_totals, centres, other) + slow, link, is_tiny
                )
                if cost < best:
                    best, target = cost, other
            sums[other] = 0
        if target != node:
            add(totals, points, node, cluster_totals, centres, target)
            labels[node] = target
            room[part] -= 1
