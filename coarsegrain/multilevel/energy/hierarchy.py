"""The sequence of merges from a level down to any size, made as far as it is needed."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coarsegrain._util.run_log import progress
from coarsegrain.multilevel.energy.exact import SMALL, exact_merges
from coarsegrain.multilevel.energy.level import Level, contracted, relax
from coarsegrain.multilevel.energy.polish import polished, settled
from coarsegrain.multilevel.energy.rounds import merges, proposals, spatial_order

LEAST_SHARE, MOST_SHARE = 0.02, 0.5
"""The share of the proposals that a round meets. Smaller rounds follow the greedy order more closely."""
HASTY_WORK = 4e6
"""The work of a round (see `_work`) from which it meets the most."""
POLISHING_WORK = 3e7
"""The work that polishing may spend on a level."""
MOST_PASSES = 30


class Stuck(Exception):
    """No merge keeps the groups connected and under the cap."""


@dataclass(frozen=True, eq=False)
class Round:
    made: np.ndarray
    """(t, 2) rows (kept, absorbed)."""
    labels: np.ndarray
    """For each node before the round, its node after it."""


def joined(size: int, made: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Labels 0..m-1 after these merges of `size` nodes, numbered along `order`."""
    roots = np.arange(size, dtype=np.int32)
    order = roots.copy() if order is None else order
    roots[made[:, 1]] = made[:, 0]
    absorbed = made[:, 1]
    while len(absorbed := absorbed[roots[roots[absorbed]] != roots[absorbed]]):
        roots[absorbed] = roots[roots[absorbed]]
    numbers = np.empty(size, np.int32)
    numbers[order] = np.cumsum(roots[order] == order, dtype=np.int32) - 1
    return numbers[roots]


def modes_with_room(level: Level, size: int) -> int:
    """m groups have room for m − 1 modes beside the constant."""
    return max(1, min(len(level.gram), size - 1))


def _work(level: Level) -> float:
    return (level.size * 8 + level.links.nnz) * (1 + len(level.gram) / 16)


class Hierarchy:
    """The merges do not depend on the sizes asked for, so neither does the partition at any one size."""

    def __init__(self, finest: Level, cap: int, connected: bool, seed: int) -> None:
        self.cap, self.connected, self.rng = cap, connected, np.random.default_rng(seed)
        self.level = finest
        self.rounds: list[Round] = []
        self.kept: dict[int, Level] = {}
        """The levels to polish on, by the number of rounds before them."""
        self.exact: dict[int, np.ndarray] = {}
        """The merges after the last round, by the number of modes that they keep."""
        members = np.bincount(finest.classes, finest.counts).astype(np.int64)
        self.room = np.maximum(np.bincount(finest.classes) + members // -cap, 0)
        self.merging_cap = cap
        """Raised when whole groups no longer pack under the cap."""
        self.ordered_at = np.inf

    def labels(self, size: int) -> np.ndarray:
        """Polished labels of the finest level's nodes."""
        modes = modes_with_room(self.level, size)
        while self.level.size > max(size, SMALL):
            self._merge_round()
        depth = sum(len(each.labels) - len(each.made) > size for each in self.rounds)
        steps = [each.labels for each in self.rounds[:depth]]
        levels = {index: level.leading(modes) for index, level in self.kept.items() if index <= depth}
        if depth < len(self.rounds):
            count, made = len(self.rounds[depth].labels), self.rounds[depth].made
        else:
            levels[depth] = level = self.level.leading(modes)
            count, made = level.size, self._exact(level)
            if count - len(made) > size:
                raise Stuck
            if count > 6 * size:
                steps.append(joined(count, made[: count - 3 * size]))
                levels[depth + 1] = contracted(level, steps[-1])
        labels = joined(count, made[: count - size])
        if len(steps) > depth:
            labels = labels[np.unique(steps[-1], return_index=True)[1]]

        groups = None
        for index in range(len(steps), -1, -1):
            if index in levels:
                labels, groups = self.polish(levels[index], labels, groups or settled(levels[index], labels))
            if index:
                labels = labels[steps[index - 1]]
        return labels

    def polish(self, level: Level, labels: np.ndarray, groups: Level) -> tuple[np.ndarray, Level]:
        passes = min(int(POLISHING_WORK / _work(level)), MOST_PASSES)
        return polished(level, labels, groups, passes, self.cap, self.connected)

    def _exact(self, level: Level) -> np.ndarray:
        modes = len(level.gram)
        if modes not in self.exact:
            self.exact[modes] = exact_merges(level, self.merging_cap, self.room.copy(), self.connected)
        return self.exact[modes]

    def _merge_round(self) -> None:
        level = self.level
        progress(f"merging: {level.size:,} groups")
        share = float(np.clip(MOST_SHARE * (_work(level) / HASTY_WORK) ** 0.7, LEAST_SHARE, MOST_SHARE))
        window = 0 if self.connected else int(np.clip(3 / share, 6, 60))
        order = np.arange(level.size, dtype=np.int32)
        while True:
            if level.size < self.ordered_at * (1 - share) and window:
                keys = 2 * level.classes + (level.counts > self.merging_cap // 2)
                order, self.ordered_at = spatial_order(level, keys, self.rng), level.size
            proposed = proposals(level, order, window, self.merging_cap)
            if len(made := merges(level, proposed, share, self.merging_cap, self.room)):
                break
            if self.connected or self.merging_cap > 2 * level.counts.max() and self.ordered_at == level.size:
                raise Stuck
            self.merging_cap += self.merging_cap // 4 + 1 if self.ordered_at == level.size else 0
            self.ordered_at = np.inf
        level = replace(level, hints=proposed[0])
        if _work(level) <= POLISHING_WORK and all(
            level.size < each.size / 2.5 for each in self.kept.values()
        ):
            self.kept[len(self.rounds)] = level
        labels = joined(level.size, made, order)
        self.rounds.append(Round(made, labels))
        self.level = contracted(level, labels)
        relax(self.level, 1 if share > 0.2 else 2)
