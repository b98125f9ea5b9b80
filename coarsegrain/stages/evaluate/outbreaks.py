"""The experiment of the purpose `spreading`."""

from collections.abc import Mapping, Sequence
from typing import Any

from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Series
from coarsegrain.core.data import Reduction
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.spreading.comparison import compared_outbreaks
from coarsegrain.spreading.outbreak import threshold

LIMITS = (0.05, 0.15, 0.3)
"""Two curves that are 5% apart look the same. At 30%, the peak is off by about a third of its width."""


class Outbreaks(Evaluator):
    """Runs mean-field SIR outbreaks on the nodes and on the groups, and compares their curves.

    They run at 2.5 and at 6 times the epidemic threshold, from an even start and from one community. An
    infection follows the direction of an arc. A curve's error is the area between the two curves of the share
    that is infected, over the area under the true one.
    """

    name = "outbreaks"
    needs = {features.NON_NEGATIVE, features.NETWORK, features.WEIGHTS, features.HARD_GROUPS}

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        contacts, labels = reduction.system.matrix, reduction.partition.labels
        critical_rate = threshold(contacts)
        runs = compared_outbreaks(contacts, labels, reduction.matrix, critical_rate, reduction.seed)
        slow, fast = (run for run in runs if not run.is_local)
        return {
            "threshold": critical_rate,
            "slow_error": slow.curve_error,
            "fast_error": fast.curve_error,
            "local_error": max(run.curve_error for run in runs if run.is_local),
            "final_error": max(run.final_error for run in runs),
            "runs": [vars(run) for run in runs],
        }

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        rate = f"{findings['threshold']:.4g}"
        return [f"Threshold {rate}: outbreaks grow above this ratio of infection rate to recovery rate"]

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        return [
            Check("How far off is the curve of a slow outbreak?", findings["slow_error"], LIMITS),
            Check("How far off is the curve of a fast outbreak?", findings["fast_error"], LIMITS),
            Check("How far off is an outbreak that starts in one place?", findings["local_error"], LIMITS),
            Check("How far off are the groups' final numbers of cases?", findings["final_error"], LIMITS),
        ]

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart]:
        return [
            _chart("outbreaks", "Outbreaks that start everywhere", findings["runs"], is_local=False),
            _chart("local_outbreaks", "Outbreaks that start in one place", findings["runs"], is_local=True),
        ]


def _chart(name: str, title: str, runs: Sequence[Mapping[str, Any]], is_local: bool) -> Chart:
    series = [Series([0], [0], "line")]  # unseen; it keeps the axis linear, so that areas can be judged
    for colour, run in enumerate(run for run in runs if run["is_local"] == is_local):
        rate = f"{run['over_threshold']:g} × threshold"
        series += [
            Series(run["times"], 100 * run["full"], "line", rate, colour),
            Series(
                run["times"][::4], 100 * run["small"][::4], "rings", "small model" if colour else "", colour
            ),
        ]
    caption = (
        "Lines show the full network and rings the small model. In a good model the rings lie on the lines."
    )
    return Chart(
        name, title, series, "time, in mean durations of an infection", "infected, in per cent", caption
    )
