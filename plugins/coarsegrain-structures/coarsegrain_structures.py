"""The normalised Laplacian, and bipartite graphs that stay bipartite."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from coarsegrain.plugin import (
    Adjacency,
    Graph,
    InputError,
    Laplacian,
    NodeValues,
    Reduction,
    Structure,
    System,
    algebra,
    hookimpl,
    node_values,
)


class NormalizedLaplacian(Laplacian):
    """M = I − D⁻¹ A, which has the eigenvalues of I − D^-½ A D^-½. Groups average by degree."""

    name = "normalized-laplacian"

    def build(self, graph: Graph) -> System:
        degrees = algebra.row_sums(self.row_form(graph)[0])
        return super().build(replace(graph, node_weights=np.where(degrees > 0, degrees, 1.0)))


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


@hookimpl
def coarsegrain_structures() -> list[type[Structure]]:
    return [NormalizedLaplacian, Bipartite]
