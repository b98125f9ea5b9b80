"""The local backend."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pydantic import PositiveInt

from coarsegrain._util.threads import parallel_map, usable_cores, using_threads
from coarsegrain.core.stages import Backend


class Threads(Backend):
    """Keeps the matrix in this process and works on its row blocks with a pool of threads."""

    name = "threads"

    threads: PositiveInt | None = None
    """How many to use; every core by default. The result does not depend on it."""

    def session(self) -> AbstractContextManager[Any]:
        return using_threads(self.threads)

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """A process for each thread. Each has an executor of its own, so that a crash costs one item."""
        import loky

        results: list[Any] = [None] * len(items)
        waiting = iter(range(len(items)))

        def work(_: int) -> None:
            process = loky.ProcessPoolExecutor(1)
            try:
                for index in waiting:
                    try:
                        results[index] = process.submit(function, items[index]).result()
                    except Exception as fault:
                        results[index] = fault
                        process.shutdown()
                        process = loky.ProcessPoolExecutor(1)
            finally:
                process.shutdown()

        with self.session():
            parallel_map(work, range(min(len(items), self.threads or usable_cores())))
        return results
