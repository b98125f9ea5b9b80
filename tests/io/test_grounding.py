"""Matrices that are networks in all but form."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.csgraph import laplacian

import coarsegrain as cg
from tests.graphs import grid, path
from tests.networks import count_pieces, in_node_order, poisson, reweighted, stiffness_of

LINKS = reweighted(grid(15, 15), 1)
LAPLACIAN = sp.csr_array(laplacian(LINKS))
LINES = pd.DataFrame(dict(zip(("source", "target", "weight"), sp.find(sp.triu(LINKS)), strict=True)))
GROUNDED = sp.csr_array(LAPLACIAN + sp.diags_array(np.eye(225)[0]))


def with_digits(matrix, digits):
    rounded = matrix.copy()
    rounded.data = np.array([float(f"{each:.{digits}g}") for each in matrix.data])
    return rounded


def slowest(matrix, count):
    values = la.eigvals(matrix.toarray()).real
    return values[np.argsort(np.abs(values))[:count]]


NETWORKS = {
    "one node grounded": (GROUNDED, 1),
    "the other sign": (-GROUNDED, -1),
    "six digits": (with_digits(GROUNDED, 6), 1),
    "a penalty": (LAPLACIAN + sp.diags_array(1e30 * (np.arange(225) < 15)), 1),
    "tiny units": (1e-12 * GROUNDED, 1),
    "one line negative": (LINES.assign(weight=LINES.weight.mask(LINES.index == 200, -0.01)), 1),
    "all lines negative": (LINES.assign(weight=-LINES.weight), -1),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_small_change_still_gives_regions(name):
    data, sign = NETWORKS[name]
    result = cg.coarsen(data, size=20)
    labels = in_node_order(result)
    assert result.report["verdict"]["purpose"] == "diffusion" and result.report["structure"]["holds"]
    assert result.report["verdict"]["grade"] in ("Faithful", "Close")
    assert count_pieces(LINKS, labels) == 20 and np.bincount(labels).max() < 60
    assert (sign * result.matrix.diagonal()).min() > 0


@pytest.mark.parametrize("sign", [1, -1])
def test_the_report_has_the_eigenvalues_of_both_matrices(sign):
    result = cg.coarsen(sign * GROUNDED, size=30)
    found = result.report["eigenvalues"]
    assert found["original"] == pytest.approx(slowest(sign * GROUNDED, 3), rel=1e-4)
    assert found["fitted"]["reduced"] == pytest.approx(slowest(result.matrix, 3), rel=1e-4)
    assert max(found["fitted"]["shift"]) < 0.01


def test_rounding_makes_no_links_to_ground():
    assert cg.coarsen(with_digits(GROUNDED, 6), size=20).report["input"]["grounded"] == 1


def test_summed_weights_keep_the_total_link_to_ground():
    result = cg.coarsen(-GROUNDED, size=20, reduce="galerkin")
    assert stiffness_of(result).sum(axis=1) == pytest.approx(-np.eye(20)[result.labels[0]], abs=1e-10)


def test_a_component_without_a_ground_keeps_its_zero_mode():
    matrix = sp.block_diag([GROUNDED, LAPLACIAN], "csr")
    rates = slowest(cg.coarsen(matrix, size=50).matrix, 4)
    assert rates == pytest.approx(slowest(matrix, 4), rel=0.01, abs=1e-12)


@pytest.mark.parametrize("contrast", [1, 1e4])
def test_a_poisson_problem(contrast):
    rows, columns = np.indices((40, 40)) / 40
    matrix = poisson(np.where((rows // 0.25 + columns // 0.25) % 2, contrast, 1.0))
    result = cg.coarsen(matrix, size=100)
    rates = sp.linalg.eigsh(matrix, 10, sigma=0, return_eigenvectors=False)
    assert slowest(result.matrix, 10) == pytest.approx(np.sort(rates), rel=0.01)
    for load in (np.ones(1600), np.sin(3 * rows + 2 * columns).ravel()):
        true = result.restrict(sp.linalg.spsolve(matrix.tocsc(), load))
        found = np.linalg.solve(result.matrix.toarray(), result.restrict(load))
        assert np.linalg.norm(found - true) < 0.06 * np.linalg.norm(true)


@pytest.mark.parametrize(
    "asked", [{"geometry": {"ranks": [1]}}, {"structure": "matrix"}, {"load": {"kind": "matrix"}}], ids=str
)
def test_the_general_matrix_is_still_to_be_had(asked):
    report = cg.coarsen(GROUNDED, size=20, **asked).report
    assert report["chosen"]["structure"] == "matrix"
    assert report["eigenvalues"]["original"][0] == pytest.approx(la.eigvalsh(GROUNDED.toarray())[-1])


def test_a_negated_laplacian_is_a_chain_unless_the_purpose_needs_a_network():
    assert cg.coarsen(-LAPLACIAN, size=10).report["verdict"]["purpose"] == "kinetics"
    for purpose in ("diffusion", "flows"):
        negated, plain = (cg.coarsen(sign * LAPLACIAN, size=10, purpose=purpose) for sign in (-1, 1))
        assert negated.matrix.toarray() == pytest.approx(-plain.matrix.toarray(), rel=1e-3)


def test_matrices_that_are_no_networks_stay_general():
    signs = np.random.default_rng(0).choice([-1, 1], len(LINES), p=[0.3, 0.7])
    wave = LAPLACIAN - 0.5 * sp.eye_array(225)
    for data in (LINES.assign(weight=LINES.weight * signs), wave):
        assert cg.coarsen(data, size=20).report["chosen"]["structure"] == "matrix"


def test_a_bending_beam_keeps_its_slow_end():
    second = 2 * sp.eye_array(120) - path(120)
    beam = sp.csr_array(second @ second)
    report = cg.coarsen(beam, size=20).report
    assert report["chosen"]["structure"] == "matrix"
    assert report["eigenvalues"]["original"] == pytest.approx(la.eigvalsh(beam.toarray())[:4], rel=1e-3)


@pytest.mark.parametrize("order", ["alternating", "in blocks"])
def test_a_clamped_truss_keeps_its_slow_end(order):
    places = np.indices((14, 6)).reshape(2, -1).T
    offsets = places[:, None] - places
    tails, heads = np.nonzero(np.triu(np.abs(offsets).max(axis=2) == 1))
    stretches = np.zeros((len(tails), 84, 2))
    stretches[np.arange(len(tails)), tails] = offsets[tails, heads]
    stretches[np.arange(len(tails)), heads] = -offsets[tails, heads]
    free = stretches[:, 6:] if order == "alternating" else stretches[:, 6:].transpose(0, 2, 1)
    free = free.reshape(len(tails), -1)
    report = cg.coarsen(sp.csr_array(free.T @ free), size=20).report
    assert report["chosen"]["structure"] == "matrix"
    assert report["eigenvalues"]["original"] == pytest.approx(la.eigvalsh(free.T @ free)[:4], rel=1e-3)


def test_a_susceptance_matrix_whose_capacitor_makes_the_diagonal_negative():
    links = LINKS.tolil()
    links[100, 101] = links[101, 100] = -60
    result = cg.coarsen(sp.csr_array(laplacian(links.tocsr())), size=20)
    assert result.report["verdict"]["purpose"] == "flows" and count_pieces(LINKS, result.labels) == 20
