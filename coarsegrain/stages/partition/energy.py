"""Energy merging, for Laplacians and reversible chains."""

from collections.abc import Callable

import numpy as np

from coarsegrain.core import features
from coarsegrain.core.data import Task
from coarsegrain.core.stages import Partitioner


class Energy(Partitioner):
    """Merges the nodes whose merging moves the preserved eigenvalues least, then polishes the groups.

    It meets the size exactly, keeps groups balanced, and gives nested groups for a list of sizes.
    """

    name = "energy"
    needs = {features.EIGENPAIRS, features.DIFFUSION, features.SELF_ADJOINT}
    prefers = {"evaluate": ["behaviour"]}
    keeps_classes = balances = nests = True

    connected: bool = False
    """Merge only along edges, so that every group is connected. It costs some accuracy."""

    def prepare(self, task: Task) -> Callable[[int], np.ndarray]:
        from coarsegrain.stages.partition.energy_levels import Coarsener

        return Coarsener(task, self.connected)
