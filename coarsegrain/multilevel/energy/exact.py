"""Merging one pair at a time by its exact cost, once the graph is small enough for dense algebra."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy.linalg

from coarsegrain.multilevel.energy.level import Level, inverse_response

SMALL = 256
"""The most nodes that are handled densely."""


def solve(level: Level) -> np.ndarray:
    """Set the level's field to the optimal one. Returns C = A⁻¹ − X H⁻¹ Xᵀ, its freedom to move."""
    scale = level.degrees**-0.5
    scaled = level.stiffness() * scale * scale[:, None]
    green = (
        scale * scale[:, None] * scipy.linalg.cho_solve(scipy.linalg.cho_factor(scaled), np.eye(level.size))
    )
    response = green @ level.loads
    level.gram = inverse_response(level.loads.T @ response)
    field = response @ level.gram
    level.field = field.astype(level.field.dtype)
    return green - field @ response.T


def _spread(gram: np.ndarray) -> np.ndarray:
    """g_aa + g_bb − 2 g_ab for every pair."""
    spread = gram.diagonal() - gram
    return spread + spread.T


def exact_merges(level: Level, cap: int, room: np.ndarray, connected: bool) -> np.ndarray:
    """(t, 2) rows (kept, absorbed), until no merge is allowed or the modes would have no room.

    Tying a to b adds ‖z_a − z_b‖² / (C_aa + C_bb − 2 C_ab) to the energy. The divisor is the effective
    resistance between them less what the modes need of it, so the cost of losing a mode is unbounded.
    """
    level = replace(level)
    freedom, field = solve(level), level.field.astype(np.float64)
    names, counts, classes = np.arange(level.size, dtype=np.int32), level.counts.copy(), level.classes.copy()
    allowed = level.links.toarray() > 0 if connected else ~np.eye(level.size, dtype=bool)
    allowed &= (classes == classes[:, None]) & (room[classes] > 0)
    floors = 1e-9 / level.degrees + 1e-14 * np.abs(freedom.diagonal())  # below them, C is rounding
    fewest = len(level.gram) + 1 if len(level.gram) > 1 else 1
    made = []
    while len(names) > fewest and allowed.any():
        fitting = allowed & (counts + counts[:, None] <= cap) if 2 * counts.max() > cap else allowed
        if not fitting.any():
            if connected:
                break
            cap += cap // 4 + 1
            continue
        slack = np.maximum(_spread(freedom), floors + floors[:, None])
        costs = np.where(fitting, np.abs(_spread(field @ field.T)) / slack, np.inf)
        one, two = sorted(divmod(int(costs.argmin()), len(names)))
        made.append((names[one], names[two]))
        root = np.sqrt(slack[one, two])
        pull = (freedom[one] - freedom[two]) / root
        field -= np.outer(pull, (field[one] - field[two]) / root)
        freedom -= np.outer(pull, pull)
        counts[one] += counts[two]
        floors[one] = min(floors[one], floors[two])
        allowed[one] |= allowed[two]
        allowed[one, one] = False
        allowed[:, one] = allowed[one]
        room[classes[one]] -= 1
        if room[classes[one]] <= 0:
            allowed[classes == classes[one]] = False
        for array in (names, counts, classes, floors, field, freedom, allowed, freedom.T, allowed.T):
            array[two] = array[-1]
        names, counts, classes, floors = names[:-1], counts[:-1], classes[:-1], floors[:-1]
        field, freedom, allowed = field[:-1], freedom[:-1, :-1], allowed[:-1, :-1]
    return np.array(made, np.int32).reshape(-1, 2)
