"""Bringing any partitioner's groups to their quotas, and under a cap.

Surplus groups are merged by Ward's cost in the geometry. Missing ones are made by cutting groups into
regions along their links. Labels are (n,) integers 0..m-1 throughout, and no group holds two `classes` (n,).
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.ward import merged_by_ward
from coarsegrain.core.data import Quotas, Task
from coarsegrain.linalg.algebra import indicator, of_groups, renumbered, scaled, triple_product
from coarsegrain.linalg.blocks import is_local
from coarsegrain.multilevel.balancing import capped, fewest_groups
from coarsegrain.multilevel.quotas import apportioned
from coarsegrain.multilevel.regions.start import regions

SKETCH = 24
"""Random coordinates that stand for a group's links. With far fewer, unlike groups would seem near by chance;
with far more, the search tree that finds near groups would be no faster than trying all pairs."""


def merged_down(task: Task, labels: np.ndarray, classes: np.ndarray, quotas: Quotas | int) -> np.ndarray:
    """Merge groups by Ward's cost, until no part has more than its quota.

    Args:
        task: Its geometry gives the nodes' points and weights.
        labels: (n,) the groups so far.
        classes: (n,) only groups of one class merge.
        quotas: The most groups in each part, or one number for all the nodes.

    Returns:
        (n,) the new labels.
    """
    if not isinstance(quotas, Quotas):
        quotas = Quotas(np.zeros(len(labels), np.int32), np.array([quotas]))
    parts = of_groups(quotas.parts, labels)
    if (np.bincount(parts, minlength=len(quotas.groups)) <= quotas.groups).all():
        return labels
    weights, kinds = np.bincount(labels, task.geometry.weights), of_groups(classes, labels)
    return merged_by_ward(group_centres(task, labels), weights, kinds, quotas.groups, parts)[labels]


def split_up(task: Task, labels: np.ndarray, quotas: Quotas) -> np.ndarray:
    """The groups, with those of each part that has too few cut into regions until it meets its quota."""
    short = np.bincount(of_groups(quotas.parts, labels), minlength=len(quotas.groups)) < quotas.groups
    if not short.any():
        return labels
    parts = np.where(short, np.cumsum(short) - 1, -1)[quotas.parts]
    found = regions(links_between(task), task.system.weights, None, parts, quotas.groups[short], labels)
    return renumbered(np.where(found < 0, labels, labels.max() + 1 + found))


def under_cap(task: Task, labels: np.ndarray, classes: np.ndarray, size: int) -> np.ndarray:
    """The groups with none over the task's cap. `size` groups must be enough for that."""
    cap = task.cap(size)
    if np.bincount(labels).max() <= cap:
        return labels
    nodes, groups = np.bincount(classes), np.bincount(of_groups(classes, labels))
    least = fewest_groups(nodes, cap)
    if (groups < least).any():  # some class needs more groups, which the others must give up
        quotas = Quotas(classes, apportioned(size, groups.astype(float), least, nodes))
        labels = split_up(task, merged_down(task, labels, classes, quotas), quotas)
    return capped(links_between(task), labels, classes, cap)


def links_between(task: Task) -> sp.csr_array:
    """A symmetric matrix (n, n) whose entries off the diagonal are the links of the task's graph.

    It is empty if the graph is sharded, since those links stay on the cluster.
    """
    pencil = task.system.pencil
    matrix = pencil.matrix if pencil.conserving else task.system.flux
    if not is_local(matrix):
        return sp.csr_array(matrix.shape)
    matrix = abs(matrix) if task.system.graph.signed else matrix
    symmetric = pencil.hermitian if pencil.conserving else not task.system.graph.directed
    return matrix if symmetric else sp.csr_array(matrix + matrix.T)


def group_centres(task: Task, labels: np.ndarray) -> np.ndarray:
    """(m, d) the mean coordinates, or else a sketch of the links between groups."""
    members, points = indicator(labels), task.geometry.points
    if isinstance(points, np.ndarray):
        weights = np.maximum(task.geometry.weights, 1e-300)
        shares = scaled(members, weights / (members.T @ weights)[labels])
        return shares.T.astype(np.result_type(points.real, np.float32)) @ points
    flux = abs(triple_product(members.T, task.system.flux, members.T))
    links = sp.hstack([flux, flux.T], format="csr")
    links = sp.diags_array(1 / np.maximum(links.sum(axis=1), 1e-300)) @ links
    return links.sqrt() @ np.random.default_rng(task.seed).standard_normal((links.shape[1], SKETCH))
