"""The leading eigenpair of every group's own operator, all in one Lanczos run."""

from collections.abc import Callable

import numpy as np

from coarsegrain._util.jit import kernel

_BREAKDOWN = 1e-5


def narrowed(labels: np.ndarray, size: int) -> np.ndarray:
    """In the least memory. Narrow integers also get NumPy's radix sort."""
    return labels.astype(np.min_scalar_type(size), copy=False)


def by_group(labels: np.ndarray, size: int) -> np.ndarray:
    """The order that puts each group's points together."""
    return np.argsort(narrowed(labels, size), kind="stable")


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
    counts = np.bincount(labels)
    if (labels[1:] < labels[:-1]).any():
        order, ranks = by_group(labels, len(counts)), np.empty(len(labels), np.int64)
        ranks[order] = np.arange(len(labels))
        values, mode = leading_modes(
            lambda vector: apply(vector[ranks])[order], labels[order], roots[order], start, steps
        )
        return values, mode[ranks]
    bounds, steps = np.r_[0, np.cumsum(counts)], max(min(steps, counts.max() - 1), 1)
    basis = np.zeros((steps + 2, len(roots)), np.float32)
    diagonals, lengths = np.zeros((2, len(counts), steps + 1))
    _advance(bounds, roots, start.astype(float), basis, 0, diagonals, lengths)
    for step in range(1, steps + 1):
        _advance(bounds, roots, apply(basis[step]).astype(float), basis, step, diagonals, lengths)
    tridiagonal, along = np.zeros((len(counts), steps, steps)), np.arange(steps)
    tridiagonal[:, along, along], tridiagonal[:, along[1:], along[:-1]] = diagonals[:, 1:], lengths[:, 1:-1]
    values, vectors = np.linalg.eigh(tridiagonal)
    mix = (vectors[:, :, -1] * np.where(vectors[:, :1, -1] < 0, -1, 1)).astype(np.float32)
    mixed = sum(np.repeat(mix[:, step], counts) * basis[step + 1] for step in range(steps))
    _advance(bounds, roots, np.asarray(mixed, float), basis, 0, diagonals, lengths)
    return np.maximum(values[:, -1], 0), basis[1].astype(float)


@kernel(fastmath={"reassoc", "contract"})
def _advance(
    bounds: np.ndarray,
    roots: np.ndarray,
    image: np.ndarray,
    basis: np.ndarray,
    step: int,
    diagonals: np.ndarray,
    lengths: np.ndarray,
) -> None:
    """Turns `image`, that of basis[step], into basis[step + 1]. basis[0] is zero; a finished group gets 0."""
    for group in range(len(bounds) - 1):
        low, high = np.uint64(bounds[group]), np.uint64(bounds[group + 1])
        earlier, back = max(step - 1, 0), lengths[group, max(step - 1, 0)]
        diagonal, along, before, after = 0.0, 0.0, 0.0, 0.0
        for i in range(low, high):
            diagonal += image[i] * basis[step, i]
            along += image[i] * roots[i]
            before += image[i] * image[i]
        for i in range(low, high):
            image[i] -= diagonal * basis[step, i] + back * basis[earlier, i] + along * roots[i]
            after += image[i] * image[i]
        length = np.sqrt(after) if after > _BREAKDOWN**2 * before else 0.0
        diagonals[group, step], lengths[group, step] = diagonal, length
        scale = 1 / length if length > 0 else 0.0
        for i in range(low, high):
            basis[step + 1, i] = image[i] * scale
