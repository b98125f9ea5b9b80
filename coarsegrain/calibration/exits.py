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
from coarsegrain.linalg.algebra import entry_rows, indicator, scaled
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
"""These bring each group's total within about a per cent of its aim."""


def exit_links(pencil: Pencil, labels: np.ndarray) -> sp.csr_array:
    """The links between the groups of a network.

    Args:
        pencil: A local Laplacian (n, n) without negative links, directed or not, and its masses.
        labels: (n,) each node's group, from 0 to m − 1.

    Returns:
        (m, m) positive weights on the pairs of groups that a link joins, and nothing on the diagonal. They
        are symmetric if the pencil is.
    """
    inside, crossing = _split(pencil.matrix, labels)
    groups = indicator(labels)
    into_groups = sp.csr_array(crossing @ groups)
    summed = _canonical(groups.T @ into_groups)
    if not summed.nnz:
        return summed
    leak = DRAIN_SPEED * summed.sum() / pencil.weights.sum() * pencil.weights
    from_groups = sp.csr_array(into_groups.T if pencil.hermitian else groups.T @ crossing)

    staying = _profile(inside, leak, labels, pencil.hermitian)
    draining = staying if pencil.hermitian else _profile(inside.T, leak, labels, False)
    at_tails = _canonical(groups.T @ scaled(into_groups, draining))
    at_heads = _canonical(scaled(from_groups, np.ones(summed.shape[0]), staying) @ groups)
    resistances = summed.data / at_tails.data + summed.data / at_heads.data - 1
    links = summed.copy()
    links.data /= np.maximum(resistances, 1)

    onward = np.zeros(links.nnz)
    passing = scaled(into_groups, 1 / (inside.diagonal() + leak))
    _add_passages(*_arrays(from_groups), *_arrays(passing), links.indptr, links.indices, onward)
    return _with_totals_of(links, links.data + onward, pencil.hermitian)


def _split(stiffness: sp.csr_array, labels: np.ndarray) -> tuple[sp.csr_array, sp.csr_array]:
    """The Laplacian's entries inside groups, its diagonal included; and the weights of the other links."""
    is_inside = np.repeat(labels, np.diff(stiffness.indptr)) == labels[stiffness.indices]
    inside, crossing = stiffness.copy(), stiffness.copy()
    inside.data *= is_inside
    crossing.data = inside.data - crossing.data
    inside.eliminate_zeros()
    crossing.eliminate_zeros()
    return inside, crossing


def _profile(inside: sp.sparray, leak: np.ndarray, labels: np.ndarray, is_symmetric: bool) -> np.ndarray:
    """(n,) the x of (K_in + diag(leak)) x = leak, scaled to a weighted mean of 1 in each group."""
    from scipy.sparse.linalg import LinearOperator, bicgstab, cg

    # Scaling to a unit diagonal is Jacobi's preconditioner, and removes the unit of the weights.
    scale = (inside.diagonal() + leak) ** -0.5

    def apply(vector: np.ndarray) -> np.ndarray:
        field = scale * vector
        return scale * (inside @ field + leak * field)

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
