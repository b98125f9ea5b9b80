"""Projectors built from the eigenvectors themselves (Eq. 5.5 and §5.4.1)."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from pydantic import PositiveInt

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core import features
from coarsegrain.core.data import Geometry, Partition, Projector, System
from coarsegrain.core.stages import ProjectorBuilder
from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs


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
        peak = np.zeros(partition.size)
        np.maximum.at(peak, labels, np.abs(vector))
        vector = np.divide(vector, peak[labels], out=np.ones_like(vector), where=peak[labels] > 0)
        unit = vector.conj() / np.sqrt(np.bincount(labels, weights * np.abs(vector) ** 2))[labels]
        left, right = (scaled(indicator(labels), entries).T.tocsr() for entries in (unit * weights, unit))
        return Projector(left, right)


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
        modes, weights = _modes(geometry, 1), system.weights[:, None]
        on_right = modes.selection.side == "right"
        if system.pencil.hermitian:
            duals = modes.vectors.conj() * (weights if on_right else 1 / weights)
        else:
            same = replace(modes.selection, count=None, ranks=(), near=tuple(modes.values.tolist()))
            duals = find_modes(system.pencil, replace(same, side="left" if on_right else "right")).vectors
        right, left = (modes.vectors, duals) if on_right else (duals, modes.vectors)
        overlap = left.T @ right
        if np.linalg.svd(overlap / np.linalg.norm(left, axis=0)[:, None], compute_uv=False)[-1] < 1e-10:
            raise InputError(
                "the kept eigenvalues are defective or split an eigenspace; choose other eigenpairs"
            )
        if len(overlap) != partition.size:
            note(f"The invariant projector gives {len(overlap)} rows, one for each eigenpair.")
        return Projector(sp.csr_array(np.linalg.solve(overlap, left.T)), sp.csr_array(right.conj().T))


def _modes(geometry: Geometry, least: int) -> Eigenpairs:
    assert geometry.modes is not None
    if (count := len(geometry.modes.values)) < least:
        raise InputError(f"the projector needs eigenpair {least}, and the geometry has {count}")
    return geometry.modes
