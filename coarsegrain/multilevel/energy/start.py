"""The finest level: a pencil and its modes, in the units that the kernels work in.

Weights are scaled to a mean degree of 1, and masses to a mean of 1, so that most graphs fit single precision.
The *ground* is the weak tie of each node to zero that makes the Laplacian definite (see `level`). It is
mostly in proportion to the masses. That shifts all eigenvalues alike, and leaves the modes as they are. A
mode v of rate λ then has the loads (λ · masses + ground) v, which takes no product with K.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.memory import require_memory
from coarsegrain._util.threads import parallel_map
from coarsegrain.linalg.blocks import csr_view, row_block
from coarsegrain.linalg.pencil import Eigenpairs, Pencil
from coarsegrain.multilevel.energy.level import Level, pieces

GROUNDING = 0.01
"""The ground's share of the slowest mode's energy. Much more would hide a part of that mode's shift, and much
less would leave A nearly singular."""
ROUNDING = 1e-13
"""The ground is also at least this share of a degree, or the diagonal of A would round it away."""
SINGLE_PRECISION = 1e-9
"""The least rate, beside the mean degree, that float32 resolves well. It halves memory and time."""


def finest_level(pencil: Pencil, modes: Eigenpairs, nodes: np.ndarray | slice, classes: np.ndarray) -> Level:
    """The level in which every node is a group of its own.

    Args:
        pencil: A local Laplacian or reversible chain. Negative links are left out.
        modes: The k eigenpairs to keep. k may be 0.
        nodes: `slice(None)`, or the numbers of the nodes of some whole components.
        classes: The int32 class of each of those nodes.

    Raises:
        InputError: If the graph has too many edges, or would not fit in memory.

    Returns:
        The level, with the field at the modes themselves, so that its energy is k.
    """
    stiffness, masses = pencil.matrix, pencil.weights
    assert isinstance(stiffness, sp.csr_array)
    vectors = modes.vectors.real
    if modes.selection.side == "left":
        vectors = vectors / masses[:, None]
    if isinstance(nodes, np.ndarray):
        stiffness, masses, vectors = stiffness[nodes][:, nodes], masses[nodes], vectors[nodes]
    size, count = vectors.shape
    if stiffness.nnz >= 2**31:
        raise InputError("partition 'energy' takes up to 2³⁰ edges; use `partition: kmeans`")
    require_memory(16 * stiffness.nnz + size * (100 + 16 * count), "energy merging", "lower `geometry.count`")

    degrees = stiffness.diagonal()
    unit = degrees.mean() or 1.0
    rates = np.abs(modes.rates) * (masses.mean() / unit) if count else np.ones(1)
    masses, degrees = masses / masses.mean(), degrees / unit
    least = min(rates.min(), masses.min(), degrees[degrees > 0].min(initial=1))
    dtype = np.float32 if least > SINGLE_PRECISION else np.float64
    links = _links(stiffness, unit, dtype)
    degrees = np.concatenate([row_block(links, rows) @ np.ones(size) for rows in pieces(size, 8)])
    ground = GROUNDING * rates.min() * masses + ROUNDING * degrees + 1e-150

    if count:
        field, loads = _field_and_loads(vectors, rates, masses, ground, dtype)
    else:
        field, loads = np.zeros((size, 1), dtype), np.zeros((size, 1), dtype)
    counts, hints = np.ones(size, np.int32), np.arange(size, dtype=np.int32)
    return Level(links, ground, degrees + ground, loads, field, np.eye(len(rates)), counts, classes, hints)


def _field_and_loads(
    vectors: np.ndarray, rates: np.ndarray, masses: np.ndarray, ground: np.ndarray, dtype: type
) -> tuple[np.ndarray, np.ndarray]:
    """X, the modes (n, k) at unit energy, and B = A X."""
    factors = np.array([rates, np.ones(len(rates))])  # of the masses and of the ground, in each mode's loads
    squares = sum(np.array([masses[rows], ground[rows]]) @ vectors[rows] ** 2 for rows in pieces(len(masses)))
    scale = (factors * squares).sum(axis=0).clip(1e-300) ** -0.5
    field: np.ndarray = np.empty(vectors.shape, dtype)
    loads = np.empty_like(field)

    def fill(rows: slice) -> None:
        np.multiply(vectors[rows], scale, out=field[rows], casting="same_kind")
        stiffnesses = np.c_[masses[rows], ground[rows]] @ factors
        np.multiply(field[rows], stiffnesses, out=loads[rows], casting="same_kind")

    parallel_map(fill, pieces(len(masses)))
    return field, loads


def _links(stiffness: sp.csr_array, unit: float, dtype: type) -> sp.csr_array:
    """The edges are a Laplacian's negative entries."""
    weights: np.ndarray = np.empty(stiffness.nnz, dtype)
    np.multiply(stiffness.data, -1 / unit, out=weights, casting="same_kind")
    np.maximum(weights, 0, out=weights)
    indices, indptr = stiffness.indices.astype(np.int32), stiffness.indptr.astype(np.int32)
    links = csr_view(weights, indices, indptr, stiffness.shape[1])
    links.eliminate_zeros()
    return links
