"""Cells: small connected sets of nodes, which stand in for the nodes of a graph that is too large to work on.

They are what algebraic multigrid calls aggregates. A slow mode changes little from a node to its neighbours,
so it is nearly constant on a cell, and little is lost by keeping only its average on each. Groups are then
formed from whole cells, on a graph of a few thousand nodes. A sum over such a group is exactly the sum over
its cells, so the nodes need not be read again.

This module only holds cells and values on them. `multilevel/condensing/` and `multilevel/regions/sharded.py`
make them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import group_sums, of_groups, within_classes
from coarsegrain.linalg.blocks import Matrix
from coarsegrain.linalg.components import components


@dataclass(frozen=True, eq=False)
class Cells:
    """c connected sets that cover the n nodes of an undirected graph."""

    labels: np.ndarray
    """(n,) each node's cell."""
    links: sp.csr_array
    """(c, c) Qᵀ A Q: the summed links between cells, and on the diagonal twice those within each."""
    masses: np.ndarray
    """(c,)."""

    @cached_property
    def counts(self) -> np.ndarray:
        """(c,) the number of nodes in each."""
        return np.bincount(self.labels)

    @cached_property
    def components(self) -> np.ndarray:
        """(c,) each cell's component of the graph."""
        return components(self.links, symmetric=True)

    def common(self, values: np.ndarray) -> np.ndarray | None:
        """(c,) the one value that integers (n,) have on each cell, or None if they vary within one."""
        found = np.empty(len(self.masses), values.dtype)
        return found if _is_constant(self.labels, values, found) else None

    def cut(self, classes: np.ndarray, links: Matrix, masses: np.ndarray) -> Cells:
        """The connected pieces of `classes` (n,), which must each lie in one cell.

        `links` (n, n) and `masses` (n,) are those of the nodes.
        """
        labels = components(within_classes(links, classes), symmetric=True)
        return Cells(labels, group_sums(links, labels), np.bincount(labels, masses))


@dataclass(frozen=True, eq=False)
class CellValues:
    """Stands for an array (n, k) of which only the weighted averages on cells are known.

    NumPy and indexing see the array in which each node has its cell's values.
    """

    cells: Cells
    """The c cells that cover the n nodes."""
    averages: np.ndarray
    """(c, k)."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.cells.labels), self.averages.shape[1]

    def __len__(self) -> int:
        return len(self.cells.labels)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.averages[self.cells.labels], dtype)

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self)[index]

    def on(self, pieces: Cells) -> np.ndarray:
        """(len(pieces), k) the values on cells that each lie in one of its own."""
        if pieces is self.cells:
            return self.averages
        return self.averages[of_groups(self.cells.labels, pieces.labels)]

    def on_groups(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(m, k) the averages on the groups `labels` (n,), for the node weights (n,) that the cells sum."""
        cells = self.cells
        if (owners := cells.common(labels)) is not None:
            overlaps = sp.csr_array((cells.masses, (owners, np.arange(len(owners)))))
        else:
            overlaps = sp.csr_array((weights, (labels, cells.labels)))
        return overlaps @ self.averages / overlaps.sum(axis=1)[:, None]


@kernel
def _is_constant(cells: np.ndarray, values: np.ndarray, found: np.ndarray) -> bool:
    for node in range(len(cells)):
        found[np.uint32(cells[node])] = values[node]
    varying = 0
    for node in range(len(cells)):
        varying += found[np.uint32(cells[node])] != values[node]
    return varying == 0
