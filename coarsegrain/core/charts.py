"""Figures as data. A component declares them, the result saves them, and the report draws them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from coarsegrain._util.plain import plain

Style = Literal["line", "dots", "rings", "joined"]


@dataclass(frozen=True)
class Series:
    """Points of a chart. Those with None, NaN or an infinite value are left out."""

    x: Any
    y: Any
    """As many real numbers as `x`."""
    style: Style = "joined"
    """`joined` is a line with dots."""
    label: str = ""
    """Its entry in the legend."""
    colour: int | None = None
    """A place in the report's palette. By default each series takes the next."""

    def __post_init__(self) -> None:
        x, y = (np.asarray(each, float) for each in (self.x, self.y))
        if x.ndim != 1 or x.shape != y.shape:
            raise ValueError(f"a series needs x and y of one length, not of shapes {x.shape} and {y.shape}")
        if self.style not in get_args(Style):
            raise ValueError(f"a series' style is one of {', '.join(get_args(Style))}, not {self.style!r}")
        if not isinstance(self.colour, int | np.integer | None):
            raise ValueError(f"a series' colour is a place in the palette, not {self.colour!r}")
        object.__setattr__(self, "x", plain(x))
        object.__setattr__(self, "y", plain(y))


@dataclass(frozen=True)
class Chart:
    """Series on two axes. An axis turns logarithmic where its values call for that."""

    name: str
    """Its key in `result.figures()`."""
    title: str
    series: Sequence[Series]
    x_label: str = ""
    y_label: str = ""
    caption: str = ""


@dataclass(frozen=True)
class Split:
    """Cluster `child` branches off cluster `parent`. The first cluster is 0."""

    parent: int
    child: int
    step: int
    """Splits of one step are drawn one above the other."""
    tick: str = ""
    """The step's mark on the axis."""
    tip: str = ""


@dataclass(frozen=True)
class Tree:
    """How the groups arose by splitting."""

    name: str
    title: str
    splits: Sequence[Split]
    """In the order in which they happened."""
    clusters: Sequence[int]
    """The cluster that each group is."""
    x_label: str = ""
    caption: str = ""

    def __post_init__(self) -> None:
        known = {0}
        for split in self.splits:
            if split.parent not in known:
                raise ValueError(f"cluster {split.parent} splits before it has branched off")
            known.add(split.child)


def as_data(figure: Chart | Tree) -> dict[str, Any]:
    """The figure in JSON's terms."""
    if isinstance(figure, Chart):
        return plain(vars(figure) | {"series": [vars(each) for each in figure.series]})
    if isinstance(figure, Tree):
        return plain(vars(figure) | {"splits": [vars(each) for each in figure.splits]})
    raise TypeError(f"a figure is a Chart or a Tree, not {type(figure).__name__}")


def from_data(data: Mapping[str, Any]) -> Chart | Tree:
    """The inverse of `as_data`."""
    if "series" in data:
        return Chart(**{**data, "series": [Series(**each) for each in data["series"]]})
    return Tree(**{**data, "splits": [Split(**each) for each in data["splits"]]})
