"""The reduced graph of the annealing paper (Xu, Salapaka and Beck, Eq. 10)."""

from dataclasses import replace
from typing import Literal

import numpy as np

from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Partition, Projector, System
from coarsegrain.core.stages import ProjectorBuilder, Structure
from coarsegrain.linalg.algebra import indicator


class Mean(ProjectorBuilder):
    """A group's row is the mean of its nodes' rows, by the geometry's weights, summed over each group.

    L[k, i] = p(i | k) and R[k, i] = p(k | i). Row sums are averaged, so a chain stays a chain. A group
    without weight averages its nodes equally.
    """

    name = "mean"
    blockwise = True

    memberships: Literal["hard", "soft"] = "hard"
    """`soft` uses the partitioner's soft memberships, so L Rᵀ is no longer the identity."""

    def needed(self) -> set[features.Feature]:
        return {features.SOFT_GROUPS} if self.memberships == "soft" else set()

    def provided(self) -> set[features.Feature]:
        return {features.HARD_GROUPS} if self.memberships == "hard" else set()

    def build(self, system: System, geometry: Geometry, partition: Partition) -> Projector:
        hard, weights = self.memberships == "hard", geometry.weights
        # A partition has no memberships if every group was settled by the constraints.
        shares = (
            indicator(partition.labels) if hard or partition.memberships is None else partition.memberships
        )
        weightless = (shares.T @ weights == 0)[partition.labels]
        # Soft groups may share these nodes, and there they must go on weighing nothing.
        weights = np.where(weightless, 1e-100 * weights.max() or 1.0, weights)
        projector = Structure.semi_projectors(system.structure, shares, weights)
        # Its weights describe the reduced pencil only if L and R are those that the structure would give.
        averages = type(system.structure).semi_projectors is Structure.semi_projectors
        is_own = hard and averages and np.allclose(weights, system.weights, rtol=1e-12, atol=0)
        return projector if is_own else replace(projector, weights=None)
