"""The frozen records that flow down the pipeline. n counts nodes, m groups and k eigenpairs.

load -> Graph -> structure -> System -> geometry -> Geometry -> partition -> Partition
     -> projector -> Projector -> reduce -> Reduction -> evaluate -> report

`Structure` is here and not with the other stages, because a `System` carries the one that built it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.points.canonical import distinct_points
from coarsegrain.cluster.points.choice import point_set_of
from coarsegrain.core.blame import blaming
from coarsegrain.core.component import Component
from coarsegrain.core.distance import Distance, as_clustered
from coarsegrain.linalg.algebra import scaled
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.pencil import Eigenpairs, Pencil
from coarsegrain.markov.lumping import Lumping

Kind = Literal["graph", "transitions", "counts", "rates", "matrix"]


@dataclass(frozen=True, eq=False)
class FixedNodes:
    """The nodes of a grounded system whose equation involves no other node, as on a Dirichlet boundary."""

    nodes: np.ndarray
    """(f,) their indices."""
    diagonal: np.ndarray
    """(f,) their entries in the input, which the reduced matrix keeps. `Graph.ground` has others."""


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
    """(n,) the weights that the user gave the nodes."""
    left_out: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    """Names of the nodes that the user asked to drop."""
    source: Mapping[str, Any] = field(default_factory=dict)
    """How it was read, for the report: path, format, columns, edges, duplicates, self_loops."""
    signed: str | None = None
    """The first weight that is negative or complex, in words. The diagonal of rates does not count."""
    laplacian: bool = False
    """`matrix` holds the weights of a Laplacian even where some are negative, as on a mesh or a power
    grid."""
    ground: np.ndarray | None = None
    """(n,) each node's link to ground, if the input was a Laplacian plus a diagonal: a grounded system."""
    negated: bool = False
    """The input was the negative of such a matrix, and the reduced one gets that sign too."""
    fixed: FixedNodes | None = field(default=None, kw_only=True)
    """The nodes of such a matrix that have no links, if there are any."""
    joining_weight: float | None = field(default=None, kw_only=True)
    """The weight that stands for a length of 0, if the input had such links."""
    sides: np.ndarray | None = None
    """(n,) 0 or 1, for a graph that is declared bipartite. No group mixes the two."""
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
    time_step: float = 1.0
    """The length of a chain's step, or of its rates' unit of time, in `time_unit`."""
    time_unit: str = "steps"
    start: np.ndarray | None = None
    """(n,) the distribution that a chain starts from, if the user gave one."""
    observables: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Values of a chain's states, each (n,), whose expected values over time are to be kept."""
    fates: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each of a chain's targets, (n,) the chance of reaching it first. With targets, `classes` has one
    number for each, then one for all other closed classes, and no two of them ever share a group."""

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
    """The eigenpairs to keep, if the points come from eigenvectors."""
    undirected_modes: Eigenpairs | None = field(default=None, kw_only=True)
    """The slowest modes of the Laplacian of A + Aᵀ, if the points come from those."""
    predictions: np.ndarray | None = None
    """(n,) a class for each node, if the points follow predicted classes. The result passes them on, and
    the groups then follow them across components."""

    @cached_property
    def point_set(self) -> PointSet:
        """A point for each node, ready for clustering. The stages that measure groups share it."""
        points, divergence = as_clustered(self.points, self.distance)
        return point_set_of(points, self.weights, divergence)

    def distinct(self) -> tuple[PointSet, np.ndarray]:
        """The point set in which equal points are one, and each node's index (n,) in it."""
        nodes = self.point_set
        return distinct_points(nodes.points, self.weights, nodes.distance, nodes.anonymous_columns)

    def centres(self, labels: np.ndarray) -> sp.csr_array:
        """(m, d) the groups' centres under the distance."""
        centres, sweep = self.point_set.centres(labels), self.distance.sweep()
        with blaming(self.distance):
            return sp.csr_array(sweep.backward(centres) if sweep and sweep.backward else centres)

    def distortions(self, labels: np.ndarray) -> tuple[float, float]:
        """The weighted mean distance from a node to its centre: under `labels`, and with all in one group."""
        left, whole = self.point_set.distortion(labels), self.point_set.whole_distortion
        return (left, whole) if whole else (0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Quotas:
    """How many groups each part of a graph gets. No group holds nodes of two parts."""

    parts: np.ndarray
    """(n,) each node's part, or -1 on settled nodes."""
    groups: np.ndarray
    """(p,)."""


@dataclass(frozen=True, eq=False)
class Task:
    """What a partitioner is given."""

    system: System
    geometry: Geometry
    seed: int = 0
    classes: np.ndarray | None = None
    """(n,) integers that groups must not mix. The pipeline enforces them if the partitioner does not."""
    max_share: float | Literal["auto"] = 1.0
    """The largest share of the nodes that a group may hold; see `cap`. It is "auto" only for a partitioner
    that `balances`. The pipeline enforces a number if the partitioner does not."""
    tolerance: float | None = None
    """The error that a search for the size aims at, if there is one."""
    finer: np.ndarray | None = None
    """(n,) the groups of the next larger size of a list, for a partitioner that `nests`."""
    settled: np.ndarray | None = None
    """(n,) True on whole components whose groups are decided elsewhere, for a partitioner that
    `keeps_classes`. They are one class, and take one group of the size."""
    settled_groups: int = 0
    """The number of groups that they get in the end."""
    quotas: Quotas | None = None
    """The groups that each component is due, for a partitioner that `meets_quotas`."""
    alone: np.ndarray | None = None
    """The indices of the nodes that the user keeps alone. Each is one of the `classes`."""

    def cap(self, size: int) -> int:
        """The most nodes that one of `size` groups may hold. "auto" is 5%, or 10 times the mean group."""
        share = min(max(0.05, 10 / size), 1) if self.max_share == "auto" else self.max_share
        return max(1, int(share * len(self.system.weights) + 1e-9))


@dataclass(frozen=True, eq=False)
class Partition:
    """The groups. A partitioner may return this, or just the labels."""

    labels: np.ndarray
    """(n,) integers. The pipeline renumbers them 0..m-1, and reorders the next two to match."""
    memberships: sp.csr_array | None = None
    """(n, m) soft memberships, with rows that sum to 1."""
    centres: sp.csr_array | None = None
    """(m, d) centres in the geometry: the annealing paper's intermediate graph Z."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON-like facts for the report's `partition` section. No stage reads them."""
    intervals: tuple[int, ...] = ()
    """If the groups are the cells of a grid: how many intervals each of the d coordinates was cut into."""
    names: np.ndarray | None = None
    """(m,) the groups' names, if they have any: integers, or objects."""
    alone: np.ndarray | None = None
    """The indices of the nodes that the user kept alone. The pipeline fills it in."""
    within: np.ndarray | None = None
    """(n,) the name of each node's class under `constraints.within`. The pipeline fills it in."""

    @property
    def size(self) -> int:
        """The number of groups."""
        return int(self.labels.max()) + 1


@dataclass(frozen=True, eq=False)
class Shifts:
    """The reduced partners of the k kept modes. One that is lacking is NaN, and infinitely far."""

    values: np.ndarray
    """(k,) their eigenvalues."""
    rates: np.ndarray
    """(k,) their rates μ̃."""
    vectors: np.ndarray
    """(m, k)."""
    relative: np.ndarray
    """|μ̃ − μ| / |μ| on the pencil's rates."""
    found: Eigenpairs | None = None
    """The reduced modes that the partners were taken from."""


@dataclass(frozen=True, eq=False)
class Projector:
    """Semi-projectors of shape (m, n). The reduced matrix is L M R*."""

    L: sp.csr_array
    """Takes values on the nodes to the groups, usually by averaging."""
    R: sp.csr_array
    """R* takes values on the groups back to the nodes, usually by copying."""
    weights: np.ndarray | None = None
    """(m,) weights of the reduced pencil, if L and R are the structure's own for the system's weights."""


@dataclass(frozen=True, eq=False)
class Reduction:
    """Everything that a run knows of one size. A reducer takes and returns one, and an evaluator reads it."""

    system: System
    geometry: Geometry
    partition: Partition
    projector: Projector
    lumped: sp.csr_array
    """L M R*, (m, m): the system's matrix averaged over the groups, with nothing fitted."""
    matrix: sp.csr_array
    """The reduced matrix: `lumped` itself, unless a reducer improved on it."""
    seed: int = 0
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON-like facts for the report's `reduce` section."""
    lumping: Lumping | None = None
    """What a chain's reducer found out about the groups, so that the evaluators need not find it again."""
    enforced: bool = False
    """The structure moved `matrix` onto its rules, so it is no longer what the reducer aimed at."""


class Structure(Component):
    """Says which matrix stands for the graph, and what a reduced one must satisfy."""

    stage = "structure"
    exact_partition: ClassVar[str] = ""
    """The partition that loses nothing of it and sets its own size. It stands in where the default one, or
    one that the purpose `prefers`, meets no `tolerance` on the eigenvalues."""

    def build(self, graph: Graph) -> System:
        """The graph's matrix, weights and eigenproblem. Raise an `InputError` if it does not suit."""
        raise NotImplementedError

    def pencil(self, matrix: Matrix, weights: np.ndarray, hermitian: bool) -> Pencil:
        """The eigenproblem of a matrix of this structure, be it the original or a reduced one."""
        return Pencil(scaled(matrix, weights), weights, hermitian, "largest")

    def semi_projectors(self, memberships: sp.csr_array, weights: np.ndarray) -> Projector:
        """L = diag(Qᵀw)⁻¹ Qᵀ diag(w) and R = Qᵀ, for memberships Q (n, m) and node weights w."""
        members = memberships.T.tocsr()
        totals = members @ weights
        return Projector(scaled(members, 1 / totals, weights), members, totals)

    def violations(self, reduction: Reduction) -> Mapping[str, float]:
        """How far the reduced matrix is from each of the structure's rules, relative to its scale."""
        return {}

    def enforced(self, reduction: Reduction) -> sp.csr_array | None:
        """A matrix close to `reduction.matrix` that keeps the rules, or None to leave them broken.

        The pipeline asks after the reducer, and reports how far the matrix moved.
        """
        return None

    def soft_memberships(self, reduction: Reduction) -> sp.csr_array | None:
        """(n, m) memberships to offer where the partitioner gave only hard groups."""
        return None
