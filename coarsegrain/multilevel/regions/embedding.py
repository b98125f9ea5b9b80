"""How much each slow mode counts in the objective."""

from dataclasses import dataclass

import numpy as np

from coarsegrain.linalg.chunks import each, summed

WARD = 12.0
"""The weight of smooth modes beside that of the volumes."""
SMOOTH = 0.15
"""A smooth mode's mean square over its squared peak. A localised one has far less."""
WORTH = 3.0
"""Losing a whole mode costs this over size², which is about what a few groups fewer cost in modularity."""
EMPHASIS = 30.0
"""A mode's weight where only its accuracy is asked for, or where groups are too small to be communities."""
GROUPS_PER_RESOLUTION = 20


@dataclass(frozen=True, eq=False)
class Embedding:
    columns: np.ndarray
    """(n, d) real."""
    scales: np.ndarray
    """(d,) each column's factor."""
    resolution: float = 1.0
    """The least resolution at which to merge."""


def of_modes(vectors: np.ndarray, rates: np.ndarray, masses: np.ndarray, size: int, alone: bool) -> Embedding:
    """For modes (n, k) with positive rates. With `alone`, the modes count for far more than the links.

    A mode counts by 1 / √rate and by how far it extends. So on a mesh the modes shape every group, and the
    volumes, which stand in for the faster modes, get a higher resolution. A localised mode only cuts out
    the few nodes that carry it.
    """
    squares, peaks = _moments(vectors, masses)
    extents, shares = squares / peaks, rates**-0.5 / (rates**-0.5).sum()
    smooth = shares * (extents / SMOOTH) ** 0.6
    weights = (
        WARD * smooth * extents
        + WORTH / size**2
        + EMPHASIS * (1 if alone else min(2 * size / len(masses), 1) ** 4.5)
    )
    return Embedding(vectors, np.sqrt(weights / squares), 1 + size / GROUPS_PER_RESOLUTION * smooth.sum())


def of_points(points: np.ndarray, masses: np.ndarray, size: int) -> Embedding:
    """For any coordinates (n, d), which keep their proportions and count as smooth modes do."""
    variance = (_moments(points, masses)[0] - (masses @ points / masses.sum()) ** 2).sum()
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
    """(len(nodes), d) float32, with d padded to whole vector registers."""
    columns, count = embedding.columns, len(embedding.scales)
    size = len(columns if nodes is None else nodes)
    points, scales = np.zeros((size, -(-count // 8) * 8), np.float32), factor * embedding.scales

    def fill(span: slice) -> None:
        points[span, :count] = np.clip(columns[span if nodes is None else nodes[span]] * scales, -1e15, 1e15)

    each(fill, size)
    return points
