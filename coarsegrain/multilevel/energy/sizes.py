"""Groups of any size under a cap, from one sequence of merges.

Greedy merging passes through every number of groups, so one `Hierarchy` serves all the sizes that share a
cap on the nodes in a group. The last merges may have to overfill a group. Nodes are then moved out of it at
the least cost in energy, and the groups are polished again.
"""

from collections.abc import Callable

import numpy as np

from coarsegrain.multilevel.energy.balance import rebalanced
from coarsegrain.multilevel.energy.hierarchy import Hierarchy, modes_with_room
from coarsegrain.multilevel.energy.level import Level
from coarsegrain.multilevel.energy.polish import settled


class Merger:
    """Gives labels (n,), of type int32, for the nodes of one graph.

    Args:
        finest: Builds the graph's own level. It is not kept, since on a large graph it is half the memory.
        connected: Merge only along edges. The methods then raise `Stuck` if no such merge stays under the
            cap.
        seed: For the order of the merges.
    """

    def __init__(self, finest: Callable[[], Level], connected: bool, seed: int) -> None:
        self._finest, self._connected, self._seed = finest, connected, seed
        self._hierarchy: Hierarchy | None = None

    def labels(self, size: int, cap: int) -> np.ndarray:
        """`size` groups of at most `cap` nodes each."""
        hierarchy = self._hierarchy_for(cap)
        labels = hierarchy.labels(size)
        if np.bincount(labels).max() <= cap:
            return labels
        return _evened_out(hierarchy, self._finest(), labels, size)

    def unions_of(self, finer: np.ndarray, size: int, cap: int) -> np.ndarray | None:
        """`size` unions of the `finer` groups (n,), or None if none were found under the cap."""
        start = settled(self._finest(), finer)
        hierarchy = Hierarchy(start, cap, self._connected, self._seed)
        unions = hierarchy.labels(size)
        if np.bincount(unions[finer]).max() > cap:
            unions = _evened_out(hierarchy, start, unions, size)
        labels = unions[finer]
        return labels if np.bincount(labels).max() <= cap else None

    def polished(self, labels: np.ndarray, cap: int) -> np.ndarray:
        """Any groups (n,) under the cap, after the moves of single nodes that lower their energy."""
        level = self._finest()
        return self._hierarchy_for(cap).polish(level, labels, settled(level, labels))[0]

    def _hierarchy_for(self, cap: int) -> Hierarchy:
        if self._hierarchy is None or self._hierarchy.cap != cap:
            self._hierarchy = Hierarchy(self._finest(), cap, self._connected, self._seed)
        return self._hierarchy


def _evened_out(hierarchy: Hierarchy, level: Level, labels: np.ndarray, size: int) -> np.ndarray:
    level = level.leading(modes_with_room(level, size))
    labels = rebalanced(level, labels, settled(level, labels), hierarchy.cap)
    return hierarchy.polish(level, labels, settled(level, labels))[0]
