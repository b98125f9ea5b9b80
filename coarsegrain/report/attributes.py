"""What the nodes' attributes say: a summary for each group, and which of them are names or places."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coarsegrain._util.plain import plain

_TITLE = re.compile(r"(.*[ _.])?(name|label|title)s?", re.IGNORECASE)
_SERIAL = re.compile(r"\D?\d+")
_UNTITLED = re.compile(r"\d+")
_LONGITUDES, _LATITUDES = ("longitude", "long", "lon", "lng"), ("latitude", "lat")


def is_numeric(values: np.ndarray) -> bool:
    """Whether a column holds real numbers. Truth values count as categories."""
    return values.dtype.kind in "iuf"


def category(value: Any) -> Any:
    """The value as text, a number or a truth value, and None where there is none."""
    simple = plain(value) if isinstance(value, np.generic | float) else value
    if isinstance(simple, str):
        return simple or None
    return simple if isinstance(simple, int | float | None) else str(simple)


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of n values, of which c differ."""

    codes: np.ndarray
    """(n,) each node's place in `values`."""
    values: np.ndarray
    """(c,) objects. The first is None, for the nodes without a value."""

    @classmethod
    def of(cls, column: np.ndarray) -> "Categories":
        places: dict[Any, int] = {None: 0}
        codes = [places.setdefault(category(value), len(places)) for value in column.tolist()]
        return cls(np.array(codes), np.fromiter(places, object, len(places)))

    @property
    def are_distinct(self) -> bool:
        """Most nodes that have a value have their own, as with names."""
        return 2 * (len(self.values) - 1) > int(np.count_nonzero(self.codes))

    def majorities(self, labels: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(m,) each group's commonest code, and its share among the members that have a value.

        Of equally common ones, it is the one that comes first in `order`.
        """
        size = labels.max() + 1
        order = order[self.codes[order] > 0]
        # Count each pair of a group and a code, and rank the pairs within each group.
        keys = labels[order] * len(self.values) + self.codes[order]
        pairs, first, counts = np.unique(keys, return_index=True, return_counts=True)
        groups, codes = np.divmod(pairs, len(self.values))
        ranked = np.lexsort((first, -counts, groups))
        best = ranked[np.diff(groups[ranked], prepend=-1) > 0]
        winners, shares = np.zeros(size, int), np.full(size, np.nan)
        winners[groups[best]] = codes[best]
        shares[groups[best]] = counts[best] / np.bincount(groups, counts)[groups[best]]
        return winners, shares


def means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(m,) over the members that have a value; NaN where none has."""
    given = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(labels, np.where(given, values, 0)) / np.bincount(labels, given)


def title_attribute(nodes: np.ndarray, categories: Mapping[str, Categories]) -> str | None:
    """The attribute that holds the nodes' real names, where their own are serial numbers such as 7 or n7."""
    titles = [key for key, each in categories.items() if _TITLE.fullmatch(key) and each.are_distinct]
    if titles and (is_numeric(nodes) or all(_SERIAL.fullmatch(str(name)) for name in nodes)):
        return min(titles, key=len)
    return None


@dataclass(frozen=True)
class Coordinates:
    """The attributes that place the nodes."""

    across: str
    up: str
    on_globe: bool


def coordinates(attributes: Mapping[str, np.ndarray]) -> Coordinates | None:
    """Longitude and latitude, or else x and y. In a table without a header they are known by their ranges."""
    numeric = {
        key.strip().lower(): key
        for key, each in attributes.items()
        if is_numeric(each) and np.isfinite(each).any()
    }

    def reach(key: str) -> float:
        return float(np.nanmax(np.abs(attributes[key])))

    for across_names, up_names in ((_LONGITUDES, _LATITUDES), (("x",), ("y",))):
        across, up = (
            [numeric[each] for each in names if each in numeric] for names in (across_names, up_names)
        )
        if across and up:
            in_degrees = up_names is _LATITUDES and reach(across[0]) <= 360 and reach(up[0]) <= 90
            return Coordinates(across[0], up[0], in_degrees)
    # Adjacent untitled columns, of which one stays within ±90 and the other only within ±180.
    untitled = [
        key for key in numeric.values() if _UNTITLED.fullmatch(key) and attributes[key].dtype.kind == "f"
    ]
    pairs = [
        Coordinates(across, up, True)
        for across in untitled
        for up in untitled
        if abs(int(across) - int(up)) == 1 and reach(up) <= 90 < reach(across) <= 180
    ]
    return pairs[0] if len(pairs) == 1 else None
