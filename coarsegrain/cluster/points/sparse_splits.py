"""The critical temperatures of groups of sparse rows, and the axes along which they split.

Within a group of centre z, let row i have the share sᵢ of the mass. The response (see
`PointSet.critical_temperatures`) is the Gram matrix of the vectors √sᵢ (xᵢ − z), in the metric of the
distance: 2 for squared Euclidean distance, and 1 / z for KL. Two changes suit it to sparse rows.

- Its diagonal, each row's pull on itself, is left out, as it is in the sweeps. Otherwise the leading mode
  would be one row that has columns to itself.
- Under KL the mean entry is added to z. Otherwise any detached pair of rows would lead.

Lanczos stays orthogonal to √s, which removes z from the products. What remains is B Bᵀ plus a diagonal, where
B holds the scaled rows. B has a column for each entry of the groups' sums S, so it couples no two groups, and
one sparse matrix serves them all.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.jit import kernel
from coarsegrain.cluster.points.group_sums import next_row
from coarsegrain.cluster.points.lanczos import by_group, leading_modes
from coarsegrain.cluster.points.sparse_rows import SparseRows
from coarsegrain.cluster.points.sweeps import Csr, arrays_of
from coarsegrain.linalg.algebra import product, transposed_product
from coarsegrain.linalg.blocks import Matrix, csr_view, map_rows, transform

_THREADED_ENTRIES = 1 << 20
"""With fewer entries, cutting B into blocks for the threads costs more than its product."""


class _Metric(NamedTuple):
    """An entry S of group k counts by `scale` over S + softening[k] under KL, and else over softening[k]."""

    kl: bool
    softening: np.ndarray
    scale: float


class _Scaled(NamedTuple):
    """B, with the rows of each block sorted by group."""

    matrix: Matrix
    order: np.ndarray
    """(n,) the point of each row."""
    products: np.ndarray
    """(n, 2) each row's squared length in B, and its product with its group's centre in the metric."""


def critical_temperatures(
    rows: SparseRows, labels: np.ndarray, sums: sp.csr_array, start: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """`PointSet.critical_temperatures`, given the groups' `sums`."""
    masses = rows.masses(labels)
    if rows.kl:
        mean_entries = sums.sum(axis=1) / np.maximum(np.diff(sums.indptr), 1)
        metric = _Metric(True, mean_entries + 1e-300, rows.distance_scale)
    else:
        metric = _Metric(False, masses / 2, rows.distance_scale)
    scaled, order, products = _scaled_rows(rows, labels, sums, metric)

    # The diagonal cancels that of B Bᵀ, and the rest of s ‖x − z‖² too: s (‖z‖² − 2 x·z).
    labels = labels[order]
    shares = rows.weights[order] / masses[labels]
    squared_lengths, with_centre = products.T
    centre_squared = np.bincount(labels, shares * with_centre)[labels]
    diagonal = (shares * (2 * with_centre - centre_squared) - squared_lengths).astype(np.float32)
    turned = scaled.T if rows.local else None

    def respond(vector: np.ndarray) -> np.ndarray:
        shifts = turned @ vector if rows.local else transposed_product(scaled, vector)
        is_small = rows.local and scaled.nnz < _THREADED_ENTRIES
        return (scaled @ shifts if is_small else product(scaled, shifts)) + diagonal * vector

    roots = np.sqrt(shares)
    temperatures, mode = leading_modes(respond, labels, roots, start, steps)
    places = np.empty(len(labels))
    places[order] = mode / roots
    return temperatures / rows.distance_scale, places


def _scaled_rows(rows: SparseRows, labels: np.ndarray, sums: sp.csr_array, metric: _Metric) -> _Scaled:
    if rows.local:
        return _scaled_block(rows.points, 0, rows.weights, labels, sums, metric)
    # The matrix stays on the cluster and the rest comes here, which takes a call for each.
    by_row = [rows.weights, labels]
    matrix = transform(rows.points, _matrix_of_block, sums, metric, by_row=by_row)
    orders, products = zip(*map_rows(rows.points, _rest_of_block, sums, metric, by_row=by_row), strict=True)
    return _Scaled(matrix, np.concatenate(orders), np.concatenate(products))


def _scaled_block(
    block: sp.csr_array,
    start: int,
    weights: np.ndarray,
    labels: np.ndarray,
    sums: sp.csr_array,
    metric: _Metric,
) -> _Scaled:
    order = by_group(labels, sums.shape[0])
    index = np.result_type(block.indices, sums.indices)
    pointers = np.zeros(len(order) + 1, index)
    slots, entries = np.empty(block.nnz + 1, index), np.empty(block.nnz + 1, np.float32)
    products, places = np.empty((len(order), 2)), np.zeros(block.shape[1], index)
    given = arrays_of(block), weights, labels.astype(int), order, arrays_of(sums), *metric
    _scale(*given, places, (pointers, slots, entries), products)
    filled = pointers[-1]
    return _Scaled(csr_view(entries[:filled], slots[:filled], pointers, sums.nnz), order + start, products)


def _matrix_of_block(*arguments: Any) -> sp.csr_array:
    return _scaled_block(*arguments).matrix


def _rest_of_block(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    scaled = _scaled_block(*arguments)
    return scaled.order, scaled.products


@kernel
def _scale(
    rows: Csr,
    weights: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    group_sums: Csr,
    kl: bool,
    softening: np.ndarray,
    scale: float,
    places: np.ndarray,
    scaled_rows: Csr,
    products: np.ndarray,
) -> None:
    """Fills `scaled_rows` and `products`, as `_Scaled` describes them. `places` (d,) is scratch.

    An entry that is the whole of its group's sum links no two rows, and is dropped.
    """
    pointers, columns, values = rows
    sum_pointers, sum_columns, sums = group_sums
    new_pointers, slots, entries = scaled_rows
    filled, group = 0, -1
    for r in range(len(order)):
        i = next_row(pointers, columns, values, weights, order, r)
        if labels[i] != group:
            group = labels[i]
            for slot in range(sum_pointers[group], sum_pointers[group + 1]):
                places[sum_columns[slot]] = slot
        squared_length, with_centre = 0.0, 0.0
        for e in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
            place = np.uint64(places[np.uint64(columns[e])])
            in_metric = values[e] * scale / (sums[place] + softening[group] if kl else softening[group])
            square = weights[i] * values[e] * in_metric
            with_centre += in_metric * sums[place]
            # Always write, and advance only for a shared entry: a branch would be mispredicted.
            is_shared = weights[i] * values[e] != sums[place]
            slots[filled] = place
            entries[filled] = np.copysign(np.sqrt(square), values[e])
            filled += is_shared
            squared_length += square * is_shared
        new_pointers[r + 1] = filled
        products[r, 0], products[r, 1] = squared_length, with_centre
