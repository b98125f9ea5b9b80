import numpy as np
import pytest
import scipy.sparse as sp
from coarsegrain_structures import (
    Bipartite,
    DoublyStochastic,
    NormalizedLaplacian,
    SignedLaplacian,
    nearest_doubly_stochastic,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.sparse.csgraph import laplacian

import coarsegrain as cg
from coarsegrain.testing import checks_for, sample_inputs

STRUCTURES = NormalizedLaplacian, SignedLaplacian, Bipartite, DoublyStochastic


@pytest.mark.parametrize("check", [check for each in STRUCTURES for check in checks_for(each)], ids=str)
def test_contract(check):
    check()


def test_the_normalised_spectrum_matches_scipy():
    graph = sample_inputs()[0]
    expected = np.linalg.eigvalsh(laplacian(graph.toarray(), normed=True))[1:4]
    assert cg.eigenpairs(graph, structure="normalized-laplacian", count=3).values == pytest.approx(expected)


@pytest.mark.parametrize("geometry", ["eigen", "rows"])
@pytest.mark.parametrize("size", [2, 7])
def test_the_sides_stay_apart(geometry, size):
    ratings = sp.csr_array(np.random.default_rng(0).poisson(0.7, (30, 20)))
    graph = sp.block_array([[None, ratings], [ratings.T, None]])
    result = cg.coarsen(graph, size=size, structure="bipartite", geometry=geometry)
    assert result.size == size
    assert not set(result.labels[:30]) & set(result.labels[30:])


def test_an_odd_cycle_is_refused():
    with pytest.raises(cg.InputError, match="odd cycle"):
        cg.coarsen(1 - np.eye(3), size=2, structure="bipartite")


def two_camps(noise, n=60):
    rng, camps = np.random.default_rng(0), np.where(np.arange(n) < n // 3, 1, -1)
    signs = np.outer(camps, camps) * np.where(rng.random((n, n)) < noise, -1, 1)
    links = np.triu(signs * (rng.random((n, n)) < 0.3), 1).astype(float)
    return links + links.T, camps


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_signed_graph_splits_into_its_camps(noise):
    links, camps = two_camps(noise)
    result = cg.coarsen(sp.csr_array(links), size=2, structure="signed-laplacian")
    assert np.array_equal(result.labels, camps < 0)
    assert result.report["error"] is not None


def test_the_reduced_matrix_is_the_signed_laplacian_of_the_net_weights():
    links, _ = two_camps(0.2)
    result = cg.coarsen(sp.csr_array(links), size=7, structure="signed-laplacian")
    groups = np.eye(7)[result.labels]
    net = groups.T @ links @ groups * (1 - np.eye(7))
    expected = (np.diag(np.abs(net).sum(axis=1)) - net) / groups.sum(axis=0)[:, None]
    lumped = groups.T @ (np.diag(np.abs(links).sum(axis=1)) - links) @ groups / groups.sum(axis=0)[:, None]
    assert result.matrix.toarray() == pytest.approx(expected) and result.report["structure"]["holds"]
    moved = np.linalg.norm(expected - lumped) / np.linalg.norm(lumped)
    assert result.report["reduce"]["enforced"]["moved"] == pytest.approx(moved)
    assert "was moved by" in str(result) and "smallest real part" in str(result)
    assert result.report["verdict"]["grade"] in ("Rough", "Coarse")


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    size=st.integers(1, 9),
    density=st.floats(0, 1),
    scale=st.sampled_from([0.01, 1, 30]),
    seed=st.integers(0, 999),
)
def test_no_doubly_stochastic_matrix_is_nearer(size, density, scale, seed):
    """X is the projection of A on a convex set exactly if X minimises ⟨X − A, ·⟩ there."""
    rng = np.random.default_rng(seed)
    matrix = scale * rng.normal(0.5, 0.5, (size, size)) * (rng.random((size, size)) < density)
    nearest = nearest_doubly_stochastic(sp.csr_array(matrix)).toarray()
    allowed = (matrix != 0) | np.eye(size, dtype=bool)
    sums = np.vstack([np.kron(np.eye(size), np.ones(size)), np.kron(np.ones(size), np.eye(size))])
    assert sums @ nearest.ravel() == pytest.approx(1) and nearest.min() >= 0 and not nearest[~allowed].any()
    slope, bounds = (nearest - matrix).ravel(), [(0, int(each)) for each in allowed.ravel()]
    best = linprog(slope, A_eq=sums, b_eq=np.ones(2 * size), bounds=bounds).fun
    assert slope @ nearest.ravel() == pytest.approx(best, abs=1e-6)


def shuffles(n=40):
    rng = np.random.default_rng(0)
    return sum(weight * np.eye(n)[rng.permutation(n)] for weight in (0.5, 0.3, 0.2))


@pytest.mark.parametrize("reduce", [None, "hummer-szabo", "calibrated"])
@pytest.mark.parametrize("matrix", [shuffles(), (shuffles() + shuffles().T) / 2, sample_inputs()[0]])
def test_a_doubly_stochastic_chain_stays_one(matrix, reduce):
    result = cg.coarsen(matrix, size=6, structure="doubly-stochastic", reduce=reduce)
    reduced = result.matrix.toarray()
    assert np.r_[reduced.sum(axis=0), reduced.sum(axis=1)] == pytest.approx(1) and reduced.min() >= 0
    assert result.report["reduce"]["enforced"]["violations"]["columns sum to 1"] > 1e-3
    for value in result.report["eigenvalues"]["fitted"]["reduced"]:
        assert np.abs(np.linalg.eigvals(reduced) - complex(value)).min() < 1e-8


def test_groups_of_one_size_need_no_move():
    halves = {"method": "given", "labels": np.arange(40) % 4}
    result = cg.coarsen(shuffles(), structure="doubly-stochastic", partition=halves)
    assert result.report["reduce"]["enforced"]["moved"] < 1e-12 and "was moved" not in str(result)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [([[0.9, 0.1], [0.5, 0.5]], "is not doubly"), ([[0, 2, 2], [2, 0, 0], [2, 0, 0]], "could not be scaled")],
)
def test_what_is_not_doubly_stochastic_is_refused(matrix, cause):
    with pytest.raises(cg.InputError, match=cause):
        cg.coarsen(np.array(matrix), size=2, structure="doubly-stochastic")
