"""Modes that stop at a tolerance are as accurate as they say, and none is skipped."""

import numpy as np
import pytest
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.linalg.algebra import laplacian
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Pencil, Selection
from tests.behaviour import giant, modes
from tests.graphs import from_edges, grid, needs_data, path


def pencil(links, masses=None):
    masses = np.ones(links.shape[0]) if masses is None else masses
    return Pencil(laplacian(links), masses, True, "smallest", conserving=True)


def path_rates(n):
    return 2 - 2 * np.cos(np.pi * np.arange(n) / n)


@pytest.mark.parametrize(
    ("sides", "solver"),
    [((130, 101), "shift-invert"), ((26, 23, 21), "lobpcg")],
)
def test_grids_against_their_closed_form(sides, solver):
    found = find_modes(pencil(grid(*sides)), Selection(10, spare=5, tolerance=5e-5))
    true = np.sort(sum(np.ix_(*map(path_rates, sides))).ravel())[1:16]
    assert found.details["solver"] == solver and found.error <= 5e-5
    assert found.rates == pytest.approx(true[:10], rel=5e-5)
    assert found.spare_rates == pytest.approx(true[10:], rel=5e-3)


@pytest.mark.parametrize("decades", [1, 4, 9])
def test_uneven_weights_and_masses_with_a_mode_on_one_node(decades):
    rng, edges = np.random.default_rng(decades), sp.triu(grid(120, 100)).tocoo()
    weights = np.r_[10 ** rng.uniform(0, decades, edges.nnz), 10 ** (decades / 2 - 3)]
    links = from_edges(12_001, np.r_[edges.row, 77], np.r_[edges.col, 12_000], weights)
    masses = rng.uniform(0.2, 5, 12_001)
    found = find_modes(pencil(links, masses), Selection(12, tolerance=5e-5))
    rates, vectors = modes(laplacian(links), masses, 12)
    assert found.rates == pytest.approx(rates, rel=5e-5)
    overlaps = (found.vectors * np.sqrt(masses)[:, None] * vectors).sum(axis=0)
    assert overlaps**2 == pytest.approx(masses @ found.vectors**2, rel=1e-2)


def test_a_repeated_rate_is_not_cut():
    found = find_modes(pencil(grid(110, 110)), Selection(4, spare=2, tolerance=5e-5))
    assert len(found.rates) == 5 and len(found.spare_rates) == 1


@needs_data
def test_a_mode_that_emerges_late_is_not_skipped():
    problem = pencil(giant("undirected/Email-Enron.txt.gz"))
    assert find_modes(problem, Selection(2, tolerance=5e-5)).rates == pytest.approx(
        [0.0093, 0.0281], abs=1e-4
    )


def test_the_report_shows_only_digits_that_hold(tmp_path):
    links = sp.block_diag([grid(26, 23, 21), path(3)], "csr")  # a flat mesh is solved to all digits
    true = np.sort(sum(np.ix_(*map(path_rates, (26, 23, 21)))).ravel())[1:11]
    for _ in range(2):  # the second run reads the cache
        report = cg.coarsen(links, size=50, partition="regions", geometry={"cache": tmp_path}).report
        assert report["geometry"]["accuracy"] <= 5e-5
        for shown, rate in zip(report["eigenvalues"]["original"], true, strict=True):
            digits = len(f"{shown:.12e}".partition("e")[0].rstrip("0")) - 1
            assert digits <= 6 and abs(shown - rate) <= 10 ** (np.floor(np.log10(rate)) + 1 - digits)


@pytest.mark.parametrize(("sides", "tail"), [((2, 1), 30_000), ((130, 101), 25), ((130, 101), 300)])
def test_no_mode_hides_on_a_long_path(sides, tail):
    edges, n = sp.triu(grid(*sides)).tocoo(), np.prod(sides)
    steps = np.arange(n - 1, n + tail - 1)
    links = from_edges(n + tail, np.r_[edges.row, steps], np.r_[edges.col, steps + 1])
    found = find_modes(pencil(links), Selection(20, spare=10, tolerance=5e-5))
    assert found.rates == pytest.approx(modes(laplacian(links), np.ones(n + tail), 20)[0], rel=5e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weight", [1e-20, 1e-100, 1e-250])
def test_a_node_that_hangs_by_a_very_faint_link(weight):
    edges = sp.triu(grid(120, 100)).tocoo()
    links = from_edges(12_001, np.r_[edges.row, 77], np.r_[edges.col, 12_000], np.r_[edges.data, weight])
    found = find_modes(pencil(links), Selection(2, tolerance=5e-5))
    assert found.rates == pytest.approx([weight * 12_001 / 12_000, path_rates(120)[1]], rel=5e-5, abs=0)
