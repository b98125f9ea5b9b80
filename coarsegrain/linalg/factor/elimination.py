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
from coarsegrain.linalg.factor.ordering import SymbolicFactor
from coarsegrain.linalg.simd import add_product, item, load, store, zeros

STRIP = 32
"""The columns that one update sums in registers. Many more would not fit there. An update may read this far
past a block's end, so the entries are padded by as many."""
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
    `scratch` has room for `STRIP` numbers and the pivots of one block.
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
            while source_start + place < source_end and plan.columns[source_start + place] < high:
                row = plan.offsets[block] + (plan.columns[source_start + place] - low) * length
                _update_row(plan, source, place, lower, upper, row, pivots, position, scratch)
                if not symmetric:
                    _update_row(plan, source, place, upper, lower, row, pivots, position, scratch)
                place += 1
            wait(source, place)
            source = next_source

        _eliminate_block(plan, block, lower, upper, symmetric, leak, pivots)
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


@kernel(inline="always")
def _eliminate_block(
    plan: SymbolicFactor,
    block: int,
    lower: np.ndarray,
    upper: np.ndarray,
    symmetric: bool,
    leak: np.ndarray,
    pivots: np.ndarray,
) -> None:
    """Dense elimination of a block's own pivots, once all earlier blocks have updated it."""
    low, start = plan.first[block], plan.starts[block]
    depth, length = plan.first[block + 1] - low, plan.starts[block + 1] - start
    for k in range(depth):
        row = plan.offsets[block] + k * length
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
        for later in range(k + 1, depth):
            first, end, shift = row + later + 1, row + length, (later - k) * length
            _add_shifted(upper, first, end, shift, lower[row + later] * pivot)
            if not symmetric:
                _add_shifted(lower, first, end, shift, upper[row + later] * pivot)


@kernel(inline="always")
def _add_shifted(entries: np.ndarray, first: int, end: int, shift: int, factor: float) -> None:
    """entries[first + shift : end + shift] += factor * entries[first:end]."""
    for place in range(first, end):
        entries[np.uint64(place + shift)] += factor * entries[np.uint64(place)]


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
