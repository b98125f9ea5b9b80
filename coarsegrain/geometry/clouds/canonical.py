"""A geometry's distinct points, in an order that does not depend on how the nodes were numbered."""

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.blocks import csr_view
from coarsegrain.core.data import Geometry
from coarsegrain.geometry.clouds.base import Cloud, cloud_of

_REFINING_WORK = 1 << 25
_LEAST_ROUNDS = 4


def distinct_cloud(geometry: Geometry) -> tuple[Cloud, np.ndarray]:
    """The cloud in which equal points are one, and each node's point in it. Sharded rows stay as they are."""
    points, weights = geometry.points, geometry.weights
    if isinstance(points, np.ndarray):
        points, owners = _distinct_coordinates(points)
    elif sp.issparse(points):
        points, owners = _distinct_rows(sp.csr_array(points), weights)
    else:
        owners = np.arange(len(weights))
    weights = np.bincount(owners, weights)
    if sp.issparse(points):  # sums in another order differ in their last bits
        mantissas, exponents = np.frexp(weights)
        weights = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)
    return cloud_of(points, weights, geometry.distance), owners


def _mixed(keys: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def _bits(values: np.ndarray) -> np.ndarray:
    """The leading 32 bits of each value, rounded, so that its last digits do not count."""
    bits = values.astype(float).view(np.uint64)
    bits += np.uint64(1 << 31)
    bits >>= np.uint64(32)
    return bits


def _owners(keys: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal keys, going by `order`, and which of those stands for each key."""
    _, firsts, sets = np.unique(keys[order], return_index=True, return_inverse=True)
    is_first = np.zeros(len(keys), bool)
    is_first[firsts] = True
    owners = np.empty(len(keys), np.int64)
    owners[order] = (np.cumsum(is_first) - 1)[firsts][sets]
    return order[is_first], owners


def _distinct_coordinates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    points = np.ascontiguousarray(points, complex if np.iscomplexobj(points) else float).view(float)
    keys = np.zeros(len(points), np.uint64)
    for first in range(0, len(points), 4096):
        for column in (points[first : first + 4096] + 0.0).view(np.uint64).T:  # adding 0 turns -0 into 0
            keys[first : first + 4096] = _mixed(keys[first : first + 4096] + column)
    kept, owners = _owners(keys, np.argsort(points @ np.cos(np.arange(points.shape[1])), kind="stable"))
    return points[kept], owners


def _distinct_rows(points: sp.csr_array, weights: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """Rows and columns are ordered by colour refinement (Weisfeiler–Leman) on hashes of the entries."""
    height, width = points.shape
    codes = _bits(points.data)
    for first in range(0, len(codes), 1 << 16):
        codes[first : first + (1 << 16)] = _mixed(codes[first : first + (1 << 16)]) | np.uint64(1)
    links = csr_view(codes, points.indices, points.indptr, width)
    contents = links @ _mixed(np.arange(width, dtype=np.uint64))
    rows, columns, colours = _mixed(_bits(weights)), np.zeros(width, np.uint64), 0
    copies = width // height if width % height == 0 else 0  # the columns are the nodes again
    for _ in range(max(_LEAST_ROUNDS, _REFINING_WORK // (points.nnz + height + 4096))):
        columns = _mixed(columns + links.T @ rows)
        if copies:
            columns = _mixed(columns + _mixed(rows + np.arange(copies, dtype=np.uint64)[:, None]).ravel())
            rows = rows + columns.reshape(copies, height).sum(axis=0)
        rows = _mixed(_mixed(rows) + links @ columns)
        before, colours = colours, np.count_nonzero(np.diff(np.sort(rows))) + 1
        if colours in (before, height):
            break
    columns = _mixed(columns + links.T @ rows)
    del links, codes
    kept, owners = _owners(contents, np.argsort(rows, kind="stable"))
    places = np.empty(width, points.indices.dtype)
    places[np.argsort(columns, kind="stable")] = np.arange(width)
    points = points[kept]
    points = csr_view(points.data, places[points.indices], points.indptr, width)
    points.sort_indices()
    return points, owners
