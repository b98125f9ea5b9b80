"""What a reader found, before the rules of kind and direction are applied to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.data import Kind

Place = Callable[[int], str]
"""Says where the k-th row or entry stands in the input, as 'line 12'."""


@dataclass(frozen=True, eq=False)
class Reading:
    """The entries of a square matrix, and what the input says about them."""

    matrix: sp.sparray
    """(n, n). A COO array may repeat a pair, and keeps the order of the input."""
    nodes: np.ndarray | None = None
    """(n,) names; 0..n-1 if absent."""
    listed: bool = False
    """A list of edges, where one row may stand for both directions. Otherwise a matrix."""
    weighted: bool = True
    directed: bool | None = None
    """What the input declares."""
    symmetry: Literal["symmetric", "skew-symmetric", "hermitian"] | None = None
    """One triangle stands for both."""
    kind: Kind | None = None
    """What the input declares."""
    lag: int | None = None
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    node_weights: np.ndarray | None = None
    place: Place | None = None
    """Where each entry of a COO `matrix` stands."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """JSON-like, for `Graph.source`."""
    trajectories: tuple[np.ndarray, ...] = ()
    """The runs that the entries were counted from, as in `Graph.trajectories`."""


@dataclass(frozen=True, eq=False)
class Trajectories:
    runs: list[np.ndarray]
    """The state of each frame: integers, or text."""
    facts: Mapping[str, Any] = field(default_factory=dict)


def from_edges(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, nodes: np.ndarray, **said: Any
) -> Reading:
    """The reading of edges whose ends are positions in `nodes`. `said` sets its other fields."""
    shape = said.pop("shape", (len(nodes), len(nodes)))
    ends = (np.asarray(sources, np.int32), np.asarray(targets, np.int32))
    values = np.broadcast_to(1.0, len(sources)) if weights is None else weights
    matrix = sp.coo_array((values, ends), shape=shape)
    return Reading(matrix, nodes, **{"listed": True, "weighted": weights is not None, **said})


def with_facts(reading: Any, **facts: Any) -> Any:
    return replace(reading, facts={**reading.facts, **facts})
