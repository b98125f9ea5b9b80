"""The leading eigenpair of every group's own operator, all in one Lanczos run."""

from collections.abc import Callable

import numpy as np

_BREAKDOWN = 1e-6


def leading_modes(
    apply: Callable[[np.ndarray], np.ndarray],
    labels: np.ndarray,
    roots: np.ndarray,
    start: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalue (m,) of each group's block, and the unit eigenvectors, joined as one (n,).

    `apply` is symmetric and couples no two groups. `roots` (n,) is a unit vector in each group, and the
    search stays orthogonal to it.
    """
    size = int(labels.max()) + 1

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.bincount(labels, first * second, size)

    def normalised(vector: np.ndarray, least: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        vector = vector - roots * dot(roots, vector)[labels]
        lengths = np.sqrt(dot(vector, vector))
        lengths[lengths <= least] = 0
        return vector * np.divide(1, lengths, out=np.zeros(size), where=lengths > 0)[labels], lengths

    basis = np.empty((steps, len(labels)), np.float32)
    tridiagonal = np.zeros((size, steps, steps))
    current, lengths = normalised(start, _BREAKDOWN)
    previous, scale = np.zeros(len(labels)), np.zeros(size)
    for step in range(steps):
        basis[step] = current
        image = apply(current)
        diagonal = tridiagonal[:, step, step] = dot(current, image)
        if step + 1 < steps:
            image = image - diagonal[labels] * current - lengths[labels] * previous
            scale = np.maximum(scale, np.abs(diagonal))
            previous, (current, lengths) = current, normalised(image, _BREAKDOWN * scale)
            tridiagonal[:, step + 1, step] = lengths
    values, vectors = np.linalg.eigh(tridiagonal)
    mix = vectors[:, :, -1] * np.where(vectors[:, :1, -1] < 0, -1, 1)
    mode = sum(mix[:, step][labels] * basis[step] for step in range(steps))
    return values[:, -1], normalised(np.asarray(mode), 0.0)[0]
