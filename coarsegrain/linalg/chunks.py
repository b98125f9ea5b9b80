"""Dense algebra on long vectors, cut into spans that fit the cache and run side by side."""

from collections.abc import Callable
from typing import Any

from coarsegrain._util.threads import parallel_map

SPAN = 8192
MOST_TASKS = 16


def spans(stop: int, length: int, start: int = 0) -> list[slice]:
    """Consecutive slices of at most this length that cover range(start, stop)."""
    return [slice(low, min(low + length, stop)) for low in range(start, stop, length)]


def summed(function: Callable[[slice], Any], size: int, span: int = SPAN) -> Any:
    """The sum of `function` over spans of range(size), in an order that does not depend on the threads."""
    if size <= span:
        return function(slice(0, size))
    tasks = spans(size, span * -(-size // (span * MOST_TASKS)))
    return sum(parallel_map(lambda task: sum(map(function, spans(task.stop, span, task.start))), tasks))


def each(function: Callable[[slice], Any], size: int, span: int = SPAN) -> None:
    """Call `function` on spans that cover range(size)."""
    summed(lambda rows: function(rows) is None, size, span)
