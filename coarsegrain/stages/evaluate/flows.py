"""The experiments on a network's steady states: flows, potentials and resistances."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coarsegrain.calibration.comparison import (
    compared_flows,
    compared_potentials,
    compared_resistances,
    group_transfers,
    node_loads,
)
from coarsegrain.calibration.loads import GroupedNetwork, smooth_responses, terminal_resistances
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Series
from coarsegrain.core.data import Reduction
from coarsegrain.core.shifts import reduced_pencil
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check

SMALL_NETWORK = {features.LAPLACIAN, features.SELF_ADJOINT, features.STRUCTURE_KEPT, features.HARD_GROUPS}
MOST_SHOWN = 100
"""The points of one chart. More would hide one another."""
RINGS = (
    "The line shows the full network and rings the small model. In a good model the rings lie on the line."
)


class SteadyFlows(Evaluator):
    """Loads the full network and the small one alike, and compares their flows and potentials.

    Transfers between whole groups are the kind of load that `reduce: flows` is fitted to. Loads that differ
    at random from node to node are not. Each error is a root mean square, over that of the true values.
    """

    name = "flows"
    needs = SMALL_NETWORK

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        full = GroupedNetwork(reduction.system.pencil, reduction.partition.labels)
        small = reduced_pencil(reduction, reduction.matrix)
        transfers = compared_flows(full, small, *group_transfers(full, reduction.seed))
        scattered = compared_flows(full, small, *node_loads(full, reduction.seed))
        return {
            "borders": len(scattered.true.flows),
            "is_divided": bool(len(scattered.true.flows))
            or reduction.partition.size == reduction.system.graph.size,
            "transfer_error": transfers.flow_error,
            "flow_error": scattered.flow_error,
            "potential_error": scattered.potential_error,
            "sample_flows": _sample(scattered.true.flows[:, 0], scattered.small.flows[:, 0]),
            "sample_potentials": _sample(scattered.true.potentials[:, 0], scattered.small.potentials[:, 0]),
        }

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        if not findings["is_divided"]:  # without a border nothing flows, so nothing was tested
            return []
        return [
            Check(
                "How far off are the flows between groups, under loads on single nodes?",
                findings["flow_error"],
                (0.1, 0.25, 0.5),
            ),
            Check("How far off are the groups' potentials?", findings["potential_error"], (0.05, 0.15, 0.4)),
            Check(
                "How far off are the flows, under transfers between whole groups?",
                findings["transfer_error"],
                (0.1, 0.25, 0.5),
                fitted_by=features.FITTED_WEIGHTS,
            ),
        ]

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart]:
        if not findings["borders"]:
            return []
        flows, potentials = _series(findings["sample_flows"]), _series(findings["sample_potentials"])
        return [
            Chart("flows", "Flows under one random load", flows, "borders, in order of flow", "flow", RINGS),
            Chart(
                "potentials", "Potentials under that load", potentials, "groups, in order", "potential", RINGS
            ),
        ]


class SteadyPotentials(Evaluator):
    """Heats a grounded system around 16 random places, and compares the groups' steady potentials.

    The figure is the median of their relative errors. It needs a factor of the whole system, and is
    left out above 300,000 nodes, or where that would fill in.
    """

    name = "steady"
    needs = SMALL_NETWORK
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        full = GroupedNetwork(reduction.system.pencil, reduction.partition.labels)
        true = smooth_responses(full, 16, np.random.default_rng([reduction.seed, 1]))
        if true is None:
            return {}
        found, errors = compared_potentials(true, reduced_pencil(reduction, reduction.matrix))
        return {
            "error": np.median(errors),
            "worst_error": errors.max(),
            "sample": _sample(true.targets[:, 0], found[:, 0]),
        }

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        if not findings:
            return []
        return [
            Check(
                "How far off is the steady state under a typical smooth load?",
                findings["error"],
                (0.05, 0.15, 0.4),
            )
        ]

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart]:
        if not findings:
            return []
        title, series = "The steady state under one smooth load", _series(findings["sample"])
        return [Chart("steady", title, series, "groups, in order", "potential, over the highest", RINGS)]


class TerminalResistances(Evaluator):
    """Compares the effective resistances between the nodes that stay `alone`, and from each to the ground.

    The check takes the worst pair. Of over 1,000 such nodes, a random 1,000 are tested.
    """

    name = "resistances"
    needs = SMALL_NETWORK
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        full = GroupedNetwork(reduction.system.pencil, reduction.partition.labels)
        resistances = terminal_resistances(full, reduction.partition.alone, reduction.seed)
        if resistances is None:
            return {}
        true, found = compared_resistances(resistances, reduced_pencil(reduction, reduction.matrix))
        errors = np.abs(found / true - 1)
        return {
            "pairs": len(errors),
            "worst_error": errors.max(),
            "median_error": np.median(errors),
            "sample": _sample(true, found),
        }

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        if not findings:
            return []
        question = "How far off is the resistance between nodes that stay alone, at worst?"
        return [
            Check(question, findings["worst_error"], (0.05, 0.15, 0.4), fitted_by=features.FITTED_WEIGHTS)
        ]

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart]:
        if not findings:
            return []
        title, series = "Resistances between the nodes that stay alone", _series(findings["sample"])
        return [Chart("resistances", title, series, "pairs, in order of resistance", "resistance", RINGS)]


def _sample(true: np.ndarray, found: np.ndarray) -> dict[str, np.ndarray]:
    """Both values of some items, evenly spaced in the order of the true ones."""
    ranks = np.unique(np.linspace(0, len(true) - 1, min(len(true), MOST_SHOWN)).round().astype(int))
    chosen = np.argsort(true, kind="stable")[ranks]
    return {"rank": ranks, "full": true[chosen], "small": found[chosen]}


def _series(sample: Mapping[str, Any]) -> list[Series]:
    return [
        Series(sample["rank"], sample["full"], "line" if len(sample["rank"]) > 1 else "dots", "full network"),
        Series(sample["rank"], sample["small"], "rings", "small model"),
    ]
