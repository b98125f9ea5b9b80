"""Groups for an input in several parts, each of which is due a number of them: its quota.

A part gets its groups in one of three ways.

- The partitioner divides it. This is the usual way.
- If it is the *pool* of small components or closed classes that must share groups, those are packed whole.
- If the partitioner cannot tell its nodes apart, as when it carries no kept mode, it is cut by its links.

At the end each part's groups are merged or split until they meet its quota.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.plain import beside
from coarsegrain._util.run_log import note
from coarsegrain.constraints import allocation
from coarsegrain.constraints.allocation import Allocation
from coarsegrain.constraints.classes import Parts
from coarsegrain.constraints.mending import merged_down, split_up
from coarsegrain.constraints.separation import Separator
from coarsegrain.core.contracts import regrouped
from coarsegrain.core.data import Partition, Quotas, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import crossed, of_groups, renumbered
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.sharing import shared_by_origin


def allocated(
    partitioner: Partitioner, task: Task, parts: Parts, classes: np.ndarray, size: int, cap: int
) -> Allocation:
    """The quotas of the parts, for `size` groups of at most `cap` nodes and none across `classes` (n,)."""
    if parts.claims is None:
        return allocation.among_closed_classes(parts.labels, classes, size)
    claims = parts.claims
    if task.tolerance and parts.carriers is not None and parts.carriers.any():
        # The size is there to keep the modes, so it goes to the components that carry them.
        largest = claims[parts.carriers].max()
        claims = np.where(parts.carriers, np.sqrt(claims * largest), claims / len(classes))
    mingling = _pool_joins_largest(partitioner, parts)
    return allocation.among_components(parts.labels, classes, size, cap, claims, mingling)


def groups_by_part(separator: Separator, parts: Parts, shares: Allocation) -> Partition:
    """Groups that meet the quotas of `shares`, and lie each in one of its cells."""
    partitioner, task = separator.partitioner, separator.task
    owners, quotas = shares.quotas.parts, shares.quotas.groups
    labels = shares.cells.copy()
    to_divide = np.bincount(of_groups(owners, shares.cells)) < quotas

    pool = np.flatnonzero(shares.pooled)
    if len(pool) and not _pool_joins_largest(partitioner, parts):
        owner = owners[pool[0]]
        to_divide[owner] = False
        labels[pool] = labels.max() + 1 + _packed(task, parts, pool, shares.cells[pool], quotas[owner])

    turns = [to_divide]
    if parts.carriers is not None and not partitioner.meets_quotas:
        to_divide &= np.bincount(owners, parts.carriers[parts.labels]) > 0
        if partitioner.keeps_classes:  # given one part at a time, it meets that part's quota
            turns = [np.arange(len(quotas)) == part for part in np.flatnonzero(to_divide)]

    found = Partition(labels)
    for chosen in turns:
        if chosen.any():
            found = _divided(separator, chosen, shares)
            labels = np.where(chosen[owners], labels.max() + 1 + found.labels, labels)

    labels = merged_down(task, renumbered(labels), shares.cells, shares.quotas)
    if len(quotas) > 1 and not parts.are_closed_classes:
        labels = split_up(task, labels, shares.quotas)
    return regrouped(found, labels, shares.cells)


def with_sharing_reported(partition: Partition, parts: Parts) -> Partition:
    """The partition, with details and a note on the parts that share groups."""
    inside = parts.labels >= 0
    shared, lost = allocation.sharing(parts.labels[inside], partition.labels[inside])
    if lost:
        kind = "closed classes" if parts.are_closed_classes else "components"
        modes = "zero modes" if lost > 1 else "zero mode"
        note(
            f"At size {partition.size:,}, {shared:,} of the {parts.labels.max() + 1:,} {kind} share groups, "
            f"which loses {lost:,} {modes}."
        )
    return replace(partition, details=beside({"pooled": shared, "zero_modes_lost": lost}, partition.details))


def _pool_joins_largest(partitioner: Partitioner, parts: Parts) -> bool:
    """Rows and features can be compared across components, so there the small ones need no packing."""
    return not parts.are_closed_classes and parts.carriers is None and not partitioner.meets_quotas


def _packed(task: Task, parts: Parts, pool: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    """`size` groups for the nodes `pool`, which divide no component or closed class."""
    system = task.system
    units = crossed(classes, parts.labels[pool])
    if task.finer is not None:  # what shared a group at the larger size stays together, if the size allows
        nested = of_groups(task.finer[pool], units)[units]
        if nested.any() and crossed(classes, nested).max() + 1 >= size:
            units = nested
    if not parts.are_closed_classes:
        return allocation.pooled_groups(units, classes, np.ones(len(pool)), size)
    if parts.labels.min() < 0 and sp.issparse(system.pencil.matrix):
        classes = shared_by_origin(Chain(system.pencil), units, classes, size, task.seed)
    return allocation.pooled_groups(units, classes, system.masses[pool], size)


def _divided(separator: Separator, chosen: np.ndarray, shares: Allocation) -> Partition:
    """The partitioner's groups for the `chosen` (p,) parts. Its labels on the other nodes mean nothing."""
    owners, quotas = shares.quotas.parts, shares.quotas.groups
    size = int(quotas[chosen].sum())
    variant = replace(separator.task, classes=shares.cells)
    if separator.partitioner.meets_quotas:
        numbers = np.where(chosen, np.cumsum(chosen) - 1, -1)
        variant = replace(variant, quotas=Quotas(numbers[owners], quotas[chosen]))
    settled = ~chosen[owners]
    if settled.any():
        classes = renumbered(np.where(settled, 0, shares.cells + 1))
        variant = replace(
            variant, classes=classes, settled=settled, settled_groups=int(quotas[~chosen].sum())
        )
        size += 1
    # The pieces of several parts are merged later, each part's to its own quota.
    return separator.groups(variant, size, merging=chosen.sum() == 1)
