"""Which purpose a run gets, and the rules of its verdict."""

import json

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.plugin import Check, Evaluator
from tests.command import command

MESH = nx.grid_2d_graph(20, 15)
SOCIAL = nx.powerlaw_cluster_graph(300, 3, 0.5, seed=0)
CITATIONS = nx.gnc_graph(80, seed=0)
CHAIN = np.diag(np.full(19, 0.3), 1) + np.diag(np.full(19, 0.2), -1)
CHAIN += np.diag(1 - CHAIN.sum(axis=1))
SIGNED = np.random.default_rng(0).standard_normal((30, 30))


def streets():
    arcs = sp.csr_array(nx.to_scipy_sparse_array(nx.grid_2d_graph(25, 20), dtype=float))
    arcs.data *= np.random.default_rng(0).random(arcs.nnz) < 0.95
    arcs.eliminate_zeros()
    return arcs


def verdict(data, **settings):
    return cg.coarsen(data, **settings).report["verdict"]


@pytest.mark.parametrize(
    ("data", "settings", "purpose"),
    [
        (MESH, {"size": 10}, "diffusion"),
        (streets(), {"size": 10}, "diffusion"),
        (SOCIAL, {"size": 10}, "communities"),
        (SOCIAL, {"size": 10, "partition": "regions"}, "communities"),
        (SOCIAL, {"ratio": 0.3}, "diffusion"),
        (SOCIAL, {"tolerance": 0.2}, "diffusion"),
        (SOCIAL, {"size": 10, "constraints": {"alone": [0, 1]}}, "diffusion"),
        (SOCIAL, {"size": 10, "geometry": {"count": 3}}, "diffusion"),
        (SOCIAL, {"size": 10, "evaluate": "behaviour"}, "diffusion"),
        (SOCIAL, {"size": 10, "partition": "kmeans"}, "eigenvalues"),
        (SOCIAL, {"size": 10, "structure": "adjacency"}, "eigenvalues"),
        (SOCIAL, {"size": 10, "structure": "stochastic"}, "kinetics"),
        (SOCIAL, {"size": 10, "partition": "annealing"}, "roles"),
        (SOCIAL, {"size": 10, "load": {"features": np.random.default_rng(0).random((300, 4))}}, "learning"),
        (CITATIONS, {"size": 5}, "roles"),
        (CITATIONS, {"partition": "lumpable"}, "roles"),
        (CHAIN, {"size": 4}, "kinetics"),
        (SIGNED, {"size": 10}, "eigenvalues"),
    ],
)
def test_the_input_and_the_named_stages_suggest_the_purpose(data, settings, purpose):
    found = verdict(data, **settings)
    assert found["purpose"] == purpose
    assert found["grade"] != "Ungraded"


def test_named_stages_win_over_a_named_purpose():
    chosen = cg.coarsen(MESH, size=10, purpose="communities", reduce="galerkin").report["chosen"]
    assert (chosen["geometry"], chosen["reduce"]) == ("links", "galerkin")


def test_a_purpose_that_does_not_fit_names_those_that_do():
    with pytest.raises(cg.InputError, match="needs a network rather than a Markov chain.*kinetics"):
        cg.coarsen(CHAIN, size=4, purpose="communities")
    with pytest.raises(cg.ConfigError, match="communities need a size"):
        cg.coarsen(SOCIAL, tolerance=0.1, purpose="communities")


def test_the_headline_names_the_purpose():
    assert " for diffusion\n" in str(cg.coarsen(MESH, size=10))
    settings = {"size": 40, "structure": "adjacency"}
    assert verdict(SOCIAL, **settings, geometry={"count": 3})["subject"] == "the 3 largest eigenvalues"
    assert verdict(SOCIAL, **settings, geometry={"ranks": [4]})["subject"] == "the eigenvalue chosen by rank"


class Lenient(Evaluator):
    figure: float = 0.0
    fitted: bool = False

    def evaluate(self, reduction):
        return {}

    def checks(self, findings):
        return [Check("Is all well?", self.figure, (0.1, 0.2, 0.3), self.fitted)]


@pytest.mark.parametrize(("data", "size"), [(MESH, 6), (SOCIAL, 10), (CITATIONS, 4), (CHAIN, 3)])
def test_only_the_experiment_earns_a_grade(data, size):
    usual = verdict(data, size=size)
    assert verdict(data, size=size, evaluate=[Lenient()])["grade"] == "Ungraded"
    added = verdict(data, size=size, evaluate=["default", Lenient()])
    assert added["grade"] == usual["grade"]
    assert added["checks"][:-1] == usual["checks"]


def test_a_fitted_figure_lowers_the_grade():
    assert verdict(MESH, size=60, evaluate=["default", Lenient(figure=1, fitted=True)])["grade"] == "Coarse"


def test_what_the_partitioner_aimed_at_is_marked_fitted():
    def is_modularity_fitted(**settings):
        checks = verdict(SOCIAL, purpose="communities", **settings)["checks"]
        return next(each["fitted"] for each in checks if "modularity" in each["question"])

    assert is_modularity_fitted(size=5)
    assert not is_modularity_fitted(partition={"method": "given", "labels": list(np.arange(300) % 5)})


@pytest.mark.parametrize(("data", "size"), [(MESH, 6), (streets(), 6), (SOCIAL, 10), (CITATIONS, 4)])
def test_the_saved_config_gives_the_same_verdict(data, size):
    first = cg.coarsen(data, size=size)
    assert cg.run(first.config, data).report["verdict"] == first.report["verdict"]


def test_the_summary_and_inspect_name_the_other_purposes(tmp_path):
    nx.write_edgelist(SOCIAL, path := tmp_path / "friends.txt", data=False)
    facts = json.loads(command("inspect", str(path), "--json").out)
    assert facts["default_purpose"] == "communities"
    assert "diffusion" in facts["purposes"] and "learning" not in facts["purposes"]
    summary = command("coarsen", str(path), "--size", "9", "--purpose", "diffusion").out
    assert "for diffusion" in summary and "fits the purposes communities" in summary


def test_a_directed_map_relaxes_at_the_right_speed():
    def slowest_rate(weights):
        weights = weights.toarray()
        return 1 - np.sort(np.linalg.eigvals(weights / weights.sum(axis=1, keepdims=True)).real)[-2]

    result = cg.coarsen(streets(), size=25)
    assert slowest_rate(result.matrix) == pytest.approx(slowest_rate(streets()), rel=0.25)
    assert result.edges.sum() == streets().sum()
