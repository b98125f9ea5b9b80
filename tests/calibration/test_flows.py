"""The purpose `flows`, and the resistances between nodes that stay alone, as a user runs them."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.sparse.csgraph import laplacian

import coarsegrain as cg
from coarsegrain.stages.reduce.calibrated import Calibrated
from coarsegrain.stages.reduce.flows import FlowFit
from tests.behaviour import resistances
from tests.graphs import from_edges, grid, needs_data, path, random_graph
from tests.networks import (
    GRIDS,
    count_pieces,
    in_node_order,
    poisson,
    power_grid,
    real_grid,
    reweighted,
    steady_errors,
    stiffness_of,
    summed_stiffness,
)

GRID = power_grid(600)


def grade_of(result, words):
    return next(each["grade"] for each in result.report["verdict"]["checks"] if words in each["question"])


def spoil(monkeypatch, reducer, change):
    """From now on the reducer's links are multiplied by `change(tails, heads)`."""
    reduce = reducer.reduce

    def spoilt(self, lumped):
        good = reduce(self, lumped)
        masses = good.projector.weights
        links = sp.triu(-sp.diags_array(masses) @ good.matrix, 1).tocoo()
        links = from_edges(len(masses), links.row, links.col, links.data * change(links.row, links.col))
        return replace(good, matrix=sp.csr_array(sp.diags_array(1 / masses) @ laplacian(links)))

    monkeypatch.setattr(reducer, "reduce", spoilt)


def test_zones_beat_summed_weights_and_plain_regions():
    result = cg.coarsen(GRID, size=40, purpose="flows")
    flows, potentials = steady_errors(GRID, result.labels, stiffness_of(result))
    assert result.size == count_pieces(GRID, result.labels) == 40
    assert flows < 0.5 * steady_errors(GRID, result.labels, summed_stiffness(GRID, result.labels))[0]
    assert potentials < 0.1
    plain = cg.coarsen(GRID, size=40, purpose="flows", partition="regions")
    assert flows < 0.9 * steady_errors(GRID, plain.labels, stiffness_of(plain))[0]


def test_the_verdict_matches_a_dense_computation():
    result = cg.coarsen(GRID, size=40, purpose="flows")
    found, small = result.report["flows"], stiffness_of(result)
    flows, potentials = steady_errors(GRID, result.labels, small, np.eye(600) - 1 / 600)
    assert found["flow_error"] == pytest.approx(flows, rel=0.2)
    assert found["potential_error"] == pytest.approx(potentials, rel=0.2)
    assert found["transfer_error"] == pytest.approx(steady_errors(GRID, result.labels, small)[0], rel=0.2)
    assert result.report["verdict"]["purpose"] == "flows" and {"flows", "potentials"} <= set(result.figures())


def test_links_that_are_all_too_stiff_fail_the_potentials_alone(monkeypatch):
    good = cg.coarsen(GRID, size=100, purpose="flows")
    spoil(monkeypatch, FlowFit, lambda tails, heads: 1.3)
    bad = cg.coarsen(GRID, size=100, purpose="flows")
    assert grade_of(good, "potentials") in ("Faithful", "Close") and grade_of(bad, "potentials") == "Rough"
    assert bad.report["verdict"]["grade"] == "Rough" != good.report["verdict"]["grade"]
    assert bad.report["flows"]["flow_error"] == pytest.approx(good.report["flows"]["flow_error"])


def test_links_in_the_wrong_proportions_fail_the_flows(monkeypatch):
    good = cg.coarsen(GRID, size=100, purpose="flows")
    spoil(monkeypatch, FlowFit, lambda tails, heads: np.where((tails + heads) % 2, 2.0, 0.5))
    bad = cg.coarsen(GRID, size=100, purpose="flows")
    for words in ("single nodes", "whole groups"):
        assert grade_of(good, words) in ("Faithful", "Close") and grade_of(bad, words) == "Rough"


def test_one_zone_has_no_flows_to_grade():
    assert cg.coarsen(GRID, size=1, purpose="flows").report["verdict"]["grade"] == "Ungraded"


def test_lines_between_nodes_that_stay_alone_keep_their_weights():
    lines = sp.triu(reweighted(grid(12, 12), 1)).tocoo()
    weights = np.where((lines.row == 50) & (lines.col == 51), -0.3, lines.data)
    links = from_edges(144, lines.row, lines.col, weights)
    result = cg.coarsen(links, size=25, purpose="flows", constraints={"alone": [50, 51, 100, 112]})
    small, groups = stiffness_of(result), result.labels
    assert -small[groups[50], groups[51]] == pytest.approx(-0.3)
    assert -small[groups[100], groups[112]] == pytest.approx(links[100, 112])


def test_a_network_on_which_heat_would_blow_up_is_for_flows():
    lines = sp.triu(grid(12, 12)).tocoo()
    for weight, purpose in ((-0.01, "diffusion"), (-30, "flows")):
        links = from_edges(144, lines.row, lines.col, np.where(np.arange(lines.nnz) == 99, weight, 1))
        result = cg.coarsen(links, size=15)
        assert result.report["verdict"]["purpose"] == purpose and count_pieces(links, result.labels) == 15


@pytest.mark.parametrize("sign", [1, -1])
def test_what_enters_a_grounded_system_leaves_by_its_links_to_ground(sign):
    matrix = sign * poisson(np.ones((20, 20)))
    result = cg.coarsen(matrix, size=40, purpose="flows")
    true = result.restrict(np.linalg.solve(matrix.toarray(), np.ones(400)))
    found = np.linalg.solve(result.matrix.toarray(), np.ones(40))
    assert np.linalg.norm(found - true) < 0.1 * np.linalg.norm(true)
    touches_ground = np.bincount(result.labels, sign * matrix.sum(axis=1)) > 1e-9
    assert np.array_equal(sign * result.matrix.sum(axis=1) > 1e-9, touches_ground)


@given(
    st.integers(2, 50),
    st.integers(1, 3),
    st.floats(0, 1),
    st.sampled_from([1e-12, 1, 1e12]),
    st.integers(0, 99),
)
def test_any_network_gives_a_valid_one(nodes, copies, share, unit, seed):
    links = sp.block_diag(
        [reweighted(random_graph(nodes, 4, seed + copy), 4, seed) for copy in range(copies)], "csr"
    )
    size = max(1, round(share * nodes * copies))
    result = cg.coarsen(unit * links, size=size, purpose="flows", load={"kind": "graph"})
    assert result.size == size and result.report["structure"]["holds"]
    assert count_pieces(links, result.labels) == max(size, copies) or size < 2 * copies
    assert np.isfinite(result.report["flows"]["flow_error"])


def test_the_rules_on_groups_hold_for_zones():
    halves = np.arange(400) // 200
    rules = {"within": halves, "max_share": 0.06, "alone": [7]}
    results = cg.coarsen(reweighted(grid(20, 20), 2), size=[60, 30], purpose="flows", constraints=rules)
    for size in (60, 30):
        labels = results.at(size).labels
        assert len(set(zip(labels, halves, strict=True))) == size
        assert np.bincount(labels).max() <= 24 and np.sum(labels == labels[7]) == 1


def test_a_tolerance_bounds_the_error_of_transfers():
    result = cg.coarsen(power_grid(200), tolerance=0.08, purpose="flows")
    assert 8 < result.size < 80 and result.report["flows"]["transfer_error"] <= 0.08


@needs_data
@pytest.mark.parametrize("name", GRIDS)
def test_real_grids(name):
    file, links = real_grid(name)
    result = cg.coarsen(file, size=50, purpose="flows")
    labels = in_node_order(result)
    summed = steady_errors(links, labels, summed_stiffness(links, labels))[0]
    assert count_pieces(links, labels) == 50
    assert steady_errors(links, labels, stiffness_of(result))[0] < 0.6 * summed


def random_tree(nodes):
    children = np.arange(1, nodes)
    return from_edges(
        nodes, children, np.maximum(children - np.random.default_rng(0).integers(1, 6, nodes - 1), 0)
    )


@pytest.mark.parametrize(
    ("links", "alone"),
    [
        (path(150), [10, 70, 73, 140]),
        (random_tree(400), [3, 40, 44, 47, 120, 200, 207, 300, 333, 399]),
        (grid(25, 25), [0, 300, 302, 326, 351, 353, 500, 624]),
    ],
    ids=["path", "tree", "grid"],
)
@pytest.mark.parametrize("seed", [0, 6])
def test_every_resistance_on_weights_that_span_four_decades(links, alone, seed):
    links = reweighted(links, 4, seed)
    result = cg.coarsen(links, size=50, constraints={"alone": alone})
    found = resistances(sp.csr_array(stiffness_of(result)), result.labels[alone])
    errors = np.abs(found / resistances(laplacian(links), np.array(alone)) - 1)
    assert errors.max() < 0.05 and result.size == count_pieces(links, result.labels) == 50
    assert result.report["resistances"]["worst_error"] == pytest.approx(errors.max(), abs=1e-4)


def test_the_resistances_to_ground_are_kept_too():
    matrix, alone = poisson(np.ones((20, 20))), [0, 210, 212]
    result = cg.coarsen(matrix, size=50, constraints={"alone": alone})
    found = np.linalg.inv(stiffness_of(result)).diagonal()[result.labels[alone]]
    assert found == pytest.approx(np.linalg.inv(matrix.toarray()).diagonal()[alone], rel=0.02)
    assert result.report["resistances"]["pairs"] == 6


def test_one_wrong_resistance_lowers_the_grade(monkeypatch):
    settings = {"size": 60, "constraints": {"alone": [10, 70, 71, 140]}}
    good = cg.coarsen(path(150), **settings)
    ends = good.labels[[70, 71]]
    spoil(
        monkeypatch,
        Calibrated,
        lambda tails, heads: np.where(np.isin(tails, ends) & np.isin(heads, ends), 1.3, 1),
    )
    bad = cg.coarsen(path(150), **settings)
    assert (grade_of(good, "resistance"), grade_of(bad, "resistance")) == ("Faithful", "Rough")
    assert bad.report["verdict"]["grade"] == "Rough" != good.report["verdict"]["grade"]


def test_steady_states_in_an_uneven_medium_and_their_check(monkeypatch):
    """Its slowest modes all lie in pockets, and a fit to those alone is a third off."""
    field = gaussian_filter(np.random.default_rng(1).standard_normal((60, 60)), 3)
    matrix, (down, across) = poisson(10 ** (field / field.std())), np.indices((60, 60)) / 60
    load = np.exp(-((down - 0.3) ** 2 + (across - 0.6) ** 2) / 0.05).ravel()
    good = cg.coarsen(matrix, size=100)
    true = good.restrict(sp.linalg.spsolve(matrix.tocsc(), load))
    found = np.linalg.solve(good.matrix.toarray(), good.restrict(load))
    assert np.linalg.norm(found - true) < 0.1 * np.linalg.norm(true)

    reduce = Calibrated.reduce
    monkeypatch.setattr(
        Calibrated, "reduce", lambda *given: replace(each := reduce(*given), matrix=1.3 * each.matrix)
    )
    assert grade_of(good, "steady") in ("Faithful", "Close")
    assert grade_of(cg.coarsen(matrix, size=100), "steady") == "Rough"
