"""The chains and the inputs that break other tools."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import eigvalsh_tridiagonal

import coarsegrain as cg
from coarsegrain._util.errors import InputError
from tests import chains
from tests.command import command
from tests.graphs import ROOT, random_graph, same_partition


def notes(result):
    return " ".join(result.report["notes"])


def test_a_complex_pair_stays_together_in_a_fixed_order():
    matrix = chains.biased_cycle(6)
    turn = np.exp(2j * np.pi / 6)
    value = 0.2 + 0.7 * turn + 0.1 / turn
    for seed in range(3):
        assert np.allclose(cg.eigenpairs(matrix, count=1, seed=seed).values, [value, value.conjugate()])
    result = cg.coarsen(matrix, size=3)
    chains.assert_valid(result.matrix, np.full(3, 1 / 3))
    assert (result.labels != np.roll(result.labels, 1)).sum() == 3  # three arcs
    assert np.abs(np.linalg.eigvals(result.matrix.toarray()).imag).max() > 0.1


@pytest.mark.parametrize("reducer", ["galerkin", "hummer-szabo", "calibrated"])
@pytest.mark.parametrize("reversible", [True, False])
@pytest.mark.parametrize("sizes", [(5, 7), (90, 110)])
def test_blocks_coupled_at_rounding_level_are_separated(sizes, reversible, reducer):
    matrix = chains.coupled_blocks(sizes, 1e-14, reversible=reversible)
    blocks, masses = np.repeat([0, 1], sizes), chains.stationary(matrix)
    result = cg.coarsen(matrix, size=2, reduce=reducer)
    assert same_partition(result.labels, blocks)
    assert np.allclose(result.masses, np.bincount(blocks, masses), rtol=1e-9, atol=0)
    crossing = (masses[:, None] * matrix.toarray())[: sizes[0], sizes[0] :].sum()
    assert result.matrix[0, 1] == pytest.approx(crossing / result.masses[0], rel=1e-4, abs=0)


@pytest.mark.parametrize("n", [40, 200])
def test_light_states_have_the_right_mass(n):
    exact = 0.9 * 0.1 ** np.arange(n)
    result = cg.coarsen(chains.birth_death(n), size=4)
    assert np.allclose(result.L.T @ result.masses, exact, rtol=1e-9, atol=0)
    chains.assert_valid(result.matrix, np.bincount(result.labels, exact))


def test_absorbing_states_stay_apart_and_nothing_is_dropped():
    matrix = chains.absorbing_path(20, ends=4)
    result = cg.coarsen(matrix, size=7)
    masses, visits = chains.long_run(matrix)
    assert result.labels.tolist()[20:] == [3, 4, 5, 6] and set(result.labels[:20]) == {0, 1, 2}
    assert np.allclose(result.masses, np.bincount(result.labels, masses))
    assert np.allclose(
        result.L.sum(axis=0)[:20], (visits / np.bincount(result.labels, visits + masses)[result.labels])[:20]
    )
    system = result.report["system"]
    assert (system["closed_classes"], system["absorbing_states"], system["transient_states"]) == (4, 4, 20)


@pytest.mark.parametrize("rest", [0.0, 0.5])
def test_a_one_way_path_reduces_though_its_matrix_is_defective(rest):
    matrix = chains.with_diagonal(sp.diags_array(np.full(99, 1 - rest), offsets=1).tocsr())
    result = cg.coarsen(matrix, size=6)
    chains.assert_valid(result.matrix, np.eye(6)[5])
    assert (result.labels == 5).sum() == 1


def test_closed_classes_share_groups_when_the_size_is_too_small():
    result = cg.coarsen(chains.absorbing_path(20, ends=4), size=3)
    assert result.matrix.shape == (3, 3) and not set(result.labels[:20]) & set(result.labels[20:])
    assert "closed classes share groups" in notes(result)
    with pytest.raises(InputError, match="at least 2"):
        cg.coarsen(chains.absorbing_path(), size=1)


def test_a_dangling_state_is_named_and_absorbing(tmp_path):
    (tmp_path / "walk.csv").write_text("source,target\na,b\nb,c\n")
    result = cg.coarsen(tmp_path / "walk.csv", load={"directed": True}, structure="stochastic", size=2)
    assert "made absorbing: c." in notes(result)
    assert np.allclose(result.matrix.toarray(), [[1 / 3, 2 / 3], [0, 1]])


@pytest.mark.parametrize("n", [30, 300])
def test_teleportation_is_pagerank(n):
    links = random_graph(n, directed=True).tolil()
    links[0] = 0
    totals = links.sum(axis=1)[:, None]
    google = np.where(totals > 0, 0.85 * links.toarray() / np.maximum(totals, 1e-9) + 0.15 / n, 1 / n)
    result = cg.coarsen(links, structure={"method": "stochastic", "teleport": 0.15}, size=4)
    chains.assert_valid(result.matrix, np.bincount(result.labels, chains.stationary(google)))
    error = chains.worst_error(google, result.labels, result.matrix)
    assert result.report["kinetics"]["chapman_kolmogorov"]["error"] == pytest.approx(error, abs=1e-6)


@pytest.mark.parametrize("saved", [lambda p: p.astype(np.float32), lambda p: p.round(6)])
def test_a_rounded_chain_is_renormalised(saved):
    matrix = saved(chains.coupled_blocks([9, 12], 0.1).toarray())
    result = cg.coarsen(matrix, size=2)
    assert "renormalised" in notes(result)
    chains.assert_valid(
        result.matrix, np.bincount(result.labels, chains.stationary(chains.normalised(matrix.astype(float))))
    )


def test_a_row_far_off_is_named(tmp_path):
    matrix = chains.coupled_blocks([3, 4], 0.1).toarray()
    matrix[5] *= 0.8
    np.save(tmp_path / "chain.npy", matrix)
    outcome = command("coarsen", tmp_path / "chain.npy", "--size", 2, "--set", "load.kind=transitions")
    assert outcome.status == 2 and "row 5" in outcome.err and "0.8" in outcome.err


def test_a_restriction_keeps_the_names():
    result = cg.coarsen(np.array([7, 3, 5, 3, 5, 5, 9, 3, 9, 5, 8]), size=2, load={"restrict": "largest"})
    assert sorted(result.nodes) == [3, 5, 9] and sorted(result.left_out) == [7, 8]
    chains.assert_valid(result.matrix, result.masses)


def test_trajectories_are_counted_at_the_lag_and_never_joined():
    runs = [chains.walk(chains.coupled_blocks([3, 3], 0.3), 400, seed) for seed in range(2)]
    counts = np.zeros((6, 6))
    for run in runs:
        np.add.at(counts, (run[:-3], run[3:]), 1)
    for symmetrize, expected in ((False, counts), (True, counts + counts.T)):
        structure = {"method": "stochastic", "symmetrize": symmetrize}
        result = cg.coarsen(runs, size=6, load={"lag": 3}, structure=structure)
        order = result.nodes.astype(int)
        assert np.allclose(
            result.matrix.toarray(), chains.normalised(expected).toarray()[np.ix_(order, order)]
        )


def test_a_periodic_chain_keeps_its_period():
    phases = np.arange(60) % 3
    weights = np.random.default_rng(0).random((60, 60)) * (phases == (phases[:, None] + 1) % 3)
    result = cg.coarsen(chains.normalised(weights), size=3)
    assert np.allclose(result.matrix.toarray(), np.roll(np.eye(3), 1, axis=1))


@pytest.mark.parametrize("size", [8, 30])
def test_a_walk_of_period_two_keeps_its_phases_and_timescales(size):
    matrix = chains.jump_chain(chains.four_wells(14))
    result = cg.coarsen(matrix, size=size)
    full, small = (np.sort(np.linalg.eigvals(each.toarray()).real) for each in (matrix, result.matrix))
    assert small[0] == pytest.approx(-1) and np.allclose(1 - small[-4:], 1 - full[-4:], rtol=0.02)


def test_a_ring_keeps_turning_and_is_not_called_faithful():
    result = cg.coarsen(chains.biased_cycle(300), size=5)
    current = np.abs(result.matrix - result.matrix.T).max()
    assert current == pytest.approx(0.6 / 60, rel=0.5) and result.report["verdict"]["grade"] == "Coarse"


_RING = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
import coarsegrain as cg
from tests import chains
result = cg.coarsen(chains.biased_cycle(100_000, 0.3, 0.3), size=5, output=sys.argv[1])
chains.assert_valid(result.matrix, result.masses)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_a_long_ring_runs_in_little_memory_and_repeats_in_another_process(tmp_path):
    cg.coarsen(chains.biased_cycle(100_000, 0.3, 0.3), size=5, output=tmp_path / "here")
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", _RING, tmp_path / "there"], check=True, cwd=ROOT, env=environment)
    assert (tmp_path / "here/groups.csv").read_bytes() == (tmp_path / "there/groups.csv").read_bytes()


def test_the_number_of_threads_changes_nothing():
    matrix = chains.four_wells(40, force=1)
    one, many = (cg.coarsen(matrix, size=5, backend={"method": "threads", "threads": t}) for t in (1, 3))
    assert np.array_equal(one.labels, many.labels) and not sp.csr_array(one.matrix != many.matrix).nnz


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("n", [100, 250, 400, 1200])
def test_a_gamblers_ruin_has_its_known_eigenvalues(n, side):
    bets = sp.diags_array([0.5, 0.3], offsets=[-1, 1], shape=(n, n)).tolil()
    bets[[0, n - 1]] = 0
    matrix = chains.with_diagonal(bets.tocsr())
    exact = 0.8 - 2 * 0.15**0.5 * np.cos(np.pi * np.arange(1, 4) / (n - 1))
    np.testing.assert_allclose(cg.eigenpairs(matrix, count=3, side=side).rates, exact, rtol=1e-7)
    assert cg.coarsen(matrix, size=6).report["structure"]["holds"]


@pytest.mark.parametrize("seed", range(12))
def test_a_rough_drift_towards_absorption_matches_the_symmetric_tridiagonal(seed):
    rng, n = np.random.default_rng(seed), 700
    force = rng.uniform(-0.5, 0.5) + 0.4 * np.sin(np.linspace(0, 15, n)) + rng.normal(0, 0.2, n)
    up, down = 0.45 / (1 + np.exp(force)), 0.45 / (1 + np.exp(-force))
    steps = sp.diags_array([down[1:], up[:-1]], offsets=[-1, 1]).tolil()
    steps[[0, n - 1]] = 0
    exact = eigvalsh_tridiagonal((up + down)[1:-1], np.sqrt(up[1:-2] * down[2:-1]))[:3]
    found = cg.eigenpairs(chains.with_diagonal(steps.tocsr()), count=3, side=("left", "right")[seed % 2])
    np.testing.assert_allclose(found.rates[:3], exact, rtol=1e-5, atol=1e-14)
