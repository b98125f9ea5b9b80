"""The local backend."""

from contextlib import AbstractContextManager
from typing import Any

from pydantic import PositiveInt

from coarsegrain.core.registry import hookimpl
from coarsegrain.core.stages import Backend
from coarsegrain.core.threads import using_threads


class Threads(Backend):
    """Keeps the matrix in this process and works on its row blocks with a pool of threads."""

    name = "threads"

    threads: PositiveInt | None = None
    """How many to use; every core by default. The result does not depend on it."""

    def session(self) -> AbstractContextManager[Any]:
        return using_threads(self.threads)


@hookimpl
def coarsegrain_backends() -> list[type[Backend]]:
    return [Threads]
