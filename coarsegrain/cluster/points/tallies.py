"""Kernels on the sparse float64 sums S = Qᵀ diag(w) X of hard groups. Their cost does not grow with m."""

import numpy as np

from coarsegrain._util.jit import kernel


@kernel
def tally(
    pointers: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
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
    filled = 0
    for k in range(len(bounds) - 1):
        first = filled
        for r in range(bounds[k], bounds[k + 1]):
            i = order[r]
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
    pointers: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    sum_pointers: np.ndarray,
    sum_columns: np.ndarray,
    sums: np.ndarray,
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
    filled, group = 0, -1
    for r in range(len(order)):
        i = order[r]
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
def merger_costs(
    pointers: np.ndarray,
    groups: np.ndarray,
    sums: np.ndarray,
    masses: np.ndarray,
    norms: np.ndarray,
    kl: bool,
    costs: np.ndarray,
) -> None:
    """Fills the zeros `costs` (m, m) below the diagonal. S comes by column, with its groups in order."""
    for j in range(len(pointers) - 1):
        for e in range(pointers[j], pointers[j + 1]):
            for other in range(pointers[j], e):
                costs[groups[e], groups[other]] += _overlap(kl, sums[e], sums[other])
    for a in range(len(masses)):
        for b in range(a):
            costs[a, b] = _joining(kl, masses[a], norms[a], masses[b], norms[b], costs[a, b])


@kernel
def best_alternatives(
    pointers: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    active: np.ndarray,
    sum_pointers: np.ndarray,
    groups: np.ndarray,
    sums: np.ndarray,
    top_pointers: np.ndarray,
    top_groups: np.ndarray,
    top_sums: np.ndarray,
    masses: np.ndarray,
    norms: np.ndarray,
    lightest: np.ndarray,
    kl: bool,
    runners_up: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Each active row's best other group, and the exact rise in distortion were it to move there alone.

    S comes by column, with its groups in order. The group is picked on the largest entries of S.
    """
    size = len(masses)
    overlaps, met, last_met = np.zeros(size), np.empty(size + 1, np.int64), np.full(size, -1)
    for i in range(len(labels)):
        if not active[i]:
            continue
        weight, home, own, count = weights[i], labels[i], 0.0, 0
        for k in lightest:
            met[count], last_met[k] = k, i
            count += 1
        for e in range(pointers[i], pointers[i + 1]):
            f, j = weight * values[e], columns[e]
            if f == 0:
                continue
            own += f if kl else f * f
            for slot in range(np.uint64(top_pointers[j]), np.uint64(top_pointers[j + 1])):
                k = np.uint64(top_groups[slot])
                overlaps[k] += f * (_rough_overlap(top_sums[slot] / f) if kl else top_sums[slot])
                met[count] = k
                count += last_met[k] != i
                last_met[k] = i
        runner_up, least = home, np.inf
        for c in range(count):
            k, mass = met[c], masses[met[c]]
            if kl:
                ratio = mass / weight
                expected = norms[k] / ratio
                cost = (
                    expected * _rough_overlap(ratio) + (own - expected) * _rough_log(1 + ratio) - overlaps[k]
                )
            else:
                cost = _joining(kl, weight, own, mass, norms[k], overlaps[k])
            if cost < least and k != home:
                runner_up, least = k, cost
            overlaps[k] = 0.0

        runners_up[i], costs[i] = runner_up, 0.0
        for side in range(2):
            k, overlap = home if side else runner_up, 0.0
            for e in range(pointers[i], pointers[i + 1]):
                f, slot, end = weight * values[e], sum_pointers[columns[e]], sum_pointers[columns[e] + 1]
                span = end - slot
                while span > 1:
                    slot += span // 2 if groups[slot + span // 2] <= k else 0
                    span -= span // 2
                s = sums[slot] - side * f if slot < end and groups[slot] == k else 0.0
                overlap += _overlap(kl, s, f)
            mass, norm = masses[k] - side * weight, norms[k] - side * (own if kl else own + 2 * overlap)
            if mass > 1e-7 * weight * side:
                costs[i] += (1 - 2 * side) * _joining(kl, weight, own, mass, max(norm, 0.0), overlap)


@kernel
def _rough_log(value: float) -> float:
    """To 1e-3, from the value's bits."""
    bits = np.float64(value).view(np.int64)
    rest = (bits & ((1 << 52) - 1)) * 2.0**-52
    return ((bits >> 52) - 1023) * 0.693147 + rest * (0.986205 + rest * (-0.404722 + rest * 0.111664))


@kernel
def _rough_overlap(ratio: float) -> float:
    """Close to r·log(1 + 1/r) + log(1 + r)."""
    return _rough_log(ratio + 0.5 - 0.13212 / (1 + 3.2 * ratio)) + 1
