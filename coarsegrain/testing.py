"""Contract checks for components, built-in or not.

    @pytest.mark.parametrize("check", checks_for(MyDistance()), ids=str)
    def test_contract(check):
        check()

A failed check raises AssertionError with the rule that was broken.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain import pipeline
from coarsegrain._util.errors import InputError, PluginError
from coarsegrain._util.run_log import recording
from coarsegrain.api import coarsen, eigenpairs
from coarsegrain.config.choice import planned
from coarsegrain.config.source import Settings, with_input
from coarsegrain.core import contracts, features
from coarsegrain.core.data import System, Task
from coarsegrain.linalg.algebra import indicator
from coarsegrain.output.result import Result

SIZE = 6


@dataclass(frozen=True)
class Check:
    rule: Callable[[Any, Sequence[Any]], None]
    component: Any
    samples: Sequence[Any]

    def __call__(self) -> None:
        try:
            self.rule(self.component, self.samples)
        except PluginError as fault:
            raise AssertionError(str(fault)) from fault

    def __str__(self) -> str:
        return f"{self.component.label}-{self.rule.__name__.strip('_')}"


def checks_for(component: Any, samples: Sequence[Any] | None = None) -> list[Check]:
    """The checks of a component's stage.

    `samples` are inputs for `coarsen`, of 12 to a few hundred nodes; those that the component refuses with
    an InputError are passed over. A loader needs files of its own format.
    """
    component = component() if isinstance(component, type) else component
    rules = [_describes_itself, *_RULES.get(component.stage, ()), _runs_repeatably]
    return [Check(rule, component, sample_inputs() if samples is None else samples) for rule in rules]


def check_component(component: Any, samples: Sequence[Any] | None = None) -> None:
    for check in checks_for(component, samples):
        check()


def sample_inputs() -> list[sp.csr_array]:
    """Graphs (undirected, directed, disconnected, bipartite), a reversible chain and a rate matrix."""
    rng, n = np.random.default_rng(0), 24
    arcs = rng.uniform(0.5, 2, (n, n)) * ((rng.random((n, n)) < 0.12) | np.roll(np.eye(n, dtype=bool), 1, 1))
    np.fill_diagonal(arcs, 0)
    edges, parity = arcs + arcs.T, np.arange(n) % 2
    lazy = edges + np.diag(edges.sum(axis=1))
    disconnected = sp.block_diag([edges, 1 - np.eye(3), [[0.0]]])
    chains = lazy / lazy.sum(axis=1)[:, None], arcs - np.diag(arcs.sum(axis=1))
    return [
        sp.csr_array(each)
        for each in (edges, arcs, disconnected, edges * (parity[:, None] != parity), *chains)
    ]


def _expect(holds: Any, component: Any, duty: str) -> None:
    if not holds:
        raise AssertionError(f"{contracts.title(component)} must {duty}")


def _settings(component: Any) -> dict[str, Any]:
    settings = {
        "distance": {"geometry": {"method": "rows", "distance": component}},
        "solver": {"geometry": {"method": "eigen", "solver": component}},
        "load": {"load": {"format": component}},
    }.get(component.stage, {component.stage: component})
    return settings if component.stage == "partition" and component.sets_size() else settings | {"size": SIZE}


def _accepted(component: Any, samples: Sequence[Any], use: Callable[[Any], Any]) -> Iterator[tuple[Any, Any]]:
    refusals = []
    for sample in samples:
        try:
            yield sample, use(sample)
        except InputError as refusal:
            refusals.append(str(refusal))
    _expect(
        len(refusals) < len(samples),
        component,
        f"accept one of the samples; pass your own. It said {refusals}",
    )


def _results(component: Any, samples: Sequence[Any]) -> Iterator[tuple[Any, Result]]:
    return _accepted(component, samples, lambda sample: coarsen(sample, **_settings(component)))


def _tasks(component: Any, samples: Sequence[Any]) -> Iterator[Task]:
    def task(sample: Any) -> Task:
        settings, data = with_input(Settings(_settings(component)), sample)
        config = settings.config()
        system = pipeline.build_system(config, pipeline.load_graph(config, data))
        return Task(system, pipeline.build_geometry(planned(config, system), system))

    return (found for _, found in _accepted(component, samples, task))


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sp.issparse(matrix) else np.array(matrix)


def _describes_itself(component: Any, samples: Sequence[Any]) -> None:
    _expect(component.name and type(component).__doc__, component, "have a name and a docstring")
    saved = json.loads(component.model_dump_json())
    rebuilt = type(component).model_validate({key: value for key, value in saved.items() if key != "method"})
    _expect(rebuilt.model_dump(mode="json") == saved, component, "have options that survive being saved")


def _runs_repeatably(component: Any, samples: Sequence[Any]) -> None:
    for sample, result in _results(component, samples):
        again = coarsen(sample, **_settings(component))
        same = np.array_equal(result.labels, again.labels) and (result.matrix != again.matrix).nnz == 0
        same = same and result.report | {"seconds": 0} == again.report | {"seconds": 0}
        _expect(same, component, "give the same result for the same input and seed")


def _measures_points(distance: Any, samples: Sequence[Any]) -> None:
    points = _distributions()
    centres = (points[:4] + points[4:8] + points.mean(axis=0)) / 3
    found = np.asarray(distance.to_centres(points.copy(), centres.copy()))
    _expect(found.shape == (len(points), 4), distance, f"return shape (points, centres), not {found.shape}")
    _expect(
        np.isfinite(found).all() and found.min() > 0,
        distance,
        "be finite, and positive between unequal points",
    )
    _expect(
        np.allclose(distance.to_centres(sp.csr_array(points), centres), found), distance, "treat CSR as dense"
    )
    _expect(
        np.allclose(distance.to_centres(points[3:5], centres), found[3:5]), distance, "treat each point alone"
    )
    _expect(
        np.allclose(distance.to_centres(points, points).diagonal(), 0, atol=1e-7),
        distance,
        "be 0 from a point to itself",
    )


def _finds_the_best_centre(distance: Any, samples: Sequence[Any]) -> None:
    """Eq. 9: a centre that claims to be better than the mean is, and its statistics add up over blocks."""
    points, rng = _distributions(), np.random.default_rng(1)
    weights = rng.uniform(0.5, 2, (len(points), 1))
    centre = mean = weights.T @ points / weights.sum()
    for _ in range(distance.refinements):
        whole, *parts = (
            _dense(distance.statistics(sp.csr_array(points[rows]), sp.csr_array(weights[rows]), centre))
            for rows in (slice(None), slice(5), slice(5, None))
        )
        _expect(np.allclose(whole, parts[0] + parts[1]), distance, "give statistics that add up over blocks")
        centre = distance.centres(whole, weights.sum(axis=0))
    costs = weights[:, 0] @ distance.to_centres(points, np.vstack([centre, mean]))
    _expect(costs[0] <= costs[1] * (1 + 1e-9), distance, "give a centre that is at least as good as the mean")


def _distributions() -> np.ndarray:
    rng = np.random.default_rng(0)
    points = rng.random((12, 7)) * (rng.random((12, 7)) < 0.7)
    return points / points.sum(axis=1, keepdims=True)


def _meets_sizes_in_any_order(partitioner: Any, samples: Sequence[Any]) -> None:
    for task in _tasks(partitioner, samples):
        inputs = task.geometry.points, task.geometry.weights, task.system.graph.matrix
        before = [_dense(each) for each in inputs]
        split = contracts.prepared(partitioner, task)
        for size in [0] if partitioner.sets_size() else [SIZE, 1, 2 * SIZE, 2]:
            with recording() as journal:
                found = split(size).size
            _expect(
                found >= size or journal.notes,
                partitioner,
                f"give {size} groups or `note` why not, not {found}",
            )
        _expect(
            all(map(np.array_equal, before, map(_dense, inputs))), partitioner, "leave its task unchanged"
        )


def _states_its_eigenproblem(structure: Any, samples: Sequence[Any]) -> None:
    for task in _tasks(structure, samples):
        system: System = task.system
        pencil, stiffness = system.pencil, _dense(system.pencil.matrix)
        implied = pencil.origin * np.eye(len(stiffness)) + pencil.sign * stiffness / pencil.weights[:, None]
        _expect(np.allclose(implied, _dense(system.matrix)), structure, "have M = origin·I + sign·K/w")
        _expect(
            not pencil.hermitian or np.allclose(stiffness, stiffness.conj().T),
            structure,
            "be Hermitian if it says so",
        )
        balanced = pencil.jumps or np.allclose(stiffness.sum(axis=1), 0)
        _expect(
            not pencil.conserving or balanced,
            structure,
            "have zero row sums in K if it says it is conserving",
        )
        sides = structure.semi_projectors(indicator(np.arange(len(stiffness)) % SIZE), system.weights)
        _expect(np.allclose(_dense(sides.L @ sides.R.conj().T), np.eye(SIZE)), structure, "give L R* = I")


def _keeps_its_rules(component: Any, samples: Sequence[Any]) -> None:
    for _, result in _results(component, samples):
        if component.stage == "structure" or features.STRUCTURE_KEPT in component.provided():
            _expect(
                result.report["structure"]["holds"],
                component,
                f"keep {result.report['structure']['violations']}",
            )
        if features.HARD_GROUPS in component.provided():
            identity = _dense(result.L @ result.R.conj().T)
            _expect(np.allclose(identity, np.eye(len(identity))), component, "give L and R with L R* = I")


def _has_no_error_without_merging(geometry: Any, samples: Sequence[Any]) -> None:
    for sample, result in _results(geometry, samples):
        _expect(
            result.report["error"] is None or result.report["error"] >= 0,
            geometry,
            "give a non-negative error",
        )
        apart = {"method": "given", "labels": list(range(len(result.nodes)))}
        error = coarsen(sample, geometry=geometry, partition=apart).report["error"]
        _expect(
            error is not None and abs(error) < 1e-6,
            geometry,
            f"find no error when no nodes merge, not {error}",
        )


def _agrees_with_dense_algebra(solver: Any, samples: Sequence[Any]) -> None:
    def solved(sample: Any) -> Any:
        return eigenpairs(sample, structure="laplacian", count=3, solver=solver)

    for sample, modes in _accepted(solver, samples, solved):
        links = _dense(sample)
        spectrum = np.sort(np.linalg.eigvals(np.diag(links.sum(axis=1)) - links).real)
        expected = spectrum[spectrum > 1e-9][: len(modes.values)]
        _expect(np.allclose(modes.values.real, expected), solver, "find the leading eigenvalues")


def _agrees_with_threads(backend: Any, samples: Sequence[Any]) -> None:
    for sample, result in _results(backend, samples):
        same = {key: result.config[key] for key in ("structure", "projector", "reduce")}
        local = coarsen(
            sample,
            partition={"method": "given", "labels": result.labels},
            geometry=result.config["geometry"],
            **same,
        )
        _expect(
            np.allclose(_dense(local.matrix), _dense(result.matrix)), backend, "give the local reduced matrix"
        )


_RULES: dict[str, list[Callable[[Any, Sequence[Any]], None]]] = {
    "distance": [_measures_points, _finds_the_best_centre],
    "partition": [_meets_sizes_in_any_order],
    "structure": [_states_its_eigenproblem, _keeps_its_rules],
    "geometry": [_has_no_error_without_merging],
    "projector": [_keeps_its_rules],
    "solver": [_agrees_with_dense_algebra],
    "backend": [_agrees_with_threads],
}
