"""A chain with its groups, and the experiments on the pair that calibration and the verdict share.

Plain *lumping* gives the small chain L P Rᵀ, where R sums over each group and L averages by the weights
(Kemeny and Snell, Finite Markov Chains, 1960, §6.3). It assumes that a walk mixes at once inside its group.
Each experiment runs on the full chain once, when it is first needed, and any small chain can then be held to
it.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import recording
from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection
from coarsegrain.markov import limits
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.chapman_kolmogorov import ChapmanKolmogorovTest, relaxation_time
from coarsegrain.markov.lumpability import EXACT, lumping_defect
from coarsegrain.markov.modes import clustered, real_modes, whitened
from coarsegrain.markov.question import Course, Passages, Question
from coarsegrain.markov.transit import find_transit

MOST_MODES = 20
"""Further modes are seldom resolved by the groups, and the eigen step's time grows with each."""
MOST_BASINS = 12
"""Fates are told apart for this many basins. Each costs a solve, and more are joined."""
AT_REST = 0.01
"""An even start that differs from equilibrium by less probability than this has no course to follow."""


@dataclass(frozen=True, eq=False)
class Descent:
    """Where the states of negligible mass lead. Basins are the sets of groups that hold the walk longer."""

    passing: np.ndarray
    """(m,) True on the groups of such states."""
    basins: np.ndarray
    """(m, b) True on each basin's groups."""
    fates: np.ndarray
    """(n, b) each state's chance of entering the groups of each basin first."""
    times: np.ndarray
    """(n,) the mean time that this takes."""
    destinies: np.ndarray
    """(n, b) the same chance for the basin's core. A state at the edge of a group may well leave it again."""


@dataclass(frozen=True, eq=False)
class Lumping:
    """A chain of n states with its m groups. Each experiment is a property that runs when first read."""

    full: Chain
    labels: np.ndarray
    """(n,) the group of each state, 0..m-1."""
    matrix: sp.csr_array
    """(m, m) L P Rᵀ, or L Q Rᵀ."""
    question: Question
    """The start, the observables and the classes that the user named, if any."""
    known_modes: Eigenpairs | None = None
    """The full chain's modes, if an earlier stage found them."""
    seed: int = 0
    runs: tuple[np.ndarray, ...] = ()
    """The trajectories that the chain was counted from, at `lag` frames a step."""
    lag: int = 1
    _predictions: list["Prediction"] = field(default_factory=list, init=False, repr=False)

    @property
    def size(self) -> int:
        return self.matrix.shape[0]

    @cached_property
    def weights(self) -> np.ndarray:
        return np.bincount(self.labels, self.full.weights)

    @cached_property
    def means(self) -> sp.csr_array:
        """L, (m, n)."""
        return scaled(indicator(self.labels), self.full.weights, 1 / self.weights).T.tocsr()

    @cached_property
    def lumped(self) -> Chain:
        return self.full.like(self.matrix, self.weights)

    @cached_property
    def is_exact(self) -> bool:
        """Whether the walk between the groups is itself a Markov chain, from any start."""
        full = self.full
        if full.pencil.teleportation:
            return self.size in (1, full.size)
        return lumping_defect(scaled(full.stiffness, 1 / full.weights), self.labels) <= EXACT

    @cached_property
    def modes(self) -> Eigenpairs:
        """The leading right modes."""
        modes = self.known_modes
        if modes and modes.selection.count and modes.selection.side == "right":
            return modes
        return leading_modes(self.full.pencil, int(np.clip(self.size - 1, 1, MOST_MODES)), self.seed)

    @property
    def slowest(self) -> float:
        """The slowest timescale, or the mean time to absorption if that is longer."""
        return relaxation_time(self.full, self.modes.rates)

    @cached_property
    def test(self) -> ChapmanKolmogorovTest:
        return ChapmanKolmogorovTest.of(self.full, self.labels, self.lumped, self.modes.rates)

    @cached_property
    def course(self) -> Course | None:
        """None without a question, if an even start is equilibrium, or the states are a trajectory's.

        The states that a trajectory seldom visited are poorly sampled, so an even start there means nothing.
        """
        full, question = self.full, self.question
        if not (question.has_start or question.observables):
            distance = np.abs(question.start - full.weights * ~full.transient).sum() / 2
            if self.runs or distance < AT_REST:
                return None
        return Course.of(full, self.labels, self.means, question, self.test.times[-1], self.test.period)

    @cached_property
    def passages(self) -> Passages | None:
        return Passages.of(self.full, self.labels, self.question)

    def prediction(self, matrix: sp.csr_array) -> "Prediction":
        """What a `matrix` on the groups predicts. It is kept, since the report asks again."""
        for known in self._predictions:
            if known.matrix is matrix:
                return known
        self._predictions.append(Prediction(self, matrix))
        return self._predictions[-1]

    @cached_property
    def descent(self) -> Descent | None:
        """None if no state has a negligible mass. Those of a trajectory are only poorly sampled."""
        if self.runs or (transit := find_transit(self.full, self.modes)) is None:
            return None
        passing = transit.passing_groups(self.labels)
        homes = np.full(self.size, -1)
        homes[~passing] = self.joined(min(transit.lasting + 1, MOST_BASINS), ~passing)
        basins = homes[:, None] == np.arange(homes.max() + 1)
        solve, marks = self.full.solver(~passing[self.labels]), basins[self.labels]
        times = solve(np.ones((self.full.size, 1)))[:, 0]
        fates = self.full.on_entry(solve, marks)
        return Descent(passing, basins, fates, times, transit.on_entry(fates))

    def joined(self, count: int, groups: np.ndarray) -> np.ndarray:
        """Labels that join the `groups` (a mask) into at most `count` sets, by the slowest modes."""
        shares = self.weights[groups] / self.weights[groups].sum()
        if len(shares) <= count:
            return np.arange(len(shares))
        points = (self.means @ real_modes(self.modes, self.full.weights, count - 1)[0])[groups]
        return clustered(whitened(points, shares), shares, count, self.seed)


@dataclass(frozen=True, eq=False)
class Prediction:
    """A small chain's side of each experiment of the `lumping`."""

    lumping: Lumping
    matrix: sp.csr_array
    """(m, m) P̃ or Q̃."""

    @cached_property
    def chain(self) -> Chain:
        lumping = self.lumping
        if self.matrix is lumping.matrix:
            return lumping.lumped
        return lumping.full.like(self.matrix, lumping.weights)

    @cached_property
    def joint(self) -> np.ndarray:
        """(T, m, b), beside `test.joint`."""
        return self.lumping.test.joint_of(self.chain)

    @cached_property
    def shares(self) -> np.ndarray:
        """(T, m), beside `course.shares`."""
        assert self.lumping.course
        return self.lumping.course.shares_of(self.chain)

    @cached_property
    def passage_times(self) -> np.ndarray:
        """(k,), beside `passages.times`."""
        assert self.lumping.passages
        return self.lumping.passages.times_of(self.chain)

    @property
    def error(self) -> float:
        """The Chapman–Kolmogorov error: the worst distance over all times."""
        return float(self.lumping.test.distances(self.joint).max())

    @property
    def worst_figure(self) -> float:
        """The verdict's measure: the largest error of the experiments, each over its limit for Faithful."""
        lumping, figures = self.lumping, [self.error / limits.MISPLACED[0]]
        if course := lumping.course:
            figures.append(
                course.distances(self.shares).max() / limits.of_course(lumping.question.has_start)[0]
            )
            figures.append(course.value_errors(self.shares).max(initial=0) / limits.OBSERVABLE[0])
        if passages := lumping.passages:
            figures.append(passages.errors(self.passage_times).max() / limits.NAMED_PASSAGE[0])
        return float(np.max(figures))


def leading_modes(
    pencil: Pencil, count: int, seed: int, side: Literal["right", "left"] = "right", widen: bool = False
) -> Eigenpairs:
    """`count` non-trivial eigenpairs, found without the solver's notes, since the user did not ask for them.

    With `widen` there may be more, so that no eigenspace or conjugate pair is cut.
    """
    with recording():
        return find_modes(pencil, Selection(count, side=side, widen=widen), seed=seed)
