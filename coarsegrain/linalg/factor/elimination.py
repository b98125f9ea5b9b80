"""Kernels of the supernodal factorisation K = (I − Lᵀ) diag(pivots) (I − U), L and U strictly upper.

A pivot is the row's leak plus its remaining links, never a difference (Grassmann, Taksar and Heyman 1985).
So for a Laplacian every entry is a sum of positive terms, and right in relative terms.
"""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.simd import add_product, item, load, store, zeros

STRIP = 32
"""Columns that one update handles at once. The entries are padded by as many."""
LEAST_PIVOT = 1e-307
"""The reciprocal of a smaller one may overflow, so its node is held at 0."""
PANEL = 4
"""Right-hand sides that one solve handles at once."""


@kernel
def assemble(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    plan: tuple,
    pinned: np.ndarray,
    position: np.ndarray,
    entries: np.ndarray,
    leak: np.ndarray,
) -> None:
    """Copy −K's upper triangle into the blocks. A link to a pinned node becomes a leak."""
    order, rank, first, _, columns, starts, offsets = plan
    for block in range(len(first) - 1):
        length = starts[block + 1] - starts[block]
        for place in range(length):
            position[columns[starts[block] + place]] = place
        for step in range(first[block], first[block + 1]):
            node, row = order[step], offsets[block] + (step - first[block]) * length
            if pinned[node]:
                leak[step] = 0.0
                continue
            for entry in range(indptr[node], indptr[node + 1]):
                other = indices[entry]
                if pinned[other]:
                    leak[step] -= data[entry]
                elif rank[other] > step:
                    entries[row + position[rank[other]]] -= data[entry]


@kernel
def eliminate(
    plan: tuple,
    lower: np.ndarray,
    upper: np.ndarray,
    sides: int,
    leak: np.ndarray,
    pivots: np.ndarray,
    work: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Factorise in place, left-looking. With one side, `lower` is `upper`. `work` is (4, n) of −1."""
    _, _, first, owner, columns, starts, offsets = plan
    position, waiting, following, reached = work[0], work[1], work[2], work[3]
    for block in range(len(first) - 1):
        low, high, base, start = first[block], first[block + 1], offsets[block], starts[block]
        length = starts[block + 1] - start
        for place in range(length):
            position[columns[start + place]] = place
        source = waiting[block]
        while source >= 0:
            after, place = following[source], reached[source]
            origin, listed = offsets[source], starts[source]
            span, depth = starts[source + 1] - listed, first[source + 1] - first[source]
            while place < span and columns[listed + place] < high:
                row = base + (columns[listed + place] - low) * length
                for side in range(sides):
                    across, along = (lower, upper) if side == 0 else (upper, lower)
                    for k in range(depth):
                        scratch[STRIP + k] = across[origin + k * span + place] * pivots[first[source] + k]
                    for strip in range(place + 1, span, STRIP):
                        total = zeros(along, STRIP)
                        for k in range(depth):
                            terms = load(along, origin + k * span + strip, STRIP)
                            total = add_product(total, scratch[STRIP + k], terms)
                        store(scratch, 0, total)
                        for lane in range(min(STRIP, span - strip)):
                            target = position[np.uint32(columns[np.uint64(listed + strip + lane)])]
                            along[np.uint64(row + target)] += scratch[lane]
                place += 1
            if place < span:
                heir = owner[columns[listed + place]]
                reached[source], following[source], waiting[heir] = place, waiting[heir], source
            source = after

        for k in range(high - low):
            row = base + k * length
            pivot = leak[low + k]
            for place in range(k + 1, length):
                pivot += upper[np.uint64(row + place)]
            pivots[low + k] = pivot = 0.0 if abs(pivot) < LEAST_PIVOT else pivot
            inverse = 1 / pivot if pivot else 0.0
            for side in range(sides):
                along = upper if side == 0 else lower
                for place in range(k + 1, length):
                    along[np.uint64(row + place)] *= inverse
            if leak[low + k]:
                for place in range(k + 1, length):
                    leak[columns[start + place]] += lower[row + place] * leak[low + k]
            for later in range(k + 1, high - low):
                for side in range(sides):
                    across, along = (lower, upper) if side == 0 else (upper, lower)
                    share, shift = across[row + later] * pivot, (later - k) * length
                    for place in range(row + later + 1, row + length):
                        along[np.uint64(place + shift)] += share * along[np.uint64(place)]
        if high - low < length:
            heir = owner[columns[start + high - low]]
            reached[block], following[block], waiting[heir] = high - low, waiting[heir], block


@kernel
def substitute(
    plan: tuple,
    lower: np.ndarray,
    upper: np.ndarray,
    pivots: np.ndarray,
    sides: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    work: np.ndarray,
) -> None:
    """Overwrite each row b of `sides` (at most PANEL by n) with after · K⁻¹ (before · b)."""
    order, rank, first, _, columns, starts, offsets = plan
    last = len(sides) - 1  # spare lanes repeat the last row
    a, b, c, d = sides[0], sides[min(1, last)], sides[min(2, last)], sides[last]
    for step in range(len(order)):
        node, at = np.uint32(order[step]), np.uint64(step * PANEL)
        for lane, value in enumerate((a[node], b[node], c[node], d[node])):
            work[at + np.uint64(lane)] = value * before[node]
    for block in range(len(first) - 1):
        start, length = starts[block], starts[block + 1] - starts[block]
        for k in range(first[block + 1] - first[block]):
            step, row = first[block] + k, offsets[block] + k * length
            known = load(work, step * PANEL, PANEL)
            for place in range(k + 1, length):
                at = columns[np.uint64(start + place)] * PANEL
                store(work, at, add_product(load(work, at, PANEL), lower[np.uint64(row + place)], known))
    for block in range(len(first) - 2, -1, -1):
        start, length = starts[block], starts[block + 1] - starts[block]
        for k in range(first[block + 1] - first[block] - 1, -1, -1):
            step, row = first[block] + k, offsets[block] + k * length
            inverse = 1 / pivots[step] if pivots[step] else 0.0
            total = add_product(zeros(work, PANEL), inverse, load(work, step * PANEL, PANEL))
            for place in range(length - 1, k, -1):
                known = load(work, columns[np.uint64(start + place)] * PANEL, PANEL)
                total = add_product(total, upper[np.uint64(row + place)], known)
            store(work, step * PANEL, total)
    for index in range(len(order)):
        slot, scale = np.uint32(rank[index]) * PANEL, after[index]
        a[index], b[index] = item(work, slot) * scale, item(work, slot + 1) * scale
        c[index], d[index] = item(work, slot + 2) * scale, item(work, slot + 3) * scale
