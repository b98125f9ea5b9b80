"""What an editor and a type checker see of the public names."""

import doctest
import inspect
import os
import subprocess
import sys

import pytest

import coarsegrain as cg
from coarsegrain.api import Overrides
from coarsegrain.config.model import Config
from coarsegrain.core.registry import registry
from coarsegrain.stages.geometry.eigen import Eigen

FUNCTIONS = [name for name in cg.__all__ if inspect.isfunction(getattr(cg, name))]


def parameters(function):
    return set(inspect.signature(function).parameters)


def test_every_key_of_a_config_is_a_keyword():
    keys = set(Config.model_fields)
    assert parameters(cg.coarsen) - {"data", "dotted"} == keys - {"sweep"}
    assert set(Overrides.__annotations__) == keys
    assert parameters(cg.eigenpairs) >= Eigen.model_fields.keys() - {
        "spare"
    }  # spare modes serve only a reduction


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_describes_each_parameter_and_its_example_runs(name):
    function = getattr(cg, name)
    assert not [each for each in parameters(function) if f"{each}: " not in function.__doc__]
    (examples,) = doctest.DocTestFinder().find(function, globs={"cg": cg, "__name__": "example"})
    failed = doctest.DocTestRunner().run(examples).failed
    registry.cache_clear()
    assert examples.examples and not failed


def test_a_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(cg.ConfigError, match="did you mean 'partition'"):
        cg.coarsen([[0, 1], [1, 0]], size=1, partiton="kmeans")


def test_importing_the_package_loads_no_numpy_and_leaves_the_environment_alone():
    program = (
        "import os, sys, threadpoolctl; before = dict(os.environ); import coarsegrain;"
        "assert 'numpy' not in sys.modules;"
        "import coarsegrain.plugin, coarsegrain.io.tables.cells;"
        "print(sorted(os.environ.keys() - before.keys()))"
    )
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip() == "[]"
    )
