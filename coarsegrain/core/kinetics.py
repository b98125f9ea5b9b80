"""From the records of a chain to the terms of `markov`."""

import numpy as np

from coarsegrain.core.data import Partition, Reduction, System
from coarsegrain.linalg.algebra import of_groups
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.lumping import Lumping
from coarsegrain.markov.question import Question


def start_of(system: System) -> np.ndarray:
    """(n,) the user's start, or else the uniform one."""
    return np.full(system.graph.size, 1 / system.graph.size) if system.start is None else system.start


def question_of(system: System, partition: Partition | None = None) -> Question:
    """The start and the observables that the user named and, given the groups, the classes too."""
    classes: dict[str, np.ndarray] = {}
    if partition and partition.within is not None:
        values = of_groups(partition.within, partition.labels).astype(str)
        classes |= {str(value): np.flatnonzero(values == value) for value in np.unique(values)}
    if partition and partition.alone is not None:
        classes |= {f"state {system.graph.nodes[each]}": partition.labels[[each]] for each in partition.alone}
    return Question(start_of(system), system.start is not None, system.observables, classes)


def runs_of(system: System) -> tuple[np.ndarray, ...]:
    """The trajectories that the chain describes. They do not stop at targets, nor jump."""
    is_altered = system.fates or system.pencil.teleportation or system.transposed
    return () if is_altered else system.graph.trajectories


def lumping_of(reduction: Reduction) -> Lumping:
    """The one that the reducer left, if any."""
    system = reduction.system
    return reduction.lumping or Lumping(
        Chain(system.pencil),
        reduction.partition.labels,
        reduction.lumped,
        question_of(system, reduction.partition),
        reduction.geometry.modes,
        reduction.seed,
        runs_of(system),
        system.graph.lag,
    )
