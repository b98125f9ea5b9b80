"""One list of edges in several files. Each can be read alone, so the workers of a cluster can share them."""

import glob
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.core.data import Graph
from coarsegrain.io.assemble import settled, summed
from coarsegrain.io.checks import about_file, choices, require_entries
from coarsegrain.io.loader import Loader, loader_for
from coarsegrain.io.names import numbered, objects
from coarsegrain.io.nodes import finished
from coarsegrain.io.options import Load
from coarsegrain.io.reading import Reading, from_edges
from coarsegrain.io.source import Source
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.titles import end_columns, with_role
from coarsegrain.io.weights import as_strengths
from coarsegrain.linalg.algebra import without_zeros
from coarsegrain.linalg.blocks import Matrix, map_rows, transposed
from coarsegrain.linalg.building import compressed as compressed


@dataclass(frozen=True, eq=False)
class ShardLayout:
    """How the first shard is written. The others follow it, so that no guess is made twice."""

    options: Load
    header: list[str] | None
    width: int
    columns: tuple[int, int, int | None]
    remarks: str
    said: dict[str, Any]
    """The fields of the whole list's `Reading`."""


@dataclass(frozen=True, eq=False)
class Shard:
    sources: np.ndarray
    """Positions in `nodes`, like `targets`."""
    targets: np.ndarray
    weights: np.ndarray | None
    nodes: np.ndarray
    lines: Mapping[str, int]
    """How many of the file's lines are data, headers, titles and comments."""


def expanded(paths: Sequence[Path]) -> list[Path]:
    """Each pattern or folder replaced by its files, with part-2 before part-10.

    Files that are empty, or whose names begin with `.` or `_`, are the markers of the job that wrote them.
    """
    found = []
    for path in paths:
        if not path.is_dir() and (path.exists() or not re.search(r"[*?[]", str(path))):
            found.append(path)
            continue
        root = next(each for each in (path, *path.parents) if each.is_dir())
        pattern = "*" if root == path else str(path.relative_to(root))
        files = [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]
        files = [each for each in files if each.is_file() and each.name[0] != "_" and each.stat().st_size]
        if not files:
            cause = "the folder holds no file" if root == path else "no file matches"
            raise InputError(f"{path}: {cause}; give a file, or a pattern such as edges/*.parquet")
        found += sorted(files, key=_natural)
    return found


def shard_layout(paths: Sequence[Path], options: Load) -> ShardLayout | None:
    """The layout of the first file that has rows. None unless the files list edges."""
    from coarsegrain.io.tables.edges import edge_columns, edge_list
    from coarsegrain.io.tables.first_row import begins_with_header

    if options.wants_trajectory or options.layout == "matrix":
        return None
    for path in paths:
        with about_file(path):
            source = Source(path, options)
            loader = options.format or loader_for(source)
            try:
                table = _table(source, loader)
            except InputError:
                is_header_alone = loader.name == "table" and b"\n" not in source.head.strip()
                if is_header_alone and path != paths[-1]:
                    continue
                raise
            if table is None or len(table.columns) < 2:
                return None
            if not len(table):
                continue
            columns = edge_columns(table, options)
            first = as_strengths(edge_list(table, columns, options), options)
            header = table.first_row() if begins_with_header(table, first, options) else table.header
        name = options.path if isinstance(options.path, Path) else f"{paths[0]} and {len(paths) - 1:,} more"
        facts = {**first.facts, "path": str(name), "format": loader.name, "shards": len(paths)}
        facts.pop("lines", None)
        separator = table.facts.get("separator", options.separator)
        later = options.model_copy(
            update={"separator": separator, "weights": facts.get("weights", "strengths")}
        )
        said = {"directed": first.directed, "bipartite": first.bipartite, "facts": facts}
        return ShardLayout(later, header, len(table.columns), columns, table.remarks, said)
    raise InputError(f"none of the {len(paths):,} files has a row of data; check the step that wrote them")


def read_shard(path: Path, layout: ShardLayout) -> Shard:
    """The edges of one file among its own nodes, with any lengths inverted."""
    from coarsegrain.io.tables.edges import edge_list, one_relation

    with about_file(path):
        source = Source(path, layout.options.model_copy(update={"header": False}))
        if (whole := _table(source, layout.options.format or loader_for(source))) is None:
            raise InputError("it is not a table of edges like the first file; leave it out of load.path")
        table, columns = _aligned(whole, layout)
        if lines := Counter(whole.facts.get("lines", {})):
            lines.update(data=len(table) - len(whole), header=len(whole) - len(table))
        if not len(table := one_relation(table, columns, layout.options)):
            nothing, weights = np.empty(0, np.int32), None if columns[2] is None else np.empty(0)
            return Shard(nothing, nothing, weights, np.empty(0, np.int64), lines)
        reading: Any = edge_list(replace(table, remarks=layout.remarks), columns, layout.options)
        if reading.directed != layout.said["directed"]:
            raise InputError("it and the first file differ on the edges' direction; set load.directed")
        entries = as_strengths(reading, layout.options).matrix
    return Shard(entries.row, entries.col, entries.data if reading.weighted else None, reading.nodes, lines)


def with_lines(layout: ShardLayout, counts: Iterable[Mapping[str, int]]) -> ShardLayout:
    """With the sums of the shards' `lines` among its facts. Only text has lines."""
    lines: Counter[str] = Counter()
    for each in counts:
        lines.update(each)
    facts = {**layout.said["facts"], "lines": dict(lines)}
    return replace(layout, said={**layout.said, "facts": facts}) if lines else layout


def as_text(shard: Shard) -> Shard:
    """The shard as it reads among others whose names are not all integers."""
    if shard.nodes.dtype == object:
        return shard
    ends = np.column_stack([shard.sources, shard.targets]).ravel()
    order = np.argsort(np.unique(ends, return_index=True)[1])
    rank = np.argsort(order).astype(np.int32)
    names = objects(list(map(str, shard.nodes[order].tolist())))
    return replace(shard, sources=rank[shard.sources], targets=rank[shard.targets], nodes=names)


def united(names: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Arrays of one type as positions in their union, and that: integers sorted, text as it first appears."""
    cuts, together = np.cumsum([len(each) for each in names[:-1]], dtype=int), np.concatenate(names)
    if together.dtype != object and len(together):
        (codes,), union = numbered([together])
    else:
        import pandas as pd

        codes, union = pd.factorize(together)
    return np.split(codes.astype(np.int32, copy=False), cuts), union


def read_shards(paths: Sequence[Path], options: Load) -> Graph | None:
    """The graph of the edges of all the files, as if they stood in one. None unless the files list edges."""
    if not (layout := shard_layout(paths, options)):
        return None
    shards = [read_shard(path, layout) for path in paths]
    layout = with_lines(layout, (shard.lines for shard in shards))
    if any(shard.nodes.dtype == object for shard in shards):
        shards = list(map(as_text, shards))
    positions, nodes = united([shard.nodes for shard in shards])
    sources = np.concatenate([own[shard.sources] for own, shard in zip(positions, shards, strict=True)])
    targets = np.concatenate([own[shard.targets] for own, shard in zip(positions, shards, strict=True)])
    weights = [shard.weights for shard in shards if shard.weights is not None]
    edges = from_edges(sources, targets, np.concatenate(weights) if weights else None, nodes, **layout.said)
    with about_file(edges.facts["path"]):
        require_entries(len(sources))
        return settled(edges, *summed(edges, nodes), options)


def graph_of(arcs: Matrix, nodes: np.ndarray, rows: int, layout: ShardLayout, options: Load) -> Graph:
    """The graph of shards that a backend has put together.

    Args:
        arcs: (n, n) the edges of all the shards, `compressed` block by block.
        nodes: (n,) the names, as `united` gives them.
        rows: The number of edges before repeated pairs were added up.
        layout: That of the shards, `with_lines`.
        options: The `load` section of the config.
    """
    duplicates, weighted = rows - arcs.nnz, layout.columns[2] is not None
    if weighted and any(map_rows(arcs, _holds_zeros)):
        arcs = without_zeros(arcs)
    reading = Reading(sp.coo_array(arcs.shape), nodes, listed=True, weighted=weighted, **layout.said)
    with about_file(layout.said["facts"]["path"]):
        graph = settled(reading, arcs, transposed(arcs), duplicates, options)
    return finished(graph, options)


def _table(source: Source, loader: Loader) -> Table | None:
    from coarsegrain.io.tables.cells import whole_table

    return whole_table(loader.read(source)) if loader.several_files else None


def _holds_zeros(block: sp.csr_array, start: int) -> bool:
    return not block.data.all()


def _natural(path: Path) -> list[Any]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", str(path)))]


def _aligned(table: Table, layout: ShardLayout) -> tuple[Table, tuple[int, int, int | None]]:
    """The rows under their header, and where the first shard's columns are. Text need not repeat it."""
    titles = (table.header or []) if table.typed else table.first_row()
    wanted = [layout.header[index] for index in layout.columns if index is not None] if layout.header else []
    if wanted and set(wanted) <= set(titles):
        table = table if table.typed else table.without_first_row()
        source, target, *weight = map(titles.index, wanted)
        found = source, target, weight[0] if weight else None
        return replace(table, header=titles), layout.columns if titles == layout.header else found
    is_header = layout.options.header is None and end_columns(titles) and with_role(titles, "source")
    if (table.typed and wanted) or is_header or len(table.columns) != layout.width:
        known = choices(layout.header) if layout.header else f"{layout.width} without a header"
        raise InputError(
            f"it begins with {choices(titles)}, and the first file's columns are {known}; "
            "give every file the same columns"
        )
    return replace(table, header=layout.header), layout.columns
