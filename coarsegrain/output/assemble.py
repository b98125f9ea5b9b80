"""From the pipeline's records to a `Result` and its report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.run_log import RunLog
from coarsegrain._util.version import __version__
from coarsegrain.config.model import Plan
from coarsegrain.core.contracts import blaming
from coarsegrain.core.data import Reduction
from coarsegrain.core.lumping import flux_between
from coarsegrain.core.verdict import Check, verdict
from coarsegrain.linalg.algebra import diagonal
from coarsegrain.output.result import Result


def level_result(
    plan: Plan,
    reduction: Reduction,
    asked: int,
    error: float,
    findings: Sequence[Mapping[str, Any]],
    notes: list[str],
) -> Result:
    system, partition, projector = reduction.system, reduction.partition, reduction.projector
    source, labels = system.graph, partition.labels
    matrix, left, right = reduction.matrix, projector.L, projector.R
    if system.transposed:
        matrix, left, right = matrix.T, right.conj(), left.conj()
    between = flux_between(system, labels)
    directed = source.directed or system.flux is not source.matrix
    edges = between
    if not directed:  # Qᵀ A Q counts an edge inside a group twice, and a self-loop once
        loops = sp.coo_array((diagonal(source.matrix), (labels, labels)), shape=between.shape).diagonal()
        edges = sp.triu(between, 1) + sp.diags_array((between.diagonal() + loops) / 2)
    soft = partition.memberships
    if soft is None:
        with blaming(system.structure):
            soft = system.structure.soft_memberships(reduction)
    return Result(
        nodes=source.nodes,
        labels=labels,
        matrix=sp.csr_array(matrix),
        graph=between,
        edges=sp.csr_array(edges),
        directed=directed,
        L=sp.csr_array(left),
        R=sp.csr_array(right),
        masses=np.bincount(labels, system.masses),
        report=_report(plan, reduction, asked, error, findings, notes),
        config=plan.model_dump(mode="json", exclude={"output"}, exclude_none=True, fallback=plain),
        left_out=source.left_out,
        soft=soft,
        centres=partition.centres,
    )


def run_result(levels: Sequence[Result], errors: Mapping[int, float], journal: RunLog) -> Result:
    """The first level, holding the others, each with what is known of the whole run."""
    curve = plain([{"size": size, "error": errors[size]} for size in sorted(errors)])
    for level in levels:
        notes = list(dict.fromkeys(journal.notes + level.report["notes"]))
        level.report.update(curve=curve, notes=notes, seconds=journal.seconds)
    return replace(levels[0], coarser={level.report["size_asked"]: level for level in levels[1:]})


def _report(
    plan: Plan,
    reduction: Reduction,
    asked: int,
    error: float,
    findings: Sequence[Mapping[str, Any]],
    notes: list[str],
) -> dict[str, Any]:
    source, partition, modes = reduction.system.graph, reduction.partition, reduction.geometry.modes
    stages = (plan.structure, plan.geometry, plan.partition, plan.projector, plan.reduce)
    sections: dict[str, Any] = {}
    lines: list[str] = []
    checks: list[Check] = []
    for evaluator, found in zip(plan.evaluate, findings, strict=True):
        with blaming(evaluator):
            sections[evaluator.label] = plain(found)
            lines += evaluator.summarise(found)
            checks += evaluator.checks(found)
    facts = {
        "nodes": source.size,
        "kind": source.kind,
        "directed": source.directed,
        "left_out": len(source.left_out),
    }
    report = {
        "version": __version__,
        "input": {**source.source, **facts},
        "chosen": {each.stage: each.label for each in stages},
        "size": partition.size,
        "size_asked": asked,
        "error": error,
        "error_meaning": plan.geometry.error_meaning,
        "system": reduction.system.details,
        "geometry": {"count": len(modes.values), "trivial": modes.trivial, **modes.details} if modes else {},
        "partition": {
            "largest_share": np.bincount(partition.labels).max() / source.size,
            **partition.details,
        },
        "reduce": reduction.details,
        "verdict": verdict(checks),
        "findings": lines,
        "notes": notes,
    }
    return sections | plain(report)


def plain(value: Any) -> Any:
    """The value in JSON's terms. A complex number becomes text like `-0.3+0.5j`; NaN and infinity, null."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.dtype.kind in "iub" else plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    if isinstance(value, complex):
        return plain(value.real) if value.imag == 0 or value != value else f"{value.real!r}{value.imag:+}j"
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
