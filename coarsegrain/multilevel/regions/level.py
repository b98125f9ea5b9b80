"""A contracted graph, and the objective that merging and refinement lower.

The *cut* is the weight of the links between groups. Alone, it is least for one giant group and some single
nodes. So the objective is the cut plus γ times the *spread*,

    Σ over the groups of  vol² / 2V + Σᵢ mᵢ ‖xᵢ − x̄‖²,

where γ is the *resolution*. A group's volume vol is the sum of its degrees, and V is that of all. The first
term evens out the volumes, and with it alone the objective is modularity (Reichardt and Bornholdt 2006,
"Statistical mechanics of community detection"). The second is Ward's criterion, for nodes with masses m at
points x. It keeps the points of a group together.

Joining a and b saves their link, and adds the spread vol_a vol_b / V + m_a m_b / (m_a + m_b) · ‖x_a − x_b‖².
That needs only each group's totals and mean point, so a level needs nothing of the finer ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain._util.threads import parallel_map
from coarsegrain.multilevel.contraction import members_of, quotient, row_tasks

Index = int | np.integer
VOLUME, MASS, COUNT = range(3)
"""The columns of `Level.totals`."""


@dataclass(frozen=True, eq=False)
class Level:
    """A graph of n nodes, each a group of the original nodes."""

    links: sp.csr_array
    """(n, n) float32, symmetric, only between nodes that may share a group. Their mean is about 1."""
    totals: np.ndarray
    """(n, 3) each node's volume over √V, its mass, and the number of original nodes in it."""
    points: np.ndarray
    """(n, d) float32, each node's mean point."""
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
        starts, nodes = members
        parts = self.parts[nodes[starts[:-1]]]
        return Level(quotient(self.links, labels, members), *self.pooled(members), parts, self.fewest_nodes)

    def pooled(self, members: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The totals (m, 3) and the mean points (m, d) of groups, given their `members_of`."""
        size = len(members[0]) - 1
        totals, points = np.zeros((size, 3)), np.zeros((size, self.points.shape[1]), np.float32)
        arrays = self.totals, self.points, *members, totals, points
        parallel_map(lambda rows: _pool(*arrays, rows.start, rows.stop), row_tasks(size))
        return totals, points


@kernel(fastmath=True)
def spread(
    totals: np.ndarray,
    points: np.ndarray,
    node: Index,
    group_totals: np.ndarray,
    centres: np.ndarray,
    group: Index,
) -> float:
    """What joining a node and a group adds to the spread."""
    gap = np.float32(0)
    for axis in range(points.shape[1]):
        step = points[node, axis] - centres[group, axis]
        gap += step * step
    mass, other = totals[node, MASS], group_totals[group, MASS]
    return totals[node, VOLUME] * group_totals[group, VOLUME] + mass * (other / (mass + other)) * gap


@kernel(fastmath=True)
def add(
    totals: np.ndarray,
    points: np.ndarray,
    node: Index,
    group_totals: np.ndarray,
    centres: np.ndarray,
    group: Index,
) -> None:
    """Add a node to a group's totals and to its centre."""
    for column in range(3):
        group_totals[group, column] += totals[node, column]
    share = np.float32(totals[node, MASS] / group_totals[group, MASS])
    for axis in range(points.shape[1]):
        centres[group, axis] += share * (points[node, axis] - centres[group, axis])


@kernel
def gather(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    node: Index,
    labels: np.ndarray,
    sums: np.ndarray,
    touched: np.ndarray,
) -> int:
    """Add a node's links to `sums` by the label of their far end. Returns how many labels it met.

    `sums` starts at 0, and the caller must clear it again. `touched` lists those labels, and needs one spare
    place.
    """
    count = 0
    for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        label = np.uint32(labels[np.uint32(indices[entry])])
        # Always write, and advance only for a new label: a branch here would be mispredicted.
        touched[count] = label
        count += sums[label] == 0
        sums[label] += weights[entry]
    return count


@kernel
def _pool(
    totals: np.ndarray,
    points: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    group_totals: np.ndarray,
    centres: np.ndarray,
    first: int,
    last: int,
) -> None:
    for group in range(first, last):
        for place in range(starts[group], starts[group + 1]):
            add(totals, points, np.uint32(members[place]), group_totals, centres, np.uint32(group))
