"""The groups of one graph or of a batch, from `coarsegrain.coarsen`. Everything here is NumPy and SciPy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from pydantic import PrivateAttr
from scipy.sparse.csgraph import connected_components

import coarsegrain as cg
from coarsegrain.plugin import Geometry, Quotas, Task, algebra, apportioned, find_component


@dataclass(frozen=True, eq=False)
class Graphs:
    """Graphs with n nodes in all, one after another."""

    links: sp.csr_array
    features: np.ndarray | sp.csr_array | None
    labels: np.ndarray | None
    """(n,) the training classes that the groups should follow, and -1 on all other nodes."""
    nodes: np.ndarray
    """The number of nodes of each graph."""

    def one_by_one(self) -> list["Graphs"]:
        if len(self.nodes) == 1:
            return [self]
        spans = [slice(end - count, end) for end, count in zip(self.nodes.cumsum(), self.nodes, strict=True)]
        return [
            Graphs(
                self.links[span, span],
                None if self.features is None else self.features[span],
                None if self.labels is None else self.labels[span],
                self.nodes[[index]],
            )
            for index, span in enumerate(spans)
        ]


@dataclass(frozen=True, eq=False)
class Level:
    """The groups at one size. Those of each graph are numbered after those of the graphs before it."""

    groups: np.ndarray
    """(n,)."""
    predictions: np.ndarray
    """(n,) each node's predicted class, or -1 in a graph without labels."""
    verdicts: list[str]
    """The headline for each graph."""


def connected_levels(graphs: Graphs, sizes: np.ndarray, settings: Mapping[str, Any]) -> list[Level]:
    """Connected groups for all graphs, in one run. `sizes` is (levels, graphs), largest level first."""
    links = abs(graphs.links)
    links = sp.csr_array(links + links.T) / 2
    links.eliminate_zeros()
    components = algebra.renumbered(connected_components(links, directed=False)[1])
    owners = algebra.of_groups(np.repeat(np.arange(len(graphs.nodes)), graphs.nodes), components)
    quotas = [_quotas(np.bincount(components), owners, level) for level in sizes]

    partitioner = _RegionsByQuota()
    partitioner._quotas = {int(each.sum()): Quotas(components, each) for each in quotas}
    defaults = {"reduce": "galerkin"}  # the transform sums the weights, so the verdict must judge those
    if graphs.features is None and "geometry" not in settings:
        defaults["purpose"] = "communities"  # it needs only the links, and no modes of each graph
    options = {**defaults, **settings, "partition": partitioner, "size": list(partitioner._quotas)}
    result = _run(replace(graphs, links=links), options)
    return [_level(result.at(int(each.sum())), len(graphs.nodes)) for each in quotas]


def separate_levels(graphs: Graphs, sizes: np.ndarray | None, settings: Mapping[str, Any]) -> list[Level]:
    """Groups from a run for each graph. Without `sizes`, the settings decide the size of the one level."""
    by_graph = []
    for index, graph in enumerate(graphs.one_by_one()):
        options = dict(settings)
        if graph.features is not None:
            options.setdefault("partition", _NestedKMeans(starts=1))
        if sizes is None:
            by_graph.append([_level(_run(graph, options), 1)])
        else:
            own = sizes[:, index].tolist()
            result = _run(graph, options | {"size": sorted(set(own))})
            by_graph.append([_level(result.at(size), 1) for size in own])
    return [_joined(parts) for parts in zip(*by_graph, strict=True)]


def _quotas(nodes: np.ndarray, owners: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The groups of each component, given its `nodes`, its graph, and each graph's size.

    A component gets one at least, and half of its proportional share. If there are many small ones, that adds
    up to more than the size.
    """
    quotas = sizes[owners]
    starts = np.searchsorted(owners, np.arange(len(sizes) + 1))
    for graph in np.flatnonzero(np.diff(starts) > 1):
        own = slice(starts[graph], starts[graph + 1])
        least = np.maximum(sizes[graph] * nodes[own] // (2 * nodes[own].sum()), 1)
        quotas[own] = apportioned(int(sizes[graph]), nodes[own].astype(float), least, nodes[own])
    return quotas


def _run(graphs: Graphs, settings: Mapping[str, Any]) -> cg.Result:
    options = {**settings, "load": {"kind": "graph", **settings.get("load", {})}}
    if graphs.features is not None:
        options["load"]["features"] = graphs.features
    if graphs.labels is not None and graphs.labels.max() >= 0:
        geometry = settings.get("geometry", {})
        chosen = geometry if isinstance(geometry, Mapping) else {}
        options["geometry"] = {"method": "features", "labels": graphs.labels, **chosen}
    return cg.coarsen(graphs.links, **options)


def _level(result: cg.Result, graphs: int) -> Level:
    verdict = result.report["verdict"]
    predictions = np.full(len(result.labels), -1) if result.predictions is None else result.predictions
    return Level(result.labels, predictions, [f"{verdict['grade']} for {verdict['subject']}"] * graphs)


def _joined(parts: Sequence[Level]) -> Level:
    offsets = np.cumsum([0, *(part.groups.max() + 1 for part in parts)])
    return Level(
        np.concatenate([part.groups + offset for part, offset in zip(parts, offsets, strict=False)]),
        np.concatenate([part.predictions for part in parts]),
        [verdict for part in parts for verdict in part.verdicts],
    )


class _RegionsByQuota(find_component("partition", "regions")):
    """`regions`, with the number of groups in each component set from outside."""

    verbatim = True  # so that the pipeline does not share out the size by its own rule
    _quotas: dict[int, Quotas] = PrivateAttr()

    def partition(self, task: Task, size: int) -> np.ndarray:
        quotas = self._quotas[size]
        return super().partition(replace(task, classes=quotas.parts, quotas=quotas), size)


class _NestedKMeans(find_component("partition", "kmeans")):
    """`kmeans` that clusters the groups of the level before, and meets the size even among equal nodes."""

    nests = True

    def prepare(self, task: Task) -> Callable[[int], np.ndarray]:
        geometry, units = task.geometry, np.arange(len(task.geometry.weights))
        if task.finer is not None:
            units = task.finer
            centres = geometry.point_set.centres(units)
            geometry = Geometry(centres, np.bincount(units, geometry.weights), geometry.distance)
        split = super().prepare(replace(task, geometry=geometry))
        return lambda size: _divided(split(size), size)[units]


def _divided(labels: np.ndarray, size: int) -> np.ndarray:
    """The groups 0..m-1, cut into even runs of their members until there are `size`."""
    members = np.bincount(labels)
    if len(members) >= size:
        return labels
    pieces = apportioned(size, members.astype(float), np.ones_like(members), members)
    ranks = np.empty_like(labels)
    ranks[np.argsort(labels, kind="stable")] = np.arange(len(labels))
    ranks -= (np.cumsum(members) - members)[labels]
    return algebra.crossed(labels, ranks * pieces[labels] // members[labels])
