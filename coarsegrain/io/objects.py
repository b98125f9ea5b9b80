"""Data that is already in memory. Other libraries' objects are known by what they offer, not imported."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import chosen_key, refuse_first, refuse_torch, require_nodes, require_square
from coarsegrain.io.names import name_array, objects
from coarsegrain.io.networks import from_igraph, from_networkx
from coarsegrain.io.options import has_names
from coarsegrain.io.reading import Reading, Trajectories
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.table import Table
from coarsegrain.io.tables.titles import end_columns, with_role
from coarsegrain.io.tables.words import BARE_DATE, TIMESTAMP, mostly_numbers

_ACCEPTED = (
    "a path, a SciPy sparse or NumPy array, a list of trajectories, a networkx or igraph graph, "
    "a DataFrame, an AnnData object or a deeptime model"
)


def interpreted(data: Any, options: ReadOptions) -> Reading | Trajectories:
    if isinstance(data, Reading | Trajectories):
        return data
    if isinstance(data, Table):
        from coarsegrain.io.tables.layout import interpret_table

        return interpret_table(data, options)
    if sp.issparse(data):
        return _sparse(data)
    refuse_torch(data)
    if hasattr(data, "is_multigraph"):
        return from_networkx(data, options)
    if hasattr(data, "get_edgelist"):
        return from_igraph(data, options)
    if hasattr(data, "obsp"):
        return _anndata(data, options)
    if hasattr(data, "transition_matrix") or hasattr(data, "count_matrix"):
        return _markov_model(data)
    if hasattr(data, "iloc"):
        return _frame(data, options) if data.ndim == 2 else _series(data, options)
    if hasattr(data, "column_names") and hasattr(data, "to_pandas"):
        return _frame(data.to_pandas(), options)
    if isinstance(data, list | tuple):
        return _sequence(data, options)
    if hasattr(data, "__array__"):
        return _array(data if np.ma.isMaskedArray(data) else np.asarray(data), options)
    raise InputError(f"cannot read a {type(data).__name__}; give {_ACCEPTED}")


def _sparse(matrix: Any) -> Reading:
    if matrix.ndim != 2:
        raise InputError(f"the sparse array has the shape {matrix.shape}; give a square matrix")
    require_nodes(max(matrix.shape))
    return Reading(matrix, weighted=matrix.dtype != bool)


def _array(array: np.ndarray, options: ReadOptions) -> Any:
    if array.ndim == 1 and array.dtype == object and len(array) and np.ndim(array[0]):
        return _sequence(list(array), options)
    if array.ndim == 1 or (array.ndim == 2 and min(array.shape) == 1 < array.size and not options.layout):
        return _runs([array.ravel()])
    if array.ndim != 2:
        raise InputError(f"the array has the shape {array.shape}; give a square matrix, or a trajectory")
    if options.kind == "trajectory" and not options.columns:
        return _runs(array)
    if options.layout == "edges" or options.columns:
        # PyTorch Geometric lists edges as two rows.
        return _rows(array.T if len(array) == 2 < array.shape[1] else array, options)
    advice = "set load.layout to edges for a list of edges, or load.kind to trajectory for one in each row"
    if not options.bipartite:
        require_square(len(array), array.shape[1], advice)
    array = np.ma.filled(array, 0)
    if array.dtype.kind not in "biufc" or array.dtype == np.float16:
        try:
            array = array.astype(complex if array.dtype == object else float)
        except (TypeError, ValueError):
            raise InputError(f"the matrix holds values of the type {array.dtype}; give numbers") from None
    return _sparse(sp.csr_array(array.astype(array.dtype.newbyteorder("="), copy=False)))


def _runs(runs: Any) -> Trajectories:
    """Masked frames cut a run."""
    parts = [(run, np.ma.clump_unmasked(run) if np.ma.is_masked(run) else [slice(None)]) for run in runs]
    return Trajectories([_states(np.asarray(run[part])) for run, own in parts for part in own])


def _states(run: np.ndarray) -> np.ndarray:
    if run.dtype.kind == "O":
        is_absent = np.array([state is None or state != state for state in run])
        refuse_first(is_absent, lambda frame: f"frame {frame} has no state; cut the trajectory there")
        run = run.astype(float) if all(isinstance(state, float) for state in run) else name_array(run)
    if run.dtype.kind == "f":
        refuse_first(
            ~((np.abs(run) < 2.0**53) & (run == np.rint(run))),
            lambda frame: (
                f"one row of numbers is read as a trajectory, but frame {frame} is {run[frame]}; "
                "cluster the frames into numbered states first"
            ),
        )
    elif run.dtype.kind not in "biuUSO":
        raise InputError(f"a trajectory holds states, not values of the type {run.dtype}; number the states")
    return run.astype({"f": np.int64, "b": np.int64, "S": str}.get(run.dtype.kind, run.dtype), copy=False)


def _sequence(items: Sequence[Any], options: ReadOptions) -> Reading | Trajectories:
    """Tuples are edges and integer arrays are trajectories. Lists are the rows of a matrix if they fit."""
    is_row = {hasattr(item, "__len__") and not isinstance(item, str | Mapping) for item in items}
    if is_row == {False}:
        return _array(objects(items), options)
    if is_row != {True} or any(map(sp.issparse, items)):
        raise InputError(f"the list is empty, or mixes rows with other things; give {_ACCEPTED}")
    lengths = set(map(len, items))
    if options.kind != "trajectory":
        is_listed = options.layout == "edges" or (not options.layout and isinstance(items[0], tuple))
        if is_listed and (lengths <= {2, 3} or lengths in ({4}, {5}) and lengths != {len(items)}):
            return _rows(items, options)
        is_array = isinstance(items[0], np.ndarray)
        is_run = is_array and items[0].dtype.kind in "iu" and not (options.kind or options.layout)
        if (lengths == {len(items)} and not is_run) or (lengths in ({2}, {3}) and not is_array):
            return _array(np.ma.array(items) if is_array else np.array(items), options)
    runs = [item if isinstance(item, np.ndarray) else objects(list(item)) for item in items]
    if any(run.size != len(run) for run in runs):
        raise InputError("each trajectory must be one row of states; cluster the frames into states first")
    return _runs([run.ravel() for run in runs])


def _rows(rows: Any, options: ReadOptions) -> Reading | Trajectories:
    """Rows in memory are ends and a weight, in that order."""
    import pandas as pd

    from coarsegrain.io.tables.cells import as_table

    if all(isinstance(row[-1], Mapping) for row in rows):  # as networkx lists its edges
        rows = [(*row[:-1], row[-1].get("weight", 1)) for row in rows]
    frame = pd.DataFrame(rows).infer_objects()
    if frame.shape[1] in (2, 3) and not options.columns:
        last, roles = frame.iloc[:, -1], {"source": 1, "target": 2}
        words = list(map(str, last[:200]))
        # A networkx multigraph numbers the edges of each pair from 0.
        are_keys = words[0] == "0" and last.eq(frame.groupby([0, 1], sort=False).cumcount()).all()
        is_weight = frame.shape[1] == 3 and mostly_numbers(words) and not are_keys
        may_be_times = all(re.fullmatch(f"{TIMESTAMP}|{BARE_DATE}", word) for word in words)
        chosen = roles if may_be_times else {**roles, "weight": 3 if is_weight else None}
        options = options.model_copy(update={"columns": chosen})
    return interpreted(replace(as_table(frame), header=None), options.model_copy(update={"layout": "edges"}))


def _series(series: Any, options: ReadOptions) -> Reading | Trajectories:
    """A trajectory, unless its index names nodes."""
    index, is_run = series.index, options.kind == "trajectory"
    if index.nlevels > 1 and is_run:
        return _runs([part.to_numpy() for _, part in series.groupby(level=0, sort=False)])
    if index.nlevels > 1:
        return _frame(series.to_frame(series.name or "weight"), options)
    if not is_run and (options.layout or end_columns([str(index.name), str(series.name)])):
        return _frame(series.rename_axis(index.name or "source").to_frame(series.name or "target"), options)
    if index.dtype.kind == "O" and not options.kind:
        cause = "the Series may be edges from its index to its values, or a trajectory"
        raise InputError(f"{cause}; set load.layout to edges, or load.kind to trajectory")
    return _array(series.to_numpy(), options)


def _frame(frame: Any, options: ReadOptions) -> Reading | Trajectories:
    """The labels of the rows and of the columns are those of a matrix, or else the index is more columns."""
    from coarsegrain.io.tables.cells import as_table

    while frame.columns.nlevels > frame.index.nlevels and len(frame.columns.unique(0)) == 1:
        frame = frame.droplevel(0, axis=1)  # as pivot and unstack leave it
    index, heads = frame.index, list(map(str, frame.columns))
    is_unnamed = not any(heads) or (heads == list(map(str, range(len(heads)))) and not options.columns)
    is_small = is_unnamed and len(heads) <= 3 and not (options.layout or frame.columns.name or index.name)
    if not (options.columns or options.layout == "edges" or options.kind == "trajectory" or is_small):
        labels = list(map(str, index[: len(heads) + 1]))
        is_same = len(frame) == len(heads) and sorted(set(labels)) == sorted(heads)
        is_two_kinds = len(with_role([str(index.name), str(frame.columns.name)], "thing")) == 1
        is_plain = is_same or (len(frame) == len(heads) > 3 and not has_names(frame.columns))
        if is_plain and not (is_two_kinds or labels[-1:] == ["All"] or frame.isna().any(axis=None)):
            found = _array((frame.set_axis(heads, axis=1)[labels] if is_same else frame).to_numpy(), options)
            return replace(found, nodes=name_array(index))
        is_numeric = len(heads) > 1 and all(dtype.kind in "biuf" for dtype in frame.dtypes)
        has_words = index.nlevels == 1 and index.dtype.kind == "O" and not with_role(heads, "weight")
        is_numbered = frame.columns.dtype.kind in "iu" and not is_unnamed
        is_crossed = has_names(index) and (is_numbered or any(frame.columns.names) or options.layout)
        if is_numeric and not end_columns(heads) and (is_same or has_words or is_crossed):
            return _crosstab(frame, is_two_kinds, options)
    table = as_table(frame)
    has_levels = index.nlevels > 1 or index.name or (index.dtype.kind == "O" and not is_unnamed)
    is_weight = with_role([str(index.name)], "weight") or with_role([str(index.name)], "amount")
    if has_levels and (options.columns or is_weight or not end_columns(heads)):
        levels = as_table(frame.iloc[:, :0].reset_index(allow_duplicates=True))
        names = ["source", "target"] if index.names == [None, None] else [str(n or "") for n in index.names]
        at = len(heads) if options.columns else 0  # where the user counts columns, they keep their numbers
        columns = [*table.columns[:at], *levels.columns, *table.columns[at:]]
        return interpreted(replace(table, columns=columns, header=heads[:at] + names + heads[at:]), options)
    return interpreted(replace(table, header=None) if is_unnamed else table, options)


def _crosstab(frame: Any, is_two_kinds: bool, options: ReadOptions) -> Reading | Trajectories:
    """It lacks the row or the column of a node that has no entry there."""
    from coarsegrain.io.tables.cells import as_table, text_cells

    shared = {*map(str, frame.index)} & {*map(str, frame.columns)}
    if options.bipartite is None and (is_two_kinds or 2 * len(shared) < min(frame.shape)):
        require_square(len(frame), frame.shape[1], "set load.columns if it lists edges")
        raise InputError("the rows and the columns may name different things; set load.bipartite to say so")
    table = as_table(frame.fillna(0))
    columns, header = [text_cells(frame.index), *table.columns], ["", *map(str, frame.columns)]
    options = options.model_copy(update={"layout": "matrix"})
    return interpreted(replace(table, columns=columns, header=header), options)


def _anndata(cells: Any, options: ReadOptions) -> Reading:
    names = list(cells.obsp)
    key = chosen_key(names, [name for name in names if "distances" not in name], options.key, "obsp entry")
    if not cells.obs_names.is_unique:
        raise InputError("the names of the observations repeat; call obs_names_make_unique() first")
    return replace(
        _sparse(sp.csr_array(cells.obsp[key])),
        nodes=objects(cells.obs_names.tolist()),
        attributes={str(name): np.array(column) for name, column in cells.obs.items()},
        facts={"key": key},
    )


def _markov_model(model: Any) -> Reading:
    """A deeptime model of transitions or counts, or a CellRank kernel."""
    is_chain = hasattr(model, "transition_matrix")
    matrix = model.transition_matrix if is_chain else model.count_matrix
    if matrix is None:
        raise InputError("the model has no matrix yet; fit it first")
    reading = _sparse(sp.csr_array(matrix))
    symbols: Any = getattr(getattr(model, "count_model", None) or model, "state_symbols", None)
    symbols = getattr(getattr(model, "adata", None), "obs_names", symbols)
    is_named = hasattr(symbols, "__len__") and len(symbols) == reading.matrix.shape[0]
    return replace(
        reading,
        nodes=name_array(symbols) if is_named else None,
        kind="transitions" if is_chain else "counts",
        lag=int(getattr(model, "lagtime", None) or 1),
    )
