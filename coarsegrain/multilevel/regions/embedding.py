"""How much each slow mode counts in the objective.

The modes become the coordinates of the nodes, and Ward's term of the objective (see `level`) is then the part
of each mode that group averages lose. Scaling a mode sets its weight against the cut.

A mode's *extent*, e = mean(v²) / max(v²), is 1/2 for a sine wave and near 0 for a mode on a few nodes. Let p
be in proportion to 1 / √λ and sum to 1, for m groups of n nodes. A mode then has the weight

    WARD · p · e · (e / SMOOTH)^0.6  +  WORTH / m²  +  EMPHASIS · min(2 m / n, 1)^4.5.

The first term shapes the groups of a mesh. The second cuts out the few nodes that carry a localised mode. The
third takes over when groups are small. The numbers and the exponents are empirical.
"""

import math
from dataclasses import dataclass

import numpy as np

from coarsegrain.linalg.chunks import each, summed

WARD = 12.0
"""The weight of smooth modes beside that of the volumes. Near 0 the groups ignore the modes; far above, they
follow the modes' contours and are no longer compact."""
SMOOTH = 0.15
"""A smooth mode's mean square over its squared peak. A localised one has far less. It is the extent from
which a mode counts in full, so a much smaller one would let localised modes shape all the groups."""
WORTH = 3.0
"""Losing a whole mode costs this over size², which is about what a few groups fewer cost in modularity."""
EMPHASIS = 30.0
"""A mode's weight where only its accuracy is asked for, or where groups are too small to be communities. Near
0 the groups would follow the cut even then; far above, the cut would have no say."""
GROUPS_PER_RESOLUTION = 20
"""Where the modes are smooth, the least resolution rises by 1 for this many groups. A higher resolution evens
out the volumes, which stand in for the faster modes, at the price of a larger cut."""


@dataclass(frozen=True, eq=False)
class Embedding:
    """The points of n nodes are `columns` times `scales`."""

    columns: np.ndarray
    """(n, d) real."""
    scales: np.ndarray
    """(d,) each column's factor."""
    resolution: float = 1.0
    """The least resolution at which to merge."""


def of_modes(vectors: np.ndarray, rates: np.ndarray, masses: np.ndarray, size: int, alone: bool) -> Embedding:
    """Scale eigenvectors for Ward's term.

    Args:
        vectors: (n, k) real modes, without the constant one.
        rates: (k,) their positive rates.
        masses: (n,) the nodes' masses.
        size: The number of groups.
        alone: Only the modes' accuracy is asked for, so each gets the whole of `EMPHASIS`.
    """
    squares, peaks = _moments(vectors, masses)
    extents = squares / peaks
    shares = rates**-0.5 / (rates**-0.5).sum()
    smoothness = shares * (extents / SMOOTH) ** 0.6
    emphasis = 1 if alone else min(2 * size / len(masses), 1) ** 4.5
    weights = WARD * smoothness * extents + WORTH / size**2 + EMPHASIS * emphasis
    resolution = 1 + size / GROUPS_PER_RESOLUTION * smoothness.sum()
    return Embedding(vectors, np.sqrt(weights / squares), resolution)


def of_points(points: np.ndarray, masses: np.ndarray, size: int) -> Embedding:
    """Scale any coordinates for Ward's term. They keep their proportions, and count as smooth modes do.

    Args:
        points: (n, d) real.
        masses: (n,) the nodes' masses.
        size: The number of groups.
    """
    squares, _ = _moments(points, masses)
    variance = (squares - (masses @ points / masses.sum()) ** 2).sum()
    scales = np.full(points.shape[1], np.sqrt(WARD * SMOOTH / variance) if variance > 0 else 0.0)
    return Embedding(points, scales, 1 + size / GROUPS_PER_RESOLUTION)


def _moments(columns: np.ndarray, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted mean square, and its largest square."""
    peaks: list[np.ndarray] = []

    def squares(span: slice) -> np.ndarray:
        squared = np.square(columns[span], dtype=float)
        peaks.append(squared.max(axis=0))
        return masses[span] @ squared

    return summed(squares, len(masses)) / masses.sum(), np.max(peaks, axis=0)


def points_of(embedding: Embedding, nodes: np.ndarray | None, factor: float) -> np.ndarray:
    """The float32 points of these nodes, or of all, times `factor`. Zeros pad them to whole SIMD vectors."""
    columns, count = embedding.columns, len(embedding.scales)
    size = len(columns if nodes is None else nodes)
    points = np.zeros((size, math.ceil(count / 8) * 8), np.float32)
    scales = factor * embedding.scales

    def fill(span: slice) -> None:
        rows = span if nodes is None else nodes[span]
        points[span, :count] = np.clip(columns[rows] * scales, -1e15, 1e15)  # their squares must not overflow

    each(fill, size)
    return points
