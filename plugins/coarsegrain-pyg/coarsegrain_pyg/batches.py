"""A batch is reduced as one graph, and only then cut into its graphs again."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

import coarsegrain as cg


def nodes_by_graph(data: Data) -> Tensor:
    """The number of nodes in each graph. It also reads batches that were made by hand."""
    if data.batch is None:
        return torch.tensor([data.num_nodes])
    tails, heads = data.batch[data.edge_index]
    if (data.batch.diff() < 0).any() or (tails != heads).any():
        raise cg.InputError("a batch must list its graphs one after another, with no edge between two")
    return data.batch.bincount(minlength=getattr(data, "num_graphs", 0)).cpu()


def rows_by_graph(value: Tensor, counts: list[int]) -> Sequence[Tensor]:
    if value.layout == torch.strided:
        return value.split(counts)
    entries, start, parts = value.to_sparse_coo(), 0, []
    for count in counts:
        parts.append(entries.narrow_copy(0, start, count))
        start += count
    return parts


def numbers_by_graph(numbers: Tensor, owners: Tensor, graphs: int) -> tuple[Sequence[Tensor], list[int]]:
    """Node numbers (..., k), sorted by graph, as each graph's own; and how many columns each graph has.

    `owners` is the graph of each node.
    """
    column_owners = owners[numbers if numbers.dim() == 1 else numbers[0]]
    firsts = torch.searchsorted(owners, torch.arange(graphs, device=owners.device))
    counts = column_owners.bincount(minlength=graphs).tolist()
    return (numbers - firsts[column_owners]).split(counts, dim=-1), counts


def values_by_graph(value: Any, graphs: int) -> Sequence[Any] | None:
    """Each graph's part of an attribute of whole graphs, if they all have equally much of it."""
    if isinstance(value, list) and len(value) == graphs:
        return value
    if isinstance(value, Tensor) and value.dim() and len(value) % graphs == 0:
        return value.tensor_split(graphs)
    return None
