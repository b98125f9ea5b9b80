import ast
import os
import runpy
import subprocess
import sys
import tracemalloc
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain import plugin
from coarsegrain.cli.scaffold import KINDS
from coarsegrain.config.help import option_help
from coarsegrain.core.registry import HOOKS, components, is_built_in, provider_of, registry
from coarsegrain.testing import check_component, checks_for, sample_inputs
from tests.command import command
from tests.graphs import ROOT, path, planted

EDGES = ROOT / "configs/data/les-miserables.csv"


@pytest.fixture(autouse=True)
def new_registry():
    yield
    registry.cache_clear()


class Stripes(plugin.Partitioner):
    """Deals the nodes out in turn."""

    name = "stripes"
    width: int = 1
    """Nodes dealt at a time."""

    def partition(self, task, size):
        return np.arange(len(task.geometry.weights)) // self.width % size


def offering(*classes, hook="coarsegrain_partitioners"):
    return lambda: SimpleNamespace(**{hook: plugin.hookimpl(lambda: classes)})


def test_a_component_works_as_an_object_or_registered():
    assert cg.coarsen(path(6), size=2, partition=Stripes(width=2)).labels.tolist() == [0, 0, 1, 1, 0, 0]
    cg.register(Stripes)
    result = cg.coarsen(path(6), size=2, partition={"method": "stripes", "width": 3})
    assert result.config["partition"] == {"method": "stripes", "width": 3}
    assert (
        "Nodes dealt at a time." in command("plugins", "stripes").out and '"width"' in command("schema").out
    )


@pytest.mark.parametrize(
    "load, cause",
    [
        (lambda: __import__("no_such_dependency"), "no_such_dependency"),
        (offering(Stripes, hook="coarsegrain_partitionners"), "coarsegrain_partitionners"),
        (offering(Stripes, hook="coarsegrain_distances"), "not a distance class"),
        (lambda: SimpleNamespace(coarsegrain_partitioners=lambda: [Stripes]), "@hookimpl"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_only_its_users(load, cause):
    registry().add("faulty-package", load)
    assert cg.coarsen(path(6), size=2).size == 2
    with pytest.raises(cg.ConfigError, match=f"faulty-package.*{cause}"):
        cg.coarsen(path(6), size=2, partition="stripes")
    assert "failed to load faulty-package" in command("plugins").out


def test_a_clash_names_both_providers_and_never_displaces_a_built_in():
    class Impostor(Stripes):
        name = "energy"

    registry().add("first", offering(Stripes))
    registry().add("second", offering(Stripes, Impostor))
    with pytest.raises(cg.ConfigError, match="first and second both provide"):
        cg.coarsen(path(6), size=2, partition="stripes")
    assert cg.coarsen(path(6), size=2).labels.tolist() == [0, 0, 0, 1, 1, 1]
    result = cg.coarsen(path(6), size=2, partition="second:energy")
    assert result.labels.tolist() == [0, 1, 0, 1, 0, 1]
    assert cg.run(result.config, path(6)).labels.tolist() == result.labels.tolist()


@pytest.mark.parametrize(
    "labels, duty",
    [
        (lambda: [0, 1], "one label for each"),
        (lambda: np.zeros(6), "integer labels"),
        (lambda: np.arange(6), "at most 2 groups"),
        (lambda: None, "one label for each"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_malformed_result_names_the_plugin(labels, duty):
    class Malformed(Stripes):
        def partition(self, task, size):
            return labels()

    registry().add("faulty-package", offering(Malformed))
    with pytest.raises(cg.PluginError, match=rf"'stripes' \(from faulty-package\).*{duty}"):
        cg.coarsen(path(6), size=2, partition="stripes")


def built_in_checks():
    labels, graph = {"labels": list(np.arange(24) % 4)}, sample_inputs()[:1]
    own_samples = {  # these evaluators have nothing to say of the usual ones
        "resistances": (graph[0], {"constraints": {"alone": [0, 9]}}),
        "steady": sp.diags_array(graph[0].sum(axis=1) + np.arange(24) % 2) - graph[0],
    }
    for stage in HOOKS.keys() - {"load"}:
        for component in components(stage):
            required = [name for name, field in component.model_fields.items() if field.is_required()]
            if not is_built_in(provider_of(component)) or component.name == "default":  # which never runs
                continue
            if component.name in own_samples:
                yield from checks_for(component, [own_samples[component.name]])
            else:
                yield from checks_for(component(**labels), graph) if required else checks_for(component)


@pytest.mark.parametrize("check", sorted(built_in_checks(), key=str), ids=str)
def test_built_ins_keep_their_contracts(check):
    check()


def test_every_option_has_help():
    offered = [each for stage in HOOKS for each in components(stage)]
    assert not [each.name for each in offered if option_help(each).keys() != each.model_fields.keys()]


class Unseeded(Stripes):
    """Differs from run to run."""

    def partition(self, task, size):
        return np.random.default_rng().permutation(super().partition(task, size))


class Short(Stripes):
    """Gives too few groups, in silence."""

    def partition(self, task, size):
        return super().partition(task, 1)


class Meddling(Stripes):
    """Changes its input."""

    def partition(self, task, size):
        task.geometry.points[:] *= 2
        return super().partition(task, size)


class Offset(plugin.Distance):
    """Is not zero from a point to itself."""

    name = "offset"

    def to_centres(self, points, centres):
        return plugin.Euclidean().to_centres(points, centres) + 1


class OffCentre(plugin.Distance):
    """Claims a centre that is worse than the mean."""

    name = "off-centre"

    def to_centres(self, points, centres):
        return plugin.Euclidean().to_centres(points, centres)

    def centres(self, statistics, masses):
        return 2 * super().centres(statistics, masses)


class WrongPencil(plugin.Laplacian):
    """Its eigenproblem is not its matrix's."""

    def build(self, graph):
        system = super().build(graph)
        return replace(system, matrix=2 * system.matrix)


class Unscaled(plugin.Laplacian):
    """Its L and R are not inverses."""

    def semi_projectors(self, memberships, weights):
        return replace(super().semi_projectors(memberships, weights), L=memberships.T.tocsr())


def broken(base, **methods):
    annotations = {"__doc__": "Breaks its contract.", "__module__": __name__, "name": "broken"}
    return type("Broken", (base,), annotations | methods)


def giving(matrix):
    return broken(plugin.Reducer, reduce=lambda self, lumped: replace(lumped, matrix=matrix(lumped.matrix)))


def scribble(self, reduction):
    reduction.matrix.data[:] = 0
    return {"done": True}


def nowhere(self, system, geometry, partition):
    return plugin.Projector(*2 * [sp.csr_array((partition.size, system.graph.size))])


def wrong_vectors(self, problem):
    return np.linalg.eigvalsh(problem.dense())[: problem.count], np.eye(problem.size, problem.count)


@pytest.mark.parametrize(
    "component, duty",
    [
        (giving(lambda matrix: -7 * sp.eye_array(matrix.shape[0], format="csr")), "rows that sum to 0"),
        (giving(lambda matrix: -matrix), "no positive entry"),
        (giving(lambda matrix: 2 * matrix), "when no nodes merge"),
        (giving(lambda matrix: matrix.__imul__(2)), "in a copy"),
        (broken(plugin.Evaluator, evaluate=scribble), "unchanged"),
        (broken(plugin.Evaluator, evaluate=lambda *_: {"a": 1}, summarise=lambda *_: "a"), "list of lines"),
        (broken(plugin.Evaluator, evaluate=lambda *_: {"a": np.random.rand()}), "same result"),
        (broken(plugin.ProjectorBuilder, build=nowhere), "full rank"),
        (broken(plugin.Eigensolver, solve=wrong_vectors), "eigenv"),
        (broken(plugin.Backend, session=lambda _: nullcontext(), map=lambda *_: [2, 0, 1]), "in the order"),
        (broken(plugin.KL, to_centres=lambda _, *both: 2 * plugin.KL().to_centres(*both)), "by its `sweep`"),
        (broken(plugin.KL, sweep=lambda _: plugin.Sweep("euclidean", np.sqrt, np.abs)), "mean|undoes"),
        (broken(Stripes, keeps_classes=True), "task.classes"),
        (broken(Stripes, nests=True), "task.finer"),
        (
            broken(Stripes, balances=True, partition=lambda _, task, size: np.arange(24).clip(max=size - 1)),
            "task.cap",
        ),
        (Unseeded, "same result"),
        (Short, "note"),
        (Meddling, "unchanged"),
        (Offset, "0 from a point to itself"),
        (OffCentre, "as good as the mean"),
        (WrongPencil, "origin"),
        (Unscaled, r"L R\* = I"),
    ],
)
def test_broken_components_fail_their_contracts(component, duty):
    with pytest.raises(AssertionError, match=duty):
        check_component(component, sample_inputs()[:1])


def test_a_loader_that_crashes_on_a_damaged_file_fails_its_contract(tmp_path):
    (tmp_path / "path.list").write_text(str(path(12).toarray().tolist()))
    loader = broken(plugin.Loader, read=lambda _, source: np.array(ast.literal_eval(source.read_text())))
    with pytest.raises(AssertionError, match="broken.*(SyntaxError|cannot|could not)"):
        check_component(loader, [tmp_path / "path.list"])


@pytest.mark.parametrize("partition", ["annealing", "kmeans"])
def test_a_plugins_distance_gets_the_sweeps_of_the_built_in_one(partition):
    class Bits(plugin.Distance):
        def sweep(self):
            return plugin.Sweep("kl", lambda rows: rows / np.log(2), lambda rows: rows * np.log(2))

    graph = planted(800, 5000, 8, 0.7)[0]
    own, built_in = (
        cg.coarsen(graph, size=8, geometry={"method": "rows", "distance": each}, partition=partition)
        for each in (Bits(), "kl")
    )
    bits, nats = (each.report["distortion"]["distortion"] for each in (own, built_in))
    assert bits * np.log(2) == pytest.approx(nats, rel=1e-3)
    assert partition == "kmeans" or own.centres.sum(axis=1).max() == pytest.approx(1)


@pytest.mark.parametrize("key", ["path", "groups", "clusters", "pooled", "largest_share", "enforced", 7])
def test_no_key_in_a_plugins_details_steers_the_run(key, tmp_path):
    class Chatty(Stripes):
        def partition(self, task, size):
            return plugin.Partition(super().partition(task, size), details={key: [3]})

    result = cg.coarsen(path(9), size=3, partition=Chatty(), evaluate="bounds", output=tmp_path)
    assert "equation_5_11" not in result.report["bounds"] and [3] in result.report["partition"].values()
    assert cg.open_result(tmp_path).report == result.report


def test_scaffolded_plugins_install_pass_their_tests_and_run_from_yaml(tmp_path):
    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(ROOT)])}
        return subprocess.check_output(
            [sys.executable, "-m", *arguments], cwd=tmp_path, env=environment, text=True
        )

    kinds = list(KINDS)
    assert {stage for stage, _ in KINDS.values()} == HOOKS.keys()
    for kind in kinds:
        assert command("new-plugin", f"my-{kind}", "--kind", kind, "-o", tmp_path).status == 0
    folders = [f"./coarsegrain-my-{kind}" for kind in kinds]
    python("pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target", "site", *folders)
    assert " passed" in python("pytest", *folders)
    listing = python("coarsegrain", "plugins")
    assert all(f"coarsegrain-my-{kind}" in listing for kind in kinds)
    (tmp_path / "run.yaml").write_text(
        f"load: {EDGES}\nsize: 5\n"
        "structure: {method: my-structure, exponent: 1}\npartition: {method: my-partitioner, axis: 1}\n"
        "geometry: {method: eigen, count: 2}\n"
    )
    assert "partition my-partitioner" in python("coarsegrain", "run", "run.yaml", "-o", "out")
    assert cg.open_result(tmp_path / "out").config["partition"]["axis"] == 1


@pytest.mark.parametrize("name, kind", [("../up", "distance"), ("kl", "distance"), ("fine", "painter")])
def test_bad_scaffolds_are_refused(tmp_path, name, kind):
    assert command("new-plugin", name, "--kind", kind, "-o", tmp_path).status == 2
    assert not list(tmp_path.iterdir())


def test_the_scaffolded_distance_never_makes_a_whole_block_dense(tmp_path):
    assert command("new-plugin", "wide", "--kind", "distance", "-o", tmp_path).status == 0
    module = runpy.run_path(str(tmp_path / "coarsegrain-wide/coarsegrain_wide.py"))
    (distance,) = module["coarsegrain_distances"]()
    points, centres = path(8000), np.full((2, 8000), 1 / 8000)
    tracemalloc.start()
    found = distance().to_centres(points, centres)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 8000**2 / 2
    assert np.allclose(found[::999], distance().to_centres(points[::999].toarray(), centres))


def test_a_plugin_finds_modes_and_measures_shifts_whatever_ran_before_it():
    class Slowest(plugin.Evaluator):
        """The three slowest modes, in the full and in the small model."""

        name = "slowest"

        def evaluate(self, reduction):
            before = [dict(vars(record)) for record in (reduction, reduction.projector)]
            modes = plugin.find_modes(reduction.system.pencil, plugin.Selection(3), seed=reduction.seed)
            moved = plugin.final_shifts(reduction, modes)
            assert plugin.lumped_shifts(reduction) is plugin.lumped_shifts(reduction)
            assert before == [vars(record) for record in (reduction, reduction.projector)]
            return {"values": modes.values, "shifts": moved.relative}

    settings = {"size": 10, "geometry": "eigen", "reduce": "galerkin"}
    first, last = (
        cg.coarsen(path(40), evaluate=order, **settings)
        for order in ([Slowest(), "eigenvalues"], ["eigenvalues", Slowest()])
    )
    exact = 2 - 2 * np.cos(np.pi * np.arange(1, 4) / 40)
    reduced = np.sort(np.linalg.eigvals(first.matrix.toarray()).real)[1:4]
    assert first.report["slowest"] == last.report["slowest"]
    assert first.report["slowest"]["values"] == pytest.approx(exact)
    assert first.report["slowest"]["shifts"] == pytest.approx(reduced / exact - 1)
