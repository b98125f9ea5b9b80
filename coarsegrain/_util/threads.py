"""Local parallelism whose results do not depend on the number of threads.

Work is cut into pieces by the size of the data alone, and BLAS runs on one thread inside each piece.
"""

import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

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
_blas_lock, _blas_limit, _blas_users = threading.Lock(), ExitStack(), 0


def usable_cores() -> int:
    """Those that the process may run on, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, math.ceil(proclimits.get_cpu_limit() or cores))


@cache  # once a run has passed, what it mapped stays mapped
def _require_room_to_start() -> None:
    require_address_space(_FIRST_RUN)


@contextmanager
def _serial_blas() -> Iterator[None]:
    """The limit is process-wide, so the last of several concurrent runs lifts it."""
    global _blas_users
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.close()


@contextmanager
def using_threads(count: int | None = None) -> Iterator[None]:
    """Give `parallel_map` a pool of `count` threads (default: every core) inside the block."""
    _require_room_to_start()
    count = count or usable_cores()
    if (room := address_room()) is not None:
        count = min(count, 1 + max(room, 0) // _ROOM_PER_THREAD)
    with _serial_blas(), ThreadPoolExecutor(count) as pool:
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
