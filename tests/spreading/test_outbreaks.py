"""The purpose `spreading`, against the SIR equations as textbooks write them."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain.spreading.outbreak import outbreak, threshold
from coarsegrain.stages.reduce.galerkin import Galerkin
from tests.behaviour import giant
from tests.graphs import cycle, from_edges, grid, needs_data, planted, random_graph, star
from tests.networks import curve_error, members_of, prevalence

CONTACTS, HOMES = planted(2000, 8000, 5, inside=0.95, directed=False, exponent=2.8)


def largest_eigenvalue(contacts):
    return sp.linalg.eigs(contacts, 1, which="LR", v0=np.ones(contacts.shape[0]))[0][0].real


def grades(result):
    return [each["grade"] for each in result.report["verdict"]["checks"]]


def spoil(monkeypatch, change):
    monkeypatch.setattr(
        Galerkin, "reduce", lambda self, lumped: replace(lumped, matrix=change(lumped.matrix))
    )


@pytest.mark.parametrize("over_threshold", [0.5, 2.5, 6])
@pytest.mark.parametrize("contacts", [star(200), random_graph(200, directed=True), grid(14, 14)])
def test_one_equation_for_each_node_gives_the_textbook_curve(contacts, over_threshold):
    count, times = contacts.shape[0], np.linspace(0, 30, 150)
    rate, start = over_threshold * threshold(contacts), 0.02 * (np.arange(count) < 20)
    shares = np.full(count, 1 / count)
    true = prevalence(contacts, rate, start, shares, times)
    assert np.abs(outbreak(contacts, rate, start, shares).infected_at(times) - true).sum() < 0.01 * true.sum()


@pytest.mark.parametrize(
    "contacts", [star(50), cycle(40), grid(20, 9), random_graph(300, directed=True), CONTACTS]
)
def test_the_threshold_is_one_over_the_largest_eigenvalue(contacts):
    assert threshold(contacts) == pytest.approx(1 / largest_eigenvalue(contacts), rel=0.02)


def test_without_cycles_the_threshold_is_where_the_average_case_infects_one():
    assert threshold(sp.csr_array(sp.triu(grid(6, 6)))) == pytest.approx(36 / 60, rel=0.1)


def weighted_arcs():
    arcs = planted(2000, 14_000, 5, inside=0.9, exponent=2.8)[0]
    arcs.data *= np.random.default_rng(0).lognormal(0, 1, arcs.nnz)
    return arcs


@pytest.mark.parametrize("contacts", [CONTACTS, weighted_arcs()], ids=["undirected", "directed"])
def test_the_groups_predict_outbreaks_and_the_verdict_says_how_well(contacts):
    result = cg.coarsen(contacts, size=100, purpose="spreading")
    members, found = members_of(result.labels), result.report["outbreaks"]
    totals = (members.T @ contacts @ members).toarray()
    assert result.matrix.toarray() == pytest.approx(totals / members.sum(axis=0)[:, None])
    for over_threshold, name in ((2.5, "slow_error"), (6, "fast_error")):
        error = curve_error(
            contacts, result, over_threshold / largest_eigenvalue(contacts), np.full(2000, 1e-3)
        )
        assert error < 0.08 and found[name] == pytest.approx(error, abs=0.01)
    assert curve_error(contacts, result, 4 * found["threshold"], 0.01 * (HOMES == 2)) < 0.1
    assert {"outbreaks", "local_outbreaks"} <= set(result.figures())


def test_contacts_that_are_too_weak_fail_every_check(monkeypatch):
    assert set(grades(cg.coarsen(CONTACTS, size=100, purpose="spreading"))) == {"Faithful"}
    spoil(monkeypatch, lambda matrix: 0.82 * matrix)
    bad = cg.coarsen(CONTACTS, size=100, purpose="spreading")
    assert "Faithful" not in grades(bad) and bad.report["verdict"]["grade"] in ("Rough", "Coarse")


def test_groups_that_ignore_communities_fail_the_local_start_alone():
    contacts = sp.block_diag([random_graph(100, 8, seed) for seed in range(15)], "csr")
    contacts += from_edges(1500, np.arange(0, 1400, 100), np.arange(150, 1500, 100))
    by_degree = np.argsort(np.argsort(contacts.sum(axis=1))) // 50
    result = cg.coarsen(contacts, purpose="spreading", partition={"method": "given", "labels": by_degree})
    assert grades(result)[1:3] == ["Faithful", "Coarse"] and result.report["verdict"]["grade"] == "Coarse"


def test_cases_in_the_wrong_groups_fail_the_final_numbers_alone(monkeypatch):
    by_degree = {"method": "given", "labels": np.argsort(np.argsort(CONTACTS.sum(axis=1))) // 10}
    good = cg.coarsen(CONTACTS, purpose="spreading", partition=by_degree)
    spoil(monkeypatch, lambda matrix: sp.csr_array(matrix[::-1][:, ::-1]))
    bad = cg.coarsen(CONTACTS, purpose="spreading", partition=by_degree)
    assert grades(bad)[:2] == grades(good)[:2] and grades(bad)[3] == "Coarse" != grades(good)[3]


@given(
    st.integers(1, 40), st.floats(0, 3), st.booleans(), st.sampled_from([1e-12, 1, 1e12]), st.integers(0, 99)
)
def test_any_contacts_give_a_graded_model(nodes, degree, directed, unit, seed):
    rng = np.random.default_rng(seed)
    tails, heads = rng.integers(nodes, size=(2, round(degree * nodes)))
    contacts = from_edges(nodes, tails, heads, unit * rng.uniform(2, 3, len(tails)), directed)
    result = cg.coarsen(contacts, size=1 + seed % nodes, purpose="spreading", load={"kind": "graph"})
    assert np.bincount(result.labels) @ result.matrix.sum(axis=1) == pytest.approx(contacts.sum())
    assert all(0 <= each["figure"] < np.inf for each in result.report["verdict"]["checks"])


@needs_data
def test_a_social_graph():
    contacts = giant("undirected/deezer_RO_edges.csv.gz")
    found = cg.coarsen(contacts, size=200, purpose="spreading").report["outbreaks"]
    assert max(found["slow_error"], found["fast_error"]) < 0.05 and found["local_error"] < 0.1
