"""Semi-projectors that keep eigenpairs exactly.

Semi-projectors are two matrices L and R of shape (m, n) with L R* = I, so that P = R* L is a projector. If
P v = v for an eigenvector v of M, then L v is an eigenvector of L M R* with the same eigenvalue. The two
constructions here are Eq. 5.5 and §5.4.1 of de Lachapelle, Gfeller and De Los Rios, "Shrinking matrices while
preserving their eigenpairs".
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.linalg.algebra import indicator, scaled
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil

_LEAST_OVERLAP = 1e-10
"""Of unit left and right vectors. L is divided by it, so with much less it would be rounding noise."""


def keeping_vector(
    vector: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> tuple[sp.csr_array, sp.csr_array]:
    """L and R of the projection, within each group, onto that group's part of one vector.

    Args:
        vector: (n,) real or complex. A group on which it vanishes is averaged instead.
        weights: (n,) the positive weights of the inner product in which the projection is orthogonal.
        labels: (n,) the groups 0..m-1.
    """
    peaks = np.zeros(labels.max() + 1)
    np.maximum.at(peaks, labels, np.abs(vector))
    # Scaled by each group's peak, so that the squares of a localised vector do not underflow.
    vector = np.divide(vector, peaks[labels], out=np.ones_like(vector), where=peaks[labels] > 0)
    unit = vector.conj() / np.sqrt(np.bincount(labels, weights * np.abs(vector) ** 2))[labels]
    members = indicator(labels)
    return scaled(members, unit * weights).T.tocsr(), scaled(members, unit).T.tocsr()


def onto_modes(pencil: Pencil, modes: Eigenpairs) -> tuple[sp.csr_array, sp.csr_array]:
    """L and R of the spectral projection onto some modes of a pencil, along all its others.

    Args:
        pencil: The eigenproblem, on n nodes.
        modes: k of its eigenpairs, on either side. Those of the other side are found here.

    Returns:
        L and R, each (k, n), with L R* = I. Their entries are dense, though they are stored as CSR.

    Raises:
        InputError: If an eigenvalue is defective, or the modes hold only a part of its eigenspace.
    """
    duals = _dual_vectors(pencil, modes)
    right, left = (modes.vectors, duals) if modes.selection.side == "right" else (duals, modes.vectors)
    overlap = left.T @ right
    if np.linalg.svd(overlap / np.linalg.norm(left, axis=0)[:, None], compute_uv=False)[-1] < _LEAST_OVERLAP:
        raise InputError("the kept eigenvalues are defective or split an eigenspace; choose other eigenpairs")
    return sp.csr_array(np.linalg.solve(overlap, left.T)), sp.csr_array(right.conj().T)


def _dual_vectors(pencil: Pencil, modes: Eigenpairs) -> np.ndarray:
    """(n, k) the left eigenvectors of right modes, or the right ones of left modes."""
    on_right, weights = modes.selection.side == "right", pencil.weights[:, None]
    if pencil.hermitian:
        return modes.vectors.conj() * (weights if on_right else 1 / weights)
    same = replace(modes.selection, count=None, ranks=(), near=tuple(modes.values.tolist()))
    return find_modes(pencil, replace(same, side="left" if on_right else "right")).vectors
