"""Data that is already in memory. Other libraries' objects are known by what they offer, and not imported.

pandas and Arrow take long to import, so `frames` and `tables.layout` are imported only when needed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.io.checks import NEIGHBOUR_GRAPH, chosen_key, refuse_torch, require_square
from coarsegrain.io.matrices import dense_reading, sparse_reading, state_runs
from coarsegrain.io.names import name_array, objects, value_array
from coarsegrain.io.networks import from_igraph, from_networkx
from coarsegrain.io.reading import Reading, Trajectories
from coarsegrain.io.source import ReadOptions
from coarsegrain.io.tables.table import Table

_ACCEPTED = (
    "a path, a SciPy sparse or NumPy array, a list of trajectories, a networkx or igraph graph, "
    "a DataFrame, an AnnData object or a deeptime model"
)


def interpreted(data: Any, options: ReadOptions) -> Reading | Trajectories:
    """What the user gave, or a loader returned, as the entries of a matrix or as trajectories."""
    if isinstance(data, Reading | Trajectories):
        return data
    if isinstance(data, Table):
        from coarsegrain.io.tables.layout import interpret_table

        return interpret_table(data, options)
    if sp.issparse(data):
        return sparse_reading(data)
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
        from coarsegrain.io.frames import from_frame, from_series

        return from_frame(data, options) if data.ndim == 2 else from_series(data, options)
    if hasattr(data, "column_names") and hasattr(data, "to_pandas"):
        return interpreted(data.to_pandas(), options)
    if isinstance(data, list | tuple):
        return _sequence(data, options)
    if hasattr(data, "__array__"):
        return _array(data if np.ma.isMaskedArray(data) else np.asarray(data), options)
    raise InputError(f"cannot read a {type(data).__name__}; give {_ACCEPTED}")


def _array(array: np.ndarray, options: ReadOptions) -> Reading | Trajectories:
    if array.ndim == 1 and array.dtype == object and len(array) and np.ndim(array[0]):
        return _sequence(list(array), options)
    if array.ndim == 1 or (array.ndim == 2 and min(array.shape) == 1 < array.size and not options.layout):
        return state_runs([array.ravel()])
    if array.ndim != 2:
        raise InputError(f"the array has the shape {array.shape}; give a square matrix, or a trajectory")
    if options.kind == "trajectory" and not options.columns:
        return state_runs(array)
    if options.layout == "edges" or options.columns:
        is_two_rows = len(array) == 2 < array.shape[1]  # as PyTorch Geometric lists edges
        return _edges(array.T if is_two_rows else array, options)
    if not options.bipartite:
        advice = (
            "set load.layout to edges for a list of edges, or load.kind to trajectory for one in each row"
        )
        require_square(len(array), array.shape[1], advice, NEIGHBOUR_GRAPH)
    return dense_reading(array)


def _sequence(items: Sequence[Any], options: ReadOptions) -> Reading | Trajectories:
    """Tuples are edges and integer arrays are trajectories. Lists are the rows of a matrix if they fit."""
    are_rows = {hasattr(item, "__len__") and not isinstance(item, str | Mapping) for item in items}
    if are_rows == {False}:
        return _array(objects(items), options)
    if are_rows != {True} or any(map(sp.issparse, items)):
        raise InputError(f"the list is empty, or mixes rows with other things; give {_ACCEPTED}")

    lengths = set(map(len, items))
    is_square = lengths == {len(items)}
    if options.kind != "trajectory":
        is_listed = options.layout == "edges" or (not options.layout and isinstance(items[0], tuple))
        if is_listed and (lengths <= {2, 3} or (lengths in ({4}, {5}) and not is_square)):
            return _edges(items, options)
        if not isinstance(items[0], np.ndarray):
            if is_square or lengths in ({2}, {3}):
                return _array(np.array(items), options)
        elif is_square and (items[0].dtype.kind not in "iu" or options.kind or options.layout):
            return _array(np.ma.array(items), options)

    runs = [item if isinstance(item, np.ndarray) else objects(list(item)) for item in items]
    if any(run.size != len(run) for run in runs):
        raise InputError("each trajectory must be one row of states; cluster the frames into states first")
    return state_runs([run.ravel() for run in runs])


def _edges(rows: Any, options: ReadOptions) -> Reading | Trajectories:
    from coarsegrain.io.frames import from_rows

    return from_rows(rows, options)


def _anndata(cells: Any, options: ReadOptions) -> Reading:
    names = list(cells.obsp)
    if not names:
        raise InputError("the AnnData has no graph in `obsp`; build one with scanpy.pp.neighbors")
    key = chosen_key(names, [name for name in names if "distances" not in name], options.key, "obsp entry")
    if not cells.obs_names.is_unique:
        raise InputError("the names of the observations repeat; call obs_names_make_unique() first")
    attributes = {}
    for name, column in cells.obs.items():
        values = np.array(column)
        has_gaps = values.dtype == object and column.isna().any()
        attributes[str(name)] = value_array(values.tolist()) if has_gaps else values
    reading = sparse_reading(sp.csr_array(cells.obsp[key]))
    return replace(
        reading, nodes=objects(cells.obs_names.tolist()), attributes=attributes, facts={"key": key}
    )


def _markov_model(model: Any) -> Reading:
    """A deeptime model of transitions or counts, or a CellRank kernel."""
    is_chain = hasattr(model, "transition_matrix")
    matrix = model.transition_matrix if is_chain else model.count_matrix
    if matrix is None:
        raise InputError("the model has no matrix yet; fit it first")
    reading = sparse_reading(sp.csr_array(matrix))
    counts = getattr(model, "count_model", None) or model
    cells = getattr(model, "adata", None)
    symbols: Any = getattr(counts, "state_symbols", None) if cells is None else cells.obs_names
    is_named = hasattr(symbols, "__len__") and len(symbols) == reading.matrix.shape[0]
    return replace(
        reading,
        nodes=name_array(symbols) if is_named else None,
        kind="transitions" if is_chain else "counts",
        lag=int(getattr(model, "lagtime", None) or 1),
    )
