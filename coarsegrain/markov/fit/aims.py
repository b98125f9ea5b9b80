"""The experiments of the verdict as smooth functions of a small chain's rates, each with its gradient.

An *aim* is one term of the objective of `calibration`. It is called with a `Trial`, which is a candidate
chain, and gives a `Misfit`: its error, over the largest that earns the best grade, Faithful. L-BFGS needs a
smooth objective, which a worst absolute error is not. Absolute values are rounded off near 0 (the
pseudo-Huber loss), and a high norm over the times stands in for the worst time. Gradients of passage times
and fates follow from δx = −A⁻¹ δA x, at one transposed solve.
"""

from collections.abc import Callable

import numpy as np

from coarsegrain.linalg.algebra import indicator
from coarsegrain.markov import limits, observed
from coarsegrain.markov.fit.stepping import Schedule
from coarsegrain.markov.fit.trial import Misfit, Trial
from coarsegrain.markov.lumping import Descent, Lumping
from coarsegrain.markov.passage import cut_off
from coarsegrain.markov.question import Course, Passages

Aim = Callable[[Trial], Misfit]

NORM = 6
"""Over the times. A much lower one misses the worst time, and a much higher one slows the fit."""
PEAK_NORM = 40
"""For an error that is held under a ceiling. A much lower one lets its peak rise while its flanks fall."""
MARGIN, PENALTY = 0.95, 200.0
"""An error above this share of its ceiling is penalised, at this price for each squared share. A weak penalty
lets the timescales push it past plain lumping's, and a far stronger one stalls the fit."""
ROUNDING = 0.005
"""Absolute values are rounded off within this share of the true value. Much more blurs a Faithful figure;
much less leaves kinks, at which the fit stalls."""
ROUNDED_SHARE = 0.05
"""In later rounds they are rounded off within this share of the error that is left, if that is less. Near 1
the rounding would hide that error from the fit, and near 0 the kinks return."""
PERSISTENCE = 0.3
"""What the error from the start counts at each time, beside the worst one. At 0 the fates give way to the
first few steps; near 1 the worst time is neglected."""
UNSEEN = 1e-6
"""A probability that the relative entropy takes for none. Near 1e-3 the entropy is flat too, and at 0
infinite."""
PRIORITY = 8
"""Observables and named passages count this many times, so that they are kept where they conflict with the
other aims. At 1 they are traded for the shape of a distribution; far above, the other aims hardly count."""
FATE_LIMIT = 0.01
"""What a group's fates are measured against. It is an error of the group's mean, so it lies well below the
verdict's limit on single states. A much looser one gives way to the timescales."""
LONG_TRANSIT_LIMIT, BRIEF_TRANSIT_LIMIT = 0.01, 0.2
"""The same for its time of transit, where that is as long as the slowest timescale, and where it is far
shorter. A loose first leaves the time to empty a queue a tenth short, and a tight second costs accuracy at
equilibrium."""


def rounded_abs(gaps: np.ndarray, widths: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """|gaps|, smooth within `widths` of 0, and its slopes."""
    lengths = np.hypot(gaps, widths)
    return gaps * (gaps / (lengths + widths)), gaps / lengths


def penalty(error: float, ceiling: float) -> tuple[float, float]:
    """The price of an error that nears its ceiling or exceeds it, and the slope of that price."""
    excess = max(error / ceiling - MARGIN, 0)
    return PENALTY * excess**2, 2 * PENALTY * excess / ceiling


def _worst(values: np.ndarray, order: int = NORM) -> tuple[float, np.ndarray]:
    """The norm of this order of non-negative `values`, and its slopes."""
    peak = values.max() + 1e-300
    norm = peak * ((values / peak) ** order).sum() ** (1 / order)
    return float(norm), (values / (norm + 1e-300)) ** (order - 1)


class JointDistributions:
    """The Chapman–Kolmogorov error, on the test's probes.

    Where trajectories contradict the full chain, they are followed.
    """

    def __init__(self, lumping: Lumping, lumped: Trial) -> None:
        self.test = test = lumping.test
        self.steps, places = lumped.schedule.shared_with(test.times)
        self.wanted = test.probed[places]
        self.memory = 0.0
        """The largest total variation by which the trajectories contradict the full chain."""
        if lumping.runs and not lumping.full.continuous:
            correction = observed.memory(lumping, test.times[places], self.wanted)
            self.wanted = self.wanted + correction
            self.memory = float(np.abs(correction).sum(axis=(1, 2)).max() / 2)
        self.sizes = np.abs(self.wanted) + test.start[:, None] / test.probes.shape[1]
        self.rounding = ROUNDING
        self.emphasis = test.emphases.max(axis=0)[:, None] / 2 / limits.MISPLACED[0]
        self.gains = np.ones(len(places))
        if test.probes.shape[1] < lumping.size:
            # Errors cancel within a probe, the more so the further the walks have spread.
            moved = lumped.stepper.followed(test.probes, self.steps, forward=False)[0]
            seen = np.abs(test.start[:, None] * moved - test.probed[places]).sum(axis=(1, 2)) / 2
            true = test.distances(lumping.prediction(lumping.matrix).joint)[places]
            self.gains = (true + ROUNDING) / (seen + ROUNDING)

    def sharpen(self, trial: Trial) -> None:
        """Round off no more than a small part of this trial's error, so that a good fit can go on."""
        self.rounding = min(ROUNDING, ROUNDED_SHARE * limits.MISPLACED[0] * self(trial).value + 1e-9)

    def __call__(self, trial: Trial) -> Misfit:
        start = self.test.start[:, None]
        moved, pull_back = trial.stepper.followed(self.test.probes, self.steps, forward=False)
        gaps, signs = rounded_abs(start * moved - self.wanted, self.rounding * self.sizes + 1e-300)
        value, slopes = _worst(self.gains * (self.emphasis * gaps).sum(axis=(1, 2)))
        slopes = (self.gains * slopes)[:, None, None] * (self.emphasis * start)
        return Misfit(value, lambda factor: pull_back(factor * slopes * signs))


class CourseShares:
    """The probability that is misplaced, from the start.

    From the user's start an error counts for more the longer it lasts, so that wrong fates are not the price
    of a passing error. Nobody asked about an even start, so below its limit that error hardly counts.
    Either way its peak is held under plain lumping's worst figure, beyond which the fit would be thrown away.
    """

    def __init__(self, course: Course, lumping: Lumping, lumped: Trial) -> None:
        self.steps, places = lumped.schedule.shared_with(course.times)
        has_start, plain = lumping.question.has_start, lumping.prediction(lumping.matrix)
        self.start, self.wanted = course.start[:, None], np.maximum(course.shares[places, :, None], 0)
        self.widths = ROUNDING * (self.wanted + 1 / len(self.start))
        self.limit = limits.of_course(has_start)[0]
        self.slack, self.persistence = (0.0, PERSISTENCE) if has_start else (1.0, 0.0)
        # The smooth peak differs a little from the verdict's, so the ceiling is moved by as much.
        offset = (
            _worst(self._errors(lumped)[0], PEAK_NORM)[0] - course.distances(plain.shares).max() / self.limit
        )
        self.ceiling = max(plain.worst_figure + offset, 1.0)

    def __call__(self, trial: Trial) -> Misfit:
        errors, pull_back = self._errors(trial)
        worst, slopes = _worst(np.r_[errors, self.slack])
        peak, peak_slopes = _worst(errors, PEAK_NORM)
        price, price_slope = penalty(peak, self.ceiling)
        slopes = slopes[:-1] + self.persistence + price_slope * peak_slopes
        value = worst - self.slack + self.persistence * errors.sum() + price
        return Misfit(value, lambda factor: pull_back(factor * slopes))

    def _errors(self, trial: Trial) -> tuple[np.ndarray, Callable[[np.ndarray], None]]:
        """(T,) the errors over their limit, and a function that pulls back slopes (T,) by them."""
        shares, pull_back = trial.stepper.followed(self.start, self.steps, forward=True)
        gaps, signs = rounded_abs(shares - self.wanted, self.widths)
        unit = 2 * self.limit
        return gaps.sum(axis=(1, 2)) / unit, lambda slopes: pull_back(slopes[:, None, None] * signs / unit)

    def entropy(self, trial: Trial) -> Misfit:
        """The root of the relative entropy, summed over the times.

        Total variation is flat wherever two distributions hardly overlap, as they do while the small chain is
        far too fast. This is not, so it leads a fit to where the total variation can take over.
        """
        shares, pull_back = trial.stepper.followed(self.start, self.steps, forward=True)
        wanted, found = self.wanted + UNSEEN, np.maximum(shares, 0) + UNSEEN
        root = np.sqrt((wanted * np.log(wanted / found) - wanted + found).sum() / 8 + self.limit**2)
        slopes = (1 - wanted / found) / (16 * root * self.limit)
        return Misfit(root / self.limit - 1, lambda factor: pull_back(factor * slopes))


class ExpectedValues:
    """The relative errors of the observables, from the start."""

    def __init__(self, course: Course, schedule: Schedule) -> None:
        self.steps, places = schedule.shared_with(course.times)
        self.course, self.wanted, self.scales = course, course.values[places], course.scales[places]

    def __call__(self, trial: Trial) -> Misfit:
        rewards = self.course.rewards
        shares, pull_back = trial.stepper.followed(self.course.start[:, None], self.steps, forward=True)
        gaps, signs = rounded_abs((shares[:, :, 0] @ rewards - self.wanted) / self.scales, ROUNDING)
        price = PRIORITY / limits.OBSERVABLE[0]
        value, slopes = _worst(price * gaps)
        slopes = (price * slopes * signs / self.scales) @ rewards.T
        return Misfit(value, lambda factor: pull_back(factor * slopes[:, :, None]))


class PassageTimes:
    """The logarithms of the ratios of the passage times into the named classes."""

    def __init__(self, passages: Passages, lumping: Lumping) -> None:
        self.passages = passages
        self.pinned = [target | cut_off(lumping.lumped, target) for target in passages.targets]

    def __call__(self, trial: Trial) -> Misfit:
        origin, price = self.passages.origin, PRIORITY / limits.NAMED_PASSAGE[0]
        factors = [trial.factor(pinned) for pinned in self.pinned]
        times = np.column_stack([factor.solve(np.ones(len(origin))) for factor in factors])
        means = origin @ times
        gaps, signs = rounded_abs(np.log(means / self.passages.times), ROUNDING)
        value, slopes = _worst(price * gaps)

        def add_gradient(scale: float) -> None:
            visits = np.column_stack([factor.solve(origin, transpose=True) for factor in factors])
            trial.add_slopes(-scale * price * slopes * signs / means * visits, times)

        return Misfit(value, add_gradient)


class Fates:
    """From the groups that are only passed through: the chance of entering each basin, and the time it takes.

    These are the groups' plain averages over their states, since their stationary masses mean nothing.
    """

    def __init__(self, descent: Descent, lumping: Lumping) -> None:
        self.passing, self.basins = descent.passing, descent.basins.astype(float)
        members = indicator(lumping.labels).T[self.passing]
        sizes = members.sum(axis=1)
        self.fates, self.times = members @ descent.fates / sizes[:, None], members @ descent.times / sizes
        self.shares = sizes / lumping.full.size
        length = min(self.times.max() / lumping.slowest, 1) if lumping.slowest else 1
        self.time_limit = 1 / (length / LONG_TRANSIT_LIMIT + (1 - length) / BRIEF_TRANSIT_LIMIT)

    def first_guess(self, lumped: Trial) -> np.ndarray:
        """(p,) a setting under which each group is about as slow as its time of transit calls for.

        From plain lumping, a fit would slow down the last group for all, and then find the others' slopes
        flat.
        """
        times, logs = np.zeros(len(self.passing)), np.zeros(len(self.passing))
        times[self.passing] = self.times
        # With the right rates, A times the mean times would be 1. A group that is too fast gives more.
        logs[self.passing] = -np.log(np.maximum((lumped.laplacian @ times)[self.passing], 1))
        shares = lumped.family.shares_of_exits()
        return logs @ shares / (shares.sum(axis=0) + 1e-300)

    def __call__(self, trial: Trial) -> Misfit:
        passing, factor = self.passing, trial.factor(~self.passing)
        solved = factor.solve(np.c_[-(trial.laplacian @ self.basins), np.ones(len(passing))])
        solved[:, :-1] += self.basins
        fates, times = solved[passing, :-1], solved[passing, -1]
        fate_gaps, fate_signs = rounded_abs(fates - self.fates, ROUNDING)
        time_gaps, time_signs = rounded_abs(np.log(times / self.times), ROUNDING)
        value = self.shares @ (fate_gaps.sum(axis=1) / 2 / FATE_LIMIT + time_gaps / self.time_limit)

        def add_gradient(scale: float) -> None:
            slopes = np.zeros(solved.shape)
            slopes[passing] = np.c_[fate_signs / 2 / FATE_LIMIT, time_signs / times / self.time_limit]
            slopes[passing] *= self.shares[:, None]
            trial.add_slopes(-scale * factor.solve(slopes, transpose=True), solved)

        return Misfit(float(value), add_gradient)
