"""The reduction of Hummer and Szabo (J. Phys. Chem. B, 2015)."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import require_memory
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.kinetics import lumping_of
from coarsegrain.core.stages import Reducer
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.passage import occupation_times


class HummerSzabo(Reducer):
    """Keeps the time integral of every correlation between groups: P̃ = I + 1π̃ᵀ − (L Z Rᵀ)⁻¹.

    Z = (I − P + 1πᵀ)⁻¹, at one sparse solve for each group. The result is dense, and may have negative
    entries; the report then says so.
    """

    name = "hummer-szabo"
    needs = {features.CHAIN, features.STRUCTURE_KEPT, features.HARD_GROUPS}

    def reduce(self, lumped: Reduction) -> Reduction:
        size = lumped.partition.size
        require_memory(120.0 * size**2, f"hummer-szabo on {size:,} groups", "use `reduce: calibrated`")
        lumping = lumping_of(lumped)
        full, small = lumping.full, lumping.lumped
        matrix = -_inverse_off_the_null_space(
            occupation_times(full, lumped.projector.L, lumped.projector.R), small
        )
        np.fill_diagonal(matrix, 0)
        matrix[np.abs(matrix) < 1e-12 * np.abs(matrix).max(axis=1, keepdims=True)] = 0
        recurrent = ~small.transient
        matrix[recurrent[:, None] & (small.classes[:, None] != small.classes)] = 0
        staying = full.pencil.origin - matrix.sum(axis=1)
        np.fill_diagonal(matrix, np.where(np.abs(staying) < 1e-13 * full.pencil.origin, 0, staying))
        transitions = matrix[~np.eye(size, dtype=bool)] if full.continuous else matrix
        negative, least = int((transitions < 0).sum()), float(transitions.min(initial=0))
        if negative:
            note(
                f"The Hummer–Szabo matrix is not a valid chain: it has negative entries ({negative:,}, "
                f"down to {least:.2g}). `reduce: calibrated` has none."
            )
        details = {"valid": not negative, "negative_entries": negative, "most_negative": least}
        return replace(lumped, matrix=sp.csr_array(matrix), details=details)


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
