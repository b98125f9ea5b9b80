"""The user's own groups."""

import numpy as np

from coarsegrain._util.errors import SizeError
from coarsegrain.core.data import Graph, Partition, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.io import NodeValues, node_labels


class Given(Partitioner):
    """Takes your groups as they are, and reduces and evaluates them like any others."""

    name = "given"
    prefers = {"evaluate": ["behaviour"]}
    verbatim = True
    blockwise = True

    labels: NodeValues
    """A label for each node: a node attribute, a `node,label` file, a mapping, or a list in node order."""

    def sets_size(self) -> bool:
        return True

    def known_size(self, graph: Graph) -> int:
        return self._groups(graph).size

    def partition(self, task: Task, size: int) -> Partition:
        groups = self._groups(task.system.graph)
        within_size(groups.labels, size, "the given labels")
        return groups

    def _groups(self, graph: Graph) -> Partition:
        labels, names = node_labels(graph, self.labels)
        return Partition(labels, names=names)


def within_size(labels: np.ndarray, size: int, origin: str) -> np.ndarray:
    """Labels 0..m-1 that fix their own size, unless the user also gave a smaller one."""
    if size and (found := int(labels.max()) + 1) > size:
        raise SizeError(
            f"{origin} make {found:,} groups, more than the size of {size:,}; leave the size out", found
        )
    return labels
