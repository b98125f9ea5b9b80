"""Structures of graphs and plain matrices (de Lachapelle, Gfeller and De Los Rios, §6.1 and §6.2)."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain.core import features
from coarsegrain.core.data import Graph, Projector, Reduction, System
from coarsegrain.core.stages import Structure
from coarsegrain.linalg.algebra import laplacian, plus_diagonal, scaled
from coarsegrain.linalg.blocks import Matrix, transposed
from coarsegrain.linalg.pencil import Pencil


class Oriented(Structure):
    """A structure that has a row form and a column form."""

    form: Literal["rows", "columns"] = "rows"
    """`columns` normalises the columns of the weights instead of the rows, and swaps L and R."""

    def row_form(self, graph: Graph) -> tuple[Matrix, bool]:
        """The weights to build the row form from, and the value of `System.transposed`."""
        turn = self.form == "columns" and not graph.transposed
        return transposed(graph.matrix) if turn and graph.directed else graph.matrix, turn or graph.transposed


class Adjacency(Oriented):
    """The weights themselves: M = A, with L = R = Qᵀ / √|group|. The leading modes are the largest."""

    name = "adjacency"
    provides = {features.WEIGHTS}
    blockwise = True

    def build(self, graph: Graph) -> System:
        matrix, turned = self.row_form(graph)
        pencil = Pencil(matrix, np.ones(graph.size), _is_hermitian(graph), "largest")
        return System(graph, self, matrix, pencil, graph.matrix, _masses(graph), transposed=turned)

    def semi_projectors(self, memberships: sp.csr_array, weights: np.ndarray) -> Projector:
        scale = (memberships.T @ weights) ** -0.5
        left, right = (scaled(memberships, w, scale).T.tocsr() for w in (weights, np.ones(len(weights))))
        return Projector(left, right, np.ones(len(scale)))

    def violations(self, reduction: Reduction) -> Mapping[str, float]:
        reduced = reduction.matrix
        if not reduction.system.pencil.hermitian or reduction.projector.weights is None:
            return {}
        return {"symmetric": relative_to_scale(abs(reduced - reduced.conj().T).max(), reduced)}


class GeneralMatrix(Adjacency):
    """Any real or complex square matrix K, under the orthogonal projector. Modes rank by real part.

    Node weights w, if the input has them, are masses: M = diag(w)⁻¹ K, with weighted averages.
    """

    name = "matrix"
    prefers = {"geometry": ["eigen"], "partition": ["kmeans"]}

    leading: Literal["largest", "smallest"] = "largest"
    """The end of the spectrum that comes first. `smallest` is chosen for a matrix with a positive diagonal
    whose rows mostly sum to 0, or whose other entries are all negative, such as a stiffness matrix."""

    def pencil(self, matrix: Matrix, weights: np.ndarray, hermitian: bool) -> Pencil:
        return replace(super().pencil(matrix, weights, hermitian), leading=self.leading)

    def build(self, graph: Graph) -> System:
        system = super().build(graph)
        system = replace(system, pencil=replace(system.pencil, leading=self.leading))
        if graph.node_weights is None:
            return system
        masses = _positive_masses(graph)
        return replace(
            system, matrix=scaled(system.matrix, 1 / masses), pencil=replace(system.pencil, weights=masses)
        )


class Laplacian(Oriented):
    """M = diag(A 1) − A, with L = Qᵀ / |group| and R = Qᵀ. The leading modes are the slowest.

    Node weights w, if the input has them, give M = diag(w)⁻¹ (diag(A 1) − A) and weighted averages.
    A few weights may be negative, as on a mesh or a power grid. The links to ground of a grounded system are
    added to the diagonal, and M has the input's sign.
    """

    name = "laplacian"
    needs = {features.LAPLACIAN_WEIGHTS}
    provides = {features.DIFFUSION, features.LAPLACIAN}
    prefers = {"evaluate": ["groups"]}
    blockwise = True

    def build(self, graph: Graph) -> System:
        links, turned = self.row_form(graph)
        weights, stiffness = _positive_masses(graph), laplacian(links)
        ground, sign = graph.ground, -1.0 if graph.negated else 1.0
        if ground is not None:
            stiffness = plus_diagonal(stiffness, ground)
        is_plain = graph.node_weights is None and not graph.negated
        matrix = stiffness if is_plain else scaled(stiffness, sign / weights)
        pencil = Pencil(
            stiffness, weights, not graph.directed, "smallest", ground is None, sign=sign, ground=ground
        )
        return System(graph, self, matrix, pencil, graph.matrix, weights, transposed=turned)

    def pencil(self, matrix: Matrix, weights: np.ndarray, hermitian: bool) -> Pencil:
        return Pencil(
            laplacian(scaled(matrix, weights), sign=-1), weights, hermitian, "smallest", conserving=True
        )

    def violations(self, reduction: Reduction) -> Mapping[str, float]:
        pencil = reduction.system.pencil
        reduced = pencil.sign * reduction.matrix
        links, sums = reduced - sp.diags_array(reduced.diagonal()), reduced.sum(axis=1)
        excesses = {}
        if pencil.ground is None:
            excesses["rows sum to 0"] = np.abs(sums).max()
        elif pencil.ground.min() >= 0:
            excesses["no row sum is negative"] = max(-sums.real.min(), 0)
        if not reduction.system.graph.signed:
            excesses["no positive entry off the diagonal"] = links.data.real.max(initial=0)
        return {rule: relative_to_scale(excess, reduced) for rule, excess in excesses.items()}


def relative_to_scale(excess: float, matrix: sp.csr_array) -> float:
    """`excess` over the matrix's largest entry. One group's Laplacian is all rounding, hence the floor."""
    return float(excess / max(np.abs(matrix.data).max(initial=0), 1.0 if matrix.shape[0] == 1 else 1e-300))


def _masses(graph: Graph) -> np.ndarray:
    return np.ones(graph.size) if graph.node_weights is None else graph.node_weights


def _positive_masses(graph: Graph) -> np.ndarray:
    masses = _masses(graph)
    if masses.min() <= 0:
        node = graph.nodes[masses.argmin()]
        raise InputError(f"this structure needs positive node weights, and node {node} weighs {masses.min()}")
    return masses


def _is_hermitian(graph: Graph) -> bool:
    matrix = graph.matrix
    if isinstance(matrix, sp.csr_array) and matrix.dtype.kind == "c":
        return relative_to_scale(abs(matrix - matrix.conj().T).max(), matrix) < 1e-14
    return not graph.directed
