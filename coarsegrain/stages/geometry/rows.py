"""Each node as its row of links (Xu, Salapaka and Beck, §II and §IV)."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, SerializeAsAny, model_validator

from coarsegrain._util.errors import ConfigError, InputError
from coarsegrain.cluster.points.from_links import (
    formed_power,
    has_negative_entry,
    side_by_side,
)
from coarsegrain.cluster.points.lagged import Power
from coarsegrain.cluster.points.sparse_rows import divided
from coarsegrain.core import features
from coarsegrain.core.blame import title
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.distance import KL, Euclidean
from coarsegrain.core.registry import find
from coarsegrain.core.stages import Distance, GeometryBuilder
from coarsegrain.io import NodeValues, node_values
from coarsegrain.linalg.algebra import absolute_row_sums, plus_diagonal, scaled
from coarsegrain.linalg.blocks import Matrix, transform, transposed
from coarsegrain.linalg.closed_classes import off_diagonal


class Rows(GeometryBuilder):
    """Nodes are alike if they link to, and are linked from, the same nodes.

    A graph's rows are its weights. A chain's are its transition probabilities, or its rates of leaving.
    """

    name = "rows"
    provides = {features.DISTRIBUTIONS}
    prefers = {
        "purpose": ["roles"],
        "structure": ["adjacency"],
        "partition": ["annealing"],
        "projector": ["mean"],
        "evaluate": ["distortion"],
    }
    error_meaning = "share of the differences between the nodes that the groups lose"
    blockwise = True

    distance: SerializeAsAny[Distance] | None = None
    """How unlike two rows are. By default `kl`, or `euclidean` if weights are negative or complex."""
    weights: Literal["uniform", "strength", "stationary", "input"] | NodeValues | None = Field(
        None, union_mode="left_to_right"
    )
    """How much each node counts: `uniform`, `strength` (the weight of the links in use), `stationary`
    (on transient states, the expected visits), `input` (the node weights that were loaded), or your own,
    as a node attribute, a `node,weight` file, a mapping or a list. By default `stationary` for a chain,
    `input` if there are any, else `strength`."""
    links: Literal["out", "in", "both"] | None = None
    """Whose rows to compare. By default `both` for a directed graph at lag 1, else `out`."""
    normalize: bool = True
    """Scale each row to sum to 1, so that only its pattern counts."""
    lag: PositiveInt = 1
    """Compare where the random walk is after this many steps, which reveals slow structure."""

    @model_validator(mode="after")
    def _lag_follows_the_walk(self) -> Self:
        if self.lag > 1 and (self.links not in (None, "out") or not self.normalize):
            raise ConfigError(
                "a lag follows the walk forwards, so it needs links: out and normalize: true", "lag"
            )
        return self

    def needed(self) -> set[features.Feature]:
        walks = self.lag > 1 or (isinstance(self.weights, str) and self.weights == "stationary")
        return {features.NON_NEGATIVE} if walks else set()

    def fitted(self, system: System, sizes: Sequence[int], modes: int | None) -> Self:
        graph, is_chain = system.graph, features.CHAIN in system.structure.provided()
        distance = self.distance or (Euclidean() if graph.signed else KL())
        weights = self.weights
        if weights is None and is_chain:
            weights = "stationary"
        elif weights is None:
            weights = "strength" if graph.node_weights is None else "input"
        has_two_sides = graph.directed and not is_chain and self.lag == 1
        links = self.links or ("both" if has_two_sides else "out")
        return self.model_copy(update={"distance": distance, "weights": weights, "links": links})

    def build(self, system: System, seed: int) -> Geometry:
        options = self.fitted(system, (), None)
        assert options.distance
        rows = options._rows(system)
        if features.DISTRIBUTIONS in options.distance.needed():
            _refuse_signed(system, rows, options.distance)
        strengths = absolute_row_sums(rows)
        weights = options._weights(system, strengths)
        if self.lag > 1:  # as in a chain, a node with no way out is absorbing
            loops = np.where(strengths == 0, 1.0, 0.0)
            rows, strengths = plus_diagonal(rows, loops), strengths + loops
        if self.normalize:
            rows = transform(rows, divided, by_row=[strengths])
        return Geometry(_power(rows, self.lag, options.distance), weights, options.distance)

    def error(self, reduction: Reduction) -> float:
        left, whole = reduction.geometry.distortions(reduction.partition.labels)
        return left / whole if whole else 0.0

    def _rows(self, system: System) -> Matrix:
        if features.CHAIN not in system.structure.provided():
            forward = system.graph.matrix
            backward = forward if self.links == "out" or not system.graph.directed else transposed(forward)
        else:
            forward = backward = system.matrix if system.pencil.origin else off_diagonal(system.matrix)
            if self.links != "out":  # the chain run backwards in time
                backward = scaled(transposed(forward), 1 / system.weights, system.weights)
        sides = {"out": [forward], "in": [backward], "both": [forward, backward]}[self.links or "out"]
        return side_by_side(sides)

    def _weights(self, system: System, strengths: np.ndarray) -> np.ndarray:
        graph = system.graph
        match self.weights if isinstance(self.weights, str) else None:
            case "uniform":
                return np.ones(graph.size)
            case "strength":
                return strengths
            case "stationary":
                is_chain = features.CHAIN in system.structure.provided()
                return (system if is_chain else find("structure", "stochastic")().build(graph)).weights
            case "input":
                if graph.node_weights is None:
                    raise InputError("geometry.weights is `input`, but no node weights were loaded")
                return graph.node_weights
        try:
            weights = node_values(graph, self.weights, numeric=True)
        except InputError as fault:
            raise InputError(
                f"geometry.weights (uniform, strength, stationary or your own): {fault}"
            ) from None
        if (bad := weights < 0).any():
            node, weight = graph.nodes[bad][0], weights[bad][0]
            raise InputError(f"geometry.weights must not be negative; node {node} has {weight:g}")
        if not weights.any():
            raise InputError("geometry.weights are all 0; give some node a positive weight")
        return weights


def _refuse_signed(system: System, rows: Matrix, distance: Distance) -> None:
    if system.graph.matrix.dtype.kind == "c" or has_negative_entry(rows):
        where = f" ({place})" if (place := system.graph.signed) else ""
        raise InputError(
            f"{title(distance)} needs non-negative real weights, and the input has others{where}; "
            "set geometry.distance to euclidean"
        )


def _power(rows: Matrix, lag: int, distance: Distance) -> Matrix | Power:
    """Pᵗ, formed only while that is cheap."""
    if (power := formed_power(rows, lag)) is not None:
        return power
    if (sweep := distance.sweep()) is None or sweep.forward:
        raise InputError(
            f"the rows at lag {lag:,} are too many to form, and {title(distance)} needs them; "
            "lower geometry.lag, or set geometry.distance to kl or euclidean"
        )
    return Power(rows, lag)
