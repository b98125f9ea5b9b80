"""The order in which states are eliminated."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import reverse_cuthill_mckee

from coarsegrain.core.algebra import laplacian

ALWAYS_FACTORED = 1500


def elimination_order(links: sp.csr_array) -> np.ndarray | None:
    """An order of the states that keeps the factors sparse, or None if they would fill in."""
    import qdldl

    n = links.shape[0]
    pattern = sp.csr_array((links + links.T) > 0, dtype=float)
    if n > ALWAYS_FACTORED:
        place = np.argsort(reverse_cuthill_mckee(pattern, symmetric_mode=True))
        rows, columns = pattern.nonzero()
        if np.abs(place[rows] - place[columns]).max(initial=0) ** 2 > 30 * n:
            return None
    return qdldl.Solver(sp.csc_matrix(laplacian(pattern) + sp.eye_array(n))).factors()[2]
