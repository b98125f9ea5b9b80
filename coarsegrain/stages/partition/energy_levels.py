"""From a task and a size to labels: the classes, the cap, and the nesting of successive sizes."""

from __future__ import annotations

from functools import partial

import numpy as np

from coarsegrain._util.errors import SizeError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Task
from coarsegrain.linalg.algebra import renumbered, within_classes
from coarsegrain.linalg.components import components
from coarsegrain.multilevel.balancing import fewest_groups
from coarsegrain.multilevel.energy.hierarchy import Stuck
from coarsegrain.multilevel.energy.sizes import Merger
from coarsegrain.multilevel.energy.start import finest_level
from coarsegrain.stages.partition.best_of import MOST_RIVALLED_NODES, most_accurate, plain_rivals

FEW_GROUPS, FEW_GROUPS_A_MODE = 15, 3
"""Up to these sizes other methods are tried too. Each costs an eigen step, and seldom wins above them."""


class Coarsener:
    """The prepared `energy` partitioner: a function from a size to labels.

    The task's settled nodes, whose groups are decided elsewhere, are left out of the merging.
    """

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
        assert task.geometry.modes is not None
        finest = partial(finest_level, task.system.pencil, task.geometry.modes, self.nodes, self.classes)
        self.merger = Merger(finest, connected, task.seed)

    def __call__(self, size: int) -> np.ndarray:
        free = size - self.pooled
        return self._with_settled(self._labels(free, free + self.task.settled_groups))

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
            nested = self.merger.unions_of(finer, size, cap)
            if nested is not None:
                return nested
        labels = self.merger.labels(size, cap)
        if rivals := self._rivals(size, cap):
            everyone = {
                name: self._with_settled(each) for name, each in ({"energy": labels} | rivals).items()
            }
            return most_accurate(self.task, everyone).labels[self.nodes]
        return labels

    def _rivals(self, size: int, cap: int) -> dict[str, np.ndarray]:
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
        rivals: dict[str, np.ndarray] = {}
        for name, labels in plain_rivals(self.task, size + self.pooled).items():
            labels = renumbered(labels[self.nodes]).astype(np.int32)
            if labels.max() + 1 == size and np.bincount(labels).max() <= cap:
                polished = self.merger.polished(labels, cap)
                rivals |= {f"polished {name}": polished, name: labels}
        return rivals
