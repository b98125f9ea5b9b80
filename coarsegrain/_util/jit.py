"""The one way that kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile on first use, serial and without the GIL. Use as `@kernel` or `@kernel(fastmath=True)`.

    numba's own `parallel=True` aborts under concurrent threads, so parallel work goes through
    `threads.parallel_map`.
    """
    if function is None:
        return partial(kernel, **options)
    compiler = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # no cache folder is writable
        return compiler(cache=False)(function)
