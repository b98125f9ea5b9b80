"""The kinetics of a reduced chain beside those of the full one."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from coarsegrain._util.errors import ConfigError
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Tree
from coarsegrain.core.data import Reduction
from coarsegrain.core.kinetics import lumping_of
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.standard_charts import kinetics_figures
from coarsegrain.core.verdict import Check
from coarsegrain.markov import limits
from coarsegrain.markov.findings import Findings

SUMMARISED, SUMMARISED_TARGETS = 5, 12
"""The timescales and the targets that a line of the summary lists."""
EXPERIMENTS = {"chapman_kolmogorov", "course", "observables", "named_passages", "trajectory", "held_out"}
"""The entries without which there is no grade."""


class Kinetics(Evaluator):
    """Full beside reduced: the chain's course from equilibrium and from its start, implied timescales,
    stationary masses, fates, mean first passage times and committors. A trajectory adds intervals, a scan of
    the lag, and tests against its own frames. Times are in the structure's `time_unit`.
    """

    name = "kinetics"
    needs = {features.CHAIN, features.STRUCTURE_KEPT, features.HARD_GROUPS}

    passages: bool | Literal["if-cheap"] = True
    """Find passage times and committors, at one factorisation for each target and each pair.
    `if-cheap` does so up to 15,000 transitions, and for a trajectory of up to 2,000 states."""
    between: list[NonNegativeInt] | None = Field(None, min_length=2)
    """The groups to find them between. By default the 12 heaviest, and for committors the 4 heaviest."""

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        size, system = reduction.partition.size, reduction.system
        if self.between and (max(self.between) >= size or len(set(self.between)) < len(self.between)):
            raise ConfigError(f"kinetics.between takes distinct groups from 0 to {size - 1}", "evaluate")
        is_fitted = reduction.matrix is not reduction.lumped and reduction.lumping is not None
        findings = Findings(
            lumping_of(reduction),
            reduction.matrix,
            system.masses,
            system.time_step,
            is_fitted,
            system.fates,
            system.classes,
        )
        passages = None if self.passages == "if-cheap" else bool(self.passages)
        facts = {"time_unit": system.time_unit, "step": system.time_step, "fitted": is_fitted}
        return facts | findings.gathered(passages, self.between)

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        return [
            *_on_timescales(findings),
            *_on_errors(findings),
            *_on_arrivals(findings),
            *_on_gaps(findings),
        ]

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        if EXPERIMENTS & set(findings.get("unmeasured", ())):
            return []
        return [*_checks_of_the_course(findings), *_checks_of_times(findings), *_checks_of_frames(findings)]

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        test = findings.get("chapman_kolmogorov")
        return {"chapman_kolmogorov": test["error"]} if test else {}

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart | Tree]:
        return kinetics_figures(findings)


def _checks_of_the_course(findings: Mapping[str, Any]) -> list[Check]:
    fitted, error = findings["fitted"], findings["chapman_kolmogorov"]["error"]
    checks = [Check("How much probability is misplaced, at the worst time?", error, limits.MISPLACED, fitted)]
    if course := findings.get("course"):
        is_given = course["start"] == "given"
        question = f"How much is misplaced from {'the' if is_given else 'an even'} start?"
        checks.append(Check(question, course["error"], limits.of_course(is_given), fitted))
    if values := findings.get("observables"):
        question = "How far off is the expected value of an observable?"
        checks.append(Check(question, np.max(values["errors"]), limits.OBSERVABLE, fitted))
    if singles := findings.get("single_states"):
        question = "How far is a single state's future from its group's?"
        checks.append(Check(question, singles["error"], limits.SINGLE_STATE))
    ends = [each for key in ("absorption", "fates") if (each := findings.get(key)) and len(each["into"]) > 1]
    if ends:
        error = max(each["error"] for each in ends)
        question = "How far is a state's fate from its group's?"
        checks.append(Check(question, error, limits.FATE, fitted and "fates" in findings))
    return checks


def _checks_of_times(findings: Mapping[str, Any]) -> list[Check]:
    checks, fitted = [], findings["fitted"]
    if relaxation := findings.get("relaxation"):
        checks.append(
            Check("How far off is the slowest timescale?", relaxation["error"], limits.TIMESCALE, fitted)
        )
    if passages := findings.get("named_passages"):
        question = "How far off is the time to enter a named class?"
        checks.append(Check(question, np.max(passages["errors"]), limits.NAMED_PASSAGE, fitted))
    if times := findings.get("settling_times") or findings.get("absorption", {}).get("time"):
        checks.append(Check("How far off is the worst passage time?", _worst_ratio(times), limits.PASSAGE))
    return checks


def _checks_of_frames(findings: Mapping[str, Any]) -> list[Check]:
    checks = []
    if seen := findings.get("trajectory"):
        checks.append(
            Check("How far is it from the trajectory itself?", seen["error"], limits.TRAJECTORY, True)
        )
    if unseen := findings.get("held_out"):
        checks.append(
            Check("How far is it from frames that were held out?", unseen["error"], limits.HELD_OUT)
        )
    if lags := findings.get("lags"):
        question = "How much does the slowest timescale still grow with the lag?"
        checks.append(Check(question, lags["growth"], limits.GROWTH))
    return checks


def _worst_ratio(times: Mapping[str, Any]) -> float:
    """The largest gap between a `full` and a `reduced` time, over the shorter of the two.

    Times [from, to] are measured against the longest to the same group, since that from next door is near 0.
    """
    full, reduced = (np.atleast_2d(np.asarray(times[key], float)) for key in ("full", "reduced"))
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.abs(full - reduced) / np.abs(np.minimum(full.max(axis=0), reduced.max(axis=0)))
    return float(np.where(full == reduced, 0, gaps).max(initial=0))


def _on_timescales(findings: Mapping[str, Any]) -> list[str]:
    times = findings.get("timescales", {})
    if not len(times.get("full", ())):
        return []
    unit = findings["time_unit"]
    lines = [f"Timescales in {unit}: {_listed(times['full'])}; reduced {_listed(times['reduced'])}"]
    if "interval" in times:
        spans = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in times["interval"][:SUMMARISED])
        lines.append(f"The reduced ones' {findings['intervals']['level']:.0%} intervals: {spans}")
    return lines


def _on_errors(findings: Mapping[str, Any]) -> list[str]:
    if not (test := findings.get("chapman_kolmogorov")):
        return []
    line = f"Chapman–Kolmogorov error {test['error']:.2g}"
    if test["lumped_error"] != test["error"]:
        line += f" (plain lumping: {test['lumped_error']:.2g})"
    if test["sampled"]:
        line += f", estimated from {len(test['groups'])} groups"
    return [line]


def _on_arrivals(findings: Mapping[str, Any]) -> list[str]:
    lines, unit = [], findings["time_unit"]
    if targets := findings.get("targets"):
        chances = [
            f"{name} {chance:.5g}" for name, chance in zip(targets["names"], targets["reduced"], strict=True)
        ]
        time = findings.get("absorption", {}).get("time", {}).get("reduced", 0)
        lines.append(f"From the start: {_joined(chances, SUMMARISED_TARGETS)}; mean time {time:.5g} {unit}")
    if passages := findings.get("named_passages"):
        rows = zip(passages["names"], passages["full"], passages["reduced"], strict=True)
        times = [f"{name} {full:.4g} (reduced {reduced:.4g})" for name, full, reduced in rows]
        lines.append(f"Mean time to enter a class, in {unit}: {_joined(times, SUMMARISED)}")
    return lines


def _on_gaps(findings: Mapping[str, Any]) -> list[str]:
    gaps = findings.get("gaps")
    if not gaps or gaps["at_gap"]:
        return []
    places = [f"{size} ({ratio:.3g}-fold)" for size, ratio in zip(gaps["sizes"], gaps["ratios"], strict=True)]
    where = f"its first {gaps['modes']} modes have none"
    if places:
        where = f"there is one at size {' and at '.join(places[:2])}"
    return [f"This size is not at a gap in the spectrum; {where}"]


def _listed(timescales: np.ndarray) -> str:
    return _joined(["-" if np.isnan(each) else f"{each:.4g}" for each in timescales], SUMMARISED)


def _joined(items: Sequence[str], most: int) -> str:
    return ", ".join([*items[:most], "..."] if len(items) > most else items)
