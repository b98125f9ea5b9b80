"""A small chain followed over many decades of time, with the gradient by its rates.

The steps double in length after every four, so T units of time cost about 4 log T of them. The gradient is
that of the adjoint method, also called reverse-mode differentiation: the same steps are taken backwards,
transposed, and each adds the product of what went in and what came back.

With few groups a step is a dense power of the matrix, found by squaring, and is exact. With many it is a
step of Crank and Nicolson's scheme, at one sparse factorisation for each length. That scheme does not damp
fast modes in a long step, but the shorter steps before it have removed them. It is right to about 0.3%,
unless lasting modes oscillate, as in a periodic chain.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.factor.laplacian import factorise
from coarsegrain.linalg.factor.ordering import Sparsity
from coarsegrain.markov.powers import make_stochastic

STEPS_A_LEVEL = 4
"""A power of 2. With half as many, the sparse steps are off by over 1%, and a fit misses the worst time."""
HIDDEN_SQUARINGS = 10
"""In continuous time the shortest dense step is squared up from an Euler step this many halvings shorter.
Each costs a product; with few, that step is inexact, and fails once a fit raises the fastest rate."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """Steps whose lengths are `unit` · 2^level."""

    unit: float
    continuous: bool
    levels: list[int]
    times: np.ndarray
    """The time after each step."""

    @classmethod
    def covering(cls, first: float, last: float, fastest_rate: float, continuous: bool) -> Self:
        """Steps that land on `first`, a power of 2, and go on to `last` at least."""
        unit = 1.0
        if continuous:
            unit = 2.0 ** math.floor(math.log2(min(first / 2 / STEPS_A_LEVEL, 1 / fastest_rate)))
        doublings = max(math.ceil(math.log2(last / unit / STEPS_A_LEVEL)), 1)
        levels = np.repeat([0, *range(doublings)], STEPS_A_LEVEL)
        return cls(unit, continuous, levels.tolist(), unit * np.cumsum(2.0**levels))

    def shared_with(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps that end at one of the increasing `times`, and the places of those times.

        Of the longer steps only every second counts, which is often enough to find the worst time.
        """
        _, steps, places = np.intersect1d(self.times, times, return_indices=True)
        kept = (steps < 2 * STEPS_A_LEVEL) | (steps % 2 == 1)
        return steps[kept], places[kept]


class Stepper(ABC):
    """The chain with `rates` (e,) on the links from `sources` to `targets`, under a schedule."""

    def __init__(self, schedule: Schedule, sources: np.ndarray, targets: np.ndarray) -> None:
        self.schedule, self.sources, self.targets = schedule, sources, targets

    def followed(
        self, signals: np.ndarray, steps: np.ndarray, forward: bool
    ) -> tuple[np.ndarray, Callable[[np.ndarray], None]]:
        """Pᵗ `signals` (m, k) after each of the increasing `steps`; with `forward`, (Pᵗ)ᵀ `signals`.

        Returns:
            The images (T, m, k), and a function that takes a cost's gradient by those images and adds the
            consequence to `gradient()`.
        """
        levels, images, inputs = self.schedule.levels[: steps[-1] + 1], [], []
        for level in levels:
            signals, kept = self._step(level, signals, forward)
            images.append(signals)
            inputs.append(kept)

        def pull_back(slopes: np.ndarray) -> None:
            by_step, adjoint = dict(zip(steps.tolist(), slopes, strict=True)), np.zeros(signals.shape)
            for step in reversed(range(len(levels))):
                if step in by_step:
                    adjoint = adjoint + by_step[step]
                adjoint, kept = self._step(levels[step], adjoint, not forward)
                left, right = (inputs[step], kept) if forward else (kept, inputs[step])
                self._add(levels[step], left, right)

        return np.array([images[step] for step in steps]), pull_back

    @abstractmethod
    def gradient(self) -> np.ndarray:
        """(e,) by the rates, of all the costs that were pulled back."""

    @abstractmethod
    def _step(self, level: int, signals: np.ndarray, forward: bool) -> tuple[np.ndarray, np.ndarray]:
        """The image of the signals, and what `_add` needs to know of them."""

    @abstractmethod
    def _add(self, level: int, left: np.ndarray, right: np.ndarray) -> None:
        """Add the gradient of leftᵀ S right, for the step S of this level."""


class DenseStepper(Stepper):
    def __init__(
        self, schedule: Schedule, sources: np.ndarray, targets: np.ndarray, generator: np.ndarray
    ) -> None:
        """`generator` (m, m) is Q, or P − I."""
        super().__init__(schedule, sources, targets)
        self.hidden = HIDDEN_SQUARINGS if schedule.continuous else 0
        self.shortest = schedule.unit / 2**self.hidden
        self.squares = np.empty((self.hidden + schedule.levels[-1] + 1, *generator.shape))
        for index, square in enumerate(self.squares):
            if index:
                np.matmul(self.squares[index - 1], self.squares[index - 1], out=square)
            else:
                np.multiply(generator, self.shortest, out=square)
            make_stochastic(square)
        self.slopes = np.zeros(self.squares.shape)

    def gradient(self) -> np.ndarray:
        total = self.slopes[-1]
        for square, slope in zip(self.squares[-2::-1], self.slopes[-2::-1], strict=True):
            # Rows keep their sums, so a constant on a row means nothing. It would grow, and drown the rest.
            total = total - total.diagonal()[:, None]
            total = slope + total @ square.T + square.T @ total
        return self.shortest * (total[self.sources, self.targets] - total[self.sources, self.sources])

    def _step(self, level: int, signals: np.ndarray, forward: bool) -> tuple[np.ndarray, np.ndarray]:
        square = self.squares[self.hidden + level]
        return (square.T if forward else square) @ signals, signals

    def _add(self, level: int, left: np.ndarray, right: np.ndarray) -> None:
        self.slopes[self.hidden + level] += left @ right.T


class SparseStepper(Stepper):
    """A step of length h is (I + θ A)⁻¹ (I − (h − θ) A), for A = I − P or −Q.

    θ is h / 2; in discrete time it is (h − 1) / 2, which makes a single step exact.
    """

    def __init__(
        self,
        schedule: Schedule,
        sources: np.ndarray,
        targets: np.ndarray,
        laplacian: sp.csr_array,
        sparsity: Sparsity,
    ) -> None:
        """`laplacian` (m, m) is A, and `sparsity` that of its pattern."""
        super().__init__(schedule, sources, targets)
        self.laplacian, self.total = laplacian, np.zeros(len(sources))
        self.lengths = schedule.unit * 2.0 ** np.arange(schedule.levels[-1] + 1)
        self.implicit = self.lengths / 2 if schedule.continuous else (self.lengths - 1) / 2
        self.factors = {
            level: factorise(laplacian, np.full(laplacian.shape[0], 1 / theta), sparsity=sparsity)
            for level, theta in enumerate(self.implicit)
            if theta
        }

    def gradient(self) -> np.ndarray:
        return self.total

    def _step(self, level: int, signals: np.ndarray, forward: bool) -> tuple[np.ndarray, np.ndarray]:
        length, theta = self.lengths[level], self.implicit[level]
        if not theta:
            return signals - (self.laplacian.T if forward else self.laplacian) @ signals, signals
        solved = np.ascontiguousarray(self.factors[level].solve(signals / theta, transpose=forward))
        return signals + length / theta * (solved - signals), solved

    def _add(self, level: int, left: np.ndarray, right: np.ndarray) -> None:
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        _add_along_links(self.sources, self.targets, left, right, self.lengths[level], self.total)


@kernel(fastmath=True)
def _add_along_links(sources, targets, left, right, factor, totals):  # type: ignore[no-untyped-def]
    for link in range(len(sources)):
        source, target, total = sources[link], targets[link], 0.0
        for column in range(left.shape[1]):
            total += left[source, column] * (right[target, column] - right[source, column])
        totals[link] += factor * total
