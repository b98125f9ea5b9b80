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

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.kron.factor import Factor
from coarsegrain.linalg.kron.network import Network
from coarsegrain.linalg.kron.rows import END, ROOM, Rows, fill, gather, insert, make_room, packed
from coarsegrain.linalg.kron.star import DRAWS, EXACT, GOLDEN, GONE, Clique, Star, sample_clique, sort_star

STAGE = 4.0
"""The most that a network shrinks before it is packed again. Longer stages scatter the live rows in memory,
and shorter ones pack more often."""
SAMPLE = 256
"""The nodes from which a sweep estimates the cost up to which it removes nodes. With far fewer that quantile
is noise. They are sorted by insertion, so the time grows as the square."""
SLACK = 1.05
"""Elimination ends this near its goal, since the last few nodes would each take a sweep. Much more would
leave the network well above the goal."""


def reduced(network: Network, goal: int, kept: np.ndarray, seed: int) -> tuple[Factor, Network]:
    """Remove fast nodes until about `goal` are left that could still be removed.

    Args:
        network: Of n nodes, with positive masses. It is not changed.
        goal: The number of nodes to leave. With 0, only the nodes that must stay are left.
        kept: (n,) True on the nodes that must stay. So must the last node of a component that has no link to
            ground.
        seed: The same seed gives the same result.

    Returns:
        The steps, in the numbering of `network`, and the network that is left. Its node i is
        `factor.left[i]`.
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
    used = fill(rows, network.tails, network.heads, network.weights)
    waiting = np.flatnonzero(~kept).astype(np.int32)
    done, removable = _eliminate(rows, star, clique, steps, waiting, np.empty(SAMPLE), used, goal, offset)

    left, tails, heads, weights = packed(rows, star, done)
    smaller = Network(tails, heads, weights, rows.masses[left], rows.ground[left])
    return _renamed(steps, done, names, left), smaller, removable


def _workspace(network: Network) -> tuple[Rows, Star, Clique, Factor]:
    size = len(network.masses)
    # One step always fits. Only what is used gets memory, and a stage ends early if the room runs out.
    room = 16 * (len(network.weights) + size)
    rows = Rows(
        bounds=np.zeros((size, 3), np.int64),
        nodes=np.empty(room, np.int32),
        weights=np.empty(room),
        counts=np.zeros(size),
        degrees=network.ground.copy(),
        masses=network.masses.copy(),
        ground=network.ground.copy(),
    )
    star = Star(
        sums=np.zeros(size),
        nodes=np.empty(size + 1, np.int32),
        weights=np.empty(size + 1),
        sorted_nodes=np.empty(size + 1, np.int32),
        sorted_weights=np.empty(size + 1),
        heavier=np.empty(size + 1),
    )
    most = DRAWS * size + EXACT**2
    clique = Clique(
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
def _burden(rows: Rows, node: int) -> float:
    """Over the node's degree, this is the cost of removing it: its relaxation time, times its fill."""
    return rows.masses[node] * (rows.counts[node] + 1) ** 2


@kernel(_nrt=False)
def _limit(rows: Rows, waiting: np.ndarray, alive: int, share: float, costs: np.ndarray) -> float:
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
def _record(rows: Rows, star: Star, steps: Factor, step: int, node: int, count: int, pivot: float) -> None:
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
    rows: Rows,
    star: Star,
    clique: Clique,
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
            count = gather(rows, node, star.sums, star.nodes, star.weights)
            pivot = rows.degrees[node] = sort_star(star, count) + rows.ground[node]
            if pivot == 0:  # it is the last node of its component, and stays for good
                still -= 1
            elif _burden(rows, node) <= limit * pivot:
                links = sample_clique(rows.degrees, star, count, pivot, offset, clique)
                for slot in range(count):
                    other, extra = np.uint32(star.sorted_nodes[slot]), clique.counts[slot]
                    if rows.bounds[other, END] + extra > rows.bounds[other, ROOM] and used >= 0:
                        used = make_room(rows, star, np.int64(other), extra, used)
                if used < 0 or steps.starts[done] + count > len(steps.shares):
                    return done, still + alive - place - 1
                _record(rows, star, steps, done, node, count, pivot)
                insert(rows, star, clique, links)
                offset += GOLDEN * max(count - EXACT, 0)
                done, still = done + 1, still - 1
        alive = still
    return done, alive
