"""The `dask` backend. This module loads on every run, so it leaves Dask itself to the others."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated, Any, Self

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, model_validator
from pydantic.json_schema import SkipJsonSchema

from coarsegrain.plugin import Backend, ConfigError, Graph, Load, hookimpl, using_threads

__version__ = "0.1.0"

_cluster: ContextVar[Any] = ContextVar("cluster")


class Dask(Backend):
    """Keeps the matrix's row blocks on a Dask cluster, for graphs whose edges do not fit on one machine.

    Without `address` it starts a cluster on this machine, on loopback, and stops it afterwards.
    """

    name = "dask"
    sharded = True

    address: Annotated[str, Field(min_length=1)] | None = None
    """The scheduler of a running cluster, as tcp://host:8786 or tls://host:8786."""
    client: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)
    """From Python, a `distributed.Client` to use. It stays open."""
    workers: PositiveInt | None = None
    """The number of worker processes of a local cluster; one for each core by default."""
    threads: PositiveInt | None = None
    """The threads of each worker of a local cluster; 1 by default."""
    memory_limit: Annotated[ByteSize, Field(ge=400_000_000)] | None = None
    """The memory of each worker of a local cluster, as 2GB; an equal share of the machine's by default."""
    blocks: PositiveInt | None = None
    """The number of row blocks; by default enough for about 4 million entries each."""
    timeout: PositiveFloat = 5
    """Seconds to wait for the scheduler to answer."""
    patience: PositiveFloat = 30
    """Seconds to wait while the cluster has no worker that can run."""

    @model_validator(mode="before")
    @classmethod
    def _address_of_client(cls, value: Any) -> Any:
        """A saved config names the client's scheduler."""
        client: Any = (value.get("client") or value.get("address")) if isinstance(value, Mapping) else None
        if not _is_client(client):
            return value
        if client.status != "running" or client.asynchronous:
            raise ConfigError("the client is closed or asynchronous; give an open, blocking one")
        return {**value, "client": client, "address": client.scheduler.address}

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.client is not None and not _is_client(self.client):
            raise ConfigError("give a distributed.Client, or set `address`", "client")
        for option in ("workers", "threads", "memory_limit"):
            if self.address and getattr(self, option):
                raise ConfigError("a running cluster has its own; remove this or `address`", option)
        return self

    @contextmanager
    def session(self) -> Iterator[None]:
        from coarsegrain_dask.connection import connected

        with connected(self) as cluster, using_threads():
            token = _cluster.set(cluster)
            try:
                yield
            finally:
                _cluster.reset(token)

    def check(self, config: Any) -> None:
        _cluster.get().require(config)

    def load(self, options: Load, read_here: Callable[[], Graph]) -> Graph:
        from coarsegrain_dask.loading import from_shards, spread

        cluster = _cluster.get()
        return from_shards(cluster, options, self.blocks) or spread(cluster, read_here(), self.blocks)

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        with self.session():
            self.check(list(items))
            return _cluster.get().outcomes(function, items)


def _is_client(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("distributed"), "Client", ()))


@hookimpl
def coarsegrain_backends() -> list[type[Backend]]:
    return [Dask]
