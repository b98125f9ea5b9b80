"""Moving single nodes between groups while that lowers the energy.

This is local refinement, as in any multilevel partitioner, with the objective of `level`. The exact cost of a
move would need the whole field to settle anew. It is estimated with only the two groups concerned free to
settle, which is a 2 × 2 system. Since the estimates of one pass may interfere, the pass is a trial: the
energy is measured afterwards, and the pass is undone if it did not fall.

Let a node of degree d feel the force r, and have links of weight w_home to its group and w_to to another. Let
δ = z_to − z_home. With everything held still, the move costs d δ² − 2 r·δ. It leaves the forces

    f_home = w_home δ − r   and   f_to = r − (d − w_to) δ

on the two groups. Yielding to them gives back fᵀ S⁻¹ f, where S is the two groups' block of the stiffness.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.multilevel.energy.exact import SMALL, solve
from coarsegrain.multilevel.energy.level import Level, contracted, relax

WORTH_A_PASS = 0.002
"""Passes stop when one removes less than this share of the excess energy. Much less only adds passes."""
MOST_VISITS = 64
"""A node stays if so many steps through its group do not show that the rest stays connected. Fewer forbid
sound moves, and without a limit each move could search a whole group."""
LEAST_DEGREE = 1e-6
"""A move must leave both groups this share of the node's degree. Less is what rounding leaves of zero."""
MOST_COUPLING = 0.9
"""The link between the two groups counts as at most this share of either's degree. At 1, S could be
singular."""
SCREENING = 0.8
"""A move is first priced without that link, which takes a search to find, and with this discount on d δ² in
its place. At 1, moves that gain only through the link would be missed; near 0, few would be screened out."""
LEAST_GAIN = 1e-5
"""A move must gain this share of d δ². Less is within the rounding of single precision."""


class _Nodes(NamedTuple):
    """What a pass reads of the level whose nodes move."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray
    ground: np.ndarray
    loads: np.ndarray
    counts: np.ndarray
    classes: np.ndarray
    hints: np.ndarray

    @classmethod
    def of(cls, level: Level) -> _Nodes:
        links = level.links.indptr, level.links.indices, level.links.data
        return cls(*links, level.degrees, level.ground, level.loads, level.counts, level.classes, level.hints)


class _Groups(NamedTuple):
    """The groups' level during a pass. `degrees`, `field` and `counts` follow the moves; the links do not."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray
    field: np.ndarray
    gram: np.ndarray
    counts: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, groups: Level) -> _Groups:
        links = groups.links.indptr, groups.links.indices, groups.links.data
        gram = groups.gram.astype(groups.loads.dtype)
        return cls(
            *links, groups.degrees.copy(), groups.field.copy(), gram, groups.counts.copy(), groups.classes
        )


class _Scratch(NamedTuple):
    ties: np.ndarray
    """(m,) the weight of the node's links to each group. It is all zeros between nodes."""
    candidates: np.ndarray
    """(m + 1,) the groups that the node might join."""
    force: np.ndarray
    """(k,) r."""
    marks: np.ndarray
    queue: np.ndarray
    """For `_is_bridge`."""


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
    """Lower the energy by moves of single nodes. No group is emptied.

    Args:
        level: The n nodes that move.
        labels: (n,) their int32 groups.
        groups: The level of those groups, as `settled` gives it.
        passes: The most passes over the nodes.
        cap: No group grows past this many original nodes.
        connected: Keep connected groups so.

    Returns:
        The new labels and their level.
    """
    modes, most_moves = len(level.gram), level.size
    for _ in range(passes):
        trial, guess, moves = _one_pass(level, labels, groups, cap, connected, most_moves)
        if moves == 0:
            break
        trial_groups = settled(level, trial, guess)
        gain = groups.energy - trial_groups.energy
        if gain > 0:
            labels, groups = trial, trial_groups
            if gain < WORTH_A_PASS * (groups.energy - modes):
                break
        else:  # each move counted on the others not being made
            most_moves = moves // 4
            if most_moves == 0:
                break
    return labels, groups


def _one_pass(
    level: Level, labels: np.ndarray, groups: Level, cap: int, connected: bool, most_moves: int
) -> tuple[np.ndarray, Level, int]:
    """New labels, the groups with an estimate of their new field, and the number of moves."""
    labels, moving = labels.copy(), _Groups.of(groups)
    scratch = _Scratch(
        ties=np.zeros(groups.size),
        candidates=np.zeros(groups.size + 1, np.int32),
        force=np.zeros(len(level.gram), level.loads.dtype),
        marks=np.full(level.size if connected else 0, -1, np.int32),
        queue=np.zeros(MOST_VISITS, np.int32),
    )
    moves = _move_nodes(_Nodes.of(level), labels, moving, cap, connected, most_moves, scratch)
    return labels, replace(groups, field=moving.field), moves


@kernel(fastmath=True, _nrt=False)  # no reference counting in the inner loops
def _move_nodes(
    nodes: _Nodes,
    labels: np.ndarray,
    groups: _Groups,
    cap: int,
    connected: bool,
    most_moves: int,
    scratch: _Scratch,
) -> int:
    """Give each node in turn its best move, if one gains. Returns the number of moves."""
    ties, candidates, force, marks, queue = scratch
    field, modes, moves = groups.field, len(force), 0
    for node in range(len(labels)):
        home = labels[node]
        if groups.counts[home] == nodes.counts[node] or moves == most_moves:
            continue
        found = _list_candidates(nodes, labels, node, connected, ties, candidates)
        degree, inward = nodes.degrees[node], ties[home]
        home_degree = groups.degrees[home] - degree + 2 * inward  # once the node has left

        # After the best move so far, each of the two groups shifts by so much of r and so much of δ.
        target, best = -1, 0.0
        home_by_force = home_by_step = target_by_force = target_by_step = 0.0
        if found and home_degree > LEAST_DEGREE * degree:
            _find_force(nodes, groups, node, home, ties, candidates, found, force)
            for place in range(found):
                group = np.uint32(candidates[place])
                if (
                    groups.classes[group] != nodes.classes[node]
                    or groups.counts[group] + nodes.counts[node] > cap
                ):
                    continue
                rr = rd = dd = np.float32(0)  # r·r, r·δ and δ·δ
                for mode in range(modes):
                    step = field[group, mode] - field[home, mode]
                    rr += force[mode] * force[mode]
                    rd += force[mode] * step
                    dd += step * step
                outward = degree - ties[group]
                group_degree = groups.degrees[group] + outward - ties[group]  # once the node has joined
                if group_degree < LEAST_DEGREE * degree:
                    continue
                home_square = rr - 2 * inward * rd + inward * inward * dd  # f_home·f_home
                group_square = rr - 2 * outward * rd + outward * outward * dd  # f_to·f_to
                if (
                    SCREENING * degree * dd - 2 * rd - home_square / home_degree - group_square / group_degree
                    >= best
                ):
                    continue

                coupling = inward
                for entry in range(groups.indptr[home], groups.indptr[home + 1]):
                    if groups.indices[entry] == group:
                        coupling += max(groups.weights[entry] - ties[group], 0.0)
                coupling = min(coupling, MOST_COUPLING * min(home_degree, group_degree))
                cross = (outward + inward) * rd - rr - inward * outward * dd  # f_home·f_to
                scale = 1 / (home_degree * group_degree - coupling * coupling)  # 1 / det S
                given_back = scale * (
                    group_degree * home_square + home_degree * group_square + 2 * coupling * cross
                )
                cost = degree * dd - 2 * rd - given_back
                if cost < best - LEAST_GAIN * degree * dd:
                    best, target = cost, int(group)
                    home_by_force = scale * (coupling - group_degree)
                    home_by_step = scale * (group_degree * inward - coupling * outward)
                    target_by_force = scale * (home_degree - coupling)
                    target_by_step = scale * (coupling * inward - home_degree * outward)

        if target >= 0 and not (
            connected and _is_bridge(nodes.indptr, nodes.indices, labels, node, marks, queue)
        ):
            for mode in range(modes):
                step = field[target, mode] - field[home, mode]
                field[home, mode] += home_by_force * force[mode] + home_by_step * step
                field[target, mode] += target_by_force * force[mode] + target_by_step * step
            groups.degrees[home] = home_degree
            groups.degrees[target] += degree - 2 * ties[target]
            groups.counts[home] -= nodes.counts[node]
            groups.counts[target] += nodes.counts[node]
            labels[node] = target
            moves += 1
        ties[home] = 0
        for place in range(found):
            ties[candidates[place]] = 0
    return moves


@kernel(inline="always")
def _list_candidates(
    nodes: _Nodes, labels: np.ndarray, node: int, connected: bool, ties: np.ndarray, candidates: np.ndarray
) -> int:
    """Fill `ties`, list the other groups that the node is linked to and that of its hint, and count them."""
    home, found = labels[node], 0
    for entry in range(nodes.indptr[node], nodes.indptr[node + 1]):
        group = np.uint32(labels[np.uint32(nodes.indices[entry])])
        # Always write, and advance only for a new group: a branch here would be mispredicted.
        candidates[found] = group
        found += (ties[group] == 0) & (group != home)
        ties[group] += nodes.weights[entry]
    hinted = labels[nodes.hints[node]]
    if not connected and hinted != home and ties[hinted] == 0:
        candidates[found] = hinted
        found += 1
    return found


@kernel(inline="always")
def _find_force(
    nodes: _Nodes,
    groups: _Groups,
    node: int,
    home: int,
    ties: np.ndarray,
    candidates: np.ndarray,
    found: int,
    force: np.ndarray,
) -> None:
    """r, the node's row of B Γ − A Z: its load, and the pulls of the ground and of its neighbours' groups."""
    field, modes = groups.field, len(force)
    for mode in range(modes):
        load = np.float32(0)
        for other in range(modes):
            load += groups.gram[mode, other] * nodes.loads[node, other]
        force[mode] = load - nodes.ground[node] * field[home, mode]
    for place in range(found):
        group = np.uint32(candidates[place])
        for mode in range(modes):
            force[mode] += ties[group] * (field[group, mode] - field[home, mode])


@kernel
def _is_bridge(
    indptr: np.ndarray,
    indices: np.ndarray,
    labels: np.ndarray,
    node: int,
    marks: np.ndarray,
    queue: np.ndarray,
) -> bool:
    """Whether a short search around `node`, inside its group, fails to link up its neighbours there.

    The search starts at the first such neighbour, and sets marks[i] = node where it has been.
    """
    head = tail = 0
    marks[node] = node
    for entry in range(indptr[node], indptr[node + 1]):
        start = indices[entry]
        if labels[start] != labels[node] or marks[start] == node:
            continue
        if tail:  # the search is over, and did not reach this neighbour
            return True
        marks[start] = node
        queue[0], tail = start, 1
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
