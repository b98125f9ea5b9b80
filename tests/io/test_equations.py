"""A conduction matrix in the forms that solvers give it."""

import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import spsolve

import coarsegrain as cg
from tests.graphs import grid

LINKS = grid(24, 24)
LAPLACIAN = sp.csr_array(laplacian(LINKS))
IS_EDGE = LAPLACIAN.diagonal() < 4
EDGE, INSIDE = sp.diags_array(IS_EDGE * 1.0), sp.diags_array(~IS_EDGE * 1.0)
MASSES = np.exp(np.random.default_rng(0).normal(size=576))


def solve_error(matrix, result, load):
    true = result.restrict(spsolve(sp.csc_array(matrix), load))
    found = np.linalg.solve(result.matrix.toarray(), result.restrict(load))
    return np.linalg.norm(found - true) / np.linalg.norm(true)


@pytest.mark.parametrize("unit", [1, 1e4, -1e4, 1e-12, -1e-12])
@pytest.mark.parametrize("columns", [sp.eye_array(576), INSIDE], ids=["rows", "rows and columns"])
@pytest.mark.parametrize("purpose", [None, "flows"])
def test_dirichlet_rows_beside_conductances_in_any_unit(unit, columns, purpose):
    matrix = sp.csr_array(unit * INSIDE @ LAPLACIAN @ columns + EDGE)
    result = cg.coarsen(matrix, size=80, purpose=purpose)
    assert result.report["verdict"]["purpose"] == (purpose or "diffusion")
    assert solve_error(matrix, result, ~IS_EDGE * 1.0) < 0.08
    boundary = np.unique(result.labels[IS_EDGE])
    assert not np.isin(result.labels[~IS_EDGE], boundary).any()
    assert result.matrix.toarray()[boundary] == pytest.approx(np.eye(80)[boundary])


def test_a_huge_penalty_does_not_turn_the_links_into_rounding():
    matrix = sp.csr_array(LAPLACIAN + 1e30 * EDGE)
    assert solve_error(matrix, cg.coarsen(matrix, size=80), ~IS_EDGE * 1.0) < 0.08


@pytest.mark.parametrize("sign", [1, -1])
def test_a_state_space_matrix_gives_its_masses_back(sign):
    matrix = sp.csr_array(sp.diags_array(sign / MASSES) @ (LAPLACIAN + EDGE))
    result = cg.coarsen(matrix, size=80)
    assert result.masses == pytest.approx(np.bincount(result.labels, MASSES / MASSES.mean()))
    assert solve_error(matrix, result, np.ones(576)) < 0.05
    slowest = [np.sort(abs(la.eigvals(each.toarray())))[:3] for each in (result.matrix, matrix)]
    assert slowest[0] == pytest.approx(slowest[1], rel=0.01)


def test_rates_into_an_absorbing_boundary_are_a_network_on_request():
    rates = sp.csr_array(-INSIDE @ LAPLACIAN)
    result = cg.coarsen(rates, size=80, purpose="diffusion")
    inner = np.unique(result.labels[~IS_EDGE])
    small = result.matrix.toarray()
    assert not np.delete(small, inner, axis=0).any()
    assert la.eigvals(small[np.ix_(inner, inner)]).real.max() == pytest.approx(
        4 * np.cos(np.pi / 23) - 4, rel=0.01
    )


def quadratic_elements(cells):
    """The stiffness matrix of biquadratic elements on a square whose edge is held at 0."""
    stiffness, mass = np.zeros((2, 2 * cells + 1, 2 * cells + 1))
    for first in range(0, 2 * cells, 2):
        own = np.s_[first : first + 3, first : first + 3]
        stiffness[own] += np.array([[7, -8, 1], [-8, 16, -8], [1, -8, 7]]) / 3
        mass[own] += np.array([[4, 2, -1], [2, 16, 2], [-1, 2, 4]]) / 30
    stiffness, mass = stiffness[1:-1, 1:-1], mass[1:-1, 1:-1]
    return sp.csr_array(np.kron(stiffness, mass) + np.kron(mass, stiffness))


def test_quadratic_elements_are_a_network():
    matrix = quadratic_elements(14)
    result = cg.coarsen(matrix, size=80)
    assert result.report["verdict"]["purpose"] == "diffusion"
    assert solve_error(matrix, result, np.ones(matrix.shape[0])) < 0.08


@pytest.mark.parametrize("matrix", [LAPLACIAN, LAPLACIAN + EDGE, INSIDE @ LAPLACIAN + EDGE])
def test_what_cancellation_left_changes_nothing(matrix):
    rng = np.random.default_rng(0)
    residue = sp.diags_array([1e-16 * rng.normal(size=551) for _ in range(2)], offsets=[25, -25])
    clean, noisy = (cg.coarsen(sp.csr_array(each), size=30) for each in (matrix, matrix + INSIDE @ residue))
    assert np.array_equal(noisy.labels, clean.labels)


def test_weak_links_of_one_sign_stay():
    weak = sp.csr_array(laplacian(sp.diags_array([[1, 1e-15, 1]] * 2, offsets=[1, -1])))
    assert cg.coarsen(weak, size=2).report["input"]["edges"] == 3


def rotating_flow():
    """Upwind convection around the middle of the grid, which no masses explain."""
    tails, heads = LINKS.nonzero()
    place = np.c_[np.divmod(np.arange(576), 24)] - 11.5
    turn = place[tails, 0] * place[heads, 1] - place[tails, 1] * place[heads, 0]
    arcs = sp.csr_array((1 + 0.05 * np.maximum(turn, 0), (tails, heads)))
    return sp.diags_array(arcs.sum(axis=1)) - arcs + EDGE


@pytest.mark.parametrize("matrix", [rotating_flow(), laplacian(LINKS, normed=True) + 0.01 * EDGE])
def test_other_matrices_without_positive_links_keep_their_slow_end(matrix):
    result = cg.coarsen(sp.csr_array(matrix), size=80)
    assert result.report["verdict"]["purpose"] == "eigenvalues"
    first = np.real(result.report["eigenvalues"]["original"][0])
    assert first == pytest.approx(la.eigvals(matrix.toarray()).real.min())
