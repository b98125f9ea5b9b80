"""What the report shows of the groups."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True, eq=False)
class Groups:
    """n nodes in m groups."""

    nodes: np.ndarray
    """(n,) names."""
    labels: np.ndarray
    """(n,) the group of each node."""
    masses: np.ndarray
    """(m,)."""
    graph: sp.csr_array
    """(m, m) the weight between groups."""
    directed: bool

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels)

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.labels.astype(np.min_scalar_type(len(self.masses))), kind="stable")
        return order, np.cumsum(self.counts) - self.counts

    def listed(self, group: int, most: int) -> str:
        """The first few names in a group."""
        order, starts = self._members
        start, count = starts[group], self.counts[group]
        names = [str(name) for name in self.nodes[order[start : start + min(most, count)]]]
        more = f" and {count - most:,} more" if count > most else ""
        return ", ".join(name if len(name) <= 40 else name[:39] + "…" for name in names) + more

    def tooltip(self, group: int) -> str:
        return f"Group {group}, mass {self.masses[group]:.4g}: {self.listed(group, 5)}"
