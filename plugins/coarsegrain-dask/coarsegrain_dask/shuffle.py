"""Sends entries to the row blocks that they belong to, from worker to worker."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from distributed import Future

from coarsegrain.plugin import kernel
from coarsegrain_dask.cluster import Cluster

FAN = 16
"""The most pieces that anything is cut into. More blocks take more rounds, not blocks² tasks."""


class Entries(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray | None
    """None stands for ones."""


Builder = Callable[[sp.coo_array, bool], sp.csr_array]
"""Makes a block from its entries, and from whether they had values."""


def shuffled(
    cluster: Cluster,
    sources: list[Future],
    cuts: Sequence[int],
    width: int,
    build: Builder,
    places: Sequence[str | None],
) -> list[Future]:
    """The blocks between these `cuts`, from futures of `Entries`. Entries keep the sources' order."""

    def route(sources: list[Future], low: int, high: int, rank: int) -> Iterator[Future]:
        if high - low == 1:
            yield cluster.submit(
                _block, build, cuts[low], cuts[high], width, *sources, on=places[low], rank=rank
            )
            return
        rounds = math.ceil(math.log(high - low, FAN) - 1e-9)
        fan = math.ceil((high - low) ** (1 / rounds) - 1e-9)
        bounds = [low + (high - low) * part // fan for part in range(fan + 1)]
        inner = np.array([cuts[bound] for bound in bounds[1:-1]])
        pieces: list[list[Future]] = [[] for _ in range(fan)]
        while sources:
            dealt = cluster.submit(_dealt, sources.pop(0), inner, rank=rank)
            for part, own in enumerate(pieces):
                own.append(cluster.submit(_piece, dealt, part, rank=rank + 1))
        for first, last in zip(bounds, bounds[1:], strict=False):
            own = pieces.pop(0)
            if last - first > 1:
                starts = range(0, len(own), fan)
                near = [places[first + (last - first) * start // len(own)] for start in starts]
                own = [
                    cluster.submit(_joined, *own[start : start + fan], on=place, rank=rank + 2)
                    for start, place in zip(starts, near, strict=True)
                ]
            yield from route(own, first, last, rank + 3)

    return list(route(sources, 0, len(cuts) - 1, 1))


def _dealt(entries: Entries, inner: np.ndarray) -> list[Entries]:
    """The entries between each two cuts, in their order. Each piece owns its memory."""
    owners = _owners(entries.rows, inner)
    ends = np.cumsum(np.bincount(owners, minlength=len(inner) + 1))
    order = np.split(np.argsort(owners, kind="stable"), ends[:-1])
    return [Entries._make(None if each is None else each.take(own) for each in entries) for own in order]


@kernel
def _owners(rows: np.ndarray, inner: np.ndarray) -> np.ndarray:
    owners = np.zeros(len(rows), np.uint8)
    for cut in inner:
        for entry in range(len(rows)):
            owners[entry] += rows[entry] >= cut
    return owners


def _piece(pieces: list[Entries], index: int) -> Entries:
    return pieces[index]


def _joined(*parts: Entries) -> Entries:
    rows, columns = (np.concatenate([part[end] for part in parts]) for end in (0, 1))
    if all(part.values is None for part in parts):
        return Entries(rows, columns, None)
    values = [np.ones(len(part.rows)) if part.values is None else part.values for part in parts]
    return Entries(rows, columns, np.concatenate(values))


def _block(build: Builder, start: int, stop: int, width: int, *parts: Entries) -> sp.csr_array:
    rows, columns, values = _joined(*parts)
    rows -= start
    data: Any = np.ones(len(rows)) if values is None else values
    return build(sp.coo_array((data, (rows, columns)), shape=(stop - start, width)), values is not None)
