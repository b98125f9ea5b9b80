"""Dense algebra on long vectors, cut into spans that fit the cache and run side by side."""

from collections.abc import Callable
from typing import Any

from coarsegrain._util.threads import parallel_map

SPAN = 8192
MOST_TASKS = 16


def summed(function: Callable[[slice], Any], size: int, span: int = SPAN) -> Any:
    """The sum of `function` over spans of range(size), in an order that does not depend on the threads."""
    if size <= span:
        return function(slice(0, size))
    stride = span * -(-size // (span * MOST_TASKS))

    def task(start: int) -> Any:
        return sum(function(slice(low, low + span)) for low in range(start, min(start + stride, size), span))

    return sum(parallel_map(task, range(0, size, stride)))


def each(function: Callable[[slice], Any], size: int, span: int = SPAN) -> None:
    """Call `function` on spans that cover range(size)."""
    summed(lambda rows: function(rows) is None, size, span)
