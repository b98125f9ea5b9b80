"""The purpose of Markov chains and trajectories."""

from collections.abc import Mapping, Sequence
from typing import Any

from coarsegrain.core import features
from coarsegrain.core.data import Graph
from coarsegrain.core.stages import Purpose


class KineticsPurpose(Purpose):
    """A small Markov chain with the exact stationary masses, and fitted timescales and fates.

    A graph is taken as its random walk.
    """

    name = "kinetics"
    use = "predicting which group of states the chain is in as time goes on, and how long it takes to arrive"
    needs = {features.NON_NEGATIVE}
    prefers = {
        "structure": ["stochastic"],
        "geometry": ["eigen"],
        "partition": ["metastable"],
        "reduce": ["calibrated"],
    }
    experiments = [{"method": "kinetics", "passages": "if-cheap"}]

    def stages(self, graph: Graph, sizes: Sequence[int], tolerance: float | None) -> Mapping[str, Any]:
        if tolerance is None or graph.trajectories:
            return self.prefers
        # If the chain is reversible, `energy` keeps its eigenvalues with about half as many groups.
        return {**self.prefers, "partition": ["energy", "metastable"]}
