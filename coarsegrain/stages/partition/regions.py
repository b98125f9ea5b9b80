"""Regions: the default groups of an undirected graph."""

from dataclasses import replace

import numpy as np

from coarsegrain.calibration.splitting import Budget, count_by_part, regions_for_terminals
from coarsegrain.constraints.mending import links_between
from coarsegrain.core import features
from coarsegrain.core.data import Quotas, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import crossed, of_groups
from coarsegrain.linalg.blocks import is_local
from coarsegrain.linalg.cells import CellValues
from coarsegrain.multilevel.regions.embedding import Embedding, of_modes, of_points
from coarsegrain.multilevel.regions.joins import without_joins
from coarsegrain.multilevel.regions.on_cells import regions_of_cells
from coarsegrain.multilevel.regions.sharded import sharded_regions
from coarsegrain.multilevel.regions.start import regions


class Regions(Partitioner):
    """Connected, compact groups: regions of a mesh or map, communities of a social graph.

    It follows the links and the slow modes together, and cuts out the few nodes that carry a localised mode.
    It meets the size exactly, and gives nested groups for a list of sizes. On a Laplacian, it also keeps
    apart the junctions that the resistances between the nodes that stay `alone` depend on.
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
        pencil = task.system.pencil
        is_circuit = features.LAPLACIAN in task.system.structure.provided() and pencil.hermitian
        if task.alone is None or task.finer is not None or not (is_circuit and is_local(pencil.matrix)):
            return self.plain_regions(task, size)
        return regions_for_terminals(pencil, self.budget(task, size), task.alone, task.seed)

    def budget(self, task: Task, size: int) -> Budget:
        """What a method needs that begins with fewer regions, and splits them."""
        quotas = _quotas(task, size)
        part_of_class = of_groups(quotas.parts, crossed(task.classes, quotas.parts))
        classes, nodes = (count_by_part(each, len(quotas.groups)) for each in (part_of_class, quotas.parts))
        # Regions vary in size, so a cap needs about twice as many as could hold the nodes.
        least = classes if task.cap(size) >= len(quotas.parts) else classes + 2 * nodes // task.cap(size)

        def fewer_regions(groups: np.ndarray) -> np.ndarray:
            fewer = replace(
                task, quotas=Quotas(quotas.parts, groups), max_share=task.cap(size) / len(quotas.parts)
            )
            return self.plain_regions(fewer, size - int((quotas.groups - groups).sum()))

        return Budget(fewer_regions, quotas.parts, least, quotas.groups)

    def plain_regions(self, task: Task, size: int) -> np.ndarray:
        masses, quotas = task.system.weights, _quotas(task, size)
        rules = quotas.parts, quotas.groups, task.classes, task.cap(size), task.finer
        points, modes = task.geometry.points, task.geometry.modes
        if isinstance(points, CellValues) and modes is not None:
            embedding = of_modes(
                points.averages, modes.rates, points.cells.masses, size, bool(task.tolerance)
            )
            return regions_of_cells(points.cells, task.system.flux, masses, embedding, *rules) + 1
        if not is_local(task.system.flux):
            return sharded_regions(task.system.flux, masses, _embedding(task, size), *rules) + 1
        graph, coordinates = task.system.graph, _embedding(task, size)
        if graph.joining_weight is not None:
            ties, joined = without_joins(abs(graph.matrix), graph.joining_weight)
            finer = joined if task.finer is None else task.finer
            return regions(ties, masses, coordinates, *rules[:-1], finer) + 1
        return regions(links_between(task), masses, coordinates, *rules) + 1


def _quotas(task: Task, size: int) -> Quotas:
    return task.quotas or Quotas(np.zeros(len(task.system.weights), np.int32), np.array([size]))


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
