"""Sharing a number of groups among parts of a graph that do not mix."""

import heapq

import numpy as np


def apportioned(total: int, weights: np.ndarray, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Whole numbers between `least` and `most` that sum to `total`, in proportion to positive `weights`.

    This is Webster's method, under which no part loses a group when the total grows.
    """
    if total <= least.sum() or total >= most.sum():
        return least if total <= least.sum() else most

    def seats(factor: float) -> np.ndarray:
        return np.clip(np.floor(factor * weights + 0.5), least, most).astype(np.int64)

    low, high = 0.25 / weights.max(), (most / weights).max()
    for _ in range(50):
        middle = np.sqrt(low * high)
        if (found := seats(middle)).sum() == total:
            return found
        low, high = (middle, high) if found.sum() < total else (low, middle)
    found = seats(low)
    tied = np.flatnonzero(seats(high) > found)
    found[tied[: total - found.sum()]] += 1
    return found


def crowding(weights: np.ndarray, least: np.ndarray, owners: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """Which pieces must share groups, if piece i needs `least[i]` out of the quota of `owners[i]`.

    A piece is small if its proportional share is under what it needs. The small ones share where their
    needs would leave the others under half of their proportional share.
    """

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(quotas))

    shares = quotas[owners] * weights / totals(weights)[owners]
    small = shares < least - 1e-9
    left = quotas - totals(least * small)
    return small & (left < np.maximum(totals(shares * ~small) / 2, totals(least * ~small)))[owners]


def packed(weights: np.ndarray, bins: int) -> np.ndarray:
    """The bin of each item: the heaviest goes first, each into the lightest bin (Graham 1969)."""
    chosen = np.zeros(len(weights), np.int64)
    if bins > 1:
        loads = [(0.0, 0, each) for each in range(bins)]
        order = np.argsort(-weights, kind="stable")
        for item, weight in zip(order.tolist(), weights[order].tolist(), strict=True):
            load, count, chosen[item] = loads[0]
            heapq.heapreplace(loads, (load + weight, count + 1, loads[0][2]))
    return chosen
