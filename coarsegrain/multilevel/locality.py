"""Whether a graph's links are local, as on a map or a mesh, or make it a small world.

A breadth-first search tells them apart. On a map its levels are rings, each with a small share of the nodes.
In a small world a few steps reach everyone, so one level holds a large share.

A directed graph counts as a map only if many of its arcs also have an arc back, as streets do. One whose
nodes all have the same few arcs out is taken for a graph of nearest neighbours, and is not searched.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain.linalg.bfs import Levels, bfs_levels

SAMPLED_ARCS = 2000
"""Enough to know the share of returned arcs within two points."""
RETURNED = 0.5
"""The share of a map's arcs that have an arc back. Half of that will do where all out-degrees are equal. Much
more would rule out towns with many one-way streets. Much less would admit graphs whose walks mostly run one
way."""
WIDEST_LEVEL = 0.25
"""No breadth-first level of a map holds more of the nodes. In a small world, one holds about half."""


def is_small_world(levels: Levels) -> bool:
    """Whether one level of the search holds a large share of the largest component."""
    return levels.widest > WIDEST_LEVEL * int(np.bincount(levels.labels).max())


def is_map(arcs: sp.csr_array) -> bool:
    """Whether the arcs (n, n) are mostly returned, and local, as streets or nearest neighbours are."""
    entries = np.unique(np.linspace(0, arcs.nnz - 1, min(arcs.nnz, SAMPLED_ARCS)).astype(np.int64))
    tails, heads = np.searchsorted(arcs.indptr, entries, side="right") - 1, arcs.indices[entries]
    tails, heads = tails[tails != heads], heads[tails != heads]
    if not len(tails):
        return False
    returned = int(np.count_nonzero(arcs[heads, tails])) / len(tails)
    degrees = np.diff(arcs.indptr)
    if degrees.min() == degrees.max() and 4 * degrees[0] <= len(degrees):
        return returned >= RETURNED / 2
    if returned < RETURNED:
        return False
    return not is_small_world(bfs_levels(sp.csr_array(arcs + arcs.T)))
