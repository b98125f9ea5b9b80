"""Moving single nodes between groups while that lowers the energy."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.multilevel.energy.exact import SMALL, solve
from coarsegrain.multilevel.energy.level import Level, contracted, relax

WORTH_A_PASS = 0.002
"""Passes stop when one removes less than this share of the excess energy."""
MOST_VISITS = 64
"""A node stays if so many steps through its group do not show that the rest stays connected."""


def settled(level: Level, labels: np.ndarray, guess: Level | None = None) -> Level:
    """The level of these groups, with its field at rest. `guess` is that of much the same groups."""
    groups = contracted(level, labels)
    if guess is not None:
        groups.field, groups.gram = guess.field, guess.gram
    if groups.size <= SMALL:
        solve(groups)
    else:
        relax(groups, 2 if guess else 4)
    return groups


def polished(
    level: Level, labels: np.ndarray, groups: Level, passes: int, cap: int, connected: bool
) -> tuple[np.ndarray, Level]:
    """Better labels for the nodes of `level`, and their groups. No group is emptied or grows past `cap`."""
    modes, most_moves = len(level.gram), level.size
    for _ in range(passes):
        trial, moved = labels.copy(), replace(groups, field=groups.field.copy())
        moves = _move(
            *level.arrays[:4], level.ground, level.loads, groups.gram.astype(level.loads.dtype),
            level.counts, level.classes, level.hints, trial,
            *moved.arrays[:3], groups.degrees.copy(), moved.field, groups.counts.copy(), groups.classes,
            cap, connected, most_moves,
            np.zeros(groups.size), np.zeros(groups.size + 1, np.int32), np.zeros(modes, level.loads.dtype),
            np.full(level.size if connected else 0, -1, np.int32), np.zeros(MOST_VISITS, np.int32),
        )  # fmt: skip
        if not moves:
            break
        moved = settled(level, trial, moved)
        gain = groups.energy - moved.energy
        if gain > 0:
            labels, groups = trial, moved
            if gain < WORTH_A_PASS * (groups.energy - modes):
                break
        elif not (most_moves := moves // 4):  # each move counted on the others not being made
            break
    return labels, groups


@kernel(fastmath=True)
def _move(  # type: ignore[no-untyped-def]
    indptr, indices, weights, degrees, ground, loads, gram, counts, classes, hints, labels,
    group_indptr, group_indices, group_weights, group_degrees, field, group_counts, group_classes,
    cap, connected, most_moves, ties, seen, force, marks, queue,
):  # fmt: skip
    """One pass. A move is priced with both groups free to settle and every other group held still.

    With r the force on the node, δ = z_to − z_home and d its degree, the move alone costs d δ² − 2 r·δ.
    It leaves the forces f = (w_home δ − r, r − (d − w_to) δ) on the two groups, which give back fᵀ A⁻¹ f.
    """
    modes, moves = len(force), 0
    for node in range(len(labels)):
        home, found = labels[node], 0
        if group_counts[home] == counts[node] or moves == most_moves:
            continue
        for entry in range(indptr[node], indptr[node + 1]):
            group = np.uint32(labels[np.uint32(indices[entry])])
            seen[found] = group
            found += (ties[group] == 0) & (group != home)
            ties[group] += weights[entry]
        seen[found] = labels[hints[node]]
        found += ties[seen[found]] == 0 and seen[found] != home and not connected
        degree, inward = degrees[node], ties[home]
        left, target = group_degrees[home] - degree + 2 * inward, -1
        best = home_r = home_step = target_r = target_step = 0.0
        if found and left > 1e-6 * degree:
            for mode in range(modes):
                total = np.float32(0)
                for other in range(modes):
                    total += gram[mode, other] * loads[node, other]
                force[mode] = total - ground[node] * field[home, mode]
            for place in range(found):
                group = np.uint32(seen[place])
                for mode in range(modes):
                    force[mode] += ties[group] * (field[group, mode] - field[home, mode])
            for place in range(found):
                group = np.uint32(seen[place])
                if group_classes[group] != classes[node] or group_counts[group] + counts[node] > cap:
                    continue
                rr = rd = dd = np.float32(0)
                for mode in range(modes):
                    step = field[group, mode] - field[home, mode]
                    rr += force[mode] * force[mode]
                    rd += force[mode] * step
                    dd += step * step
                rest = degree - ties[group]
                grown = group_degrees[group] + rest - ties[group]
                aa = rr - 2 * inward * rd + inward * inward * dd
                bb = rr - 2 * rest * rd + rest * rest * dd
                if grown < 1e-6 * degree or 0.8 * degree * dd - 2 * rd - aa / left - bb / grown >= best:
                    continue
                between = inward
                for entry in range(group_indptr[home], group_indptr[home + 1]):
                    if group_indices[entry] == group:
                        between += max(group_weights[entry] - ties[group], 0.0)
                between = min(between, 0.9 * min(left, grown))
                ab = (rest + inward) * rd - rr - inward * rest * dd
                scale = 1 / (left * grown - between * between)
                cost = degree * dd - 2 * rd - scale * (grown * aa + left * bb + 2 * between * ab)
                if cost < best - 1e-5 * degree * dd:
                    best, target = cost, group
                    home_r, home_step = scale * (between - grown), scale * (grown * inward - between * rest)
                    target_r, target_step = scale * (left - between), scale * (between * inward - left * rest)
        if target >= 0 and not (connected and _is_bridge(indptr, indices, labels, node, marks, queue)):
            for mode in range(modes):
                step = field[target, mode] - field[home, mode]
                field[home, mode] += home_r * force[mode] + home_step * step
                field[target, mode] += target_r * force[mode] + target_step * step
            group_degrees[home] = left
            group_degrees[target] += degree - 2 * ties[target]
            group_counts[home] -= counts[node]
            group_counts[target] += counts[node]
            labels[node] = target
            moves += 1
        ties[home] = 0
        for place in range(found):
            ties[seen[place]] = 0
    return moves


@kernel
def _is_bridge(indptr, indices, labels, node, marks, queue):  # type: ignore[no-untyped-def]
    """Whether a short search around `node`, inside its group, fails to link up its neighbours there."""
    head = tail = 0
    marks[node] = node
    for entry in range(indptr[node], indptr[node + 1]):
        start = indices[entry]
        if labels[start] != labels[node] or marks[start] == node:
            continue
        if tail:
            return True
        queue[0], marks[start], tail = start, node, 1
        while head < tail:
            for step in range(indptr[queue[head]], indptr[queue[head] + 1]):
                other = indices[step]
                if labels[other] == labels[node] and marks[other] != node:
                    marks[other] = node
                    if tail < len(queue):
                        queue[tail] = other
                        tail += 1
            head += 1
    return False
