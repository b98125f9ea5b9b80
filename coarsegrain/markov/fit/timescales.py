"""The aim of a fit to keep the slow timescales.

Each slow mode that the groups can hold is paired with the small chain's mode of the same rank. The gradient
of a rate μ is that of first-order perturbation theory: δμ = yᵀ δA u, for its left and right eigenvectors with
yᵀ u = 1.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from coarsegrain._util.errors import ConvergenceError
from coarsegrain.markov.chain import decay_rates
from coarsegrain.markov.fit.trial import Misfit, Trial
from coarsegrain.markov.lumping import Lumping, leading_modes

RESOLVED = 0.5
"""A mode is fitted if group averages keep this share of its squared norm. With less, the small chain's mode
of that rank is another one."""
BLURRED = 0.02
"""A mode counts for less the more than this share of it is lost: at ten times as much, a third. With a much
larger share, modes that the groups hardly hold would pull as hard as the others. With a much smaller one,
hardly any would count."""
FASTEST_DECAY = 3.0
"""A mode that a single step shrinks by more than e to this power has no timescale worth fitting."""
FLIPPING = 0.1
"""A mode whose λ lies within this cosine of the imaginary axis, or left of it, flips from step to step. It
follows from the others in a periodic chain, and is a fast one in any other."""
PRICE, REACH = 60.0, 5.0
"""A relative error e beyond the slack costs price · r · log(1 + e / r), where r is reach · slack. So a
timescale is held if it can be, and let go if that would cost the other aims dearly. At half the price those
of a driven chain end over 1% off; at a far higher price or reach, it gives up its joint distributions for
them."""
FLATNESS = 6
"""An even power, with which the cost rises within the slack. At 2 a timescale is held to the last digit, at
the cost of the joint distributions; far higher, the cost has a kink."""
SHARP = 1e-10
"""LAPACK gives five digits of a rate that, over its condition number, is this share of the fastest."""


@dataclass(frozen=True, eq=False)
class _Modes:
    rates: np.ndarray
    """(k,) slowest first."""
    right: np.ndarray
    """(m, k)."""
    duals: np.ndarray
    """(m, k) left vectors, with dualsᵀ right = I."""


class Timescales:
    def __init__(self, lumping: Lumping) -> None:
        self.lumping, lumped = lumping, lumping.lumped
        vectors, rates = lumping.modes.vectors[:, : lumping.size - 1], lumping.modes.rates[: lumping.size - 1]
        scales = lumped.timescales(rates)
        # A mode that lives on the states in transit tells their drift, and not how long anything lasts.
        holding = lumped.weights * ~lumping.descent.passing if lumping.descent else lumped.weights
        kept = holding @ np.abs(lumping.means @ vectors) ** 2
        kept /= lumping.full.weights @ np.abs(vectors) ** 2
        is_smooth = lumped.continuous | (1 - rates.real > FLIPPING * np.abs(1 - rates))
        self.closed = int(lumped.classes.max()) + 1
        held = np.flatnonzero((kept > RESOLVED) & is_smooth)
        held = held[np.argsort(rates.real[held], kind="stable")][: lumped.size - self.closed]
        lasting = np.isfinite(scales[held]) & (lumped.continuous | (scales[held] > 1 / FASTEST_DECAY))
        self.modes, self.ranks = held[lasting], np.flatnonzero(lasting)
        """(k,) each: the fitted modes' places among the full chain's, and among the small chain's."""
        self.wanted = scales[self.modes]
        self.prices = PRICE * np.sqrt(BLURRED / (BLURRED + np.maximum(1 - kept[self.modes], 0)))
        self.prices /= 1 + self.ranks / 3

    def misfit(self, trial: Trial, slack: float) -> Misfit:
        """Errors within about `slack` cost next to nothing."""
        modes = self._slowest(trial)
        rates, decay = modes.rates[self.ranks], self._decay(modes)
        errors = np.log(decay * self.wanted)
        lengths = (errors**FLATNESS + slack**FLATNESS) ** (1 / FLATNESS)
        gaps, signs, reach = lengths - slack, (errors / lengths) ** (FLATNESS - 1), REACH * slack

        def add_gradient(factor: float) -> None:
            slopes = factor * self.prices * signs / (1 + gaps / reach) / decay
            if not trial.family.continuous:  # the decay is −Re log(1 − μ)
                slopes = slopes / np.where(rates == 1, np.inf, 1 - rates)
            trial.add_slopes(slopes * modes.duals[:, self.ranks], modes.right[:, self.ranks])

        return Misfit(float(reach * self.prices @ np.log1p(gaps / reach)), add_gradient)

    def errors(self, trial: Trial) -> np.ndarray:
        """(k,) the relative errors of the small chain's timescales."""
        return 1 / (self._decay(self._slowest(trial)) * self.wanted) - 1 if len(self.modes) else np.empty(0)

    def _decay(self, modes: _Modes) -> np.ndarray:
        return np.clip(decay_rates(self.lumping.full.pencil, modes.rates[self.ranks]), 1e-150, 1e150)

    def _slowest(self, trial: Trial) -> _Modes:
        count = int(self.ranks[-1]) + 1
        if trial.is_dense and (modes := self._by_lapack(trial, count)):
            return modes
        return self._by_eigensolver(trial, count)

    def _by_lapack(self, trial: Trial, count: int) -> _Modes | None:
        """None where that cannot resolve the rates, since they lie decades apart or are sensitive."""
        roots = np.sqrt(trial.family.weights)[:, None]
        balanced = -trial.generator * roots / roots.T
        if trial.lumped.pencil.hermitian:
            ranks = self.closed, self.closed + count - 1
            rates, right = scipy.linalg.eigh(balanced, subset_by_index=ranks, check_finite=False)
            left = right
        else:
            rates, left, right = scipy.linalg.eig(balanced, left=True, check_finite=False)
            kept = np.argsort(rates.real, kind="stable")[self.closed :][:count]
            rates, left, right = rates[kept], left[:, kept].conj(), right[:, kept]
        overlaps = (left * right).sum(axis=0)
        if not np.all(rates.real * np.abs(overlaps) > SHARP * balanced.diagonal().max()):
            return None
        return _Modes(rates, right / roots, left * roots / overlaps)

    def _by_eigensolver(self, trial: Trial, count: int) -> _Modes:
        weights, seed = trial.family.weights[:, None], self.lumping.seed
        pencil = replace(trial.lumped.like(-trial.laplacian, trial.family.weights).pencil, leading="smallest")
        found = leading_modes(pencil, count, seed, widen=not pencil.hermitian)
        right = left = found.vectors
        if not pencil.hermitian and len(found.rates):
            left = leading_modes(pencil, len(found.rates), seed, "left").vectors / weights
        if min(right.shape[1], left.shape[1]) < count:
            raise ConvergenceError("the small chain's eigenvalues are too sensitive to fit")
        left, right = (each / np.abs(each * weights**0.5).max(axis=0) for each in (left, right))
        duals = weights * left @ np.linalg.pinv(right.T @ (weights * left), rcond=SHARP)
        return _Modes(found.rates, right, duals)
