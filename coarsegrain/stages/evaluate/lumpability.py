"""Whether the groups are an exact lumping."""

from collections.abc import Mapping, Sequence
from typing import Any

from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check
from coarsegrain.markov.lumpability import EXACT, lumping_defect


class Lumpability(Evaluator):
    """How far the nodes of a group differ in their totals into the other groups: 0 for an exact lumping."""

    name = "lumpability"
    wants = {features.GROUP_TOTALS}

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        defect = lumping_defect(reduction.system.matrix, reduction.partition.labels)
        return {"exact": defect <= EXACT, "defect": defect}

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        return ["The lumping is exact"] if findings["exact"] else []

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        question = "How far do the nodes of a group differ in where they lead?"
        return [Check(question, 0.0 if findings["exact"] else findings["defect"], (0.001, 0.05, 0.25))]
