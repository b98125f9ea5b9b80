"""A search of the complex plane for the leading modes, with one shifted inverse after another.

An inverse finds every mode in a disc about its shift. The first disc lies where the leading modes usually
are. But a mode that alternates or oscillates can outrank those from far away: near −1, at a root of unity, or
along a crowded edge of the spectrum. So the search keeps a list of *suspects*, rough estimates of rates, and
places a disc at each one that may outrank the modes found. Suspects come from a short Krylov run, from the
unconverged modes of earlier discs, and from following a row of modes outwards.

`reach_of_better_modes` often proves that the first disc is enough. Otherwise this is a search and not a
proof, as any Krylov method is. A suspect that surely outranks the modes found, and that no disc resolved, is
returned as an untrusted mode, so that those behind it are not reported as the leading ones.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import averaged, row_sums
from coarsegrain.linalg.eigen.inverses import STEPS, TOO_NEAR, InteriorInverse
from coarsegrain.linalg.eigen.krylov import rough_modes
from coarsegrain.linalg.eigen.problem import TIE, Eigenproblem, Solution, leading_run
from coarsegrain.linalg.factor.laplacian import factorise

MOST_DISCS = 30
"""Beyond one for each mode. Following the edge of a ring's spectrum takes about ten, and each costs a
factor."""
MOST_EMPTY_DISCS = 3
"""The search ends after this many discs in a row found nothing better, if each was placed at a suspect that
could lead only within its error. There is no end of such suspects, while one disc alone may well miss."""
QUICK_STEPS = 4
"""For a disc at such a suspect. What it sees becomes a better suspect, so it need not converge."""
AFFORDABLE = 1e10
"""The operations of a factor that SuperLU makes in a few seconds. A search on larger ones would take
minutes."""


class Disc(NamedTuple):
    """Every mode inside it is known."""

    centre: complex
    radius: float


class Suspect(NamedTuple):
    """A rough estimate of a mode."""

    rate: complex
    error: float
    vector: np.ndarray


def can_place_discs(problem: Eigenproblem) -> bool:
    """Whether a factor for each of many discs is affordable."""
    if problem.pencil.can_be_factored:
        return True
    factor = problem.pencil.sparsity.feasible_factor
    return factor is not None and factor.operations() <= AFFORDABLE


def reach_of_better_modes(problem: Eigenproblem, score: float) -> float:
    """A bound on |μ| for the modes of a directed Laplacian that score better than `score`; or infinity.

    Gershgorin's discs give |μ|² ≤ R · Re μ, for R = `problem.radius`. The numerical range gives
    (Im μ)² ≤ drift · Re μ. Together they confine a better mode to small |μ| or, in a walk, to λ near −1.
    """
    if score <= 0:  # no mode outranks one that never decays
        return 0.0
    if score == np.inf:
        return np.inf
    bound, drift = problem.radius, _drift(problem)
    if problem.aim == "smallest":
        return float(np.sqrt(min(bound, score + drift)) * np.sqrt(score))

    loss = score * (2 - score)  # 1 − |λ|², which is 2 Re μ − |μ|²
    reach = float(np.sqrt(loss * bound / (2 - bound))) if bound < 2 else np.inf
    if drift >= 2 or (2 - drift) ** 2 <= 4 * loss:
        return reach
    # Re μ lies outside the roots of x² − (2 − drift) x + loss, whose product is the loss.
    far = (2 - drift + np.sqrt((2 - drift) ** 2 - 4 * loss)) / 2
    if not _real_parts_lie_below(problem, far):
        return reach
    near = loss / far
    return min(reach, float(np.sqrt((near + drift) * near)))


def _drift(problem: Eigenproblem) -> float:
    """The greatest Σⱼ (Fᵢⱼ − Fⱼᵢ)² / (Fᵢⱼ + Fⱼᵢ) / wᵢ of a balanced flux F; infinite for any other."""
    flux = problem.pencil.matrix
    back = flux.T.tocsr()
    if not np.all(back.sum(axis=1) >= -1e-8 * problem.diagonal):
        return np.inf
    gaps, reciprocals = abs(flux - back), abs(flux + back)
    reciprocals.data = 1 / np.maximum(reciprocals.data, 1e-300)
    return float(np.max(gaps.multiply(reciprocals).multiply(gaps).sum(axis=1) / problem.weights))


def _real_parts_lie_below(problem: Eigenproblem, limit: float) -> bool:
    """They do if limit · W − (K + Kᵀ) / 2 is positive definite, which its pivots show."""
    if problem.radius < limit:
        return True
    pencil = problem.pencil
    mean = averaged(pencil.matrix, pencil.matrix.T.tocsr())
    factor = factorise(-mean, limit * problem.weights - row_sums(mean), None, True, pencil.sparsity)
    return bool(np.all(factor.pivots > 0))


class DiscSearch:
    """The state of a search: the converged modes, the discs that they fill, and the suspects."""

    def __init__(self, problem: Eigenproblem) -> None:
        self.problem = problem
        self.known = Solution.empty("shift-invert", problem.size)
        self.discs: list[Disc] = []
        self.suspects: list[Suspect] = []

    def bar(self) -> float:
        """The score that a mode must beat to be among the leading ones."""
        scores = np.sort(self.problem.scores(self.known.rates))
        return scores[self.problem.count - 1] if len(scores) >= self.problem.count else np.inf

    def add(self, found: Solution, centre: complex | None = None) -> None:
        """Take in the modes of an inverse, which come nearest first, and their conjugates."""
        problem = self.problem
        good = leading_run(problem.converged(found))
        if good < len(found):
            self.suspect_all(found[good:])
            found = found[:good]
        self._add_new(found)
        if problem.real and found.rates.imag.any():
            self._add_new(replace(found, rates=found.rates.conj(), vectors=found.vectors.conj()))
        if centre is not None:
            radius = float(np.abs(found.rates - centre).max(initial=0))
            self.discs.append(Disc(centre, radius))
            if problem.real and centre.imag:
                self.discs.append(Disc(centre.conjugate(), radius))

    def suspect_all(self, rough: Solution) -> None:
        for rate, error, vector in zip(rough.rates, rough.errors, rough.vectors.T, strict=True):
            self._suspect(complex(rate), error, vector)

    def probe(self) -> None:
        """Suspect what a short Krylov run on the matrix itself sees."""
        rates = np.r_[self.known.rates, [suspect.rate for suspect in self.suspects]]
        self.suspect_all(rough_modes(self.problem, rates if len(rates) else np.zeros(1)))

    def finished(self) -> Solution:
        """The known modes once the suspects are dealt with, and as untrusted modes those that could not
        be."""
        if self.suspects and can_place_discs(self.problem):
            self._place_discs()
        bar = self.bar()
        leading = [each for each in self._open_suspects() if self._score(each.rate) + each.error < bar]
        if not leading:
            return self.known
        rates, errors, vectors = map(np.array, zip(*leading[: self.problem.count], strict=True))
        return self.known + Solution.of("shift-invert", (rates, vectors.T), errors, conditions=np.nan)

    def _place_discs(self) -> None:
        empty_discs = 0
        allowed = MOST_EMPTY_DISCS if self.problem.pencil.can_be_factored else 1
        for _ in range(self.problem.count + MOST_DISCS):
            self.suspects = self._open_suspects()
            if not self.suspects or self._is_ill_conditioned():
                return
            bar = self.bar()
            is_promising = self._score(self.suspects[0].rate) < bar
            if not is_promising and empty_discs >= allowed:
                return
            self._explore(self.suspects.pop(0), is_promising)
            if is_promising or self.bar() < bar:
                empty_discs = 0
            else:
                empty_discs += 1

    def _is_ill_conditioned(self) -> bool:
        """If the best mode is, rounding has moved the spectrum outwards, and only balancing can help."""
        return bool(len(self.known)) and not self.problem.trusted(self.known)[self._best()]

    def _explore(self, suspect: Suspect, is_promising: bool) -> None:
        """Place a disc just outside the spectrum at a suspect, and follow the edge if it leads outwards."""
        problem, outward = self.problem, self._outward(suspect.rate)
        nearest = min((abs(other.rate - suspect.rate) for other in self.suspects), default=0)
        offset = max(2 * suspect.error, TOO_NEAR * nearest, TIE * abs(suspect.rate), 1e-10 * problem.radius)
        shift = suspect.rate + outward * offset
        count, steps = (max(problem.count, 3), STEPS) if is_promising else (3, QUICK_STEPS)
        try:
            found = InteriorInverse(problem, shift).modes(replace(problem, count=count), steps)
        except ConvergenceError:  # the next suspect gives another shift
            return
        best_before = self.known.rates[self._best()] if len(self.known) else None
        self.add(found, shift)
        if len(self.known) and self.known.rates[self._best()] != best_before:
            self._follow(suspect.rate, outward)

    def _outward(self, rate: complex) -> complex:
        """The unit step from this rate along which the score improves fastest."""
        if self.problem.aim == "smallest":
            return -1 + 0j
        if self.problem.aim == "largest":
            return 1 + 0j
        value = complex(self.problem.pencil.eigenvalues(np.array(rate)))
        return self.problem.pencil.sign * (value / abs(value) if value else 1 + 0j)

    def _follow(self, start: complex, outward: complex) -> None:
        """Suspect more modes beyond the best, which may be only one of a row that runs out of its disc."""
        rates = self.known.rates
        best, vector = complex(rates[self._best()]), self.known.vectors[:, self._best()]
        if self._score(best) < self._score(start):  # the row leads outwards, so take a longer step
            stride = abs(best - start)
            self._suspect(best + 4 * stride * outward, stride, vector)

        # In these coordinates the best is at 0, outwards is along the real axis, and the row has length 1.
        row = rates[np.argsort(np.abs(rates - best))[: max(self.problem.count, 3)]]
        unit = outward * abs(row[-1] - best)
        if len(row) < 3 or not unit:
            return
        places = (row - best) / unit
        if np.diff(np.sort(places.imag)).min() < 1e-6 or np.abs(places.real).max() > 0.5:
            return
        # The row runs along the edge: look on the other side of the best, and at the top of its parabola.
        bend, slope, _ = np.polyfit(places.imag, places.real, 2)
        top = np.clip(-slope / min(2 * bend, -1e-100), -1e4, 1e4)
        for along in (-0.6 * places[-1].imag, top):
            rise = max((min(bend, 0) * along + slope) * along, 0)
            self._suspect(best + unit * complex(rise, along), 0.1 * rise * abs(unit), vector)

    def _add_new(self, found: Solution) -> None:
        if not len(self.known):
            self.known = found
            return
        gaps = np.abs(found.rates[:, None] - self.known.rates).min(axis=1)
        is_new = (gaps > TIE * np.abs(found.rates) + 2 * found.errors) & ~self._covered(found.rates)
        self.known += found[is_new]

    def _suspect(self, rate: complex, error: float, vector: np.ndarray) -> None:
        if self.problem.real:  # a disc also covers its mirror image, and a real shift is cheaper
            rate = complex(rate.real, abs(rate.imag) if abs(rate.imag) > error else 0)
        if all(rate != other.rate for other in self.suspects):
            self.suspects.append(Suspect(rate, error, vector))

    def _open_suspects(self) -> list[Suspect]:
        """Those that may yet matter, best first."""
        bar = self.bar()
        if bar < np.inf:
            bar -= TIE * abs(bar)
        still_open = [suspect for suspect in self.suspects if self._is_open(suspect, bar)]
        return sorted(still_open, key=lambda suspect: self._score(suspect.rate))

    def _is_open(self, suspect: Suspect, bar: float) -> bool:
        rate, error, score = suspect.rate, suspect.error, self._score(suspect.rate)
        if score - error >= bar:
            return False
        if bar < np.inf and any(disc.centre == 0 and abs(rate) - error < disc.radius for disc in self.discs):
            return False  # a blurred sighting of the slow modes
        margin = 1e-9 * abs(rate) + 1e-14 * self.problem.radius
        if score >= bar:
            margin += error
        return not self._covered(np.array([rate]), margin)[0]

    def _covered(self, rates: np.ndarray, margin: float = 0.0) -> np.ndarray:
        covered = np.zeros(len(rates), bool)
        for disc in self.discs:
            covered |= np.abs(rates - disc.centre) < disc.radius + margin
        return covered

    def _best(self) -> int:
        return int(self.problem.scores(self.known.rates).argmin())

    def _score(self, rate: complex) -> float:
        return float(self.problem.scores(np.array([rate]))[0])
