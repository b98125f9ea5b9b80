"""The blocks on the cluster against the same matrix in SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from coarsegrain_dask import Dask, shuffle
from coarsegrain_dask.cluster import Cluster
from coarsegrain_dask.loading import row_cuts
from hypothesis import given, settings
from hypothesis import strategies as st

from coarsegrain.plugin import Graph, InputError, Load, algebra, blocks

MATRIX = sp.random_array((60, 60), density=0.1, rng=0, format="csr")


@pytest.fixture
def spread(cluster):
    backend = Dask(client=cluster.client, blocks=7)
    with backend.session():
        yield lambda matrix: backend.load(Load(), lambda: Graph(matrix, np.arange(matrix.shape[0]))).matrix


def dense(matrix):
    return blocks.stack_rows(matrix, lambda block, start: block.toarray())


@pytest.mark.parametrize("direct", [True, False], ids=["direct calls", "tasks"])
def test_algebra(spread, direct, monkeypatch):
    if not direct:
        monkeypatch.setattr(Cluster, "ask", lambda *_: None)
    matrix, vectors = spread(MATRIX), np.random.default_rng(0).normal(size=(60, 3))
    groups = algebra.indicator(np.arange(60) % 4).T
    assert (matrix.shape, matrix.nnz, matrix.dtype) == (MATRIX.shape, MATRIX.nnz, MATRIX.dtype)
    assert np.array_equal(algebra.product(matrix, vectors), MATRIX @ vectors)
    assert np.allclose(algebra.transposed_product(matrix, vectors), MATRIX.T @ vectors)
    assert np.allclose(dense(algebra.scaled(matrix, vectors[:, 0])), vectors[:, :1] * MATRIX.toarray())
    assert np.allclose(
        algebra.triple_product(groups, matrix, groups).toarray(), (groups @ MATRIX @ groups.T).toarray()
    )


def test_a_map_is_one_call_to_each_worker_and_no_task(spread, monkeypatch):
    matrix = spread(MATRIX)
    monkeypatch.delattr(Cluster, "submit")
    copies = blocks.map_rows(matrix, lambda block, start, shared: id(shared), np.ones(1000))
    assert len(copies) == 7 and len(set(copies)) <= 2


def test_a_sum_is_the_same_to_the_bit_wherever_it_is_formed(spread, monkeypatch):
    matrix, terms = spread(MATRIX), np.random.default_rng(0).lognormal(0, 3, (60, 500))
    on_workers = algebra.transposed_product(matrix, terms)
    monkeypatch.setattr(Cluster, "ask", lambda *_: None)
    assert np.array_equal(algebra.transposed_product(matrix, terms), on_workers)


@pytest.mark.parametrize("fan", [2, 16])
def test_transposing_in_one_round_or_several(spread, fan, monkeypatch):
    monkeypatch.setattr(shuffle, "FAN", fan)
    whole = MATRIX * (1 + 2j)
    matrix = spread(whole)
    total = blocks.transform(matrix, lambda block, start, back: block + back, by_row=[matrix.transposed()])
    assert np.array_equal(dense(total), (whole + whole.T).toarray())


@pytest.mark.parametrize("width", [2, 45])
def test_matrices_that_are_not_square_and_cut_differently(spread, width):
    matrix = spread(MATRIX)
    narrow = blocks.transform(matrix, lambda block, start: block[:, :width])
    assert np.array_equal(dense(narrow.transposed()), MATRIX[:, :width].T.toarray())
    again = narrow.transposed().transposed()
    assert again.cuts != narrow.cuts
    assert not any(blocks.map_rows(narrow, lambda block, start, same: (block != same).nnz, by_row=[again]))


def test_an_error_on_a_worker_arrives_as_it_was_raised(spread):
    def refuse(block, start):
        raise InputError("row by row")

    with pytest.raises(InputError, match="row by row"):
        blocks.map_rows(spread(MATRIX), refuse)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 1000), min_size=1, max_size=50), st.integers(1, 60))
def test_blocks_cover_the_rows_evenly(counts, wanted):
    cuts, loads = row_cuts(np.array(counts), wanted), np.array(counts) + 1
    assert cuts[0] == 0 and cuts[-1] == len(counts) and len(cuts) - 1 <= wanted and min(np.diff(cuts)) > 0
    assert np.add.reduceat(loads, cuts[:-1]).max() <= loads.sum() / min(wanted, len(counts)) + loads.max()
