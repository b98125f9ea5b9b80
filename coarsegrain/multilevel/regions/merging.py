"""Rounds of merges along links, from the highest resolution down, until each part has its quota.

At a high resolution no merge pays. As it falls, a merge starts to pay once its link exceeds the resolution
times the spread that it adds (see `level`). So the ratio of spread to link, its *price*, gives the order in
which merges come due, and stopping at the quota picks the resolution. No search for one is needed.

Each round first finds every node's cheapest merge, on all threads. It sets a limit at a quantile of those
prices. One serial pass then lets each node under the limit join a neighbouring cluster, at the price that
holds by then. The clusters are contracted, and the next round begins.

The price departs from that ratio in three ways. Below a resolution of 1 it is the merge's loss instead, or
one giant group would grow. Tiny sets are made cheap to merge. And a term for the pair's relaxation time keeps
loosely attached sets apart for longer. `_price` and `_relaxation` have the formulas.
"""

from collections.abc import Iterator

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.simd import prefetch
from coarsegrain.multilevel.contraction import row_tasks
from coarsegrain.multilevel.regions.level import COUNT, MASS, VOLUME, Level, add, gather, spread

PACE = 0.8
"""The share of a part's surplus nodes that may merge in one round. Near 0 there are many rounds. At 1 a round
would reach the quota with dear merges, before cheaper ones between its new clusters are seen."""
RELAXATION, FEW_NODES = 0.085, 20.0
"""The weight of the relaxation time, and the mass below which it counts for less. At a weight of 0, spare
groups go to cuts through the core. With a large one, they all go to small, loosely attached sets."""
TINY_PRICE = 0.3
"""The most that merging a tiny set prices. Near 1, tiny sets still take a tenth of the groups of a social
graph. Far lower, they merge before their neighbours have formed the communities to choose from."""
LEAST_SLACK, MOST_SLACK = 1e-5, 1e6
"""The share by which a price may exceed a round's limit. The least allows for the rounding of float32."""
AHEAD = np.uint64(24)
"""How many links ahead a neighbour's totals are prefetched. Too few arrive late, and too many are evicted."""
NEVER = np.float32(3e38)
"""The price of a node that cannot merge."""


def rounds(
    level: Level, quotas: np.ndarray, cap: float, last_prices: np.ndarray
) -> Iterator[tuple[np.ndarray, Level]]:
    """Merge until each part p has `quotas[p]` nodes, or no links.

    Args:
        level: The graph to start from.
        quotas: (parts,) the groups that each part should end with.
        cap: The most original nodes in a group. It gives way where nothing fits under it.
        last_prices: (parts,) receives the limit of the last round in which each part merged.

    Yields:
        For each round, the labels of the last level's nodes, and the next level.
    """
    slack = LEAST_SLACK
    while True:
        room = np.bincount(level.parts, minlength=len(quotas)) - quotas
        if room.max() <= 0:
            return
        prices = _cheapest_prices(level, room, cap)
        if prices.min() == NEVER:
            if cap > 2 * level.totals[:, COUNT].max():  # the cap is not what prevents a merge
                return
            cap = 1.2 * cap + 1
            continue
        limits = _limits(prices, level.parts, room)
        np.copyto(last_prices, limits, where=limits < NEVER)
        hoped = min(room.sum(), np.count_nonzero(prices <= limits[level.parts]))
        labels = _one_round(level, room, cap, prices, limits, slack)
        merged = level.contracted(labels)

        # A hub grows dearer with each leaf that joins it, so a firm limit would let in one leaf a round.
        if level.size - merged.size < hoped / 8:
            slack = min(max(4 * slack, 0.01), MOST_SLACK)
        else:
            slack = max(slack / 4, LEAST_SLACK)
        level = merged
        yield labels, level


def _cheapest_prices(level: Level, room: np.ndarray, cap: float) -> np.ndarray:
    """(n,) the price of each node's cheapest merge, or `NEVER`."""
    prices = np.empty(level.size, np.float32)

    def fill(rows: slice) -> None:
        _cheapest(*level.arrays, room, cap, float(level.fewest_nodes), rows.start, rows.stop, prices)

    parallel_map(fill, row_tasks(level.size))
    return prices


def _one_round(
    level: Level, room: np.ndarray, cap: float, prices: np.ndarray, limits: np.ndarray, slack: float
) -> np.ndarray:
    """(n,) int32 labels 0..m-1 after the merges within the limits. `room` is counted down."""
    leaders = np.arange(level.size, dtype=np.int32)
    clusters = level.totals.copy(), level.points.copy()
    scratch = np.zeros(level.size, np.float32), np.empty(level.size + 1, np.uint32)
    rules = room, cap, float(level.fewest_nodes)
    _merge(*level.arrays, *clusters, *rules, prices, limits, 1 + slack, leaders, *scratch)
    numbers = np.cumsum(leaders == np.arange(level.size), dtype=np.int32) - 1
    return numbers[leaders]


def _limits(prices: np.ndarray, parts: np.ndarray, room: np.ndarray) -> np.ndarray:
    """(parts,) the price up to which nodes merge in this round: a quantile of their cheapest merges."""
    # One sort orders the nodes by part and then by price, since the bits of a positive float sort as it does.
    keys = np.sort(parts.astype(np.int64) << 32 | prices.view(np.int32))
    offsets = np.arange(len(room)) << 32
    first = np.searchsorted(keys, offsets)
    able = np.searchsorted(keys, offsets | NEVER.view(np.int32)) - first  # each part's nodes that can merge
    # Among very many nodes, any of the cheapest few will do for the last merges, which saves several rounds.
    cheapest_few = np.minimum(3 * room, (able - 256) / 16)
    ranks = np.maximum(PACE * np.minimum(room, able), cheapest_few).astype(np.int64)
    chosen = keys[np.minimum(first + ranks, len(keys) - 1)].astype(np.int32).view(np.float32)
    return np.where(able > 0, chosen, NEVER)


@kernel(inline="always")
def _price(added: float, link: float, is_tiny: bool) -> np.float32:
    """The price of a merge that saves `link` and adds the spread `added`.

    Under 1, it is the inverse of the resolution at which the merge pays. A resolution below 1 would grow one
    giant group, so from there on it is 1 plus the merge's loss at resolution 1. If one side `is_tiny`, the
    price stays under `TINY_PRICE`, and keeps its order among those of other such merges.
    """
    price = added / link if added < link else min(1 + added - link, 1e38)
    if is_tiny:
        price = price / (1 + price / TINY_PRICE)
    return np.float32(price)


@kernel(inline="always")
def _relaxation(mass: float, other: float) -> float:
    """About a pair's reduced mass, whose ratio to its link is the time in which the two even out.

    It is added to the spread, so that spare groups go to loosely attached sets and not to cuts in the core.
    """
    reduced = mass * (other / (mass + other))
    return RELAXATION * reduced * reduced / (reduced + FEW_NODES)


@kernel
def _cheapest(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    points: np.ndarray,
    parts: np.ndarray,
    room: np.ndarray,
    cap: float,
    fewest: float,
    first: int,
    last: int,
    prices: np.ndarray,
) -> None:
    end = np.uint64(len(indices) - 1)
    for row in range(first, last):
        node, best = np.uint32(row), NEVER
        if room[parts[node]] > 0:
            for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
                other = np.uint32(indices[entry])
                prefetch(totals, 3 * np.int64(indices[min(entry + AHEAD, end)]))
                # The volumes bound the spread from below, which spares reading most points.
                link, relaxation = weights[entry], _relaxation(totals[node, MASS], totals[other, MASS])
                is_tiny = min(totals[node, COUNT], totals[other, COUNT]) < fewest
                bound = _price(totals[node, VOLUME] * totals[other, VOLUME] + relaxation, link, is_tiny)
                if bound < best and totals[node, COUNT] + totals[other, COUNT] <= cap:
                    added = spread(totals, points, node, totals, points, other) + relaxation
                    best = min(best, _price(added, link, is_tiny))
        prices[node] = best


@kernel
def _merge(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    totals: np.ndarray,
    points: np.ndarray,
    parts: np.ndarray,
    cluster_totals: np.ndarray,
    centres: np.ndarray,
    room: np.ndarray,
    cap: float,
    fewest: float,
    prices: np.ndarray,
    limits: np.ndarray,
    slack: float,
    labels: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
) -> None:
    """Each node that is still alone joins its cheapest neighbouring cluster, if that is within the limit.

    A cluster is known by the node that began it, which `labels` receives. `sums` and `touched` are for
    `gather`.
    """
    for row in range(len(labels)):
        node, part = np.uint32(row), parts[row]
        was_joined = cluster_totals[node, COUNT] > totals[node, COUNT]
        if prices[node] > limits[part] or room[part] <= 0 or was_joined:
            continue
        best, target = np.float32(min(limits[part] * slack, NEVER)), node
        count = gather(indptr, indices, weights, node, labels, sums, touched)
        for place in range(count):
            prefetch(cluster_totals, 3 * np.int64(touched[place]))
        for place in range(count):
            other = touched[place]
            link, relaxation = sums[other], _relaxation(totals[node, MASS], cluster_totals[other, MASS])
            is_tiny = min(totals[node, COUNT], cluster_totals[other, COUNT]) < fewest
            bound = _price(totals[node, VOLUME] * cluster_totals[other, VOLUME] + relaxation, link, is_tiny)
            if bound < best and totals[node, COUNT] + cluster_totals[other, COUNT] <= cap:
                added = spread(totals, points, node, cluster_totals, centres, other) + relaxation
                price = _price(added, link, is_tiny)
                if price < best:
                    best, target = price, other
            sums[other] = 0
        if target != node:
            add(totals, points, node, cluster_totals, centres, target)
            labels[node] = target
            room[part] -= 1
