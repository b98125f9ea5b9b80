"""Whether a reduction keeps a stable matrix stable.

A matrix is stable as x' = M x if no eigenvalue has a positive real part, and as x ← M x if none has a modulus
over 1. Projection keeps that for a self-adjoint matrix, whose reduced eigenvalues lie between its own. For
any other it may not, and a model that grows without bound is useless however well it keeps a few modes.
One eigenvalue of each matrix decides it: the one that lies furthest towards instability.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from coarsegrain._util.run_log import recording
from coarsegrain.linalg.eigen.modes import find_modes
from coarsegrain.linalg.pencil import Eigenpairs, Pencil, Selection

Edge = Literal["largest", "modulus"]
_EDGES: tuple[Edge, ...] = ("largest", "modulus")

_ROUNDING = 1e-10
"""Of the largest entry. With much less, an eigenvalue that lies on the edge would count as past it."""
_ACCURACY = 1e-3
"""Enough for a share in per cent. Asking for much more would leave out sensitive eigenvalues."""


def growth(pencil: Pencil, modes: Eigenpairs, reduced: Pencil, scale: float, seed: int) -> float | None:
    """How far past the edge of stability the reduced matrix lies, over the original's distance from it.

    Args:
        pencil, reduced: The eigenproblems of the original and of the reduced matrix.
        modes: Some eigenpairs of `pencil`. They often show at no cost that it is unstable.
        scale: The size of the reduced matrix's largest entry.

    Returns:
        0 if the reduced matrix is stable. None if the original is not.
    """
    if not len(modes.values):
        return None
    slack = _ROUNDING * scale
    for edge in _EDGES:
        if _excess(modes.values, edge).max() > slack:
            continue
        are_outermost = modes.selection.count and edge == pencil.leading
        original = modes.values if are_outermost else _outermost(pencil, edge, seed)
        if not len(original):
            continue
        margin = -_excess(original, edge).max()
        if margin >= -slack:
            overshoot = _excess(_outermost(reduced, edge, seed), edge).max(initial=0)
            return float(overshoot / max(margin, slack)) if overshoot > slack else 0.0
    return None


def _excess(values: np.ndarray, edge: Edge) -> np.ndarray:
    return values.real if edge == "largest" else np.abs(values) - 1


def _outermost(pencil: Pencil, edge: Edge, seed: int) -> np.ndarray:
    with recording():  # what the solver notes here is not about the kept modes
        selection = Selection(1, widen=False, accuracy=_ACCURACY)
        return find_modes(replace(pencil, leading=edge), selection, seed=seed).values
