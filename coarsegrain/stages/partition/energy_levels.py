"""From a task and a size to labels: the classes, the cap, and the nesting of successive sizes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from coarsegrain._util.errors import SizeError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Task
from coarsegrain.linalg.algebra import renumbered, within_classes
from coarsegrain.linalg.components import components
from coarsegrain.multilevel.balancing import fewest_groups
from coarsegrain.multilevel.energy.balance import rebalanced
from coarsegrain.multilevel.energy.hierarchy import Hierarchy, Stuck, modes_with_room
from coarsegrain.multilevel.energy.level import Level
from coarsegrain.multilevel.energy.polish import settled
from coarsegrain.multilevel.energy.start import finest_level
from coarsegrain.stages.partition.best_of import MOST_RIVALLED_NODES, most_accurate, plain_rivals

FEW_GROUPS, FEW_GROUPS_A_MODE = 15, 3


class Coarsener:
    def __init__(self, task: Task, connected: bool) -> None:
        self.task = task
        self.connected = connected
        self.pooled = self.task.settled is not None
        self.nodes = slice(None) if self.task.settled is None else np.flatnonzero(~self.task.settled)
        classes = np.zeros(len(task.system.weights), np.int32) if task.classes is None else task.classes
        if connected:
            classes = components(within_classes(task.system.pencil.matrix, classes), symmetric=True)
        self.classes = classes[self.nodes].astype(np.int32)
        self.members = np.bincount(self.classes)
        self.hierarchy: Hierarchy | None = None

    def __call__(self, size: int) -> np.ndarray:
        free = size - self.pooled
        return self._with_settled(self._labels(free, free + self.task.settled_groups))

    def _finest(self) -> Level:
        """Built anew each time: on a large graph it is half the memory, and needed for one round only."""
        modes = self.task.geometry.modes
        assert modes is not None
        return finest_level(self.task.system.pencil, modes, self.nodes, self.classes)

    def _with_settled(self, labels: np.ndarray) -> np.ndarray:
        """Labels for every node, the settled ones in a last group."""
        everyone = np.full(len(self.task.system.weights), labels.max() + 1, np.int32)
        everyone[self.nodes] = labels
        return everyone

    def _labels(self, size: int, whole_size: int) -> np.ndarray:
        """`whole_size` counts the settled groups too."""
        if size >= len(self.classes):
            return np.arange(len(self.classes))
        if size < (least := int(np.count_nonzero(self.members))):
            least += whole_size - size
            raise SizeError(
                f"connected groups need a size of at least {least:,} here, not {whole_size:,}; "
                "raise the size, or leave `partition.connected` false",
                least,
            )
        cap = self._cap(size, whole_size)
        try:
            return self._nested_or_fresh(size, cap)
        except Stuck:
            note(f"At size {whole_size:,} no connected groups under the cap of {cap:,} nodes were found.")
            return self._nested_or_fresh(size, len(self.classes))

    def _cap(self, size: int, whole_size: int) -> int:
        share, cap = self.task.max_share, self.task.cap(whole_size)
        if share == "auto":
            usual = cap
            while fewest_groups(self.members, cap).sum() > size:
                cap *= 2
            if cap > usual:
                note(f"At size {whole_size:,} the constraints leave too few groups for a cap of {usual:,}.")
        return min(cap, len(self.classes))

    def _nested_or_fresh(self, size: int, cap: int) -> np.ndarray:
        finer = None if self.task.finer is None else renumbered(self.task.finer[self.nodes]).astype(np.int32)
        if finer is not None and finer.max() + 1 >= size:
            start = settled(self._finest(), finer)
            hierarchy = Hierarchy(start, cap, self.connected, self.task.seed)
            labels = _under_cap(hierarchy, size, finer, lambda: start)[finer]
            if np.bincount(labels).max() <= cap:
                return labels
        if self.hierarchy is None or self.hierarchy.cap != cap:
            self.hierarchy = Hierarchy(self._finest(), cap, self.connected, self.task.seed)
        labels = _under_cap(self.hierarchy, size, None, self._finest)
        if rivals := self._rivals(self.hierarchy, size):
            everyone = {
                name: self._with_settled(each) for name, each in ({"energy": labels} | rivals).items()
            }
            return most_accurate(self.task, everyone).labels[self.nodes]
        return labels

    def _rivals(self, hierarchy: Hierarchy, size: int) -> dict[str, np.ndarray]:
        """Other methods' groups, plain and polished, where the energy is a loose guide to the shifts.

        That is so for modes that are not the slowest, and with few groups or hardly more than modes.
        """
        modes = self.task.geometry.modes
        assert modes is not None
        count = len(modes.rates)
        few = max(FEW_GROUPS, FEW_GROUPS_A_MODE * (count + 1))
        tight = size <= few and len(self.classes) <= MOST_RIVALLED_NODES
        if self.connected or not 0 < count < size or not (tight or modes.selection.count is None):
            return {}
        level = self._finest()
        rivals: dict[str, np.ndarray] = {}
        for name, labels in plain_rivals(self.task, size + self.pooled).items():
            labels = renumbered(labels[self.nodes]).astype(np.int32)
            if labels.max() + 1 == size and np.bincount(labels).max() <= hierarchy.cap:
                polished = hierarchy.polish(level, labels, settled(level, labels))[0]
                rivals |= {f"polished {name}": polished, name: labels}
        return rivals


def _under_cap(
    hierarchy: Hierarchy, size: int, owners: np.ndarray | None, start: Callable[[], Level]
) -> np.ndarray:
    """The hierarchy's labels, evened out if merging overfilled a group. `owners` maps nodes to its start."""
    labels = hierarchy.labels(size)
    if np.bincount(labels if owners is None else labels[owners]).max() <= hierarchy.cap:
        return labels
    level = start()
    level = level.leading(modes_with_room(level, size))
    labels = rebalanced(level, labels, settled(level, labels), hierarchy.cap)
    return hierarchy.polish(level, labels, settled(level, labels))[0]
