"""From probabilities or counts to a transition matrix."""

from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import note
from coarsegrain.core.data import Graph
from coarsegrain.linalg.algebra import plus_diagonal, row_sums, scaled, without_zeros
from coarsegrain.linalg.blocks import Matrix, gathered, transform
from coarsegrain.linalg.closed_classes import TRANSIENT, closed_classes, off_diagonal
from coarsegrain.markov.counting import closing_counts
from coarsegrain.markov.ends import balanced_counts

ROUNDED_ROW_SUM = 5e-3
"""How far from 1 a row of probabilities may sum. Three saved decimals stay within it."""


def check_sums(graph: Graph, weights: Matrix, turned: bool) -> None:
    """Probabilities must sum to 1 up to rounding, unless states were left out."""
    if graph.kind != "transitions" or len(graph.left_out):
        return
    totals, line = row_sums(weights), "column" if turned else "row"
    errors = np.where(totals > 0, np.abs(totals - 1), 0)
    if errors.max() > ROUNDED_ROW_SUM:
        worst = errors.argmax()
        raise InputError(
            f"{line} {graph.nodes[worst]} of the transition matrix sums to {totals[worst]:.6g}, not 1; "
            f"mend it, or set `load.kind: counts` to scale every {line} to 1"
        )
    if errors.max() > 1e-12:
        note(f"The {line}s summed to 1 only within {errors.max():.1g}, and were renormalised.")


def normalised(graph: Graph, weights: Matrix, targets: Mapping[str, np.ndarray]) -> tuple[Matrix, np.ndarray]:
    """P, and the row sums that it was divided by. A target's row, and an empty one, become absorbing."""
    if graph.trajectories:
        weights = _without_ends(graph, weights, has_targets=bool(targets))
    if targets:
        stops = sum(targets.values(), np.zeros(graph.size))
        weights = without_zeros(plus_diagonal(scaled(weights, 1 - stops), stops))
    totals = row_sums(weights)
    dangling = totals == 0
    if dangling.any():
        note(
            f"States with no way out were made absorbing: {_named(graph, dangling)}. "
            "`structure.teleport` lets the walk restart from them instead."
        )
        weights, totals = plus_diagonal(weights, dangling.astype(float)), totals + dangling
    lift = np.where(totals < 1e-200, 2.0**600, 1)  # the reciprocal of a denormal sum overflows
    return scaled(scaled(weights, lift) if lift.max() > 1 else weights, 1 / (totals * lift)), totals


def _without_ends(graph: Graph, weights: Matrix, has_targets: bool) -> Matrix:
    """The counts, mended where the runs merely begin or end. Runs that have true ends keep their current."""
    counts = mended = gathered(weights)
    if (added := closing_counts(counts, graph.trajectories, graph.lag)).nnz:
        note(
            "The runs begin or end in states that they never return to, or never leave. To keep those, "
            f"one-way steps ({added.sum():,.0f}) also count backwards. `structure.targets` names true ends."
        )
        mended = counts + added
    if not has_targets and TRANSIENT not in closed_classes(off_diagonal(mended)):
        closed, mended = mended, balanced_counts(mended, graph.trajectories, graph.lag)
        if mended is not closed:
            note(
                "Where the runs happen to begin and end would have shifted the stationary masses, "
                "so the counts were balanced. More frames would settle those masses."
            )
    return weights if mended is counts else transform(weights, _replaced, by_row=[mended])


def _named(graph: Graph, states: np.ndarray) -> str:
    names = graph.nodes[states]
    return ", ".join(map(str, names[:5])) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _replaced(block: sp.csr_array, start: int, other: sp.csr_array) -> sp.csr_array:
    return other
