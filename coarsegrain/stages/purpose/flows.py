"""The purpose of power grids, pipes and other networks in a steady state."""

from coarsegrain.core import features
from coarsegrain.core.stages import Purpose


class FlowsPurpose(Purpose):
    """Connected zones, with weights that keep the steady flows between them and their potentials.

    The result is a Laplacian, with links to ground if the input has them. A line between two nodes that stay
    `alone` keeps its weight.
    """

    name = "flows"
    use = "computing the steady flows between the groups, as of power, and the potentials behind them"
    needs = {features.LAPLACIAN_WEIGHTS, features.NETWORK, features.UNDIRECTED}
    prefers = {
        "structure": ["laplacian"],
        "geometry": ["potentials"],
        "partition": ["zones"],
        "reduce": ["flows"],
    }
    experiments = ["flows"]
