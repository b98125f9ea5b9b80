"""Dense algebra on long vectors, cut into spans that fit the cache and run side by side."""

from collections.abc import Callable
from typing import Any

from coarsegrain.core.threads import parallel_map

SPAN = 4096
MOST_TASKS = 16


def summed(function: Callable[[slice], Any], size: int) -> Any:
    """The sum of `function(span)` over spans of range(size), in an order that depends on `size` alone."""
    if size <= SPAN:
        return function(slice(0, size))
    stride = SPAN * max(4, -(-size // (SPAN * MOST_TASKS)))

    def task(start: int) -> Any:
        return sum(function(slice(low, low + SPAN)) for low in range(start, min(start + stride, size), SPAN))

    return sum(parallel_map(task, range(0, size, stride)))


def each(function: Callable[[slice], Any], size: int) -> None:
    """Call `function` on spans that cover range(size)."""
    summed(lambda span: function(span) is None, size)
