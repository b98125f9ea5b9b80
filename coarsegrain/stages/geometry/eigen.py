"""The eigen-embedding: node i sits at (v₁(i), ..., v_k(i))."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, PrivateAttr, SerializeAsAny, field_validator, model_validator

from coarsegrain._util.errors import ConfigError
from coarsegrain._util.memory import require_memory
from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.eigensolver import Eigensolver
from coarsegrain.core.paths import FilePath
from coarsegrain.core.shifts import largest_shift, lumped_shifts
from coarsegrain.core.stages import GeometryBuilder
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Selection
from coarsegrain.markov.transit import is_long_drift
from coarsegrain.stages.geometry.cache import cached_modes

MOST_DEFAULT_MODES = 20
"""Further modes take longer to find, and hardly change the groups."""
MODES_WITHOUT_A_SIZE = 10
"""The modes that are found if no size says how many. Far fewer tell few groups apart, and more take
longer."""
MODES_OF_A_DRIFT = 4
"""There each mode costs a factorisation, and says nothing of most states. Fewer leave the rest too few
groups."""
GROUPS_PER_MODE, GROUPS_PER_GROUNDED_MODE = 5, 10
"""With fewer groups for each mode, fitting the rates bends the modes' shapes. A grounded system is more
sensitive to that, because its steady responses depend on the shapes."""
HUGE, SPARE_MODES_IF_HUGE = 4_000_000, 2
"""On more nodes than the first, each spare mode would take over 100 MB."""


class Eigen(GeometryBuilder):
    """Nodes are alike if the chosen eigenvectors are alike on them. Those eigenpairs are the ones kept.

    Give at most one of `count`, `ranks` and `near`.
    """

    name = "eigen"
    provides = {features.COORDINATES, features.EIGENPAIRS}
    prefers = {"evaluate": ["eigenvalues"]}
    error_meaning = "largest relative shift of a kept eigenvalue"
    blockwise = True

    count: PositiveInt | None = None
    """The number of leading non-trivial eigenpairs. By default min(20, ⌈size / 5⌉); for a grounded
    system min(20, ⌈size / 10⌉); for a chain min(20, size − closed classes), or 4 if it is a long drift, such
    as a large queue; 10 under a tolerance; 1 for the one-dimensional partitioners."""
    ranks: list[int] | None = Field(None, min_length=1)
    """Eigenpairs by rank: 1 is the leading non-trivial one, and -1 the last."""
    near: list[complex] | None = Field(None, min_length=1)
    """The eigenpair nearest each of these values, such as `[0.52, "-0.38+0.61j"]`."""
    side: Literal["right", "left"] = "right"
    """Which eigenvectors, of the matrix in row form."""
    solver: SerializeAsAny[Eigensolver] = Field("auto", validate_default=True)  # type: ignore[assignment]
    """The eigensolver."""
    cache: FilePath | None = None
    """A folder in which runs share the eigenpairs of equal problems."""
    accuracy: float | None = Field(None, gt=0, le=0.01)
    """On the Laplacian of over 10,000 nodes, stop once the eigenvalues are right to this share. By default
    5e-5 under `regions`; otherwise they converge fully."""
    spare: bool | None = None
    """On a Laplacian, also find half as many modes again (two above four million nodes), to test the result
    on. True under `regions`."""
    _count_from_size: bool = PrivateAttr(False)

    @field_validator("ranks", "near", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        return value if value is None else np.atleast_1d(np.asarray(value, object)).tolist()

    @model_validator(mode="after")
    def _one_selection(self) -> Self:
        if sum(each is not None for each in (self.count, self.ranks, self.near)) > 1:
            raise ConfigError("give only one of count, ranks and near")
        if self.ranks and (0 in self.ranks or len(set(self.ranks)) < len(self.ranks)):
            raise ConfigError("ranks are distinct, and count from 1 or back from -1", "ranks")
        if self.near and not np.isfinite(self.near).all():
            raise ConfigError("give finite values", "near")
        return self

    def provided(self) -> set[features.Feature]:
        return super().provided() | (set() if self.ranks or self.near else {features.SLOW_MODES})

    def runs_on_blocks(self) -> bool:
        return not self.near and min(self.ranks or [1]) > 0 and self.solver.runs_on_blocks()

    def fitted(self, system: System, sizes: Sequence[int], modes: int | None) -> Self:
        if self.count or self.ranks or self.near:
            return self
        if not sizes:
            count = MODES_WITHOUT_A_SIZE
        elif features.CHAIN in system.structure.provided():
            count = max(sizes) - (1 if system.classes is None else int(system.classes.max()) + 1)
            if is_long_drift(system.pencil):
                count = min(count, MODES_OF_A_DRIFT)
        else:  # every level is judged on the same modes, so the smallest must have room for them
            groups_per_mode = GROUPS_PER_MODE if system.pencil.ground is None else GROUPS_PER_GROUNDED_MODE
            count = min(math.ceil(max(sizes) / groups_per_mode), min(sizes) - 1)
        fitted = self.model_copy(update={"count": modes or max(1, min(MOST_DEFAULT_MODES, count))})
        fitted._count_from_size = bool(sizes)
        return fitted

    def modes(self, system: System, seed: int) -> Eigenpairs:
        selection = Selection(self.count, tuple(self.ranks or ()), tuple(self.near or ()), self.side)
        selection = replace(selection, optional=self._count_from_size)
        if self.count and features.LAPLACIAN in system.structure.provided():
            selection = replace(selection, tolerance=self.accuracy)
            if self.spare:
                half = math.ceil(self.count / 2)
                is_huge = system.graph.size > HUGE
                selection = replace(selection, spare=min(half, SPARE_MODES_IF_HUGE) if is_huge else half)
        n = system.graph.size
        count = min(self.count or 1, n)
        require_memory(24.0 * n * count, f"finding {count:,} eigenvectors of {n:,} nodes", "ask for fewer")
        if self.cache:
            return cached_modes(self.cache, system.pencil, selection, self.solver, seed)
        return find_modes(system.pencil, selection, self.solver, seed)

    def build(self, system: System, seed: int) -> Geometry:
        modes = self.modes(system, seed)
        return Geometry(_coordinates(modes, system.weights), system.weights, Euclidean(), modes)

    def error(self, reduction: Reduction) -> float:
        assert reduction.geometry.modes is not None
        return largest_shift(reduction.geometry.modes, lumped_shifts(reduction))


def _coordinates(modes: Eigenpairs, weights: np.ndarray) -> np.ndarray:
    """Real columns of equal weighted norm per mode. A complex one gives two, its conjugate none."""
    vectors, values = modes.vectors, modes.values
    if modes.unresolved is not None:
        vectors, values = np.c_[vectors, modes.unresolved], np.r_[values, np.zeros(modes.unresolved.shape[1])]
    if not vectors.shape[1]:
        return np.zeros((len(weights), 1))
    if np.ptp(weights) > 0:
        squares = np.einsum("i,ik,ik->k", weights / weights.mean(), vectors, vectors.conj())
        vectors = vectors / np.sqrt(squares.real)
    if not np.iscomplexobj(vectors):
        return vectors
    columns = []
    for index, (value, vector) in enumerate(zip(values, vectors.T, strict=True)):
        twins = np.flatnonzero(np.isclose(values[:index], value.conjugate(), rtol=1e-6, atol=0))
        if not any(np.allclose(vectors[:, twin], vector.conj(), rtol=1e-5, atol=1e-10) for twin in twins):
            is_real = np.abs(vector.imag).max() <= 1e-12 * np.abs(vector).max()
            columns += [vector.real] if is_real else [vector.real, vector.imag]
    return np.column_stack(columns)
