"""The exact quotient of a chain or a graph."""

import numpy as np
from pydantic import Field

from coarsegrain._util.errors import InputError, SizeError
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import renumbered
from coarsegrain.markov.lumpability import coarsest_lumping, value_classes


class Lumpable(Partitioner):
    """The coarsest exact lumping that respects `constraints` and a chain's `targets`. It needs no size.

    The states of a group have the same chance, or rate, of entering each other group, so the small chain is
    exact from any start. For a graph this is the equitable partition.
    """

    name = "lumpable"
    prefers = {"geometry": ["flows"], "projector": ["structural"], "reduce": ["galerkin"]}
    keeps_classes = True
    verbatim = True

    precision: float = Field(1e-10, ge=0, lt=1)
    """The share by which two totals may differ and count as equal. Raise it for weights that were rounded."""

    def sets_size(self) -> bool:
        return True

    def partition(self, task: Task, size: int) -> np.ndarray:
        system = task.system
        if np.iscomplexobj(system.matrix.data):
            raise InputError("partition 'lumpable' needs real weights; choose another partition")
        labels = np.zeros(system.graph.size, np.int64) if task.classes is None else task.classes
        for values in self._invariants(task):
            labels = renumbered(labels * len(labels) + value_classes(values, self.precision))
        labels = coarsest_lumping(system.matrix, labels, self.precision)
        if (found := int(labels.max()) + 1) > size > 0:
            raise SizeError(
                f"the coarsest exact lumping has {found:,} groups, more than the size of {size:,}; "
                "leave the size out",
                found,
            )
        if found == 1:
            note("Nothing tells the nodes apart. Name what to keep in `constraints.within` or `.alone`.")
        return labels

    def _invariants(self, task: Task) -> list[np.ndarray]:
        """The values, each (n,), that the nodes of a group must share."""
        system = task.system
        if features.CHAIN not in system.structure.provided():
            sums = system.matrix.sum(axis=1)
            sums[np.abs(sums) <= self.precision * abs(system.matrix).sum(axis=1)] = 0
            return [sums, system.matrix.diagonal() * system.pencil.conserving, system.masses]
        return [system.pencil.teleportation.leaving / system.weights, *system.observables.values()]
