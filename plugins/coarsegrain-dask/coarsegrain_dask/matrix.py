"""A sparse matrix whose row blocks are the results of Dask tasks.

Every block is made by tasks from the input, so Dask spills it when memory is short and remakes it when its
worker dies. A map over the blocks is one direct call to each worker, which spares the scheduler's latency.
If a call fails, for whatever reason, the map is done again as tasks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
import scipy.sparse as sp
from distributed import Future

from coarsegrain.plugin import blocks as seam
from coarsegrain_dask.cluster import Cluster
from coarsegrain_dask.parcel import Parcel
from coarsegrain_dask.shuffle import Entries, shuffled
from coarsegrain_dask.states import DaskStates, begin
from coarsegrain_dask.worker import Call, Span, Work, halves, on_block

FIRST = 100
"""The rank of a task that should run while its input is still in memory."""
BUNDLE_ENTRIES = 1 << 22
"""The most entries that one task of `states_of` works on. Far more would not fit a small worker."""


class DaskMatrix(seam.Sharded):
    def __init__(self, cluster: Cluster, blocks: Sequence[Future]) -> None:
        """Waits for the blocks."""
        facts = cluster.gather([cluster.submit(_facts, block, rank=FIRST) for block in blocks])
        shapes, counts, types = zip(*facts, strict=True)
        self.cluster = cluster
        self.blocks = [block for block, (height, _) in zip(blocks, shapes, strict=True) if height]
        self.cuts: list[int] = np.unique(np.cumsum([0, *(height for height, _ in shapes)])).tolist()
        self.shape = (self.cuts[-1], shapes[0][1])
        self.nnz, self.dtype = sum(counts), np.result_type(*set(types))
        self.homes = cluster.homes(self.blocks)

    def map_rows(self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()) -> list[Any]:
        spans = [(index, index + 1) for index in range(len(self.blocks))]
        if found := self._direct((function, shared), by_row, spans):
            return [found[span] for span in spans]
        return self._gathered(self._tasks((function, shared), by_row))

    def sum_rows(self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()) -> Any:
        whole = (0, len(self.blocks))
        if found := self._direct((function, shared), by_row, list(self._held_together(whole))):
            return _total(whole, found, add)
        terms = {
            (index, index + 1): term for index, term in enumerate(self._tasks((function, shared), by_row))
        }
        return self._gathered(_total(whole, terms, lambda *pair: self.cluster.submit(add, *pair, rank=FIRST)))

    def transform(
        self, function: Callable[..., Any], *shared: Any, by_row: Sequence[Any] = ()
    ) -> "DaskMatrix":
        return DaskMatrix(self.cluster, self._tasks((function, shared), by_row))

    def states_of(
        self, rows: Sequence[np.ndarray], function: Callable[..., Any], own: Sequence[Any], *shared: Any
    ) -> tuple[DaskStates, list[Any]]:
        """Consecutive sets travel and run as one bundle. No result depends on how they are bundled."""
        count = min(max(self.cluster.threads(), -(-self.nnz // BUNDLE_ENTRIES)), len(rows))
        bundles = [slice(*span) for span in pairwise(np.arange(count + 1) * len(rows) // count)]
        firsts = np.cumsum([0, *map(len, rows)])
        places = np.empty(self.shape[0], np.int32)
        places[np.concatenate(rows)] = np.arange(self.shape[0], dtype=np.int32)
        cuts, homes = (
            [*(int(firsts[each.start]) for each in bundles), self.shape[0]],
            self.cluster.places(count),
        )
        moved = self._tasks((_moved_entries, ()), [places])
        blocks = shuffled(self.cluster, moved, cuts, self.shape[1], _compressed, homes)
        work = self.cluster.shared((function, shared))
        held = [
            self.cluster.submit(begin, work, block, np.diff(firsts)[bundle], Parcel(own[bundle]), on=home)
            for block, bundle, home in zip(blocks, bundles, homes, strict=True)
        ]
        states = DaskStates(self.cluster, held, bundles)
        return states, states.messages()

    def transposed(self) -> "DaskMatrix":
        return self._transpose

    @cached_property
    def _transpose(self) -> "DaskMatrix":
        """A square matrix's has the same cuts, and its blocks on the same workers."""
        height, width = self.shape
        cuts = self.cuts if height == width else np.linspace(0, width, len(self.cuts)).astype(int).tolist()
        return self._recut(cuts, self.homes, turned=True)

    def _recut(self, cuts: list[int], places: Sequence[str | None], turned: bool) -> "DaskMatrix":
        sources = self._tasks((_entries, (turned,)), ())
        width = self.shape[0 if turned else 1]
        return DaskMatrix(self.cluster, shuffled(self.cluster, sources, cuts, width, _compressed, places))

    def _cut(self, part: Any, index: int) -> Any:
        rows = slice(self.cuts[index], self.cuts[index + 1])
        return seam.row_block(part, rows) if sp.issparse(part) else part[rows]

    def _tasks(self, work: Work, by_row: Sequence[Any]) -> list[Future]:
        by_row = [
            part._recut(self.cuts, self.homes, False)
            if isinstance(part, DaskMatrix) and part.cuts != self.cuts
            else part
            for part in by_row
        ]
        shared, tasks = self.cluster.shared(work), []
        for index, (block, home) in enumerate(zip(self.blocks, self.homes, strict=True)):
            own = [
                part.blocks[index] if isinstance(part, DaskMatrix) else Parcel(self._cut(part, index))
                for part in by_row
            ]
            tasks.append(self.cluster.submit(on_block, shared, block, self.cuts[index], *own, on=home))
        return tasks

    def _gathered(self, futures: Any) -> Any:
        found = self.cluster.gather(futures)
        self.homes = self.cluster.homes(self.blocks)
        return found

    def _held_together(self, span: Span) -> Iterator[Span]:
        """The largest branches of the summing tree that lie on one worker."""
        if len(set(self.homes[slice(*span)])) == 1:
            yield span
        else:
            for half in halves(span):
                yield from self._held_together(half)

    def _direct(self, work: Work, by_row: Sequence[Any], spans: list[Span]) -> dict[Span, Any] | None:
        """The sum over each span. Blocks of other matrices may lie elsewhere, and only tasks fetch them."""
        if None in self.homes or any(isinstance(part, DaskMatrix) for part in by_row):
            return None
        calls: dict[Any, Call] = {home: Call(work, {}, []) for home in self.homes}
        for index, (block, home) in enumerate(zip(self.blocks, self.homes, strict=True)):
            own = [self._cut(part, index) for part in by_row]
            calls[home].blocks[index] = (block.key, self.cuts[index], *own)
        for span in spans:
            calls[self.homes[span[0]]].spans.append(span)
        return self.cluster.ask(calls)


def _total(span: Span, known: Mapping[Span, Any], plus: Callable[[Any, Any], Any]) -> Any:
    return known[span] if span in known else plus(*(_total(half, known, plus) for half in halves(span)))


def _facts(block: sp.csr_array) -> tuple[tuple[int, int], int, np.dtype]:
    return block.shape, block.nnz, block.dtype


def _entries(block: sp.csr_array, start: int, turned: bool) -> Entries:
    rows = np.repeat(np.arange(start, start + block.shape[0], dtype=np.int32), np.diff(block.indptr))
    values = None if block.dtype == float and (block.data == 1).all() else block.data
    return Entries(block.indices, rows, values) if turned else Entries(rows, block.indices, values)


def _moved_entries(block: sp.csr_array, start: int, places: np.ndarray) -> Entries:
    return Entries(np.repeat(places, np.diff(block.indptr)), block.indices, block.data)


def _compressed(entries: sp.coo_array, weighted: bool) -> sp.csr_array:
    return entries.tocsr()
