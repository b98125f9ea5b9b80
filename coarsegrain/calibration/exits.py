"""Weights between communities that allow for the time a random walker takes to leave its group.

Summed weights assume that a walker is anywhere in its group as soon as it enters. In truth the nodes on the
border drain first, and a walker that has just entered is likely to step out again. Two corrections follow.

1. *How often* walkers cross. With K_in the Laplacian's entries inside groups, (K_in + σ W) x = w gives the
   profile x of a group that drains at about the rate σ. It is low on the border, and lowers the flux through
   it. The losses on the two sides of a border add up like resistances in series.
2. *Where* they end up. A walker from group a that steps onto a node i which also links to group c often goes
   straight on to c. Eliminating i by a star-mesh transform adds the link A[a, i] A[i, c] / (degree + σ w)
   for that. The links are then scaled back to each group's total from the first step.

Both take a few passes over the edges. Neither needs an eigenvector or a solve for each group.
"""

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import diagonal, entry_rows, indicator, product, scaled, within_classes
from coarsegrain.linalg.blocks import Matrix, csr_view, sum_rows, transform, transposed
from coarsegrain.linalg.pencil import Pencil

DRAIN_SPEED = 1.5
"""σ over the mean rate of leaving a group. At a third of this the weights suit only long times, and at
twice this they come close to the sums; either misplaces a third more walkers."""
RESIDUAL = 1e-2
"""Where the solve stops. The profile only scales weights that are right to several per cent at best."""
MOST_STEPS = 100
"""A social graph needs 4 to 15. Groups that are long chains reach the limit, with a rough profile."""
LEAST_PROFILE = 1e-3
"""An unfinished solve can undershoot 0, which would give a negative weight."""
MOST_NEIGHBOURING_GROUPS = 256
"""A node that links to more groups passes walkers on to none in particular, and would cost their square."""
SCALING_SWEEPS = 10
"""These bring each group's total within about a per cent of its aim. Each further one is a pass over the
links between groups, for a change that no longer matters."""


def exit_links(pencil: Pencil, labels: np.ndarray) -> sp.csr_array:
    """The links between the groups of a network.

    Args:
        pencil: A Laplacian (n, n) without negative links, local or sharded, and its masses.
        labels: (n,) each node's group, from 0 to m − 1.

    Returns:
        (m, m) positive weights on the pairs of groups that a link joins, and nothing on the diagonal. They
        are symmetric if the pencil is.
    """
    matrix, is_symmetric = pencil.matrix, pencil.hermitian
    labels, size = labels.astype(np.int32), int(labels.max()) + 1
    into_groups = transform(matrix, _by_group, labels, size)
    summed = _summed(into_groups, labels, np.ones(len(labels)))
    if not summed.nnz:
        return summed
    leak = DRAIN_SPEED * summed.sum() / pencil.weights.sum() * pencil.weights
    inside, degrees = within_classes(matrix, labels), diagonal(matrix)

    staying = _profile(inside, degrees, leak, labels, is_symmetric)
    if is_symmetric:
        from_groups = into_groups
        at_tails = _summed(into_groups, labels, staying)
        at_heads = _canonical(at_tails.T)
    else:
        from_groups = transform(transposed(matrix), _by_group, labels, size)
        at_tails = _summed(into_groups, labels, _profile(transposed(inside), degrees, leak, labels, False))
        at_heads = _canonical(_summed(from_groups, labels, staying).T)
    resistances = summed.data / at_tails.data + summed.data / at_heads.data - 1
    links = summed.copy()
    links.data /= np.maximum(resistances, 1)

    by_row = [from_groups, 1 / (degrees + leak)]
    onward = sum_rows(into_groups, _passages, links.indptr, links.indices, by_row=by_row)
    return _with_totals_of(links, links.data + onward, is_symmetric)


def _by_group(block: sp.csr_array, start: int, labels: np.ndarray, size: int) -> sp.csr_array:
    """(rows, m) the summed links from each node of a Laplacian's block to each group but its own."""
    indptr, groups, sums = np.zeros_like(block.indptr), np.empty_like(block.indices), np.empty(block.nnz)
    _sum_by_group(*_arrays(block), start, labels, np.full(size, -1), indptr, groups, sums)
    return csr_view(sums[: indptr[-1]], groups[: indptr[-1]], indptr, size)


def _summed(by_group: Matrix, labels: np.ndarray, factors: np.ndarray) -> sp.csr_array:
    """(m, m) the rows of `by_group` (n, m), each times its factor, summed over each group."""
    return _canonical(sum_rows(by_group, _rows_summed, by_row=[labels, factors]))


def _rows_summed(block: sp.csr_array, start: int, labels: np.ndarray, factors: np.ndarray) -> sp.csr_array:
    shares = indicator(labels, block.shape[1])
    shares.data = factors
    return shares.T.tocsr() @ block


def _passages(
    into_groups: sp.csr_array,
    start: int,
    from_groups: sp.csr_array,
    delays: np.ndarray,
    link_starts: np.ndarray,
    link_groups: np.ndarray,
) -> np.ndarray:
    """For each link between groups, the weight of the ways that pass through one node of the block."""
    onward, arriving = np.zeros(len(link_groups)), from_groups.T.tocsr()
    _add_passages(*_arrays(arriving), *_arrays(scaled(into_groups, delays)), link_starts, link_groups, onward)
    return onward


def _profile(
    inside: Matrix, degrees: np.ndarray, leak: np.ndarray, labels: np.ndarray, is_symmetric: bool
) -> np.ndarray:
    """(n,) the x of (K_in + diag(leak)) x = leak, scaled to a weighted mean of 1 in each group."""
    from scipy.sparse.linalg import LinearOperator, bicgstab, cg

    # Scaling to a unit diagonal is Jacobi's preconditioner, and removes the unit of the weights.
    scale = (degrees + leak) ** -0.5

    def apply(vector: np.ndarray) -> np.ndarray:
        field = scale * vector
        return scale * (product(inside, field) + leak * field)

    sources = scale * leak
    solve = cg if is_symmetric else bicgstab
    operator = LinearOperator(inside.shape, apply, dtype=float)
    profile = scale * solve(operator, sources / sources.max(), rtol=RESIDUAL, maxiter=MOST_STEPS)[0]
    profile = np.maximum(profile * sources.max(), LEAST_PROFILE * leak * scale**2)
    return profile / (np.bincount(labels, leak * profile) / np.bincount(labels, leak))[labels]


def _with_totals_of(links: sp.csr_array, weights: np.ndarray, is_symmetric: bool) -> sp.csr_array:
    """A matrix like `links` with other `weights`, scaled until its row sums are those of `links` again."""
    rows, columns, totals = entry_rows(links), links.indices, links.sum(axis=1)
    for _ in range(SCALING_SWEEPS if is_symmetric else 1):
        excess = np.bincount(rows, weights, len(totals))[rows] / totals[rows]
        if is_symmetric:
            by_group = np.ones(len(totals))
            by_group[rows] = np.sqrt(excess)
            excess = by_group[rows] * by_group[columns]
        weights = weights / excess
    result = sp.csr_array((weights, columns, links.indptr), links.shape)
    return sp.csr_array((result + result.T) / 2) if is_symmetric else result


def _canonical(matrix: sp.sparray) -> sp.csr_array:
    """With sorted indices, so that matrices of one pattern can be compared entry by entry."""
    matrix = sp.csr_array(matrix)
    matrix.sort_indices()
    return matrix


def _arrays(matrix: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return matrix.indptr, matrix.indices, matrix.data


@kernel
def _sum_by_group(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    start: int,
    labels: np.ndarray,
    slots: np.ndarray,
    new_indptr: np.ndarray,
    groups: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`slots` remembers where each group's entry was put last."""
    used = 0
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            group = labels[np.uint32(indices[entry])]
            if group != labels[start + row] and data[entry] != 0:
                if slots[group] < new_indptr[row]:
                    slots[group], groups[used], sums[used] = used, group, 0
                    used += 1
                sums[slots[group]] -= data[entry]
        new_indptr[row + 1] = used


@kernel
def _add_passages(
    from_starts: np.ndarray,
    from_nodes: np.ndarray,
    from_weights: np.ndarray,
    on_starts: np.ndarray,
    on_groups: np.ndarray,
    on_chances: np.ndarray,
    link_starts: np.ndarray,
    link_groups: np.ndarray,
    onward: np.ndarray,
) -> None:
    """The product of (groups × nodes) weights and (nodes × groups) chances, on the existing links alone."""
    passed = np.zeros(len(link_starts) - 1)
    for group in range(len(passed)):
        for link in range(link_starts[group], link_starts[group + 1]):
            passed[link_groups[link]] = 0
        for entry in range(from_starts[group], from_starts[group + 1]):
            node = from_nodes[entry]
            if on_starts[node + 1] - on_starts[node] <= MOST_NEIGHBOURING_GROUPS:
                for step in range(on_starts[node], on_starts[node + 1]):
                    passed[on_groups[step]] += from_weights[entry] * on_chances[step]
        for link in range(link_starts[group], link_starts[group + 1]):
            onward[link] = passed[link_groups[link]]
