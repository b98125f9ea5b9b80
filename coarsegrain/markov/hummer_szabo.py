"""The reduced chain of Hummer and Szabo (J. Phys. Chem. B, 2015).

A lumped chain L P Rᵀ is right for one step, and then forgets too fast, because it lets a walker spread over
its group at once. This reduction is instead right on average over all times: it keeps the time integral of
every correlation between two groups. Those integrals are the entries of L Z Rᵀ, where Z = (I − P + 1πᵀ)⁻¹ is
the fundamental matrix. The one small chain that has this fundamental matrix is

    P̃ = I + 1π̃ᵀ − (L Z Rᵀ)⁻¹.

Its rows sum to 1 and it keeps π̃, but nothing keeps its entries from being negative.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.passage import occupation_times

_ROUNDING = 1e-12
"""Of a row's largest entry. At 0, the rounding of an absent transition would count as a negative entry."""
_DIAGONAL_ROUNDING = 1e-13
"""The same for the chance of staying, which is what a row's other entries leave of 1."""


def hummer_szabo(full: Chain, lumped: Chain, means: sp.csr_array, members: sp.csr_array) -> np.ndarray:
    """The (m, m) dense transition or rate matrix that keeps the integrals of the groups' correlations.

    Args:
        full: The chain on n states.
        lumped: The chain L P Rᵀ, which gives the groups' masses and closed classes.
        means, members: (m, n) L, whose rows are the groups' distributions, and R, whose rows mark their
            states.
    """
    matrix = -_inverse_off_the_null_space(occupation_times(full, means, members), lumped)
    np.fill_diagonal(matrix, 0)
    matrix[np.abs(matrix) < _ROUNDING * np.abs(matrix).max(axis=1, keepdims=True)] = 0
    leaves_a_closed_class = ~lumped.transient[:, None] & (lumped.classes[:, None] != lumped.classes)
    matrix[leaves_a_closed_class] = 0
    row_sum = full.pencil.origin
    staying = row_sum - matrix.sum(axis=1)
    np.fill_diagonal(matrix, np.where(np.abs(staying) < _DIAGONAL_ROUNDING * row_sum, 0, staying))
    return matrix


def _inverse_off_the_null_space(integrals: np.ndarray, small: Chain) -> np.ndarray:
    """I − P̃, from `integrals` that differ from L Z Rᵀ only along the null space.

    Bordering by the left and right null vectors extends the formula to several closed classes.
    """
    closed = small.classes[:, None] == np.arange(small.classes.max() + 1)
    masses = closed * small.weights[:, None]
    scale = np.abs(integrals).max() or 1.0
    bordered = np.block(
        [
            [integrals / scale, small.fates(closed)],
            [(masses / masses.sum(axis=0)).T, np.zeros((closed.shape[1],) * 2)],
        ]
    )
    try:
        return np.linalg.inv(bordered)[: small.size, : small.size] / scale
    except np.linalg.LinAlgError:
        raise InputError("these groups have no Hummer–Szabo matrix; use `reduce: calibrated`") from None
