"""The reducer of the purpose `flows`."""

from dataclasses import replace

from coarsegrain.calibration.comparison import compared_flows, group_transfers, lost_potentials
from coarsegrain.calibration.flows import flow_weights
from coarsegrain.calibration.loads import GroupedNetwork
from coarsegrain.core import features
from coarsegrain.core.data import Reduction, System
from coarsegrain.core.shifts import reduced_pencil
from coarsegrain.core.stages import Reducer
from coarsegrain.stages.reduce.laplacian import reduced_matrix


class FlowFit(Reducer):
    """Fits the weights between groups to the flows across their borders, and to their potentials.

    The loads are spread over whole groups. A line between two nodes that stay `alone` keeps its weight.
    """

    name = "flows"
    needs = {features.LAPLACIAN, features.SELF_ADJOINT, features.STRUCTURE_KEPT, features.HARD_GROUPS}
    provides = {features.FITTED_WEIGHTS}
    prefers = {"purpose": ["flows"]}

    def reduce(self, lumped: Reduction) -> Reduction:
        system, partition = lumped.system, lumped.partition
        if partition.size == system.graph.size:
            return replace(lumped, details={"calibrated": False})
        full = GroupedNetwork(system.pencil, partition.labels)
        weights = flow_weights(full, partition.alone, lumped.seed)
        return replace(
            lumped, matrix=reduced_matrix(system, full.quotient, weights), details={"calibrated": True}
        )

    def error_meaning(self, system: System) -> str:
        return (
            "error of the flows under transfers between groups, or share of the potentials that averages lose"
        )

    def error(self, reduction: Reduction) -> float:
        full = GroupedNetwork(reduction.system.pencil, reduction.partition.labels)
        small = reduced_pencil(reduction, reduction.matrix)
        transfers = compared_flows(full, small, *group_transfers(full, reduction.seed))
        # One or two groups have no error of flow at all, so the flows alone would call them perfect.
        return max(transfers.flow_error, lost_potentials(full, reduction.seed))
