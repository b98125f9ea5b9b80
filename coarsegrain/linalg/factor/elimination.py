"""Kernels of the factorisation K = (I − Lᵀ) diag(pivots) (I − U), with L and U strictly upper triangular.

K is given by its *links*, the negatives of its entries off the diagonal, and its *leaks*, its row sums.
Eliminating node k adds link(i, k) · link(k, j) / pivot to the link from i to j, and passes on k's leak in the
same way. The pivot is k's leak plus its remaining links, never a difference (Grassmann, Taksar and Heyman
1985, "Regenerative analysis and steady state distributions for Markov chains"). So for a Laplacian every
entry is a sum of positive terms, and right in relative terms. The diagonal of K is never read.

The factorisation is *supernodal*: consecutive pivots whose rows have one pattern form a dense block, as
`SymbolicFactor` describes. `upper` holds the blocks of U, one after another, and `lower` those of L in the
same pattern. It is also *left-looking*: a block collects the updates of all earlier ones just before its own
pivots are eliminated.

Indices are cast to unsigned types in inner loops, which spares numba's check for negative ones.
"""

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.factor.ordering import WIDEST, SymbolicFactor
from coarsegrain.linalg.simd import add_product, item, load, store, zeros

STRIP = 32
"""The columns that one update sums in registers. Many more would not fit there. An update may read this far
past a block's end, so the entries are padded by as many."""
TILE_ROWS, TILE = 4, 8
"""The rows and columns that a tile of updates sums in registers. `_update_tile` is written out for this many
rows. With more columns they would not fit, and with fewer the arithmetic would wait for its operands."""
SCRATCH = TILE_ROWS * (TILE + WIDEST)
"""The numbers that `eliminate` needs beside the factors."""
LEAST_PIVOT = 1e-307
"""The reciprocal of a smaller one may overflow, so its node is held at 0."""
PANEL = 4
"""The right-hand sides that one solve handles at once. `substitute` is written out for this number."""


@kernel
def assemble(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    plan: SymbolicFactor,
    pinned: np.ndarray,
    position: np.ndarray,
    entries: np.ndarray,
    leak: np.ndarray,
) -> None:
    """Add the links to later steps, of the CSR matrix K, to the zeros `entries`.

    A link to a node that is `pinned` (n,) is added to `leak` (n,) instead, which is in the order of the
    steps. `position` (n,) is scratch.
    """
    for block in range(len(plan.first) - 1):
        start = plan.starts[block]
        length = plan.starts[block + 1] - start
        for place in range(length):
            position[plan.columns[start + place]] = place
        for step in range(plan.first[block], plan.first[block + 1]):
            node = plan.order[step]
            if pinned[node]:
                leak[step] = 0.0
                continue
            row = plan.offsets[block] + (step - plan.first[block]) * length
            for entry in range(indptr[node], indptr[node + 1]):
                other = indices[entry]
                if pinned[other]:
                    leak[step] -= data[entry]
                elif plan.rank[other] > step:
                    entries[row + position[plan.rank[other]]] -= data[entry]


@kernel(_nrt=False)  # no reference counting in the inner loops
def eliminate(
    plan: SymbolicFactor,
    lower: np.ndarray,
    upper: np.ndarray,
    symmetric: bool,
    leak: np.ndarray,
    pivots: np.ndarray,
    work: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Turn the assembled links into the factors, in place, and fill `pivots` (n,).

    If K is `symmetric`, `lower` is the same array as `upper`. `work` is (4, n) integers that start at −1, and
    `scratch` is (`SCRATCH`,).
    """
    # A finished block waits in a linked list for the next block that it updates. The list of block b starts
    # at waiting[b] and goes on by `following`. `reached` is how many of a block's columns are dealt with.
    position, waiting, following, reached = work[0], work[1], work[2], work[3]

    def wait(source: int, place: int) -> None:
        at = plan.starts[source] + place
        if at < plan.starts[source + 1]:
            target = plan.owner[plan.columns[at]]
            reached[source] = place
            following[source] = waiting[target]
            waiting[target] = source

    for block in range(len(plan.first) - 1):
        low, high, start = plan.first[block], plan.first[block + 1], plan.starts[block]
        length = plan.starts[block + 1] - start
        for place in range(length):
            position[plan.columns[start + place]] = place

        source = waiting[block]
        while source >= 0:
            next_source, place = following[source], reached[source]
            source_start, source_end = plan.starts[source], plan.starts[source + 1]
            end = place
            while source_start + end < source_end and plan.columns[source_start + end] < high:
                end += 1
            while place + TILE_ROWS <= end:
                _update_tile(plan, source, place, lower, upper, block, pivots, position, scratch)
                if not symmetric:
                    _update_tile(plan, source, place, upper, lower, block, pivots, position, scratch)
                place += TILE_ROWS
            while place < end:
                row = plan.offsets[block] + (plan.columns[source_start + place] - low) * length
                _update_row(plan, source, place, lower, upper, row, pivots, position, scratch)
                if not symmetric:
                    _update_row(plan, source, place, upper, lower, row, pivots, position, scratch)
                place += 1
            wait(source, place)
            source = next_source

        _eliminate_block(plan, block, lower, upper, symmetric, leak, pivots, scratch)
        wait(block, high - low)


@kernel(inline="always")
def _update_row(
    plan: SymbolicFactor,
    source: int,
    place: int,
    across: np.ndarray,
    along: np.ndarray,
    row: int,
    pivots: np.ndarray,
    position: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add the links that lead through the pivots of block `source` to the row that starts at along[row].

    That row belongs to the source's column number `place`. `position` maps a step to its place in the row.
    """
    origin, start, low = plan.offsets[source], plan.starts[source], plan.first[source]
    length, depth = plan.starts[source + 1] - start, plan.first[source + 1] - low
    for k in range(depth):
        scratch[STRIP + k] = across[origin + k * length + place] * pivots[low + k]
    for strip in range(place + 1, length, STRIP):
        total = zeros(along, STRIP)
        for k in range(depth):
            total = add_product(total, scratch[STRIP + k], load(along, origin + k * length + strip, STRIP))
        store(scratch, 0, total)
        for lane in range(min(STRIP, length - strip)):
            target = position[np.uint32(plan.columns[np.uint64(start + strip + lane)])]
            along[np.uint64(row + target)] += scratch[lane]


@kernel(_nrt=False)
def _update_tile(
    plan: SymbolicFactor,
    source: int,
    place: int,
    across: np.ndarray,
    along: np.ndarray,
    block: int,
    pivots: np.ndarray,
    position: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`_update_row` for the four rows of `block` that belong to the source's columns from `place` on.

    Each entry of the source is read once for all four. The later rows also get sums left of their diagonal,
    where nothing is ever read.
    """
    origin, start, low = plan.offsets[source], plan.starts[source], plan.first[source]
    length, depth = plan.starts[source + 1] - start, plan.first[source + 1] - low
    factors = TILE_ROWS * TILE  # they lie behind the tile's sums
    for k in range(depth):
        for member in range(TILE_ROWS):
            link = across[np.uint64(origin + k * length + place + member)]
            scratch[np.uint64(factors + TILE_ROWS * k + member)] = link * pivots[low + k]

    width = plan.starts[block + 1] - plan.starts[block]
    base, steps = plan.offsets[block] - plan.first[block] * width, plan.columns[start + place :]
    rows = base + steps[0] * width, base + steps[1] * width, base + steps[2] * width, base + steps[3] * width
    for strip in range(place + 1, length, TILE):
        a = b = c = d = zeros(along, TILE)
        for k in range(depth):
            entries, at = load(along, origin + k * length + strip, TILE), factors + TILE_ROWS * k
            a = add_product(a, item(scratch, at), entries)
            b = add_product(b, item(scratch, at + 1), entries)
            c = add_product(c, item(scratch, at + 2), entries)
            d = add_product(d, item(scratch, at + 3), entries)
        store(scratch, 0, a)
        store(scratch, TILE, b)
        store(scratch, 2 * TILE, c)
        store(scratch, 3 * TILE, d)
        for lane in range(min(TILE, length - strip)):
            target = position[np.uint32(plan.columns[np.uint64(start + strip + lane)])]
            for member in range(TILE_ROWS):
                along[np.uint64(rows[member] + target)] += item(scratch, member * TILE + lane)


@kernel(inline="always")
def _eliminate_block(
    plan: SymbolicFactor,
    block: int,
    lower: np.ndarray,
    upper: np.ndarray,
    symmetric: bool,
    leak: np.ndarray,
    pivots: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Dense elimination of a block's own pivots, once all earlier blocks have updated it."""
    low, start = plan.first[block], plan.starts[block]
    depth, length = plan.first[block + 1] - low, plan.starts[block + 1] - start
    for k in range(depth):
        row = plan.offsets[block] + k * length
        _update_within(plan, block, k, lower, upper, pivots, scratch)
        if not symmetric:
            _update_within(plan, block, k, upper, lower, pivots, scratch)
        pivot = leak[low + k]
        for place in range(k + 1, length):
            pivot += upper[np.uint64(row + place)]
        if abs(pivot) < LEAST_PIVOT:
            pivot = 0.0
        pivots[low + k] = pivot

        inverse = 1 / pivot if pivot else 0.0
        for place in range(k + 1, length):
            upper[np.uint64(row + place)] *= inverse
        if not symmetric:
            for place in range(k + 1, length):
                lower[np.uint64(row + place)] *= inverse

        if leak[low + k]:
            for place in range(k + 1, length):
                leak[plan.columns[start + place]] += lower[row + place] * leak[low + k]


@kernel(inline="always")
def _update_within(
    plan: SymbolicFactor,
    block: int,
    k: int,
    across: np.ndarray,
    along: np.ndarray,
    pivots: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add the links that lead through the first k pivots of a block to its own row k."""
    origin, length = plan.offsets[block], plan.starts[block + 1] - plan.starts[block]
    for earlier in range(k):
        scratch[STRIP + earlier] = across[origin + earlier * length + k] * pivots[plan.first[block] + earlier]
    for strip in range(k + 1, length if k else 0, STRIP):
        total = zeros(along, STRIP)
        for earlier in range(k):
            entries = load(along, origin + earlier * length + strip, STRIP)
            total = add_product(total, item(scratch, STRIP + earlier), entries)
        store(scratch, 0, total)
        for lane in range(min(STRIP, length - strip)):
            along[np.uint64(origin + k * length + strip + lane)] += item(scratch, lane)


@kernel
def substitute(
    plan: SymbolicFactor,
    lower: np.ndarray,
    upper: np.ndarray,
    pivots: np.ndarray,
    sides: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    work: np.ndarray,
) -> None:
    """Overwrite each row b of `sides` (at most `PANEL`, n) with after · K⁻¹ (before · b).

    `before` and `after` (n,) scale entry by entry. `work` (n · `PANEL`,) is scratch, in which the right-hand
    sides of one step lie side by side.
    """
    first, columns, starts, offsets = plan.first, plan.columns, plan.starts, plan.offsets
    last = len(sides) - 1  # spare lanes repeat the last row
    a, b, c, d = sides[0], sides[min(1, last)], sides[min(2, last)], sides[last]
    for step in range(len(plan.order)):
        node, at = np.uint32(plan.order[step]), np.uint64(step * PANEL)
        for lane, value in enumerate((a[node], b[node], c[node], d[node])):
            work[at + np.uint64(lane)] = value * before[node]

    # Forward, with I − Lᵀ: each step passes its right-hand side on to later ones.
    for block in range(len(first) - 1):
        start, length = starts[block], starts[block + 1] - starts[block]
        for k in range(first[block + 1] - first[block]):
            step, row = first[block] + k, offsets[block] + k * length
            known = load(work, step * PANEL, PANEL)
            for place in range(k + 1, length):
                at = columns[np.uint64(start + place)] * PANEL
                store(work, at, add_product(load(work, at, PANEL), lower[np.uint64(row + place)], known))

    # Backward, with diag(pivots) (I − U): each step collects the solutions of later ones.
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

    for index in range(len(plan.order)):
        slot, scale = np.uint32(plan.rank[index]) * PANEL, after[index]
        a[index], b[index] = item(work, slot) * scale, item(work, slot + 1) * scale
        c[index], d[index] = item(work, slot + 2) * scale, item(work, slot + 3) * scale
