"""The limit on BLAS reaches every thread of a run, and is gone after it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from threadpoolctl import LibController, ThreadpoolController

from coarsegrain._util import threads
from coarsegrain._util.threads import parallel_map, using_threads


class PerThreadBlas(LibController):
    """It keeps a setting for each thread, as MKL and OpenBLAS on OpenMP do."""

    user_api = "blas"
    internal_api = prefix = "per_thread"

    def __init__(self):
        self.filepath, self.threading_layer = "libperthread.so", "openmp"
        self.settings = threading.local()

    def get_num_threads(self):
        return getattr(self.settings, "count", 4)

    def set_num_threads(self, num_threads):
        self.settings.count = num_threads

    def get_version(self):
        return "1"


@pytest.fixture
def counts(monkeypatch):
    """Gives the thread counts of the installed libraries and of the stand-in, as the caller sees them."""
    controller = ThreadpoolController().select(user_api="blas")
    controller.lib_controllers.append(PerThreadBlas())
    monkeypatch.setattr(threads, "ThreadpoolController", lambda: controller)
    threads._blas.cache_clear()
    yield lambda *_: [library.num_threads for library in controller.lib_controllers]
    threads._blas.cache_clear()


def test_the_limit_reaches_the_pool_and_is_lifted(counts):
    before = counts()
    with using_threads(2):
        inside = [counts(), *parallel_map(counts, range(4))]
    assert {count for each in inside for count in each} == {1}
    assert counts() == before


def test_overlapping_runs_are_limited_until_each_ends(counts):
    before, first, second = counts(), ExitStack(), ExitStack()
    with ThreadPoolExecutor(1) as other:
        theirs_before = other.submit(counts).result()
        first.enter_context(using_threads(1))
        other.submit(second.enter_context, using_threads(1)).result()
        first.close()
        assert set(other.submit(counts).result()) == {1}
        other.submit(second.close).result()
        assert (counts(), other.submit(counts).result()) == (before, theirs_before)
