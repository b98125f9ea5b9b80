"""Merging one pair at a time by its exact cost, once the graph is small enough for dense algebra.

In the terms of `level`, a merge adds the constraint z_a = z_b to a quadratic minimum. Such a constraint
raises the minimum by its violation squared, over the system's compliance along it:

    ‖z_a − z_b‖² / (C_aa + C_bb − 2 C_ab),   where  C = A⁻¹ − A⁻¹ B Γ Bᵀ A⁻¹.

The divisor is the effective resistance between a and b, less what the modes need of it. It vanishes for a
merge that would lose a mode, whose cost is therefore unbounded. After a merge, Z and C change by a term of
rank one, as a Gaussian's mean and covariance do when it is conditioned. So each merge costs O(m²).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.linalg

from coarsegrain.multilevel.energy.level import Level, inverse_response

SMALL = 256
"""The most nodes that are handled densely. The time for all their merges grows as the cube. With far fewer,
the estimated costs of `rounds` would decide the last merges, which matter most."""


def solve(level: Level) -> np.ndarray:
    """Set the level's field and Γ to the optimal ones, and return the compliance C, (m, m)."""
    scale = level.degrees**-0.5  # a unit diagonal, whatever the spread of the weights
    factor = scipy.linalg.cho_factor(level.stiffness() * scale * scale[:, None])
    inverse = scale * scale[:, None] * scipy.linalg.cho_solve(factor, np.eye(level.size))
    response = inverse @ level.loads
    level.gram = inverse_response(level.loads.T @ response)
    field = response @ level.gram
    level.field = field.astype(level.field.dtype)
    return inverse - field @ response.T


def exact_merges(level: Level, cap: int, room: np.ndarray, connected: bool) -> np.ndarray:
    """Merge the cheapest pair again and again, until none is allowed or the modes would have no room.

    Args:
        level: At most `SMALL` nodes. It is not changed.
        cap: The most original nodes in a group. Unless `connected`, it is raised when no pair fits.
        room: For each class, the merges that it may still make. It is counted down.
        connected: Merge only along links.

    Returns:
        (t, 2) the kept and the absorbed node of each merge, in order.
    """
    groups = _Groups(level, room, connected)
    modes = len(level.gram)
    fewest = modes + 1 if modes > 1 else 1
    made = []
    while len(groups.names) > fewest and groups.allowed.any():
        fitting = groups.allowed_under(cap)
        if fitting.any():
            made.append(groups.merge_cheapest(fitting))
        elif connected:
            break
        else:
            cap = loosened(cap)
    return np.array(made, np.int32).reshape(-1, 2)


def loosened(cap: int) -> int:
    """The next cap to try when no two groups fit under this one. `balance` later moves the surplus out."""
    return cap + cap // 4 + 1


class _Groups:
    """The groups that remain, with dense arrays that shrink at each merge."""

    def __init__(self, level: Level, room: np.ndarray, connected: bool) -> None:
        level = replace(level)  # `solve` sets its field
        self.compliance = solve(level)
        self.field = level.field.astype(np.float64)
        self.names = np.arange(level.size, dtype=np.int32)
        self.counts, self.classes, self.room = level.counts.copy(), level.classes.copy(), room
        self.allowed = level.links.toarray() > 0 if connected else ~np.eye(level.size, dtype=bool)
        self.allowed &= (self.classes == self.classes[:, None]) & (room[self.classes] > 0)
        self.floors = 1e-9 / level.degrees + 1e-14 * np.abs(self.compliance.diagonal())
        """A compliance below these is rounding."""

    def allowed_under(self, cap: int) -> np.ndarray:
        if 2 * self.counts.max() <= cap:
            return self.allowed
        return self.allowed & (self.counts + self.counts[:, None] <= cap)

    def merge_cheapest(self, fitting: np.ndarray) -> tuple[int, int]:
        """Merge the cheapest of the pairs where `fitting` holds, and return their names."""
        slack = np.maximum(_pair_differences(self.compliance), self.floors + self.floors[:, None])
        costs = np.where(fitting, np.abs(_pair_differences(self.field @ self.field.T)) / slack, np.inf)
        kept, absorbed = sorted(divmod(int(costs.argmin()), len(self.names)))
        names = self.names[kept], self.names[absorbed]

        root = np.sqrt(slack[kept, absorbed])
        pull = (self.compliance[kept] - self.compliance[absorbed]) / root
        self.field -= np.outer(pull, (self.field[kept] - self.field[absorbed]) / root)
        self.compliance -= np.outer(pull, pull)

        self.counts[kept] += self.counts[absorbed]
        self.floors[kept] = min(self.floors[kept], self.floors[absorbed])
        self.allowed[kept] |= self.allowed[absorbed]
        self.allowed[kept, kept] = False
        self.allowed[:, kept] = self.allowed[kept]
        own_class = self.classes[kept]
        self.room[own_class] -= 1
        if self.room[own_class] <= 0:
            self.allowed[self.classes == own_class] = False
        self._drop(absorbed)
        return names

    def _drop(self, group: int) -> None:
        self.names = _without_row(self.names, group)
        self.counts = _without_row(self.counts, group)
        self.classes = _without_row(self.classes, group)
        self.floors = _without_row(self.floors, group)
        self.field = _without_row(self.field, group)
        self.compliance = _without_row(_without_row(self.compliance, group).T, group).T
        self.allowed = _without_row(_without_row(self.allowed, group).T, group).T


def _without_row(array: np.ndarray, row: int) -> np.ndarray:
    """A view in which the last row has taken this one's place. Nothing else is copied."""
    array[row] = array[-1]
    return array[:-1]


def _pair_differences(gram: np.ndarray) -> np.ndarray:
    """g_aa + g_bb − 2 g_ab for every pair."""
    half = gram.diagonal() - gram
    return half + half.T
