"""The rules that groups must obey, enforced around any partitioner."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from coarsegrain._util.errors import InputError, SizeError
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.component import Options
from coarsegrain.core.contracts import prepared, regrouped, title
from coarsegrain.core.data import Geometry, Partition, System, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.io import NodeValues, node_indices, node_values
from coarsegrain.linalg.algebra import renumbered
from coarsegrain.linalg.components import components
from coarsegrain.stages.partition.allocation import ConstrainedTask, Parts, Plan, carriers, crossed
from coarsegrain.stages.partition.ward import merged_down

RETRIES = 4


class Constraints(Options):
    """Rules for the groups. `alone` and `within` hold with every partitioner."""

    alone: tuple[int | str, ...] = ()
    """Nodes, by name, that each stay a group of their own."""
    within: NodeValues | None = None
    """A node attribute, or a value for each node. No group holds two different values."""
    max_share: float | None = Field(None, gt=0, le=1)
    """The largest share of the nodes that `energy` puts in one group; 1 lifts the cap. By default, for a
    graph and a given size: 5% of the nodes or 10 times the mean group, whichever is more."""


def prepare(
    partitioner: Partitioner,
    system: System,
    geometry: Geometry,
    constraints: Constraints,
    seed: int,
    balanced: bool,
) -> Callable[[int], Partition]:
    """A function from a size to a partition that obeys the constraints. Size 0 is the partitioner's own.

    `balanced` is False in a search. Otherwise the sizes must come largest first.
    """
    share: float | Literal["auto"] = 1.0
    if getattr(partitioner, "balances", False):
        share = constraints.max_share or ("auto" if balanced and not _is_chain(system) else 1.0)
    elif constraints.max_share not in (None, 1):
        note(f"constraints.max_share has no effect on {title(partitioner)}, which does not balance groups.")
    task = ConstrainedTask(system, geometry, seed, _hard_classes(system, constraints), share)
    split = _Enforcer(partitioner, task)

    def noted(size: int) -> Partition:
        partition, finer = split(size), split.task.finer
        if finer is not None and crossed(finer, partition.labels).max() > finer.max():
            note(f"At size {size:,} the cap or the components keep the levels from being nested.")
        if balanced and geometry.modes and geometry.modes.trivial and 1 < size <= len(geometry.modes.rates):
            note(
                f"Size {size:,} has no room for all {len(geometry.modes.rates)} preserved modes; "
                f"a geometry.count below {size:,} gives it a finite error."
            )
        if balanced and getattr(partitioner, "nests", False):
            split.task, split.splits = replace(task, finer=partition.labels), {}
        if partition.size < size:
            note(
                f"{partition.size:,} groups came back instead of {size:,}: {title(partitioner)} "
                "found no more that it could tell apart."
            )
        return partition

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


def _hard_classes(system: System, constraints: Constraints) -> np.ndarray | None:
    """(n,) the classes that never mix, or None if there is only one."""
    graph = system.graph
    classes = system.classes
    if classes is not None:
        classes = renumbered(classes < 0 if _is_chain(system) else classes)
    if constraints.within is not None:
        with _naming("within"):
            values = node_values(graph, constraints.within)
        text = values.astype(str) if values.dtype == object else values
        classes = crossed(classes, np.unique(text, return_inverse=True)[1])
    if constraints.alone:
        marks = np.zeros(graph.size, np.int64)
        with _naming("alone"):
            chosen = node_indices(graph, constraints.alone)
        marks[chosen] = 1 + chosen
        classes = crossed(classes, marks)
    return classes if classes is not None and classes.any() else None


def _parts(partitioner: Partitioner, task: Task) -> tuple[Parts | None, str]:
    """The parts that stay apart as far as the size allows, and what to call them."""
    system, modes = task.system, task.geometry.modes
    if getattr(partitioner, "verbatim", False):
        return None, ""
    if system.classes is not None and _is_chain(system):
        closed = system.classes
        return Parts(closed, np.ones(closed.max() + 1, bool), system.masses, task.classes), "closed classes"
    if modes is None or modes.trivial < 2 or not system.pencil.conserving or partitioner.sets_size():
        return None, ""
    parts = components(system.pencil.matrix)
    return Parts(
        parts, carriers(parts, modes.vectors, system.weights), system.masses, task.classes
    ), "components"


class _Enforcer:
    """Shares a size among the parts, runs the partitioner on the rest, and mends what it mixes."""

    def __init__(self, partitioner: Partitioner, task: ConstrainedTask) -> None:
        self.partitioner, self.task = partitioner, task
        self.parts, self.noun = _parts(partitioner, task)
        self.splits: dict[Plan | None, Callable[[int], Partition]] = {}

    def __call__(self, size: int) -> Partition:
        parts, task = self.parts, self.task
        if task.classes is not None and 0 < size < (least := int(task.classes.max()) + 1):
            raise SizeError(
                f"the nodes fall into {least:,} classes that may not share a group (by `alone`, `within` "
                f"or the structure), so the size must be at least {least:,}, not {size:,}",
                least,
            )
        if parts is None:
            return self._separated(None, task, size)
        connected = getattr(self.partitioner, "connected", False)
        plan = parts.plan(size, task.cap(size), connected) if size else None
        if plan is None or plan.free == parts.count:
            return self._separated(None, replace(task, classes=parts.cells), size)

        groups = parts.settled_groups(plan)
        settled = groups >= 0
        partition = Partition(groups)
        if not settled.all():
            classes = renumbered(np.where(settled, 0, parts.cells + 1))
            pooled = replace(task, classes=classes, settled=settled, settled_groups=plan.groups)
            partition = self._separated(plan, pooled, size - plan.groups + 1)
            partition = regrouped(partition, np.where(settled, groups, partition.labels + plan.groups))
        sharing, lost = parts.sharing(groups)
        if lost:
            why = "carry no preserved mode and " if plan.free == parts.wanted else ""
            note(
                f"At size {size:,}, {sharing:,} of the {parts.count:,} {self.noun} {why}share groups, "
                f"which loses {lost:,} zero mode{'s' * (lost > 1)}."
            )
        details = {**partition.details, "pooled": sharing, "zero_modes_lost": lost}
        return regrouped(replace(partition, details=details), partition.labels)

    def _separated(self, key: Plan | None, task: ConstrainedTask, size: int) -> Partition:
        """The partitioner's groups, none across `task.classes`."""
        if not self.partitioner.keeps_classes:
            key = None
        if key not in self.splits:
            self.splits[key] = prepared(self.partitioner, task)
        split, classes = self.splits[key], task.classes
        if classes is None:
            return split(size)
        asked = size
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
        if size:
            pieces = merged_down(task, pieces, classes, size)
        elif (extra := int(pieces.max()) + 1 - partition.size) > 0:
            note(f"Groups that mixed classes which must stay apart were split, which adds {extra:,}.")
        return regrouped(partition, pieces)
