"""The rules that groups must obey, enforced around any partitioner."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from coarsegrain._util.errors import InputError, SizeError
from coarsegrain._util.plain import beside
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.blame import title
from coarsegrain.core.component import Options
from coarsegrain.core.contracts import prepared, regrouped
from coarsegrain.core.data import Geometry, Partition, Quotas, System, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.io import NodeValues, node_indices, node_labels
from coarsegrain.linalg.algebra import crossed, of_groups, renumbered
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.sharing import shared_by_origin
from coarsegrain.multilevel.balancing import fewest_groups
from coarsegrain.stages.partition import allocation
from coarsegrain.stages.partition.allocation import Allocation
from coarsegrain.stages.partition.mending import merged_down, split_up, under_cap

RETRIES = 4
FEW_ISOLATED = 0.05


class Constraints(Options):
    """Rules for the groups. They hold with every partitioner."""

    alone: tuple[int | str, ...] = ()
    """Nodes, by name, that each stay a group of their own."""
    within: NodeValues | None = None
    """A node attribute, or a value for each node. No group holds two different values."""
    max_share: float | None = Field(None, gt=0, le=1)
    """The largest share of the nodes in one group. Only `energy` has a default, for a graph and a given
    size: 5% of the nodes or 10 times the mean group, whichever is more. 1 lifts it."""


def prepare(
    partitioner: Partitioner,
    system: System,
    geometry: Geometry,
    constraints: Constraints,
    seed: int,
    tolerance: float | None,
) -> Callable[[int], Partition]:
    """A function from a size to a partition that obeys the constraints. Size 0 is the partitioner's own.

    Unless a `tolerance` is searched for, the sizes must come largest first.
    """
    sized = tolerance is None
    share: float | Literal["auto"] = (
        "auto" if partitioner.balances and sized and not _is_chain(system) else 1.0
    )
    with _naming("alone"):
        alone = np.unique(node_indices(system.graph, constraints.alone)) if constraints.alone else None
    classes = _hard_classes(partitioner, system, constraints, alone)
    task = Task(system, geometry, seed, classes, constraints.max_share or share, tolerance)
    split = _Enforcer(partitioner, task)

    def noted(size: int) -> Partition:
        partition, finer = split(size), split.task.finer
        if finer is not None and crossed(finer, partition.labels).max() > finer.max():
            note(f"At size {size:,} the cap or the components keep the levels from being nested.")
        if sized and geometry.modes and geometry.modes.trivial and 1 < size <= len(geometry.modes.rates):
            note(
                f"Size {size:,} has no room for all {len(geometry.modes.rates)} preserved modes; "
                f"a geometry.count below {size:,} gives it a finite error."
            )
        if sized and partitioner.nests:
            split.task, split.splits = replace(task, finer=partition.labels), {}
        if partition.size < size:
            note(
                f"{partition.size:,} groups came back instead of {size:,}: {title(partitioner)} "
                "found no more that it could tell apart."
            )
        return replace(partition, alone=alone)

    return noted


def _is_chain(system: System) -> bool:
    """A chain's classes are its closed ones, and -1 for transient states."""
    return features.CHAIN in system.structure.provided()


@contextmanager
def _naming(option: str) -> Iterator[None]:
    try:
        yield
    except InputError as fault:
        raise InputError(f"constraints.{option}: {fault}") from None


def _hard_classes(
    partitioner: Partitioner, system: System, constraints: Constraints, alone: np.ndarray | None
) -> np.ndarray | None:
    """(n,) the classes that never mix, or None if there is only one."""
    graph, classes = system.graph, system.classes
    if classes is not None and _is_chain(system) and not system.fates:
        classes = None if partitioner.verbatim else classes < 0
    classes = None if classes is None else renumbered(classes)
    if graph.sides is not None:
        classes = crossed(classes, graph.sides)
    if constraints.within is not None:
        with _naming("within"):
            classes = crossed(classes, node_labels(graph, constraints.within)[0])
    if alone is not None:
        marks = np.zeros(graph.size, np.int64)
        marks[alone] = 1 + alone
        classes = crossed(classes, marks)
    return classes if classes is not None and classes.any() else None


def _parts(partitioner: Partitioner, task: Task) -> tuple[np.ndarray | None, np.ndarray | None]:
    """(n,) the parts that stay apart if the size allows, and their claims on it. Closed classes have none."""
    system, graph = task.system, task.system.graph
    if partitioner.verbatim or system.fates or graph.kind == "matrix":
        return None, None
    if _is_chain(system) and (graph.directed or graph.kind != "graph"):
        return system.classes, None
    parts = system.pencil.components
    if not parts.any():
        return None, None
    claims = np.ones(len(parts))
    if graph.directed and not partitioner.meets_quotas:
        # Nodes without links all play one role, and a few of them deserve no group for it.
        nodes = np.bincount(parts)
        isolated = nodes[parts] == 1
        parts = renumbered(
            np.where(isolated, -1 if isolated.mean() > FEW_ISOLATED else nodes.argmax(), parts)
        )
        claims[isolated] = 1 / len(parts)
    return (parts, np.bincount(parts, claims)) if parts.any() else (None, None)


class _Enforcer:
    """Shares a size among the parts, runs the partitioner, and mends what it mixes or overfills."""

    def __init__(self, partitioner: Partitioner, task: Task) -> None:
        self.partitioner, self.task = partitioner, task
        self.parts, self.claims = _parts(partitioner, task)
        self.closed = self.claims is None
        self.splits: dict[bytes | None, Callable[[int], Partition]] = {}
        self.gives_centres = False
        modes = task.geometry.modes
        self.carriers = None
        """For each component, whether the geometry tells its nodes apart; None if that holds for all."""
        if self.parts is not None and not self.closed and modes is not None:
            self.carriers = allocation.carriers(self.parts, modes.vectors, task.system.weights)

    def __call__(self, size: int) -> Partition:
        task = self.task
        hard = np.zeros(task.system.graph.size, np.int64) if task.classes is None else task.classes
        cap = len(hard) if task.max_share == "auto" else task.cap(size)
        self._require_room(size, hard, cap)
        if self.parts is None or not size or (self.partitioner.sets_size() and self.carriers is not None):
            cells = task.classes if self.parts is None or not self.closed else crossed(hard, self.parts)
            partition = self._separated(replace(task, classes=cells), size)
        else:
            shares = self._allocated(hard, size, cap)
            partition = self._by_quota(shares)
            cells = shares.cells
        labels = partition.labels
        if cap < len(hard) and np.bincount(labels).max() > cap:
            if self.partitioner.verbatim:
                raise InputError(f"constraints.max_share: {title(self.partitioner)} has a larger group")
            self._require_room(size or partition.size, hard, cap)
            cells = (
                cells
                if cells is not None
                and fewest_groups(np.bincount(cells), cap).sum() <= (size or partition.size)
                else hard
            )
            partition = regrouped(partition, under_cap(task, labels, cells, size or partition.size), cells)
        if self.gives_centres and partition.centres is None:
            partition = replace(partition, centres=task.geometry.centres(partition.labels))
        return partition if self.parts is None else self._with_sharing(partition)

    def _require_room(self, size: int, classes: np.ndarray, cap: int) -> None:
        if 0 < size < (least := int(classes.max()) + 1):
            raise SizeError(
                f"the nodes fall into {least:,} classes that may not share a group (by `alone`, `within` "
                f"or the structure), so the size must be at least {least:,}, not {size:,}",
                least,
            )
        if cap < len(classes) and 0 < size < (least := int(fewest_groups(np.bincount(classes), cap).sum())):
            raise SizeError(
                f"constraints.max_share {self.task.max_share:g} allows {cap:,} nodes in a group, "
                f"so the size must be at least {least:,}, not {size:,}",
                least,
            )

    def _allocated(self, hard: np.ndarray, size: int, cap: int) -> Allocation:
        assert self.parts is not None
        if self.claims is None:
            return allocation.among_closed_classes(self.parts, hard, size)
        claims = self.claims
        if self.task.tolerance and self.carriers is not None and self.carriers.any():
            # The size is there to keep the modes, so it goes to the components that carry them.
            claims = np.where(
                self.carriers, np.sqrt(claims * claims[self.carriers].max()), claims / len(hard)
            )
        mingling = self.carriers is None and not self.partitioner.meets_quotas
        return allocation.among_components(self.parts, hard, size, cap, claims, mingling)

    def _by_quota(self, shares: Allocation) -> Partition:
        """The groups of all parts."""
        assert self.parts is not None
        task, quotas, cells = self.task, shares.quotas, shares.cells
        labels, parts = cells.copy(), quotas.parts
        free = np.bincount(of_groups(parts, cells)) < quotas.groups
        pool = np.flatnonzero(shares.pooled)
        if len(pool) and (self.closed or self.carriers is not None or self.partitioner.meets_quotas):
            free[parts[pool[0]]] = False
            labels[pool] = labels.max() + 1 + self._pooled(pool, cells[pool], quotas.groups[parts[pool[0]]])
        if self.carriers is not None and not self.partitioner.meets_quotas:
            free &= np.bincount(parts, self.carriers[self.parts]) > 0
        # A partitioner that keeps classes takes the parts that carry modes in turn.
        in_turn = (
            self.carriers is not None and self.partitioner.keeps_classes and not self.partitioner.meets_quotas
        )
        found = Partition(labels)
        for turn in (np.arange(len(free)) == part for part in np.flatnonzero(free)) if in_turn else [free]:
            if turn.any():
                found = self._of_parts(turn, shares)
                labels = np.where(turn[parts], labels.max() + 1 + found.labels, labels)
        labels = merged_down(task, renumbered(labels), cells, quotas)
        if len(free) > 1 and not self.closed:
            labels = split_up(task, labels, quotas)
        return regrouped(found, labels, cells)

    def _pooled(self, pool: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
        """Groups for the nodes of the components or closed classes that share them."""
        assert self.parts is not None
        units = crossed(classes, self.parts[pool])
        if self.task.finer is not None and (nested := of_groups(self.task.finer[pool], units)[units]).any():
            units = nested if crossed(classes, nested).max() + 1 >= size else units
        system = self.task.system
        if self.closed and self.parts.min() < 0 and sp.issparse(system.pencil.matrix):
            classes = shared_by_origin(Chain(system.pencil), units, classes, size, self.task.seed)
        weights = system.masses[pool] if self.closed else np.ones(len(pool))
        return allocation.pooled_groups(units, classes, weights, size)

    def _of_parts(self, chosen: np.ndarray, shares: Allocation) -> Partition:
        """The partitioner's groups for the chosen parts. Its labels on the other nodes mean nothing."""
        parts, groups = shares.quotas.parts, shares.quotas.groups
        settled, size = ~chosen[parts], int(groups[chosen].sum())
        quotas = Quotas(np.where(chosen, np.cumsum(chosen) - 1, -1)[parts], groups[chosen])
        task = replace(
            self.task, classes=shares.cells, quotas=quotas if self.partitioner.meets_quotas else None
        )
        if settled.any():
            classes = renumbered(np.where(settled, 0, shares.cells + 1))
            task = replace(task, classes=classes, settled=settled, settled_groups=int(groups[~chosen].sum()))
        return self._separated(task, size + int(settled.any()), merging=chosen.sum() == 1)

    def _separated(self, task: Task, size: int, merging: bool = True) -> Partition:
        """The partitioner's groups, none across `task.classes`. With `merging`, at most `size` of them."""
        keeps, classes = self.partitioner.keeps_classes, task.classes
        if classes is not None and not classes.any():
            task, classes = replace(task, classes=None), None
        key = None
        if keeps:  # what it prepared holds only for this task
            key = repr((task.settled_groups, task.quotas and size)).encode() + np.asarray(classes).tobytes()
        if key not in self.splits:
            self.splits = {key: prepared(self.partitioner, task if keeps else self.task)}

        def split(size: int) -> Partition:
            partition = self.splits[key](size)
            self.gives_centres = partition.centres is not None
            return partition

        if classes is None:
            return split(size)
        asked = size - int(task.settled is not None and not keeps)
        for _ in range(RETRIES):
            partition = split(asked)
            pieces = crossed(classes, partition.labels)
            if task.settled is not None:
                pieces = renumbered(np.where(task.settled, 0, pieces + 1))
            missing = size - int(pieces.max()) - 1
            # Groups spent on settled nodes are gone, so ask for as many more.
            if missing <= 0 or partition.size < asked or asked == len(pieces):
                break
            asked = min(asked + 2 * missing, len(pieces))
        if size and merging:
            pieces = merged_down(task, pieces, classes, size)
        elif not size and (extra := int(pieces.max()) + 1 - partition.size) > 0:
            note(f"Groups that mixed classes which must stay apart were split, which adds {extra:,}.")
        return regrouped(partition, pieces, classes)

    def _with_sharing(self, partition: Partition) -> Partition:
        assert self.parts is not None
        inside = self.parts >= 0
        shared, lost = allocation.sharing(self.parts[inside], partition.labels[inside])
        if lost:
            whole = f"{self.parts.max() + 1:,} {'closed classes' if self.closed else 'components'}"
            note(
                f"At size {partition.size:,}, {shared:,} of the {whole} share groups, "
                f"which loses {lost:,} zero mode{'s' * (lost > 1)}."
            )
        return replace(
            partition, details=beside({"pooled": shared, "zero_modes_lost": lost}, partition.details)
        )
