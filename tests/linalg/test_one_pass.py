"""The kernels that treat a large matrix in one pass, beside SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import coarsegrain as cg
from coarsegrain.linalg import algebra, outline
from coarsegrain.linalg.symmetry import is_canonical_and_symmetric
from tests.graphs import grid, random_graph
from tests.sharding import Shards

SMALL_MATRICES = st.lists(st.sampled_from([0.0, 0.0, 1.0, -2.0]), min_size=16, max_size=16)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(SMALL_MATRICES, st.integers(0, 15), st.booleans())
def test_symmetry_is_told_from_one_changed_entry(entries, place, is_changed):
    array = np.triu(np.reshape(entries, (4, 4)))
    array += array.T
    array.flat[place] += 2 * is_changed
    assert is_canonical_and_symmetric(sp.csr_array(array)) == np.array_equal(array, array.T)


@pytest.mark.parametrize(
    ("data", "indices", "indptr"),
    [([1, 1, 1], [1, 0, 0], [0, 2, 3]), ([1, 1, 1, 1], [1, 1, 0, 0], [0, 2, 4]), ([0, 0], [1, 0], [0, 1, 2])],
    ids=["unsorted", "repeated", "zeros"],
)
def test_a_symmetric_matrix_need_not_be_canonical(data, indices, indptr):
    assert not is_canonical_and_symmetric(sp.csr_array((np.array(data, float), indices, indptr)))


def test_the_laplacian_and_sums_over_groups(monkeypatch):
    monkeypatch.setattr(algebra, "FEW_ENTRIES", 0)
    links = sp.block_diag([random_graph(60, directed=True) + sp.eye_array(60), sp.csr_array((2, 2))], "csr")
    links.data[::7] = 0
    dense, labels = links.toarray(), np.arange(62) % 3
    for matrix in (links, Shards.of(links)):
        found = algebra.laplacian(matrix)
        found = found if matrix is links else sp.vstack(found.blocks, "csr")
        assert np.allclose(found.toarray(), np.diag(dense.sum(axis=1)) - dense)
        assert found.data.all() and found.has_canonical_format
        members = np.eye(3)[labels]
        assert np.allclose(algebra.group_sums(matrix, labels).toarray(), members.T @ dense @ members)


def test_a_cluster_sends_few_links_of_each_node(monkeypatch):
    monkeypatch.setattr(outline, "SMALL", 0)
    links = random_graph(100, 10)
    indptr, indices = outline.searchable(Shards.of(links + sp.eye_array(100)))
    sent = sp.csr_array((np.ones(len(indices)), indices, indptr), links.shape).toarray()
    assert np.array_equal(np.count_nonzero(sent, axis=1), np.minimum(np.diff(links.indptr), 6))
    assert links.toarray()[sent > 0].all()


def test_a_run_leaves_the_matrix_that_it_shares_as_it_was():
    links = grid(170, 160)
    before = links.copy()
    assert cg.coarsen(links, size=20).report["input"]["edges"] == links.nnz // 2
    for name in ("data", "indices", "indptr"):
        assert np.array_equal(getattr(links, name), getattr(before, name))
