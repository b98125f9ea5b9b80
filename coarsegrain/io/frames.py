"""pandas' DataFrames and Series, and rows of edges in memory. Their labels always count."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import NEIGHBOUR_GRAPH, require_square
from coarsegrain.io.matrices import dense_reading, state_runs
from coarsegrain.io.names import name_array
from coarsegrain.io.options import has_names
from coarsegrain.io.reading import Reading, Trajectories
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.cells import as_table, text_cells
from coarsegrain.io.tables.ends import time_columns
from coarsegrain.io.tables.labels import bare_labels
from coarsegrain.io.tables.layout import interpret_table
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.titles import end_columns, with_role


def from_rows(rows: Any, options: ReadOptions) -> Reading | Trajectories:
    """Rows in memory are two ends and perhaps a weight, in that order."""
    if all(isinstance(row[-1], Mapping) for row in rows):  # as networkx lists its edges
        rows, facts = _with_weights(rows, options.key), {"key": options.key or "weight"}
    else:
        facts = {}
    if isinstance(rows, list | tuple):  # a short row gets an empty weight, which is then refused by name
        width = max(map(len, rows))
        rows = [row if len(row) == width else (*row, *[None] * (width - len(row))) for row in rows]
    frame = pd.DataFrame(rows).infer_objects()
    table = replace(as_table(frame), header=None, facts=facts)

    columns: Any = options.columns
    if frame.shape[1] in (2, 3) and not columns:
        columns = {"source": 1, "target": 2}
        if frame.shape[1] == 2 or not table.is_numeric(2) or _are_edge_keys(frame):
            columns["weight"] = None
        elif not time_columns(table, [2]):  # times are left to the rules of tables
            columns["weight"] = 3
    return interpret_table(table, options.model_copy(update={"columns": columns, "layout": "edges"}))


def from_series(series: pd.Series, options: ReadOptions) -> Reading | Trajectories:
    """A trajectory, unless its index names nodes."""
    index, is_trajectory = series.index, options.kind == "trajectory"
    if index.nlevels > 1 and is_trajectory:
        return state_runs([part.to_numpy() for _, part in series.groupby(level=0, sort=False)])
    if index.nlevels > 1:
        return from_frame(series.to_frame(series.name or "weight"), options)
    if not is_trajectory and (options.layout or end_columns([str(index.name), str(series.name)])):
        return from_frame(
            series.rename_axis(index.name or "source").to_frame(series.name or "target"), options
        )
    if index.dtype.kind == "O" and not options.kind:
        cause = "the Series may be edges from its index to its values, or a trajectory"
        raise InputError(f"{cause}; set load.layout to edges, or load.kind to trajectory")
    return state_runs([series.to_numpy()])


def from_frame(frame: pd.DataFrame, options: ReadOptions) -> Reading | Trajectories:
    """A matrix if the labels of the rows and the columns show one; else a table that includes its index."""
    while frame.columns.nlevels > frame.index.nlevels and len(frame.columns.unique(0)) == 1:
        frame = frame.droplevel(0, axis=1)  # as pivot and unstack leave it
    titles = list(map(str, frame.columns))
    is_numbered = titles == [str(index) for index in range(len(titles))]
    is_untitled = not any(titles) or (is_numbered and not options.columns)

    is_table = options.columns or options.layout == "edges" or options.kind == "trajectory"
    # Up to three columns without any labels are judged as they would be in a file.
    is_bare = (
        is_untitled and len(titles) <= 3 and not (options.layout or frame.columns.name or frame.index.name)
    )
    if not (is_table or is_bare) and (matrix := _as_matrix(frame, is_untitled, options)):
        return matrix
    return interpret_table(_with_index(frame, is_untitled, options), options)


def _with_weights(rows: Any, key: str | None) -> list[tuple[Any, ...]]:
    """With each dictionary replaced by its weight."""
    if key is not None and not any(key in row[-1] for row in rows):
        raise InputError(f"no edge has the attribute {key!r}; correct load.key")
    return [(*row[:-1], row[-1].get(key or "weight", 1)) for row in rows]


def _are_edge_keys(frame: pd.DataFrame) -> bool:
    """A networkx multigraph numbers the edges of each pair from 0."""
    return str(frame.iat[0, 2]) == "0" and frame[2].eq(frame.groupby([0, 1], sort=False).cumcount()).all()


def _as_matrix(frame: pd.DataFrame, is_untitled: bool, options: ReadOptions) -> Reading | Trajectories | None:
    """None unless the frame's labels are those of a matrix."""
    index, titles = frame.index, list(map(str, frame.columns))
    labels = list(map(str, index[: len(titles) + 1]))
    is_square = len(frame) == len(titles)
    are_same = is_square and sorted(set(labels)) == sorted(titles)
    is_two_kinds = len(with_role([str(index.name), str(frame.columns.name)], "thing")) == 1

    # Most matrices are whole, and are spared the way through a table.
    is_aligned = are_same or (is_square and len(titles) > 3 and not has_names(frame.columns))
    has_margins = labels[-1:] == ["All"]
    if is_aligned and not (is_two_kinds or has_margins or frame.isna().any(axis=None)):
        ordered = frame.set_axis(titles, axis=1)[labels] if are_same else frame
        return replace(dense_reading(ordered.to_numpy()), nodes=name_array(index))

    is_numeric = len(titles) > 1 and all(dtype.kind in "biuf" for dtype in frame.dtypes)
    has_word_labels = index.nlevels == 1 and index.dtype.kind == "O" and not with_role(titles, "weight")
    has_number_titles = frame.columns.dtype.kind in "iu" and not is_untitled
    is_pivot = has_names(index) and (has_number_titles or any(frame.columns.names) or options.layout)
    if is_numeric and (are_same or (not end_columns(titles) and (has_word_labels or is_pivot))):
        return _crosstab(frame, is_two_kinds, options)
    return None


def _crosstab(frame: pd.DataFrame, is_two_kinds: bool, options: ReadOptions) -> Reading | Trajectories:
    """It lacks the row or the column of a node that has no entry there."""
    labels, titles = list(map(str, frame.index)), list(map(str, frame.columns))
    are_apart = 2 * len({*labels} & {*titles}) < min(frame.shape) and not bare_labels(labels, titles)
    if options.bipartite is None and (is_two_kinds or are_apart):
        require_square(len(labels), len(titles), "set load.columns if it lists edges", NEIGHBOUR_GRAPH)
        raise InputError("the rows and the columns may name different things; set load.bipartite to say so")
    table = as_table(frame.fillna(0))
    table = replace(table, columns=[text_cells(frame.index), *table.columns], header=["", *titles])
    return interpret_table(table, options.model_copy(update={"layout": "matrix"}))


def _with_index(frame: pd.DataFrame, is_untitled: bool, options: ReadOptions) -> Table:
    """The frame as a table. An index of names is more columns, unless the others already name the ends."""
    table, index, titles = as_table(frame), frame.index, list(map(str, frame.columns))
    has_content = index.nlevels > 1 or index.name or (index.dtype.kind == "O" and not is_untitled)
    is_needed = options.columns or with_role([str(index.name)], "weight", "amount") or not end_columns(titles)
    if not (has_content and is_needed):
        return replace(table, header=None) if is_untitled else table
    levels = as_table(frame.iloc[:, :0].reset_index(allow_duplicates=True)).columns
    names = ["source", "target"] if index.names == [None, None] else [str(name or "") for name in index.names]
    if options.columns:  # where the user counts columns, they keep their numbers
        return replace(table, columns=table.columns + levels, header=titles + names)
    return replace(table, columns=levels + table.columns, header=names + titles)
