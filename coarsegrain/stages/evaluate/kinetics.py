"""The kinetics of a reduced chain beside those of the full one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from coarsegrain._util.errors import ConfigError, ConvergenceError
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Tree
from coarsegrain.core.data import Reduction
from coarsegrain.core.kinetics import lumping_of
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.standard_charts import kinetics_figures
from coarsegrain.core.verdict import Check
from coarsegrain.markov import observed
from coarsegrain.markov.comparison import MOST_TARGETS, Comparison

MOST_COMMITTOR_ENDS = 4
CHEAP_ENTRIES = 15_000
"""Up to here passage times are found unasked."""
GAP_ENTRIES, GAP_FACTORED_ENTRIES = 60_000, 1_000_000
"""Up to here further modes are found, to look for a gap; up to the second if the groups are in doubt."""
LEAST_SETTLED_MASS = 0.005
SUMMARISED = 5
JOINT_LIMITS = (0.02, 0.05, 0.15)
TRAJECTORY_LIMITS = (0.04, 0.06, 0.15)
FATE_LIMITS = (0.1, 0.15, 0.25)
TIME_LIMITS = (0.25, 0.5, 2.0)


class Kinetics(Evaluator):
    """Full beside reduced: implied timescales, stationary masses, the Chapman–Kolmogorov test, fates, mean
    first passage times and committors. A trajectory adds intervals, and a test against its own frames.
    Times are in the structure's `time_unit`.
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
        report = _Findings(reduction)
        both = report.both
        parts: dict[str, Callable[[], Any]] = {"masses": lambda: both.masses(system.masses)}
        if report.is_exact:
            parts["chapman_kolmogorov"] = lambda: {"error": 0.0, "lumped_error": 0.0, "sampled": False}
        if not report.is_exact or reduction.geometry.modes:
            parts |= {"timescales": report.timescales, "chapman_kolmogorov": report.chapman_kolmogorov}
            parts |= {"gaps": report.gaps, "fates": both.descent, "settling_times": report.settling_times}
        parts |= {"absorption": report.absorption, "targets": report.targets}
        cheap = both.full.stiffness.nnz <= CHEAP_ENTRIES or (report.lumping.runs and both.full.size <= 2000)
        if size > 1 and (self.passages is True or (self.passages and cheap)):
            parts["passage_times"] = lambda: report.passage_times(self.between or both.heaviest(MOST_TARGETS))
            parts["committors"] = lambda: both.committors(self.between or both.heaviest(MOST_COMMITTOR_ENDS))
        if report.lumping.runs and size > 1:
            parts |= {"trajectory": report.trajectory, "intervals": report.intervals}
        for key, measure in parts.items():
            try:
                if (found := measure()) is not None:
                    report.found[key] = found
            except ConvergenceError as failure:
                note(f"The report has no kinetics.{key}: {failure}.")
        return report.found

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        lines, unit = [], findings["time_unit"]
        if len((times := findings.get("timescales", {})).get("full", ())):
            lines.append(
                f"Timescales in {unit}: {_listed(times['full'])}; reduced {_listed(times['reduced'])}"
            )
            if "interval" in times:
                spans = ", ".join(f"{low:.3g} to {high:.3g}" for low, high in times["interval"][:SUMMARISED])
                lines.append(f"Their {findings['intervals']['level']:.0%} intervals: {spans}")
        if test := findings.get("chapman_kolmogorov"):
            lumped = f" (plain lumping: {test['lumped_error']:.2g})" * (test["lumped_error"] != test["error"])
            estimate = f", estimated from {len(test['groups'])} groups" if test["sampled"] else ""
            lines.append(f"Chapman–Kolmogorov error {test['error']:.2g}{lumped}{estimate}")
        if targets := findings.get("targets"):
            pairs = list(zip(targets["names"], targets["reduced"], strict=True))
            chances = ", ".join([f"{name} {chance:.5g}" for name, chance in pairs[:MOST_TARGETS]])
            time = findings.get("absorption", {}).get("time", {}).get("reduced", 0)
            more = ", ..." * (len(pairs) > MOST_TARGETS)
            lines.append(f"From the start: {chances}{more}; mean time {time:.5g} {unit}")
        if (gaps := findings.get("gaps")) and not gaps["at_gap"]:
            places = [
                f"{size} ({ratio:.3g}-fold)"
                for size, ratio in zip(gaps["sizes"], gaps["ratios"], strict=True)
            ]
            where = (
                f"there is one at size {' and at '.join(places[:2])}"
                if places
                else f"its first {gaps['modes']} modes have none"
            )
            lines.append(f"This size is not at a gap in the spectrum; {where}")
        return lines

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        error = findings.get("chapman_kolmogorov", {}).get("error")
        checks = [Check("How much probability is misplaced, at the worst time?", error, JOINT_LIMITS)]
        if seen := findings.get("trajectory"):
            checks.append(
                Check("How far is it from the trajectory itself?", seen["error"], TRAJECTORY_LIMITS)
            )
        fates = [
            each["error"]
            for key in ("absorption", "fates")
            if (each := findings.get(key)) and len(each["into"]) > 1
        ]
        if fates:
            checks.append(Check("How far is a state's fate from its group's?", max(fates), FATE_LIMITS))
        if times := findings.get("settling_times") or findings.get("absorption", {}).get("time"):
            checks.append(Check("How far off is the worst passage time?", _worst_ratio(times), TIME_LIMITS))
        return checks

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        test = findings.get("chapman_kolmogorov")
        return {"chapman_kolmogorov": test["error"]} if test else {}

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart | Tree]:
        return kinetics_figures(findings)


class _Findings:
    """The report's entries, in the user's unit of time. One that does not apply is None."""

    def __init__(self, reduction: Reduction) -> None:
        self.system, self.step = reduction.system, reduction.system.time_step
        self.lumping = lumping_of(reduction)
        self.both = Comparison(self.lumping, reduction.matrix)
        self.is_exact = reduction.matrix is reduction.lumped and self.lumping.is_exact
        self.found: dict[str, Any] = {"time_unit": self.system.time_unit, "step": self.step}

    def timescales(self) -> dict[str, Any]:
        return self._timed(self.both.timescales())

    def chapman_kolmogorov(self) -> dict[str, Any]:
        test = self.both.chapman_kolmogorov()
        return test | self._timed({key: test[key] for key in ("times", "checked_times")})

    def gaps(self) -> dict[str, Any] | None:
        full, test = self.both.full, self.found.get("chapman_kolmogorov")
        in_doubt = bool(test and test["error"] > JOINT_LIMITS[0])
        most = GAP_FACTORED_ENTRIES if in_doubt and full.can_be_factored else GAP_ENTRIES
        if full.stiffness.nnz > most or full.classes.any() or self.is_exact:
            return None
        return self.both.gaps(expected=not in_doubt)

    def absorption(self) -> dict[str, Any] | None:
        if not self.both.small.transient.any():
            return None
        found = self.both.absorption()
        return found | {"time": self._timed(found["time"])}

    def targets(self) -> dict[str, Any] | None:
        fates, classes = self.system.fates, self.system.classes
        if not fates or classes is None:
            return None
        marks = classes[:, None] == np.arange(len(fates))
        return {"names": list(fates), **self.both.reached(np.column_stack(list(fates.values())), marks)}

    def passage_times(self, groups: list[int]) -> dict[str, Any]:
        return {"groups": groups, **self._timed(self.both.passage_times(groups))}

    def settling_times(self) -> dict[str, Any] | None:
        full, weights = self.both.full, self.both.small.weights
        groups = [each for each in self.both.heaviest(MOST_TARGETS) if weights[each] >= LEAST_SETTLED_MASS]
        if len(groups) < 2 or full.classes.any() or not full.can_be_factored:
            return None
        return {"groups": groups, **self._timed(self.both.settling_times(groups))}

    def trajectory(self) -> dict[str, Any]:
        steps, errors = observed.trajectory_distances(self.lumping, self.both.small)
        return {"error": errors.max(), "times": self.step * steps, "errors": errors}

    def intervals(self) -> dict[str, Any] | None:
        """Also gives the timescales, masses and passage times their `interval`."""
        groups = self.found.get("passage_times", {}).get("groups", [])
        if not (spread := observed.bootstrap(self.lumping, groups)):
            return None
        for key in ("timescales", "masses", "passage_times"):
            if entry := self.found.get(key):
                ends = entry["full"][..., None] * getattr(spread, key)[: len(entry["full"])]
                entry["interval"] = np.minimum(ends, 1) if key == "masses" else ends
        return {"level": observed.LEVEL, "blocks": spread.blocks, "resamples": observed.RESAMPLES}

    def _timed(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self.step * each for key, each in values.items()}


def _worst_ratio(times: Mapping[str, Any]) -> float:
    """The largest gap between a `full` and a `reduced` time, over the shorter of the two.

    Times [from, to] are measured against the longest to the same group, since that from next door is near 0.
    """
    full, reduced = (np.atleast_2d(np.asarray(times[key], float)) for key in ("full", "reduced"))
    with np.errstate(divide="ignore", invalid="ignore"):
        gaps = np.abs(full - reduced) / np.abs(np.minimum(full.max(axis=0), reduced.max(axis=0)))
    return float(np.where(full == reduced, 0, gaps).max(initial=0))


def _listed(timescales: np.ndarray) -> str:
    shown = ["-" if np.isnan(each) else f"{each:.4g}" for each in timescales[:SUMMARISED]]
    return ", ".join(shown + ["..."] * (len(timescales) > len(shown)))
