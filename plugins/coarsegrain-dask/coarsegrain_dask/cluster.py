"""The driver's view of a cluster: tasks, direct calls to workers, and waits that cannot last for ever."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError
from distributed.protocol import to_serialize

from coarsegrain.plugin import CoarsegrainError, progress
from coarsegrain_dask import software
from coarsegrain_dask.parcel import Parcel
from coarsegrain_dask.worker import Call, Span, serve

POLL_SECONDS = 0.5


class ClusterError(CoarsegrainError):
    """The cluster failed in mid-run."""


class Cluster:
    def __init__(self, client: Client, timeout: float, patience: float) -> None:
        self.client, self.timeout, self.patience = client, timeout, patience
        self._reachable: dict[str, bool] = {}
        self._idle_seconds = 0.0
        self._modules: list[str] = []
        self._checked: set[str] = set()

    def greet(self) -> None:
        """Wait for a worker, and refuse a cluster that lacks this very coarsegrain."""
        progress("waiting for a worker")
        self._wait(self._some_worker)

        async def scheduler(function: Callable[..., Any], *arguments: Any) -> Any:
            try:
                return await self.client.run_on_scheduler(function, *arguments)
            except ImportError as fault:
                return fault

        self._wait(lambda: software.check("the scheduler", scheduler, None))

    def require(self, config: Any) -> None:
        """Refuse a config, or a list of them, whose plugins a worker lacks, now or when it joins."""
        self._modules, self._checked = sorted(set(software.plugin_modules(config))), set()
        self._wait(self._check_workers)

    async def keep_awake(self) -> None:
        """A scheduler closes at its idle timeout unless it sees tasks, and direct calls bypass it."""
        with suppress(Exception):  # the run's own waits report a lost scheduler
            while True:
                await asyncio.sleep(POLL_SECONDS / 2)
                self.submit(int).release()

    def threads(self) -> int:
        """How many tasks the cluster can run at once just now."""
        return sum(self.client.nthreads().values())

    def places(self, count: int) -> list[str | None]:
        """A worker for each of `count` things: consecutive ones together, in proportion to the threads."""
        threads = [worker for worker, each in sorted(self.client.nthreads().items()) for _ in range(each)]
        return [threads[index * len(threads) // count] if threads else None for index in range(count)]

    def submit(
        self, function: Callable[..., Any], *arguments: Any, on: str | None = None, rank: int = 0
    ) -> Future:
        """A task, preferably `on` that worker. Tasks that free memory should have a higher `rank`."""
        key = f"coarsegrain_{function.__name__.strip('_')}-{uuid4().hex}"
        where = {"workers": [on], "allow_other_workers": True} if on else {}
        return self.client.submit(function, *arguments, key=key, priority=rank, **where)

    def shared(self, value: Any, on: str | None = None) -> Future:
        """A value that each worker fetches once, and that outlives any worker."""
        return self.submit(Parcel.open, Parcel(value), on=on)

    def gather(self, futures: Any) -> Any:
        """The result of a future, or of each in a list. `Client.gather` logs tracebacks if interrupted."""
        return self._wait(lambda: asyncio.gather(*futures) if isinstance(futures, list) else futures)

    def homes(self, futures: Sequence[Future]) -> list[str | None]:
        """A worker that holds each result now, if any does."""
        holders = self._wait(lambda: self.client.scheduler.who_has(keys=[each.key for each in futures]))
        return [min(holders.get(each.key, ()), default=None) for each in futures]

    def ask(self, calls: Mapping[str, Call]) -> dict[Span, Any] | None:
        """The sums that the calls ask for. None if a worker is out of reach, dead or short of a block."""

        async def answer(worker: str) -> dict[Span, Any]:
            if worker not in self._reachable:
                self._reachable[worker] = False
                await self.client.run(serve, workers=[worker])
                await asyncio.wait_for(self.client.rpc(worker).identity(), self.timeout)
                self._reachable[worker] = True
            reply = await self.client.rpc(worker).coarsegrain(request=to_serialize(Parcel(calls[worker])))
            if reply is None:
                raise LookupError(worker)
            return reply.open(alignment=8)

        async def answers() -> dict[Span, Any] | None:
            asked = [asyncio.ensure_future(answer(worker)) for worker in calls]
            try:
                while True:
                    done, waiting = await asyncio.wait(
                        asked, timeout=POLL_SECONDS, return_when="FIRST_EXCEPTION"
                    )
                    if any(each.exception() for each in done):
                        return None
                    if not waiting:
                        return {span: total for each in asked for span, total in each.result().items()}
                    if not calls.keys() <= (await self.client.nthreads()).keys():
                        return None
            finally:
                for each in asked:
                    each.cancel()
                await asyncio.gather(*asked, return_exceptions=True)

        return (
            self._wait(answers, checked=False)
            if all(self._reachable.get(worker, True) for worker in calls)
            else None
        )

    def outcomes(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function` of each item, or the exception that ended it."""
        work, found = self.shared(function), dict[int, Any]()

        async def collect(index: int) -> None:
            try:
                found[index] = await self.submit(_on_item, work, Parcel(items[index]))
            except Exception as fault:
                found[index] = fault

        try:
            self._wait(lambda: asyncio.gather(*map(collect, range(len(items)))))
            # Dask also blames the runs that were queued beside one that kills its worker.
            blamed = [index for index, outcome in found.items() if isinstance(outcome, KilledWorker)]
            for index in blamed if len(blamed) > 1 else ():
                self._wait(lambda: collect(index))  # noqa: B023
        except ClusterError as fault:
            return [found.get(index, fault) for index in range(len(items))]
        return [found[index] for index in range(len(items))]

    async def _check_workers(self) -> None:
        """Refuse any worker, not seen before, whose software differs from the driver's."""

        async def on(worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
            found = (await self.client.run(function, *arguments, workers=[worker], on_error="return"))[worker]
            if isinstance(found, OSError):
                raise found
            return found

        async def check(worker: str) -> None:
            with suppress(OSError, KeyError):  # it has just died
                await software.check(f"the worker {worker}", partial(on, worker), self._modules)
                self._checked.add(worker)

        await asyncio.gather(*map(check, (await self.client.nthreads()).keys() - self._checked))

    async def _some_worker(self) -> None:
        """An adaptive cluster starts none until there is a task."""
        demand = self.submit(int)
        while not await self.client.nthreads():
            await asyncio.sleep(0.1)
        demand.release()

    def _wait(self, start: Callable[[], Awaitable[Any]], checked: bool = True) -> Any:
        """Run a coroutine on the client's loop, for as long as the cluster can still finish it."""

        async def started() -> Any:  # as a task, it can be cancelled without a trace in the log
            return await start()

        async def watched() -> Any:
            work = asyncio.create_task(started())
            try:
                while not (await asyncio.wait([work], timeout=POLL_SECONDS))[0]:
                    await self._require_life()
                self._idle_seconds = 0
                if checked and self.client.status == "running":
                    # A task's result or failure may come from a worker that joined during the wait.
                    work.exception()
                    await self._check_workers()
                return work.result()
            finally:
                work.cancel()

        try:
            return self.client.sync(watched)
        except KilledWorker as fault:
            raise ClusterError(
                f"one step ended {fault.allowed_failures + 1} workers in turn, probably for lack of memory; "
                "give each worker more, or use smaller shards and more backend.blocks"
            ) from fault
        except (CancelledError, asyncio.CancelledError, ConnectionError, CommClosedError) as fault:
            raise ClusterError(
                "the connection to the Dask scheduler was lost; restart it and run again"
            ) from fault

    async def _require_life(self) -> None:
        if self.client.status != "running":
            raise ConnectionError
        await self._check_workers()
        running = await self.client.scheduler.ncores_running()
        self._idle_seconds = 0 if running else self._idle_seconds + POLL_SECONDS
        if self._idle_seconds > self.patience:
            if await self.client.nthreads():
                raise ClusterError(
                    f"every worker has been paused at its memory limit for {self.patience:g} s; "
                    "give each more memory, or use smaller shards and more backend.blocks"
                )
            raise ClusterError(
                f"the cluster at {self.client.scheduler.address} has had no worker for {self.patience:g} s; "
                "start some with `dask worker`, or raise backend.patience"
            )


def _on_item(function: Callable[[Any], Any], item: Parcel) -> Any:
    return function(item.open())
