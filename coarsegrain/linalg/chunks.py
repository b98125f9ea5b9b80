"""Dense algebra on long vectors, cut into spans that fit the cache and run side by side.

A chain of NumPy operations on a long array reads it from memory once for each operation, on one thread. On
short spans the temporaries stay in the cache, and threads can share the spans. Floating-point sums depend on
their order, so the spans and that order follow from the length alone, never from the number of threads.
"""

import math
from collections.abc import Callable
from typing import Any

from coarsegrain._util.threads import parallel_map

SPAN = 8192
"""The rows in a span. Much longer ones leave the cache, and on much shorter ones Python's overhead shows."""
MOST_TASKS = 16
"""The most threads that can help. Each task holds a partial sum until all are done."""


def spans(stop: int, length: int, start: int = 0) -> list[slice]:
    """Consecutive slices of at most this length that cover range(start, stop)."""
    return [slice(low, min(low + length, stop)) for low in range(start, stop, length)]


def summed(function: Callable[[slice], Any], size: int, span: int = SPAN) -> Any:
    """The sum of `function` over spans of range(size), in an order that does not depend on the threads.

    Args:
        function: From a slice of rows to their term: a number, or an array whose shape is the same for all.
        size: The number of rows.
        span: The most rows in one call.
    """
    if size <= span:
        return function(slice(0, size))

    def sum_of_task(task: slice) -> Any:
        return sum(function(rows) for rows in spans(task.stop, span, task.start))

    spans_per_task = math.ceil(size / (span * MOST_TASKS))
    return sum(parallel_map(sum_of_task, spans(size, span * spans_per_task)))


def each(function: Callable[[slice], Any], size: int, span: int = SPAN) -> None:
    """Call `function` on spans that cover range(size), side by side. Its results are dropped."""

    def call(rows: slice) -> int:
        function(rows)
        return 0

    summed(call, size, span)
