"""Zones: the groups of the purpose `flows`."""

import numpy as np

from coarsegrain.calibration.splitting import zones_for_flows
from coarsegrain.core import features
from coarsegrain.core.data import Task
from coarsegrain.stages.partition.regions import Regions


class Zones(Regions):
    """Connected groups between which fitted weights give accurate steady flows.

    It begins with a third as many `regions`, and splits those that current crosses by several routes. So
    zones are small where the network is meshed, and large where it is radial. In a list of sizes, each
    smaller one merges the zones of the one before, as `regions` does.
    """

    name = "zones"
    needs = {features.LAPLACIAN, features.SELF_ADJOINT}
    wants = set()
    prefers = {"purpose": ["flows"], "geometry": ["potentials"], "reduce": ["flows"]}
    balances = True
    blockwise = False

    def partition(self, task: Task, size: int) -> np.ndarray:
        if task.finer is not None:
            return self.plain_regions(task, size)
        return zones_for_flows(task.system.pencil, self.budget(task, size), task.seed)
