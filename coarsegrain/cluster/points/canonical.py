"""The distinct points, in an order that does not depend on how the nodes were numbered.

Sweeps visit points in turn, so their result depends on the order. To give the same groups for any numbering,
the points are first put in an order that follows from their contents alone:

- Dense points are sorted by their projection on a fixed direction.
- A sparse row's columns are node numbers too, so its contents depend on the numbering. Rows are sorted by
  colour refinement, the Weisfeiler–Leman test. Each row starts with a hash of its weight, and in each round
  mixes in the hashes of what it links to. Rows that it cannot tell apart keep an arbitrary order.

Equal points become one, with the sum of their weights, as no split could part them. They are recognised by
a 64-bit hash. Integer sums wrap around, which makes a hash independent of the order of its terms.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.cluster.divergence import DIVERGENCES, Divergence
from coarsegrain.cluster.points.base import PointSet
from coarsegrain.cluster.points.choice import point_set_of
from coarsegrain.linalg.blocks import Matrix, csr_view, is_local, stack_rows, transform
from coarsegrain.linalg.chunks import each

_REFINING_WORK, _LEAST_ROUNDS = 1 << 25, 4
"""The entries that colour refinement may read, and the rounds that it gets in any case. A round sees one step
further, so fewer leave more ties; without a limit, a long path would take as many rounds as it has nodes."""
_RUN = 1 << 14
"""The entries that are hashed at once, so that the temporaries stay in the cache."""
_SINGLE_RANGE = 1e15
"""Entries up to this size, and down to its reciprocal, can be squared in single precision."""


def distinct_points(
    points: Any, weights: np.ndarray, distance: Divergence = DIVERGENCES["euclidean"], anonymous: bool = False
) -> tuple[PointSet, np.ndarray]:
    """Merge equal points, and put the rest in an order of their own.

    Args:
        points: (n, d) a dense array, real or complex, a sparse array, a `Sharded` matrix or a `Power`. The
            last two keep their order.
        weights: (n,) non-negative weights.
        distance: The distance from a point to a centre.
        anonymous: The order of the coordinates does not matter to the distance. The columns of a sparse array
            are then put in order too, and empty ones are dropped.

    Returns:
        The point set, and (n,) the index in it of each given point. So `labels[owners]` turns labels of the
        point set into labels of the given points.
    """
    if isinstance(points, np.ndarray):
        points, owners = _distinct_coordinates(points)
    elif sp.issparse(points):
        points, owners = _distinct_rows(sp.csr_array(points), weights, anonymous)
    elif not is_local(points):
        points, owners = _distinct_sharded_rows(points)
    else:
        owners = np.arange(len(weights))
    weights = np.bincount(owners, weights)
    if sp.issparse(points):  # sums in another order differ in their last bits, so those are rounded off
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
    """The first of each set of equal keys, going by `order`, and (n,) which of those stands for each key."""
    keys = keys[order]
    by_key = np.argsort(keys)
    set_starts = np.flatnonzero(np.r_[True, np.diff(keys[by_key]) != 0])
    set_sizes = np.diff(np.r_[set_starts, len(keys)])
    firsts = np.minimum.reduceat(by_key, set_starts)
    is_first = np.zeros(len(keys), bool)
    is_first[firsts] = True
    set_numbers = (np.cumsum(is_first) - 1)[firsts]
    owners = np.empty(len(keys), np.int64)
    owners[order[by_key]] = np.repeat(set_numbers, set_sizes)
    return order[is_first], owners


def _distinct_coordinates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if points.dtype != np.float32:  # a complex coordinate becomes two real ones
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
    row_colours, column_colours = _colours(points, weights)
    order = _longest_first(np.diff(points.indptr), row_colours)
    kept, owners = _owners(stack_rows(points, _row_hashes), order)
    if not anonymous:
        return points[kept], owners

    if 1 / _SINGLE_RANGE < np.abs(points.data).max(initial=0) < _SINGLE_RANGE:  # sweeps use no more digits
        points = csr_view(points.data.astype(np.float32), points.indices, points.indptr, points.shape[1])
    points = points[kept]
    lengths = np.bincount(points.indices, minlength=points.shape[1])
    new_numbers = np.empty(len(lengths), points.indices.dtype)
    new_numbers[_longest_first(lengths, column_colours)] = np.arange(len(lengths))
    width = max(int(np.count_nonzero(lengths)), 1)
    points = csr_view(points.data, new_numbers[points.indices], points.indptr, width)
    points.sort_indices()
    return points, owners


def _distinct_sharded_rows(points: Matrix) -> tuple[Matrix, np.ndarray]:
    rows = np.arange(points.shape[0])
    kept, owners = _owners(stack_rows(points, _row_hashes), rows)
    if len(kept) < len(rows):
        points = transform(points, _chosen, by_row=[np.isin(rows, kept)])
    return points, owners


def _longest_first(lengths: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The order by falling length, and then by colour.

    Runs of rows of one length are predictable to the processor, and the busiest columns share a cache.
    """
    # One sort is enough, on a key that has the inverted length in its high bits and the colour in the rest.
    bits = np.uint64(int(lengths.max()).bit_length() + 1)
    high = ~lengths.astype(np.uint64) << np.uint64(64 - bits)
    return np.argsort(high | (colours >> bits))


def _chosen(block: sp.csr_array, start: int, chosen: np.ndarray) -> sp.csr_array:
    return block[chosen]


def _coded(points: sp.csr_array) -> sp.csr_array:
    """The same pattern, with a hash of each value. It is odd, so that multiplying by it loses no bit."""
    codes = np.empty(points.nnz, np.uint64)
    for first in range(0, len(codes), _RUN):
        codes[first : first + _RUN] = _mixed(_bits(points.data[first : first + _RUN])) | np.uint64(1)
    return csr_view(codes, points.indices, points.indptr, points.shape[1])


def _row_hashes(block: sp.csr_array, start: int) -> np.ndarray:
    """A hash of each row as it stands."""
    codes = _coded(block)
    codes.data *= _mixed(_mixed(block.indices.astype(np.uint64)))
    running_sums = np.r_[np.uint64(0), np.cumsum(codes.data)]
    return np.diff(running_sums[block.indptr])


def _colours(points: sp.csr_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hashes of the rows (n,) and of the columns (d,) that no renumbering changes."""
    links = _coded(points)
    height, width = points.shape
    # In a graph's rows the columns are the nodes again, once or, with links both ways, twice.
    copies = width // height if width % height == 0 else 0
    rows = _mixed(_bits(weights))
    known_colours = 0
    work_of_round = points.nnz + height + 4096
    for _ in range(max(_LEAST_ROUNDS, _REFINING_WORK // work_of_round)):
        columns = _mixed(links.T @ rows)
        for copy in range(copies):  # a node's row and its column exchange their colours
            own_columns = columns[copy * height : (copy + 1) * height]
            own_columns += rows * np.uint64(2 * copy + 3)
            rows = _mixed(rows + own_columns)
        rows = _mixed(rows + links @ _mixed(columns))
        colours = int(np.count_nonzero(np.diff(np.sort(rows)))) + 1
        if colours in (known_colours, height):
            break
        known_colours = colours
    return rows, _mixed(columns + links.T @ rows)
