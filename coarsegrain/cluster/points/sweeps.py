"""Kernels of the leave-one-out Gibbs update, on dense float32 statistics.

Row i has weight w, flows f = w·x and associations q. The statistics are the sums S = Fᵀq, (d, width),
and `totals`, (2, width): the masses, and the norms, which are Σ S for KL and the expected ‖S‖² otherwise.
"""

from typing import Any

import numpy as np
from numpy import float32

from coarsegrain._util.jit import kernel
from coarsegrain.linalg import simd
from coarsegrain.linalg.simd import LANES, add_product, at_least, larger, load, prefetch, spread, store

_PRUNED = -8.0
_STILL = 2e-3
_SKIPPED_SWEEPS = 3
_AHEAD = 48
_TINY = 1e-30

Csr = tuple[np.ndarray, np.ndarray, np.ndarray]


def arrays_of(matrix: Any, first: int = 0, last: int | None = None) -> Csr:
    """The pointers, columns and values of a CSR array's rows from `first` to before `last`."""
    return matrix.indptr[first : None if last is None else last + 1], matrix.indices, matrix.data


@kernel
def respond(
    rows: Csr,
    unit: float,
    weights: np.ndarray,
    responsibilities: np.ndarray,
    skip_count: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    size: int,
    kl: bool,
    temperature: float,
    changes: np.ndarray,
) -> float:
    """Updates each row's associations in turn, its own share left out. Returns the weight that moved.

    A row is scored by the distortion it would add to each group. `sums` follow each row at once if
    `changes` has no rows. Otherwise they are only read, and `changes` receives what `scatter` must add.
    `totals` always follow, which keeps the rows from all rushing into one empty group.
    Rows whose associations are hard and still are skipped for a few sweeps.
    """
    pointers, columns, values = rows
    width, at_once, moved = sums.shape[1], len(changes) == 0, 0.0
    scores, growth, absent = np.empty(width, float32), np.empty(width, float32), np.empty(width, float32)
    for k in range(width):
        absent[k] = 0.0 if k < size else -np.inf
    far, fetched, coldness = sums.size > 1 << 18, 0, 1 / max(temperature, _TINY)
    for i in range(len(weights)):
        if skip_count[i] > 0:
            skip_count[i] -= 1
            continue
        while far and fetched < len(weights) and pointers[fetched] < pointers[i + 1] + _AHEAD:
            if skip_count[fetched] == 0 and fetched > i:
                for e in range(pointers[fetched], pointers[fetched + 1]):
                    for k in range(0, width, LANES):
                        prefetch(sums, columns[np.uint64(e)] * width + k)
            fetched += 1
        first, last = np.uint64(pointers[i]), np.uint64(pointers[i + 1])
        w, scale, best = float32(weights[i]), weights[i] * unit, spread(-np.inf)
        for k in range(0, width, LANES):
            held, overlap, own = load(responsibilities, i * width + k, LANES), spread(0), float32(0)
            mass = larger(load(totals, k, LANES) - held * w, 0) + w * float32(1e-4)
            if kl:
                for e in range(first, last):
                    f = float32(values[e] * scale + _TINY)
                    others = larger(load(sums, columns[e] * width + k, LANES) - held * f, 0)
                    overlap = overlap + simd.log(joined(others, f)) * f
                    own += f
                density = larger(load(totals, width + k, LANES) - held * own, 0) / mass
                joint = simd.log(mass + w)
                score = overlap - joint * own - density * w * (simd.log(joined(mass, w)) - joint + 1)
                grown = spread(own)
            else:
                for e in range(first, last):
                    f = float32(values[e] * scale)
                    overlap = overlap + (load(sums, columns[e] * width + k, LANES) - held * f) * f
                    own += f * f
                grown = overlap * 2 + own
                score = (grown - larger(load(totals, width + k, LANES) - held * grown, 0) * w / mass) / (
                    mass + w
                )
            score = score + load(absent, k, LANES)
            store(scores, k, score)
            store(growth, k, grown)
            best = larger(best, score)

        top, sharpness, odds = simd.largest(best), min(coldness / w, 1e30), spread(0)
        for k in range(0, width, LANES):
            exponent = larger((load(scores, k, LANES) - top) * sharpness, 2 * _PRUNED)
            gibbs = (
                simd.exp(exponent) * at_least(exponent, _PRUNED) * larger(load(totals, k, LANES), w * 1e-3)
            )
            store(scores, k, gibbs)
            odds = odds + gibbs
        scaling, shift, peak = float32(1) / simd.total(odds), spread(0), spread(0)
        for k in range(0, width, LANES):
            share = load(scores, k, LANES) * scaling
            change = share - load(responsibilities, i * width + k, LANES)
            store(scores, k, change)
            shift, peak = shift + larger(change, 0), larger(peak, share)
        step = simd.total(shift)
        if not step > _STILL:
            skip_count[i] = _SKIPPED_SWEEPS if simd.largest(peak) > 0.9999 else 0
            continue

        moved += w * step
        for k in range(0, width, LANES):
            change = load(scores, k, LANES)
            if width > LANES and simd.largest(change * change) == 0:
                continue
            _add_to(responsibilities, i * width + k, change)
            _add_to(totals, k, change * w)
            _add_to(totals, width + k, change * load(growth, k, LANES))
            if at_once:
                for e in range(first, last):
                    _add_to(sums, columns[e] * width + k, change * float32(values[e] * scale))
            else:
                store(changes, i * width + k, change)
    return moved


@kernel
def _add_to(array: np.ndarray, at: int, terms: Any) -> None:
    """Adds in the array's own precision."""
    store(array, at, add_product(load(array, at, LANES), 1.0, terms))


@kernel(inline="always")
def joined(others: Any, own: float32) -> Any:
    """y such that f·(log y + 1) is close to (s + f)·log(s + f) − s·log s."""
    return others + own * float32(0.5) - own * float32(0.132) * (own / (others * float32(3.2) + own))


@kernel
def scatter(
    rows: Csr,
    unit: float,
    weights: np.ndarray,
    changes: np.ndarray,
    sums: np.ndarray,
    low: int,
    high: int,
) -> None:
    """Adds Fᵀ·changes to the rows `low` to `high` of `sums`."""
    pointers, columns, values = rows
    width, end = sums.shape[1], np.uint64(len(columns) - 1)
    for i in range(len(weights)):
        scale = weights[i] * unit
        for k in range(0, width, LANES):
            change = load(changes, i * width + k, LANES)
            if simd.largest(change * change) > 0:
                for e in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
                    ahead = columns[min(e + np.uint64(_AHEAD), end)]
                    prefetch(sums, min(max(ahead, low), high) * width + k)
                    if low <= columns[e] < high:
                        _add_to(sums, columns[e] * width + k, change * float32(values[e] * scale))


@kernel
def column_sums(table: np.ndarray, weights: np.ndarray, logarithms: bool) -> np.ndarray:
    """(2, width) sums down the table of t, and of t·log t or t², with its rows weighted if asked."""
    width = table.shape[1]
    found = np.zeros((2, width))
    for i in range(len(table)):
        weight = weights[i] if len(weights) else 1.0
        for k in range(0, width, LANES):
            term = larger(load(table, i * width + k, LANES), 0 if logarithms else -np.inf)
            _add_to(found, k, term * weight)
            _add_to(found, width + k, term * weight * (simd.log(term + _TINY) if logarithms else term))
    return found
