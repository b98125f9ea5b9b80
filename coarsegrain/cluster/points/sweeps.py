"""Kernels of the leave-one-out update (see `leave_one_out`), on dense statistics in single precision.

Row i has a weight w, entries x, *flows* f = w·x and memberships q. A group is described by

- its *sums* S = Σ q f, one for each column: a column of `sums` (d, width);
- its mass M = Σ q w: an entry of `totals[0]`;
- its *norm* N, which is Σⱼ Sⱼ under KL and the expected ‖S‖² otherwise: an entry of `totals[1]`.

The distortion is a constant less Σ M φ(S / M) over the groups. So a row's *score* for a group is the rise of
M φ(S / M) when it joins, which involves only the row's own columns. Terms that are the same for all groups
are dropped. `width` is the number of groups rounded up to whole SIMD vectors, and `LANES` groups are scored
at once.
"""

from typing import Any

import numpy as np
from numpy import float32

from coarsegrain._util.jit import kernel
from coarsegrain.linalg import simd
from coarsegrain.linalg.simd import LANES, add_product, at_least, larger, load, prefetch, spread, store

_PRUNED = -8.0
"""A membership whose exponent is below this is 0. Much lower, and rows never turn hard enough to be skipped;
much higher, and memberships of several per cent are lost."""
_STILL = 2e-3
"""A row whose memberships would change by less is left alone, which saves writing to the sums."""
_HARD, _SKIPPED_SWEEPS = 0.9999, 3
"""A still row with a membership above `_HARD` sits out so many sweeps. Many more, and it would miss a whole
relaxation."""
_AHEAD = 48
"""How many entries ahead the sums are prefetched. Too few arrive late, and too many are evicted unread."""
_CACHED_SUMS = 1 << 18
"""So few sums stay in the cache, and prefetching them would only cost time."""
_TINY = 1e-30
"""Keeps divisors and the arguments of logarithms off 0. It and its reciprocal both fit single precision."""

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
    """Updates each row's memberships in turn, its own share left out. Returns the weight that moved.

    Args:
        rows: The b rows, whose entries count times `unit`.
        weights: (b,) their weights.
        responsibilities: (b, width) their memberships, which are updated.
        skip_count: (b,) the sweeps that each row still sits out, which are updated.
        sums: (d, width). They follow each row at once if `changes` has no rows, and are otherwise only read.
        totals: (2, width). They always follow, which keeps the rows from all rushing into one empty group.
        size: The number of groups.
        kl: Whether the distance is KL, or else squared Euclidean.
        temperature: It may be 0.
        changes: (b, width) zeros that receive what `scatter` must add to the sums, or an array of no rows.
    """
    pointers, columns, values = rows
    width = sums.shape[1]
    sums_follow = len(changes) == 0
    must_prefetch = sums.size > _CACHED_SUMS
    coldness = 1 / max(temperature, _TINY)
    scores, norm_gains, padding = np.empty(width, float32), np.empty(width, float32), np.empty(width, float32)
    for k in range(width):
        padding[k] = 0.0 if k < size else -np.inf
    moved, fetched = 0.0, 0
    for i in range(len(weights)):
        if skip_count[i] > 0:
            skip_count[i] -= 1
            continue
        while must_prefetch and fetched < len(weights) and pointers[fetched] < pointers[i + 1] + _AHEAD:
            if skip_count[fetched] == 0 and fetched > i:
                for e in range(pointers[fetched], pointers[fetched + 1]):
                    for k in range(0, width, LANES):
                        prefetch(sums, columns[np.uint64(e)] * width + k)
            fetched += 1

        # Score every group. Each statistic first loses the row's own share, `held` times its part.
        first, last = np.uint64(pointers[i]), np.uint64(pointers[i + 1])
        w, scale = float32(weights[i]), weights[i] * unit
        best = spread(-np.inf)
        for k in range(0, width, LANES):
            held = load(responsibilities, i * width + k, LANES)
            mass = larger(load(totals, k, LANES) - held * w, 0) + w * float32(1e-4)  # never 0
            overlap, own_norm = spread(0), float32(0)
            if kl:
                for e in range(first, last):
                    f = float32(values[e] * scale + _TINY)
                    others = larger(load(sums, columns[e] * width + k, LANES) - held * f, 0)
                    overlap = overlap + simd.log(secant_point(others, f)) * f
                    own_norm += f
                density = larger(load(totals, width + k, LANES) - held * own_norm, 0) / mass
                log_joint = simd.log(mass + w)
                dilution = simd.log(secant_point(mass, w)) - log_joint + 1  # (M / w) log(1 + w / M)
                score = overlap - log_joint * own_norm - density * w * dilution
                norm_gain = spread(own_norm)
            else:
                for e in range(first, last):
                    f = float32(values[e] * scale)
                    overlap = overlap + (load(sums, columns[e] * width + k, LANES) - held * f) * f
                    own_norm += f * f
                norm_gain = overlap * 2 + own_norm
                norm = larger(load(totals, width + k, LANES) - held * norm_gain, 0)
                score = (norm_gain - norm * w / mass) / (mass + w)
            score = score + load(padding, k, LANES)
            store(scores, k, score)
            store(norm_gains, k, norm_gain)
            best = larger(best, score)

        # Replace the scores by the odds, mass · exp(score / (w T)). An empty group keeps a small chance.
        top, sharpness = simd.largest(best), min(coldness / w, 1e30)
        all_odds = spread(0)
        for k in range(0, width, LANES):
            exponent = larger((load(scores, k, LANES) - top) * sharpness, 2 * _PRUNED)
            mass = larger(load(totals, k, LANES), w * 1e-3)
            odds = simd.exp(exponent) * at_least(exponent, _PRUNED) * mass
            store(scores, k, odds)
            all_odds = all_odds + odds

        # Replace the odds by the changes of the memberships.
        scaling = float32(1) / simd.total(all_odds)
        rises, peak = spread(0), spread(0)
        for k in range(0, width, LANES):
            share = load(scores, k, LANES) * scaling
            change = share - load(responsibilities, i * width + k, LANES)
            store(scores, k, change)
            rises = rises + larger(change, 0)
            peak = larger(peak, share)
        step = simd.total(rises)
        if not step > _STILL:  # which also holds for NaN
            skip_count[i] = _SKIPPED_SWEEPS if simd.largest(peak) > _HARD else 0
            continue

        # Apply the changes.
        moved += w * step
        for k in range(0, width, LANES):
            change = load(scores, k, LANES)
            if width > LANES and simd.largest(change * change) == 0:
                continue
            _add_to(responsibilities, i * width + k, change)
            _add_to(totals, k, change * w)
            _add_to(totals, width + k, change * load(norm_gains, k, LANES))
            if sums_follow:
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
def secant_point(others: Any, own: float32) -> Any:
    """The y at which the slope of s·log s equals that of its secant from s = `others` to `others + own`.

    So own·(log y + 1) is the rise of s·log s, with one logarithm and no cancellation. y runs from others +
    own / 2 for a small `own` to own / e for a large one, and this rational function joins those two limits to
    about 3%.
    """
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
    """Adds each row's flows, times its `changes` (b, width), to the rows `low` to `high` of `sums`."""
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
    """(2, width) the sums down each column of the entries t, and of t·log t or else t².

    The table's rows count by `weights`, unless that is empty.
    """
    width = table.shape[1]
    found = np.zeros((2, width))
    for i in range(len(table)):
        weight = weights[i] if len(weights) else 1.0
        for k in range(0, width, LANES):
            term = larger(load(table, i * width + k, LANES), 0 if logarithms else -np.inf)
            _add_to(found, k, term * weight)
            _add_to(found, width + k, term * weight * (simd.log(term + _TINY) if logarithms else term))
    return found
