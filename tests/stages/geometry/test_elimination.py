"""The default run on a large mesh, whose modes come from elimination and whose groups are made of cells."""

import re
from decimal import Decimal

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

import coarsegrain as cg
from tests.behaviour import compared, graph_modes
from tests.graphs import grid, random_graph
from tests.spectra import groups_are_connected

MESH = grid(150, 83)
SIZE = MESH.shape[0]


def test_it_is_the_default_and_as_accurate_as_the_eigen_step():
    full = graph_modes(MESH, 40)
    result, slower = cg.coarsen(MESH, size=100), cg.coarsen(MESH, size=100, geometry="eigen")
    (shifts, lost, diffusion), before = compared(full, result), compared(full, slower)
    assert result.report["chosen"]["geometry"] == result.report["geometry"]["solver"] == "elimination"
    assert result.size == 100 and groups_are_connected(MESH, result.labels)
    assert shifts[:20].mean() < 0.003
    assert shifts[20:].mean() < before[0][20:].mean() + 0.015
    assert diffusion < before[2] + 0.005

    stated = result.report["behaviour"]
    assert stated["lost"] == pytest.approx(lost[:20], abs=0.005)
    assert stated["diffusion_error"] == pytest.approx(diffusion, abs=0.001)
    assert stated["next_shifts"] == pytest.approx(shifts[20:30], abs=0.003)
    for shown, rate in zip(result.report["eigenvalues"]["original"], full[0], strict=False):
        assert abs(shown - rate) <= 10.0 ** Decimal(str(shown)).as_tuple().exponent
    assert re.search(r"kept eigenvalues move\? +<(0\.)?1%", str(result))


def test_constraints_cut_through_cells():
    sides = np.arange(SIZE) % 150 < 61
    rules = {"within": sides.tolist(), "alone": [7, 6000], "max_share": 0.03}
    result = cg.coarsen(MESH, size=60, constraints=rules)
    counts = np.bincount(result.labels)
    assert result.report["geometry"]["solver"] == "elimination"
    assert result.size == 60 and groups_are_connected(MESH, result.labels)
    assert counts[result.labels[[7, 6000]]].tolist() == [1, 1] and counts.max() <= 0.03 * SIZE
    assert not set(result.labels[sides]) & set(result.labels[~sides])


def test_a_grounded_system_with_masses_keeps_its_slowest_rates():
    stiffness, masses = sp.csr_array(4 * sp.eye_array(SIZE) - MESH), 1 + np.arange(SIZE) / SIZE
    result = cg.coarsen(stiffness, size=100, load={"nodes": dict(enumerate(masses.tolist()))})
    rates = np.sort(eigsh(stiffness, 10, sp.diags_array(masses), sigma=0, rng=0)[0])
    assert result.report["geometry"]["solver"] == "elimination"
    assert np.sort(np.linalg.eigvals(result.matrix.toarray()).real)[:10] == pytest.approx(rates, rel=0.005)


def test_a_list_of_sizes_gives_nested_groups():
    result = cg.coarsen(MESH, size=[80, 20])
    assert len(set(zip(result.labels, result.coarser[20].labels, strict=True))) == 80


def test_a_stiff_component_gets_its_share_of_the_groups():
    links = sp.block_diag([grid(100, 90), 1e6 * grid(60, 50), sp.csr_array((3, 3))], "csr")
    result = cg.coarsen(links, size=41)
    assert result.report["geometry"]["solver"] == "elimination"
    assert result.size == 41
    assert 9 <= len(set(result.labels[9000:12000])) <= 11


@pytest.mark.parametrize("named", [{"evaluate": ["eigenvectors"]}, {"partition": "energy"}])
def test_a_stage_that_needs_vectors_on_the_nodes_gets_the_eigen_step(named):
    result = cg.coarsen(MESH, size=10, purpose="diffusion", **named)
    assert result.report["chosen"]["geometry"] == "eigen"


def test_an_evaluator_of_points_sees_the_cells_averages():
    distortions = [
        cg.coarsen(MESH, size=20, geometry=name, evaluate=["distortion"]).report["distortion"]["distortion"]
        for name in ("elimination", "eigen")
    ]
    assert distortions[0] == pytest.approx(distortions[1], rel=0.25)


def test_a_small_world_gets_the_eigen_step_and_a_note():
    result = cg.coarsen(random_graph(400), size=10, geometry="elimination")
    assert result.report["geometry"]["solver"] != "elimination"
    assert any("links are not local" in note for note in result.report["notes"])
