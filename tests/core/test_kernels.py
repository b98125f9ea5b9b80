"""Kernels under the conditions in which numba's defaults fail."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from numba.core import caching

import coarsegrain as cg
from coarsegrain._util.jit import kernel
from tests.graphs import grid, planted

GRAPHS = [grid(30, 20), planted(600, 6000, 4, 0.8, 0)[0]]


def labels(index):
    return cg.coarsen(GRAPHS[index], size=20).labels.tolist()


def test_concurrent_runs_agree_with_single_ones():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(labels, [0, 1, 0, 1])) == 2 * [labels(0), labels(1)]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_runs_after_its_parent():
    expected = [labels(0), labels(1)]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map_async(labels, [0, 1]).get(300) == expected


def test_a_kernel_compiles_where_no_cache_folder_is_writable(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    def double(value):
        return 2 * value

    monkeypatch.setattr(caching.os, "makedirs", refuse)
    compiled = kernel(double)
    assert compiled(4) == 8 and compiled.stats.cache_path is None
