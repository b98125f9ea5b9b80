"""How well the groups stand for their nodes: distortion, the KL rate, and agreement with known labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coarsegrain.cluster.agreement import agreement
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Series
from coarsegrain.core.data import Geometry, Reduction
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.io import NodeValues, node_labels
from coarsegrain.markov.kl_rate import kl_rate, soft_kl_rate

MOST_GROUPS_SHOWN = 16
"""Each group in the chart needs a centre of its own, which may be dense."""
UNEXPLAINED_LIMITS = (0.05, 0.25, 0.75)
"""The most that the groups may lose for Faithful, Close and Rough."""


class Distortion(Evaluator):
    """The weighted mean distance from a node to its group's centre, and the share of it explained.

    For a chain in discrete time it adds the KL rate against the reduced chain lifted back to the states.
    """

    name = "distortion"
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        geometry, system = reduction.geometry, reduction.system
        left, whole = geometry.distortions(reduction.partition.labels)
        findings = {
            "distance": geometry.distance.label,
            "distortion": left,
            "total": whole,
            "explained": 1 - left / whole if whole else 1.0,
            "estimated": geometry.point_set.is_estimated(),
        }
        if whole and _is_uneven(geometry.weights):
            alike = replace(geometry, weights=(geometry.weights > 0) / np.count_nonzero(geometry.weights))
            left_alike, whole_alike = alike.distortions(reduction.partition.labels)
            findings["explained_by_node"] = 1 - left_alike / whole_alike if whole_alike else 1.0
        if whole:
            findings["by_group"] = _information_by_group(geometry, reduction.partition.labels)
        if features.CHAIN in system.structure.provided() and system.pencil.origin == 1:
            findings["kl_rate"] = _kl_rate(reduction)
        return findings

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        return super().columns({key: findings.get(key) for key in ("explained", "kl_rate")})

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        question = "How much of what tells the nodes apart do the groups lose?"
        checks = [Check(question, 1 - findings["explained"], UNEXPLAINED_LIMITS)]
        if "explained_by_node" in findings:
            question = "How much do they lose if light nodes count as much as heavy ones?"
            checks.append(Check(question, 1 - findings["explained_by_node"], UNEXPLAINED_LIMITS))
        return checks

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart]:
        if not (shown := findings.get("by_group")):
            return []
        ranks = np.arange(1, len(shown["groups"]) + 1)
        series = [
            Series(ranks, shown["full"], "rings", "in its nodes"),
            Series(ranks, shown["reduced"], "dots", "kept by the group"),
        ]
        caption = (
            "How much the nodes of each group differ from the average node, and how much of that the group "
            "still shows. A dot far below its ring is a group whose nodes are not alike."
        )
        axes = "group, heaviest first", "share of all information"
        return [Chart("information", "Information that the groups keep", series, *axes, caption)]

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        about = "about " if findings["estimated"] else ""
        share = f"{about}{100 * findings['explained']:.3g}%"
        lines = [f"The groups keep {share} of what tells the nodes apart (distance: {findings['distance']})"]
        if findings.get("kl_rate") is not None:
            rate = findings["kl_rate"]
            lines.append(f"The small chain diverges from the full one by {rate:.3g} nats a step (KL rate)")
        return lines


def _is_uneven(weights: np.ndarray) -> bool:
    """Whether the lighter half of the nodes weighs too little for a Faithful grade to say anything of it."""
    ordered = np.sort(weights[weights > 0])
    return bool(ordered[: len(ordered) // 2].sum() < UNEXPLAINED_LIMITS[0] * ordered.sum())


def _information_by_group(geometry: Geometry, labels: np.ndarray) -> dict[str, np.ndarray]:
    """For the heaviest groups, their nodes' share of the whole distortion, and the share that they keep."""
    points = geometry.point_set
    heaviest = np.argsort(-points.masses(labels), kind="stable")[:MOST_GROUPS_SHOWN]
    # All other groups count as one, which saves their centres.
    places = np.full(labels.max() + 1, len(heaviest))
    places[heaviest] = np.arange(len(heaviest))
    kept = points.gains(places[labels])[: len(heaviest)] / points.whole_distortion
    lost = points.spreads(places[labels])[: len(heaviest)] / points.whole_distortion
    return {"groups": heaviest, "full": kept + lost, "reduced": kept}


class Agreement(Evaluator):
    """Compares the groups with labels that you know: adjusted Rand index, mutual information and purity."""

    name = "agreement"
    blockwise = True

    labels: NodeValues
    """A label for each node: a node attribute, a `node,label` file, a mapping, or a list in node order."""

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        known = node_labels(reduction.system.graph, self.labels)[0]
        return agreement(reduction.partition.labels, known)

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        return [
            f"Agreement with the {findings['classes']:,} known labels: adjusted Rand index "
            f"{findings['ari']:.3f}, normalised mutual information {findings['nmi']:.3f}"
        ]


def _kl_rate(reduction: Reduction) -> float | None:
    """None where the reduced matrix is no chain."""
    system, reduced, soft = reduction.system, reduction.matrix, reduction.partition.memberships
    if reduced.dtype.kind == "c" or reduced.data.min(initial=0) < -1e-12:
        return None
    chain = system.flux, system.pencil.teleportation, system.masses
    if soft is not None and reduction.projector.R.nnz == soft.nnz > system.graph.size:
        return soft_kl_rate(*chain, soft, reduced)
    return kl_rate(*chain, reduction.partition.labels, reduced)
