"""Whether a reduced graph behaves like the original, and whether its groups are ones to recognise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import recording
from coarsegrain.core import features
from coarsegrain.core.data import Graph, Reduction
from coarsegrain.core.lumping import flux_between, mode_averages
from coarsegrain.core.shifts import final_shifts
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.linalg.algebra import FEW_ENTRIES, crossed, of_groups, within_classes
from coarsegrain.linalg.components import components
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection
from coarsegrain.multilevel.contraction import connected_pieces


class Behaviour(Evaluator):
    """Tests the reduced Laplacian on what was not fitted: the next modes, and diffusion between groups.

    The diffusion error is the relative Frobenius error of the heat kernel between groups at the slowest
    relaxation time 1 / λ₁, summed over the kept modes and the next.
    """

    name = "behaviour"
    needs = {
        features.LAPLACIAN,
        features.SELF_ADJOINT,
        features.EIGENPAIRS,
        features.SLOW_MODES,
        features.STRUCTURE_KEPT,
    }
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        system, labels, masses = reduction.system, reduction.partition.labels, reduction.projector.weights
        modes = reduction.geometry.modes
        assert modes is not None
        if not (kept := len(modes.rates)) or masses is None or modes.rates[0] <= 0:
            return {}
        if modes.spare_rates is None:
            selection = Selection(kept, widen=False, spare=-(kept // -2), tolerance=1e-4)
            with recording():  # what the solver notes of these modes is not news
                modes = find_modes(system.pencil, selection, seed=reduction.seed)
        small = final_shifts(reduction, modes).found
        assert small is not None and small.spare_vectors is not None
        rates, small_rates = (np.r_[each.rates, each.spare_rates] for each in (modes, small))
        averages, vectors = (
            mode_averages(modes, system.weights, labels, spare=True),
            np.c_[small.vectors, small.spare_vectors],
        )
        small_rates, vectors = small_rates[: len(rates)], vectors[:, : len(rates)]
        averages = averages * np.sqrt(masses)[:, None]
        shapes = vectors * np.sqrt(masses[:, None] / (masses @ vectors**2))
        decay, small_decay = (
            np.exp(-np.minimum(each, 700 * rates[0]) / rates[0]) for each in (rates, small_rates)
        )
        # Less the last weight, the sums do not depend on which of many like modes made the cut.
        floor, total = decay[-1] * (len(rates) > kept), decay @ (averages.T @ averages) ** 2 @ decay
        decay, small_decay = decay - floor, np.maximum(small_decay - floor, 0)
        own = decay @ (averages.T @ averages) ** 2 @ decay
        excess = own + small_decay @ small_decay - 2 * decay @ (averages.T @ shapes) ** 2 @ small_decay
        later = slice(kept, min(len(rates), len(small_rates)))
        return {
            "lost": np.maximum(1 - (averages[:, :kept] ** 2).sum(axis=0), 0),
            "next_shifts": np.abs(small_rates[later] / rates[later] - 1),
            "diffusion_error": np.sqrt(max(excess, 0) / total) if total > 1e-20 else 1.0,
        }

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        if not findings:
            return []
        lost, later = findings["lost"], findings["next_shifts"]
        checks = [
            Check("How much of a kept mode do group averages lose, at most?", lost.max(), (0.1, 0.25, 0.5))
        ]
        if len(later):
            modes = (
                "does the next mode, which was"
                if len(later) == 1
                else f"do the next {len(later)} modes, which were"
            )
            checks.append(Check(f"How far {modes} not fitted, move?", later.mean(), (0.05, 0.15, 1.0)))
        return [
            *checks,
            Check("How far off is slow diffusion?", findings["diffusion_error"], (0.03, 0.1, 0.3)),
        ]


class Groups(Evaluator):
    """The groups' modularity, their balance, and the share of them that are connected.

    A group that several components share is connected if its part in each is.
    """

    name = "groups"
    needs = {features.LAPLACIAN_WEIGHTS}
    wants = {features.SLOW_MODES}
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        system, labels = reduction.system, reduction.partition.labels
        between, sizes = flux_between(system, labels), np.bincount(labels)
        total = between.sum() or 1.0
        chance = between.sum(axis=1) / total @ (between.sum(axis=0) / total)
        pieces = np.bincount(of_groups(labels, _connected_pieces(system.graph, labels)))
        whole = np.bincount(of_groups(labels, crossed(labels, system.pencil.components)))
        # Merging along edges puts at least n − m of them inside groups.
        merges = (len(labels) - len(sizes)) / max(system.graph.matrix.nnz / 2, 1)
        return {
            "modularity": between.diagonal().sum() / total - chance,
            "attainable_modularity": (1 - 1 / len(sizes)) * min(merges, 1) * (system.graph.sides is None),
            "count": len(sizes),
            "median_nodes": np.median(sizes),
            "largest_share": sizes.max() / len(labels),
            "connected_share": np.mean(pieces <= whole) if system.graph.sides is None else None,
        }

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        checks, rest = [], 1 - 1 / findings["count"]
        if scale := findings["attainable_modularity"]:
            question = "How much more weight lies inside groups than by chance (modularity)?"
            checks.append(Check(question, findings["modularity"], (scale / 2, scale / 4, scale / 10)))
        limits = max(1 - rest**4, 0.1), max(1 - rest**9, 0.25), max(1 - rest**20, 0.5)
        checks.append(
            Check("What share of the nodes is in the largest group?", findings["largest_share"], limits)
        )
        if (connected := findings["connected_share"]) is not None:
            checks.append(Check("What share of the groups is connected?", connected, (0.95, 0.5, 0.0)))
        return checks


def _connected_pieces(graph: Graph, labels: np.ndarray) -> np.ndarray:
    if sp.issparse(graph.matrix) and not graph.directed and graph.matrix.nnz > FEW_ENTRIES:
        return connected_pieces(graph.matrix, labels)
    return components(within_classes(graph.matrix, labels), not graph.directed)
