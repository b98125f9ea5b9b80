"""What each attribute of a graph belongs to, and which labels may be read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

import coarsegrain as cg
from coarsegrain_pyg.pooling import Reduce, pooled

WEIGHTS = ("edge_weight", "weight")
_REBUILT = ("edge_index", "face", "batch", "ptr", "num_nodes", "train_mask", "verdict")
_OF_THE_FULL_GRAPH = re.compile(
    r"""
    index | _idx$ | ^adj(_|$) | _adj$ | _batch$ | _ptr$ | ^assignment$ | ^from_finer$  # numbers of nodes
    | ^face_                                                                           # rows of faces
    | edge_label | ^(val|valid|validation|test|stopping)_                              # held-out labels
    """,
    re.VERBOSE,
)


@dataclass
class Attributes:
    """The attributes that a reduced graph keeps, by what they describe."""

    of_nodes: dict[str, Tensor] = field(default_factory=dict)
    of_edges: dict[str, Tensor] = field(default_factory=dict)
    of_graph: dict[str, Any] = field(default_factory=dict)


def sorted_attributes(data: Data, graphs: int, reductions: Mapping[str, Reduce | None]) -> Attributes:
    """Sort the attributes by PyG's own rules, and leave out those that mean nothing on the groups."""
    found = Attributes()
    for key, value in data.items():
        if key in _REBUILT or _OF_THE_FULL_GRAPH.search(key) or reductions.get(key, "mean") is None:
            continue
        owner = _owner(data, key, value, graphs)
        if owner == "graph":
            if not key.startswith("edge_"):
                found.of_graph[key] = value
            continue
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            value = torch.tensor(value, device=data.edge_index.device)
        if isinstance(value, Tensor):  # text and other objects cannot be reduced
            (found.of_nodes if owner == "nodes" else found.of_edges)[key] = value
    return found


def _owner(data: Data, key: str, value: Any, graphs: int) -> str:
    if not isinstance(value, Tensor | np.ndarray | list | tuple) or not getattr(value, "ndim", 1):
        return "graph"
    # PyG goes by the length, and where that fits both nodes and edges, by the word "edge" in the name.
    if key in WEIGHTS and len(value) == data.num_edges:
        return "edges"
    if key == "x" or data.is_node_attr(key):
        # Where each graph is one node, what has a row for each could describe either, and is best left alone.
        is_trained = key == "y" and training_nodes(data, graphs) is not None
        return "nodes" if data.num_nodes > graphs or key == "x" or is_trained else "graph"
    if key == "y" and len(value) == graphs:
        return "graph"
    return "edges" if data.is_edge_attr(key) else "graph"


def default_reduction(key: str, value: Tensor) -> Reduce:
    if key in WEIGHTS:
        return "sum"
    is_category = not (value.is_floating_point() or value.is_complex()) and value.layout == torch.strided
    return "mode" if is_category and key != "x" else "mean"


def training_nodes(data: Data, graphs: int) -> Tensor | None:
    """(n,) True on the nodes that are marked for training, or None if the graph has no such mark."""
    count, device = data.num_nodes, data.edge_index.device
    if "train_mask" in data:
        mask = torch.as_tensor(data.train_mask, device=device)
        if mask.shape != (count,):
            raise cg.InputError(
                "train_mask must hold one value for each node; if it has several splits, pick one"
            )
        if ((mask != 0) & (mask != 1)).any():
            raise cg.InputError("train_mask must be true or false for each node; give numbers as train_idx")
        return mask.bool()
    key = next((key for key in ("train_idx", "train_index") if key in data), None)
    if key is None:
        return None
    if key == "train_idx" and graphs > 1:
        raise cg.InputError("batching does not offset train_idx; turn it into a train_mask first")
    nodes = torch.as_tensor(data[key], device=device)
    if nodes.dtype == torch.bool and nodes.shape == (count,):
        return nodes
    if nodes.dim() != 1 or nodes.dtype == torch.bool or ((nodes < 0) | (nodes >= count)).any():
        raise cg.InputError(
            f"{key} must list nodes from 0 to {count - 1}; if it has several splits, pick one"
        )
    return torch.zeros(count, dtype=torch.bool, device=device).index_fill(0, nodes.long(), True)


def are_classes(y: Tensor) -> bool:
    return not y.is_floating_point() and y.numel() == len(y)


def readable_labels(y: Tensor, training: Tensor) -> Tensor:
    """(n,) True on the `training` nodes that have a label."""
    rows = y.reshape(len(y), -1)
    return training & ((rows >= 0).all(dim=1) if are_classes(y) else ~rows.isnan().any(dim=1))


def pooled_labels(
    y: Tensor, known: Tensor, assignment: Tensor, reduce: Reduce | None
) -> tuple[Tensor, Tensor]:
    """Each group's label from its `known` nodes alone, or else −1 or NaN; and whether it has one."""
    size, groups = int(assignment.max()) + 1, assignment[known]
    labels = pooled(y[known], groups, size, reduce or ("mode" if are_classes(y) else "mean"))
    labelled = groups.bincount(minlength=size) > 0
    if labels.is_floating_point():
        unknown = torch.nan
    else:
        labels, unknown = labels.to(torch.promote_types(labels.dtype, torch.int8)), -1
    return labels.where(labelled.reshape(-1, *[1] * (labels.dim() - 1)), unknown), labelled
