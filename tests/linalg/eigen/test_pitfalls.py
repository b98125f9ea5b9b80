"""Inputs on which general-purpose eigensolvers go wrong without saying so."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import eigh_tridiagonal

import coarsegrain as cg
from coarsegrain._util.run_log import recording
from coarsegrain._util.threads import using_threads
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Selection
from tests.chains import absorbing_path, biased_cycle, birth_death, coupled_blocks, four_wells, with_diagonal
from tests.graphs import DATA, cycle, from_edges, grid, needs_data, path, planted, random_graph, star
from tests.pencils import laplacian_pencil, matrix_pencil


def test_three_triangles_and_an_isolated_node():
    found = cg.eigenpairs(sp.block_diag([*[cycle(3)] * 3, sp.csr_array((1, 1))]), count=20)
    assert found.trivial == 4
    np.testing.assert_allclose(found.values, [3] * 6)


@needs_data
def test_a_thousand_components():
    found = cg.eigenpairs(DATA / "undirected/Email-Enron.txt.gz", count=5)
    assert found.trivial == 1065
    # From PRIMME on the largest component.
    np.testing.assert_allclose(found.values[[0, 4]], [0.00928579, 0.04217252], rtol=1e-6)


@pytest.mark.parametrize("n", [20, 2000])
def test_a_count_that_cuts_an_eigenspace_is_widened_and_reported(n):
    with recording() as journal:
        found = find_modes(laplacian_pencil(cycle(n)), Selection(count=3))
    np.testing.assert_allclose(found.values, 4 * np.sin(np.pi * np.array([1, 1, 2, 2]) / n) ** 2)
    np.testing.assert_allclose(found.vectors.T @ found.vectors, np.eye(4), atol=1e-7)
    assert "from 3 to 4" in journal.notes[0]


@pytest.mark.parametrize("n", [60, 3000])
def test_a_huge_eigenspace_is_cut_and_reported(n):
    with recording() as journal:
        found = find_modes(laplacian_pencil(star(n)), Selection(count=4))
    np.testing.assert_allclose(found.values, [1] * 4)
    assert "left out" in journal.notes[0]


@pytest.mark.parametrize("sides", [(150, 150), (28, 28, 28)])
def test_no_copy_is_missed_on_a_large_grid(sides):
    exact = sum(np.ix_(*[4 * np.sin(np.pi * np.arange(side) / side / 2) ** 2 for side in sides]))
    np.testing.assert_allclose(
        cg.eigenpairs(grid(*sides), count=16).values[:16], np.sort(exact.ravel())[1:17]
    )


def test_more_copies_than_a_block_is_wide():
    """Twelve equal arms on a hub: eleven modes vanish at the hub and share the slowest rate."""
    length, nodes = 2000, np.arange(1, 12 * 2000 + 1)
    spider = from_edges(len(nodes) + 1, nodes, np.where(nodes % length == 1, 0, nodes - 1))
    found = cg.eigenpairs(spider, count=11)
    np.testing.assert_allclose(found.values, [4 * np.sin(np.pi / (4 * length + 2)) ** 2] * 11)


def test_a_path_with_weights_over_six_decades():
    """Bisection finds the roots of the rates, singular values of a bidiagonal matrix, in relative terms."""
    n, weights = 5000, 10 ** np.random.default_rng(0).uniform(-6, 0, 4999)
    beside = np.repeat(np.sqrt(weights), 2)
    exact = eigh_tridiagonal(np.zeros(2 * n - 1), beside, True, "i", (n, n + 19), tol=1e-300) ** 2
    np.testing.assert_allclose(cg.eigenpairs(path(n, weights), count=20).values, exact, rtol=1e-8)


@pytest.mark.parametrize("n", [6, 601])
def test_a_complex_pair_stays_together_in_a_fixed_order(n):
    found = cg.eigenpairs(biased_cycle(n), structure="stochastic", count=1)
    turn = np.exp(2j * np.pi / n)
    value = 0.2 + 0.7 * turn + 0.1 / turn
    np.testing.assert_allclose(found.values, [value, value.conjugate()])
    np.testing.assert_array_equal(found.vectors[:, 0].conj(), found.vectors[:, 1])


@pytest.mark.parametrize("reversible", [True, False])
@pytest.mark.parametrize("size", [5, 200])
def test_blocks_coupled_at_1e_14_are_told_apart(size, reversible):
    chain = coupled_blocks([size, size], 1e-14, reversible=reversible)
    found = cg.eigenpairs(chain, structure="stochastic", count=2)
    sides = found.vectors[:, 0].real.reshape(2, size)
    assert sides[0, 0] * sides[1, 0] < 0
    assert np.ptp(sides, axis=1).max() < 1e-9
    # To first order the rate is the sum of the two blocks' escape rates.
    blocks, escapes = chain.toarray().reshape(2, size, 2, size), 0
    for own in (0, 1):
        masses = np.linalg.matrix_power(blocks[own, :, own], 256)[0]
        escapes += masses @ blocks[own, :, 1 - own].sum(axis=1)
    assert found.rates[0].real == pytest.approx(escapes, rel=1e-6, abs=0)


def test_expanders_joined_by_a_faint_link():
    size, weight = 6000, 1e-10
    links = sp.block_diag([random_graph(size, 12, seed) for seed in (0, 1)])
    found = cg.eigenpairs(links + from_edges(2 * size, [0], [size], [weight]), count=3)
    assert found.details["solver"] == "lobpcg"
    assert found.values[0] == pytest.approx(2 * weight / size, rel=1e-6, abs=0)


def test_masses_over_forty_decades():
    found = cg.eigenpairs(birth_death(40), structure="stochastic", count=3)
    exact = 0.45 + 2 * np.sqrt(0.025) * np.cos(np.pi * np.arange(1, 4) / 40)
    np.testing.assert_allclose(found.values, exact)
    for value, vector in zip(exact, found.vectors.T, strict=True):
        entries, rate = [Fraction(1)], 1 - Fraction(value)
        for state in range(39):
            back = (entries[state] - entries[state - 1]) / 2 if state else 0
            entries.append(entries[state] + 20 * (back - rate * entries[state]))
        np.testing.assert_allclose(vector / vector[0], np.array(entries, float), rtol=1e-6)


@pytest.mark.parametrize("side, force", [(40, 0), (40, 1), (110, 0)])
def test_vectors_are_right_on_states_that_weigh_nothing(side, force):
    chain = four_wells(side, force, barrier=14)
    found = cg.eigenpairs(chain, structure="stochastic", count=6)
    errors = abs(chain @ found.vectors - found.vectors * found.values)
    assert np.all(errors.max(axis=0) < 1e-6 * abs(found.vectors).max(axis=0))


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_transient_path_into_absorbing_states(side):
    chain = absorbing_path()
    found = cg.eigenpairs(chain, structure="stochastic", count=3, side=side)
    assert found.trivial == 4
    np.testing.assert_allclose(found.values, np.sort(np.linalg.eigvals(chain.toarray()).real)[-5:-8:-1])
    matrix = chain if side == "right" else chain.T
    np.testing.assert_allclose(matrix @ found.vectors, found.vectors * found.values, atol=1e-10)


def test_a_ring_of_100_000_states_is_never_dense():
    n = 100_000
    found = cg.eigenpairs(cycle(n), count=2)
    np.testing.assert_allclose(found.values, [4 * np.sin(np.pi / n) ** 2] * 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: laplacian_pencil(grid(150, 150)),
        lambda: laplacian_pencil(planted(24_000, 150_000, 4, 0.9, directed=False)[0]),
        lambda: matrix_pencil(planted(24_000, 200_000, 4, 0.9)[0]),
    ],
    ids=["shift-invert", "lobpcg", "krylov"],
)
def test_the_same_bytes_on_any_number_of_threads(make):
    answers = []
    for threads in (1, 3):
        with using_threads(threads):
            answers.append(find_modes(make(), Selection(count=3)).vectors.tobytes())
    assert answers[0] == answers[1]


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("least, most", [(0, 0), (0.5, 0.5), (0.5, 0.6)])
def test_a_one_way_path(least, most, side):
    """Equal chances of resting make one Jordan block. Unequal ones make vectors that span 1e900."""
    n, rng = 2500, np.random.default_rng(0)
    rests, states = rng.uniform(least, most, n - 1), rng.permutation(n)
    chain = with_diagonal(from_edges(n, states[:-1], states[1:], 1 - rests, directed=True))
    with recording() as journal:
        found = cg.eigenpairs(chain, structure="stochastic", count=12, side=side)
    np.testing.assert_allclose(found.values, np.sort(rests)[:-13:-1], atol=1e-12)
    matrix = chain if side == "right" else chain.T
    np.testing.assert_allclose(matrix @ found.vectors, found.vectors * found.values, atol=1e-9)
    assert least < most or "defective" in journal.notes[-1]


@pytest.mark.parametrize("n", [100, 20_000])
def test_of_modes_that_never_decay_the_slowest_turning_come_first(n):
    found = cg.eigenpairs(biased_cycle(n, 1.0, 0.0), structure="stochastic", count=4)
    np.testing.assert_allclose(np.angle(found.values), 2 * np.pi / n * np.array([1, -1, 2, -2]))
