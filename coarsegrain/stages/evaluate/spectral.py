"""How well the eigenpairs are kept: §3 and §6.2 of the paper on spectral coarse graining."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coarsegrain._util.formatting import number, to_holding_digits
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Tree
from coarsegrain.core.data import Projector, Reduction
from coarsegrain.core.shifts import final_shifts, largest_shift, lumped_shifts, reduced_pencil, shifts
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.standard_charts import eigenvalue_figures
from coarsegrain.core.verdict import Check
from coarsegrain.linalg import stability
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection

MODES_WITHOUT_AN_EIGEN_STEP = 5
"""These are computed for the comparison alone, so more would slow a run that otherwise needs none."""
SUMMARISED_EIGENVALUES = 3
"""So many fit on the summary's line."""
SHIFT_LIMITS = (0.01, 0.1, 1.0)
"""The largest relative shift for Faithful, Close and Rough."""


class Eigenvalues(Evaluator):
    """Each kept eigenvalue beside its partner in L M R*, and the relative shift (on 1 − λ for a chain).

    If the reducer changed the matrix, its eigenvalues are given too. Without an eigen geometry, the five
    leading ones are compared.
    """

    name = "eigenvalues"
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        if modes := reduction.geometry.modes:
            moved = lumped_shifts(reduction)
        else:
            count = max(1, min(MODES_WITHOUT_AN_EIGEN_STEP, reduction.partition.size - 1))
            modes = find_modes(
                reduction.system.pencil, Selection(count, widen=False, optional=True), seed=reduction.seed
            )
            moved = shifts(modes, reduction, reduction.lumped)
        findings = {
            "original": modes.values,
            "reduced": moved.values,
            "shift": moved.relative,
            "largest_shift": largest_shift(modes, moved),
            "kept": _described(modes.selection, reduction.system.pencil),
        }
        if (growth := _growth(reduction, modes)) is not None:
            findings["stability"] = {"stays_stable": not growth, "growth": growth}
        if reduction.lumping is not None:
            # A chain's calibration lets the modes go that its groups cannot hold. `kinetics` grades it.
            findings["graded"] = False
        if reduction.matrix is not reduction.lumped:
            final = final_shifts(reduction, modes)
            caution = "These are fitted or corrected by the reducer, so they say nothing about the groups."
            findings["fitted"] = {
                "reduced": final.values,
                "shift": final.relative,
                "largest_shift": largest_shift(modes, final),
                "caution": caution,
                "enforced": reduction.enforced,
            }
        return _rounded(findings, modes.error) if modes.error else findings

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        return {f"shift_{rank}": shift for rank, shift in enumerate(findings["shift"][:3], 1)}

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        if len(findings["original"]) == 0:
            return []
        original, reduced = (
            _listed(findings["original"]),
            _listed(findings.get("fitted", findings)["reduced"]),
        )
        return [f"Eigenvalues ({findings['kept']}) {original}; reduced {reduced}"]

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        final, checks = findings.get("fitted", findings), []
        is_lost = len(final["shift"]) and np.isinf(final["largest_shift"])
        if findings.get("graded", True) and (np.isfinite(final["shift"]).any() or is_lost):
            question = "How far do the kept eigenvalues move?"
            is_as_fitted = final is not findings and not final["enforced"]
            fitted_by = features.FITTED_WEIGHTS if is_as_fitted else None
            checks.append(
                Check(
                    question,
                    final["largest_shift"],
                    SHIFT_LIMITS,
                    fitted_by=fitted_by,
                    resolution=final.get("accuracy", 0),
                )
            )
        if "stability" in findings:
            question = "How far does the stable matrix move into instability?"
            checks.append(Check(question, findings["stability"]["growth"], (0, 0, 0)))
        return checks

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart | Tree]:
        return eigenvalue_figures(findings)


class Eigenvectors(Evaluator):
    """The norms of e_P = v − P v, e_R = v − R* ṽ and e_L = L v − ṽ, for unit v and its reduced partner ṽ.

    ṽ is scaled to lie nearest L v. `e_P_weighted` is relative, in the norm of the node weights.
    """

    name = "eigenvectors"
    needs = {features.EIGENPAIRS}
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        modes = reduction.geometry.modes
        assert modes is not None
        down, up, weights = _maps(modes, reduction.projector, reduction.system.weights)
        vectors, partners = modes.vectors, lumped_shifts(reduction).vectors
        restricted = down @ vectors
        partners = partners * np.sum(partners.conj() * restricted, axis=0)
        lost = vectors - up @ restricted
        return {
            "e_P": np.linalg.norm(lost, axis=0),
            "e_P_weighted": np.sqrt(weights @ np.abs(lost) ** 2 / (weights @ np.abs(vectors) ** 2)),
            "e_R": np.linalg.norm(vectors - up @ partners, axis=0),
            "e_L": np.linalg.norm(restricted - partners, axis=0),
        }

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        return [f"Largest eigenvector error ‖v − Pv‖: {findings['e_P'].max(initial=0):.3g}"]


class Synchronization(Evaluator):
    """The ratio λ_max / λ₂ of the Laplacian, which governs how readily coupled oscillators synchronise.

    To keep it, preserve both ends of the spectrum with `geometry: {method: eigen, ranks: [1, -1]}`.
    """

    name = "synchronization"
    needs = {features.LAPLACIAN}

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        pencils = (reduction.system.pencil, reduced_pencil(reduction, reduction.matrix))
        original, reduced = (_spread(pencil, reduction.seed) for pencil in pencils)
        return {"original": original, "reduced": reduced, "shift": abs(reduced / original - 1)}

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        return [
            f"Synchronisation ratio {number(findings['original'])}, reduced {number(findings['reduced'])}"
        ]


def _listed(values: Sequence[complex]) -> str:
    words = ["lost" if np.isnan(each) else number(each) for each in values[:SUMMARISED_EIGENVALUES]]
    if len(values) > SUMMARISED_EIGENVALUES:
        words.append("...")
    return ", ".join(words)


def _described(selection: Selection, pencil: Pencil) -> str:
    """Which end of the spectrum the modes come from."""
    ends = ["largest real part", "smallest real part"]
    if pencil.leading == "modulus":
        ends = ["largest modulus", "smallest modulus"]
    elif pencil.is_network:
        ends = ["slowest", "fastest"]
    elif pencil.leading == "smallest":
        ends.reverse()
    ranks = selection.ranks or (1,)
    if selection.near:
        return "nearest the given values"
    if min(ranks) < 0 < max(ranks):
        return "both ends"
    if max(map(abs, ranks)) > len(ranks):
        return "chosen by rank"
    return ends[1] if ranks[0] < 0 else ends[0]


def _growth(reduction: Reduction, modes: Eigenpairs) -> float | None:
    """None for Laplacians and chains, which stay stable by their structure."""
    pencil, matrix = reduction.system.pencil, reduction.matrix
    if pencil.is_network or pencil.origin:
        return None
    return stability.growth(
        pencil, modes, reduced_pencil(reduction, matrix), abs(matrix).max(), reduction.seed
    )


def _rounded(findings: Mapping[str, Any], error: float) -> dict[str, Any]:
    """The findings to the digits that hold, for eigenvalues with this relative error."""
    rounded = {**findings, "accuracy": error}
    for key in findings.keys() & {"original", "reduced"}:
        rounded[key] = np.array([to_holding_digits(each, error * abs(each)) for each in findings[key]])
    for key in findings.keys() & {"shift", "largest_shift"}:
        rounded[key] = np.vectorize(to_holding_digits, [float])(findings[key], error)[()]
    if "fitted" in findings:
        rounded["fitted"] = _rounded(findings["fitted"], error)
    return rounded


def _maps(modes: Eigenpairs, projector: Projector, weights: np.ndarray) -> tuple[Any, Any, np.ndarray]:
    """Restriction, lifting and the natural weights. Left vectors travel by the transposes."""
    if modes.selection.side == "left":
        return projector.R.conj(), projector.L.T, 1 / weights
    return projector.L, projector.R.conj().T, weights


def _spread(pencil: Pencil, seed: int) -> float:
    """λ_max / λ₂, or NaN if the graph has no links."""
    slowest = find_modes(pencil, Selection(1, widen=False), seed=seed).values
    if not slowest.real.any():
        return np.nan
    return float(find_modes(pencil, Selection(ranks=(-1,)), seed=seed).values[0].real / slowest[0].real)
