"""The user's rules for the groups. `coarsegrain.constraints` enforces them around any partitioner."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field, PositiveInt

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.constraints.classes import hard_classes, is_chain
from coarsegrain.constraints.enforcer import Enforcer
from coarsegrain.core.blame import title
from coarsegrain.core.component import Options
from coarsegrain.core.data import Geometry, Partition, System, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.io import NodeValues, node_indices, node_labels
from coarsegrain.linalg.algebra import crossed


class Constraints(Options):
    """Rules for the groups. They hold with every partitioner."""

    alone: tuple[int | str, ...] = ()
    """Nodes, by name, that each stay a group of their own."""
    within: NodeValues | None = None
    """A node attribute, or a value for each node. No group holds two different values."""
    max_share: float | None = Field(None, gt=0, le=1)
    """The largest share of the nodes in one group. Only `energy` has a default, for a graph and a given
    size: 5% of the nodes or 10 times the mean group, whichever is more. 1 lifts it."""
    min_size: PositiveInt = 1
    """The fewest nodes in a group. Only the nodes that stay `alone` are exempt."""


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
    alone = within = values = None
    if constraints.alone:
        with _naming("alone"):
            alone = np.unique(node_indices(system.graph, constraints.alone))
    if constraints.within is not None:
        with _naming("within"):
            within, names = node_labels(system.graph, constraints.within)
        is_attribute = isinstance(constraints.within, str) and constraints.within in system.graph.attributes
        prefix = f"{constraints.within} = " if is_attribute else ""
        values = np.array([f"{prefix}{name}" for name in names.tolist()], object)[within]

    sizes_are_given = tolerance is None
    default_share: float | Literal["auto"] = 1.0
    if partitioner.balances and sizes_are_given and not is_chain(system):
        default_share = "auto"
    classes = hard_classes(partitioner, system, within, alone)
    task = Task(
        system, geometry, seed, classes, constraints.max_share or default_share, tolerance, alone=alone
    )
    enforcer = Enforcer(partitioner, task, constraints.min_size, alone)

    def split(size: int) -> Partition:
        partition = enforcer.partition(size)
        _note_shortfalls(partitioner, enforcer.task, partition, size)
        if sizes_are_given and partitioner.nests:
            enforcer.nest_in(partition.labels)
        return replace(partition, alone=alone, within=values)

    return split


def _note_shortfalls(partitioner: Partitioner, task: Task, partition: Partition, size: int) -> None:
    """Say where the groups are not what the user would expect of this size."""
    if task.finer is not None and crossed(task.finer, partition.labels).max() > task.finer.max():
        note(f"At size {size:,} the cap or the components keep the levels from being nested.")
    modes = task.geometry.modes
    if modes and modes.selection.optional and is_chain(task.system):
        modes = None  # the size chose their count, which only a complex pair can have raised
    if task.tolerance is None and modes and modes.trivial and 1 < size <= len(modes.rates):
        note(
            f"Size {size:,} has no room for all {len(modes.rates)} preserved modes; "
            f"a geometry.count below {size:,} gives it a finite error."
        )
    if partition.size < size:
        note(
            f"{partition.size:,} groups came back instead of {size:,}: {title(partitioner)} "
            "found no more that it could tell apart."
        )


@contextmanager
def _naming(option: str) -> Iterator[None]:
    try:
        yield
    except InputError as fault:
        raise InputError(f"constraints.{option}: {fault}") from None
