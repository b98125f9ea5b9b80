"""A chain with its groups, and what calibration and the report both need to know of the pair."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import recording
from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection
from coarsegrain.markov.chain import Chain
from coarsegrain.markov.chapman_kolmogorov import ChapmanKolmogorovTest
from coarsegrain.markov.lumpability import EXACT, lumping_defect
from coarsegrain.markov.modes import clustered, real_modes, whitened
from coarsegrain.markov.transit import find_transit

MOST_MODES = 20
MOST_BASINS = 12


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
    """n counts states and m groups."""

    full: Chain
    labels: np.ndarray
    matrix: sp.csr_array
    """(m, m) L P Rᵀ, or L Q Rᵀ."""
    start: np.ndarray
    """(n,) where walks begin, for their fates."""
    known_modes: Eigenpairs | None = None
    seed: int = 0
    runs: tuple[np.ndarray, ...] = ()
    """The trajectories that the chain was counted from, at `lag` frames a step."""
    lag: int = 1
    _joints: list[tuple[sp.csr_array, np.ndarray]] = field(default_factory=list, init=False, repr=False)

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

    def reduced(self, matrix: sp.csr_array) -> Chain:
        """The chain of a matrix on the groups."""
        return self.lumped if matrix is self.matrix else self.full.like(matrix, self.weights)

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
        full = self.full
        return float(full.timescales(self.modes.rates).max(initial=full.weights @ full.transient))

    @cached_property
    def test(self) -> ChapmanKolmogorovTest:
        return ChapmanKolmogorovTest.of(self.full, self.labels, self.lumped, self.modes.rates)

    def joint(self, matrix: sp.csr_array) -> np.ndarray:
        """`test.joint` as a matrix on the groups predicts it. It is kept, since the report asks again."""
        if not any(known is matrix for known, _ in self._joints):
            self._joints.append((matrix, self.test.joint_of(self.reduced(matrix))))
        return next(joint for known, joint in self._joints if known is matrix)

    def error(self, matrix: sp.csr_array) -> float:
        """The Chapman–Kolmogorov error of a matrix on the groups: the worst distance over all times."""
        return float(self.test.distances(self.joint(matrix)).max())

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


def leading_modes(
    pencil: Pencil, count: int, seed: int, side: Literal["right", "left"] = "right", widen: bool = False
) -> Eigenpairs:
    """The user did not ask for these modes, so what the solver notes of them would mislead."""
    with recording():
        return find_modes(pencil, Selection(count, side=side, widen=widen), seed=seed)
