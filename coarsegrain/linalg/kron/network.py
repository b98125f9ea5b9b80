"""A network as a list of links, and its products with a panel of vectors.

The network stands for the pencil K v = λ diag(masses) v, where K is the Laplacian of the links plus
diag(ground). A panel is an array of `WIDTH` columns, in single or double precision. Products are formed from
the differences along links, so a smooth vector loses no digits to cancellation.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.simd import add_product, aligned, load, store, zeros

WIDTH = 32
"""The columns of a panel. A row of 32 singles fills two cache lines, and still fits the registers."""
ROWS_AT_ONCE = 8192
"""The rows of one BLAS call. Many more would leave the cache, and far fewer would wait for the GIL."""


class Network(NamedTuple):
    """n nodes and e links. Each link is listed once, and parallel links add up."""

    tails: np.ndarray
    """(e,) int32."""
    heads: np.ndarray
    """(e,) int32, never equal to the tail."""
    weights: np.ndarray
    """(e,) positive."""
    masses: np.ndarray
    """(n,) non-negative."""
    ground: np.ndarray
    """(n,) non-negative: each node's link to a potential of zero."""


def link_matrix(tails: np.ndarray, heads: np.ndarray, weights: np.ndarray, size: int) -> sp.csr_array:
    """(size, size) the symmetric matrix of the links with these ends and weights, each (e,).

    Parallel links add up, and one from a node to itself counts twice.
    """
    once = sp.csr_array((weights, (tails, heads)), shape=(size, size))
    return sp.csr_array(once + once.T)


def residuals(network: Network, panel: np.ndarray, rates: np.ndarray, unit: float) -> np.ndarray:
    """(K X − diag(masses) X diag(rates)) / unit for a panel X (n, WIDTH), in its precision.

    `unit` is a typical weight, which keeps the result within the range of single precision.
    """
    found, mean_mass = aligned(len(panel), WIDTH, panel.dtype), network.masses.mean() or 1.0
    _residuals(*network, panel, (rates * (mean_mass / unit)).astype(panel.dtype), mean_mass, unit, found)
    return found


def gram_matrices(network: Network, panel: np.ndarray, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """Xᵀ K X and Xᵀ diag(masses) X, each (WIDTH, WIDTH), for a panel X. `unit` is a typical weight."""
    energy, work = np.zeros((WIDTH, WIDTH)), aligned(ROWS_AT_ONCE, WIDTH, panel.dtype)
    for first in range(0, len(network.weights), ROWS_AT_ONCE):
        links = slice(first, first + ROWS_AT_ONCE)
        count = _strains(
            network.tails[links], network.heads[links], network.weights[links], unit, panel, work
        )
        energy += work[:count].T @ work[:count]
    energy = unit * energy + _weighted_gram(panel, network.ground, work)
    return energy, _weighted_gram(panel, network.masses, work)


def _weighted_gram(panel: np.ndarray, weights: np.ndarray, work: np.ndarray) -> np.ndarray:
    gram, unit = np.zeros((WIDTH, WIDTH)), weights.max(initial=0)
    if unit == 0:
        return gram
    for first in range(0, len(panel), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        count = _weighted_rows(weights[rows], unit, panel[rows], work)
        gram += work[:count].T @ work[:count]
    return unit * gram


@kernel
def _residuals(
    tails: np.ndarray,
    heads: np.ndarray,
    weights: np.ndarray,
    masses: np.ndarray,
    ground: np.ndarray,
    panel: np.ndarray,
    rates: np.ndarray,
    mean_mass: float,
    unit: float,
    found: np.ndarray,
) -> None:
    nothing, per_unit, per_mass = zeros(panel, WIDTH), 1 / unit, 1 / mean_mass
    for node in range(len(masses)):
        factors = add_product(nothing, -masses[node] * per_mass, load(rates, 0, WIDTH))
        factors = add_product(factors, ground[node] * per_unit, 1.0)
        store(found, node * WIDTH, add_product(nothing, factors, load(panel, node * WIDTH, WIDTH)))
    for link in range(len(weights)):
        tail, head, weight = tails[link] * WIDTH, heads[link] * WIDTH, weights[link] * per_unit
        drop = add_product(load(panel, tail, WIDTH), -1.0, load(panel, head, WIDTH))
        store(found, tail, add_product(load(found, tail, WIDTH), weight, drop))
        store(found, head, add_product(load(found, head, WIDTH), -weight, drop))


@kernel
def _strains(
    tails: np.ndarray,
    heads: np.ndarray,
    weights: np.ndarray,
    unit: float,
    panel: np.ndarray,
    work: np.ndarray,
) -> int:
    """Fill `work` with √weight times the difference along each link."""
    nothing, per_unit = zeros(panel, WIDTH), 1 / unit
    for link in range(len(weights)):
        tail, head = tails[link] * WIDTH, heads[link] * WIDTH
        drop = add_product(load(panel, tail, WIDTH), -1.0, load(panel, head, WIDTH))
        store(work, link * WIDTH, add_product(nothing, np.sqrt(weights[link] * per_unit), drop))
    return len(weights)


@kernel
def _weighted_rows(weights: np.ndarray, unit: float, panel: np.ndarray, work: np.ndarray) -> int:
    nothing, per_unit = zeros(panel, WIDTH), 1 / unit
    for row in range(len(weights)):
        root = np.sqrt(weights[row] * per_unit)
        store(work, row * WIDTH, add_product(nothing, root, load(panel, row * WIDTH, WIDTH)))
    return len(weights)
