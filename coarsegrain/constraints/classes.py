"""Which nodes may not share a group.

A *class* is a hard rule: no group ever holds nodes of two classes. A *part* is a soft one. The parts are a
graph's components or a chain's closed classes, and they stay apart only as far as the size allows.
"""

from dataclasses import dataclass

import numpy as np

from coarsegrain.constraints.allocation import carriers
from coarsegrain.core import features
from coarsegrain.core.data import System, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import crossed, renumbered

FEW_ISOLATED = 0.05
"""Up to this share of a directed graph's nodes, those without links get no group of their own. Much lower, a
handful of them would take one of a few groups; much higher, they would blur the role that they join."""


@dataclass(frozen=True, eq=False)
class Parts:
    """The pieces of the input that nothing flows between."""

    labels: np.ndarray
    """(n,) each node's part. A chain's transient states have -1."""
    claims: np.ndarray | None = None
    """(p,) each component's claim on the size. Closed classes have none."""
    carriers: np.ndarray | None = None
    """(p,) whether a kept mode lives on the component. None if the geometry has no modes, and so tells the
    nodes of every component apart."""

    @property
    def are_closed_classes(self) -> bool:
        return self.claims is None


def is_chain(system: System) -> bool:
    """Whether the system's structure is a Markov chain, so that its parts are closed classes."""
    return features.CHAIN in system.structure.provided()


def hard_classes(
    partitioner: Partitioner, system: System, within: np.ndarray | None, alone: np.ndarray | None
) -> np.ndarray | None:
    """The classes that the structure and the user's constraints set together.

    Args:
        within: (n,) the user's classes, as integers, or None.
        alone: The indices of nodes that are each a class of their own, or None.

    Returns:
        (n,) integers from 0, or None if all nodes are of one class.
    """
    classes = system.classes
    if classes is not None and is_chain(system) and not system.fates:
        # Closed classes are parts. The hard rule only keeps the transient states from the recurrent ones.
        classes = None if partitioner.verbatim else classes < 0
    if classes is not None:
        classes = renumbered(classes)
    if system.graph.sides is not None:
        classes = crossed(classes, system.graph.sides)
    if within is not None:
        classes = crossed(classes, within)
    if alone is not None:
        marks = np.zeros(system.graph.size, np.int64)
        marks[alone] = 1 + alone
        classes = crossed(classes, marks)
    return classes if classes is not None and classes.any() else None


def parts_of(partitioner: Partitioner, task: Task) -> Parts | None:
    """The parts among which the size must be shared, or None if there is no such rule or only one part."""
    system, graph = task.system, task.system.graph
    if partitioner.verbatim or system.fates or graph.kind == "matrix":
        return None
    if task.geometry.predictions is not None and not partitioner.meets_quotas:
        return None  # a group for each small component would mix its classes, and be lost to the training set
    if is_chain(system) and (graph.directed or graph.kind != "graph"):
        return None if system.classes is None else Parts(system.classes)

    components, node_claims = system.pencil.components, np.ones(graph.size)
    if components.any() and graph.directed and not partitioner.meets_quotas:
        components, isolated = _with_isolated_nodes_joined(components)
        node_claims[isolated] = 1 / graph.size
    if not components.any():
        return None
    modes = task.geometry.modes
    carrying = None if modes is None else carriers(components, modes.vectors, system.weights)
    return Parts(components, np.bincount(components, node_claims), carrying)


def _with_isolated_nodes_joined(components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes without links all play one role. Many become one part, and a few join the largest component."""
    nodes = np.bincount(components)
    isolated = nodes[components] == 1
    home = -1 if isolated.mean() > FEW_ISOLATED else nodes.argmax()
    return renumbered(np.where(isolated, home, components)), isolated
