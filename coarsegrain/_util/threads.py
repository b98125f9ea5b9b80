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


def usable_cores() -> int:
    """Those that the process may run on, or fewer under a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, math.ceil(proclimits.get_cpu_limit() or cores))


@cache  # once a run has passed, what it mapped stays mapped
def _require_room_to_start() -> None:
    require_address_space(_FIRST_RUN)


@cache
def _blas(per_thread: bool) -> ThreadpoolController:
    """The BLAS libraries that keep a setting for each thread, or those that keep one for the process."""
    libraries = ThreadpoolController().select(user_api="blas")
    paths = [each["filepath"] for each in libraries.info() if _is_set_per_thread(each) == per_thread]
    return libraries.select(filepath=paths)


def _is_set_per_thread(library: dict[str, Any]) -> bool:
    return library["internal_api"] == "mkl" or library.get("threading_layer") == "openmp"


def _limit_this_thread() -> Any:
    """Returns a context manager, which lifts the limit as it exits."""
    return _blas(per_thread=True).limit(limits=1)


class _ProcessLimit:
    """The limit for the whole process. The first of several concurrent runs sets it; the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._runs == 0:
                with self._handing_back():
                    self._limit = _blas(per_thread=False).limit(limits=1)
            self._runs += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._runs -= 1
            if self._runs == 0:
                with self._handing_back():
                    self._limit.restore_original_limits()

    @staticmethod
    def _handing_back() -> Any:
        """A `limit` block over no library.

        Once a thread has set OpenBLAS's limit, threadpoolctl ignores all others until it leaves such a block.
        """
        return _blas(per_thread=False).select(filepath=[]).limit()


_process_limit = _ProcessLimit()


@contextmanager
def using_threads(count: int | None = None) -> Iterator[None]:
    """Give `parallel_map` a pool of `count` threads (default: every core), and keep BLAS to one, in a block.

    Under `ulimit -v` the pool has only as many threads as the address space has room for.
    """
    _require_room_to_start()
    count = count or usable_cores()
    if (room := address_room()) is not None:
        count = min(count, 1 + max(room, 0) // _ROOM_PER_THREAD)
    with (
        _process_limit,
        _limit_this_thread(),
        ThreadPoolExecutor(count, initializer=_limit_this_thread) as pool,
    ):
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
