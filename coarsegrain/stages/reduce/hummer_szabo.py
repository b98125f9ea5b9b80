"""The reduction of Hummer and Szabo (J. Phys. Chem. B, 2015)."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.memory import require_memory
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.kinetics import lumping_of
from coarsegrain.core.stages import Reducer
from coarsegrain.markov.hummer_szabo import hummer_szabo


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
        matrix = hummer_szabo(lumping.full, lumping.lumped, lumped.projector.L, lumped.projector.R)
        transitions = matrix[~np.eye(size, dtype=bool)] if lumping.full.continuous else matrix
        negative, least = int((transitions < 0).sum()), float(transitions.min(initial=0))
        if negative:
            note(
                f"The Hummer–Szabo matrix is not a valid chain: it has negative entries ({negative:,}, "
                f"down to {least:.2g}). `reduce: calibrated` has none."
            )
        details = {"valid": not negative, "negative_entries": negative, "most_negative": least}
        return replace(lumped, matrix=sp.csr_array(matrix), details=details)
