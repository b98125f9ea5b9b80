"""What an elimination leaves behind: a partial factor, and the sweeps that use it.

This is a partial Cholesky factor, and the sweeps are forward and backward substitution. A *load* is a
right-hand side, or the current into each node, and a *panel* is `WIDTH` vectors side by side. Each step
removed one node v, whose links had the sum `pivot`, and gave its neighbours u the shares s(v, u) = w(v, u) /
pivot. With K̃ the matrix that the steps factorise exactly, K̃ z = r is solved in three parts. The forward
sweep passes each removed node's load on by its shares. The nodes that are left solve their own, smaller
problem. The backward sweep then sets z(v) = r(v) / pivot + Σ s(v, u) z(u).
"""

from typing import NamedTuple

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.kron.network import WIDTH
from coarsegrain.linalg.simd import add_product, aligned, load, store, zeros


class Factor(NamedTuple):
    """The steps that took a network of n nodes down to those that are `left`."""

    order: np.ndarray
    """(steps,) int32: the node that each step removed."""
    starts: np.ndarray
    """(steps + 1,) where each step's neighbours begin. They are listed lightest first."""
    neighbours: np.ndarray
    """int32."""
    shares: np.ndarray
    """float32. What a step's shares lack of 1 went to ground."""
    losses: np.ndarray
    """(steps,) float32: the share that went to ground."""
    pivots: np.ndarray
    """(steps,)."""
    left: np.ndarray
    """(n − steps,) int32, ascending."""

    @property
    def size(self) -> int:
        return len(self.order) + len(self.left)


def extended(factor: Factor, values: np.ndarray) -> np.ndarray:
    """Extend vectors from the nodes that are left to all nodes, so that no removed node has a load.

    This is the harmonic extension: a removed node gets the mean of its neighbours, weighted by its shares.

    Args:
        factor: The steps from n nodes down to j.
        values: (j, WIDTH) in single or double precision.

    Returns:
        (n, WIDTH) in the same precision.
    """
    panel = aligned(factor.size, WIDTH, values.dtype)
    return solved(factor, panel, values, 0.0)


def passed_on(factor: Factor, loads: np.ndarray) -> np.ndarray:
    """The forward sweep of loads (n, WIDTH), in place. Returns those on the j nodes left, (j, WIDTH)."""
    _forward(factor.order, factor.starts, factor.neighbours, factor.shares, loads)
    return loads[factor.left]


def solved(factor: Factor, swept: np.ndarray, values: np.ndarray, unit: float) -> np.ndarray:
    """The backward sweep, which turns loads into potentials.

    Args:
        factor: The steps from n nodes down to j.
        swept: (n, WIDTH) loads after `passed_on`. It is overwritten.
        values: (j, WIDTH) the potentials of the nodes that are left.
        unit: The true loads are this times those in `swept`.

    Returns:
        `swept`, which now holds the potentials of all nodes.
    """
    swept[factor.left] = values
    _backward(*factor[:-1], unit, swept)
    return swept


def swept_energies(factor: Factor, swept: np.ndarray, unit: float) -> np.ndarray:
    """(WIDTH,) the removed nodes' part of rᵀ K̃⁻¹ r, for loads r in this `unit` that `passed_on` has swept."""
    energies = np.zeros(WIDTH)
    _add_energies(factor.order, factor.pivots, swept, energies)
    return energies * unit * unit


def inherited(factor: Factor, labels: np.ndarray) -> np.ndarray:
    """Extend labels from the nodes that are left: a removed node gets the label with most of its shares.

    Args:
        factor: The steps from n nodes down to j.
        labels: (j,) non-negative integers.

    Returns:
        (n,) int32. A node that had no neighbour but the ground gets −1, as may those that follow it.
    """
    found = np.full(factor.size, -1, np.int32)
    found[factor.left] = labels
    _inherit(factor.order, factor.starts, factor.neighbours, factor.shares, found)
    return found


def longest_wait(factor: Factor, masses: np.ndarray) -> float:
    """The longest mean time that a walker takes to reach a node that is left, or the ground.

    `masses` (n,) are the nodes' own, before any was passed on. No mode that vanishes on the nodes that are
    left has a rate below the inverse of this time.
    """
    times = masses.copy()
    _waits(factor.order, factor.starts, factor.neighbours, factor.shares, factor.pivots, factor.left, times)
    return float(times.max(initial=0))


@kernel
def _forward(
    order: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, shares: np.ndarray, panel: np.ndarray
) -> None:
    for step in range(len(order)):
        own = load(panel, order[step] * WIDTH, WIDTH)
        for entry in range(np.uint64(starts[step]), np.uint64(starts[step + 1])):
            at = neighbours[entry] * WIDTH
            store(panel, at, add_product(load(panel, at, WIDTH), shares[entry], own))


@kernel
def _backward(
    order: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    shares: np.ndarray,
    losses: np.ndarray,
    pivots: np.ndarray,
    unit: float,
    panel: np.ndarray,
) -> None:
    """Sums differences from the heaviest neighbour, so that the rounding of shares spoils no flat vector."""
    nothing = zeros(panel, WIDTH)
    for step in range(len(order) - 1, -1, -1):
        at, first, last = order[step] * WIDTH, starts[step], starts[step + 1] - 1
        base = load(panel, neighbours[last] * WIDTH, WIDTH) if last >= first else nothing
        change = add_product(nothing, unit / pivots[step], load(panel, at, WIDTH))
        change = add_product(change, -losses[step], base)
        for entry in range(first, last):
            other = load(panel, neighbours[np.uint64(entry)] * WIDTH, WIDTH)
            change = add_product(change, shares[np.uint64(entry)], add_product(other, -1.0, base))
        store(panel, at, add_product(base, 1.0, change))


@kernel
def _add_energies(order: np.ndarray, pivots: np.ndarray, panel: np.ndarray, energies: np.ndarray) -> None:
    total, nothing = zeros(energies, WIDTH), zeros(energies, WIDTH)
    for step in range(len(order)):
        own = load(panel, order[step] * WIDTH, WIDTH)
        total = add_product(total, add_product(nothing, 1 / pivots[step], own), own)
    store(energies, 0, total)


@kernel
def _inherit(
    order: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, shares: np.ndarray, labels: np.ndarray
) -> None:
    for step in range(len(order) - 1, -1, -1):
        most = np.float32(-1)
        for entry in range(starts[step + 1] - 1, starts[step] - 1, -1):
            label, share = labels[np.uint32(neighbours[np.uint64(entry)])], np.float32(0)
            for other in range(np.uint64(starts[step]), np.uint64(entry + 1)):
                share += shares[other] if labels[np.uint32(neighbours[other])] == label else np.float32(0)
            if share > most:
                labels[order[step]], most = label, share
            if most >= 0.5:
                break


@kernel
def _waits(
    order: np.ndarray,
    starts: np.ndarray,
    neighbours: np.ndarray,
    shares: np.ndarray,
    pivots: np.ndarray,
    left: np.ndarray,
    times: np.ndarray,
) -> None:
    """Both sweeps on one vector, which holds the masses at first."""
    for step in range(len(order)):
        mass = times[order[step]]
        for entry in range(np.uint64(starts[step]), np.uint64(starts[step + 1])):
            times[np.uint32(neighbours[entry])] += shares[entry] * mass
    for node in left:
        times[node] = 0
    for step in range(len(order) - 1, -1, -1):
        time = times[order[step]] / pivots[step]
        for entry in range(np.uint64(starts[step]), np.uint64(starts[step + 1])):
            time += shares[entry] * times[np.uint32(neighbours[entry])]
        times[order[step]] = time
