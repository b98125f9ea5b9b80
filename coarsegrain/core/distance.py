"""The class of distances."""

from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.component import Component


class Distance(Component):
    """Measures points against centres.

    `to_centres` is enough for annealing and k-means, which then take the weighted mean as a group's centre.
    That is the best centre under every Bregman divergence. For another centre, also write `statistics`
    and, unless the centre is those statistics over the group's mass, `centres`.
    """

    stage = "distance"
    refinements: ClassVar[int] = 1
    """Rounds of `statistics` and `centres`, from the mean, for a centre that is found by iteration."""

    def to_centres(self, points: Any, centres: np.ndarray) -> np.ndarray:
        """(b, m) distances from a block of points (b, d), dense or CSR, to dense centres (m, d)."""
        raise NotImplementedError

    def statistics(self, points: Any, weights: sp.csr_array, centres: np.ndarray) -> Any:
        """An array (m, ...) whose sum over all blocks of points determines the centres.

        `weights` (b, m) holds each point's weight in each group, and `centres` (m, d) the estimate so far.
        """
        return weights.T @ points

    def centres(self, statistics: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """(m, d) centres from the summed statistics, which are dense, and the groups' total weights (m,)."""
        return statistics / masses[:, None]

    def centre_is_mean(self) -> bool:
        return type(self).statistics is Distance.statistics and type(self).centres is Distance.centres

    def cloud(self, points: Any, weights: np.ndarray) -> Any:
        """A `geometry.clouds.PointSet` with faster sweeps for these points, or None for the general one."""
        return None
