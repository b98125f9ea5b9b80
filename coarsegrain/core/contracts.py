"""Checks on what components return, so that a malformed result names its author.

Each `checked_` function takes what a component returned, and the component. It gives the result back, or
raises a `PluginError`. n is the number of nodes.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.blame import blaming, require
from coarsegrain.core.component import Component
from coarsegrain.core.data import Geometry, Partition, Projector, Reduction, System, Task
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import indicator, of_groups, renumbered, scaled


def checked_system(system: Any, structure: Component) -> System:
    require(isinstance(system, System), structure, f"return a System, not {type(system).__name__}")
    n = system.graph.size
    for matrix in (system.matrix, system.pencil.matrix, system.flux):
        require(matrix.shape == (n, n), structure, f"give matrices of shape {(n, n)}, not {matrix.shape}")
    for vector in (system.weights, system.masses, system.classes):
        require(vector is None or np.shape(vector) == (n,), structure, f"give vectors of length {n}")
    require(
        np.isfinite(system.weights).all() and system.weights.min() > 0, structure, "give positive weights"
    )
    return system


def checked_geometry(geometry: Any, builder: Component, n: int) -> Geometry:
    require(isinstance(geometry, Geometry), builder, f"return a Geometry, not {type(geometry).__name__}")
    require(geometry.points.shape[0] == n == len(geometry.weights), builder, f"give {n} points and weights")
    require((geometry.weights >= 0).all(), builder, "give non-negative weights")
    return geometry


def checked_partition(found: Any, partitioner: Partitioner, n: int, size: int) -> Partition:
    """Labels or a `Partition`, as a renumbered `Partition` of at most `size` groups, unless that is 0."""
    partition = found if isinstance(found, Partition) else Partition(found)
    labels = np.asarray(partition.labels)
    require(labels.shape == (n,), partitioner, f"return one label for each of {n} nodes, not {labels.shape}")
    require(labels.dtype.kind in "iub", partitioner, f"return integer labels, not {labels.dtype}")
    require(labels.min() >= 0, partitioner, "give every node a group; a label is negative")
    if partition.memberships is not None:
        soft = sp.csr_array(partition.memberships)
        fits = soft.shape[0] == n and soft.shape[1] > labels.max()
        require(fits, partitioner, f"give memberships of shape (nodes, groups), not {soft.shape}")
        valid = soft.min() >= 0 and np.allclose(soft.sum(axis=1), 1, atol=1e-5)
        require(valid, partitioner, "give non-negative memberships that sum to 1 for each node")
        partition = replace(partition, memberships=soft)
    partition = regrouped(replace(partition, labels=labels.astype(np.int64, copy=False)), labels)
    require(
        not size or partition.size <= size, partitioner, f"return at most {size} groups, not {partition.size}"
    )
    return partition


def checked_projector(projector: Any, builder: Component, n: int) -> Projector:
    require(isinstance(projector, Projector), builder, f"return a Projector, not {type(projector).__name__}")
    left, right = projector.L, projector.R
    require(sp.issparse(left) and sp.issparse(right), builder, "give L and R as sparse arrays")
    require(left.shape == right.shape and left.shape[1] == n, builder, f"give L and R of shape (groups, {n})")
    require(np.isfinite(left.data).all() and np.isfinite(right.data).all(), builder, "give finite L and R")
    return projector


def checked_reduction(reduction: Any, reducer: Component, shape: tuple[int, int]) -> Reduction:
    require(isinstance(reduction, Reduction), reducer, f"return a Reduction, not {type(reduction).__name__}")
    matrix = reduction.matrix
    require(sp.issparse(matrix) and matrix.shape == shape, reducer, f"give a sparse matrix of shape {shape}")
    require(np.isfinite(matrix.data).all(), reducer, "give a finite matrix")
    return reduction


def checked_findings(findings: Any, evaluator: Component) -> Mapping[str, Any]:
    require(isinstance(findings, Mapping), evaluator, f"return a mapping, not {type(findings).__name__}")
    return findings


def prepared(partitioner: Partitioner, task: Task) -> Callable[[int], Partition]:
    """`partitioner.prepare(task)`, with each partition checked and renumbered."""
    with blaming(partitioner):
        split = partitioner.prepare(task)

    def checked(size: int) -> Partition:
        with blaming(partitioner):
            return checked_partition(split(size), partitioner, len(task.geometry.weights), size)

    return checked


def regrouped(partition: Partition, labels: np.ndarray, classes: np.ndarray | None = None) -> Partition:
    """The partition under new labels, numbered in order of first appearance.

    Its other fields follow if the groups are only renumbered. Otherwise just the soft memberships are
    carried over, within each of the `classes` (n,) that the new groups keep apart.
    """
    labels = renumbered(labels)
    soft, centres, names = partition.memberships, partition.centres, partition.names
    if soft is None and centres is None and names is None and not partition.intervals:
        return replace(partition, labels=labels)
    old = of_groups(partition.labels, labels)  # the old number of each new group, if it has just one
    is_renumbering = np.array_equal(old[labels], partition.labels) and len(np.unique(old)) == len(old)
    if not is_renumbering:
        soft = None if soft is None else _carried(partition, labels, classes)
        return Partition(labels, soft, details=partition.details)
    if soft is not None:
        lost_a_column = len(old) < soft.shape[1]
        soft = soft[:, old]
        if lost_a_column:
            soft = sp.csr_array(sp.diags_array(1 / soft.sum(axis=1)) @ soft)
        soft.sort_indices()
    centres, names = (None if each is None else each[old] for each in (centres, names))
    return replace(partition, labels=labels, memberships=soft, centres=centres, names=names)


def _carried(partition: Partition, labels: np.ndarray, classes: np.ndarray | None) -> sp.csr_array:
    """A node's share in its old group goes to its new one, which still leads.

    Its share in any other goes to the new group that took most of that group's nodes of its class.
    """
    entries = sp.coo_array(partition.memberships)
    count, old_size = entries.shape
    shape = count, labels.max() + 1

    # A source is the part of an old group that lies in one class. Its heir is the new group with most of it.
    offsets = np.zeros(count, np.int64) if classes is None else old_size * renumbered(classes)
    sources, source_of_node = np.unique(offsets + partition.labels, return_inverse=True)
    heirs = sp.csr_array((np.ones(count), (source_of_node, labels))).argmax(axis=1)

    wanted = offsets[entries.row] + entries.col
    places = np.searchsorted(sources, wanted).clip(max=len(sources) - 1)
    exists = sources[places] == wanted  # an old group may have no node of this class
    is_own = entries.col == partition.labels[entries.row]
    groups = np.where(is_own, labels[entries.row], heirs[places])
    soft = sp.csr_array((entries.data[exists], (entries.row[exists], groups[exists])), shape)

    # Shares that add up in another group must not overtake the node's own.
    others = soft - soft * indicator(labels)
    least_own = 1.001 * others.max(axis=1).toarray() + 1e-12
    soft = soft.maximum(sp.csr_array((least_own, (np.arange(count), labels)), shape))
    return scaled(soft, 1 / soft.sum(axis=1))
