"""Groups for a Markov chain: several partitioners compete, and the one that measures best wins."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.linalg

from coarsegrain._util.run_log import recording
from coarsegrain.cluster.kmeans import kmeans
from coarsegrain.cluster.points.canonical import distinct_points
from coarsegrain.core import features
from coarsegrain.core.contracts import prepared
from coarsegrain.core.data import Geometry, Partition, Task
from coarsegrain.core.distance import Euclidean
from coarsegrain.core.registry import find, hookimpl
from coarsegrain.core.stages import Partitioner
from coarsegrain.linalg.algebra import entry_rows, indicator, renumbered, scaled, triple_product
from coarsegrain.linalg.closed_classes import TRANSIENT, kept_entries, off_diagonal
from coarsegrain.linalg.components import components, heaviest
from coarsegrain.markov.chain import Chain, decay_rates
from coarsegrain.markov.memberships import real_modes, whitened
from coarsegrain.markov.passage import passage_times
from coarsegrain.stages.partition.allocation import crossed
from coarsegrain.stages.partition.best_of import MOST_RIVALLED_NODES, most_accurate, plain_rivals
from coarsegrain.stages.partition.ward import merged_down

MOST_FATES = 12
"""The heaviest closed classes, whose absorption probabilities count as slow modes."""
SWEEPS = 50
MILD_DISCOUNT, STEEP_DISCOUNT = 0.5, 2.0
MOST_HOPS = 50
STRAY = 0.02
"""A fragment with less than this share of the mass of its group's core, and of its pull on the centre."""
UNRESOLVED = 0.25
"""The share of a mode that may be lost before the groups count as unable to hold it."""
MOST_PAIRED = 100
WIDE_GAP = 10
"""The modes that are this much slower than the next one define wells."""
HUB = 0.1
"""The share of a group's mass from which it counts as lying in a well."""


class Metastable(Partitioner):
    """Tries several partitioners on a chain's slow modes, and keeps the groups that measure best.

    With a mode for each group but one, the measure is the share of the modes that group averages lose,
    which no reducer can make up for. With more groups, it is the shift of the kept eigenvalues.
    """

    name = "metastable"
    needs = {features.CHAIN, features.EIGENPAIRS}
    keeps_classes = True

    def prepare(self, task: Task) -> Callable[[int], Partition]:
        return _Contest(task).winner

    def partition(self, task: Task, size: int) -> Partition:
        return self.prepare(task)(size)


class _Contest:
    def __init__(self, task: Task) -> None:
        assert task.geometry.modes is not None
        self.task, self.modes = task, task.geometry.modes
        self.weights = task.system.weights / task.system.weights.sum()
        settled = getattr(task, "settled", None)
        self.settled = np.zeros(len(self.weights), bool) if settled is None else settled

    def winner(self, size: int) -> Partition:
        with recording():  # what the losers note is not news
            if (paired := self._paired(size)) is not None:
                return Partition(paired, details={"winner": "paired phases"})
            many = size > len(self.modes.values) + max(self.modes.trivial, 1)
            return self._of_many(size) if many else self._of_few(size)

    def _of_few(self, size: int) -> Partition:
        # Chasing a mode that the groups cannot hold would blur the slower ones, so it is then discounted.
        for discount in (MILD_DISCOUNT, STEEP_DISCOUNT):
            points = self._points(size, discount)
            found = self._clustered(points, size, simplex=True)
            lost = {name: self._lost(labels, points) for name, labels in found.items()}
            spread = self.weights @ points**2
            scores = {name: float(each @ spread / (spread.sum() or 1)) for name, each in lost.items()}
            best = min(scores, key=scores.__getitem__)
            if lost[best].max() <= UNRESOLVED:
                break
        details = {"winner": best, "measure": "share of the slow modes lost", "candidates": scores}
        return Partition(self._without_hubs(found[best], points, size), details=details)

    def _of_many(self, size: int) -> Partition:
        points = self._points(size, STEEP_DISCOUNT)
        found = {"discounted kmeans": self._clustered(points, size, simplex=False)["kmeans"]}
        if self.task.system.pencil.hermitian and self.modes.selection.count:
            found["energy"] = self._mended(self._energy(size).labels, points, size, self.task.classes)
        if len(points) <= MOST_RIVALLED_NODES and len(self.modes.values) and not self.settled.any():
            found |= plain_rivals(self.task, size)
        if len(found) == 1 or not len(self.modes.values):
            return Partition(found["discounted kmeans"], details={"winner": "discounted kmeans"})
        return most_accurate(self.task, found)

    def _paired(self, size: int) -> np.ndarray | None:
        """For a chain of period 2, the same regions in both phases. Staggered ones would mix in a step."""
        columns, rates = real_modes(self.modes, self.weights, size - 1)
        smooth = rates.real < 1
        alternates = self.task.system.pencil.origin and len(rates) and abs(rates[0] - 2) < 1e-9
        if (
            not alternates
            or not smooth.any()
            or not 4 <= size <= MOST_PAIRED
            or self.task.classes is not None
        ):
            return None
        points = whitened(columns[:, smooth][:, : size // 2 - 1], self.weights)
        regions = self._clustered(points, size // 2, simplex=False)["kmeans"]
        return self._mended(crossed(regions, columns[:, 0] > 0), points, size, None)

    def _without_hubs(self, labels: np.ndarray, points: np.ndarray, size: int) -> np.ndarray:
        """The labels, cut along the wells if a group lies in three: it would be a false short cut."""
        decay = decay_rates(self.task.system.pencil, self.modes.rates)
        count = 2 + int(np.flatnonzero(decay[1:] > WIDE_GAP * decay[:-1]).max(initial=0))
        if self.task.classes is not None or not self.modes.selection.count or not 2 < count < size:
            return labels
        wells = self._of_few(count).labels
        shared = (scaled(indicator(labels), self.weights).T @ indicator(wells)).toarray()
        if (np.sort(shared)[:, -3] < HUB * shared.sum(axis=1)).all():
            return labels
        return self._mended(labels, points, size, wells)

    def _clustered(self, points: np.ndarray, size: int, simplex: bool) -> dict[str, np.ndarray]:
        cloud, owners = distinct_points(points, self.weights)
        reachable = min(size, len(cloud.weights))
        found = {"kmeans": kmeans(cloud, reachable, self.task.seed)}
        if simplex and 1 < reachable <= points.shape[1] + 1:
            found["simplex"] = cloud.refine(_simplex(cloud.points, cloud.weights, reachable), SWEEPS)
        return {
            name: self._mended(self._rejoined(labels[owners], points), points, size, self.task.classes)
            for name, labels in found.items()
        }

    @cached_property
    def _energy(self) -> Callable[[int], Partition]:
        return prepared(find("partition", "energy")(), self.task)

    @cached_property
    def _fates(self) -> np.ndarray:
        """(n, c) on transient states: the chance of ending in each heavy class, and the time it takes."""
        system = self.task.system
        if system.classes is None or not (transient := system.classes == TRANSIENT).any():
            return np.empty((len(self.weights), 0))
        chain = Chain(system.pencil)
        masses = np.bincount(system.classes[~transient], system.masses[~transient])
        targets = system.classes[:, None] == np.argsort(-masses, kind="stable")[:MOST_FATES]
        wait = passage_times(chain, ~transient)
        columns = np.column_stack([chain.fates(targets), wait / wait.max()]) * transient[:, None]
        return columns / np.maximum(np.sqrt(self.weights @ columns**2), 1e-150)

    def _points(self, size: int, discount: float) -> np.ndarray:
        """The modes that fit in the size, orthonormal, then decayed for `discount` fastest timescales."""
        count = max(size - 1, 1) if self.modes.selection.count else None
        columns, rates = real_modes(self.modes, self.weights, count)
        decay = np.minimum(decay_rates(self.task.system.pencil, rates), 1e300)
        basis = whitened(columns, self.weights) * np.exp(-discount * decay / (decay.max(initial=0) or 1))
        points = np.column_stack([basis, self._fates])
        points[self.settled] = 0
        return points if points.shape[1] else np.zeros((len(points), 1))

    def _rejoined(self, labels: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The labels, with nearly weightless fragments moved to the group that they are linked to.

        Modes grow wild in the tails of a distribution, and so put tail states in groups that lie far away.
        """
        flips = self.task.system.pencil.origin and (self.modes.values.real < 0).any()
        if flips or self.task.classes is not None:
            return labels  # a mode that flips sign calls for groups of unlinked states
        links = abs(off_diagonal(self.task.system.pencil.matrix))
        pieces = components(kept_entries(links, labels[entry_rows(links)] == labels[links.indices]))
        masses, homes = np.bincount(pieces, self.weights), np.empty(pieces.max() + 1, int)
        homes[pieces] = labels
        pulls = np.linalg.norm(indicator(pieces).T @ (points * self.weights[:, None]), axis=1)
        cores = heaviest(homes, masses)[homes]
        stray = (masses < STRAY * masses[cores]) & (pulls < STRAY * pulls[cores])
        if not stray.any():
            return labels
        between = triple_product(indicator(pieces).T, links, indicator(pieces).T)
        for _ in range(MOST_HOPS):
            pull = between[stray] @ scaled(indicator(homes), (~stray).astype(float))
            linked = pull.sum(axis=1) > 0
            if not linked.any():
                break
            moved = np.flatnonzero(stray)[linked]
            homes[moved], stray[moved] = pull.argmax(axis=1)[linked], False
        return homes[pieces]

    def _mended(
        self, labels: np.ndarray, points: np.ndarray, size: int, classes: np.ndarray | None
    ) -> np.ndarray:
        """Exactly `size` groups, none across `classes`."""
        if classes is not None:
            placed = replace(self.task, geometry=Geometry(points, self.weights, Euclidean()))
            labels = merged_down(placed, crossed(classes, labels), classes, size)
        labels = renumbered(labels)
        # States that the modes cannot tell apart may be divided anyhow: the heaviest get groups of their own.
        if (missing := size - labels.max() - 1) > 0:
            order = np.argsort(self.weights, kind="stable")
            spare = np.delete(order, np.unique(labels[order], return_index=True)[1])[::-1]
            spare = spare[~self.settled[spare]]
            labels[spare[:missing]] = labels.max() + 1 + np.arange(len(spare[:missing]))
        return labels

    def _lost(self, labels: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(d,) the share of each coordinate's squared norm that averaging within the groups takes away."""
        sums = indicator(labels).T @ (points * self.weights[:, None])
        total = self.weights @ points**2
        kept = (1 / np.bincount(labels, self.weights)) @ sums**2
        return np.maximum(total - kept, 0) / np.maximum(total, 1e-300)


def _simplex(points: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """PCCA+'s first guess: the states that span the largest simplex, and each state's nearest corner."""
    lifted = np.column_stack([np.ones(len(points)), points])
    corners = scipy.linalg.qr((lifted * weights[:, None] ** 0.25).T, mode="r", pivoting=True)[1][:size]
    labels = (lifted @ np.linalg.pinv(lifted[corners])).argmax(axis=1)
    labels[corners] = np.arange(size)
    return labels


@hookimpl
def coarsegrain_partitioners() -> list[type[Partitioner]]:
    return [Metastable]
