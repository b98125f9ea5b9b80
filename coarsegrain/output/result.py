"""The result of a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.linalg.algebra import indicator


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A reduction of n nodes to m groups."""

    nodes: np.ndarray
    """(n,) the original names."""
    labels: np.ndarray
    """(n,) the group of each node, numbered in order of first appearance."""
    matrix: sp.csr_array
    """(m, m) the reduced matrix, in the structure's own form."""
    graph: sp.csr_array
    """(m, m) Qᵀ A Q, the total weight between groups; for a chain, the stationary flux."""
    edges: sp.csr_array
    """(m, m) `graph` with each undirected pair once, so that it sums to the input's total weight."""
    directed: bool
    L: sp.csr_array
    R: sp.csr_array
    masses: np.ndarray
    """(m,) the summed node weights of each group; for a chain, its stationary probability."""
    report: dict[str, Any]
    config: dict[str, Any]
    """The run's settings, with every default resolved."""
    left_out: np.ndarray
    """The names of the nodes that `load.restrict` dropped."""
    soft: sp.csr_array | None = None
    centres: sp.csr_array | None = None
    """(m, d) the groups' centres, where the partitioner gives them: annealing's intermediate graph Z."""
    coarser: Mapping[int, Result] = field(default_factory=dict)
    """The other levels, by the size that was asked for."""

    @property
    def size(self) -> int:
        return len(self.masses)

    @cached_property
    def memberships(self) -> sp.csr_array:
        """(n, m), non-negative with rows that sum to 1: soft where the method gives that."""
        return indicator(self.labels) if self.soft is None else self.soft

    def at(self, size: int) -> Result:
        """The level of that size, from a run with a list of sizes."""
        levels = {self.report["size_asked"] or self.size: self, **self.coarser}
        levels = {level.size: level for level in levels.values()} | levels
        if size not in levels:
            raise InputError(f"this result has no level of size {size}; it has {sorted(levels)}")
        return levels[size]

    def restrict(self, signals: Any) -> Any:
        """L X: from one row per node to one row per group."""
        return self.L @ _with_rows(signals, self.L.shape[1], "node")

    def lift(self, signals: Any) -> Any:
        """R* Y: from one row per group to one row per node."""
        return self.R.conj(copy=False).T @ _with_rows(signals, self.R.shape[0], "group")

    def members(self) -> list[np.ndarray]:
        """The names in each group."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(self.nodes[order], np.cumsum(np.bincount(self.labels))[:-1])

    def to_networkx(self) -> Any:
        """The reduced graph. Nodes have `mass`, `size` and `members`; edges have `weight`."""
        import networkx as nx

        graph = nx.DiGraph() if self.directed else nx.Graph()
        for group, (mass, names) in enumerate(zip(self.masses.tolist(), self.members(), strict=True)):
            graph.add_node(group, mass=mass, size=len(names), members=names.tolist())
        edges = self.edges.tocoo()
        graph.add_weighted_edges_from(
            zip(edges.row.tolist(), edges.col.tolist(), edges.data.tolist(), strict=True)
        )
        return graph

    def to_graphml(self, path: str | PathLike[str]) -> None:
        """Write `to_networkx()`, with each group's members as a JSON list."""
        from coarsegrain.output.files import write_graphml

        write_graphml(self, Path(path))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the output folder, whole or not at all. Only an earlier result is ever replaced."""
        from coarsegrain.output.folder import save

        save(self, Path(folder))

    def figures(self) -> dict[str, Any]:
        """The report's figures by name. Each shows itself in Jupyter, and has `.svg` and `.save(path)`."""
        from coarsegrain.report.figures import figures

        return figures(self)

    def _repr_html_(self) -> str:
        from coarsegrain.report.page import card

        return card(self)

    def __str__(self) -> str:
        from coarsegrain.report.summary import summary

        return summary(self.report)

    def __repr__(self) -> str:
        return f"<Result: {len(self.nodes):,} nodes in {self.size:,} groups>"


def _with_rows(signals: Any, rows: int, each: str) -> Any:
    signals = signals if sp.issparse(signals) else np.asarray(signals)
    if signals.shape[:1] != (rows,):
        raise InputError(f"expected {rows:,} rows, one for each {each}, and got shape {signals.shape}")
    return signals
