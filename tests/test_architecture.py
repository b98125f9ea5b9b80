"""The rules of docs/architecture.md that are about names, which `lint-imports` cannot see."""

import ast
import importlib
import re
from types import ModuleType

import pytest

from coarsegrain import plugin
from coarsegrain.core import features
from coarsegrain.core.data import Reduction
from tests.graphs import ROOT

PACKAGE = ROOT / "coarsegrain"
SOURCES = {
    path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}
STAGES = sorted(name for name in SOURCES if name.startswith("stages/"))
GUIDE = (ROOT / "docs/plugins.md").read_text("utf-8")

FRAMEWORK = ("_util", "config", "constraints", "core", "io", "linalg.eigen", "linalg.pencil")
"""What a component is given. The other packages below the stages are the built-ins' own algorithms."""
OWN_ALGORITHMS = {
    "stages/geometry/eigensolvers.py": "linalg.eigen",
    "stages/partition/constraints.py": "constraints",
}
"""These two files hold the options of a part of the framework, so that part is their own."""
SOLVERS = re.compile(r"numba|pyamg|scipy\.(linalg|optimize|sparse\.linalg|sparse\.csgraph|spatial)")


def imports(tree):
    """(module, name) for each name that is imported anywhere in the file."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)


def is_public(module, name):
    value = getattr(importlib.import_module(module), name)
    exported = [getattr(plugin, each) for each in plugin.__all__]
    whole_modules = {each.__name__ for each in exported if isinstance(each, ModuleType)}
    return module in whole_modules or name == "__version__" or any(value is each for each in exported)


@pytest.mark.parametrize("stage", STAGES)
def test_a_built_in_uses_only_what_a_plugin_could(stage):
    framework = {f"coarsegrain.{each}." for each in FRAMEWORK}
    if stage in OWN_ALGORITHMS:
        framework.remove(f"coarsegrain.{OWN_ALGORITHMS[stage]}.")
    private = [
        f"{module}.{name}"
        for module, name in imports(SOURCES[stage])
        if f"{module}.{name}".startswith(tuple(framework)) and not is_public(module, name)
    ]
    assert private == [], "add these to coarsegrain.plugin and to its guide, or do without them"


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_has_no_kernel_and_calls_no_solver(stage):
    tree = SOURCES[stage]
    names = [f"{module}.{name}" for module, name in imports(tree)]
    found = [name for name in names if SOLVERS.match(name) or name.endswith(".kernel")]
    attributes = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    found += [name for name in attributes if name.startswith("np.linalg.") and name != "np.linalg.norm"]
    assert found == [], "move the algorithm to a package below the stages"


def files_with(is_match):
    return {name for name, tree in SOURCES.items() if any(map(is_match, ast.walk(tree)))}


def test_only_the_seam_knows_the_type_of_a_sharded_matrix():
    assert files_with(lambda node: isinstance(node, ast.Name) and node.id == "Sharded") == {
        "linalg/blocks.py"
    }


def test_only_the_pencil_reads_its_jumps():
    def reads_jumps(node):
        return isinstance(node, ast.Attribute) and ast.unparse(node).endswith("pencil.jumps")

    assert files_with(reads_jumps) == set(), "use pencil.teleportation"


def test_nothing_writes_into_a_frozen_record_from_outside():
    def writes(node):
        return isinstance(node, ast.Call) and re.match(
            r"object\.__setattr__\((?!self,)|vars\((?!self\))\w+\)\.update", ast.unparse(node)
        )

    assert files_with(writes) == set()


def test_the_guide_explains_every_name_that_a_plugin_gets():
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", GUIDE))))
    feature_names = [name for name, value in vars(features).items() if isinstance(value, features.Feature)]
    assert {*plugin.__all__, *feature_names, *Reduction.__annotations__} - named == set()
