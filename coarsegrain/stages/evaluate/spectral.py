"""How well the eigenpairs are kept (§3 and §6.2)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coarsegrain._util.formatting import number
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Tree
from coarsegrain.core.data import Projector, Reduction
from coarsegrain.core.registry import hookimpl
from coarsegrain.core.shifts import lumped_shifts, reduced_pencil, shifts
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.standard_charts import eigenvalue_figures
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection
from coarsegrain.stages.evaluate.bounds import Bounds

MODES_WITHOUT_AN_EIGEN_STEP = 5
SUMMARISED_EIGENVALUES = 3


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
            modes = find_modes(reduction.system.pencil, Selection(count, widen=False), seed=reduction.seed)
            moved = shifts(modes, reduction, reduction.lumped)
        findings = {
            "original": modes.values,
            "reduced": moved.values,
            "shift": moved.relative,
            "largest_shift": moved.relative.max(initial=0),
        }
        if reduction.matrix is not reduction.lumped:
            final = shifts(modes, reduction, reduction.matrix)
            caution = "These are fitted or corrected by the reducer, so they say nothing about the groups."
            findings["fitted"] = {"reduced": final.values, "shift": final.relative, "caution": caution}
        return findings

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        return {f"shift_{rank}": shift for rank, shift in enumerate(findings["shift"][:3], 1)}

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        more = ["..."] * (len(findings["original"]) > SUMMARISED_EIGENVALUES)
        original, reduced = (
            ", ".join(
                [number(each) if each == each else "lost" for each in values[:SUMMARISED_EIGENVALUES]] + more
            )
            for values in (findings["original"], findings.get("fitted", findings)["reduced"])
        )
        return [f"Eigenvalues {original}; reduced {reduced}"] if original else []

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


def _maps(modes: Eigenpairs, projector: Projector, weights: np.ndarray) -> tuple[Any, Any, np.ndarray]:
    """Restriction, lifting and the natural weights. Left vectors travel by the transposes."""
    if modes.selection.side == "left":
        return projector.R.conj(), projector.L.T, 1 / weights
    return projector.L, projector.R.conj().T, weights


def _spread(pencil: Pencil, seed: int) -> float:
    slowest = find_modes(pencil, Selection(1, widen=False), seed=seed).values
    if not slowest.real.any():
        return np.nan
    return float(find_modes(pencil, Selection(ranks=(-1,)), seed=seed).values[0].real / slowest[0].real)


@hookimpl
def coarsegrain_evaluators() -> list[type[Evaluator]]:
    return [Eigenvalues, Eigenvectors, Bounds, Synchronization]
