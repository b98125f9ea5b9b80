"""The contract of each kind of component, as functions of the component and some sample inputs.

A rule's name is the id of its check, and the text of each `expect` says what the component must do.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.run_log import recording
from coarsegrain.api import coarsen, eigenpairs
from coarsegrain.core import contracts, features
from coarsegrain.core.blame import blaming
from coarsegrain.core.data import Geometry, Reduction, System
from coarsegrain.core.rules import ROUNDING
from coarsegrain.core.verdict import GRADES, UNGRADED
from coarsegrain.linalg.algebra import indicator
from coarsegrain.output.result import Result, open_result
from coarsegrain.testing.runs import (
    SIZE,
    Sample,
    accepted,
    dense,
    expect,
    reductions,
    results,
    settings_for,
    tasks,
)

Rule = Callable[[Any, Sequence[Sample]], None]
RULES: list[tuple[Rule, tuple[str, ...]]] = []
"""Each rule, with the stages that it binds. None named means all."""


def binds(*stages: str) -> Callable[[Rule], None]:
    """A decorator that enters a rule in `RULES`, for these stages or else for all."""
    return lambda rule: RULES.append((rule, stages))


@binds()
def describes_itself(component: Any, samples: Sequence[Sample]) -> None:
    expect(component.name and type(component).__doc__, component, "have a name and a docstring")
    saved = json.loads(component.model_dump_json())
    rebuilt = type(component).model_validate({key: value for key, value in saved.items() if key != "method"})
    expect(rebuilt.model_dump(mode="json") == saved, component, "have options that survive being saved")


@binds("distance")
def measures_points(distance: Any, samples: Sequence[Sample]) -> None:
    points = _distributions()
    centres = (points[:4] + points[4:8] + points.mean(axis=0)) / 3
    found = np.asarray(distance.to_centres(points.copy(), centres.copy()))
    expect(found.shape == (len(points), 4), distance, f"return shape (points, centres), not {found.shape}")
    is_positive = np.isfinite(found).all() and found.min() > 0
    expect(is_positive, distance, "be finite, and positive between unequal points")
    from_sparse = distance.to_centres(sp.csr_array(points), centres)
    expect(np.allclose(from_sparse, found), distance, "treat CSR as dense")
    from_two_points = distance.to_centres(points[3:5], centres)
    expect(np.allclose(from_two_points, found[3:5]), distance, "treat each point alone")
    to_themselves = distance.to_centres(points, points).diagonal()
    expect(np.allclose(to_themselves, 0, atol=1e-7), distance, "be 0 from a point to itself")


@binds("distance")
def finds_the_best_centre(distance: Any, samples: Sequence[Sample]) -> None:
    """A centre that claims to be better than the mean is, and its statistics add up over blocks."""
    points, rng = _distributions(), np.random.default_rng(1)
    weights = rng.uniform(0.5, 2, (len(points), 1))
    centre = mean = weights.T @ points / weights.sum()
    if sweep := distance.sweep():
        centre = dense(Geometry(points, weights[:, 0], distance).centres(np.zeros(len(points), int)))
    for _ in range(0 if sweep else distance.refinements):
        whole, *parts = (
            dense(distance.statistics(sp.csr_array(points[rows]), sp.csr_array(weights[rows]), centre))
            for rows in (slice(None), slice(5), slice(5, None))
        )
        expect(np.allclose(whole, parts[0] + parts[1]), distance, "give statistics that add up over blocks")
        centre = distance.centres(whole, weights.sum(axis=0))
    costs = weights[:, 0] @ distance.to_centres(points, np.vstack([centre, mean]))
    expect(costs[0] <= costs[1] * (1 + 1e-9), distance, "give a centre that is at least as good as the mean")


@binds("distance")
def undoes_its_change_of_coordinates(distance: Any, samples: Sequence[Sample]) -> None:
    if (sweep := distance.sweep()) and sweep.forward and sweep.backward:
        for points in (_distributions(), sp.csr_array(_distributions())):
            back = dense(sweep.backward(sweep.forward(points)))
            expect(np.allclose(back, dense(points)), distance, "give a `backward` that undoes `forward`")


def _distributions() -> np.ndarray:
    rng = np.random.default_rng(0)
    points = rng.random((12, 7)) * (rng.random((12, 7)) < 0.7)
    return points / points.sum(axis=1, keepdims=True)


@binds("partition")
def meets_sizes_in_any_order(partitioner: Any, samples: Sequence[Sample]) -> None:
    for task in tasks(partitioner, samples):
        inputs = task.geometry.points, task.geometry.weights, task.system.graph.matrix
        before = [dense(each) for each in inputs]
        split = contracts.prepared(partitioner, task)
        for size in [0] if partitioner.sets_size() else [SIZE, 1, 2 * SIZE, 2]:
            with recording() as journal:
                found = split(size).size
            expect(
                found >= size or journal.notes,
                partitioner,
                f"give {size} groups or `note` why not, not {found}",
            )
        expect(all(map(np.array_equal, before, map(dense, inputs))), partitioner, "leave its task unchanged")


@binds("partition")
def keeps_what_it_declares(partitioner: Any, samples: Sequence[Sample]) -> None:
    if partitioner.sets_size():
        return
    for task in tasks(partitioner, samples):
        if task.system.pencil.components.any():  # the pipeline gives each component a task of its own
            continue
        count = len(task.geometry.weights)
        if partitioner.keeps_classes:
            classes = 2 * np.arange(count) // count
            labels = contracts.prepared(partitioner, replace(task, classes=classes))(SIZE).labels
            expect(_refines(labels, classes), partitioner, "keep `task.classes` apart")
        if partitioner.balances:
            capped = replace(task, max_share=2 / SIZE)
            largest = np.bincount(contracts.prepared(partitioner, capped)(SIZE).labels).max()
            expect(largest <= capped.cap(SIZE), partitioner, "keep its groups under `task.cap`")
        if partitioner.nests:
            finer = contracts.prepared(partitioner, task)(SIZE + 1).labels
            labels = contracts.prepared(partitioner, replace(task, finer=finer))(3).labels
            expect(_refines(finer, labels), partitioner, "give unions of the groups in `task.finer`")


def _refines(fine: np.ndarray, coarse: np.ndarray) -> bool:
    return len(set(zip(fine, coarse, strict=True))) == len(set(fine))


@binds("structure")
def states_its_eigenproblem(structure: Any, samples: Sequence[Sample]) -> None:
    for task in tasks(structure, samples):
        system: System = task.system
        pencil, stiffness = system.pencil, dense(system.pencil.matrix)
        implied = pencil.origin * np.eye(len(stiffness)) + pencil.sign * stiffness / pencil.weights[:, None]
        expect(np.allclose(implied, dense(system.matrix)), structure, "have M = origin·I + sign·K/w")
        expect(
            not pencil.hermitian or np.allclose(stiffness, stiffness.conj().T),
            structure,
            "be Hermitian if it says so",
        )
        balanced = np.allclose((stiffness - pencil.teleportation.dense()).sum(axis=1), 0)
        expect(
            not pencil.conserving or balanced,
            structure,
            "have zero row sums in K if it says it is conserving",
        )
        sides = structure.semi_projectors(indicator(np.arange(len(stiffness)) % SIZE), system.weights)
        expect(np.allclose(dense(sides.L @ sides.R.conj().T), np.eye(SIZE)), structure, "give L R* = I")


@binds("structure", "projector")
def keeps_its_rules(component: Any, samples: Sequence[Sample]) -> None:
    for _, result in results(component, samples):
        if component.stage == "structure" or features.STRUCTURE_KEPT in component.provided():
            expect(
                result.report["structure"]["holds"],
                component,
                f"keep {result.report['structure']['violations']}",
            )
        if features.HARD_GROUPS in component.provided():
            identity = dense(result.L @ result.R.conj().T)
            expect(np.allclose(identity, np.eye(len(identity))), component, "give L and R with L R* = I")


@binds("geometry")
def has_no_error_without_merging(geometry: Any, samples: Sequence[Sample]) -> None:
    for sample, result in results(geometry, samples):
        expect(
            result.report["error"] is None or result.report["error"] >= 0,
            geometry,
            "give a non-negative error",
        )
        error = sample.coarsen(geometry=geometry, partition=_unmerged(result)).report["error"]
        expect(
            error is not None and abs(error) < 1e-6,
            geometry,
            f"find no error when no nodes merge, not {error}",
        )


@binds("solver")
def agrees_with_dense_algebra(solver: Any, samples: Sequence[Sample]) -> None:
    def solved(sample: Any) -> Any:
        return eigenpairs(sample.data, structure="laplacian", count=3, solver=solver)

    for sample, modes in accepted(solver, samples, solved):
        links = dense(sample.data)
        spectrum = np.sort(np.linalg.eigvals(np.diag(links.sum(axis=1)) - links).real)
        expected = spectrum[spectrum > 1e-9][: len(modes.values)]
        expect(np.allclose(modes.values.real, expected), solver, "find the leading eigenvalues")


@binds("backend")
def agrees_with_threads(backend: Any, samples: Sequence[Sample]) -> None:
    for sample, result in results(backend, samples):
        same = {key: result.config[key] for key in ("structure", "projector", "reduce")}
        local = sample.coarsen(
            partition={"method": "given", "labels": result.labels},
            geometry=result.config["geometry"],
            **same,
        )
        expect(
            np.allclose(dense(local.matrix), dense(result.matrix)), backend, "give the local reduced matrix"
        )


@binds("backend")
def maps_in_order(backend: Any, samples: Sequence[Sample]) -> None:
    first, failed, last = backend.map(float, ["1", "no number", "2"])
    expect((first, last) == (1, 2), backend, "give the results of `map` in the order of its items")
    expect(isinstance(failed, Exception), backend, "give an item's exception as its result")


@binds("projector")
def keeps_the_groups_apart(projector: Any, samples: Sequence[Sample]) -> None:
    for _, result in results(projector, samples):
        overlap = dense(result.L @ result.R.conj().T)
        expect(np.linalg.matrix_rank(overlap) == len(overlap), projector, "give L and R of full rank")


@binds("reduce")
def improves_on_lumping(reducer: Any, samples: Sequence[Sample]) -> None:
    """What lumping keeps, a reducer keeps. It may give up a rule other than conservation, with a note."""
    for lumped in reductions(reducer, samples):
        system, before = lumped.system, _contents(lumped)
        with recording() as journal, blaming(reducer):
            reduced = contracts.checked_reduction(reducer.reduce(lumped), reducer, lumped.matrix.shape)
        afterwards = lumped, replace(reduced, matrix=lumped.matrix)
        is_kept = all(all(map(np.array_equal, before, _contents(each))) for each in afterwards)
        expect(is_kept, reducer, "change nothing but `matrix` and `details`, and those in a copy")
        matrix, scale = dense(reduced.matrix), abs(lumped.matrix).max()
        if system.pencil.conserving:
            sums = np.allclose(matrix.sum(axis=1), system.pencil.origin, atol=1e-6 * scale)
            expect(sums, reducer, f"keep rows that sum to {system.pencil.origin:g}")
        rules, was = (system.structure.violations(each) for each in (reduced, lumped))
        broken = [rule for rule in rules if not rules[rule] <= max(was.get(rule, 0), ROUNDING)]
        expect(not broken or journal.notes, reducer, f"keep the rules {broken}, or `note` that it does not")


@binds("reduce")
def changes_nothing_without_merging(reducer: Any, samples: Sequence[Sample]) -> None:
    for sample, result in results(reducer, samples):
        own, plain = (
            sample.coarsen(structure=result.config["structure"], reduce=each, partition=_unmerged(result))
            for each in (reducer, "galerkin")
        )
        same = np.allclose(dense(own.matrix), dense(plain.matrix), atol=1e-4 * abs(plain.matrix).max())
        told = set(own.report["notes"]) - set(plain.report["notes"])
        expect(same or told, reducer, "give back the matrix when no nodes merge, or `note` why not")


@binds("evaluate")
def only_measures(evaluator: Any, samples: Sequence[Sample]) -> None:
    for reduction in reductions(evaluator, samples):
        before = _contents(reduction)
        with blaming(evaluator):
            findings = contracts.checked_findings(evaluator.evaluate(reduction), evaluator)
            lines, scores = evaluator.summarise(findings), evaluator.columns(findings)
        expect(
            all(map(np.array_equal, before, _contents(reduction))), evaluator, "leave the reduction unchanged"
        )
        expect(findings, evaluator, "find something")
        is_text = not isinstance(lines, str) and all(isinstance(line, str) for line in lines)
        expect(is_text, evaluator, "summarise its findings as a list of lines")
        expect(
            all(np.ndim(score) == 0 for score in scores.values()), evaluator, "give one value for a column"
        )


@binds("purpose")
def grades_by_experiment(purpose: Any, samples: Sequence[Sample]) -> None:
    expect(purpose.use, purpose, "say in `use` what the small model is meant for")
    grades = []
    for sample, result in results(purpose, samples):
        grades.append(result.report["verdict"]["grade"])
        untested = sample.coarsen(**settings_for(purpose), evaluate=[]).report["verdict"]
        expect(untested["grade"] == UNGRADED, purpose, "give no grade where its experiment did not run")
    duty = "name in `experiments` an evaluator that fits its stages and gives a check that is not fitted"
    expect(set(grades) != {UNGRADED}, purpose, duty)


@binds("purpose")
def is_faithful_without_merging(purpose: Any, samples: Sequence[Sample]) -> None:
    for sample, result in results(purpose, samples):
        verdict = sample.coarsen(purpose=purpose, size=len(result.nodes)).report["verdict"]
        grades = {check["grade"] for check in verdict["checks"] if not check["fitted"]}
        expect(grades <= {GRADES[0]}, purpose, "find no fault with a model that keeps every node")


@binds("load")
def refuses_bad_files_clearly(loader: Any, samples: Sequence[Sample]) -> None:
    """Any other exception than an InputError reaches the caller as a PluginError."""
    endings = all(re.fullmatch(r"\.[^A-Z.]+", each) for each in loader.suffixes)
    expect(endings, loader, "give its suffixes as a tuple of lower-case endings, such as ('.csv',)")
    for sample, _ in results(loader, samples):
        content = Path(sample.data).read_bytes()
        with TemporaryDirectory() as folder:
            for damaged in (content[: len(content) // 2], content[::-1], b"? ? ?\n" + content):
                (path := Path(folder, Path(sample.data).name)).write_bytes(damaged)
                with suppress(InputError):
                    coarsen(path, size=1, load={"format": loader})


@binds()
def runs_repeatably(component: Any, samples: Sequence[Sample]) -> None:
    for sample, result in results(component, samples):
        again = sample.coarsen(**settings_for(component))
        same = np.array_equal(result.labels, again.labels) and (result.matrix != again.matrix).nnz == 0
        same = same and result.report | {"seconds": 0} == again.report | {"seconds": 0}
        expect(same, component, "give the same result for the same input and seed")


@binds()
def can_be_saved(component: Any, samples: Sequence[Sample]) -> None:
    _, result = next(results(component, samples))
    with TemporaryDirectory() as folder:
        result.save(folder)
        reopened = open_result(folder)
    expect(reopened.report == result.report, component, "give a report that is the same once saved")


def _unmerged(result: Result) -> dict[str, Any]:
    return {"method": "given", "labels": list(range(len(result.nodes)))}


def _contents(reduction: Reduction) -> list[np.ndarray]:
    sides = reduction.projector.L, reduction.projector.R
    parts = reduction.system.matrix, reduction.partition.labels, *sides, reduction.lumped, reduction.matrix
    return [dense(each) for each in parts]
