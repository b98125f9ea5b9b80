"""Inputs too large for the differential test's draws, and what is reported when a mode cannot be trusted."""

import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from scipy.spatial import KDTree

import coarsegrain as cg
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection
from tests import chains
from tests.graphs import from_edges, planted, random_graph
from tests.linalg.eigen import families
from tests.linalg.eigen.test_differential import assert_leading
from tests.pencils import walk_pencil

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "family, n, seed",
    [
        ("gamblers_ruin", 5000, 0),
        ("queue", 5000, 0),
        ("batch_queue", 600, 1),
        ("convection_in_a_pipe", 5000, 0),
        ("one_way_ring", 30_000, 0),
        ("complex_circulant", 6000, 5),
        ("nearly_deterministic_walk", 700, 2),
    ],
)
def test_leading_modes(family, n, seed):
    case = families.FAMILIES[family](np.random.default_rng(seed), n)
    values = cg.eigenpairs(case.matrix, structure=case.structure, load=case.load, count=3).values
    assert len(values) >= 3
    assert_leading(case, values)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_vector_that_outgrows_floating_point(side):
    chain = chains.moving_chain("drift", 3000, 1)
    found = cg.eigenpairs(chain, count=2, side=side)
    inner = chain[1:-1, 1:-1]
    exact = la.eigvalsh_tridiagonal(inner.diagonal(), np.sqrt(inner.diagonal(1) * inner.diagonal(-1)))
    np.testing.assert_allclose(found.values, exact[:-3:-1])
    matrix = chain if side == "right" else chain.T
    np.testing.assert_allclose(matrix @ found.vectors, found.vectors * found.values, atol=1e-7)


@pytest.mark.parametrize("coupling", [1e-6, 1e-40])
def test_blocks_that_fill_in_have_the_rates_of_their_exchange(coupling):
    size = 4000
    chain = families.coupled_blocks(np.random.default_rng(0), size, [coupling] * 3)
    escapes = []
    for block in (slice(low, low + size) for low in range(0, 3 * size, size)):
        masses, inside = np.ones(size) / size, chain[block, block]
        for _ in range(300):
            masses = masses @ inside
        escapes.append(masses[0] * chain[block.start, (block.stop + 1) % (3 * size)])
    exact = sorted(la.eigvals((np.eye(3) - np.roll(np.eye(3), 1, axis=1)) * escapes), key=abs)[1:]
    found = cg.eigenpairs(chain, count=2)
    assert found.details["solver"] == "krylov"
    np.testing.assert_allclose(np.sort_complex(found.rates).real, np.sort_complex(exact).real, rtol=1e-5)


def test_outliers_on_a_graph_that_fills_in():
    """A node that hangs by a faint link w from n others has the rate w (1 + 1 / n)."""
    n, faint = 8000, np.array([1e-250, 1e-120, 1e-30, 1e-17, 1e-11])
    core = sp.block_diag([random_graph(n, 12), sp.csr_array((5, 5))])
    found = cg.eigenpairs(core + from_edges(n + 5, np.arange(5), n + np.arange(5), faint), count=5)
    assert found.details["solver"] == "lobpcg"
    np.testing.assert_allclose(found.rates, faint * (1 + 1 / n), rtol=1e-6)


def test_a_mode_near_minus_one_on_a_few_nodes_is_not_missed():
    n = 5000
    core = sp.block_diag([planted(n, 60_000, 20, 0.97, directed=False)[0].sign(), sp.csr_array((60, 60))])
    broom = from_edges(n + 60, [0, *[n] * 59], np.arange(n, n + 60))
    pencil = walk_pencil(core + broom)
    found = find_modes(pencil, Selection(count=3))
    roots = sp.diags_array(pencil.weights**-0.5)
    exact = 1 - sp.linalg.eigsh(roots @ pencil.matrix @ roots, 1, which="LA", rng=0)[0][0]
    assert found.details["solver"] == "lobpcg"
    assert found.values.min() == pytest.approx(exact)


def test_masses_under_a_strong_drift_in_a_chain_that_fills_in():
    """The steps along each axis are independent, so the masses are a product."""
    axis = chains.with_diagonal(
        sp.diags_array([0.5, 0.002, 0.0001], offsets=[-1, 1, 2], shape=(32, 32)).tocsr()
    )
    masses = chains.stationary(axis)
    result = cg.coarsen(
        sp.kronsum(sp.kronsum(axis, axis), axis) / 3,
        partition={"method": "given", "labels": np.arange(32**3) % 32},
        geometry="rows",
        reduce="galerkin",
        evaluate=[],
    )
    assert result.report["system"]["stationary_method"] == "iteration"
    np.testing.assert_allclose(result.masses, masses, rtol=1e-8)


def hidden_jordan_block(leading):
    """Dense, so that no diagonal similarity helps: rounding spreads the eigenvalue 1 over a wide circle."""
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0]
    return turn @ (np.diag([leading] + [1.0] * 29) + np.diag([0] + [1.0] * 28, 1)) @ turn.T


def test_an_eigenvalue_that_cannot_be_trusted_is_left_out():
    found = cg.eigenpairs(hidden_jordan_block(3.0), count=4)
    np.testing.assert_allclose(found.values, [3])
    assert found.details["untrusted"] == found.unresolved.shape[1] >= 3


def test_a_run_without_a_trusted_eigenvalue_groups_the_nodes_and_grades_no_shift():
    result = cg.coarsen(hidden_jordan_block(0.0), size=10)
    assert result.size == 10 and result.report["eigenvalues"]["original"] == []
    assert not [check for check in result.report["verdict"]["checks"] if "eigenvalues" in check["question"]]
    assert any("left out" in sentence for sentence in result.report["notes"])


def test_the_leading_modes_are_partners():
    """The largest real part falls from 10 to 4, and a far eigenvalue of large modulus is no nearer."""
    matrix = np.diag([10, -2, 9 + 1j, -9 - 81j])
    partition = {"method": "given", "labels": [0, 0, 1, 1]}
    report = cg.coarsen(matrix, geometry={"count": 2}, partition=partition).report
    assert [complex(each) for each in report["eigenvalues"]["reduced"]] == pytest.approx([4, -40j])


@pytest.mark.parametrize("coupling, grade", [(0.5, "Faithful"), (10, "Coarse")])
def test_the_verdict_fails_a_stable_matrix_that_becomes_unstable(coupling, grade):
    matrix = np.array([[-1, coupling, 0], [0, -2, 0], [0, 0, -3.0]])
    result = cg.coarsen(matrix, partition={"method": "given", "labels": [0, 0, 1]})
    (check,) = (each for each in result.report["verdict"]["checks"] if "stable" in each["question"])
    assert check["grade"] == grade
    assert "largest real part" in str(result)


def test_a_cotangent_laplacian_keeps_its_slow_modes():
    case = families.cotangent_laplacian(np.random.default_rng(0), 250)
    result = cg.coarsen(case.matrix, size=40)
    assert np.sort(la.eigvals(result.matrix.toarray()).real)[1] == pytest.approx(case.values[0], rel=0.1)
    assert result.report["structure"]["holds"]


def test_masses_count_under_the_matrix_structure():
    case = families.stiffness_with_masses(np.random.default_rng(0), 200)
    settings = {"load": case.load, "size": 100, "structure": "matrix", "geometry": {"count": 1}}
    findings = cg.coarsen(case.matrix, **settings).report["eigenvalues"]
    assert findings["original"] == pytest.approx([case.values[-1]])
    assert 3 * case.values[-1] < findings["reduced"][0] <= case.values[-1]


@pytest.mark.parametrize("size", [2, 3, 4])
@pytest.mark.parametrize("family", ["gamblers_ruin", "one_way_ring", "several_components"])
def test_the_default_error_is_a_number_however_few_the_groups(family, size):
    case = families.FAMILIES[family](np.random.default_rng(0), 30)
    assert cg.coarsen(case.matrix, load=case.load, size=size).report["error"] >= 0


@pytest.mark.parametrize("structure", ["laplacian", "stochastic"])
def test_a_kernel_whose_weights_underflow(structure):
    points = np.random.default_rng(0).normal(size=(300, 2))
    points[:6] *= (np.array([29, 25, 20, 15, 12, 10]) / np.linalg.norm(points[:6], axis=1))[:, None]
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(axis=2)) - np.eye(300)
    result = cg.coarsen(kernel, structure=structure, size=8)
    assert result.size == 8 and result.report["structure"]["holds"]
    assert "untrusted" not in result.report["geometry"]


@pytest.mark.parametrize("seed", [4, 7])
def test_an_iteration_skips_no_rate_that_lies_below_rounding(seed, monkeypatch):
    points = np.random.default_rng(seed).normal(size=(7000, 3))
    distance, near = (each[:, 1:].ravel() for each in KDTree(points).query(points, 7))
    weights = np.exp(-((distance / np.median(distance)) ** 2))
    links = sp.csr_array((weights, (np.repeat(np.arange(7000), 6), near)), (7000, 7000))
    inverted = cg.eigenpairs(links := links.maximum(links.T), count=8)
    monkeypatch.setattr("coarsegrain.linalg.eigen.choice._has_slow_modes_and_a_small_factor", lambda _: False)
    iterated = cg.eigenpairs(links, count=8)
    assert [each.details["solver"] for each in (inverted, iterated)] == ["shift-invert", "lobpcg"]
    assert iterated.rates == pytest.approx(inverted.rates, rel=1e-4, abs=0)
