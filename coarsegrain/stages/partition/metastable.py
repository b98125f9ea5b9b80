"""Groups for a Markov chain."""

from collections.abc import Callable

import numpy as np

from coarsegrain.core import features
from coarsegrain.core.data import Task
from coarsegrain.core.kinetics import question_of
from coarsegrain.core.stages import Partitioner
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.metastable import MetastableSets
from coarsegrain.stages.partition.energy import Energy

SLIGHT, WELL_SAMPLED = 0.1, 200
"""A set is hardly visited with under this share of the mean group's frames, and under so many lags."""


class Metastable(Partitioner):
    """Weighted k-means on a chain's slow modes.

    Transient states, and those of negligible stationary mass, are grouped by where they lead and how soon.
    No group is spent on states that a trajectory hardly visited. A reversible chain with many more groups
    than modes gets those of `energy`.
    """

    name = "metastable"
    needs = {features.CHAIN, features.EIGENPAIRS}
    keeps_classes = True

    def prepare(self, task: Task) -> Callable[[int], np.ndarray]:
        system, chain = task.system, Chain(task.system.pencil)
        assert task.geometry.modes is not None
        ends = system.classes if system.fates and system.classes is not None else chain.classes
        frames = sum(map(len, system.graph.trajectories))
        merged = Energy().prepare(task) if system.pencil.hermitian and not frames else None
        sets = MetastableSets(
            chain,
            task.geometry.modes,
            ends,
            question_of(system),
            task.classes,
            task.settled,
            task.seed,
            merged,
        )
        if frames:
            return lambda size: sets(size, min(SLIGHT / size, WELL_SAMPLED * system.graph.lag / frames))
        return sets

    def partition(self, task: Task, size: int) -> np.ndarray:
        return self.prepare(task)(size)
