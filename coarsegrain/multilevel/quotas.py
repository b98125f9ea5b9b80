"""Sharing a number of groups among parts of a graph that do not mix, such as its components.

This is the problem of sharing a parliament's seats among states, and the answer is Webster's (or
Sainte-Laguë's) method: scale all weights by one factor, round each to the nearest whole number, and choose
the factor so that the total is right (Balinski and Young 1982, Fair Representation). Every count rises with
the factor. So bisection finds it, and no part loses a group when the total grows.
"""

import heapq

import numpy as np


def apportioned(total: int, weights: np.ndarray, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Whole numbers that sum to `total`, in proportion to weights and within bounds.

    Args:
        total: The number to share out.
        weights: (p,) positive.
        least, most: (p,) the bounds of each part.

    Returns:
        (p,) each part's number. If the bounds rule out the total, the nearer of `least` and `most`.
    """
    if total <= least.sum():
        return least
    if total >= most.sum():
        return most

    def seats(factor: float) -> np.ndarray:
        return np.clip(np.floor(factor * weights + 0.5), least, most).astype(np.int64)

    low, high = 0.25 / weights.max(), (most / weights).max()  # these give `least` and `most`
    for _ in range(50):
        middle = np.sqrt(low * high)
        found = seats(middle)
        if found.sum() == total:
            return found
        if found.sum() < total:
            low = middle
        else:
            high = middle
    # Several parts gain a seat at the same factor. The first of them get the seats that are left.
    found = seats(low)
    tied = np.flatnonzero(seats(high) > found)
    found[tied[: total - found.sum()]] += 1
    return found


def crowding(weights: np.ndarray, least: np.ndarray, owners: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """Which pieces are too small and too many to get groups of their own.

    A piece is small if its proportional share is under what it needs. The small ones of an owner must share
    groups if meeting their needs would leave the others under half of their share, or under their own needs.

    Args:
        weights: (p,) the size of each piece.
        least: (p,) the groups that each needs.
        owners: (p,) the quota from which each draws, 0..q-1.
        quotas: (q,) numbers of groups.

    Returns:
        (p,) whether each piece must share.
    """

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(quotas))

    shares = quotas[owners] * weights / totals(weights)[owners]
    is_small = shares < least - 1e-9
    left_for_large = quotas - totals(np.where(is_small, least, 0))
    share_of_large = totals(np.where(is_small, 0, shares))
    need_of_large = totals(np.where(is_small, 0, least))
    is_crowded = left_for_large < np.maximum(share_of_large / 2, need_of_large)
    return is_small & is_crowded[owners]


def packed(weights: np.ndarray, bins: int) -> np.ndarray:
    """(p,) a bin for each of p items, such that the bins weigh about the same.

    The heaviest item goes first, each into the lightest bin. The heaviest bin is then within 4/3 of the best
    possible (Graham 1969, "Bounds on multiprocessing timing anomalies").
    """
    chosen = np.zeros(len(weights), np.int64)
    if bins <= 1:
        return chosen
    heap = [(0.0, 0, number) for number in range(bins)]  # the count of items spreads the weightless ones
    order = np.argsort(-weights, kind="stable")
    for item, weight in zip(order.tolist(), weights[order].tolist(), strict=True):
        load, count, number = heap[0]
        chosen[item] = number
        heapq.heapreplace(heap, (load + weight, count + 1, number))
    return chosen
