"""The leading modes of a matrix that can be factorised.

An inverse finds all the modes in a disc about its shift. The first disc lies where the leading modes usually
are. Others are placed wherever a rough estimate says that a mode may outrank those found: near −1, at a root
of unity, or along a crowded edge of the spectrum.
"""

from dataclasses import replace

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.eigen.direct import probe
from coarsegrain.linalg.eigen.problem import TIE, Eigenproblem, Solution
from coarsegrain.linalg.eigen.shift_invert import STEPS, lies_below, nearest, outermost, slowest

MOST_DISCS = 30
"""Beyond one for each mode."""
MOST_HUNCHES = 3
"""The search ends after this many empty discs in a row, if only an estimate's error spoke for each."""


def leading(problem: Eigenproblem) -> Solution:
    search, hermitian = _Search(problem), problem.pencil.hermitian
    if not isinstance(problem.aim, str):  # a little off the rate, which may be an eigenvalue
        return nearest(problem, problem.aim + 1e-6 * (abs(problem.aim) or 1e-3 * problem.radius), steps=1000)
    if problem.laplacian and problem.aim != "largest":
        spare = min(problem.count + 2 * (not hermitian), problem.size - problem.pencil.conserving)
        search.add(slowest(replace(problem, count=spare)), 0.0)
        reach, far = _region(problem, search.bar())
        may_alternate = problem.aim == "modulus" and not (far > 0 and lies_below(problem, far))
        if hermitian and may_alternate:
            search.add(outermost(problem, 1))
        elif not hermitian and (may_alternate or reach > search.discs[0][1]):
            search.suspect(*probe(problem, search.rates()))
    elif hermitian and problem.real:
        for side in {"smallest": [-1], "largest": [1], "modulus": [-1, 1]}[problem.aim]:
            search.add(outermost(problem, side))
    else:
        search.suspect(*probe(problem, np.zeros(problem.count)))
    return search.finished()


def _region(problem: Eigenproblem, score: float) -> tuple[float, float]:
    """(reach, far): a mode of a Laplacian that scores better than this has |μ| ≤ reach or Re μ ≥ far.

    Gershgorin's discs give |μ|² ≤ radius · Re μ. If the flux F is balanced, the numerical range gives
    (Im μ)² ≤ drift · Re μ, where drift is the greatest Σⱼ (Fᵢⱼ − Fⱼᵢ)² / (Fᵢⱼ + Fⱼᵢ) / wᵢ.
    """
    if not 0 < score < np.inf:  # no mode outranks one that never decays
        return (0.0, np.inf) if score <= 0 else (np.inf, 0.0)
    flux, radius, drift = problem.pencil.matrix, problem.radius, 0.0
    if not problem.pencil.hermitian:
        back = flux.T.tocsr()
        gaps, totals = abs(flux - back), abs(flux + back)
        totals.data = 1 / np.maximum(totals.data, 1e-300)
        balanced = np.all(back.sum(axis=1) >= -1e-8 * problem.diagonal)
        drift = float((gaps.multiply(totals).multiply(gaps).sum(axis=1) / problem.weights).max())
        drift = drift if balanced else np.inf
    if problem.aim != "modulus":
        return float(np.sqrt(min(radius, score + drift) * score)), np.inf
    loss = score * (2 - score)  # 1 − |λ|², which is 2 Re μ − |μ|²
    reach = float(np.sqrt(loss * radius / (2 - radius))) if radius < 2 else np.inf
    if drift >= 2 or (2 - drift) ** 2 <= 4 * loss:
        return reach, np.inf if radius < 2 and not problem.pencil.hermitian else 0.0
    far = (2 - drift + np.sqrt((2 - drift) ** 2 - 4 * loss)) / 2
    return min(reach, float(np.sqrt((loss / far + drift) * loss / far))), far


class _Search:
    def __init__(self, problem: Eigenproblem) -> None:
        self.problem = problem
        self.known = self.rough = Solution.of("shift-invert", (np.empty(0), np.empty((problem.size, 0))))
        """The converged modes, and the others from the latest disc that had any."""
        self.discs: list[tuple[complex, float]] = []
        """Centres and radii. Every mode inside one is known."""
        self.suspects: list[tuple[complex, float]] = []
        """Rates and their errors."""

    def rates(self) -> np.ndarray:
        return np.r_[self.known.rates, self.rough.rates]

    def score(self, rate: complex) -> float:
        return float(self.problem.scores(np.array([rate]))[0])

    def bar(self) -> float:
        """The score that a mode must beat."""
        scores = np.sort(self.problem.scores(self.known.rates))
        return scores[self.problem.count - 1] if len(scores) >= self.problem.count else np.inf

    def suspect(self, rates: np.ndarray, errors: np.ndarray) -> None:
        for rate, error in zip(rates.astype(complex), errors, strict=True):
            if self.problem.real:
                rate = complex(rate.real, abs(rate.imag) * (abs(rate.imag) > error))
            self.suspects.append((rate, error))

    def covered(self, rates: np.ndarray, margin: float = 0.0) -> np.ndarray:
        inside = [np.abs(rates - centre) < radius + margin for centre, radius in self.discs]
        return np.any([np.zeros(len(rates), bool), *inside], axis=0)

    def add(self, found: Solution, centre: complex | None = None) -> None:
        """Take in the modes of an inverse, which come nearest first, and their conjugates."""
        problem = self.problem
        good = int(np.cumprod(problem.converged(found)).sum())
        if good < len(found):
            self.rough, found = found[good:], found[:good]
            self.suspect(self.rough.rates, self.rough.errors)
        sides = [found]
        if problem.real and found.rates.imag.any():
            sides.append(replace(found, rates=found.rates.conj(), vectors=found.vectors.conj()))
        for side in sides:
            gaps = np.abs(side.rates[:, None] - self.known.rates).min(axis=1, initial=np.inf)
            fresh = ~self.covered(side.rates) & (gaps > TIE * abs(side.rates) + 2 * side.errors)
            self.known = self.known + side[fresh] if len(self.known) else side
        if centre is not None:
            radius = float(np.abs(found.rates - centre).max(initial=0))
            self.discs += [(centre, radius), (centre.conjugate(), radius * problem.real)]

    def open_suspects(self) -> list[tuple[complex, float]]:
        """Those that may yet matter, best first."""
        bar = self.bar()
        bar -= TIE * abs(bar) if bar < np.inf else 0

        def is_open(rate: complex, error: float) -> bool:
            margin = error * (self.score(rate) >= bar) + 1e-9 * abs(rate) + 1e-14 * self.problem.radius
            if bar < np.inf and any(
                centre == 0 and abs(rate) - error < radius for centre, radius in self.discs
            ):
                return False  # a blurred sighting of the slow modes
            return self.score(rate) - error < bar and not self.covered(np.array([rate]), margin)[0]

        return sorted(
            (each for each in self.suspects if is_open(*each)), key=lambda each: self.score(each[0])
        )

    def finished(self) -> Solution:
        problem, hunches = self.problem, 0
        affordable = not self.suspects or not problem.pencil.sparsity.fills_in or problem.size < 3000
        for _ in range((problem.count + MOST_DISCS) * affordable):
            self.suspects, before = self.open_suspects(), self.bar()
            if not self.suspects or (hunches >= MOST_HUNCHES and self.score(self.suspects[0][0]) >= before):
                break
            if len(self.known) and not problem.trusted(self.known)[problem.scores(self.known.rates).argmin()]:
                break  # rounding has moved the spectrum outwards, and only balancing can help
            rate, error = self.suspects.pop(0)
            self.explore(rate, error)
            hunches = (hunches + 1) * (self.bar() >= before and self.score(rate) >= before)
        # An estimate that still outranks the modes found shows that they are not the leading ones.
        bar = self.bar()
        left = [each for each in self.open_suspects() if self.score(each[0]) + each[1] < bar][: problem.count]
        if not left:
            return self.known
        rates, errors = map(np.array, zip(*left, strict=True))
        vectors = np.resize(np.c_[self.rough.vectors, self.known.vectors].T, (len(left), problem.size)).T
        return self.known + Solution.of("shift-invert", (rates, vectors), errors + 1e-3 * problem.radius)

    def explore(self, rate: complex, error: float) -> None:
        """Place a disc just outside the spectrum at this rate, and follow the edge if it leads outwards."""
        problem, pencil = self.problem, self.problem.pencil
        outward = {"smallest": -1, "largest": 1}.get(str(problem.aim)) or (
            pencil.sign * np.sign(pencil.eigenvalues(np.array(rate)) or 1)
        )
        shift = complex(rate + outward * max(2 * error, 1e-7 * abs(rate), 1e-10 * problem.radius))
        before = min(self.known.rates, key=self.score, default=None)
        try:
            hunch = self.score(rate) >= self.bar()  # a glance will do, since what it sees is a new suspect
            found = nearest(
                replace(problem, count=3 if hunch else max(problem.count, 3)), shift, 4 if hunch else STEPS
            )
        except ConvergenceError:
            if not len(self.rates()):
                raise
            return
        self.add(found, shift)
        best = min(self.known.rates, key=self.score, default=None)
        if best is not None and best != before:
            self.follow(complex(best), rate, complex(outward))

    def follow(self, best: complex, start: complex, outward: complex) -> None:
        """Suspect more modes beyond the best, which may be only one of a row that runs out of its disc."""
        if self.score(best) < self.score(start):  # the row leads outwards, so take a longer step
            self.suspect(np.array([best + 4 * outward * abs(best - start)]), np.array([abs(best - start)]))
        row = self.known.rates[np.argsort(np.abs(self.known.rates - best))[: max(self.problem.count, 3)]]
        unit = outward * abs(row[-1] - best)
        places = (row - best) / (unit or 1)
        if len(row) < 3 or np.diff(np.sort(places.imag)).min() < 1e-6 or np.abs(places.real).max() > 0.5:
            return
        # It runs along the edge: look on the other side of the best, and at the top of its parabola.
        bend, slope, _ = np.polyfit(places.imag, places.real, 2)
        steps = np.array([-0.6 * places[-1].imag, np.clip(-slope / min(2 * bend, -1e-100), -1e4, 1e4)])
        rises = np.maximum((min(bend, 0) * steps + slope) * steps, 0)
        self.suspect(best + unit * (rises + 1j * steps), 0.1 * rises * abs(unit))
