"""The class of distances, and the two built-in ones, which several stages use as defaults."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.divergence import DIVERGENCES, Divergence
from coarsegrain.core.blame import blaming, require
from coarsegrain.core.component import Component
from coarsegrain.core.features import DISTRIBUTIONS
from coarsegrain.linalg.algebra import to_dense
from coarsegrain.linalg.blocks import transform
from coarsegrain.linalg.cells import CellValues


@dataclass(frozen=True)
class Sweep:
    """Declares that a distance is d(x, z) = divergence(forward(x), forward(z)).

    Annealing and k-means then run their compiled sweeps, which move one point at a time with its own share
    left out of its centre. A group's centre is `backward` of the mean of `forward` of its points.
    """

    divergence: Literal["kl", "euclidean"]
    """Σ x log(x/z) + Σ (z − x), or ‖x − z‖²."""
    forward: Callable[[Any], Any] | None = None
    """Maps a block of points (b, d), dense or CSR, to one of the same kind, row by row."""
    backward: Callable[[Any], Any] | None = None
    """The inverse of `forward`."""


class Distance(Component):
    """Measures points against centres.

    `to_centres` is enough for annealing and k-means, which then take the weighted mean as a group's centre.
    That is the best centre under every Bregman divergence. For another centre, also write `statistics`
    and, unless the centre is those statistics over the group's mass, `centres`. A distance that is KL or
    squared Euclidean after a change of coordinates writes `sweep`, and needs none of the others.
    """

    stage = "distance"
    refinements: ClassVar[int] = 1
    """Rounds of `statistics` and `centres`, from the mean, for a centre that is found by iteration."""

    def sweep(self) -> Sweep | None:
        """The compiled sweep that computes this distance, if there is one."""
        return None

    def to_centres(self, points: Any, centres: np.ndarray) -> np.ndarray:
        """(b, m) distances from a block of points (b, d), dense or CSR, to dense centres (m, d)."""
        if (sweep := self.sweep()) is None:
            raise NotImplementedError("write `to_centres` or `sweep`")
        if sweep.forward:
            points, centres = sweep.forward(points), to_dense(sweep.forward(centres))
        return DIVERGENCES[sweep.divergence].to_centres(points, centres)

    def statistics(self, points: Any, weights: sp.csr_array, centres: np.ndarray) -> Any:
        """An array (m, ...) whose sum over all blocks of points determines the centres.

        `weights` (b, m) holds each point's weight in each group, and `centres` (m, d) the estimate so far.
        """
        return weights.T @ points

    def centres(self, statistics: np.ndarray, masses: np.ndarray) -> np.ndarray:
        """(m, d) centres from the summed statistics, which are dense, and the groups' total weights (m,)."""
        return statistics / masses[:, None]


class Euclidean(Distance):
    """The squared Euclidean distance ‖x − z‖²."""

    name = "euclidean"
    blockwise = True

    def sweep(self) -> Sweep:
        return Sweep("euclidean")


class KL(Distance):
    """The Kullback–Leibler divergence Σ x log(x/z), plus Σ (z − x) where the totals differ."""

    name = "kl"
    needs = {DISTRIBUTIONS}
    blockwise = True

    def sweep(self) -> Sweep:
        return Sweep("kl")


def as_clustered(points: Any, distance: Distance) -> tuple[Any, Divergence]:
    """The points and the divergence that `cluster` works on: those of the distance's sweep, if it has one."""
    if isinstance(points, CellValues):
        points = np.asarray(points)
    with blaming(distance):
        if (sweep := distance.sweep()) is None:
            return points, _Checked(distance)
        known = isinstance(sweep, Sweep) and sweep.divergence in DIVERGENCES
        require(known, distance, f"return a Sweep of {' or '.join(DIVERGENCES)}, or None")
        require(bool(sweep.forward) == bool(sweep.backward), distance, "give both `forward` and `backward`")
        if type(distance).to_centres is not Distance.to_centres:
            agrees = _agrees_with_sweep(distance, points.shape[1])
            require(agrees, distance, "give the same distances by `to_centres` as by its `sweep`")
        if sweep.forward and isinstance(points, np.ndarray):
            points = _forward(points, 0, distance)
        elif sweep.forward:
            points = transform(points, _forward, distance)
    return points, DIVERGENCES[sweep.divergence]


def _agrees_with_sweep(distance: Distance, width: int) -> bool:
    """A subclass that changes the formula must not be run with the sweep that it inherits."""
    centre, used = np.full((1, width), 1 / width), min(width, 3)
    rows = sp.csr_array(np.random.default_rng(0).dirichlet(np.ones(used), 4))
    rows.resize(4, width)
    return np.allclose(distance.to_centres(rows, centre), Distance.to_centres(distance, rows, centre), 1e-4)


def _forward(block: Any, start: int, distance: Any) -> Any:
    moved = distance.sweep().forward(block)
    moved = sp.csr_array(moved, dtype=float) if sp.issparse(block) else to_dense(moved)
    values: Any = moved.data if sp.issparse(moved) else moved
    valid = moved.shape[0] == block.shape[0] and np.isfinite(values).all()
    require(valid, distance, "give a finite point for each point in its sweep's `forward`")
    signed = distance.sweep().divergence == "kl" and values.min(initial=0) < 0
    require(not signed, distance, "give non-negative points to the kl sweep")
    return moved


class _Checked(Divergence):
    """A distance without a sweep, with each result checked and each error blamed on its author."""

    def __init__(self, distance: Distance) -> None:
        kind = type(distance)
        centre_is_mean = kind.statistics is Distance.statistics and kind.centres is Distance.centres
        self.distance, self.refinements = distance, 0 if centre_is_mean else distance.refinements

    def to_centres(self, points: Any, centres: np.ndarray, finite: bool = False) -> np.ndarray:
        distance, shape = self.distance, (points.shape[0], len(centres))
        with blaming(distance):
            found = to_dense(distance.to_centres(points, centres))
        require(found.shape == shape, distance, f"return distances of shape {shape}, not {found.shape}")
        require(not np.isnan(found).any(), distance, "return distances that are not NaN")
        if finite:
            require(
                np.isfinite(found).all(), distance, "put a point at a finite distance from its own centre"
            )
        return found

    def statistics(self, points: Any, weights: sp.csr_array, centres: np.ndarray) -> np.ndarray:
        with blaming(self.distance):
            return to_dense(self.distance.statistics(points, weights, centres))

    def centres(self, statistics: np.ndarray, masses: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        with blaming(self.distance):
            centres = np.asarray(self.distance.centres(statistics, masses), float)
        valid = centres.shape == shape and np.isfinite(centres).all()
        require(valid, self.distance, f"return finite centres of shape {shape}")
        return centres
