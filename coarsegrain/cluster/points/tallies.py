"""Kernels on the sparse float64 sums S = Qᵀ diag(w) X of hard groups. Their cost does not grow with m."""

from typing import Any

import numpy as np
from numpy import float32

from coarsegrain._util.jit import kernel
from coarsegrain.cluster.points.sweeps import Csr, secant_point
from coarsegrain.linalg import simd
from coarsegrain.linalg.simd import LANES, load, prefetch, store

_AHEAD = np.uint64(8)
_TINY = 1e-30


@kernel
def _next_row(pointers: Any, columns: Any, values: Any, weights: Any, order: np.ndarray, r: int) -> int:
    """order[r]. The rows that follow lie far apart, so they are asked for now."""
    far, near = order[min(r + 8, len(order) - 1)], order[min(r + 4, len(order) - 1)]
    prefetch(pointers, far)
    prefetch(weights, far)
    for e in range(pointers[near], min(pointers[near + 1], pointers[near] + 4 * LANES), LANES // 2):
        prefetch(columns, e)
        prefetch(values, e)
    return order[r]


@kernel
def tally(
    rows: Csr,
    weights: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
    places: np.ndarray,
    lengths: np.ndarray,
    sum_columns: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fills the rows of S and their lengths, for groups whose rows are order[bounds[k]:bounds[k + 1]].

    `places` (d,) is scratch, and starts at -1.
    """
    (pointers, columns, values), filled = rows, 0
    for k in range(len(bounds) - 1):
        first = filled
        for r in range(bounds[k], bounds[k + 1]):
            i = _next_row(pointers, columns, values, weights, order, r)
            for e in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
                j = np.uint64(columns[e])
                new = places[j] < first
                place = np.uint64(filled if new else places[j])
                places[j], sum_columns[np.uint64(filled)], sums[np.uint64(filled)] = place, j, 0.0
                sums[place] += weights[i] * values[e]
                filled += new
        lengths[k] = filled - first


@kernel
def shared_entries(
    rows: Csr,
    weights: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    by_group: Csr,
    kl: bool,
    softening: np.ndarray,
    distance_scale: float,
    places: np.ndarray,
    new_pointers: np.ndarray,
    slots: np.ndarray,
    entries: np.ndarray,
    diagonals: np.ndarray,
) -> None:
    """The rows in `order`, scaled by √(w·metric), with each column replaced by its slot in S.

    The metric of a slot of group k is `distance_scale` over S + softening[k] for KL, else over softening[k].
    An entry that is its slot's only one links no two rows and is dropped. `diagonals` (n, 2) receives
    the squared length of each row's kept entries, and the row's product with S, both in the metric.
    """
    (pointers, columns, values), (sum_pointers, sum_columns, sums), filled, group = rows, by_group, 0, -1
    for r in range(len(order)):
        i = _next_row(pointers, columns, values, weights, order, r)
        if labels[i] != group:
            group = labels[i]
            for slot in range(sum_pointers[group], sum_pointers[group + 1]):
                places[sum_columns[slot]] = slot
        kept, central = 0.0, 0.0
        for e in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
            place = np.uint64(places[np.uint64(columns[e])])
            scaled = values[e] * distance_scale / (kl * sums[place] + softening[group])
            square = weights[i] * values[e] * scaled
            is_shared = weights[i] * values[e] != sums[place]
            slots[filled], entries[filled] = place, np.copysign(np.sqrt(square), values[e])
            filled += is_shared
            kept += square * is_shared
            central += scaled * sums[place]
        new_pointers[r + 1] = filled
        diagonals[r, 0], diagonals[r, 1] = kept, central


@kernel
def _overlap(kl: bool, first: float, second: float) -> float:
    """What two sums on one column save when their groups join."""
    if not kl:
        return first * second
    if min(first, second) <= 1e-300:
        return 0.0
    return first * np.log1p(second / first) + second * np.log1p(first / second)


@kernel
def _joining(kl: bool, weight: float, own: float, mass: float, norm: float, overlap: float) -> float:
    """The distortion added by joining two groups, each given by its mass and norm."""
    if kl:
        return norm * np.log1p(weight / mass) + own * np.log1p(mass / weight) - overlap
    return (own * (mass / weight) + norm * (weight / mass) - 2 * overlap) / (mass + weight)


@kernel
def merger_costs(by_column: Csr, masses: np.ndarray, norms: np.ndarray, kl: bool, costs: np.ndarray) -> None:
    """Fills the zeros `costs` (m, m) below the diagonal. S comes by column, with its groups in order."""
    pointers, groups, sums = by_column
    for j in range(len(pointers) - 1):
        for e in range(pointers[j], pointers[j + 1]):
            for other in range(pointers[j], e):
                costs[groups[e], groups[other]] += _overlap(kl, sums[e], sums[other])
    for a in range(len(masses)):
        for b in range(a):
            costs[a, b] = _joining(kl, masses[a], norms[a], masses[b], norms[b], costs[a, b])


@kernel
def best_alternatives(
    rows: Csr,
    weights: np.ndarray,
    labels: np.ndarray,
    active: np.ndarray,
    sums: Csr,
    top: Csr,
    unit: float,
    masses: np.ndarray,
    norms: np.ndarray,
    strangers: np.ndarray,
    ranks: np.ndarray,
    kl: bool,
    runners_up: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Each active row's best other group, and the exact rise in distortion were it to move there alone.

    `sums` is S by column, with its groups in order. The group is picked in float32 on `top`, the largest
    entries of each column times `unit`, padded to whole lanes. The candidates are the groups that share
    one of those with the row, and `strangers`. If there are `ranks` (m,), only a group of a higher rank than
    the row's own counts, and the one stranger is strangers[the row's group].
    """
    (pointers, columns, values), (top_pointers, top_groups, top_sums) = rows, top
    sum_pointers, sum_groups, sum_entries = sums
    size, last = len(masses), np.uint64(len(columns) - 1)
    overlaps, last_met = np.zeros(size, float32), np.full(size, -1, np.int32)
    met, terms = np.empty(size + 1, np.uint32), np.empty(size + LANES, float32)
    met_masses, met_densities, met_overlaps = np.ones((3, size + LANES), float32)
    facts = np.empty((size, 2), float32)
    for k in range(size):
        facts[k, 0], facts[k, 1] = max(masses[k], _TINY), norms[k] / masses[k] * (unit if kl else unit * unit)
    for i in range(len(labels)):
        if not active[i]:
            continue
        weight, home, own, count = weights[i], labels[i], 0.0, 0
        for k in strangers[home : home + 1] if len(ranks) else strangers:
            met[count], last_met[k] = k, i
            count += 1
        for e in range(np.uint64(pointers[i]), np.uint64(pointers[i + 1])):
            # Where a column starts must have arrived before its entries can be asked for.
            far, near = columns[min(e + _AHEAD + _AHEAD, last)], columns[min(e + _AHEAD, last)]
            prefetch(top_pointers, far)
            prefetch(sum_pointers, far)
            for end in range(2):
                prefetch(top_groups, top_pointers[near + end] - end)
                prefetch(top_sums, top_pointers[near + end] - end)
                prefetch(sum_groups, sum_pointers[near + end] - end)
                prefetch(sum_entries, sum_pointers[near + end] - end)
            x, first = values[e] * unit, np.uint64(top_pointers[columns[e]])
            length = np.uint64(top_pointers[columns[e] + 1]) - first
            own += x if kl else x * x
            inverse = 1 / max(weight * x, _TINY)
            for at in range(0, length, LANES):
                others = load(top_sums, np.int64(first) + at, LANES)
                store(
                    terms,
                    at,
                    (simd.log(secant_point(others * inverse, float32(1))) + 1 if kl else others) * x,
                )
            for at in range(length):
                group = np.uint64(top_groups[first + at])
                overlaps[group] += terms[at]
                met[np.uint64(count)] = group
                count += last_met[group] != i
                last_met[group] = i
        for c in range(count):
            k = met[c]
            barred = k == home or (len(ranks) > 0 and ranks[k] < ranks[home])
            met_masses[c], met_densities[c] = facts[k, 0], facts[k, 1]
            met_overlaps[c], overlaps[k] = -np.inf if barred else overlaps[k], 0
        for at in range(0, count, LANES):
            mass, density = load(met_masses, at, LANES), load(met_densities, at, LANES)
            overlap = load(met_overlaps, at, LANES)
            if kl:
                ratio = mass * (1 / max(weight, _TINY))
                spreading = simd.log(ratio + 1)
                cost = (
                    density * (simd.log(secant_point(ratio, float32(1))) + 1 - spreading)
                    + spreading * own
                    - overlap
                )
            else:
                cost = (mass * own + density - overlap * 2) / (mass + weight)
            store(terms, at, cost)
        runner_up, least = home, np.inf
        for c in range(count):
            if terms[c] < least:
                runner_up, least = met[c], terms[c]
        runners_up[i] = runner_up
        costs[i] = _move_cost(rows, i, weight, home, runner_up, sums, masses, norms, kl)


@kernel
def _move_cost(
    rows: Csr, i: int, weight: float, home: int, target: int, sums: Csr, masses: Any, norms: Any, kl: bool
) -> float:
    """The exact rise in distortion if row i alone moves from its group to another."""
    (pointers, columns, values), (sum_pointers, groups, entries), cost = rows, sums, 0.0
    for side in range(2):
        k, overlap, own = home if side else target, 0.0, 0.0
        for e in range(pointers[i], pointers[i + 1]):
            f, slot, end = weight * values[e], sum_pointers[columns[e]], sum_pointers[columns[e] + 1]
            span = end - slot
            while span > 1:
                slot += span // 2 if groups[slot + span // 2] <= k else 0
                span -= span // 2
            overlap += _overlap(kl, entries[slot] - side * f if slot < end and groups[slot] == k else 0.0, f)
            own += f if kl else f * f
        mass, norm = masses[k] - side * weight, norms[k] - side * (own if kl else own + 2 * overlap)
        if mass > 1e-7 * weight * side:
            cost += (1 - 2 * side) * _joining(kl, weight, own, mass, max(norm, 0.0), overlap)
    return cost
