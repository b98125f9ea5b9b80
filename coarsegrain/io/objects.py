"""Data that is already in memory. Other libraries' objects are known by what they offer, not imported."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import chosen_key, refuse_first, refuse_torch, require_nodes, require_square
from coarsegrain.io.hints import ReadOptions
from coarsegrain.io.names import name_array, objects
from coarsegrain.io.networks import from_igraph, from_networkx
from coarsegrain.io.reading import Reading, Trajectories
from coarsegrain.io.table import Table

_ACCEPTED = (
    "a path, a SciPy sparse or NumPy array, a list of trajectories, a networkx or igraph graph, "
    "a DataFrame, an AnnData object or a deeptime model"
)


def interpreted(data: Any, options: ReadOptions) -> Reading | Trajectories:
    if isinstance(data, Reading | Trajectories):
        return data
    if isinstance(data, Table):
        from coarsegrain.io.layout import interpret_table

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
    if hasattr(data, "iloc") and data.ndim == 2:
        return _frame(data, options)
    if hasattr(data, "column_names") and hasattr(data, "to_pandas"):
        return _frame(data.to_pandas(), options)
    if isinstance(data, list | tuple):
        return _sequence(data, options)
    if hasattr(data, "__array__"):
        return _array(np.asarray(data), options)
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
        return Trajectories([_states(array.ravel())])
    if array.ndim != 2:
        raise InputError(f"the array has the shape {array.shape}; give a square matrix, or a trajectory")
    if options.kind == "trajectory" and not options.columns:
        return Trajectories([_states(run) for run in array])
    if options.layout == "edges" or options.columns:
        # PyTorch Geometric lists edges as two rows.
        return _rows(array.T if len(array) == 2 < array.shape[1] else array, options)
    advice = "set load.layout to edges for a list of edges, or load.kind to trajectory for one in each row"
    require_square(len(array), array.shape[1], advice)
    if array.dtype.kind not in "biufc" or array.dtype == np.float16:
        try:
            array = array.astype(float)
        except (TypeError, ValueError):
            raise InputError(f"the matrix holds values of the type {array.dtype}; give numbers") from None
    return _sparse(sp.csr_array(array.astype(array.dtype.newbyteorder("="), copy=False)))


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
        if is_listed and lengths in ({2}, {3}):
            return _rows(items, options)
        is_array = isinstance(items[0], np.ndarray)
        is_run = is_array and items[0].dtype.kind in "iu" and not (options.kind or options.layout)
        if (lengths == {len(items)} and not is_run) or (lengths in ({2}, {3}) and not is_array):
            return _array(np.array(items), options)
    runs = [item if isinstance(item, np.ndarray) else objects(list(item)) for item in items]
    if any(run.size != len(run) for run in runs):
        raise InputError("each trajectory must be one row of states; cluster the frames into states first")
    return Trajectories([_states(run.ravel()) for run in runs])


def _rows(rows: Any, options: ReadOptions) -> Reading | Trajectories:
    import pandas as pd

    frame = pd.DataFrame(rows, columns=[""] * len(rows[0])).infer_objects()
    return _frame(frame, options.model_copy(update={"layout": "edges"}))


def _frame(frame: Any, options: ReadOptions) -> Reading | Trajectories:
    from coarsegrain.io.cells import as_table
    from coarsegrain.io.headers import end_columns
    from coarsegrain.io.layout import interpret_table

    heads = list(map(str, frame.columns))
    is_unnamed = not any(heads) or (heads == list(map(str, range(len(heads)))) and not options.columns)
    if frame.index.nlevels == 2 and not end_columns(heads):
        return _frame(frame.reset_index(allow_duplicates=True), options)
    if not (options.columns or options.layout == "edges" or options.kind == "trajectory"):
        labels = list(map(str, frame.index[: len(heads) + 1]))
        is_short = is_unnamed and len(heads) <= 3 and not options.layout
        if not is_short and sorted(set(labels)) == sorted(heads) and len(frame) == len(heads):
            values = frame.set_axis(heads, axis=1)[labels].to_numpy()
            return replace(_array(values, options), nodes=name_array(frame.index))
        is_numeric = len(heads) > 1 and all(dtype.kind in "biuf" for dtype in frame.dtypes)
        if is_numeric and frame.index.dtype.kind == "O" and not end_columns(heads):
            require_square(len(frame), len(heads), "set load.columns if it lists edges")
            raise InputError("the rows and the columns have different labels; make them the same")
    table = as_table(frame)
    return interpret_table(replace(table, header=None) if is_unnamed else table, options)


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
