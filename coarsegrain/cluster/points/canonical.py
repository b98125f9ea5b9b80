"""The distinct points, in an order that does not depend on how the nodes were numbered."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.divergence import DIVERGENCES, Divergence
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.points.choice import point_set_of
from coarsegrain.linalg.blocks import Sharded, csr_view, stack_rows, transform
from coarsegrain.linalg.chunks import each

_REFINING_WORK = 1 << 25
_LEAST_ROUNDS = 4
_RUN = 1 << 14


def distinct_points(
    points: Any, weights: np.ndarray, distance: Divergence = DIVERGENCES["euclidean"], anonymous: bool = False
) -> tuple[PointSet, np.ndarray]:
    """The point set in which equal points are one, and each given point's index (n,) in it.

    The columns of sparse points are put in order too if they are `anonymous`. Sharded rows keep their order.
    """
    if isinstance(points, np.ndarray):
        points, owners = _distinct_coordinates(points)
    elif sp.issparse(points):
        points, owners = _distinct_rows(sp.csr_array(points), weights, anonymous)
    else:
        owners = np.arange(len(weights))
        if isinstance(points, Sharded):
            kept, owners = _owners(stack_rows(points, _contents), owners)
            if len(kept) < len(owners):
                points = transform(points, _chosen, by_row=[np.isin(np.arange(len(owners)), kept)])
    weights = np.bincount(owners, weights)
    if sp.issparse(points):  # sums in another order differ in their last bits
        mantissas, exponents = np.frexp(weights)
        weights = np.ldexp(mantissas.astype(np.float32).astype(float), exponents)
    return point_set_of(points, weights, distance), owners


def _mixed(keys: np.ndarray) -> np.ndarray:
    """Scrambles 64-bit keys, one to one."""
    keys = keys ^ (keys >> np.uint64(29))
    keys += np.uint64(0x9E3779B97F4A7C15)
    keys *= np.uint64(0xBF58476D1CE4E5B9)
    keys ^= keys >> np.uint64(32)
    return keys


def _bits(values: np.ndarray) -> np.ndarray:
    """The leading 32 bits of each value, rounded, so that its last digits do not count."""
    bits = values.astype(float).view(np.uint64)
    bits += np.uint64(1 << 31)
    bits >>= np.uint64(32)
    return bits


def _owners(keys: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal keys, going by `order`, and which of those stands for each key."""
    keys = keys[order]
    by_key = np.argsort(keys)
    starts = np.flatnonzero(np.r_[True, np.diff(keys[by_key]) != 0])
    firsts = np.minimum.reduceat(by_key, starts)
    is_first, owners = np.zeros(len(keys), bool), np.empty(len(keys), np.int64)
    is_first[firsts] = True
    owners[order[by_key]] = np.repeat((np.cumsum(is_first) - 1)[firsts], np.diff(np.r_[starts, len(keys)]))
    return order[is_first], owners


def _distinct_coordinates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if points.dtype != np.float32:
        points = np.ascontiguousarray(points, complex if np.iscomplexobj(points) else float).view(float)
    keys, places = np.zeros(len(points), np.uint64), np.empty(len(points))

    def describe(rows: slice) -> None:
        block = np.add(points[rows], 0.0, dtype=float)  # adding 0 turns -0 into 0
        places[rows] = block @ np.cos(np.arange(points.shape[1]))
        for column in block.view(np.uint64).T:
            keys[rows] = _mixed(_mixed(keys[rows] + column))

    each(describe, len(points))
    kept, owners = _owners(keys, np.argsort(places, kind="stable"))
    # The rounding of single precision depends on the numbering anyway, so such points are spared the copy.
    if points.dtype == np.float32 and len(kept) == len(points):
        return points, np.arange(len(points))
    return points[kept], owners


def _distinct_rows(
    points: sp.csr_array, weights: np.ndarray, anonymous: bool
) -> tuple[sp.csr_array, np.ndarray]:
    rows, columns = _colours(points, weights)
    kept, owners = _owners(stack_rows(points, _contents), _longest_first(np.diff(points.indptr), rows))
    if anonymous and 1e-15 < np.abs(points.data).max(initial=0) < 1e15:  # no more digits count in sweeps
        points = csr_view(points.data.astype("f4"), points.indices, points.indptr, points.shape[1])
    points = points[kept]
    if anonymous:
        lengths = np.bincount(points.indices, minlength=points.shape[1])
        places = np.empty(len(lengths), points.indices.dtype)
        places[_longest_first(lengths, columns)] = np.arange(len(lengths))
        points = csr_view(
            points.data, places[points.indices], points.indptr, int(np.count_nonzero(lengths)) or 1
        )
        points.sort_indices()
    return points, owners


def _longest_first(lengths: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Runs of rows of one length are predictable to the processor, and the busiest columns share a cache."""
    bits = np.uint64(int(lengths.max()).bit_length() + 1)
    return np.argsort((~lengths.astype(np.uint64) << np.uint64(64 - bits)) | (colours >> bits))


def _chosen(block: sp.csr_array, start: int, chosen: np.ndarray) -> sp.csr_array:
    return block[chosen]


def _coded(points: sp.csr_array) -> sp.csr_array:
    codes = np.empty(points.nnz, np.uint64)
    for first in range(0, len(codes), _RUN):
        codes[first : first + _RUN] = _mixed(_bits(points.data[first : first + _RUN])) | np.uint64(1)
    return csr_view(codes, points.indices, points.indptr, points.shape[1])


def _contents(block: sp.csr_array, start: int) -> np.ndarray:
    """A hash of each row as it stands."""
    codes = _coded(block)
    codes.data *= _mixed(_mixed(block.indices.astype(np.uint64)))
    return np.diff(np.r_[np.uint64(0), np.cumsum(codes.data)][block.indptr])


def _colours(points: sp.csr_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Colours of the rows and the columns (Weisfeiler–Leman)."""
    links, (height, width) = _coded(points), points.shape
    copies = width // height if width % height == 0 else 0  # the columns are the nodes again
    rows, found = _mixed(_bits(weights)), 0
    for _ in range(max(_LEAST_ROUNDS, _REFINING_WORK // (points.nnz + height + 4096))):
        columns = _mixed(links.T @ rows)
        for copy in range(copies):
            own = columns[copy * height : (copy + 1) * height]
            own += rows * np.uint64(2 * copy + 3)
            rows = _mixed(rows + own)
        rows = _mixed(rows + links @ _mixed(columns))
        before, found = found, int(np.count_nonzero(np.diff(np.sort(rows)))) + 1
        if found in (before, height):
            break
    return rows, _mixed(columns + links.T @ rows)
