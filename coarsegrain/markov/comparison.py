"""A reduced chain beside the full one, in the terms of the report.

Each measure gives its `full` and its `reduced` value, with times in steps, or None if it does not apply. The
experiments themselves are the `Lumping`'s; `docs/chains.md` describes the entries.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.algebra import laplacian
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.chapman_kolmogorov import TIMES_AN_OCTAVE
from coarsegrain.markov.lumping import MOST_MODES, Lumping, leading_modes
from coarsegrain.markov.passage import committor, passage_times, settling_times
from coarsegrain.markov.stationary import long_run

MOST_TARGETS = 12
"""The groups or classes that a table of the report lists. Each may cost a factorisation."""
CURVE_POINTS, VISIBLE = 24, 0.01
"""A curve has this many points, over the times in which it visibly moves. More only lengthen the report."""
GAP = 2.0
"""The least ratio of successive timescales that counts as a gap. Plain diffusion reaches 1.5 and more."""
MODES_FOR_A_GAP = 10
"""A gap is sought among this many modes at least. Each makes the search longer."""


class Comparison:
    """A group of the full chain starts from its states' weights."""

    def __init__(self, lumping: Lumping, matrix: sp.csr_array) -> None:
        self.lumping, self.matrix, self.labels = lumping, matrix, lumping.labels
        self.prediction, self.plain = lumping.prediction(matrix), lumping.prediction(lumping.matrix)
        self.full, self.small, self.origin = lumping.full, self.prediction.chain, lumping.question.start
        self.groups, self.start = np.arange(lumping.size), np.bincount(self.labels, self.origin)

    def heaviest(self, count: int) -> list[int]:
        return sorted(np.argsort(-self.small.weights, kind="stable")[:count].tolist())

    def timescales(self) -> dict[str, np.ndarray]:
        """Also `lumped`. NaN stands for a mode that the small chain has no room for."""
        rates, lumped = self.lumping.modes.rates[: self.small.size - 1], self.lumping.lumped
        found = {"full": rates, "reduced": self._rates(self.small, len(rates))}
        found["lumped"] = found["reduced"] if lumped is self.small else self._rates(lumped, len(rates))
        with np.errstate(invalid="ignore"):
            return {key: self.full.timescales(each) for key, each in found.items()}

    def gaps(self, expected: bool) -> dict[str, Any]:
        """The sizes at which the next mode is much faster than the last that fits, widest gap first.

        If the size is `expected` to be one of them and is, the others are not looked for.
        """
        size = self.small.size
        count = min(max(size + 1, MODES_FOR_A_GAP), MOST_MODES + 1)
        if expected and size < count and (near := self._gaps_among(size))["at_gap"]:
            return near
        return self._gaps_among(count)

    def _gaps_among(self, count: int) -> dict[str, Any]:
        scales = self.full.timescales(leading_modes(self.full.pencil, count, self.lumping.seed).rates)
        scales = scales if self.full.continuous else np.maximum(scales, 1)  # a step hides what is faster
        with np.errstate(invalid="ignore"):
            ratios = np.nan_to_num(scales[:-1] / scales[1:], posinf=1e300)
        order = [each for each in np.argsort(-ratios, kind="stable").tolist() if ratios[each] >= GAP]
        sizes = [each + 2 for each in order]
        return {
            "at_gap": self.small.size in sizes,
            "sizes": sizes,
            "ratios": ratios[order],
            "modes": len(scales),
        }

    def masses(self, masses: np.ndarray) -> dict[str, np.ndarray]:
        """The reduced chain's are found afresh from its matrix. `masses` (n,) are the states'."""
        full = np.bincount(self.labels, masses)
        start = self.start + 1e-20 if self.small.transient.any() else full + 1e-300
        return {
            "full": full,
            "reduced": long_run(laplacian(self.matrix), self.small.classes, start=start).masses,
        }

    def chapman_kolmogorov(self) -> dict[str, Any]:
        """The errors, the times at which they are reached, and a few points of the curves."""
        test = self.lumping.test
        joints = {"full": test.joint, "reduced": self.prediction.joint, "lumped": self.plain.joint}
        errors, lumped = test.distances(joints["reduced"]), test.distances(joints["lumped"])
        worst, followed = [int(errors.argmax()), int(lumped.argmax())], test.groups
        shown = _shown(test.joint, worst)
        staying = {
            key: (joint[shown][:, followed, np.arange(len(followed))] / test.start[followed]).T
            for key, joint in joints.items()
        }
        return {
            "error": float(errors.max()),
            "lumped_error": float(lumped.max()),
            "sampled": test.sampled,
            "checked_times": test.times[worst],
            "times": test.times[shown],
            "errors": errors[shown],
            "lumped_errors": lumped[shown],
            "groups": followed,
            **staying,
        }

    def single_states(self) -> dict[str, Any]:
        """How far walks from single states end from where the small chain takes their groups."""
        test = self.lumping.test
        error = test.distance_from_single_states(self.prediction.joint)
        return {"error": error, "time": test.times[test.singles.place], "states": len(test.singles.homes)}

    def course(self) -> dict[str, Any] | None:
        """From the start: the errors, and a few points of the curves of the groups that hold the most."""
        if (course := self.lumping.course) is None:
            return None
        errors = course.distances(self.prediction.shares)
        shown = _shown(course.shares, [int(errors.argmax())])
        groups = np.argsort(-course.shares.max(axis=0), kind="stable")[:MOST_TARGETS]
        return {
            "start": "given" if self.lumping.question.has_start else "even",
            "error": float(errors.max()),
            "lumped_error": float(course.distances(self.plain.shares).max()),
            "times": course.times[shown],
            "errors": errors[shown],
            "groups": groups,
            "full": course.shares[shown][:, groups].T,
            "reduced": self.prediction.shares[shown][:, groups].T,
        }

    def observables(self) -> dict[str, Any] | None:
        """From the start: each one's worst relative error, and a few points of its expected value."""
        names = list(self.lumping.question.observables)
        if not names or (course := self.lumping.course) is None:
            return None
        errors = course.value_errors(self.prediction.shares)
        shown = _shown(course.values / course.scales.max(axis=0), errors.argmax(axis=0))
        return {
            "names": names,
            "errors": errors.max(axis=0),
            "lumped_errors": course.value_errors(self.plain.shares).max(axis=0),
            "times": course.times[shown],
            "full": course.values[shown].T,
            "reduced": (self.prediction.shares[shown] @ course.rewards).T,
        }

    def named_passages(self) -> dict[str, Any] | None:
        """The mean time until each class that the user named is first entered."""
        if (passages := self.lumping.passages) is None:
            return None
        reduced = self.prediction.passage_times
        return {
            "names": passages.names,
            "into": [np.flatnonzero(target) for target in passages.targets],
            "errors": passages.errors(reduced),
            "full": passages.times,
            "reduced": reduced,
            "lumped": self.plain.passage_times,
        }

    def absorption(self) -> dict[str, Any]:
        """From each transient group into the heaviest closed classes of the reduced chain."""
        classes, transient = self.small.classes, self.small.transient
        masses = np.bincount(classes[~transient], self.small.weights[~transient])
        targets = classes[:, None] == np.sort(np.argsort(-masses, kind="stable")[:MOST_TARGETS])
        ended = ~transient[self.labels]
        same_ends = np.array_equal(ended, ~self.full.transient)
        # A given group may mix transient and recurrent states, and a closed class may lie in an open group.
        solve = self.full.transient_solver if same_ends else self.full.solver(ended | ~self.full.transient)
        marks, reduced = targets[self.labels], self.small.fates(targets)
        full = self.full.fates(marks) if same_ends else self.full.on_entry(solve, marks).clip(0, 1)
        times = self.origin @ solve(np.ones((self.full.size, 1)))[:, 0]
        return {
            "from": np.flatnonzero(transient),
            "into": [np.flatnonzero(each) for each in targets.T],
            "full": (self.lumping.means @ full)[transient],
            "reduced": reduced[transient],
            "error": self._misled(full, reduced),
            "time": {"full": times, "reduced": self.start @ self.small.absorption_times()},
        }

    def reached(self, fates: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        """From the start, the chance of ending in each of `targets` (n, k), given each state's `fates`."""
        small = np.zeros((self.small.size, targets.shape[1]), bool)
        states, columns = np.nonzero(targets)
        small[self.labels[states], columns] = True
        small[self.small.transient] = False
        return {"full": self.origin @ fates, "reduced": self.start @ self.small.fates(small)}

    def descent(self) -> dict[str, Any] | None:
        """From the groups of negligible mass into the basins. None if there is but one basin."""
        if (descent := self.lumping.descent) is None or descent.basins.shape[1] < 2:
            return None
        passing = descent.passing
        reduced = self.small.on_entry(self.small.solver(~passing), descent.basins)
        sums = np.array([np.bincount(self.labels, each) for each in descent.fates.T]).T
        return {
            "from": np.flatnonzero(passing),
            "into": [np.flatnonzero(each) for each in descent.basins.T],
            "full": (sums / np.bincount(self.labels)[:, None])[passing],
            "reduced": reduced[passing],
            "error": self._misled(descent.destinies, reduced),
        }

    def passage_times(self, groups: Sequence[int]) -> dict[str, np.ndarray]:
        """[from, to]: the mean time until the first state of a group is entered."""
        full = [(self.lumping.means @ passage_times(self.full, self.labels == end))[groups] for end in groups]
        reduced = [passage_times(self.small, self.groups == end)[groups] for end in groups]
        return {"full": np.array(full).T, "reduced": np.array(reduced).T}

    def settling_times(self, groups: Sequence[int]) -> dict[str, np.ndarray]:
        """[from, to], in an irreducible chain: the mean time until the walk is at equilibrium in a group."""
        sets = self.groups[:, None] == groups
        return {
            "full": settling_times(self.full, sets[self.labels]),
            "reduced": settling_times(self.small, sets),
        }

    def committors(self, groups: Sequence[int]) -> list[dict[str, Any]]:
        return [
            {
                "from": source,
                "to": target,
                "full": self.lumping.means
                @ committor(self.full, self.labels == source, self.labels == target),
                "reduced": committor(self.small, self.groups == source, self.groups == target),
            }
            for source, target in combinations(groups, 2)
        ]

    def _misled(self, full: np.ndarray, reduced: np.ndarray) -> float:
        """The start's mean total variation between a state's fates (n, k) and its group's (m, k)."""
        gaps = full - reduced[self.labels]
        return float(self.origin @ (np.abs(gaps).sum(axis=1) + np.abs(gaps.sum(axis=1))) / 2)

    def _rates(self, chain: Chain, count: int) -> np.ndarray:
        rates = leading_modes(chain.pencil, count, self.lumping.seed).rates[:count] if count else np.empty(0)
        return np.r_[rates, np.full(count - len(rates), np.nan)]


def _shown(readings: np.ndarray, worst: Sequence[int] | np.ndarray) -> np.ndarray:
    """The places of a curve's points among the T times of `readings` (T, ...). The `worst` are among them."""
    flat = readings.reshape(len(readings), -1)
    has_left = np.flatnonzero(np.abs(flat - flat[0]).sum(axis=1) > VISIBLE)
    moving = np.flatnonzero(np.abs(flat - flat[-1]).sum(axis=1) > VISIBLE)
    last = min(moving.max(initial=0) + 1, len(flat) - 1)
    first = max(has_left.min(initial=last) - TIMES_AN_OCTAVE, 0)
    return np.unique(np.r_[np.linspace(first, last, CURVE_POINTS).round().astype(int), worst])
