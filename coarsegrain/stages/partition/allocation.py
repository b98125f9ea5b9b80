"""Sharing a size among parts that do not mix: a graph's components, or a chain's closed classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from coarsegrain.core.data import Task
from coarsegrain.linalg.algebra import renumbered

CARRIED = 1e-4
"""The share of a mode's squared norm from which a component counts as carrying it."""
LEAST_CAP = 0.05
TIMES_THE_MEAN = 10


@dataclass(frozen=True, eq=False)
class ConstrainedTask(Task):
    finer: np.ndarray | None = None
    """(n,) the groups of the next larger size of a list, for a partitioner that nests its levels."""
    settled: np.ndarray | None = None
    """(n,) True on whole parts whose groups are already decided. They are one class, and need one group."""
    settled_groups: int = 0
    """The number of groups that they get in the end."""

    def cap(self, size: int) -> int:
        """The most nodes that one of `size` groups may hold."""
        share = min(max(LEAST_CAP, TIMES_THE_MEAN / size), 1) if self.max_share == "auto" else self.max_share
        return max(1, int(share * len(self.system.weights) + 1e-9))


@dataclass(frozen=True)
class Plan:
    """How one size is shared out. The first `free` parts are left to the partitioner."""

    free: int
    groups: int
    """The number of groups that the other parts get."""


def crossed(first: np.ndarray | None, second: np.ndarray) -> np.ndarray:
    """Classes 0, 1, ... that agree exactly where both of these do."""
    if first is None:
        return renumbered(second)
    second = second.astype(np.int64) - second.min()
    return renumbered(first.astype(np.int64) * (int(second.max()) + 1) + second)


def carriers(components: np.ndarray, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each component, whether one of the modes (n, k) lives on it."""
    carries = np.zeros(components.max() + 1, bool)
    for vector in vectors.T:
        shares = np.bincount(components, np.abs(vector) ** 2 * weights)
        carries |= shares >= min(CARRIED * shares.sum(), shares.max())
    return carries


class Parts:
    """Parts in order of their claim to groups, cut into cells by the classes that may never mix."""

    def __init__(
        self, parts: np.ndarray, wanted: np.ndarray, masses: np.ndarray, classes: np.ndarray | None
    ) -> None:
        """`parts` (n,) is -1 on nodes outside every part. `wanted` marks the parts worth dividing."""
        inside = parts >= 0
        giant = 2 * np.bincount(parts[inside]) > len(parts)
        wanted = wanted | giant
        order = np.lexsort((-np.bincount(parts[inside], masses[inside]), ~wanted, ~giant))
        self.count, self.wanted, self.giants = len(order), int(wanted.sum()), int(giant.sum())
        self.rank = np.where(inside, np.argsort(order)[parts], -1)
        self.classes = np.zeros(len(parts), np.int64) if classes is None else classes
        stride = int(self.classes.max()) + 1
        keys, self.cells, self.cell_nodes = np.unique(
            (self.rank + 1) * stride + self.classes, return_inverse=True, return_counts=True
        )
        self.cell_rank, self.cell_class = keys // stride - 1, keys % stride

    def plan(self, size: int, cap: int, connected: bool) -> Plan:
        """For a partitioner whose groups hold at most `cap` nodes, and may have to be connected."""
        cells, nodes, others, pools = self._tally(self.wanted)
        if size > nodes + others:
            return Plan(self.count, 0)
        if cells + pools <= size:
            apart = cells + others <= size and (connected or others <= size / 10)
            # A cell that is too large, or may have been cut in pieces, cannot simply be one group.
            whole = self.cell_nodes[cells:].max(initial=0) <= cap and not (connected and pools > 1)
            if apart and not whole:
                return Plan(self.count, 0)
            return Plan(self.wanted, others if apart else max(pools, size - nodes))
        free = self.giants
        cells, nodes, others, pools = self._tally(free)
        if cells + pools > size:
            free = 0
            cells, nodes, others, pools = self._tally(free)
        return Plan(free, max(pools, min(size // 2, size - cells, others), size - nodes))

    def _tally(self, free: int) -> tuple[int, int, int, int]:
        """The free parts' cells and nodes, and the other parts' cells and classes."""
        first = int(np.searchsorted(self.cell_rank, free))
        others = self.cell_class[first:]
        return first, int(self.cell_nodes[:first].sum()), len(others), len(np.unique(others))

    def settled_groups(self, plan: Plan) -> np.ndarray:
        """(n,) the group of each node of the other parts, else -1. The lightest parts share."""
        first, _, others, pools = self._tally(plan.free)
        classes = self.cell_class[first:]
        is_last = np.zeros(others, bool)
        is_last[others - 1 - np.unique(classes[::-1], return_index=True)[1]] = True
        apart = np.flatnonzero(~is_last)[: plan.groups - pools]
        groups = np.unique(classes, return_inverse=True)[1]
        groups[apart] = pools + np.arange(len(apart))
        return np.r_[np.full(first, -1), groups][self.cells]

    def sharing(self, groups: np.ndarray) -> tuple[int, int]:
        """How many parts share a group with another, and how many zero modes that loses."""
        settled = groups >= 0
        ends = self.rank[settled], self.count + groups[settled]
        total = self.count + int(groups.max()) + 1
        joined = connected_components(sp.coo_array((np.ones(len(ends[0])), ends), (total, total)))[1]
        members = np.bincount(joined[: self.count])
        return int(members[members > 1].sum()), self.count - len(members)
