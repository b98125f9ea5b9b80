"""How well the groups stand for their nodes: distortion, the KL rate, and agreement with known labels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core import features
from coarsegrain.core.data import Reduction, System
from coarsegrain.core.lumping import flux_between
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.io import NodeValues, node_labels
from coarsegrain.linalg.algebra import scaled
from coarsegrain.linalg.blocks import sum_rows

UNEXPLAINED_LIMITS = (0.05, 0.25, 0.75)
_ENTRIES_AT_ONCE = 1 << 21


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
        if features.CHAIN in system.structure.provided() and system.pencil.origin == 1:
            findings["kl_rate"] = kl_rate(reduction)
        return findings

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        return super().columns({key: findings.get(key) for key in ("explained", "kl_rate")})

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        question = "How much of what tells the nodes apart do the groups lose?"
        return [Check(question, 1 - findings["explained"], UNEXPLAINED_LIMITS)]

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        about = "about " if findings["estimated"] else ""
        share = f"{about}{100 * findings['explained']:.3g}%"
        lines = [f"The groups explain {share} of the distortion ({findings['distance']})"]
        if findings.get("kl_rate") is not None:
            lines.append(f"KL rate against the lifted chain: {findings['kl_rate']:.3g} nats a step")
        return lines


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


def agreement(groups: np.ndarray, known: np.ndarray) -> dict[str, Any]:
    """Mutual information is normalised by the mean of the two entropies."""
    count = len(groups)
    table = sp.csr_array((np.ones(count), (groups, known)))
    sizes = table.data, table.sum(axis=1), table.sum(axis=0)
    both, first, second = (each @ (each - 1) / 2 for each in sizes)
    chance = first * second / max(count * (count - 1) / 2, 1)
    best = (first + second) / 2 - chance
    joint, *entropies = (-_weighted_logs(each / count, each / count) for each in sizes)
    return {
        "ari": (both - chance) / best if best else 1.0,
        "nmi": max(2 - 2 * joint / sum(entropies), 0.0) if sum(entropies) else 1.0,
        "purity": table.max(axis=1).sum() / count,
        "classes": table.shape[1],
    }


def kl_rate(reduction: Reduction) -> float | None:
    """Σ πᵢ Pᵢⱼ log(Pᵢⱼ / P̂ᵢⱼ), where P̂ᵢⱼ = Σ p(k | i) Y[k, l] p(j | l) lands in a group by π.

    None where the lifted chain is no chain, or would be dense.
    """
    system, labels, reduced = reduction.system, reduction.partition.labels, reduction.matrix
    masses, soft, right = system.masses, reduction.partition.memberships, reduction.projector.R
    if reduced.dtype.kind == "c" or reduced.data.min(initial=0) < -1e-12:
        return None
    if soft is not None and right.nnz == soft.nnz > len(labels):
        if system.pencil.teleportation:
            return None
        landing = scaled(soft, masses, 1 / np.maximum(soft.T @ masses, np.finfo(float).tiny))
        lifted = sum_rows(system.flux, _lifted_logs, reduced, landing, by_row=[soft])
    else:
        between, totals = flux_between(system, labels).tocoo(), np.bincount(labels, masses)
        lifted = _weighted_logs(between.data, reduced[between.row, between.col])
        lifted += _weighted_logs(masses, masses) - _weighted_logs(totals, totals)
    return max(_own_logs(system) - lifted, 0.0)


def _weighted_logs(weights: np.ndarray, values: np.ndarray) -> float:
    with np.errstate(divide="ignore"):
        return float(weights[weights > 0] @ np.log(np.maximum(values[weights > 0], 0)))


def _own_logs(system: System) -> float:
    """Σ πᵢ Pᵢⱼ log Pᵢⱼ, from the flux F = π P. Teleportation adds a bᵀ to F."""
    leaving, arriving = system.pencil.teleportation.leaving, system.pencil.teleportation.arriving
    jumps = (
        _weighted_logs(leaving, leaving) * arriving.sum() + _weighted_logs(arriving, arriving) * leaving.sum()
    )
    links = sum_rows(system.flux, _flux_logs, arriving, by_row=[leaving])
    return links + jumps - _weighted_logs(system.masses, system.masses)


def _flux_logs(block: sp.csr_array, start: int, leaving: np.ndarray, arriving: np.ndarray) -> float:
    jumps = np.repeat(leaving, np.diff(block.indptr)) * arriving[block.indices]
    return _weighted_logs(block.data + jumps, block.data + jumps) - _weighted_logs(jumps, jumps)


def _lifted_logs(
    block: sp.csr_array, start: int, shares: sp.csr_array, reduced: sp.csr_array, landing: sp.csr_array
) -> float:
    flux, total, run = block.tocoo(), 0.0, max(_ENTRIES_AT_ONCE // reduced.shape[0], 1)
    for first in range(0, flux.nnz, run):
        part = slice(first, first + run)
        lifted = ((shares[flux.row[part]] @ reduced) * landing[flux.col[part]]).sum(axis=1)
        total += _weighted_logs(flux.data[part], lifted)
    return total
