"""A valid reduced graph or chain with the right slow rates."""

from dataclasses import replace

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Reduction, System
from coarsegrain.core.kinetics import lumping_of
from coarsegrain.core.stages import Reducer
from coarsegrain.markov.calibrated import calibration
from coarsegrain.stages.reduce.laplacian import ERROR_MEANING, calibrated_laplacian, laplacian_error

NEGLIGIBLE = 0.005
"""A Chapman–Kolmogorov error that is not worth a note."""
MOST_PAIRS = 2_000_000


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
    if lumped.lumped.nnz > 2 * MOST_PAIRS:
        note("The reduced chain is too dense to calibrate, so it is the plainly lumped one.")
        return unchanged
    try:
        found = calibration(lumping)
        errors = {"lumped_error": lumping.error(lumped.lumped), "error": lumping.error(found.matrix)}
    except ConvergenceError as failure:
        note(f"The reduced chain is the plainly lumped one, since it could not be calibrated: {failure}.")
        return unchanged
    if found.matrix is lumped.lumped:
        if errors["error"] > NEGLIGIBLE:
            note("Calibration did not lower the Chapman–Kolmogorov error, so the lumped chain is kept.")
        return replace(unchanged, details={"calibrated": False, **errors})
    if found.current_factor < 0.5:
        note(
            f"The net current between groups was scaled by {found.current_factor:.2g} in calibration. "
            "`reduce: galerkin` keeps the current, and not the timescales."
        )
    if found.memory:
        note(
            f"At this lag the states are not Markov: the trajectory is {found.memory:.0%} off their chain, "
            "beyond its noise. The small chain was fitted to the trajectory. `inspect` scans the lag."
        )
    elif errors["error"] > max(errors["lumped_error"], 4 * NEGLIGIBLE):
        note("Calibration raised the worst Chapman–Kolmogorov error; `reduce: galerkin` does without it.")
    details = {
        "calibrated": True,
        **errors,
        "aim": "trajectory" if found.memory else "timescales" if len(found.modes) else "joint distributions",
        "fitted_modes": found.modes + 1,
        "timescale_errors": found.timescale_errors,
        "current_factor": found.current_factor,
        "caution": "The eigenvalues are fitted, so they say nothing about the groups.",
    }
    return replace(unchanged, matrix=found.matrix, details=details)
