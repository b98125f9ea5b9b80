"""Projectors built from the eigenvectors themselves (Eq. 5.5 and §5.4.1)."""

from pydantic import PositiveInt

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Partition, Projector, System
from coarsegrain.core.stages import ProjectorBuilder
from coarsegrain.linalg.pencil import Eigenpairs
from coarsegrain.linalg.projectors import keeping_vector, onto_modes


class Exact(ProjectorBuilder):
    """Keeps one eigenpair exactly under any partition, at the price of the structure.

    P_ij = v_i v̄_j w_j / Σ_k |v_k|² w_k within each group, so P v = v.
    """

    name = "exact"
    needs = {features.EIGENPAIRS}
    provides = {features.HARD_GROUPS}
    blockwise = True

    mode: PositiveInt = 1
    """Which of the geometry's eigenpairs to keep, counted from 1."""

    def modes_wanted(self, size: int | None) -> int:
        return self.mode

    def build(self, system: System, geometry: Geometry, partition: Partition) -> Projector:
        modes, weights, labels = _modes(geometry, self.mode), system.weights, partition.labels
        vector = modes.vectors[:, self.mode - 1]
        if modes.selection.side == "left":  # then uᵀ P = uᵀ
            vector = vector.conj() / weights
        return Projector(*keeping_vector(vector, weights, labels))


class Invariant(ProjectorBuilder):
    """Projects onto the kept eigenvectors, along all the others. For a covariance matrix this is PCA.

    The reduced matrix is diagonal, with one row for each eigenpair; the groups play no part in it.
    """

    name = "invariant"
    needs = {features.EIGENPAIRS}
    provides = {features.HARD_GROUPS}

    def modes_wanted(self, size: int | None) -> int | None:
        return size

    def build(self, system: System, geometry: Geometry, partition: Partition) -> Projector:
        left, right = onto_modes(system.pencil, _modes(geometry, 1))
        if left.shape[0] != partition.size:
            note(f"The invariant projector gives {left.shape[0]} rows, one for each eigenpair.")
        return Projector(left, right)


def _modes(geometry: Geometry, least: int) -> Eigenpairs:
    assert geometry.modes is not None
    if (count := len(geometry.modes.values)) < least:
        raise InputError(f"the projector needs eigenpair {least}, and the geometry has {count}")
    return geometry.modes
