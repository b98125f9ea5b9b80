"""The groups as people see them: their names, their members and their table."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.formatting import shortened
from coarsegrain._util.plain import free_key
from coarsegrain.report.attributes import Categories, is_numeric, means, title_attribute

_OWN_COLUMNS = ("group", "name", "size", "mass")


@dataclass(frozen=True, eq=False)
class Moves:
    """How a small Markov chain moves between its m groups."""

    rates: sp.csr_array
    """(m, m) from each group to each other one."""
    meaning: str
    """What those are, such as "rates per ns"."""
    ends: np.ndarray | None
    """(m,) the target that each terminal group belongs to, and "" on the others. None without targets."""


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
    strengths: np.ndarray
    """(n,) how well connected each node is."""
    attributes: Mapping[str, np.ndarray]
    """Each (n,)."""
    given_names: np.ndarray | None
    """(m,) where the groups came with names."""
    moves: Moves | None = None
    """For a Markov chain."""

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels)

    @cached_property
    def categories(self) -> dict[str, Categories]:
        return {key: Categories.of(each) for key, each in self.attributes.items() if not is_numeric(each)}

    @cached_property
    def majorities(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each categorical attribute, (m,) the groups' commonest codes and their shares."""
        return {key: each.majorities(self.labels, self._order) for key, each in self.categories.items()}

    @cached_property
    def names(self) -> np.ndarray:
        """(m,) the given names, or those of the best-connected members.

        A chain's terminal group has its target's name. Where states are only numbered, a member's number
        would be mistaken for the group's, so the groups are called "group 0" and so on.
        """
        if self.given_names is not None:
            return self.given_names
        names = self._called(self._order[self._starts])
        if self.moves is None:
            return names
        if self.nodes.dtype.kind in "iu" and self._titles is None:
            names = np.array([f"group {group}" for group in range(len(names))], object)
        if (ends := self.moves.ends) is None:
            return names
        _, targets, counts = np.unique(ends.astype(str), return_inverse=True, return_counts=True)
        return np.where((ends != "") & (counts[targets] == 1), ends, names.astype(object))

    def table(self) -> dict[str, np.ndarray]:
        """Columns (m,): group, name, size, mass, and each attribute's mean, or its majority and share."""
        own = np.arange(len(self.masses)), self.names, self.counts, self.masses
        columns = dict(zip(_OWN_COLUMNS, own, strict=True))
        if self.moves and self.moves.ends is not None:
            columns[free_key("terminal", {*self.attributes})] = self.moves.ends
        for key, values in self.attributes.items():
            name = free_key(key, {*columns, *self.attributes}) if key in _OWN_COLUMNS else key
            if is_numeric(values):
                columns[name] = means(values, self.labels)
            else:
                winners, shares = self.majorities[key]
                columns[name] = self.categories[key].values[winners]
                columns[free_key(f"{name}_share", {*columns, *self.attributes})] = shares
        return columns

    def listed(self, group: int, most: int) -> str:
        """The best-connected members of a group."""
        start, count = self._starts[group], self.counts[group]
        names = self._called(self._order[start : start + min(most, count)])
        more = f" and {count - most:,} more" if count > most else ""
        return ", ".join(shortened(str(name), 40) for name in names) + more

    def majority(self, key: str, group: int) -> str:
        """A group's commonest value of a categorical attribute, with its share."""
        code, share = (each[group] for each in self.majorities[key])
        return f"{shortened(str(self.categories[key].values[code]), 40)} {share:.0%}" if code else ""

    @cached_property
    def _titles(self) -> Categories | None:
        key = title_attribute(self.nodes, self.categories)
        return None if key is None else self.categories[key]

    @cached_property
    def _order(self) -> np.ndarray:
        """(n,) the nodes by group, and in each the best connected first. Nameless ones come last."""
        order = np.argsort(-self.strengths, kind="stable")
        ranks = 2 * self.labels
        if self._titles is not None:
            ranks[self._titles.codes == 0] += 1
        ranks = ranks.astype(np.min_scalar_type(2 * len(self.masses)))  # narrow integers get a radix sort
        return order[np.argsort(ranks[order], kind="stable")]

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    def _called(self, indices: np.ndarray) -> np.ndarray:
        if self._titles is None:
            return self.nodes[indices]
        codes = self._titles.codes[indices]
        return np.where(codes > 0, self._titles.values[codes], self.nodes[indices].astype(object))
