"""A partitioner's groups, brought under all the rules.

1. The size is checked against the classes and the bounds on a group's nodes.
2. It is shared among the components or closed classes (`by_part.py`).
3. The partitioner runs, and whatever it mixes is separated (`separation.py`).
4. Groups over the cap hand nodes on (`mending.py`).
5. Groups under the least size are merged and cut again (`minimum.py`).

Each step keeps what the steps before it achieved, and changes nothing if its own rule already holds.
"""

from dataclasses import replace

import numpy as np

from coarsegrain._util.errors import InputError, SizeError
from coarsegrain._util.run_log import note
from coarsegrain.constraints.by_part import allocated, groups_by_part, with_sharing_reported
from coarsegrain.constraints.classes import parts_of
from coarsegrain.constraints.mending import under_cap
from coarsegrain.constraints.minimum import Bounds, over_minimum
from coarsegrain.constraints.separation import Separator
from coarsegrain.core.blame import title
from coarsegrain.core.contracts import regrouped
from coarsegrain.core.data import Partition, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import crossed
from coarsegrain.multilevel.balancing import fewest_groups


class Enforcer:
    """Gives a partition that obeys the rules, for any size.

    Args:
        partitioner, task: `task.classes` never mix, and `task.max_share` caps the groups.
        min_size: The fewest nodes in a group.
        alone: The indices of nodes that are a class of their own at the user's wish. `min_size`
            does not apply to them.
    """

    def __init__(
        self, partitioner: Partitioner, task: Task, min_size: int = 1, alone: np.ndarray | None = None
    ) -> None:
        self.partitioner = partitioner
        self.separator = Separator(partitioner, task)
        self.parts = parts_of(partitioner, task)
        self.classes = np.zeros(task.system.graph.size, np.int64) if task.classes is None else task.classes
        self.members = np.bincount(self.classes)
        self.min_size = min_size
        self.minima = np.full(len(self.members), min_size)
        """The fewest nodes in a group of each class."""
        if alone is not None:
            self.minima[self.classes[alone]] = 1

    @property
    def task(self) -> Task:
        return self.separator.task

    def nest_in(self, finer: np.ndarray) -> None:
        """From now on, ask for groups that are unions of these (n,)."""
        self.separator = Separator(self.partitioner, replace(self.task, finer=finer))

    def partition(self, size: int) -> Partition:
        """At most `size` groups, or with 0 as many as the partitioner chooses."""
        if self.task.tolerance:  # a search may ask for any size up to n
            size = min(size, max(self._most_groups(), len(self.members)))
        cap = len(self.classes) if self.task.max_share == "auto" else self.task.cap(size)
        self._require_room(size, cap)

        partition, cells = self._separated(size, cap)
        partition = self._capped(partition, cells, size or partition.size, cap)
        partition = self._filled(partition, cells, size, cap)

        if self.separator.gives_centres and partition.centres is None:
            partition = replace(partition, centres=self.task.geometry.centres(partition.labels))
        return partition if self.parts is None else with_sharing_reported(partition, self.parts)

    def _separated(self, size: int, cap: int) -> tuple[Partition, np.ndarray]:
        """The partitioner's groups, and the cells (n,) that they keep apart: classes, cut by the parts."""
        task, parts = self.task, self.parts
        if parts is None:
            return self.separator.groups(task, size), self.classes
        shares_by_itself = self.partitioner.sets_size() and parts.carriers is not None
        if size and not shares_by_itself:
            shares = allocated(self.partitioner, task, parts, self.classes, size, cap)
            return groups_by_part(self.separator, parts, shares), shares.cells
        cells = crossed(self.classes, parts.labels) if parts.are_closed_classes else self.classes
        return self.separator.groups(replace(task, classes=cells), size), cells

    def _capped(self, partition: Partition, cells: np.ndarray, size: int, cap: int) -> Partition:
        if cap >= len(cells) or np.bincount(partition.labels).max() <= cap:
            return partition
        if self.partitioner.verbatim:
            raise InputError(f"constraints.max_share: {title(self.partitioner)} has a larger group")
        self._require_enough(size, cap)
        if fewest_groups(np.bincount(cells), cap).sum() > size:  # the parts cannot stay apart as well
            cells = self.classes
        return regrouped(partition, under_cap(self.task, partition.labels, cells, size), cells)

    def _filled(self, partition: Partition, cells: np.ndarray, size: int, cap: int) -> Partition:
        if self.min_size == 1:
            return partition
        bounds = Bounds(self.minima[self.classes], cap)
        small = np.bincount(partition.labels)[partition.labels] < bounds.least
        if not small.any():
            return partition
        if self.partitioner.verbatim:
            raise InputError(f"constraints.min_size: {title(self.partitioner)} has a smaller group")
        # A partitioner that sets its own size is owed no new groups for those that were too small.
        wanted = partition.size if size else len(np.unique(partition.labels[~small]))
        wanted = max(wanted, int(fewest_groups(self.members, cap).sum()))
        labels = over_minimum(
            self.task, partition.labels, cells, self.classes, bounds, min(wanted, self._most_groups())
        )
        if not size:
            note(f"constraints.min_size leaves {labels.max() + 1:,} of the {partition.size:,} groups.")
        return regrouped(partition, labels, self.classes)

    def _most_groups(self) -> int:
        return int((self.members // self.minima).sum())

    def _require_room(self, size: int, cap: int) -> None:
        """Refuse a size that the rules do not allow, and rules that allow none."""
        crowded = np.flatnonzero(fewest_groups(self.members, cap) > self.members // self.minima)
        if len(crowded):
            raise InputError(self._why_no_size_fits(int(crowded[0]), cap))
        if size:
            self._require_enough(size, cap)
        if size > (most := self._most_groups()):
            raise InputError(
                f"constraints.min_size {self.min_size:,} leaves room for few groups, "
                f"so the size must be at most {most:,}, not {size:,}"
            )

    def _require_enough(self, size: int, cap: int) -> None:
        if size < (least := len(self.members)):
            raise SizeError(
                f"the nodes fall into {least:,} classes that may not share a group (by `alone`, `within` "
                f"or the structure), so the size must be at least {least:,}, not {size:,}",
                least,
            )
        if size < (least := int(fewest_groups(self.members, cap).sum())):
            raise SizeError(
                f"constraints.max_share {self.task.max_share:g} allows {cap:,} nodes in a group, "
                f"so the size must be at least {least:,}, not {size:,}",
                least,
            )

    def _why_no_size_fits(self, kind: int, cap: int) -> str:
        count = self.members[kind]
        nodes = f"{count:,} node" if count == 1 else f"{count:,} nodes"
        whole = f"the input has {nodes}"
        if len(self.members) > 1:
            name = self.task.system.graph.nodes[np.argmax(self.classes == kind)]
            whole = f"the class of node {name} (by `within` or the structure) has {nodes}"
        if count < self.min_size:
            return f"constraints.min_size is {self.min_size:,}, but {whole}"
        return (
            f"constraints.min_size and max_share ask for groups of at least {self.min_size:,} and at most "
            f"{cap:,} nodes, but {whole}, which no such groups add up to"
        )
