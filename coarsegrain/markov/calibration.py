"""Least squares for the flux between groups: the slow timescales, and where each group goes."""

from dataclasses import dataclass, replace

import numpy as np

from coarsegrain.core.data import Reduction
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection
from coarsegrain.markov.chain import Chain, decay_rates
from coarsegrain.markov.chapman_kolmogorov import ChapmanKolmogorovTest
from coarsegrain.markov.flux_scaling import FluxScaling
from coarsegrain.markov.propagation import powers

RESOLVED = 0.5
"""A mode is fitted if group averages keep this share of its squared norm."""
FASTEST_DECAY = 3.0
"""A mode that a single step all but erases has no timescale worth fitting."""
CURRENT_PRICE = 0.01
"""Keeps the net current, which lumping gets right, unless changing it buys a real gain."""
LONGEST_STEP = 1.0
NUDGE = 1e-6
CHEAP_SIZE = 100
THOROUGH, BRIEF = (30, 8, 1e-9), (7, 2, 1e-3)
"""Rounds, tries in a round, and the misfit that is enough: up to `CHEAP_SIZE` groups, and beyond."""


@dataclass(frozen=True, eq=False)
class Point:
    """A setting, with the timescales of its chain."""

    setting: np.ndarray
    chain: Chain
    rates: np.ndarray
    vectors: np.ndarray
    misfit: np.ndarray
    """(k,) log(true timescale / reduced timescale)."""


@dataclass(frozen=True, eq=False)
class Objective:
    """What a fit minimises."""

    stress: np.ndarray
    """(k,) the weight of each timescale's misfit."""
    slack: float = 0.0
    """A misfit is free up to here."""
    emphasis: np.ndarray | None = None
    """The weights of the joint distributions' entries, if those count."""

    def cost(self, misfit: np.ndarray, departures: np.ndarray) -> float:
        excess = self.stress * np.maximum(np.abs(misfit) - self.slack, 0)
        return float(excess @ excess + departures @ departures)


class Fit:
    """Levenberg–Marquardt steps on the settings of `FluxScaling`."""

    def __init__(self, lumped: Reduction, forecast: ChapmanKolmogorovTest, exchanges: FluxScaling) -> None:
        self.lumped, self.forecast, self.exchanges = lumped, forecast, exchanges
        chain = exchanges.lumped
        scales, weights = forecast.timescales, lumped.system.weights
        vectors = forecast.modes.vectors[:, : len(scales)]
        kept = chain.weights @ np.abs(lumped.projector.L @ vectors) ** 2 / (weights @ np.abs(vectors) ** 2)
        rates = forecast.modes.rates[: len(scales)]
        # A mode that flips sign follows from the others in a periodic chain, and is a fast one in any other.
        smooth = chain.continuous | (1 - rates.real > 0.1 * np.abs(1 - rates))
        held = np.flatnonzero((kept > RESOLVED) & smooth)
        held = held[np.argsort(rates.real[held], kind="stable")][: chain.size - chain.classes.max() - 1]
        lasting = np.isfinite(scales[held]) & (chain.continuous | (scales[held] > 1 / FASTEST_DECAY))
        self.modes, self.ranks = held[lasting], np.flatnonzero(lasting)
        self.targets = 1 / scales[self.modes]
        self.trust = 0.02 / (0.02 + np.maximum(1 - kept[self.modes], 0))

    def at(self, setting: np.ndarray) -> Point:
        chain = Chain.reduced(self.lumped, self.exchanges.matrix(setting))
        if not len(self.modes):
            return Point(setting, chain, np.empty(0), np.empty((chain.size, 0)), np.empty(0))
        found = find_modes(
            replace(chain.pencil, leading="smallest"),
            Selection(int(self.ranks[-1]) + 1),
            seed=self.lumped.seed,
        )
        decay = np.clip(decay_rates(chain.pencil, found.rates[self.ranks]), 1e-300, 1e300)
        return Point(setting, chain, found.rates, found.vectors, np.log(decay) - np.log(self.targets))

    def improved(self, point: Point, goal: Objective) -> Point:
        rounds, tries, enough = THOROUGH if self.exchanges.size <= CHEAP_SIZE else BRIEF
        damping, departures = 1e-3, self._departures(point.setting[None], goal)[0]
        for _ in range(rounds):
            if (cost := goal.cost(point.misfit, departures)) < enough**2:
                break
            slopes, responses = self._timescale_slopes(point), np.empty((0, len(point.setting)))
            if (directions := self.exchanges.directions(point.setting)) is not None:
                slopes = slopes @ directions
            if goal.emphasis is None:
                slopes[:, -1] = 0  # timescales alone say nothing of how fast the current should turn
            else:
                nudges = NUDGE * (np.eye(len(point.setting)) if directions is None else directions.T)
                nudged = self._departures(point.setting + nudges, goal)
                responses = (nudged - departures).T / NUDGE
            for _ in range(tries):
                step = _step(goal, point.misfit, slopes, departures, responses, damping * min(cost**0.5, 1))
                step = step if directions is None else directions @ step
                trial = self.at(self.exchanges.feasible(point.setting + step))
                moved = self._departures(trial.setting[None], goal)[0]
                if (gain := 1 - goal.cost(trial.misfit, moved) / cost) > 0:
                    point, departures, damping = trial, moved, damping / 5
                    break
                damping *= 8 ** (THOROUGH[1] / tries)
            if not gain > 1e-3:
                break
        return point

    def emphasis(self, point: Point | None = None) -> np.ndarray:
        """Weights under which squares stand in for the worst total variation: around `point`, or by mass."""
        if point is None:
            return (np.outer(self.forecast.start, self.forecast.start) + 1e-6) ** -0.25
        gaps = np.abs(self._departures(point.setting[None], Objective(self.trust, 0, np.ones(1))))
        gaps = gaps[0, :-1].reshape(-1, self.exchanges.size, self.exchanges.size)
        totals = gaps.sum(axis=(1, 2), keepdims=True) + 1e-12
        return totals / totals.max() * np.sqrt(totals / (gaps + 0.1 * totals / gaps[0].size))

    def _departures(self, settings: np.ndarray, goal: Objective) -> np.ndarray:
        """(s, r) weighted differences from the full chain's joint distributions at the checked times."""
        if goal.emphasis is None:
            return np.empty((len(settings), 0))
        forecast, exchanges = self.forecast, self.exchanges
        times, identity = np.unique(forecast.checked), np.eye(exchanges.size)
        moved = powers(exchanges.dense_links(settings), identity, forecast.times[times], exchanges.continuous)
        departures = (forecast.start[:, None] * moved - forecast.joint[times, None]).swapaxes(0, 1)
        return np.c_[(goal.emphasis * departures).reshape(len(settings), -1), CURRENT_PRICE * settings[:, -1]]

    def _timescale_slopes(self, point: Point) -> np.ndarray:
        """(k, p + 1) derivatives of the misfit, from δμ = yᵀ δK u / yᵀ W u."""
        if not len(self.modes):
            return np.empty((0, self.exchanges.count))
        chain, right = point.chain, point.vectors
        weights, left = chain.weights[:, None], right
        if not chain.pencil.hermitian:
            wanted = Selection(len(point.rates), side="left", widen=False)
            pencil = replace(chain.pencil, leading="smallest")
            left = find_modes(pencil, wanted, seed=self.lumped.seed).vectors / weights
        left = left / np.abs(left * weights**0.5).max(axis=0)
        right = right / np.abs(right * weights**0.5).max(axis=0)
        duals = left @ np.linalg.pinv(right.T @ (weights * left), rcond=1e-10)
        rates = point.rates[self.ranks, None]
        slopes = self.exchanges.slopes(point.setting, duals[:, self.ranks], right[:, self.ranks])
        with np.errstate(divide="ignore", invalid="ignore"):
            of_decay = slopes if chain.continuous else slopes / (1 - rates)
            slopes = of_decay.real / decay_rates(chain.pencil, rates)
        return np.nan_to_num(slopes, posinf=0, neginf=0)


def _step(
    goal: Objective,
    misfit: np.ndarray,
    slopes: np.ndarray,
    departures: np.ndarray,
    responses: np.ndarray,
    damping: float,
) -> np.ndarray:
    """The damped step of the linearised problem. A timescale counts once it leaves its slack."""
    # Damping each pair by its influence moves all pairs across a barrier alike, whatever their flux.
    influence = np.minimum(goal.stress, 1) @ np.abs(slopes) + np.abs(responses).sum(axis=0)
    scale = (influence + 1e-9 * influence.max() + 1e-300) ** -0.5
    expected = misfit
    for _ in range(6):
        outside, sides = np.abs(expected) >= goal.slack, np.sign(expected)
        stress = goal.stress * outside
        rows = np.vstack([stress[:, None] * slopes, responses]) * scale
        wanted = -np.r_[stress * (misfit - sides * goal.slack), departures]
        wide = len(rows) < len(scale)
        gram = rows @ rows.T if wide else rows.T @ rows
        gram += (damping + 1e-14 * np.trace(gram)) * np.eye(len(gram))
        step = scale * (
            rows.T @ np.linalg.solve(gram, wanted) if wide else np.linalg.solve(gram, rows.T @ wanted)
        )
        expected = misfit + slopes @ step
        same_sides = np.sign(expected) * (np.abs(expected) >= goal.slack) == sides * outside
        if not goal.slack or same_sides.all():
            break
    return np.clip(step, -LONGEST_STEP, LONGEST_STEP)
