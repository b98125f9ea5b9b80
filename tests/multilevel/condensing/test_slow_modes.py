"""Slow modes by elimination, beside ARPACK on the full graph."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from coarsegrain._util.threads import using_threads
from coarsegrain.linalg.algebra import indicator, laplacian, within_classes
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.multilevel.condensing import layout
from coarsegrain.multilevel.condensing.slow_modes import Unsuited, slow_modes
from tests.graphs import grid, path, random_graph

MESH = grid(150, 83)
SIZE = MESH.shape[0]


@pytest.fixture(autouse=True)
def several_shards(monkeypatch):
    monkeypatch.setattr(layout, "ROWS", 2500)
    with using_threads(1):  # as in a run; on small arrays, the threads of BLAS only wait for each other
        yield


def pencil_of(links, masses=None, ground=None):
    masses = np.ones(links.shape[0]) if masses is None else masses
    if ground is None:
        return Pencil(laplacian(links), masses, True, "smallest", conserving=True)
    stiffness = sp.csr_array(laplacian(links) + sp.diags_array(ground))
    return Pencil(stiffness, masses, True, "smallest", ground=ground)


def reference(pencil, zeros, count=10):
    unit = np.median(pencil.matrix.diagonal())
    stiffness, masses = sp.csc_array(pencil.matrix / unit), sp.diags_array(pencil.weights)
    rates, vectors = eigsh(stiffness, zeros + count, masses, sigma=-1e-9, tol=1e-8, rng=0)
    order = np.argsort(rates)[zeros:]
    return unit * rates[order], vectors[:, order]


def shuffled(links):
    order = np.random.default_rng(0).permutation(links.shape[0])
    return links[order][:, order]


def reweighted(links, decades):
    upper = sp.triu(links, format="csr")
    upper.data = 10 ** np.random.default_rng(0).uniform(-decades, 0, upper.nnz)
    return sp.csr_array(upper + upper.T)


APART = sp.block_diag([grid(100, 71), path(3), grid(60, 90), sp.csr_array((2, 2))], "csr")
CASES = {
    "mesh": lambda: (pencil_of(MESH), 1),
    "shuffled": lambda: (pencil_of(shuffled(MESH)), 1),
    "masses": lambda: (pencil_of(MESH, np.exp(np.random.default_rng(0).normal(size=SIZE) * 1.5)), 1),
    "contrast": lambda: (pencil_of(reweighted(MESH, 4)), 1),
    "tiny unit": lambda: (pencil_of(MESH * 1e-60), 1),
    "components": lambda: (pencil_of(shuffled(APART)), 5),
    "grounded": lambda: (pencil_of(MESH, ground=4 - MESH.sum(axis=1)), 0),
    "partly grounded": lambda: (pencil_of(APART, ground=1.0 * (np.arange(APART.shape[0]) < 100)), 4),
}


@pytest.mark.parametrize("case", CASES)
def test_rates_and_cell_averages_are_those_of_the_full_graph(case):
    pencil, zeros = CASES[case]()
    rates, vectors = reference(pencil, zeros)
    modes = slow_modes(pencil, 10, 1500)
    cells = modes.vectors.cells
    assert modes.trivial == zeros
    assert np.abs(modes.rates / rates - 1).max() < min(2 * modes.error + 1e-4, 3e-3)

    # The heat kernel between cells does not depend on signs, nor on how close modes mix.
    true = indicator(cells.labels).T @ (vectors * pencil.weights[:, None]) / cells.masses[:, None]
    sample, decay = slice(None, None, 7), np.exp(-5 * rates / rates[-1])
    kernels = [(each[sample] * decay) @ each[sample].T for each in (true, modes.vectors.averages)]
    assert np.linalg.norm(kernels[0] - kernels[1]) < 0.015 * np.linalg.norm(kernels[0])

    links = sp.csr_array(sp.diags_array(pencil.matrix.diagonal()) - pencil.matrix)
    links.eliminate_zeros()
    members = indicator(cells.labels)
    assert connected_components(within_classes(links, cells.labels))[0] == len(cells.masses)
    assert abs(members.T @ links @ members - cells.links).max() <= 1e-12 * cells.links.max()
    assert np.array_equal(pencil.components, connected_components(links)[1])


def test_a_rate_far_below_single_precision_is_found():
    links = sp.block_diag([grid(80, 77), grid(90, 70)], "lil")
    links[5, 9000] = links[9000, 5] = 1e-14
    modes = slow_modes(pencil_of(links.tocsr()), 2, 1500)
    expected = [1e-14 * (1 / 6160 + 1 / 6300), 2 - 2 * np.cos(np.pi / 90)]
    assert np.allclose(modes.rates, expected, rtol=2e-3, atol=0)


def test_a_long_path_has_its_known_rates():
    modes = slow_modes(pencil_of(path(40_000)), 20, 3000)
    assert np.allclose(modes.rates, 4 * np.sin(np.pi * np.arange(1, 21) / 80_000) ** 2, rtol=1e-3, atol=0)


def test_threads_do_not_change_the_result():
    found = []
    for threads in (1, 3):
        with using_threads(threads):
            found.append(slow_modes(pencil_of(MESH), 5, 1500).vectors)
    assert np.array_equal(found[0].averages, found[1].averages)
    assert np.array_equal(found[0].cells.labels, found[1].cells.labels)


def test_a_small_world_is_declined():
    with pytest.raises(Unsuited, match="not local"):
        slow_modes(pencil_of(random_graph(13_000)), 10, 3000)


def test_thousands_of_equally_slow_nodes_are_declined():
    leaves = sp.eye_array(SIZE) * 1e-7
    with pytest.raises(Unsuited):
        slow_modes(pencil_of(sp.block_array([[MESH, leaves], [leaves, None]], format="csr")), 10, 3000)


def test_shards_are_compact_whatever_the_numbering():
    found = layout.layout_of(shuffled(MESH))
    assert np.array_equal(found.order[found.places], np.arange(SIZE))
    assert found.on_borders < 0.1
