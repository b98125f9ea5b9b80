"""Shrinking a network by randomised Kron reduction, also known as approximate Gaussian elimination.

Removing a node exactly joins each pair of its neighbours i, j by the link wᵢ wⱼ / pivot, where the pivot is
the sum of the node's links. That keeps every effective resistance, but the cliques soon make the graph dense.
Here each neighbour is joined to only a few of the heavier ones, drawn so that the mean is the exact clique
(Gao, Kyng and Spielman 2023, "Robust and practical solution of Laplacian equations by approximate
elimination"). The graph stays sparse and connected. No weight is ever found by subtraction.

A removed node's mass and its link to ground pass to its neighbours by their shares of the pivot. The nodes
that go first are those that follow their neighbours fastest and have the fewest of them, so the network that
is left keeps the slow modes.
"""

from typing import NamedTuple

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.kron.factor import Factor
from coarsegrain.linalg.kron.network import Network

DRAWS = 2
"""The heavier neighbours that each one is joined to. With one, slow vectors get five times the error in
energy. Three halve that error, and take three times as long on a mesh."""
FAINT = 0.015
"""A link below this share of the degrees at both its ends gets one draw. Without that, faint links multiply
until they take most of the time. At three times this share, the error in the rates triples."""
EXACT = 4
"""The heaviest neighbours, this many, get their exact clique. That one link more halves a road map's
error."""
GOLDEN = 0.6180339887498949
"""The step from one draw's random offset to the next. It spreads the draws more evenly than chance would."""
STAGE = 4.0
"""The most that a network shrinks before it is packed again. Longer stages scatter the live rows in memory,
and shorter ones pack more often."""
SAMPLE = 256
"""The nodes from which a sweep estimates its limit."""
SLACK = 1.05
"""Elimination ends this near its goal, since the last few nodes would each take a sweep."""
GONE = 1.0
"""Any number but 0: the mark of a removed node in `_Star.sums`."""


class _Rows(NamedTuple):
    """A network that can change. New links are appended to the rows of both their nodes.

    So a row may hold parallel links, and links to nodes that are gone. `_gather` sorts that out.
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


START, END, ROOM = range(3)


class _Star(NamedTuple):
    """Room for one node's distinct neighbours."""

    sums: np.ndarray
    """(n,) 0 between uses, or GONE."""
    nodes: np.ndarray
    weights: np.ndarray
    sorted_nodes: np.ndarray
    sorted_weights: np.ndarray
    """Heaviest first."""
    heavier: np.ndarray
    """The sum of the weights before each in that order."""


class _Clique(NamedTuple):
    """Room for the links that replace a star. Their ends are places in its sorted order."""

    ones: np.ndarray
    others: np.ndarray
    weights: np.ndarray
    counts: np.ndarray
    """The number of these links at each place."""


def reduced(network: Network, goal: int, kept: np.ndarray, seed: int) -> tuple[Factor, Network]:
    """Remove fast nodes until about `goal` are left that could still be removed.

    Parameters
    ----------
    network : Network
        n nodes, with positive masses. It is not changed.
    goal : int
        With 0, only the nodes that must stay are left.
    kept : (n,) bool
        Nodes that must stay. So must the last node of a component that has no link to ground.
    seed : int
        The same seed gives the same result.

    Returns
    -------
    Factor
        The steps, in the numbering of `network`.
    Network
        What is left. Its node i is `factor.left[i]`.
    """
    names: np.ndarray = np.arange(len(kept), dtype=np.int32)
    stages: list[Factor] = []
    random, removable = np.random.default_rng(seed), int(np.count_nonzero(~kept))
    while not stages or removable > SLACK * goal:
        stage_goal = _stage_goal(removable, goal)
        stage, network, removable = _stage(network, stage_goal, kept[names], names, random.random())
        stages.append(stage)
        names = stage.left
    return _in_sequence(stages), network


def _in_sequence(stages: list[Factor]) -> Factor:
    lengths = [stage.starts[1:] - stage.starts[:-1] for stage in stages]
    return Factor(
        order=np.concatenate([stage.order for stage in stages]),
        starts=np.cumsum(np.concatenate([np.zeros(1, np.int64), *lengths])),
        neighbours=np.concatenate([stage.neighbours for stage in stages]),
        shares=np.concatenate([stage.shares for stage in stages]),
        losses=np.concatenate([stage.losses for stage in stages]),
        pivots=np.concatenate([stage.pivots for stage in stages]),
        left=stages[-1].left,
    )


def _stage_goal(removable: int, goal: int) -> int:
    """The next stop on a way to the goal in equal stages."""
    ratio = max(removable / max(goal, 1), 1.0)
    stages = np.ceil(np.log(ratio) / np.log(STAGE) - 0.1)
    return goal if stages <= 1 else int(removable / ratio ** (1 / stages))


def _stage(
    network: Network, goal: int, kept: np.ndarray, names: np.ndarray, offset: float
) -> tuple[Factor, Network, int]:
    """The steps under the nodes' `names`, the packed network, and how many of its nodes could still go."""
    rows, star, clique, steps = _workspace(network)
    used = _fill(rows, network.tails, network.heads, network.weights)
    waiting = np.flatnonzero(~kept).astype(np.int32)
    done, removable = _eliminate(rows, star, clique, steps, waiting, np.empty(SAMPLE), used, goal, offset)

    left, links_left = _packed(rows, star, done)
    smaller = Network(*links_left, rows.masses[left], rows.ground[left])
    return _renamed(steps, done, names, left), smaller, removable


def _workspace(network: Network) -> tuple[_Rows, _Star, _Clique, Factor]:
    size = len(network.masses)
    # One step always fits. Only what is used gets memory, and a stage ends early if the room runs out.
    room = 16 * (len(network.weights) + size)
    rows = _Rows(
        bounds=np.zeros((size, 3), np.int64),
        nodes=np.empty(room, np.int32),
        weights=np.empty(room),
        counts=np.zeros(size),
        degrees=network.ground.copy(),
        masses=network.masses.copy(),
        ground=network.ground.copy(),
    )
    star = _Star(
        sums=np.zeros(size),
        nodes=np.empty(size + 1, np.int32),
        weights=np.empty(size + 1),
        sorted_nodes=np.empty(size + 1, np.int32),
        sorted_weights=np.empty(size + 1),
        heavier=np.empty(size + 1),
    )
    most = DRAWS * size + EXACT**2
    clique = _Clique(
        ones=np.empty(most, np.int32),
        others=np.empty(most, np.int32),
        weights=np.empty(most),
        counts=np.empty(size, np.int64),
    )
    steps = Factor(
        order=np.empty(size, np.int32),
        starts=np.zeros(size + 1, np.int64),
        neighbours=np.empty(room // 4, np.int32),
        shares=np.empty(room // 4, np.float32),
        losses=np.empty(size, np.float32),
        pivots=np.empty(size),
        left=np.empty(0, np.int32),
    )
    return rows, star, clique, steps


@kernel
def _renamed(steps: Factor, done: int, names: np.ndarray, left: np.ndarray) -> Factor:
    """The first `done` steps, under the nodes' `names`."""
    entries = steps.starts[done]
    for nodes in (steps.order[:done], steps.neighbours[:entries], left):
        for place in range(len(nodes)):
            nodes[place] = names[np.uint32(nodes[place])]
    return Factor(
        steps.order[:done],
        steps.starts[: done + 1],
        steps.neighbours[:entries].copy(),
        steps.shares[:entries].copy(),
        steps.losses[:done],
        steps.pivots[:done],
        left,
    )


@kernel(_nrt=False, forceinline=True)
def _append(rows: _Rows, node: int, other: int, weight: float) -> None:
    own = np.uint32(node)
    at = np.uint64(rows.bounds[own, END])
    rows.nodes[at], rows.weights[at] = other, weight
    rows.bounds[own, END] += 1
    rows.degrees[own] += weight
    rows.counts[own] += 1


@kernel(_nrt=False)
def _fill(rows: _Rows, tails: np.ndarray, heads: np.ndarray, weights: np.ndarray) -> int:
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
def _gather(rows: _Rows, node: int, sums: np.ndarray, nodes: np.ndarray, weights: np.ndarray) -> np.int64:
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
def _make_room(rows: _Rows, star: _Star, node: int, extra: int, used: int) -> int:
    """Tidy a row, and move it if it is still short of room. Returns the room in use, or −1."""
    count = _gather(rows, node, star.sums, star.nodes, star.weights)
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
def _sort(star: _Star, count: int) -> float:
    """Order the star, heaviest first, and return the sum of its links.

    Counting ranks takes count² steps without a branch. Nodes with many links are the last to be removed.
    """
    for place in range(count):
        weight, rank = star.weights[place], np.uint64(0)
        for other in range(count):
            rank += np.uint64(
                (star.weights[other] > weight) | ((star.weights[other] == weight) & (other < place))
            )
        star.sorted_nodes[rank], star.sorted_weights[rank] = star.nodes[place], weight
    total = 0.0
    for place in range(count):
        star.heavier[place] = total
        total += star.sorted_weights[place]
    star.heavier[count] = total
    return total


@kernel(_nrt=False, forceinline=True)
def _add(clique: _Clique, links: int, one: int, other: int, weight: float) -> int:
    at = np.uint64(links)
    clique.ones[at], clique.others[at], clique.weights[at] = one, other, max(weight, 1e-300)
    clique.counts[np.uint64(one)] += 1
    clique.counts[np.uint64(other)] += 1
    return links + 1


@kernel(_nrt=False, forceinline=True)
def _sample_clique(
    degrees: np.ndarray, star: _Star, count: int, pivot: float, offset: float, clique: _Clique
) -> int:
    """Join each node of a sorted star to heavier ones, from a random `offset`. Counts the links."""
    links, per_pivot = 0, 1 / pivot
    for place in range(count):
        share, clique.counts[place] = star.sorted_weights[place] * per_pivot, 0
        if place < EXACT:
            for other in range(place):
                links = _add(clique, links, place, other, share * star.sorted_weights[other])
            continue
        # Stratified: the draws are evenly spaced along the heavier weights.
        offset += GOLDEN
        offset -= np.floor(offset)
        own_degree = degrees[np.uint32(star.sorted_nodes[place])]
        draws = 1 if star.sorted_weights[place] < FAINT * min(pivot, own_degree) else DRAWS
        spacing = star.heavier[place] / draws
        for draw in range(draws):
            aim, chosen = (offset + draw) * spacing, 0
            for other in range(1, place):
                chosen += star.heavier[other] <= aim
            links = _add(clique, links, place, chosen, share * spacing)
    return links


@kernel(_nrt=False, forceinline=True)
def _insert(rows: _Rows, star: _Star, clique: _Clique, links: int) -> None:
    for link in range(links):
        one = star.sorted_nodes[np.uint32(clique.ones[link])]
        other = star.sorted_nodes[np.uint32(clique.others[link])]
        _append(rows, one, other, clique.weights[link])
        _append(rows, other, one, clique.weights[link])


@kernel(_nrt=False, forceinline=True)
def _burden(rows: _Rows, node: int) -> float:
    """Over the node's degree, this is the cost of removing it: its relaxation time, times its fill."""
    return rows.masses[node] * (rows.counts[node] + 1) ** 2


@kernel(_nrt=False)
def _limit(rows: _Rows, waiting: np.ndarray, alive: int, share: float, costs: np.ndarray) -> float:
    """The cost below which about this share of the waiting nodes lies, from a sample in `costs`."""
    count = min(alive, len(costs))
    for place in range(count):
        node = waiting[place * alive // count]
        cost = _burden(rows, node) / rows.degrees[node] if rows.degrees[node] > 0 else 0.0
        at = place
        while at > 0 and costs[at - 1] > cost:
            costs[at] = costs[at - 1]
            at -= 1
        costs[at] = cost
    return 1.0001 * costs[int(share * count)]


@kernel(_nrt=False, forceinline=True)
def _record(rows: _Rows, star: _Star, steps: Factor, step: int, node: int, count: int, pivot: float) -> None:
    """Write the step that removes a sorted star's centre, and pass on its mass and its link to ground."""
    first, per_pivot = steps.starts[step], 1 / pivot
    mass, loss = rows.masses[node], rows.ground[node] * per_pivot
    for place in range(count):
        other, weight = np.uint32(star.sorted_nodes[place]), star.sorted_weights[place]
        entry = np.uint64(first + count - 1 - place)
        steps.neighbours[entry], steps.shares[entry] = other, weight * per_pivot
        rows.masses[other] += weight * per_pivot * mass
        rows.ground[other] += loss * weight
        rows.degrees[other] += loss * weight - weight
        rows.counts[other] -= 1
    steps.order[step], steps.losses[step], steps.pivots[step] = node, loss, pivot
    steps.starts[step + 1] = first + count
    star.sums[node] = GONE


@kernel(_nrt=False)
def _eliminate(
    rows: _Rows,
    star: _Star,
    clique: _Clique,
    steps: Factor,
    waiting: np.ndarray,
    costs: np.ndarray,
    used: int,
    goal: int,
    offset: float,
) -> tuple[int, int]:
    """Sweeps through the `waiting` nodes, each of which removes those whose cost is below a limit.

    Returns the number of steps, and of nodes that are still waiting.
    """
    done, alive = 0, len(waiting)
    while alive > SLACK * goal:
        limit, still = _limit(rows, waiting, alive, min(0.5, 1 - goal / alive), costs), 0
        for place in range(alive):
            node = np.uint32(waiting[place])
            waiting[still] = node
            still += 1
            is_cheap = _burden(rows, node) <= limit * rows.degrees[node] or rows.degrees[node] <= 0
            if not is_cheap or SLACK * (still + alive - place - 1) <= goal:
                continue
            count = _gather(rows, node, star.sums, star.nodes, star.weights)
            pivot = rows.degrees[node] = _sort(star, count) + rows.ground[node]
            if pivot == 0:  # it is the last node of its component, and stays for good
                still -= 1
            elif _burden(rows, node) <= limit * pivot:
                links = _sample_clique(rows.degrees, star, count, pivot, offset, clique)
                for slot in range(count):
                    other, extra = np.uint32(star.sorted_nodes[slot]), clique.counts[slot]
                    if rows.bounds[other, END] + extra > rows.bounds[other, ROOM] and used >= 0:
                        used = _make_room(rows, star, np.int64(other), extra, used)
                if used < 0 or steps.starts[done] + count > len(steps.shares):
                    return done, still + alive - place - 1
                _record(rows, star, steps, done, node, count, pivot)
                _insert(rows, star, clique, links)
                offset += GOLDEN * max(count - EXACT, 0)
                done, still = done + 1, still - 1
        alive = still
    return done, alive


@kernel
def _packed(
    rows: _Rows, star: _Star, done: int
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The nodes that are left, and the tails, heads and weights of their links under new numbers."""
    size = len(rows.masses)
    left, places, count, most = np.empty(size - done, np.int32), np.empty(size, np.int32), 0, 1
    for node in range(size):
        if star.sums[node] == 0:
            left[count], places[node] = node, count
            count += 1
            most += rows.bounds[node, END] - rows.bounds[node, START]
    tails, heads, weights, used = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most), 0
    for node in left:
        for slot in range(_gather(rows, np.uint32(node), star.sums, star.nodes, star.weights)):
            other, at = star.nodes[slot], np.uint64(used)
            tails[at], heads[at], weights[at] = places[node], places[np.uint32(other)], star.weights[slot]
            used += other > node
    return left, (tails[:used].copy(), heads[:used].copy(), weights[:used].copy())
