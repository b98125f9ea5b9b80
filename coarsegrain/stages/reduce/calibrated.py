"""A valid reduced chain with the right slow timescales."""

from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.run_log import note, recording
from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.registry import hookimpl
from coarsegrain.core.stages import Reducer
from coarsegrain.linalg.closed_classes import TRANSIENT
from coarsegrain.markov.calibration import CHEAP_SIZE, Fit, Objective, Point
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.chapman_kolmogorov import FEW_GROUPS, forecast
from coarsegrain.markov.flux_scaling import FluxScaling, PeriodicFluxScaling

ALREADY_EXACT = 1e-7
NEGLIGIBLE = 0.005
"""A Chapman–Kolmogorov error that is not worth a wrong timescale."""
SLACK = 0.0085
"""How far a timescale may be moved to lower that error: it stays within 1%."""
SLOW = 0.2
"""A mode that decays by less than this in the fastest kept timescale hardly shows at that time."""
MOST_JOINT_PAIRS = 160
MOST_PERIODIC_PAIRS = 1000
MOST_PAIRS = 2_000_000


class Calibrated(Reducer):
    """Rescales the flux of L P Rᵀ until the slow timescales are the true ones.

    The result is always a valid chain with the same stationary distribution, and it is kept only if it does
    better than `galerkin` in the Chapman–Kolmogorov test. Its eigenvalues are fitted, so they prove nothing
    about the groups.
    """

    name = "calibrated"
    needs = {features.CHAIN, features.STRUCTURE_KEPT, features.HARD_GROUPS}

    def reduce(self, lumped: Reduction) -> Reduction:
        unchanged = replace(lumped, details={"calibrated": False})
        if lumped.partition.size in (1, lumped.system.graph.size):
            return unchanged
        if lumped.lumped.nnz > 2 * MOST_PAIRS:
            note("The reduced chain is too dense to calibrate, so it is the plainly lumped one.")
            return unchanged
        try:
            with recording():  # what the solver notes of trial matrices is not news
                reduction = _calibrated(lumped)
        except ConvergenceError as failure:
            note(f"The reduced chain is the plainly lumped one, since it could not be calibrated: {failure}.")
            return unchanged
        if not reduction.details["calibrated"] and reduction.details["lumped_error"] > NEGLIGIBLE:
            note("Calibration did not lower the Chapman–Kolmogorov error, so the lumped chain is kept.")
        if (factor := reduction.details.get("current_factor", 1)) < 0.5:
            note(
                f"The net current between groups was scaled by {factor:.2g} in calibration. "
                "`reduce: galerkin` keeps the current, and not the timescales."
            )
        return reduction


def _calibrated(lumped: Reduction) -> Reduction:
    """The candidate truest to the timescales among those that do well in the Chapman–Kolmogorov test."""
    expected, plain = forecast(lumped), Chain.reduced(lumped, lumped.lumped)
    recurrent, joint = plain.classes != TRANSIENT, expected.joint_of(plain)
    baseline, stationary_baseline = expected.error(joint), expected.error(joint, recurrent)
    details: dict[str, Any] = {"calibrated": False, "lumped_error": baseline, "error": baseline}
    families = [FluxScaling(plain)]
    costly = plain.size > CHEAP_SIZE and not plain.pencil.hermitian
    if baseline < (NEGLIGIBLE if costly else ALREADY_EXACT) or not families[0].adjustable:
        return replace(lumped, details=details)
    if expected.period > 1 and families[0].count <= MOST_PERIODIC_PAIRS:
        families.insert(0, PeriodicFluxScaling(plain))

    # An estimate from a sample of the groups must win by more than it could be wrong.
    bar = baseline * (0.8 if expected.sampled else 0.95)
    better = []
    for fit in (Fit(lumped, expected, family) for family in families):
        for aim, point in _candidates(fit).items():
            joint = expected.joint_of(point.chain)
            # Nor may it lose from a stationary start, which leaves the transient groups out.
            if (
                expected.error(joint) <= bar
                and expected.error(joint, recurrent) <= stationary_baseline + 1e-12
            ):
                better.append((expected.error(joint), aim, fit, point))
    if not better:
        return replace(lumped, details=details)
    # With many groups the error is made at the shortest time, which is not worth a slow timescale.
    wanted = baseline / 2 if plain.size <= FEW_GROUPS else bar
    enough = max(NEGLIGIBLE, wanted, 1.25 * min(each[0] for each in better))
    error, aim, fit, point = next(each for each in better if each[0] <= enough)
    details |= {
        "calibrated": True,
        "error": error,
        "aim": aim if len(fit.modes) else "joint distributions",
        "fitted_modes": fit.modes + 1,
        "timescale_errors": np.expm1(-point.misfit),
        "current_factor": np.exp(point.setting[-1]) if fit.exchanges.circulates.any() else 1.0,
        "caution": "The eigenvalues are fitted, so they say nothing about the groups.",
    }
    return replace(lumped, matrix=fit.exchanges.matrix(point.setting), details=details)


def _candidates(fit: Fit) -> dict[str, Point]:
    """By aim, from the truest timescales to the loosest."""
    trust, size = fit.trust, fit.exchanges.size
    timed = fit.improved(fit.at(np.zeros(fit.exchanges.count)), Objective(trust))
    if size > FEW_GROUPS or fit.exchanges.count > MOST_JOINT_PAIRS:
        # Right timescales cost the recrossings of short times, so the fast modes may have to stop halfway.
        halfway = fit.at(fit.exchanges.feasible(timed.setting / 2))
        slow = fit.targets * fit.forecast.times[0] < SLOW
        slowest = {"slowest timescales": fit.improved(halfway, Objective(trust * slow))} if slow.any() else {}
        return {"timescales": timed, **slowest, "compromise": halfway}
    loose = fit.improved(timed, Objective(0.1 * trust, emphasis=fit.emphasis()))
    middle = close = fit.improved(loose, Objective(3 * trust, SLACK, fit.emphasis()))
    for _ in range(3):
        close = fit.improved(close, Objective(30 * trust, SLACK, fit.emphasis(close)))
    if np.abs(close.misfit).max(initial=0) > 0.01 > np.abs(timed.misfit).max(initial=0):
        # That was a local minimum.
        close = fit.improved(timed, Objective(30 * trust, SLACK, fit.emphasis(timed)))
    exact = fit.improved(close, Objective(trust))
    close_error, exact_error = (
        fit.forecast.error(fit.forecast.joint_of(each.chain)) for each in (close, exact)
    )
    exactly = {"timescales": exact} if exact_error <= max(NEGLIGIBLE, 1.05 * close_error) else {}
    return exactly | {"timescales, with slack": close, "compromise": middle, "joint distributions": loose}


@hookimpl
def coarsegrain_reducers() -> list[type[Reducer]]:
    return [Calibrated]
