"""From the pipeline's records to a `Result` and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.plain import beside, free_key, plain
from coarsegrain._util.run_log import RunLog
from coarsegrain._util.version import __version__
from coarsegrain.config.choice import purposes_for
from coarsegrain.config.fitness import chosen
from coarsegrain.config.model import Plan
from coarsegrain.core.blame import blaming, title
from coarsegrain.core.charts import Chart, Tree, as_data, from_data
from coarsegrain.core.data import Graph, Reduction
from coarsegrain.core.lumping import flux_between
from coarsegrain.core.verdict import Check, verdict
from coarsegrain.linalg.algebra import diagonal, entry_rows
from coarsegrain.linalg.blocks import Matrix, csr_view, stack_rows, sum_rows
from coarsegrain.output.result import Result


def level_result(
    plan: Plan,
    reduction: Reduction,
    asked: int,
    error: float,
    findings: Sequence[Mapping[str, Any]],
    notes: list[str],
) -> Result:
    """The result of one size.

    Args:
        plan: The stages that ran.
        reduction: What they gave.
        asked: The size that was asked for, which the result may fall short of.
        error: The figure that a tolerance bounds.
        findings: What each of the plan's evaluators found.
        notes: The notes that concern this size alone.
    """
    system, partition, projector = reduction.system, reduction.partition, reduction.projector
    source, labels = system.graph, partition.labels
    matrix, left, right = _with_fixed_rows(reduction), projector.L, projector.R
    if system.transposed:
        matrix, left, right = matrix.T, right.conj(), left.conj()
    between = flux_between(system, labels)
    directed = source.directed or system.flux is not source.matrix
    edges = sp.csr_array(between) if directed else _undirected_edges(between, source.matrix, labels)
    soft = partition.memberships
    if soft is None:
        with blaming(system.structure):
            soft = system.structure.soft_memberships(reduction)
    return Result(
        nodes=source.nodes,
        labels=labels,
        matrix=sp.csr_array(matrix),
        graph=between,
        edges=edges,
        directed=directed,
        L=sp.csr_array(left),
        R=sp.csr_array(right),
        masses=np.bincount(labels, system.masses),
        report=_report(plan, reduction, asked, error, findings, notes),
        config=plan.model_dump(mode="json", exclude={"output"}, exclude_none=True, fallback=plain),
        left_out=source.left_out,
        soft=soft,
        centres=partition.centres,
        calibrated=_calibrated(reduction, edges),
        strengths=_strengths(system.flux, directed),
        attributes={str(key): np.asarray(values) for key, values in source.attributes.items()},
        given_names=partition.names,
        targets=dict(system.fates),
        predictions=reduction.geometry.predictions,
        charts=_charts(plan, reduction, findings),
    )


def _with_fixed_rows(reduction: Reduction) -> sp.csr_array:
    """The reduced matrix, in which each group of fixed nodes has the diagonal that the input gave them."""
    fixed, labels = reduction.system.graph.fixed, reduction.partition.labels
    if fixed is None:
        return reduction.matrix
    size, groups = reduction.partition.size, labels[fixed.nodes]
    is_all_fixed = np.bincount(groups, minlength=size) == np.bincount(labels)
    given = np.bincount(groups, fixed.diagonal, size) / np.bincount(labels, reduction.system.weights)
    others = sp.diags_array(np.where(is_all_fixed, 0.0, 1.0)) @ reduction.matrix
    return others + sp.diags_array(np.where(is_all_fixed, given, 0.0))


def _undirected_edges(between: sp.csr_array, matrix: Matrix, labels: np.ndarray) -> sp.csr_array:
    """Each pair of groups once. `between`, Qᵀ A Q, counts an inner edge twice and a self-loop once."""
    own = diagonal(matrix)
    looped = np.flatnonzero(own)
    loops = sp.coo_array((own[looped], (labels[looped], labels[looped])), between.shape).diagonal()
    return sp.csr_array(sp.triu(between, 1) + sp.diags_array((between.diagonal() + loops) / 2))


def _calibrated(reduction: Reduction, edges: sp.csr_array) -> np.ndarray:
    """Each total in `edges.data`, times the factor by which the reducer changed its entry of L M R*."""
    if reduction.matrix is reduction.lumped or not edges.nnz:
        return edges.data
    system, (rows, columns) = reduction.system, edges.tocoo().coords
    if system.flux is system.graph.matrix and system.transposed != system.graph.transposed:
        rows, columns = columns, rows
    before, after = reduction.lumped[rows, columns], reduction.matrix[rows, columns]
    # A Laplacian's or a generator's diagonal only balances its row, and says nothing of the self-loop.
    balances = system.pencil.is_network and system.pencil.origin == 0
    kept = (before == 0) | (balances & (rows == columns))
    return edges.data * np.where(kept, 1, after / np.where(kept, 1, before))


def _strengths(flux: Matrix, directed: bool) -> np.ndarray:
    """(n,) the magnitudes of each node's links to others, in and out."""
    return stack_rows(flux, _outgoing) + (sum_rows(flux, _incoming) if directed else 0)


def _outgoing(block: sp.csr_array, start: int) -> np.ndarray:
    links = _links(block, start) if block.diagonal(start).any() else block
    # With every entry moved to column 0, one product sums the rows without a random read.
    return csr_view(np.abs(links.data), np.zeros_like(links.indices), links.indptr, 1) @ np.ones(1)


def _incoming(block: sp.csr_array, start: int) -> np.ndarray:
    return np.ones(block.shape[0]) @ _links(block, start)


def _links(block: sp.csr_array, start: int) -> sp.csr_array:
    magnitudes = np.abs(block.data)
    magnitudes[block.indices == entry_rows(block, start)] = 0
    return csr_view(magnitudes, block.indices, block.indptr, block.shape[1])


def run_result(levels: Sequence[Result], errors: Mapping[int, float], journal: RunLog) -> Result:
    """The first level, holding the others, each with what is known of the whole run.

    Args:
        levels: The result of each size, largest first.
        errors: For each size that was tried, the figure that a tolerance bounds.
        journal: The notes and the times of the run.
    """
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
    lines: list[str] = []
    scores: dict[str, Any] = {}
    for evaluator, found in zip(plan.evaluate, findings, strict=True):
        with blaming(evaluator):
            lines += map(str, evaluator.summarise(found))
            scores = beside(scores, plain(dict(evaluator.columns(found))))
    facts = {
        "nodes": source.size,
        "kind": source.kind,
        "directed": source.directed,
        "left_out": len(source.left_out),
    }
    eigen_step = (
        beside({"count": len(modes.values), "trivial": modes.trivial}, modes.details) if modes else {}
    )
    largest_share = np.bincount(partition.labels).max() / source.size
    report = {
        "version": __version__,
        "input": {**source.source, **facts},
        "chosen": {each.stage: each.label for each in stages},
        "size": partition.size,
        "size_asked": asked,
        "error": error,
        "error_meaning": plan.reduce.error_meaning(reduction.system) or plan.geometry.error_meaning,
        "system": reduction.system.details,
        "geometry": eigen_step,
        "partition": beside({"largest_share": largest_share}, partition.details),
        "reduce": reduction.details,
        "verdict": _verdict(plan, source, findings),
        "scores": scores,
        "findings": lines,
        "notes": list(notes),
        "curve": [],
        "seconds": {},
    }
    report = plain(report)
    for evaluator, found in zip(plan.evaluate, findings, strict=True):
        key = free_key(evaluator.label, report)
        if key != evaluator.label:
            report["notes"].append(f"The findings of {title(evaluator)} are under '{key}' in the report.")
        with blaming(evaluator):
            report[key] = plain(found)
    return report


def _verdict(plan: Plan, graph: Graph, findings: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The grade from all evaluators' checks. It needs an unfitted one from the purpose's experiment."""
    purpose = plan.purpose
    checks: list[Check] = []
    subject, tested = purpose.label, False
    provided = {feature for stage in chosen(plan) for feature in stage.provided()}
    for evaluator, found in zip(plan.evaluate, findings, strict=True):
        with blaming(evaluator):
            own_checks = [
                replace(check, fitted=True) if check.fitted_by in provided else check
                for check in evaluator.checks(found)
            ]
            verdict(own_checks)  # here, so that a malformed check is blamed on its author
        checks += own_checks
        if purpose.is_experiment(evaluator) and not all(check.fitted for check in own_checks):
            with blaming(purpose):
                subject, tested = str(purpose.subject(found)), True
    return verdict(checks, tested) | {
        "purpose": purpose.label,
        "subject": subject,
        "use": purpose.use,
        "other_purposes": [name for name in purposes_for(graph) if name != purpose.name],
    }


def _charts(
    plan: Plan, reduction: Reduction, findings: Sequence[Mapping[str, Any]]
) -> tuple[Chart | Tree, ...]:
    """The figures that the components declare, just as they will be once saved and reopened."""
    charts: list[Chart | Tree] = []
    authors: list[Any] = [*plan.evaluate, plan.partition]
    for author, facts in zip(authors, [*findings, reduction.partition.details], strict=True):
        with blaming(author):
            charts += [from_data(as_data(each)) for each in author.figures(facts)]
    return tuple(charts)
