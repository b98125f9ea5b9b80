"""load -> structure -> geometry -> partition -> projector -> reduce -> evaluate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from coarsegrain import search
from coarsegrain._util.run_log import note, recording, stage
from coarsegrain.config.choice import planned, with_structure
from coarsegrain.config.model import Config, Plan
from coarsegrain.config.networks import as_modelled
from coarsegrain.core import contracts
from coarsegrain.core.blame import blaming, running
from coarsegrain.core.data import Geometry, Graph, Partition, Reduction, System
from coarsegrain.core.lumping import lumped
from coarsegrain.core.paths import inputs_of
from coarsegrain.core.rules import enforce_rules
from coarsegrain.core.stages import GeometryBuilder, Reducer
from coarsegrain.io import load
from coarsegrain.output.assemble import level_result, run_result
from coarsegrain.output.folder import check_destination
from coarsegrain.output.result import Result
from coarsegrain.stages.partition import constraints


@dataclass(frozen=True, eq=False)
class Attempt(search.Trial):
    """One size, taken as far as its error: L M R*, or the reducer's matrix if the error is its own."""

    asked: int
    reduction: Reduction
    notes: list[str]


def run(config: Config, data: Any = None) -> Result:
    if config.output:
        check_destination(config.output, inputs_of(config))
    with recording() as journal, config.backend.session():
        system = build_system(config, load_graph(config, data))
        plan, trials = _trials(config, system)
        if exact := search.exact_alternative(config, plan, system, trials):
            plan, trials = _trials(exact, system)
        search.require_tolerance(trials, plan.tolerance)
        levels = [_finish(plan, trial) for trial in (trials if plan.tolerance is None else trials[-1:])]
    result = run_result(levels, {trial.size: trial.error for trial in trials}, journal)
    if config.output:
        result.save(config.output)
    return result


def load_graph(config: Config, data: Any = None) -> Graph:
    """The input, from `data` or else from the config's path, in the form in which it is modelled."""
    with stage("load"):
        config.backend.check(config)
        options = config.load if data is None else config.load.model_copy(update={"path": None})
        return as_modelled(config, config.backend.load(options, partial(load, options, data)))


def build_system(config: Config, graph: Graph) -> System:
    """The graph under the structure that the config names, or else under the one that suits it."""
    config.sizes(graph.size)  # refuses a size above n before any work
    structure = with_structure(config, graph)
    with running(structure):
        return contracts.checked_system(structure.build(graph), structure)


def build_geometry(plan: Plan, system: System) -> Geometry:
    with running(plan.geometry):
        return contracts.checked_geometry(
            plan.geometry.build(system, plan.seed), plan.geometry, system.graph.size
        )


def _trials(config: Config, system: System) -> tuple[Plan, list[Any]]:
    """The plan, and an `Attempt` for each size asked for; or the search's trials, the chosen attempt last."""
    plan = planned(config, system)
    geometry = build_geometry(plan, system)
    with stage("partition"):
        split = constraints.prepare(
            plan.partition, system, geometry, plan.constraints, plan.seed, plan.tolerance
        )
    attempt = partial(_attempt, plan, system, geometry, split)
    if plan.tolerance is None:
        return plan, [attempt(size) for size in plan.sizes(system.graph.size) or [0]]
    return plan, search.smallest(attempt, plan.tolerance, system.graph.size)


def _attempt(
    plan: Plan, system: System, geometry: Geometry, split: Callable[[int], Partition], size: int
) -> Attempt:
    with recording() as journal:
        with stage("partition"):
            partition = split(size)
        with running(plan.projector):
            projector = plan.projector.build(system, geometry, partition)
            contracts.checked_projector(projector, plan.projector, system.graph.size)
        with stage("reduce"):
            matrix = lumped(system, projector, partition.labels)
        reduction = Reduction(system, geometry, partition, projector, matrix, matrix, plan.seed)
        judge: GeometryBuilder | Reducer = plan.geometry
        if plan.reduce.error_meaning(system):
            reduction, judge = _reduced(plan, reduction), plan.reduce
        with stage("evaluate"), blaming(judge):
            error = judge.error(reduction)
    return Attempt(partition.size, error, size, reduction, journal.notes)


def _reduced(plan: Plan, lumped: Reduction) -> Reduction:
    with running(plan.reduce):
        reduction = contracts.checked_reduction(plan.reduce.reduce(lumped), plan.reduce, lumped.lumped.shape)
        return enforce_rules(reduction)


def _finish(plan: Plan, attempt: Attempt) -> Result:
    with recording() as journal:
        for sentence in attempt.notes:
            note(sentence)
        meaning = plan.reduce.error_meaning(attempt.reduction.system)
        reduction = attempt.reduction if meaning else _reduced(plan, attempt.reduction)
        findings = []
        for evaluator in plan.evaluate:
            with running(evaluator):
                findings.append(contracts.checked_findings(evaluator.evaluate(reduction), evaluator))
        with stage("reduce"):
            return level_result(plan, reduction, attempt.asked, attempt.error, findings, journal.notes)
