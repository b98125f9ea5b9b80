"""The guarantees of the SCG paper, in the norm ‖v‖² = Σ wᵢ |vᵢ|² where its projectors are orthogonal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.shifts import lumped_shifts, reduced_pencil
from coarsegrain.core.stages import Evaluator
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection

MOST_DENSE_NODES = 500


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
                findings["corollary_4_2"] = _spectral_radius(reduction) * np.linalg.norm(lost, axis=0) / kept
                residuals = reduction.lumped @ restricted - restricted * modes.values
                findings["residual"] = np.linalg.norm(root * (lift @ residuals), axis=0) / kept
                findings["interlacing"] = _interlaces(reduction)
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
    """max(β, β^(1/p)), β = ‖P M e_P‖ / ‖P v‖ · Σ_{k<p} ‖N‖^k, where P M P = U (D + N) U* and N^p = 0."""
    system, projector = reduction.system, reduction.projector
    matrix = system.matrix.toarray() + system.pencil.teleportation.divided(system.weights).dense()
    root = np.sqrt(system.weights)
    matrix, projection = (
        root[:, None] * each / root for each in (matrix, (projector.R.conj().T @ projector.L).toarray())
    )
    triangle = scipy.linalg.schur(projection @ matrix @ projection, output="complex")[0]
    nilpotent = np.triu(triangle, 1)
    nilpotent[np.abs(nilpotent) <= 1e-12 * np.abs(triangle).max()] = 0
    chain = np.ones(len(root), int)  # the longest path through N's pattern is the p at which it vanishes
    for column in range(len(root)):
        chain[column] += chain[:column][nilpotent[:column, column] != 0].max(initial=0)
    power = chain.max()
    beta = np.linalg.norm(projection @ (matrix @ lost), axis=0) * np.sum(
        np.linalg.norm(nilpotent, 2) ** np.arange(power)
    )
    return np.maximum(beta, beta ** (1 / power))


def _spectral_radius(reduction: Reduction) -> float:
    pencil = reduction.system.pencil
    if pencil.leading == "modulus":
        return 1.0
    ends = [(-1,)] if pencil.conserving else [(1,), (-1,)]
    return max(abs(find_modes(pencil, Selection(ranks=end), seed=reduction.seed).values[0]) for end in ends)


def _interlaces(reduction: Reduction) -> bool:
    """Theorem 4.4, μᵢ ≤ μ̃ᵢ ≤ μ_{n−m+i}: on whole spectra for small n, else on the leading modes."""
    pencil, reduced = reduction.system.pencil, reduced_pencil(reduction, reduction.lumped)
    if len(pencil.weights) <= MOST_DENSE_NODES:
        full, small = (_all_rates(each.matrix, each.weights) for each in (pencil, reduced))
        slack = 1e-9 * np.abs(full).max()
        return bool(
            (full[: len(small)] <= small + slack).all() and (small <= full[-len(small) :] + slack).all()
        )
    modes = reduction.geometry.modes
    assert modes is not None
    if not modes.selection.count:
        modes = find_modes(pencil, Selection(len(modes.values), widen=False), seed=reduction.seed)
    small = find_modes(reduced, Selection(len(modes.values), widen=False), seed=reduction.seed).rates.real
    full = modes.rates.real[: len(small)]
    if pencil.leading == "modulus":  # by modulus, a reduced mode is never slower than the one of its rank
        return bool((np.abs(1 - small) <= np.abs(1 - full) + 1e-9).all())
    outward = small - full if pencil.leading == "largest" else full - small
    return bool((outward <= 1e-6 * np.abs(full)).all())


def _all_rates(matrix: sp.csr_array, weights: np.ndarray) -> np.ndarray:
    root = np.sqrt(weights)
    return np.linalg.eigvalsh(matrix.toarray() / root[:, None] / root)
