"""A PyTorch Geometric transform that coarsens graphs, and differentiable pooling between the two sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform

import coarsegrain as cg
from coarsegrain.plugin import find_component
from coarsegrain_pyg import attributes, batches
from coarsegrain_pyg.attributes import Attributes
from coarsegrain_pyg.grouping import Graphs, Level, connected_levels, separate_levels
from coarsegrain_pyg.pooling import REDUCTIONS, Reduce, pool, pool_convolved, pooled, unpool

__all__ = ["Coarsen", "Coarsened", "pool", "unpool"]

_GROUP_NUMBERS = ("assignment", "from_finer")
_HOPS = find_component("geometry", "features")().hops
_LABELLED_WEIGHT = 3.0
"""A training node counts this many times in its group's mean features. True labels show what the linear
classifier missed, which is diluted at 1. At ten times this, a mean is as noisy as its one labelled node."""


class Coarsened(Data):
    """A reduced graph. Its `assignment` gives the group of each original node."""

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        return self.num_nodes if key in _GROUP_NUMBERS else super().__inc__(key, value, *args, **kwargs)


torch.serialization.add_safe_globals([Coarsened])  # so that a dataset with this `pre_transform` loads


class Coarsen(BaseTransform):
    """Reduces a `Data`, or each graph of a `Batch`.

    Args:
        ratio: Groups per node. A falling list gives a list of nested graphs.
        size: The number of groups, or a falling list. A graph with fewer nodes keeps them all.
        use_labels: Whether the groups follow the classes of the training nodes.
        condense: If they do, whether the result is a training set in place of a graph: every group has a
            class and its mean convolved features, and there are no edges between groups. By default it is,
            unless the graph has faces, or edge attributes other than weights.
        connected: Whether every group is connected. By default it is, unless the groups follow classes or the
            settings name a `partition`.
        reductions: For an attribute of the nodes or edges: `mean`, `sum`, `max`, `min`, `mode`, or None to
            drop it.
        settings: Any other keywords of `coarsegrain.coarsen`.
    """

    def __init__(
        self,
        ratio: float | Sequence[float] | None = None,
        size: int | Sequence[int] | None = None,
        use_labels: bool = True,
        *,
        condense: bool | None = None,
        connected: bool | None = None,
        reductions: Mapping[str, Reduce | None] | None = None,
        **settings: Any,
    ) -> None:
        _check_sizes(ratio, size, settings)
        for key, reduce in (reductions or {}).items():
            if reduce is not None and reduce not in REDUCTIONS:
                raise cg.ConfigError(f"reductions: {key} is {reduce!r}; choose from {', '.join(REDUCTIONS)}")
        if connected and "partition" in settings:
            raise cg.ConfigError("connected=True chooses the partition itself; give one of the two")
        self.ratio, self.size, self.use_labels = ratio, size, use_labels
        self.condense, self.connected = condense, connected
        self.reductions, self.settings = reductions, settings

    def __repr__(self) -> str:
        """A dataset compares this with what it stored, to see whether its `pre_transform` has changed."""
        options = {key: value for key, value in vars(self).items() if key != "settings"} | self.settings
        given = [f"{key}={value!r}" for key, value in options.items() if value is not None]
        return f"Coarsen({', '.join(given)})"

    def forward(self, data: Data) -> Data | list[Data]:
        _check_graph(data)
        nodes = batches.nodes_by_graph(data)
        if not nodes.all():
            raise cg.InputError("a graph has no nodes")
        kept = attributes.sorted_attributes(data, len(nodes), self.reductions or {})
        training = attributes.training_nodes(data, len(nodes))
        labels = self._steering_labels(data, kept, training)
        levels = self._levels(Graphs(_links(data), _features(data), labels, nodes.numpy()))

        has_rich_edges = "face" in data or any(key not in attributes.WEIGHTS for key in kept.of_edges)
        condense = labels is not None and (not has_rich_edges if self.condense is None else self.condense)
        several = np.ndim(self.ratio) or np.ndim(self.size)
        results, finer = [], np.arange(data.num_nodes)
        for level in levels:
            numbers = {"assignment": level.groups}
            if several:
                numbers["from_finer"], finer = _between(finer, level.groups), level.groups
            numbers = {
                key: torch.from_numpy(each).to(data.edge_index.device) for key, each in numbers.items()
            }
            reduced = self._condensed if condense else self._quotient
            small, structure = reduced(data, kept, training, level, numbers["assignment"])
            results.append(_assembled(data, small, structure, numbers, level.verdicts))
        return results if several else results[0]

    def _steering_labels(self, data: Data, kept: Attributes, training: Tensor | None) -> np.ndarray | None:
        """(n,) the training nodes' classes and -1 elsewhere, if the groups are to follow them."""
        y, geometry = kept.of_nodes.get("y"), self.settings.get("geometry", "features")
        method = geometry.get("method", "features") if isinstance(geometry, Mapping) else geometry
        if not self.use_labels or y is None or training is None or data.x is None or method != "features":
            return None
        known = attributes.readable_labels(y, training)
        if not (attributes.are_classes(y) and known.any()):
            return None
        return _array(y.flatten().long().where(known, -1))

    def _levels(self, graphs: Graphs) -> list[Level]:
        sizes = None
        if self.ratio is not None:
            sizes = np.rint(np.outer(self.ratio, graphs.nodes)).astype(np.int64).clip(1)
        elif self.size is not None:
            sizes = np.minimum.outer(np.atleast_1d(self.size), graphs.nodes)
        connected = self.connected
        if connected is None:
            connected = graphs.labels is None and "partition" not in self.settings
        if not connected:
            return separate_levels(graphs, sizes, self.settings)
        if sizes is None or "constraints" in self.settings:  # these hold for each graph by itself
            return separate_levels(graphs, sizes, {**self.settings, "partition": "regions"})
        return connected_levels(graphs, sizes, self.settings)

    def _pooled(self, values: Mapping[str, Tensor], groups: Tensor, size: int) -> dict[str, Tensor]:
        chosen = self.reductions or {}
        return {
            key: pooled(value, groups, size, chosen.get(key) or attributes.default_reduction(key, value))
            for key, value in values.items()
        }

    def _quotient(
        self, data: Data, kept: Attributes, training: Tensor | None, level: Level, assignment: Tensor
    ) -> tuple[Attributes, dict[str, Tensor]]:
        """The attributes of the graph of the groups, and its `edge_index` and `face`."""
        size = int(level.groups.max()) + 1
        of_nodes = self._pooled(_without(kept.of_nodes, "y"), assignment, size)
        if "y" in kept.of_nodes:
            y, reduce = kept.of_nodes["y"], (self.reductions or {}).get("y")
            # Without a mark, only the user's word that they are to be reduced makes them training labels.
            readable = (
                torch.full_like(assignment, reduce is not None).bool() if training is None else training
            )
            known = attributes.readable_labels(y, readable)
            of_nodes["y"], labelled = attributes.pooled_labels(y, known, assignment, reduce)
            if training is not None:
                of_nodes["train_mask"] = labelled

        tails, heads = assignment[data.edge_index]
        pairs, merged = (tails * size + heads).unique(return_inverse=True)
        weights = {"edge_weight": _unit_weights(data.num_edges, of_nodes.get("x"), assignment)}
        of_edges = self._pooled(weights | kept.of_edges, merged, len(pairs))
        structure = {"edge_index": torch.stack([pairs // size, pairs % size])}
        if "face" in data:
            structure["face"] = _remaining_faces(assignment[data.face])
        return Attributes(of_nodes, of_edges, kept.of_graph), structure

    def _condensed(
        self, data: Data, kept: Attributes, training: Tensor | None, level: Level, assignment: Tensor
    ) -> tuple[Attributes, dict[str, Tensor]]:
        """The attributes of the training set, and its `edge_index`: a self-loop on each group."""
        size, y = int(level.groups.max()) + 1, kept.of_nodes["y"]
        of_nodes = self._pooled(_without(kept.of_nodes, "x", "y"), assignment, size)
        weights = kept.of_edges.get("edge_weight", _unit_weights(data.num_edges, None, assignment))
        geometry = self.settings.get("geometry")
        hops = geometry.get("hops", _HOPS) if isinstance(geometry, Mapping) else _HOPS
        emphasis = torch.where(attributes.readable_labels(y, training), _LABELLED_WEIGHT, 1.0)
        of_nodes["x"] = pool_convolved(data.x, data.edge_index, weights.flatten(), hops, assignment, emphasis)
        predicted = torch.from_numpy(level.predictions).to(y.device).reshape(y.shape)
        of_nodes["y"], of_nodes["train_mask"] = attributes.pooled_labels(
            predicted, predicted.flatten() >= 0, assignment, "mode"
        )
        names = {"edge_weight"} | (kept.of_edges.keys() & set(attributes.WEIGHTS))
        of_edges = {name: _unit_weights(size, of_nodes["x"], assignment) for name in sorted(names)}
        loops = torch.arange(size, device=assignment.device).repeat(2, 1)
        return Attributes(of_nodes, of_edges, kept.of_graph), {"edge_index": loops}


def _assembled(
    data: Data,
    small: Attributes,
    structure: dict[str, Tensor],
    numbers: dict[str, Tensor],
    verdicts: list[str],
) -> Data:
    """One `Coarsened`, or a batch of them if `data` is one."""
    size, graphs = int(numbers["assignment"].max()) + 1, len(verdicts)
    if data.batch is None:
        values = small.of_graph | small.of_nodes | small.of_edges | structure | numbers
        return Coarsened(**values, num_nodes=size, verdict=verdicts[0])

    owners = data.batch.new_empty(size).scatter_(0, numbers["assignment"], data.batch)
    groups = owners.bincount().tolist()
    parts: dict[str, Any] = {"num_nodes": groups, "verdict": verdicts}
    columns = {}
    for key, value in (structure | numbers).items():
        parts[key], columns[key] = batches.numbers_by_graph(value, owners, graphs)
    parts |= {key: batches.rows_by_graph(value, groups) for key, value in small.of_nodes.items()}
    parts |= {
        key: batches.rows_by_graph(value, columns["edge_index"]) for key, value in small.of_edges.items()
    }
    for key, value in small.of_graph.items():
        if (values := batches.values_by_graph(value, graphs)) is not None:
            parts[key] = values
    batch = Batch.from_data_list(
        [Coarsened(**{key: values[index] for key, values in parts.items()}) for index in range(graphs)]
    )
    for key, value in small.of_graph.items():
        batch[key] = value
    return batch


def _check_sizes(ratio: Any, size: Any, settings: Mapping[str, Any]) -> None:
    if sum(each is not None for each in (ratio, size, settings.get("tolerance"))) > 1:
        raise cg.ConfigError("give only one of ratio, size and tolerance")
    for name, given, kinds, most in (("ratio", ratio, "iuf", 1), ("size", size, "iu", np.inf)):
        if given is None:
            continue
        values = np.atleast_1d(given)
        is_numeric = values.ndim == 1 and len(values) and values.dtype.kind in kinds
        if not (is_numeric and ((values > 0) & (values <= most)).all() and (values[1:] < values[:-1]).all()):
            number = "a number above 0 and at most 1" if name == "ratio" else "a positive whole number"
            raise cg.ConfigError(f"{name} is {given!r}; give {number}, or a falling list of them")


def _check_graph(data: Any) -> None:
    if not isinstance(data, Data) or data.edge_index is None:
        raise cg.InputError(
            "Coarsen takes a homogeneous Data or Batch with an edge_index; "
            "FaceToEdge gives a mesh one, and KNNGraph a point cloud"
        )
    count = data.num_nodes
    for key in ("edge_index", "face"):
        if key in data and ((data[key] < 0) | (data[key] >= count)).any():
            raise cg.InputError(f"{key} names nodes outside 0 to {count - 1}; set num_nodes, or mend it")
    if data.edge_weight is not None and data.edge_weight.numel() != data.num_edges:
        raise cg.InputError(f"edge_weight must hold one number for each of the {data.num_edges:,} edges")


def _between(finer: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The group that each of the `finer` groups lies in."""
    parents = np.empty(finer.max() + 1, np.int64)
    parents[finer] = groups
    if (parents[finer] != groups).any():
        raise cg.ConfigError(
            "with these settings the levels are not nested; give one ratio or size at a time"
        )
    return parents


def _remaining_faces(corners: Tensor) -> Tensor:
    """The faces (k, f) whose corners all differ, once each, sorted by their least corner."""
    ordered = _array(corners.sort(dim=0).values)
    firsts = np.unique(ordered, axis=1, return_index=True)[1]
    firsts = firsts[(np.diff(ordered[:, firsts], axis=0) > 0).all(axis=0)]
    return corners[:, torch.from_numpy(firsts).to(corners.device)]


def _unit_weights(count: int, x: Tensor | None, assignment: Tensor) -> Tensor:
    dtype = x.dtype if x is not None and x.is_floating_point() else None
    return torch.ones(count, dtype=dtype, device=assignment.device)


def _without(values: Mapping[str, Tensor], *keys: str) -> dict[str, Tensor]:
    return {key: value for key, value in values.items() if key not in keys}


def _links(data: Data) -> sp.csr_array:
    weights = np.ones(data.num_edges) if data.edge_weight is None else _array(data.edge_weight).ravel()
    return sp.csr_array((weights, tuple(_array(data.edge_index))), (data.num_nodes, data.num_nodes))


def _features(data: Data) -> np.ndarray | sp.csr_array | None:
    if data.x is None:
        return None
    features = _array(data.x)
    return features if sp.issparse(features) else features.reshape(len(features), -1)


def _array(tensor: Tensor) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        entries = tensor.to_sparse_coo().coalesce()
        return sp.csr_array((_array(entries.values()), tuple(_array(entries.indices()))), tuple(tensor.shape))
    return (tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor).numpy()
