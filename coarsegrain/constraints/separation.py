"""Running a partitioner so that no group holds two classes.

A partitioner that `keeps_classes` is told of them. Any other is run as if there were none. Its groups are
then cut along the classes, and the pieces are merged back to the size by Ward's cost.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from coarsegrain._util.run_log import note
from coarsegrain.constraints.mending import merged_down
from coarsegrain.core.contracts import prepared, regrouped
from coarsegrain.core.data import Partition, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import crossed, renumbered

MOST_RUNS = 4
"""How often a partitioner is run to make up for groups that it spent on settled nodes. Each run costs as much
as the first. With one run only, more groups would be cut by the links alone, without the geometry."""
GROUPS_PER_SPARE = 500
"""A large run asks for one spare group in this many from the start, so that a few isolated nodes do not make
it run twice. With many more spares, merging them back would undo the partitioner's work."""


class Separator:
    """Runs one partitioner on a task and its variants, and keeps what the partitioner last prepared."""

    def __init__(self, partitioner: Partitioner, task: Task) -> None:
        self.partitioner = partitioner
        self.task = task
        self.gives_centres = False
        """The partitioner's last result had centres, which cutting or merging its groups loses."""
        self._prepared: dict[bytes, Callable[[int], Partition]] = {}

    def groups(self, variant: Task, size: int, merging: bool = True) -> Partition:
        """The partitioner's groups, none across `variant.classes`.

        Args:
            variant: The task, with other classes, quotas or settled nodes.
            size: The number of groups, or 0 for the partitioner's own.
            merging: Merge the pieces back to `size`. Without it, there may be more.
        """
        classes = variant.classes
        if classes is None or not classes.any():
            return self._prepare(replace(variant, classes=None), size)(size)

        partition, pieces = self._pieces(variant, classes, size)
        extra = int(pieces.max()) + 1 - partition.size
        if size and merging:
            pieces = merged_down(variant, pieces, classes, size)
        elif not size and extra > 0:
            note(f"Groups that mixed classes which must stay apart were split, which adds {extra:,}.")
        return regrouped(partition, pieces, classes)

    def _pieces(self, variant: Task, classes: np.ndarray, size: int) -> tuple[Partition, np.ndarray]:
        """A partition, and its groups cut along the classes: at least `size` pieces, if it finds as many."""
        split = self._prepare(variant, size)
        asked = size
        if variant.settled is not None and not self.partitioner.keeps_classes:
            asked -= 1  # `size` counts the settled nodes as one group, which it will not make
            spare = min(int(variant.settled.sum()), size // GROUPS_PER_SPARE)
            asked = min(asked + spare, len(classes))
        for _ in range(MOST_RUNS):
            partition = split(asked)
            pieces = crossed(classes, partition.labels)
            if variant.settled is not None:
                pieces = renumbered(np.where(variant.settled, 0, pieces + 1))
            missing = size - int(pieces.max()) - 1
            if missing <= 0 or partition.size < asked or asked == len(pieces):
                break
            # The groups that it spent on settled nodes are gone, and so will be some of the new ones.
            asked = min(asked + 2 * missing, len(pieces))
        return partition, pieces

    def _prepare(self, variant: Task, size: int) -> Callable[[int], Partition]:
        if self.partitioner.keeps_classes:  # what it prepares holds only for this variant
            size_of_quotas = None if variant.quotas is None else size
            key = repr((variant.settled_groups, size_of_quotas)).encode()
            key += b"" if variant.classes is None else variant.classes.tobytes()
        else:
            key, variant = b"", self.task
        if key not in self._prepared:
            self._prepared = {key: prepared(self.partitioner, variant)}

        def split(asked: int) -> Partition:
            partition = self._prepared[key](asked)
            self.gives_centres = partition.centres is not None
            return partition

        return split
