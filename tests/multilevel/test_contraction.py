"""Contraction against sparse products, and connected pieces against SciPy's components."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from coarsegrain.multilevel import contraction
from coarsegrain.multilevel.contraction import connected_pieces, members_of, quotient
from tests.graphs import random_graph, same_partition

LINKS = random_graph(300)


@pytest.mark.parametrize("size", [1, 7, 120, 300])
@pytest.mark.parametrize("rows_per_task", [5, 1000])
def test_the_quotient_sums_the_links_between_groups(size, rows_per_task, monkeypatch):
    monkeypatch.setattr(contraction, "ROWS_PER_TASK", rows_per_task)
    labels = (np.random.default_rng(0).permutation(300) % size).astype(np.int32)
    members = np.eye(size)[labels]
    expected = members.T @ LINKS @ members
    np.fill_diagonal(expected, 0)
    found = quotient(LINKS, labels, members_of(labels))
    assert found.toarray() == pytest.approx(expected) and found.nnz == np.count_nonzero(expected)


def test_pieces_are_the_components_of_the_links_inside_groups():
    labels = np.random.default_rng(0).integers(4, size=300)
    inside = sp.csr_array(LINKS.toarray() * (labels == labels[:, None]))
    assert same_partition(connected_pieces(LINKS, labels), connected_components(inside)[1])
