"""The `kinetics` section of the report: which measures of a small chain are taken, in the user's units.

The experiments of the verdict always run. Measures that only inform, and cost further factorisations or
eigenvectors, run where they are cheap or were asked for. `docs/chains.md` describes the entries.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain._util.run_log import note
from coarsegrain.markov import intervals, limits, observed
from coarsegrain.markov.comparison import MOST_TARGETS, Comparison
from coarsegrain.markov.lumping import Lumping
from coarsegrain.markov.validation import expected_error, on_held_out_frames

MOST_COMMITTOR_ENDS = 4
"""Committors are found between this many groups unasked. Each pair costs a factorisation."""
CHEAP_ENTRIES, CHEAP_MICROSTATES = 15_000, 2000
"""Up to so many transitions, or states of a trajectory, passage times add little to a run's time."""
GAP_ENTRIES, GAP_FACTORED_ENTRIES = 60_000, 1_000_000
"""Up to here further modes are found, to look for a gap; up to the second if the groups are in doubt and the
chain is reversible. Beyond, that would double the time of a run."""
LEAST_SETTLED_MASS = 0.005
"""Settling times are graded for groups of this mass. The time to a far lighter one is that of a rare event,
which is kept only if the user names it."""
TIMED = ("time", "times", "checked_times", "lags")
"""The keys that hold times in every entry."""


@dataclass(frozen=True, eq=False)
class Findings:
    """The measures of one small chain on m groups of n states. `gathered` takes them."""

    lumping: Lumping
    """The full chain, its groups, and the experiments on them."""
    matrix: sp.csr_array
    """(m, m) the small chain, P̃ or Q̃."""
    masses: np.ndarray
    """(n,) the stationary distribution."""
    step: float
    """The length of a step, in the user's unit."""
    is_calibrated: bool
    """The matrix came from `calibration`, which the test on held-out frames then runs again."""
    fates: Mapping[str, np.ndarray]
    """For each target, (n,) the chance of reaching it first."""
    classes: np.ndarray | None
    """(n,) which is the target's number on each target's states."""
    found: dict[str, Any] = field(default_factory=dict, init=False)

    def gathered(self, passages: bool | None, between: Sequence[int] | None) -> dict[str, Any]:
        """The entries. Those that did not converge are noted, and listed under `unmeasured`.

        Args:
            passages: Whether to find passage times and committors; None to do so if that is cheap.
            between: The groups to find them between, by default the heaviest.
        """
        both, lumping = self.both, self.lumping
        measures: dict[str, Callable[[], Any]] = {"masses": lambda: both.masses(self.masses)}
        if self.is_exact and lumping.known_modes is None:
            measures["chapman_kolmogorov"] = lambda: {"error": 0.0, "lumped_error": 0.0, "sampled": False}
        else:
            measures |= {
                "timescales": lambda: self._scaled(both.timescales()),
                "relaxation": self._relaxation,
                "chapman_kolmogorov": both.chapman_kolmogorov,
                "single_states": both.single_states,
                "course": both.course,
                "observables": both.observables,
                "named_passages": lambda: self._scaled(both.named_passages(), "full", "reduced", "lumped"),
                "gaps": self._gaps,
                "fates": both.descent,
                "settling_times": self._settling_times,
            }
        measures |= {"absorption": self._absorption, "targets": self._targets}
        if passages is None:
            passages = both.full.stiffness.nnz <= CHEAP_ENTRIES
            passages |= bool(lumping.runs) and both.full.size <= CHEAP_MICROSTATES
        if passages and lumping.size > 1:
            measures["passage_times"] = lambda: self._passage_times(between or both.heaviest(MOST_TARGETS))
            measures["committors"] = lambda: both.committors(between or both.heaviest(MOST_COMMITTOR_ENDS))
        if lumping.runs and lumping.size > 1:
            measures |= {"trajectory": self._trajectory, "held_out": self._held_out}
            if intervals.can_be_resampled(lumping):
                measures |= {"lags": self._lags, "intervals": self._intervals}
        for key, measure in measures.items():
            try:
                entry = measure()
            except ConvergenceError as failure:
                note(f"The report has no kinetics.{key}: {failure}.")
                self.found.setdefault("unmeasured", []).append(key)
                continue
            if isinstance(entry, dict):
                entry |= {name: self.step * entry[name] for name in TIMED if _is_numeric(entry.get(name))}
            if entry is not None:
                self.found[key] = entry
        return self.found

    @cached_property
    def both(self) -> Comparison:
        return Comparison(self.lumping, self.matrix)

    @cached_property
    def is_exact(self) -> bool:
        return self.matrix is self.lumping.matrix and self.lumping.is_exact

    @cached_property
    def _bootstrap(self) -> intervals.Bootstrap:
        return intervals.Bootstrap(self.lumping)

    def _scaled(self, entry: dict[str, Any] | None, *keys: str) -> dict[str, Any] | None:
        """With the values of these `keys`, by default all, in the user's unit."""
        return entry and entry | {key: self.step * entry[key] for key in keys or entry}

    def _relaxation(self) -> dict[str, Any] | None:
        """The slowest relaxation time: 1 / (1 − |λ|), or the timescale in continuous time.

        It is left out where other experiments speak for the model: on what the user named, on the way to
        absorption, or on the frames. Groups that lump exactly need not show the slowest mode at all.
        """
        lumping, full = self.lumping, self.both.full
        if lumping.question.is_asked or full.transient.any() or lumping.runs:
            return None
        true = full.timescales(lumping.modes.rates)
        if not np.isfinite(true).any() or (self.is_exact and lumping.size > full.classes.max() + 1):
            return None
        reduced = np.asarray(self.found.get("timescales", {}).get("reduced", ())) / self.step
        slowest = np.array([each[np.isfinite(each)].max(initial=0) for each in (true, reduced)])
        if not full.continuous:
            with np.errstate(divide="ignore"):
                slowest = -1 / np.expm1(-1 / slowest)
        error = slowest.max() / slowest.min() - 1 if slowest.min() > 0 else np.inf
        return {"full": self.step * slowest[0], "reduced": self.step * slowest[1], "error": error}

    def _gaps(self) -> dict[str, Any] | None:
        full, test = self.both.full, self.found.get("chapman_kolmogorov")
        in_doubt = bool(test and test["error"] > limits.MISPLACED[0])
        is_cheap = full.pencil.hermitian and full.can_be_factored
        most = GAP_FACTORED_ENTRIES if in_doubt and is_cheap else GAP_ENTRIES
        is_costly = not (full.pencil.hermitian or full.can_be_factored or self.lumping.runs)
        if full.stiffness.nnz > most or is_costly or full.classes.any() or self.is_exact:
            return None
        return self.both.gaps(expected=not in_doubt)

    def _absorption(self) -> dict[str, Any] | None:
        if not self.both.small.transient.any():
            return None
        entry = self.both.absorption()
        return entry | {"time": self._scaled(entry["time"])}

    def _targets(self) -> dict[str, Any] | None:
        if not self.fates or self.classes is None:
            return None
        marks = self.classes[:, None] == np.arange(len(self.fates))
        groups = [np.unique(self.lumping.labels[each]) for each in marks.T]
        chances = self.both.reached(np.column_stack(list(self.fates.values())), marks)
        return {"names": list(self.fates), "groups": groups, **chances}

    def _passage_times(self, groups: Sequence[int]) -> dict[str, Any] | None:
        return self._scaled({"groups": groups, **self.both.passage_times(groups)}, "full", "reduced")

    def _settling_times(self) -> dict[str, Any] | None:
        full, weights = self.both.full, self.both.small.weights
        groups = [each for each in self.both.heaviest(MOST_TARGETS) if weights[each] >= LEAST_SETTLED_MASS]
        if len(groups) < 2 or full.classes.any() or not full.can_be_factored:
            return None
        return self._scaled({"groups": groups, **self.both.settling_times(groups)}, "full", "reduced")

    def _trajectory(self) -> dict[str, Any]:
        seen = observed.distances(self.lumping, self.both.small, self.lumping.runs)
        return {
            "error": seen.errors.max(),
            "times": seen.steps,
            "errors": seen.errors,
            "staying": seen.staying.T,
        }

    def _held_out(self) -> dict[str, Any]:
        seen = on_held_out_frames(self.lumping, self.matrix, self.is_calibrated)
        if seen is None:
            return {"error": np.nan}
        return {
            "error": expected_error(seen),
            "times": seen.steps,
            "errors": seen.errors,
            "noise": seen.noise,
        }

    def _lags(self) -> dict[str, Any] | None:
        timescales = np.asarray(self.found.get("timescales", {}).get("full", ())) / self.step
        if not len(timescales) or not np.all(np.isfinite(timescales) & (timescales > 0)):
            return None
        scan = self._bootstrap.lag_scan(timescales)
        return {
            "lags": scan.lags,
            "timescales": self.step * scan.timescales.T,
            "interval": self.step * scan.intervals.swapaxes(0, 1),
            "long_lag": self.step * scan.long_lag,
            "growth": scan.growth,
        }

    def _intervals(self) -> dict[str, Any]:
        """Also gives the timescales, masses and passage times of the small chain their `interval`."""
        groups = self.found.get("passage_times", {}).get("groups", [])
        spread = self._bootstrap.spread(groups)
        for key in ("timescales", "masses", "passage_times"):
            if entry := self.found.get(key):
                factors = getattr(spread, key)[: len(entry["reduced"])]
                factors = np.stack([np.minimum(factors[..., 0], 1), np.maximum(factors[..., 1], 1)], axis=-1)
                entry["interval"] = entry["reduced"][..., None] * factors
        self.found["masses"]["interval"] = np.minimum(self.found["masses"]["interval"], 1)
        if lags := self.found.get("lags"):
            # A lag that is too short biases the small chain, so its intervals reach to the long-lag ones.
            ends = self.found["timescales"]["interval"][: len(lags["long_lag"])]
            ends[:, 0] = np.fmin(ends[:, 0], lags["long_lag"][:, 0])
            ends[:, 1] = np.fmax(ends[:, 1], lags["long_lag"][:, 1])
        return {"level": intervals.LEVEL, "blocks": self._bootstrap.blocks, "resamples": intervals.RESAMPLES}


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | float)
