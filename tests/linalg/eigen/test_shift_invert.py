"""Modes that are crowded, that lie on light states or that oscillate; hubs; and units."""

import networkx as nx
import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp

import coarsegrain as cg
from coarsegrain.linalg.eigen.inverses import PivotedFactor
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Pencil, Selection
from coarsegrain.stages.geometry.eigensolvers import Krylov, Lobpcg, ShiftInvert
from tests.graphs import grid, random_graph
from tests.linalg.eigen import models
from tests.pencils import laplacian_pencil

pytestmark = pytest.mark.filterwarnings("error")


def wheel(n):
    return sp.csr_array(nx.to_scipy_sparse_array(nx.wheel_graph(n), dtype=float))


def slowest_rates(generator, count):
    """By LAPACK on the generator as it stands, which suits these models."""
    return np.sort(-la.eigvals(generator.toarray()).real)[1 : count + 1]


@pytest.mark.parametrize("side", ["right", "left"])
def test_the_crowded_slow_modes_of_a_repairable_system(side):
    generator = models.repairable(7)
    found = cg.eigenpairs(generator, count=6, side=side)
    np.testing.assert_allclose(found.rates.real[:6], slowest_rates(generator, 6), rtol=1e-7)
    matrix = generator if side == "right" else generator.T
    np.testing.assert_allclose(matrix @ found.vectors, found.vectors * found.values, atol=1e-6)


def test_a_repairable_system_whose_stationary_masses_hide_its_slow_modes():
    generator = models.repairable(16)
    found = cg.eigenpairs(generator, count=3)
    exact = np.sort(-sp.linalg.eigs(generator.tocsc(), 6, sigma=-0.12, rng=0)[0].real)
    np.testing.assert_allclose(found.rates.real[:3], exact[:3], rtol=1e-7)


@pytest.mark.parametrize("count", [2, 5, 12])
def test_modes_that_oscillate_are_ranked_by_their_decay(count):
    generator = models.polling(5, speed=20) if count == 2 else models.polling(6)
    found = cg.eigenpairs(generator, count=count, solver="shift-invert")
    np.testing.assert_allclose(found.rates.real[:count], slowest_rates(generator, count), rtol=1e-7)


@pytest.mark.parametrize(("ticks", "length", "speed"), [(30, 12, 5.0), (60, 8, 40.0), (100, 6, 200.0)])
def test_a_slow_mode_that_turns_far_from_zero_is_not_missed(ticks, length, speed):
    generator, rates = models.clock_beside_a_queue(ticks, length, speed)
    found = cg.eigenpairs(generator, count=3)
    np.testing.assert_allclose(found.rates.real[:3], np.sort(rates.real)[:3], rtol=1e-7)


def test_the_same_in_discrete_time():
    generator, rates = models.clock_beside_a_queue(1000, 4, 3e4)
    step = 1 / (4 * np.abs(generator.diagonal()).max())
    found = cg.eigenpairs(sp.csr_array(sp.eye_array(4000) + step * generator), count=3)
    np.testing.assert_allclose(
        1 - np.abs(found.values[:3]), np.sort(1 - np.abs(1 - step * rates))[:3], rtol=1e-5
    )


def test_the_slow_modes_of_a_wheel_are_crowded_at_one():
    n = 5000
    found = find_modes(laplacian_pencil(wheel(n + 1)), Selection(6))
    waves = 4 * np.sin(np.pi * np.array([1, 1, 2, 2, 3, 3]) / n) ** 2
    np.testing.assert_allclose(found.rates - 1, waves, rtol=1e-4)


@pytest.mark.parametrize("shift", [1.000001, 1.5, 3.3])
def test_a_hub_does_not_fill_a_pivoted_factor(shift):
    n = 4000
    matrix = sp.csr_array(laplacian_pencil(wheel(n)).matrix - shift * sp.eye_array(n))
    factor, sides = PivotedFactor(matrix), np.random.default_rng(0).normal(size=(n, 2))
    assert factor.lu.nnz < 20 * n
    for transpose in (False, True):
        solved = factor.solve(sides, transpose)
        assert np.abs(matrix @ solved - sides).max() < 1e-8 * np.abs(solved).max()


@pytest.mark.parametrize("unit", [1e-60, 1e-12, 1e12, 1e60])
@pytest.mark.parametrize(
    ("solver", "symmetric"),
    [(None, True), (None, False), (Krylov(), True), (Lobpcg(), True), (ShiftInvert(), False)],
)
def test_the_modes_of_largest_modulus_in_any_unit(solver, symmetric, unit):
    matrix = random_graph(280, directed=True)
    matrix.data = np.random.default_rng(0).normal(size=matrix.nnz)
    matrix = sp.csr_array(matrix + matrix.T) if symmetric else matrix
    found = find_modes(Pencil(matrix * unit, np.ones(280), symmetric, "modulus"), Selection(2), solver)
    exact = np.sort(np.abs(la.eigvals(matrix.toarray())))[::-1]
    np.testing.assert_allclose(np.abs(found.values[:2]) / unit, exact[:2], rtol=1e-7)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_a_generators_rates_scale_with_its_unit(unit):
    generator = models.repairable(7)
    usual, scaled = (cg.eigenpairs(generator * each, count=4) for each in (1, unit))
    np.testing.assert_allclose(scaled.rates / unit, usual.rates, rtol=1e-8)
    np.testing.assert_allclose(scaled.vectors, usual.vectors, atol=1e-5)


def test_a_loose_accuracy_is_not_refused_by_the_final_check():
    side = 60
    links = grid(side, side)
    stiffness = sp.csr_array(4 * sp.eye_array(side**2) - links)
    pencil = Pencil(stiffness, np.ones(side**2), True, "modulus")
    found = find_modes(pencil, Selection(1, widen=False, accuracy=1e-3))
    assert found.values[0] == pytest.approx(4 + 4 * np.cos(np.pi / (side + 1)), rel=1e-3)
