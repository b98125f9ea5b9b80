"""The experiment of `diffusion`: heat between the groups, on the full network and on the small one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coarsegrain._util.run_log import recording
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Series
from coarsegrain.core.data import Reduction
from coarsegrain.core.lumping import mode_averages
from coarsegrain.core.shifts import final_shifts, reduced_pencil
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.experiments.diffusion import GroupHeat, cooling_curves, diffusion_error
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection

DIFFUSION_LIMITS = (0.03, 0.1, 0.3)
"""The diffusion errors that just earn Faithful, Close and Rough. Like all such limits they are a judgement:
wider ones would pass models that mislead, and narrower ones would fail models that serve."""
NEXT_MODE_LIMITS = (0.05, 0.15, 1.0)
"""The same for the mean shift of the modes after the fitted ones. Those are faster and matter less, so the
limits are wider."""
LOST_SHARE_LIMITS = (0.1, 0.25, 0.5)
"""The same for the share of a kept mode that group averages lose."""
MOST_CURVES = 3
"""The groups whose cooling is drawn. Each has two lines, so more would crowd the chart."""


class Behaviour(Evaluator):
    """Tests the reduced Laplacian on what was not fitted: diffusion between groups, and the next modes.

    The diffusion error is the relative Frobenius error of the heat kernel between groups, over all modes, at
    the slowest relaxation time 1 / λ₁.
    """

    name = "behaviour"
    needs = {features.LAPLACIAN, features.SELF_ADJOINT, features.SLOW_MODES, features.STRUCTURE_KEPT}
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        modes, size = reduction.geometry.modes, reduction.partition.size
        if modes is None or reduction.projector.weights is None:
            return {}
        kept = len(modes.rates)
        if not kept or modes.rates[0] <= 0:  # nothing diffuses, or negative links make it grow
            return {}
        if modes.spare_rates is None:
            selection = Selection(kept, widen=False, spare=(kept + 1) // 2, tolerance=1e-4)
            with recording():  # what the solver notes of these modes is not news
                modes = find_modes(reduction.system.pencil, selection, seed=reduction.seed)
        small_modes = final_shifts(reduction, modes).found
        assert small_modes is not None
        full = _heat(reduction.system.pencil, reduction.partition.labels, modes)
        small = _heat(reduced_pencil(reduction, reduction.matrix), np.arange(size), small_modes)

        later = slice(kept, min(len(full.rates), len(small.rates)))
        findings: dict[str, Any] = {
            "lost": np.maximum(1 - np.sum(full.shapes[:, :kept] ** 2, axis=0), 0),
            "next_shifts": np.abs(small.rates[later] / full.rates[later] - 1),
            "accuracy": modes.error,
            "diffusion_error": None,
        }
        if small.rates.min(initial=0) < 0:  # the small network heats up without bound
            return findings
        time = 1 / full.rates[0]
        groups = _telling_groups(full)
        times, true, predicted = cooling_curves(full, small, groups, time)
        findings["diffusion_error"] = diffusion_error(full, small, time, reduction.seed)
        findings["cooling"] = {"groups": groups, "times": times, "full": true, "reduced": predicted}
        return findings

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        if not findings:
            return []
        checks = [Check("How far off is slow diffusion?", findings["diffusion_error"], DIFFUSION_LIMITS)]
        if count := len(findings["next_shifts"]):
            modes = (
                "does the next mode, which was" if count == 1 else f"do the next {count} modes, which were"
            )
            question = f"How far {modes} not fitted, move?"
            shift, accuracy = findings["next_shifts"].mean(), findings.get("accuracy", 0)
            checks.append(Check(question, shift, NEXT_MODE_LIMITS, resolution=accuracy))
        question = "How much of a kept mode do group averages lose, at most?"
        checks.append(Check(question, findings["lost"].max(), LOST_SHARE_LIMITS, fitted_by=features.REGIONS))
        return checks

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart]:
        if not (curves := findings.get("cooling")):
            return []
        series = []
        for place, group in enumerate(curves["groups"]):
            series.append(Series(curves["times"], curves["full"][place], "line", f"group {group}", place))
            series.append(Series(curves["times"], curves["reduced"][place], "dots", "", place))
        caption = (
            "One group starts hot and all others cold. Lines show the share of the heat that is in that "
            "group later on the full network, and dots what the small model predicts."
        )
        return [Chart("diffusion", "Heat leaving a group", series, "time", "share of the heat", caption)]


def _heat(pencil: Pencil, labels: np.ndarray, modes: Eigenpairs) -> GroupHeat:
    rates = modes.rates if modes.spare_rates is None else np.r_[modes.rates, modes.spare_rates]
    if not len(rates):
        return GroupHeat(pencil, labels, rates, np.zeros((labels.max() + 1, 0)))
    return GroupHeat(pencil, labels, rates, mode_averages(modes, pencil.weights, labels, spare=True))


def _telling_groups(full: GroupHeat) -> np.ndarray:
    """The groups at the two ends of the slowest mode, and one from its middle."""
    order = np.argsort(full.shapes[:, 0], kind="stable")
    return np.unique(order[np.linspace(0, len(order) - 1, MOST_CURVES).astype(int)])
