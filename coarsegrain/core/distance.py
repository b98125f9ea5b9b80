"""The class of distances."""

from typing import Any

import numpy as np

from coarsegrain.core.component import Component


class Distance(Component):
    """Measures points against centres."""

    stage = "distance"

    def to_centres(self, points: Any, centres: np.ndarray) -> np.ndarray:
        """(b, m) distances from a block of points (b, d), dense or CSR, to dense centres (m, d)."""
        raise NotImplementedError
