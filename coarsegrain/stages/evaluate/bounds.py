"""The guarantees of the SCG paper, in the norm ‖v‖² = Σ wᵢ |vᵢ|² where its projectors are orthogonal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coarsegrain._util.errors import InputError
from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.shifts import lumped_shifts, reduced_pencil
from coarsegrain.core.stages import Evaluator
from coarsegrain.linalg.bounds import leading_modes_interlace, schur_bound, spectra_interlace, spectral_radius
from coarsegrain.linalg.pencil import Eigenpairs

MOST_DENSE_NODES = 500
"""A dense Schur form of this size takes about a second, and the cost grows as the cube."""


class Bounds(Evaluator):
    """Upper bounds on how far each kept eigenvalue can be from the reduced spectrum, and interlacing.

    `theorem_4_1` holds for any matrix and is computed up to 500 nodes. `corollary_4_2`, `residual` and
    `interlacing` need a self-adjoint problem. `equation_5_11` bounds e_P after a one-dimensional partitioner.
    """

    name = "bounds"
    needs = {features.EIGENPAIRS, features.HARD_GROUPS}

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        system, projector, modes = reduction.system, reduction.projector, reduction.geometry.modes
        assert modes is not None
        if modes.selection.side == "left":
            raise InputError("the bounds are stated for right eigenvectors; set geometry.side to right")
        root = np.sqrt(system.weights)[:, None]
        lift, restricted = projector.R.conj().T, projector.L @ modes.vectors
        projected, lost = root * (lift @ restricted), root * (modes.vectors - lift @ restricted)
        kept = np.linalg.norm(projected, axis=0)
        findings: dict[str, Any] = {"distance": np.abs(lumped_shifts(reduction).rates - modes.rates)}
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if system.graph.size <= MOST_DENSE_NODES:
                findings["theorem_4_1"] = _schur_bound(reduction, lost / kept)
            if system.pencil.hermitian:
                radius = spectral_radius(system.pencil, reduction.seed)
                findings["corollary_4_2"] = radius * np.linalg.norm(lost, axis=0) / kept
                residuals = reduction.lumped @ restricted - restricted * modes.values
                findings["residual"] = np.linalg.norm(root * (lift @ residuals), axis=0) / kept
                findings["interlacing"] = _interlaces(reduction, modes)
        if intervals := reduction.partition.intervals:
            points = reduction.geometry.points
            findings["equation_5_11"] = {
                "e_P": np.linalg.norm(root * (points - lift @ (projector.L @ points)), axis=0),
                "bound": np.ptp(points, axis=0) * np.sqrt(system.weights.sum()) / (2 * np.array(intervals)),
            }
        return findings

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        bounds = findings.get("residual", findings.get("theorem_4_1", ()))
        return (
            [f"Each kept eigenvalue is provably within {max(bounds):.3g} of a reduced one"]
            if len(bounds)
            else []
        )


def _schur_bound(reduction: Reduction, lost: np.ndarray) -> np.ndarray:
    system, projector = reduction.system, reduction.projector
    matrix = system.matrix.toarray() + system.pencil.teleportation.divided(system.weights).dense()
    return schur_bound(matrix, (projector.R.conj().T @ projector.L).toarray(), system.weights, lost)


def _interlaces(reduction: Reduction, modes: Eigenpairs) -> bool:
    pencil, reduced = reduction.system.pencil, reduced_pencil(reduction, reduction.lumped)
    if reduction.system.graph.size <= MOST_DENSE_NODES:
        return spectra_interlace(pencil, reduced)
    return leading_modes_interlace(pencil, reduced, modes, reduction.seed)
