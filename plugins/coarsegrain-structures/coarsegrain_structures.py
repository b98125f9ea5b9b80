"""The normalised and the signed Laplacian, and matrices that stay bipartite or doubly stochastic."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import cg

from coarsegrain.plugin import (
    Adjacency,
    ConvergenceError,
    Graph,
    InputError,
    Laplacian,
    NodeValues,
    Pencil,
    Reduction,
    Stochastic,
    Structure,
    System,
    algebra,
    hookimpl,
    node_values,
    note,
)

BALANCED, ROUNDED = 1e-12, 5e-3
"""How far from 1 a row or column may sum: once balanced, and at the most."""
MOST_SCALINGS, MOST_NEWTON_STEPS = 1000, 200


class NormalizedLaplacian(Laplacian):
    """M = I − D⁻¹ A, which has the eigenvalues of I − D^-½ A D^-½. Groups average by degree."""

    name = "normalized-laplacian"

    def build(self, graph: Graph) -> System:
        degrees = algebra.row_sums(self.row_form(graph)[0])
        return super().build(replace(graph, node_weights=np.where(degrees > 0, degrees, 1.0)))


class SignedLaplacian(Structure):
    """M = diag(|A| 1) − A, for a graph with friendly and hostile links. The leading modes are the smallest.

    The reduced matrix is the signed Laplacian of the net weights between groups. Links that cancel, and
    hostile links inside a group, would add to its diagonal, and are taken off again.
    """

    name = "signed-laplacian"
    prefers = {"geometry": ["eigen"], "partition": ["kmeans"]}

    def build(self, graph: Graph) -> System:
        weights = np.ones(graph.size) if graph.node_weights is None else graph.node_weights
        if graph.matrix.dtype.kind == "c" or weights.min() <= 0:
            raise InputError("a signed Laplacian needs real link weights and positive node weights")
        stiffness = _with_absolute_degrees(-graph.matrix)
        pencil = Pencil(stiffness, weights, not graph.directed, "smallest")
        matrix = algebra.scaled(stiffness, 1 / weights)
        return System(graph, self, matrix, pencil, graph.matrix, weights, transposed=graph.transposed)

    def pencil(self, matrix: sp.csr_array, weights: np.ndarray, hermitian: bool) -> Pencil:
        return Pencil(algebra.scaled(matrix, weights), weights, hermitian, "smallest")

    def violations(self, reduction: Reduction) -> Mapping[str, float]:
        excess = abs(reduction.matrix - self.enforced(reduction)).max() / (abs(reduction.matrix).max() or 1)
        return {"the diagonal holds the absolute degrees": float(excess)}

    def enforced(self, reduction: Reduction) -> sp.csr_array:
        return _with_absolute_degrees(reduction.matrix)


def _with_absolute_degrees(matrix: sp.csr_array) -> sp.csr_array:
    links = matrix - sp.diags_array(matrix.diagonal())
    return sp.csr_array(links + sp.diags_array(abs(links).sum(axis=1)))


class Bipartite(Adjacency):
    """The adjacency matrix of a two-sided graph. No group mixes the sides."""

    name = "bipartite"
    blockwise = False

    sides: NodeValues | None = None
    """The side of each node. By default the first node of each component is on the same side."""

    def build(self, graph: Graph) -> System:
        if self.sides is None:
            # In the double cover, a node's two copies part exactly if its component has no odd cycle.
            links = abs(graph.matrix)
            covers = connected_components(sp.block_array([[None, links], [links, None]]), directed=False)[1]
            sides = (covers[: graph.size] > covers[graph.size :]).astype(int)
        else:
            names, sides = np.unique(node_values(graph, self.sides), return_inverse=True)
            if len(names) > 2:
                raise InputError(f"structure.sides takes two values, not {len(names)}")
        if len((inside := _within_sides(graph.matrix, sides)).data):
            ends = graph.nodes[inside.row[0]], graph.nodes[inside.col[0]]
            cause = "its component has an odd cycle" if self.sides is None else "both are on one side"
            raise InputError(f"the graph is not bipartite: {ends[0]} links to {ends[1]}, and {cause}")
        return replace(super().build(graph), classes=sides)

    def violations(self, reduction: Reduction) -> Mapping[str, float]:
        sides = np.empty(reduction.partition.size, int)
        sides[reduction.partition.labels] = reduction.system.classes
        share = abs(_within_sides(reduction.matrix, sides)).sum() / (abs(reduction.matrix).sum() or 1)
        return {**super().violations(reduction), "no weight within a side": float(share)}


def _within_sides(matrix: sp.csr_array, sides: np.ndarray) -> sp.coo_array:
    entries = matrix.tocoo()
    inside = (sides[entries.row] == sides[entries.col]) & (entries.data != 0)
    return sp.coo_array((entries.data[inside], (entries.row[inside], entries.col[inside])), matrix.shape)


class DoublyStochastic(Stochastic):
    """A Markov chain whose columns sum to 1 as well as its rows. Weights and counts are first scaled to that.

    Lumping keeps the column sums only if the groups are of one size. So the reduced matrix is moved to the
    nearest doubly stochastic one that links no new pair of groups.
    """

    name = "doubly-stochastic"
    prefers = {**Stochastic.prefers, "reduce": ["galerkin"]}
    blockwise = False

    def build(self, graph: Graph) -> System:
        if graph.kind == "rates" or self.teleport:
            raise InputError("a doubly stochastic chain takes neither rates nor teleportation")
        matrix = graph.matrix if graph.kind == "transitions" else _sinkhorn(graph.matrix)
        for axis, line in enumerate(("row", "column") if graph.transposed else ("column", "row")):
            sums = matrix.sum(axis=axis)
            if not abs(sums[worst := np.abs(sums - 1).argmax()] - 1) <= ROUNDED:
                fault = "is not" if graph.kind == "transitions" else "could not be scaled to be"
                raise InputError(
                    f"the input {fault} doubly stochastic: {line} {graph.nodes[worst]} sums to "
                    f"{sums[worst]:.6g}; use structure: stochastic"
                )
        if graph.kind != "transitions":
            note("The rows and columns of the weights were scaled to sum to 1.")
        return super().build(replace(graph, matrix=matrix))

    def violations(self, reduction: Reduction) -> Mapping[str, float]:
        matrix = reduction.matrix
        return {
            "rows sum to 1": float(np.abs(matrix.sum(axis=1) - 1).max()),
            "columns sum to 1": float(np.abs(matrix.sum(axis=0) - 1).max()),
            "no negative transition": float(-matrix.data.real.min(initial=0)),
        }

    def enforced(self, reduction: Reduction) -> sp.csr_array:
        return nearest_doubly_stochastic(reduction.matrix.real)


def _sinkhorn(weights: sp.csr_array) -> sp.csr_array:
    """diag(r) A diag(c) with unit row and column sums, as far as Sinkhorn and Knopp's iteration gets.

    A symmetric A stays symmetric: r = c is then the geometric mean of two successive scalings.
    """
    symmetric, tiny = (weights != weights.T).nnz == 0, 1e-100 * (weights.max() or 1.0)
    rows = columns = np.ones(weights.shape[0])
    for scalings in range(MOST_SCALINGS):
        sums = np.maximum(weights @ columns, tiny)
        if (scalings and np.abs(rows * sums - 1).max() < BALANCED) or max(rows.max(), columns.max()) > 1e150:
            break
        rows = np.sqrt(rows / sums) if symmetric else 1 / sums
        columns = rows if symmetric else 1 / np.maximum(weights.T @ rows, tiny)
    return algebra.scaled(weights, rows, columns)


def nearest_doubly_stochastic(matrix: sp.csr_array) -> sp.csr_array:
    """The X ≥ 0 with unit row and column sums, on the pattern of A and I, that minimises ‖X − A‖_F.

    It is X = max(A + u 1ᵀ + 1 vᵀ, 0), where (u, v) minimises the convex ½ ‖X‖² − Σu − Σv. That is found by
    Newton's method, damped by the size of the gradient, which is the error of the sums.
    """
    size = matrix.shape[0]
    rows, columns = sp.coo_array(abs(matrix) + sp.eye_array(size)).coords
    places = np.r_[rows, size + columns], np.tile(np.arange(len(rows)), 2)
    lines = sp.csr_array((np.ones(2 * len(rows)), places))  # sums the entries by row, then by column
    values = np.asarray(matrix[rows, columns], float)
    for _ in range(MOST_NEWTON_STEPS):
        entries = np.maximum(values, 0)
        excess = lines @ entries - 1
        if (error := np.abs(excess).max()) < BALANCED:
            nearest = sp.csr_array((entries, (rows, columns)), matrix.shape)
            nearest.eliminate_zeros()
            return nearest
        active = lines[:, values >= 0]
        hessian = active @ active.T + max(0.01 * min(error, 1), 1e-9) * sp.eye_array(2 * size)
        step = cg(hessian, -excess, rtol=1e-3, M=sp.diags_array(1 / hessian.diagonal()))[0]
        change = lines.T @ step
        while (
            step @ (lines @ np.maximum(values + change, 0) - 1) > -0.5 * step @ excess
        ):  # far past the lowest point
            step, change = step / 2, change / 2
        values += change
    raise ConvergenceError(f"the rows and columns of the reduced matrix sum to 1 only within {error:.1g}")


@hookimpl
def coarsegrain_structures() -> list[type[Structure]]:
    return [NormalizedLaplacian, SignedLaplacian, Bipartite, DoublyStochastic]
