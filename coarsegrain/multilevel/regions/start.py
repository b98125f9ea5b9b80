"""From a graph, its classes and its quotas to groups."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coarsegrain._util.errors import InputError
from coarsegrain._util.jit import kernel
from coarsegrain._util.memory import require_memory
from coarsegrain.linalg.algebra import crossed, entry_rows, of_groups
from coarsegrain.linalg.blocks import csr_view
from coarsegrain.multilevel.contraction import connected_pieces
from coarsegrain.multilevel.quotas import crowding
from coarsegrain.multilevel.regions.cycle import connected_groups, merged
from coarsegrain.multilevel.regions.embedding import Embedding, points_of
from coarsegrain.multilevel.regions.level import COUNT, MASS, VOLUME, Level

FAINTEST = 1e-30
"""The least weight of a link, beside their mean."""
SMALLEST_COMMUNITY = 5
"""Fewer nodes are a dangling path or a clique on a hub, which nobody would call a community."""
COMMUNITY_MASS = 2.5
"""Without modes, masses only set the relaxation time in a merge's cost. At 1, spare groups go to cuts
through the core, which cost up to a tenth of the modularity. At 5, most groups have under ten nodes."""


class Contracted(NamedTuple):
    """What is known of the original nodes, if each node of a graph stands for several of them."""

    counts: np.ndarray
    """(n,) how many. The graph's diagonal then holds twice the weight of the links among them."""
    mean_link: float


def regions(
    matrix: sp.csr_array,
    masses: np.ndarray,
    embedding: Embedding | None,
    parts: np.ndarray,
    quotas: np.ndarray,
    classes: np.ndarray | None = None,
    cap: float = np.inf,
    finer: np.ndarray | None = None,
    contracted: Contracted | None = None,
) -> np.ndarray:
    """(n,) labels, `quotas[p]` of them on the nodes of part p, and −1 where `parts` is −1.

    The links are the sizes of the entries off the diagonal of the symmetric `matrix`. No group holds two
    `classes`, each of which lies in one part. Groups are unions of the `finer` ones if those are enough,
    and have at most `cap` nodes where links allow.
    """
    if matrix.nnz >= 2**31:
        raise InputError("partition 'regions' takes up to 2³⁰ edges; use `partition: kmeans`")
    embedding = embedding or Embedding(np.empty((len(parts), 0)), np.empty(0))
    need = 20 * matrix.nnz + len(parts) * (120 + 12 * len(embedding.scales))
    require_memory(need, "finding regions", "lower `geometry.count`")
    nodes = None if parts.min() >= 0 else np.flatnonzero(parts >= 0)
    inside = slice(None) if nodes is None else nodes
    level = _finest(matrix, masses[inside], embedding, parts, nodes, contracted)
    if not level.points.size:
        level = _for_communities(level, int(quotas.sum()))
    kinds = level.parts if classes is None else classes[inside]
    owners = None
    if finer is not None:
        owners = crossed(kinds, finer[inside]).astype(np.int32)
        coarse = level.contracted(owners)
        enough = np.bincount(coarse.parts, minlength=len(quotas)) >= quotas
        level, kinds, owners = (
            (coarse, of_groups(kinds, owners), owners) if enough.all() else (level, kinds, None)
        )
    labels = np.full(len(parts), -1, np.int32)
    found = _within_classes(level, kinds.astype(np.int32), quotas, cap)
    labels[inside] = found if owners is None else found[owners]
    return labels


def _finest(
    matrix: sp.csr_array,
    masses: np.ndarray,
    embedding: Embedding,
    parts: np.ndarray,
    nodes: np.ndarray | None,
    contracted: Contracted | None,
) -> Level:
    if nodes is not None:
        matrix, parts = matrix[nodes][:, nodes], parts[nodes]
    parts = parts.astype(np.int32)
    links, degrees = _links(matrix, parts, contracted.mean_link if contracted else None)
    counts = np.ones(len(parts))
    if contracted:
        counts = contracted.counts if nodes is None else contracted.counts[nodes]
        degrees += matrix.diagonal() / contracted.mean_link
    degrees[degrees == 0] = 1
    totals = np.empty((len(parts), 3))
    shares = embedding.resolution / np.bincount(parts, degrees).clip(FAINTEST)
    totals[:, VOLUME] = degrees * np.sqrt(shares)[parts]
    totals[:, MASS] = np.maximum(masses / (masses.sum() / counts.sum()), 1e-100)
    totals[:, COUNT] = counts
    points = points_of(embedding, nodes, np.sqrt(embedding.resolution * (degrees.sum() / counts.sum())))
    return Level(links, totals, points, parts)


def _for_communities(level: Level, size: int) -> Level:
    """Without modes to follow, spare groups go to loosely attached sets, if they have a few nodes."""
    totals = level.totals.copy()
    totals[:, MASS] *= COMMUNITY_MASS
    return replace(
        level, totals=totals, fewest_nodes=min(SMALLEST_COMMUNITY, level.totals[:, COUNT].sum() / size / 2)
    )


def _within_classes(level: Level, classes: np.ndarray, quotas: np.ndarray, cap: float) -> np.ndarray:
    """Connected groups, unless the classes fall into so many pieces that those would crowd out the rest.

    Then each region of the whole graph is cut by class, and neighbouring cuts of one class are merged.
    """
    split = classes.max() >= len(quotas)
    inner = replace(level, links=_links(level.links, classes, 1.0)[0]) if split else level
    pieces = connected_pieces(inner.links, classes)
    nodes = np.bincount(pieces, level.totals[:, COUNT])
    if not crowding(nodes, np.ones(len(nodes)), of_groups(level.parts, pieces), quotas).any():
        return connected_groups(inner, quotas, cap)
    areas = connected_groups(level, quotas, cap)
    cuts = crossed(classes, areas).astype(np.int32)
    coarse = level.contracted(cuts)
    links = _bridges(level.contracted(areas), coarse, of_groups(areas, cuts), of_groups(classes, cuts))
    return merged(replace(coarse, links=links), quotas, cap)[cuts]


def _bridges(areas: Level, cuts: Level, area: np.ndarray, kind: np.ndarray) -> sp.csr_array:
    """Links between cuts of one class: their share of the link between their areas, and a faint chain."""
    keys = kind.astype(np.int64) * areas.size + area
    order = np.argsort(keys)
    near = areas.links[area]
    tails = entry_rows(near)
    wanted = kind[tails].astype(np.int64) * areas.size + near.indices
    heads = order[np.minimum(np.searchsorted(keys, wanted, sorter=order), len(keys) - 1)]
    shares = np.sqrt(cuts.totals[:, VOLUME] / areas.totals[area, VOLUME])
    found, chained = keys[heads] == wanted, np.flatnonzero(np.diff(kind[order]) == 0)
    weights = np.r_[(near.data * shares[tails] * shares[heads])[found] / 2, np.zeros(len(chained))] + FAINTEST
    ends = np.r_[tails[found], order[chained]], np.r_[heads[found], order[chained + 1]]
    links = sp.csr_array((weights, ends), (cuts.size, cuts.size))
    return _links(sp.csr_array(links + links.T), kind, 1.0)[0]


def _links(matrix: sp.csr_array, classes: np.ndarray, unit: float | None) -> tuple[sp.csr_array, np.ndarray]:
    """The sizes of the entries off the diagonal and inside a class, over `unit` or their mean; their sums."""
    size, data = matrix.shape[0], np.asarray(matrix.data, float)
    if unit is None:
        diagonal = matrix.diagonal()
        total = np.abs(data).sum() - np.abs(diagonal).sum()
        unit = total / (matrix.nnz - np.count_nonzero(diagonal)) if total > 0 else 1.0
    indptr, indices = np.zeros(size + 1, np.int32), np.empty(matrix.nnz, np.int32)
    weights, degrees = np.empty(matrix.nnz, np.float32), np.zeros(size)
    source = matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False), data
    _filter(*source, classes, float(unit), indptr, indices, weights, degrees)
    return csr_view(weights[: indptr[-1]], indices[: indptr[-1]], indptr, size), degrees


@kernel
def _filter(indptr, indices, data, classes, unit, new_indptr, new_indices, weights, degrees):  # type: ignore[no-untyped-def]
    used = 0
    for node in range(len(classes)):
        for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            other = np.uint32(indices[entry])
            if other != node and classes[other] == classes[node] and data[entry] != 0:
                new_indices[used], weights[used] = other, max(abs(data[entry]) / unit, FAINTEST)
                degrees[node] += weights[used]
                used += 1
        new_indptr[node + 1] = used
