"""Data that is already in memory. Other libraries' objects are known by what they offer, not imported."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.errors import InputError
from coarsegrain.core.journal import note
from coarsegrain.io.names import name_array, objects, value_array
from coarsegrain.io.options import Load
from coarsegrain.io.reading import (
    Reading,
    Trajectories,
    choices,
    from_edges,
    require_nodes,
    require_square,
    shown,
)

_ACCEPTED = (
    "a path, a SciPy sparse or NumPy array, a list of trajectories, a networkx or igraph graph, "
    "a DataFrame, an AnnData object or a deeptime model"
)


def interpreted(data: Any, options: Load) -> Reading | Trajectories:
    if isinstance(data, Reading | Trajectories):
        return data
    if sp.issparse(data):
        return _sparse(data)
    if hasattr(data, "is_multigraph"):
        return _networkx(data, options)
    if hasattr(data, "get_edgelist"):
        return _igraph(data, options)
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


def chosen_key(names: Sequence[str], likely: Sequence[str], key: str | None, what: str) -> str:
    """`key` among `names`, or else the only likely one."""
    if key is not None:
        if key not in names:
            raise InputError(f"there is no {what} {shown(key)}; set load.key to one of {choices(names)}")
        return key
    if not names:
        raise InputError(f"the input holds no {what}; check the step that made it")
    if len(likely) != 1 and len(names) != 1:
        raise InputError(
            f"it is not clear which {what} to read; set load.key to one of {choices(likely or names)}"
        )
    key = (likely or names)[0]
    if len(names) > 1:
        note(f"Of {choices(names)}, the {what} {shown(key)} was read; load.key chooses another.")
    return key


def weight_attribute(names: Sequence[str], options: Load) -> str | None:
    """The edge attribute that holds the weights."""
    if options.key is not None:
        return chosen_key(names, names, options.key, "edge attribute")
    usual = [name for word in ("weight", "value") for name in names if str(name).lower() == word]
    return usual[0] if usual else None


def edge_weights(values: Sequence[Any], place: Any) -> np.ndarray:
    """An edge without a weight weighs 1."""
    weights = np.ones(len(values), complex if complex in set(map(type, values)) else float)
    for index, value in enumerate(values):
        try:
            if value is not None:
                weights[index] = value
        except (TypeError, ValueError, OverflowError):
            cause = "is empty" if value == "" else f"{shown(value)} is not a number"
            raise InputError(f"{place(index)}: the weight {cause}; correct it") from None
    return weights


def node_attributes(rows: Sequence[Mapping[Any, Any]]) -> dict[str, np.ndarray]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {str(name): value_array([row.get(name) for row in rows]) for name in names}


def with_facts(reading: Any, **facts: Any) -> Any:
    return replace(reading, facts={**reading.facts, **facts})


def _sparse(matrix: Any) -> Reading:
    if matrix.ndim != 2:
        raise InputError(f"the sparse array has the shape {matrix.shape}; give a square matrix")
    require_square(*matrix.shape)
    require_nodes(matrix.shape[0])
    return Reading(matrix, weighted=matrix.dtype != bool, facts={"format": "array"})


def _array(array: np.ndarray, options: Load) -> Reading | Trajectories:
    if array.ndim == 1 and array.dtype == object and len(array) and np.ndim(array[0]):
        return _sequence(list(array), options)
    if array.ndim == 1 or (array.ndim == 2 and min(array.shape) == 1 < array.size and not options.layout):
        return Trajectories([_states(array.ravel())], {"format": "array"})
    if array.ndim != 2:
        raise InputError(f"the array has the shape {array.shape}; give a square matrix, or a trajectory")
    if options.kind == "trajectory" and not options.columns:
        return Trajectories([_states(run) for run in array], {"format": "array"})
    if options.layout == "edges" or options.columns:
        # PyTorch Geometric lists edges as two rows.
        return _rows(list(array if len(array) == 2 < array.shape[1] else array.T), options)
    rows, columns = array.shape
    require_square(
        rows,
        columns,
        "set load.layout to edges for a list of edges, or load.kind to trajectory for one in each row",
    )
    if array.dtype.kind not in "biufc" or array.dtype == np.float16:
        try:
            array = array.astype(float)
        except (TypeError, ValueError):
            raise InputError(f"the matrix holds values of the type {array.dtype}; give numbers") from None
    return _sparse(sp.csr_array(array.astype(array.dtype.newbyteorder("="), copy=False)))


def _states(run: np.ndarray) -> np.ndarray:
    if run.dtype.kind in "iuU":
        return run
    if run.dtype.kind == "S":
        return np.char.decode(run, errors="replace")
    if run.dtype.kind == "O":
        absent = [state is None or state != state for state in run]
        if any(absent):
            raise InputError(f"frame {absent.index(True)} has no state; cut the trajectory there")
        return (
            _states(run.astype(float)) if all(isinstance(state, float) for state in run) else name_array(run)
        )
    if run.dtype.kind not in "bf":
        raise InputError(f"a trajectory holds states, not values of the type {run.dtype}; number the states")
    if run.dtype.kind == "f" and not (whole := (np.abs(run) < 2.0**53) & (run == np.rint(run))).all():
        raise InputError(
            f"one row of numbers is read as a trajectory, but frame {whole.argmin()} is "
            f"{run[whole.argmin()]}; "
            "cluster the frames into numbered states first"
        )
    return run.astype(np.int64)


def _sequence(items: Sequence[Any], options: Load) -> Reading | Trajectories:
    """Tuples are edges and integer arrays are trajectories. Lists are the rows of a matrix if they fit."""
    if not len(items):
        raise InputError(f"the list is empty; give {_ACCEPTED}")
    if not any(hasattr(item, "__len__") and not isinstance(item, str) for item in items):
        return _array(objects(items), options)
    if not all(
        hasattr(item, "__len__") and not isinstance(item, str | Mapping) and not sp.issparse(item)
        for item in items
    ):
        raise InputError(f"the list mixes rows with other things; give {_ACCEPTED}")
    lengths = set(map(len, items))
    if options.kind != "trajectory":
        is_listed = options.layout == "edges" or (not options.layout and isinstance(items[0], tuple))
        if is_listed and lengths in ({2}, {3}):
            return _rows([objects(column) for column in zip(*items, strict=True)], options)
        is_run = isinstance(items[0], np.ndarray) and items[0].dtype.kind in "iu" and not options.kind
        if lengths == {len(items)} and (options.layout or not is_run):
            return _array(np.array(items), options)
        if not isinstance(items[0], np.ndarray) and len(lengths) == 1 and max(lengths) <= 3:
            return _array(np.array(items), options)
    runs = [item if isinstance(item, np.ndarray) else objects(list(item)) for item in items]
    if any(run.size != len(run) for run in runs):
        raise InputError("each trajectory must be one row of states; cluster the frames into states first")
    return Trajectories([_states(run.ravel()) for run in runs], {"format": "array"})


def _rows(columns: list[np.ndarray], options: Load) -> Reading | Trajectories:
    import pandas as pd

    from coarsegrain.io.layout import understood
    from coarsegrain.io.table import frame_table

    table = replace(frame_table(pd.DataFrame(dict(enumerate(columns))).infer_objects()), header=None)
    return with_facts(understood(table, options.model_copy(update={"layout": "edges"})), format="array")


def _frame(frame: Any, options: Load) -> Reading | Trajectories:
    from coarsegrain.io.columns import holds_numbers
    from coarsegrain.io.headers import end_columns
    from coarsegrain.io.layout import understood
    from coarsegrain.io.table import frame_table

    heads, labels = list(map(str, frame.columns)), list(map(str, frame.index[: frame.shape[1] + 1]))
    is_open = not (options.columns or options.layout == "edges" or options.kind == "trajectory")
    is_unnamed = heads == list(map(str, range(len(heads)))) and not options.columns
    is_short = is_unnamed and len(heads) <= 3 and not options.layout
    if is_open and not is_short and len(set(labels)) == len(labels) and sorted(labels) == sorted(heads):
        position = {head: index for index, head in enumerate(heads)}
        values = frame.iloc[:, [position[label] for label in labels]].to_numpy()
        return replace(with_facts(_array(values, options), format="DataFrame"), nodes=name_array(frame.index))
    if frame.index.nlevels == 2 and not end_columns(heads):
        frame, is_unnamed = frame.reset_index(allow_duplicates=True), False
    table = frame_table(frame)
    is_labelled = frame.index.dtype.kind == "O" and len(heads) > 1 and not end_columns(heads)
    if is_open and is_labelled and all(map(holds_numbers, table.columns)):
        require_square(len(frame), len(heads), "set load.columns if it lists edges")
        raise InputError("the rows and the columns have different labels; make them the same")
    return with_facts(
        understood(replace(table, header=None) if is_unnamed else table, options), format="DataFrame"
    )


def _graph(
    pairs: Any, values: Sequence[Any] | None, nodes: np.ndarray, directed: bool, **said: Any
) -> Reading:
    """Parallel edges of an undirected graph add up, whichever way round they are stored."""
    ends = np.array(pairs, np.int32).reshape(-1, 2)
    ends = ends if directed else np.sort(ends, axis=1)
    weights = (
        None
        if values is None
        else edge_weights(values, lambda edge: " -> ".join(map(str, nodes[ends[edge]])))
    )
    return from_edges(ends[:, 0], ends[:, 1], weights, nodes, directed=directed, **said)


def _networkx(graph: Any, options: Load) -> Reading:
    position = {node: index for index, node in enumerate(graph)}
    edges = list(graph.edges(data=True))
    key = weight_attribute(list(dict.fromkeys(name for edge in edges for name in edge[2])), options)
    return _graph(
        [(position[source], position[target]) for source, target, _ in edges],
        None if key is None else [edge[2].get(key) for edge in edges],
        name_array(position),
        graph.is_directed(),
        attributes=node_attributes([about for _, about in graph.nodes(data=True)]),
        facts={"format": "networkx", "key": key},
    )


def _igraph(graph: Any, options: Load) -> Reading:
    key = weight_attribute(graph.es.attributes(), options)
    attributes = {name: value_array(graph.vs[name]) for name in graph.vs.attributes()}
    names: list[Any] = next((graph.vs[name] for name in ("name", "_nx_name") if name in attributes), [])
    is_named = len(set(names) - {None}) == graph.vcount()
    return _graph(
        graph.get_edgelist(),
        None if key is None else graph.es[key],
        name_array(names) if is_named else np.arange(graph.vcount()),
        graph.is_directed(),
        attributes=attributes,
        facts={"format": "igraph", "key": key},
    )


def _anndata(cells: Any, options: Load) -> Reading:
    names = list(cells.obsp)
    key = chosen_key(
        names, [name for name in names if not name.endswith("distances")], options.key, "obsp entry"
    )
    matrix = cells.obsp[key]
    if not cells.obs_names.is_unique:
        raise InputError("the names of the observations repeat; call obs_names_make_unique() first")
    return replace(
        _sparse(matrix if sp.issparse(matrix) else sp.csr_array(np.asarray(matrix))),
        nodes=objects(cells.obs_names.tolist()),
        attributes={str(name): np.array(column) for name, column in cells.obs.items()},
        facts={"format": "AnnData", "key": key},
    )


def _markov_model(model: Any) -> Reading:
    """A deeptime model of transitions or counts, or a CellRank kernel."""
    is_chain = hasattr(model, "transition_matrix")
    matrix = model.transition_matrix if is_chain else model.count_matrix
    if matrix is None:
        raise InputError("the model has no matrix yet; fit it first")
    reading = _sparse(sp.csr_array(matrix))
    symbols = getattr(getattr(model, "count_model", None) or model, "state_symbols", None)
    symbols = getattr(getattr(model, "adata", None), "obs_names", symbols)
    is_named = hasattr(symbols, "__len__") and len(symbols) == reading.matrix.shape[0]  # type: ignore[arg-type]
    return replace(
        reading,
        nodes=name_array(symbols) if is_named else None,  # type: ignore[arg-type]
        kind="transitions" if is_chain else "counts",
        lag=int(getattr(model, "lagtime", None) or 1),
        facts={"format": type(model).__name__},
    )
