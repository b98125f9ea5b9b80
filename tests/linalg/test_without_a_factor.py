"""Potentials and heat on a small world whose weights span many decades, beside dense linear algebra."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

from coarsegrain.linalg.algebra import laplacian, product
from coarsegrain.linalg.heat import fastest_rate, heat_in_groups
from coarsegrain.linalg.pencil import Pencil
from coarsegrain.linalg.potentials import balanced, potentials
from tests.networks import reweighted


@pytest.fixture
def pencil(monkeypatch):
    """A small world, a tree and a lone node."""
    monkeypatch.setattr(Pencil, "can_be_factored", False)
    parts = nx.barabasi_albert_graph(300, 3, seed=0), nx.balanced_tree(2, 3), nx.empty_graph(1)
    links = reweighted(nx.to_scipy_sparse_array(nx.disjoint_union_all(parts), dtype=float), 8)
    masses = np.random.default_rng(0).uniform(0.5, 2, links.shape[0])
    return Pencil(laplacian(links), masses, True, "smallest", conserving=True)


def test_potentials_carry_the_currents(pencil):
    currents = balanced(pencil, np.random.default_rng(1).normal(size=(len(pencil.weights), 3)))
    found = potentials(pencil, currents)
    assert pencil.sparsity.is_stiff
    assert pencil.matrix @ found == pytest.approx(currents, abs=1e-3)


@pytest.mark.parametrize("stiffness", [1e3, 2e5, 1e9], ids=["a short series", "a long series", "solves"])
def test_heat(pencil, stiffness):
    labels, roots = np.arange(len(pencil.weights)) % 5, np.sqrt(pencil.weights)[:, None]
    times = stiffness / fastest_rate(pencil) * np.array([0.1, 1])
    rates, modes = np.linalg.eigh(pencil.matrix.toarray() / roots / roots.T)
    sums = np.eye(5)[labels].T @ (roots * modes)
    true = [sums * np.exp(-time * rates) @ sums.T for time in times]
    found = heat_in_groups(pencil, labels, np.eye(5), times, 1e-4)
    assert found == pytest.approx(true / np.bincount(labels, pencil.weights)[:, None], abs=3e-4)


@pytest.mark.parametrize("columns", [2, 7, 19])
def test_a_large_product_with_any_number_of_columns(columns):
    rng = np.random.default_rng(columns)
    matrix = sp.random_array((900, 700), density=0.2, format="csr", rng=rng)
    dense = rng.normal(size=(700, columns))
    assert product(matrix, dense) == pytest.approx(matrix.toarray() @ dense)
