"""The valid chains that share the links and the stationary masses of the plainly lumped one.

A chain keeps its masses as long as the flux of probability into each group equals the flux out. Such a flux
is a sum of cycles (the flow decomposition theorem; Ahuja, Magnanti and Orlin 1993, §3.5), and each cycle is
balanced by itself. So the cycles may be scaled by any positive factors, and the masses stay exact. A
reversible chain has only cycles of two groups, and stays reversible. What flows from the start into the
closed classes lies on no cycle and is never scaled, so the expected visits and the fates stay exact too.

In discrete time a group's steps, staying included, must also add up to its mass. Each group therefore gets
one more factor, which multiplies its staying and every cycle through it, as in Sinkhorn's scaling. A group
that never holds the walk never comes to, so a periodic chain keeps its period.
"""

import heapq
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.markov.chain import Chain

ROUNDING = 1e-9
"""A net flux below this share of its link's is left alone. Near 1e-16, rounding would count as cycles."""
HOP = 1e-3
"""What a link adds to a cycle's cost, beside the share of its flux that the cycle takes. Near 1 the cycles
are short, and flood light groups when scaled; at 0 they are needlessly long."""
NEWTON_STEPS = 50
"""For the groups' factors. Ten or fewer are usual; a setting that needs many more is given up."""
BALANCED = 1e-13
"""How nearly each row sums to 1. It must stay above rounding, and below what the checks on a chain allow."""
RIDGE = 1e-11
"""The factors of a periodic chain are not unique. Without this its system is singular; with much more, the
gradient is wrong."""
DENSE_GROUPS = 100
"""Up to here the groups' factors are found with dense arrays, where sparse ones cost more than they save."""


@dataclass(frozen=True, eq=False)
class Scaled:
    """One chain of the family. p counts the cycles and e the links."""

    rates: np.ndarray
    """(e,) the rate, or the chance in one step, along each link."""
    pulled_back: Callable[[np.ndarray], np.ndarray]
    """From a gradient (e,) by the rates to the gradient (p,) by the setting."""


class FluxScaling:
    """The family around one lumped chain. A *setting* (p,) holds the logarithm of each cycle's factor."""

    def __init__(self, lumped: Chain, staying: np.ndarray) -> None:
        """`staying` (m,) is the diagonal of the lumped matrix, which only discrete time reads."""
        flux = sp.csr_array(-off_diagonal(lumped.stiffness))
        flux.eliminate_zeros()
        flux.sort_indices()
        self.size, self.weights, self.continuous = lumped.size, lumped.weights, lumped.continuous
        self.sources, self.targets = flux.tocoo().coords
        """(e,) each, the ends of the links."""
        self.cycles, self.carried, self.fixed = _decomposed(flux)
        """(e, p) which links each cycle takes; (p,) its flux; (e,) the flux that lies on no cycle."""
        self.count = len(self.carried)
        self.visits = sp.csr_array(indicator(self.sources, self.size).T @ self.cycles)
        """(m, p) which groups each cycle passes."""
        self._staying = np.maximum(staying, 0) * self.weights
        self._room = self._staying + self.visits @ self.carried
        self._cycles_by_row, self._visits_by_row = self.cycles.T.tocsr(), self.visits.T.tocsr()
        self._pairs = _pairs_of_groups(self._visits_by_row) if self.size <= DENSE_GROUPS else None

    def scaled(self, setting: np.ndarray) -> Scaled:
        """The chain of a setting. Zeros give the lumped chain."""
        carried, solve = self.carried * np.exp(setting), None
        if not self.continuous:
            carried, solve = self._within_masses(carried)
        origins = self.weights[self.sources]

        def pulled_back(gradient: np.ndarray) -> np.ndarray:
            direct = carried * (self._cycles_by_row @ (gradient / origins))
            if solve is None:
                return direct
            return direct - carried * (self._visits_by_row @ solve(self.visits @ direct))

        return Scaled((self.fixed + self.cycles @ carried) / origins, pulled_back)

    def matrix(self, rates: np.ndarray) -> sp.csr_array:
        """P̃ or Q̃, (m, m), with these `rates` (e,) on the links."""
        links = sp.csr_array((rates, (self.sources, self.targets)), shape=(self.size, self.size))
        leaving = links.sum(axis=1)
        if self.continuous:
            return links - sp.diags_array(leaving)
        # Rounding must not let a group hold the walk, or a periodic chain would lose its phases in the end.
        holds = (self._staying > 0) & (leaving < 1)
        return scaled(links, 1 / np.where(holds, 1, leaving)) + sp.diags_array(
            np.where(holds, 1 - leaving, 0)
        )

    def shares_of_exits(self) -> sp.csr_array:
        """(m, p) the share of the flux out of each group that each cycle carries, in the lumped chain."""
        leaving = np.bincount(self.sources, self.fixed, self.size) + self.visits @ self.carried
        rows, columns = self.visits.tocoo().coords
        return sp.csr_array((self.carried[columns] / leaving[rows], (rows, columns)), self.visits.shape)

    def _within_masses(self, wanted: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The cycles' flux under the groups' factors, and a solver of those factors' Jacobian."""
        has_room = self._room > 0
        logs = np.zeros(self.size)
        for _ in range(NEWTON_STEPS):
            carried, staying = wanted * np.exp(self._visits_by_row @ logs), self._staying * np.exp(logs)
            taken = np.where(has_room, staying + self.visits @ carried, 1)
            excess = np.where(has_room, taken - self._room, 0)
            solve = self._jacobian_solver(carried, np.where(has_room, staying, 1), taken)
            if np.abs(excess / taken).max() < BALANCED:
                return carried, solve
            step = solve(excess)
            logs = logs - step / max(np.abs(step).max() / 2, 1)
        raise ConvergenceError("the groups cannot carry this flux")

    def _jacobian_solver(
        self, carried: np.ndarray, staying: np.ndarray, taken: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Of V diag(carried) Vᵀ + diag(staying). Rows are divided by `taken`, so light groups count alike."""
        diagonal = staying / taken + RIDGE
        if self._pairs is not None:
            jacobian = (self._pairs @ carried).reshape(self.size, -1) / taken[:, None] + np.diag(diagonal)
            return lambda right: np.linalg.solve(jacobian, right / taken)
        from scipy.sparse.linalg import spsolve

        coupling = sp.diags_array(1 / taken) @ (self.visits * carried) @ self._visits_by_row
        matrix = sp.csc_array(coupling + sp.diags_array(diagonal))
        return lambda right: spsolve(matrix, right / taken)


def _pairs_of_groups(visits: sp.csr_array) -> sp.csr_array:
    """(m², p) which ordered pairs of groups each cycle passes, from the groups (p, m) that it does."""
    count, size = visits.shape
    cycles, groups = visits.tocoo().coords
    entries, partners = visits[cycles].tocoo().coords
    places = groups[entries] * size + partners, cycles[entries]
    return sp.csr_array((np.ones(len(entries)), places), shape=(size * size, count))


def _decomposed(flux: sp.csr_array) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
    """The cycles (e, p), their flux (p,) and the rest (e,): first what pairs exchange, then longer cycles."""
    sources, targets = flux.tocoo().coords
    if not flux.nnz:
        return sp.csr_array((0, 0)), np.empty(0), np.empty(0)
    numbers = sp.csr_array((np.arange(1, flux.nnz + 1), flux.indices, flux.indptr), flux.shape)
    reverse = numbers[targets, sources] - 1
    exchanged = np.where(reverse >= 0, np.minimum(flux.data, flux.data[reverse]), 0)
    pairs = np.flatnonzero((exchanged > 0) & (sources < targets))
    links = [np.r_[pairs, reverse[pairs]]]
    owners, carried = [np.tile(np.arange(len(pairs)), 2)], exchanged[pairs].tolist()

    # The lightest links go first. Heavy cycles would leave rounding errors larger than the light ones.
    rest, least = flux.data - exchanged, ROUNDING * flux.data
    costs = np.full(flux.shape[0], np.inf)
    for link in np.argsort(rest, kind="stable").tolist():
        while rest[link] > least[link]:
            cycle = _widest_cycle(flux.indptr, sources, targets, rest, least, link, costs)
            if not len(cycle):
                break
            links.append(cycle)
            owners.append(np.full(len(cycle), len(carried)))
            carried.append(rest[cycle].min())
            rest[cycle] -= carried[-1]
    places = np.concatenate(links), np.concatenate(owners)
    return sp.csr_array((np.ones(len(places[0])), places), (flux.nnz, len(carried))), np.array(carried), rest


@kernel
def _widest_cycle(indptr, sources, targets, rest, least, link, costs):  # type: ignore[no-untyped-def]
    """The links of a cycle through `link` on which flux is left, or none, by Dijkstra's search.

    The way back avoids links that are not much heavier than `link`, so that scaling the cycle disturbs them
    little. `costs` (m,) is infinite before and after.
    """
    first, goal = np.int64(targets[link]), sources[link]
    arrivals, reached, heap = np.empty(len(costs), np.int64), [first], [(0.0, first)]
    costs[first], arrivals[first] = 0.0, link
    while heap and heap[0][0] + HOP < costs[goal]:
        cost, group = heapq.heappop(heap)
        if cost > costs[group]:
            continue
        for each in range(indptr[group], indptr[group + 1]):
            further, target = cost + HOP + rest[link] / rest[each], np.int64(targets[each])
            if rest[each] > least[each] and further < costs[target]:
                costs[target], arrivals[target] = further, each
                reached.append(target)
                heapq.heappush(heap, (further, target))
    cycle, length = np.empty(len(reached), np.int64), 0
    last = arrivals[goal] if costs[goal] < np.inf else -1
    while last >= 0:
        cycle[length] = last
        length += 1
        last = -1 if last == link else arrivals[sources[last]]
    for group in reached:
        costs[group] = np.inf
    return cycle[:length].copy()
