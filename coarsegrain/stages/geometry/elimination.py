"""The slow modes of a large map or mesh, found by eliminating most of its nodes first."""

import math
from collections.abc import Sequence
from typing import Self

from pydantic import Field, PositiveInt

from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.shifts import largest_shift, lumped_shifts
from coarsegrain.core.stages import GeometryBuilder
from coarsegrain.multilevel.condensing.slow_modes import MOST_MODES, Unsuited, cells_for, slow_modes
from coarsegrain.stages.geometry.eigen import MODES_WITHOUT_A_SIZE, MOST_DEFAULT_MODES, Eigen


class Elimination(GeometryBuilder):
    """The slowest modes of a large map or mesh, at a fraction of the time and memory that `eigen` takes.

    It finds their rates to a few parts in a thousand, and their averages on small connected cells, from which
    `regions` forms the groups. Where its own check fails, as in a small world, it runs the eigen step.
    """

    name = "elimination"
    needs = {features.LAPLACIAN, features.SELF_ADJOINT, features.NON_NEGATIVE}
    wants = {features.REGIONS, features.FITTED_WEIGHTS, features.STRUCTURE_KEPT}
    provides = {features.SLOW_MODES}
    prefers = {"partition": ["regions"], "evaluate": ["eigenvalues"]}
    error_meaning = Eigen.error_meaning
    blockwise = True

    count: int | None = Field(None, ge=1, le=MOST_MODES)
    """The number of modes to keep. By default min(20, ⌈size / 5⌉)."""
    cells: PositiveInt | None = None
    """About how many cells to cut the graph into. By default 30 for each group, and at least 3,000."""

    def fitted(self, system: System, sizes: Sequence[int], modes: int | None) -> Self:
        count = MODES_WITHOUT_A_SIZE
        if sizes:  # every level is judged on the same modes, so the smallest must have room for them
            count = max(min(math.ceil(max(sizes) / 5), min(sizes) - 1, MOST_DEFAULT_MODES), 1)
        cells = cells_for(max(sizes, default=0))
        return self.model_copy(update={"count": self.count or count, "cells": self.cells or cells})

    def build(self, system: System, seed: int) -> Geometry:
        count = self.count or MODES_WITHOUT_A_SIZE
        try:
            modes = slow_modes(system.pencil, count, self.cells or cells_for(0), seed)
        except Unsuited as reason:
            note(f"The eigen step ran in place of elimination, because {reason}.")
            return Eigen(count=count, accuracy=5e-5, spare=True).build(system, seed)
        return Geometry(modes.vectors, system.weights, Euclidean(), modes)

    def error(self, reduction: Reduction) -> float:
        assert reduction.geometry.modes is not None
        return largest_shift(reduction.geometry.modes, lumped_shifts(reduction))
