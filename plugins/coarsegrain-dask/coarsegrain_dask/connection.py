"""Opening and closing the connection to a cluster."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client

from coarsegrain.plugin import InputError, progress
from coarsegrain_dask import Dask
from coarsegrain_dask.cluster import Cluster
from coarsegrain_dask.local import local_cluster


@contextmanager
def connected(options: Dask) -> Iterator[Cluster]:
    with ExitStack() as stack:
        client, address = options.client, options.address
        if not address:
            progress("starting a local cluster")
            address = stack.enter_context(
                local_cluster(options.workers, options.threads, options.memory_limit)
            )
        if client is None:
            client = _client(address, options.timeout)
            stack.callback(client.close)
        # Arguments go into the tasks on purpose: what is scattered cannot be recomputed when a worker dies.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}))
        cluster = Cluster(client, options.timeout, options.patience)
        cluster.greet()
        stack.callback(
            asyncio.run_coroutine_threadsafe(cluster.keep_awake(), client.loop.asyncio_loop).cancel
        )
        yield cluster


class _Client(Client):
    """Dask leaves a client that could not connect to the garbage collector, which can deadlock the next."""

    def start(self, **settings: Any) -> None:
        try:
            super().start(**settings)
        except BaseException:
            self.close(timeout=10)
            self._loop_runner.stop()  # `close` skips it where the attempt has closed the client itself
            raise


def _client(address: str, timeout: float) -> Client:
    try:
        return _Client(address, timeout=timeout, set_as_default=False, name="coarsegrain")
    except (OSError, TimeoutError) as fault:
        cause = str(fault.__cause__ or fault).rpartition(">: ")[2] or "timed out"
        raise InputError(
            f"no Dask scheduler answers at {address} within {timeout:g} s ({cause}); "
            "check backend.address and that `dask scheduler` runs there, or raise backend.timeout"
        ) from fault
    except (ValueError, TypeError, RuntimeError) as fault:
        raise InputError(
            f"backend.address {address} cannot be used ({fault}); write tcp://host:8786, "
            "or tls://host:8786 with Dask's TLS settings"
        ) from fault
