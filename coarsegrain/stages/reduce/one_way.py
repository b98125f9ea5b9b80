"""The weights between the regions of a directed map."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain.calibration.one_way import one_way_weights
from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.lumping import mode_averages
from coarsegrain.core.stages import Reducer
from coarsegrain.linalg.algebra import scaled


class OneWay(Reducer):
    """Moves weight from the arcs between regions to self-loops, until a walk relaxes at the right speed.

    Divide each row of the result by its sum to get that walk. Walkers gather where they truly do.
    """

    name = "one-way"
    needs = {
        features.NETWORK,
        features.WEIGHTS,
        features.NON_NEGATIVE,
        features.UNDIRECTED_MODES,
        features.HARD_GROUPS,
    }
    prefers = {"purpose": ["diffusion"], "geometry": ["symmetrised"]}

    def reduce(self, lumped: Reduction) -> Reduction:
        system, labels, modes = lumped.system, lumped.partition.labels, lumped.geometry.undirected_modes
        assert modes is not None
        if lumped.partition.size == system.graph.size or not len(modes.rates):
            return lumped
        counts = np.bincount(labels).astype(float)
        averages = mode_averages(modes, np.ones(len(labels)), labels)
        weights = one_way_weights(system.matrix, labels, modes.rates, averages, lumped.seed)
        # The projector's entries on a group say how it scales that group's row and column.
        rows, columns = (each.sum(axis=1) / counts for each in (lumped.projector.L, lumped.projector.R))
        return replace(lumped, matrix=sp.csr_array(scaled(weights, rows, columns)))
