"""Two symmetric, bounded distances between rows."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from pydantic import Field

from coarsegrain.plugin import Distance, Sweep, features, hookimpl


class JensenShannon(Distance):
    """½ KL(x, m) + ½ KL(z, m) with m = (x + z) / 2. Groups are centred on their means."""

    name = "jensen-shannon"
    needs = {features.DISTRIBUTIONS}
    blockwise = True

    base: float = Field(2.0, gt=1)
    """The base of the logarithm."""

    def to_centres(self, points: Any, centres: np.ndarray) -> np.ndarray:
        from scipy.special import xlogy  # every run imports a plugin, so slow imports wait

        # Where x is 0 the term is z log 2 / 2, so only the stored entries need a correction.
        entries = sp.coo_array(points)
        x = entries.data
        distances = np.log(2) * (entries.sum(axis=1)[:, None] + centres.sum(axis=1))
        for group, centre in enumerate(centres):
            z = centre[entries.col]
            overlap = xlogy(x, x) + xlogy(z, z) - xlogy(x + z, x + z)
            distances[:, group] += np.bincount(entries.row, overlap, len(distances))
        return np.maximum(distances, 0) / (2 * np.log(self.base))


class Hellinger(Distance):
    """The squared Hellinger distance ½ ‖√x − √z‖². Its best centre is the square of the mean root."""

    name = "hellinger"
    needs = {features.DISTRIBUTIONS}
    blockwise = True

    def sweep(self) -> Sweep:
        return Sweep("euclidean", lambda rows: (rows / 2) ** 0.5, lambda roots: 2 * roots**2)


@hookimpl
def coarsegrain_distances() -> list[type[Distance]]:
    return [JensenShannon, Hellinger]
