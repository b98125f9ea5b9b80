"""Regions: the default groups of an undirected graph."""

import numpy as np

from coarsegrain.constraints.mending import links_between
from coarsegrain.core import features
from coarsegrain.core.data import Quotas, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.blocks import is_local
from coarsegrain.linalg.cells import CellValues
from coarsegrain.multilevel.regions.embedding import Embedding, of_modes, of_points
from coarsegrain.multilevel.regions.on_cells import regions_of_cells
from coarsegrain.multilevel.regions.sharded import sharded_regions
from coarsegrain.multilevel.regions.start import regions


class Regions(Partitioner):
    """Connected, compact groups: regions of a mesh or map, communities of a social graph.

    It follows the links and the slow modes together, and cuts out the few nodes that carry a localised mode.
    It meets the size exactly, and gives nested groups for a list of sizes.
    """

    name = "regions"
    needs = {features.LAPLACIAN_WEIGHTS}
    wants = {
        features.SLOW_MODES,
        features.SELF_ADJOINT,
        features.FITTED_WEIGHTS,
        features.STRUCTURE_KEPT,
        features.HARD_GROUPS,
    }
    provides = {features.REGIONS}
    prefers = {
        "reduce": ["calibrated"],
        "evaluate": ["groups"],
        "geometry.accuracy": 5e-5,
        "geometry.spare": True,
    }
    keeps_classes = meets_quotas = nests = blockwise = True
    needs_on_blocks = {features.SELF_ADJOINT}

    def partition(self, task: Task, size: int) -> np.ndarray:
        masses = task.system.weights
        quotas = task.quotas or Quotas(np.zeros(len(masses), np.int32), np.array([size]))
        rules = quotas.parts, quotas.groups, task.classes, task.cap(size), task.finer
        points, modes = task.geometry.points, task.geometry.modes
        if isinstance(points, CellValues) and modes is not None:
            embedding = of_modes(
                points.averages, modes.rates, points.cells.masses, size, bool(task.tolerance)
            )
            return regions_of_cells(points.cells, task.system.flux, masses, embedding, *rules) + 1
        if not is_local(task.system.flux):
            return sharded_regions(task.system.flux, masses, _embedding(task, size), *rules) + 1
        return regions(links_between(task), masses, _embedding(task, size), *rules) + 1


def _embedding(task: Task, size: int) -> Embedding | None:
    modes, points, pencil = task.geometry.modes, task.geometry.points, task.system.pencil
    if modes is None or not (pencil.is_network and pencil.hermitian):
        return of_points(points, pencil.weights, size) if isinstance(points, np.ndarray) else None
    # A walk's modes with negative eigenvalues alternate along links, which no connected group can follow.
    slow = (modes.rates > 0) & (modes.rates < (pencil.origin or np.inf))
    vectors = modes.vectors if slow.all() else modes.vectors[:, slow]
    if modes.selection.side == "left":
        vectors = vectors / pencil.weights[:, None]
    return (
        of_modes(vectors, modes.rates[slow], pencil.weights, size, bool(task.tolerance))
        if slow.any()
        else None
    )
