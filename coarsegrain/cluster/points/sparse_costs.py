"""What it costs to merge two groups of sparse rows, or to move one row, and the search for the cheapest.

Describe a group by its mass M, its sums S (see `group_sums`) and its *norm* N, which is Σⱼ Sⱼ under KL and
‖S‖² under squared Euclidean distance. Joining two groups adds a distortion that depends on their masses,
their norms and their *overlap*, a sum over the columns that both have. A row is a group of one, so the same
formula prices a move: the cost of joining the new group, less that of joining the rest of the old one.

Among many groups, a row overlaps only a few. `best_alternatives` finds those by going through the row's
columns in S, as a search engine goes through an inverted index. Of the groups that it does not overlap, the
light ones cost about the least, so a few of those *strangers* are tried too. The candidates are ranked in
single precision, and the winner is then priced exactly.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy import float32

from coarsegrain._util.jit import kernel
from coarsegrain.cluster.points.sparse_rows import squared_lengths
from coarsegrain.cluster.points.sweeps import Csr, arrays_of, secant_point
from coarsegrain.linalg import simd
from coarsegrain.linalg.blocks import Matrix, map_rows, stack_rows
from coarsegrain.linalg.simd import LANES, load, prefetch, store

_TOP_ENTRIES = 48
"""The search reads at most this many of a column's largest entries. Without a limit, a hub would cost m for
each of its neighbours. With far fewer, rows miss their best groups."""
_SEARCH_WORK = 1 << 24
"""Small inputs read more of each column, until a search reads this many entries. With much more, middling
inputs would be slowed; with much less, small ones would miss groups that cost nothing to find."""
_AHEAD = np.uint64(8)
"""How many entries ahead a column is prefetched. Too few arrive late, and too many are evicted unread."""
_LEAST_REST = 1e-7
"""If a row leaves less than this share of its weight behind, its group counts as emptied. The rest's sums are
differences, and would be mostly rounding."""
_TINY = 1e-30
"""The floor on masses and flows that are divided by. Its reciprocal fits single precision, which ends at
3e38."""
_MASS, _DENSITY, _OVERLAP, _LAST_ROW = range(4)
"""The search's record of a group: its mass, its norm over that, its overlap with the row so far, and the last
row that met it. They lie side by side, so that meeting a group touches one cache line."""


class Groups(NamedTuple):
    """The m groups, as the kernels read them."""

    kl: bool
    by_column: Csr
    """Sᵀ, in which the groups of each column ascend."""
    masses: np.ndarray
    norms: np.ndarray


def describe_groups(sums: sp.csr_array, masses: np.ndarray, kl: bool) -> Groups:
    """The groups with these `sums` (m, d) and `masses` (m,)."""
    norms = sums.sum(axis=1) if kl else stack_rows(sums, squared_lengths, 1.0)
    return Groups(kl, arrays_of(sums.T.tocsr()), masses, norms)


def all_merger_costs(groups: Groups) -> np.ndarray:
    """(m, m) the distortion that merging each pair would add, below the diagonal."""
    size = len(groups.masses)
    costs = np.zeros((size, size))
    _fill_merger_costs(groups, costs)
    return costs


def best_alternatives(
    rows: Matrix,
    weights: np.ndarray,
    labels: np.ndarray,
    active: np.ndarray,
    groups: Groups,
    unit: float,
    strangers: np.ndarray,
    ranks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best other group, and the exact rise in distortion were it to move there alone.

    Args:
        rows: (n, d), local or sharded.
        weights, labels: (n,) the weight and the group of each row.
        active: (n,) which rows to do. The others get their own group, at no cost.
        groups: The groups that these rows form.
        unit: The factor that brings the entries to at most 1.
        strangers: (m, s) the groups that the rows of each group try, whether they overlap them or not.
        ranks: (m,) a row tries no group of a lower rank than its own. If it is empty, all are tried.
    """
    top = _top_entries(groups, max(_TOP_ENTRIES, _SEARCH_WORK // max(rows.nnz, 1)), unit)
    parts = map_rows(
        rows, _search_block, groups, top, unit, strangers, ranks, by_row=[weights, labels, active]
    )
    runners_up, costs = zip(*parts, strict=True)
    return np.concatenate(runners_up), np.concatenate(costs)


def _top_entries(groups: Groups, most: int, unit: float) -> Csr:
    """At most `most` of each column's entries, times `unit`, in single precision and padded by `LANES`."""
    pointers, members, sums = groups.by_column
    top = np.zeros_like(pointers), np.empty_like(members), np.zeros(len(sums) + LANES, np.float32)
    _keep_largest(groups.by_column, most, unit, top)
    filled = top[0][-1]
    return top[0], top[1][:filled], top[2][: filled + LANES]


@kernel
def _keep_largest(by_column: Csr, most: int, unit: float, top: Csr) -> None:
    pointers, members, sums = by_column
    top_pointers, top_groups, top_sums = top
    filled = 0
    for column in range(len(pointers) - 1):
        first, end = pointers[column], pointers[column + 1]
        least = 0.0
        if end - first > most:  # no more than `most` entries can each hold 1 / most of their column
            for e in range(first, end):
                least += abs(sums[e]) / most
        for e in range(first, end):
            if abs(sums[e]) >= least:
                top_groups[filled] = members[e]
                top_sums[filled] = sums[e] * unit
                filled += 1
        top_pointers[column + 1] = filled


def _search_block(
    block: sp.csr_array, start: int, weights: np.ndarray, labels: np.ndarray, active: np.ndarray, *shared: Any
) -> tuple[np.ndarray, np.ndarray]:
    runners_up, costs = labels.astype(int), np.zeros(len(labels))
    _search(arrays_of(block), weights, labels.astype(int), active, *shared, runners_up, costs)
    return runners_up, costs


@kernel
def _overlap(kl: bool, first: float, second: float) -> float:
    """One column's term of the overlap of two groups, whose sums there are `first` and `second`."""
    if not kl:
        return first * second
    if min(first, second) <= 1e-300:
        return 0.0
    return first * np.log1p(second / first) + second * np.log1p(first / second)


@kernel
def _joining_cost(
    kl: bool, mass_a: float, norm_a: float, mass_b: float, norm_b: float, overlap: float
) -> float:
    """The distortion added by joining two groups."""
    if kl:
        return norm_b * np.log1p(mass_a / mass_b) + norm_a * np.log1p(mass_b / mass_a) - overlap
    return (norm_a * (mass_b / mass_a) + norm_b * (mass_a / mass_b) - 2 * overlap) / (mass_b + mass_a)


@kernel
def _fill_merger_costs(groups: Groups, costs: np.ndarray) -> None:
    kl, (pointers, members, sums), masses, norms = groups
    for j in range(len(pointers) - 1):
        for e in range(pointers[j], pointers[j + 1]):
            for other in range(pointers[j], e):
                costs[members[e], members[other]] += _overlap(kl, sums[e], sums[other])
    for a in range(len(masses)):
        for b in range(a):
            costs[a, b] = _joining_cost(kl, masses[a], norms[a], masses[b], norms[b], costs[a, b])


@kernel
def _search(
    rows: Csr,
    weights: np.ndarray,
    labels: np.ndarray,
    active: np.ndarray,
    groups: Groups,
    top: Csr,
    unit: float,
    strangers: np.ndarray,
    ranks: np.ndarray,
    runners_up: np.ndarray,
    costs: np.ndarray,
) -> None:
    """`best_alternatives` for one block. Overlaps and estimates are per unit of the row's weight."""
    pointers, columns, values = rows
    top_pointers, top_groups, top_sums = top
    kl, by_column, masses, norms = groups
    size = len(masses)
    records = np.zeros((size, 4), float32)
    whole_records = records.view(np.int32)
    for k in range(size):
        records[k, _MASS] = max(masses[k], _TINY)
        records[k, _DENSITY] = norms[k] / masses[k] * (unit if kl else unit * unit)
        whole_records[k, _LAST_ROW] = -1
    # The groups that the row has met, and their records turned into arrays for SIMD.
    met = np.empty(size + strangers.shape[1] + 1, np.uint32)
    met_masses, met_densities, met_overlaps = np.ones((3, len(met) + LANES), float32)
    terms = np.empty(len(met) + LANES, float32)

    for i in range(len(labels)):
        if not active[i]:
            continue
        weight, home = weights[i], labels[i]
        own_norm, count = 0.0, 0
        for s in range(strangers.shape[1]):
            met[count] = strangers[home, s]
            whole_records[strangers[home, s], _LAST_ROW] = i
            count += 1

        for e in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
            _prefetch_columns(columns, e, top)
            _prefetch_columns(columns, e, by_column)
            x = values[e] * unit
            own_norm += x if kl else x * x
            first = np.uint64(top_pointers[columns[e]])
            length = np.uint64(top_pointers[columns[e] + 1]) - first
            per_flow = 1 / max(weight * x, _TINY)
            for at in range(0, length, LANES):
                others = load(top_sums, np.int64(first) + at, LANES)
                if kl:
                    store(terms, at, (simd.log(secant_point(others * per_flow, float32(1))) + 1) * x)
                else:
                    store(terms, at, others * x)
            for at in range(length):
                group = np.uint64(top_groups[first + at])
                records[group, _OVERLAP] += terms[at]
                # Always write, and advance only for a new group: a branch would be mispredicted.
                met[np.uint64(count)] = group
                count += whole_records[group, _LAST_ROW] != i
                whole_records[group, _LAST_ROW] = i

        for c in range(count):
            k = met[c]
            is_barred = k == home or (len(ranks) > 0 and ranks[k] < ranks[home])
            met_masses[c], met_densities[c] = records[k, _MASS], records[k, _DENSITY]
            met_overlaps[c] = -np.inf if is_barred else records[k, _OVERLAP]
            records[k, _OVERLAP] = 0
        for at in range(0, count, LANES):
            mass, density = load(met_masses, at, LANES), load(met_densities, at, LANES)
            store(terms, at, _estimate(kl, weight, own_norm, mass, density, load(met_overlaps, at, LANES)))
        runner_up, least = home, np.inf
        for c in range(count):
            if terms[c] < least:
                runner_up, least = met[c], terms[c]

        runners_up[i] = runner_up
        joining = _attachment_cost(rows, i, weight, groups, runner_up, False)
        costs[i] = joining - _attachment_cost(rows, i, weight, groups, home, True)


@kernel(_nrt=False)  # no reference counting in the inner loop
def _prefetch_columns(columns: np.ndarray, e: int, by_column: Csr) -> None:
    """Ask for what the entries after `e` will read. A column's bounds must arrive before its entries."""
    pointers, members, sums = by_column
    last = np.uint64(len(columns) - 1)
    far, near = columns[min(e + _AHEAD + _AHEAD, last)], columns[min(e + _AHEAD, last)]
    prefetch(pointers, far)
    first_entry, last_entry = pointers[near], pointers[near + 1] - 1
    for entry in range(first_entry, min(last_entry, first_entry + _TOP_ENTRIES), LANES):
        prefetch(members, entry)
        prefetch(sums, entry)
    prefetch(members, last_entry)
    prefetch(sums, last_entry)


@kernel(inline="always")
def _estimate(kl: bool, weight: float, own_norm: float, mass: Any, density: Any, overlap: Any) -> Any:
    """`_joining_cost` over the row's weight, for `LANES` groups at once. `density` is a norm over a mass."""
    if kl:
        ratio = mass * (1 / max(weight, _TINY))
        spreading = simd.log(ratio + 1)
        dilution = simd.log(secant_point(ratio, float32(1))) + 1 - spreading  # ratio · log(1 + 1 / ratio)
        cost = density * dilution + spreading * own_norm - overlap
    else:
        cost = (mass * own_norm + density - overlap * 2) / (mass + weight)
    return cost


@kernel(_nrt=False)
def _attachment_cost(rows: Csr, i: int, weight: float, groups: Groups, group: int, is_member: bool) -> float:
    """The exact distortion that row i adds by joining a group. If it `is_member`, it is first taken out."""
    pointers, columns, values = rows
    kl, (sum_pointers, members, sums), masses, norms = groups
    overlap, own_norm = 0.0, 0.0
    for e in range(pointers[i], pointers[i + 1]):
        flow = weight * values[e]
        own_norm += flow if kl else flow * flow
        slot, end = sum_pointers[columns[e]], sum_pointers[columns[e] + 1]
        span = end - slot
        while span > 1:  # bisect for the group among those of the column
            slot += span // 2 if members[slot + span // 2] <= group else 0
            span -= span // 2
        if slot < end and members[slot] == group:
            overlap += _overlap(kl, sums[slot] - flow if is_member else sums[slot], flow)

    mass, norm = masses[group], norms[group]
    if is_member:
        mass -= weight
        norm -= own_norm if kl else own_norm + 2 * overlap
        if mass <= _LEAST_REST * weight:
            return 0.0
    return _joining_cost(kl, weight, own_norm, mass, max(norm, 0.0), overlap)
