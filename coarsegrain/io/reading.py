"""What a reader found, before the rules of kind and direction are applied to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.data import Kind

CHAINS = ("transitions", "counts", "rates")
"""The kinds that are Markov chains."""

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
    lengths: bool = False
    """The format says that a larger weight is a weaker tie."""
    directed: bool | None = None
    """What the input declares."""
    bipartite: bool = False
    """What the input declares."""
    sides: tuple[np.ndarray, np.ndarray] | None = None
    """Masks of the nodes of the first kind and of the second, where the entries do not show them."""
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

    @property
    def noise(self) -> float:
        """The relative error that arithmetic may have left in the entries."""
        return 1e-6 if self.matrix.dtype in (np.float32, np.complex64) else 1e-12


@dataclass(frozen=True, eq=False)
class Trajectories:
    runs: list[np.ndarray]
    """The state of each frame: integers, or text."""
    facts: Mapping[str, Any] = field(default_factory=dict)


def from_edges(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, nodes: np.ndarray, **said: Any
) -> Reading:
    """The reading of a list of edges.

    Args:
        sources: (k,) the position in `nodes` of each edge's first end.
        targets: (k,) that of its second end.
        weights: (k,) numbers, or None if every edge weighs 1.
        nodes: (n,) the names of the nodes.
        said: Other fields of the `Reading`, such as `directed`.
    """
    shape = said.pop("shape", (len(nodes), len(nodes)))
    ends = (np.asarray(sources, np.int32), np.asarray(targets, np.int32))
    values = np.broadcast_to(1.0, len(sources)) if weights is None else weights
    matrix = sp.coo_array((values, ends), shape=shape)
    return Reading(matrix, nodes, **{"listed": True, "weighted": weights is not None, **said})


def with_directions(edges: Reading, is_arc: np.ndarray, parallel: bool = True) -> Reading:
    """The edges, of which each declares its direction. Among arcs, an edge is an arc each way.

    `parallel` edges add up whichever way round they are written.
    """
    (sources, targets), values, place = edges.matrix.coords, edges.matrix.data, edges.place
    if is_arc.any() and not is_arc.all():
        again = np.flatnonzero(~is_arc & (sources != targets))
        rows = np.append(np.arange(len(values)), again)  # the row that each arc comes from
        sources, targets = np.append(sources, targets[again]), np.append(targets, sources[again])
        values = values[rows]
        edges = replace(edges, place=place and (lambda entry: place(rows[entry])))
    elif parallel and not is_arc.any():
        sources, targets = np.minimum(sources, targets), np.maximum(sources, targets)
    matrix = sp.coo_array((values, (sources, targets)), shape=edges.matrix.shape)
    return replace(edges, matrix=matrix, directed=bool(is_arc.any()))


def with_facts(reading: Any, **facts: Any) -> Any:
    return replace(reading, facts={**reading.facts, **facts})
