"""The leading eigenpair of every group's own operator, all in one Lanczos run.

Each of m groups has a symmetric operator on its own points, and wants its largest eigenvalue. The Lanczos
method (Lanczos 1950) finds that from a few products with the operator: it builds an orthonormal basis in
which the operator is tridiagonal, and the small tridiagonal matrix has nearly the same extreme eigenvalues.

The operators couple no two groups, so one product with a vector of all n points serves every group. Only the
recurrence's coefficients are kept apart. The cost is then that of one run, however many groups there are.
The basis is held in single precision and is not orthogonalised again, since a rough axis is enough for a
split.
"""

from collections.abc import Callable

import numpy as np

from coarsegrain._util.jit import kernel
from coarsegrain.linalg.algebra import indicator

_BREAKDOWN = 1e-5
"""A group's run ends when orthogonalising leaves less than this share of a vector. Much smaller, and the
rounding of single precision would pass for a new direction; much larger, and true directions are lost."""


def narrowed(labels: np.ndarray, size: int) -> np.ndarray:
    """Labels up to `size` in the narrowest integer type. That saves memory, and gets NumPy's radix sort."""
    return labels.astype(np.min_scalar_type(size), copy=False)


def by_group(labels: np.ndarray, size: int) -> np.ndarray:
    """The stable order that puts each group's points together, for labels up to `size`."""
    return indicator(labels, size + 1).tocsc().indices.astype(np.int64)  # a counting sort


def leading_modes(
    apply: Callable[[np.ndarray], np.ndarray],
    labels: np.ndarray,
    roots: np.ndarray,
    start: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the largest eigenvalue of each group's block of an operator, and its eigenvector.

    Args:
        apply: The product of the operator with a vector (n,). It is symmetric and couples no two groups.
        labels: (n,) the group of each point, 0..m-1.
        roots: (n,) a unit vector in each group, to which the search stays orthogonal.
        start: (n,) any irregular vector.
        steps: The most products to take.

    Returns:
        The eigenvalues (m,), raised to 0 if negative, and the groups' unit eigenvectors joined as one (n,).
    """
    counts = np.bincount(labels)
    if (labels[:-1] <= labels[1:]).all():
        return _of_sorted_groups(apply, counts, roots, start, steps)
    order = by_group(labels, len(counts))
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels))

    def apply_in_order(vector: np.ndarray) -> np.ndarray:
        return apply(vector[ranks])[order]

    values, mode = _of_sorted_groups(apply_in_order, counts, roots[order], start, steps)
    return values, mode[ranks]


def _of_sorted_groups(
    apply: Callable[[np.ndarray], np.ndarray],
    counts: np.ndarray,
    roots: np.ndarray,
    start: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """`leading_modes` where group k is the k-th run of points, of length `counts[k]`."""
    bounds = np.r_[0, np.cumsum(counts)]
    steps = max(min(steps, counts.max() - 1), 1)
    basis = np.zeros((steps + 2, len(roots)), np.float32)
    diagonals, lengths = np.zeros((2, len(counts), steps + 1))
    _advance(bounds, roots, start.astype(float), basis, 0, diagonals, lengths)
    for step in range(1, steps + 1):
        _advance(bounds, roots, apply(basis[step]).astype(float), basis, step, diagonals, lengths)

    tridiagonal = np.zeros((len(counts), steps, steps))
    along = np.arange(steps)
    tridiagonal[:, along, along] = diagonals[:, 1:]
    tridiagonal[:, along[1:], along[:-1]] = lengths[:, 1:-1]  # `eigh` reads the lower triangle only
    values, vectors = np.linalg.eigh(tridiagonal)
    leading = vectors[:, :, -1]
    signs = np.where(leading[:, :1] < 0, -1, 1)  # LAPACK's signs are arbitrary
    coefficients = (leading * signs).astype(np.float32)

    mode = sum(np.repeat(coefficients[:, step], counts) * basis[step + 1] for step in range(steps))
    # Step 0 makes a vector orthogonal to `roots` and of unit length, and leaves it in basis[1].
    _advance(bounds, roots, np.asarray(mode, float), basis, 0, diagonals, lengths)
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
    """One step of the three-term recurrence in each group: `image`, that of basis[step], gives the next row.

    basis[0] is zero. Column `step` of `diagonals` and `lengths` (m, steps + 1) receives the tridiagonal
    matrix's entries. A group whose run has ended gets zeros.
    """
    earlier = max(step - 1, 0)
    for group in range(len(bounds) - 1):
        low, high = np.uint64(bounds[group]), np.uint64(bounds[group + 1])
        last_length = lengths[group, earlier]
        diagonal, on_roots, square_before, square_after = 0.0, 0.0, 0.0, 0.0
        for i in range(low, high):
            diagonal += image[i] * basis[step, i]
            on_roots += image[i] * roots[i]
            square_before += image[i] * image[i]
        for i in range(low, high):
            image[i] -= diagonal * basis[step, i] + last_length * basis[earlier, i] + on_roots * roots[i]
            square_after += image[i] * image[i]
        length = np.sqrt(square_after) if square_after > _BREAKDOWN**2 * square_before else 0.0
        diagonals[group, step] = diagonal
        lengths[group, step] = length
        scale = 1 / length if length > 0 else 0.0
        for i in range(low, high):
            basis[step + 1, i] = image[i] * scale
