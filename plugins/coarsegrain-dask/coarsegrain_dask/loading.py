"""From the input to row blocks on the workers."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from distributed import Future

from coarsegrain.plugin import Graph, InputError, Load, note, progress, recording, shards
from coarsegrain.plugin import blocks as seam
from coarsegrain_dask.cluster import Cluster
from coarsegrain_dask.matrix import FIRST, DaskMatrix
from coarsegrain_dask.shuffle import Entries, shuffled

LEAST_ENTRIES, MOST_ENTRIES = 1 << 20, 1 << 22
"""Of a block. Each block costs tasks in every round, and its square in an exchange of rows."""
USUAL_BLOCKS = 16
MERGED_AT_ONCE = 4

Census = tuple[np.ndarray, np.ndarray]
"""Node names, and the number of rows that name each."""


def row_cuts(counts: np.ndarray, blocks: int | None) -> list[int]:
    """The bounds of blocks with about equal numbers of entries. They do not depend on the cluster."""
    ends = np.cumsum(counts + 1, dtype=np.int64)
    if blocks is None:
        few, many = (
            1 << (int(ends[-1]) // entries).bit_length() for entries in (MOST_ENTRIES, LEAST_ENTRIES)
        )
        blocks = max(few, min(many, USUAL_BLOCKS))
    blocks = min(blocks, len(counts))
    inner = np.searchsorted(ends, np.arange(1, blocks) * (ends[-1] / blocks), side="right")
    return sorted({0, *inner.tolist(), len(counts)})


def spread(cluster: Cluster, graph: Graph, blocks: int | None) -> Graph:
    """A graph that was read here, with its matrix on the workers. The scheduler keeps a copy."""
    note("The input was read whole on this machine; the workers read only edge lists in several files.")
    matrix: Any = graph.matrix
    cuts = row_cuts(np.diff(matrix.indptr), blocks)
    parts = [seam.row_block(matrix, slice(*span)) for span in zip(cuts, cuts[1:], strict=False)]
    futures = list(map(cluster.shared, parts, cluster.places(len(parts))))
    return replace(graph, matrix=DaskMatrix(cluster, futures))


def from_shards(cluster: Cluster, options: Load, blocks: int | None) -> Graph | None:
    """The graph in several edge lists, which the workers read. None for any other input."""
    if options.path is None or (isinstance(options.path, Path) and os.path.isfile(options.path)):
        return None
    patterns = options.path if isinstance(options.path, list) else [options.path]
    try:
        paths = cluster.gather(cluster.submit(shards.expanded, patterns))
    except InputError as fault:
        raise InputError(f"{fault}. The workers read the files, and must see them under this path") from None
    if len(paths) < 2:
        return None
    layout, notes = cluster.gather(
        cluster.submit(_noted, shards.shard_layout, paths, cluster.shared(options))
    )
    if layout is None:
        return None
    progress(f"reading {len(paths):,} files")
    rules = cluster.shared(layout)
    parts = [
        cluster.submit(_read, path, rules, on=place)
        for path, place in zip(paths, cluster.places(len(paths)), strict=True)
    ]
    summaries = cluster.gather([cluster.submit(_summary, each, rank=FIRST) for each in parts])
    counts, texts, lines, said = zip(*summaries, strict=True)
    for sentence in [*notes, *(each for own in said for each in own)]:
        note(sentence)
    census = _merged(cluster, [cluster.submit(_census, each, any(texts), rank=1) for each in parts])
    nodes, degrees = cluster.gather(census)
    progress(f"sorting {sum(counts):,} edges into blocks")
    cuts = row_cuts(degrees, blocks)
    parts = [cluster.submit(_numbered, each, census) for each in parts]
    places = cluster.places(len(cuts) - 1)
    arcs = DaskMatrix(cluster, shuffled(cluster, parts, cuts, len(nodes), shards.compressed, places))
    return shards.graph_of(arcs, nodes, sum(counts), shards.with_lines(layout, lines), options)


def _merged(cluster: Cluster, parts: Sequence[Future]) -> Future:
    """Neighbours are merged on the workers, so that no process ever holds the names of every shard."""
    while len(parts) > 1:
        starts = range(0, len(parts), MERGED_AT_ONCE)
        parts = [cluster.submit(_union, *parts[start : start + MERGED_AT_ONCE], rank=2) for start in starts]
    return parts[0]


def _noted(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    with recording() as journal:
        return function(*arguments), journal.notes


def _read(path: Path, layout: shards.ShardLayout) -> tuple[shards.Shard, list[str]]:
    return _noted(shards.read_shard, path, layout)


def _summary(read: tuple[shards.Shard, list[str]]) -> tuple[int, bool, Any, list[str]]:
    shard, notes = read
    return len(shard.sources), shard.nodes.dtype == object, shard.lines, notes


def _census(read: tuple[shards.Shard, list[str]], is_text: bool) -> Census:
    shard = shards.as_text(read[0]) if is_text else read[0]
    n = len(shard.nodes)
    return shard.nodes, np.bincount(shard.sources, minlength=n) + np.bincount(shard.targets, minlength=n)


def _union(*parts: Census) -> Census:
    positions, nodes = shards.united([names for names, _ in parts])
    degrees = np.zeros(len(nodes), np.int64)
    for own, (_, counts) in zip(positions, parts, strict=True):
        degrees[own] += counts
    return nodes, degrees


def _numbered(read: tuple[shards.Shard, list[str]], census: Census) -> Entries:
    shard = shards.as_text(read[0]) if census[0].dtype == object else read[0]
    positions = shards.united([census[0], shard.nodes])[0][1]
    return Entries(positions[shard.sources], positions[shard.targets], shard.weights)


@sizeof.register(shards.Shard)
def _bytes_of_shard(shard: shards.Shard) -> int:
    return sizeof(list(vars(shard).values())) + 60 * len(shard.nodes) * (shard.nodes.dtype == object)
