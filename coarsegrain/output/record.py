"""The data of a result. `Result` adds what can be done with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.plain import beside
from coarsegrain.core.charts import Chart, Tree
from coarsegrain.linalg.closed_classes import off_diagonal
from coarsegrain.report.groups import Groups, Moves


@dataclass(frozen=True, eq=False, repr=False)
class Record:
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
    calibrated: np.ndarray | None = None
    """The weight that the reduced matrix gives each entry of `edges.data`. Format 1 did not keep it."""
    strengths: np.ndarray | None = None
    """(n,) the total weight of each node's links to others. Format 1 did not keep it."""
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The nodes' attributes, each (n,)."""
    given_names: np.ndarray | None = None
    """(m,) the groups' names, where they were given with names."""
    targets: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each target of a chain, (n,) the chance of reaching it first."""
    predictions: np.ndarray | None = None
    """(n,) each node's predicted class, where the run was given the labels of some."""
    charts: tuple[Chart | Tree, ...] = ()
    """The figures that the run's components declared."""
    coarser: Mapping[int, "Record"] = field(default_factory=dict)
    """The other levels, by the size that was asked for."""

    @property
    def size(self) -> int:
        return len(self.masses)

    @cached_property
    def groups(self) -> Groups:
        """The groups as the tables and the report show them."""
        strengths = np.zeros(len(self.nodes)) if self.strengths is None else self.strengths
        # As objects, since the mean of numbered classes would mean nothing.
        predicted = {} if self.predictions is None else {"predicted": self.predictions.astype(object)}
        return Groups(
            self.nodes,
            self.labels,
            self.masses,
            self.graph,
            self.directed,
            strengths,
            beside(self.attributes, predicted),
            self.given_names,
            self._moves(),
        )

    def _moves(self) -> Moves | None:
        """None unless the matrix is a Markov chain's."""
        system = self.report.get("system", {})
        if not {"stationary_method", "step", "time_unit"} <= system.keys() or np.iscomplexobj(self.matrix):
            return None
        is_continuous = bool(self.matrix.diagonal().max() <= 0 and np.abs(self.matrix.sum()) < self.size / 2)
        misses = [np.abs(self.matrix.sum(axis=axis) - (not is_continuous)).max() for axis in (1, 0)]
        # Where both sums fit, the column form shows in that L sums over the groups, and R averages.
        in_columns = self.L.sum() > self.R.sum() + 0.5 or misses[0] > 1e-9 + 1e3 * misses[1]
        rates = off_diagonal(sp.csr_array(self.matrix.T if in_columns else self.matrix))
        step, unit = system["step"], system["time_unit"]
        if is_continuous:
            return Moves(
                rates / step, f"rates per {'unit of time' if unit == 'time units' else unit}", self._ends()
            )
        span = "one step" if (step, unit) == (1, "steps") else f"a step of {step:g} {unit}"
        return Moves(rates, f"chances in {span}", self._ends())

    def _ends(self) -> np.ndarray | None:
        """A target's groups are those that have stationary mass, and reach it for certain."""
        if not self.targets:
            return None
        ends = np.full(self.size, "", object)
        for name, fates in self.targets.items():
            ends[(self.masses > 0) & (np.bincount(self.labels, fates < 1) == 0)] = name
        return ends

    def members(self) -> list[np.ndarray]:
        """The names in each group."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(self.nodes[order], np.cumsum(np.bincount(self.labels))[:-1])
