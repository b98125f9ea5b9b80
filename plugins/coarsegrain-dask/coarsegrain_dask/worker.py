"""What runs on a worker: a function on one block, and a call that covers all the blocks that it holds."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import scipy.sparse as sp
from distributed.protocol import to_serialize

from coarsegrain.plugin import using_threads
from coarsegrain_dask.parcel import Parcel

Span = tuple[int, int]
"""Consecutive blocks, from the first to before the second."""
Work = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function of a block, and the arguments that all blocks share."""


@dataclass(frozen=True)
class Call:
    work: Work
    blocks: dict[int, tuple[Any, ...]]
    """By block number: its key, its first row, and its cuts of the row-aligned arguments."""
    spans: list[Span]
    """The answer is the sum over each of these."""


def halves(span: Span) -> tuple[Span, Span]:
    """Every sum follows this one tree, so its rounding does not depend on where the blocks are."""
    middle = sum(span) // 2
    return (span[0], middle), (middle, span[1])


def on_block(work: Work, block: sp.csr_array, start: int, *own: Any) -> Any:
    function, shared = work
    with using_threads(1):
        opened = [part.open() if isinstance(part, Parcel) else part for part in own]
        return function(block, start, *opened, *shared)


def serve(dask_worker: Any) -> None:
    """Let the driver send calls straight to this worker."""

    async def coarsegrain(request: Parcel) -> Any:
        return await _answer(dask_worker, request)

    dask_worker.handlers["coarsegrain"] = coarsegrain


async def _answer(worker: Any, request: Parcel) -> Any:
    """The sums that the call asks for. None if anything failed: tasks then redo it, and report the cause."""
    threads = asyncio.Semaphore(worker.state.nthreads)
    in_thread = partial(asyncio.get_running_loop().run_in_executor, worker.executor)

    async def total(call: Call, span: Span) -> Any:
        if span[1] - span[0] > 1:
            return await in_thread(add, *await asyncio.gather(*(total(call, half) for half in halves(span))))
        async with threads:  # spilled blocks come back into memory only as threads are free
            key, *own = call.blocks[span[0]]
            return await in_thread(on_block, call.work, worker.data[key], *own)

    try:
        call = request.open()
        # In a fixed order, each block would be spilled just before its turn came round again.
        in_memory = getattr(worker.data, "memory", worker.data)
        spans = sorted(call.spans, key=lambda span: call.blocks[span[0]][0] not in in_memory)
        sums = await asyncio.gather(*(total(call, span) for span in spans))
        return to_serialize(Parcel(dict(zip(spans, sums, strict=True))))
    except Exception:
        return None
