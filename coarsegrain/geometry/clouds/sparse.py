"""Sparse rows under KL or squared Euclidean distance, each judged with its own share left out.

A sparse row is a large part of its own centre's weight on its columns, which pins it under the batch
update. Everything here reaches the rows through the backend seam.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from coarsegrain.core.algebra import product, transposed_product
from coarsegrain.core.blocks import Matrix, csr_view, map_rows, stack_rows, sum_rows, transform
from coarsegrain.core.threads import parallel_map
from coarsegrain.geometry.clouds import tallies
from coarsegrain.geometry.clouds.base import Cloud, Mergers, kept_alive
from coarsegrain.geometry.clouds.lanczos import by_group, leading_modes
from coarsegrain.geometry.clouds.leave_one_out import LeaveOneOut

_FEW_GROUPS = 96
_SEARCH_WORK = 1 << 24
_SETTLED = 2e-4


class SparseCloud(Cloud):
    def __init__(self, points: Matrix, weights: np.ndarray, distance: Any, kl: bool) -> None:
        super().__init__(points, weights, distance)
        self.kl, self.local = kl, sp.issparse(points)
        self._latest: tuple[Any, Any] = (None, None)

    @cached_property
    def potentials(self) -> np.ndarray:
        """(n,) w·φ(x)."""
        return self.weights * stack_rows(self.points, _potentials, self.distance)

    @cached_property
    def extent(self) -> tuple[float, np.ndarray]:
        """The largest magnitude of an entry, and the rows' squared lengths in that unit."""
        largest = max(map_rows(self.points, _largest)) or 1.0
        return largest, stack_rows(self.points, _squared_lengths, largest)

    def sums(self, labels: np.ndarray) -> sp.csr_array:
        """S = Qᵀ diag(w) X, (m, d), with columns in no order."""
        known, sums = self._latest
        if known is None or not np.array_equal(known, labels):
            self._latest, size, own = (None, None), int(labels.max()) + 1, [self.weights, labels]
            if self.local:
                sums = _sums(self.points, 0, *own, size)
            else:
                sums = sum_rows(self.points, _sums, size, by_row=own)
            self._latest = labels.copy(), sums
        return sums

    def centres(self, labels: np.ndarray) -> sp.csr_array:
        sums = self.sums(labels)
        means = sums.data / np.repeat(self.masses(labels), np.diff(sums.indptr))
        return csr_view(means, sums.indices, sums.indptr, sums.shape[1])

    def spreads(self, labels: np.ndarray) -> np.ndarray:
        kept = self.masses(labels) * stack_rows(self.centres(labels), _potentials, self.distance)
        return np.maximum(np.bincount(labels, self.potentials) - kept, 0) * (np.bincount(labels) > 1)

    def mixture(self, shares: np.ndarray) -> LeaveOneOut:
        return LeaveOneOut(self, shares)

    def probe(self, labels: np.ndarray, start: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The response is B Bᵀ less its diagonal, where B has a column for each entry of S."""
        sums, masses = self.sums(labels), self.masses(labels)
        counts = np.diff(sums.indptr)
        if self.kl:  # smoothed by the mean entry, or any detached pair of rows would lead
            metric = np.repeat(sums.sum(axis=1) / np.maximum(counts, 1), counts) + sums.data
            metric = np.divide(1, metric, out=metric, where=metric > 0)
        else:
            metric = np.repeat(2 / masses, counts)
        central = csr_view(metric * sums.data * sums.data, sums.indices, sums.indptr, sums.shape[1]).sum(
            axis=1
        )
        own = [self.weights, labels]
        if self.local:
            links, order, diagonals = _links(self.points, 0, *own, sums, metric)
        else:
            links = transform(self.points, _links_alone, sums, metric, by_row=own)
            parts = map_rows(self.points, _links_aside, sums, metric, by_row=own)
            order, diagonals = (np.concatenate(each) for each in zip(*parts, strict=True))
        del metric
        labels = labels[order]
        shares = self.weights[order] / masses[labels]
        whole, kept, across = diagonals.T
        own_part = whole - shares * (2 * across - (central / masses)[labels])
        diagonal = (whole - kept - own_part).astype(np.float32)
        turned = links.T if self.local else None

        def respond(vector: np.ndarray) -> np.ndarray:
            if self.local and links.nnz < 1 << 20:
                return links @ (turned @ vector) + diagonal * vector
            shifts = turned @ vector if self.local else transposed_product(links, vector)
            return product(links, shifts) + diagonal * vector

        roots, places = np.sqrt(shares), np.empty(len(labels))
        temperatures, mode = leading_modes(respond, np.bincount(labels), roots, start, steps)
        places[order] = mode / roots
        return np.maximum(temperatures, 0), places

    def rivals(self, labels: np.ndarray, awake: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        awake = np.ones(len(labels), bool) if awake is None else awake
        return self._rivals(self.points, self.weights, labels, awake, labels)

    def mergers(self, labels: np.ndarray) -> Mergers:
        masses = self.masses(labels)
        groups = np.arange(len(masses))
        return groups, *self._rivals(self.centres(labels), masses, groups, masses > 0, labels)

    def settle(self, labels: np.ndarray, sweeps: int) -> np.ndarray:
        """Rows move together on the same sums, so a round that overshoots is undone and then halved."""
        if labels.max() == 0 or not sweeps:
            return labels
        rng, spread, eagerness = np.random.default_rng(0), self.spreads(labels).sum(), 0.7
        awake = np.ones(len(labels), bool)
        for sweep in range(sweeps):
            rivals, costs = self.rivals(labels, awake)
            willing = costs < -1e-12 * spread
            if not willing.any() and awake.all():
                break
            moving = willing & (rng.random(len(labels)) < eagerness)
            moving[costs.argmin()] = willing.any()
            moved = kept_alive(labels, np.where(moving, rivals, labels), self.weights)
            saved = spread - self.spreads(moved).sum()
            if saved > 0:
                labels, spread = moved, spread - saved
            if saved < -0.25 * costs[moving].sum():
                eagerness /= 2
            if awake.all() and -costs[willing].sum() < _SETTLED * spread * min(1, self.points.nnz / 1e5):
                break
            awake = willing if sweep % 2 == 0 and willing.any() else np.ones(len(labels), bool)
        return labels

    def shuffled(self, labels: np.ndarray) -> "SparseCloud":
        """The same rows, with the far ends of their links dealt out anew within each group."""
        return SparseCloud(
            transform(self.points, _shuffled, by_row=[labels]), self.weights, self.distance, self.kl
        )

    def _rivals(
        self, rows: Matrix, weights: np.ndarray, homes: np.ndarray, awake: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        sums, masses = self.sums(labels), self.masses(labels)
        norms = sums.sum(axis=1) if self.kl else _squared_lengths(sums, 0, 1.0)
        lightest = np.argsort(masses, kind="stable")[: _FEW_GROUPS if len(masses) <= _FEW_GROUPS else 2]
        by_column = sums.T.tocsr()
        chief = _chief_entries(by_column, max(_FEW_GROUPS // 2, _SEARCH_WORK // max(rows.nnz, 1)))
        shared = by_column, chief, masses, norms, lightest, self.kl
        parts = map_rows(rows, _best_rivals, *shared, by_row=[weights, homes, awake])
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _potentials(block: sp.csr_array, start: int, distance: Any) -> np.ndarray:
    return distance.potential(block)


def _largest(block: sp.csr_array, start: int) -> float:
    return max(block.data.max(initial=0), -block.data.min(initial=0))


def _squared_lengths(block: sp.csr_array, start: int, unit: float) -> np.ndarray:
    return csr_view((block.data / unit) ** 2, block.indices, block.indptr, block.shape[1]).sum(axis=1)


def _sums(
    block: sp.csr_array, start: int, weights: np.ndarray, labels: np.ndarray, size: int
) -> sp.csr_array:
    order, width, index = by_group(labels, size), block.shape[1], block.indices.dtype
    bounds = np.r_[0, np.cumsum(np.bincount(labels, minlength=size))]
    entries = np.r_[0, np.cumsum(np.bincount(labels, np.diff(block.indptr), size))].astype(int)

    def of_groups(groups: np.ndarray) -> sp.csr_array:
        room = min(entries[groups[-1] + 1] - entries[groups[0]], len(groups) * width)
        pointers, columns, sums = np.zeros(len(groups) + 1, index), np.empty(room, index), np.empty(room + 1)
        own = weights, order, bounds[groups[0] : groups[-1] + 2], np.full(width, -1, index)
        tallies.tally(block.indptr, block.indices, block.data, *own, pointers, columns, sums)
        return csr_view(sums[: pointers[-1]], columns[: pointers[-1]], pointers, width)

    parts = parallel_map(of_groups, np.array_split(np.arange(size), min(size, 1 + (block.nnz >> 20), 8)))
    return parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")


def _links(
    block: sp.csr_array, start: int, weights: np.ndarray, labels: np.ndarray, sums: sp.csr_array, metric: Any
) -> tuple[sp.csr_array, np.ndarray, np.ndarray]:
    order, index = by_group(labels, sums.shape[0]), np.result_type(block.indices, sums.indices)
    pointers, diagonals = np.zeros(len(order) + 1, index), np.empty((len(order), 3))
    slots, entries = np.empty(block.nnz + 1, index), np.empty(block.nnz + 1, np.float32)
    tallies.shared_entries(
        *(block.indptr, block.indices, block.data, weights, labels, order),
        *(sums.indptr, sums.indices, sums.data, metric, np.zeros(block.shape[1], index)),
        *(pointers, slots, entries, diagonals),
    )
    return (
        csr_view(entries[: pointers[-1]], slots[: pointers[-1]], pointers, sums.nnz),
        order + start,
        diagonals,
    )


def _links_alone(*arguments: Any) -> sp.csr_array:
    return _links(*arguments)[0]


def _links_aside(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    return _links(*arguments)[1:]


def _shuffled(block: sp.csr_array, start: int, labels: np.ndarray) -> sp.csr_array:
    groups, columns = np.repeat(labels, np.diff(block.indptr)), block.indices.copy()
    size, dealt = groups.max(initial=0), np.random.default_rng(start).permutation(block.nnz)
    columns[by_group(groups, size)] = block.indices[dealt[by_group(groups[dealt], size)]]
    block = csr_view(block.data.copy(), columns, block.indptr.copy(), block.shape[1])
    block.sum_duplicates()
    return block


def _chief_entries(by_column: sp.csr_array, most: int) -> sp.csr_array:
    """At most `most` of each column's entries, so that a hub does not cost m for each of its neighbours."""
    counts = np.diff(by_column.indptr)
    if counts.max() <= most:
        return by_column
    chief = by_column.copy()
    least = np.where(counts > most, abs(by_column).sum(axis=1) / most, 0)
    chief.data[np.abs(chief.data) < np.repeat(least, counts)] = 0
    chief.eliminate_zeros()
    return chief


def _best_rivals(
    block: sp.csr_array,
    start: int,
    weights: np.ndarray,
    labels: np.ndarray,
    awake: np.ndarray,
    sums: sp.csr_array,
    chief: sp.csr_array,
    *shared: Any,
) -> tuple[np.ndarray, np.ndarray]:
    rivals, costs = labels.copy(), np.zeros(len(labels))
    tallies.best_rivals(
        *(block.indptr, block.indices, block.data, weights, labels, awake),
        *(sums.indptr, sums.indices, sums.data, chief.indptr, chief.indices, chief.data),
        *(*shared, rivals, costs),
    )
    return rivals, costs
