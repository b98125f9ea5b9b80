"""Structures of Markov chains (de Lachapelle, Gfeller and De Los Rios, §6.3, for any chain)."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from pydantic import Field, model_validator

from coarsegrain._util.errors import ConfigError, InputError
from coarsegrain._util.run_log import note, recording
from coarsegrain.core import features
from coarsegrain.core.data import Graph, Reduction, System
from coarsegrain.linalg.algebra import averaged, laplacian, plus_diagonal, row_sums, scaled, without_zeros
from coarsegrain.linalg.blocks import Matrix, is_local, map_rows, transposed
from coarsegrain.linalg.closed_classes import TRANSIENT, closed_classes, off_diagonal
from coarsegrain.linalg.components import components
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.markov import memberships
from coarsegrain.markov.balance import LIGHTEST
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.counting import frame_counts
from coarsegrain.markov.stationary import Stationary, long_run, teleported
from coarsegrain.markov.terminal import terminal_sets
from coarsegrain.stages.structure.graphs import Oriented, relative_to_scale
from coarsegrain.stages.structure.state_sets import (
    Observables,
    States,
    Targets,
    is_automatic,
    observable_values,
    require_few,
    state_weights,
    target_sets,
)
from coarsegrain.stages.structure.transitions import check_sums, normalised

REVERSIBLE = 1e-6
"""How far the flux along a link may differ from the flux back. Single precision stays within it."""
UNREACHED = 1e-20
"""The share of the start that is spread over all states, so that each has a positive weight."""
LISTED = 20
"""The heaviest closed classes, this many, are described. There may be thousands."""


class ChainStructure(Oriented):
    """What chains in discrete and in continuous time share."""

    needs = {features.NON_NEGATIVE}
    provides = {features.DIFFUSION, features.CHAIN}
    prefers = {"evaluate": [{"method": "kinetics", "passages": "if-cheap"}]}
    exact_partition = "lumpable"
    blockwise = True
    continuous: ClassVar[bool]

    time_step: float = Field(1.0, gt=0)
    """The length, in `time_unit`, of a trajectory's frame, a matrix's step, or the rates' unit of time."""
    time_unit: str = ""
    """The name of the unit that times are reported in, such as `ns`."""
    start: States | None = None
    """Where the chain starts: a state, a list of states, an attribute, or weights. By default anywhere."""
    targets: Targets | None = None
    """The sets where it ends: a mapping from name to states or attribute, a list of true-or-false
    attributes, one attribute that holds each state's target, or `auto` to find the terminal states. They
    absorb, and never share a group. From `start`, the small chain has the exact chance of reaching each, and
    the exact mean time."""
    observables: Observables | None = None
    """Values of the states, such as rewards, whose expected values from `start` are kept over time: node
    attributes or arrays, in a list or in a mapping from name."""

    def build(self, graph: Graph) -> System:
        start, targets, observables = None, {}, {}
        if self.start is not None:
            with _naming("start"):
                start = state_weights(graph, self.start)
            start = start / start.sum()
        if self.observables is not None:
            with _naming("observables"):
                observables = observable_values(graph, self.observables)
        if is_automatic(graph, self.targets):
            targets = self._terminal_states(graph)
        elif self.targets is not None:
            with _naming("targets"):
                targets = target_sets(graph, self.targets)
        return replace(self._built(graph, start, targets), observables=observables)

    def runs_on_blocks(self) -> bool:
        return self.targets is None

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
        system, modes, partition = reduction.system, reduction.geometry.modes, reduction.partition
        has_room = modes and partition.size <= min(len(modes.values) + 1, memberships.MOST_DENSE_GROUPS)
        if modes and has_room and system.classes is None:
            return memberships.by_modes(partition.labels, modes, system.weights)
        return memberships.by_steps(partition.labels, system.matrix) if is_local(system.matrix) else None

    def _pencil(self, stiffness: Matrix, weights: np.ndarray, hermitian: bool) -> Pencil:
        if self.continuous:
            return Pencil(stiffness, weights, hermitian, "smallest", conserving=True, sign=-1)
        return Pencil(stiffness, weights, hermitian, "modulus", conserving=True, origin=1, sign=-1)

    def _built(self, graph: Graph, start: np.ndarray | None, targets: Mapping[str, np.ndarray]) -> System:
        """`start` (n,) is a distribution, and each of the `targets` (n,) is True on its states."""
        raise NotImplementedError

    def _terminal_states(self, graph: Graph) -> dict[str, np.ndarray]:
        with recording():  # what there is to note of the chain is noted once it has its targets
            free = self._built(graph, None, {})
        classes = np.zeros(graph.size, int) if free.classes is None else free.classes
        sets = terminal_sets(free.flux, free.masses, classes)
        with _naming("targets"):
            require_few(graph, len(sets))
        if len(sets) == 1:
            note("The chain has only one terminal state, so all states have the same fate.")
        states = np.arange(graph.size)
        return {f"terminal_{place + 1}": np.isin(states, each) for place, each in enumerate(sets)}

    def _system(
        self,
        graph: Graph,
        matrix: Matrix,
        turned: bool,
        shape: np.ndarray | None,
        start: np.ndarray | None,
        targets: Mapping[str, np.ndarray],
    ) -> System:
        """`shape` is the stationary distribution, up to a factor on each class, where symmetry gives it."""
        stiffness, shape = laplacian(matrix), None if targets else shape
        classes = closed_classes(stiffness) if shape is None else components(stiffness, symmetric=True)
        origins = start
        if start is None and graph.trajectories and classes.any():
            origins = frame_counts(graph.trajectories, graph.size)
        spread = None if origins is None else origins / origins.sum() + UNREACHED / graph.size
        run = long_run(stiffness, classes, shape, spread)
        flux = scaled(off_diagonal(matrix) if self.continuous else matrix, run.masses)
        hermitian = shape is not None and run.masses.min() > LIGHTEST  # raised masses unbalance their links
        if not run.masses.all():
            flux = without_zeros(flux)
        elif not hermitian:
            back = transposed(flux)
            if hermitian := all(map_rows(flux, _is_close, by_row=[back])):
                flux = averaged(flux, back)
        weighted, factor = laplacian(flux) if hermitian else scaled(stiffness, run.weights), run.factor
        pencil = self._pencil(weighted, run.weights, hermitian)
        if factor and not hermitian:
            pencil.adopt(factor.rescaled(run.weights))
        if classes.any() and not targets:
            origin = "a uniform start" if origins is None else "the frames" if start is None else "the start"
            note(_reducibility(classes, origin))
        system = System(
            graph, self, matrix, pencil, flux, run.masses, classes if classes.any() else None, turned
        )
        return _with_fates(self._described(system, classes, run, start), targets)

    def _described(
        self, system: System, classes: np.ndarray, run: Stationary, start: np.ndarray | None
    ) -> System:
        graph = system.graph
        if faint := np.count_nonzero(run.masses == LIGHTEST):
            note(
                f"{faint:,} stationary masses are too small for double precision and were set to {LIGHTEST}."
            )
        plain = "time units" if graph.kind == "rates" else "steps" if graph.lag == 1 else "frames"
        step, unit = (
            self.time_step * graph.lag,
            self.time_unit or (plain if self.time_step == 1 else "time units"),
        )
        details = {
            "reversible": system.pencil.hermitian or (run.method == "detailed balance" and run.masses.all()),
            "stationary_method": run.method,
            "step": step,
            "time_unit": unit,
            **_class_details(graph, classes, run),
        }
        return replace(system, details=details, time_step=step, time_unit=unit, start=start)


class Stochastic(ChainStructure):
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

    @model_validator(mode="after")
    def _ends_or_restarts(self) -> Self:
        if self.teleport and self.targets is not None:
            raise ConfigError("a walk that teleports never ends; give only one of teleport and targets")
        return self

    def _built(self, graph: Graph, start: np.ndarray | None, targets: Mapping[str, np.ndarray]) -> System:
        weights, turned = self.row_form(graph)
        if graph.kind == "rates":
            weights = off_diagonal(weights)
            note("The rates were read as their jump chain; `structure: generator` keeps the waiting times.")
        check_sums(graph, weights, turned)
        if self.symmetrize:
            weights = _symmetrised(weights)
        if self.teleport:
            return self._teleporting(graph, weights, turned, start)
        matrix, totals = normalised(graph, weights, targets)
        shape = totals if self.symmetrize or not graph.directed else None
        return self._system(graph, matrix, turned, shape, start, targets)

    def _teleporting(self, graph: Graph, weights: Matrix, turned: bool, start: np.ndarray | None) -> System:
        """The jumps are a term of rank one, which `Pencil.jumps` holds."""
        totals, uniform = row_sums(weights), np.full(graph.size, 1 / graph.size)
        jumps = np.where(totals > 0, self.teleport, 1.0)
        matrix = scaled(weights, (1 - jumps) / np.where(totals > 0, totals, 1))
        stiffness = plus_diagonal(laplacian(matrix), jumps)
        run = teleported(stiffness, jumps)
        pencil = self._pencil(scaled(stiffness, run.masses), run.masses, hermitian=False)
        pencil = replace(pencil, jumps=(run.masses * jumps, uniform))
        system = System(graph, self, matrix, pencil, scaled(matrix, run.masses), run.masses, None, turned)
        return self._described(system, np.zeros(graph.size, int), run, start)


class Generator(ChainStructure):
    """A Markov chain in continuous time: M = Q, the weights as rates, with rows that sum to 0.

    Groups average by stationary mass, which keeps the stationary distribution exactly. The leading
    modes are the slowest. Transitions and counts give Q = P − I.
    """

    name = "generator"
    continuous = True

    def _built(self, graph: Graph, start: np.ndarray | None, targets: Mapping[str, np.ndarray]) -> System:
        rates, turned = self.row_form(graph)
        shape = np.ones(graph.size)
        if graph.kind in ("transitions", "counts"):
            check_sums(graph, rates, turned)
            rates, shape = normalised(graph, rates, targets)
        elif targets:
            rates = without_zeros(scaled(rates, 1 - sum(targets.values(), np.zeros(graph.size))))
        matrix = scaled(laplacian(rates), -np.ones(graph.size))
        return self._system(graph, matrix, turned, None if graph.directed else shape, start, targets)


@contextmanager
def _naming(option: str) -> Iterator[None]:
    try:
        yield
    except InputError as fault:
        raise InputError(f"structure.{option}: {fault}") from None


def _with_fates(system: System, targets: Mapping[str, np.ndarray]) -> System:
    """Each target becomes one class, and all other closed classes another."""
    if not targets:
        return system
    chain, marks = Chain(system.pencil), np.column_stack(list(targets.values()))
    classes = np.where(
        marks.any(axis=1), marks.argmax(axis=1), np.where(chain.transient, TRANSIENT, len(targets))
    )
    return replace(system, classes=classes, fates=dict(zip(targets, chain.fates(marks).T, strict=True)))


def _reducibility(classes: np.ndarray, origin: str) -> str:
    sizes = np.bincount(classes + 1)
    return (
        f"The chain is reducible. Closed classes: {len(sizes) - 1:,} (absorbing states: "
        f"{np.count_nonzero(sizes[1:] == 1):,}); transient states: {sizes[0]:,}. Its stationary "
        f"distribution is the one reached from {origin}; `load.restrict` can keep the largest class alone."
    )


def _class_details(graph: Graph, classes: np.ndarray, run: Stationary) -> dict[str, Any]:
    recurrent = classes != TRANSIENT
    sizes, masses = np.bincount(classes[recurrent]), np.bincount(classes[recurrent], run.masses[recurrent])
    transient, absorbing = int(np.count_nonzero(~recurrent)), int(np.count_nonzero(sizes == 1))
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


def _symmetrised(matrix: Matrix) -> Matrix:
    return averaged(matrix, transposed(matrix))


def _is_close(block: sp.csr_array, start: int, other: sp.csr_array) -> bool:
    if not np.array_equal(block.indptr, other.indptr):
        return False
    block, other = (each if each.has_sorted_indices else each.sorted_indices() for each in (block, other))
    return np.array_equal(block.indices, other.indices) and np.allclose(block.data, other.data, REVERSIBLE, 0)
