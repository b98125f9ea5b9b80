"""A valid reduced chain with the right slow timescales."""

from dataclasses import replace

import numpy as np

from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.errors import ConvergenceError
from coarsegrain.core.journal import note, recording
from coarsegrain.core.registry import hookimpl
from coarsegrain.core.stages import Reducer
from coarsegrain.markov.forecast import FEW_GROUPS, forecast
from coarsegrain.reduce.fitting import Fit, Point

EXACT = 1e-7


class Calibrated(Reducer):
    """Rescales the flux of L P Rᵀ until the slow timescales are the true ones.

    The result is always a valid chain with the same stationary distribution, and it is kept only if it does
    better than `galerkin` in the Chapman–Kolmogorov test. Its eigenvalues are fitted, so they prove nothing
    about the groups.
    """

    name = "calibrated"
    needs = {features.CHAIN, features.STRUCTURE_KEPT, features.HARD_GROUPS}

    def reduce(self, lumped: Reduction) -> Reduction:
        expected = forecast(lumped)
        fit = Fit(lumped, expected)
        start = fit.start()
        a = fit.improved(start, None, 40)
        out = [start, a]
        if not expected.sampled:
          for stress in (100, 10, 1, .1):
            out.append(fit.improved(out[-1], stress, 30))
        import os
        if os.environ.get("DBG"):
          print("trust", fit.trust.round(2))
          for p in out: print(f"  {expected.error(expected.joint_of(p.chain)):.4f}", np.round(p.misfit,3)[:11], p.setting[-1].round(3))
        best = min(out, key=lambda p: expected.error(expected.joint_of(p.chain)))
        return replace(lumped, matrix=fit.exchanges.matrix(best.setting))


@hookimpl
def coarsegrain_reducers() -> list[type[Reducer]]:
    return [Calibrated]
