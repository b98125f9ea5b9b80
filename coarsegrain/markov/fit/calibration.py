"""Calibration: the small chain that does best in the verdict's experiments, at the exact stationary masses.

Plain lumping assumes that a walk mixes at once inside its group, so its chain is too fast, often many times.
Among the chains with the same links and masses (`flux_scaling.py`), calibration minimises one objective:

    the sum of the experiments' errors, each over its limit for Faithful (`aims.py`),
    plus a price on each slow timescale that is off (`timescales.py`).

A quadratic penalty keeps each error from growing beyond plain lumping's, unless it stays harmless (see
`HARMLESS`). The minimiser is L-BFGS (Liu and Nocedal 1989). The objective is a smooth stand-in for the
verdict's measure, so the result is held to the measure itself at the end, and drawn back towards plain
lumping if it does worse.

Where the trajectories that the full chain was counted from contradict it, the fit follows the trajectories.
The timescales and that last test are then left out, since both trust the full chain.
"""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.markov import limits
from coarsegrain.markov.fit import aims
from coarsegrain.markov.fit.flux_scaling import FluxScaling
from coarsegrain.markov.fit.stepping import Schedule
from coarsegrain.markov.fit.timescales import Timescales
from coarsegrain.markov.fit.trial import Trial
from coarsegrain.markov.lumping import Lumping

NOTABLE_MEMORY = 0.01
"""From this total variation between the trajectories and the full chain, its timescales are no aim. Much less
is noise; much more leaves timescales that the frames refute."""
SLACKS = (0.3, 0.05, 0.009)
"""The fit runs in rounds, which hold the timescales ever more tightly. Tight from the first, it crawls. The
first round also measures the course from the user's start by its entropy."""
FEWEST_TRIALS, MOST_TRIALS, WORK = 4, 60, 3e4
"""A round tries as many chains as the work, over the number of links, allows. Twice as many gain a few per
cent of the error, and take twice as long."""
PROGRESS = 1e-4
"""A round ends once a step lowers the objective by a smaller share. At 1e-3 it may end on a short step."""
HARMLESS = 0.5
"""An error may rise to this share of its limit if the user's question gains. At 0 a start could not be fitted
where plain lumping is all but exact at equilibrium."""
WIDEST_FACTOR = 30.0
"""The logarithm of the most that a cycle is scaled by. A line search must not overflow."""
SHORTENINGS = (1.0, 0.8, 0.5, 0.25)
"""The shares of the fitted setting that are held to the verdict's measure, in turn. Each costs a test."""
STILL = 1e-4
"""Times after which less probability than this moves are not fitted. They would only cost steps."""


@dataclass(frozen=True, eq=False)
class Calibration:
    matrix: sp.csr_array
    """P̃ or Q̃: the lumped matrix itself if no fit did better."""
    modes: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    """The indices of the fitted modes."""
    timescale_errors: np.ndarray = field(default_factory=lambda: np.empty(0))
    memory: float = 0.0
    """How far the trajectories contradict the full chain, if the fit followed them."""


def calibration(lumping: Lumping) -> Calibration:
    """Fit the small chain.

    Args:
        lumping: The full chain, its m groups, and the experiments on them.

    Returns:
        The fitted matrix (m, m), on the links of the lumped one and with its stationary masses, and how well
        the timescales were kept. The matrix is `lumping.matrix` itself if no fit did better.

    Raises:
        ConvergenceError: If an experiment cannot be run on the full chain, or on the lumped one.
    """
    family = FluxScaling(lumping.lumped, lumping.matrix.diagonal())
    if not family.count:
        return Calibration(lumping.matrix)
    objective = Objective(lumping, family)
    setting = _minimised(objective)
    for share in SHORTENINGS if setting.any() else ():
        trial = objective.trial(family.scaled(share * setting).rates)
        matrix = family.matrix(trial.rates)
        # The experiments trust the full chain, so they have no say where the trajectories contradict it.
        if objective.memory:
            return Calibration(matrix, memory=objective.memory)
        if _beats_lumping(lumping, matrix):
            timescales = objective.timescales
            return Calibration(matrix, timescales.modes, timescales.errors(trial))
    return Calibration(lumping.matrix)


class Objective:
    """The objective of one lumping, as a function of the `family`'s setting."""

    def __init__(self, lumping: Lumping, family: FluxScaling) -> None:
        self.lumping, self.family, self.schedule = lumping, family, _schedule(lumping)
        lumped = self.trial(family.scaled(np.zeros(family.count)).rates)
        self.joints = joints = aims.JointDistributions(lumping, lumped)
        self.memory = joints.memory if joints.memory > NOTABLE_MEMORY else 0.0
        self.timescales = Timescales(lumping)
        self.aims: list[aims.Aim] = [joints, *_aims_of_the_question(lumping, lumped)]
        self.ceilings = np.maximum([aim(lumped).value for aim in self.aims], HARMLESS)
        guesses = [aim.first_guess(lumped) for aim in self.aims if isinstance(aim, aims.Fates)]
        self.first_setting = guesses[0] if guesses else np.zeros(family.count)
        if not _looks_beyond_equilibrium(lumping):
            self.ceilings[0] = max(joints(lumped).value, 1e-12)

    def trial(self, rates: np.ndarray) -> Trial:
        return Trial(self.lumping, self.family, self.schedule, rates)

    def __call__(self, setting: np.ndarray, slack: float) -> tuple[float, np.ndarray]:
        """The value and its gradient (p,), with timescales held to the relative error `slack`."""
        scaled = self.family.scaled(setting)
        trial, total, has_start = self.trial(scaled.rates), 0.0, self.lumping.question.has_start
        for aim, ceiling in zip(self.aims, self.ceilings, strict=True):
            if slack == SLACKS[0] and isinstance(aim, aims.CourseShares) and has_start:
                misfit, ceiling = aim.entropy(trial), np.inf
            else:
                misfit = aim(trial)
            price, price_slope = aims.penalty(misfit.value, ceiling)
            total += misfit.value + price
            misfit.add_gradient(1 + price_slope)
        if len(self.timescales.modes) and not self.memory:
            misfit = self.timescales.misfit(trial, slack)
            total += misfit.value
            misfit.add_gradient(1.0)
        return total, scaled.pulled_back(trial.gradient())

    def influences(self) -> np.ndarray:
        """(p,) roughly how much each cycle matters: its share of the exits of groups that hold the walk."""
        lumping = self.lumping
        prominence = lumping.test.start
        if lumping.course:
            prominence = prominence + lumping.course.shares.max(axis=0)
        if lumping.descent:
            prominence = (
                prominence + np.bincount(lumping.labels) / lumping.full.size * lumping.descent.passing
            )
        return prominence @ self.family.shares_of_exits() / limits.MISPLACED[0]


def _aims_of_the_question(lumping: Lumping, lumped: Trial) -> list[aims.Aim]:
    found: list[aims.Aim] = []
    question, schedule = lumping.question, lumped.schedule
    if (course := lumping.course) and len(schedule.shared_with(course.times)[0]):
        found.append(aims.CourseShares(course, lumping, lumped))
        if question.observables:
            found.append(aims.ExpectedValues(course, schedule))
    if lumping.passages:
        found.append(aims.PassageTimes(lumping.passages, lumping))
    if lumping.descent and lumping.descent.passing.any() and not question.has_start:
        found.append(aims.Fates(lumping.descent, lumping))
    return found


def _looks_beyond_equilibrium(lumping: Lumping) -> bool:
    return lumping.question.is_asked or bool(lumping.descent and lumping.descent.passing.any())


def _schedule(lumping: Lumping) -> Schedule:
    """Steps through all the times at which an experiment's probability still moves."""
    curves = [(lumping.test.times, lumping.test.joint)]
    if course := lumping.course:
        in_step = np.isin(course.times, course.rounds)
        curves.append((course.rounds, np.c_[course.shares, course.values / course.scales[-1]][in_step]))
    last = 0.0
    for times, readings in curves:
        moving = np.abs(readings - readings[-1]).reshape(len(times), -1).sum(axis=1) > STILL
        last = max(last, times[moving].max(initial=times[0]))
    first, lumped = min(times[0] for times, _ in curves), lumping.lumped
    return Schedule.covering(first, 2 * last, lumped.pace, lumped.continuous)


def _minimised(objective: Objective) -> np.ndarray:
    """(p,) the best setting that was tried."""
    family = objective.family
    trials = int(np.clip(WORK / len(family.sources), FEWEST_TRIALS, MOST_TRIALS))
    setting = objective.first_setting
    # Cycles differ in flux by many decades. Scaled so, a step moves all those across a barrier alike.
    influences = objective.influences() + np.abs(objective(setting, SLACKS[0])[1])
    influences += 1e-6 * influences.mean() + 1e-300
    for slack in SLACKS:
        objective.joints.sharpen(objective.trial(family.scaled(setting).rates))
        setting = _Round(objective, slack, setting, influences).best_of(trials)
    return setting


class _Round:
    """One run of L-BFGS, in variables that are scaled by the cycles' influences."""

    def __init__(self, objective: Objective, slack: float, setting: np.ndarray, influences: np.ndarray):
        self.objective, self.slack, self.origin = objective, slack, setting
        # The first step has unit length, and so changes the cycles that matter by about twice the slack.
        self.scales = 2 * slack * np.sqrt(influences.sum() / influences)
        self.best, self.least = setting, np.inf
        self.unit = 0.0

    def best_of(self, trials: int) -> np.ndarray:
        from scipy.optimize import minimize

        options = {"maxfun": trials, "ftol": PROGRESS, "gtol": 0.0, "maxcor": 30, "maxls": 15}
        minimize(self._evaluated, np.zeros(len(self.origin)), jac=True, method="L-BFGS-B", options=options)
        return self.best

    def _evaluated(self, variables: np.ndarray) -> tuple[float, np.ndarray]:
        setting = np.clip(self.origin + self.scales * variables, -WIDEST_FACTOR, WIDEST_FACTOR)
        try:
            with np.errstate(all="ignore"):
                value, gradient = self.objective(setting, self.slack)
        except (ConvergenceError, np.linalg.LinAlgError):
            value, gradient = np.inf, np.zeros(len(setting))
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return 2e6, np.zeros(len(setting))  # worse than the origin, so the line search steps back
        if value < self.least:
            self.best, self.least = setting, value
        # SciPy's test of progress is relative only for values above 1.
        self.unit = self.unit or max(value, 1e-300) / 1e6
        return value / self.unit, self.scales * gradient / self.unit


def _beats_lumping(lumping: Lumping, matrix: sp.csr_array) -> bool:
    fitted, lumped = lumping.prediction(matrix), lumping.prediction(lumping.matrix)
    if fitted.error > lumped.error and not _looks_beyond_equilibrium(lumping):
        return False
    return fitted.worst_figure <= lumped.worst_figure
