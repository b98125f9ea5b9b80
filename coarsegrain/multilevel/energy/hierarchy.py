"""The sequence of merges from a level down to any size, made as far as it is needed.

Greedy merging passes through every number of groups, so one sequence serves all sizes. It is made in `rounds`
while the graph is large, and by `exact` merges after that. The partition at a size is the sequence cut at
that point.

An early merge may look wrong once the groups are large. So some levels are kept, and the partition is
polished on each of them in turn, from the coarsest to the finest.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from coarsegrain._util.run_log import progress
from coarsegrain.multilevel.balancing import fewest_groups
from coarsegrain.multilevel.energy.exact import SMALL, exact_merges, loosened
from coarsegrain.multilevel.energy.level import Level, contracted, relax
from coarsegrain.multilevel.energy.polish import polished, settled
from coarsegrain.multilevel.energy.rounds import merges, proposals, spatial_order

LEAST_SHARE, MOST_SHARE = 0.02, 0.5
"""The share of the proposals that a round meets. Smaller rounds follow the greedy order more closely, and
there are more of them."""
HASTY_WORK = 4e6
"""The work of a round (see `_work`) from which it meets the most. Cheaper rounds can afford to be smaller."""
LEAST_WINDOW, MOST_WINDOW = 6, 60
"""The unlinked nodes that each node tries. More find cheaper partners, and take time in proportion."""
POLISHING_WORK = 3e7
"""The work that polishing may spend on a level. Much more, and it would be most of a large graph's time."""
MOST_PASSES = 30
"""The limit on a small level, where the work sets none. Passes also end when they gain little."""
KEPT_RATIO = 2.5
"""A level is kept if it is this many times smaller than the last. Closer ones would offer the same moves."""


class Stuck(Exception):
    """No merge keeps the groups connected and under the cap."""


@dataclass(frozen=True, eq=False)
class Round:
    made: np.ndarray
    """(t, 2) rows (kept, absorbed)."""
    labels: np.ndarray
    """For each node before the round, its node after it."""

    @property
    def size_after(self) -> int:
        return len(self.labels) - len(self.made)


def joined(size: int, made: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """(size,) labels 0..m-1 after the merges `made` (t, 2), numbered along `order`, by default the nodes'."""
    if order is None:
        order = np.arange(size, dtype=np.int32)
    roots = np.arange(size, dtype=np.int32)
    roots[made[:, 1]] = made[:, 0]
    unfinished = made[:, 1]
    while len(unfinished):  # a node that absorbed another may itself have been absorbed
        roots[unfinished] = roots[roots[unfinished]]
        unfinished = unfinished[roots[roots[unfinished]] != roots[unfinished]]
    numbers = np.empty(size, np.int32)
    numbers[order] = np.cumsum(roots[order] == order, dtype=np.int32) - 1
    return numbers[roots]


def modes_with_room(level: Level, size: int) -> int:
    """m groups have room for m − 1 modes beside the constant."""
    return max(1, min(len(level.gram), size - 1))


def _work(level: Level) -> float:
    """The cost of one pass over a level, in links. A node counts as 8, and 16 modes double it all."""
    return (level.size * 8 + level.links.nnz) * (1 + len(level.gram) / 16)


class Hierarchy:
    """The merges do not depend on the sizes asked for, so neither does the partition at any one size.

    Args:
        finest: The level to start from.
        cap: The most original nodes in a group. Unless `connected`, merges exceed it when nothing else fits.
        connected: Merge only along links, so that every group is connected.
        seed: For the search among unlinked nodes.
    """

    def __init__(self, finest: Level, cap: int, connected: bool, seed: int) -> None:
        self.cap, self.connected = cap, connected
        self.rng = np.random.default_rng(seed)
        self.level = finest
        """The level after the last round so far."""
        self.rounds: list[Round] = []
        self.kept: dict[int, Level] = {}
        """The levels to polish on, by the number of rounds before them."""
        self.exact: dict[int, np.ndarray] = {}
        """The merges after the last round, by the number of modes that they keep."""
        members = np.bincount(finest.classes, finest.counts).astype(np.int64)
        self.room = np.maximum(np.bincount(finest.classes) - fewest_groups(members, cap), 0)
        """The merges that each class may still make, and yet have enough groups for the cap."""
        self.merging_cap = cap
        """Raised when whole groups no longer pack under the cap."""
        self.ordered_at = np.inf
        """The size at which the nodes were last put in spatial order. A contraction keeps their order."""

    def labels(self, size: int) -> np.ndarray:
        """(n,) polished labels of the finest level's nodes, in `size` groups. It may raise `Stuck`."""
        modes = modes_with_room(self.level, size)
        while self.level.size > max(size, SMALL):
            self._merge_round()

        # steps[i] maps the nodes at depth i to those at depth i + 1, and `labels` are those of the deepest.
        steps = [each.labels for each in self.rounds if each.size_after > size]
        depth = len(steps)
        levels = {index: level.leading(modes) for index, level in self.kept.items() if index <= depth}
        if depth < len(self.rounds):
            last = self.rounds[depth]
            count = len(last.labels)
            labels = joined(count, last.made[: count - size])
        else:
            levels[depth] = self.level.leading(modes)
            count, made = self.level.size, self._exact(levels[depth])
            if count - len(made) > size:
                raise Stuck
            labels = joined(count, made[: count - size])
            if count > 6 * size:  # polish on a level of three nodes a group too
                step = joined(count, made[: count - 3 * size])
                steps.append(step)
                levels[depth + 1] = contracted(levels[depth], step)
                labels = labels[np.unique(step, return_index=True)[1]]
        return self._polished_upwards(labels, steps, levels)

    def polish(self, level: Level, labels: np.ndarray, groups: Level) -> tuple[np.ndarray, Level]:
        """`polished`, with as many passes as the level's size allows."""
        passes = min(int(POLISHING_WORK / _work(level)), MOST_PASSES)
        return polished(level, labels, groups, passes, self.cap, self.connected)

    def _polished_upwards(
        self, labels: np.ndarray, steps: list[np.ndarray], levels: dict[int, Level]
    ) -> np.ndarray:
        groups = None
        for depth in range(len(steps), -1, -1):
            if depth in levels:
                if groups is None:
                    groups = settled(levels[depth], labels)
                labels, groups = self.polish(levels[depth], labels, groups)
            if depth > 0:
                labels = labels[steps[depth - 1]]
        return labels

    def _exact(self, level: Level) -> np.ndarray:
        modes = len(level.gram)
        if modes not in self.exact:
            self.exact[modes] = exact_merges(level, self.merging_cap, self.room.copy(), self.connected)
        return self.exact[modes]

    def _merge_round(self) -> None:
        level = self.level
        progress(f"merging: {level.size:,} groups")
        share = float(np.clip(MOST_SHARE * (_work(level) / HASTY_WORK) ** 0.7, LEAST_SHARE, MOST_SHARE))
        made, partners, order = self._some_merges(share)

        level = replace(level, hints=partners)
        is_new_scale = all(level.size < each.size / KEPT_RATIO for each in self.kept.values())
        if is_new_scale and _work(level) <= POLISHING_WORK:
            self.kept[len(self.rounds)] = level
        labels = joined(level.size, made, order)
        self.rounds.append(Round(made, labels))
        self.level = contracted(level, labels)
        relax(self.level, 1 if share > 0.2 else 2)  # a level that affords small rounds affords two sweeps

    def _some_merges(self, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A round's merges, each node's proposed partner, and the order in which they were sought.

        If there are none, it tries again with a fresh order, and after that with a looser cap.
        """
        level = self.level
        window = 0 if self.connected else int(np.clip(3 / share, LEAST_WINDOW, MOST_WINDOW))
        order = np.arange(level.size, dtype=np.int32)
        while True:
            if not self.connected and level.size < self.ordered_at * (1 - share):
                # Two groups of over half the cap cannot merge, so they are kept out of the others' windows.
                is_large = level.counts > self.merging_cap // 2
                order = spatial_order(level, 2 * level.classes + is_large, self.rng)
                self.ordered_at = level.size
            proposed = proposals(level, order, window, self.merging_cap)
            made = merges(level, proposed, share, self.merging_cap, self.room)
            if len(made):
                return made, proposed.partners, order
            if self.connected:
                raise Stuck
            if self.ordered_at == level.size:
                if self.merging_cap > 2 * level.counts.max():  # the cap is not what prevents a merge
                    raise Stuck
                self.merging_cap = loosened(self.merging_cap)
            self.ordered_at = np.inf
