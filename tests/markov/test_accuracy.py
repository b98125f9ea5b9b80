"""Timescales and Chapman–Kolmogorov errors on model landscapes and published chains."""

from functools import cache

import networkx as nx
import numpy as np
import pytest

import coarsegrain as cg
from tests import chains
from tests.command import command
from tests.graphs import DATA, needs_data

published = cache(chains.published_chains)


@pytest.mark.parametrize("force", [0, 1])
@pytest.mark.parametrize("size", [3, 4, 5, 6, 12])
def test_four_wells_give_a_chain_with_the_summed_masses(size, force):
    matrix = chains.four_wells(32, force)
    result = cg.coarsen(matrix, size=size, evaluate=[])
    masses, _, (error, lumped_error) = by_modes(matrix, result)
    assert result.matrix.shape == (size, size)
    chains.assert_valid(result.matrix, masses)
    assert np.allclose(chains.stationary(result.matrix), masses, rtol=0, atol=1e-9)
    assert error < lumped_error / 3


@pytest.mark.parametrize(
    ("side", "force", "tilt"),
    [(32, 0, 0.25), (32, 1, 0.25), (32, 0, 0), (40, 0.5, 0.6), (100, 0, 0.25), (100, 1, 0.25)],
)
def test_four_wells_keep_their_kinetics_in_four_states(side, force, tilt):
    matrix = chains.four_wells(side, force, tilt=tilt)
    result = cg.coarsen(matrix, size=4)
    _, scales, (error, lumped_error) = by_modes(matrix, result)
    assert np.allclose(chains.timescales(result.matrix, 3), scales, rtol=0.01)
    assert error <= 0.01 and lumped_error > 0.1
    test = result.report["kinetics"]["chapman_kolmogorov"]
    assert error - 2e-4 < test["error"] < 0.011 and lumped_error < test["lumped_error"]
    assert result.report["verdict"]["grade"] == "Faithful" and result.report["kinetics"]["gaps"]["at_gap"]


def by_modes(matrix, result):
    return chains.by_modes(matrix, result.labels, [result.matrix, result.L @ matrix @ result.R.T])


@pytest.mark.parametrize("side", [30, 32])
def test_a_spare_group_makes_no_short_cut_between_equal_wells(side):
    """Rounding decides where that group lies, and in some places the fit lets the third timescale go a
    little."""
    matrix = chains.four_wells(side, tilt=0)
    result = cg.coarsen(matrix, size=5, evaluate=[])
    errors = np.abs(chains.timescales(result.matrix, 3) / by_modes(matrix, result)[1] - 1)
    assert np.all(errors < [0.01, 0.01, 0.04])


@pytest.mark.parametrize(("size", "force"), [(60, 0), (120, 1)])
def test_many_groups_are_calibrated_too(size, force):
    matrix = chains.four_wells(32, force)
    result = cg.coarsen(matrix, size=size, evaluate=[])
    masses, scales, _ = by_modes(matrix, result)
    chains.assert_valid(result.matrix, masses)
    assert np.allclose(chains.timescales(result.matrix, 3), scales, rtol=0.01)


def test_a_tolerance_on_a_reversible_chain_takes_few_groups():
    result = cg.coarsen(chains.four_wells(32), tolerance=0.2)
    assert result.size < 110 and result.report["error"] <= 0.2 and result.report["reduce"]["calibrated"]


def test_the_report_tells_fitted_from_lumped():
    matrix = chains.four_wells(20)
    result = cg.coarsen(matrix, size=4)
    scales = result.report["kinetics"]["timescales"]
    assert np.allclose(scales["lumped"], chains.timescales(result.L @ matrix @ result.R.T, 3))
    assert result.report["error"] > 1 and "fitted" in result.report["reduce"]["caution"]


@pytest.mark.parametrize("pace", [None, 1, 1e-15])
def test_negative_entries_of_hummer_szabo_are_flagged(pace):
    matrix = chains.four_wells(20).toarray()
    matrix = matrix if pace is None else pace * (matrix - np.eye(400))
    result = cg.coarsen(matrix, size=4, reduce="hummer-szabo")
    negative = result.matrix.toarray()[~np.eye(4, dtype=bool)] < 0
    assert result.report["reduce"]["negative_entries"] == negative.sum() > 0
    assert any("not a valid chain" in each for each in result.report["notes"])


@needs_data
@pytest.mark.parametrize(
    "name", ["HP35, lag 50", "HP35, symmetrised", "alanine", "butane", "994-state rates"]
)
def test_published_chains_halve_the_error_of_lumping(name):
    matrix, size, continuous = published()[name]
    result, lumped = (cg.coarsen(matrix, size=size, reduce=each) for each in ("calibrated", "galerkin"))
    errors = chains.chapman_kolmogorov(
        matrix, result.labels, result.matrix, lumped.matrix, continuous=continuous
    )
    assert np.array_equal(result.labels, lumped.labels) and errors[0] <= errors[1] / 2


@needs_data
@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("P_rev_251x251.dat.gz", None),
        ("alanine_tCounts.mtx", "kind=counts"),
        ("alanine_tProb.mtx", None),
        ("butane_count.txt", "kind=counts"),
        ("cellrank_100_transition.mtx", None),
        ("cellrank_adata_100.h5ad", "kind=counts key=velocity_graph"),
        ("cellrank_adata_100.h5ad", "kind=counts key=connectivities"),
        ("cluster.sm.tra", None),
        ("crowds5_5.tra", None),
        ("double_well_discrete.npz", "key=P"),
        ("double_well_discrete.npz", "key=dtraj"),
        ("hp35_contacts_microstates.txt.gz", None),
        ("ktn9_generator.mtx", None),
    ],
)
def test_every_published_file_reduces_to_a_chain(name, setting, tmp_path):
    settings = [word for each in (setting or "").split() for word in ("--set", f"load.{each}")]
    outcome = command("coarsen", DATA / "chains" / name, "--size", 5, *settings, "-o", tmp_path / "out")
    assert outcome.status == 0, outcome.err
    result = cg.open_result(tmp_path / "out")
    assert result.matrix.shape == (5, 5) and result.masses.sum() == pytest.approx(1)
    chains.assert_valid(result.matrix, result.masses, name in ("cluster.sm.tra", "ktn9_generator.mtx"))


def test_many_groups_on_a_reversible_chain_keep_its_timescales():
    matrix = chains.four_wells(40)
    result, plain = (cg.coarsen(matrix, size=120, partition=each) for each in ("metastable", "kmeans"))
    assert result.report["error"] < 0.75 * plain.report["error"]
    misses = np.abs(chains.timescales(result.matrix, 10) / chains.timescales(matrix, 10) - 1)
    assert misses[:5].max() < 0.03 and misses.max() < 0.15  # the faster ones give way to the short times
    assert result.report["reduce"]["error"] < result.report["reduce"]["lumped_error"]


def test_many_calibrated_groups_are_no_worse_than_lumped_ones():
    graph = nx.to_scipy_sparse_array(nx.powerlaw_cluster_graph(300, 3, 0.3, seed=0), dtype=float)
    walk, result = chains.normalised(graph), cg.coarsen(graph, size=30, structure="stochastic")
    both = result.matrix, result.L @ walk @ result.R.T
    fitted, lumped = (chains.worst_error(walk, result.labels, each) for each in both)
    assert fitted <= 1.01 * lumped


def test_the_empty_tail_of_a_queue_is_not_fitted_at_the_cost_of_its_head():
    matrix = chains.birth_death(200, 0.25, 0.4)
    result = cg.coarsen(matrix, size=70)
    assert chains.worst_error(matrix, result.labels, result.matrix) < 0.03
    full = chains.absorption(matrix, [result.labels == 0])[1][result.labels == 69].mean()
    assert chains.absorption(result.matrix, np.eye(70)[:1])[1][69] == pytest.approx(full, rel=0.05)
