"""A contracted graph, and the objective that merging and refinement lower.

At resolution γ the objective is the cut plus γ times the spread, Σ_groups (vol² / 2 V + Σ mᵢ ‖xᵢ − x̄‖²),
for volumes vol that sum to V, masses m and points x. Without the points this is Reichardt and Bornholdt's
modularity; the points add Ward's criterion. Joining a and b saves their link w and adds the spread
vol_a vol_b / V + m_a m_b / (m_a + m_b) · ‖x_a − x_b‖².
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.multilevel.contraction import members_of, quotient, row_tasks

VOLUME, MASS, COUNT = range(3)


@dataclass(frozen=True, eq=False)
class Level:
    links: sp.csr_array
    """(n, n) float32, symmetric, only between nodes that may share a group. Their mean is about 1."""
    totals: np.ndarray
    """(n, 3) each node's volume over √V, its mass, and the number of original nodes in it."""
    points: np.ndarray
    """(n, d) float32."""
    parts: np.ndarray
    """(n,) int32: whose quota of groups the node falls under. No link joins two parts."""
    fewest_nodes: float = 0.0
    """A set of fewer nodes is too small to be a group, and merges early however loosely it is attached."""

    @property
    def size(self) -> int:
        return len(self.parts)

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """What the kernels take."""
        return self.links.indptr, self.links.indices, self.links.data, self.totals, self.points, self.parts

    def contracted(self, labels: np.ndarray) -> Level:
        """The level whose nodes are the groups 0..m-1 of `labels` (int32)."""
        members = members_of(labels)
        parts = self.parts[members[1][members[0][:-1]]]
        return Level(quotient(self.links, labels, members), *self.pooled(members), parts, self.fewest_nodes)

    def pooled(self, members: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The totals and the mean points of groups."""
        size = len(members[0]) - 1
        totals, points = np.zeros((size, 3)), np.zeros((size, self.points.shape[1]), np.float32)
        arrays = self.totals, self.points, *members, totals, points
        parallel_map(lambda rows: _pool(*arrays, rows.start, rows.stop), row_tasks(size))
        return totals, points


@kernel(fastmath=True)
def spread(totals, points, node, group_totals, centres, group):  # type: ignore[no-untyped-def]
    """What joining a node and a group adds to the spread."""
    gap = np.float32(0)
    for axis in range(points.shape[1]):
        step = points[node, axis] - centres[group, axis]
        gap += step * step
    mass, other = totals[node, MASS], group_totals[group, MASS]
    return totals[node, VOLUME] * group_totals[group, VOLUME] + mass * (other / (mass + other)) * gap


@kernel(fastmath=True)
def add(totals, points, node, group_totals, centres, group):  # type: ignore[no-untyped-def]
    for column in range(3):
        group_totals[group, column] += totals[node, column]
    share = np.float32(totals[node, MASS] / group_totals[group, MASS])
    for axis in range(points.shape[1]):
        centres[group, axis] += share * (points[node, axis] - centres[group, axis])


@kernel
def gather(indptr, indices, weights, node, labels, sums, touched):  # type: ignore[no-untyped-def]
    """Add a node's links to `sums` by label, which start at 0. Counts the labels, listed in `touched`."""
    count = 0
    for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        label = np.uint32(labels[np.uint32(indices[entry])])
        touched[count] = label
        count += sums[label] == 0
        sums[label] += weights[entry]
    return count


@kernel
def _pool(totals, points, starts, members, group_totals, centres, first, last):  # type: ignore[no-untyped-def]
    for group in range(first, last):
        for place in range(starts[group], starts[group + 1]):
            add(totals, points, np.uint32(members[place]), group_totals, centres, np.uint32(group))
