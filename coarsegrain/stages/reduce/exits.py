"""The weights between communities."""

from dataclasses import replace

import scipy.sparse as sp

from coarsegrain.calibration.exits import exit_links
from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.stages import Reducer
from coarsegrain.linalg.algebra import laplacian, plus_diagonal, scaled


class Exits(Reducer):
    """Lowers the summed weights between groups by the time that a random walker takes to reach a border.

    The result is a Laplacian on the same links between groups, with the same masses. It needs no
    eigenvectors, and suits groups that a walker crosses in a few steps, such as communities.
    """

    name = "exits"
    needs = {features.LAPLACIAN, features.NON_NEGATIVE, features.STRUCTURE_KEPT, features.HARD_GROUPS}
    prefers = {"purpose": ["communities"]}
    blockwise = True

    def reduce(self, lumped: Reduction) -> Reduction:
        pencil, masses = lumped.system.pencil, lumped.projector.weights
        assert masses is not None
        if lumped.partition.size == lumped.system.graph.size:
            return lumped
        stiffness = laplacian(exit_links(pencil, lumped.partition.labels))
        if pencil.ground is not None:
            stiffness = plus_diagonal(stiffness, lumped.projector.R @ pencil.ground)
        return replace(lumped, matrix=sp.csr_array(scaled(stiffness, pencil.sign / masses)))
