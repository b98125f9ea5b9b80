"""Where a chain starts and where it ends, from the many ways in which users hold sets of states."""

from collections.abc import Mapping, Set
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import require_memory
from coarsegrain._util.plain import plain
from coarsegrain.core.data import Graph
from coarsegrain.io.checks import choices, shown
from coarsegrain.io.names import find_names
from coarsegrain.io.nodes import node_indices, node_labels, node_values
from coarsegrain.io.options import checked_node_values

MOST_TARGETS = 1000
"""Each target costs a solve and a dense column of fates. Far more are likely a column of names, given by
mistake."""


def _checked_states(spec: Any) -> Any:
    if isinstance(spec, str | int | np.integer) and not isinstance(spec, bool):
        return plain(spec)
    try:
        return checked_node_values(sorted(spec, key=str) if isinstance(spec, Set) else spec)
    except ValueError:
        raise ValueError(
            "give a state, a list of states, a node attribute, or a value for each state"
        ) from None


def _checked_targets(spec: Any) -> Any:
    if isinstance(spec, Mapping):
        return {str(name): _checked_states(states) for name, states in spec.items()}
    series, spec = spec, _checked_states(spec)
    if not isinstance(spec, dict):
        return spec
    sets: dict[str, list[Any]] = {}
    for node, target in series.dropna().items():  # a pandas Series, which holds each node's target
        if target is not False and target not in ("", -1):
            sets.setdefault(str(series.name or "target") if target is True else str(target), []).append(node)
    return sets


def _checked_observables(spec: Any) -> Any:
    if isinstance(spec, Mapping):
        return {str(name): checked_node_values(values) for name, values in spec.items()}
    if hasattr(spec, "columns"):  # a pandas DataFrame
        return _checked_observables({name: spec[name] for name in spec.columns})
    is_list = isinstance(spec, list | tuple) and not any(isinstance(each, Real | np.bool_) for each in spec)
    named = {}
    for place, values in enumerate(spec if is_list else [spec]):
        name = values if isinstance(values, str) else getattr(values, "name", None)
        is_new = isinstance(name, str) and name not in named
        named[name if is_new else f"observable {place + 1}"] = values
    return _checked_observables(named)


_WRITTEN = (
    PlainSerializer(plain, when_used="json"),
    WithJsonSchema({"type": ["string", "integer", "array", "object"]}),
)
States = Annotated[Any, PlainValidator(_checked_states), *_WRITTEN]
"""A state, a list of states, a node attribute, a mapping from state to weight, or a weight for each state."""
Targets = Annotated[Any, PlainValidator(_checked_targets), *_WRITTEN]
"""A mapping from name to `States`; attributes or states, one to a target; or each state's target."""
Observables = Annotated[Any, PlainValidator(_checked_observables), *_WRITTEN]
"""Node attributes or arrays with a value for each state: one, a list, or a mapping from name."""


def observable_values(graph: Graph, spec: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """For each of the `Observables`, (n,) finite numbers. True and false count as 1 and 0."""
    found = {}
    for name, each in spec.items():
        try:
            found[name] = node_values(graph, _as_truths(node_values(graph, each)), numeric=True)
        except InputError as fault:
            raise InputError(f"{shown(name)}: {fault}") from None
    return found


def state_weights(graph: Graph, spec: Any) -> np.ndarray:
    """(n,) non-negative and not all 0, from `States`. A listed state weighs 1."""
    weights = np.zeros(graph.size)
    if isinstance(spec, Mapping):
        node_indices(graph, spec)  # refuses a name that is no state
    if isinstance(spec, Mapping) or _has_one_for_each(graph, spec):
        labels, values = _labels(graph, spec)
        try:
            weights = np.r_[values.astype(float), 0][labels]
        except (TypeError, ValueError):
            raise InputError(
                f"its values are {choices(values[:6], 5)}; give weights, or true and false"
            ) from None
    elif isinstance(spec, str) and graph.attributes and find_names(graph.nodes, [spec])[0] < 0:
        raise InputError(
            f"{shown(spec)} is no state or attribute; the attributes are {choices(graph.attributes)}"
        )
    elif isinstance(spec, list) and any(isinstance(each, bool) for each in spec):
        raise InputError(f"there are {len(spec):,} values for {graph.size:,} states; give one for each")
    elif spec != []:
        weights[node_indices(graph, spec if isinstance(spec, list) else [spec])] = 1
    if (wrong := (weights < 0) | np.isinf(weights)).any():
        raise InputError(f"state {shown(graph.nodes[wrong.argmax()])} has the weight {weights[wrong][0]:g}")
    if not weights.any():
        raise InputError("it holds no state")
    return weights


def target_sets(graph: Graph, spec: Any) -> dict[str, np.ndarray]:
    """For each of the `Targets`, (n,) True on its states. No state is in two."""
    if _has_one_for_each(graph, spec):
        sets = _categories(graph, spec)
    else:
        if not isinstance(spec, Mapping):
            spec = {str(each): each for each in (spec if isinstance(spec, list) else [spec])}
        require_few(graph, len(spec))
        sets = {name: _members(graph, name, states) for name, states in spec.items()}
    if not sets:
        raise InputError("no state is in a target")
    if (claims := sum(sets.values(), np.zeros(graph.size))).max() > 1:
        first, second, *_ = (shown(name) for name, marks in sets.items() if marks[claims.argmax()])
        raise InputError(f"state {shown(graph.nodes[claims.argmax()])} is in both {first} and {second}")
    return sets


def is_automatic(graph: Graph, spec: Any) -> bool:
    """Whether the `Targets` are to be found. An attribute or a state that is called auto comes first."""
    is_auto = isinstance(spec, str) and spec == "auto"
    return is_auto and spec not in graph.attributes and find_names(graph.nodes, [spec])[0] < 0


def _labels(graph: Graph, spec: Any) -> tuple[np.ndarray, np.ndarray]:
    """(n,) each state's place among the distinct values, or −1 for none, and those values."""
    labels, values = node_labels(graph, spec, partial=True)
    truths = _as_truths(values)
    if truths is values:
        return labels, values
    distinct, places = np.unique(truths, return_inverse=True)
    return np.r_[places, -1][labels], distinct


def _as_truths(values: np.ndarray) -> np.ndarray:
    """Booleans for text that says only true or false, as a table's column does; any other values as they
    are."""
    if values.dtype.kind not in "OU":
        return values
    words = np.char.lower(np.char.strip(values.astype(str)))
    return words == "true" if np.isin(words, ["true", "false"]).all() else values


def _members(graph: Graph, name: str, states: Any) -> np.ndarray:
    try:
        return state_weights(graph, states) > 0
    except InputError as fault:
        raise InputError(f"target {shown(name)}: {fault}") from None


def _has_one_for_each(graph: Graph, spec: Any) -> bool:
    """Whether it is an attribute, or a list with a value for each state and not the names of all states."""
    if isinstance(spec, str):
        return spec in graph.attributes
    if not isinstance(spec, list) or len(spec) != graph.size:
        return False
    return any(isinstance(each, bool | float) for each in spec) or set(spec) != set(graph.nodes.tolist())


def _categories(graph: Graph, spec: Any) -> dict[str, np.ndarray]:
    """A set for each value but the blank ones and −1. True and false, or 1 and 0 alone, make one set."""
    labels, values = _labels(graph, spec)
    if values.tolist() == [False, True] and labels.min() == 0:
        return {spec if isinstance(spec, str) else "target": labels == 1}
    require_few(graph, len(values))
    return {str(value): labels == label for label, value in enumerate(values.tolist()) if value is not False}


def require_few(graph: Graph, count: int) -> None:
    if count > MOST_TARGETS:
        raise InputError(f"{count:,} targets are more than {MOST_TARGETS:,}; put their states in fewer sets")
    require_memory(48.0 * graph.size * count, f"finding the fates for {count:,} targets", "name fewer")
