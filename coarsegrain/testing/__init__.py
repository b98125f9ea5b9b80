"""Contract checks for components, built-in or not.

    @pytest.mark.parametrize("check", checks_for(MyDistance()), ids=str)
    def test_contract(check):
        check()

A failed check raises AssertionError with the rule that was broken.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import ConvergenceError, PluginError
from coarsegrain.testing.rules import RULES, Rule
from coarsegrain.testing.runs import Sample

__all__ = ["check_component", "checks_for", "sample_inputs"]


@dataclass(frozen=True)
class ContractCheck:
    """One rule for one component. Call it to run the check; its text is an id for pytest."""

    rule: Rule
    component: Any
    samples: Sequence[Sample]

    def __call__(self) -> None:
        try:
            self.rule(self.component, self.samples)
        except (PluginError, ConvergenceError) as fault:
            raise AssertionError(str(fault)) from fault

    def __str__(self) -> str:
        return f"{self.component.label}-{self.rule.__name__}"


def checks_for(component: Any, samples: Sequence[Any] | None = None) -> list[ContractCheck]:
    """The checks of a component's stage, each a function without arguments.

    Args:
        component: A component, or its class if no option is required.
        samples: Inputs for `coarsen` of 12 to a few hundred nodes, or pairs of one and a mapping of keywords.
            By default `sample_inputs()`, and a graph with features. Those that the component refuses with an
            InputError are passed over. A loader needs files of its own format.
    """
    component = component() if isinstance(component, type) else component
    rules = [rule for rule, stages in RULES if component.stage in stages or not stages]
    if component.stage == "load" and samples is None:
        raise TypeError("a loader is checked on files of its own format; pass their paths as `samples`")
    if samples is None:
        inputs = sample_inputs()
        features = np.random.default_rng(0).random((inputs[0].shape[0], 5))
        samples = [*inputs, (inputs[0], {"load": {"features": features}})]
    return [ContractCheck(rule, component, [_as_sample(each) for each in samples]) for rule in rules]


def _as_sample(given: Any) -> Sample:
    has_settings = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping)
    return Sample(*given) if has_settings else Sample(given, {})


def check_component(component: Any, samples: Sequence[Any] | None = None) -> None:
    """Run all of `checks_for(component, samples)`. The first that fails raises an AssertionError."""
    for check in checks_for(component, samples):
        check()


def sample_inputs() -> list[sp.csr_array]:
    """Graphs (undirected, directed, disconnected, bipartite), a reversible chain and a rate matrix."""
    rng, n = np.random.default_rng(0), 24
    weights = rng.uniform(0.5, 2, (n, n))
    ring = np.roll(np.eye(n, dtype=bool), 1, axis=1)  # makes it strongly connected
    directed = weights * ((rng.random((n, n)) < 0.12) | ring)
    np.fill_diagonal(directed, 0)
    undirected = directed + directed.T
    triangle, isolated_node = 1 - np.eye(3), [[0.0]]
    disconnected = sp.block_diag([undirected, triangle, isolated_node])
    sides = np.arange(n) % 2
    bipartite = undirected * (sides[:, None] != sides)
    lazy = undirected + np.diag(undirected.sum(axis=1))
    chain = lazy / lazy.sum(axis=1)[:, None]
    rates = directed - np.diag(directed.sum(axis=1))
    return [sp.csr_array(each) for each in (undirected, directed, disconnected, bipartite, chain, rates)]
