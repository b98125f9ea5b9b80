"""Least squares for the flux between groups: the slow timescales, and where each group goes."""

from dataclasses import dataclass

import numpy as np

from coarsegrain.core.data import Reduction, Selection
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.forecast import Forecast
from coarsegrain.markov.propagation import powers
from coarsegrain.reduce.exchange import Exchanges
from coarsegrain.spectrum import find_modes

RESOLVED = 0.5
"""A mode is fitted if group averages keep this share of its squared norm."""
FASTEST_DECAY = 3.0
"""A mode that a single step all but erases has no timescale worth fitting."""
LONGEST_STEP = 1.0
NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Point:
    """A setting, with the timescales of its chain."""

    setting: np.ndarray
    chain: Chain
    rates: np.ndarray
    vectors: np.ndarray
    misfit: np.ndarray
    """(k,) log(true timescale / reduced timescale)."""


class Fit:
    """Levenberg–Marquardt steps on the settings of `Exchanges`."""

    def __init__(self, lumped: Reduction, forecast: Forecast) -> None:
        self.lumped, self.forecast = lumped, forecast
        chain = Chain.reduced(lumped, lumped.lumped)
        self.exchanges = Exchanges(chain)
        scales, weights = forecast.timescales, lumped.system.weights
        vectors = forecast.modes.vectors[:, : len(scales)]
        kept = chain.weights @ np.abs(lumped.projector.L @ vectors) ** 2 / (weights @ np.abs(vectors) ** 2)
        lasting = np.isfinite(scales) & (chain.continuous | (scales > 1 / FASTEST_DECAY))
        room = chain.size - chain.classes.max() - 1
        periodic = np.count_nonzero((kept > RESOLVED) & np.isinf(scales))
        self.modes = np.flatnonzero(lasting & (kept > RESOLVED))[: max(room - periodic, 0)]
        self.ranks = periodic + np.arange(len(self.modes))
        self.targets = 1 / scales[self.modes]
        self.trust = 0.02 / (0.02 + np.maximum(1 - kept[self.modes], 0))

    def start(self) -> Point:
        return self.at(np.zeros(self.exchanges.count))

    def at(self, setting: np.ndarray) -> Point:
        chain = Chain.reduced(self.lumped, self.exchanges.matrix(setting))
        if not len(self.modes):
            return Point(setting, chain, np.empty(0), np.empty((chain.size, 0)), np.empty(0))
        found = find_modes(chain.pencil, Selection(int(self.ranks[-1]) + 1), seed=self.lumped.seed)
        decay = np.clip(chain.decay_rates(found.rates[self.ranks]), 1e-300, 1e300)
        return Point(setting, chain, found.rates, found.vectors, np.log(decay) - np.log(self.targets))

    def improved(self, point: Point, stress: float | None, rounds: int) -> Point:
        """Fit the timescales alone, or with `stress` on them beside the joint distributions."""
        residuals, damping = self._residuals(point, stress), 1e-3
        for _ in range(rounds):
            if np.abs(residuals).max(initial=0) < 1e-9:
                break
            jacobian = self._jacobian(point, stress)
            # Scaling by each pair's influence moves all pairs across a barrier alike, whatever their flux.
            influence = np.abs(jacobian).sum(axis=0)
            scale = (influence + 1e-9 * influence.max() + 1e-300) ** -0.5
            left, values, right = np.linalg.svd(jacobian * scale, full_matrices=False)
            for _ in range(8):
                gains = values / (values**2 + damping * min(np.linalg.norm(residuals), 1))
                step = -scale * (right.T @ (gains * (left.T @ residuals)))
                step = np.clip(step, -LONGEST_STEP, LONGEST_STEP)
                trial = self.at(self.exchanges.feasible(point.setting + step))
                found = self._residuals(trial, stress)
                if (gain := 1 - (found @ found) / (residuals @ residuals)) > 0:
                    point, residuals, damping = trial, found, damping / 5
                    break
                damping *= 8
            if not gain > 1e-3:
                break
        return point

    def _residuals(self, point: Point, stress: float | None) -> np.ndarray:
        if stress is None:
            return self.trust * point.misfit
        return np.r_[stress * self.trust * point.misfit, self._departures(point.setting[None])[0]]

    def _jacobian(self, point: Point, stress: float | None) -> np.ndarray:
        slopes = self.trust[:, None] * self._timescale_slopes(point)
        if stress is None:
            slopes[:, -1] = 0  # timescales alone say nothing of how fast the current should turn
            return slopes
        nudged = self._departures(point.setting + NUDGE * np.eye(len(point.setting) + 1, len(point.setting)))
        return np.vstack([stress * slopes, (nudged[:-1] - nudged[-1]).T / NUDGE])

    def _departures(self, settings: np.ndarray) -> np.ndarray:
        """(s, r) from the full chain's joint distributions, each over the root of its pair's mass."""
        forecast, exchanges = self.forecast, self.exchanges
        times = np.unique(forecast.checked)
        identity = np.eye(exchanges.size)
        moved = powers(exchanges.dense_links(settings), identity, forecast.times[times], exchanges.continuous)
        start = forecast.start
        departures = start[:, None] * moved - forecast.joint[times, None]
        departures /= (np.outer(start, start) + 1e-6) ** 0.25
        return departures.transpose(1, 0, 2, 3).reshape(len(settings), -1)

    def _timescale_slopes(self, point: Point) -> np.ndarray:
        """(k, p + 1) derivatives of the misfit, from δμ = yᵀ δK u / yᵀ W u."""
        if not len(self.modes):
            return np.empty((0, self.exchanges.count))
        chain, right = point.chain, point.vectors
        weights, left = chain.weights[:, None], right
        if not chain.pencil.hermitian:
            wanted = Selection(len(point.rates), side="left", widen=False)
            left = find_modes(chain.pencil, wanted, seed=self.lumped.seed).vectors / weights
        left = left / np.abs(left * weights**0.5).max(axis=0)
        right = right / np.abs(right * weights**0.5).max(axis=0)
        duals = left @ np.linalg.pinv(right.T @ (weights * left), rcond=1e-10)
        rates = point.rates[self.ranks, None]
        slopes = self.exchanges.slopes(point.setting, duals[:, self.ranks], right[:, self.ranks])
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = (slopes if chain.continuous else slopes / (1 - rates)).real / chain.decay_rates(rates)
        return np.nan_to_num(slopes, posinf=0, neginf=0)
