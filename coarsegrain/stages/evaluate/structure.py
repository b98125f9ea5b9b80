"""Whether the reduced matrix is still what the original was."""

from collections.abc import Mapping, Sequence
from typing import Any

from coarsegrain.core.blame import blaming
from coarsegrain.core.data import Reduction
from coarsegrain.core.rules import ROUNDING
from coarsegrain.core.stages import Evaluator
from coarsegrain.core.verdict import Check

BREACH_LIMITS = (1e-3, 1e-2, 1e-1)
"""The most by which a rule may be broken for Faithful, Close and Rough, relative to the matrix's scale."""
ONE_ROW_EACH = "one row for each group"


class StructureCheck(Evaluator):
    """Checks the reduced matrix against the rules of its structure, such as rows that sum to 1."""

    name = "structure"
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        structure = reduction.system.structure
        surplus = abs(reduction.matrix.shape[0] - reduction.partition.size)
        with blaming(structure):
            violations = {ONE_ROW_EACH: surplus} if surplus else dict(structure.violations(reduction))
        return {"holds": all(excess <= ROUNDING for excess in violations.values()), "violations": violations}

    def columns(self, findings: Mapping[str, Any]) -> Mapping[str, Any]:
        return {} if findings["holds"] else {"structure.violation": max(findings["violations"].values())}

    def checks(self, findings: Mapping[str, Any]) -> Sequence[Check]:
        """Only a broken rule is a question: a kept one says nothing of how faithful the reduction is."""
        return [
            Check(f"How far is the rule '{rule}' broken?", excess, BREACH_LIMITS)
            for rule, excess in findings["violations"].items()
            if rule != ONE_ROW_EACH and not excess <= ROUNDING
        ]

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        return [
            f"The reduced matrix breaks the rule '{rule}' by {excess:.2g}"
            for rule, excess in findings["violations"].items()
            if not excess <= ROUNDING
        ]
