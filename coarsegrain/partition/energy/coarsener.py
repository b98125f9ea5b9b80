"""From a task and a size to labels: the classes, the cap, and the nesting of successive sizes."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components

from coarsegrain.core.algebra import renumbered
from coarsegrain.core.blocks import csr_view
from coarsegrain.core.contracts import prepared
from coarsegrain.core.data import Task
from coarsegrain.core.errors import SizeError
from coarsegrain.core.journal import note, recording
from coarsegrain.partition.contest import most_accurate
from coarsegrain.partition.energy.balance import fewest_groups, rebalanced
from coarsegrain.partition.energy.hierarchy import Hierarchy, Stuck
from coarsegrain.partition.energy.level import Level, contracted, relax
from coarsegrain.partition.energy.polish import settled
from coarsegrain.partition.energy.start import finest_level
from coarsegrain.partition.kmeans import KMeans
from coarsegrain.partition.one_dimensional import Optimal
from coarsegrain.partition.pooling import ConstrainedTask, crossed
from coarsegrain.partition.separation import merged_down

FEW_GROUPS_A_MODE = 3
MOST_RIVALLED_NODES = 50_000


class Coarsener:
    def __init__(self, task: Task, connected: bool) -> None:
        self.task = task if isinstance(task, ConstrainedTask) else ConstrainedTask(**vars(task))
        self.connected = connected
        self.nodes = None if self.task.settled is None else np.flatnonzero(~self.task.settled)
        self.finest = finest_level(task, self.nodes)
        if connected:
            self.finest.classes = _connected_pieces(self.finest)
        self.members = np.bincount(self.finest.classes)
        self.hierarchies: dict[int, Hierarchy] = {}
        self.previous: np.ndarray | None = None

    def __call__(self, size: int) -> np.ndarray:
        free = size - (self.nodes is not None)
        return self._with_settled(self._labels(free, free + self.task.settled_groups))

    def _with_settled(self, labels: np.ndarray) -> np.ndarray:
        """Labels for every node, the settled ones in a last group."""
        if self.nodes is None:
            return labels
        everyone = np.full(len(self.task.system.weights), labels.max() + 1, np.int32)
        everyone[self.nodes] = labels
        return everyone

    def _labels(self, size: int, whole_size: int) -> np.ndarray:
        """`whole_size` counts the settled groups too."""
        if size >= self.finest.size:
            return np.arange(self.finest.size)
        if size < (least := np.count_nonzero(self.members)):
            least += whole_size - size
            raise SizeError(
                f"connected groups need a size of at least {least:,} here, not {whole_size:,}; "
                "raise the size, or leave `partition.connected` false",
                least,
            )
        cap = self._cap(size, whole_size)
        try:
            labels = self._nested_or_fresh(size, cap)
        except Stuck:
            note(
                f"At size {whole_size:,} no connected groups of up to {cap:,} nodes were found: no cap holds."
            )
            labels = self._nested_or_fresh(size, self.finest.size)
        self.previous = labels if self.task.nested else None
        return labels

    def _cap(self, size: int, whole_size: int) -> int:
        share, cap = self.task.max_share, self.task.cap(whole_size)
        if share == "auto":
            usual = cap
            while fewest_groups(self.members, cap) > size:
                cap *= 2
            if cap > usual:
                note(
                    f"At size {whole_size:,} the constraints leave too few groups to cap them at {usual:,} nodes."
                )
        elif (least := fewest_groups(self.members, cap) + whole_size - size) > whole_size:
            raise SizeError(
                f"constraints.max_share {share:g} allows {cap:,} nodes in a group, "
                f"so the size must be at least {least:,}, not {whole_size:,}",
                least,
            )
        return min(cap, self.finest.size)

    def _nested_or_fresh(self, size: int, cap: int) -> np.ndarray:
        previous = self.previous
        if previous is not None and previous.max() >= size:
            start = contracted(self.finest, previous)
            relax(start, 4)
            labels = self._merged(start, Hierarchy(start, cap, self.connected, self.task.seed), size)
            if np.bincount(labels, start.counts).max() <= cap:
                return labels[previous]
            note(
                f"The groups of size {previous.max() + 1:,} do not pack under the cap, so levels are not nested."
            )
        if cap not in self.hierarchies:
            self.hierarchies[cap] = Hierarchy(self.finest, cap, self.connected, self.task.seed)
        labels = self._merged(self.finest, self.hierarchies[cap], size)
        if rivals := self._rivals(self.hierarchies[cap], size):
            rivals.insert(0, labels)
            labels = rivals[most_accurate(self.task, [self._with_settled(each) for each in rivals])]
        return labels

    def _rivals(self, hierarchy: Hierarchy, size: int) -> list[np.ndarray]:
        """Other methods' groups, plain and polished, where the energy is a loose guide to the shifts.

        That is so for modes that are not the slowest, and with hardly more groups than modes.
        """
        modes, level = self.task.geometry.modes, self.finest
        assert modes is not None
        count = len(modes.rates)
        tight = size <= FEW_GROUPS_A_MODE * (count + 1) and level.size <= MOST_RIVALLED_NODES
        if self.connected or not 0 < count < size or not (tight or modes.selection.count is None):
            return []
        rivals, classes = [], self.task.classes
        for partitioner in (KMeans(), Optimal()) if count > 1 else (KMeans(),):
            with recording():  # what a rival notes is not news
                labels = prepared(partitioner, self.task)(size).labels
            if classes is not None:
                labels = merged_down(
                    self.task, crossed(classes, labels), classes, size + (self.nodes is not None)
                )
            labels = renumbered(labels if self.nodes is None else labels[self.nodes]).astype(np.int32)
            if labels.max() + 1 == size and np.bincount(labels).max() <= hierarchy.cap:
                rivals += [hierarchy.polish(level, labels, settled(level, labels))[0], labels]
        return rivals

    def _merged(self, start: Level, hierarchy: Hierarchy, size: int) -> np.ndarray:
        # m groups have room for m − 1 modes beside the constant.
        modes = max(1, min(len(start.gram), size - 1))
        labels, groups = hierarchy.labels(size, modes)
        if groups.counts.max() > hierarchy.cap and not self.connected:
            start = start.leading(modes)
            labels = rebalanced(start, labels, groups, hierarchy.cap)
            labels = hierarchy.polish(start, labels, settled(start, labels))[0]
        return labels


def _connected_pieces(level: Level) -> np.ndarray:
    """The classes, cut into the parts that edges inside them connect."""
    links = level.links
    inside = np.repeat(level.classes, np.diff(links.indptr)) == level.classes[links.indices]
    pattern = csr_view(inside, links.indices.copy(), links.indptr.copy(), level.size)
    pattern.eliminate_zeros()
    return connected_components(pattern, directed=False)[1].astype(np.int32)
