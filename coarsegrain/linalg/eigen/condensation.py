"""The slowest modes of a graph that has a cheap factor, by static condensation (Guyan 1965).

Elimination passes each node's mass on to its neighbours. A node whose mass over its pivot, a relaxation time,
is short follows the others at once. The rest make a small graph whose factor is already part of the whole
one. Its modes are extended harmonically, and one block solve then squares their error.
"""

from dataclasses import replace

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.chunks import each, summed
from coarsegrain.linalg.eigen.krylov import Effort, Operator, krylov_schur
from coarsegrain.linalg.eigen.problem import Eigenproblem, Solution
from coarsegrain.linalg.factor.laplacian import Factor
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.simd import add_product, aligned, load, store, zeros
from coarsegrain.linalg.spmm import WIDE

NODES_PER_MODE = 450
"""A smaller graph would hardly shrink."""
SUPERNODES_PER_MODE = 50
SINGLE_PRECISION = 1e-7
WIDEST_RANGE = 1e-4
"""The least ratio of the first rate to the last that single precision can hold."""
FAINTEST_PIVOT = 1e-30
"""Beside the largest. The inverse of a fainter one could overflow."""
SLOWEST_FOLLOWER = 0.7
"""The longest time to reach a kept node, times the last rate. From 1, a mode could hide among the others."""


def condensed(problem: Eigenproblem) -> Solution:
    """For a symmetric, conserving pencil with at least `NODES_PER_MODE` nodes for each mode.

    It finds no mode if their rates span too many decades, or if a long path was eliminated from its end.
    """
    factor, count = problem.pencil.grounded, problem.count
    order, rank, first = factor.plan[:3]
    nothing = Solution.of("condensation", (np.empty(0), np.empty((len(order), 0))))
    if np.count_nonzero(factor.pivots < FAINTEST_PIVOT * factor.pivots.max()) > len(factor.pinned):
        return nothing
    masses = problem.weights[order] / problem.weights.sum()
    lumped, pin = masses.copy(), rank[factor.pinned[0]]
    kept = _kept_supernodes(factor, lumped, SUPERNODES_PER_MODE * (count + 2))
    steps = np.flatnonzero(np.repeat(kept, np.diff(first)))
    lumped = masses.copy()
    _pass_masses(factor.plan, factor.upper, kept, lumped)
    lumped[pin] += max(1 - lumped[steps].sum(), 0)  # what leaked to the pinned node
    rough, shapes = _small_modes(problem, _trailing(factor, kept, steps), lumped[steps])

    if not rough[0] > WIDEST_RANGE * rough[-1] > 0:
        return nothing

    width = -(-(len(rough) + 1) // WIDE) * WIDE
    start, solved = (aligned(len(order), width, np.float32) for _ in range(2))
    start[steps, : len(rough)] = shapes - shapes[np.searchsorted(steps, pin)]
    start[:, -1], start[steps, -1] = lumped, 0  # becomes the mean time to reach a kept node, times rough[0]
    with np.errstate(divide="ignore"):
        inverses = np.where(factor.pivots > 0, rough[0] / factor.pivots, 0)

    def improve(offset: int) -> None:
        _backward(factor.plan, factor.upper, inverses, kept, start, offset)
        _centre(start, masses, offset, solved, True)
        _forward(factor.plan, factor.upper, solved, offset)
        _backward(factor.plan, factor.upper, inverses, np.zeros_like(kept), solved, offset)
        _centre(solved, masses, offset, solved, False)

    parallel_map(improve, range(0, width, WIDE))
    if not np.ptp(start[:, -1]) * rough[-1] < SLOWEST_FOLLOWER * rough[0]:
        return nothing
    rates, gains, vectors = _rayleigh_ritz(start, solved, masses.astype(np.float32), rank, len(rough))
    rates = rates * rough[0] / problem.weights.sum()
    # The error left is of higher order than what the solve gained. The factor is from road maps and meshes.
    errors = 20 * gains**1.5 + SINGLE_PRECISION * (10 + rates / rates[0])
    return Solution.of("condensation", (rates, vectors), errors * rates)


def _kept_supernodes(factor: Factor, masses: np.ndarray, count: int) -> np.ndarray:
    """The `count` slowest ones, and all that they are eliminated into.

    Nodes are not what counts: on a mesh, thousands of them lie on the few widest separators.
    """
    first = factor.plan[2]
    _pass_masses(factor.plan, factor.upper, np.zeros(len(first) - 1, bool), masses)
    with np.errstate(divide="ignore"):
        times = np.maximum.reduceat(masses / factor.pivots, first[:-1])
    count = min(count, len(times))
    least = np.partition(times, -count)[-count]
    _pass_times(factor.plan, times)
    return times >= least


def _trailing(factor: Factor, kept: np.ndarray, steps: np.ndarray) -> Factor:
    """The factor of the Schur complement on the kept supernodes, whose `steps` are numbered anew."""
    _, _, first, _, columns, starts, offsets = factor.plan
    places, identity = np.zeros(len(factor.pivots), np.int32), np.arange(len(steps), dtype=np.int32)
    places[steps] = identity
    lengths = np.diff(starts)
    new_first = np.r_[0, np.cumsum(np.diff(first)[kept])].astype(np.int32)
    new_columns, new_starts = places[columns[np.repeat(kept, lengths)]], np.r_[0, np.cumsum(lengths[kept])]
    plan = identity, identity, new_first, identity, new_columns, new_starts, offsets[:-1][kept]
    return replace(factor, plan=plan, pivots=factor.pivots[steps], rows=np.ones(len(steps)))


def _small_modes(problem: Eigenproblem, factor: Factor, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    roots = np.sqrt(masses)
    null, unit = roots / np.linalg.norm(roots), np.median(factor.pivots)
    solve = factor.solver(roots * np.sqrt(unit), False)
    small = replace(problem, pencil=Pencil(sp.csr_array((len(masses),) * 2), masses, True, "smallest"))
    operator = Operator(solve, float, True, lambda values: unit / values, np.negative, null, 2e-3)
    found = krylov_schur(small, operator, Effort(width=8, depth=8, steps=200))
    return unit / found.values, found.vectors / roots[:, None]


def _rayleigh_ritz(
    start: np.ndarray, solved: np.ndarray, masses: np.ndarray, rank: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For Z = K⁻¹ W X: the Ritz values, the share by which each is below that of X, and the vectors."""

    def grams(span: slice) -> np.ndarray:
        weighted = solved[span] * masses[span, None]
        own = (start[span] * masses[span, None]).T @ start[span]
        return np.array([own, weighted.T @ start[span], weighted.T @ solved[span]], float)

    before, energy, mass = summed(grams, len(masses), 2048)[:, :count, :count]
    rates, mixing = la.eigh((energy + energy.T) / 2, mass)
    gains = np.abs(np.einsum("ik,ij,jk->k", mixing, before, mixing) / rates**2 - 1)
    vectors, padded = np.empty((len(rank), count)), np.zeros((start.shape[1], count), np.float32)
    padded[:count] = mixing
    each(lambda span: np.copyto(vectors[span], solved.take(rank[span], axis=0) @ padded), len(rank), 2048)
    return rates, gains, vectors


@kernel
def _pass_masses(plan: tuple, upper: np.ndarray, kept: np.ndarray, masses: np.ndarray) -> None:
    """The forward substitution on one vector, but for the supernodes that are `kept`."""
    _, _, first, _, columns, starts, offsets = plan
    for block in range(len(kept)):
        start, length = starts[block], starts[block + 1] - starts[block]
        for k in range(0 if kept[block] else first[block + 1] - first[block]):
            row, mass = offsets[block] + k * length, masses[first[block] + k]
            for place in range(k + 1, length):
                masses[np.uint32(columns[np.uint64(start + place)])] += upper[np.uint64(row + place)] * mass


@kernel
def _pass_times(plan: tuple, times: np.ndarray) -> None:
    """Make each supernode's time at least that of those below it in the elimination tree."""
    _, _, first, owner, columns, starts, _ = plan
    for block in range(len(times)):
        place = starts[block] + first[block + 1] - first[block]
        if place < starts[block + 1]:
            times[owner[columns[place]]] = max(times[owner[columns[place]]], times[block])


@kernel
def _forward(plan: tuple, upper: np.ndarray, panel: np.ndarray, offset: int) -> None:
    _, _, first, _, columns, starts, offsets = plan
    stride = panel.shape[1]
    for block in range(len(first) - 1):
        start, length = starts[block], starts[block + 1] - starts[block]
        for k in range(first[block + 1] - first[block]):
            row, known = offsets[block] + k * length, load(panel, (first[block] + k) * stride + offset, WIDE)
            for place in range(k + 1, length):
                at = columns[np.uint64(start + place)] * stride + offset
                store(panel, at, add_product(load(panel, at, WIDE), upper[np.uint64(row + place)], known))


@kernel
def _backward(
    plan: tuple, upper: np.ndarray, inverses: np.ndarray, known: np.ndarray, panel: np.ndarray, offset: int
) -> None:
    """The back substitution on WIDE columns from `offset`, but for the supernodes that are `known`."""
    _, _, first, _, columns, starts, offsets = plan
    stride = panel.shape[1]
    for block in range(len(known) - 1, -1, -1):
        start, length = starts[block], starts[block + 1] - starts[block]
        for k in range(-1 if known[block] else first[block + 1] - first[block] - 1, -1, -1):
            step, row = first[block] + k, offsets[block] + k * length
            total = add_product(zeros(panel, WIDE), inverses[step], load(panel, step * stride + offset, WIDE))
            for place in range(length - 1, k, -1):
                later = load(panel, columns[np.uint64(start + place)] * stride + offset, WIDE)
                total = add_product(total, upper[np.uint64(row + place)], later)
            store(panel, step * stride + offset, total)


@kernel
def _centre(panel: np.ndarray, masses: np.ndarray, offset: int, loads: np.ndarray, weigh: bool) -> None:
    """Take the weighted mean off WIDE columns. With `weigh`, also store them times the masses in `loads`."""
    stride, mean = panel.shape[1], zeros(panel, WIDE)
    for low in range(0, len(masses), 1024):  # partial sums keep single precision accurate
        part = zeros(panel, WIDE)
        for row in range(low, min(low + 1024, len(masses))):
            part = add_product(part, masses[row], load(panel, row * stride + offset, WIDE))
        mean = add_product(mean, 1.0, part)
    for row in range(len(masses)):
        centred = add_product(load(panel, row * stride + offset, WIDE), -1.0, mean)
        store(panel, row * stride + offset, centred)
        if weigh:
            store(loads, row * stride + offset, add_product(zeros(panel, WIDE), masses[row], centred))
