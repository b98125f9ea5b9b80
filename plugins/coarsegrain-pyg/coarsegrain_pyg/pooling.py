"""Between a row for each node and a row for each group. Gradients pass through both ways."""

from typing import Literal, get_args

import torch
from torch import Tensor
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import scatter

import coarsegrain as cg

Reduce = Literal["mean", "sum", "max", "min", "mode"]
REDUCTIONS = get_args(Reduce)


def pool(x: Tensor, assignment: Tensor, reduce: Reduce = "mean") -> Tensor:
    """From a row for each node, (n, ...), to a row for each group, (m, ...).

    `mode` is the most frequent value of each column, and the least of those that tie.
    """
    if x.shape[:1] != assignment.shape:
        raise cg.InputError(
            f"expected {len(assignment):,} rows, one for each node, and got shape {tuple(x.shape)}"
        )
    return pooled(x, assignment, int(assignment.max()) + 1 if len(assignment) else 0, reduce)


def unpool(x: Tensor, assignment: Tensor) -> Tensor:
    """From a row for each group, (m, ...), to its copy for each node, (n, ...)."""
    size = int(assignment.max()) + 1
    if len(x) != size:
        raise cg.InputError(f"expected {size:,} rows, one for each group, and got shape {tuple(x.shape)}")
    return x.index_select(0, assignment.to(x.device))


def pooled(x: Tensor, groups: Tensor, size: int, reduce: Reduce) -> Tensor:
    """`pool` into `size` groups, of which some may be empty. Those get zeros."""
    groups = groups.to(x.device)
    if reduce == "mean":
        x = _floating(x)
    elif reduce == "sum" and x.dtype == torch.bool:
        x = x.long()
    if x.layout != torch.strided:
        return _sparse_pooled(_widened(x), groups, size, reduce).to(x.dtype).to_sparse(layout=x.layout)
    if reduce == "mode":
        return _modes(x, groups, size)
    return scatter(_widened(x), groups, 0, size, reduce).to(x.dtype)


def pool_convolved(
    x: Tensor, edge_index: Tensor, edge_weight: Tensor, hops: int, assignment: Tensor, node_weight: Tensor
) -> Tensor:
    """Each group's weighted mean of Â^hops x, which is what a GCN of that depth reads of its nodes."""
    x, count = _floating(x), len(x)
    rows = _widened(x).reshape(count, -1) if x.layout == torch.strided else _widened(x).to_sparse_coo()
    (sources, targets), weights = gcn_norm(edge_index, edge_weight.abs().to(rows.dtype), count)
    step = _sparse(targets, sources, weights, (count, count))
    totals = assignment.bincount(node_weight.to(rows.dtype))
    nodes = torch.arange(count, device=assignment.device)
    averaging = _sparse(assignment, nodes, node_weight / totals[assignment], (len(totals), count))
    for matrix in [step] * hops + [averaging]:
        rows = torch.sparse.mm(matrix, rows)
    if x.layout == torch.strided:
        return rows.reshape(-1, *x.shape[1:]).to(x.dtype)
    return rows.to(x.dtype).to_sparse(layout=x.layout)


def _sparse(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Tensor:
    """Repeated entries add up."""
    places = torch.stack([rows, columns])
    return torch.sparse_coo_tensor(places, values, shape, check_invariants=False).coalesce()


def _floating(x: Tensor) -> Tensor:
    return x if x.is_floating_point() or x.is_complex() else x.to(torch.get_default_dtype())


def _widened(x: Tensor) -> Tensor:
    """Sums in half precision stop growing after a few hundred terms."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _sparse_pooled(x: Tensor, groups: Tensor, size: int, reduce: Reduce) -> Tensor:
    if reduce not in ("mean", "sum"):
        raise cg.InputError(f"a sparse tensor is pooled by mean or sum, not {reduce}")
    entries = x.to_sparse_coo().coalesce()
    rows, columns = groups[entries.indices()[0]], entries.indices()[1]
    values = entries.values() / groups.bincount()[rows] if reduce == "mean" else entries.values()
    return _sparse(rows, columns, values, (size, x.size(1)))


def _modes(x: Tensor, groups: Tensor, size: int) -> Tensor:
    if not x.numel():
        return x.new_zeros(size, *x.shape[1:])
    values, ranks = x.detach().reshape(len(x), -1).unique(return_inverse=True)
    width, kinds = ranks.size(1), len(values)
    cells = groups[:, None] * width + torch.arange(width, device=x.device)
    pairs, counts = (cells * kinds + ranks).unique(return_counts=True)
    # One number orders the candidates of a cell: by their count, and then by the lesser value.
    merits = counts * kinds + (kinds - 1 - pairs % kinds)
    best = scatter(merits, pairs // kinds, 0, size * width, "max")
    modes = values[kinds - 1 - best % kinds]
    return modes.where(best > 0, torch.zeros_like(modes)).reshape(size, *x.shape[1:])
