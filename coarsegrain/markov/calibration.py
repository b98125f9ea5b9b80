"""Fitting the flux between groups: to the slow timescales, to where each group goes, and to the fates.

The cost is in units of probability. It is lowered by Levenberg–Marquardt steps on the settings of
`FluxScaling`, each on the squares that bound the cost from above (iteratively reweighted least squares).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.linalg.algebra import indicator
from coarsegrain.markov.chain import Chain, decay_rates
from coarsegrain.markov.chapman_kolmogorov import FEW_GROUPS
from coarsegrain.markov.flux_scaling import FluxScaling
from coarsegrain.markov.lumping import Descent, Lumping, leading_modes
from coarsegrain.markov.modes import clustered
from coarsegrain.markov.observed import memory
from coarsegrain.markov.powers import powers

RESOLVED = 0.5
"""A mode is fitted if group averages keep this share of its squared norm."""
FASTEST_DECAY = 3.0
"""A mode that a single step all but erases has no timescale worth fitting."""
TIMESCALE_PRICE, TIMESCALE_SLACK = 0.002, 0.0095
"""A timescale that is off by u slacks costs price · log(1 + u² / 10 + u¹²). So it is held within the slack
if it can be, and let go if holding it would cost the joint distributions dearly."""
CURRENT_PRICE = 1e-3
"""Keeps the net current, which lumping gets right, unless changing it buys a real gain."""
FATE_PRICE, TRANSIT_PRICE = 1.5, 0.05
MOST_TIMES, MOST_SOURCES = 20, 16
NORM = 4
LONGEST_STEP = 1.5
NUDGE = 1e-6
CHEAP_SIZE = 250
THOROUGH, BRIEF = (60, 9), (8, 3)
"""Rounds, and tries in a round: up to `CHEAP_SIZE` groups, and beyond."""


@dataclass(frozen=True, eq=False)
class Misfit:
    """One part of the cost, at one setting."""

    cost: float
    residuals: np.ndarray
    """(r,)."""
    weights: np.ndarray
    """(r,) the cost's derivative by each residual, over that residual."""
    slopes: Callable[[], np.ndarray]
    """Gives (r, p + 1): the derivatives of the residuals by the setting."""


Aim = Callable[[np.ndarray], Misfit]


def fitted_setting(family: FluxScaling, aims: list[Aim], setting: np.ndarray) -> np.ndarray:
    """(p + 1,) the setting of least cost that is found from this one. Zeros are the plainly lumped chain."""
    rounds, tries = THOROUGH if family.size <= CHEAP_SIZE else BRIEF
    damping, stalls, aims = 0.01, 0, [_current, *aims]
    misfits = [aim(setting) for aim in aims]
    for _ in range(rounds):
        if (cost := sum(each.cost for each in misfits)) < 1e-10:
            break
        step, gain = _stepper(misfits, family.directions(setting)), 0.0
        for _ in range(tries):
            trial = family.feasible(setting + step(damping))
            moved = [aim(trial) for aim in aims]
            if (gain := 1 - sum(each.cost for each in moved) / cost) > 0:
                setting, misfits, damping = trial, moved, max(damping / 5, 1e-4)
                break
            damping *= 8 ** (THOROUGH[1] / tries)
        stalls = 0 if gain > 2e-3 else stalls + 1
        if stalls > 2 or not gain > 0:
            break
    return setting


def _stepper(misfits: list[Misfit], directions: np.ndarray | None) -> Callable[[float], np.ndarray]:
    """From a damping to the step of the linearised problem."""
    roots = np.sqrt(np.concatenate([each.weights for each in misfits]))
    wanted = -roots * np.concatenate([each.residuals for each in misfits])
    rows = roots[:, None] * np.vstack([each.slopes() for each in misfits])
    rows = rows if directions is None else rows @ directions
    # Damping each pair by its influence moves all pairs across a barrier alike, whatever their flux.
    influence = np.abs(rows).sum(axis=0)
    scale = (influence + 1e-9 * influence.max() + 1e-300) ** -0.5
    rows *= scale
    wide = len(rows) < len(scale)
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    amplitudes = vectors.T @ (wanted if wide else wanted @ rows)

    def step(damping: float) -> np.ndarray:
        solution = vectors @ (amplitudes / (values + damping * np.linalg.norm(wanted) + 1e-13 * values[-1]))
        found = np.clip(scale * (solution @ rows if wide else solution), -LONGEST_STEP, LONGEST_STEP)
        return found if directions is None else directions @ found

    return step


def _current(setting: np.ndarray) -> Misfit:
    slopes = np.eye(1, len(setting), len(setting) - 1)
    return Misfit(
        CURRENT_PRICE * setting[-1] ** 2, setting[-1:], np.full(1, 2 * CURRENT_PRICE), lambda: slopes
    )


class Timescales:
    """The slow modes that the groups can hold, each paired with the reduced mode of the same rank.

    Only the slowest `share` of them is fitted.
    """

    def __init__(self, lumping: Lumping, family: FluxScaling, share: float) -> None:
        self.lumping, self.family, lumped = lumping, family, lumping.lumped
        vectors, rates = lumping.modes.vectors[:, : lumping.size - 1], lumping.modes.rates[: lumping.size - 1]
        scales = lumped.timescales(rates)
        kept = (
            lumped.weights
            @ np.abs(lumping.means @ vectors) ** 2
            / (lumping.full.weights @ np.abs(vectors) ** 2)
        )
        # A mode that flips sign follows from the others in a periodic chain, and is a fast one in any other.
        smooth = lumped.continuous | (1 - rates.real > 0.1 * np.abs(1 - rates))
        held = np.flatnonzero((kept > RESOLVED) & smooth)
        held = held[np.argsort(rates.real[held], kind="stable")][: lumped.size - lumped.classes.max() - 1]
        lasting = np.isfinite(scales[held]) & (lumped.continuous | (scales[held] > 1 / FASTEST_DECAY))
        lasting &= np.cumsum(lasting) <= np.ceil(share * lasting.sum())
        self.modes, self.ranks = held[lasting], np.flatnonzero(lasting)
        self.targets = scales[self.modes]
        self.prices = TIMESCALE_PRICE * (0.02 / (0.02 + np.maximum(1 - kept[self.modes], 0))) ** 0.5

    def __call__(self, setting: np.ndarray) -> Misfit:
        chain, rates, right, misfit = self.measured(setting)
        u = misfit / TIMESCALE_SLACK
        inside = 1 + u**2 / 10 + u**12
        pull = (0.2 + 12 * u**10) / inside  # the cost's derivative, over u
        curvature = np.maximum((0.2 + 132 * u**10) / inside - (pull * u) ** 2, pull)
        cost, weights = float(self.prices @ np.log(inside)), self.prices * curvature / TIMESCALE_SLACK**2
        return Misfit(
            cost, misfit * pull / curvature, weights, lambda: self._slopes(setting, chain, rates, right)
        )

    def measured(self, setting: np.ndarray) -> tuple[Chain, np.ndarray, np.ndarray, np.ndarray]:
        """The setting's chain, its slow rates and vectors, and (k,) log(true / reduced timescale)."""
        chain = self.lumping.reduced(self.family.matrix(setting))
        rates, right = self._slowest(chain, int(self.ranks[-1]) + 1, left=False)
        decay = np.clip(decay_rates(chain.pencil, rates[self.ranks]), 1e-300, 1e300)
        return chain, rates, right, np.log(decay) + np.log(self.targets)

    def _slowest(self, chain: Chain, count: int, left: bool) -> tuple[np.ndarray, np.ndarray]:
        """At least `count` rates and vectors. A conjugate pair is not cut."""
        if chain.size <= FEW_GROUPS and (whole := chain.whole_spectrum) and len(whole[0]) >= count:
            return whole[0], whole[1 + left]
        pencil = replace(chain.pencil, leading="smallest")
        found = leading_modes(pencil, count, self.lumping.seed, "left" if left else "right", widen=not left)
        if len(found.rates) < count:
            raise ConvergenceError("the small chain's eigenvalues are too sensitive to fit")
        return found.rates, found.vectors

    def _slopes(self, setting: np.ndarray, chain: Chain, rates: np.ndarray, right: np.ndarray) -> np.ndarray:
        """From δμ = yᵀ δK u / yᵀ W u, for the left and right eigenvectors y and u."""
        weights, left = chain.weights[:, None], right
        if not chain.pencil.hermitian:
            left = self._slowest(chain, len(rates), left=True)[1] / weights
        left, right = (each / np.abs(each * weights**0.5).max(axis=0) for each in (left, right))
        duals = left @ np.linalg.pinv(right.T @ (weights * left), rcond=1e-10)
        rates = rates[self.ranks, None]
        slopes = self.family.slopes(setting, duals[:, self.ranks], right[:, self.ranks])
        slopes[:, -1] *= chain.size <= FEW_GROUPS  # timescales alone say nothing of the current
        with np.errstate(divide="ignore", invalid="ignore"):
            of_decay = slopes if chain.continuous else slopes / (1 - rates)
            return np.nan_to_num(of_decay.real / decay_rates(chain.pencil, rates), posinf=0, neginf=0)


class JointDistributions:
    """The Chapman–Kolmogorov distances. Their `NORM`-norm over the times stands in for the largest.

    Where the trajectories contradict the full chain, they are followed.
    """

    def __init__(self, lumping: Lumping, family: FluxScaling) -> None:
        test, self.family = lumping.test, family
        moving = np.abs(test.joint - test.joint[-1]).sum(axis=(1, 2)) > 1e-4
        useful = np.flatnonzero(np.r_[True, moving[:-1]])
        spaced = np.geomspace(test.times[0], test.times[useful[-1]], MOST_TIMES)
        chosen = np.unique(useful[np.searchsorted(test.times[useful], spaced * (1 - 1e-9))])
        self.start, self.times, self.joint = test.start, test.times[chosen], test.joint[chosen]
        self.memory = 0.0
        """The largest total variation by which the trajectories contradict the full chain."""
        if lumping.runs and not family.continuous:
            correction = memory(lumping, self.times, self.joint)
            self.joint, self.memory = (
                self.joint + correction,
                float(np.abs(correction).sum(axis=(1, 2)).max() / 2),
            )

    def __call__(self, setting: np.ndarray) -> Misfit:
        gaps = self._gaps(setting[None])[0]
        distances = np.abs(gaps).sum(axis=(1, 2), keepdims=True) / 2 + 1e-15
        cost = float((distances**NORM).sum() ** (1 / NORM))
        weights = (distances / cost) ** (NORM - 1) / 2 / (np.abs(gaps) + 0.2 * distances / gaps[0].size)

        def slopes() -> np.ndarray:
            nudged = self._gaps(setting + NUDGE * np.eye(len(setting)))
            return (nudged - gaps).reshape(len(setting), -1).T / NUDGE

        return Misfit(cost, gaps.ravel(), weights.ravel(), slopes)

    def _gaps(self, settings: np.ndarray) -> np.ndarray:
        """(s, T, m, m)."""
        family = self.family
        moved = powers(family.generators(settings), np.eye(family.size), self.times, family.continuous)
        return (self.start[:, None] * moved - self.joint[:, None]).swapaxes(0, 1)


class Fates:
    """From the groups that are only passed through: the chance of entering each basin, and the time it takes.

    These are the groups' plain averages over their states, since their stationary masses mean nothing.
    """

    def __init__(self, lumping: Lumping, family: FluxScaling, descent: Descent) -> None:
        self.family, self.passing, self.basins = family, descent.passing, descent.basins
        members = indicator(lumping.labels).T[self.passing]
        sizes = members.sum(axis=1)
        true = members @ np.c_[descent.fates, descent.times] / sizes[:, None]
        places = np.c_[true[:, :-1], true[:, -1] / true[:, -1].max()]
        sources = (
            indicator(clustered(places, sizes, MOST_SOURCES, lumping.seed, starts=1)).toarray().T * sizes
        )
        self.sources = sources / sources.sum(axis=1, keepdims=True)
        self.true = self.sources @ true
        prices = np.r_[np.full(self.basins.shape[1], FATE_PRICE), TRANSIT_PRICE]
        self.prices = np.outer(sources.sum(axis=1) / lumping.full.size, prices).ravel()

    def __call__(self, setting: np.ndarray) -> Misfit:
        passing, rows = self.passing, self.family.generators(setting[None])[0][self.passing]
        visits = np.linalg.inv(-rows[:, passing])
        values = np.c_[self.basins, np.zeros(len(passing))]
        values[passing] = visits @ np.c_[rows @ self.basins, np.ones(len(rows))]
        found = self.sources @ values[passing]
        units = np.c_[np.ones(found[:, :-1].shape), found[:, -1]]
        gaps = np.c_[(found - self.true)[:, :-1], np.log(np.abs(found[:, -1] / self.true[:, -1]))].ravel()
        sizes = np.hypot(gaps, 0.01)

        def slopes() -> np.ndarray:
            left = np.zeros((len(passing), len(found)))
            left[passing] = (self.sources @ visits / self.family.weights[passing]).T
            pairs = np.repeat(left, values.shape[1], axis=1), np.tile(values, len(found))
            return -self.family.slopes(setting, *pairs) / units.reshape(-1, 1)

        return Misfit(float(self.prices @ (sizes - 0.01)), gaps, self.prices / sizes, slopes)
