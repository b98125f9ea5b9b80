"""Grouping points by cutting each coordinate alone, and intersecting the cuts.

This is Method 1 of de Lachapelle, Gfeller and De Los Rios, "Shrinking matrices while preserving their
eigenpairs" (§5.3). The coordinates are eigenvectors, and an eigenpair is kept well if its vector is nearly
constant on every group. Dividing a group never makes a vector less constant on it, so groups that agree with
a good cut of each vector are at least as good for all of them. The price is the number of groups, which may
be the product of the numbers of intervals.

A `Split` stands for one vector: it takes a number of intervals, and gives each point's interval. The best
split is in `optimal.py`, and the paper's two simpler ones are here.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from coarsegrain.linalg.algebra import renumbered

Split = Callable[[int], np.ndarray]

_ROUNDING = 1e-12
"""A vector that varies by less than this share is constant. At 0 it would be cut along its rounding noise."""
_MOST_LLOYD_STEPS = 100_000
"""Only a guard against a cycle by rounding. On a line a step is cheap, and thousands may be needed."""
_HALVED_AT_ONCE = 0.25
"""The share of the groups that one round halves. Near 1 it halves good groups too; near 0 it is slow."""


def equal_intervals(values: np.ndarray) -> Split:
    """The split of `values` (n,) into intervals [a, b) of equal length. Some may be empty."""
    return lambda count: np.searchsorted(_edges(values, count)[1:-1], values, side="right")


def lloyd_intervals(values: np.ndarray) -> Split:
    """The split of `values` (n,) that Lloyd's algorithm reaches from the midpoints of equal intervals."""
    centred = values - values.mean()
    ordered = np.sort(centred)
    sums = np.r_[0, np.cumsum(ordered)]

    def split(count: int) -> np.ndarray:
        edges = _edges(values, count) - values.mean()
        centres = (edges[:-1] + edges[1:]) / 2
        earlier_ends = np.empty(0, int)
        for _ in range(_MOST_LLOYD_STEPS):
            cuts = (centres[:-1] + centres[1:]) / 2
            ends = np.r_[0, np.searchsorted(ordered, cuts), len(values)]
            if np.array_equal(ends, earlier_ends):
                break
            members = np.diff(ends)
            np.divide(np.diff(sums[ends]), members, out=centres, where=members > 0)
            earlier_ends = ends
        return np.searchsorted(cuts, centred, side="right")

    return split


def equal_values(values: np.ndarray, precision: float) -> np.ndarray:
    """(n,) labels that change only across a gap in `values` (n,) of over `precision` times the largest."""
    distinct, index = np.unique(values, return_inverse=True)
    is_gap = np.diff(distinct) > precision * np.abs(values).max()
    return np.r_[0, np.cumsum(is_gap)][index]


def intersection(labellings: Sequence[np.ndarray]) -> np.ndarray:
    """(n,) labels 0..m-1 that agree exactly where all of the `labellings`, each (n,), agree."""
    labels = renumbered(labellings[0])
    for other in labellings[1:]:
        labels = renumbered(labels * (other.max() + 1) + other)
    return labels


def shared_out(splits: Sequence[Split], size: int) -> tuple[list[int], np.ndarray]:
    """Share out intervals among the vectors, so that their intersection has at most `size` groups.

    The counts go up by one in turn, first vector first, and bisection finds how many such raises fit.

    Args:
        splits: One for each of k vectors of n values.
        size: The most groups.

    Returns:
        Each vector's number of intervals, and the labels (n,) of the intersection.
    """
    vectors = len(splits)
    remembered = [cache(split) for split in splits]

    def attempt(raises: int) -> tuple[list[int], np.ndarray]:
        rounds, rest = divmod(raises, vectors)
        counts = [rounds + 2] * rest + [rounds + 1] * (vectors - rest)
        return counts, intersection([split(count) for split, count in zip(remembered, counts, strict=True)])

    most = (size - 1) * vectors
    if vectors == 1:
        return attempt(most)
    fits, too_many = 0, most + 1
    while too_many - fits > 1:
        # Many intervals are slow to find, so the search doubles from below before it bisects.
        raises = min(2 * fits + vectors, (fits + too_many) // 2)
        if attempt(raises)[1].max() < size:
            fits = raises
        else:
            too_many = raises
    return attempt(fits)


def halved_up_to(size: int, labels: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Halve the groups with the most squared error, each at its mean along its worst coordinate.

    Args:
        size: The number of groups to reach.
        labels: (n,) the groups 0..m-1 so far.
        points: (n, d).
        weights: (n,).

    Returns:
        (n,) labels. There are fewer than `size` groups only if each holds equal points.
    """
    nodes = np.arange(len(labels))
    while (count := labels.max() + 1) < size:
        masses = np.maximum(np.bincount(labels, weights), np.finfo(float).tiny)
        means = np.column_stack([np.bincount(labels, weights * vector) / masses for vector in points.T])
        offsets = points - means[labels]
        errors = np.column_stack([np.bincount(labels, weights * offset**2) for offset in offsets.T])
        above = offsets[nodes, errors.argmax(axis=1)[labels]] > 0
        divisible = np.flatnonzero((np.bincount(labels, above) > 0) & (np.bincount(labels, ~above) > 0))
        if not len(divisible):
            break
        worst_first = divisible[np.argsort(-errors.max(axis=1)[divisible], kind="stable")]
        halved = min(size - count, int(np.ceil(_HALVED_AT_ONCE * len(divisible))))
        moves = above & np.isin(labels, worst_first[:halved])
        labels = renumbered(np.where(moves, labels + count, labels))
    return labels


def _edges(values: np.ndarray, count: int) -> np.ndarray:
    low, high = values.min(), values.max()
    is_constant = high - low <= _ROUNDING * max(-low, high)
    return np.linspace(low, high, 2 if is_constant else count + 1)
