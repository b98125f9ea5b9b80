"""The experiment of `communities`: where random walkers are, on the full network and on the small one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from coarsegrain.calibration.one_way import relaxation_time, walk_of
from coarsegrain.core import features
from coarsegrain.core.charts import Chart, Series
from coarsegrain.core.data import Reduction
from coarsegrain.core.shifts import reduced_pencil
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.experiments.walkers import compared_walks
from coarsegrain.linalg.pencil import Pencil

STAYS = 8 * np.geomspace(1 / 300, 1, 16)
"""The times of the experiment, in mean stays in a group. The error peaks well inside this range."""
RELAXATION_TIMES = np.geomspace(1 / 4, 2, 7)
"""Much earlier, walkers are still inside their first region. Much later, they have all settled."""
LIMITS = (0.05, 0.1, 0.2)
"""The shares of misplaced walkers that just earn Faithful, Close and Rough. They are a judgement: wider ones
would pass models that mislead, and narrower ones would fail models that serve."""
MOST_CURVES = 4
"""The heaviest groups, this many, are drawn. More would crowd the chart."""


class Walkers(Evaluator):
    """The share of random walkers that the small network puts in the wrong group, at the worst of 16 times.

    Walkers start on all nodes by mass. The times run up to eight times their mean stay in a group under
    summed weights. A large network is followed for a sample of 16 groups.
    """

    name = "walkers"
    needs = {features.LAPLACIAN, features.NON_NEGATIVE, features.STRUCTURE_KEPT, features.HARD_GROUPS}
    blockwise = True
    needs_on_blocks = {features.SELF_ADJOINT}

    def networks(self, reduction: Reduction) -> tuple[Pencil, Pencil, np.ndarray]:
        """The full Laplacian, the small one, and the times at which they are compared."""
        full, summed = reduction.system.pencil, reduced_pencil(reduction, reduction.lumped)
        leaving = summed.matrix.trace() or full.matrix.trace() or 1.0
        return full, reduced_pencil(reduction, reduction.matrix), STAYS * full.weights.sum() / leaving

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        full, small, times = self.networks(reduction)
        walks = compared_walks(full, small, reduction.partition.labels, times, reduction.seed)
        shown = np.argsort(-small.weights[walks.groups], kind="stable")[:MOST_CURVES]
        return {
            "misplaced": walks.misplaced.max(),
            "sampled": len(walks.groups) < reduction.partition.size,
            "times": walks.times,
            "misplaced_by_time": walks.misplaced,
            "groups": walks.groups[shown],
            "full": walks.full_stay[:, shown].T,
            "reduced": walks.small_stay[:, shown].T,
        }

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        return {f"{self.label}.misplaced": findings["misplaced"]}

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        if len(findings["groups"]) == 1:  # one group has no wrong place, so nothing was tested
            return []
        question = "What share of random walkers is in the wrong group, at the worst time?"
        return [Check(question, findings["misplaced"], LIMITS)]

    def figures(self, findings: Mapping[str, Any]) -> Sequence[Chart]:
        series = []
        for place, group in enumerate(findings["groups"]):
            series.append(Series(findings["times"], findings["full"][place], "line", f"group {group}", place))
            series.append(Series(findings["times"], findings["reduced"][place], "dots", "", place))
        caption = (
            "Random walkers start in one group. Lines show the share that is in that group later on the full "
            "network, and dots what the small model predicts."
        )
        title = "Walkers leaving their group"
        return [Chart(self.name, title, series, "time", "share in the starting group", caption)]


class Relaxation(Walkers):
    """The same on a directed map, at times from a quarter of the slowest relaxation time to twice that time.

    A walker takes one step in unit time, along an arc that it draws by weight. Walkers start on the nodes in
    proportion to the weight of their arcs.
    """

    name = "relaxation"
    needs = {
        features.NETWORK,
        features.WEIGHTS,
        features.NON_NEGATIVE,
        features.UNDIRECTED_MODES,
        features.HARD_GROUPS,
    }
    prefers = {"purpose": ["diffusion"], "geometry": ["symmetrised"]}
    blockwise = False

    def networks(self, reduction: Reduction) -> tuple[Pencil, Pencil, np.ndarray]:
        arcs, modes = reduction.system.matrix, reduction.geometry.undirected_modes
        assert modes is not None
        full = walk_of(arcs)
        small = walk_of(reduction.matrix, np.bincount(reduction.partition.labels, full.weights))
        return full, small, RELAXATION_TIMES * relaxation_time(arcs, modes.rates)
