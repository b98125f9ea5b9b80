"""Structures, projectors and evaluators against dense linear algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import coarsegrain as cg
from tests.graphs import grid, random_graph

STRUCTURES = ["adjacency", "laplacian", "stochastic"]
seeds = st.integers(0, 10_000)


def dense(graph, structure, form="rows"):
    a = graph.toarray() if form == "rows" else graph.toarray().T
    matrix = {"adjacency": a, "laplacian": np.diag(a.sum(1)) - a, "stochastic": a / a.sum(1)[:, None]}[
        structure
    ]
    return matrix if form == "rows" else matrix.T


def numbers(values):
    return np.array([complex(value) for value in values])


def random_groups(seed, n=24, size=6):
    return {"method": "given", "labels": np.random.default_rng(seed).permutation(np.arange(n) % size)}


@given(seeds, st.sampled_from(STRUCTURES), st.booleans(), st.sampled_from(["rows", "columns"]))
def test_the_result_is_l_m_r(seed, structure, directed, form):
    graph = random_graph(24, seed=seed, directed=directed)
    chosen = {"method": structure, "form": form}
    result = cg.coarsen(
        graph, structure=chosen, geometry="eigen", partition=random_groups(seed), reduce="galerkin"
    )
    left, right, groups = result.L.toarray(), result.R.toarray(), np.eye(6)[result.labels]
    assert left @ right.T == pytest.approx(np.eye(6))
    assert result.matrix.toarray() == pytest.approx(left @ dense(graph, structure, form) @ right.T)
    assert result.report["structure"]["holds"]
    assert result.restrict(result.lift(np.eye(6))) == pytest.approx(np.eye(6))
    if structure != "stochastic":
        assert result.graph.toarray() == pytest.approx(groups.T @ graph @ groups)


@given(seeds)
def test_edges_keep_the_total_weight_with_self_loops(seed):
    graph = random_graph(24, seed=seed) + sp.diags_array(np.arange(24.0) % 3)
    assert cg.coarsen(graph, partition=random_groups(seed)).edges.sum() == pytest.approx(sp.triu(graph).sum())


@given(seeds, st.sampled_from(STRUCTURES), st.booleans(), st.sampled_from(["right", "left"]))
def test_the_exact_projector_keeps_an_eigenvalue_under_any_groups(seed, structure, directed, side):
    graph = random_graph(24, seed=seed, directed=directed)
    geometry = {"ranks": [2], "side": side}
    result = cg.coarsen(
        graph, structure=structure, geometry=geometry, partition=random_groups(seed), projector="exact"
    )
    kept = complex(result.report["eigenvalues"]["original"][0])
    assert np.abs(np.linalg.eigvals(result.matrix.toarray()) - kept).min() < 1e-8
    assert result.report["error"] < 1e-7


@given(seeds, st.sampled_from(STRUCTURES), st.booleans())
def test_the_invariant_projector_commutes_with_the_matrix(seed, structure, directed):
    graph = random_graph(24, seed=seed, directed=directed)
    result = cg.coarsen(graph, size=4, structure=structure, projector="invariant")
    projection, matrix = result.lift(result.L.toarray()), dense(graph, structure)
    assert projection @ matrix == pytest.approx(matrix @ projection, abs=1e-7)
    assert result.matrix.toarray() == pytest.approx(
        np.diag(numbers(result.report["eigenvalues"]["original"])), abs=1e-7
    )


def test_the_invariant_projector_of_a_covariance_is_pca():
    samples = np.random.default_rng(0).normal(size=(200, 12)) * np.arange(1, 13)
    result = cg.coarsen(samples.T @ samples, size=3, projector="invariant")
    assert np.abs(result.L.toarray()) == pytest.approx(np.abs(np.linalg.svd(samples)[2][:3]), abs=1e-8)


@pytest.mark.parametrize("hermitian", [True, False])
def test_a_complex_matrix(hermitian):
    rng = np.random.default_rng(1)
    matrix = rng.normal(size=(30, 30)) + 1j * rng.normal(size=(30, 30))
    matrix = matrix + matrix.conj().T if hermitian else matrix
    result = cg.coarsen(matrix, size=10)
    assert result.report["chosen"]["structure"] == "matrix" and result.size == 10
    assert result.matrix.toarray() == pytest.approx(result.L @ matrix @ result.R.T)
    spectrum = np.linalg.eigvals(matrix)
    assert complex(result.report["eigenvalues"]["original"][0]) == pytest.approx(
        spectrum[spectrum.real.argmax()]
    )


@given(seeds, st.sampled_from(STRUCTURES), st.booleans(), st.sampled_from(["optimal", "intervals"]))
def test_the_bounds_hold(seed, structure, directed, method):
    graph = random_graph(30, seed=seed, directed=directed)
    partition = {"method": method, "groups": 4}
    settings = {"geometry": {"count": 2}, "reduce": "galerkin", "evaluate": ["eigenvalues", "bounds"]}
    result = cg.coarsen(graph, structure=structure, partition=partition, **settings)
    bounds, kept = result.report["bounds"], numbers(result.report["eigenvalues"]["original"])
    gaps = np.abs(kept[:, None] - np.linalg.eigvals(result.matrix.toarray())).min(axis=1)
    assert (np.minimum(gaps, np.abs(kept)) <= np.array(bounds["theorem_4_1"]) + 1e-9).all()
    assert np.all(np.array(bounds["equation_5_11"]["e_P"]) <= bounds["equation_5_11"]["bound"])
    if not directed:
        assert (gaps <= np.array(bounds["residual"]) + 1e-9).all()
        assert (np.array(bounds["residual"]) <= np.array(bounds["corollary_4_2"]) + 1e-9).all()
        assert bounds["interlacing"]


@pytest.mark.parametrize("structure", STRUCTURES)
def test_large_problems_interlace_too(structure):
    result = cg.coarsen(
        random_graph(700), size=40, structure=structure, geometry={"count": 3}, evaluate="bounds"
    )
    assert result.report["bounds"]["interlacing"] and "theorem_4_1" not in result.report["bounds"]


def test_shifts_eigenvector_errors_and_the_synchronisation_ratio():
    graph = random_graph(60)
    evaluate = ["eigenvalues", "eigenvectors", "synchronization"]
    result = cg.coarsen(graph, size=20, geometry={"ranks": [1, -1]}, partition="optimal", evaluate=evaluate)
    values, vectors = np.linalg.eigh(dense(graph, "laplacian"))
    small, partners = np.linalg.eig(result.matrix.toarray())
    order = np.argsort(small)[[1, -1]]
    report = result.report
    assert report["eigenvalues"]["shift"] == pytest.approx(np.abs(small[order] / values[[1, -1]] - 1))
    assert report["synchronization"]["original"] == pytest.approx(values[-1] / values[1])
    assert report["synchronization"]["reduced"] == pytest.approx(small[order[1]] / small[order[0]])
    restricted, partner = result.restrict(vectors[:, 1]), partners[:, order[0]]
    partner = partner * (partner @ restricted)
    assert report["eigenvectors"]["e_L"][0] == pytest.approx(np.linalg.norm(restricted - partner))
    assert report["eigenvectors"]["e_R"][0] == pytest.approx(
        np.linalg.norm(vectors[:, 1] - result.lift(partner))
    )


def test_a_mode_without_a_partner_is_reported_as_lost():
    result = cg.coarsen(grid(7, 5), size=3, geometry={"count": 4}, partition="energy")
    assert result.report["eigenvalues"]["shift"][2:] == [None, None]
    assert result.report["error"] is None and "lost" in str(result)


def test_the_cache_returns_the_same_modes_and_survives_damage(tmp_path):
    graph = random_graph(80)
    first, second = (cg.eigenpairs(graph, count=3, cache=tmp_path) for _ in range(2))
    assert second.details["cached"] and "cached" not in first.details
    assert np.array_equal(first.vectors, second.vectors)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:100])
    assert np.array_equal(cg.eigenpairs(graph, count=3, cache=tmp_path).values, first.values)
    assert cg.eigenpairs(2 * graph, count=3, cache=tmp_path).values == pytest.approx(2 * first.values)


def test_a_faint_cut_survives_the_heavy_weights_inside_the_groups():
    graph = sp.block_diag([random_graph(20), random_graph(20, seed=1)], "lil")
    graph[0, 25] = graph[25, 0] = 1e-14
    reduced = cg.coarsen(graph, size=2).matrix.toarray()
    assert np.allclose(reduced, 1e-14 / 20 * np.array([[1, -1], [-1, 1]]), rtol=1e-12, atol=0)
