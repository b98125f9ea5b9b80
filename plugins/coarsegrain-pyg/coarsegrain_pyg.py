"""A PyTorch Geometric transform that coarsens graphs, and differentiable pooling between the two sizes."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import BaseTransform
from torch_geometric.utils import coalesce, scatter

import coarsegrain as cg

__all__ = ["Coarsen", "Coarsened", "pool", "unpool"]

_EDGE_VALUES = ("edge_weight", "edge_attr")
_REBUILT = ("edge_index", "batch", "ptr", "num_nodes", "assignment")


def pool(x: Tensor, assignment: Tensor, reduce: Literal["mean", "sum", "max", "min"] = "mean") -> Tensor:
    """From a row for each node, (n, ...), to a row for each group, (m, ...)."""
    if x.shape[:1] != assignment.shape:
        raise cg.InputError(
            f"expected {len(assignment):,} rows, one for each node, and got shape {tuple(x.shape)}"
        )
    if reduce == "mean" and not (x.is_floating_point() or x.is_complex()):
        x = x.to(torch.get_default_dtype())
    # Sums in half precision stop growing after a few hundred terms.
    wide = x.float() if x.dtype in (torch.float16, torch.bfloat16) else x
    assignment = assignment.to(x.device)
    if x.layout == torch.strided:
        return scatter(wide, assignment, dim=0, reduce=reduce).to(x.dtype)
    if reduce not in ("mean", "sum"):
        raise cg.InputError(f"a sparse tensor is pooled by mean or sum, not {reduce}")
    sizes, entries = assignment.bincount(), wide.to_sparse_coo().coalesce()
    groups, columns = assignment[entries.indices()[0]], entries.indices()[1]
    values = entries.values() / sizes[groups] if reduce == "mean" else entries.values()
    pooled = torch.sparse_coo_tensor(
        torch.stack([groups, columns]), values, (len(sizes), x.size(1)), check_invariants=False
    )
    return pooled.coalesce().to(x.dtype).to_sparse(layout=x.layout)


def unpool(x: Tensor, assignment: Tensor) -> Tensor:
    """From a row for each group, (m, ...), to its copy for each node, (n, ...)."""
    if len(x) != (size := int(assignment.max()) + 1):
        raise cg.InputError(f"expected {size:,} rows, one for each group, and got shape {tuple(x.shape)}")
    return x.index_select(0, assignment.to(x.device))


class Coarsened(Data):
    """A reduced graph. Its `assignment` gives the group of each original node."""

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        return self.num_nodes if key == "assignment" else super().__inc__(key, value, *args, **kwargs)


torch.serialization.add_safe_globals([Coarsened])  # so that a dataset with this `pre_transform` loads


class Coarsen(BaseTransform):
    """Reduces a `Data`, or each graph of a `Batch`.

    Args:
        ratio: Groups per node.
        size: The number of groups. A graph with fewer nodes keeps them all.
        use_labels: Whether the groups follow the classes `y[train_mask]`.
        settings: Any other keywords of `coarsegrain.coarsen`.
    """

    def __init__(
        self, ratio: float | None = None, size: int | None = None, use_labels: bool = True, **settings: Any
    ) -> None:
        if np.ndim(ratio) or np.ndim(size):
            raise cg.ConfigError("a transform gives one graph, so give one size or ratio")
        self.ratio, self.size, self.use_labels, self.settings = ratio, size, use_labels, settings

    def __repr__(self) -> str:
        """A dataset compares this with what it stored, to see whether its `pre_transform` has changed."""
        options = {"ratio": self.ratio, "size": self.size, "use_labels": self.use_labels, **self.settings}
        return (
            f"Coarsen({', '.join(f'{key}={value!r}' for key, value in options.items() if value is not None)})"
        )

    def forward(self, data: Data) -> Data:
        if not isinstance(data, Data) or data.edge_index is None:
            raise cg.InputError("Coarsen takes a homogeneous Data or Batch with an edge_index")
        if "train_mask" in data and data.train_mask.shape != (data.num_nodes,):
            raise cg.InputError(
                "train_mask must hold one value for each node; if it has several splits, pick one"
            )
        of_nodes = {key for key, value in data.items() if _is_of_nodes(data, key, value)}
        if data.batch is None:
            return self._reduced(data, of_nodes)
        return Batch.from_data_list([self._reduced(graph, of_nodes) for graph in _graphs(data, of_nodes)])

    def _reduced(self, data: Data, of_nodes: set[str]) -> Coarsened:
        groups = self._groups(data, "y" in of_nodes)
        assignment = torch.from_numpy(groups).to(data.edge_index.device)
        small = Coarsened(assignment=assignment, num_nodes=int(groups.max()) + 1)
        for key, value in data.items():
            if key not in of_nodes and key not in _REBUILT and not key.startswith("edge_"):
                small[key] = value
            elif key in of_nodes and key != "y" and (key == "x" or value.is_floating_point()):
                small[key] = pool(value, assignment)
        if "y" in of_nodes:
            small.y, small.train_mask = _pooled_labels(data, assignment)
        edges = {key: data[key] for key in _EDGE_VALUES if key in data}
        if "edge_weight" not in edges:
            dtype = small.x.dtype if "x" in small else None
            edges["edge_weight"] = torch.ones(data.num_edges, dtype=dtype, device=assignment.device)
        wide = [
            each.double() if each.is_floating_point() and each.element_size() < 4 else each
            for each in edges.values()
        ]
        small.edge_index, totals = coalesce(assignment[data.edge_index], wide, small.num_nodes)
        for (key, before), total in zip(edges.items(), totals, strict=True):
            small[key] = total.to(before.dtype)
        return small

    def _groups(self, data: Data, has_labels: bool) -> np.ndarray:
        count, ends = data.num_nodes, _array(data.edge_index)
        if not count:
            raise cg.InputError("the graph has no nodes")
        if ends.size and not 0 <= ends.min() <= ends.max() < count:
            raise cg.InputError(f"edge_index names nodes outside 0 to {count - 1}; set num_nodes, or mend it")
        weights = np.ones(ends.shape[1]) if data.edge_weight is None else _array(data.edge_weight).ravel()
        settings = {**self.settings, "load": {"kind": "graph", **self.settings.get("load", {})}}
        if data.x is not None:
            features = _array(data.x)
            settings["load"]["features"] = features if sp.issparse(features) else features.reshape(count, -1)
            geometry = settings.get("geometry", "features")
            geometry = (
                {"method": "features", **geometry} if isinstance(geometry, Mapping) else {"method": geometry}
            )
            steers = self.use_labels and has_labels and "train_mask" in data and _are_classes(data.y)
            if steers and geometry["method"] == "features" and (known := _known(data)).any():
                settings["geometry"] = {
                    "labels": _array(data.y.flatten().long().where(known, -1)),
                    **geometry,
                }
        size = self.size and min(self.size, count)
        links = sp.coo_array((weights, tuple(ends)), (count, count))
        return cg.coarsen(links, ratio=self.ratio, size=size, **{"evaluate": [], **settings}).labels


def _is_of_nodes(data: Data, key: str, value: Any) -> bool:
    is_tall = isinstance(value, Tensor) and value.shape[:1] == (data.num_nodes,)
    return is_tall and key not in _REBUILT and not key.startswith("edge_")


def _graphs(batch: Data, of_nodes: set[str]) -> Iterator[Data]:
    """Unlike `to_data_list`, this sees attributes that were set after batching, and batches made by hand."""
    owners, edge_owners = batch.batch, batch.batch[batch.edge_index]
    if (owners.diff() < 0).any() or (edge_owners[0] != edge_owners[1]).any():
        raise cg.InputError("a batch must list its graphs one after another, with no edge between two")
    sizes = owners.bincount().tolist()
    edges = edge_owners[0].argsort(stable=True).split(edge_owners[0].bincount(minlength=len(sizes)).tolist())
    start = 0
    for index, (size, own) in enumerate(zip(sizes, edges, strict=True)):
        graph = Data(edge_index=batch.edge_index[:, own] - start, num_nodes=size)
        for key, value in batch.items():
            if key in of_nodes:
                is_dense = value.layout == torch.strided
                graph[key] = (
                    value[start : start + size]
                    if is_dense
                    else value.to_sparse_coo().narrow_copy(0, start, size)
                )
            elif key in _EDGE_VALUES:
                graph[key] = value[own]
            elif key in _REBUILT or key.startswith("edge_"):
                continue
            elif isinstance(value, list) and len(value) == len(sizes):
                graph[key] = value[index]
            elif isinstance(value, Tensor) and value.dim() and len(value) % len(sizes) == 0:
                rows = len(value) // len(sizes)
                graph[key] = value[index * rows : (index + 1) * rows]
        start += size
        yield graph


def _are_classes(y: Tensor) -> bool:
    return not y.is_floating_point() and y.numel() == len(y)


def _known(data: Data) -> Tensor:
    """(n,) the nodes whose labels may be trained on."""
    y = data.y.reshape(data.num_nodes, -1)
    known = (y >= 0).all(dim=1) if _are_classes(data.y) else ~y.isnan().any(dim=1)
    if "train_mask" in data:
        return known & data.train_mask.bool()
    for key in {"val_mask", "test_mask"} & set(data.keys()):
        known &= ~data[key].reshape(data.num_nodes, -1).bool().any(dim=1)
    return known


def _pooled_labels(data: Data, assignment: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's label from its training nodes alone, and whether it has any."""
    known, size = _known(data), int(assignment.max()) + 1
    y, groups = data.y[known], assignment[known]
    labelled = groups.bincount(minlength=size) > 0
    if not _are_classes(data.y):
        return scatter(y if y.is_floating_point() else y.float(), groups, 0, size, "mean"), labelled
    majority = torch.full((size,), -1, dtype=torch.promote_types(y.dtype, torch.int8), device=y.device)
    if len(y):
        votes = sp.csr_array((np.ones(len(y)), (_array(groups), _array(y.flatten().long()))))
        winners = torch.from_numpy(votes.argmax(axis=1)).to(majority)
        majority[labelled] = winners[labelled[: len(winners)]]
    return majority.reshape(size, *y.shape[1:]), labelled


def _array(tensor: Tensor) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        entries = tensor.to_sparse_coo().coalesce()
        return sp.csr_array((_array(entries.values()), tuple(_array(entries.indices()))), tuple(tensor.shape))
    return (tensor.float() if tensor.dtype in (torch.float16, torch.bfloat16) else tensor).numpy()
