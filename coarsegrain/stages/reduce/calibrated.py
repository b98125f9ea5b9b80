"""A valid reduced graph or chain with the right slow rates."""

from dataclasses import replace

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Reduction, System
from coarsegrain.core.kinetics import lumping_of
from coarsegrain.core.stages import Reducer
from coarsegrain.markov.fit.calibration import calibration
from coarsegrain.stages.reduce.laplacian import ERROR_MEANING, calibrated_laplacian, laplacian_error

NEGLIGIBLE = 0.005
"""A Chapman–Kolmogorov error that is not worth a note."""
MOST_LINKS = 400_000
"""A fit takes about a minute at this many links between the groups, and longer in proportion."""


class Calibrated(Reducer):
    """Rescales the weights between groups until the slow rates and responses are the true ones.

    A Laplacian stays a graph on the quotient's edges, with the same masses, and keeps the effective
    resistances between the nodes that stay `alone`. A chain stays valid, with the same stationary
    distribution and absorption probabilities, and groups of negligible mass get the fates of their states.
    The kept eigenvalues are fitted, so they prove nothing about the groups.
    """

    name = "calibrated"
    needs = {
        features.DIFFUSION,
        features.GRAPH_OR_CHAIN,
        features.LAPLACIAN_WEIGHTS,
        features.STRUCTURE_KEPT,
        features.HARD_GROUPS,
    }
    needs_on_blocks = {features.LAPLACIAN}
    provides = {features.FITTED_WEIGHTS}
    prefers = {"evaluate": ["behaviour"]}
    blockwise = True

    def reduce(self, lumped: Reduction) -> Reduction:
        return _calibrated_chain(lumped) if _is_chain(lumped.system) else calibrated_laplacian(lumped)

    def error_meaning(self, system: System) -> str | None:
        return None if _is_chain(system) else ERROR_MEANING

    def error(self, reduction: Reduction) -> float:
        return laplacian_error(reduction)


def _is_chain(system: System) -> bool:
    return features.CHAIN in system.structure.provided()


def _calibrated_chain(lumped: Reduction) -> Reduction:
    lumping = lumping_of(lumped)
    unchanged = replace(lumped, lumping=lumping, details={"calibrated": False})
    if lumping.is_exact:
        return unchanged
    if lumped.lumped.nnz > MOST_LINKS:
        note("The reduced chain has too many links to calibrate, so it is the plainly lumped one.")
        return unchanged
    try:
        found = calibration(lumping)
        errors = {
            "lumped_error": lumping.prediction(lumped.lumped).error,
            "error": lumping.prediction(found.matrix).error,
        }
    except ConvergenceError as failure:
        note(f"The reduced chain is the plainly lumped one, since it could not be calibrated: {failure}.")
        return unchanged
    if found.matrix is lumped.lumped:
        if errors["error"] > NEGLIGIBLE:
            note("Calibration found no better chain than the plainly lumped one, so that is kept.")
        return replace(unchanged, details={"calibrated": False, **errors})
    if found.memory:
        note(
            f"At this lag the states are not Markov: the trajectory is {found.memory:.0%} off their chain, "
            "beyond its noise. The small chain was fitted to the trajectory. `inspect` scans the lag."
        )
    details = {
        "calibrated": True,
        **errors,
        "aim": "trajectory" if found.memory else "timescales" if len(found.modes) else "joint distributions",
        "fitted_modes": found.modes + 1,
        "timescale_errors": found.timescale_errors,
        "caution": "The eigenvalues are fitted, so they say nothing about the groups.",
    }
    return replace(unchanged, matrix=found.matrix, details=details)
