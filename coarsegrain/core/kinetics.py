"""From the records of a chain to the terms of `markov`."""

import numpy as np

from coarsegrain.core.data import Reduction, System
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.lumping import Lumping


def start_of(system: System) -> np.ndarray:
    """(n,) the user's start, or else the uniform one."""
    return np.full(system.graph.size, 1 / system.graph.size) if system.start is None else system.start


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
        start_of(system),
        reduction.geometry.modes,
        reduction.seed,
        runs_of(system),
        system.graph.lag,
    )
