"""The kinetics of a reduced chain beside those of the full one."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from coarsegrain._util.errors import ConfigError, ConvergenceError
from coarsegrain._util.run_log import note, recording
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Tree
from coarsegrain.core.data import Reduction
from coarsegrain.core.registry import hookimpl
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.standard_charts import kinetics_figures
from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.closed_classes import TRANSIENT
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection
from coarsegrain.markov.chain import Chain, decay_rates
from coarsegrain.markov.chapman_kolmogorov import forecast, slow_modes
from coarsegrain.markov.passage import committor, passage_times
from coarsegrain.markov.stationary import long_run

MOST_TARGETS = 12
MOST_COMMITTOR_ENDS = 4
CHEAP_ENTRIES = 15_000
SUMMARISED_TIMESCALES = 5


class Kinetics(Evaluator):
    """Full beside reduced: implied timescales, stationary masses, the Chapman–Kolmogorov test, absorption
    probabilities, mean first passage times and committors. Times are in the structure's `time_unit`.
    """

    name = "kinetics"
    needs = {features.CHAIN, features.STRUCTURE_KEPT, features.HARD_GROUPS}

    passages: bool | Literal["if-cheap"] = True
    """Find passage times and committors, at one factorisation for each target and each pair.
    `if-cheap` does so up to 15,000 transitions."""
    between: list[NonNegativeInt] | None = Field(None, min_length=2)
    """The groups to find them between. By default the 12 heaviest, and for committors the 4 heaviest."""

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        size, details = reduction.partition.size, reduction.system.details
        if self.between and (max(self.between) >= size or len(set(self.between)) < len(self.between)):
            raise ConfigError(f"kinetics.between takes distinct groups from 0 to {size - 1}", "evaluate")
        both = _Comparison(reduction)
        parts: dict[str, Callable[[], Any]] = {
            "timescales": both.timescales,
            "masses": both.masses,
            "chapman_kolmogorov": both.chapman_kolmogorov,
        }
        if (both.small.classes == TRANSIENT).any():
            parts["absorption"] = both.absorption
        cheap = both.full.stiffness.nnz <= CHEAP_ENTRIES
        if size > 1 and (self.passages is True or (self.passages and cheap)):
            parts["passage_times"] = lambda: both.passage_times(self.between or both.heaviest(MOST_TARGETS))
            parts["committors"] = lambda: both.committors(self.between or both.heaviest(MOST_COMMITTOR_ENDS))
        findings = {"time_unit": details.get("time_unit", "steps"), "step": both.step}
        for key, measure in parts.items():
            try:
                findings[key] = measure()
            except ConvergenceError as failure:
                note(f"The report has no kinetics.{key}: {failure}.")
        return findings

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        test = findings.get("chapman_kolmogorov")
        return {"chapman_kolmogorov": test["error"]} if test else {}

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        lines = []
        if len(findings.get("timescales", {}).get("full", ())):
            full, reduced = (_listed(findings["timescales"][key]) for key in ("full", "reduced"))
            lines.append(f"Timescales in {findings['time_unit']}: {full}; reduced {reduced}")
        if test := findings.get("chapman_kolmogorov"):
            lumped = f" (plain lumping: {test['lumped_error']:.2g})" * (test["lumped_error"] != test["error"])
            estimate = f", estimated from {len(test['groups'])} groups" * test["sampled"]
            lines.append(f"Chapman–Kolmogorov error {test['error']:.2g}{lumped}{estimate}")
        return lines

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart | Tree]:
        return kinetics_figures(findings)


class _Comparison:
    """Each method measures both chains. A group of the full chain starts from its states' weights."""

    def __init__(self, reduction: Reduction) -> None:
        self.reduction, self.labels = reduction, reduction.partition.labels
        self.step = reduction.system.details.get("step", 1.0)
        self.full, self.small = Chain(reduction.system.pencil), Chain.reduced(reduction, reduction.matrix)
        unchanged = reduction.matrix is reduction.lumped
        self.lumped = self.small if unchanged else Chain.reduced(reduction, reduction.lumped)
        self.groups = np.arange(self.small.size)

    def heaviest(self, count: int) -> list[int]:
        return sorted(np.argsort(-self.small.weights, kind="stable")[:count].tolist())

    def timescales(self) -> dict[str, Any]:
        rates = slow_modes(self.reduction).rates[: self.small.size - 1]
        found = {"full": rates, "reduced": self._rates(self.small, len(rates))}
        found["lumped"] = (
            found["reduced"] if self.lumped is self.small else self._rates(self.lumped, len(rates))
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            return {key: self.step / decay_rates(self.full.pencil, each) for key, each in found.items()}

    def masses(self) -> dict[str, Any]:
        """The reduced chain's are found afresh from its matrix, with the same start."""
        start = np.bincount(self.labels) / len(self.labels)
        reduced = long_run(laplacian(self.reduction.matrix), self.small.classes, start=start).masses
        return {"full": np.bincount(self.labels, self.reduction.system.masses), "reduced": reduced}

    def chapman_kolmogorov(self) -> dict[str, Any]:
        expected = forecast(self.reduction)
        joint = expected.joint_of(self.small)
        lumped = joint if self.lumped is self.small else expected.joint_of(self.lumped)
        followed = expected.groups
        staying = {
            key: (each[:, followed, np.arange(len(followed))] / expected.start[followed]).T
            for key, each in (("full", expected.joint), ("reduced", joint), ("lumped", lumped))
        }
        return {
            "error": expected.error(joint),
            "lumped_error": expected.error(lumped),
            "sampled": expected.sampled,
            "checked_times": self.step * expected.times[expected.checked],
            "times": self.step * expected.times,
            "errors": expected.distances(joint),
            "lumped_errors": expected.distances(lumped),
            "groups": followed,
            **staying,
        }

    def absorption(self) -> dict[str, Any]:
        """From each transient group into the heaviest closed classes of the reduced chain."""
        classes = self.small.classes
        transient = classes == TRANSIENT
        masses = np.bincount(classes[~transient], self.small.weights[~transient])
        targets = classes[:, None] == np.sort(np.argsort(-masses, kind="stable")[:MOST_TARGETS])
        return {
            "from": np.flatnonzero(transient),
            "into": [np.flatnonzero(each) for each in targets.T],
            "full": self._averaged(self.full.fates(targets[self.labels]))[transient],
            "reduced": self.small.fates(targets)[transient],
        }

    def passage_times(self, groups: list[int]) -> dict[str, Any]:
        full = [self._averaged(passage_times(self.full, self.labels == end))[groups] for end in groups]
        reduced = [passage_times(self.small, self.groups == end)[groups] for end in groups]
        return {
            "groups": groups,
            "full": self.step * np.array(full).T,
            "reduced": self.step * np.array(reduced).T,
        }

    def committors(self, groups: list[int]) -> list[dict[str, Any]]:
        return [
            {
                "from": source,
                "to": target,
                "full": self._averaged(committor(self.full, self.labels == source, self.labels == target)),
                "reduced": committor(self.small, self.groups == source, self.groups == target),
            }
            for source, target in combinations(groups, 2)
        ]

    def _averaged(self, signals: np.ndarray) -> np.ndarray:
        return self.reduction.projector.L @ signals

    def _rates(self, chain: Chain, count: int) -> np.ndarray:
        """The leading ones, and NaN for those that the chain has no room for."""
        if not count:
            return np.empty(0)
        with recording():  # what the solver notes of the small matrix is not news
            rates = find_modes(chain.pencil, Selection(count, widen=False), seed=self.reduction.seed).rates
        return np.r_[rates[:count], np.full(max(count - len(rates), 0), np.nan)]


def _listed(timescales: np.ndarray) -> str:
    shown = ["-" if np.isnan(each) else f"{each:.4g}" for each in timescales[:SUMMARISED_TIMESCALES]]
    return ", ".join(shown + ["..."] * (len(timescales) > len(shown)))


@hookimpl
def coarsegrain_evaluators() -> list[type[Evaluator]]:
    return [Kinetics]
