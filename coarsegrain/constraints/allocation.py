"""Sharing a size among parts that do not mix: a graph's components, or a chain's closed classes.

This is the problem of apportioning seats, and Webster's method solves it. Where there are too many parts for
each to have a group, the small ones form a *pool*, which counts as one part.

Throughout, `parts` and `classes` are (n,) integers from 0, and no group may hold two classes.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.data import Quotas
from coarsegrain.linalg.algebra import crossed, of_groups, renumbered
from coarsegrain.linalg.cells import CellValues
from coarsegrain.linalg.components import components
from coarsegrain.multilevel.balancing import fewest_groups
from coarsegrain.multilevel.quotas import apportioned, crowding, packed

CARRIED = 1e-4
"""The share of a mode's squared norm from which a component counts as carrying it. Much lower,
the eigensolver's error would count; much higher, a mode that many equal components share would be missed."""


@dataclass(frozen=True, eq=False)
class Allocation:
    """How many groups each part gets, and which nodes may share them."""

    quotas: Quotas
    cells: np.ndarray
    """(n,) classes that no group may mix. Each lies in one part."""
    pooled: np.ndarray
    """(n,) True on the components or closed classes that share groups."""


def carriers(parts: np.ndarray, vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(p,) whether one of the modes lives on each part.

    `vectors` (n, k) are the modes, and `weights` (n,) are the masses under which their norms are taken.
    """
    carries = np.zeros(parts.max() + 1, bool)
    if isinstance(vectors, CellValues):
        parts, weights, vectors = (
            of_groups(parts, vectors.cells.labels),
            vectors.cells.masses,
            vectors.averages,
        )
    for vector in vectors.T:
        shares = np.bincount(parts, np.abs(vector) ** 2 * weights)
        carries |= shares >= min(CARRIED * shares.sum(), shares.max())
    return carries


def among_components(
    parts: np.ndarray, classes: np.ndarray, size: int, cap: int, claims: np.ndarray, mingling: bool
) -> Allocation:
    """Groups in proportion to each component's `claims`, and at least one. Small components may be pooled.

    Args:
        cap: The most nodes in a group, which may raise the groups that a component needs.
        claims: (p,) positive numbers, usually the components' nodes.
        mingling: The pool joins the largest component. Otherwise it gets groups of its own, and no more than
            it has components, since none of those is divided.
    """
    least = _least(parts, classes, cap)
    small = crowding(claims, least, np.zeros(len(claims), np.int64), np.array([size]))
    for pooled in (small, np.ones_like(small)):  # the classes may leave no room for any to stay apart
        host = claims.argmax() if mingling else pooled.argmax()
        owners = renumbered(np.where(pooled, host, np.arange(len(claims))))
        least = _least(owners[parts], classes, cap)
        if least.sum() <= size:
            break
    most = np.bincount(owners[parts])
    if pooled.any() and not mingling:
        most[owners[host]] = _least(parts, classes, len(parts))[pooled].sum()
    groups = apportioned(size, np.bincount(owners, claims), np.minimum(least, most), most)
    return Allocation(Quotas(owners[parts], groups), crossed(classes, owners[parts]), pooled[parts])


def among_closed_classes(closed: np.ndarray, classes: np.ndarray, size: int) -> Allocation:
    """Closed classes stay apart if the size allows. Otherwise they share about half of it, undivided."""
    cells, recurrent = crossed(classes, closed), closed >= 0
    if cells.max() < size:
        return Allocation(Quotas(np.zeros_like(cells), np.array([size])), cells, np.zeros_like(recurrent))
    parts = renumbered(recurrent)
    least, most = _least(parts, classes, len(parts)), np.bincount(parts)
    most[parts[recurrent.argmax()]] = len(np.unique(cells[recurrent]))
    groups = apportioned(size, np.ones(len(most)), least, most)
    return Allocation(Quotas(parts, groups), crossed(classes, parts), recurrent)


def pooled_groups(units: np.ndarray, classes: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Labels 0..size-1 of about equal weight. No unit is divided, and no group holds two classes."""
    units = crossed(classes, units)
    kinds = renumbered(of_groups(classes, units))
    loads = np.bincount(units, weights)
    counts = np.bincount(kinds)
    bins = apportioned(size, np.bincount(kinds, loads) + 1e-300, np.ones_like(counts), counts)
    groups = np.r_[0, np.cumsum(bins)][kinds]  # each unit starts in the first group of its class
    order = np.argsort(kinds, kind="stable")
    ends = np.cumsum(counts)
    for kind in np.flatnonzero(bins > 1):
        members = order[ends[kind] - counts[kind] : ends[kind]]
        groups[members] += packed(loads[members], bins[kind])
    return groups[units]


def sharing(parts: np.ndarray, labels: np.ndarray) -> tuple[int, int]:
    """How many parts share a group with another, and how many zero modes that loses."""
    pairs = crossed(parts, labels)
    parts, labels = of_groups(parts, pairs), of_groups(labels, pairs)
    count = int(parts.max()) + 1
    total = count + int(labels.max()) + 1
    # In the bipartite graph of parts and groups, each component keeps one zero mode.
    joined = components(sp.csr_array((np.ones(len(parts)), (parts, count + labels)), (total, total)))
    members = np.bincount(joined[:count])
    return int(members[members > 1].sum()), count - int(np.count_nonzero(members))


def _least(parts: np.ndarray, classes: np.ndarray, cap: int) -> np.ndarray:
    """The groups that each part needs, to keep the classes apart and under the cap."""
    cells = crossed(classes, parts)
    return np.bincount(of_groups(parts, cells), fewest_groups(np.bincount(cells), cap)).astype(np.int64)
