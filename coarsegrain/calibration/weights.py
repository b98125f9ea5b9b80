"""Weights for the edges of a quotient graph, such that it responds to slow forcing as the full graph does.

Groups are flat, so the summed weights make the quotient several times too stiff. For a mode K v = λ W v with
group averages y, the reduced Laplacian K̃ should satisfy (K̃ + σ W̃)⁻¹ (λ + σ) W̃ y ≈ y. The logarithms of the
weights are fitted to that by least squares. This matches shapes as well as rates, which is why it carries
over to modes that were not fitted. A few Newton steps then remove what is left of the shifts.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.linalg as la
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf, dpotrs

from coarsegrain._util.jit import kernel
from coarsegrain._util.run_log import recording
from coarsegrain._util.threads import using_threads
from coarsegrain.linalg.algebra import entry_rows, laplacian
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.linalg.chunks import summed
from coarsegrain.linalg.components import components
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.factor.laplacian import factorise
from coarsegrain.linalg.factor.ordering import DENSE_SIZE, Sparsity
from coarsegrain.linalg.pencil import Pencil, Selection

RESOLVED = 0.5
"""A mode is fitted only if its group averages hold this share of its squared norm."""
SHIFT = 1e-4
"""σ over the largest rate. It bounds how much a response magnifies the slowest modes."""
RIDGE = 1e-4
MOST_STEPS, LEAST_STEPS = 60, 6
WORK = 2e9
"""The operations that the least squares may spend, unless it then takes under LEAST_STEPS."""
GAIN = 0.004
"""The least squares also stops once a step gains under this share of the misfit."""
NEWTON_STEPS = 6
LOOKAHEAD = 6
"""Further modes that the Newton steps watch."""
CLOSE = 1e-4
"""The relative shift at which the Newton steps stop."""


@dataclass(frozen=True, eq=False)
class Responses:
    """Further loads to match, at the groups where they enter."""

    sources: np.ndarray
    """(m, s) Qᵀ f, for loads f that sum to 0 on each component."""
    averages: np.ndarray
    """(m, s) the group averages of K⁺ f, whose weighted mean on each component is 0."""


def fitted_links(
    links: sp.csr_array,
    masses: np.ndarray,
    rates: np.ndarray,
    averages: np.ndarray,
    loads: Responses | None = None,
    seed: int = 0,
) -> tuple[sp.csr_array, np.ndarray]:
    """Positive, symmetric weights on the pattern of `links`, and the indices of the modes that were fitted.

    `links` (m, m) are the summed weights between groups; their diagonal is ignored. `averages` (m, k) are
    the group averages of the modes, each scaled to vᵀ W v = 1 beforehand, and `rates` (k,) their λ.
    """
    held = masses @ averages**2
    modes = np.flatnonzero((held > RESOLVED) & (rates > 0))
    modes = modes[np.argsort(rates[modes], kind="stable")]
    rates, shapes, graph = (
        rates[modes],
        averages[:, modes] / np.sqrt(held[modes]),
        _Quotient.of(links, masses),
    )
    # Only the components that a mode or a load reaches take part.
    reach = masses * (shapes**2).sum(axis=1) + (loads.sources.any(axis=1) if loads else 0)
    reached = (np.bincount(graph.parts, reach) > 1e-6)[graph.parts]
    weights, edges = graph.summed.copy(), reached[graph.tails]
    if edges.any():
        part = graph if reached.all() else graph.among(reached)
        loads = loads and Responses(loads.sources[reached], loads.averages[reached])
        with (
            using_threads(1) if len(masses) < 5000 else nullcontext()
        ):  # small solves end before a thread wakes
            weights[edges] = _fitted(part, rates, shapes[reached], 1 - held[modes], loads, seed)
    return graph.links(weights), modes


@dataclass(frozen=True, eq=False)
class _Quotient:
    """The edges (tails, heads) of a graph, and its matrices for any weights on them."""

    tails: np.ndarray
    heads: np.ndarray
    summed: np.ndarray
    masses: np.ndarray

    @classmethod
    def of(cls, links: sp.csr_array, masses: np.ndarray) -> Self:
        rows = entry_rows(links)
        kept = (links.data > 0) & (rows < links.indices)
        return cls(
            rows[kept].astype(np.int32), links.indices[kept].astype(np.int32), links.data[kept], masses
        )

    def among(self, nodes: np.ndarray) -> Self:
        """The graph of whole components, whose nodes are marked (m,)."""
        places, edges = np.cumsum(nodes, dtype=np.int32) - 1, nodes[self.tails]
        return type(self)(
            places[self.tails[edges]], places[self.heads[edges]], self.summed[edges], self.masses[nodes]
        )

    @cached_property
    def edges(self) -> sp.csr_array:
        """(m, m) the number of the edge at each entry."""
        ends = np.r_[self.tails, self.heads], np.r_[self.heads, self.tails]
        return sp.csr_array((np.tile(np.arange(len(self.summed)), 2), ends), (len(self.masses),) * 2)

    @cached_property
    def sparsity(self) -> Sparsity:
        return Sparsity(self.links(self.summed), symmetric=True)

    @cached_property
    def parts(self) -> np.ndarray:
        return components(self.sparsity.matrix, symmetric=True)

    def links(self, weights: np.ndarray) -> sp.csr_array:
        return csr_view(weights[self.edges.data], self.edges.indices, self.edges.indptr, len(self.masses))

    def resolvent(self, weights: np.ndarray, shift: float) -> Callable[[np.ndarray], np.ndarray]:
        """B ↦ (K̃ + shift · W̃)⁻¹ B."""
        if (array := self._dense(weights, shift)) is not None:
            array[np.diag_indices_from(array)] += shift * self.masses
            triangle = dpotrf(array, clean=False, overwrite_a=True)[0]
            return lambda sides: dpotrs(triangle, sides)[0]
        return factorise(self.links(-weights), shift * self.masses, None, True, self.sparsity).solve

    def modes(
        self, weights: np.ndarray, count: int, slowest: float, start: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first rates, which begin near `slowest`, and their vectors at unit weighted norm."""
        if (array := self._dense(weights, slowest)) is not None:
            roots, zeros = np.sqrt(self.masses)[:, None], int(self.parts.max()) + 1
            wanted = zeros, min(zeros + count, len(roots)) - 1
            found, vectors = la.eigh(
                array / roots / roots.T, lower=False, subset_by_index=wanted, check_finite=False
            )
            return found, vectors / roots
        pencil = Pencil(laplacian(self.links(weights)), self.masses, True, "smallest", conserving=True)
        with recording():  # what the solver notes of trial matrices is not news
            modes = find_modes(
                pencil, Selection(count, widen=False, tolerance=CLOSE / 4, start=start), seed=seed
            )
        return modes.rates, modes.vectors / np.sqrt(self.masses @ modes.vectors**2)

    def _dense(self, weights: np.ndarray, rate: float) -> np.ndarray | None:
        """K̃'s upper triangle, if it is small and LAPACK's subtractions would resolve this rate."""
        size = len(self.masses)
        degrees = np.bincount(self.tails, weights, size) + np.bincount(self.heads, weights, size)
        if size > DENSE_SIZE or np.any(degrees > 1e9 * rate * self.masses):
            return None
        array = np.zeros((size, size), order="F")
        array[self.tails, self.heads] = -weights
        np.fill_diagonal(array, degrees)
        return array

    def products(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each edge, the inner product of the two fields' (m, k) differences across it."""
        found = np.empty(len(self.tails))
        _products(self.tails, self.heads, np.ascontiguousarray(first), np.ascontiguousarray(second), found)
        return found


def _fitted(
    graph: _Quotient,
    rates: np.ndarray,
    shapes: np.ndarray,
    lost: np.ndarray,
    loads: Responses | None,
    seed: int,
) -> np.ndarray:
    if len(graph.masses) <= DENSE_SIZE or not graph.sparsity.fills_in:
        weights = _least_squares(graph, rates, shapes, lost, loads)
    else:  # without a factor, the energies of the shapes stand in for their responses
        energies = np.r_[rates, (loads.sources * loads.averages).sum(axis=0) if loads else []]
        weights = _newton_step(
            graph, graph.summed, np.c_[shapes, loads.averages] if loads else shapes, energies
        )
    # The last per cent of the rates would cost as much in the resistances, which the user asked for.
    return weights if loads else _with_rates(graph, weights, rates, shapes, seed)


def _least_squares(
    graph: _Quotient, rates: np.ndarray, shapes: np.ndarray, lost: np.ndarray, loads: Responses | None
) -> np.ndarray:
    """Minimise Σ norms · (responses − targets)² by L-BFGS. The gradient takes one more solve."""
    masses = graph.masses[:, None]
    trust = 1 / (0.02 + np.maximum(lost, 0)) * (rates / rates.max(initial=0) + SHIFT) ** -0.75
    targets, sources, norms = shapes, masses * shapes * rates, masses * trust / trust.sum()
    if loads:
        entries = np.abs(loads.sources).any(axis=1)[:, None]
        sizes = (entries * loads.averages**2).sum(axis=0) * loads.sources.shape[1]
        targets, sources = np.c_[targets, loads.averages], np.c_[sources, loads.sources]
        norms = np.c_[norms, entries / sizes]
    energies, importance = (targets * sources).sum(axis=0), (norms * targets**2).sum(axis=0)
    shift = SHIFT * (energies / (graph.masses @ targets**2)).max()
    sources = sources + shift * masses * targets
    energies = (targets * sources).sum(axis=0)

    # Start from one factor for each component: how much too stiff its responses are.
    stiff = (graph.resolvent(graph.summed, shift)(sources) * sources).sum(axis=0) / energies
    parts, votes = graph.parts, norms * targets**2
    logs, totals = np.bincount(parts, votes @ np.log(stiff)), np.bincount(parts, votes.sum(axis=1))
    start = graph.summed * np.exp(logs / (totals + 1e-9))[parts[graph.tails]]
    # The nearer the summed weights are to right, the less reason there is to move far from them.
    ridge = RIDGE / np.clip(importance @ np.log(stiff) ** 2 / importance.sum() / 0.1, 0.01, 1)
    influence = start * graph.products(targets * (importance / energies), targets)
    scale = (influence + 0.03 * influence.mean() + 1e-300) ** -0.5

    def weights_at(point: np.ndarray) -> np.ndarray:
        return start * np.exp(np.clip(point * scale, -8, 8))

    def misfit(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights = weights_at(point)
        solve = graph.resolvent(weights, shift)
        responses = solve(sources)
        residuals = norms * (responses - targets)
        slopes = -2 * weights * scale * graph.products(solve(residuals), responses)
        return (residuals * (responses - targets)).sum() + ridge * point @ point, slopes + 2 * ridge * point

    steps = MOST_STEPS
    if len(graph.masses) > DENSE_SIZE and (factor := graph.sparsity.cheap_factor):
        work = factor.operations() + 4.0 * factor.offsets[-1] * targets.shape[1] + 100.0 * targets.size
        steps = int(np.clip(WORK / work, LEAST_STEPS, MOST_STEPS))
    return weights_at(_minimised(misfit, np.zeros(len(start)), steps))


def _minimised(
    misfit: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, steps: int
) -> np.ndarray:
    from scipy.optimize import minimize  # a tenth of a second, which a run without a fit need not pay

    values: list[float] = []

    def stop_when_flat(intermediate_result: Any) -> None:
        values.append(intermediate_result.fun)
        if len(values) > 5 and values[-6] - values[-1] < 5 * GAIN * values[-1]:
            raise StopIteration

    options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-14, "gtol": 1e-9}
    return minimize(misfit, start, jac=True, method="L-BFGS-B", callback=stop_when_flat, options=options).x


def _with_rates(
    graph: _Quotient, weights: np.ndarray, rates: np.ndarray, shapes: np.ndarray, seed: int
) -> np.ndarray:
    """The weights after Newton steps towards these slowest rates, taken while they help.

    The modes nearest the span of `shapes` get the rates. Any other that has sunk among them is lifted clear.
    """
    best, least, start, count = weights, np.inf, shapes, len(rates)
    for step in range(NEWTON_STEPS + 1):
        found, start = graph.modes(weights, count + LOOKAHEAD, rates[0], start, seed)
        nearness = (((start * graph.masses[:, None]).T @ shapes) ** 2).sum(axis=1)
        partners = np.sort(np.argsort(-nearness, kind="stable")[:count])
        wanted = np.maximum(found, rates[-1])
        wanted[partners] = rates[: len(partners)]
        if not len(found) or not (misfit := np.sqrt(np.sum(np.log(wanted / found) ** 2) / count)) < least:
            break
        best, stalled, least = weights, misfit > max(least - 0.1, 0.8 * least), misfit
        if misfit < CLOSE or stalled or step == NEWTON_STEPS:
            break
        moved = np.union1d(partners, np.flatnonzero(wanted > found))
        weights = _newton_step(graph, weights, start[:, moved], wanted[moved], found[moved])
    return best


def _newton_step(
    graph: _Quotient,
    weights: np.ndarray,
    shapes: np.ndarray,
    wanted: np.ndarray,
    rates: np.ndarray | None = None,
) -> np.ndarray:
    """The least change of the log-weights that moves the Rayleigh quotients of `shapes` (m, k) to `wanted`.

    ∂ log μ_k / ∂ log w_ab = w_ab (u_k(a) − u_k(b))² / μ_k, and an edge yields to the modes that strain it.
    """
    edges = len(weights)

    def energies(span: slice) -> np.ndarray:
        return weights[span, None] * (shapes[graph.tails[span]] - shapes[graph.heads[span]]) ** 2

    own = summed(lambda span: energies(span).sum(axis=0), edges).clip(1e-300)
    care = (wanted / wanted.max() + SHIFT) ** -1.5  # the slowest modes keep their shapes best
    give = 1 / (weights * graph.products(shapes * (care / own), shapes) + 0.01 * care.sum() / edges)

    def couplings(span: slice) -> np.ndarray:
        slopes = energies(span) / own
        return slopes.T @ (slopes * give[span, None])

    jacobian = summed(couplings, edges)
    jacobian += np.diag(1e-4 * jacobian.diagonal() + 1e-300)
    pulls = np.linalg.solve(jacobian, np.log(wanted / (own if rates is None else rates)))
    return weights * np.exp(np.clip(give * weights * graph.products(shapes * (pulls / own), shapes), -1, 1))


@kernel(fastmath=True)
def _products(tails, heads, first, second, found):  # type: ignore[no-untyped-def]
    for edge in range(len(found)):
        tail, head, total = np.uint32(tails[edge]), np.uint32(heads[edge]), 0.0
        for column in range(first.shape[1]):
            total += (first[tail, column] - first[head, column]) * (
                second[tail, column] - second[head, column]
            )
        found[edge] = total
