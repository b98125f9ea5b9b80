"""Local parallelism whose results do not depend on the number of threads.

Work is cut into pieces by the size of the data alone, and BLAS runs on one thread inside each piece.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Value = TypeVar("Value")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_controller = cache(ThreadpoolController)
_blas_lock, _blas_limit, _blas_users = threading.Lock(), ExitStack(), 0


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    count = count or usable_cores()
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
