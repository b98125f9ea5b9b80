"""The result of a run."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.plain import beside
from coarsegrain.io.names import find_names
from coarsegrain.linalg.algebra import indicator
from coarsegrain.output.archive import read_archive
from coarsegrain.output.exports import to_networkx, write_graphml
from coarsegrain.output.folder import archive_in, save
from coarsegrain.output.record import Record
from coarsegrain.report.figures import figures
from coarsegrain.report.page import card
from coarsegrain.report.summary import summary
from coarsegrain.report.svg import Figure

if TYPE_CHECKING:
    import pandas as pd

MOST_MEMBERSHIP_COLUMNS = 100
"""Up to this many groups, the table of nodes has a column for each membership. They are dense, so many more
would take much memory."""


class Result(Record):
    """A reduction of n nodes to m groups: the groups, the reduced matrix, and a report on both."""

    coarser: Mapping[int, Result]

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

    def macrostates(self, trajectory: Any) -> Any:
        """The group of each frame of a trajectory, or a list of such arrays for a list of trajectories.

        Frames give their states by name. One whose state is not in `nodes`, such as -1, gets -1.
        """
        if isinstance(trajectory, list | tuple) and len(trajectory) and np.ndim(trajectory[0]):
            return [self.macrostates(run) for run in trajectory]
        frames = np.asarray(trajectory)
        states, places = np.unique(
            frames.astype(str) if frames.dtype == object else frames, return_inverse=True
        )
        return np.r_[self.labels, -1][find_names(self.nodes, states.tolist())][places]

    def restrict(self, signals: Any) -> Any:
        """L X: from one row per node to one row per group."""
        return self.L @ _with_rows(signals, self.L.shape[1], "node")

    def lift(self, signals: Any) -> Any:
        """R* Y: from one row per group to one row per node."""
        return self.R.conj(copy=False).T @ _with_rows(signals, self.R.shape[0], "group")

    @property
    def fates(self) -> pd.DataFrame | None:
        """One row a node and one column a target: the chance of reaching it first. None without targets."""
        return self._by_node(self.targets) if self.targets else None

    def to_frame(self) -> pd.DataFrame:
        """One row a node, indexed by name: its `group`, its memberships if they are soft, and its fates.

        `membership` is that of its own group. Up to 100 groups, `membership_0`, ... give them all.
        A run with labels adds each node's `predicted` class.
        """
        columns = {"group": self.labels}
        if self.predictions is not None:
            columns["predicted"] = self.predictions
        if self.soft is not None:
            columns["membership"] = self.soft[np.arange(len(self.labels)), self.labels]
            if self.size <= MOST_MEMBERSHIP_COLUMNS:
                columns |= {f"membership_{group}": each for group, each in enumerate(self.soft.T.toarray())}
        return self._by_node(beside(columns, self.targets))

    def group_table(self) -> pd.DataFrame:
        """One row a group: its `name`, `size` and `mass`, and a summary of each node attribute.

        A numeric attribute gives its mean. Any other gives its majority, and that share as `ATTRIBUTE_share`.
        """
        import pandas as pd

        return pd.DataFrame(self.groups.table()).set_index("group")

    def to_networkx(self) -> Any:
        """The reduced graph. Nodes have the group table's columns, and their `members` as a JSON list.

        Edges have their total `weight`, and the `calibrated_weight` that the reduced matrix gives them.
        """
        return to_networkx(self)

    def to_graphml(self, path: str | PathLike[str]) -> None:
        """Write the graph of `to_networkx()`."""
        write_graphml(self, Path(path), members=True)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the output folder, whole or not at all. Only an earlier result is ever replaced."""
        save(self, Path(folder))

    def figures(self, colour: str | None = None) -> dict[str, Figure]:
        """The report's figures by name. Each shows itself in Jupyter, and has `.svg` and `.save(path)`.

        Args:
            colour: The node attribute that colours the map. By default the one that the groups follow best.
        """
        return figures(self.report, self.groups, self.charts, colour)

    def _by_node(self, columns: Mapping[str, np.ndarray]) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(dict(columns), pd.Index(self.nodes, name="node", tupleize_cols=False))

    def _repr_html_(self) -> str:
        return card(self.report)

    def __str__(self) -> str:
        return summary(self.report)

    def __repr__(self) -> str:
        return f"<Result: {len(self.nodes):,} nodes in {self.size:,} groups>"


def open_result(path: str | PathLike[str]) -> Result:
    """A saved result, of this release or an earlier one.

    Args:
        path: The output folder, or its `result.npz`.

    Example:
        >>> cg.open_result("out").group_table()  # doctest: +SKIP
    """
    return read_archive(archive_in(Path(path)), Result)


def _with_rows(signals: Any, rows: int, each: str) -> Any:
    signals = signals if sp.issparse(signals) else np.asarray(signals)
    if signals.shape[:1] != (rows,):
        raise InputError(f"expected {rows:,} rows, one for each {each}, and got shape {signals.shape}")
    return signals
