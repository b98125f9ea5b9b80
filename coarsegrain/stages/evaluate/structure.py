"""Whether the reduced matrix is still what the original was."""

from collections.abc import Mapping, Sequence
from typing import Any

from coarsegrain.core.contracts import blaming
from coarsegrain.core.data import Reduction
from coarsegrain.core.registry import hookimpl
from coarsegrain.core.stages import Evaluator

ROUNDING = 1e-8


class StructureCheck(Evaluator):
    """Checks the reduced matrix against the rules of its structure, such as rows that sum to 1."""

    name = "structure"
    blockwise = True

    def evaluate(self, reduction: Reduction) -> Mapping[str, Any]:
        structure = reduction.system.structure
        surplus = abs(reduction.matrix.shape[0] - reduction.partition.size)
        with blaming(structure):
            violations = (
                {"one row for each group": surplus} if surplus else dict(structure.violations(reduction))
            )
        return {"holds": all(excess <= ROUNDING for excess in violations.values()), "violations": violations}

    def summarise(self, findings: Mapping[str, Any]) -> Sequence[str]:
        return [
            f"The reduced matrix breaks the rule '{rule}' by {excess:.2g}"
            for rule, excess in findings["violations"].items()
            if not excess <= ROUNDING
        ]


@hookimpl
def coarsegrain_evaluators() -> list[type[Evaluator]]:
    return [StructureCheck]
