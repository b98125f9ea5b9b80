"""Local parallelism whose results do not depend on the number of threads.

Work is cut into pieces by the size of the data alone, and BLAS runs on one thread inside each piece.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import proclimits
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from coarsegrain._util.memory import address_room, require_address_space

Item = TypeVar("Item")
Value = TypeVar("Value")

_FIRST_RUN = 480 << 20
"""The address space that a first run adds to that of the imports: Arrow, pandas, BLAS buffers and kernels."""
_ROOM_PER_THREAD = 800 << 20
"""A thread reserves a quarter of this for its stack, heap and BLAS buffers, and aborts if it cannot."""

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_controller = cache(ThreadpoolController)


def usable_cores() -> int:
    """Those that the process may run on, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, math.ceil(proclimits.get_cpu_limit() or cores))


@cache  # once a run has passed, what it mapped stays mapped
def _require_room_to_start() -> None:
    require_address_space(_FIRST_RUN)


def _limit_blas() -> Any:
    """Keep BLAS to one thread, until the context manager that is returned exits."""
    return _controller().limit(limits=1, user_api="blas")


def _on_a_new_thread(action: Callable[[], Value]) -> Value:
    with ThreadPoolExecutor(1) as helper:
        return helper.submit(action).result()


class _ProcessLimit:
    """The limit on those BLAS libraries that have one setting for the whole process.

    The first of several concurrent runs sets it, and the last lifts it. Both do so on a thread that ends at
    once. That leaves alone the libraries with a setting for each thread, and threadpoolctl lets no thread
    lift a limit while another that set it is alive.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._runs == 0:
                self._limit = _on_a_new_thread(_limit_blas)
            self._runs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._runs -= 1
            if self._runs == 0:
                _on_a_new_thread(self._limit.restore_original_limits)


_process_limit = _ProcessLimit()


@contextmanager
def using_threads(count: int | None = None) -> Iterator[None]:
    """Give `parallel_map` a pool of `count` threads (default: every core) inside the block."""
    _require_room_to_start()
    count = count or usable_cores()
    if (room := address_room()) is not None:
        count = min(count, 1 + max(room, 0) // _ROOM_PER_THREAD)
    # MKL, and OpenBLAS on OpenMP, have a setting for each thread. So each thread sets its own.
    with _process_limit, _limit_blas(), ThreadPoolExecutor(count, initializer=_limit_blas) as pool:
        token = _pool.set(pool if count > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def thread_count() -> int:
    """How many items `parallel_map` runs at once here."""
    return pool._max_workers if (pool := _pool.get()) else 1


def parallel_map(function: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
    """`function` of each item, in order. Serial outside `using_threads` and inside another map."""
    pool, items = _pool.get(), list(items)
    if pool is None or len(items) < 2:
        return [function(item) for item in items]
    return list(pool.map(function, items))
