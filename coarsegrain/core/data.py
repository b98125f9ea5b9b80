"""The frozen records that flow down the pipeline. n counts nodes, m groups and k eigenpairs.

load -> Graph -> structure -> System -> geometry -> Geometry -> partition -> Partition
     -> projector -> Projector -> reduce -> Reduction -> evaluate -> report
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.pencil import Eigenpairs, Pencil

if TYPE_CHECKING:
    from coarsegrain.core.stages import Distance, Structure

Kind = Literal["graph", "transitions", "counts", "rates", "matrix"]


@dataclass(frozen=True, eq=False)
class Graph:
    """The input as it was understood."""

    matrix: Matrix
    """(n, n) canonical CSR, real or complex. [i, j] is the weight from i to j; symmetric if undirected."""
    nodes: np.ndarray
    """(n,) original names: integers, or objects."""
    kind: Kind = "graph"
    """A trajectory arrives as counts. The diagonal of rates means nothing."""
    directed: bool = False
    transposed: bool = False
    """The input was in column form, and `matrix` is its transpose."""
    lag: int = 1
    """Trajectory frames per step of the chain."""
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Columns of the node table, each (n,)."""
    node_weights: np.ndarray | None = None
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """Names of the nodes that the user asked to drop."""
    source: Mapping[str, Any] = field(default_factory=dict)
    """How it was read, for the report: path, format, columns, edges, duplicates, self_loops."""
    features: np.ndarray | sp.csr_array | None = None
    """(n, d) the nodes' features."""
    trajectories: tuple[np.ndarray, ...] = ()
    """The runs that the counts came from: each frame's node index, or -1 where it has none."""

    @property
    def size(self) -> int:
        return len(self.nodes)


@dataclass(frozen=True, eq=False)
class System:
    """A graph seen through a structure, always in row form."""

    graph: Graph
    structure: Structure
    matrix: Matrix
    """M, (n, n)."""
    pencil: Pencil
    flux: Matrix
    """(n, n) weights whose sums between groups are the reduced graph: A, or a chain's stationary flux."""
    masses: np.ndarray
    """(n,) what a group's mass sums: node weights, or a chain's stationary distribution."""
    classes: np.ndarray | None = None
    """(n,) integers that groups must not mix, such as a bipartite graph's sides. A chain has -1 for
    transient states and 0..c-1 for its closed classes, which share groups if the size is too small."""
    transposed: bool = False
    """The user's form is the column form: the result transposes its matrix and swaps L and R."""
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def weights(self) -> np.ndarray:
        """(n,) positive weights of the averages within groups."""
        return self.pencil.weights


@dataclass(frozen=True, eq=False)
class Geometry:
    """The nodes as weighted points under a distance."""

    points: Any
    """(n, d): a dense array, a `Matrix`, or an operator that stands for one."""
    weights: np.ndarray
    """(n,), non-negative."""
    distance: Distance
    modes: Eigenpairs | None = None


@dataclass(frozen=True, eq=False)
class Task:
    """What a partitioner is given."""

    system: System
    geometry: Geometry
    seed: int = 0
    classes: np.ndarray | None = None
    """(n,) integers that groups must not mix. The pipeline enforces them if the partitioner does not."""
    max_share: float | Literal["auto"] = 1.0
    """The largest share of the nodes that a group may hold, for partitioners that balance."""


@dataclass(frozen=True, eq=False)
class Partition:
    labels: np.ndarray
    """(n,) integers. The pipeline renumbers them 0..m-1, and reorders the next two to match."""
    memberships: sp.csr_array | None = None
    """(n, m) soft memberships, with rows that sum to 1."""
    centres: sp.csr_array | None = None
    """(m, d) centres in the geometry: the annealing paper's intermediate graph Z."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON-like facts for the report's `partition` section."""

    @property
    def size(self) -> int:
        return int(self.labels.max()) + 1


@dataclass(frozen=True, eq=False)
class Shifts:
    """The reduced partners of the k kept modes. One that is lacking is NaN, and infinitely far."""

    values: np.ndarray
    rates: np.ndarray
    vectors: np.ndarray
    """(m, k)."""
    relative: np.ndarray
    """|μ̃ − μ| / |μ| on the pencil's rates."""


@dataclass(frozen=True, eq=False)
class Projector:
    """Semi-projectors of shape (m, n). The reduced matrix is L M R*."""

    L: sp.csr_array
    R: sp.csr_array
    weights: np.ndarray | None = None
    """(m,) weights of the reduced pencil, if L and R are the structure's own for the system's weights."""
    shifts: Shifts | None = field(default=None, init=False, repr=False)
    """The shifts of L M R*, once `lumped_shifts` has measured them."""


@dataclass(frozen=True, eq=False)
class Reduction:
    system: System
    geometry: Geometry
    partition: Partition
    projector: Projector
    lumped: sp.csr_array
    """L M R*, (m, m)."""
    matrix: sp.csr_array
    """The reduced matrix: `lumped` itself, unless a reducer improved on it."""
    seed: int = 0
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON-like facts for the report's `reduce` section."""
