"""Structures of Markov chains (de Lachapelle, Gfeller and De Los Rios, §6.3, for any chain)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Graph, Reduction, System
from coarsegrain.core.registry import hookimpl
from coarsegrain.core.stages import Structure
from coarsegrain.linalg.algebra import averaged, laplacian, plus_diagonal, row_sums, scaled, without_zeros
from coarsegrain.linalg.blocks import Matrix, map_rows, transposed
from coarsegrain.linalg.closed_classes import TRANSIENT, closed_classes, off_diagonal
from coarsegrain.linalg.components import components
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.markov.balance import LIGHTEST
from coarsegrain.markov.memberships import soft_memberships
from coarsegrain.markov.stationary import Stationary, long_run, teleported, without_faint_drift
from coarsegrain.stages.structure.graphs import Oriented, relative_to_scale

ROUNDED_ROW_SUM = 5e-3
"""How far from 1 a row of probabilities may sum. Three saved decimals stay within it."""
REVERSIBLE = 1e-6
"""How far the flux along a link may differ from the flux back. Single precision stays within it."""
LISTED = 20


class Chain(Oriented):
    """What chains in discrete and in continuous time share."""

    needs = {features.NON_NEGATIVE}
    provides = {features.DIFFUSION, features.CHAIN}
    prefers = {
        "geometry": ["eigen"],
        "partition": ["metastable"],
        "reduce": ["calibrated"],
        "evaluate": [{"method": "kinetics", "passages": "if-cheap"}],
    }
    blockwise = True
    continuous: ClassVar[bool]

    time_step: float = Field(1.0, gt=0)
    """The length, in `time_unit`, of a trajectory's frame, a matrix's step, or the rates' unit of time."""
    time_unit: str = ""
    """The name of the unit that times are reported in, such as `ns`."""

    def pencil(self, matrix: Matrix, weights: np.ndarray, hermitian: bool) -> Pencil:
        flux = scaled(matrix, weights)
        return self._pencil(laplacian(_symmetrised(flux) if hermitian else flux), weights, hermitian)

    def violations(self, reduction: Reduction) -> Mapping[str, float]:
        reduced, total = reduction.matrix, 0 if self.continuous else 1
        masses = np.bincount(reduction.partition.labels, reduction.system.masses)
        signed = off_diagonal(reduced) if self.continuous else reduced
        excesses = {
            f"rows sum to {total}": np.abs(reduced.sum(axis=1) - total).max(),
            "no negative transition": -signed.data.real.min(initial=0),
            "stationary distribution kept": np.abs(masses @ reduced - total * masses).max(),
        }
        return {rule: relative_to_scale(excess, reduced) for rule, excess in excesses.items()}

    def soft_memberships(self, reduction: Reduction) -> sp.csr_array | None:
        return soft_memberships(reduction)

    def _pencil(self, stiffness: Matrix, weights: np.ndarray, hermitian: bool) -> Pencil:
        if self.continuous:
            return Pencil(stiffness, weights, hermitian, "smallest", conserving=True, sign=-1)
        return Pencil(stiffness, weights, hermitian, "modulus", conserving=True, origin=1, sign=-1)

    def _system(self, graph: Graph, matrix: Matrix, turned: bool, shape: np.ndarray | None) -> System:
        """`shape` is the stationary distribution, up to a factor on each class, where symmetry gives it."""
        stiffness = laplacian(matrix)
        classes = closed_classes(stiffness) if shape is None else components(stiffness, symmetric=True)
        run = long_run(stiffness, classes, shape)
        flux = scaled(off_diagonal(matrix) if self.continuous else matrix, run.masses)
        hermitian = shape is not None
        if not run.masses.all():
            flux = without_zeros(flux)
        elif not hermitian:
            back = transposed(flux)
            if hermitian := all(map_rows(flux, _is_close, by_row=[back])):
                flux = averaged(flux, back)
        weighted, factor = laplacian(flux) if hermitian else scaled(stiffness, run.weights), run.factor
        if not hermitian and (run.masses == LIGHTEST).any() and sp.issparse(weighted):
            note("The eigenvalues and kinetics leave out what happens among the states of least mass.")
            weighted = laplacian(without_faint_drift(-off_diagonal(weighted), run, classes))
            hermitian, factor = run.method == "detailed balance", None
        pencil = self._pencil(weighted, run.weights, hermitian)
        if factor and not hermitian:
            pencil.adopt(factor.rescaled(run.weights))
        details = self._details(graph, classes, run, hermitian)
        kept_apart = classes if classes.any() else None
        return System(graph, self, matrix, pencil, flux, run.masses, kept_apart, turned, details)

    def _details(
        self, graph: Graph, classes: np.ndarray, run: Stationary, reversible: bool
    ) -> dict[str, Any]:
        if faint := np.count_nonzero(run.masses == LIGHTEST):
            note(
                f"{faint:,} stationary masses are too small for double precision and were set to {LIGHTEST}."
            )
        plain = "time units" if graph.kind == "rates" else "steps" if graph.lag == 1 else "frames"
        return {
            "reversible": reversible,
            "stationary_method": run.method,
            "step": self.time_step * graph.lag,
            "time_unit": self.time_unit or (plain if self.time_step == 1 else "time units"),
            **_class_details(graph, classes, run),
        }


class Stochastic(Chain):
    """A Markov chain in discrete time: M = P, the weights with each row scaled to sum to 1.

    Groups average by stationary mass, which keeps the stationary distribution exactly. The leading
    modes are those of largest modulus. A state with no way out is absorbing.
    """

    name = "stochastic"
    continuous = False

    symmetrize: bool = False
    """Count each transition in both directions, which makes a chain estimated from counts reversible."""
    teleport: float = Field(0.0, ge=0, lt=1)
    """The chance, at each step, of a jump to a uniformly drawn state, as in PageRank (0.15). A state with
    no way out then always jumps."""

    def build(self, graph: Graph) -> System:
        weights, turned = self.row_form(graph)
        if graph.kind == "rates":
            weights = off_diagonal(weights)
            note("The rates were read as their jump chain; `structure: generator` keeps the waiting times.")
        _check_sums(graph, weights, turned)
        if self.symmetrize:
            weights = _symmetrised(weights)
        if self.teleport:
            return self._teleporting(graph, weights, turned)
        matrix, totals = _normalised(graph, weights)
        return self._system(graph, matrix, turned, totals if self.symmetrize or not graph.directed else None)

    def _teleporting(self, graph: Graph, weights: Matrix, turned: bool) -> System:
        """The jumps are a term of rank one, which `Pencil.jumps` holds."""
        totals, uniform = row_sums(weights), np.full(graph.size, 1 / graph.size)
        jumps = np.where(totals > 0, self.teleport, 1.0)
        matrix = scaled(weights, (1 - jumps) / np.where(totals > 0, totals, 1))
        stiffness = plus_diagonal(laplacian(matrix), jumps)
        run = teleported(stiffness, jumps)
        pencil = self._pencil(scaled(stiffness, run.masses), run.masses, hermitian=False)
        pencil = replace(pencil, jumps=(run.masses * jumps, uniform))
        details = self._details(graph, np.zeros(graph.size, int), run, reversible=False)
        return System(
            graph, self, matrix, pencil, scaled(matrix, run.masses), run.masses, None, turned, details
        )


class Generator(Chain):
    """A Markov chain in continuous time: M = Q, the weights as rates, with rows that sum to 0.

    Groups average by stationary mass, which keeps the stationary distribution exactly. The leading
    modes are the slowest. Transitions and counts give Q = P − I.
    """

    name = "generator"
    continuous = True

    def build(self, graph: Graph) -> System:
        rates, turned = self.row_form(graph)
        shape = np.ones(graph.size)
        if graph.kind in ("transitions", "counts"):
            _check_sums(graph, rates, turned)
            rates, shape = _normalised(graph, rates)
        matrix = scaled(laplacian(rates), -np.ones(graph.size))
        return self._system(graph, matrix, turned, None if graph.directed else shape)


def _check_sums(graph: Graph, weights: Matrix, turned: bool) -> None:
    """Probabilities must sum to 1 up to rounding, unless states were left out."""
    if graph.kind != "transitions" or len(graph.left_out):
        return
    totals, line = row_sums(weights), "column" if turned else "row"
    errors = np.where(totals > 0, np.abs(totals - 1), 0)
    if errors.max() > ROUNDED_ROW_SUM:
        worst = errors.argmax()
        raise InputError(
            f"{line} {graph.nodes[worst]} of the transition matrix sums to {totals[worst]:.6g}, not 1; "
            f"mend it, or set `load.kind: counts` to scale every {line} to 1"
        )
    if errors.max() > 1e-12:
        note(f"The {line}s summed to 1 only within {errors.max():.1g}, and were renormalised.")


def _normalised(graph: Graph, weights: Matrix) -> tuple[Matrix, np.ndarray]:
    """P, and the row sums that it was divided by. An empty row becomes absorbing."""
    totals = row_sums(weights)
    dangling = totals == 0
    if dangling.any():
        note(
            f"States with no way out were made absorbing: {_named(graph, dangling)}. "
            "`structure.teleport` lets the walk restart from them instead."
        )
        weights, totals = plus_diagonal(weights, dangling.astype(float)), totals + dangling
    return scaled(weights, 1 / totals), totals


def _class_details(graph: Graph, classes: np.ndarray, run: Stationary) -> dict[str, Any]:
    recurrent = classes != TRANSIENT
    sizes, masses = np.bincount(classes[recurrent]), np.bincount(classes[recurrent], run.masses[recurrent])
    transient, absorbing = int(np.count_nonzero(~recurrent)), int(np.count_nonzero(sizes == 1))
    if classes.any():
        note(
            f"The chain is reducible. Closed classes: {len(sizes):,} (absorbing states: {absorbing:,}); "
            f"transient states: {transient:,}. Its stationary distribution is the one reached from a "
            "uniform start; `load.restrict` can keep the largest class alone."
        )
    heaviest = [
        {
            "states": int(sizes[each]),
            "mass": masses[each],
            "first": str(graph.nodes[np.argmax(classes == each)]),
        }
        for each in np.argsort(-masses, kind="stable")[:LISTED]
    ]
    return {
        "closed_classes": len(sizes),
        "absorbing_states": absorbing,
        "transient_states": transient,
        "heaviest_classes": heaviest,
    }


def _named(graph: Graph, states: np.ndarray) -> str:
    names = graph.nodes[states]
    return ", ".join(map(str, names[:5])) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _symmetrised(matrix: Matrix) -> Matrix:
    return averaged(matrix, transposed(matrix))


def _is_close(block: sp.csr_array, start: int, other: sp.csr_array) -> bool:
    if not np.array_equal(block.indptr, other.indptr):
        return False
    block, other = (each if each.has_sorted_indices else each.sorted_indices() for each in (block, other))
    return np.array_equal(block.indices, other.indices) and np.allclose(block.data, other.data, REVERSIBLE, 0)


@hookimpl
def coarsegrain_structures() -> list[type[Structure]]:
    return [Stochastic, Generator]
