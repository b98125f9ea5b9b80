"""`calibrated` on a Laplacian, and the verdict on it."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import laplacian

import coarsegrain as cg
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import potentials
from tests.behaviour import compared, giant, graph_modes, modes, resistances
from tests.graphs import ROOT, cycle, from_edges, grid, needs_data, path, random_graph
from tests.sharding import Shards
from tests.spectra import loukas_cells


def mesh(columns=50, rows=41):
    links = sp.triu(grid(columns, rows)).tocoo()
    return from_edges(columns * rows, links.row, links.col, np.random.default_rng(0).uniform(1, 3, links.nnz))


def stiffness(result):
    return sp.diags_array(result.masses) @ result.matrix


def checks(result):
    return {each["question"]: each for each in result.report["verdict"]["checks"]}


@given(st.integers(3, 150), st.floats(0, 1), st.floats(0, 6), st.booleans(), st.integers(0, 99))
def test_it_is_a_graph_on_the_edges_of_the_quotient(n, share, decades, weighted, seed):
    rng = np.random.default_rng(seed)
    links = sp.triu(random_graph(n, 4, seed)).tocoo()
    links = from_edges(n, links.row, links.col, 10 ** rng.uniform(0, decades, links.nnz))
    masses = rng.uniform(0.1, 10, n) if weighted else np.ones(n)
    result = cg.coarsen(links, size=max(1, round(share * n)), load={"nodes": {"mass": masses}})
    weights, between = -stiffness(result).toarray(), result.graph.toarray()
    off = ~np.eye(result.size, dtype=bool)
    assert np.allclose(weights, weights.T) and np.array_equal(weights[off] > 0, between[off] > 0)
    assert np.abs(weights.sum(axis=1)).max() <= 1e-12 * np.abs(weights).max()
    assert np.allclose(result.masses, np.bincount(result.labels, masses))
    assert result.edges.sum() == pytest.approx(links.sum() / 2)


@pytest.mark.parametrize("partition", ["regions", "kmeans"])
def test_the_fit_carries_over_to_modes_that_were_not_fitted(partition):
    links = mesh()
    full = graph_modes(links, 40)
    result = cg.coarsen(links, size=150, partition=partition, reduce="calibrated")
    shifts, _, diffusion = compared(full, result)
    assert shifts[:20].max() < 1e-3 and shifts[20:].mean() < 0.1 and diffusion < 0.03
    plain = cg.coarsen(links, partition={"method": "given", "labels": result.labels})
    assert compared(full, plain)[0].min() > 1


def test_every_graph_of_a_batch_is_calibrated():
    graphs = [mesh(6 + k % 9, 5 + k % 7) for k in range(120)]
    result = cg.coarsen(sp.block_diag(graphs, "csr"), ratio=0.25)
    ends = np.cumsum([0] + [each.shape[0] for each in graphs])
    rates = []
    for links, start, stop in zip(graphs, ends, ends[1:], strict=False):
        own = np.unique(result.labels[start:stop])
        rates.append(graph_modes(links, 20)[0])
        small = modes(stiffness(result).tocsr()[own][:, own], result.masses[own], 1)[0]
        assert small[0] == pytest.approx(rates[-1][0], rel=0.25)
    assert result.report["eigenvalues"]["original"][:20] == pytest.approx(np.sort(np.concatenate(rates))[:20])


@pytest.mark.parametrize("size", range(20, 34))
def test_no_unfitted_mode_sinks_among_the_kept_ones(size):
    """Six leaves have the rate 1, just above the fourth."""
    report = cg.coarsen(ROOT / "configs/data/les-miserables.csv", size=size, geometry={"count": 4}).report
    assert report["error"] < 0.01


def test_node_masses_count():
    links, masses = mesh(30, 21), 1 + 9.0 * (np.arange(630) < 200)
    result = cg.coarsen(links, size=60, load={"nodes": {"mass": masses}})
    rates = modes(laplacian(links), masses, 20)[0]
    assert modes(stiffness(result), result.masses, 20)[0] == pytest.approx(rates, rel=0.15)


def test_rates_fourteen_decades_apart_are_all_kept():
    links = sp.block_diag([mesh(20, 15), mesh(20, 10)], "csr") + from_edges(500, [0], [499], [1e-14])
    fitted = cg.coarsen(links, size=40).report["eigenvalues"]["fitted"]["reduced"]
    blocks = np.sort(np.r_[graph_modes(mesh(20, 15), 7)[0], graph_modes(mesh(20, 10), 7)[0]])[:7]
    assert fitted == pytest.approx([1e-14 * (1 / 300 + 1 / 200), *blocks], rel=1e-3)


def test_a_quotient_too_dense_to_factorise_is_calibrated_too():
    links = grid(24, 22, 20) + 1e-3 * random_graph(10_560, 8)
    result = cg.coarsen(links, size=2500, geometry={"count": 3})
    assert (
        min(result.report["eigenvalues"]["shift"])
        > 0.1
        > 100 * max(result.report["eigenvalues"]["fitted"]["shift"])
    )


def test_resistances_between_nodes_that_stay_alone():
    links = mesh()
    alone = np.random.default_rng(1).choice(links.shape[0], 20, replace=False)
    result = cg.coarsen(links, size=150, constraints={"alone": alone.tolist()})
    errors = np.abs(
        resistances(stiffness(result), result.labels[alone]) / resistances(laplacian(links), alone) - 1
    )
    assert np.median(errors) < 0.01


def test_nodes_that_stay_alone_beside_weights_of_any_size():
    links = from_edges(
        41, np.zeros(40), np.arange(1, 41), 10 ** np.random.default_rng(0).uniform(-280, 0, 40)
    )
    result = cg.coarsen(links, size=30, constraints={"alone": [3, 5, 8]})
    assert max(result.report["eigenvalues"]["fitted"]["shift"]) < 0.01


def test_potentials_of_a_sharded_graph_with_two_components():
    matrix = sp.csr_array(laplacian(sp.block_diag([random_graph(40), path(9)])))
    currents = np.zeros((49, 2))
    currents[[3, 17], 0], currents[[40, 48], 1] = (1, -1), (2, -2)
    for each in (matrix, Shards.of(matrix)):
        found = potentials(Pencil(each, np.ones(49), True, "smallest", conserving=True), currents)
        assert np.allclose(found, np.linalg.pinv(matrix.toarray()) @ currents, atol=1e-5)


@pytest.mark.parametrize("tolerance", [0.1, 0.02])
def test_a_tolerance_holds_on_the_matrix_that_is_returned(tolerance):
    links = mesh(40, 31)
    result = cg.coarsen(links, tolerance=tolerance)
    shifts, lost, _ = compared(graph_modes(links, 10), result)
    assert result.report["error"] == pytest.approx(max(shifts.max(), lost.max()), rel=0.01)
    assert 0.8 * tolerance < result.report["error"] <= tolerance


@pytest.mark.parametrize(
    ("asked", "chosen"),
    [
        ({}, ("regions", "calibrated")),
        ({"partition": "regions"}, ("regions", "calibrated")),
        ({"reduce": "calibrated"}, ("regions", "calibrated")),
        ({"partition": "energy"}, ("energy", "galerkin")),
        ({"reduce": "galerkin"}, ("energy", "galerkin")),
        ({"partition": "kmeans"}, ("kmeans", "galerkin")),
        ({"partition": "energy", "reduce": "calibrated"}, ("energy", "calibrated")),
        ({"partition": "regions", "reduce": "galerkin"}, ("regions", "galerkin")),
        ({"geometry": {"ranks": [1, -1]}}, ("energy", "galerkin")),
        ({"geometry": "rows", "reduce": "calibrated"}, ("annealing", "calibrated")),
        ({"projector": "exact"}, ("energy", "galerkin")),
    ],
)
def test_defaults(asked, chosen):
    report = cg.coarsen(grid(9, 7), size=8, **asked).report
    assert (report["chosen"]["partition"], report["chosen"]["reduce"]) == chosen


def test_the_verdict_is_true_and_no_fitted_figure_sets_it():
    links = mesh()
    result = cg.coarsen(links, size=150)
    shifts, lost, diffusion = compared(graph_modes(links, 30), result)
    found = result.report["behaviour"]
    assert found["next_shifts"] == pytest.approx(shifts[20:], abs=2e-3)
    assert found["lost"] == pytest.approx(lost[:20], abs=2e-3)
    assert found["diffusion_error"] == pytest.approx(diffusion, abs=5e-4)
    assert result.report["verdict"]["grade"] in ("Faithful", "Close")

    scattered = {"method": "given", "labels": np.arange(links.shape[0]) % 7}
    for reduce in ("galerkin", "calibrated"):
        assert cg.coarsen(links, partition=scattered, reduce=reduce).report["verdict"]["grade"] == "Coarse"


def test_one_blob_and_a_few_leaves_are_not_faithful():
    links = sp.block_diag([random_graph(600, 10), sp.csr_array((8, 8))], "csr")
    links += from_edges(608, range(8), range(600, 608), 1e-3 * np.arange(1, 9))
    result = cg.coarsen(links, size=9, partition={"method": "given", "labels": [0] * 600 + list(range(1, 9))})
    assert result.report["error"] < 0.01 and result.report["verdict"]["grade"] == "Coarse"


def test_components_that_become_single_groups_have_an_error():
    assert cg.coarsen(sp.block_diag([cycle(9)] * 12, "csr"), size=12).report["error"] is not None


@needs_data
@pytest.mark.parametrize("name", ["loukas/minnesota.mtx", "loukas/bunny.mtx", "undirected/power.graph"])
def test_real_graphs_at_200_groups(name):
    links = giant(name)
    shifts, _, diffusion = compared(graph_modes(links, 60), cg.coarsen(links, size=200))
    assert shifts[:20].mean() < 0.01 and shifts[20:40].mean() < 0.1 and diffusion < 0.03


@needs_data
def test_the_cells_of_loukas_with_ten_eigenvalues():
    for file, k, size, best in loukas_cells():
        if k == 10 and file.stem in ("yeast", "minnesota"):
            result = cg.coarsen(file, size=size, geometry={"count": k - 1})
            assert (
                compared(graph_modes(scipy.io.mmread(file).tocsr(), k - 1), result)[0].sum() / k < best / 10
            )
